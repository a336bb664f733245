//! The files that steer the agent, which a person always reviews.

use std::path::{Component, Path};

const INSTRUCTIONS: [&str; 4] = ["agents.md", "agents.override.md", "claude.md", "dext.md"];

/// Whether a project-relative path holds instructions or Galley's own settings.
pub fn is_protected(path: &Path) -> bool {
    // Some file systems ignore case, so `.Galley` may be `.galley`.
    let parts = path.components().filter(|part| *part != Component::CurDir);
    let names: Vec<String> = parts.map(|part| part.as_os_str().to_string_lossy().to_lowercase()).collect();
    match names.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
        [".galley" | ".devit" | ".opendev" | ".dext", ..] => true,
        [".claude", "commands", ..] | [".claude" | ".agents", "skills", ..] => true,
        // A link named `.claude` would bring a `commands` folder with it.
        [".env" | "devit.toml" | ".claude" | ".agents" | "recall.md"] => true,
        [.., name] => INSTRUCTIONS.contains(name),
        [] => false,
    }
}
