//! Watches over a running command, whichever back end started it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::termios::{SetArg, Termios, tcgetattr, tcsetattr};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, tcgetpgrp, tcsetpgrp};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::limits::Limits;
use crate::stage::Exit;

/// How long a cancel or a deadline can go unnoticed.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

pub type Variables = BTreeMap<OsString, OsString>;

pub struct Program {
    /// Its name, then its arguments.
    pub arguments: Vec<OsString>,
    pub variables: Variables,
    /// Where it starts.
    pub folder: PathBuf,
    pub interactive: bool,
    pub input: File,
    /// Takes stdout, in place of the pipe that it shares with stderr.
    pub answer: Option<Arc<PipeWriter>>,
}

/// A file with no name, which the command can only read.
pub fn input_file(bytes: &[u8], folder: &Path) -> io::Result<File> {
    if bytes.is_empty() {
        return File::open("/dev/null");
    }
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    File::open(file.path())
}

impl Program {
    pub fn path(&self) -> Result<PathBuf> {
        let name = self.arguments.first().cloned().unwrap_or_default();
        self.find(&name).with_context(|| format!("cannot find {}; install it, or mend PATH", name.display()))
    }

    /// Another program, as this one would find it.
    pub fn find(&self, name: impl AsRef<OsStr>) -> Option<PathBuf> {
        search(name.as_ref(), self.variables.get(OsStr::new("PATH")).map_or(OsStr::new(""), |folders| folders))
    }
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    search(name.as_ref(), &std::env::var_os("PATH").unwrap_or_default())
}

fn search(name: &OsStr, folders: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let runs =
        |path: &PathBuf| path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0);
    let folders = std::env::split_paths(folders).filter(|folder| folder.is_absolute()).chain(["/bin".into()]);
    folders.map(|folder| folder.join(name)).find(runs)
}

/// The process that all of a command's descend from. Dropping it ends them.
pub struct Child {
    pid: Pid,
    code: Option<i32>,
    /// Stdout and stderr together. `None` for an interactive command.
    pub output: Option<PipeReader>,
    stop: Box<dyn Fn()>,
    /// Whether `stop` is needed even after the process itself has ended.
    pub leaves_orphans: bool,
    /// Work that Galley does for the command, and ends with it.
    pub helper: Option<DropGuard>,
}

impl Child {
    pub fn new(pid: Pid, output: Option<PipeReader>, stop: impl Fn() + 'static) -> Self {
        Self { pid, code: None, output, stop: Box::new(stop), leaves_orphans: false, helper: None }
    }

    fn wait(&mut self, flags: Option<WaitPidFlag>) -> io::Result<Option<i32>> {
        while self.code.is_none() {
            match waitpid(self.pid, flags) {
                Ok(WaitStatus::Exited(_, code)) => self.code = Some(code),
                Ok(WaitStatus::Signaled(_, signal, _)) => self.code = Some(128 + signal as i32),
                Ok(WaitStatus::StillAlive) => break,
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(self.code)
    }

    /// Waits up to a tick for output. `Some(0)` is its end.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        let mut watched: Vec<PollFd<'_>> =
            self.output.iter().map(|output| PollFd::new(output, PollFlags::IN)).collect();
        match poll(&mut watched, Some(&TICK)) {
            Ok(0) | Err(rustix::io::Errno::INTR) => Ok(None),
            Ok(_) => self.output.as_mut().map(|output| output.read(buffer)).transpose(),
            Err(error) => Err(error.into()),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.code.is_none() || self.leaves_orphans {
            (self.stop)();
            let _ = self.wait(None);
        }
    }
}

pub fn supervise(
    mut child: Child,
    mut limits: Limits<'_>,
    cancel: &CancellationToken,
    sink: &mut dyn FnMut(&[u8]),
) -> Result<Exit> {
    let mut buffer = vec![0; 64 << 10];
    let code = loop {
        if cancel.is_cancelled() {
            return Ok(Exit::Cancelled);
        }
        if let Some(exit) = limits.exceeded(child.pid) {
            return Ok(exit);
        }
        match (child.read(&mut buffer)?, child.code) {
            // Something outside the command may hold the pipe open, so its end is not waited for.
            (None | Some(0), Some(code)) => break code,
            // A keeper holds the pipe until it ends, even if the command closes its own output.
            (Some(0), None) if !child.leaves_orphans => break child.wait(None)?.unwrap_or_default(),
            (Some(0), None) => child.output = None,
            (Some(count), _) => {
                limits.count_output(count);
                sink(&buffer[..count]);
            }
            (None, None) => {
                child.wait(Some(WaitPidFlag::WNOHANG))?;
                sink(&[]);
            }
        }
    };
    Ok(limits.exceeded_on_disk().unwrap_or(Exit::Code(code)))
}

/// Galley's terminal as it was before an interactive command took it. Dropping this takes it back.
pub struct Terminal(Option<(Pid, Termios)>);

impl Terminal {
    pub fn lend() -> Self {
        Self(tcgetpgrp(io::stdin()).ok().zip(tcgetattr(io::stdin()).ok()))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // Galley is in the background by now, where touching the terminal would stop it.
        if let Some((foreground, modes)) = &self.0
            && let Ok(before) = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK)
        {
            let _ = tcsetpgrp(io::stdin(), *foreground);
            let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, modes);
            let _ = before.thread_set_mask();
        }
    }
}
