//! One line of a journal: `{v, seq, ts, prev, event, sig}`, chained and signed.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use sha2::Sha256;

use super::lines::MAX_LINE_BYTES;
use crate::protocol::{Event, Level, MAIN_AGENT, Record};
use crate::repo::{Hash, create_private_dir};

const FORMAT_VERSION: u32 = 1;
const KEY_FILE: &str = "signing.key";
/// Leaves room for the fields around an event.
const MAX_EVENT_BYTES: usize = MAX_LINE_BYTES as usize - 1024;

#[derive(Clone)]
pub struct SigningKey(Hmac<Sha256>);

impl SigningKey {
    pub fn new(key: &[u8]) -> Result<Self> {
        Ok(Self(Hmac::new_from_slice(key)?))
    }

    /// The key that CI supplies.
    pub fn supplied() -> Result<Option<Self>> {
        let key = std::env::var_os("GALLEY_JOURNAL_KEY").unwrap_or_default();
        Some(key.as_encoded_bytes().trim_ascii()).filter(|key| !key.is_empty()).map(Self::new).transpose()
    }

    /// The user's own key, if they have one yet. The key is the file's text.
    pub fn stored(user_data: &Path) -> Result<Option<Self>> {
        let path = user_data.join(KEY_FILE);
        let read =
            || Self::new(fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?.trim_ascii());
        path.exists().then(read).transpose()
    }

    /// The key to sign with. The user's own is made on first use.
    pub fn load(user_data: &Path) -> Result<Self> {
        if let Some(key) = Self::supplied()? {
            return Ok(key);
        }
        let path = user_data.join(KEY_FILE);
        if !path.exists() {
            create_key(user_data, &path).with_context(|| format!("cannot create {}", path.display()))?;
        }
        Self::stored(user_data)?.context("the signing key was removed as it was made; try again")
    }

    pub fn has_signed(&self, text: &[u8], signature: &[u8]) -> bool {
        self.0.clone().chain_update(text).verify_slice(signature).is_ok()
    }
}

fn create_key(folder: &Path, path: &Path) -> io::Result<()> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
    create_private_dir(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(hex::encode(secret).as_bytes())?;
    file.as_file().sync_data()?;
    // Another Galley may have been quicker; its key is as good.
    match file.persist_noclobber(path) {
        Err(refused) if !path.exists() => Err(refused.error),
        _ => Ok(()),
    }
}

#[derive(Serialize, Deserialize)]
struct Line<E> {
    v: u32,
    seq: u64,
    ts: Timestamp,
    prev: Hash,
    event: E,
}

#[derive(Serialize)]
struct Attributed<'a> {
    #[serde(flatten)]
    event: &'a Event,
    agent: &'a str,
}

#[derive(Deserialize)]
struct Heading {
    #[serde(rename = "type")]
    kind: String,
    agent: Option<Arc<str>>,
}

impl Record {
    /// The event as the journal spells it, with `seq` and `ts` beside its fields. `None` for a transient one.
    pub fn to_json(&self) -> Option<serde_json::Value> {
        let mut json = serde_json::to_value(Attributed { event: &self.event, agent: &self.agent }).ok()?;
        self.add_place(json.as_object_mut()?);
        Some(json)
    }

    pub(super) fn add_place(&self, fields: &mut serde_json::Map<String, serde_json::Value>) {
        fields.extend([("seq".to_owned(), self.seq.into()), ("ts".to_owned(), self.at.to_string().into())]);
    }
}

/// The line without its ending. `sig` is over the line as it reads without that last field.
pub(super) fn encode(record: &Record, prev: Hash, key: &SigningKey) -> Result<Vec<u8>> {
    let event = event_within(record, MAX_EVENT_BYTES)?;
    let mut line = serde_json::to_vec(&Line { v: FORMAT_VERSION, seq: record.seq, ts: record.at, prev, event })?;
    let signature = key.0.clone().chain_update(&line).finalize().into_bytes();
    line.pop();
    write!(line, r#","sig":"{}"}}"#, hex::encode(signature))?;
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
        Value::Array(items) => items.iter_mut().for_each(|item| cut_texts(item, longest)),
        Value::Object(fields) => fields.values_mut().for_each(|field| cut_texts(field, longest)),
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

/// Whether it carries a file's content. Such a line is long, and this does not read it through.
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
