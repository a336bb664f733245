//! How a command ended.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How a command ended. None of its processes is left by then.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    /// As a shell reports it: 128 and up for a signal.
    Code(i32),
    TimedOut {
        secs: u64,
    },
    Cancelled,
    CpuLimit {
        secs: u64,
    },
    MemoryLimit {
        mb: u64,
    },
    ProcessLimit {
        count: usize,
    },
    OutputLimit {
        mb: u64,
    },
    DiskLimit {
        mb: u64,
    },
}

impl Exit {
    pub fn is_success(self) -> bool {
        self == Self::Code(0)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(formatter, "exit code {code}"),
            Self::TimedOut { secs } => {
                write!(formatter, "stopped at the time limit of {secs} s (sandbox.timeout_secs sets it)")
            }
            Self::CpuLimit { secs } => {
                write!(formatter, "stopped at the limit of {secs} s of processor time (sandbox.cpu_secs raises it)")
            }
            Self::MemoryLimit { mb } => {
                write!(formatter, "stopped at the memory limit of {mb} MiB (sandbox.mem_mb raises it)")
            }
            Self::ProcessLimit { count } => {
                write!(formatter, "stopped at the fixed limit of {count} processes (start fewer at one time)")
            }
            Self::OutputLimit { mb } => {
                write!(formatter, "stopped at the fixed output limit of {mb} MiB (send the output to a file instead)")
            }
            Self::DiskLimit { mb } => write!(
                formatter,
                "stopped at the stage's disk limit of {mb} MiB, so its build products are dropped (sandbox.disk_mb raises it)"
            ),
            Self::Cancelled => formatter.write_str("cancelled"),
        }
    }
}
