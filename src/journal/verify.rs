//! Checks a journal's chain and signatures, and names the first line that is wrong.

use std::path::Path;

use anyhow::Result;

use super::format;
use super::line_reader::LineReader;
use super::recorded_ends::End;
use super::signing::SigningKey;
use crate::repo::Hash;

/// Checks a line of another tool's journal. Returns `None` if it is no such line, `Some(None)` if it has no signature,
/// and otherwise whether one of the keys signed it.
pub type CheckForeign = fn(&[u8], &[SigningKey]) -> Option<Option<bool>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signatures {
    Required,
    /// If no line matches a key, the journal is taken to be signed with another one, and only its chain is checked.
    Optional,
}

#[derive(Debug, Default)]
pub struct Verified {
    pub chained: u64,
    /// Lines with a signature, and how many of those one of the keys made.
    pub signed: u64,
    pub matching: u64,
    pub unsigned: u64,
    pub fault: Option<Fault>,
}

#[derive(Debug)]
pub struct Fault {
    pub line: u64,
    pub what: String,
    /// Whether the only fault is that the last line is cut short.
    pub is_torn: bool,
}

/// The line before the one that is being checked.
#[derive(Default)]
struct Previous {
    /// Its place in the file, from 1. It is 0 before the first line.
    number: u64,
    seq: u64,
    hash: Hash,
    is_authentic: bool,
}

pub fn verify(journal: &Path, keys: &[SigningKey], signatures: Signatures, foreign: CheckForeign) -> Result<Verified> {
    let mut lines = LineReader::open(journal)?;
    let mut found = Verified::default();
    let mut first_forged = None;
    let mut first_broken = None;
    let mut previous = Previous::default();
    while let Some(raw) = lines.next()? {
        let number = lines.count();
        let (seq, matches) = match (format::link(raw.text()), foreign(raw.text(), keys)) {
            (Ok((seq, prev)), _) => {
                found.chained += 1;
                first_broken = first_broken.or_else(|| check_link(number, seq, prev, &previous));
                let matches = keys.iter().any(|key| format::is_signed_by(raw.text(), key));
                (seq.min(u64::MAX - 1), Some(matches))
            }
            // Galley can continue another tool's journal, but no such line belongs inside its chain.
            (Err(_), Some(matches)) if found.chained == 0 => (0, matches),
            (Err(_), None) if !raw.is_ended() => {
                let what = "is cut short, as by a crash or a full disk, or is still being written";
                first_broken.get_or_insert(Fault { is_torn: true, ..fault(number, what) });
                break;
            }
            (Err(cause), _) => {
                first_broken.get_or_insert(fault(number, &format!("is not a line of this journal ({cause})")));
                continue;
            }
        };
        match matches {
            None => found.unsigned += 1,
            Some(true) => {
                found.signed += 1;
                found.matching += 1;
            }
            Some(false) => {
                found.signed += 1;
                let what = "does not match its signature: it was edited, or signed with another key";
                first_forged.get_or_insert(fault(number, what));
            }
        }
        previous = Previous { number, seq, hash: raw.hash(), is_authentic: matches == Some(true) };
    }
    if signatures == Signatures::Optional && found.matching == 0 {
        first_forged = None;
    }
    found.fault = first_forged.into_iter().chain(first_broken).min_by_key(|fault| fault.line);
    Ok(found)
}

/// Checks that line `number`, which holds event `seq` and names `prev` as the line before it, follows `previous`.
fn check_link(number: u64, seq: u64, prev: Hash, previous: &Previous) -> Option<Fault> {
    let expected = previous.seq + 1;
    if seq != expected {
        Some(fault(number, &format!("is event {seq}, where {expected} belongs: a line was removed, inserted or moved")))
    } else if prev == previous.hash {
        None
    } else if previous.is_authentic || previous.number == 0 {
        Some(fault(number, "does not follow the line before it: it was edited, or is from another journal"))
    } else {
        let what = format!("is not the line that line {number} was written after: one of them was edited");
        Some(fault(previous.number, &what))
    }
}

fn fault(line: u64, what: &str) -> Fault {
    Fault { line, what: what.to_owned(), is_torn: false }
}

/// Finds the first of `ends`, which were recorded as the journal was written, that it no longer holds.
pub fn missing_end(journal: &Path, ends: &[End]) -> Result<Option<Fault>> {
    let mut lines = LineReader::open(journal)?;
    let mut missing = ends.to_vec();
    while !missing.is_empty()
        && let Some(line) = lines.next()?
    {
        let hash = line.hash();
        missing.retain(|end| end.line != hash);
    }
    Ok(missing.first().map(|end| Fault {
        line: end.seq.min(lines.count() + 1),
        what: format!("is missing or replaced: this machine wrote the journal up to event {}", end.seq),
        is_torn: false,
    }))
}
