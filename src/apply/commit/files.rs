//! Stores files as `git add` would, line endings and filters included, without touching the user's tree.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::script::{Script, quote};
use crate::policy::has_stand_in_in_any_encoding;
use crate::repo::git::objects::{self, Edits, Entries};
use crate::repo::git::{BlockedFilters, Git, GitCommand, attributes, path_list};
use crate::repo::{Layer, Mode, RelPath, Version};

/// Where a filter runs that may be code of the project.
#[derive(Clone, Copy)]
pub enum Filters<'a> {
    OnHost,
    /// The function runs a script there, and returns its stdout.
    OnStage(&'a dyn Fn(&Script) -> Result<Vec<u8>>),
}

/// Some files in a temporary folder. Their neighbours are there as links, since a filter may be a script of the project.
pub(super) struct ScratchTree<'a> {
    git: &'a Git,
    files: Layer,
    folder: TempDir,
}

impl<'a> ScratchTree<'a> {
    pub fn new(git: &'a Git, files: Layer) -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
        let tree = Self { git, files, folder };
        tree.lay_out().context("cannot write temporary files for the commit; free some space")?;
        Ok(tree)
    }

    fn top(&self) -> PathBuf {
        self.folder.path().join("tree")
    }

    fn present(&self) -> impl Iterator<Item = (&RelPath, &Version)> {
        self.files.iter().filter_map(|(path, version)| Some((path, version.as_ref()?)))
    }

    fn lay_out(&self) -> Result<()> {
        let top = self.top();
        let folders: BTreeSet<&Path> =
            self.present().flat_map(|(path, _)| path.folders()).chain([Path::new("")]).collect();
        for folder in &folders {
            fs::create_dir(top.join(folder))?;
            for entry in fs::read_dir(self.git.root().join(folder)).into_iter().flatten().flatten() {
                let name = entry.file_name();
                let path = folder.join(entry.file_name());
                if folders.contains(&*path) || self.files.contains_key(&*path) || name == ".git" {
                    continue;
                }
                // Git does not follow a link to these files.
                if (name == ".gitattributes" || name == ".gitignore") && entry.file_type()?.is_file() {
                    fs::copy(entry.path(), top.join(path))?;
                } else {
                    symlink(entry.path(), top.join(path))?;
                }
            }
        }
        for (path, version) in self.present() {
            version.create(&top.join(path))?;
        }
        Ok(())
    }

    fn command(&self, arguments: &[&str]) -> GitCommand {
        let command = self.git.command(arguments).in_tree(&self.git.folder(), &self.top());
        objects::with_scratch_index(command, &self.folder.path().join("index"))
    }

    /// Takes out the files that git ignores and does not track, and returns their paths.
    pub fn remove_ignored(&mut self, is_tracked: impl Fn(&RelPath) -> bool) -> Result<BTreeSet<RelPath>> {
        // Without `./`, git would read a name that starts with a colon as an instruction.
        let untracked = self.present().filter(|(path, _)| !is_tracked(path)).map(|(path, _)| Path::new(".").join(path));
        let names = path_list(untracked);
        if names.is_empty() {
            return Ok(BTreeSet::new());
        }
        let listing = self.command(&["check-ignore", "--no-index", "-z", "--stdin"]).with_input(names).answer()?;
        let ignored: BTreeSet<RelPath> =
            listing.unwrap_or_default().split_str("\0").flat_map(RelPath::from_bytes).collect();
        self.files.retain(|path, _| !ignored.contains(path));
        Ok(ignored)
    }

    /// A stand-in is what commands see in place of a secret. In a commit it would pass for the real value.
    pub fn refuse_stand_ins(&self) -> Result<()> {
        let with_stand_ins = self.present().filter(|(_, file)| has_stand_in_in_any_encoding(file.bytes()));
        let paths: Vec<&RelPath> = with_stand_ins.map(|(path, _)| path).collect();
        if paths.is_empty() {
            return Ok(());
        }
        for (path, committed) in paths.iter().zip(self.git.committed(paths.iter().copied())?) {
            ensure!(
                committed.is_some_and(|bytes| has_stand_in_in_any_encoding(&bytes)),
                "{path} holds a stand-in for a secret; take that line out, or apply without committing"
            );
        }
        Ok(())
    }

    /// Stores the files as git objects, and returns their entries.
    pub fn store(&self, head: &Entries, filters: Filters<'_>, cancel: &CancellationToken) -> Result<Entries> {
        let paths = || self.present().map(|(path, _)| path);
        if paths().next().is_none() {
            return Ok(Entries::new());
        }
        // Git looks at what a path held before to decide on its endings and, on some systems, its mode.
        let known: Edits = paths().filter_map(|path| Some((path.clone(), Some(head.get(path)?.clone())))).collect();
        if !known.is_empty() {
            let input = objects::index_info(self.git, &known)?;
            self.command(&["update-index", "-z", "--index-info"]).with_input(input).output()?;
        }
        let barred = match filters {
            Filters::OnHost => BlockedFilters::default(),
            Filters::OnStage(_) => BlockedFilters::of_project(self.git, &self.top())?,
        };
        let add = barred.turn_off(self.command(&["update-index", "--add", "--replace", "-z", "--stdin"]));
        add.with_input(path_list(paths())).cancel_on(cancel).output()?;
        let mut stored = objects::parse_index(&self.command(&["ls-files", "--stage", "-z"]).output()?)?;
        if let Filters::OnStage(run) = filters
            && !barred.is_empty()
        {
            let filtered = attributes(self.command(&["check-attr", "-z", "--stdin", "filter"]), paths())?;
            for (path, filter) in filtered.iter().filter(|(_, filter)| barred.contains(filter)) {
                let version = self.files.get(path).and_then(Option::as_ref).filter(|file| file.mode != Mode::Link);
                let (Some(version), Some(entry)) = (version, stored.get_mut(path)) else { continue };
                let cleaned = Version::new(Mode::PLAIN, run(&clean_script(path, filter, version)?)?);
                entry.object = objects::store_exact(self.git, [&cleaned])?.pop().context("git stored nothing")?.object;
            }
        }
        let take = |path| stored.remove_entry(path).with_context(|| format!("git refuses the name {path}; rename it"));
        paths().map(take).collect()
    }
}

/// Stores `files` as git objects, and returns their entries.
pub fn store_files(git: &Git, files: Layer, filters: Filters<'_>, cancel: &CancellationToken) -> Result<Entries> {
    let head = git.entries_in_head(&Vec::from_iter(files.keys()))?;
    let tree = ScratchTree::new(git, files)?;
    tree.refuse_stand_ins()?;
    tree.store(&head, filters, cancel)
}

/// A script that prints what git would store of `version`. A filter that cannot run is a failure.
fn clean_script(path: &RelPath, filter: &str, version: &Version) -> Result<Script> {
    let required = quote(Path::new(&format!("filter.{filter}.required=true")))?;
    let store = format!("git -c {required} hash-object -w --stdin --path {}", quote(path)?);
    Ok(Script {
        name: format!("{filter} filter"),
        text: format!("set -e\nobject=$({store})\ngit cat-file blob \"$object\""),
        input: version.bytes().to_vec(),
        source: String::new(),
        readable: Vec::new(),
    })
}
