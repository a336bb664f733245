//! Walks a patch's lines and hands each part to the reader of its format.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;

use super::cursor::Cursor;
use super::file::{Body, Commit, FilePatch};
use super::hunk::excerpt;
use super::names::Action;
use super::{blocks, cut, envelope, headers, label, mail, normalize, unified};

pub fn commits(bytes: &[u8]) -> Result<Vec<Commit>> {
    let normalized = normalize::normalize(bytes)?;
    let lines: Vec<&[u8]> = normalized.text.lines_with_terminator().collect();
    let mail_starts = mail::starts(&lines);
    let mut cursor = Cursor::new(lines, mail_starts);
    let mut commits = Vec::new();
    let files = read_files(&mut cursor)?;
    if !files.is_empty() {
        commits.push(Commit { files, mail: None });
    }
    let has_mail = cursor.is_at_mail();
    while let Some(lines) = cursor.take_mail() {
        let (mail, body) = mail::read(&lines)?;
        let subject = excerpt(mail.subject.as_bytes());
        let body = normalize::with_line_feeds(body);
        let body_lines: Vec<&[u8]> = body.lines_with_terminator().collect();
        let in_this_mail = || format!("in the mail \"{subject}\"");
        let files = read_files(&mut Cursor::in_mail_body(body_lines.clone())).with_context(in_this_mail)?;
        // Only a cover letter has no files, and that comes first.
        ensure!(
            !files.is_empty() || commits.is_empty(),
            "the mail \"{subject}\" holds no patch, so the series may be cut off; give all of it, or leave that mail out"
        );
        if !files.is_empty() {
            cut::check_diffstat(&body_lines, &files).with_context(in_this_mail)?;
            commits.push(Commit { files, mail: Some(mail) });
        }
    }
    ensure!(
        !(has_mail && commits.is_empty()),
        "no patch was found in this mail; if it only quotes one with `>` or indents it, give those lines alone"
    );
    ensure!(
        !commits.is_empty(),
        "no patch was found in this text; give a unified diff (`--- a/PATH`, `+++ b/PATH`, `@@`), \
         SEARCH/REPLACE blocks or a `*** Begin Patch` envelope"
    );
    for file in commits.iter_mut().flat_map(|commit| &mut commit.files) {
        refuse_no_change(file)?;
        file.doubts.is_converted = normalized.is_lossy;
    }
    if let Some(last) = commits.last_mut().and_then(|commit| commit.files.last_mut()) {
        last.doubts.is_unterminated = normalized.is_unterminated;
    }
    Ok(commits)
}

/// Reads the files' parts as far as the next mail.
fn read_files(cursor: &mut Cursor<'_>) -> Result<Vec<FilePatch>> {
    let mut files = Vec::<FilePatch>::new();
    // `git log` and `git show` indent a commit's message, which may quote a patch.
    let may_quote = cursor.is_in_mail() || cursor.rest().iter().any(|line| line.starts_with(b"commit "));
    let is_of_folders =
        cursor.rest().iter().any(|line| line.starts_with(b"diff -") && !line.starts_with(b"diff --git "));
    // The SEARCH/REPLACE blocks of a file are gathered, so that the file is indexed once.
    let mut gathered: HashMap<Vec<u8>, usize> = HashMap::new();
    let mut block_file: Option<Vec<u8>> = None;
    while let Some(line) = cursor.peek().filter(|_| !cursor.is_at_mail()) {
        if blocks::starts(line) {
            let (name, hunk) = blocks::read(cursor, block_file.as_deref())?;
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
        if line.starts_with(b"diff --git ") {
            files.push(headers::read_git(cursor)?);
        } else if label::is_name_pair(cursor.rest()) {
            files.push(headers::read_plain(cursor)?);
        } else if envelope::starts(line) {
            files.push(envelope::read(cursor)?);
        } else if line.starts_with(b"@@") {
            // Prose or a new fence has come between two hunks of a file.
            let Some(FilePatch { body: Body::Hunks(hunks), .. }) = files.last_mut() else {
                bail!(
                    "the hunk at line {} of the patch names no file; put `--- a/PATH` and `+++ b/PATH` above it",
                    cursor.line_number()
                );
            };
            hunks.extend(unified::read_hunks(cursor));
        } else {
            refuse_unsupported(line)?;
            refuse_left_out(line, is_of_folders)?;
            ensure!(
                may_quote || normalize::margin_of_part(cursor.rest()).is_none(),
                "line {} of the patch is indented or quoted with `>` unlike the rest; give every line the same margin, or none",
                cursor.line_number()
            );
            refuse_stray(line, cursor, files.last())?;
            cursor.advance(1);
            continue;
        }
        gathered = HashMap::new();
    }
    if let Some(last) = files.last_mut() {
        last.doubts.is_last = true;
    }
    Ok(files)
}

/// Refuses the lines in which `diff` says that it leaves a difference between two folders out.
fn refuse_left_out(line: &[u8], is_of_folders: bool) -> Result<()> {
    let only_in = line.strip_prefix(b"Only in ").and_then(|rest| rest.split_once_str(": "));
    // A sentence can start in the same way.
    if only_in.is_some_and(|(_, name)| is_of_folders || !name.contains(&b' '))
        || line.starts_with(b"Common subdirectories: ")
    {
        bail!("the patch says \"{}\" but does not hold those files; make it again with `diff -ruN`", excerpt(line));
    }
    let changes_kind = line.starts_with(b"File ") && line.contains_str(" while file ");
    let changes_link = line.starts_with(b"Symbolic links ") && line.ends_with(b" differ");
    ensure!(
        !changes_kind && !changes_link,
        "the patch says \"{}\" but does not hold that change; make it again with `git diff --no-index`",
        excerpt(line)
    );
    Ok(())
}

/// Skipping one of these lines would apply a part of the patch as if it were the whole.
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

/// A changed line that belongs to no hunk or block would be lost silently.
fn refuse_stray(line: &[u8], cursor: &Cursor<'_>, file: Option<&FilePatch>) -> Result<()> {
    let number = cursor.line_number();
    ensure!(
        !blocks::ends(line.trim_ascii()),
        "the block that ends at line {number} of the patch has no start; open it with an unindented `<<<<<<< SEARCH`"
    );
    let is_change = unified::is_change(line) && !unified::is_bullet(line) && !line.starts_with(b"--");
    if let Some(file) = file.filter(|_| is_change && !cursor.is_in_mail()) {
        bail!(
            "{}: line {number} of the patch, `{}`, is in no hunk; start every line of a hunk with a space, `-` or `+`",
            file.names,
            excerpt(line)
        );
    }
    Ok(())
}

fn refuse_no_change(file: &FilePatch) -> Result<()> {
    let has_no_lines = matches!(&file.body, Body::Hunks(hunks) if !hunks.iter().any(|hunk| hunk.changes_anything()));
    ensure!(
        !(has_no_lines && file.action == Action::Edit && file.old.mode == file.new.mode),
        "{}: the patch names this file but changes nothing in it; give the lines to remove and to add",
        file.names
    );
    Ok(())
}
