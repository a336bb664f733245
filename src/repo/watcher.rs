//! Tells when the user's source files or git's HEAD, refs or index change. Ignored folders take no watches,
//! apart from the top of each folder of installed packages.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

use super::products::has_product_name;
use super::{Category, Ignores, Layer, Project, RelPath};

/// An editor's save and a branch switch are several steps; this much quiet means that they are over.
const QUIET: Duration = Duration::from_millis(40);
/// A file that is written without pause must not delay the report of other files.
const LONGEST_BURST: Duration = Duration::from_millis(130);
/// Without watches, the least time between two scans.
const POLL: Duration = Duration::from_secs(1);
/// The pause after a scan is this many times as long as the scan, so a large tree costs a twentieth of a core.
const POLL_REST: u32 = 19;

#[derive(Debug, PartialEq, Eq)]
pub enum WatchEvent {
    /// Files and folders, in order and none inside another. The empty path is the whole tree.
    Changed(Vec<PathBuf>),
    /// A branch, a tag or the index has changed, and nothing else.
    GitChanged,
    /// From now on the whole tree is reported every so often, changed or not. Gives the cause and its remedy.
    Polling(String),
}

enum Message {
    Changed(notify::Result<notify::Event>),
    Stop,
}

/// Watches until it is dropped.
pub struct Watcher(Sender<Message>);

impl Watcher {
    /// Calls `report` on a thread of its own: with the whole tree once the watches are set, then after each burst.
    pub fn start(project: Project, report: impl Fn(WatchEvent) + Send + 'static) -> Self {
        let (sender, messages) = mpsc::channel();
        let events = sender.clone();
        thread::spawn(move || {
            let forward = move |event| send(&events, Message::Changed(event));
            // Without the mask, every read of a file would be an event.
            let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
            let watched = RecommendedWatcher::new(forward, config).and_then(|watcher| {
                let refs = project.git.as_ref().map(|git| git.common_folder().join("refs"));
                Watches { project: &project, watcher, folders: BTreeSet::new(), refs }.serve(&messages, &report)
            });
            if let Err(error) = watched {
                tracing::warn!("the project is polled, since it cannot be watched: {error}");
                report(WatchEvent::Polling(explain(&error)));
                poll(&project, &messages, &report);
            }
        });
        Self(sender)
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        send(&self.0, Message::Stop);
    }
}

fn send(sender: &Sender<Message>, message: Message) {
    if sender.send(message).is_err() {
        tracing::trace!("the watcher's thread has already ended");
    }
}

fn explain(error: &notify::Error) -> String {
    match &error.kind {
        notify::ErrorKind::MaxFilesWatch => {
            "The system has no file watches left. Raise fs.inotify.max_user_watches, or ignore large folders".to_owned()
        }
        notify::ErrorKind::Io(error) if error.raw_os_error() == Some(libc::EMFILE) => {
            "The system has no file watchers left. Raise fs.inotify.max_user_instances".to_owned()
        }
        _ => format!("Files cannot be watched here ({error})"),
    }
}

/// The folders below `folder` in which packages come and go.
fn package_folders(folder: &Path) -> Vec<PathBuf> {
    let pythons = [".venv", "venv"].into_iter().flat_map(|name| fs::read_dir(folder.join(name).join("lib")));
    let sites = pythons.flatten().flatten().map(|python| python.path().join("site-packages"));
    sites.chain([folder.join("node_modules")]).filter(|packages| packages.is_dir()).collect()
}

/// If `path` is in a folder of installed packages, the manifest beside that folder. An install is reported as a change
/// to the manifest.
fn manifest_for(path: &Path) -> Option<PathBuf> {
    let folders: Vec<&Path> = path.ancestors().collect();
    folders.into_iter().rev().find_map(|folder| match folder.file_name()?.to_str()? {
        "node_modules" => Some(folder.with_file_name("package.json")),
        ".venv" | "venv" => Some(folder.with_file_name("pyproject.toml")),
        _ => None,
    })
}

fn is_git_busy(project: &Project) -> bool {
    project.git.as_ref().is_some_and(|git| git.is_busy())
}

fn poll(project: &Project, messages: &Receiver<Message>, report: &dyn Fn(WatchEvent)) {
    loop {
        let began = Instant::now();
        if !is_git_busy(project) {
            report(WatchEvent::Changed(vec![PathBuf::new()]));
        }
        let next = Instant::now() + POLL.max(began.elapsed() * POLL_REST);
        loop {
            match messages.recv_timeout(next.saturating_duration_since(Instant::now())) {
                Ok(Message::Changed(_)) => {}
                Err(RecvTimeoutError::Timeout) => break,
                Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }
}

struct Watches<'a> {
    project: &'a Project,
    watcher: RecommendedWatcher,
    /// The watched folders of the tree, relative to its root.
    folders: BTreeSet<PathBuf>,
    /// Git's folder of refs.
    refs: Option<PathBuf>,
}

/// What an event's path means.
enum Meaning {
    Nothing,
    Changed(PathBuf),
    /// Git has written its index. In a branch switch, HEAD is about to follow.
    GitIndex,
    GitRef,
}

impl Watches<'_> {
    /// Ends with an error when the system refuses a watch. All the others are then released.
    fn serve(mut self, messages: &Receiver<Message>, report: &dyn Fn(WatchEvent)) -> notify::Result<()> {
        let mut paths = vec![PathBuf::new()];
        loop {
            if paths.is_empty() {
                report(WatchEvent::GitChanged);
            } else {
                self.update_watches(&paths)?;
                report(WatchEvent::Changed(paths));
            }
            let Some(changed) = self.next_burst(messages) else { return Ok(()) };
            paths = Vec::from_iter(changed);
            paths.dedup_by(|inner, outer| inner.starts_with(outer));
        }
    }

    /// A folder that has gone meanwhile, or that the user may not read, is no failure.
    fn add(&mut self, folder: &Path) -> notify::Result<()> {
        let is_of_refs = self.refs.as_ref().is_some_and(|refs| folder.starts_with(refs));
        let mode = if is_of_refs { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
        match self.watcher.watch(folder, mode) {
            Err(error) if matches!(error.kind, notify::ErrorKind::MaxFilesWatch) => Err(error),
            _ => Ok(()),
        }
    }

    /// Makes the watches at and below `paths` those of the folders that are now there and not ignored.
    fn update_watches(&mut self, paths: &[PathBuf]) -> notify::Result<()> {
        let project = self.project;
        let nothing = Layer::new();
        let mut ignores = Ignores::new(project.view(&nothing));
        let on_disk = |folder: &Path| project.root.join(folder).components().collect::<PathBuf>();
        let mut gone = BTreeSet::new();
        for path in paths {
            let below = self.folders.range::<Path, _>((Bound::Included(path.as_path()), Bound::Unbounded));
            gone.extend(below.take_while(|folder| folder.starts_with(path)).cloned());
        }
        if let Some(git) = project.git.as_ref().filter(|_| paths == [PathBuf::new()]) {
            // A commit or a reset moves the branch without rewriting HEAD, but it does write the reflog.
            // A reftable holds all three in its own folder.
            let own = git.folder();
            let common = ["info", "refs/heads", "refs/tags", "reftable"].map(|name| git.common_folder().join(name));
            for folder in [own.join("logs"), own.join("reftable"), own].into_iter().chain(common) {
                self.add(&folder)?;
            }
        }
        let is_folder = |path: &&PathBuf| on_disk(path).symlink_metadata().is_ok_and(|found| found.is_dir());
        let mut unvisited: Vec<PathBuf> = paths.iter().filter(is_folder).cloned().collect();
        let is_manifest = |path: &&PathBuf| path.ends_with("package.json") || path.ends_with("pyproject.toml");
        let mut manifests: Vec<PathBuf> = paths.iter().filter(is_manifest).cloned().collect();
        while let Some(folder) = unvisited.pop() {
            let is_root = folder.as_os_str().is_empty();
            if is_root || (RelPath::new(&folder).is_ok() && !ignores.is_ignored(&folder, true)) {
                // Watched before it is listed, so that a folder made in between is not missed.
                self.add(&on_disk(&folder))?;
                let entries = fs::read_dir(on_disk(&folder)).into_iter().flatten().flatten();
                let inside = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
                unvisited.extend(inside.map(|entry| folder.join(entry.file_name())));
                gone.remove(&folder);
                self.folders.insert(folder);
            } else {
                manifests.extend(manifest_for(&folder));
            }
        }
        for folder in manifests.iter().filter_map(|manifest| manifest.parent()) {
            for packages in package_folders(&on_disk(folder)) {
                self.add(&packages)?;
            }
        }
        for folder in gone {
            // The kernel has already dropped the watch of a folder that was deleted.
            if let Err(error) = self.watcher.unwatch(&on_disk(&folder)) {
                tracing::trace!("no watch to remove: {error}");
            }
            self.folders.remove(&folder);
        }
        Ok(())
    }

    /// Waits for a burst of changes to end, and returns their paths: none if only refs or the index changed.
    /// `None` means stop.
    fn next_burst(&self, messages: &Receiver<Message>) -> Option<BTreeSet<PathBuf>> {
        let nothing = Layer::new();
        let mut ignores = Ignores::new(self.project.view(&nothing));
        let mut paths = BTreeSet::new();
        let mut has_begun = false;
        let mut began = Instant::now();
        let mut last = Instant::now();
        loop {
            let left = (last + QUIET).min(began + LONGEST_BURST).saturating_duration_since(Instant::now());
            let event_paths = match messages.recv_timeout(if has_begun { left } else { Duration::MAX }) {
                Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => return None,
                Ok(Message::Changed(Ok(event))) if !event.need_rescan() => event.paths,
                // Events were lost.
                Ok(Message::Changed(_)) => vec![self.project.root.clone()],
                Err(RecvTimeoutError::Timeout) if is_git_busy(self.project) => {
                    began = Instant::now();
                    last = Instant::now();
                    continue;
                }
                Err(RecvTimeoutError::Timeout) => return Some(paths),
            };
            for path in event_paths {
                let meaning = self.meaning(&path, &mut ignores);
                has_begun |= !matches!(meaning, Meaning::Nothing);
                match meaning {
                    Meaning::Nothing => {}
                    Meaning::GitRef => {
                        last = Instant::now();
                        if paths.is_empty() {
                            began = last;
                        }
                    }
                    Meaning::Changed(path) => {
                        last = Instant::now();
                        if paths.is_empty() {
                            began = last;
                        }
                        paths.insert(path);
                    }
                    Meaning::GitIndex => {
                        began = Instant::now();
                        last = Instant::now();
                        // Which files are tracked, and so never ignored, may have changed.
                        ignores = Ignores::new(self.project.view(&nothing));
                    }
                }
            }
        }
    }

    fn meaning(&self, path: &Path, ignores: &mut Ignores<'_>) -> Meaning {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some(source) = path.strip_prefix(&self.project.root).ok().and_then(|path| RelPath::new(path).ok()) else {
            return match &*name {
                _ if self.refs.as_ref().is_some_and(|refs| path.starts_with(refs)) => Meaning::GitRef,
                "index" => Meaning::GitIndex,
                "HEAD" | "exclude" | "logs" | "tables.list" => Meaning::Changed(PathBuf::new()),
                _ if *path == self.project.root || name.starts_with("rebase-") => Meaning::Changed(PathBuf::new()),
                _ => Meaning::Nothing,
            };
        };
        if name == ".gitignore" {
            Meaning::Changed(source.parent().unwrap_or(Path::new("")).to_owned())
        } else if self.folders.contains(&*source) || !ignores.is_ignored(&source, path.is_dir() && !path.is_symlink()) {
            Meaning::Changed(source.to_path_buf())
        } else if !has_product_name(&source)
            && !path.is_dir()
            && ignores.category(&source, false) == Category::IgnoredFile
        {
            // Tests may read an ignored file, such as `.env`. Ignored paths are never reported, so the `.gitignore` in its
            // folder is reported in its place.
            Meaning::Changed(source.with_file_name(".gitignore"))
        } else {
            manifest_for(&source).map_or(Meaning::Nothing, Meaning::Changed)
        }
    }
}
