//! Reads `/proc`, to measure a command's processes and to end them.

use std::ffi::CStr;
use std::fs;
use std::io::Write;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, SysconfVar, getpid, sysconf};
use rustix::fs::{Mode, OFlags, RawDir};

use crate::stage::sandbox::limits::Usage;

/// The unit of times in `/proc`, which is the same on every kernel.
const TICK: Duration = Duration::from_millis(10);

const READ_ONLY: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC);

/// Places among the fields of `stat`, counted from the state.
const PARENT: usize = 1;
const CPU_TIMES: std::ops::Range<usize> = 11..15;
const RESIDENT_PAGES: usize = 21;

/// Visits each process with the fields of its `stat` from the state on. Allocates nothing, so a keeper can call it.
fn each_process(mut visit: impl FnMut(i32, &str)) {
    let Ok(all) = rustix::fs::open(c"/proc", READ_ONLY, Mode::empty()) else { return };
    let mut space = [MaybeUninit::uninit(); 4096];
    let mut entries = RawDir::new(&all, &mut space);
    while let Some(Ok(entry)) = entries.next() {
        let mut text = [0; 1024];
        if let Some(pid) = entry.file_name().to_str().ok().and_then(|name| name.parse().ok())
            && let Some(fields) = read_stat(&all, pid, &mut text)
        {
            visit(pid, fields);
        }
    }
}

fn read_stat<'a>(proc: &OwnedFd, pid: i32, buffer: &'a mut [u8]) -> Option<&'a str> {
    let mut name = [0; 24];
    write!(&mut name[..], "{pid}/stat").ok()?;
    let file = rustix::fs::openat(proc, CStr::from_bytes_until_nul(&name).ok()?, READ_ONLY, Mode::empty()).ok()?;
    let length = rustix::io::read(file, &mut *buffer).ok()?;
    // The program's name comes first, in brackets, and may hold anything.
    str::from_utf8(buffer[..length].rsplit(|byte| *byte == b')').next()?).ok()
}

fn field(fields: &str, number: usize) -> u64 {
    fields.split_whitespace().nth(number).and_then(|field| field.parse().ok()).unwrap_or(0)
}

pub fn processes() -> Vec<Usage> {
    let page = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().map_or(4096, |size| size as u64);
    let mut all = Vec::new();
    each_process(|pid, fields| {
        let cpu = TICK.saturating_mul(CPU_TIMES.map(|number| field(fields, number)).sum::<u64>() as u32);
        all.push(Usage {
            pid,
            parent: field(fields, PARENT) as i32,
            cpu,
            resident_bytes: field(fields, RESIDENT_PAGES) * page,
        });
    });
    all
}

/// The process's share of the memory that no file backs.
pub fn own_memory(process: &Usage) -> u64 {
    // A keeper's pages are Galley's own.
    if process.parent == getpid().as_raw() {
        return 0;
    }
    let text = fs::read_to_string(format!("/proc/{}/smaps_rollup", process.pid)).unwrap_or_default();
    let shares = text.lines().filter(|line| line.starts_with("Pss_Anon:") || line.starts_with("Pss_Shmem:"));
    shares.map(|line| field(line, 1) << 10).reduce(u64::saturating_add).unwrap_or(process.resident_bytes)
}

/// In a keeper: kills its children, and then the orphans that fall to it, until there are none.
pub fn kill_descendants() {
    let keeper = getpid().as_raw() as u64;
    while let Ok(status) = waitpid(None, Some(WaitPidFlag::WNOHANG)) {
        if status != WaitStatus::StillAlive {
            continue;
        }
        let mut killed = false;
        each_process(|pid, fields| {
            if field(fields, PARENT) == keeper && kill(Pid::from_raw(pid), Signal::SIGKILL).is_ok() {
                killed = true;
            }
        });
        // What is left runs as another user, by `sudo` outside the sandbox, and waiting for it could take for ever.
        if !killed {
            return;
        }
        // A failure shows in the loop's own `waitpid`.
        let _ = waitpid(None, None);
    }
}
