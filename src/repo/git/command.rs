//! Runs the `git` program, with no terminal and nothing on a shell line.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::process::{Finished, HostCommand, Terminal};

/// Hooks and the file monitor are programs that a repository names, and may be scripts that an agent changed.
const NO_PROGRAMS: [&str; 2] = [NO_HOOKS, "core.fsmonitor=false"];
const NO_HOOKS: &str = "core.hooksPath=/dev/null";

/// Far above the listing of the largest repositories, and a stop to a filter that prints without end.
const MAX_OUTPUT_BYTES: usize = 2 << 30;

/// One run of git. It runs no hook and no file monitor.
pub struct GitCommand {
    command: HostCommand,
    settings: Vec<String>,
    arguments: Vec<OsString>,
}

impl GitCommand {
    /// For a command that needs no repository. `Git` makes the others.
    pub fn new(folder: &Path, arguments: &[&str]) -> Self {
        let command = HostCommand::new("git")
            .named(format!("git {}", arguments.first().unwrap_or(&"")))
            .current_dir(folder)
            .env("GIT_OPTIONAL_LOCKS", "0")
            .stdout_limit(MAX_OUTPUT_BYTES)
            // Git in the middle of a ref update is better left to finish.
            .outlive_galley();
        Self {
            command,
            settings: NO_PROGRAMS.map(str::to_owned).into(),
            arguments: arguments.iter().map(OsString::from).collect(),
        }
    }

    /// For a command that only reads. It starts no other program, so nothing can prompt.
    pub(super) fn reader(folder: &Path, arguments: &[&str]) -> Self {
        let mut reader = Self::new(folder, arguments);
        reader.command = reader.command.terminal(Terminal::Unused);
        // A partial clone would go to the network for an object that it lacks.
        reader.env("GIT_NO_LAZY_FETCH", "1").setting("protocol.allow=never")
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    /// Ends the options, and names files by their exact paths.
    pub fn paths(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let paths = paths.into_iter().map(|path| path.as_ref().to_owned());
        self.env("GIT_LITERAL_PATHSPECS", "1").arg("--").args(paths)
    }

    pub fn env(mut self, variable: &str, value: impl AsRef<OsStr>) -> Self {
        self.command = self.command.env(variable, value);
        self
    }

    /// As git's `-c NAME=VALUE`.
    pub fn setting(mut self, setting: impl Into<String>) -> Self {
        self.settings.push(setting.into());
        self
    }

    /// Leaves the user's hooks where their settings put them.
    pub fn with_hooks(mut self) -> Self {
        self.settings.retain(|setting| setting != NO_HOOKS);
        self
    }

    pub fn with_index(self, index: &Path) -> Self {
        self.env("GIT_INDEX_FILE", index)
    }

    /// Takes the files from `tree` in place of the repository's own work tree.
    pub fn in_tree(mut self, git_folder: &Path, tree: &Path) -> Self {
        self.command = self.command.current_dir(tree);
        self.env("GIT_DIR", git_folder).env("GIT_WORK_TREE", tree)
    }

    pub fn with_input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.command = self.command.input(bytes);
        self
    }

    /// A cancel ends git along with any hook, filter or signing program that it has started.
    pub fn cancel_on(mut self, cancel: &CancellationToken) -> Self {
        self.command = self.command.cancel_on(cancel);
        self
    }

    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.command = self.command.time_limit(limit);
        self
    }

    /// What git printed. Any exit code but 0 is an error.
    pub fn output(self) -> Result<Vec<u8>> {
        Ok(self.run()?.into_stdout()?)
    }

    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.output()?).trim().to_owned())
    }

    /// For a question, to which exit code 1 means "none".
    pub fn answer(self) -> Result<Option<Vec<u8>>> {
        let finished = self.run()?;
        if finished.status.code() == Some(1) {
            return Ok(None);
        }
        Ok(Some(finished.into_stdout()?))
    }

    fn run(self) -> Result<Finished> {
        let settings = self.settings.iter().flat_map(|setting| ["-c", setting.as_str()]);
        Ok(self.command.args(settings).args(self.arguments).run()?)
    }
}

/// Paths as git reads them with `-z --stdin`.
pub fn path_list(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    let mut list = Vec::new();
    for path in paths {
        list.extend_from_slice(path.as_ref().as_os_str().as_encoded_bytes());
        list.push(0);
    }
    list
}
