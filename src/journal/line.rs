//! One line of a journal: `{v, seq, ts, prev, event, sig}`, chained and signed.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::Sha256;

use super::{Event, MAIN_AGENT, Record};
use crate::repo::{Hash, create_private_dir};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone)]
pub struct SigningKey(Hmac<Sha256>);

impl SigningKey {
    /// The user's key, made on first use. The key is the file's text.
    pub fn load(user_data: &Path) -> Result<Self> {
        let path = user_data.join("signing.key");
        if !path.exists() {
            create_key(user_data, &path).with_context(|| format!("cannot create {}", path.display()))?;
        }
        let key = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self(Hmac::new_from_slice(key.trim_ascii())?))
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
        json.as_object_mut()?
            .extend([("seq".to_owned(), self.seq.into()), ("ts".to_owned(), self.at.to_string().into())]);
        Some(json)
    }
}

/// The line without its ending. `sig` is over the line as it reads without that last field.
pub(super) fn encode(record: &Record, prev: Hash, key: &SigningKey) -> Result<Vec<u8>> {
    let event = Attributed { event: &record.event, agent: &record.agent };
    let mut line = serde_json::to_vec(&Line { v: FORMAT_VERSION, seq: record.seq, ts: record.at, prev, event })?;
    let signature = key.0.clone().chain_update(&line).finalize().into_bytes();
    line.pop();
    write!(line, r#","sig":"{}"}}"#, hex::encode(signature))?;
    Ok(line)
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
