//! One line of a journal: `{v, seq, ts, prev, event, sig}`, chained and signed.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Result, bail};
use bstr::ByteSlice;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::line_reader::MAX_LINE_BYTES;
use super::signing::SigningKey;
use crate::protocol::{Event, Level, MAIN_AGENT, Record};
use crate::repo::Hash;

const FORMAT_VERSION: u32 = 1;
/// Leaves room for the fields around an event.
const MAX_EVENT_BYTES: usize = MAX_LINE_BYTES as usize - 1024;

#[derive(Serialize, Deserialize)]
struct Line<E> {
    v: u32,
    seq: u64,
    ts: Timestamp,
    prev: Hash,
    event: E,
}

/// An event with the name of its agent.
#[derive(Serialize)]
struct Attributed<'a> {
    #[serde(flatten)]
    event: &'a Event,
    agent: &'a str,
}

/// What every event has, even one from a later release.
#[derive(Deserialize)]
struct Heading {
    #[serde(rename = "type")]
    kind: String,
    agent: Option<Arc<str>>,
}

/// The event as the journal spells it, with `seq` and `ts` beside its fields. `None` for a transient event.
pub fn record_json(record: &Record) -> Option<Value> {
    let event = serde_json::to_value(Attributed { event: &record.event, agent: &record.agent }).ok()?;
    Some(with_seq_and_time(event, record))
}

pub(super) fn with_seq_and_time(mut event: Value, record: &Record) -> Value {
    if let Some(fields) = event.as_object_mut() {
        fields.insert("seq".to_owned(), record.seq.into());
        fields.insert("ts".to_owned(), record.at.to_string().into());
    }
    event
}

/// The line without its ending. `sig` is over the line as it reads without that last field.
pub(super) fn encode(record: &Record, prev: Hash, key: &SigningKey) -> Result<Vec<u8>> {
    let event = event_within(record, MAX_EVENT_BYTES)?;
    let mut line = serde_json::to_vec(&Line { v: FORMAT_VERSION, seq: record.seq, ts: record.at, prev, event })?;
    let signature = key.sign(&line);
    line.pop();
    write!(line, r#","sig":"{signature}"}}"#)?;
    Ok(line)
}

/// The event as JSON of at most `limit` bytes. A longer one loses the ends of its longest texts.
fn event_within(record: &Record, limit: usize) -> Result<Box<RawValue>> {
    let event = Attributed { event: &record.event, agent: &record.agent };
    let whole = to_raw_value(&event)?;
    if whole.get().len() <= limit {
        return Ok(whole);
    }
    let mut value = serde_json::to_value(event)?;
    // A hash or a path is never this long, so the event still reads.
    for longest in [limit / 16, limit / 256, limit / 4096] {
        cut_texts(&mut value, longest);
        let shorter = to_raw_value(&value)?;
        if shorter.get().len() <= limit {
            return Ok(shorter);
        }
    }
    let kind = value["type"].as_str().unwrap_or_default();
    let notice = Event::notice(Level::Error, format!("An event ({kind}) was too large for the journal, and is lost."));
    Ok(to_raw_value(&Attributed { event: &notice, agent: &record.agent })?)
}

fn cut_texts(value: &mut Value, longest: usize) {
    match value {
        Value::String(text) if text.len() > longest => {
            text.truncate(text.floor_char_boundary(longest));
            text.push_str("\n[The rest was too long for the journal.]");
        }
        Value::Array(items) => {
            for item in items {
                cut_texts(item, longest);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                cut_texts(field, longest);
            }
        }
        _ => {}
    }
}

/// A line's number, and the hash of the line that it follows.
pub(super) fn link(line: &[u8]) -> Result<(u64, Hash)> {
    let line: Line<&RawValue> = serde_json::from_slice(line)?;
    Ok((line.seq, line.prev))
}

pub(super) fn is_signed_by(line: &[u8], key: &SigningKey) -> bool {
    let parts = line.strip_suffix(br#""}"#).and_then(|line| line.rsplit_once_str(r#","sig":""#));
    parts.is_some_and(|(rest, signature)| {
        hex::decode(signature).is_ok_and(|signature| key.has_signed(&[rest, b"}"].concat(), &signature))
    })
}

/// Whether the line is an embedded blob. Such a line is long, so only its start is looked at.
pub(super) fn is_content(line: &[u8]) -> bool {
    line[..line.len().min(200)].contains_str(r#""event":{"type":"content","#)
}

pub(super) fn decode(line: &[u8]) -> Result<Record> {
    let line: Line<&RawValue> = serde_json::from_slice(line)?;
    if line.v > FORMAT_VERSION {
        bail!("it is in format {}, from a later Galley", line.v);
    }
    let heading: Heading = serde_json::from_str(line.event.get())?;
    let event = serde_json::from_str(line.event.get()).unwrap_or(Event::Unknown { kind: heading.kind });
    Ok(Record { seq: line.seq, at: line.ts, agent: heading.agent.unwrap_or_else(|| MAIN_AGENT.into()), event })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Block, Message, Role};

    fn read_back(texts: Vec<String>, limit: usize) -> Event {
        let blocks = texts.into_iter().map(|text| Block::Text { text: text.into() }).collect();
        let event = Event::Message { message: Arc::new(Message { role: Role::Assistant, blocks }) };
        let record = Record { seq: 1, at: Timestamp::now(), agent: MAIN_AGENT.into(), event };
        let json = event_within(&record, limit).unwrap();
        assert!(json.get().len() <= limit);
        serde_json::from_str(json.get()).unwrap()
    }

    #[test]
    fn an_event_over_the_limit_keeps_its_shape_and_its_short_texts() {
        let texts = vec!["short".to_owned(), "é\u{1}".repeat(20_000)];
        let Event::Message { message } = read_back(texts, 100_000) else { panic!("it is no message") };
        assert!(message.text().starts_with("short\n\né\u{1}") && message.text().ends_with("for the journal.]"));
    }

    #[test]
    fn an_event_that_cannot_be_shortened_is_named() {
        let event = read_back(vec!["a".to_owned(); 10_000], 100_000);
        assert!(matches!(event, Event::Notice { text, .. } if text.contains("(message)")));
    }
}
