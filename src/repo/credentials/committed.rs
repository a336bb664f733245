//! The credential files in HEAD. What is committed is source, so its values are not secrets.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::file::secrets_in;
use super::scan::ScanResult;
use crate::policy::{Format, Literals, is_credential_file};
use crate::repo::git::Git;
use crate::repo::{Hash, Kind, Layer, Project, RelPath, Stamp};

/// A commit, a checkout, a stash or a fetch changes one of these in git's folder.
const SIGNS_OF_CHANGE: [&str; 5] = ["index", "HEAD", "logs/HEAD", "FETCH_HEAD", "reftable/tables.list"];
/// Past these limits source is not searched for a value, which then stays redacted.
const FILES_SEARCHED: usize = 10_000;
const LARGEST_SEARCHED: u64 = 256 << 10;

/// The credential files and templates in each repository's HEAD.
#[derive(Default)]
pub(super) struct Committed {
    /// By work tree, relative to the project's root.
    repositories: BTreeMap<PathBuf, Arc<Git>>,
    /// The `SIGNS_OF_CHANGE` of each repository, and the files, when HEAD was last read.
    stamps: Vec<Option<Stamp>>,
    files: Vec<(RelPath, Format)>,
    contents: HashSet<Hash>,
    values: HashSet<Vec<u8>>,
}

impl Committed {
    /// Reads HEAD again if a repository or the list of `files` has changed. Returns whether it did.
    pub fn update(&mut self, project: &Project, found: &ScanResult, files: Vec<(RelPath, Format)>) -> bool {
        self.repositories.retain(|work_tree, _| found.repositories.contains(work_tree));
        let mut stamps = Vec::new();
        for work_tree in &found.repositories {
            let open = || Arc::new(Git::new(&project.root.join(work_tree)));
            let folder = self.repositories.entry(work_tree.clone()).or_insert_with(open).folder();
            stamps.extend(SIGNS_OF_CHANGE.map(|name| Stamp::of(&folder.join(name))));
        }
        if stamps == self.stamps && files == self.files {
            return false;
        }
        self.contents.clear();
        self.values.clear();
        let mut by_repository: BTreeMap<&Path, Vec<(RelPath, Format)>> = BTreeMap::new();
        for (path, format) in &files {
            if let Some(work_tree) = path.ancestors().find(|folder| self.repositories.contains_key(*folder))
                && let Some(inside) = path.strip_prefix(work_tree).ok().and_then(|inside| RelPath::new(inside).ok())
            {
                by_repository.entry(work_tree).or_default().push((inside, *format));
            }
        }
        for (work_tree, files) in by_repository {
            let committed = self.repositories[work_tree].committed(files.iter().map(|(path, _)| path));
            let committed = committed.unwrap_or_else(|error| {
                tracing::warn!("no credential file counts as committed, so every secret gets a stand-in: {error:#}");
                Vec::new()
            });
            for ((_, format), bytes) in files.iter().zip(committed) {
                let Some(bytes) = bytes else { continue };
                self.values.extend(secrets_in(*format, &bytes));
                self.contents.insert(Hash::of(bytes));
            }
        }
        self.stamps = stamps;
        self.files = files;
        true
    }

    pub fn has_content(&self, content: Hash) -> bool {
        self.contents.contains(&content)
    }

    pub fn has_value(&self, value: &[u8]) -> bool {
        self.values.contains(value)
    }

    pub fn repositories(&self) -> Vec<(PathBuf, Arc<Git>)> {
        self.repositories.iter().map(|(work_tree, git)| (work_tree.clone(), git.clone())).collect()
    }
}

/// Those of `values` that a tracked file holds, other than a credential file or one that `is_left_out`.
pub(super) fn found_in_source(
    project: &Project,
    values: &BTreeSet<Vec<u8>>,
    is_left_out: &dyn Fn(&RelPath) -> bool,
) -> BTreeSet<Vec<u8>> {
    let mut found = BTreeSet::new();
    let Some(git) = project.git.as_ref().filter(|_| !values.is_empty()) else { return found };
    let tracked = git.tracked();
    let literals = Literals::new(values.iter().map(Vec::as_slice));
    let mut searched = 0;
    project.view(&Layer::new()).walk(Path::new(""), &mut |path, kind| {
        let place = project.root.join(path);
        if kind == Kind::File
            && tracked.has_file(path)
            && !is_credential_file(path)
            && !is_left_out(path)
            && Stamp::of(&place).is_some_and(|file| file.size <= LARGEST_SEARCHED)
        {
            let text = fs::read(place).unwrap_or_default();
            let matches = literals.find(&text).into_iter().map(|span| &text[span]);
            found.extend(matches.filter(|value| values.contains(*value)).map(<[u8]>::to_vec));
            searched += 1;
        }
        if searched == FILES_SEARCHED || found.len() == values.len() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    found
}
