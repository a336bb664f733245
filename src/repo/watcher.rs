//! Tells when the user's source files or git's HEAD change. Ignored folders take no watches.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

use super::{Ignores, Kind, Layer, Project, RelPath};

/// An editor's save and a branch switch are several steps; this much quiet means that they are over.
const QUIET: Duration = Duration::from_millis(40);
const LONGEST_BURST: Duration = Duration::from_secs(1);
/// How often to look when the system has no watches left.
const POLL: Duration = Duration::from_secs(2);

enum Signal {
    Changed(notify::Result<notify::Event>),
    Stop,
}

/// Watches until it is dropped.
pub struct Watcher(Sender<Signal>);

impl Watcher {
    /// Calls `changed` on a thread of its own: once when the watches stand, then after each burst of changes.
    pub fn start(project: Project, changed: impl Fn() + Send + 'static) -> Self {
        let (sender, signals) = mpsc::channel();
        let events = sender.clone();
        thread::spawn(move || {
            let forward = move |event| drop(events.send(Signal::Changed(event)));
            // Without the mask, every read of a file would be an event.
            let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
            let mut watches = Watches { watcher: RecommendedWatcher::new(forward, config).ok(), project };
            watches.add_git();
            watches.add_tree(Path::new(""));
            changed();
            while let Some(paths) = watches.next_burst(&signals) {
                if watches.absorb(&paths) {
                    changed();
                }
            }
        });
        Self(sender)
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let _ = self.0.send(Signal::Stop);
    }
}

struct Watches {
    project: Project,
    /// `None` once the system refuses more watches.
    watcher: Option<RecommendedWatcher>,
}

impl Watches {
    fn add(&mut self, folder: &Path) {
        let outcome = self.watcher.as_mut().map(|watcher| watcher.watch(folder, RecursiveMode::NonRecursive));
        if let Some(Err(notify::Error { kind: notify::ErrorKind::MaxFilesWatch, .. })) = outcome {
            self.watcher = None;
        }
    }

    fn add_git(&mut self) {
        if let Some(folder) = self.project.git.as_ref().map(|git| git.folder()) {
            self.add(&folder);
            // A commit or a reset moves the branch without rewriting HEAD, but it does write the reflog.
            self.add(&folder.join("logs"));
        }
    }

    fn add_tree(&mut self, folder: &Path) {
        let project = self.project.clone();
        self.add(&project.root.join(folder).components().collect::<PathBuf>());
        project.view(&Layer::new()).walk(folder, &mut |path, kind| {
            if kind == Kind::Folder {
                self.add(&project.root.join(path));
            }
            if self.watcher.is_some() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
    }

    /// The paths that changed, where the root stands for "anything". `None` means stop.
    fn next_burst(&self, signals: &Receiver<Signal>) -> Option<BTreeSet<PathBuf>> {
        let mut paths = BTreeSet::new();
        let mut began: Option<Instant> = None;
        loop {
            let patience = match (began, &self.watcher) {
                (Some(_), _) => QUIET,
                (None, Some(_)) => Duration::MAX,
                (None, None) => POLL,
            };
            let over = match signals.recv_timeout(patience) {
                Ok(Signal::Stop) | Err(RecvTimeoutError::Disconnected) => return None,
                Ok(Signal::Changed(event)) => {
                    match event {
                        Ok(event) if !event.need_rescan() => paths.extend(event.paths),
                        _ => paths.extend([self.project.root.clone()]),
                    }
                    began.get_or_insert_with(Instant::now).elapsed() > LONGEST_BURST
                }
                Err(RecvTimeoutError::Timeout) => true,
            };
            if over && !self.project.git.as_ref().is_some_and(|git| git.is_busy()) {
                return Some(paths);
            }
        }
    }

    /// Watches new folders, and says whether any of `paths` matters.
    fn absorb(&mut self, paths: &BTreeSet<PathBuf>) -> bool {
        let (project, layer) = (self.project.clone(), Layer::new());
        let mut ignores = Ignores::new(project.view(&layer));
        let mut matters = paths.is_empty();
        for path in paths {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if *path == project.root || name == ".gitignore" {
                self.add_tree(Path::new(""));
                matters = true;
            } else if let Some(source) = path.strip_prefix(&project.root).ok().and_then(|path| RelPath::new(path).ok())
            {
                let is_folder = path.is_dir() && !path.is_symlink();
                if !ignores.is_ignored(&source, is_folder) {
                    if is_folder {
                        self.add_tree(&source);
                    }
                    matters = true;
                }
            } else {
                matters |= name == "HEAD" || name.starts_with("rebase-");
            }
        }
        matters
    }
}
