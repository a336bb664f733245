//! What requests to the model have cost, in tokens and in time.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// The whole prompt, cached tokens included.
    pub input_tokens: u64,
    /// The reply, reasoning included.
    pub output_tokens: u64,
    /// How much of the prompt the server had in its cache.
    pub cached_tokens: u64,
    /// From the request until the model began to write.
    pub waiting_millis: u64,
    pub writing_millis: u64,
}

/// The totals of a session, sub-agents included.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Stats {
    pub turns: u64,
    pub calls: u64,
    /// The replies whose tokens the server counted.
    pub replies: u64,
    pub total: Usage,
}

impl Stats {
    pub fn add(&mut self, usage: &Usage) {
        self.replies += 1;
        let total = &mut self.total;
        let pairs = [
            (&mut total.input_tokens, usage.input_tokens),
            (&mut total.output_tokens, usage.output_tokens),
            (&mut total.cached_tokens, usage.cached_tokens),
            (&mut total.waiting_millis, usage.waiting_millis),
            (&mut total.writing_millis, usage.writing_millis),
        ];
        for (sum, more) in pairs {
            *sum = sum.saturating_add(more);
        }
    }
}
