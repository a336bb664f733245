//! The overlay's middle layer, which holds the changes being shown.
//!
//! Build tools go by modification times, so a path whose content differs from what the stage last
//! showed always gets a new time. When a change leaves the draft, the user's own, older file would show
//! through and pass for already built; so the layer holds a copy of it with a new time, until they next save it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use crate::repo::{Project, RelPath, Version, View};
use crate::stage::changes::new_time;
use crate::stage::stamp::changed_at;
use crate::stage::{file_ops, records, whiteout};

pub struct DraftLayer {
    top: PathBuf,
    /// Lists the paths in `files` for the next process, whose build products may have been made from them.
    record: PathBuf,
    recorded: BTreeSet<RelPath>,
    files: BTreeMap<RelPath, ShownFile>,
    whiteouts: BTreeSet<RelPath>,
    left_by_command: LeftByCommand,
}

/// What commands left at some paths since the last update, and when.
type LeftByCommand = BTreeMap<RelPath, (Option<Version>, SystemTime)>;

struct ShownFile {
    version: Version,
    modified: SystemTime,
    /// For a copy of the user's file: that file's change time when it was copied.
    copy_of: Option<SystemTime>,
}

/// Which modification times drafted files get in an update.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Times {
    KeepIfUnchanged,
    RenewAll,
}

impl DraftLayer {
    pub fn open(stage: &Path, project: &Project) -> io::Result<Self> {
        let top = stage.join("shown");
        let record = stage.join("shown.json");
        file_ops::remove(&top)?;
        fs::create_dir(&top)?;
        let mut recorded: BTreeSet<RelPath> = records::read(&record);
        recorded.retain(|path| {
            file_ops::is_present(&project.root.join(path)) || file_ops::is_present(&stage.join("upper").join(path))
        });
        // What those paths held is unknown, so each gets a new time.
        let ended =
            fs::metadata(stage.join("work")).and_then(|work| work.modified()).unwrap_or_else(|_| SystemTime::now());
        let left_by_command = recorded.iter().map(|path| (path.clone(), (None, ended))).collect();
        Ok(Self { top, record, recorded, files: BTreeMap::new(), whiteouts: BTreeSet::new(), left_by_command })
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    pub fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.recorded.iter()
    }

    /// What this layer makes of `path`; `None` where the user's tree shows through.
    pub fn get(&self, path: &RelPath) -> Option<Option<&Version>> {
        match self.files.get(path) {
            Some(file) => Some(Some(&file.version)),
            None => path.ancestors().any(|above| self.whiteouts.contains(above)).then_some(None),
        }
    }

    /// Whether this layer over the user's tree has a file or a link at `path`.
    pub fn shows_file(&self, project: &Project, path: &RelPath) -> bool {
        match self.get(path) {
            Some(shown) => shown.is_some(),
            // The draft has put a folder in place of whatever the user has there.
            None if self.files_below(path).next().is_some() => false,
            None => {
                fs::symlink_metadata(project.root.join(path)).is_ok_and(|found| !found.is_dir())
                    && file_ops::path_below(&project.root, path).is_some()
            }
        }
    }

    pub fn files_below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a RelPath> {
        use std::ops::Bound::{Excluded, Unbounded};
        self.files
            .range::<Path, _>((Excluded(folder), Unbounded))
            .map(|(path, _)| path)
            .take_while(move |path| path.starts_with(folder))
    }

    /// Notes what a command left at `path`. Shown again unchanged, it keeps its time, and so its builds.
    pub fn note_left_by_command(&mut self, path: RelPath, version: Option<Version>, modified: SystemTime) {
        self.left_by_command.insert(path, (version, modified));
    }

    /// Makes the layer hold `view`'s changes.
    pub fn update(&mut self, view: View<'_>, times: Times) -> io::Result<()> {
        let whiteouts = whiteouts_for(view);
        let left_by_command = std::mem::take(&mut self.left_by_command);
        let wanted = self.wanted_files(view, &whiteouts, &left_by_command);
        self.save_paths(wanted.keys().chain(view.layer.keys()).cloned().collect())?;

        let gone_files = self.files.keys().filter(|path| !wanted.contains_key(*path));
        for path in gone_files.chain(self.whiteouts.difference(&whiteouts)) {
            fs::remove_file(self.top.join(path))?;
            file_ops::remove_empty_parents(&self.top, path);
        }
        self.files.retain(|path, _| wanted.contains_key(path));
        self.whiteouts.retain(|path| whiteouts.contains(path));
        for path in whiteouts {
            if !self.whiteouts.contains(&path) {
                self.make_folders(view.project, &path)?;
                whiteout::create(&self.top.join(&path))?;
                self.whiteouts.insert(path);
            }
        }
        for (path, (version, copy_of)) in wanted {
            let last_seen = match (left_by_command.get(&path), self.files.get(&path)) {
                (Some((version, modified)), _) => Some((version.as_ref(), *modified)),
                (None, file) => file.map(|file| (Some(&file.version), file.modified)),
            };
            let modified = match last_seen {
                Some((seen, modified))
                    if seen == Some(&version) && (times == Times::KeepIfUnchanged || copy_of.is_some()) =>
                {
                    modified
                }
                Some((seen, _)) if seen == Some(&version) => SystemTime::now(),
                _ => new_time(view.project, &path, last_seen.map(|(_, modified)| modified)),
            };
            self.put(view.project, path, ShownFile { version, modified, copy_of })?;
        }
        Ok(())
    }

    /// The drafted files, and copies of the user's files that need a new time, each with its `ShownFile::copy_of`.
    fn wanted_files(
        &self,
        view: View<'_>,
        whiteouts: &BTreeSet<RelPath>,
        left_by_command: &LeftByCommand,
    ) -> BTreeMap<RelPath, (Version, Option<SystemTime>)> {
        let mut wanted = BTreeMap::new();
        for (path, version) in view.layer {
            if let Some(version) = version {
                wanted.insert(path.clone(), (version.clone(), None));
            }
        }
        // A file that was hidden would come back with its old time too.
        let uncovered = self.uncovered_files(view.project, whiteouts);
        for path in self.files.keys().chain(left_by_command.keys()).chain(&uncovered) {
            let is_below_drafted_file = || path.folders().any(|folder| matches!(view.layer.get(folder), Some(Some(_))));
            if view.layer.contains_key(path) || is_below_drafted_file() {
                continue;
            }
            let shown = if left_by_command.contains_key(path) { None } else { self.files.get(path) };
            if let Some((version, copy_of)) = copy_of_original(view.project, path, shown) {
                wanted.insert(path.clone(), (version, Some(copy_of)));
            }
        }
        wanted
    }

    /// The user's own files that lose their whiteout in this update.
    fn uncovered_files(&self, project: &Project, whiteouts: &BTreeSet<RelPath>) -> Vec<RelPath> {
        let mut files = Vec::new();
        for path in self.whiteouts.difference(whiteouts) {
            files.push(path.clone());
            project.view(&Default::default()).walk(path, &mut |below, _| {
                files.push(below.clone());
                std::ops::ControlFlow::Continue(())
            });
        }
        files
    }

    fn put(&mut self, project: &Project, path: RelPath, file: ShownFile) -> io::Result<()> {
        let target = self.top.join(&path);
        let known = self.files.remove(&path);
        let same_content = known.as_ref().is_some_and(|known| known.version == file.version);
        if !same_content {
            self.make_folders(project, &path)?;
            file_ops::remove(&target)?;
            file.version.create(&target)?;
        }
        if !same_content || known.is_some_and(|known| known.modified != file.modified) {
            file_ops::set_modified(&target, file.modified)?;
        }
        self.files.insert(path, file);
        Ok(())
    }

    /// Creates the folders above `path`. They give the mounted folders their modes, so they copy the user's.
    fn make_folders(&self, project: &Project, path: &RelPath) -> io::Result<()> {
        let missing: Vec<&Path> = path.folders().take_while(|folder| !self.top.join(folder).exists()).collect();
        for folder in missing.into_iter().rev() {
            let created = self.top.join(folder);
            fs::create_dir(&created)?;
            if let Some(original) = fs::symlink_metadata(project.root.join(folder)).ok().filter(fs::Metadata::is_dir) {
                fs::set_permissions(&created, original.permissions())?;
                file_ops::make_accessible(&created, &original)?;
            }
        }
        Ok(())
    }

    fn save_paths(&mut self, paths: BTreeSet<RelPath>) -> io::Result<()> {
        if paths != self.recorded {
            records::write(&self.record, &paths)?;
            self.recorded = paths;
        }
        Ok(())
    }
}

/// The user's file and its change time. `None` once it has the content of `shown` and is no older, so that it can show through.
fn copy_of_original(project: &Project, path: &RelPath, shown: Option<&ShownFile>) -> Option<(Version, SystemTime)> {
    let original = fs::symlink_metadata(project.root.join(path)).ok()?;
    if let Some(file) = shown.filter(|file| file.copy_of == Some(changed_at(&original))) {
        return Some((file.version.clone(), changed_at(&original)));
    }
    let version = project.read(path).ok()??;
    let can_show_through = shown
        .is_some_and(|file| file.version == version && original.modified().is_ok_and(|saved| saved >= file.modified));
    (!can_show_through).then_some((version, changed_at(&original)))
}

/// One whiteout for each deleted file, or for the topmost folder that the deletions empty.
fn whiteouts_for(view: View<'_>) -> BTreeSet<RelPath> {
    let mut kinds = BTreeMap::new();
    let deleted = view.layer.iter().filter(|(path, version)| version.is_none() && view.kind(path).is_none());
    let hidden = deleted.filter_map(|(path, _)| {
        let mut topmost: &Path = path;
        for folder in path.folders() {
            match *kinds.entry(folder).or_insert_with(|| view.kind(folder)) {
                None => topmost = folder,
                Some(crate::repo::Kind::Folder) => break,
                // A file in the folder's place hides all of it.
                Some(_) => return None,
            }
        }
        RelPath::new(topmost).ok()
    });
    hidden.collect()
}
