//! Watches over a running command, whichever back end started it.

use std::ffi::OsString;
use std::io::{self, PipeReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio_util::sync::CancellationToken;

use super::{Command, Exit};

/// How long a cancel or a deadline can go unnoticed.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// A process whose end takes every other process of the command with it. Dropping it ends them.
pub(super) struct Child {
    pub pid: Option<Pid>,
    /// Stdout and stderr together. `None` for an interactive command.
    pub output: Option<PipeReader>,
}

impl Child {
    fn wait(&mut self) -> io::Result<i32> {
        let Some(pid) = self.pid.take() else { return Ok(0) };
        loop {
            match waitpid(pid, None) {
                Ok(WaitStatus::Exited(_, code)) => return Ok(code),
                Ok(WaitStatus::Signaled(_, signal, _)) => return Ok(128 + signal as i32),
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some(pid) = self.pid {
            let _ = kill(pid, Signal::SIGKILL);
            let _ = self.wait();
        }
    }
}

pub(super) fn supervise(
    mut child: Child,
    timeout: Option<Duration>,
    cancel: &CancellationToken,
    sink: &mut dyn FnMut(&[u8]),
) -> Result<Exit> {
    let started = Instant::now();
    let mut buffer = vec![0; 64 << 10];
    // The child holds the pipe open until it ends, even if the command closes its own output.
    while let Some(output) = &mut child.output {
        if cancel.is_cancelled() {
            return Ok(Exit::Cancelled);
        }
        if let Some(limit) = timeout.filter(|limit| started.elapsed() >= *limit) {
            return Ok(Exit::TimedOut { secs: limit.as_secs() });
        }
        match poll(&mut [PollFd::new(output, PollFlags::IN)], Some(&TICK)) {
            Ok(0) | Err(rustix::io::Errno::INTR) => sink(&[]),
            Ok(_) => match output.read(&mut buffer)? {
                0 => break,
                count => sink(&buffer[..count]),
            },
            Err(error) => return Err(error.into()),
        }
    }
    Ok(Exit::Code(child.wait()?))
}

pub(super) fn find_program(name: &str) -> Option<PathBuf> {
    if name.contains('/') {
        return Some(name.into());
    }
    let runs =
        |path: &PathBuf| path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0);
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&folders).filter(|folder| folder.is_absolute()).chain(["/bin".into()]);
    folders.map(|folder| folder.join(name)).find(runs)
}

/// The user's variables, adjusted so that nothing waits for a terminal or for a network that is not there.
pub(super) fn environment(command: &Command, folder: &Path, network: bool) -> Vec<(OsString, OsString)> {
    let mut set: Vec<(&str, OsString)> = vec![("PWD", folder.into()), ("GALLEY_STAGE", "1".into())];
    if !command.interactive {
        let quiet = [
            ("TERM", "dumb"),
            ("NO_COLOR", "1"),
            ("PAGER", "cat"),
            ("GIT_PAGER", "cat"),
            ("GIT_EDITOR", "true"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("PYTHONUNBUFFERED", "1"),
        ];
        set.extend(quiet.map(|(name, value)| (name, value.into())));
    }
    if !network {
        set.extend([
            ("CARGO_NET_OFFLINE", "true".into()),
            ("npm_config_fetch_retries", "0".into()),
            ("PIP_RETRIES", "0".into()),
        ]);
    }
    if command.reach == super::Reach::Confined {
        set.push(("TMPDIR", "/tmp".into()));
    }
    let inherited = std::env::vars_os()
        .filter(|(name, _)| name != "GALLEY_API_KEY" && !set.iter().any(|(replaced, _)| name == replaced));
    inherited.chain(set.iter().map(|(name, value)| (name.into(), value.clone()))).collect()
}
