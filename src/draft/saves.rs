//! Saves that take several steps. `sed … > file` empties the file and then fills it, and some editors move it away first.
//!
//! A draft that merged with the empty file would lose its decisions and comments. So the change from before that
//! merge is remembered for a while, and the next step of the save is merged with it instead.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Change, Draft};
use crate::repo::{Project, RelPath, Version};

/// How long a save may pause between two steps.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct UnfinishedSaves(Vec<Save>);

/// A save that made a drafted file shorter, and so may be only a first step.
struct Save {
    /// The change before this step was merged.
    before: Arc<Change>,
    /// What the merge left at the change's path, and at its old path if it is a rename.
    after: [(RelPath, Option<Arc<Change>>); 2],
    saved: Option<Version>,
    at: Instant,
}

impl UnfinishedSaves {
    /// As `Draft::merge_saves`, but a file that grows again is merged as if its save had been one step.
    pub fn merge_saves(&mut self, draft: &mut Draft, project: &Project) -> Vec<RelPath> {
        self.0.retain(|save| save.at.elapsed() < LONGEST_PAUSE && save.is_latest_in(draft));
        let mut continued = Vec::new();
        for save in self.0.extract_if(.., |save| save.has_continued(project)) {
            for (path, _) in &save.after {
                draft.remove(path);
            }
            continued.push(save.before.on_disk().0);
            draft.insert(save.before);
        }
        let earlier = draft.clone();
        let mut merged_paths = draft.merge_saves(project);
        for before in earlier.changes().filter(|before| !is_same(draft.get(&before.path), Some(*before))) {
            let (path, known) = before.on_disk();
            if let Ok(saved) = project.read(&path)
                && length(&saved) < length(&known)
            {
                let after = [&before.path, before.base_path()].map(|path| (path.clone(), draft.get(path).cloned()));
                self.0.push(Save { before: before.clone(), after, saved, at: Instant::now() });
            }
        }
        merged_paths.extend(continued);
        merged_paths.sort();
        merged_paths.dedup();
        merged_paths
    }
}

impl Save {
    /// False once anyone has decided, commented or edited on top of the merge.
    fn is_latest_in(&self, draft: &Draft) -> bool {
        self.after.iter().all(|(path, after)| is_same(draft.get(path), after.as_ref()))
    }

    fn has_continued(&self, project: &Project) -> bool {
        project.read(&self.before.on_disk().0).is_ok_and(|now| length(&now) > length(&self.saved))
    }
}

fn is_same(one: Option<&Arc<Change>>, other: Option<&Arc<Change>>) -> bool {
    one.map(Arc::as_ptr) == other.map(Arc::as_ptr)
}

/// A file that is absent is shorter than an empty one.
fn length(version: &Option<Version>) -> Option<usize> {
    version.as_ref().map(|version| version.bytes().len())
}

/// Whether a drafted file has just become empty or absent, as it is in the middle of a save.
pub fn is_being_saved(draft: &Draft, project: &Project) -> bool {
    draft.changes().any(|change| {
        let (path, known) = change.on_disk();
        let now = project.root.join(&path).symlink_metadata().ok().map(|file| file.len() as usize);
        now.unwrap_or(0) == 0 && now < length(&known)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::draft::{Decision, Proposal};
    use crate::testing::{Scratch, file, numbered, path};

    /// Two hunks: the first accepted with a comment, and the second rejected.
    fn reviewed(scratch: &Scratch) -> Draft {
        let mut draft = Draft::default();
        let proposal = Proposal::new(path("a"), file(numbered(60, &[])), file(numbered(60, &[(5, "x"), (30, "y")])));
        draft.propose(&scratch.project, vec![proposal]).unwrap();
        let change = draft.get(&path("a")).unwrap().clone();
        draft.comment(&change, &change.pick([0], |_| true), "a remark");
        draft.decide(&path("a"), &change.pick([0], |_| true), Decision::Accepted);
        draft.decide(&path("a"), &change.pick([1], |_| true), Decision::Rejected);
        draft
    }

    #[test]
    fn a_save_in_steps_merges_as_one_step_would() {
        let whole = numbered(60, &[(55, "mine")]);
        let steps: [&[Option<&str>]; 4] =
            [&[Some("")], &[None], &[None, Some(""), Some(&whole[..100])], &[Some(&whole[..203]), Some(&whole[..300])]];
        for steps in steps {
            let scratch = Scratch::with(&[("a", &numbered(60, &[]))]);
            let mut draft = reviewed(&scratch);
            let mut saves = UnfinishedSaves::default();
            for step in steps.iter().chain([&Some(whole.as_str())]) {
                match step {
                    Some(text) => scratch.write("a", text),
                    None => std::fs::remove_file(scratch.at("a")).unwrap(),
                }
                assert_eq!(saves.merge_saves(&mut draft, &scratch.project), [path("a")]);
                assert_eq!(saves.merge_saves(&mut draft, &scratch.project), []);
            }
            let change = draft.get(&path("a")).unwrap();
            assert_eq!((change.notes.len(), change.is_conflicted(), change.tally().rejected), (1, false, 1));
            assert_eq!(draft.writes()[0].new, file(numbered(60, &[(5, "x"), (55, "mine")])), "{steps:?}");
        }
    }

    #[test]
    fn what_was_done_on_the_shorter_file_is_not_taken_back() {
        let scratch = Scratch::with(&[("a", &numbered(60, &[]))]);
        let mut draft = reviewed(&scratch);
        let mut saves = UnfinishedSaves::default();
        scratch.write("a", numbered(50, &[]));
        saves.merge_saves(&mut draft, &scratch.project);
        let lines = draft.get(&path("a")).unwrap().pick([0], |_| true);
        draft.decide(&path("a"), &lines, Decision::Rejected);
        scratch.write("a", numbered(55, &[]));
        saves.merge_saves(&mut draft, &scratch.project);
        assert_eq!(draft.tally().rejected, 2);
    }

    #[test]
    fn only_a_file_that_was_just_emptied_counts_as_being_saved() {
        let scratch = Scratch::with(&[("a", &numbered(60, &[]))]);
        let mut draft = reviewed(&scratch);
        assert!(!is_being_saved(&draft, &scratch.project));
        scratch.write("a", "");
        assert!(is_being_saved(&draft, &scratch.project));
        draft.merge_saves(&scratch.project);
        assert!(!is_being_saved(&draft, &scratch.project));
    }
}
