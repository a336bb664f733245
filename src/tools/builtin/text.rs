//! Writes a model's text, which is always UTF-8 with LF endings, back in a file's own encoding and line endings.

use anyhow::{Result, bail};
use bstr::ByteSlice;

use crate::draft::{Lines, blocks_between, line_ending};
use crate::repo::{Blob, RelPath, Version};
use crate::text::{BOM, decode_text, decode_valid_text, decode_with_lf, encode_utf16_like, is_utf16, without_bom};

/// The model's `text` as the bytes that should replace `old`. Lines that it left alone keep their exact bytes, and
/// the others get `ending`. A text that has a CRLF keeps its endings as written.
pub(super) fn encode_like(old: &[u8], text: &str, ending: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    // The model never sees a file's byte-order mark, and the edit must not remove it.
    if old.starts_with(BOM) && !text.as_bytes().starts_with(BOM) {
        bytes.extend_from_slice(BOM);
    }
    if text.contains("\r\n") {
        bytes.extend_from_slice(text.as_bytes());
        return bytes;
    }
    let exact = Lines::new(Blob::new(without_bom(old)));
    let as_shown = Lines::new(Blob::new(decode_with_lf(old)));
    let written = Lines::new(Blob::new(text));
    let mut copied_to = 0;
    for block in blocks_between(&as_shown, &written) {
        bytes.extend_from_slice(exact.span(copied_to..block.old.start));
        bytes.extend(written.span(block.new).replace("\n", ending));
        copied_to = block.old.end;
    }
    bytes.extend_from_slice(exact.span(copied_to..exact.len()));
    bytes
}

/// `encode_like` for a whole file.
pub(super) fn encode_file(old: &[u8], text: &str) -> Vec<u8> {
    encode_like(old, text, line_ending(old))
}

/// A file as the tools work on it, with UTF-16 turned into UTF-8. Refuses a binary file.
pub(super) fn to_editable(path: &RelPath, file: &Version) -> Result<Version> {
    let editable = match decode_utf16(file) {
        Some(text) => Version::new(file.mode, text),
        None => file.clone(),
    };
    if !editable.is_text() {
        let size = file.bytes().len();
        bail!("{path} is a binary file of {size} bytes. Use shell with a program that knows its format.");
    }
    Ok(editable)
}

/// The reverse of `to_editable`: the version that replaces `file`, whose editable form has become `edited`.
pub(super) fn from_editable(file: &Version, edited: Vec<u8>) -> Version {
    if decode_utf16(file).is_none() {
        return Version::new(file.mode, edited);
    }
    Version::new(file.mode, encode_utf16_like(file.bytes(), &decode_text(&edited)))
}

/// `None` unless the file is valid UTF-16.
fn decode_utf16(file: &Version) -> Option<String> {
    if !is_utf16(file.bytes()) {
        return None;
    }
    decode_valid_text(file.bytes()).map(String::from)
}
