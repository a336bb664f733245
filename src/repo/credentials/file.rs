//! One credential file as it is on the disk.

use std::borrow::Cow;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use percent_encoding::percent_decode;

use super::scan::settled;
use crate::config::dotenv;
use crate::policy::{Format, can_be_redacted, find_secrets};
use crate::repo::{Stamp, Version, decode_text, is_utf16};

/// A shorter value is the start of too many others.
const SHORTEST_ASSIGNED: usize = 3;

pub(super) struct CredentialFile {
    /// With links followed, so it may be outside the project.
    pub real_path: PathBuf,
    pub format: Format,
    /// `None` if it is too large or cannot be read.
    pub version: Option<Version>,
    /// Where its secrets are in `text_of` its bytes, committed ones included.
    pub spans: Vec<Range<usize>>,
    stamp: Option<Stamp>,
}

impl CredentialFile {
    pub fn read(real_path: PathBuf, format: Format) -> Self {
        let stamp = stamp_of(&real_path);
        let version = Version::read(&real_path).ok().flatten();
        let spans = version.as_ref().map(|version| find_secrets(format, &text_of(version.bytes()))).unwrap_or_default();
        Self { real_path, format, version, spans, stamp }
    }

    pub fn is_current(&self, real_path: &Path) -> bool {
        self.real_path == real_path && self.stamp.is_some() && self.stamp == stamp_of(real_path)
    }

    pub fn secrets(&self) -> Vec<Vec<u8>> {
        self.version
            .as_ref()
            .map(|version| spellings(self.format, &text_of(version.bytes()), &self.spans))
            .unwrap_or_default()
    }

    /// `NAME=value` and the value, for each secret that is too short to be redacted by itself.
    pub fn short_assignments(&self) -> Vec<(Vec<u8>, Vec<u8>)> {
        let Some(version) = &self.version else { return Vec::new() };
        let text = text_of(version.bytes());
        let assignment = |span: &Range<usize>| {
            let name_end = text[..span.start].rfind_not_byteset(b"=: \t\"'")? + 1;
            let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
            let start = name_end - text[..name_end].iter().rev().take_while(is_in_name).count();
            // The user in an address is no name of a setting.
            let is_named = start < name_end && !text[..start].ends_with(b"/");
            is_named.then(|| (text[start..span.end].to_vec(), text[span.clone()].to_vec()))
        };
        let is_short =
            |span: &&Range<usize>| span.len() >= SHORTEST_ASSIGNED && !can_be_redacted(&text[(*span).clone()]);
        self.spans.iter().filter(is_short).filter_map(assignment).collect()
    }
}

fn stamp_of(path: &Path) -> Option<Stamp> {
    settled(&fs::metadata(path).ok()?)
}

/// The secrets in a file of this format.
pub(super) fn secrets_in(format: Format, bytes: &[u8]) -> Vec<Vec<u8>> {
    let text = text_of(bytes);
    spellings(format, &text, &find_secrets(format, &text))
}

/// Each secret as it is written, and as the program that reads it would print it.
fn spellings(format: Format, text: &[u8], spans: &[Range<usize>]) -> Vec<Vec<u8>> {
    let mut spellings = Vec::new();
    if format == Format::KeyStore {
        return spellings;
    }
    for span in spans {
        let written = &text[span.clone()];
        spellings.push(written.to_vec());
        spellings.push(percent_decode(written).collect());
        spellings.push(dotenv::unescape(written).into_bytes());
    }
    if format == Format::Dotenv && !spans.is_empty() {
        let is_secret = |span: &Range<usize>| spans.binary_search_by_key(&span.start, |span| span.start).is_ok();
        let expanded = dotenv::values(text, &|_| None).into_iter().filter(|(entry, _)| is_secret(&entry.span));
        spellings.extend(expanded.map(|(_, value)| value.into_bytes()));
    }
    spellings.dedup();
    spellings
}

/// The bytes themselves, unless they are UTF-16.
pub(super) fn text_of(bytes: &[u8]) -> Cow<'_, [u8]> {
    if is_utf16(bytes) { Cow::Owned(decode_text(bytes).into_owned().into_bytes()) } else { Cow::Borrowed(bytes) }
}

/// `text` with the mode and the encoding of `model`.
pub(super) fn version_like(model: &Version, text: Vec<u8>) -> Version {
    if !is_utf16(model.bytes()) {
        return Version::new(model.mode, text);
    }
    let to_bytes = if model.bytes().starts_with(b"\xFF") { u16::to_le_bytes } else { u16::to_be_bytes };
    let marked = format!("\u{feff}{}", String::from_utf8_lossy(&text));
    Version::new(model.mode, marked.encode_utf16().flat_map(to_bytes).collect::<Vec<u8>>())
}
