//! How often and how much a caller may ask.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::error::{ErrorCode, Failure};

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, Serialize, clap::Args)]
#[group(skip)]
pub struct Limits {
    /// The most calls of one tool in any minute
    #[arg(long, value_name = "N", default_value_t = 60_000)]
    pub max_calls_per_min: usize,
    /// The largest arguments of a call
    #[arg(long, value_name = "N", default_value_t = 8_192)]
    pub max_json_kb: usize,
    /// The least time between two calls of one tool
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub cooldown_ms: u64,
    /// The most time for one call
    #[arg(long, value_name = "N", default_value_t = 900, value_parser = clap::value_parser!(u64).range(1..=31_000_000))]
    pub timeout_secs: u64,
}

/// The times of each tool's recent calls. Those over a minute old are dropped at the tool's next call.
#[derive(Default)]
pub(super) struct RateLimiter(BTreeMap<&'static str, VecDeque<Instant>>);

impl RateLimiter {
    pub fn admit(&mut self, tool: &'static str, limits: &Limits, now: Instant) -> Result<(), Failure> {
        let calls = self.0.entry(tool).or_default();
        let refuse = |message| Err(Failure { code: ErrorCode::RateLimited, message });
        if calls.back().is_some_and(|last| now - *last < Duration::from_millis(limits.cooldown_ms)) {
            return refuse(format!(
                "calls of {tool} must be {} ms apart (--cooldown-ms); wait, and call again",
                limits.cooldown_ms
            ));
        }
        while calls.pop_front_if(|first| now - *first >= MINUTE).is_some() {}
        if calls.len() >= limits.max_calls_per_min {
            return refuse(format!(
                "{tool} takes {} calls a minute (--max-calls-per-min); wait, and call again",
                limits.max_calls_per_min
            ));
        }
        calls.push_back(now);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_names_itself_and_lapses() {
        let limits = Limits { max_calls_per_min: 2, max_json_kb: 1, cooldown_ms: 500, timeout_secs: 1 };
        let mut recent = RateLimiter::default();
        let start = Instant::now();
        let said = [0, 100, 1_000, 2_000, 60_000].map(|millis| {
            recent.admit("echo", &limits, start + Duration::from_millis(millis)).err().map(|refusal| refusal.message)
        });
        assert_eq!(said.each_ref().map(Option::is_some), [false, true, false, true, false]);
        assert!(
            said[1].as_ref().unwrap().contains("--cooldown-ms")
                && said[3].as_ref().unwrap().contains("--max-calls-per-min")
        );
    }
}
