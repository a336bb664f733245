//! A shell script that runs a hook or a filter, either on the stage or in the user's own tree.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::process::{Finished, HostCommand};

/// It runs in the project's root. Its stdout is its answer, and its stderr is its log.
pub struct Script {
    /// Such as "pre-commit hook".
    pub name: String,
    pub text: String,
    pub input: Vec<u8>,
    /// What it runs from outside the project.
    pub readable: Vec<PathBuf>,
}

/// `word` as one word of a shell line.
pub(super) fn quote(word: &Path) -> Result<String> {
    let text = word.to_str().with_context(|| format!("{} is not UTF-8; rename it", word.display()))?;
    Ok(shlex::try_quote(text)?.into_owned())
}

impl Script {
    /// Runs it unconfined, and hands `log` what it logs as that comes.
    pub fn run_on_host(&self, root: &Path, log: &mut dyn FnMut(&[u8])) -> Result<Vec<u8>> {
        let shell = HostCommand::shell(&self.text).named(format!("the {}", self.name)).current_dir(root);
        let Finished { name, status, stdout, stderr } = shell.input(&*self.input).run_streaming(log)?;
        ensure!(status.success(), "{name} failed ({status}):\n{}", String::from_utf8_lossy(&stderr).trim());
        Ok(stdout)
    }
}
