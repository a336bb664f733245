//! Stand-ins: words that take the place of secrets in a credential file, and map back to them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use bstr::ByteSlice;
use percent_encoding::percent_decode;
use sha2::{Digest, Sha256};

use super::spans::merge;

/// A stand-in is this and 16 hex digits, so it needs no quoting in a shell, a URL or any format of settings.
pub const STAND_IN_PREFIX: &str = "galley_stand_in_";
const DIGITS: usize = 16;

/// The prefix in hex, in base64, and in base64 twice over, as in a Docker login inside a Kubernetes secret.
static ENCODED_PREFIXES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut forms = base64_forms(STAND_IN_PREFIX).to_vec();
    forms.extend(base64_forms(STAND_IN_PREFIX).iter().flat_map(|once| base64_forms(once)));
    for marker in ["", "x", "0x"] {
        forms.push(STAND_IN_PREFIX.bytes().map(|byte| format!("{marker}{byte:02x}")).collect());
        forms.push(STAND_IN_PREFIX.bytes().map(|byte| format!("{marker}{byte:02X}")).collect());
    }
    forms
});

/// What `text` becomes inside longer base64, at each of the three alignments. The digits that also depend on the bytes
/// around it are left out.
fn base64_forms(text: &str) -> [String; 3] {
    [0, 1, 2].map(|offset| {
        let encoded = STANDARD_NO_PAD.encode(" ".repeat(offset) + text);
        encoded[(offset * 8).div_ceil(6)..(offset + text.len()) * 8 / 6].to_owned()
    })
}

fn find_stand_ins(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    text.find_iter(STAND_IN_PREFIX).filter_map(|start| {
        let digits = text[start + STAND_IN_PREFIX.len()..].get(..DIGITS)?;
        let is_hex = digits.iter().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        is_hex.then_some(start..start + STAND_IN_PREFIX.len() + DIGITS)
    })
}

pub fn has_stand_in(bytes: &[u8]) -> bool {
    find_stand_ins(bytes).next().is_some()
}

/// Also finds one in base64, hex, URL encoding or UTF-16, however that is wrapped into lines.
pub fn has_stand_in_in_any_encoding(bytes: &[u8]) -> bool {
    let mut joined = Vec::with_capacity(bytes.len());
    let mut after_backslash = false;
    for byte in percent_decode(bytes) {
        match byte {
            0 | b' ' | b'\t' | b'\r' | b'\n' | b',' | b':' | b'\\' => {}
            b'n' | b'r' if after_backslash => {}
            _ => joined.push(byte),
        }
        after_backslash = byte == b'\\';
    }
    has_stand_in(&joined) || ENCODED_PREFIXES.iter().any(|prefix| joined.contains_str(prefix))
}

/// The stand-ins that one file has been given.
#[derive(Debug, Default)]
pub struct StandIns {
    secrets: HashMap<Vec<u8>, Vec<u8>>,
}

impl StandIns {
    /// Replaces each of `spans`. Equal secrets get equal stand-ins, and `salt` keeps anyone from testing a guess.
    pub fn mask(&mut self, text: &[u8], spans: Vec<Range<usize>>, salt: &[u8]) -> Vec<u8> {
        let mut masked = Vec::with_capacity(text.len());
        let mut copied_to = 0;
        for span in merge(spans) {
            let secret = &text[span.clone()];
            let digest = Sha256::new().chain_update(salt).chain_update(secret).finalize();
            let stand_in = format!("{STAND_IN_PREFIX}{}", hex::encode(&digest[..DIGITS / 2])).into_bytes();
            masked.extend_from_slice(&text[copied_to..span.start]);
            masked.extend_from_slice(&stand_in);
            copied_to = span.end;
            self.secrets.insert(stand_in, secret.to_vec());
        }
        masked.extend_from_slice(&text[copied_to..]);
        masked
    }

    /// Puts the secrets back. Another file's stand-in stays as it is.
    pub fn restore(&self, text: &[u8]) -> Vec<u8> {
        let mut restored = Vec::with_capacity(text.len());
        let mut copied_to = 0;
        for span in find_stand_ins(text) {
            if let Some(secret) = self.secrets.get(&text[span.clone()]) {
                restored.extend_from_slice(&text[copied_to..span.start]);
                restored.extend_from_slice(secret);
                copied_to = span.end;
            }
        }
        restored.extend_from_slice(&text[copied_to..]);
        restored
    }

    pub fn secrets(&self) -> impl Iterator<Item = &[u8]> {
        self.secrets.values().map(Vec::as_slice)
    }
}
