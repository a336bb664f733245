//! The headers that git and `diff` write above a file's hunks.

use anyhow::{Context, Result, anyhow, bail};
use bstr::ByteSlice;

use super::binary::{self, Payload};
use super::cursor::Cursor;
use super::file::{Body, FilePatch, Header, HeaderEnd, Side};
use super::hunk::{Hunk, excerpt};
use super::label::{Label, NO_FILE, is_name_pair, split_at_tab};
use super::names::{Action, Names};
use super::unified;
use crate::repo::{MAX_PATH_BYTES, Mode, unquote_path};

pub const SUBMODULE: &str = "this is a submodule, which a patch cannot change; \
    make the patch with `git diff --ignore-submodules`, and update the submodule with git";

fn read_labels(cursor: &mut Cursor<'_>) -> Option<(Label, Label)> {
    if !is_name_pair(cursor.rest()) {
        return None;
    }
    let old = cursor.take("--- ")?;
    let new = cursor.take("+++ ")?;
    // `f<tab>before` and `f<tab>after` are one name with two remarks.
    if let Some(((old_name, old_remark), (new_name, new_remark))) =
        old.split_once_str("\t").zip(new.split_once_str("\t"))
        && old_remark != new_remark
        && split_at_tab(old).is_none()
        && split_at_tab(new).is_none()
    {
        return Some((Label::new(old_name), Label::new(new_name)));
    }
    Some((Label::new(old), Label::new(new)))
}

/// Reads a file that starts at its `---` line.
pub fn read_plain(cursor: &mut Cursor<'_>) -> Result<FilePatch> {
    let line = cursor.line_number();
    let Some((old, new)) = read_labels(cursor).filter(|(old, new)| !(old.is_no_file() && new.is_no_file())) else {
        bail!("line {line} of the patch names no file; write `--- a/PATH` and `+++ b/PATH`");
    };
    let hunks = unified::read_hunks(cursor);
    // A file can really have that date, so its side must be empty too.
    let is_creation = |hunk: &Hunk| hunk.old_start == Some(0) && hunk.old_lines().next().is_none();
    let is_deletion = |hunk: &Hunk| hunk.new_start == Some(0) && hunk.new_lines().next().is_none();
    let action = if old.is_no_file() || (old.at_epoch && hunks.iter().all(is_creation)) {
        Action::Create
    } else if new.is_no_file() || (new.at_epoch && hunks.iter().all(is_deletion)) {
        Action::Delete
    } else {
        Action::Edit
    };
    let body = if action == Action::Delete && hunks.is_empty() { Body::Unstated } else { Body::Hunks(hunks) };
    let header = if old.is_dated && new.is_dated { Header::Dated } else { Header::Plain };
    Ok(FilePatch { header, ..FilePatch::new(names_of(old, new), action, body) })
}

fn names_of(old: Label, new: Label) -> Names {
    match (old.is_no_file(), new.is_no_file()) {
        (true, _) => Names::from_one_label(&new.name),
        (_, true) => Names::from_one_label(&old.name),
        _ => Names::Labels { old: old.name, new: new.name },
    }
}

/// Reads a file that starts at its `diff --git` line.
pub fn read_git(cursor: &mut Cursor<'_>) -> Result<FilePatch> {
    let line = cursor.line_number();
    let title = cursor.take("diff --git ").unwrap_or_default();
    let mut header = Extended::default();
    // An error here is reported below, once the file's name is known.
    let understood = header.read(cursor);
    let labels = read_labels(cursor);
    let action = header.action.unwrap_or(match &labels {
        Some((old, _)) if old.is_no_file() => Action::Create,
        Some((_, new)) if new.is_no_file() => Action::Delete,
        _ => Action::Edit,
    });
    let rest = cursor.above_next_mail();
    let header_end = if rest.iter().all(|line| line.trim_ascii().is_empty()) {
        header.end(title, action, labels.as_ref())
    } else if is_unfinished_header(rest) {
        header.end(title, action, labels.as_ref()).max(HeaderEnd::EarlyForGit)
    } else {
        HeaderEnd::Whole
    };
    let names = match (header.from.zip(header.to), labels, split_title(title)) {
        (Some((old, new)), _, _) => Names::Exact { old, new },
        (_, Some((old, new)), _) if !old.is_no_file() && !new.is_no_file() => names_of(old, new),
        (_, _, Some((old, new))) if !old.ends_with(NO_FILE) && !new.ends_with(NO_FILE) => Names::Labels { old, new },
        (_, Some((old, new)), _) => names_of(old, new),
        _ => bail!("line {line} of the patch names no file; write `diff --git a/PATH b/PATH`"),
    };
    understood.map_err(|error| anyhow!("{names}: {error}"))?;
    let body = if cursor.take("GIT binary patch").is_some() {
        let forward = Payload::read(cursor).with_context(|| format!("{names}: {}", binary::DAMAGED))?;
        Body::Binary { forward, back: Payload::read(cursor) }
    } else {
        let hunks = unified::read_hunks(cursor);
        let is_unstated = action == Action::Delete && hunks.is_empty() && !header.old.names_content(b"");
        if is_unstated { Body::Unstated } else { Body::Hunks(hunks) }
    };
    let mut file =
        FilePatch { header: Header::Git, old: header.old, new: header.new, ..FilePatch::new(names, action, body) };
    file.doubts.header_end = header_end;
    Ok(file)
}

/// Whether `rest` is only the start of one more line of a header, or a `---` line without its whole `+++` line.
fn is_unfinished_header(rest: &[&[u8]]) -> bool {
    const STARTS: [&str; 9] = [
        "new mode",
        "similarity index",
        "dissimilarity index",
        "rename from",
        "rename to",
        "copy from",
        "copy to",
        "index",
        "GIT binary patch",
    ];
    let mut lines = rest.iter().map(|line| line.trim_ascii_end()).filter(|line| !line.is_empty());
    let Some(first) = lines.next() else { return false };
    if first.starts_with(b"--- ") {
        return lines.all(|line| b"+++".starts_with(line));
    }
    let is_start = b"---".starts_with(first) || STARTS.iter().any(|start| start.as_bytes().starts_with(first));
    is_start && lines.next().is_none()
}

/// The lines between `diff --git` and `---`.
#[derive(Default)]
struct Extended {
    action: Option<Action>,
    from: Option<Vec<u8>>,
    to: Option<Vec<u8>>,
    /// What follows `similarity index`, such as `90%`.
    similarity: Option<Vec<u8>>,
    has_index: bool,
    old: Side,
    new: Side,
}

impl Extended {
    fn read(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let name = |text: &[u8]| Some(unquote_path(text).map_or_else(|| text.to_vec(), |(name, _)| name));
        loop {
            if let Some(text) = cursor.take("old mode ") {
                self.old.mode = Some(mode(text)?);
            } else if let Some(text) = cursor.take("new mode ") {
                self.new.mode = Some(mode(text)?);
            } else if let Some(text) = cursor.take("new file mode ") {
                self.action = Some(Action::Create);
                self.new.mode = Some(mode(text)?);
            } else if let Some(text) = cursor.take("deleted file mode ") {
                self.action = Some(Action::Delete);
                self.old.mode = Some(mode(text)?);
            } else if let Some(text) = cursor.take("rename from ") {
                self.action = Some(Action::Rename);
                self.from = name(text);
            } else if let Some(text) = cursor.take("copy from ") {
                self.action = Some(Action::Copy);
                self.from = name(text);
            } else if let Some(text) = cursor.take("rename to ").or_else(|| cursor.take("copy to ")) {
                self.to = name(text);
            } else if let Some(text) = cursor.take("index ") {
                self.has_index = true;
                self.read_index(text)?;
            } else if let Some(text) = cursor.take("similarity index ") {
                self.similarity = Some(text.trim_ascii().to_vec());
            } else if cursor.take("dissimilarity index ").is_some() {
                self.similarity = Some(b"0%".to_vec());
            } else {
                return Ok(());
            }
        }
    }

    /// Judges a header after which the text ends. `title` is what follows `diff --git`.
    fn end(&self, title: &[u8], action: Action, labels: Option<&(Label, Label)>) -> HeaderEnd {
        let titled = split_title(title).map(|(_, new)| new).unwrap_or_default();
        let is_cut_name = |name: &Vec<u8>| name.is_empty() || (titled.contains_str(name) && !titled.ends_with(name));
        let announces_names = self.from.is_some() || self.similarity.is_some();
        let lacks_new_name = announces_names && self.to.as_ref().is_none_or(is_cut_name);
        let lacks_new_mode = action != Action::Delete && self.old.mode.is_some() && self.new.mode.is_none();
        let lacks_edit = self.similarity.as_ref().is_some_and(|similarity| similarity != b"100%");
        if lacks_new_name || lacks_new_mode || lacks_edit {
            return HeaderEnd::Early;
        }
        // Git gives every new or deleted file an `index` line, and any other file one only if its content changes.
        let is_whole = match action {
            Action::Create | Action::Delete if !self.has_index => labels.is_some(),
            Action::Create => self.new.names_content(b""),
            Action::Delete => self.old.names_content(b""),
            _ => !self.has_index,
        };
        if is_whole { HeaderEnd::Whole } else { HeaderEnd::EarlyForGit }
    }

    /// Models make these lines up, so what cannot be read is skipped.
    fn read_index(&mut self, text: &[u8]) -> Result<()> {
        let mut fields = text.fields();
        if let Some((old, new)) = fields.next().and_then(|ids| ids.split_once_str("..")) {
            let id = |id: &[u8]| (id.len() >= 7).then(|| id.to_str_lossy().into_owned());
            self.old.id = id(old);
            self.new.id = id(new);
        }
        if let Some(text) = fields.next().filter(|text| text.len() == 6 && text.iter().all(u8::is_ascii_digit)) {
            let unchanged = Some(mode(text)?);
            self.old.mode = self.old.mode.or(unchanged);
            self.new.mode = self.new.mode.or(unchanged);
        }
        Ok(())
    }
}

fn mode(text: &[u8]) -> Result<Mode> {
    match text.trim_ascii() {
        b"160000" => bail!(SUBMODULE),
        text => Mode::try_from(excerpt(text)).map_err(|cause| anyhow!("{cause}; use 100644, 100755 or 120000")),
    }
}

/// The two names after `diff --git`. Spaces in them are not quoted, so the split is where both halves agree.
fn split_title(title: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let unquoted = |text: &[u8]| unquote_path(text).map_or_else(|| text.to_vec(), |(name, _)| name);
    if let Some((old, rest)) = unquote_path(title) {
        return Some((old, unquoted(rest.trim_ascii_start())));
    }
    if title.len() > 2 * MAX_PATH_BYTES {
        return None;
    }
    let splits = || title.find_iter(" ").map(|at| (&title[..at], &title[at + 1..]));
    let below_prefix = |name| <[u8]>::split_once_str(name, "/").map(|(_, rest)| rest);
    let (old, new) = splits()
        .find(|(old, new)| old == new)
        .or_else(|| splits().find(|(old, new)| below_prefix(old).is_some_and(|old| below_prefix(new) == Some(old))))
        .or_else(|| splits().find(|(_, new)| new.starts_with(b"b/") || new.starts_with(b"\"")))
        .or_else(|| splits().next())?;
    Some((old.to_vec(), unquoted(new)))
}
