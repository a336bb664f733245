//! What the user has staged outlasts a landing and its undo, and what the task only stages is named.

use super::landing::{AUTO, land_and_undo, notices, project, status, subjects, task, undo};
use super::*;
use crate::repo::git::tests::shell as users_shell;

const COMMIT_LINE_2: &str = "sed -i 's/^line 2$/committed/' a; git commit -qm one a";

/// Stages `edit` of `a`, and takes it out of the file again.
fn only_staged(edit: &str) -> Scratch {
    project(&format!("sed -i '{edit}' a; git add a; git show HEAD:a > a"))
}

fn staged(live: &Live) -> String {
    live.scratch.git(&["show", ":a"])
}

fn names_an_overlap(live: &Live) -> bool {
    let is_named = |summary: &String| summary.contains("overlapping staged lines of a");
    live.records.iter().any(|record| matches!(&record.event, Event::Applied { git: Some(git), .. } if is_named(git)))
}

#[test]
fn a_line_that_the_user_stages_after_the_commit_stays_staged() {
    let mut live = task(project(""), "", COMMIT_LINE_2);
    assert!(users_shell(&live.scratch, "echo later >> a; git add a"));
    live.request(Request::Shell("true".to_owned())).unwrap();
    land_and_undo(&mut live);
    assert_eq!(staged(&live), numbered(30, &[(2, "committed")]) + "later\n");
    assert!(status(&live.scratch) == "M  a\n" && !names_an_overlap(&live));
}

#[test]
fn a_line_that_only_the_index_has_stays_there_and_an_overlap_is_named() {
    let live = task(only_staged("s/^line 9$/precious/"), AUTO, COMMIT_LINE_2);
    assert_eq!(staged(&live), numbered(30, &[(2, "committed"), (9, "precious")]));
    assert!(subjects(&live.scratch) == "one start " && !names_an_overlap(&live));

    let line = format!("git reset -q; echo end >> a; {COMMIT_LINE_2}");
    let mut live = task(only_staged("s/^line 2$/precious/"), "", &line);
    land_and_undo(&mut live);
    assert_eq!(staged(&live), numbered(30, &[(2, "precious")]) + "end\n");
    assert!(names_an_overlap(&live));
}

#[test]
fn a_staged_file_that_cannot_be_merged_stays_whole_or_holds_the_landing() {
    let live = task(only_staged("s/^line 9$/precious/"), AUTO, "git rm -qf a; git commit -qm gone");
    assert!(staged(&live) == numbered(30, &[(9, "precious")]) && names_an_overlap(&live));

    let folder = "git rm -qf a; mkdir a; echo f > a/f; git add a; git commit -qm folder";
    let live = task(only_staged("s/^line 9$/precious/"), AUTO, folder);
    assert!(notices(&live).contains("what you have staged in a is in the way"), "{}", notices(&live));
    assert_eq!(staged(&live), numbered(30, &[(9, "precious")]));
}

#[test]
fn a_staged_line_that_the_task_commits_or_rewrites_in_the_file_is_no_loss() {
    let rewrite = "sed -i 's/^mine$/fixed/' a; git commit -qam fixed";
    for (scratch, line) in [
        (only_staged("s/^line 2$/mine/"), format!("git commit -qm mine; {COMMIT_LINE_2}")),
        (project("echo mine >> a; git add a"), rewrite.to_owned()),
    ] {
        let mut live = task(scratch, "", &line);
        live.land().unwrap();
        assert!(status(&live.scratch).is_empty() && !names_an_overlap(&live), "{line}");
    }
}

#[test]
fn an_undo_comes_out_of_what_the_user_has_staged_since_or_is_named() {
    let mut live = task(project(""), AUTO, COMMIT_LINE_2);
    assert!(users_shell(&live.scratch, "echo later >> a; git add a"));
    undo(&mut live, None).unwrap();
    assert_eq!((staged(&live), status(&live.scratch)), (numbered(30, &[]) + "later\n", "M  a\n".into()));

    undo(&mut live, Some(2)).unwrap();
    assert!(staged(&live) == numbered(30, &[(2, "committed")]) + "later\n" && !names_an_overlap(&live));
    assert!(users_shell(&live.scratch, "sed -i s/committed/mine/ a; git add a; sed -i s/mine/committed/ a"));
    undo(&mut live, Some(3)).unwrap();
    assert!(staged(&live) == numbered(30, &[(2, "mine")]) + "later\n" && names_an_overlap(&live));
}

#[test]
fn what_a_turn_only_stages_is_named_once_and_the_users_own_staging_is_not() {
    let mut live = task(project("echo mine >> a; echo mine >> b; git add b"), "", "git switch -qc topic; git add a");
    assert!(format!("{:?}", live.state.queue).contains("The staging of a stays in the task"));
    live.ask("go on");
    assert_eq!(notices(&live).matches("The staging of a stays in the task").count(), 1);
}
