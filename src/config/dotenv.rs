//! Reads `.env` files as the dotenv libraries of Python, Node and Ruby do.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::Captures;

use crate::text::decode_text;

/// An assignment up to its value. Spans count the file's own bytes, so a byte-order mark is matched, not removed.
static START: LazyLock<Option<regex::bytes::Regex>> = LazyLock::new(|| {
    let pattern = r"(?-u)^(?:\xEF\xBB\xBF)?[ \t]*(#[# \t]*)?(?:export[ \t]+)?'?([\w.-]+)'?[ \t]*(=|:[ \t])[ \t]*";
    regex::bytes::Regex::new(pattern).ok()
});
/// An escape, `${NAME}`, `${NAME:-DEFAULT}` or `$NAME`.
static SPECIAL: LazyLock<Option<regex::Regex>> = LazyLock::new(|| {
    regex::Regex::new(r"(?s)\\(.)|\$\{([A-Za-z0-9_.]+)(?::?-([^}]*))?\}|\$([A-Za-z_][A-Za-z0-9_]*)").ok()
});

const MAX_FILE_BYTES: u64 = 1 << 20;
/// Expansion stops at this length, since each line can double the one before it.
const MAX_VALUE_BYTES: usize = 1 << 20;

/// One `NAME=value`, by its place in the file.
pub struct Entry {
    pub name: String,
    /// The value as it is written, without its quotes.
    pub span: Range<usize>,
    pub quote: Option<u8>,
    /// Whether the line is commented out.
    pub is_comment: bool,
}

/// The variables that a file sets, in order; none if it cannot be read. It may use those of `environment`.
pub fn read_file(path: &Path, environment: &BTreeMap<String, String>) -> Vec<(String, String)> {
    // A secrets manager may serve `.env` as a pipe, which would block.
    let is_small_file = fs::metadata(path).is_ok_and(|found| found.is_file() && found.len() <= MAX_FILE_BYTES);
    let bytes = if is_small_file { fs::read(path).unwrap_or_default() } else { Vec::new() };
    let lookup = |name: &str| environment.get(name).cloned();
    read(decode_text(&bytes).as_bytes(), &lookup)
}

fn read(bytes: &[u8], lookup: &dyn Fn(&str) -> Option<String>) -> Vec<(String, String)> {
    values(bytes, lookup).into_iter().map(|(entry, value)| (entry.name, value)).collect()
}

/// Each assignment with its value. `lookup` gives the variables that the file uses and does not set.
pub fn values(bytes: &[u8], lookup: &dyn Fn(&str) -> Option<String>) -> Vec<(Entry, String)> {
    let mut earlier: HashMap<String, String> = HashMap::new();
    let mut values = Vec::new();
    for entry in entries(bytes).into_iter().filter(|entry| !entry.is_comment) {
        let value = entry.value(bytes, &|name| earlier.get(name).cloned().or_else(|| lookup(name)));
        earlier.insert(entry.name.clone(), value.clone());
        values.push((entry, value));
    }
    values
}

/// Every assignment, also those in comments. Other lines are skipped.
pub fn entries(bytes: &[u8]) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut at = 0;
    while at < bytes.len() {
        let mut end = line_end(bytes, at);
        if let Some(start) = START.as_ref().and_then(|start| start.captures(&bytes[at..end])) {
            let is_comment = start.get(1).is_some();
            // In a comment, a colon is prose.
            if !is_comment || &start[3] == b"=" {
                let limit = if is_comment { end } else { bytes.len() };
                let (span, quote) = value_at(&bytes[..limit], at + start[0].len());
                end = line_end(bytes, span.end);
                entries.push(Entry { name: start[2].to_str_lossy().into_owned(), span, quote, is_comment });
            }
        }
        at = end + 1;
    }
    entries
}

impl Entry {
    /// The value with its escapes and variables replaced. Single quotes keep both as they are.
    fn value(&self, file: &[u8], lookup: &dyn Fn(&str) -> Option<String>) -> String {
        let written = file[self.span.clone()].to_str_lossy().replace("\r\n", "\n");
        let Some(special) = SPECIAL.as_ref().filter(|_| self.quote != Some(b'\'')) else {
            return written.replace("\\'", "'");
        };
        let mut room = MAX_VALUE_BYTES;
        let replace = |found: &Captures<'_>| {
            let text = |group| found.get(group).map(|part| part.as_str());
            let replacement = match (text(1), text(2), text(4)) {
                (Some("$"), ..) => "$".to_owned(),
                (Some(escaped), ..) if self.quote == Some(b'"') => match escaped {
                    "n" => "\n".to_owned(),
                    "r" => "\r".to_owned(),
                    "t" => "\t".to_owned(),
                    "\"" | "\\" => escaped.to_owned(),
                    _ => found[0].to_owned(),
                },
                (_, Some(name), _) => {
                    let value = lookup(name).filter(|value| !value.is_empty());
                    value.unwrap_or_else(|| text(3).unwrap_or_default().to_owned())
                }
                // Without braces, an unknown name is more likely part of a password.
                (.., Some(name)) => lookup(name).unwrap_or_else(|| found[0].to_owned()),
                _ => found[0].to_owned(),
            };
            room = room.saturating_sub(replacement.len());
            if room == 0 { found[0].to_owned() } else { replacement }
        };
        special.replace_all(&written, replace).into_owned()
    }
}

/// What a value means between double quotes.
pub fn unescape(written: &[u8]) -> String {
    let entry = Entry { name: String::new(), span: 0..written.len(), quote: Some(b'"'), is_comment: false };
    entry.value(written, &|name| Some(format!("${name}")))
}

fn line_end(bytes: &[u8], from: usize) -> usize {
    bytes[from..].find_byteset(b"\r\n").map_or(bytes.len(), |length| from + length)
}

/// The value that starts at `start`, and its quote. One whose quote is never closed is the rest of its line.
fn value_at(bytes: &[u8], start: usize) -> (Range<usize>, Option<u8>) {
    if let Some(&quote @ (b'"' | b'\'' | b'`')) = bytes.get(start)
        && let Some(close) = closing_quote(bytes, start)
        && matches!(bytes[close + 1..line_end(bytes, close)].trim_ascii_start(), [] | [b'#' | b';', ..])
    {
        return (start + 1..close, Some(quote));
    }
    (unquoted_value(bytes, start), None)
}

/// Where the quote at `open` is closed.
pub fn closing_quote(bytes: &[u8], open: usize) -> Option<usize> {
    let mut at = open + 1;
    while *bytes.get(at)? != bytes[open] {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    Some(at)
}

/// From `start` to the end of the line, or to a `#` that follows a space.
pub fn unquoted_value(bytes: &[u8], start: usize) -> Range<usize> {
    let end = line_end(bytes, start);
    let starts_comment = |at: &usize| bytes[*at] == b'#' && *at > 0 && matches!(bytes[at - 1], b' ' | b'\t');
    let end = (start..end).find(starts_comment).unwrap_or(end);
    start..start + bytes[start..end].trim_ascii_end().len()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_file_is_read_as_dotenv_libraries_read_it() {
        let file = b"\xEF\xBB\xBFHOST=box # caf\xE9\r\nnot a line\r\n\r\nexport TITLE = two words\r\n# OLD=1\n\
            URL=http://${HOST}:${PORT:-80}/$USER\nNOTE=\"one\r\nINNER=two\\t\\\"\" # end\nRAW='${HOST}\\n'\n\
            OPEN=\"never closed\nCOST=a#b$unknown\nEMPTY= # nothing\nLAST=\"x\"";
        let read = super::read(file, &|name| (name == "USER").then(|| "me".to_owned()));
        let expected = [
            ("HOST", "box"),
            ("TITLE", "two words"),
            ("URL", "http://box:80/me"),
            ("NOTE", "one\nINNER=two\t\""),
            ("RAW", "${HOST}\\n"),
            ("OPEN", "\"never closed"),
            ("COST", "a#b$unknown"),
            ("EMPTY", ""),
            ("LAST", "x"),
        ];
        assert_eq!(read, expected.map(|(name, value)| (name.to_owned(), value.to_owned())));
    }

    #[test]
    fn values_that_double_stay_bounded() {
        let file = format!("A=xx\n{}", "A=${A}${A}\n".repeat(40));
        assert!(super::read(file.as_bytes(), &|_| None).iter().all(|(_, value)| value.len() < 2 << 20));
    }
}
