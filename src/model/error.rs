//! Why a request failed, in words that give the next step, and whether to try again.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde_json::Value;

use crate::config::Quirk;
use crate::error::{ErrorCode, Failure};

/// A server that asks for a longer wait than this is not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

#[derive(Debug)]
pub enum ModelError {
    Cancelled,
    Unreachable {
        url: String,
        cause: String,
    },
    /// The model sent nothing within the time limit that `setting` names.
    Silent {
        secs: u64,
        setting: &'static str,
    },
    CutShort {
        cause: String,
    },
    /// Holds the whole message, with its advice.
    Unreadable(String),
    Refused {
        /// `None` for an error that came inside a reply without a code.
        status: Option<u16>,
        /// The server's own words.
        message: String,
        reason: Reason,
        advice: String,
        /// Whether to try again, and when, if the server's headers say so.
        retry: Option<bool>,
        wait: Option<Duration>,
    },
}

impl fmt::Display for ModelError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problem = self.problem();
        match self {
            Self::Cancelled => write!(formatter, "{problem}."),
            Self::Unreachable { cause, .. } => write!(formatter, "{problem}. {}", connection_advice(cause)),
            Self::Silent { setting, .. } => {
                write!(formatter, "{problem}. If it is only slow, raise `[backend] {setting}`.")
            }
            Self::CutShort { .. } => write!(formatter, "{problem}. Check the server's log, then try again."),
            Self::Unreadable(_) => formatter.write_str(&problem),
            Self::Refused { advice, .. } => write!(formatter, "{problem}. {advice}"),
        }
    }
}

impl std::error::Error for ModelError {}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        Self::new(error.code(), error.to_string())
    }
}

/// What a refusal comes down to, whichever server worded it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Busy,
    NoCredit,
    Overflow,
    NoTools,
    NoImages,
    /// Signed or encrypted reasoning that the service will not take back.
    StaleReasoning,
    NoTemperature,
    Loading,
    /// The service has a quirk that its provider's entry does not name.
    Needs(Quirk),
    Other,
}

/// Phrases from servers' errors. The first match counts, since a rate limit's message may also mention token limits.
const PHRASES: &[(Reason, &[&str])] = &[
    (
        Reason::NoCredit,
        &["insufficient_quota", "insufficient balance", "credit balance is too low", "usage_limit_reached"],
    ),
    (Reason::Busy, &["rate limit", "rate_limit", "too many requests", "overloaded"]),
    (
        Reason::Overflow,
        &[
            "context_length_exceeded",
            "context_window_exceeded",
            "exceed_context_size_error",
            "request_too_large",
            "exceeds the context window",
            "exceeds the context length",
            "exceeds the available context size",
            "exceeds the maximum number of tokens allowed",
            "exceeded model token limit",
            "exceed context limit",
            "maximum context length is",
            "than the context length",
            "context length of only",
            "context size has been exceeded",
            "cannot truncate prompt",
            "prompt is too long",
            "prompt too long",
        ],
    ),
    (
        Reason::NoTools,
        &[
            "does not support tools",
            "does not support function calling",
            "support tool use",
            "tools param requires --jinja",
            "requires --enable-auto-tool-choice",
        ],
    ),
    (
        Reason::NoImages,
        &[
            "image input",
            "does not support images",
            "does not support vision",
            "image_url is only supported",
            "unknown variant `image_url`",
            "not a multimodal model",
        ],
    ),
    (
        Reason::StaleReasoning,
        &[
            "bound to a different conversation",
            "invalid `signature`",
            "invalid_encrypted_content",
            "'reasoning' is unsupported",
        ],
    ),
    (Reason::Needs(Quirk::ReasoningOnEveryMessage), &["must be passed back", "reasoning_content is missing"]),
    (Reason::Needs(Quirk::ThoughtSignatures), &["missing a thought_signature"]),
    (Reason::Needs(Quirk::MaxCompletionTokens), &["use 'max_completion_tokens'"]),
    (Reason::NoTemperature, &["temperature"]),
    (Reason::Loading, &["loading model"]),
];

/// GLM's code for an overflow.
const PROMPT_TOO_LONG: u64 = 1261;

impl Reason {
    fn of(status: Option<u16>, words: &str) -> Self {
        let words = words.to_lowercase();
        let matched = PHRASES.iter().find(|(_, phrases)| phrases.iter().any(|phrase| words.contains(phrase)));
        match (status, matched.map(|(reason, _)| *reason)) {
            (Some(402), _) | (_, Some(Self::NoCredit)) => Self::NoCredit,
            (Some(429), _) => Self::Busy,
            (Some(500..), Some(Self::NoTemperature)) | (None | Some(..503 | 504..), Some(Self::Loading)) => Self::Other,
            (_, Some(reason)) => reason,
            (Some(413), None) => Self::Overflow,
            (_, None) => Self::Other,
        }
    }

    fn advice(self, status: Option<u16>) -> &'static str {
        match (self, status) {
            (Self::Busy, _) => "Wait a little, or check the account's limits.",
            (Self::NoCredit, _) => "Add credit to the account, or choose another model.",
            (Self::Overflow, _) => {
                "The conversation no longer fits: give the model a larger window, or start a new one with /clear."
            }
            (Self::NoTools, _) => "Choose a model that can call tools, with --model.",
            (Self::NoImages, _) => "Choose a model that takes images, with --model.",
            (_, Some(401 | 403)) => {
                "Check the key in GALLEY_API_KEY or `[backend] api_key`; it is sent only to an address that you set."
            }
            (_, Some(404)) => "Check --model, and that --backend-url is the API's address, which usually ends in /v1.",
            (_, Some(300..400)) => "Set --backend-url to the address that it redirects to.",
            (_, Some(407)) => "Put the proxy's user and password in HTTPS_PROXY or HTTP_PROXY.",
            (_, Some(400..500)) => "Check --model and the server's log.",
            _ => "Check the server's log, then try again.",
        }
    }
}

/// `cause` is the network library's error.
fn connection_advice(cause: &str) -> &'static str {
    match cause.to_lowercase() {
        cause if cause.contains("certificate") => {
            "If a private authority signed it, put that authority's PEM file in SSL_CERT_FILE."
        }
        cause if cause.contains("tunnel") || cause.contains("proxy") => "Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY.",
        _ => "Start the server, or fix --backend-url.",
    }
}

/// The status that an error would have had, if it had not come after HTTP 200.
fn implied_status(error: &Value) -> Option<u16> {
    let numbered =
        error["code"].as_u64().and_then(|code| code.try_into().ok()).filter(|code| (400..600).contains(code));
    numbered.or_else(|| {
        [&error["type"], &error["code"]].into_iter().find_map(|name| match name.as_str()? {
            "rate_limit_error" | "rate_limit_exceeded" => Some(429),
            "api_error" | "server_error" => Some(500),
            "overloaded_error" | "server_is_overloaded" => Some(529),
            _ => None,
        })
    })
}

impl ModelError {
    /// What went wrong, without the advice.
    pub(super) fn problem(&self) -> String {
        match self {
            Self::Cancelled => "Cancelled".to_owned(),
            Self::Unreachable { url, cause } => format!("Cannot reach the model at {url}: {cause}"),
            Self::Silent { secs, .. } => format!("The model sent nothing for {secs} s"),
            Self::CutShort { cause } => format!("The model's reply was cut short: {cause}"),
            Self::Unreadable(message) => message.clone(),
            Self::Refused { status: Some(status), message, .. } => {
                format!("The model's server answered {status}: {message}")
            }
            Self::Refused { message, .. } => format!("The model's server answered: {message}"),
        }
    }

    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Cancelled => ErrorCode::Cancelled,
            Self::Unreachable { .. } => ErrorCode::ModelUnreachable,
            Self::Silent { .. } => ErrorCode::TimedOut,
            Self::CutShort { .. } | Self::Unreadable(_) => ErrorCode::ModelReplyInvalid,
            Self::Refused { reason: Reason::Overflow, .. } => ErrorCode::ContextOverflow,
            Self::Refused { reason: Reason::Busy, .. } => ErrorCode::RateLimited,
            Self::Refused { reason: Reason::Other, status: Some(401 | 403), .. } => ErrorCode::ModelKeyRejected,
            Self::Refused { .. } => ErrorCode::ModelRefused,
        }
    }

    /// Reads an error body in any of the shapes that servers use.
    pub(super) fn refused(status: Option<u16>, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        // Gemini wraps its errors in a list.
        let json = json.get(0).unwrap_or(&json);
        let error = json.get("error").filter(|error| !error.is_null()).unwrap_or(json);
        let message = [&error["message"], &error["detail"], error].into_iter().find_map(Value::as_str).unwrap_or(body);
        // OpenRouter's own message says only that the provider failed.
        let message = error["metadata"]["raw"].as_str().map_or(message.to_owned(), |raw| format!("{message}: {raw}"));
        let status = status.or_else(|| implied_status(error));
        let reason = match error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok()) {
            Some(PROMPT_TOO_LONG) => Reason::Overflow,
            _ => Reason::of(status, &format!("{} {} {message}", error["type"], error["code"])),
        };
        let message: String = message.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(400).collect();
        let message = if message.is_empty() { "no explanation" } else { message.trim_end_matches('.') };
        Self::because(reason, status, message)
    }

    pub(super) fn because(reason: Reason, status: Option<u16>, message: &str) -> Self {
        let message = message.to_owned();
        let advice = reason.advice(status).to_owned();
        Self::Refused { status, message, reason, advice, retry: None, wait: None }
    }

    pub(super) fn closed_early() -> Self {
        Self::CutShort { cause: "the server closed the stream early".to_owned() }
    }

    pub(super) fn declined() -> Self {
        Self::Unreadable(
            "The service declined to answer this, and no call was run. Reword the request, or choose another model."
                .to_owned(),
        )
    }

    pub(super) fn reason(&self) -> Reason {
        if let Self::Refused { reason, .. } = self { *reason } else { Reason::Other }
    }

    /// The conversation does not fit the model's window.
    pub fn is_overflow(&self) -> bool {
        self.reason() == Reason::Overflow
    }

    /// The size of the window, if the server's message about an overflow gives it.
    pub fn stated_window(&self) -> Option<u64> {
        static STATED: LazyLock<Option<Regex>> = LazyLock::new(|| {
            let before =
                r"maximum context length is|context size \(|context length of only|tokens allowed \(|token limit:";
            Regex::new(&format!(r"(?i)(?:{before})\s*(\d+)|> (\d+) maximum")).ok()
        });
        let Self::Refused { message, .. } = self else { return None };
        let found = STATED.as_ref()?.captures(message)?;
        let window: u64 = found.get(1).or(found.get(2))?.as_str().parse().ok()?;
        (window >= 256).then_some(window)
    }

    /// The server will not take a request that has tools, for this model.
    pub fn lacks_tools(&self) -> bool {
        self.reason() == Reason::NoTools
    }

    /// How long to wait before one more try, after `failures` of them; `None` to give up.
    pub(super) fn retry_after(&self, failures: u32, retries: u32) -> Option<Duration> {
        let (worth_trying, wait) = match self {
            // A server that is down stays down; two tries cover one that is restarting.
            Self::Unreachable { cause, .. } => (failures <= 2 && !cause.contains("certificate"), None),
            Self::CutShort { .. } => (true, None),
            // Some servers give these a status of 500, but the same request would fail again.
            _ if self.is_overflow() || self.lacks_tools() => (false, None),
            Self::Refused { reason: Reason::NoCredit | Reason::NoImages, .. } => (false, None),
            Self::Refused { status, reason, retry, wait, .. } => {
                (retry.unwrap_or(*reason == Reason::Busy || matches!(status, Some(408 | 409 | 500..))), *wait)
            }
            Self::Cancelled | Self::Silent { .. } | Self::Unreadable(_) => (false, None),
        };
        let back_off = Duration::from_millis(250 << failures.min(5)).mul_f64(0.75 + fastrand::f64() / 4.0);
        let wait = wait.unwrap_or(back_off);
        (worth_trying && failures <= retries && wait <= LONGEST_WAIT).then_some(wait)
    }
}
