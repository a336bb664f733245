//! Finds out which of a few files a command opens, at no cost to the command.

use std::path::Path;

use crate::repo::RelPath;

pub struct OpenWatch {
    /// Each file, with the number of its watch. A file without one counts as opened.
    files: Vec<(RelPath, Option<i32>)>,
    #[cfg(target_os = "linux")]
    events: Option<std::os::fd::OwnedFd>,
}

#[cfg(target_os = "linux")]
impl OpenWatch {
    /// Watches `files` below `top`. With no `top`, they all count as opened.
    pub fn start(top: Option<&Path>, files: &[RelPath]) -> Self {
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
        let events = top.and_then(|_| inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok());
        let watch = |file: &RelPath| {
            inotify::add_watch(events.as_ref()?, top?.join(file), WatchFlags::OPEN | WatchFlags::ONESHOT).ok()
        };
        Self { files: files.iter().map(|file| (file.clone(), watch(file))).collect(), events }
    }

    /// The watches that have had an event. A file that was replaced has had one too.
    fn triggered(&self) -> Vec<i32> {
        let Some(events) = &self.events else { return Vec::new() };
        let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
        let mut reader = rustix::fs::inotify::Reader::new(events, &mut buffer);
        std::iter::from_fn(|| reader.next().ok().map(|event| event.wd())).collect()
    }

    pub fn finish(self) -> Vec<RelPath> {
        let triggered = self.triggered();
        let opened = self.files.into_iter().filter(|(_, watch)| watch.is_none_or(|watch| triggered.contains(&watch)));
        opened.map(|(file, _)| file).collect()
    }
}

#[cfg(not(target_os = "linux"))]
impl OpenWatch {
    pub fn start(_: Option<&Path>, files: &[RelPath]) -> Self {
        Self { files: files.iter().map(|file| (file.clone(), None)).collect() }
    }

    pub fn finish(self) -> Vec<RelPath> {
        self.files.into_iter().map(|(file, _)| file).collect()
    }
}
