//! The versions of git's own files that a confined command sees.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::credentials::holds_credential;
use super::folder::{self, Stamp};
use crate::repo::RelPath;
use crate::repo::git::Git;

pub(super) struct GitMasks {
    folder: PathBuf,
    /// The index and the hidden paths that the masked index was made from.
    made_from: Option<(Option<Stamp>, Vec<RelPath>)>,
}

impl GitMasks {
    pub fn new(stage: &Path) -> Self {
        Self { folder: stage.join("masks"), made_from: None }
    }

    /// The files of git's that need a stand-in, each with its stand-in.
    pub fn prepare(&mut self, git: &Git, hidden: &[RelPath]) -> io::Result<Vec<(PathBuf, PathBuf)>> {
        let mut masks = Vec::new();
        let config = git.common_folder().join("config");
        let text = fs::read(&config).unwrap_or_default();
        if holds_credential(&text) {
            let harmless = text.split_inclusive(|byte| *byte == b'\n').filter(|line| !holds_credential(line));
            fs::create_dir_all(&self.folder)?;
            fs::write(self.folder.join("config"), harmless.collect::<Vec<_>>().concat())?;
            masks.push((config, self.folder.join("config")));
        }
        if hidden.iter().any(|path| git.tracked().has_file(path) || git.tracked().has_file_in(path)) {
            let (index, masked) = (git.folder().join("index").canonicalize()?, self.folder.join("index"));
            let source = Some((Stamp::at(&index), hidden.to_vec()));
            if self.made_from != source {
                fs::create_dir_all(&self.folder)?;
                fs::copy(&index, &masked)?;
                overlook(&masked, hidden).map_err(io::Error::other)?;
                // Git distrusts entries that are as new as the index, and must go on doing so.
                folder::set_modified(&masked, fs::metadata(&index)?.modified()?)?;
                self.made_from = source;
            }
            masks.push((index, masked));
        }
        Ok(masks)
    }
}

/// Has git take the hidden files as unchanged, so that they are in no status, diff or stash.
fn overlook(index: &Path, hidden: &[RelPath]) -> Result<(), git2::Error> {
    let mut index = git2::Index::open(index)?;
    let is_hidden = |entry: &git2::IndexEntry| {
        hidden.iter().any(|path| matches!(entry.path.strip_prefix(path.as_bytes()), Some([] | [b'/', ..])))
    };
    for mut entry in index.iter().filter(is_hidden).collect::<Vec<_>>() {
        entry.flags |= git2::IndexEntryFlag::EXTENDED.bits();
        entry.flags_extended |= git2::IndexEntryExtendedFlag::SKIP_WORKTREE.bits();
        index.add(&entry)?;
    }
    index.write()
}
