//! The history of applies, and the draft that reverses one of them.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::RepoChange;
use super::transaction::{Applied, history_ids, read_applied};
use crate::draft::{Draft, Proposal, Write};
use crate::repo::Project;

const MAX_HISTORY: usize = 100;
const MAX_REVERT_TITLE_CHARS: usize = 64;
const WAYS_ON: &str = "Put git back as that apply left it and undo again, or use `git revert`";

/// The latest applies, newest first. A damaged record is passed over.
pub fn history(project: &Project) -> Vec<Applied> {
    let latest = history_ids(project).into_iter().rev().take(MAX_HISTORY);
    let read =
        |id| read_applied(project, id).inspect_err(|error| tracing::warn!("apply {id} is left out: {error:#}")).ok();
    latest.filter_map(read).collect()
}

/// The undo that reverses apply `id` at present. One that was itself undone does not count.
pub fn undone_by(history: &[Applied], id: u64) -> Option<u64> {
    let undos = history.iter().filter(|later| later.undoes == Some(id) && later.id > id);
    undos.map(|undo| undo.id).find(|&undo| undone_by(history, undo).is_none())
}

/// An apply, and an undecided draft that reverses it and keeps later edits. An overlap is a conflict hunk.
///
/// The draft is empty if only the apply's change of the repository is left to reverse.
/// With no id it is the newest apply that is neither an undo nor undone, so that repeating this walks back.
pub fn draft_for(project: &Project, id: Option<u64>) -> Result<(Applied, Draft)> {
    let history = history(project);
    let id = id.map_or_else(|| newest_not_undone(&history), Ok)?;
    ensure!(history_ids(project).contains(&id), "this project has no apply {id}; `galley undo --list` shows the ids");
    let applied = read_applied(project, id)?;
    let store = project.store();
    let mut proposals = Vec::new();
    for Write { path, old, new } in &applied.writes {
        for version in old.iter().chain(new) {
            store.load(&version.content).with_context(|| {
                format!("apply {id} cannot be undone, as the stored content of {path} is lost; use git or a backup")
            })?;
        }
        proposals.push(Proposal::new(path.clone(), new.clone(), old.clone()));
    }
    let mut draft = Draft::default();
    draft.propose(project, proposals)?;
    if !draft.is_empty() {
        return Ok((applied, draft));
    }
    match (reversal_in_git(project, id), undone_by(&history, id)) {
        (Ok(Some(_)), _) => Ok((applied, draft)),
        (_, Some(undo)) => bail!("apply {id} is undone already; `galley undo {undo}` brings it back"),
        (Err(error), None) => bail!("Nothing was undone: apply {id} changed git, and now {error:#}. {WAYS_ON}."),
        (Ok(None), None) => {
            bail!("nothing of apply {id} is left to reverse; give another id from `galley undo --list`")
        }
    }
}

/// What reverses the change that apply `id` made in the repository, if it made one. An error is a clause.
pub fn reversal_in_git(project: &Project, id: u64) -> Result<Option<RepoChange>> {
    let (Some(change), Some(git)) = (read_applied(project, id)?.git, &project.git) else { return Ok(None) };
    for blob in change.blobs() {
        project.store().load(blob).context("the stored state of git is lost")?;
    }
    change.reversal(git)
}

/// For a preview, whose diff shows only the files.
pub fn describe_reversal_in_git(project: &Project, id: u64) -> Option<String> {
    match reversal_in_git(project, id) {
        Ok(reversal) => reversal.map(|reversal| format!("In git, the undo will have {}.", reversal.summary())),
        Err(error) => Some(format!("The change in git cannot be undone, since {error:#}.")),
    }
}

fn newest_not_undone(history: &[Applied]) -> Result<u64> {
    let Some(newest) = history.first() else {
        bail!("nothing has been applied in this project, so there is nothing to undo");
    };
    let standing = history.iter().find(|applied| applied.undoes.is_none() && undone_by(history, applied.id).is_none());
    standing
        .map(|applied| applied.id)
        .with_context(|| format!("every apply is undone already; `galley undo {}` reverses the last undo", newest.id))
}

/// What reverses an apply while keeping later edits.
pub struct Reversal {
    pub undone: Applied,
    pub writes: Vec<Write>,
    pub git: Option<RepoChange>,
}

/// Fails if a later edit overlaps the apply, or if a ref that it moved has moved on.
pub fn reversal(project: &Project, id: Option<u64>) -> Result<Reversal> {
    let (applied, draft) = draft_for(project, id)?;
    let id = applied.id;
    let git = reversal_in_git(project, id).map_err(|error| {
        anyhow!("Nothing was undone: apply {id} changed git, and now {error:#}. {WAYS_ON}. `galley undo --tui {id}` takes the files alone.")
    })?;
    if let Some(change) = draft.changes().find(|change| change.is_conflicted()) {
        bail!(
            "Nothing was undone: later edits to {} overlap apply {id}. Choose line by line with `galley undo --tui {id}`.",
            change.path
        );
    }
    Ok(Reversal { undone: applied, writes: draft.proposed_changes(), git })
}

pub fn undo_title(undone: &Applied) -> String {
    format!("undo: {}", undone.title)
}

pub fn revert_message(undone: &Applied) -> String {
    let title: String = undone.title.chars().take(MAX_REVERT_TITLE_CHARS).collect();
    match &undone.commit {
        Some(commit) => format!("revert: {title}\n\nThis reverts commit {commit}."),
        None => format!("revert: {title}"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::apply::transaction::ApplyLock;
    use crate::draft::Change;
    use crate::draft::tests::{awkward_version, decide_at_random};
    use crate::testing::{Scratch, file, numbered, path, seeded};

    fn apply(scratch: &Scratch, text: &str) {
        let write = Write { path: path("f"), old: scratch.project.read(&path("f")).unwrap(), new: file(text) };
        ApplyLock::for_test(&scratch.project).apply("edit", None, vec![write]).unwrap();
    }

    fn undo(scratch: &Scratch, id: Option<u64>) -> Result<u64> {
        let (applied, mut draft) = draft_for(&scratch.project, id)?;
        draft.accept_unflagged(&[]);
        ApplyLock::for_test(&scratch.project).apply("undo", Some(applied.id), draft.writes())?;
        Ok(applied.id)
    }

    fn refusal(scratch: &Scratch, id: Option<u64>) -> String {
        draft_for(&scratch.project, id).unwrap_err().to_string()
    }

    #[test]
    fn repeating_walks_back_and_an_undo_is_undone_by_its_id() {
        let scratch = Scratch::with(&[("f", "0\n")]);
        apply(&scratch, "1\n");
        apply(&scratch, "2\n");
        assert_eq!((undo(&scratch, None).unwrap(), scratch.read("f")), (2, "1\n".into()));
        assert_eq!((undo(&scratch, None).unwrap(), scratch.read("f")), (1, "0\n".into()));
        assert!(refusal(&scratch, None).contains("`galley undo 4`"));
        assert!(refusal(&scratch, Some(1)).contains("`galley undo 4`"));
        undo(&scratch, Some(4)).unwrap();
        assert_eq!(scratch.read("f"), "1\n");
        let history = history(&scratch.project);
        assert_eq!([1, 2, 4].map(|id| undone_by(&history, id)), [None, Some(3), Some(5)]);
        assert_eq!(undo(&scratch, None).unwrap(), 1);
    }

    #[test]
    fn later_edits_are_kept_and_an_overlap_is_a_conflict() {
        let scratch = Scratch::with(&[("f", &numbered(9, &[]))]);
        apply(&scratch, &numbered(9, &[(2, "applied")]));
        scratch.write("f", numbered(9, &[(2, "mine")]));
        assert!(draft_for(&scratch.project, None).unwrap().1.get(&path("f")).unwrap().has_conflict(0));
        scratch.write("f", numbered(9, &[(2, "applied"), (3, "mine")]));
        undo(&scratch, None).unwrap();
        assert_eq!(scratch.read("f"), numbered(9, &[(3, "mine")]));
    }

    #[test]
    fn each_refusal_says_why() {
        let scratch = Scratch::with(&[("f", "0\n")]);
        assert!(refusal(&scratch, None).contains("nothing has been applied"));
        apply(&scratch, "1\n");
        assert!(refusal(&scratch, Some(7)).contains("no apply 7"));
        scratch.write("f", "0\n");
        assert!(refusal(&scratch, None).contains("left to reverse"));
        std::fs::remove_dir_all(scratch.project.data.join("content")).unwrap();
        assert!(refusal(&scratch, None).contains("content of f is lost"));
    }

    #[test]
    fn a_commit_is_noted_in_its_applys_record() {
        let scratch = Scratch::with(&[]);
        apply(&scratch, "1\n");
        ApplyLock::for_test(&scratch.project).note_commit(1, "abc").unwrap();
        assert_eq!(history(&scratch.project)[0].commit.as_deref(), Some("abc"));
    }

    proptest! {
        #![proptest_config(seeded(60))]

        #[test]
        fn apply_then_undo_restores(
            files in prop::array::uniform3((awkward_version(), awkward_version())),
            seed: u64,
        ) {
            let scratch = Scratch::with(&[]);
            let mut draft = Draft::default();
            let names = ["a", "b", "c"];
            for (name, (old, new)) in names.into_iter().zip(files) {
                if let Some(old) = &old { old.create(&scratch.at(name)).unwrap(); }
                if let Some(mut change) = Change::between((path(name), old), (path(name), new)) {
                    decide_at_random(&mut change, seed);
                    draft.insert(change);
                }
            }
            prop_assume!(!draft.writes().is_empty());
            let tree = || names.map(|name| scratch.project.read(&path(name)).unwrap());
            let before = tree();
            ApplyLock::for_test(&scratch.project).apply("edit", None, draft.writes()).unwrap();
            let after = tree();
            undo(&scratch, None).unwrap();
            prop_assert_eq!(tree(), before);
            undo(&scratch, Some(2)).unwrap();
            prop_assert_eq!(tree(), after);
        }
    }
}
