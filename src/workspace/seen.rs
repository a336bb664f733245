//! What an agent believes each file to hold, so that the user's later saves are noticed.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::draft_store::DraftStore;
use super::inbox::Inbox;
use crate::draft::Write;
use crate::repo::{Project, RelPath, Stamp, Version};

const MAX_REMEMBERED_BYTES: usize = 32 << 20;

struct SeenFile {
    /// The file as the agent last read or wrote it.
    drafted: Option<Version>,
    /// The user's file at that moment.
    on_disk: Option<Version>,
    /// The user's file when it was last compared with `on_disk`.
    stamp: Option<Stamp>,
}

impl SeenFile {
    fn size(&self) -> usize {
        self.drafted.iter().chain(&self.on_disk).map(|version| version.bytes().len()).sum()
    }

    fn was_saved_since(&self, project: &Project, path: &RelPath) -> bool {
        project.read(path).is_ok_and(|now| now != self.on_disk)
    }
}

pub struct SeenFiles {
    files: Mutex<BTreeMap<RelPath, SeenFile>>,
    project: Project,
    draft: Arc<DraftStore>,
    inbox: Arc<Inbox>,
}

impl SeenFiles {
    pub(super) fn new(project: &Project, draft: &Arc<DraftStore>, inbox: &Arc<Inbox>) -> Self {
        Self { files: Mutex::default(), project: project.clone(), draft: draft.clone(), inbox: inbox.clone() }
    }

    /// Remembers that the agent knows the file as `drafted`.
    pub(super) fn note(&self, path: &RelPath, drafted: Option<Version>) {
        let stamp = Stamp::of(&self.project.root.join(path));
        let mut on_disk = self.project.read(path).ok().flatten();
        if on_disk == drafted {
            // Equal versions then share their bytes.
            on_disk.clone_from(&drafted);
        }
        let mut files = self.files.lock();
        let mut size: usize = files.values().map(SeenFile::size).sum();
        while size > MAX_REMEMBERED_BYTES
            && let Some((_, forgotten)) = files.pop_first()
        {
            size -= forgotten.size();
        }
        files.insert(path.clone(), SeenFile { drafted, on_disk, stamp });
    }

    pub(super) fn contains(&self, path: &RelPath) -> bool {
        self.files.lock().contains_key(path)
    }

    /// What the agent last saw of a file, if the user has saved the file since. `Some(None)`: it saw no file there.
    pub(super) fn stale_version(&self, path: &RelPath) -> Option<Option<Version>> {
        let files = self.files.lock();
        let file = files.get(path)?;
        file.was_saved_since(&self.project, path).then(|| file.drafted.clone())
    }

    /// Keeps an apply from being taken for a save by the user.
    pub fn note_applied(&self, writes: &[Write]) {
        let mut files = self.files.lock();
        for write in writes {
            if let Some(file) = files.get_mut(&write.path)
                && file.on_disk == write.old
            {
                file.on_disk.clone_from(&write.new);
            }
        }
    }

    /// Tells the agent, once for each save, which of the files that it has seen have changed.
    pub fn report_saves(&self) {
        let draft = self.draft.snapshot();
        let mut saved = Vec::new();
        for (path, file) in self.files.lock().iter_mut() {
            let stamp = Stamp::of(&self.project.root.join(path));
            if stamp == file.stamp {
                continue;
            }
            file.stamp = stamp;
            // The save of a drafted file is reported when it is merged.
            if draft.get(path).is_none() && file.was_saved_since(&self.project, path) {
                saved.push(path.clone());
            }
        }
        self.inbox.tell_of_saves(&saved);
    }
}
