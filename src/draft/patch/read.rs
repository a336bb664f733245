//! Walks a patch's lines and hands each part to the reader of its format.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;

use super::hunk::{excerpt, split_ending};
use super::matching::BOM;
use super::{Action, Body, FilePatch, Patch, blocks, envelope, headers, mail, unified};

/// A position among the lines of a patch. Every line ends in a newline.
pub struct Cursor<'a> {
    lines: Vec<&'a [u8]>,
    at: usize,
    /// Whether a mail has begun, so that a signature can follow a hunk.
    pub in_mail: bool,
}

impl<'a> Cursor<'a> {
    pub fn rest(&self) -> &[&'a [u8]] {
        &self.lines[self.at..]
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

    /// Passes the current line if it starts with `prefix`, and gives the rest of it.
    pub fn take(&mut self, prefix: &str) -> Option<&'a [u8]> {
        let rest = self.peek()?.strip_prefix(prefix.as_bytes())?;
        self.advance(1);
        Some(rest)
    }

    pub fn line_number(&self) -> usize {
        self.at + 1
    }
}

pub fn patch(bytes: &[u8]) -> Result<Patch> {
    let text = as_written(bytes);
    let mut cursor = Cursor { lines: text.lines_with_terminator().collect(), at: 0, in_mail: false };
    let (mut commits, mut files) = (Vec::new(), Vec::<FilePatch>::new());
    let mut subject = None;
    // The SEARCH/REPLACE blocks of a file are gathered, so that the file is indexed once.
    let mut gathered: HashMap<Vec<u8>, usize> = HashMap::new();
    let mut block_file: Option<Vec<u8>> = None;
    while let Some(line) = cursor.peek() {
        if blocks::starts(line) {
            let (name, hunk) = blocks::read(&mut cursor, block_file.as_deref())?;
            match gathered.get(&name).and_then(|&index| files.get_mut(index)) {
                Some(FilePatch { body: Body::Hunks(hunks), .. }) => hunks.push(hunk),
                _ => {
                    gathered.insert(name.clone(), files.len());
                    files.push(blocks::file(&name, hunk));
                }
            }
            block_file = Some(name);
            continue;
        }
        if mail::starts(cursor.rest()) {
            let read = mail::read(&mut cursor);
            commits.extend((!files.is_empty()).then(|| std::mem::take(&mut files)));
            // A cover letter has a subject too, but no files.
            if commits.is_empty() {
                subject = read;
            }
        } else if line.starts_with(b"diff --git ") {
            files.push(headers::read_git(&mut cursor)?);
        } else if headers::is_name_pair(cursor.rest()) {
            files.push(headers::read_plain(&mut cursor)?);
        } else if envelope::starts(line) {
            files.push(envelope::read(&mut cursor)?);
        } else if line.starts_with(b"@@") {
            // Prose or a new fence has come between two hunks of a file.
            let Some(FilePatch { body: Body::Hunks(hunks), .. }) = files.last_mut() else {
                bail!(
                    "the hunk at line {} of the patch names no file; put `--- a/PATH` and `+++ b/PATH` above it",
                    cursor.line_number()
                );
            };
            hunks.extend(unified::read_hunks(&mut cursor));
        } else {
            refuse_unsupported(line)?;
            refuse_stray(line, &cursor, files.last())?;
            cursor.advance(1);
            continue;
        }
        gathered = HashMap::new();
    }
    commits.extend((!files.is_empty()).then_some(files));
    ensure!(
        !commits.is_empty(),
        "no patch was found in this text; give a unified diff (`--- a/PATH`, `+++ b/PATH`, `@@`), \
         SEARCH/REPLACE blocks or a `*** Begin Patch` envelope"
    );
    commits.iter().flatten().try_for_each(refuse_idle)?;
    Ok(Patch { commits, subject })
}

/// Undoes what saving a patch does to it: a byte order mark, CRLF on every line, a lost final newline.
fn as_written(bytes: &[u8]) -> Cow<'_, [u8]> {
    let mut text = Cow::Borrowed(bytes.strip_prefix(BOM).unwrap_or(bytes));
    if !text.ends_with(b"\n") {
        let mut last_lines = text.rsplit(|&byte| byte == b'\n').map(|line| line.ends_with(b"\r"));
        let lost_both = (last_lines.next(), last_lines.next()) == (Some(false), Some(true));
        text.to_mut().extend_from_slice(if lost_both { b"\r\n" } else { b"\n" });
    }
    // In a true patch of a CRLF file, the headers still end in LF.
    if text.lines_with_terminator().all(|line| line.ends_with(b"\r\n") || line == b"\n") {
        text = text.replace("\r\n", "\n").into();
    }
    text
}

/// Passing over one of these lines would apply a part of the patch as if it were the whole.
fn refuse_unsupported(line: &[u8]) -> Result<()> {
    if let Some(name) = line.strip_prefix(b"diff --cc ").or_else(|| line.strip_prefix(b"diff --combined ")) {
        bail!(
            "{}: a combined diff of a merge cannot be applied; diff against one parent, as in `git diff HEAD^ HEAD`",
            excerpt(name)
        );
    }
    if line.starts_with(b"Binary files ") && line.ends_with(b" differ") {
        bail!("the patch says \"{}\" but holds no data; make it again with `git diff --binary`", excerpt(line));
    }
    if let Some(rest) = line.strip_prefix(b"Submodule ")
        && let Some((name, commits)) = rest.split_once_str(" ")
        && commits.first().is_some_and(u8::is_ascii_hexdigit)
        && commits.contains_str("..")
    {
        bail!("{}: {}", excerpt(name), headers::SUBMODULE);
    }
    ensure!(line != b"***************", "this is a context diff; make it again with `diff -u`");
    Ok(())
}

/// A change that no hunk or block has taken in would be lost without a word.
fn refuse_stray(line: &[u8], cursor: &Cursor<'_>, file: Option<&FilePatch>) -> Result<()> {
    let number = cursor.line_number();
    ensure!(
        !blocks::ends(line.trim_ascii()),
        "the block that ends at line {number} of the patch has no start; open it with an unindented `<<<<<<< SEARCH`"
    );
    let is_change = unified::is_change(line) && !unified::is_bullet(line) && !line.starts_with(b"--");
    if let Some(file) = file.filter(|_| is_change && !cursor.in_mail) {
        bail!(
            "{}: line {number} of the patch, `{}`, is in no hunk; start every line of a hunk with a space, `-` or `+`",
            file.names,
            excerpt(line)
        );
    }
    Ok(())
}

fn refuse_idle(file: &FilePatch) -> Result<()> {
    let has_no_lines = matches!(&file.body, Body::Hunks(hunks) if !hunks.iter().any(|hunk| hunk.changes_anything()));
    ensure!(
        !(has_no_lines && file.action == Action::Edit && file.old.mode == file.new.mode),
        "{}: the patch names this file but changes nothing in it; give the lines to remove and to add",
        file.names
    );
    Ok(())
}
