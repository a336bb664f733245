//! The paths that a confined command looked for. They show what it went without, even if it says nothing of that.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

/// Bounds the memory that one command can take.
const MAX_PATHS: usize = 500_000;

/// These mean something else in each process.
const PER_PROCESS: [&str; 2] = ["/proc", "/dev"];

/// Set `Extras::lookups` to have them recorded. Only Linux can, and it slows each of the command's lookups.
#[derive(Debug, Default)]
pub struct Lookups {
    paths: Mutex<BTreeSet<PathBuf>>,
}

impl Lookups {
    /// As the user's own programs would name them. Links in them are not followed.
    pub fn paths(&self) -> BTreeSet<PathBuf> {
        self.paths.lock().clone()
    }
}

/// Adds one command's paths to its `Lookups`.
#[derive(Clone)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct LookupRecorder {
    lookups: Arc<Lookups>,
    top: PathBuf,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
impl LookupRecorder {
    pub fn new(lookups: Arc<Lookups>) -> Self {
        Self { lookups, top: "/".into() }
    }

    /// For a command that finds the project and the home folder below `top`, each at its own full path.
    pub fn below(self, top: PathBuf) -> Self {
        Self { top, ..self }
    }

    /// `path` is absolute.
    pub fn record(&self, path: &Path) {
        let path = without_dots(&Path::new("/").join(path.strip_prefix(&self.top).unwrap_or(path)));
        let mut paths = self.lookups.paths.lock();
        if paths.len() < MAX_PATHS && !PER_PROCESS.iter().any(|folder| path.starts_with(folder)) {
            paths.insert(path);
        }
    }
}

/// `path` with each `.` and `..` worked out from its text alone.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => {
                plain.pop();
            }
            Component::CurDir => {}
            component => plain.push(component),
        }
    }
    plain
}
