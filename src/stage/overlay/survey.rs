//! Sorts what is in the overlay's upper layer into source and build products.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::draft_layer::DraftLayer;
use crate::draft::Dropped;
use crate::repo::{Layer, RelPath, Version, View};
use crate::stage::changes::classify::{Class, Classifier, is_too_deep};
use crate::stage::file_ops::{self, is_folder};
use crate::stage::stamp::Stamp;
use crate::stage::{changes, whiteout};

/// The overlay's three layers. `view` has the user's tree, and the changes that `shown` holds on disk.
#[derive(Clone, Copy)]
pub struct Layers<'a> {
    pub view: View<'a>,
    pub shown: &'a DraftLayer,
    pub upper: &'a Path,
}

#[derive(Default)]
pub struct Findings {
    /// Files and links that were written.
    pub written: BTreeMap<RelPath, Metadata>,
    /// Paths that hide whatever the lower layers have at or below them.
    pub covers: Vec<RelPath>,
    /// The topmost ignored paths.
    pub build_outputs: Vec<RelPath>,
    /// Build products that took the place of source.
    pub replacements: Vec<RelPath>,
    /// The source folders.
    pub folders: Vec<RelPath>,
    pub dropped: Vec<Dropped>,
}

/// What stays in one folder of `upper`. Builds can leave thousands of files beside the sources, so a folder
/// is read again only when it or the rules for it have changed.
#[derive(Default)]
struct Listing {
    /// Taking a change out of the folder gives it another stamp, so this one then matches nothing.
    stamp: Option<Stamp>,
    /// The user's `.gitignore` here. One that they add later is not looked for: it can hardly ignore less.
    ignore_file: Option<Stamp>,
    build_outputs: Vec<RelPath>,
    folders: Vec<(PathBuf, Listing)>,
}

/// Remembers the last survey, with the rules that it went by apart from the user's own `.gitignore` files.
#[derive(Default)]
pub struct Surveyor {
    top: Listing,
    /// The index and `info/exclude`.
    git_files: Option<[Option<Stamp>; 2]>,
    drafted_rules: Layer,
}

impl Surveyor {
    /// Walks `upper`, removing whiteouts, opaque marks and whatever was done to `.git`.
    pub fn survey(&mut self, layers: Layers<'_>) -> io::Result<Findings> {
        let Layers { view, upper, .. } = layers;
        let git_files =
            view.project.git.as_ref().map(|git| {
                [Stamp::at(&git.folder().join("index")), Stamp::at(&git.common_folder().join("info/exclude"))]
            });
        let drafted_rules = view.layer.iter().filter(|(path, _)| path.ends_with(".gitignore"));
        let drafted_rules: Layer = drafted_rules.map(|(path, version)| (path.clone(), version.clone())).collect();
        let last = std::mem::take(self);
        let has_same_rules = last.git_files == git_files && last.drafted_rules == drafted_rules;
        let mut top = if has_same_rules { last.top } else { Listing::default() };

        file_ops::make_accessible(upper, &fs::symlink_metadata(upper)?)?;
        let drafted = view.layer.keys().flat_map(|path| path.ancestors().skip(1)).map(Path::as_os_str).collect();
        let mut walk = Walk { layers, handle: File::open(upper)?, drafted, findings: Findings::default() };
        walk.visit(Path::new(""), &mut top, view.layer, &mut Classifier::new(view, upper))?;
        // Rules that a command wrote may be rejected.
        if !walk.findings.written.keys().any(|path| path.ends_with(".gitignore")) {
            *self = Self { top, git_files, drafted_rules };
        }
        Ok(walk.findings)
    }
}

/// One survey under way.
struct Walk<'a> {
    layers: Layers<'a>,
    /// `upper`, from which paths are quicker to look up.
    handle: File,
    /// The folders that the layer has files in, which are source even if ignored.
    drafted: HashSet<&'a OsStr>,
    findings: Findings,
}

impl Walk<'_> {
    /// `rules` is the layer that `classifier` goes by.
    fn visit(
        &mut self,
        parent: &Path,
        listing: &mut Listing,
        rules: &Layer,
        classifier: &mut Classifier<'_>,
    ) -> io::Result<()> {
        let Layers { view: View { project, .. }, shown, upper } = self.layers;
        let users_rules = || Stamp::at(&project.root.join(parent).join(".gitignore"));
        if listing.ignore_file.is_some() && listing.ignore_file != users_rules() {
            *listing = Listing::default();
        }
        let is_drafted = |path: &Path| self.drafted.contains(path.as_os_str());
        let is_outdated = listing.stamp.is_none()
            || listing.stamp != Stamp::below(&self.handle, parent)
            || (is_drafted(parent) && listing.build_outputs.iter().any(|path| is_drafted(path)));
        if !is_outdated {
            return self.descend(listing, rules, classifier);
        }
        let place = upper.join(parent);
        let metadata = fs::symlink_metadata(&place)?;
        file_ops::make_accessible(&place, &metadata)?;
        if let Ok(path) = RelPath::new(parent) {
            let was_opaque = whiteout::clear_opaque(&place);
            if was_opaque || shown.shows_file(project, &path) {
                self.findings.covers.push(path);
            }
        }
        let fresh = Listing { stamp: Stamp::settled(&metadata), ignore_file: users_rules(), ..Listing::default() };
        let last = std::mem::replace(listing, fresh);
        // A command that writes a `.gitignore` and builds, as project generators do, means it to count.
        if let Ok(file) = RelPath::new(parent.join(".gitignore"))
            && let Ok(Some(version)) = Version::read(&place.join(".gitignore"))
        {
            let mut rules = rules.clone();
            rules.insert(file, Some(version));
            let mut classifier = Classifier::new(project.view(&rules), upper);
            self.list(parent, listing, HashMap::new(), &mut classifier)?;
            return self.descend(listing, &rules, &mut classifier);
        }
        self.list(parent, listing, last.folders.into_iter().collect(), classifier)?;
        self.descend(listing, rules, classifier)
    }

    fn descend(&mut self, listing: &mut Listing, rules: &Layer, classifier: &mut Classifier<'_>) -> io::Result<()> {
        self.findings.build_outputs.extend_from_slice(&listing.build_outputs);
        self.findings.folders.extend(listing.folders.iter().filter_map(|(path, _)| RelPath::new(path).ok()));
        for (path, below) in &mut listing.folders {
            self.visit(path, below, rules, classifier)?;
        }
        Ok(())
    }

    /// Whether a folder stands where a source file was, or a file where a source folder was.
    fn replaces_source(&self, path: &RelPath, kind: fs::FileType, classifier: &mut Classifier<'_>) -> bool {
        let project = self.layers.view.project;
        if kind.is_dir() {
            self.layers.shown.shows_file(project, path) && classifier.file(path).is_proposed()
        } else {
            is_folder(&project.root.join(path)) && classifier.folder(path) == Class::Source
        }
    }

    /// Fills `listing` from the disk. Its folders keep their `known` listings.
    fn list(
        &mut self,
        parent: &Path,
        listing: &mut Listing,
        mut known: HashMap<PathBuf, Listing>,
        classifier: &mut Classifier<'_>,
    ) -> io::Result<()> {
        let Layers { view: View { project, .. }, shown, upper } = self.layers;
        for entry in fs::read_dir(upper.join(parent))? {
            let entry = entry?;
            let kind = entry.file_type()?;
            // A `RelPath` cannot be in `.git`.
            let Ok(path) = RelPath::new(parent.join(entry.file_name())) else {
                let path = parent.join(entry.file_name());
                self.findings.dropped.extend(changes::drop_git_folder(project, upper, &path)?);
                continue;
            };
            let is_whiteout = kind.is_char_device() && whiteout::is_whiteout(&entry.metadata()?);
            let hides_folder =
                is_whiteout && (is_folder(&project.root.join(&path)) || shown.files_below(&path).next().is_some());
            let class = if kind.is_dir() || hides_folder { classifier.folder(&path) } else { classifier.file(&path) };
            if !class.is_proposed() {
                if !is_whiteout && self.replaces_source(&path, kind, classifier) {
                    self.findings.covers.push(path.clone());
                    self.findings.replacements.push(path.clone());
                }
                listing.build_outputs.push(path);
            } else if kind.is_dir() && is_too_deep(&path) {
                self.findings.dropped.push(changes::drop_deep_folder(upper, &path)?);
            } else if kind.is_dir() {
                listing.folders.push((path.to_path_buf(), known.remove(&*path).unwrap_or_default()));
            } else {
                self.findings.covers.push(path.clone());
                if kind.is_file() || kind.is_symlink() {
                    self.findings.written.insert(path, entry.metadata()?);
                } else {
                    fs::remove_file(entry.path())?;
                }
            }
        }
        listing.build_outputs.sort_by(|a, b| a.as_bytes().cmp(b.as_bytes()));
        listing.folders.sort_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
        Ok(())
    }
}
