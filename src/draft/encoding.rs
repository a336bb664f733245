//! Finds a change that would leave two encodings in one file. No encoding is guessed: text is UTF-8, or it is not.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::repo::Version;
use crate::text::is_utf16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum MixedEncoding {
    #[error("the file is not UTF-8 (it may be Latin-1 or Shift-JIS), and the added text is")]
    Utf8Added,
    #[error("the file is UTF-8, and the added bytes are not")]
    OtherAdded,
    #[error("the file is UTF-16, and the added bytes are not")]
    AddedToUtf16,
}

impl MixedEncoding {
    /// What going from `old` to `new` would mix. Converting the whole file mixes nothing.
    pub fn between(old: &Version, new: &Version) -> Option<Self> {
        if is_utf16(old.bytes()) {
            // A line ending in UTF-16 has a zero byte beside it.
            let appended = new.bytes().strip_prefix(old.bytes())?;
            return (appended.contains(&b'\n') && !appended.contains(&0)).then_some(Self::AddedToUtf16);
        }
        if !old.is_text() || !new.is_text() || is_utf8(new.bytes()) {
            return None;
        }
        let known: HashSet<&[u8]> = non_ascii_runs(old.bytes()).collect();
        let unchanged = is_mostly_utf8(non_ascii_runs(new.bytes()).filter(|run| known.contains(run)))?;
        let added = is_mostly_utf8(non_ascii_runs(new.bytes()).filter(|run| !known.contains(run)))?;
        if is_utf8(old.bytes()) {
            return Some(Self::OtherAdded);
        }
        match (unchanged, added) {
            (false, true) => Some(Self::Utf8Added),
            (true, false) => Some(Self::OtherAdded),
            _ => None,
        }
    }

    /// The cause and the next step, for an edit that is refused.
    pub fn refusal(self) -> String {
        format!("{self}, so it would have two encodings; add only ASCII, or convert the whole file with `iconv` first")
    }
}

fn is_utf8(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok()
}

fn non_ascii_runs(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(u8::is_ascii).filter(|run| !run.is_empty())
}

/// A majority decides, since a few characters of another encoding are valid UTF-8 by chance. `None` without any runs.
fn is_mostly_utf8<'a>(runs: impl Iterator<Item = &'a [u8]>) -> Option<bool> {
    let mut valid = 0;
    let mut invalid = 0;
    for run in runs {
        if is_utf8(run) {
            valid += 1;
        } else {
            invalid += 1;
        }
    }
    (valid + invalid > 0).then_some(valid > invalid)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::repo::Mode;

    #[test]
    fn only_an_addition_in_another_encoding_is_a_mix() {
        let mix = |old: &[u8], new: &[u8]| {
            MixedEncoding::between(&Version::new(Mode::PLAIN, old), &Version::new(Mode::PLAIN, new))
        };
        let shift_jis = |text: &str| encoding_rs::SHIFT_JIS.encode(text).0.into_owned();
        let latin = b"caf\xe9\n".to_vec();
        let japanese = shift_jis("在庫一覧\n");
        let cases: [(&[u8], &[u8], _); 9] = [
            (&latin, "thé\n".as_bytes(), Some(MixedEncoding::Utf8Added)),
            (&japanese, "合計\n".as_bytes(), Some(MixedEncoding::Utf8Added)),
            ("thé\n".as_bytes(), &latin, Some(MixedEncoding::OtherAdded)),
            (b"\xef\xbb\xbfa\n", &latin, Some(MixedEncoding::OtherAdded)),
            (b"\xff\xfea\0", b"b\n", Some(MixedEncoding::AddedToUtf16)),
            (b"\xff\xfea\0", b"b\0\n\0", None),
            (&japanese, &shift_jis("合計金額\n"), None),
            (&latin, b"tea\n", None),
            (b"tea\n", &latin, None),
        ];
        for (old, added, expected) in cases {
            assert_eq!(mix(old, &[old, added].concat()), expected, "{old:?} and {added:?}");
        }
        assert_eq!(mix(&latin, "café\n".as_bytes()), None);
        assert_eq!(mix("café\n".as_bytes(), &latin), None);
    }
}
