//! A hunk as a patch states it, whatever the format.

use bstr::ByteSlice;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Context,
    Removed,
    Added,
}

#[derive(Clone, Debug)]
pub struct Line {
    pub role: Role,
    /// With its ending, unless the patch says that it has none.
    pub text: Box<[u8]>,
}

/// The formats differ in what the order of their hunks means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Every hunk is about the file as it was.
    Unified,
    /// The same, and each hunk follows the one before it.
    Envelope,
    /// A block may be about what an earlier block wrote.
    SearchReplace,
}

#[derive(Clone, Debug)]
pub struct Hunk {
    pub format: Format,
    /// The stated first lines, from 1. A side without lines states the line before it.
    pub old_start: Option<usize>,
    pub new_start: Option<usize>,
    /// How many lines the header says that the old and new sides have.
    pub counts: Option<(usize, usize)>,
    /// Lines that lead to the hunk, outermost first, such as a class and its method.
    pub anchors: Vec<Vec<u8>>,
    /// An envelope's `*** End of File` follows it.
    pub at_end: bool,
    pub lines: Vec<Line>,
}

impl Hunk {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            old_start: None,
            new_start: None,
            counts: None,
            anchors: Vec::new(),
            at_end: false,
            lines: Vec::new(),
        }
    }

    pub fn push(&mut self, role: Role, text: &[u8]) {
        self.lines.push(Line { role, text: text.into() });
    }

    /// Takes a line that starts with its sign. One without a sign is context that has lost its space.
    pub fn push_signed(&mut self, line: &[u8]) {
        match line {
            [b'+', text @ ..] => self.push(Role::Added, text),
            [b'-', text @ ..] => self.push(Role::Removed, text),
            [b' ', text @ ..] => self.push(Role::Context, text),
            // "\ No newline at end of file", which `diff` translates.
            [b'\\', b' ', ..] => {
                if let Some(last) = self.lines.last_mut()
                    && let Some(text) = last.text.strip_suffix(b"\n")
                {
                    last.text = text.into();
                }
            }
            text => self.push(Role::Context, text),
        }
    }

    pub fn old_lines(&self) -> impl Iterator<Item = &[u8]> {
        self.lines.iter().filter(|line| line.role != Role::Added).map(|line| &*line.text)
    }

    pub fn new_lines(&self) -> impl Iterator<Item = &[u8]> {
        self.lines.iter().filter(|line| line.role != Role::Removed).map(|line| &*line.text)
    }

    pub fn has(&self, role: Role) -> bool {
        self.lines.iter().any(|line| line.role == role)
    }

    pub fn changes_anything(&self) -> bool {
        self.has(Role::Added) || self.has(Role::Removed)
    }

    /// Whether the header's counts are those of its lines, as they are in a diff that a program made.
    pub fn is_counted(&self) -> bool {
        self.counts == Some((self.old_lines().count(), self.new_lines().count()))
    }

    /// Whether lines are missing by the header's counts. A side with too many shows that the counts are just wrong.
    pub fn is_short(&self) -> bool {
        let fits = |(old, new): (usize, usize)| self.old_lines().count() <= old && self.new_lines().count() <= new;
        self.counts.is_some_and(fits) && !self.is_counted()
    }

    /// How many context lines come before the first change, and how many after the last.
    pub fn margins(&self) -> (usize, usize) {
        let is_context = |line: &&Line| line.role == Role::Context;
        let before = self.lines.iter().take_while(is_context).count();
        (before, self.lines[before..].iter().rev().take_while(is_context).count())
    }
}

/// The hunks that undo `hunks`.
pub fn reversed(hunks: &[Hunk]) -> Vec<Hunk> {
    let mut reversed = hunks.to_vec();
    for hunk in &mut reversed {
        std::mem::swap(&mut hunk.old_start, &mut hunk.new_start);
        hunk.counts = hunk.counts.map(|(old, new)| (new, old));
        for line in &mut hunk.lines {
            line.role = match line.role {
                Role::Context => Role::Context,
                Role::Removed => Role::Added,
                Role::Added => Role::Removed,
            };
        }
    }
    if hunks.iter().all(|hunk| hunk.format == Format::SearchReplace) {
        reversed.reverse();
    }
    reversed
}

/// A line's text and its ending.
pub fn split_ending(line: &[u8]) -> (&[u8], &[u8]) {
    let text = line.strip_suffix(b"\r\n").or_else(|| line.strip_suffix(b"\n")).unwrap_or(line);
    line.split_at(text.len())
}

/// Whether a line is nothing but its ending.
pub fn is_empty_line(line: &[u8]) -> bool {
    split_ending(line).0.is_empty()
}

/// The start of a line, for a message.
pub fn excerpt(line: &[u8]) -> String {
    let mut characters = split_ending(line).0.chars();
    let visible = |c: char| if c.is_control() && c != '\t' { char::REPLACEMENT_CHARACTER } else { c };
    let start: String = characters.by_ref().take(160).map(visible).collect();
    if characters.next().is_some() { start + "…" } else { start }
}
