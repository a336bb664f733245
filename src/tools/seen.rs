//! What the agent believes each file to hold, so that the user's later saves are noticed.

use super::Workspace;
use crate::draft::Write;
use crate::repo::{RelPath, Stamp, Version};

const MAX_SEEN_BYTES: usize = 32 << 20;
const NAMED_FILES: usize = 20;

/// A file as the agent last saw it, and as the user's tree had it then.
pub(super) struct Seen {
    drafted: Option<Version>,
    on_disk: Option<Version>,
    /// The file when it was last compared with `on_disk`.
    checked: Option<Stamp>,
}

impl Workspace {
    pub(super) fn note_seen(&self, path: &RelPath, drafted: Option<Version>) {
        let checked = Stamp::of(&self.project.root.join(path));
        let on_disk = self.project.read(path).ok().flatten();
        let mut seen = self.seen.lock();
        let size =
            |seen: &Seen| seen.drafted.iter().chain(&seen.on_disk).map(|version| version.bytes().len()).sum::<usize>();
        while seen.values().map(size).sum::<usize>() > MAX_SEEN_BYTES && seen.pop_first().is_some() {}
        seen.insert(
            path.clone(),
            Seen { on_disk: if on_disk == drafted { drafted.clone() } else { on_disk }, drafted, checked },
        );
    }

    pub(super) fn has_seen(&self, path: &RelPath) -> bool {
        self.seen.lock().contains_key(path)
    }

    /// What the agent last saw of a file, if the user has saved it since.
    pub(super) fn seen_before_a_save(&self, path: &RelPath) -> Option<Option<Version>> {
        let seen = self.seen.lock();
        seen.get(path)
            .filter(|seen| self.project.read(path).is_ok_and(|now| now != seen.on_disk))
            .map(|seen| seen.drafted.clone())
    }

    /// An apply is no save of the user's, though it changes their files.
    pub fn note_applied(&self, writes: &[Write]) {
        let mut seen = self.seen.lock();
        for write in writes {
            if let Some(seen) = seen.get_mut(&write.path).filter(|seen| seen.on_disk == write.old) {
                seen.on_disk.clone_from(&write.new);
            }
        }
    }

    /// Tells the agent, once for each save, which of the files that it has read have changed.
    pub fn tell_of_saves(&self) {
        let draft = self.draft();
        let mut saved = Vec::new();
        for (path, seen) in self.seen.lock().iter_mut() {
            let stamp = Stamp::of(&self.project.root.join(path));
            // A save of a drafted file is told of when it is merged.
            if std::mem::replace(&mut seen.checked, stamp) != stamp
                && draft.get(path).is_none()
                && self.project.read(path).is_ok_and(|now| now != seen.on_disk)
            {
                saved.push(path.clone());
            }
        }
        self.tell_of_edits(&saved);
    }

    pub(super) fn tell_of_edits(&self, paths: &[RelPath]) {
        let mut names: Vec<String> = paths.iter().take(NAMED_FILES).map(RelPath::to_string).collect();
        names.extend((paths.len() > NAMED_FILES).then(|| format!("and {} more", paths.len() - NAMED_FILES)));
        if !names.is_empty() {
            let text = format!("The user edited {}. Read again before you edit there.", names.join(", "));
            self.tell_agent(&text);
            // A save is merged once, by whichever agent comes first.
            self.recorder.of_parent().iter().for_each(|parent| self.tell_agent_of(parent, &text));
        }
    }
}
