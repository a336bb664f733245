//! Works out what a commit holds, and makes it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::files::{Filters, ScratchTree};
use super::pending::{Head, IndexChange, NewCommit, PendingCommit, RefHook};
use super::{CommitMessage, CommitRecord, Conclusion, Hook, Hooks, index};
use crate::apply::RepoChange;
use crate::apply::transaction::ApplyLock;
use crate::draft::{Write, merge};
use crate::error::{ErrorCode, Failure};
use crate::repo::git::Git;
use crate::repo::git::objects::{self, Edits, Entries, Entry};
use crate::repo::{Layer, Project, RelPath};

/// How long to go on trying while other commits arrive, or another git holds the index.
const RETRY_FOR: Duration = Duration::from_secs(5);
const RETRY_EVERY: Duration = Duration::from_millis(10);

/// What to do about the user's uncommitted work in a file to commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Uncommitted {
    /// Leave their lines out. An overlap is an error.
    LeaveOut,
    /// Any such work is an error.
    Refuse,
    /// Commit those files whole.
    Include,
}

#[derive(Debug, thiserror::Error)]
pub enum CommitError {
    #[error("your uncommitted work in {} is in the way; commit it first, include it, or apply only", name_paths(.0))]
    Uncommitted(Vec<RelPath>),
    #[error("git ignores {}, so there is nothing to commit; apply without committing", name_paths(.0))]
    Ignored(Vec<RelPath>),
    #[error(transparent)]
    Other(#[from] anyhow::Error),
}

impl CommitError {
    /// Unlike `into`, this keeps the code of an underlying failure.
    pub fn into_cause(self) -> anyhow::Error {
        match self {
            Self::Other(error) => error,
            refusal => Failure::new(ErrorCode::GitCommitFailed, refusal.to_string()).into(),
        }
    }
}

pub fn name_paths(paths: &[RelPath]) -> String {
    const MAX_NAMED: usize = 5;
    let named = paths.iter().take(MAX_NAMED).map(RelPath::to_string).collect::<Vec<_>>().join(", ");
    if paths.len() > MAX_NAMED { format!("{named} and {} more", paths.len() - MAX_NAMED) } else { named }
}

/// A commit, or a series, whose contents are settled and stored. Dropping it leaves only unreferenced objects.
#[derive(Debug)]
pub struct CommitPlan {
    git: Arc<Git>,
    /// Stops the user's own programs: filters, hooks and the signer.
    cancel: CancellationToken,
    branch: Option<String>,
    parent: Option<String>,
    /// The files of `parent`, and of the user's index, when the plan was made.
    head: Entries,
    staged: Entries,
    /// From HEAD to the last commit.
    to_commit: Edits,
    /// From the user's index to what it will be.
    to_stage: Edits,
    /// For each commit of a series but the last, what it changes in the one before.
    earlier: Vec<Edits>,
    ignored: Vec<RelPath>,
    /// The commits, if they have been made ahead on `parent`, and their record.
    prepared: Option<(Vec<NewCommit>, CommitRecord)>,
    conclusion: Option<Conclusion>,
}

/// Works out the commit of `accepted`. Call it before the apply, so that a refusal leaves nothing written.
pub fn plan_commit(
    project: &Project,
    accepted: &[Write],
    uncommitted: Uncommitted,
    filters: Filters<'_>,
    cancel: &CancellationToken,
) -> Result<CommitPlan, CommitError> {
    let git = repository(project)?;
    check_no_operation(&git)?;
    let start = Start { staged: objects::list_index(&git)?, conflicted: BTreeSet::new(), conclusion: None };
    plan_from(git, start, accepted, uncommitted, filters, cancel)
}

/// As `plan_commit`, for the commit that concludes an operation. It holds the user's index and the accepted lines.
///
/// `resolution` is what the apply does to the index.
pub fn plan_conclusion(
    project: &Project,
    (conclusion, resolution): (&Conclusion, Option<&RepoChange>),
    accepted: &[Write],
    uncommitted: Uncommitted,
    filters: Filters<'_>,
    cancel: &CancellationToken,
) -> Result<CommitPlan, CommitError> {
    let git = repository(project)?;
    let (staged, conflicted) = conclusion.index(&git, accepted, resolution)?;
    plan_from(
        git,
        Start { staged, conflicted, conclusion: Some(conclusion.clone()) },
        accepted,
        uncommitted,
        filters,
        cancel,
    )
}

fn repository(project: &Project) -> Result<Arc<Git>> {
    project.git.clone().context("this is no git repository; run `git init`, or apply without committing")
}

/// The user's index before a commit.
struct Start {
    staged: Entries,
    /// These are not in `staged`. The accepted files take their places whole.
    conflicted: BTreeSet<RelPath>,
    conclusion: Option<Conclusion>,
}

fn plan_from(
    git: Arc<Git>,
    Start { mut staged, conflicted, conclusion }: Start,
    accepted: &[Write],
    uncommitted: Uncommitted,
    filters: Filters<'_>,
    cancel: &CancellationToken,
) -> Result<CommitPlan, CommitError> {
    check_identity(&git)?;
    let branch = git.head_ref()?;
    let parent = git.head_commit()?;
    let head = objects::list_commit(&git, parent.as_deref())?;
    let is_tracked = |path: &RelPath| head.contains_key(path) || staged.contains_key(path) || conflicted.contains(path);
    refuse_submodule_files(accepted, &head, &staged)?;

    // Git has nothing to record when a file goes that it never knew.
    let mut writes: Vec<&Write> =
        accepted.iter().filter(|write| write.new.is_some() || is_tracked(&write.path)).collect();
    let mut new_files =
        ScratchTree::new(&git, writes.iter().map(|write| (write.path.clone(), write.new.clone())).collect())?;
    let ignored = new_files.remove_ignored(is_tracked)?;
    new_files.refuse_stand_ins()?;
    writes.retain(|write| !ignored.contains(&write.path));
    let ignored: Vec<RelPath> = ignored.into_iter().collect();
    if writes.is_empty() && !ignored.is_empty() && conclusion.is_none() {
        return Err(CommitError::Ignored(ignored));
    }

    let old_files =
        ScratchTree::new(&git, writes.iter().map(|write| (write.path.clone(), write.old.clone())).collect())?;
    let old = old_files.store(&head, filters, cancel)?;
    let new = new_files.store(&head, filters, cancel)?;
    staged.extend(conflicted.into_iter().filter_map(|path| new.get(&path).map(|entry| (path, entry.clone()))));
    // A conclusion commits all that is staged, so the accepted lines go on top of that.
    let onto = if conclusion.is_some() { &staged } else { &head };
    let paths: BTreeSet<&RelPath> = writes.iter().map(|write| &write.path).collect();
    let (mut to_commit, to_stage) =
        plan_edits(&git, &paths, Sides { old: &old, new: &new, head: onto, staged: &staged }, uncommitted)?;
    if conclusion.is_some() {
        for path in head.keys().chain(staged.keys()).filter(|path| head.get(*path) != staged.get(*path)) {
            to_commit.entry(path.clone()).or_insert_with(|| staged.get(path).cloned());
        }
    }
    let is_merge = conclusion.as_ref().is_some_and(|conclusion| !conclusion.merged().is_empty());
    if !is_merge && to_commit.iter().all(|(path, entry)| entry.as_ref() == head.get(path)) {
        return Err(anyhow!("the accepted lines change nothing in HEAD; apply without committing").into());
    }
    Ok(CommitPlan {
        git,
        cancel: cancel.clone(),
        branch,
        parent,
        head,
        staged,
        to_commit,
        to_stage,
        earlier: Vec::new(),
        ignored,
        prepared: None,
        conclusion,
    })
}

/// Four states of the files, each as git stores it.
#[derive(Clone, Copy)]
struct Sides<'a> {
    /// The user's files before and after the apply.
    old: &'a Entries,
    new: &'a Entries,
    head: &'a Entries,
    staged: &'a Entries,
}

/// What changes in HEAD, and what changes in the user's index.
fn plan_edits(
    git: &Git,
    paths: &BTreeSet<&RelPath>,
    sides: Sides<'_>,
    uncommitted: Uncommitted,
) -> Result<(Edits, Edits), CommitError> {
    let Sides { old, new, head, staged } = sides;
    let mut to_commit: Edits = paths.iter().map(|&path| (path.clone(), new.get(path).cloned())).collect();
    let mut to_stage = to_commit.clone();
    let has_uncommitted_work = |path: &&RelPath| {
        [head, staged].iter().any(|side| side.get(*path) != old.get(*path) && side.get(*path) != new.get(*path))
    };
    let dirty: Vec<&RelPath> = paths.iter().copied().filter(has_uncommitted_work).collect();
    if dirty.is_empty() || uncommitted == Uncommitted::Include {
        return Ok((to_commit, to_stage));
    }
    if uncommitted == Uncommitted::Refuse {
        return Err(CommitError::Uncommitted(dirty.into_iter().cloned().collect()));
    }
    let onto_head = merge_onto(git, &dirty, [old, head, new])?;
    let onto_index = merge_onto(git, &dirty, [old, staged, new])?;
    let overlaps = |path: &&RelPath| !onto_head.contains_key(*path) || !onto_index.contains_key(*path);
    let overlapping: Vec<RelPath> = dirty.into_iter().filter(overlaps).cloned().collect();
    if !overlapping.is_empty() {
        return Err(CommitError::Uncommitted(overlapping));
    }
    to_commit.extend(onto_head);
    to_stage.extend(onto_index);
    Ok((to_commit, to_stage))
}

fn refuse_submodule_files(writes: &[Write], head: &Entries, staged: &Entries) -> Result<()> {
    for Write { path, .. } in writes {
        if path.ancestors().any(|folder| head.get(folder).or(staged.get(folder)).is_some_and(Entry::is_submodule)) {
            bail!("{path} is in a submodule; apply without committing, then commit there");
        }
    }
    Ok(())
}

fn check_no_operation(git: &Git) -> Result<()> {
    let refusal = |operation: &str| anyhow!("a {operation} is in progress; finish it, or apply without committing");
    for (marker, operation) in [("rebase-merge", "rebase"), ("rebase-apply", "rebase"), ("MERGE_HEAD", "merge")] {
        if git.folder().join(marker).exists() {
            return Err(refusal(operation));
        }
    }
    // These two are refs, so a reftable has no file for them. Git prints a name back if there is no such ref.
    let refs = git.read(&["cat-file", "--batch-check=%(objecttype)"]).with_input("CHERRY_PICK_HEAD\nREVERT_HEAD\n");
    match refs.text()?.lines().zip(["cherry-pick", "revert"]).find(|(kind, _)| *kind == "commit") {
        Some((_, operation)) => Err(refusal(operation)),
        None => Ok(()),
    }
}

fn check_identity(git: &Git) -> Result<()> {
    // This fails first if git distrusts the repository, which says nothing about a name.
    git.command(&["rev-parse", "--git-dir"]).output()?;
    for role in ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"] {
        ensure!(
            git.command(&["var", role]).output().is_ok(),
            "git does not know who you are; run `git config user.name NAME` and `git config user.email ADDRESS`"
        );
    }
    Ok(())
}

/// Merges the last of `sides` into the middle one, with the first as their base. A path with an overlap is left out.
fn merge_onto(git: &Git, paths: &[&RelPath], sides: [&Entries; 3]) -> Result<Edits> {
    let blobs = objects::read_blobs(git, paths.iter().flat_map(|&path| sides.map(|side| side.get(path))).flatten())?;
    let mut edits = Edits::new();
    let mut merged_paths = Vec::new();
    let mut versions = Vec::new();
    for &path in paths {
        let [old, target, new] = sides.map(|side| side.get(path).map(|entry| entry.version(&blobs)));
        let merged = merge(old.as_ref(), target.as_ref(), new.as_ref());
        match merged.version {
            _ if !merged.conflicts.is_empty() => {}
            None => {
                edits.insert(path.clone(), None);
            }
            Some(version) => {
                merged_paths.push(path.clone());
                versions.push(version);
            }
        }
    }
    edits.extend(merged_paths.into_iter().zip(objects::store_exact(git, &versions)?.into_iter().map(Some)));
    Ok(edits)
}

impl CommitPlan {
    pub fn git(&self) -> &Arc<Git> {
        &self.git
    }

    /// The accepted files that the commit leaves out, because git ignores them.
    pub fn ignored(&self) -> &[RelPath] {
        &self.ignored
    }

    /// The operation that the commit concludes.
    pub fn conclusion(&self) -> Option<&Conclusion> {
        self.conclusion.as_ref()
    }

    /// For a conclusion: makes the commit, and returns the change that makes it HEAD's. That is an apply of its own.
    pub fn conclude(&self, messages: &[CommitMessage]) -> Result<Option<RepoChange>> {
        let Some(conclusion) = &self.conclusion else { return Ok(None) };
        let commit = self.write_commits(self.parent.as_deref(), messages)?.pop().context("git made no commit")?;
        conclusion.change(&self.git, commit, &self.to_stage).map(Some)
    }

    /// How many commits are planned. Each needs a message.
    pub fn commits(&self) -> usize {
        self.earlier.len() + 1
    }

    /// Puts one more commit before the last, which changes `files` in the commit before it.
    pub fn add_earlier(&mut self, files: Layer, filters: Filters<'_>) -> Result<()> {
        let paths: Vec<RelPath> = files.keys().cloned().collect();
        let mut tree = ScratchTree::new(&self.git, files)?;
        tree.remove_ignored(|path| self.head.contains_key(path) || self.staged.contains_key(path))?;
        tree.refuse_stand_ins()?;
        let stored = tree.store(&self.head, filters, &self.cancel)?;
        self.earlier.push(paths.iter().map(|path| (path.clone(), stored.get(path).cloned())).collect());
        Ok(())
    }

    /// Stages the files, after the apply, in place of a commit.
    pub fn stage(&self) -> Result<()> {
        let edit = self.git.command_with_filters(&["update-index", "-z", "--index-info"])?;
        edit.with_input(objects::index_info(&self.git, &self.to_stage)?).output()?;
        index::refresh(&self.git);
        Ok(())
    }

    /// The name of the last commit's tree.
    pub fn tree(&self) -> Result<String> {
        objects::write_tree(&self.git, self.parent.as_deref(), &self.to_commit)
    }

    /// How the index that a pre-commit hook left differs from the planned commit.
    pub fn staged_by_hook(&self, answer: &[u8]) -> Result<Edits> {
        let index = objects::parse_index(answer)?;
        let planned = |path: &RelPath| self.to_commit.get(path).map_or(self.head.get(path), Option::as_ref);
        let paths = index.keys().chain(self.head.keys()).chain(self.to_commit.keys());
        let changed = paths.filter(|path| index.get(*path) != planned(path));
        Ok(changed.map(|path| (path.clone(), index.get(path).cloned())).collect())
    }

    /// Runs the hooks that come before a commit, unconfined, once the files are written.
    pub fn run_hooks_on_host(
        &mut self,
        hooks: &Hooks,
        messages: &mut [CommitMessage],
        log: &mut dyn FnMut(&[u8]),
    ) -> Result<()> {
        let root = self.git.root().to_owned();
        let nothing = Layer::new();
        if hooks.has_any_before_commit(&nothing) {
            self.prepared = None;
        }
        if hooks.has(Hook::PreCommit, &nothing) {
            let answer = hooks.script(Hook::PreCommit, &self.tree()?, "")?.run_on_host(&root, &self.cancel, log)?;
            for (path, entry) in self.staged_by_hook(&answer)? {
                // The index follows the hook wherever the user has nothing staged.
                if self.staged.get(&path) == self.head.get(&path) {
                    self.to_stage.insert(path.clone(), entry.clone());
                }
                self.to_commit.insert(path, entry);
            }
        }
        for hook in Hook::ON_MESSAGE.into_iter().filter(|hook| hooks.has(*hook, &nothing)) {
            for message in messages.iter_mut() {
                let answer = hooks.script(hook, &self.tree()?, &message.text)?.run_on_host(&root, &self.cancel, log)?;
                message.text = String::from_utf8_lossy(&answer).into_owned();
            }
        }
        Ok(())
    }

    /// Makes the commits ahead of the apply of `unapplied`, so that a crash between the two leaves neither half done.
    pub fn prepare(&mut self, project: &Project, messages: &[CommitMessage], unapplied: &Layer) -> Result<()> {
        // A crash before a conclusion leaves the operation under way, with its conflicts resolved.
        if self.conclusion.is_some() {
            return Ok(());
        }
        let commits = self.write_commits(self.parent.as_deref(), messages)?;
        let record = CommitRecord::create(project, &ApplyLock::take(project, &self.cancel)?)?;
        let head = Head { branch: self.branch.clone(), commit: self.parent.clone() };
        record.write(&PendingCommit::new(project, unapplied, head, commits.clone(), self.index_changes(), None))?;
        self.prepared = Some((commits, record));
        Ok(())
    }

    /// Commits, after the apply, with one of `messages` for each commit. The only hook that may run is `ref_hook`.
    /// Drop the record once the commit is in the journal.
    ///
    /// If another commit has arrived that leaves these files alone, this one goes on top of it.
    pub fn commit(
        &mut self,
        project: &Project,
        lock: &ApplyLock<'_>,
        messages: &[CommitMessage],
        apply: Option<u64>,
        ref_hook: RefHook,
    ) -> Result<(PendingCommit, CommitRecord)> {
        let (mut made, mut record) = match self.prepared.take() {
            Some((commits, record)) => (Some((self.parent.clone(), commits)), record),
            None => (None, CommitRecord::create(project, lock)?),
        };
        let began = Instant::now();
        loop {
            check_no_operation(&self.git)?;
            ensure!(self.git.head_ref()? == self.branch, "the branch was switched meanwhile");
            let parent = self.git.head_commit()?;
            let commits = match made.take() {
                Some((made_on, commits)) if made_on == parent => commits,
                _ => {
                    self.check_files_in(parent.as_deref())?;
                    self.write_commits(parent.as_deref(), messages)?
                }
            };
            made = Some((parent.clone(), commits.clone()));
            let head = Head { branch: self.branch.clone(), commit: parent };
            let pending = PendingCommit::new(project, &Layer::new(), head, commits, self.index_changes(), apply);
            match pending.publish(&self.git, &mut record, ref_hook, &self.cancel)? {
                Ok(()) => return Ok((pending, record)),
                Err(obstacle) if began.elapsed() > RETRY_FOR => bail!("{obstacle}"),
                Err(_) => std::thread::sleep(RETRY_EVERY),
            }
        }
    }

    fn index_changes(&self) -> BTreeMap<RelPath, IndexChange> {
        let change = |(path, after): (&RelPath, &Option<Entry>)| {
            (path.clone(), IndexChange { before: self.staged.get(path).cloned(), after: after.clone() })
        };
        self.to_stage.iter().map(change).collect()
    }

    /// Fails if `parent` has changed a file of this commit since the plan was made.
    fn check_files_in(&self, parent: Option<&str>) -> Result<()> {
        if parent == self.parent.as_deref() {
            return Ok(());
        }
        let now = objects::list_commit(&self.git, parent)?;
        let mut paths = self.earlier.iter().chain([&self.to_commit]).flat_map(Edits::keys);
        match paths.find(|path| now.get(*path) != self.head.get(*path)) {
            Some(path) => bail!("another commit has changed {path} meanwhile"),
            None => Ok(()),
        }
    }

    fn write_commits(&self, parent: Option<&str>, messages: &[CommitMessage]) -> Result<Vec<NewCommit>> {
        let git = &self.git;
        // `git commit-tree` does not read this setting by itself.
        let signs = git.signs_commits()?;
        let tree_of = |commit: &str| git.read(&["rev-parse", &format!("{commit}^{{tree}}")]).text();
        let mut tree = parent.map_or_else(|| git.command(&["mktree"]).text(), tree_of)?;
        let merged = self.conclusion.as_ref().map(Conclusion::merged).unwrap_or_default();
        let mut commits: Vec<NewCommit> = Vec::new();
        for (number, message) in messages.iter().enumerate() {
            let next = match self.earlier.get(number) {
                Some(edits) => objects::write_tree(git, Some(&tree), edits)?,
                None => objects::write_tree(git, parent, &self.to_commit)?,
            };
            if next == tree && merged.is_empty() {
                continue;
            }
            tree = next;
            let text = git.read(&["stripspace"]).with_input(message.text.as_str()).output()?;
            ensure!(!text.is_empty(), "the commit's message is empty");
            let previous = commits.last().map(|commit| commit.id.as_str()).or(parent);
            let mut command = git.command(&["commit-tree", &tree]).args(signs.then_some("-S"));
            command = command.args(previous.iter().chain(&merged).flat_map(|parent| ["-p", *parent]));
            if let Some(author) = &message.author {
                command = command.env("GIT_AUTHOR_NAME", &author.name).env("GIT_AUTHOR_EMAIL", &author.email);
                command = command.env("GIT_AUTHOR_DATE", author.date.as_deref().unwrap_or_default());
            }
            commits.push(NewCommit {
                id: command.with_input(text).cancel_on(&self.cancel).text()?,
                subject: message.subject().to_owned(),
            });
        }
        ensure!(!commits.is_empty(), "a hook has left nothing to commit");
        Ok(commits)
    }
}
