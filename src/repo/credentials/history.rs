//! Reads the secrets that credential files held in any commit, on a thread of its own.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bstr::ByteSlice;
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};

use super::file::secrets_in;
use crate::policy::{Format, credential_file_patterns, is_template, looks_random};
use crate::repo::git::Git;
use crate::repo::git::objects::{self, Entry};
use crate::repo::{Hash, MAX_FILE_BYTES, write_atomically};

/// These bound what git prints at a time.
const COMMITS_PER_CALL: usize = 5_000;
const BLOBS_PER_CALL: usize = 50;
/// After this many failed calls, git is taken to be unable to list any commit.
const MAX_FAILURES: usize = 64;
/// A search that takes longer is saved for the next process.
const WORTH_SAVING: Duration = Duration::from_millis(300);

type Secrets = BTreeSet<Vec<u8>>;

#[derive(Default)]
pub(super) struct History {
    secrets: Secrets,
    /// What to tell the user, if the last search left something out.
    failure: Option<String>,
    /// What has been searched, by work tree. The thread has these while it runs.
    searches: BTreeMap<PathBuf, Search>,
    running: Option<Arc<RunningSearch>>,
}

/// The search on its thread. Callers wait on this without holding any other lock.
pub(super) struct RunningSearch {
    started: Instant,
    outcome: Mutex<Option<Outcome>>,
    finished: Condvar,
}

impl RunningSearch {
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Returns when the search ends, or after `limit`.
    pub fn wait(&self, limit: Duration) {
        self.finished.wait_while_for(&mut self.outcome.lock(), |outcome| outcome.is_none(), limit);
    }

    fn finish(&self, outcome: Outcome) {
        *self.outcome.lock() = Some(outcome);
        self.finished.notify_all();
    }
}

#[derive(Default)]
struct Outcome {
    secrets: Secrets,
    failure: Option<String>,
    searches: BTreeMap<PathBuf, Search>,
}

impl Outcome {
    fn not_searched() -> Self {
        let failure = "The history could not be searched, so a secret in an old commit may reach the model.";
        Self { failure: Some(failure.to_owned()), ..Self::default() }
    }
}

/// The progress in one repository. It is saved, so it holds no secret, only where to find them.
#[derive(Default, Serialize, Deserialize)]
struct Search {
    /// The commits whose ancestors have all been searched.
    tips: BTreeSet<String>,
    /// A file name for each blob's id.
    blobs: BTreeMap<String, String>,
    #[serde(skip)]
    read: BTreeSet<String>,
}

impl History {
    /// Searches the commits that are new in each work tree. `saved` is a folder for long searches' results.
    pub fn start(&mut self, repositories: Vec<(PathBuf, Arc<Git>)>, saved: PathBuf) {
        let running =
            Arc::new(RunningSearch { started: Instant::now(), outcome: Mutex::new(None), finished: Condvar::new() });
        self.running = Some(running.clone());
        let searches = std::mem::take(&mut self.searches);
        let for_thread = running.clone();
        let thread = std::thread::Builder::new().name("history search".to_owned()).spawn(move || {
            // A panic must not leave git commands waiting for good.
            let outcome = catch_unwind(AssertUnwindSafe(|| search_all(&repositories, searches, &saved)));
            for_thread.finish(outcome.unwrap_or_else(|_| Outcome::not_searched()));
        });
        if thread.is_err() {
            running.finish(Outcome::not_searched());
        }
    }

    pub fn running(&self) -> Option<Arc<RunningSearch>> {
        self.running.clone()
    }

    /// Takes the results of a search that has finished. Returns whether they hold a new secret.
    pub fn collect(&mut self) -> bool {
        let finished = self.running.as_ref().and_then(|running| running.outcome.lock().take());
        let Some(outcome) = finished else { return false };
        let known = self.secrets.len();
        self.secrets.extend(outcome.secrets);
        self.searches = outcome.searches;
        self.failure = outcome.failure;
        self.running = None;
        self.secrets.len() > known
    }

    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }
}

fn search_all(repositories: &[(PathBuf, Arc<Git>)], searches: BTreeMap<PathBuf, Search>, saved: &Path) -> Outcome {
    let mut outcome = Outcome { searches, ..Outcome::default() };
    for (work_tree, git) in repositories {
        let file = saved.join(saved_name(work_tree));
        let load = || serde_json::from_slice(&fs::read(&file).unwrap_or_default()).unwrap_or_default();
        let search = outcome.searches.entry(work_tree.clone()).or_insert_with(load);
        let began = Instant::now();
        let listed = search.list_blobs(git);
        if listed.is_ok()
            && began.elapsed() > WORTH_SAVING
            && let Err(error) = write_atomically(&file, &serde_json::to_vec(search).unwrap_or_default())
        {
            tracing::warn!("cannot save the search of the history to {}: {error}", file.display());
        }
        let read = search.read_blobs(git, &mut outcome.secrets);
        // A fixture's `.git` may be no repository at all, and then no command can print from it.
        let is_repository = || work_tree.as_os_str().is_empty() || git.read(&["count-objects"]).text().is_ok();
        if let Err(error) = listed.and(read)
            && is_repository()
        {
            outcome.failure = Some(format!(
                "Git cannot read all of the history of {}, so a secret in an old commit may reach the model. \
                 Run `git fsck` there. ({error:#})",
                git.root().display()
            ));
        }
    }
    outcome
}

/// The name depends on the patterns, so that a search for other file names is not taken for this one.
fn saved_name(work_tree: &Path) -> String {
    let patterns = credential_file_patterns().map(|pattern| pattern.as_bytes().to_vec());
    format!("{}.json", Hash::of_parts(patterns.chain([work_tree.as_os_str().as_bytes().to_vec()])).short())
}

/// Every commit in the repository's store, one a line, whether or not a ref leads to it.
fn stored_commits(git: &Git) -> Result<String> {
    let objects = git.read(&["cat-file", "--batch-all-objects", "--batch-check"]).text()?;
    Ok(objects.lines().filter_map(|line| line.split_once(" commit ")).flat_map(|(id, _)| [id, "\n"]).collect())
}

impl Search {
    /// Finds the blobs of credential files in new commits. Where git fails, the commits are halved and tried again, so
    /// that all but the damaged ones are listed.
    fn list_blobs(&mut self, git: &Git) -> Result<()> {
        // A damaged commit or ref stops the walk, but git can still show the commits around it.
        let (tips, commits) =
            self.new_commits(git).or_else(|_| stored_commits(git).map(|commits| (self.tips.clone(), commits)))?;
        let commits: Vec<&str> = commits.lines().collect();
        let mut pending = commits.chunks(COMMITS_PER_CALL).collect::<Vec<_>>();
        let mut failures = Vec::new();
        while let Some(some) = pending.pop().filter(|_| failures.len() < MAX_FAILURES) {
            if let Err(error) = self.list_blobs_in(git, some) {
                failures.push(error);
                if some.len() > 1 {
                    pending.extend(some.chunks(some.len().div_ceil(2)));
                }
            }
        }
        if let Some(error) = failures.pop() {
            return Err(error);
        }
        self.tips = tips;
        Ok(())
    }

    /// The commits that are not searched yet, one a line, and what `tips` will be once they are.
    fn new_commits(&self, git: &Git) -> Result<(BTreeSet<String>, String)> {
        let searched: String = self.tips.iter().map(|tip| format!("^{tip}\n")).collect();
        let list = git.read(&["rev-list", "--ignore-missing", "--all", "--reflog", "--parents", "--stdin"]);
        let listing = list.with_input(searched).text()?;
        let mut commits = String::new();
        let mut parents = HashSet::new();
        for line in listing.lines() {
            let mut ids = line.split(' ');
            commits.extend([ids.next().unwrap_or_default(), "\n"]);
            parents.extend(ids);
        }
        let all = self.tips.iter().map(String::as_str).chain(commits.lines());
        let tips = all.filter(|commit| !parents.contains(commit)).map(str::to_owned).collect();
        Ok((tips, commits))
    }

    fn list_blobs_in(&mut self, git: &Git, commits: &[&str]) -> Result<()> {
        let list = git.read(&["rev-list", "--objects", "--no-walk=unsorted", "--missing=allow-any", "--stdin"]);
        let objects = list.with_input(format!("{}\n", commits.join("\n")).into_bytes()).output()?;
        for (id, path) in objects.lines().filter_map(|line| line.split_once_str(" ")) {
            let path = Path::new(OsStr::from_bytes(path));
            let has_text_secrets = Format::of_file_or_template(path).is_some_and(|format| format != Format::KeyStore);
            if let Some(name) = path.file_name().filter(|_| has_text_secrets) {
                self.blobs.insert(id.to_str_lossy().into_owned(), name.to_string_lossy().into_owned());
            }
        }
        Ok(())
    }

    fn read_blobs(&mut self, git: &Git, secrets: &mut Secrets) -> Result<()> {
        let unread: String =
            self.blobs.keys().filter(|id| !self.read.contains(*id)).map(|id| format!("{id}\n")).collect();
        if unread.is_empty() {
            return Ok(());
        }
        let facts = git.read(&["cat-file", "--batch-check"]).with_input(unread.into_bytes()).text()?;
        // A folder can have such a name too, and a partial clone lacks old blobs.
        let blobs = facts.lines().filter_map(|line| line.split_once(" blob "));
        let small = blobs.filter(|(_, size)| size.parse().is_ok_and(|size: u64| size <= MAX_FILE_BYTES));
        let ids: Vec<Entry> = small.map(|(id, _)| Entry { mode: "100644".to_owned(), object: id.to_owned() }).collect();
        for some in ids.chunks(BLOBS_PER_CALL) {
            for (id, bytes) in objects::read_blobs(git, some.iter())? {
                let name = Path::new(self.blobs.get(&id).map_or("", String::as_str));
                let found = Format::of_file_or_template(name).map(|format| secrets_in(format, &bytes));
                // A template is mostly examples, but people do commit a real key in one.
                secrets.extend(found.into_iter().flatten().filter(|secret| !is_template(name) || looks_random(secret)));
                self.read.insert(id);
            }
        }
        Ok(())
    }
}
