//! The limits on a command's time, memory, processes, output and disk.
//!
//! They are measured over all of its processes together. Resource limits would count each process alone,
//! and would count address space that Node or the JVM only reserves.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use super::system;
use crate::config::SandboxSettings;
use crate::stage::command::Command;
use crate::stage::exit::Exit;

const MAX_OUTPUT_MB: u64 = 2048;
/// Far above any build, and low enough to stop a script that starts itself before it fills the memory.
const MAX_PROCESSES: usize = 2048;
const DEFAULT_DISK_MB: u64 = 20 << 10;
const SAMPLE_EVERY: Duration = Duration::from_millis(100);

/// A command that ends sooner never waits for a routine count of the stage's size.
const SHORT_COMMAND: Duration = Duration::from_secs(2);

/// One of the machine's processes.
pub struct Usage {
    pub pid: i32,
    pub parent: i32,
    /// Includes the time of the children that it has waited for.
    pub cpu: Duration,
    pub resident_bytes: u64,
}

pub struct Limits<'a> {
    settings: &'a SandboxSettings,
    timeout: Option<Duration>,
    started: Instant,
    sampled: Instant,
    output_bytes: u64,
    disk: &'a mut DiskGauge,
}

impl<'a> Limits<'a> {
    pub fn start(command: &Command, settings: &'a SandboxSettings, disk: &'a mut DiskGauge) -> Self {
        // `sandbox.timeout_secs` does not end the user's own interactive shell.
        let imposed = settings.timeout_secs.filter(|_| command.timeout.is_some() || !command.interactive);
        let timeout = imposed.map(Duration::from).or(command.timeout);
        let now = Instant::now();
        Self { settings, timeout, started: now, sampled: now, output_bytes: 0, disk }
    }

    pub fn count_output(&mut self, bytes: usize) {
        self.output_bytes += bytes as u64;
    }

    /// The limit that the processes from `top` down have passed.
    pub fn exceeded(&mut self, top: Pid) -> Option<Exit> {
        if let Some(limit) = self.timeout.filter(|limit| self.started.elapsed() >= *limit) {
            return Some(Exit::TimedOut { secs: limit.as_secs() });
        }
        if self.output_bytes > MAX_OUTPUT_MB << 20 {
            return Some(Exit::OutputLimit { mb: MAX_OUTPUT_MB });
        }
        if self.sampled.elapsed() < SAMPLE_EVERY {
            return None;
        }
        self.sampled = Instant::now();
        let recount =
            if self.started.elapsed() > SHORT_COMMAND { Recount::AlsoWhenDue } else { Recount::OnlyNearLimit };
        self.exceeded_by_processes(top).or_else(|| self.disk.check(recount))
    }

    pub fn exceeded_on_disk(&mut self) -> Option<Exit> {
        self.disk.check(Recount::OnlyNearLimit)
    }

    fn exceeded_by_processes(&self, top: Pid) -> Option<Exit> {
        let family = family_of(top.as_raw(), system::processes());
        if family.len() > MAX_PROCESSES {
            return Some(Exit::ProcessLimit { count: MAX_PROCESSES });
        }
        let cpu: Duration = family.iter().map(|process| process.cpu).sum();
        if let Some(limit) = self.settings.cpu_secs.filter(|limit| cpu >= Duration::from(*limit)) {
            return Some(Exit::CpuLimit { secs: limit.0 });
        }
        let mb = self.settings.mem_mb?.get();
        // On Linux the first is the keeper, whose memory is a copy of Galley's and none of the command's.
        let command = family.get(usize::from(cfg!(target_os = "linux"))..)?;
        let is_over = |measure: fn(&Usage) -> u64| (command.iter().map(measure).sum::<u64>() >> 20) >= mb;
        // The quick measure counts shared pages once for each process, and mapped files too.
        (is_over(|process| process.resident_bytes) && is_over(system::own_memory)).then_some(Exit::MemoryLimit { mb })
    }
}

/// `top`, then its descendants.
fn family_of(top: i32, all: Vec<Usage>) -> Vec<Usage> {
    let (mut family, mut others): (Vec<Usage>, Vec<Usage>) = all.into_iter().partition(|process| process.pid == top);
    let mut next = 0;
    while let Some(parent) = family.get(next).map(|process| process.pid) {
        family.extend(others.extract_if(.., |process| process.parent == parent));
        next += 1;
    }
    family
}

/// Keeps track of a stage's size. Adding it up is slow, so in between it goes by the disk's free space.
pub struct DiskGauge {
    stage: PathBuf,
    limit_mb: u64,
    /// The stage's size when the disk had `free` bytes left.
    size: u64,
    free: u64,
    /// When to add it up anyway, since others free space too.
    due: Instant,
    overflowed: bool,
}

/// When to add the stage's size up.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Recount {
    OnlyNearLimit,
    AlsoWhenDue,
}

impl DiskGauge {
    pub fn new(stage: &Path, settings: &SandboxSettings) -> Self {
        let limit_mb = settings.disk_mb.map_or(DEFAULT_DISK_MB, u64::from);
        Self {
            stage: stage.to_owned(),
            limit_mb,
            size: 0,
            free: free_space(stage),
            due: Instant::now(),
            overflowed: false,
        }
    }

    fn check(&mut self, recount: Recount) -> Option<Exit> {
        let free = free_space(&self.stage);
        let began = Instant::now();
        let estimate = self.size.saturating_add(self.free.saturating_sub(free));
        self.free = self.free.max(free);
        if estimate >> 20 < self.limit_mb && !(recount == Recount::AlsoWhenDue && began >= self.due) {
            return None;
        }
        self.size = size_of_folder(&self.stage);
        self.free = free;
        // Counting takes at most a fiftieth of the time.
        self.due = began + (began.elapsed() * 50).max(Duration::from_secs(1));
        self.overflowed = self.size >> 20 >= self.limit_mb;
        self.overflowed.then_some(Exit::DiskLimit { mb: self.limit_mb })
    }

    /// Whether the last command was stopped for filling the stage.
    pub fn take_overflow(&mut self) -> bool {
        std::mem::take(&mut self.overflowed)
    }
}

fn free_space(folder: &Path) -> u64 {
    rustix::fs::statvfs(folder).map_or(0, |disk| disk.f_bfree.saturating_mul(disk.f_frsize))
}

fn size_of_folder(top: &Path) -> u64 {
    let mut bytes = 0;
    let mut pending = vec![top.to_owned()];
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            let names = if metadata.is_dir() { 1 } else { metadata.nlink().max(1) };
            bytes += metadata.blocks() * 512 / names;
            if metadata.is_dir() {
                pending.push(entry.path());
            }
        }
    }
    bytes
}
