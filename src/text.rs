//! Turns a file that a person saved into text, and words counts and lists.

use std::borrow::Cow;
use std::fmt::Display;

use encoding_rs::{Encoding, UTF_8};

/// UTF-8, or UTF-16 if a byte-order mark says so. The mark is removed, and malformed bytes become U+FFFD.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// As `decode_text`, but `None` if any byte is malformed.
pub fn decode_valid_text(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    (!is_malformed).then_some(text)
}

/// The byte-order mark of UTF-8, for code that must preserve a file's bytes.
pub const BOM: &[u8] = b"\xEF\xBB\xBF";

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BOM).unwrap_or(bytes)
}

/// `text` as UTF-16 with a byte-order mark, in the byte order of the UTF-16 file `original`.
pub fn encode_utf16_like(original: &[u8], text: &str) -> Vec<u8> {
    let to_bytes = if original.starts_with(b"\xFF") { u16::to_le_bytes } else { u16::to_be_bytes };
    [0xFEFF].into_iter().chain(text.encode_utf16()).flat_map(to_bytes).collect()
}

/// Whether the bytes start with the byte-order mark of UTF-16.
pub fn is_utf16(bytes: &[u8]) -> bool {
    Encoding::for_bom(bytes).is_some_and(|(encoding, _)| encoding != UTF_8)
}

/// As `decode_text`, with LF line endings. This is how a model sees a file.
pub fn decode_with_lf(bytes: &[u8]) -> String {
    decode_text(bytes).replace("\r\n", "\n")
}

/// "1 line", "2 lines".
pub fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

/// The first `limit` names, such as "a, b, and 3 more".
pub fn list_names(names: impl IntoIterator<Item = impl Display>, limit: usize) -> String {
    let mut names = names.into_iter();
    let mut listed: Vec<String> = names.by_ref().take(limit).map(|name| name.to_string()).collect();
    let others = names.count();
    if others > 0 {
        listed.push(format!("and {others} more"));
    }
    listed.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_byte_order_mark_selects_the_encoding() {
        for saved in
            [&b"caf\xc3\xa9"[..], b"\xef\xbb\xbfcaf\xc3\xa9", b"\xff\xfec\0a\0f\0\xe9\0", b"\xfe\xff\0c\0a\0f\0\xe9"]
        {
            assert_eq!(decode_valid_text(saved).as_deref(), Some("café"));
            assert_eq!(is_utf16(saved), saved.contains(&0));
        }
        assert_eq!((decode_valid_text(b"caf\xe9"), &*decode_text(b"caf\xe9")), (None, "caf\u{fffd}"));
    }
}
