//! Why a request failed, in words that give the next step, and whether to try again.

use std::time::Duration;

use serde_json::Value;

#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error("Cancelled.")]
    Cancelled,
    #[error("Cannot reach the model at {url}: {cause}. Start the server, or mend --backend-url.")]
    Unreachable { url: String, cause: String },
    #[error("The model sent nothing for {secs} s. If it is only slow, raise `[backend] {setting}`.")]
    Silent { secs: u64, setting: &'static str },
    #[error("The model's reply was cut short: {cause}. Check the server's log, then try again.")]
    CutShort { cause: String },
    #[error("{0}")]
    Unreadable(String),
    #[error("The model's server answered{}: {message}. {}", status.map(|code| format!(" {code}")).unwrap_or_default(), advice(*status, message))]
    Refused {
        /// `None` for an error that came inside a reply without a code.
        status: Option<u16>,
        message: String,
        /// The server's own word on whether to try again, and when.
        retry: Option<bool>,
        wait: Option<Duration>,
    },
}

/// How servers say that the conversation no longer fits.
const OVERFLOW: [&str; 7] = [
    "context length",
    "context_length",
    "context window",
    "context size",
    "prompt is too long",
    "prompt too long",
    "token limit",
];

fn advice(status: Option<u16>, message: &str) -> &'static str {
    let message = message.to_lowercase();
    match status {
        Some(429) => "Wait a little, or check the account's limits.",
        _ if OVERFLOW.iter().any(|words| message.contains(words)) => {
            "The conversation no longer fits: give the model a larger window, or apply the draft and start a new session."
        }
        _ if message.contains("does not support tools") => "Choose a model that can call tools, with --model.",
        Some(401 | 403) => {
            "Check the key in GALLEY_API_KEY or `[backend] api_key`; it is sent only to an address that you set."
        }
        Some(402) => "Add credit to the account.",
        Some(404) => "Check --model, and that --backend-url is the API's address, which usually ends in /v1.",
        Some(300..400) => "Set --backend-url to the address that it redirects to.",
        Some(400..500) => "Check --model and the server's log.",
        _ => "Check the server's log, then try again.",
    }
}

impl ModelError {
    /// An error body in any of the shapes that servers use.
    pub(super) fn refused(status: Option<u16>, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let error = json.get("error").unwrap_or(&json);
        let message = [&error["message"], &error["detail"], error].into_iter().find_map(Value::as_str).unwrap_or(body);
        let message: String = message.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(400).collect();
        let status = status.or(error["code"].as_u64().and_then(|code| code.try_into().ok()));
        let message = if message.is_empty() { "no explanation" } else { message.trim_end_matches('.') }.to_owned();
        Self::Refused { status, message, retry: None, wait: None }
    }

    /// How long to wait before one more try, after `failures` of them; `None` to give up.
    pub(super) fn retry_after(&self, failures: u32, retries: u32) -> Option<Duration> {
        let (worth_trying, wait) = match self {
            // A server that is down stays down; two tries cover one that is restarting.
            Self::Unreachable { .. } => (failures <= 2, None),
            Self::CutShort { .. } => (true, None),
            Self::Refused { status, retry, wait, .. } => {
                (retry.unwrap_or(matches!(status, Some(408 | 409 | 429 | 500..))), *wait)
            }
            Self::Cancelled | Self::Silent { .. } | Self::Unreadable(_) => (false, None),
        };
        let back_off = Duration::from_millis(250 << failures.min(5)).mul_f64(0.75 + fastrand::f64() / 4.0);
        Some(wait.unwrap_or(back_off)).filter(|wait| worth_trying && failures <= retries && wait.as_secs() <= 120)
    }
}
