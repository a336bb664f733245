//! Hides the body of a PEM private key, line by line.
//!
//! Only runs of base64 are hidden, so a key is caught behind line numbers or inside a JSON string, and source code
//! that merely names the header is left alone.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::output::Output;

static HEADER: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new("-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----").ok());
const LONGEST_HEADER: usize = 64;
/// A run of base64 this long is a line of the key.
const KEY_LINE: usize = 40;
/// Encrypted keys have a few lines of fields before the body.
const MAX_LINES_WITHOUT_KEY: usize = 5;

#[derive(Default)]
pub struct KeyBlockFilter {
    /// Already passed on, and kept to find a header that is split between pushes.
    recent: Vec<u8>,
    body: Option<Body>,
}

impl KeyBlockFilter {
    pub fn push(&mut self, bytes: &[u8], output: &mut Output) {
        let mut at = self.recent.len();
        let mut search_from = 0;
        self.recent.extend_from_slice(bytes);
        while let Some(&byte) = self.recent.get(at) {
            if let Some(body) = &mut self.body {
                at += 1;
                if !body.continues_with(byte, output) {
                    self.body = None;
                }
                // The dashes that end a body may begin the next header.
                search_from = at.saturating_sub("-----".len());
            } else {
                let header = HEADER.as_ref().and_then(|header| header.find_at(&self.recent, search_from));
                let end = header.map_or(self.recent.len(), |header| header.end().max(at));
                output.pass(&self.recent[at..end]);
                self.body = header.map(|_| Body::default());
                at = end;
                if header.is_some() {
                    search_from = end;
                }
            }
        }
        self.recent.drain(..search_from.max(at.saturating_sub(LONGEST_HEADER)));
    }

    pub fn finish(&mut self, output: &mut Output) {
        if let Some(body) = &mut self.body {
            body.end_run(output);
        }
    }
}

#[derive(Default)]
struct Body {
    /// The start of the current run of base64.
    run: Vec<u8>,
    has_key: bool,
    lines_without_key: usize,
    dashes: usize,
}

impl Body {
    fn continues_with(&mut self, byte: u8, output: &mut Output) -> bool {
        self.dashes = if byte == b'-' { self.dashes + 1 } else { 0 };
        if !byte.is_ascii_alphanumeric() && !b"+/=".contains(&byte) {
            self.end_run(output);
            output.pass(&[byte]);
            self.lines_without_key += usize::from(byte == b'\n');
        } else if self.run.len() < KEY_LINE {
            self.run.push(byte);
        }
        self.dashes < "-----".len() && self.lines_without_key <= MAX_LINES_WITHOUT_KEY
    }

    fn end_run(&mut self, output: &mut Output) {
        let is_key_line = self.run.len() == KEY_LINE;
        let is_short_last_line = self.has_key && self.lines_without_key <= 1 && self.run.len() >= 4;
        if is_key_line {
            self.has_key = true;
            self.lines_without_key = 0;
        }
        if is_key_line || (is_short_last_line && !self.run.iter().all(u8::is_ascii_digit)) {
            output.hide();
        } else {
            output.pass(&self.run);
        }
        self.run.clear();
    }
}
