//! A shell script that runs a hook or a filter, either on the stage or in the user's own tree.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use crate::process::HostCommand;

/// A script runs in the project's root. Its stdout is its result, and its stderr is its log.
pub struct Script {
    /// Such as "pre-commit hook".
    pub name: String,
    pub text: String,
    pub input: Vec<u8>,
    /// The user's own hook, without comments. Paths that it names may be files that it needs.
    pub source: String,
    /// What the script runs from outside the project.
    pub readable: Vec<PathBuf>,
}

/// `word` as one word of a shell line.
pub(super) fn quote(word: &Path) -> Result<String> {
    let text = word.to_str().with_context(|| format!("{} is not UTF-8; rename it", word.display()))?;
    Ok(shlex::try_quote(text)?.into_owned())
}

impl Script {
    /// Runs the script unconfined, passing its stderr to `log` as it comes. Returns its stdout.
    pub fn run_on_host(&self, root: &Path, cancel: &CancellationToken, log: &mut dyn FnMut(&[u8])) -> Result<Vec<u8>> {
        let shell = HostCommand::shell(&self.text).named(format!("the {}", self.name)).current_dir(root);
        // A pre-commit hook's script prints the whole index.
        let shell = shell.input(self.input.clone()).stdout_limit(usize::MAX).cancel_on(cancel);
        Ok(shell.run_streaming(log)?.into_stdout()?)
    }
}
