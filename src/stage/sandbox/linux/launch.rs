//! Starts a command under a keeper: a process that outlasts it, and whose end leaves none of its processes.
//!
//! On the overlay the keeper is process 1 of new namespaces. On the mirror it adopts orphans and kills them.
//! It is a copy of a process with several threads, so it may only make system calls: no allocation, no
//! lock. All that it needs is prepared beforehand. It cannot log either, so it ignores the errors that do not stop the command.

use std::ffi::{CStr, CString};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::{fs, ptr};

use anyhow::{Context, Result, anyhow, bail};
use libc::{c_char, c_int, c_long, c_ulong};
use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, getegid, geteuid};

use super::mount_steps::{Step, c_path};
use super::notify::Supervisor;
use super::restrict::Restriction;
use super::{ports, processes};
use crate::error::Failure;
use crate::stage::sandbox::process::{Child, Program};
use crate::stage::unavailable::unavailable;

/// What root keeps: power over files and over its own processes, but none over mounts or devices.
/// CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID and NET_BIND_SERVICE.
const ROOT_CAPABILITIES: [c_ulong; 8] = [0, 1, 3, 4, 5, 6, 7, 10];

/// Reported in place of a step's number.
const FAILED_TO_START: u32 = u32::MAX;
const FAILED_TO_ENTER: u32 = u32::MAX - 1;
const FAILED_TO_RESTRICT: u32 = u32::MAX - 2;
const FAILED_TO_LISTEN: u32 = u32::MAX - 3;

#[derive(Clone, Copy)]
pub struct Namespaces<'a> {
    pub steps: &'a [Step],
    /// Gives the command a network of its own, in which only these loopback ports lead to the host's.
    pub forwarded_ports: Option<&'a [u16]>,
    /// Makes the calls that these mounts would refuse.
    pub supervisor: Option<&'a Supervisor>,
}

/// All that the keeper needs.
struct Launch<'a> {
    namespaces: Option<Namespaces<'a>>,
    restriction: Option<&'a Restriction>,
    supervisor: Option<&'a Supervisor>,
    program: &'a CStr,
    folder: &'a CStr,
    arguments: Vec<*const c_char>,
    variables: Vec<*const c_char>,
    /// Stdin, stdout and stderr. `None` leaves Galley's own.
    streams: Option<[RawFd; 3]>,
    /// A pipe that becomes readable once the parent has written the id maps: the keeper's end, then the parent's.
    go: (RawFd, RawFd),
    /// Takes a failed step's number and errno. Closes when the program starts.
    report: RawFd,
    /// Takes the sockets that listen on the forwarded ports.
    listeners: BorrowedFd<'a>,
    /// Takes the listener of seccomp.
    supervision: BorrowedFd<'a>,
    /// Ends the keeper, and so the command.
    stop: Signal,
}

pub fn spawn(
    program: &Program,
    namespaces: Option<Namespaces<'_>>,
    restriction: Option<&Restriction>,
) -> Result<Child> {
    let path = program.path()?;
    let folder = c_path(&program.folder)?;
    let arguments = program.arguments.iter().map(c_path);
    let arguments: Vec<CString> =
        arguments.collect::<io::Result<_>>().context("a command cannot hold a NUL character")?;
    let variables =
        program.variables.iter().map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()));
    let variables: Vec<CString> =
        variables.collect::<Result<_, _>>().context("sandbox.env cannot hold a NUL character")?;
    let pointers = |strings: &[CString]| strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect();

    let (output, output_end) = io::pipe()?;
    let stdout = program.stdout.as_deref().unwrap_or(&output_end);
    let (go_end, mut go) = io::pipe()?;
    let (mut report, report_end) = io::pipe()?;
    let (listeners, listeners_end) = UnixStream::pair()?;
    let (supervision, supervision_end) = UnixStream::pair()?;
    let stop = if namespaces.is_some() { Signal::SIGKILL } else { Signal::SIGTERM };
    // A process can have only one listener.
    let supervisor = restriction.and_then(Restriction::supervisor).or(namespaces.and_then(|its| its.supervisor));
    let launch = Launch {
        namespaces,
        restriction,
        supervisor,
        program: &c_path(&path)?,
        folder: &folder,
        arguments: pointers(&arguments),
        variables: pointers(&variables),
        streams: (!program.interactive)
            .then(|| [program.input.as_raw_fd(), stdout.as_raw_fd(), output_end.as_raw_fd()]),
        go: (go_end.as_raw_fd(), go.as_raw_fd()),
        report: report_end.as_raw_fd(),
        listeners: listeners_end.as_fd(),
        supervision: supervision_end.as_fd(),
        stop,
    };
    let forwarded_ports = namespaces.and_then(|namespaces| namespaces.forwarded_ports);
    let flags = clone_flags(namespaces, restriction);
    // SAFETY: the child only makes system calls, and never returns.
    let pid = match unsafe { fork(flags) } {
        0 => unsafe { launch.run_keeper() },
        -1 if namespaces.is_some() => bail!(no_namespaces("create a user namespace", Errno::last())),
        -1 => bail!("cannot start a process: {}; close some programs", Errno::last().desc()),
        pid => Pid::from_raw(pid),
    };
    let mut child = Child::new(pid, (!program.interactive).then_some(output), move || {
        // This fails only if the keeper has ended already.
        let _ = nix::sys::signal::kill(pid, stop);
    });
    drop((output_end, go_end, report_end));
    if namespaces.is_some() {
        map_ids(pid).map_err(|error| no_namespaces("map your user into a namespace", error))?;
    }
    go.write_all(&[1])?;

    let mut failure = [[0; 4]; 2];
    if report.read_exact(failure.as_flattened_mut()).is_err() {
        if forwarded_ports.is_some_and(|ports| !ports.is_empty()) {
            child.keep_alive(ports::forward(&listeners).context("cannot forward sandbox.ports")?);
        }
        if let Some(supervisor) = supervisor {
            child.end_after(supervisor.busy());
            supervisor.serve(&supervision).context("cannot supervise the command")?;
        }
        return Ok(child);
    }
    let step = u32::from_ne_bytes(failure[0]);
    let errno = Errno::from_raw(i32::from_ne_bytes(failure[1]));
    let cause = errno.desc();
    Err(match (step, namespaces.and_then(|namespaces| namespaces.steps.get(step as usize))) {
        (_, Some(step)) => no_namespaces(step.purpose(), errno).into(),
        (FAILED_TO_ENTER, _) => anyhow!("cannot enter {}: {cause}", program.folder.display()),
        (FAILED_TO_LISTEN, _) => anyhow!("cannot forward a port: {cause}; check sandbox.ports"),
        (FAILED_TO_RESTRICT, _) => unavailable(format!(
            "the kernel refused to confine the command ({cause}); run Galley outside any other sandbox"
        ))
        .into(),
        _ if errno == Errno::E2BIG => anyhow!("the command is too long; write it to a script and run that"),
        _ => anyhow!("cannot start {}: {cause}", path.display()),
    })
}

/// The namespaces that the keeper starts in.
fn clone_flags(namespaces: Option<Namespaces<'_>>, restriction: Option<&Restriction>) -> c_int {
    let Some(namespaces) = namespaces else { return 0 };
    let mut flags = libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID;
    if namespaces.forwarded_ports.is_some() {
        flags |= libc::CLONE_NEWNET;
    }
    if restriction.is_some() {
        flags |= libc::CLONE_NEWIPC;
    }
    flags
}

fn no_namespaces(purpose: &str, cause: impl std::fmt::Display) -> Failure {
    unavailable(format!(
        "cannot {purpose} ({cause}). The overlay needs Linux 5.12 with user namespaces, and a cache folder that is not itself on an \
         overlay. On Ubuntu, set kernel.apparmor_restrict_unprivileged_userns=0; in a container, allow user namespaces and put GALLEY_HOME on a volume"
    ))
}

/// Maps the user's own ids into the namespace. For root it maps every id, so that root can change anyone's files.
fn map_ids(child: Pid) -> io::Result<()> {
    let at = |name: &str| format!("/proc/{child}/{name}");
    for (map, own) in [("uid_map", geteuid().as_raw()), ("gid_map", getegid().as_raw())] {
        let identity = |line: &str| {
            let mut fields = line.split_whitespace();
            let first = fields.next()?;
            let count = fields.nth(1)?;
            Some(format!("{first} {first} {count}\n"))
        };
        let all = || {
            fs::write(
                at(map),
                fs::read_to_string(format!("/proc/self/{map}"))?.lines().filter_map(identity).collect::<String>(),
            )
        };
        if !geteuid().is_root() || all().is_err() {
            if map == "gid_map" {
                fs::write(at("setgroups"), "deny")?;
            }
            fs::write(at(map), format!("{own} {own} 1"))?;
        }
    }
    Ok(())
}

/// `fork` with namespaces, and without the C library's handlers, which may take locks.
unsafe fn fork(namespaces: c_int) -> c_int {
    // SAFETY: with no stack given, the child goes on in its own copy of this one.
    unsafe {
        libc::syscall(libc::SYS_clone, c_long::from(namespaces | libc::SIGCHLD), 0usize, 0usize, 0usize, 0usize)
            as c_int
    }
}

impl Launch<'_> {
    /// The keeper's whole life: it sets the namespaces up, starts the program, waits for it, and exits with its code.
    unsafe fn run_keeper(&self) -> ! {
        // SAFETY: system calls only, on descriptors and strings that the parent prepared.
        unsafe {
            let _ = SigSet::all().thread_block();
            libc::prctl(libc::PR_SET_PDEATHSIG, self.stop as c_ulong);
            libc::close(self.go.1);
            // Ends here too if Galley died before the line above took effect.
            if libc::read(self.go.0, [0u8].as_mut_ptr().cast(), 1) != 1 {
                libc::_exit(1);
            }
            for signal in 1..32 {
                libc::signal(signal, libc::SIG_DFL);
            }
            // Whoever kills Galley by its name or its process group must miss the keeper.
            libc::prctl(libc::PR_SET_NAME, c"stage-keeper".as_ptr());
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as c_ulong);
            if let Some(namespaces) = &self.namespaces {
                self.set_up(namespaces);
            }
            if let Some([input, stdout, output]) = self.streams {
                // With no terminal of its own, the command cannot prompt on the user's or type into it.
                libc::setsid();
                libc::dup2(input, 0);
                libc::dup2(stdout, 1);
                libc::dup2(output, 2);
            } else if libc::isatty(0) == 1 {
                libc::setpgid(0, 0);
            }
            // This process holds a copy of Galley's memory, keys included.
            libc::prctl(libc::PR_SET_DUMPABLE, 0 as c_ulong);
            let program = match fork(0) {
                0 => self.run_program(),
                -1 => self.fail(FAILED_TO_START),
                pid => pid,
            };
            libc::close(self.report);
            libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
            let code = self.wait_for(program);
            // When process 1 ends, the kernel does this itself.
            if self.namespaces.is_none() {
                libc::kill(-program, libc::SIGKILL);
                processes::kill_descendants();
            }
            libc::_exit(code)
        }
    }

    fn set_up(&self, namespaces: &Namespaces<'_>) {
        if let Some(number) = namespaces.steps.iter().position(|step| !step.take()) {
            self.fail(number as u32);
        }
        if let Some(forwarded) = namespaces.forwarded_ports {
            ports::raise_loopback();
            if let Err(error) = ports::listen(forwarded, self.listeners) {
                Errno::set_raw(error.raw_os_error());
                self.fail(FAILED_TO_LISTEN);
            }
        }
    }

    /// Reaps orphans until the program ends or the keeper is told to stop, and gives the exit code.
    unsafe fn wait_for(&self, program: c_int) -> c_int {
        let awaited = Signal::SIGCHLD | Signal::SIGTERM;
        let mut status = 0;
        loop {
            // SAFETY: `status` outlives the call.
            match unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG | libc::WUNTRACED) } {
                pid if pid == program && libc::WIFEXITED(status) => return libc::WEXITSTATUS(status),
                pid if pid == program && libc::WIFSIGNALED(status) => return 128 + libc::WTERMSIG(status),
                // No shell stands behind the program to take the terminal after a Ctrl-Z.
                pid if pid == program && libc::WSTOPSIG(status) == libc::SIGTSTP => {
                    let _ = nix::sys::signal::killpg(Pid::from_raw(program), Signal::SIGCONT);
                }
                1.. => {}
                _ if awaited.wait() == Ok(self.stop) => return 128 + libc::SIGTERM,
                _ => {}
            }
        }
    }

    unsafe fn run_program(&self) -> ! {
        // SAFETY: as in `run_keeper`. Both pointer lists end with a null.
        unsafe {
            // A shell's job control needs a process group that it can name, and `kill 0` must miss the keeper.
            let has_terminal = self.streams.is_none() && libc::isatty(0) == 1;
            if has_terminal || self.streams.is_some() {
                libc::setpgid(0, 0);
            }
            if has_terminal {
                libc::tcsetpgrp(0, libc::getpid());
            }
            let _ = SigSet::empty().thread_set_mask();
            if libc::chdir(self.folder.as_ptr()) != 0 {
                self.fail(FAILED_TO_ENTER);
            }
            if self.namespaces.is_some() || self.restriction.is_some() {
                for capability in (0..64).filter(|capability| !ROOT_CAPABILITIES.contains(capability)) {
                    libc::prctl(libc::PR_CAPBSET_DROP, capability);
                }
                libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            }
            if self.restriction.is_some_and(|restriction| !restriction.enforce())
                || self.supervisor.is_some_and(|supervisor| !supervisor.install(self.supervision))
            {
                self.fail(FAILED_TO_RESTRICT);
            }
            libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
            libc::execve(self.program.as_ptr(), self.arguments.as_ptr(), self.variables.as_ptr());
            self.fail(FAILED_TO_START)
        }
    }

    fn fail(&self, step: u32) -> ! {
        let failure = [step.to_ne_bytes(), Errno::last_raw().to_ne_bytes()];
        // SAFETY: writes the eight bytes of `failure`.
        unsafe {
            libc::write(self.report, failure.as_ptr().cast(), size_of_val(&failure));
            libc::_exit(127)
        }
    }
}
