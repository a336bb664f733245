//! The files, variables and flags that settings are read from.

use std::collections::BTreeMap;
use std::path::PathBuf;

use toml::Table;

use super::Folders;

pub(super) const PROJECT_FILE: &str = ".galley/config.toml";
pub(super) const DOTENV_FILE: &str = ".env";

/// `Config` holds these, so that the settings can be read again once the user trusts the project.
#[derive(Clone, Debug)]
pub struct Inputs {
    pub folders: Folders,
    pub project_root: PathBuf,
    /// The folder in which this project's trust is recorded.
    pub project_data: PathBuf,
    pub variables: BTreeMap<String, String>,
    /// The flag as it is typed, the setting that it stands for, and its value.
    pub flags: Vec<(&'static str, &'static str, String)>,
    /// `--trust`: for this run only.
    pub trusted: bool,
    pub compat: Compat,
}

/// Turns another tool's settings into Galley's.
pub(super) type Translate = fn(Table) -> Table;

/// Compatibility with other tools: their files that Galley also reads, and their names for things.
/// Galley's own files win over these.
#[derive(Clone, Debug)]
pub struct Compat {
    /// Settings and their values, in place of Galley's own defaults.
    pub defaults: Vec<(&'static str, &'static str)>,
    pub users_files: Vec<(PathBuf, Translate)>,
    pub project_files: Vec<(&'static str, Translate)>,
    /// These hold extensions, as Galley's own folders do.
    pub users_folders: Vec<PathBuf>,
    pub project_folders: Vec<&'static str>,
    /// The name of the commit trailer with a patch's hash.
    pub trailer: &'static str,
    /// A project that has this folder keeps its choice of model in `.env`.
    pub dotenv_marker: Option<&'static str>,
    /// The prefix under which the MCP server lists its own tools.
    pub tool_prefix: &'static str,
    /// Turns another tool's name for one of them into Galley's.
    pub own_tool_name: fn(&str) -> String,
}

impl Default for Compat {
    fn default() -> Self {
        Self {
            defaults: Vec::new(),
            users_files: Vec::new(),
            project_files: Vec::new(),
            users_folders: Vec::new(),
            project_folders: Vec::new(),
            trailer: "Galley-Attest",
            dotenv_marker: None,
            tool_prefix: "galley.",
            own_tool_name: str::to_owned,
        }
    }
}
