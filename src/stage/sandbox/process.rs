//! Watches over a running command, whichever back end started it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::termios::{SetArg, Termios, tcgetattr, tcsetattr};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, tcgetpgrp, tcsetpgrp};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::limits::Limits;
use crate::error::{ErrorCode, Failure};
use crate::stage::exit::Exit;
use crate::stage::program_path::find_on_path;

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
    pub stdout: Option<Arc<PipeWriter>>,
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
        let message = || format!("cannot find {}; install it, or fix PATH", name.display());
        Ok(self.find(&name).ok_or_else(|| Failure::new(ErrorCode::ProgramNotFound, message()))?)
    }

    /// Looks `name` up on this program's `PATH`.
    pub fn find(&self, name: impl AsRef<OsStr>) -> Option<PathBuf> {
        let path_variable = self.variables.get(OsStr::new("PATH")).map(OsString::as_os_str).unwrap_or_default();
        find_on_path(name.as_ref(), path_variable)
    }
}

/// The process from which all of a command's processes descend. Dropping it ends them.
pub struct Child {
    pid: Pid,
    code: Option<i32>,
    /// Stdout and stderr together. `None` for an interactive command.
    output: Option<PipeReader>,
    stop: Box<dyn Fn()>,
    /// Whether `stop` is needed even after the process itself has ended.
    leaves_orphans: bool,
    /// Work that Galley does for the command, and ends with it.
    _helper: Option<DropGuard>,
    /// Locked while Galley changes the stage for the command.
    busy: Arc<Mutex<()>>,
}

impl Child {
    pub fn new(pid: Pid, output: Option<PipeReader>, stop: impl Fn() + 'static) -> Self {
        Self {
            pid,
            code: None,
            output,
            stop: Box::new(stop),
            leaves_orphans: false,
            _helper: None,
            busy: Arc::default(),
        }
    }

    /// For a process that is no keeper, so that others of the command may outlive it.
    #[cfg(any(test, not(target_os = "linux")))]
    pub fn may_leave_orphans(&mut self) {
        self.leaves_orphans = true;
    }

    /// Holds `helper` until the command ends.
    #[cfg(target_os = "linux")]
    pub fn keep_alive(&mut self, helper: DropGuard) {
        self._helper = Some(helper);
    }

    /// Makes the command's end wait until `busy` is unlocked.
    #[cfg(target_os = "linux")]
    pub fn end_after(&mut self, busy: Arc<Mutex<()>>) {
        self.busy = busy;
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
            if let Err(error) = self.wait(None) {
                tracing::warn!("cannot wait for a stopped command: {error}");
            }
        }
        drop(self.busy.lock());
    }
}

/// Passes the command's output to `sink` until it ends, is cancelled or passes a limit.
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
pub struct SavedTerminal {
    foreground: Pid,
    modes: Termios,
}

impl SavedTerminal {
    /// `None` if stdin is no terminal.
    pub fn save() -> Option<Self> {
        Some(Self { foreground: tcgetpgrp(io::stdin()).ok()?, modes: tcgetattr(io::stdin()).ok()? })
    }

    fn restore(&self) -> nix::Result<()> {
        // Galley is in the background by now, where touching the terminal would stop it.
        let signal_mask = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let foreground_set = tcsetpgrp(io::stdin(), self.foreground);
        let modes_set = tcsetattr(io::stdin(), SetArg::TCSANOW, &self.modes);
        signal_mask.thread_set_mask().and(foreground_set).and(modes_set)
    }
}

impl Drop for SavedTerminal {
    fn drop(&mut self) {
        if let Err(error) = self.restore() {
            tracing::warn!("cannot take the terminal back from a command: {error}");
        }
    }
}
