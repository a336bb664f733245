//! Other tools' names for Galley's programs and variables.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

/// Each link's name, and the command that it stands for.
const LINKS: [(&str, &[&str]); 5] = [
    ("devit", &[]),
    ("devit-tui", &["watch"]),
    ("devit-mcp", &["mcp", "call"]),
    ("devit-mcpd", &["mcp", "serve"]),
    ("devit-plugin", &["plugin"]),
];
/// These say where DevIt's other programs are. Galley is one program.
const IGNORED_FLAGS: [&str; 2] = ["--devit-bin", "--devit-plugin-bin"];
/// These are flags of `galley` itself, so the link's command is not put before them.
const TOP_LEVEL_FLAGS: [&str; 5] = ["--open-log", "--list-recipes", "--run-recipe", "--version", "-V"];
const VARIABLES: [(&str, &str); 4] = [
    ("DEVIT_TIMEOUT_SECS", "GALLEY_TIMEOUT_SECS"),
    ("DEVIT_TUI_HEADLESS", "GALLEY_HEADLESS"),
    ("DEVIT_PLUGINS_DIR", "GALLEY_PLUGINS_DIR"),
    ("DEXT_SHELVES_DIR", "GALLEY_SHELVES_DIR"),
];

/// Which program Galley was started as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identity {
    Galley,
    Devit,
}

impl Identity {
    /// The project's folder for journals and reports.
    pub fn own_folder(self) -> &'static str {
        match self {
            Self::Galley => ".galley",
            Self::Devit => ".devit",
        }
    }
}

/// The names under which a link to Galley acts as one of DevIt's programs.
pub fn link_names() -> impl Iterator<Item = &'static str> {
    LINKS.into_iter().map(|(name, _)| name)
}

/// The command line as Galley's own.
pub fn translate_arguments(mut words: Vec<OsString>) -> (Vec<OsString>, Identity) {
    let name = words.first().and_then(|program| Path::new(program).file_name());
    let Some((_, command)) = LINKS.iter().find(|(link, _)| name.is_some_and(|name| name == *link)) else {
        return (words, Identity::Galley);
    };
    while let Some(at) = words.iter().position(|word| is_one_of(word, &IGNORED_FLAGS)) {
        let length = if words[at].to_string_lossy().contains('=') { 1 } else { 2 };
        words.drain(at..words.len().min(at + length));
    }
    if !words.iter().any(|word| is_one_of(word, &TOP_LEVEL_FLAGS)) {
        words.splice(1..1, command.iter().map(OsString::from));
    }
    (words, Identity::Devit)
}

/// Whether `word` is one of `flags`, alone or as `FLAG=VALUE`.
fn is_one_of(word: &OsString, flags: &[&str]) -> bool {
    word.to_string_lossy().split('=').next().is_some_and(|flag| flags.contains(&flag))
}

/// Galley's own variable wins where both are set.
pub fn translate_variables(variables: &mut BTreeMap<String, String>) {
    for (theirs, ours) in VARIABLES {
        if let Some(value) = variables.get(theirs).cloned() {
            variables.entry(ours.to_owned()).or_insert(value);
        }
    }
}
