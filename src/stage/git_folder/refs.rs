//! Writes and reads HEAD, the refs, their logs and the state files, in git's format of one file each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;

use super::write;
use crate::draft::GitChanges;
use crate::repo::RelPath;
use crate::repo::git::Git;
use crate::repo::git::state::{
    Head, RepoState, STASH, is_object_name, is_state_file, logged_object, read_log, read_state_files, state_file_names,
};
use crate::stage::file_ops;

/// What was written, and what it was made from.
pub struct LaidOut {
    users: Arc<RepoState>,
    changes: Arc<GitChanges>,
    state: RepoState,
    /// How many lines each ref's log has.
    log_lengths: BTreeMap<String, usize>,
}

impl LaidOut {
    pub fn write(git: &Git, folder: &Path, users: Arc<RepoState>, changes: &Arc<GitChanges>) -> Result<Self> {
        let state = changes.over(&users);
        remove_earlier(folder)?;
        for name in ["refs/heads", "refs/tags"] {
            fs::create_dir_all(folder.join(name))?;
        }
        let mut packed = String::from("# pack-refs with: sorted \n");
        packed.extend(state.refs.iter().map(|(name, object)| format!("{object} {name}\n")));
        write(folder, "packed-refs", packed)?;
        for (name, target) in &state.symbolic_refs {
            write(folder, RelPath::new(name)?, format!("ref: {target}\n"))?;
        }
        write_head(git, folder, &state.head)?;
        super::work_trees::write_others(folder, &users.checked_out_elsewhere)?;
        for (path, content) in state.files.iter().filter(|(path, _)| is_state_file(path)) {
            write(folder, path, content.bytes())?;
        }
        if let Some(newest) = state.stash.last().and_then(|line| logged_object(line)) {
            write(folder, STASH, format!("{newest}\n"))?;
            write_log(git, folder, STASH, &state.stash)?;
        }

        let mut log_lengths = BTreeMap::new();
        let logged =
            ["HEAD"].into_iter().chain(state.head.branch.as_deref()).chain(changes.logs.keys().map(String::as_str));
        for name in logged.filter(|name| *name == "HEAD" || state.refs.contains_key(*name)) {
            if log_lengths.contains_key(name) {
                continue;
            }
            let mut lines = read_log(git, &RelPath::new(name)?.to_string_lossy())?;
            lines.extend(changes.logs.get(name).into_iter().flatten().cloned());
            let follows_user = if name == "HEAD" { changes.head.is_none() } else { !changes.refs.contains_key(name) };
            if follows_user && changes.logs.contains_key(name) {
                lines.sort_by_key(|line| logged_time(line));
            }
            write_log(git, folder, name, &lines)?;
            log_lengths.insert(name.to_owned(), lines.len());
        }
        Ok(Self { users, changes: changes.clone(), state, log_lengths })
    }

    pub fn is_of(&self, users: &Arc<RepoState>, changes: &Arc<GitChanges>) -> bool {
        Arc::ptr_eq(&self.users, users) && self.changes == *changes
    }

    pub fn users(&self) -> &RepoState {
        &self.users
    }

    pub fn state(&self) -> &RepoState {
        &self.state
    }

    /// The lines that a command has added to the log of `name`.
    pub fn new_log_lines(&self, folder: &Path, name: &str) -> Vec<String> {
        let mut lines = log_in(folder, name);
        lines.drain(..self.log_lengths.get(name).map_or(0, |length| lines.len().min(*length)));
        lines
    }
}

/// Also removes the locks of a git that was stopped. No command outlives its call, so none of them is held.
fn remove_earlier(folder: &Path) -> io::Result<()> {
    let locks = file_ops::entries(folder).filter(|entry| entry.extension().is_some_and(|ending| ending == "lock"));
    let written = ["refs", "logs"].into_iter().chain(state_file_names()).map(|name| folder.join(name));
    for path in written.chain(locks.collect::<Vec<_>>()) {
        file_ops::remove(&path)?;
    }
    Ok(())
}

/// A file keeps the time of the user's for as long as it is the same. Build scripts watch HEAD and its branch's file.
fn write_like(users: PathBuf, folder: &Path, name: &Path, text: String) -> io::Result<()> {
    write(folder, name, &text)?;
    match fs::read(&users) {
        Ok(same) if same == text.as_bytes() => {
            file_ops::set_modified(&folder.join(name), fs::metadata(users)?.modified()?)
        }
        _ => Ok(()),
    }
}

fn write_head(git: &Git, folder: &Path, head: &Head) -> Result<()> {
    let text = match (&head.branch, &head.commit) {
        (Some(branch), _) => format!("ref: {branch}\n"),
        (None, Some(commit)) => format!("{commit}\n"),
        (None, None) => bail!("HEAD names neither a branch nor a commit"),
    };
    write_like(git.folder().join("HEAD"), folder, "HEAD".as_ref(), text)?;
    if let (Some(branch), Some(commit)) = (&head.branch, &head.commit) {
        ensure!(branch.starts_with("refs/"), "HEAD names {branch:?}, which is no ref");
        write_like(git.common_folder().join(branch), folder, &RelPath::new(branch)?, format!("{commit}\n"))?;
    }
    Ok(())
}

/// Each line starts with the object of the line before it. Git warns of a gap, as between the user's lines and the task's.
fn write_log(git: &Git, folder: &Path, name: &str, lines: &[String]) -> Result<()> {
    let mut text = String::new();
    let mut earlier = None;
    for line in lines {
        let Some((old, rest)) = line.split_once(' ') else { continue };
        text.extend([earlier.unwrap_or(old), " ", rest, "\n"]);
        earlier = logged_object(line);
    }
    let file = Path::new("logs").join(RelPath::new(name)?);
    let users = if name == "HEAD" { git.folder() } else { git.common_folder() };
    Ok(write_like(users.join(&file), folder, &file, text)?)
}

fn logged_time(line: &str) -> u64 {
    let fields = line.split('\t').next().unwrap_or_default();
    fields.rsplit(' ').nth(1).and_then(|seconds| seconds.parse().ok()).unwrap_or_default()
}

fn read(folder: &Path, path: impl AsRef<Path>) -> Result<Vec<u8>> {
    let found = file_ops::read_plain_file(folder, &RelPath::new(&path)?);
    let found = found.with_context(|| format!("cannot read .git/{}", path.as_ref().display()))?;
    Ok(found.map(|version| version.bytes().to_vec()).unwrap_or_default())
}

fn log_in(folder: &Path, name: &str) -> Vec<String> {
    let log = read(folder, Path::new("logs").join(name)).unwrap_or_default();
    log.to_str_lossy().lines().filter(|line| logged_object(line).is_some()).map(str::to_owned).collect()
}

/// The repository as a command has left it. Symbolic refs other than HEAD are not read.
pub fn read_state(folder: &Path) -> Result<RepoState> {
    let mut state = RepoState { files: read_state_files(folder)?, ..RepoState::default() };
    for line in read(folder, "packed-refs")?.to_str_lossy().lines() {
        if let Some((object, name)) = line.split_once(' ').filter(|(object, _)| is_object_name(object)) {
            state.refs.insert(name.to_owned(), object.to_owned());
        }
    }
    let mut pending = vec![RelPath::new("refs")?];
    while let Some(path) = pending.pop() {
        if file_ops::is_folder(&folder.join(&path)) {
            pending.extend(file_ops::entries_below(folder, &path));
        } else if path.extension().is_none_or(|ending| ending != "lock") {
            let name = path.to_str().with_context(|| format!("the name of the ref {path} is not UTF-8"))?;
            let text = read(folder, &path)?;
            if let Some(object) = text.trim().to_str().ok().filter(|word| is_object_name(word)) {
                state.refs.insert(name.to_owned(), object.to_owned());
            }
        }
    }
    if state.refs.remove(STASH).is_some() {
        state.stash = log_in(folder, STASH);
    }
    let head = read(folder, "HEAD")?;
    let head = head.trim().to_str().unwrap_or_default();
    state.head = match head.strip_prefix("ref: ") {
        Some(branch) => Head { branch: Some(branch.to_owned()), commit: state.refs.get(branch).cloned() },
        None => Head { branch: None, commit: Some(head.to_owned()).filter(|commit| is_object_name(commit)) },
    };
    let is_valid = match &state.head.branch {
        Some(branch) => branch.starts_with("refs/heads/") && is_ref_name(branch),
        None => state.head.commit.is_some(),
    };
    ensure!(is_valid, "git's HEAD names neither a branch nor a commit");
    if let Some(name) = state.refs.keys().find(|name| !is_ref_name(name)) {
        bail!("git does not allow a ref with the name {name:?}");
    }
    Ok(state)
}

/// The rules of `git check-ref-format`.
fn is_ref_name(name: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    let is_forbidden = |letter: char| letter.is_ascii_control() || " ~^:?*[\\".contains(letter);
    name.starts_with("refs/")
        && name.split('/').all(is_part)
        && !(name.contains(is_forbidden) || name.contains("..") || name.contains("@{") || name.ends_with('.'))
}
