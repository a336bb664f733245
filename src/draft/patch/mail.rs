//! The mail that `git format-patch` wraps around each commit.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::{Captures, Regex};

use super::headers;
use super::read::Cursor;

static ENCODED_WORD: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?i)=\?utf-8\?q\?([^?]*)\?=").ok());

/// Whether a mail starts here: with git's `From HASH DATE` line, or with its headers if that was cut off.
pub fn starts(lines: &[&[u8]]) -> bool {
    let Some(first) = lines.first() else { return false };
    let hash = first.strip_prefix(b"From ").and_then(|rest| rest.get(..40));
    hash.is_some_and(|hash| hash.iter().all(u8::is_ascii_hexdigit))
        || (first.starts_with(b"From: ") && lines.iter().take(6).any(|line| line.starts_with(b"Subject: ")))
}

/// Passes the headers and the commit message, which may quote anything. Gives the subject.
pub fn read(cursor: &mut Cursor<'_>) -> Option<String> {
    cursor.in_mail = true;
    let mut subject = None;
    while cursor.peek().is_some_and(|line| !line.is_empty() && !line.starts_with(b"diff --git ")) {
        let Some(start) = cursor.take("Subject: ") else {
            cursor.advance(1);
            continue;
        };
        let mut folded = start.to_vec();
        while let Some(more) = cursor.take(" ").or_else(|| cursor.take("\t")) {
            folded.push(b' ');
            folded.extend_from_slice(more);
        }
        subject = without_tags(&decoded(&folded));
    }
    let length = message_length(cursor.rest());
    cursor.advance(length);
    subject
}

fn message_length(lines: &[&[u8]]) -> usize {
    let ends_it = |&at: &usize| {
        let is_rule = lines[at].trim_ascii_end() == b"---";
        is_rule || lines[at].starts_with(b"diff -") || starts(&lines[at..])
    };
    let length = (0..lines.len()).find(ends_it).unwrap_or(lines.len());
    if lines.get(length).is_some_and(|line| line.starts_with(b"---") || line.starts_with(b"diff --git ")) {
        return length;
    }
    // A mail written by hand may go straight into a plain diff.
    (0..length).find(|&at| headers::is_name_pair(&lines[at..])).unwrap_or(length)
}

/// Decodes the RFC 2047 words in which git writes a subject that is not ASCII.
fn decoded(subject: &[u8]) -> String {
    let joined = subject.replace("?= =?", "?==?");
    let unescape = |word: &Captures<'_>| {
        let spaced = word[1].replace("_", " ");
        let mut pieces = spaced.split_str("=");
        let mut bytes = pieces.next().unwrap_or_default().to_vec();
        for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(2)) {
            bytes.extend(hex::decode(digits).unwrap_or_default());
            bytes.extend_from_slice(rest);
        }
        bytes
    };
    let bytes = ENCODED_WORD.as_ref().map_or(joined.as_slice().into(), |word| word.replace_all(&joined, unescape));
    bytes.to_str_lossy().into_owned()
}

fn without_tags(subject: &str) -> Option<String> {
    let tagged = subject.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let subject = tagged.filter(|(tag, _)| tag.contains("PATCH")).map_or(subject, |(_, rest)| rest).trim();
    (!subject.is_empty()).then(|| subject.to_owned())
}
