//! Runs the `git` program, with no terminal and nothing on a shell line.

use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const CANNOT_START: &str = "cannot run git; install it, or apply without committing";
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
/// How much of the end of a hook's output an error carries.
const MAX_ERROR_BYTES: usize = 16 << 10;

pub(super) struct GitCommand {
    command: Command,
    name: String,
}

impl GitCommand {
    pub fn new(folder: &Path, arguments: &[&str]) -> Self {
        let mut command = Command::new("git");
        command.args(arguments).current_dir(folder).stdin(Stdio::null());
        command.env("GIT_TERMINAL_PROMPT", "0").env_remove("GPG_TTY");
        // Galley may itself have been started by a hook of some other repository.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"] {
            command.env_remove(name);
        }
        // SAFETY: `setsid` is async-signal-safe. It keeps a password prompt off the user's screen.
        unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
        Self { command, name: format!("git {}", arguments.first().unwrap_or(&"")) }
    }

    pub fn with(mut self, variable: &str, path: &Path) -> Self {
        self.command.env(variable, path);
        self
    }

    pub fn with_argument(mut self, path: &Path) -> Self {
        self.command.arg(path);
        self
    }

    pub fn with_index(self, index: &Path) -> Self {
        self.with("GIT_INDEX_FILE", index)
    }

    /// Input comes from a file, so that neither side can wait for the other.
    pub fn with_input(mut self, bytes: &[u8]) -> Result<Self> {
        let mut file = tempfile::tempfile()?;
        file.write_all(bytes).and_then(|()| file.rewind()).context("cannot write a temporary file; free some space")?;
        self.command.stdin(file);
        Ok(self)
    }

    pub fn output(mut self) -> Result<Vec<u8>> {
        let output = self.command.output().context(CANNOT_START)?;
        ensure!(output.status.success(), "{} failed: {}", self.name, String::from_utf8_lossy(&output.stderr).trim());
        Ok(output.stdout)
    }

    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.output()?).trim().to_owned())
    }

    /// Hands over stdout and stderr as they come. The error of a failed run ends with them.
    pub fn stream(mut self, sink: &mut dyn FnMut(&[u8])) -> Result<()> {
        let (mut reader, writer) = io::pipe()?;
        let mut child = self.command.stdout(writer.try_clone()?).stderr(writer).spawn().context(CANNOT_START)?;
        drop(self.command);
        let (mut buffer, mut tail) = (vec![0; 64 << 10], Vec::new());
        loop {
            // Something that a hook left running may hold the pipe open for good.
            let ended = child.try_wait()?.is_some();
            if poll(&mut [PollFd::new(&reader, PollFlags::IN)], Some(&TICK)).is_ok_and(|ready| ready > 0) {
                let Ok(count @ 1..) = reader.read(&mut buffer) else { break };
                sink(&buffer[..count]);
                tail.extend_from_slice(&buffer[..count]);
                tail.drain(..tail.len().saturating_sub(MAX_ERROR_BYTES));
            }
            if ended {
                break;
            }
        }
        let status = child.wait()?;
        ensure!(status.success(), "{} failed ({status}):\n{}", self.name, String::from_utf8_lossy(&tail).trim());
        Ok(())
    }
}
