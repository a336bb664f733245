//! The overlay's middle layer, which holds the changes being shown.
//!
//! Build tools go by modification times, so a path whose content differs from what the stage last
//! showed always gets a new time. When a change leaves the draft, the user's own, older file would show
//! through and pass for already built; a copy of it with a new time stands in until they next save it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::sys::stat::{Mode, SFlag, mknod};

use crate::repo::{Project, RelPath, Version, View};
use crate::stage::changes::new_time;
use crate::stage::folder::{self, changed_at};

pub struct Shown {
    top: PathBuf,
    /// Lists the paths in `files` for the next process, whose build products may have been made from them.
    record: PathBuf,
    recorded: BTreeSet<RelPath>,
    files: BTreeMap<RelPath, File>,
    whiteouts: BTreeSet<RelPath>,
    /// What commands left at some paths since the last update, and when.
    produced: BTreeMap<RelPath, (Option<Version>, SystemTime)>,
}

struct File {
    version: Version,
    modified: SystemTime,
    /// For a stand-in: the change time of the user's file when it was copied.
    copy_of: Option<SystemTime>,
}

impl Shown {
    pub fn open(stage: &Path, project: &Project) -> io::Result<Self> {
        let top = stage.join("shown");
        let record = stage.join("shown.json");
        folder::remove(&top)?;
        fs::create_dir(&top)?;
        let mut recorded: BTreeSet<RelPath> =
            serde_json::from_slice(&fs::read(&record).unwrap_or_default()).unwrap_or_default();
        recorded.retain(|path| {
            fs::symlink_metadata(project.root.join(path)).is_ok()
                || fs::symlink_metadata(stage.join("upper").join(path)).is_ok()
        });
        // What those paths held is unknown, so each gets a new time.
        let ended =
            fs::metadata(stage.join("work")).and_then(|work| work.modified()).unwrap_or_else(|_| SystemTime::now());
        let produced = recorded.iter().map(|path| (path.clone(), (None, ended))).collect();
        Ok(Self { top, record, recorded, files: BTreeMap::new(), whiteouts: BTreeSet::new(), produced })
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

    pub fn files_below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a RelPath> {
        use std::ops::Bound::{Excluded, Unbounded};
        self.files
            .range::<Path, _>((Excluded(folder), Unbounded))
            .map(|(path, _)| path)
            .take_while(move |path| path.starts_with(folder))
    }

    /// Notes what a command left at `path`. Shown again unchanged, it keeps its time, and so its builds.
    pub fn note_produced(&mut self, path: RelPath, version: Option<Version>, modified: SystemTime) {
        self.produced.insert(path, (version, modified));
    }

    /// Makes the layer hold `view`'s changes. With `renew`, all of them get a new time.
    pub fn update(&mut self, view: View<'_>, renew: bool) -> io::Result<()> {
        let whiteouts = whiteouts_for(view);
        let produced = std::mem::take(&mut self.produced);
        let mut wanted: BTreeMap<RelPath, (Version, Option<SystemTime>)> = BTreeMap::new();
        wanted.extend(view.layer.iter().filter_map(|(path, version)| Some((path.clone(), (version.clone()?, None)))));
        // A file that was hidden comes back with its old time too.
        let restored: Vec<RelPath> = self.hidden_files(view.project, &whiteouts);
        for path in
            self.files.keys().chain(produced.keys()).chain(&restored).filter(|path| !view.layer.contains_key(*path))
        {
            let under_layer = path.folders().any(|folder| matches!(view.layer.get(folder), Some(Some(_))));
            if !under_layer
                && let Some((version, copy_of)) =
                    self.stand_in(view.project, path, produced.get(path).map(|(_, at)| *at))
            {
                wanted.insert(path.clone(), (version, Some(copy_of)));
            }
        }
        self.record(wanted.keys().chain(view.layer.keys()).cloned().collect())?;

        let gone_files = self.files.keys().filter(|path| !wanted.contains_key(*path));
        for path in gone_files.chain(self.whiteouts.difference(&whiteouts)) {
            fs::remove_file(self.top.join(path))?;
            let _ = path.folders().try_for_each(|folder| fs::remove_dir(self.top.join(folder)));
        }
        self.files.retain(|path, _| wanted.contains_key(path));
        self.whiteouts.retain(|path| whiteouts.contains(path));
        for path in whiteouts {
            if !self.whiteouts.contains(&path) {
                self.make_folders(view.project, &path)?;
                mknod(&self.top.join(&path), SFlag::S_IFCHR, Mode::empty(), 0)?;
                self.whiteouts.insert(path);
            }
        }
        for (path, (version, copy_of)) in wanted {
            let last_seen = match (produced.get(&path), self.files.get(&path)) {
                (Some((version, modified)), _) => Some((version.as_ref(), *modified)),
                (None, file) => file.map(|file| (Some(&file.version), file.modified)),
            };
            let modified = match last_seen {
                Some((seen, modified)) if seen == Some(&version) && !(renew && copy_of.is_none()) => modified,
                Some((seen, _)) if seen == Some(&version) => SystemTime::now(),
                _ => new_time(view.project, &path, last_seen.map(|(_, modified)| modified)),
            };
            self.put(view.project, path, File { version, modified, copy_of })?;
        }
        Ok(())
    }

    /// The user's own files that lose their whiteout in this update.
    fn hidden_files(&self, project: &Project, whiteouts: &BTreeSet<RelPath>) -> Vec<RelPath> {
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

    /// The user's file and its change time, unless it is newer than all that the stage showed in its place.
    fn stand_in(
        &self,
        project: &Project,
        path: &RelPath,
        produced_at: Option<SystemTime>,
    ) -> Option<(Version, SystemTime)> {
        let original = fs::symlink_metadata(project.root.join(path)).ok()?;
        let shown = self.files.get(path).filter(|_| produced_at.is_none());
        if let Some(file) = shown.filter(|file| file.copy_of == Some(changed_at(&original))) {
            return Some((file.version.clone(), changed_at(&original)));
        }
        let version = project.read(path).ok()??;
        let caught_up = shown.is_some_and(|file| {
            file.version == version && original.modified().is_ok_and(|saved| saved >= file.modified)
        });
        (!caught_up).then_some((version, changed_at(&original)))
    }

    fn put(&mut self, project: &Project, path: RelPath, file: File) -> io::Result<()> {
        let target = self.top.join(&path);
        let known = self.files.remove(&path);
        let same_content = known.as_ref().is_some_and(|known| known.version == file.version);
        if !same_content {
            self.make_folders(project, &path)?;
            folder::remove(&target)?;
            file.version.create(&target)?;
        }
        if !same_content || known.is_some_and(|known| known.modified != file.modified) {
            folder::set_modified(&target, file.modified)?;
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
                folder::open_up(&created, &original)?;
            }
        }
        Ok(())
    }

    fn record(&mut self, paths: BTreeSet<RelPath>) -> io::Result<()> {
        if paths != self.recorded {
            let partial = self.record.with_extension("new");
            fs::write(&partial, serde_json::to_vec(&paths)?)?;
            fs::rename(partial, &self.record)?;
            self.recorded = paths;
        }
        Ok(())
    }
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
