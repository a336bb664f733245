//! DevIt's journals and logs, read as Galley's events.

use std::fs;
use std::path::Path;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use bstr::ByteSlice;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::draft::Draft;
use crate::journal::SigningKey;
use crate::patch::Patch;
use crate::protocol::{CallResult, Event, Level, MAIN_AGENT, Record};

pub const JOURNAL: &str = ".devit/journal.jsonl";

/// The fields of a line, unless it is one of Galley's own.
fn fields(line: &[u8]) -> Option<Map<String, Value>> {
    let fields: Map<String, Value> = serde_json::from_slice(line).ok()?;
    let is_galleys = ["v", "seq", "prev"].iter().any(|own| fields.contains_key(*own));
    (!is_galleys).then_some(fields)
}

/// `None` if the line is not DevIt's.
pub fn translate(line: &[u8], seq: u64) -> Option<Vec<Record>> {
    let mut fields = fields(line)?;
    let at = match fields.shift_remove("ts") {
        Some(Value::String(time)) => time.parse().ok(),
        time => time.and_then(|seconds| Timestamp::from_second(seconds.as_i64()?).ok()),
    };
    fields.shift_remove("sig");
    let events = match fields.shift_remove("event") {
        Some(Value::Object(event)) => events(&event, seq),
        Some(other) => vec![Event::notice(Level::Info, unquoted(&other))],
        None => events(&fields, seq),
    };
    let record = |event| Record { seq, at: at.unwrap_or(Timestamp::UNIX_EPOCH), agent: MAIN_AGENT.into(), event };
    Some(events.into_iter().map(record).collect())
}

fn events(fields: &Map<String, Value>, seq: u64) -> Vec<Event> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let call = |tool: String, summary: String, result| {
        vec![Event::CallStarted { tool, summary }, Event::CallFinished { call: seq, id: None, result }]
    };
    let notice = |level, text: String| vec![Event::notice(level, text)];
    match fields.iter().next().map(|(name, body)| (name.as_str(), body)) {
        Some(("ToolCall", body)) => {
            let summary = body["args"].get("cmd").map_or_else(|| unquoted(&body["args"]), unquoted);
            call(text(&body["name"]), summary, CallResult { ok: true, ..CallResult::default() })
        }
        Some(("Diff", body)) => match Patch::read(text(&body["unified"]).as_bytes()).and_then(|patch| patch.sketch()) {
            Ok(draft) => vec![Event::DraftChanged { delta: draft.delta_from(&Draft::default()) }],
            Err(cause) => notice(Level::Warning, format!("A diff that cannot be shown: {cause:#}")),
        },
        Some(("AskApproval", body)) => {
            notice(Level::Warning, format!("Asked for approval: {}", text(&body["summary"])))
        }
        Some(("Info", body)) => notice(Level::Info, text(&body["message"])),
        Some(("Error", body)) => notice(Level::Error, text(&body["message"])),
        Some((name, body)) if fields.len() == 1 => notice(Level::Info, format!("{name} {}", unquoted(body))),
        _ => {
            let mut rest = fields.clone();
            let failed = fields.get("ok") == Some(&false.into());
            let name = rest.shift_remove("action").or_else(|| rest.shift_remove("tool")).map(|name| unquoted(&name));
            let words = format!("{} {}", name.unwrap_or_default(), unquoted(&rest.into()));
            notice(if failed { Level::Error } else { Level::Info }, words.trim().to_owned())
        }
    }
}

/// A value without JSON's quotes and braces.
fn unquoted(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| format!("{name}={}", unquoted(value))).collect::<Vec<_>>().join(" ")
        }
        other => other.to_string(),
    }
}

/// The key beside the journal, or else the project's: both as it is, and without the newline that an editor adds.
pub fn keys(journal: &Path, root: &Path) -> Vec<SigningKey> {
    let key = fs::read(journal.with_file_name("hmac.key")).or_else(|_| fs::read(root.join(".devit/hmac.key")));
    key.iter().flat_map(|key| [key, key.trim_ascii()]).flat_map(SigningKey::new).collect()
}

/// `None` if the line is not DevIt's; else, if it is signed, whether one of `keys` signed it.
pub fn check(line: &[u8], keys: &[SigningKey]) -> Option<Option<bool>> {
    #[derive(Deserialize)]
    struct Wrapped<'a> {
        #[serde(borrow)]
        event: &'a RawValue,
    }

    let fields = fields(line)?;
    let Some(signature) = fields.get("sig").map(|signature| signature.as_str().unwrap_or_default()) else {
        return Some(None);
    };
    let signed = match serde_json::from_slice::<Wrapped<'_>>(line) {
        Ok(Wrapped { event }) => {
            hex::decode(signature).ok().map(|signature| (event.get().as_bytes().to_vec(), signature))
        }
        Err(_) => {
            let rest = line.strip_suffix(format!(r#","sig":"{signature}"}}"#).as_bytes());
            rest.map(|rest| [rest.as_bytes(), b"}"].concat()).zip(STANDARD.decode(signature).ok())
        }
    };
    Some(Some(signed.is_some_and(|(text, signature)| keys.iter().any(|key| key.has_signed(&text, &signature)))))
}
