//! Keeps the list of files up to date, and reads changed files in the background.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::cache::{self, Cache};
use super::catalog::{Catalog, Completion};
use super::file::{File, Files, range_of};
use crate::repo::{Ignores, Kind, Layer, Project, RelPath, Stamp};

/// A tree with more files than this is not one project. The rest are left out.
const MAX_FILES: usize = 500_000;
/// Up to this many changed files are read at once, ahead of the queue.
const READ_AT_ONCE: usize = 16;
const BATCH: usize = 16;
const MAX_READERS: usize = 8;

pub struct Map {
    project: Project,
    cache: Cache,
    state: Mutex<State>,
    progressed: Condvar,
    /// Held throughout a refresh, so that an older one cannot overwrite a newer.
    refreshing: Mutex<()>,
    overlaid: Mutex<Overlaid>,
    catalog: Mutex<Arc<Catalog>>,
    listener: OnceLock<Box<dyn Fn() + Send + Sync>>,
    started: AtomicBool,
    stopped: AtomicBool,
}

/// The last answer of `with_draft`, and what it was made from.
#[derive(Default)]
struct Overlaid {
    tree: Files,
    layer: Layer,
    merged: Files,
}

#[derive(Default)]
struct State {
    files: Files,
    /// The next to be read is the last.
    waiting: Vec<Arc<File>>,
    readers: usize,
    progress: Progress,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// The paths are known.
    pub is_listed: bool,
    /// How many files this run has read, rather than taken from the cache, and how many it still has to.
    pub read: usize,
    pub unread: usize,
}

impl Progress {
    pub fn is_done(self) -> bool {
        self.is_listed && self.unread == 0
    }
}

/// `files`, with each range replaced. The ranges are in order and do not overlap.
fn spliced(files: &[Arc<File>], replacements: Vec<(Range<usize>, Vec<Arc<File>>)>) -> Files {
    let mut all = Vec::with_capacity(files.len());
    let mut copied_to = 0;
    for (range, new) in replacements {
        all.extend_from_slice(&files[copied_to..range.start]);
        all.extend(new);
        copied_to = range.end;
    }
    all.extend_from_slice(&files[copied_to..]);
    all.into()
}

impl Map {
    /// Reads nothing yet.
    pub fn new(project: &Project) -> Arc<Self> {
        Arc::new(Self {
            project: project.clone(),
            cache: Cache::new(project.map_cache.clone()),
            state: Mutex::default(),
            progressed: Condvar::new(),
            refreshing: Mutex::default(),
            overlaid: Mutex::default(),
            catalog: Mutex::default(),
            listener: OnceLock::new(),
            started: AtomicBool::new(false),
            stopped: AtomicBool::new(false),
        })
    }

    /// `listener` is called, on any thread, when the paths have changed and when the last file has been read.
    pub fn on_change(&self, listener: impl Fn() + Send + Sync + 'static) {
        if self.listener.set(Box::new(listener)).is_err() {
            tracing::warn!("the map has a listener already, so another is ignored");
        }
    }

    /// Begins to index in the background, unless that has begun.
    pub fn start(self: &Arc<Self>) {
        if !self.started.swap(true, Ordering::Relaxed) {
            let map = self.clone();
            thread::spawn(move || map.refresh(&[PathBuf::new()]));
        }
    }

    /// Makes `start` do nothing, for a caller that is about to call `refresh` itself.
    pub fn mark_started(&self) {
        self.started.store(true, Ordering::Relaxed);
    }

    pub fn is_started(&self) -> bool {
        self.started.load(Ordering::Relaxed)
    }

    /// Rebuilds the tables that `complete` searches, if they are out of date. That is slow in a large tree, so call it
    /// in the background.
    pub fn rebuild_catalog(&self) {
        let files = self.files();
        let known = self.catalog.lock().clone();
        if known.is_behind(&files) {
            let catalog = Arc::new(Catalog::new(files));
            *self.catalog.lock() = catalog;
        }
    }

    pub fn complete(self: &Arc<Self>, draft: &Layer, query: &str) -> Vec<Completion> {
        self.start();
        let catalog = self.catalog.lock().clone();
        catalog.complete(&self.with_draft(draft), draft, query)
    }

    /// Ends the background work, for good.
    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    /// Returns when all is indexed, or else after `limit`.
    pub fn wait(self: &Arc<Self>, limit: Duration) -> Progress {
        self.start();
        let mut state = self.state.lock();
        self.progressed.wait_while_for(&mut state, |state| !state.progress.is_done(), limit);
        state.progress
    }

    /// The user's tree, as far as it is known.
    pub fn files(&self) -> Files {
        self.state.lock().files.clone()
    }

    /// The same, with the draft laid over it.
    pub fn with_draft(&self, layer: &Layer) -> Files {
        let files = self.files();
        let mut overlaid = self.overlaid.lock();
        if Arc::ptr_eq(&files, &overlaid.tree) && *layer == overlaid.layer {
            return overlaid.merged.clone();
        }
        let position = |files: &Files, path: &RelPath| match files.binary_search_by(|file| file.path.cmp(path)) {
            Ok(at) => at..at + 1,
            Err(at) => at..at,
        };
        let mut replacements = Vec::new();
        for (path, version) in layer {
            let new = match version {
                _ if overlaid.layer.get(path) == Some(version) => {
                    overlaid.merged[position(&overlaid.merged, path)].to_vec()
                }
                Some(version) if Kind::from(version) == Kind::File => vec![Arc::new(File::drafted(path, version))],
                _ => Vec::new(),
            };
            replacements.push((position(&files, path), new));
        }
        let merged = if layer.is_empty() { files.clone() } else { spliced(&files, replacements) };
        *overlaid = Overlaid { tree: files, layer: layer.clone(), merged: merged.clone() };
        merged
    }

    /// Brings these files and folders up to date, and says whether any had changed. They must be in order, with none
    /// inside another. If many files changed, they are read in the background.
    pub fn refresh(self: &Arc<Self>, places: &[PathBuf]) -> bool {
        let _refreshing = self.refreshing.lock();
        let old = self.files();
        let is_first = !self.state.lock().progress.is_listed;
        let root = [PathBuf::new()];
        let nothing = Layer::new();
        let mut cached = if is_first { self.cache.load() } else { cache::Loaded::default() };
        let mut ignores = Ignores::new(self.project.view(&nothing));
        let mut replacements = Vec::new();
        let mut unread = Vec::new();
        let mut differs = is_first;
        let mut files_elsewhere = old.len();
        for place in if is_first { &root } else { places } {
            let range = range_of(&old, place);
            let known: HashMap<&[u8], &Arc<File>> =
                old[range.clone()].iter().map(|file| (file.path.as_bytes(), file)).collect();
            let mut found = Vec::new();
            files_elsewhere -= range.len();
            self.list(place, &mut ignores, MAX_FILES.saturating_sub(files_elsewhere), |path, stamp| {
                let earlier =
                    known.get(path.as_bytes()).map(|file| Arc::clone(file)).or_else(|| cached.files.remove(path));
                if let Some(unchanged) = earlier.filter(|file| file.stamp == stamp) {
                    found.push(unchanged);
                } else {
                    let file = Arc::new(File::unread(path.clone(), stamp));
                    unread.push(file.clone());
                    found.push(file);
                }
            });
            files_elsewhere += found.len();
            differs |= found.len() != range.len();
            replacements.push((range, found));
        }
        if self.is_stopped() || (!differs && unread.is_empty()) {
            return false;
        }
        let files = spliced(&old, replacements);
        let is_cache_mostly_stale = cached.records.is_none_or(|records| records > 2 * (files.len() - unread.len()));
        if is_first
            && is_cache_mostly_stale
            && let Err(error) = self.cache.rewrite(&files)
        {
            tracing::warn!("cannot write the map's cache: {error}");
        }
        self.publish(files, unread);
        true
    }

    /// Visits the first `most` files at or below `place` that are not ignored.
    fn list(&self, place: &Path, ignores: &mut Ignores<'_>, mut most: usize, mut visit: impl FnMut(&RelPath, Stamp)) {
        let root = &self.project.root;
        let nothing = Layer::new();
        let mut take = |path: &RelPath, kind: Kind| {
            if most == 0 || self.is_stopped() {
                return ControlFlow::Break(());
            }
            if kind == Kind::File
                && let Some(stamp) = Stamp::of(&root.join(path))
            {
                visit(path, stamp);
                most -= 1;
            }
            ControlFlow::Continue(())
        };
        let view = self.project.view(&nothing);
        match (RelPath::new(place), view.kind(place)) {
            (Ok(path), Some(kind)) if ignores.is_ignored(&path, kind == Kind::Folder) => {}
            (_, Some(Kind::Folder)) => view.walk(place, &mut take),
            (Ok(path), Some(Kind::File)) if most > 0 => {
                if let Some(stamp) = Stamp::of(&root.join(&path)) {
                    visit(&path, stamp);
                }
            }
            _ => {}
        }
    }

    /// Makes `files` the current list, and has the `unread` ones read.
    fn publish(self: &Arc<Self>, files: Files, mut unread: Vec<Arc<File>>) {
        let at_once = if unread.len() <= READ_AT_ONCE { std::mem::take(&mut unread) } else { Vec::new() };
        self.read(&at_once);
        // What was changed last is likeliest to be asked for first.
        unread.sort_by_key(|file| file.stamp.modified);
        let mut state = self.state.lock();
        let Progress { read, unread: earlier, .. } = state.progress;
        state.progress = Progress { is_listed: true, read: read + at_once.len(), unread: earlier + unread.len() };
        state.files = files;
        state.waiting.extend(unread);
        let cores = thread::available_parallelism().map_or(1, usize::from);
        while state.readers < cores.min(MAX_READERS).min(state.waiting.len().div_ceil(BATCH)) {
            state.readers += 1;
            let map = self.clone();
            thread::spawn(move || map.read_waiting());
        }
        drop(state);
        self.announce();
    }

    fn read(&self, files: &[Arc<File>]) {
        for file in files {
            file.read(&self.project.root);
        }
        self.cache.append(files);
    }

    fn read_waiting(&self) {
        yield_to_other_work();
        let mut state = self.state.lock();
        while !state.waiting.is_empty() && !self.is_stopped() {
            let rest = state.waiting.len().saturating_sub(BATCH);
            let batch = state.waiting.split_off(rest);
            drop(state);
            self.read(&batch);
            state = self.state.lock();
            state.progress.unread -= batch.len();
            state.progress.read += batch.len();
        }
        state.readers -= 1;
        if state.progress.is_done() {
            state.waiting = Vec::new();
            drop(state);
            self.announce();
        }
    }

    fn announce(&self) {
        self.progressed.notify_all();
        if let Some(listener) = self.listener.get() {
            listener();
        }
    }
}

/// Lowers this thread's priority, so that the screen and the user's builds come first.
fn yield_to_other_work() {
    // SAFETY: takes no pointer. On other systems it would lower the whole process.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::nice(10);
    }
}
