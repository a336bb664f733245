//! Flags the hunks that no mode may apply unasked: those that add a secret, or throw away code or uncommitted work.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;

use super::{Change, Draft, Note, NoteKind};
use crate::repo::git::{Git, Saved, saved_versions};
use crate::repo::{Hash, RelPath};

impl Draft {
    /// Puts these lines and findings in place of the file's earlier ones, each on the nearest hunk.
    pub fn set_findings(&mut self, change: &Change, findings: impl Iterator<Item = (usize, String)>) {
        let mut noted = change.clone();
        let hunks = &change.diff().hunks;
        noted.notes.retain(|note| !matches!(note.kind, NoteKind::Finding { .. }));
        for (line, text) in findings {
            let nearest = hunks
                .iter()
                .min_by_key(|hunk| (hunk.new.start + 1).saturating_sub(line) + line.saturating_sub(hunk.new.end));
            noted.add_note(Note {
                place: nearest.and_then(|hunk| change.place_of(hunk)),
                kind: NoteKind::Finding { line, text },
            });
        }
        self.insert(noted);
    }
    /// Looks at the files that have changed since `earlier`.
    pub fn flag_additions(&mut self, earlier: &Self, is_secret: impl Fn(&[u8]) -> bool) {
        for change in self.delta_from(earlier).files {
            let mut flagged = Change::clone(&change);
            let diff = change.diff();
            flagged
                .notes
                .retain(|note| !matches!(note.kind, NoteKind::Secret | NoteKind::Elided | NoteKind::Finding { .. }));
            let elided = super::elisions(diff.old.content().bytes(), diff.new.content().bytes());
            for block in diff.blocks.iter().filter(|block| {
                elided
                    .get(elided.partition_point(|line| *line < block.new.start))
                    .is_some_and(|line| block.new.contains(line))
            }) {
                flagged.add_note(Note { place: Some(block.old.clone()), kind: NoteKind::Elided });
            }
            for block in diff.blocks.iter().filter(|block| is_secret(diff.new.span(block.new.clone()))) {
                flagged.add_note(Note { place: Some(block.old.clone()), kind: NoteKind::Secret });
            }
            self.insert(flagged);
        }
    }

    /// Flags whole files that a command changed. `flags` names them as the command saw them, which is as in `earlier`.
    pub fn flag_files(&mut self, earlier: &Self, flags: &[(RelPath, NoteKind)]) {
        let by_base: HashMap<RelPath, RelPath> =
            self.changes().map(|change| (change.base_path().clone(), change.path.clone())).collect();
        for (path, kind) in flags {
            let base = earlier.get(path).map_or(path, |change| change.base_path());
            if let Some(change) = self.get(path).or_else(|| self.get(by_base.get(base)?)) {
                let mut flagged = Change::clone(change);
                flagged.notes.retain(|note| note.kind != *kind);
                let place = Some(0..change.diff().old.len());
                flagged.add_note(Note { place, kind: kind.clone() });
                self.insert(flagged);
            }
        }
        self.unflag_finished_moves();
    }

    /// A file that was moved aside, and then back or on to a proposed place, is not lost.
    fn unflag_finished_moves(&mut self) {
        let is_move = |note: &Note| matches!(note.kind, NoteKind::MovedAway { .. });
        let moved: Vec<Arc<Change>> =
            self.changes().filter(|change| change.notes.iter().any(is_move)).cloned().collect();
        if moved.is_empty() {
            return;
        }
        let proposed: HashSet<Hash> =
            self.changes().filter_map(|change| Some(change.proposed.as_ref()?.content.hash())).collect();
        let mut finished = BTreeSet::new();
        for change in moved {
            if change.proposed.is_some() || change.versions().any(|base| proposed.contains(&base.content.hash())) {
                let mut unflagged = Change::clone(&change);
                unflagged.notes.retain(|note| !is_move(note));
                self.insert(unflagged);
                finished.insert(change.path.clone());
            }
        }
        if !finished.is_empty() {
            self.pair_renames(&finished);
        }
    }

    /// Looks at what is new since `earlier`. This is what `git checkout .`, `stash`, `reset --hard` and
    /// `clean` come to. A formatter or `sed` that keeps most of each line is not flagged.
    ///
    /// If git cannot be read, every change is flagged, and the error says why.
    pub fn flag_lost_work(&mut self, earlier: &Self, git: &Git) -> Result<()> {
        let changed = self.delta_from(earlier).files;
        let outcome = self.compare_with_git(&changed, earlier, git);
        if outcome.is_err() {
            for change in changed {
                let mut flagged = Change::clone(&change);
                flagged.add_note(Note { place: Some(0..change.diff().old.len()), kind: NoteKind::GitUnreadable });
                self.insert(flagged);
            }
        }
        outcome.context("Git cannot read this repository, so a person must review what commands change")
    }

    fn compare_with_git(&mut self, changed: &[Arc<Change>], earlier: &Self, git: &Git) -> Result<()> {
        if let Some(failure) = git.tracked().failure() {
            bail!("{failure}");
        }
        let changed: Vec<&Arc<Change>> = changed.iter().filter(|change| change.base.is_some()).collect();
        let saved = saved_versions(git, &Vec::from_iter(changed.iter().map(|change| change.base_path())))?;
        for (change, saved) in changed.into_iter().zip(saved) {
            let fresh: HashSet<_> =
                change.fresh_places(earlier.get(&change.path).map(Arc::as_ref)).into_iter().collect();
            let mut lost = lost_places(change, &saved);
            lost.retain(|place| fresh.contains(place));
            if !lost.is_empty() {
                let mut flagged = Change::clone(change);
                lost.into_iter().for_each(|place| {
                    flagged.add_note(Note { place: Some(place), kind: NoteKind::RemovesUncommitted })
                });
                self.insert(flagged);
            }
        }
        Ok(())
    }
}

fn lost_places(change: &Change, saved: &Saved) -> Vec<Range<usize>> {
    let base = change.base.as_ref().map_or(&[][..], |version| version.bytes());
    let commits = || [&saved.head].into_iter().chain(&saved.merging);
    // Endings are left out of every comparison, since git may convert them on checkout.
    if commits().any(|committed| base.lines().eq(committed.lines())) {
        return Vec::new();
    }
    if change.is_opaque() {
        return Vec::from_iter((change.from.is_none()).then_some(0..0));
    }
    let diff = change.diff();
    // Going back to one side of a merge resolves it. Only the user's own lines can be lost then.
    let has_markers = base.lines().any(|line| line.starts_with(b"<<<<<<<") && is_conflict_marker(line));
    let is_reverted = saved.merging.is_empty()
        && !has_markers
        && [&saved.head].into_iter().chain(&saved.staged).any(|old| diff.new.content().bytes().lines().eq(old.lines()));
    let committed: HashSet<&[u8]> = commits().flat_map(|committed| committed.lines()).collect();
    let is_work = |line: &&[u8]| {
        !(committed.contains(line) || line.trim().is_empty() || (has_markers && is_conflict_marker(line)))
    };
    let loses_work = |old: &[u8], new: &[u8]| {
        let mut uncommitted = old.lines().filter(is_work).peekable();
        if uncommitted.peek().is_none() {
            return false;
        }
        let kept: HashSet<&[u8]> = words(new).collect();
        let mostly_gone =
            |line: &[u8]| 2 * words(line).filter(|word| kept.contains(word)).count() < words(line).count();
        new.lines().all(|line| committed.contains(line)) || uncommitted.any(mostly_gone)
    };
    let lost = diff
        .blocks
        .iter()
        .filter(|block| is_reverted || loses_work(diff.old.span(block.old.clone()), diff.new.span(block.new.clone())));
    lost.map(|block| block.old.clone()).collect()
}

/// `<<<<<<< HEAD`, `|||||||`, `=======` or `>>>>>>> topic`. An attribute can make them longer.
fn is_conflict_marker(line: &[u8]) -> bool {
    let mark = line.split_str(" ").next().unwrap_or_default();
    mark.len() >= 7 && b"<|=>".iter().any(|sign| mark.iter().all(|byte| byte == sign))
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::draft::Proposal;
    use crate::repo::git::tests::shell;
    use crate::testing::{Scratch, file, path};

    /// Whether a command that leaves `text` in `name` is held, in the repository that `set_up` makes.
    fn is_held(set_up: &str, name: &str, text: &str) -> bool {
        let scratch = Scratch::with(&[("f", "alpha\nx = 1\n")]);
        assert!(shell(&scratch, set_up), "{set_up}");
        let project = &scratch.project;
        let mut draft = Draft::default();
        draft
            .propose(project, vec![Proposal::new(path(name), project.read(&path(name)).unwrap(), file(text))])
            .unwrap();
        let _ = draft.flag_lost_work(&Draft::default(), &Git::new(&project.root));
        draft.accept_unflagged(&[]);
        draft.writes().is_empty()
    }

    #[test]
    fn uncommitted_work_is_guarded_in_any_state_of_the_repository() {
        for state in [
            "init && git add f",
            "init && commit && git checkout -q --orphan fresh",
            "init --object-format=sha256 && commit",
            "init && commit && git update-index --assume-unchanged f",
            "init && git config filter.up.clean 'tr a-z A-Z' && git config filter.up.smudge 'tr A-Z a-z' &&
             echo 'f filter=up' > .gitattributes && commit",
        ] {
            assert!(is_held(&format!("{state} && printf 'alpha\\nx = 2\\n' > f"), "f", "alpha\nx = 1\n"), "{state}");
        }
    }

    #[test]
    fn any_change_is_held_while_git_cannot_be_read() {
        for name in ["f", "new"] {
            assert!(is_held("init && commit && echo '[' > .git/config", name, "alpha\nx = 1\nmore\n"), "{name}");
        }
    }

    #[test]
    fn a_committed_line_may_change_in_a_submodule_or_a_filtered_file() {
        let filtered = "init && git config filter.up.clean 'tr a-z A-Z' && echo 'f filter=up' > .gitattributes";
        assert!(!is_held(&format!("{filtered} && commit"), "f", "other\nx = 1\n"));
        let edited = format!("{filtered} && git config filter.up.smudge 'tr A-Z a-z' && commit && echo mine >> f");
        assert!(!is_held(&edited, "f", "other\nx = 1\nmine\n"));
        let nested = "mkdir sub && mv f sub && (cd sub && init && commit) && init && commit";
        assert!(!is_held(nested, "sub/f", "other\nx = 1\n"));
        assert!(is_held(&format!("{nested} && echo mine >> sub/f"), "sub/f", "alpha\nx = 1\n"));
    }

    #[test]
    fn resolving_a_conflict_loses_only_lines_that_the_user_wrote() {
        let merge = "init && commit && git switch -qc topic && echo theirs > f && echo added > g && commit &&
            git switch -q main && echo ours > f && commit && ! git -c merge.conflictStyle=diff3 merge topic";
        for resolved in ["ours\n", "theirs\n", "ours\ntheirs\n", "neither\n"] {
            assert!(!is_held(merge, "f", resolved), "{resolved}");
        }
        assert!(!is_held(merge, "g", "changed\n"));
        assert!(is_held(&format!("{merge} && echo mine >> f"), "f", "ours\n"));
    }
}
