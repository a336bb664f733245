//! Runs the user's editor.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};

use super::terminal::hand_over;
use crate::process::{HostCommand, Terminal};

/// Opens `text` in a scratch file with the name of `path`, so that the editor knows its language.
/// Returns what was saved.
pub fn edit(path: &Path, text: &[u8]) -> Result<Vec<u8>> {
    let variable = |name: &str| std::env::var(name).ok().filter(|editor| !editor.trim().is_empty());
    let editor = variable("VISUAL").or_else(|| variable("EDITOR")).unwrap_or_else(|| "vi".to_owned());
    let folder = tempfile::Builder::new().prefix("galley-edit-").tempdir()?;
    let file = folder.path().join(path.file_name().unwrap_or_default());
    fs::write(&file, text)?;
    // As in git, the variable is a shell line, and the file is only ever an argument.
    let command = HostCommand::shell(&format!("{editor} \"$@\""))
        .arg("sh")
        .arg(&file)
        .named("the editor")
        .terminal(Terminal::Foreground);
    let finished = hand_over(|| command.run())??;
    if !finished.status.success() {
        bail!("{editor} failed, so nothing is changed. Set VISUAL or EDITOR to your editor.");
    }
    Ok(fs::read(file)?)
}
