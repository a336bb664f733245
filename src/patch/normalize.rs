//! Undoes what saving, copying or quoting does to the text of a patch.

use std::borrow::Cow;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use bstr::ByteSlice;
use regex::bytes::Regex;

use super::{blocks, envelope, mail};
use crate::text::{decode_valid_text, is_utf16, without_bom};

/// Only colour codes are removed. A general stripper of escapes would also drop control bytes and invalid UTF-8 from
/// the files' own lines.
static COLOUR: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\x1b\[[0-9;:]*[mK]").ok());

/// A patch as it was first written, as far as that can be told.
pub struct Normalized {
    /// Every line ends in a newline.
    pub text: Vec<u8>,
    /// The saved text stopped in the middle of its last line, or just before that line's ending.
    pub is_unterminated: bool,
    /// Normalizing may have changed bytes that belong to the files.
    pub is_lossy: bool,
}

pub fn normalize(saved: &[u8]) -> Result<Normalized> {
    let mut text = Cow::Borrowed(without_bom(saved));
    let mut is_lossy = false;
    if is_utf16(saved) {
        let decoded = decode_valid_text(saved)
            .context("the patch starts as UTF-16, but is cut off or damaged; save it again, as UTF-8")?;
        // PowerShell's `>` reads git's UTF-8 in the console's code page before it writes UTF-16.
        is_lossy = !decoded.is_ascii();
        text = decoded.into_owned().into_bytes().into();
    }
    if let Some(colour) = COLOUR.as_ref().filter(|colour| is_coloured(&text, colour)) {
        text = colour.replace_all(&text, &b""[..]).into_owned().into();
        is_lossy = true;
    }
    let is_unterminated = !text.is_empty() && !text.ends_with(b"\n");
    let text = with_line_feeds(text.into_owned());
    Ok(Normalized { text: without_margin(&text).unwrap_or(text), is_unterminated, is_lossy })
}

/// Colour codes in the lines of a file stay. Only a coloured diff has one at the start of a hunk's header.
fn is_coloured(text: &[u8], colour: &Regex) -> bool {
    text.lines().filter(|line| line.starts_with(b"\x1b[")).any(|line| {
        let plain = colour.replace_all(line, &b""[..]);
        plain.starts_with(b"@@ ") || plain.starts_with(b"diff --git ")
    })
}

/// Undoes CRLF on every line, and a lost final newline.
pub fn with_line_feeds(mut text: Vec<u8>) -> Vec<u8> {
    if !text.ends_with(b"\n") {
        let mut last_lines = text.rsplit(|&byte| byte == b'\n').map(|line| line.ends_with(b"\r"));
        let last_has_cr = last_lines.next() == Some(true);
        let lost_both = !last_has_cr && last_lines.next() == Some(true);
        text.extend_from_slice(if lost_both { b"\r\n" } else { b"\n" });
    }
    // In a true patch of a CRLF file, the headers still end in LF.
    if text.lines_with_terminator().all(|line| line.ends_with(b"\r\n") || line == b"\n") {
        return text.replace("\r\n", "\n");
    }
    text
}

/// If a file's part starts at the first of `lines`, the spaces and `>` marks before it.
pub fn margin_of_part<'a>(lines: &[&'a [u8]]) -> Option<&'a [u8]> {
    let first: &'a [u8] = lines.first()?;
    let (margin, line) = first.split_at(first.iter().take_while(|byte| b" \t>".contains(byte)).count());
    let next = lines.get(1).and_then(|next| next.strip_prefix(margin)).unwrap_or_default();
    let is_name_pair = line.starts_with(b"--- ") && next.starts_with(b"+++ ");
    (is_name_pair || line.starts_with(b"diff --git ") || envelope::starts(line) || blocks::starts(line))
        .then_some(margin)
}

/// `None` unless all of the patch is indented or quoted.
fn without_margin(text: &[u8]) -> Option<Vec<u8>> {
    let lines: Vec<&[u8]> = text.lines_with_terminator().collect();
    let margins = || (0..lines.len()).filter_map(|at| margin_of_part(&lines[at..]));
    let margin = margins().next()?;
    // A mail has yet to be decoded, and what it quotes is not its own patch.
    if margins().any(<[u8]>::is_empty) || !mail::starts(&lines).is_empty() {
        return None;
    }
    let mut plain = Vec::with_capacity(text.len());
    for (at, &line) in lines.iter().enumerate() {
        let unquoted: &[u8] = match line.strip_prefix(margin) {
            Some(rest) => rest,
            None if line.trim_ascii().is_empty() || line.trim_ascii_end() == margin.trim_ascii_end() => b"\n",
            // The reader refuses a part that has another margin.
            None if margin_of_part(&lines[at..]).is_some() => return None,
            // A reply between the quoted lines is no part of the patch, even if it starts with `+`. A fence ends a hunk.
            None => b"```\n",
        };
        plain.extend_from_slice(unquoted);
    }
    Some(plain)
}
