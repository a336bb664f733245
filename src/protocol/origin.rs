//! Marks an assistant message that is not simply what the model's server sent.

use serde::{Deserialize, Serialize};

use super::{Block, Message};

/// The mark is an opaque block of this provider. No wire protocol sends another provider's opaque blocks.
const PROVIDER: &str = "galley";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// A model with native tool calls wrote these calls as text.
    Recovered,
    /// The files driver took this step without asking the model.
    Galley,
    /// The text is the model's, and the call is the first step of the files driver, which took over here.
    TakenOver,
}

impl Origin {
    pub fn of(message: &Message) -> Option<Self> {
        message.blocks.iter().find_map(|block| match block {
            Block::Opaque { provider, data } if provider == PROVIDER => Self::deserialize(data).ok(),
            _ => None,
        })
    }

    pub fn is_mark(block: &Block) -> bool {
        matches!(block, Block::Opaque { provider, .. } if provider == PROVIDER)
    }

    pub fn mark(self) -> Block {
        Block::Opaque { provider: PROVIDER.to_owned(), data: serde_json::json!(self) }
    }
}
