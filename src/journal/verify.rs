//! Checks a journal's chain and signatures, and names the first line that is wrong.

use std::path::Path;

use anyhow::Result;

use super::lines::Lines;
use super::{End, SigningKey, line};
use crate::repo::Hash;

/// A line of another tool's journal: `None` if it is not one, else whether a key signed it, if it has a signature.
pub type CheckForeign = fn(&[u8], &[SigningKey]) -> Option<Option<bool>>;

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
    /// It is only the last line, cut short.
    pub is_torn: bool,
}

/// Unless a signature is `required`, a journal in which no line matches is taken to have another key.
pub fn verify(journal: &Path, keys: &[SigningKey], required: bool, foreign: CheckForeign) -> Result<Verified> {
    let mut lines = Lines::open(journal)?;
    let mut found = Verified::default();
    let mut forged = None;
    let mut broken = None;
    // The line before: its number, its event's number, its hash, and whether its signature held.
    let mut before = (0, 0, Hash::default(), false);
    while let Some(raw) = lines.next()? {
        let number = lines.count;
        let fault = |line, what: &str| Fault { line, what: what.to_owned(), is_torn: false };
        let (seq, matches) = match (line::link(raw.text()), foreign(raw.text(), keys)) {
            (Ok((seq, prev)), _) => {
                found.chained += 1;
                let matches = keys.iter().any(|key| line::is_signed_by(raw.text(), key));
                if seq != before.1 + 1 {
                    let what = format!(
                        "is event {seq}, where {} belongs: a line was removed, inserted or moved",
                        before.1 + 1
                    );
                    broken.get_or_insert(fault(number, &what));
                } else if prev != before.2 && (before.3 || before.0 == 0) {
                    broken.get_or_insert(fault(
                        number,
                        "does not follow the line before it: it was edited, or is from another journal",
                    ));
                } else if prev != before.2 {
                    broken.get_or_insert(fault(
                        before.0,
                        &format!("is not the line that line {number} was written after: one of them was edited"),
                    ));
                }
                (seq.min(u64::MAX - 1), Some(matches))
            }
            // Galley can continue another tool's journal, but no such line belongs inside its chain.
            (Err(_), Some(matches)) if found.chained == 0 => (0, matches),
            (Err(_), None) if !raw.is_ended() => {
                let what = "is cut short, as by a crash or a full disk, or is still being written";
                broken.get_or_insert(Fault { is_torn: true, ..fault(number, what) });
                break;
            }
            (Err(cause), _) => {
                broken.get_or_insert(fault(number, &format!("is not a line of this journal ({cause})")));
                continue;
            }
        };
        match matches {
            None => found.unsigned += 1,
            Some(true) => (found.signed, found.matching) = (found.signed + 1, found.matching + 1),
            Some(false) => {
                found.signed += 1;
                forged.get_or_insert(fault(
                    number,
                    "does not match its signature: it was edited, or signed with another key",
                ));
            }
        }
        before = (number, seq, raw.hash(), matches == Some(true));
    }
    let forged = forged.filter(|_| required || found.matching > 0);
    found.fault = forged.into_iter().chain(broken).min_by_key(|fault| fault.line);
    Ok(found)
}

/// Finds the first of `ends`, which were recorded as the journal was written, that it no longer holds.
pub fn missing_end(journal: &Path, ends: &[End]) -> Result<Option<Fault>> {
    let mut lines = Lines::open(journal)?;
    let mut missing = ends.to_vec();
    while !missing.is_empty()
        && let Some(line) = lines.next()?
    {
        let hash = line.hash();
        missing.retain(|end| end.line != hash);
    }
    Ok(missing.first().map(|end| Fault {
        line: end.seq.min(lines.count + 1),
        what: format!("is missing or replaced: this machine wrote the journal up to event {}", end.seq),
        is_torn: false,
    }))
}
