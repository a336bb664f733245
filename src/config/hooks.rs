//! `[[hooks]]`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hook {
    pub name: Option<String>,
    pub trigger: Trigger,
    #[serde(alias = "script")]
    pub command: String,
    /// OpenDev's files have fractions here.
    #[serde(alias = "timeout_secs")]
    pub timeout_sec: Option<f64>,
    pub enabled: Option<bool>,
    /// It runs unconfined, on the user's files without the draft.
    #[serde(default)]
    pub outside: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", try_from = "String")]
pub enum Trigger {
    BeforeAgent,
    AfterAgent,
    BeforeTool,
    AfterTool,
    OnError,
}

impl TryFrom<String> for Trigger {
    type Error = &'static str;

    fn try_from(word: String) -> Result<Self, Self::Error> {
        let all = [Self::BeforeAgent, Self::AfterAgent, Self::BeforeTool, Self::AfterTool, Self::OnError];
        let word = word.trim().to_lowercase().replace('-', "_");
        let known = all.into_iter().find(|trigger| super::spelling(trigger) == word);
        known.ok_or("expected a trigger: before_agent, after_agent, before_tool, after_tool or on_error")
    }
}
