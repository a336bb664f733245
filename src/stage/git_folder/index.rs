//! The task's index: a copy of the user's, with the task's staging laid over it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use bstr::ByteSlice;

use crate::draft::{GitChanges, Moved};
use crate::history::TaskObjects;
use crate::repo::RelPath;
use crate::repo::git::state::{IndexEntry, RepoState, parse_index_entries};
use crate::repo::git::{Git, GitCommand, GitFileStamp, path_list};
use crate::stage::file_ops;

type Edits = BTreeMap<RelPath, Moved<Vec<IndexEntry>>>;

/// What the index in the folder stands for. Git keeps more there, such as each file's time, so it is rewritten only
/// when this changes.
#[derive(Default)]
pub struct Index {
    content: Option<Content>,
    /// The user's index that it was made from. Git replaces the file, so this goes on reading the old one.
    users: Option<File>,
}

#[derive(PartialEq)]
struct Content {
    base: Base,
    edits: Edits,
    intended: BTreeSet<RelPath>,
    hidden: Vec<RelPath>,
}

#[derive(PartialEq)]
enum Base {
    UsersIndex(Option<GitFileStamp>),
    Commit(Option<String>),
}

impl Content {
    fn new(git: &Git, changes: &GitChanges, hidden: &[RelPath]) -> Self {
        let base = match &changes.head {
            Some(head) => Base::Commit(head.new.commit.clone()),
            None => Base::UsersIndex(GitFileStamp::of(&git.folder().join("index"))),
        };
        Self { base, edits: changes.index.clone(), intended: changes.intended.clone(), hidden: hidden.to_vec() }
    }
}

impl Index {
    pub fn is_current(&self, git: &Git, changes: &GitChanges, hidden: &[RelPath]) -> bool {
        self.content.as_ref() == Some(&Content::new(git, changes, hidden))
    }

    pub fn write(objects: &TaskObjects<'_>, folder: &Path, changes: &GitChanges, hidden: &[RelPath]) -> Result<Self> {
        let git = objects.git();
        let content = Content::new(git, changes, hidden);
        let file = folder.join("index");
        file_ops::remove(&file)?;
        let mut users = open_users(git)?;
        if let Some(users) = &mut users {
            io::copy(users, &mut File::create(&file)?)?;
        }
        copy_shared_indexes(git, folder)?;

        let tracked = (!hidden.is_empty()).then(|| git.tracked());
        let hides_tracked =
            tracked.is_some_and(|all| hidden.iter().any(|path| all.has_file(path) || all.has_file_in(path)));
        if changes.head.is_some() || !changes.index.is_empty() || !changes.intended.is_empty() || hides_tracked {
            Editor::new(objects, &file)?.edit(changes, hidden)?;
        }
        // Git distrusts the entries that are as new as the index, and must go on doing so.
        if let Some(users) = &users {
            file_ops::set_modified(&file, users.metadata()?.modified()?)?;
        }
        Ok(Self { content: Some(content), users: users.filter(|_| changes.head.is_none()) })
    }

    /// Sets `left.index` and `left.intended` to what the folder's index holds. The rest of `left` is up to date.
    pub fn read_back(
        &mut self,
        objects: &TaskObjects<'_>,
        folder: &Path,
        users: &RepoState,
        left: &mut GitChanges,
    ) -> Result<()> {
        let Some(Content { base, hidden, .. }) = self.content.take() else { return Ok(()) };
        let file = folder.join("index");
        if !file_ops::is_plain_file(&file) {
            file_ops::remove(&file)?;
        }
        let commit = left.head.as_ref().map_or(&users.head, |head| &head.new).commit.clone();
        let commit = commit.as_deref();
        let staged = Staged::read(objects, &file, commit)?;
        let base = match (&left.head, base) {
            (Some(head), _) => {
                left.index = staged.edits;
                left.intended = staged.intended;
                Some(Base::Commit(head.new.commit.clone()))
            }
            (None, Base::UsersIndex(stamp)) => {
                staged.subtract(objects, self.users.as_mut(), commit, left)?;
                Some(Base::UsersIndex(stamp))
            }
            // The task has come back to where it began, and follows the user again.
            (None, Base::Commit(_)) => {
                left.index.clear();
                left.intended.clear();
                if super::refs::read_state(folder)?.head == users.head {
                    staged.subtract(objects, open_users(objects.git())?.as_mut(), commit, left)?;
                }
                None
            }
        };
        self.content =
            base.map(|base| Content { base, edits: left.index.clone(), intended: left.intended.clone(), hidden });
        Ok(())
    }
}

fn open_users(git: &Git) -> io::Result<Option<File>> {
    match File::open(git.folder().join("index")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}

/// A split index keeps most of its entries in one of these.
fn copy_shared_indexes(git: &Git, folder: &Path) -> io::Result<()> {
    for shared in file_ops::entries(&git.folder()) {
        if let Some(name) = shared.file_name().filter(|name| name.as_bytes().starts_with(b"sharedindex.")) {
            file_ops::remove(&folder.join(name))?;
            fs::copy(&shared, folder.join(name))?;
        }
    }
    Ok(())
}

/// Runs git on one index. The work tree is an empty folder, so git reads no file and runs no filter.
struct Editor<'a> {
    objects: &'a TaskObjects<'a>,
    index: &'a Path,
    tree: tempfile::TempDir,
}

impl<'a> Editor<'a> {
    fn new(objects: &'a TaskObjects<'a>, index: &'a Path) -> Result<Self> {
        Ok(Self { objects, index, tree: tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")? })
    }

    fn git(&self, arguments: &[&str]) -> GitCommand {
        let command = self.objects.read(arguments).in_tree(&self.objects.git().folder(), self.tree.path());
        command.with_index(self.index).setting("core.splitIndex=false")
    }

    fn edit(&self, changes: &GitChanges, hidden: &[RelPath]) -> Result<()> {
        let mut edits = changes.index.clone();
        match &changes.head {
            Some(head) => {
                let commit = head.new.commit.as_deref();
                // `--reset` keeps the times of the entries that stay the same, so git need not read those files again.
                self.git(&["read-tree"])
                    .args(commit.map_or(vec!["--empty"], |commit| vec!["--reset", "-i", commit]))
                    .output()?;
            }
            None if edits.is_empty() => {}
            None => {
                // What the user has staged or committed since is newer than the task's staging.
                let users = parse_index_entries(&self.git(&["ls-files", "--stage", "-z"]).output()?);
                edits.retain(|path, moved| users.get(path).map_or(&[][..], Vec::as_slice) == moved.old);
            }
        }
        self.set_entries(&edits)?;
        self.add_intended(&changes.intended)?;
        if !hidden.is_empty() || changes.head.is_some() {
            self.skip_absent_files(hidden)?;
        }
        Ok(())
    }

    fn set_entries(&self, edits: &Edits) -> Result<()> {
        let mut input = Vec::new();
        for (path, Moved { old, new }) in edits {
            // A line with no mode removes every stage of the path.
            let name_length = old.iter().chain(new).map(|entry| entry.object.len()).next().unwrap_or_default();
            let removal = format!("0 {}\t", "0".repeat(name_length));
            let entries = new.iter().map(|IndexEntry { stage, mode, object }| format!("{mode} {object} {stage}\t"));
            for fields in [removal].into_iter().chain(entries) {
                input.extend([fields.as_bytes(), path.as_bytes(), b"\0"].concat());
            }
        }
        if !input.is_empty() {
            self.git(&["update-index", "-z", "--index-info"]).with_input(input).output()?;
        }
        Ok(())
    }

    fn add_intended(&self, paths: &BTreeSet<RelPath>) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        for path in paths {
            super::write(self.tree.path(), path, "")?;
        }
        let add = self.git(&["add", "--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul"]);
        add.env("GIT_LITERAL_PATHSPECS", "1").with_input(path_list(paths)).output().map(drop)
    }

    /// Has git take as unchanged the files that are hidden, and those that a sparse checkout leaves out. They are then in
    /// no status, diff or stash.
    fn skip_absent_files(&self, hidden: &[RelPath]) -> Result<()> {
        let git = self.objects.git();
        let is_sparse = git.folder().join("info/sparse-checkout").exists()
            && git
                .read(&["config", "--type=bool", "core.sparseCheckout"])
                .answer()?
                .is_some_and(|on| on.trim() == b"true");
        if hidden.is_empty() && !is_sparse {
            return Ok(());
        }
        let listing = self.git(&["ls-files", "-t", "-z"]).output()?;
        // The other tags are for files in conflict, which cannot be marked, and for those that are marked already.
        let files = listing.split_str("\0").filter_map(|row| RelPath::from_bytes(row.strip_prefix(b"H ")?).ok());
        let files: Vec<RelPath> = files.collect();
        let mut included = None;
        if is_sparse {
            // Git has had this since 2.41. Without it, only the user's own marks count.
            included = self.git(&["sparse-checkout", "check-rules", "-z"]).with_input(path_list(&files)).output().ok();
        }
        let included: Option<BTreeSet<&[u8]>> = included.as_ref().map(|listing| listing.split_str("\0").collect());
        let is_absent = |file: &&RelPath| {
            let is_left_out = included.as_ref().is_some_and(|included| !included.contains(file.as_bytes()));
            is_left_out || hidden.iter().any(|path| file.starts_with(path))
        };
        let absent = path_list(files.iter().filter(is_absent));
        self.git(&["update-index", "--skip-worktree", "-z", "--stdin"]).with_input(absent).output().map(drop)
    }
}

/// How an index differs from a commit.
struct Staged {
    /// From the commit's entry to the index's.
    edits: Edits,
    intended: BTreeSet<RelPath>,
}

impl Staged {
    fn read(objects: &TaskObjects<'_>, index: &Path, commit: Option<&str>) -> Result<Self> {
        let tree = objects.tree_or_empty(commit)?;
        let diff = |intended_files: &str| {
            let arguments = ["diff-index", "--cached", "--raw", "-z", "--no-renames", "--ignore-submodules=none"];
            crate::history::parse_raw_diff(
                &objects.read(&arguments).args([intended_files, &tree]).with_index(index).output()?,
            )
        };
        let entries = |entry: Option<crate::repo::git::objects::Entry>| {
            Vec::from_iter(entry.map(|entry| IndexEntry { stage: 0, mode: entry.mode, object: entry.object }))
        };
        let mut differences = diff("--ita-visible-in-index")?;
        let mut intended = BTreeSet::new();
        if differences.values().any(|moved| moved.old.is_none() && moved.new.is_some()) {
            let staged = diff("--ita-invisible-in-index")?;
            intended.extend(differences.into_keys().filter(|path| !staged.contains_key(path)));
            differences = staged;
        }
        // A path in conflict is listed as removed.
        let may_have_conflicts = differences.values().any(|moved| moved.new.is_none());
        let mut edits: Edits = differences
            .into_iter()
            .map(|(path, Moved { old, new })| (path, Moved { old: entries(old), new: entries(new) }))
            .collect();
        if may_have_conflicts {
            let unmerged = objects.read(&["ls-files", "--unmerged", "-z"]).with_index(index).output()?;
            for (path, stages) in parse_index_entries(&unmerged) {
                edits.entry(path).or_default().new = stages;
            }
        }
        Ok(Self { edits, intended })
    }

    /// Sets `changes` to how this index differs from the user's, which has the same commit under it.
    fn subtract(
        self,
        objects: &TaskObjects<'_>,
        users: Option<&mut File>,
        commit: Option<&str>,
        changes: &mut GitChanges,
    ) -> Result<()> {
        let scratch = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
        let copy = scratch.path().join("index");
        if let Some(users) = users {
            users.rewind()?;
            io::copy(users, &mut File::create(&copy)?)?;
        }
        let users = Self::read(objects, &copy, commit)?;
        let mut edits = self.edits;
        for (path, Moved { old: committed, new: staged }) in users.edits {
            edits.entry(path).or_insert(Moved { old: Vec::new(), new: committed }).old = staged;
        }
        edits.retain(|_, moved| moved.old != moved.new);
        changes.index = edits;
        changes.intended = self.intended.difference(&users.intended).cloned().collect();
        Ok(())
    }
}
