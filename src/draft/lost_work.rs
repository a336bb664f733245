//! Flags a command's changes that would throw away work which is in no commit.
//!
//! `git checkout .`, `stash`, `reset --hard` and `clean` make such changes. A formatter or a `sed` that keeps most of
//! each line is not flagged.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;

use super::conflict_markers::is_conflict_marker;
use super::{Change, Draft, Note, NoteKind};
use crate::repo::git::{Git, VersionsInGit, versions_in_git};

/// Checks what is new since `earlier`. If git cannot be read, all of that is flagged, and the error says why.
pub fn flag_lost_work(draft: &mut Draft, earlier: &Draft, git: &Git) -> Result<()> {
    let changed = draft.delta_from(earlier).files;
    let outcome = compare_with_git(draft, &changed, earlier, git);
    if outcome.is_err() {
        for change in changed {
            let mut flagged = Change::clone(&change);
            flagged.add_file_note(NoteKind::GitUnreadable);
            draft.insert(flagged);
        }
    }
    outcome.context("Git cannot read this repository, so a person must review what commands change")
}

/// For a draft whose history is about to land. Lines that one of its commits holds are then not lost.
pub fn unflag_committed_work(draft: &mut Draft) {
    let is_flag = |note: &Note| note.kind == NoteKind::RemovesUncommitted;
    let flagged: Vec<Arc<Change>> =
        draft.changes().filter(|change| change.notes.iter().any(is_flag)).cloned().collect();
    for change in flagged {
        let Some(base) = &change.base else { continue };
        let of_commits = draft.history().commits().flat_map(|commit| &commit.changes);
        let of_file = of_commits.filter(|committed| [&change.path, change.base_path()].contains(&&committed.path));
        let versions: Vec<&[u8]> = of_file.filter_map(|committed| Some(committed.proposed.as_ref()?.bytes())).collect();
        let is_whole_file_committed = versions.iter().any(|version| version.lines().eq(base.bytes().lines()));
        let committed: HashSet<&[u8]> = versions.iter().flat_map(|version| version.lines()).collect();
        let is_committed = |place: &Range<usize>| {
            let mut lines = base.bytes().lines().skip(place.start).take(place.len());
            !place.is_empty() && lines.all(|line| committed.contains(line))
        };
        let mut unflagged = Change::clone(&change);
        unflagged.notes.retain(|note| {
            !is_flag(note) || !(is_whole_file_committed || note.place.as_ref().is_some_and(is_committed))
        });
        if unflagged.notes.len() < change.notes.len() {
            draft.insert(unflagged);
        }
    }
}

fn compare_with_git(draft: &mut Draft, changed: &[Arc<Change>], earlier: &Draft, git: &Git) -> Result<()> {
    if let Some(failure) = git.tracked().failure() {
        bail!("{failure}");
    }
    let changed: Vec<&Arc<Change>> = changed.iter().filter(|change| change.base.is_some()).collect();
    let paths: Vec<_> = changed.iter().map(|change| change.base_path()).collect();
    for (change, in_git) in changed.iter().zip(versions_in_git(git, &paths)?) {
        let new_places: HashSet<_> =
            change.new_places(earlier.get(&change.path).map(Arc::as_ref)).into_iter().collect();
        let mut lost = lost_places(change, &in_git);
        lost.retain(|place| new_places.contains(place));
        if !lost.is_empty() {
            let mut flagged = Change::clone(change);
            for place in lost {
                flagged.add_note(Note { place: Some(place), kind: NoteKind::RemovesUncommitted });
            }
            draft.insert(flagged);
        }
    }
    Ok(())
}

/// The lines of the base at which `change` removes something that git could not give back.
fn lost_places(change: &Change, in_git: &VersionsInGit) -> Vec<Range<usize>> {
    let base = change.base.as_ref().map_or(&[][..], |version| version.bytes());
    let commits = || [&in_git.head].into_iter().chain(&in_git.merging);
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
    let is_reverted = in_git.merging.is_empty()
        && !has_markers
        && [&in_git.head]
            .into_iter()
            .chain(&in_git.staged)
            .any(|old| diff.new.content().bytes().lines().eq(old.lines()));
    let committed: HashSet<&[u8]> = commits().flat_map(|committed| committed.lines()).collect();
    let is_work = |line: &&[u8]| {
        !(committed.contains(line) || line.trim().is_empty() || (has_markers && is_conflict_marker(line)))
    };
    let loses_work = |old: &[u8], new: &[u8]| {
        let mut uncommitted = old.lines().filter(is_work).peekable();
        if uncommitted.peek().is_none() {
            return false;
        }
        let remaining: HashSet<&[u8]> = words(new).collect();
        let mostly_gone =
            |line: &[u8]| 2 * words(line).filter(|word| remaining.contains(word)).count() < words(line).count();
        new.lines().all(|line| committed.contains(line)) || uncommitted.any(mostly_gone)
    };
    let lost = diff
        .blocks
        .iter()
        .filter(|block| is_reverted || loses_work(diff.old.span(block.old.clone()), diff.new.span(block.new.clone())));
    lost.map(|block| block.old.clone()).collect()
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
        let outcome = flag_lost_work(&mut draft, &Draft::default(), &Git::new(&project.root));
        assert_eq!(
            outcome.is_err(),
            draft.changes().flat_map(|change| &change.notes).any(|note| note.kind == NoteKind::GitUnreadable)
        );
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
