//! Starts a command in new user, mount, PID, IPC and network namespaces.
//!
//! The child is a copy of a process with several threads, so until it runs the program it may only make
//! system calls: no allocation, no lock. All that it needs is prepared beforehand.

use std::ffi::{CStr, CString, OsString};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

use anyhow::{Context, Result, anyhow, bail};
use libc::{c_char, c_int, c_long, c_ulong};
use nix::errno::Errno;
use nix::unistd::{Pid, getegid, geteuid};

use crate::stage::process::{Child, find_program};
use crate::stage::{Command, Reach, Unavailable};

/// What root keeps inside: power over files and over its own processes, but none over mounts or devices.
/// CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID and NET_BIND_SERVICE.
const KEPT_CAPABILITIES: [c_ulong; 8] = [0, 1, 3, 4, 5, 6, 7, 10];

/// Reported in place of a step's number.
const FAILED_TO_START: u32 = u32::MAX;

pub(super) struct Step {
    /// Completes "cannot …". A step without it may fail.
    purpose: Option<&'static str>,
    action: Action,
}

impl Step {
    pub fn new(purpose: &'static str, action: Action) -> Self {
        Self { purpose: Some(purpose), action }
    }

    pub fn optional(action: Action) -> Self {
        Self { purpose: None, action }
    }
}

pub(super) enum Action {
    Mount { source: CString, target: CString, kind: CString, flags: c_ulong, options: CString },
    ReadOnly { path: CString, on: bool, recursive: bool },
    Enter(CString),
}

fn c_path(path: impl AsRef<Path>) -> io::Result<CString> {
    Ok(CString::new(path.as_ref().as_os_str().as_bytes())?)
}

impl Action {
    fn mount(
        source: impl AsRef<Path>,
        target: impl AsRef<Path>,
        kind: &str,
        flags: c_ulong,
        options: &str,
    ) -> io::Result<Self> {
        Ok(Self::Mount {
            source: c_path(source)?,
            target: c_path(target)?,
            kind: c_path(kind)?,
            flags,
            options: c_path(options)?,
        })
    }

    pub fn make_private() -> io::Result<Self> {
        Self::mount("none", "/", "", libc::MS_REC | libc::MS_PRIVATE, "")
    }

    pub fn bind(source: impl AsRef<Path>, target: impl AsRef<Path>) -> io::Result<Self> {
        Self::mount(source, target, "", libc::MS_BIND | libc::MS_REC, "")
    }

    pub fn overlay(target: &Path, options: &str) -> io::Result<Self> {
        Self::mount("galley", target, "overlay", 0, options)
    }

    /// A new, empty file system of a kind that needs no device.
    pub fn fresh(kind: &str, target: &str) -> io::Result<Self> {
        Self::mount(kind, target, kind, libc::MS_NOSUID | libc::MS_NODEV, "")
    }

    pub fn read_only(path: impl AsRef<Path>, on: bool, recursive: bool) -> io::Result<Self> {
        Ok(Self::ReadOnly { path: c_path(path)?, on, recursive })
    }

    pub fn enter(path: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self::Enter(c_path(path)?))
    }

    fn perform(&self) -> bool {
        // SAFETY: every pointer is to a string or a structure that outlives the call.
        unsafe {
            match self {
                Self::Mount { source, target, kind, flags, options } => {
                    libc::mount(source.as_ptr(), target.as_ptr(), kind.as_ptr(), *flags, options.as_ptr().cast()) == 0
                }
                Self::ReadOnly { path, on, recursive } => {
                    let (attr_set, attr_clr) =
                        if *on { (libc::MOUNT_ATTR_RDONLY, 0) } else { (0, libc::MOUNT_ATTR_RDONLY) };
                    let change = libc::mount_attr { attr_set, attr_clr, propagation: 0, userns_fd: 0 };
                    let flags = if *recursive { libc::AT_RECURSIVE } else { 0 };
                    libc::syscall(
                        libc::SYS_mount_setattr,
                        libc::AT_FDCWD,
                        path.as_ptr(),
                        flags,
                        &raw const change,
                        size_of_val(&change),
                    ) == 0
                }
                Self::Enter(path) => libc::chdir(path.as_ptr()) == 0,
            }
        }
    }
}

/// All that the child needs.
struct Launch<'a> {
    steps: &'a [Step],
    program: &'a CStr,
    arguments: Vec<*const c_char>,
    variables: Vec<*const c_char>,
    /// Stdin, and stdout with stderr. `None` leaves Galley's own.
    streams: Option<(RawFd, RawFd)>,
    /// Readable once the parent has written the id maps, with the parent's end of it.
    go: (RawFd, RawFd),
    /// Takes a failed step's number and errno. Closes when the program starts.
    report: RawFd,
    network: bool,
    confined: bool,
}

pub(super) fn spawn(
    command: &Command,
    variables: &[(OsString, OsString)],
    steps: &[Step],
    network: bool,
) -> Result<Child> {
    let name = command.arguments.first().map_or("", String::as_str);
    let program = c_path(find_program(name).with_context(|| format!("cannot find {name}; install it, or mend PATH"))?)?;
    let arguments: Vec<CString> = command
        .arguments
        .iter()
        .map(c_path)
        .collect::<io::Result<_>>()
        .context("a command cannot hold a NUL character")?;
    let variables =
        variables.iter().map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()));
    let variables: Vec<CString> = variables.collect::<Result<_, _>>()?;
    let pointers = |strings: &[CString]| strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect();

    let (no_input, (output, output_end)) = (File::open("/dev/null")?, io::pipe()?);
    let ((go_end, mut go), (mut report, report_end)) = (io::pipe()?, io::pipe()?);
    let launch = Launch {
        steps,
        program: &program,
        arguments: pointers(&arguments),
        variables: pointers(&variables),
        streams: (!command.interactive).then(|| (no_input.as_raw_fd(), output_end.as_raw_fd())),
        go: (go_end.as_raw_fd(), go.as_raw_fd()),
        report: report_end.as_raw_fd(),
        network,
        confined: command.reach == Reach::Confined,
    };
    let namespaces = libc::CLONE_NEWUSER
        | libc::CLONE_NEWNS
        | libc::CLONE_NEWPID
        | if network { 0 } else { libc::CLONE_NEWNET }
        | if launch.confined { libc::CLONE_NEWIPC } else { 0 };
    // SAFETY: the child only makes system calls, and never returns.
    let pid = match unsafe { fork(namespaces) } {
        0 => unsafe { launch.init() },
        -1 => bail!(no_namespaces("create a user namespace", Errno::last())),
        pid => Pid::from_raw(pid),
    };
    let child = Child { pid: Some(pid), output: (!command.interactive).then_some(output) };
    drop((output_end, go_end, report_end));
    map_ids(pid).map_err(|error| no_namespaces("map your user into a namespace", error))?;
    go.write_all(&[1])?;

    let mut failure = [[0; 4]; 2];
    if report.read_exact(failure.as_flattened_mut()).is_err() {
        return Ok(child);
    }
    let (step, errno) = (u32::from_ne_bytes(failure[0]), Errno::from_raw(i32::from_ne_bytes(failure[1])));
    Err(match steps.get(step as usize) {
        Some(Step { action: Action::Enter(path), .. }) => {
            anyhow!("cannot enter {}: {}", path.to_string_lossy(), errno.desc())
        }
        Some(step) => no_namespaces(step.purpose.unwrap_or_default(), errno).into(),
        None if errno == Errno::E2BIG => anyhow!("the command is too long; write it to a script and run that"),
        None => anyhow!("cannot start {name}: {}", errno.desc()),
    })
}

fn no_namespaces(purpose: &str, cause: impl std::fmt::Display) -> Unavailable {
    Unavailable(format!(
        "cannot {purpose} ({cause}). The overlay needs Linux 5.12 with user namespaces, and a cache folder that is not itself on an \
         overlay. On Ubuntu, set kernel.apparmor_restrict_unprivileged_userns=0; in a container, allow user namespaces and put GALLEY_HOME on a volume"
    ))
}

/// The user is themselves inside. Root gets every id that it has outside, so that it can change anyone's files.
fn map_ids(child: Pid) -> io::Result<()> {
    let at = |name: &str| format!("/proc/{child}/{name}");
    for (map, own) in [("uid_map", geteuid().as_raw()), ("gid_map", getegid().as_raw())] {
        let identity = |line: &str| {
            let mut fields = line.split_whitespace();
            let (first, count) = (fields.next()?, fields.nth(1)?);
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
    /// Process 1 of the namespace. When it ends, the kernel kills every other process in there.
    unsafe fn init(&self) -> ! {
        // SAFETY: system calls only, on descriptors and strings that the parent prepared.
        unsafe {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::close(self.go.1);
            // Ends here too if Galley died before the line above took effect.
            if libc::read(self.go.0, [0u8].as_mut_ptr().cast(), 1) != 1 {
                libc::_exit(1);
            }
            for signal in 1..32 {
                libc::signal(signal, libc::SIG_DFL);
            }
            for (number, step) in self.steps.iter().enumerate() {
                if !step.action.perform() && step.purpose.is_some() {
                    self.fail(number as u32);
                }
            }
            if !self.network {
                raise_loopback();
            }
            if let Some((input, output)) = self.streams {
                // With no terminal of its own, the command cannot prompt on the user's or type into it.
                libc::setsid();
                libc::dup2(input, 0);
                libc::dup2(output, 1);
                libc::dup2(output, 2);
            }
            // This process holds a copy of Galley's memory, keys included.
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            let program = match fork(0) {
                0 => self.run_program(),
                -1 => self.fail(FAILED_TO_START),
                pid => pid,
            };
            libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
            loop {
                let mut status = 0;
                if libc::wait(&raw mut status) == program {
                    libc::_exit(if libc::WIFEXITED(status) {
                        libc::WEXITSTATUS(status)
                    } else {
                        128 + libc::WTERMSIG(status)
                    });
                }
            }
        }
    }

    unsafe fn run_program(&self) -> ! {
        // SAFETY: as in `init`. Both pointer lists end with a null.
        unsafe {
            if self.streams.is_none() && libc::isatty(0) == 1 {
                // A shell's job control needs a process group that it can name from inside the namespace.
                libc::setpgid(0, 0);
                libc::signal(libc::SIGTTOU, libc::SIG_IGN);
                libc::tcsetpgrp(0, libc::getpid());
                libc::signal(libc::SIGTTOU, libc::SIG_DFL);
            }
            for capability in (0..64).filter(|capability| !KEPT_CAPABILITIES.contains(capability)) {
                libc::prctl(libc::PR_CAPBSET_DROP, capability);
            }
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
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

/// A new network namespace has only a loopback device, which is down. Tests may want their own server on it.
fn raise_loopback() {
    // SAFETY: an all-zero `ifreq` is valid, and the call reads only its name and flags.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as c_char, b'o' as c_char]);
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as libc::c_short;
        let socket = libc::socket(libc::AF_INET, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0);
        libc::ioctl(socket, libc::SIOCSIFFLAGS as _, &raw const request);
        libc::close(socket);
    }
}
