//! The user's own merge, cherry-pick or rebase: resolved, concluded and undone.

use super::landing::{AUTO, land_and_undo, project, snapshot, status, subjects, task, undo};
use super::*;
use crate::protocol::Reply;
use crate::repo::git::tests::{each_owned_form, shell as users_shell};
use crate::testing::server::write_file;

/// `main` and `theirs` have each changed `b`. The second has added `c` too, in a commit by Ann.
const RIVALS: &str = "git switch -qc theirs; echo theirs > b; echo c > c; git add -A;
    git commit -qm theirs --author 'Ann <ann@example.invalid>'; git switch -q main; echo ours > b; git commit -qam ours";

fn stopped_at(command: &str) -> Scratch {
    project(&format!("{RIVALS}; ! git {command} > /dev/null 2>&1"))
}

#[test]
fn a_conflict_that_the_agent_only_edits_is_resolved_in_git_too() {
    let scratch = stopped_at("merge theirs");
    let before = snapshot(&scratch);
    let mut live = Live::after_calls(scratch, "", &[write_file("b", "both\n")]);
    live.land().unwrap();
    assert_eq!(status(&live.scratch), "M  b\nA  c\n");
    undo(&mut live, None).unwrap();
    assert_eq!(snapshot(&live.scratch), before);

    // Once the user has committed, an undo has only the files to take back.
    undo(&mut live, Some(2)).unwrap();
    live.scratch.git(&["commit", "-q", "--no-edit"]);
    undo(&mut live, Some(3)).unwrap();
    assert_eq!(status(&live.scratch), " M b\n");
}

#[test]
fn a_file_that_keeps_a_marker_stays_in_conflict_and_cannot_be_committed() {
    let mut live = Live::after_calls(stopped_at("merge theirs"), "", &[edit("b", "ours\n", "mine\n")]);
    live.accept_all();
    let committing = live.apply(Some("merge"));
    assert!(live.reply(committing).unwrap_err().message.contains("the merge still has a conflict in b"));
    live.land().unwrap();
    assert_eq!(status(&live.scratch), "UU b\nA  c\n");
}

#[test]
fn a_commit_concludes_a_merge_and_an_undo_reopens_it() {
    let mut live = Live::after_calls(stopped_at("merge theirs"), "", &[write_file("b", "both\n")]);
    live.scratch.write("a", "not staged\n");
    live.accept_all();
    let suggested = live.request(Request::SuggestCommitMessage).unwrap();
    assert!(matches!(suggested, Reply::CommitMessage(text) if text == "Merge branch 'theirs'"));
    let committing = live.apply(Some(""));
    live.reply(committing).unwrap();
    assert_eq!(live.scratch.git(&["show", "HEAD:b", "HEAD:c", "HEAD^2:b"]), "both\nc\ntheirs\n");
    assert_eq!(status(&live.scratch), " M a\n");
    assert!(!live.scratch.at(".git/MERGE_HEAD").exists());

    undo(&mut live, None).unwrap();
    assert_eq!(status(&live.scratch), " M a\nM  b\nA  c\n");
    // With nothing left in the draft, the commit takes the index.
    let committing = live.apply(Some("merged"));
    live.reply(committing).unwrap();
    assert_eq!(live.scratch.git(&["log", "--merges", "--format=%s"]), "merged\n");
}

#[test]
fn a_commit_concludes_a_cherry_pick_that_the_agent_has_staged_and_keeps_its_author() {
    let mut live = task(stopped_at("cherry-pick theirs"), "", "echo both > b; git add b");
    live.accept_all();
    let committing = live.apply(Some(""));
    live.reply(committing).unwrap();
    assert_eq!(live.scratch.git(&["log", "-1", "--format=%an %s"]), "Ann theirs\n");
    assert!(live.state.draft.is_empty() && status(&live.scratch).is_empty());
    assert!(!live.scratch.git(&["status"]).contains("cherry"));
}

#[test]
fn a_mode_lands_a_resolution_and_no_other_staging() {
    let live = task(stopped_at("merge theirs"), AUTO, "echo both > b; echo more >> a; git add a b");
    assert_eq!(status(&live.scratch), " M a\nM  b\nA  c\n");
    assert!(live.scratch.at(".git/MERGE_HEAD").exists());
}

#[test]
fn what_is_staged_for_a_conflict_is_the_accepted_file_and_no_earlier_try() {
    let mut live = task(stopped_at("merge theirs"), "", "echo unseen > b; git add b; echo both > b");
    live.land().unwrap();
    assert_eq!([live.scratch.git(&["show", ":b"]), status(&live.scratch)], ["both\n", "M  b\nA  c\n"]);
}

#[test]
fn a_file_that_one_side_deleted_is_resolved_with_no_line_to_write() {
    let line = "git switch -qc theirs; git rm -q b; git commit -qm theirs; git switch -q main; echo ours > b;
        git commit -qam ours; ! git merge theirs > /dev/null";
    let mut live = task(project(line), "", "git add b");
    land_and_undo(&mut live);
    assert_eq!(status(&live.scratch), "");
}

#[test]
fn the_users_rebase_is_concluded_or_aborted_and_an_undo_brings_it_back() {
    let mut live =
        task(stopped_at("rebase theirs"), "", "echo both > b; git add b; GIT_EDITOR=: git rebase --continue");
    land_and_undo(&mut live);
    assert_eq!([subjects(&live.scratch), status(&live.scratch)], ["ours theirs start ", ""]);
    assert_eq!(live.scratch.git(&["branch", "--show-current"]), "main\n");
    assert!(!live.scratch.at(".git/rebase-merge").exists());

    let mut live = task(stopped_at("rebase theirs"), "", "git rebase --abort");
    land_and_undo(&mut live);
    assert_eq!([subjects(&live.scratch), status(&live.scratch)], ["ours start ", ""]);
}

#[test]
fn a_cherry_pick_is_concluded_in_a_reftable() {
    each_owned_form(|form, scratch| {
        if form != "reftable" {
            return;
        }
        assert!(users_shell(&scratch, &format!("echo b > b; commit; {RIVALS}; ! git cherry-pick theirs")));
        let mut live = task(scratch, "", "echo both > b; git add b; GIT_EDITOR=: git cherry-pick --continue");
        land_and_undo(&mut live);
        assert!(!live.scratch.git(&["status"]).contains("cherry"));
    });
}
