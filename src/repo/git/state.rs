//! The parts of a repository that git commands move: HEAD, the refs, the stash, and a merge or rebase under way.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::Git;
use crate::repo::{Blob, RelPath, Version};

pub const STASH: &str = "refs/stash";

/// Each of these exists only while its operation is under way.
const OPERATION_FILES: [(&str, Operation); 7] = [
    ("rebase-merge", Operation::Rebase),
    ("rebase-apply", Operation::Rebase),
    ("MERGE_HEAD", Operation::Merge),
    ("REVERT_HEAD", Operation::Revert),
    ("CHERRY_PICK_HEAD", Operation::CherryPick),
    ("sequencer", Operation::CherryPick),
    ("BISECT_START", Operation::Bisect),
];

/// These help an operation along, and may outlast it.
const HELPER_FILES: [&str; 15] = [
    "AUTO_MERGE",
    "BISECT_ANCESTORS_OK",
    "BISECT_EXPECTED_REV",
    "BISECT_FIRST_PARENT",
    "BISECT_HEAD",
    "BISECT_LOG",
    "BISECT_NAMES",
    "BISECT_TERMS",
    "FETCH_HEAD",
    "MERGE_AUTOSTASH",
    "MERGE_MODE",
    "MERGE_MSG",
    "ORIG_HEAD",
    "REBASE_HEAD",
    "SQUASH_MSG",
];

/// The files in which git keeps an operation's progress, by their paths in the git folder.
pub type StateFiles = BTreeMap<RelPath, Blob>;

/// Work of git's that takes more than one command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Merge,
    Rebase,
    CherryPick,
    Revert,
    Bisect,
}

impl Operation {
    /// The operation that is under way. A rebase counts before the merge or the cherry-pick at which it has stopped.
    pub fn under_way(files: &StateFiles) -> Option<Self> {
        let is_present = |name: &str| files.keys().any(|path| path.starts_with(name));
        OPERATION_FILES.iter().find(|(name, _)| is_present(name)).map(|(_, operation)| *operation)
    }

    /// The operation that a state file belongs to, unless it is a file that may outlast one.
    pub fn of_file(path: &Path) -> Option<Self> {
        OPERATION_FILES.iter().find(|(name, _)| path.starts_with(name)).map(|(_, operation)| *operation)
    }
}

/// As the git command is spelled.
impl fmt::Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Merge => "merge",
            Self::Rebase => "rebase",
            Self::CherryPick => "cherry-pick",
            Self::Revert => "revert",
            Self::Bisect => "bisect",
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The full name. `None` if HEAD is detached.
    pub branch: Option<String>,
    /// `None` if the branch has no commit yet.
    pub commit: Option<String>,
}

/// One line of the index. A path in conflict has several.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexEntry {
    /// 0, or from 1 to 3 for the base and the two sides of a conflict.
    pub stage: u8,
    pub mode: String,
    pub object: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RepoState {
    pub head: Head,
    /// Objects by the full name of their ref. The stash and Galley's recovery refs are left out.
    pub refs: BTreeMap<String, String>,
    /// Such as `refs/remotes/origin/HEAD`, each with the ref that it names.
    pub symbolic_refs: BTreeMap<String, String>,
    pub files: StateFiles,
    /// The lines of the stash's log, oldest first.
    pub stash: Vec<String>,
    /// The branches that other work trees are on.
    pub checked_out_elsewhere: BTreeSet<String>,
}

impl RepoState {
    pub fn read(git: &Git) -> Result<Self> {
        let mut state = Self { files: read_state_files(&git.folder())?, ..Self::default() };
        let mut listing = git.read(&["for-each-ref", "--format=%(objectname) %(refname) %(symref)"]);
        if git.has_reftable() {
            // A reftable also holds `ORIG_HEAD` and its kin, which are otherwise files.
            listing = listing.arg("--include-root-refs");
        }
        // A name that is not UTF-8 is passed over, so the task neither sees that ref nor changes it.
        for line in listing.output()?.lines().filter_map(|line| line.to_str().ok()) {
            let [object, name, target] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { continue };
            if name == STASH {
                state.stash = read_log(git, STASH)?;
            } else if is_state_file(Path::new(name)) {
                state.files.insert(RelPath::new(name)?, Blob::new(format!("{object}\n")));
            } else if !name.starts_with("refs/") || name.starts_with("refs/galley/") {
                continue;
            } else if target.is_empty() {
                state.refs.insert(name.to_owned(), object.to_owned());
            } else {
                state.symbolic_refs.insert(name.to_owned(), target.to_owned());
            }
        }
        let branch = git.head_ref()?;
        let commit = match &branch {
            Some(branch) => state.refs.get(branch).cloned(),
            None => git.head_commit()?,
        };
        state.head = Head { branch, commit };
        state.checked_out_elsewhere = branches_of_other_work_trees(git, &state.head)?;
        Ok(state)
    }

    pub fn operation(&self) -> Option<Operation> {
        Operation::under_way(&self.files)
    }

    /// The objects that HEAD, the refs and the stash name. The repository has all that can be reached from them.
    pub fn tips(&self) -> impl Iterator<Item = &str> {
        let stashed = self.stash.iter().filter_map(|line| logged_object(line));
        let merged =
            self.files.iter().filter(|(path, _)| Operation::of_file(path).is_some() && path.folders().count() == 0);
        let merged = merged.flat_map(|(_, content)| object_names_in(content.bytes()));
        self.refs.values().chain(&self.head.commit).map(String::as_str).chain(stashed).chain(merged)
    }
}

/// The branches that the repository's other work trees are on, or are rebasing.
fn branches_of_other_work_trees(git: &Git, own: &Head) -> Result<BTreeSet<String>> {
    let common = git.common_folder();
    let Ok(linked) = fs::read_dir(common.join("worktrees")) else { return Ok(BTreeSet::new()) };
    let listing = git.read(&["worktree", "list", "--porcelain"]).output()?;
    let branches = listing.lines().filter_map(|line| line.strip_prefix(b"branch "));
    let mut branches: Vec<String> = branches.map(|name| name.to_str_lossy().into_owned()).collect();
    if let Some(own) = branches.iter().position(|branch| Some(branch) == own.branch.as_ref()) {
        branches.remove(own);
    }
    let own_folder = git.folder().canonicalize()?;
    for folder in linked.flatten().map(|entry| entry.path()).chain([common]).filter(|folder| *folder != own_folder) {
        let rebased =
            ["rebase-merge/head-name", "rebase-apply/head-name"].map(|name| fs::read_to_string(folder.join(name)));
        branches.extend(rebased.into_iter().flatten().map(|name| name.trim().to_owned()));
    }
    Ok(branches.into_iter().collect())
}

/// The names of the files and folders at the top of a git folder that hold state files.
pub fn state_file_names() -> impl Iterator<Item = &'static str> {
    OPERATION_FILES.iter().map(|(name, _)| *name).chain(HELPER_FILES)
}

pub fn is_state_file(path: &Path) -> bool {
    state_file_names().any(|name| path.starts_with(name))
}

/// Reads regular files only, and follows no link.
pub fn read_state_files(git_folder: &Path) -> Result<StateFiles> {
    let mut files = StateFiles::new();
    let mut pending: Vec<PathBuf> = state_file_names().map(PathBuf::from).collect();
    while let Some(path) = pending.pop() {
        let place = git_folder.join(&path);
        let Ok(found) = fs::symlink_metadata(&place) else { continue };
        // Git nests these two deep at most.
        if found.is_dir() && path.iter().count() < 3 {
            pending
                .extend(fs::read_dir(&place).into_iter().flatten().flatten().map(|entry| path.join(entry.file_name())));
        } else if found.is_file()
            && let Some(version) = Version::read(&place).with_context(|| format!("cannot read {}", place.display()))?
        {
            files.insert(RelPath::new(path)?, version.content);
        }
    }
    Ok(files)
}

/// Reads what `git ls-files -z` prints with `--stage` or `--unmerged`.
pub fn parse_index_entries(listing: &[u8]) -> BTreeMap<RelPath, Vec<IndexEntry>> {
    let mut entries: BTreeMap<RelPath, Vec<IndexEntry>> = BTreeMap::new();
    for (path, [mode, object, stage]) in super::objects::rows(listing) {
        entries.entry(path).or_default().push(IndexEntry { stage: stage.parse().unwrap_or_default(), mode, object });
    }
    entries
}

/// A ref's log as git writes it to a file, oldest line first.
pub fn read_log(git: &Git, reference: &str) -> Result<Vec<String>> {
    if !git.has_reftable() {
        let folder = if reference == "HEAD" { git.folder() } else { git.common_folder() };
        return match fs::read(folder.join("logs").join(reference)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            log => Ok(log?.to_str_lossy().lines().map(str::to_owned).collect()),
        };
    }
    let format = "--format=%H %gD %gn <%ge>%x09%gs";
    let walk =
        ["log", "--walk-reflogs", "--ignore-missing", "--no-show-signature", "--date=unix", format, reference, "--"];
    let mut lines = Vec::new();
    let mut earlier = None;
    for entry in git.read(&walk).text()?.lines().rev() {
        let (fields, message) = entry.split_once('\t').unwrap_or((entry, ""));
        let [object, selector, person] = fields.splitn(3, ' ').collect::<Vec<_>>()[..] else { continue };
        let seconds = selector.rsplit('{').next().unwrap_or_default().trim_end_matches('}');
        let old = earlier.replace(object.to_owned()).unwrap_or_else(|| "0".repeat(object.len()));
        lines.push(format!("{old} {object} {person} {seconds} +0000\t{message}"));
    }
    Ok(lines)
}

/// The object that a ref moved to, in a line of its log.
pub fn logged_object(line: &str) -> Option<&str> {
    line.split(' ').nth(1).filter(|word| is_object_name(word))
}

pub fn is_object_name(word: &str) -> bool {
    matches!(word.len(), 40 | 64) && word.bytes().all(|digit| digit.is_ascii_hexdigit())
}

pub fn object_names_in(text: &[u8]) -> impl Iterator<Item = &str> {
    text.split(u8::is_ascii_whitespace).filter_map(|word| word.to_str().ok()).filter(|word| is_object_name(word))
}

/// A ref's name as people say it: `main` for `refs/heads/main`.
pub fn short_name(reference: &str) -> &str {
    let prefixes = ["refs/heads/", "refs/tags/", "refs/remotes/"];
    prefixes.iter().find_map(|prefix| reference.strip_prefix(prefix)).unwrap_or(reference)
}
