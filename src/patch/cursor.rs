//! A position among the lines of a patch.

use super::hunk::split_ending;

/// Every line ends in a newline.
pub struct Cursor<'a> {
    lines: Vec<&'a [u8]>,
    at: usize,
    /// The lines at which a mail starts.
    mail_starts: Vec<usize>,
    /// Whether the lines are the body of a mail, so that a signature can follow a hunk.
    in_mail: bool,
}

impl<'a> Cursor<'a> {
    /// At the start of a text in which mails start at the lines `mail_starts`.
    pub fn new(lines: Vec<&'a [u8]>, mail_starts: Vec<usize>) -> Self {
        Self { lines, at: 0, mail_starts, in_mail: false }
    }

    /// At the start of one mail's decoded body.
    pub fn in_mail_body(lines: Vec<&'a [u8]>) -> Self {
        Self { lines, at: 0, mail_starts: Vec::new(), in_mail: true }
    }

    pub fn is_in_mail(&self) -> bool {
        self.in_mail
    }

    /// If a mail starts here, moves past it and returns its lines.
    pub fn take_mail(&mut self) -> Option<Vec<&'a [u8]>> {
        if !self.is_at_mail() {
            return None;
        }
        let lines = self.lines_until_mail(self.at + 1).to_vec();
        self.advance(lines.len());
        Some(lines)
    }

    pub fn rest(&self) -> &[&'a [u8]] {
        &self.lines[self.at..]
    }

    /// The current line and those below it, as far as the next mail.
    pub fn above_next_mail(&self) -> &[&'a [u8]] {
        self.lines_until_mail(self.at)
    }

    fn lines_until_mail(&self, earliest: usize) -> &[&'a [u8]] {
        let next = self.mail_starts.get(self.mail_starts.partition_point(|&start| start < earliest));
        &self.lines[self.at..next.copied().unwrap_or(self.lines.len())]
    }

    pub fn is_at_mail(&self) -> bool {
        self.mail_starts.binary_search(&self.at).is_ok()
    }

    pub fn passed(&self) -> &[&'a [u8]] {
        &self.lines[..self.at]
    }

    /// The current line without its ending.
    pub fn peek(&self) -> Option<&'a [u8]> {
        self.rest().first().map(|line| split_ending(line).0)
    }

    pub fn advance(&mut self, lines: usize) {
        self.at = (self.at + lines).min(self.lines.len());
    }

    /// If the current line starts with `prefix`, moves past it and returns the rest of it.
    pub fn take(&mut self, prefix: &str) -> Option<&'a [u8]> {
        let rest = self.peek()?.strip_prefix(prefix.as_bytes())?;
        self.advance(1);
        Some(rest)
    }

    pub fn line_number(&self) -> usize {
        self.at + 1
    }
}
