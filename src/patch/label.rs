//! The `---` and `+++` lines of a unified diff.

use bstr::ByteSlice;
use jiff::Timestamp;

use crate::repo::unquote_path;

pub const NO_FILE: &[u8] = b"/dev/null";

pub fn is_name_pair(lines: &[&[u8]]) -> bool {
    matches!(lines, [old, new, ..] if old.starts_with(b"--- ") && new.starts_with(b"+++ "))
}

/// What follows `---` or `+++`.
pub struct Label {
    pub name: Vec<u8>,
    /// `diff -N` dates a missing file to the start of 1970.
    pub at_epoch: bool,
    pub is_dated: bool,
}

impl Label {
    pub fn new(text: &[u8]) -> Self {
        let (name, date) = unquote_path(text).unwrap_or_else(|| {
            let (name, date) = split_at_tab(text).unwrap_or_else(|| split_at_date(text.trim_ascii()));
            (name.to_vec(), date)
        });
        let date = Timestamp::strptime("%Y-%m-%d %H:%M:%S%.f %z", date.trim_ascii());
        Self { name, at_epoch: date.as_ref().is_ok_and(|date| *date == Timestamp::UNIX_EPOCH), is_dated: date.is_ok() }
    }

    pub fn is_no_file(&self) -> bool {
        self.name.ends_with(NO_FILE) && matches!(&self.name[..self.name.len() - NO_FILE.len()], b"" | b"a" | b"b")
    }
}

/// Splits at the tab before a date, a revision or the end of the line. Any other tab may be part of the name.
pub fn split_at_tab(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let is_time = |text: &[u8]| matches!(text, [b':', b'0'..=b'9', b'0'..=b'9', b':']);
    let mut splits = text.find_iter("\t").map(|at| (&text[..at], &text[at + 1..]));
    splits.find(|(name, rest)| {
        let field = rest.split_str("\t").next().unwrap_or_default().trim_ascii();
        field.is_empty() || field.starts_with(b"(") || field.windows(4).any(is_time) || name.ends_with(NO_FILE)
    })
}

/// Copying from a terminal turns the tab before a date into spaces.
fn split_at_date(text: &[u8]) -> (&[u8], &[u8]) {
    let fits = |(byte, shape): (&u8, &u8)| if *shape == b'0' { byte.is_ascii_digit() } else { byte == shape };
    let shape = b" 0000-00-00 00:00:00";
    let start = text.windows(shape.len()).rposition(|window| window.iter().zip(shape).all(fits));
    let (name, date) = text.split_at(start.unwrap_or(text.len()));
    (name.trim_ascii_end(), date)
}
