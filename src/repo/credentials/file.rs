//! One credential file as it is on the disk.

use std::borrow::Cow;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use percent_encoding::percent_decode;

use super::scan::reliable_stamp;
use crate::config::dotenv;
use crate::policy::{Format, find_secrets, passwords_within};
use crate::repo::{Stamp, Version};
use crate::text::{decode_valid_text, encode_utf16_like, is_utf16};

/// The lengths of a value that may be ordinary text by itself. A still shorter one is the start of too many others.
const SHORT_LENGTHS: Range<usize> = 3..8;

pub(super) struct CredentialFile {
    /// With links followed, so it may be outside the project.
    pub real_path: PathBuf,
    pub format: Format,
    /// `None` if it is too large or cannot be read.
    pub version: Option<Version>,
    /// Where its secrets are in `text_of` its bytes, committed ones included.
    pub spans: Vec<Range<usize>>,
    pub stamp: Option<Stamp>,
}

impl CredentialFile {
    pub fn read(real_path: PathBuf, format: Format) -> Self {
        let stamp = stamp_of(&real_path);
        let version = Version::read(&real_path).ok().flatten();
        let spans = version.as_ref().map(|version| find_secrets(format, &text_of(version.bytes()))).unwrap_or_default();
        Self { real_path, format, version, spans, stamp }
    }

    /// Whether all of it is one binary secret.
    pub fn is_key_store(&self) -> bool {
        self.version
            .as_ref()
            .is_some_and(|version| self.format.for_content(&text_of(version.bytes())) == Format::KeyStore)
    }

    pub fn is_current(&self, real_path: &Path) -> bool {
        self.real_path == real_path && self.stamp.is_some() && self.stamp == stamp_of(real_path)
    }

    pub fn secrets(&self) -> Vec<Vec<u8>> {
        let Some(version) = &self.version else { return Vec::new() };
        spellings(self.format, &text_of(version.bytes()), &self.spans)
    }

    /// `NAME=value` and the value, for each short secret.
    pub fn short_assignments(&self) -> Vec<(Vec<u8>, Vec<u8>)> {
        let Some(version) = &self.version else { return Vec::new() };
        let text = text_of(version.bytes());
        let assignment = |span: &Range<usize>| {
            let name_end = text[..span.start].rfind_not_byteset(b"=: \t\"'")? + 1;
            let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
            let start = name_end - text[..name_end].iter().rev().take_while(is_in_name).count();
            // In `db://user:password@host`, `user` is not the name of a setting.
            let is_named = start < name_end && !text[..start].ends_with(b"/");
            is_named.then(|| (text[start..span.end].to_vec(), text[span.clone()].to_vec()))
        };
        self.spans.iter().filter(|span| SHORT_LENGTHS.contains(&span.len())).filter_map(assignment).collect()
    }
}

fn stamp_of(path: &Path) -> Option<Stamp> {
    reliable_stamp(&fs::metadata(path).ok()?)
}

/// The secrets in a file of this format.
pub(super) fn secrets_in(format: Format, bytes: &[u8]) -> Vec<Vec<u8>> {
    let text = text_of(bytes);
    spellings(format, &text, &find_secrets(format, &text))
}

/// Each secret as it is written, and as the program that reads it would print it. The password inside a
/// connection string counts by itself too.
fn spellings(format: Format, text: &[u8], spans: &[Range<usize>]) -> Vec<Vec<u8>> {
    let mut spellings = Vec::new();
    if format.for_content(text) == Format::KeyStore {
        return spellings;
    }
    for span in spans {
        let written = &text[span.clone()];
        let unescaped = dotenv::unescape(written).into_bytes();
        for secret in [written].into_iter().chain(passwords_within(written)).chain(passwords_within(&unescaped)) {
            spellings.push(secret.to_vec());
            spellings.push(percent_decode(secret).collect());
        }
        spellings.push(unescaped);
    }
    if format == Format::Dotenv && !spans.is_empty() {
        let is_secret = |span: &Range<usize>| spans.binary_search_by_key(&span.start, |span| span.start).is_ok();
        let expanded = dotenv::values(text, &|_| None).into_iter().filter(|(entry, _)| is_secret(&entry.span));
        spellings.extend(expanded.map(|(_, value)| value.into_bytes()));
    }
    spellings.dedup();
    spellings
}

/// UTF-16 as UTF-8. Any other bytes stay as they are, so that `version_like` can always give the original back.
pub(super) fn text_of(bytes: &[u8]) -> Cow<'_, [u8]> {
    decode_utf16(bytes).map_or(Cow::Borrowed(bytes), |text| Cow::Owned(text.into_bytes()))
}

fn decode_utf16(bytes: &[u8]) -> Option<String> {
    if is_utf16(bytes) { decode_valid_text(bytes).map(Cow::into_owned) } else { None }
}

/// `text` with the mode and the encoding of `original`.
pub(super) fn version_like(original: &Version, text: Vec<u8>) -> Version {
    match decode_utf16(original.bytes()) {
        Some(_) => Version::new(original.mode, encode_utf16_like(original.bytes(), &text.to_str_lossy())),
        None => Version::new(original.mode, text),
    }
}
