//! The one runner of programs on the host, outside the sandbox: git, hooks, key commands, installs, MCP servers and
//! the editor. The agent's commands do not come here; `stage` runs those.

mod streams;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::ioctl_fionbio;
use tokio_util::sync::CancellationToken;

use crate::error::{ErrorCode, Failure};
use streams::{Source, Streams};

/// The time between SIGTERM and SIGKILL, in which git removes its lock files.
const GRACE: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };

/// Galley may have been started by a hook of another repository, or with a choice of how git reads paths. Neither
/// must change which repository or which files a program's git finds.
const INHERITED_GIT_VARIABLES: [&str; 10] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
    "GIT_OBJECT_DIRECTORY",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
];

/// Reads a process group's id, and waits for the end of its input, which even SIGKILL of Galley causes. Then it ends the
/// group as a cancel does.
const WATCHDOG: &str =
    r#"read group || exit; read _; kill -s TERM -- "-$group" && { sleep 0.5; kill -s KILL -- "-$group"; }"#;

/// What a program may do with Galley's terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Terminal {
    /// The program gets a session of its own, so it cannot prompt over the screen and Ctrl+C does not reach it. If Galley
    /// is killed meanwhile, a watchdog ends the program.
    None,
    /// The program never prompts. It gets only a process group, which starts quicker than a session.
    Unused,
    /// The program may prompt on `/dev/tty`. It stays in Galley's process group, so a cancel does not end its children.
    Prompts,
    /// As `Prompts`, and the terminal is also its input and output.
    Foreground,
}

impl Terminal {
    fn has_own_group(self) -> bool {
        matches!(self, Self::None | Self::Unused)
    }
}

/// A program to run on the host. By default it has no terminal, no input and no time limit.
pub struct HostCommand {
    command: Command,
    name: String,
    input: Vec<u8>,
    terminal: Terminal,
    merges_output: bool,
    outlives_galley: bool,
    limits: Limits,
}

struct Limits {
    stdout_bytes: usize,
    stderr_bytes: usize,
    time: Option<Duration>,
    cancel: Option<CancellationToken>,
}

impl HostCommand {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        #[expect(clippy::disallowed_methods, reason = "this is the runner")]
        let mut command = Command::new(&program);
        for name in INHERITED_GIT_VARIABLES {
            command.env_remove(name);
        }
        Self {
            command,
            name: program.as_ref().to_string_lossy().into_owned(),
            input: Vec::new(),
            terminal: Terminal::None,
            merges_output: false,
            outlives_galley: false,
            limits: Limits { stdout_bytes: 64 << 20, stderr_bytes: 16 << 10, time: None, cancel: None },
        }
    }

    /// `sh -c LINE`. Further arguments become `$0`, `$1` and so on.
    pub fn shell(line: &str) -> Self {
        Self::new("sh").args(["-c", line])
    }

    /// The name in errors and in the log, such as "the pre-commit hook". Arguments appear in neither, since they may
    /// hold secrets.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn current_dir(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Replaces the whole environment.
    pub fn only_env(mut self, variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) -> Self {
        self.command.env_clear().envs(variables);
        self
    }

    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = bytes.into();
        self
    }

    pub fn terminal(mut self, terminal: Terminal) -> Self {
        self.terminal = terminal;
        self
    }

    /// Sends stdout to stderr, so that the two stay in order.
    pub fn merge_output(mut self) -> Self {
        self.merges_output = true;
        self
    }

    /// Lets the program run to its end if Galley is killed.
    pub fn outlive_galley(mut self) -> Self {
        self.outlives_galley = true;
        self
    }

    /// A program that prints more than this is stopped, since part of an answer would be a wrong answer.
    pub fn stdout_limit(mut self, bytes: usize) -> Self {
        self.limits.stdout_bytes = bytes;
        self
    }

    /// How much of the end of stderr to keep.
    pub fn stderr_limit(mut self, bytes: usize) -> Self {
        self.limits.stderr_bytes = bytes;
        self
    }

    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.limits.time = Some(limit);
        self
    }

    pub fn cancel_on(mut self, cancel: &CancellationToken) -> Self {
        self.limits.cancel = Some(cancel.clone());
        self
    }

    /// Runs the program until it exits, with whatever status. What it leaves running, such as a signing agent, stays.
    /// A cancel or a limit ends its whole process group.
    pub fn run(self) -> Result<Finished, Failure> {
        self.run_streaming(&mut |_| {})
    }

    /// As `run`, and hands stderr to `on_stderr` as it arrives.
    pub fn run_streaming(self, on_stderr: &mut dyn FnMut(&[u8])) -> Result<Finished, Failure> {
        let name = self.name.clone();
        let started = Instant::now();
        let result = self.run_to_end(on_stderr).map_err(|error| match error.downcast::<Failure>() {
            Ok(failure) => failure,
            Err(error) => Failure::new(ErrorCode::Failed, format!("cannot run {name}: {error:#}")),
        });
        let elapsed = started.elapsed();
        match &result {
            Ok(finished) => tracing::debug!("{name} ran for {elapsed:.1?} ({})", finished.status),
            Err(failure) => tracing::debug!("{name} gave no result after {elapsed:.1?}: {failure}"),
        }
        result
    }

    fn run_to_end(mut self, on_stderr: &mut dyn FnMut(&[u8])) -> anyhow::Result<Finished> {
        self.limits.check(&self.name, Duration::ZERO, 0)?;
        let started = Instant::now();
        let mut streams = self.connect_streams()?;
        let needs_watchdog = self.terminal == Terminal::None && !self.outlives_galley;
        let watchdog = needs_watchdog.then(|| Watchdog::start(&mut self.command)).transpose()?;
        let child = self.start()?;
        let Self { command, name, terminal, limits, .. } = self;
        // The command holds the program's ends of the pipes.
        drop(command);
        let mut running = Running::watch(child, terminal)?;
        loop {
            let has_exited = streams.wait(&running.exited)?;
            streams.transfer(limits.stderr_bytes, on_stderr)?;
            if has_exited {
                break;
            }
            limits.check(&name, started.elapsed(), streams.stdout.bytes.len())?;
        }
        // It goes first: once the program is reaped, its id may come to name another group.
        drop(watchdog);
        let status = running.reap()?;
        limits.check_stdout(&name, streams.stdout.bytes.len())?;
        Ok(Finished { name, status, stdout: streams.stdout.bytes, stderr: streams.stderr.bytes })
    }

    fn connect_streams(&mut self) -> io::Result<Streams> {
        let mut streams = Streams::default();
        if self.terminal == Terminal::Foreground {
            // Galley's own input may be a pipe that brought a patch.
            if let Ok(keyboard) = File::open("/dev/tty") {
                self.command.stdin(keyboard);
            }
            return Ok(streams);
        }
        if self.input.is_empty() {
            self.command.stdin(Stdio::null());
        } else {
            let (reader, writer) = io::pipe()?;
            ioctl_fionbio(&writer, true)?;
            self.command.stdin(reader);
            streams.stdin = Source { pipe: Some(writer), bytes: std::mem::take(&mut self.input), written: 0 };
        }
        let stderr = streams.stderr.open()?;
        let stdout = if self.merges_output { stderr.try_clone()? } else { streams.stdout.open()? };
        self.command.stdout(stdout).stderr(stderr);
        Ok(streams)
    }

    fn start(&mut self) -> Result<Child, Failure> {
        match self.terminal {
            Terminal::None => {
                // SAFETY: `setsid` is async-signal-safe.
                unsafe { self.command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
            }
            Terminal::Unused => {
                self.command.process_group(0);
            }
            Terminal::Prompts | Terminal::Foreground => {}
        }
        if self.terminal.has_own_group() {
            self.command.env("GIT_TERMINAL_PROMPT", "0").env_remove("GPG_TTY");
        }
        self.command.spawn().map_err(|error| self.start_failure(&error))
    }

    fn start_failure(&self, error: &io::Error) -> Failure {
        let program = self.command.get_program().display();
        // The system gives one error for a missing folder and a missing program.
        if let Some(folder) = self.command.get_current_dir().filter(|folder| !folder.is_dir()) {
            return Failure::new(ErrorCode::Failed, format!("cannot run {program}: {} is gone", folder.display()));
        }
        match error.kind() {
            ErrorKind::NotFound => {
                Failure::new(ErrorCode::ProgramNotFound, format!("cannot run {program}; install it, or check PATH"))
            }
            _ => Failure::new(ErrorCode::Failed, format!("cannot run {program}: {error}")),
        }
    }

    /// Starts a program that lives as long as its guard, with no terminal. The caller reads and writes its pipes, so
    /// the input and the limits of this builder do not apply.
    pub fn spawn(mut self) -> Result<(ProcessGuard, Pipes), Failure> {
        self.terminal = Terminal::None;
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let watchdog = Watchdog::start(&mut self.command)?;
        let mut guard = ProcessGuard { program: self.start()?, watchdog: Some(watchdog) };
        tracing::debug!("{} started as process {}", self.name, guard.program.id());
        let program = &mut guard.program;
        match (program.stdin.take(), program.stdout.take(), program.stderr.take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => Ok((guard, Pipes { stdin, stdout, stderr })),
            _ => Err(Failure::new(ErrorCode::Failed, format!("{} has no pipes", self.name))),
        }
    }
}

impl Limits {
    fn check(&self, name: &str, elapsed: Duration, stdout_bytes: usize) -> Result<(), Failure> {
        if self.cancel.as_ref().is_some_and(CancellationToken::is_cancelled) {
            return Err(Failure::cancelled());
        }
        if let Some(limit) = self.time.filter(|limit| elapsed > *limit) {
            let message = format!("{name} did not finish in {limit:?}; run it yourself to see what it waits for");
            return Err(Failure::new(ErrorCode::TimedOut, message));
        }
        self.check_stdout(name, stdout_bytes)
    }

    fn check_stdout(&self, name: &str, stdout_bytes: usize) -> Result<(), Failure> {
        if stdout_bytes > self.stdout_bytes {
            let message = format!("{name} printed more than {} bytes; run it yourself to see why", self.stdout_bytes);
            return Err(Failure::new(ErrorCode::PayloadTooLarge, message));
        }
        Ok(())
    }
}

/// A program that ran to its end.
#[derive(Debug)]
pub struct Finished {
    pub name: String,
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    /// The end of it, up to the limit.
    pub stderr: Vec<u8>,
}

impl Finished {
    /// Any exit status but 0 is an error.
    pub fn into_stdout(self) -> Result<Vec<u8>, Failure> {
        if self.status.success() { Ok(self.stdout) } else { Err(self.failure()) }
    }

    /// The exit status and stderr as an error.
    pub fn failure(&self) -> Failure {
        let message = match String::from_utf8_lossy(&self.stderr).trim() {
            "" => format!("{} failed ({})", self.name, self.status),
            stderr => format!("{} failed ({}): {stderr}", self.name, self.status),
        };
        Failure::new(ErrorCode::ProgramFailed, message)
    }
}

/// The standard streams of a long-lived program.
pub struct Pipes {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

/// A long-lived program. Its process group ends when this is dropped, or when Galley ends in any way.
pub struct ProcessGuard {
    program: Child,
    watchdog: Option<Watchdog>,
}

impl ProcessGuard {
    pub fn kill(&self) {
        send(&self.program, Terminal::None, Signal::SIGKILL);
    }
}

impl Drop for ProcessGuard {
    fn drop(&mut self) {
        self.kill();
        // The watchdog goes first: once the program is reaped, its id may come to name another group.
        self.watchdog = None;
        kill_and_reap(&mut self.program);
    }
}

/// A shell that ends a program's process group if Galley ends first. Dropping it leaves the program alone.
///
/// `PR_SET_PDEATHSIG` would follow the thread that forked, miss the program's children, and not exist on macOS.
struct Watchdog {
    shell: Child,
    _lifeline: PipeWriter,
}

impl Watchdog {
    /// For a program that will lead a process group. The program reports its id itself, so it never runs unwatched.
    fn start(program: &mut Command) -> Result<Self, Failure> {
        let cannot_watch = |error| Failure::new(ErrorCode::Failed, format!("cannot start a program: {error}"));
        let (reader, lifeline) = io::pipe().map_err(cannot_watch)?;
        let programs_end = lifeline.try_clone().map_err(cannot_watch)?;
        let mut shell = HostCommand::new("/bin/sh").args(["-c", WATCHDOG]).terminal(Terminal::Unused);
        shell.command.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null());
        let shell = shell.start()?;
        // SAFETY: formatting a number and writing it to a pipe allocate nothing and take no lock.
        unsafe { program.pre_exec(move || writeln!(&programs_end, "{}", std::process::id())) };
        Ok(Self { shell, _lifeline: lifeline })
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        kill_and_reap(&mut self.shell);
    }
}

fn kill_and_reap(child: &mut Child) {
    if let Err(error) = child.kill().and_then(|()| child.wait()) {
        tracing::warn!("cannot end process {}: {error}", child.id());
    }
}

/// Signals the child's process group, or the child alone if it is in Galley's. The child must not have been reaped.
fn send(child: &Child, terminal: Terminal, signal: Signal) {
    let id = child.id().cast_signed();
    match kill(Pid::from_raw(if terminal.has_own_group() { -id } else { id }), signal) {
        Ok(()) | Err(Errno::ESRCH) => {}
        Err(error) => tracing::debug!("cannot send {signal} to process {id}: {error}"),
    }
}

/// A program in mid-run. Dropping this before `reap` ends it.
struct Running {
    child: Child,
    terminal: Terminal,
    /// Becomes readable when the program exits, which lets one `poll` wait for both output and the exit.
    exited: PipeReader,
    is_reaped: bool,
}

impl Running {
    fn watch(mut child: Child, terminal: Terminal) -> io::Result<Self> {
        match exit_pipe(child.id()) {
            Ok(exited) => Ok(Self { child, terminal, exited, is_reaped: false }),
            Err(error) => {
                send(&child, terminal, Signal::SIGKILL);
                child.wait()?;
                Err(error)
            }
        }
    }

    fn reap(&mut self) -> io::Result<ExitStatus> {
        self.is_reaped = true;
        self.child.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.is_reaped {
            return;
        }
        send(&self.child, self.terminal, Signal::SIGTERM);
        while poll(&mut [PollFd::new(&self.exited, PollFlags::IN)], Some(&GRACE)) == Err(rustix::io::Errno::INTR) {}
        send(&self.child, self.terminal, Signal::SIGKILL);
        if let Err(error) = self.reap() {
            tracing::warn!("cannot wait for process {}: {error}", self.child.id());
        }
    }
}

/// A pipe that becomes readable when the child `id` exits. The child is not reaped, so its id stays safe to signal.
fn exit_pipe(id: u32) -> io::Result<PipeReader> {
    let (reader, writer) = io::pipe()?;
    std::thread::Builder::new().name("process exit".to_owned()).spawn(move || {
        let mut info = std::mem::MaybeUninit::<libc::siginfo_t>::zeroed();
        // SAFETY: `info` is valid for writes.
        while unsafe { libc::waitid(libc::P_PID, id, info.as_mut_ptr(), libc::WEXITED | libc::WNOWAIT) } != 0
            && Errno::last() == Errno::EINTR
        {}
        // A process that another thread has just forked may hold a copy of this end, so closing it is not enough.
        if let Err(error) = (&writer).write_all(&[0]) {
            tracing::debug!("nothing waits for process {id}: {error}");
        }
    })?;
    Ok(reader)
}
