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

    /// The page that `/stats` shows.
    pub fn describe(&self) -> String {
        let Usage { input_tokens, output_tokens, cached_tokens, waiting_millis, writing_millis } = self.total;
        let mut text = format!("Turns           {}\nTool calls      {}\n", self.turns, self.calls);
        if self.replies == 0 {
            return text + "The server has counted no tokens so far.\n";
        }
        let share = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        text += &format!("Replies         {}\nTokens read     {input_tokens}\n", self.replies);
        text += &format!("  from cache    {cached_tokens} ({:.0}%)\n", 100.0 * share(cached_tokens, input_tokens));
        text += &format!("Tokens written  {output_tokens}\n");
        text += &format!("First token     {:.1} s on average\n", share(waiting_millis, self.replies) / 1_000.0);
        text + &format!("Speed           {:.1} tokens a second\n", 1_000.0 * share(output_tokens, writing_millis))
    }
}
