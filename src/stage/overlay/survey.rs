//! Sorts what is in the overlay's upper layer into source and build products.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::Overlay;
use crate::draft::Dropped;
use crate::repo::{Layer, RelPath, Version};
use crate::stage::changes;
use crate::stage::changes::classify::{Class, Classifier, is_too_deep};
use crate::stage::folder::{self, OPAQUE, Stamp};

#[derive(Default)]
pub struct Findings {
    /// Files and links that were written.
    pub written: BTreeMap<RelPath, Metadata>,
    /// Paths that hide whatever the lower layers have at or below them.
    pub covers: Vec<RelPath>,
    pub outputs: Vec<RelPath>,
    /// Build products that took the place of source.
    pub replacements: Vec<RelPath>,
    /// The source folders.
    pub folders: Vec<RelPath>,
    pub dropped: Vec<Dropped>,
}

/// What stays in one folder of `upper`. Builds can leave thousands of files beside the sources, so a folder
/// is read again only when it or the rules for it have changed.
#[derive(Default)]
pub struct Listing {
    /// Taking a change out of the folder gives it another stamp, so this one then matches nothing.
    stamp: Option<Stamp>,
    /// The user's `.gitignore` here. One that they add later is not looked for: it can hardly ignore less.
    ignore_file: Option<Stamp>,
    outputs: Vec<RelPath>,
    folders: Vec<(PathBuf, Listing)>,
}

/// The last survey, with the rules that it went by apart from the user's own `.gitignore` files.
#[derive(Default)]
pub struct Surveyed {
    top: Listing,
    git_files: Option<[Option<Stamp>; 2]>,
    drafted_rules: Layer,
}

/// What one survey carries down the tree.
struct Walk<'a> {
    upper: &'a Path,
    /// `upper`, from which paths are quicker to look up.
    handle: File,
    /// The folders that the layer has files in, which are source even if ignored.
    drafted: HashSet<&'a OsStr>,
    findings: Findings,
}

impl Overlay {
    /// Walks `upper`, removing whiteouts, opaque marks and whatever was done to `.git`.
    pub fn survey(&mut self, upper: &Path) -> io::Result<Findings> {
        let git_files =
            self.project.git.as_ref().map(|git| [git.folder().join("index"), git.common_folder().join("info/exclude")]);
        let git_files = git_files.map(|files| files.map(|file| Stamp::at(&file)));
        let drafted_rules = self.layer.iter().filter(|(path, _)| path.ends_with(".gitignore"));
        let drafted_rules: Layer = drafted_rules.map(|(path, version)| (path.clone(), version.clone())).collect();
        let last = std::mem::take(&mut self.surveyed);
        let mut top = if last.git_files == git_files && last.drafted_rules == drafted_rules {
            last.top
        } else {
            Listing::default()
        };

        folder::open_up(upper, &fs::symlink_metadata(upper)?)?;
        let drafted = self.layer.keys().flat_map(|path| path.ancestors().skip(1)).map(Path::as_os_str).collect();
        let mut walk = Walk { upper, handle: File::open(upper)?, drafted, findings: Findings::default() };
        let mut classifier = Classifier::new(self.project.view(&self.layer), upper);
        self.visit(Path::new(""), &mut top, &self.layer, &mut classifier, &mut walk)?;
        let findings = walk.findings;
        // Rules that a command wrote may be rejected.
        if !findings.written.keys().any(|path| path.ends_with(".gitignore")) {
            self.surveyed = Surveyed { top, git_files, drafted_rules };
        }
        Ok(findings)
    }

    fn visit(
        &self,
        parent: &Path,
        listing: &mut Listing,
        rules: &Layer,
        classifier: &mut Classifier<'_>,
        walk: &mut Walk<'_>,
    ) -> io::Result<()> {
        let users_rules = || Stamp::at(&self.project.root.join(parent).join(".gitignore"));
        if listing.ignore_file.is_some() && listing.ignore_file != users_rules() {
            *listing = Listing::default();
        }
        let is_drafted = |path: &Path| walk.drafted.contains(path.as_os_str());
        let is_outdated = listing.stamp.is_none()
            || listing.stamp != Stamp::below(&walk.handle, parent)
            || (is_drafted(parent) && listing.outputs.iter().any(|path| is_drafted(path)));
        if !is_outdated {
            return self.descend(listing, rules, classifier, walk);
        }
        let place = walk.upper.join(parent);
        let metadata = fs::symlink_metadata(&place)?;
        folder::open_up(&place, &metadata)?;
        if let Ok(path) = RelPath::new(parent)
            && (rustix::fs::lremovexattr(&place, OPAQUE).is_ok() || self.was_file(&path))
        {
            walk.findings.covers.push(path);
        }
        let before = std::mem::replace(
            listing,
            Listing { stamp: Stamp::settled(&metadata), ignore_file: users_rules(), ..Listing::default() },
        );
        // A command that writes a `.gitignore` and builds, as project generators do, means it to count.
        if let (Ok(file), Ok(Some(version))) =
            (RelPath::new(parent.join(".gitignore")), Version::read(&place.join(".gitignore")))
        {
            let mut rules = rules.clone();
            rules.insert(file, Some(version));
            let mut classifier = Classifier::new(self.project.view(&rules), walk.upper);
            self.list(parent, listing, HashMap::new(), &mut classifier, walk)?;
            return self.descend(listing, &rules, &mut classifier, walk);
        }
        self.list(parent, listing, before.folders.into_iter().collect(), classifier, walk)?;
        self.descend(listing, rules, classifier, walk)
    }

    fn descend(
        &self,
        listing: &mut Listing,
        rules: &Layer,
        classifier: &mut Classifier<'_>,
        walk: &mut Walk<'_>,
    ) -> io::Result<()> {
        walk.findings.outputs.extend_from_slice(&listing.outputs);
        walk.findings.folders.extend(listing.folders.iter().filter_map(|(path, _)| RelPath::new(path).ok()));
        listing.folders.iter_mut().try_for_each(|(path, below)| self.visit(path, below, rules, classifier, walk))
    }

    /// Whether a folder stands where a source file was, or a file where a source folder was.
    fn replaces_source(&self, path: &RelPath, is_folder: bool, classifier: &mut Classifier<'_>) -> bool {
        if is_folder {
            self.was_file(path) && classifier.file(path).is_proposed()
        } else {
            folder::is_folder(&self.project.root.join(path)) && classifier.folder(path) == Class::Source
        }
    }

    /// Fills `listing` from the disk. Its folders keep what is `known` of them.
    fn list(
        &self,
        parent: &Path,
        listing: &mut Listing,
        mut known: HashMap<PathBuf, Listing>,
        classifier: &mut Classifier<'_>,
        walk: &mut Walk<'_>,
    ) -> io::Result<()> {
        for entry in fs::read_dir(walk.upper.join(parent))? {
            let entry = entry?;
            let kind = entry.file_type()?;
            let Ok(path) = RelPath::new(parent.join(entry.file_name())) else {
                let path = parent.join(entry.file_name());
                walk.findings.dropped.extend(changes::drop_git_folder(&self.project, walk.upper, &path)?);
                continue;
            };
            let is_whiteout = kind.is_char_device() && entry.metadata()?.rdev() == 0;
            let hides_folder = is_whiteout
                && (folder::is_folder(&self.project.root.join(&path))
                    || self.shown.files_below(&path).next().is_some());
            let class = if kind.is_dir() || hides_folder { classifier.folder(&path) } else { classifier.file(&path) };
            if !class.is_proposed() {
                // A build product may have taken the place of source.
                if !is_whiteout && self.replaces_source(&path, kind.is_dir(), classifier) {
                    walk.findings.covers.push(path.clone());
                    walk.findings.replacements.push(path.clone());
                }
                listing.outputs.push(path);
            } else if kind.is_dir() && is_too_deep(&path) {
                walk.findings.dropped.push(changes::drop_deep_folder(walk.upper, &path)?);
            } else if kind.is_dir() {
                listing.folders.push((path.to_path_buf(), known.remove(&*path).unwrap_or_default()));
            } else {
                walk.findings.covers.push(path.clone());
                if kind.is_file() || kind.is_symlink() {
                    walk.findings.written.insert(path, entry.metadata()?);
                } else {
                    fs::remove_file(entry.path())?;
                }
            }
        }
        listing.outputs.sort_by(|a, b| a.as_bytes().cmp(b.as_bytes()));
        listing.folders.sort_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
        Ok(())
    }
}
