//! System calls that Galley makes on a command's behalf, through seccomp's user notification.
//!
//! The kernel stops the command in the call and tells a thread of Galley's. That thread opens the file that the call
//! names, checks where the open file is, and changes it through that descriptor. The command's own call never goes on,
//! so nothing can be swapped between the check and the change.
//!
//! To take over another call, give it a row in a table of `Handler`s such as `attributes::CALLS`.
//!
//! Nothing is enforced through the calls in `lookups::CALLS`, which always go on, or those in `renames::CALLS`, which go
//! on unless an overlay would refuse them.

mod attributes;
mod caller;
mod folder_move;
mod lookups;
mod renames;

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use libc::{c_long, c_ulong, sock_filter};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result};

use super::descriptors;
use crate::stage::sandbox::lookups::LookupRecorder;
use caller::Caller;

/// Makes one call for the command, given the paths below which the command may write.
type Handler = fn(&Caller<'_>, &[PathBuf]) -> Result<()>;

/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`: the command and the thread take turns on one processor, which is quicker.
const SYNC_WAKE_UP: c_ulong = 1;

/// How seccomp names this architecture: its ELF number, marked as 64-bit and little-endian.
const ARCHITECTURE: u32 = 0xc000_0000
    | if cfg!(target_arch = "x86_64") {
        62
    } else if cfg!(target_arch = "aarch64") {
        183
    } else {
        243
    };

pub struct Supervisor {
    filter: Vec<sock_filter>,
    duties: Duties,
}

#[derive(Clone)]
struct Duties {
    /// Where the command may change attributes. `None` if its mounts see to that.
    writable: Option<Vec<PathBuf>>,
    lookups: Option<LookupRecorder>,
    /// Locked while Galley makes a call for the command.
    busy: Arc<Mutex<()>>,
}

impl Supervisor {
    /// Lets a command change modes, owners, times and extended attributes only at or below `writable`.
    pub fn for_mirror(writable: &[PathBuf], lookups: Option<LookupRecorder>) -> Self {
        let supervised = attributes::CALLS.iter().map(|(call, _)| (*call, libc::SECCOMP_RET_USER_NOTIF));
        let absent = attributes::ABSENT_CALLS.map(|call| (call, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32));
        let watched = lookup_calls().filter(|_| lookups.is_some());
        let writable = writable.iter().filter_map(|path| path.canonicalize().ok()).collect();
        Self {
            filter: filter(supervised.chain(absent).chain(watched), &attributes::REFUSED_IOCTLS),
            duties: Duties { writable: Some(writable), lookups, busy: Arc::default() },
        }
    }

    /// Renames folders for a command, confined or not.
    pub fn for_overlay(lookups: Option<LookupRecorder>) -> Self {
        let renames = renames::CALLS.iter().map(|(call, _)| (*call, libc::SECCOMP_RET_USER_NOTIF));
        let watched = lookup_calls().filter(|_| lookups.is_some());
        Self {
            filter: filter(renames.chain(watched), &[]),
            duties: Duties { writable: None, lookups, busy: Arc::default() },
        }
    }

    /// Once the command has ended, taking this lock waits for the last call that Galley makes for it.
    pub fn busy(&self) -> Arc<Mutex<()>> {
        Arc::clone(&self.duties.busy)
    }

    /// Where nothing is enforced, the command runs even if the kernel refuses the filter, as it does a second listener.
    fn is_optional(&self) -> bool {
        self.duties.writable.is_none()
    }

    /// In the command's process, with system calls only: installs the filter, and sends its listener over `channel`.
    /// If it fails, errno says why.
    pub fn install(&self, channel: BorrowedFd<'_>) -> bool {
        let program = libc::sock_fprog { len: self.filter.len() as u16, filter: self.filter.as_ptr().cast_mut() };
        let install = |flags: c_ulong| {
            let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
            // SAFETY: the kernel only reads the program, which outlives the call.
            unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) }
        };
        // From Linux 5.19, this flag keeps a signal from interrupting a call that Galley has begun.
        let mut listener = install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
        if listener < 0 {
            listener = install(0);
        }
        if listener < 0 {
            return self.is_optional();
        }
        // SAFETY: the kernel has just opened this descriptor, and nothing else owns it.
        let listener = unsafe { OwnedFd::from_raw_fd(listener as i32) };
        let sent = descriptors::send(channel, listener.as_fd());
        sent.inspect_err(|error| nix::errno::Errno::set_raw(error.raw_os_error())).is_ok()
    }

    /// In Galley, once the command has started: answers its calls until its last process has ended.
    pub fn serve(&self, channel: &UnixStream) -> io::Result<()> {
        let listener = match descriptors::receive(channel) {
            Some(listener) => listener,
            None if self.is_optional() => return Ok(()),
            None => return Err(io::Error::other("it ended as it started")),
        };
        // SAFETY: the request takes a number, not a pointer. A kernel before 6.6 refuses it, which does no harm.
        unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        let duties = self.duties.clone();
        std::thread::Builder::new().name("stage-calls".to_owned()).spawn(move || {
            while has_call(listener.as_fd()) {
                answer(listener.as_fd(), &duties);
            }
        })?;
        Ok(())
    }
}

fn lookup_calls() -> impl Iterator<Item = (c_long, u32)> {
    lookups::CALLS.iter().map(|(call, _)| (*call, libc::SECCOMP_RET_USER_NOTIF))
}

/// A filter that gives each of `calls` its action, refuses `ioctls`, and allows all else. A confined command's other
/// filter refuses the calls of other architectures.
fn filter(calls: impl Iterator<Item = (c_long, u32)>, ioctls: &[u32]) -> Vec<sock_filter> {
    let instruction = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0);
    let compare = |value, jt, jf| instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, value, jt, jf);
    let give = |action| instruction(libc::BPF_RET | libc::BPF_K, action, 0, 0);

    let mut filter = vec![
        load(std::mem::offset_of!(libc::seccomp_data, arch)),
        compare(ARCHITECTURE, 1, 0),
        give(libc::SECCOMP_RET_ALLOW),
        load(std::mem::offset_of!(libc::seccomp_data, nr)),
    ];
    for (call, action) in calls {
        filter.extend([compare(call as u32, 0, 1), give(action)]);
    }
    filter.extend([compare(libc::SYS_ioctl as u32, 1, 0), give(libc::SECCOMP_RET_ALLOW)]);
    // The low half of the second argument. Seccomp is used on little-endian machines only.
    filter.push(load(std::mem::offset_of!(libc::seccomp_data, args) + size_of::<u64>()));
    for request in ioctls {
        filter.extend([compare(*request, 0, 1), give(libc::SECCOMP_RET_ERRNO | libc::EOPNOTSUPP as u32)]);
    }
    filter.push(give(libc::SECCOMP_RET_ALLOW));
    filter
}

/// Waits for a call. Returns false once no process is left to make one.
fn has_call(listener: BorrowedFd<'_>) -> bool {
    loop {
        let mut watched = [PollFd::new(&listener, PollFlags::IN)];
        match poll(&mut watched, None) {
            Ok(_) if watched[0].revents().contains(PollFlags::IN) => return true,
            Ok(_) if watched[0].revents().intersects(PollFlags::HUP | PollFlags::NVAL) => return false,
            // A signal for Galley shows as an error of the listener.
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return false,
        }
    }
}

fn answer(listener: BorrowedFd<'_>, duties: &Duties) {
    // SAFETY: the structure holds only numbers, and the kernel requires them to be zero.
    let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
    // SAFETY: the kernel fills `call`. It fails if the caller was killed meanwhile.
    if unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) } != 0 {
        return;
    }
    let caller = Caller::new(listener, &call);
    let mut response = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags: 0 };
    match handle(&caller, c_long::from(call.data.nr), duties) {
        Some(outcome) => response.error = outcome.err().map_or(0, |error| -error.raw_os_error()),
        None => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
    }
    // SAFETY: the kernel reads `response`.
    while unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response) } != 0
        && nix::errno::Errno::last() == nix::errno::Errno::EINTR
    {}
}

/// The outcome of the call with this `number`. `None` lets the command's own call go on.
fn handle(caller: &Caller<'_>, number: c_long, duties: &Duties) -> Option<Result<()>> {
    let _busy = duties.busy.lock();
    if let Some(arguments) = row_for(lookups::CALLS, number) {
        duties.lookups.as_ref()?.record(&lookups::wanted_path(caller, arguments)?);
        return None;
    }
    if let Some(arguments) = row_for(renames::CALLS, number) {
        return renames::rename_folder(caller, arguments);
    }
    Some(match (row_for(attributes::CALLS, number), &duties.writable) {
        (Some(handler), Some(writable)) => handler(caller, writable),
        _ => Err(Errno::NOSYS),
    })
}

fn row_for<T: Copy>(table: &[(c_long, T)], number: c_long) -> Option<T> {
    table.iter().find(|(known, _)| *known == number).map(|(_, row)| *row)
}
