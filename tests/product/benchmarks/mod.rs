//! Figures for `docs/performance.md`, which says how to run them. They print times and assert none.

mod context;
mod journal;
mod mcp;
mod review;
mod scaling;

use std::time::{Duration, Instant};

pub fn time<T>(work: impl FnOnce() -> T) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

pub fn median(times: impl IntoIterator<Item = Duration>) -> Duration {
    let mut times: Vec<Duration> = times.into_iter().collect();
    times.sort();
    times[times.len() / 2]
}

/// The most memory that a running process has had resident.
pub fn peak_mib(pid: i32) -> f64 {
    memory_mib(pid, "VmHWM:")
}

pub fn resident_mib(pid: i32) -> f64 {
    memory_mib(pid, "VmRSS:")
}

/// Of all its threads, to the nearest 10 ms.
pub fn cpu_time(pid: i32) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks =
        stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap());
    Duration::from_millis(10 * ticks.sum::<u64>())
}

fn memory_mib(pid: i32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse::<f64>().ok());
    kib.unwrap() / 1024.0
}
