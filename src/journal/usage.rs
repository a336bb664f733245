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
