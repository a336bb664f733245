//! A shell script that runs a hook or a filter, either on the stage or in the user's own tree.

use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::repo::git::{detach, host_command};

const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
/// How much of the end of a script's log an error carries.
const MAX_ERROR_BYTES: usize = 16 << 10;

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
        let mut input = tempfile::tempfile()?;
        let mut answer = tempfile::tempfile()?;
        input.write_all(&self.input).context("cannot write a temporary file; free some space")?;
        input.rewind()?;
        let (mut reader, writer) = io::pipe()?;
        let mut shell = host_command("sh", root);
        shell.args(["-c", &self.text]).stdin(input).stdout(answer.try_clone()?).stderr(writer);
        let mut child = detach(&mut shell).spawn().context("cannot run sh")?;
        drop(shell);
        let mut buffer = vec![0; 64 << 10];
        let mut tail = Vec::new();
        loop {
            // Something that a hook left running may hold the pipe open for good.
            let ended = child.try_wait()?.is_some();
            if poll(&mut [PollFd::new(&reader, PollFlags::IN)], Some(&TICK)).is_ok_and(|ready| ready > 0) {
                let Ok(count @ 1..) = reader.read(&mut buffer) else { break };
                log(&buffer[..count]);
                tail.extend_from_slice(&buffer[..count]);
                tail.drain(..tail.len().saturating_sub(MAX_ERROR_BYTES));
            }
            if ended {
                break;
            }
        }
        let status = child.wait()?;
        ensure!(status.success(), "the {} failed ({status}):\n{}", self.name, String::from_utf8_lossy(&tail).trim());
        let mut bytes = Vec::new();
        answer.rewind()?;
        answer.read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
