//! The user's tree with a set of changes laid over it.
//!
//! `View` and `Ignores` need each other: a walk skips what is ignored, and the rules are files of the view.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, FileType};
use std::ops::{Bound, ControlFlow};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail};

use super::path::{PathError, check_length};
use super::{Ignores, Mode, Project, ReadError, RelPath, Version};

/// What some paths hold in place of what the user's tree holds. `None` is a deleted file.
pub type Layer = BTreeMap<RelPath, Option<Version>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Link,
    Folder,
}

impl From<FileType> for Kind {
    fn from(kind: FileType) -> Self {
        match (kind.is_dir(), kind.is_symlink()) {
            (true, _) => Self::Folder,
            (_, true) => Self::Link,
            _ => Self::File,
        }
    }
}

impl From<&Version> for Kind {
    fn from(version: &Version) -> Self {
        if version.mode == Mode::Link { Self::Link } else { Self::File }
    }
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub project: &'a Project,
    pub layer: &'a Layer,
}

/// The kernel's own limit on links in one path.
const MAX_LINKS: usize = 40;

impl<'a> View<'a> {
    pub(super) fn new(project: &'a Project, layer: &'a Layer) -> Self {
        Self { project, layer }
    }

    pub fn read(&self, path: &RelPath) -> Result<Option<Version>, ReadError> {
        match self.layer.get(path) {
            Some(version) => Ok(version.clone()),
            None => self.project.read(path),
        }
    }

    /// The layer's entries anywhere below `folder`.
    pub fn layer_below(&self, folder: &Path) -> impl Iterator<Item = (&'a RelPath, &'a Option<Version>)> {
        self.layer
            .range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded))
            .take_while(move |(path, _)| path.starts_with(folder))
    }

    /// What `path` is. A folder whose last file the layer deletes is gone, as it is after an apply.
    pub fn kind(&self, path: &Path) -> Option<Kind> {
        if let Some(Some(version)) = self.layer.get(path) {
            return Some(version.into());
        }
        if path.as_os_str().is_empty() || self.layer_below(path).any(|(_, version)| version.is_some()) {
            return Some(Kind::Folder);
        }
        if self.layer.contains_key(path) {
            return None;
        }
        let kind = Kind::from(fs::symlink_metadata(self.project.root.join(path)).ok()?.file_type());
        let emptied = kind == Kind::Folder && self.layer_below(path).next().is_some() && self.list(path).is_empty();
        (!emptied).then_some(kind)
    }

    /// A folder's entries, by name.
    pub fn list(&self, folder: &Path) -> BTreeMap<OsString, Kind> {
        let on_disk = self.project.root.join(folder);
        let mut entries: BTreeMap<OsString, Kind> = BTreeMap::new();
        if !on_disk.is_symlink() {
            for entry in fs::read_dir(on_disk).into_iter().flatten().flatten() {
                if let Ok(kind) = entry.file_type() {
                    entries.insert(entry.file_name(), kind.into());
                }
            }
        }
        let mut changed: Vec<&OsStr> =
            self.layer_below(folder).filter_map(|(path, _)| path.strip_prefix(folder).ok()?.iter().next()).collect();
        changed.dedup();
        for name in changed {
            match self.kind(&folder.join(name)) {
                Some(kind) => entries.insert(name.to_owned(), kind),
                None => entries.remove(name),
            };
        }
        entries
    }

    /// Visits all that is not ignored below `folder`, in order, until `visit` breaks. Links are not followed.
    pub fn walk(&self, folder: &Path, visit: &mut dyn FnMut(&RelPath, Kind) -> ControlFlow<()>) {
        let mut ignores = Ignores::new(*self);
        // A caller that names an ignored folder wants what is in it.
        let unfiltered = !folder.as_os_str().is_empty() && ignores.is_ignored(folder, true);
        let mut stack = vec![(folder.to_owned(), self.list(folder).into_iter())];
        while let Some((folder, entries)) = stack.last_mut() {
            let Some((name, kind)) = entries.next() else {
                stack.pop();
                continue;
            };
            let Ok(path) = RelPath::new(folder.join(name)) else { continue };
            if !unfiltered && ignores.is_ignored(&path, kind == Kind::Folder) {
                continue;
            }
            if visit(&path, kind).is_break() {
                return;
            }
            if kind == Kind::Folder {
                stack.push((path.to_path_buf(), self.list(&path).into_iter()));
            }
        }
    }

    /// Follows `..` and links, the layer's too, to a path relative to the root; the root itself is empty.
    /// Refuses a path that leaves the project or enters `.git` at any step.
    pub fn resolve(&self, asked: &Path) -> Result<PathBuf> {
        check_length(asked)?;
        let outside = || PathError::Outside(asked.display().to_string());
        let mut resolved = PathBuf::new();
        let mut rest = self.below_root(asked).ok_or_else(outside)?.to_owned();
        let mut links = 0;
        loop {
            let mut components = rest.components();
            let Some(component) = components.next() else { return Ok(resolved) };
            let mut after = components.as_path().to_owned();
            if component == Component::ParentDir {
                if !resolved.pop() {
                    bail!(outside());
                }
            } else if component != Component::CurDir {
                let path = RelPath::new(resolved.join(component))?;
                if self.kind(&path) == Some(Kind::Link)
                    && let Some(link) = self.read(&path)?
                {
                    links += 1;
                    if links > MAX_LINKS {
                        bail!("{} is a loop of links; name the real file", asked.display());
                    }
                    let target = Path::new(OsStr::from_bytes(link.bytes()));
                    if target.is_absolute() {
                        resolved.clear();
                    }
                    after = self.below_root(target).ok_or_else(outside)?.join(after);
                } else {
                    resolved.push(component);
                }
            }
            rest = after;
        }
    }

    fn below_root<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        if path.is_absolute() { path.strip_prefix(&self.project.root).ok() } else { Some(path) }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::testing::{Scratch, layer, path};

    fn files(view: View<'_>) -> Vec<String> {
        let mut found = Vec::new();
        view.walk(Path::new(""), &mut |path, kind| {
            if kind != Kind::Folder {
                found.push(path.to_string());
            }
            ControlFlow::Continue(())
        });
        found
    }

    #[test]
    fn a_layer_adds_replaces_and_deletes() {
        let scratch = Scratch::with(&[("a", "1"), ("old/only", "2"), ("swap", "3")]);
        let layer = layer(&[("new/deep/b", Some("4")), ("old/only", None), ("swap", None), ("swap/c", Some("5"))]);
        let view = scratch.project.view(&layer);
        assert_eq!(files(view), ["a", "new/deep/b", "swap/c"]);
        assert_eq!(view.kind(Path::new("old")), None);
    }

    #[test]
    fn ignore_rules_count_without_git_and_come_from_the_layer_too() {
        let scratch = Scratch::with(&[
            (".gitignore", "\u{feff}*.o\r\n\r\n!keep.o\r\n"),
            ("a.o", ""),
            ("keep.o", ""),
            ("sub/b.log", ""),
            ("node_modules/x", ""),
        ]);
        let layer = layer(&[("sub/.gitignore", Some("*.log\n"))]);
        assert_eq!(files(scratch.project.view(&layer)), [".gitignore", "keep.o", "sub/.gitignore"]);
    }

    #[test]
    fn a_tracked_file_is_never_ignored() {
        let scratch = Scratch::with(&[("Cargo.toml", ""), ("target/spec.rs", "")]).committed();
        scratch.write("target/built", "");
        assert_eq!(files(scratch.project.view(&Layer::new())), ["Cargo.toml", "target/spec.rs"]);
    }

    #[test]
    fn no_path_leads_out_or_into_git() {
        let scratch = Scratch::with(&[("src/a", "")]).committed();
        let root = &scratch.project.root;
        symlink(root.parent().unwrap(), root.join("out")).unwrap();
        symlink("../.git", root.join("src/meta")).unwrap();
        symlink("loop", root.join("loop")).unwrap();
        symlink(root.join("src"), root.join("alias")).unwrap();
        let layer = Layer::from([(path("drafted"), Some(Version::new(Mode::Link, "../elsewhere")))]);
        let view = scratch.project.view(&layer);
        for bad in ["../x", "src/../../x", "out/x", "src/meta/config", ".git/config", "loop", "drafted", "/etc/passwd"]
        {
            assert!(view.resolve(Path::new(bad)).is_err(), "{bad}");
        }
        for good in [Path::new("alias/a"), Path::new("src/../src/./a"), &root.join("src/a")] {
            assert_eq!(view.resolve(good).unwrap(), Path::new("src/a"));
        }
    }

    #[test]
    fn a_path_longer_than_the_system_allows_is_refused_in_few_words() {
        let scratch = Scratch::with(&[]);
        for part in ["a/", "a/../", "/a"] {
            let long = part.repeat(30_000) + "f";
            assert!(matches!(RelPath::new(&long), Err(PathError::TooLong(_))));
            let error = scratch.project.view(&Layer::new()).resolve(Path::new(&long)).unwrap_err();
            assert!(matches!(error.downcast_ref(), Some(PathError::TooLong(_))) && error.to_string().len() < 200);
        }
    }
}
