//! The files that hold lines which were applied without a person's review.
//!
//! A hook or a filter may run any script of the project. While there is such a file, Galley runs neither unconfined.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access};

use super::Git;
use crate::repo::{Hash, RelPath, Version, write_atomically};

/// Each file, with its content before the first such apply. `None` if that apply created it.
type Record = BTreeMap<RelPath, Option<Hash>>;

pub struct Unreviewed {
    root: PathBuf,
    /// In the git folder, so that it follows the work tree wherever that is moved.
    file: PathBuf,
}

impl Unreviewed {
    pub fn of(git: &Git) -> Self {
        Self { root: git.root().to_owned(), file: git.folder().join("galley-unreviewed.json") }
    }

    /// Call it before the files are written, with what each holds now.
    pub fn add<'a>(&self, files: impl Iterator<Item = (&'a RelPath, Option<&'a Version>)>) -> Result<()> {
        let known = self.read()?;
        let mut record = known.clone();
        for (path, old) in files {
            record.entry(path.clone()).or_insert(old.map(|old| old.content.hash()));
        }
        // Nothing can be committed to a repository that is read-only.
        let is_writable = self.file.parent().is_some_and(|folder| access(folder, AccessFlags::W_OK).is_ok());
        if record != known && is_writable {
            write_atomically(&self.file, &serde_json::to_vec(&record)?)
                .with_context(|| format!("cannot write {}; check its permissions", self.file.display()))?;
        }
        Ok(())
    }

    pub fn paths(&self) -> Result<Vec<RelPath>> {
        Ok(self.remaining()?.collect())
    }

    /// `false` if the record cannot be read.
    pub fn is_empty(&self) -> bool {
        self.remaining().is_ok_and(|mut paths| paths.next().is_none())
    }

    /// Forgets them all, once a person has agreed to run their lines.
    pub fn clear(&self) -> io::Result<()> {
        fs::remove_file(&self.file)
    }

    /// Leaves out the files that are gone, or as they were before, as after an undo.
    fn remaining(&self) -> Result<impl Iterator<Item = RelPath>> {
        let still_differs = |(path, before): &(RelPath, Option<Hash>)| match Version::read(&self.root.join(path)) {
            Ok(now) => now.is_some_and(|now| Some(now.content.hash()) != *before),
            Err(_) => true,
        };
        Ok(self.read()?.into_iter().filter(still_differs).map(|(path, _)| path))
    }

    fn read(&self) -> Result<Record> {
        match fs::read(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Record::new()),
            bytes => serde_json::from_slice(&bytes?)
                .with_context(|| format!("{} is damaged; delete it", self.file.display())),
        }
    }
}
