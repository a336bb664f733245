//! Short git commands around a commit: what has changed, the message file, the sign-off and notes.

use std::path::PathBuf;

use anyhow::{Context, Result};
use bstr::ByteSlice;

use crate::draft::Write;
use crate::repo::git::{Git, GitCommand};
use crate::repo::{Ignores, Layer, Mode, Project, RelPath, Version};

/// Two states of the repository.
#[derive(Clone, Copy)]
pub enum Span<'a> {
    Staged,
    /// From this revision to HEAD.
    ToHead(&'a str),
    /// From this revision to the user's files, untracked ones included.
    ToFiles(&'a str),
}

fn git(project: &Project) -> Result<&Git> {
    project.git.as_deref().context("this is no git repository; run `git init`")
}

fn diff(project: &Project, span: Span<'_>, options: &[&str], paths: &[&RelPath]) -> Result<GitCommand> {
    let ends: &[&str] = match span {
        Span::Staged => &["--cached"],
        Span::ToHead(revision) => &["--end-of-options", revision, "HEAD"],
        Span::ToFiles(revision) => &["--end-of-options", revision],
    };
    let plain = ["diff", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-color"];
    Ok(git(project)?.command_with_filters(&[&plain, options, ends].concat())?.paths(paths))
}

/// The files that differ. Each `Write` says whether the file exists on either side, and has no content.
pub fn changes(project: &Project, span: Span<'_>) -> Result<Vec<Write>> {
    let listed = diff(project, span, &["--name-status", "-z"], &[])?.output()?;
    let write = |status: &[u8], path: &[u8]| {
        let empty_file = || Version::new(Mode::PLAIN, "");
        let old = (status != b"A").then(empty_file);
        let new = (status != b"D").then(empty_file);
        Some(Write { path: RelPath::from_bytes(path).ok()?, old, new })
    };
    let fields: Vec<&[u8]> = listed.split_str("\0").collect();
    let mut writes: Vec<Write> = fields.chunks_exact(2).filter_map(|pair| write(pair[0], pair[1])).collect();
    if matches!(span, Span::ToFiles(_)) {
        let untracked = git(project)?.read(&["ls-files", "-z", "--others", "--exclude-standard"]).output()?;
        let nothing = Layer::new();
        let mut ignores = Ignores::new(project.view(&nothing));
        writes.extend(
            untracked
                .split_str("\0")
                .filter_map(|path| write(b"A", path))
                .filter(|write| !ignores.is_ignored(&write.path, false)),
        );
    }
    Ok(writes)
}

pub fn diff_of(project: &Project, span: Span<'_>, paths: &[&RelPath]) -> Result<String> {
    diff(project, span, &[], paths)?.text()
}

/// Writes `COMMIT_EDITMSG`, and returns its path.
pub fn write_message_file(project: &Project, message: &str) -> Result<PathBuf> {
    let path = git(project)?.folder().join("COMMIT_EDITMSG");
    std::fs::write(&path, format!("{}\n", message.trim_end()))
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

pub fn sign_off(project: &Project) -> Result<String> {
    let committer = git(project)?.command(&["var", "GIT_COMMITTER_IDENT"]).text()?;
    Ok(format!("Signed-off-by: {}>", committer.rsplit_once('>').unwrap_or_default().0))
}

pub fn add_note(project: &Project, commit: &str, note: &str) -> Result<()> {
    git(project)?.command(&["notes", "append", "-m", note, commit]).output().map(drop)
}
