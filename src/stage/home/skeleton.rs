//! The folders on a stage that take the place of the closed ones.
//!
//! Each entry has a place at its own full path below one folder. The overlay mounts things there, and the mirror links them.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Entry, Home};
use crate::repo::Hash;
use crate::stage::{file_ops, records};

pub struct Skeleton<'a> {
    home: &'a Home,
    top: PathBuf,
    caches: PathBuf,
    /// What has been put in scratch folders, relative to `caches`.
    placed: Vec<PathBuf>,
}

impl<'a> Skeleton<'a> {
    /// Takes out of the scratch folders what was put there for the last command. The caller clears `top`.
    pub fn begin(home: &'a Home, stage: &Path, top: &Path) -> io::Result<Self> {
        let skeleton = Self { home, top: top.to_owned(), caches: stage.join("caches"), placed: Vec::new() };
        fs::create_dir_all(top)?;
        fs::create_dir_all(&skeleton.caches)?;
        for path in skeleton.recorded() {
            file_ops::remove_below(&skeleton.caches, &path)?;
        }
        Ok(skeleton)
    }

    fn record(&self) -> PathBuf {
        self.caches.join("placed.json")
    }

    fn recorded(&self) -> Vec<PathBuf> {
        records::read(&self.record())
    }

    /// Where a program finds `path` in the skeleton.
    pub fn address(&self, path: &Path) -> PathBuf {
        self.top.join(path.strip_prefix("/").unwrap_or(path))
    }

    fn own_name(path: &Path) -> PathBuf {
        format!("own-{}", Hash::of(path.as_os_str().as_encoded_bytes()).short()).into()
    }

    /// The stage's lasting folder for what commands write at `path`.
    pub fn own_folder(&self, path: &Path) -> io::Result<PathBuf> {
        let name = Self::own_name(path);
        file_ops::make_folder(&self.caches, &name)?;
        Ok(self.caches.join(name))
    }

    /// Makes room for the entry at `path`, and returns its place. A scratch folder may hold anything, links included.
    pub fn make_room(&mut self, path: &Path) -> io::Result<PathBuf> {
        let is_scratch =
            |above: &&Path| matches!(self.home.entry_for(above), Some((place, Entry::Scratch)) if place == *above);
        let (base, inside) = match path.ancestors().skip(1).find(is_scratch) {
            Some(scratch) => {
                let inside = Self::own_name(scratch).join(path.strip_prefix(scratch).unwrap_or(path));
                self.placed.push(inside.clone());
                (&self.caches, inside)
            }
            None => (&self.top, path.strip_prefix("/").unwrap_or(path).to_owned()),
        };
        file_ops::make_parent(base, &inside)?;
        file_ops::remove(&base.join(&inside))?;
        Ok(base.join(inside))
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.placed.retain(|path| path.to_str().is_some());
        if self.placed == self.recorded() {
            return Ok(());
        }
        records::write(&self.record(), &self.placed)
    }
}
