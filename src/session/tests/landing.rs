//! A task's history lands with its files, whole or not at all, and an undo takes it back.

use std::fs;

use super::*;
use crate::apply::transaction::ApplyLock;
use crate::apply::{Landing, undo};
use crate::draft::Decision::{Accepted, Rejected};
use crate::draft::{GitChanges, History};
use crate::error::{ErrorCode, Failure};
use crate::protocol::{Answer, Reply, RequestId, SessionKind, Undo};
use crate::repo::Blob;
use crate::repo::git::tests::{each_owned_form, shell as users_shell};
use crate::testing::server::{Script, shell};

pub(super) const AUTO: &str = "[policy]\napproval = 'auto-edit'";

/// `a` and `b` are committed on `main`, and then the user has run `line`.
pub(super) fn project(line: &str) -> Scratch {
    let scratch = Scratch::with(&[("a", &numbered(30, &[])), ("b", "b\n")]).committed();
    assert!(users_shell(&scratch, line), "{line}");
    scratch
}

/// A session whose agent has run `line`.
pub(super) fn task(scratch: Scratch, settings: &str, line: &str) -> Live {
    let live = Live::after_calls(scratch, settings, &[shell(&format!("set -e; {line}; echo ran to the end"))]);
    assert!(live.results()[0].contains("ran to the end"), "{:?}", live.results());
    live
}

/// All that a user would notice of the repository and the files.
pub(super) fn snapshot(scratch: &Scratch) -> String {
    let views: [&[&str]; 4] = [
        &["for-each-ref", "refs/heads", "refs/tags"],
        &["ls-files", "--stage", "-v"],
        &["status", "--long"],
        &["diff"],
    ];
    views.map(|arguments| scratch.git(arguments)).concat()
}

pub(super) fn status(scratch: &Scratch) -> String {
    scratch.git(&["status", "--porcelain"])
}

pub(super) fn subjects(scratch: &Scratch) -> String {
    scratch.git(&["log", "--format=%s"]).replace('\n', " ")
}

pub(super) fn undo(live: &mut Live, id: Option<u64>) -> Result<Reply, Failure> {
    live.request(Request::Undo(Undo::Reverse(id)))
}

pub(super) fn notices(live: &Live) -> String {
    let texts = live.records.iter().filter_map(|record| match &record.event {
        Event::Notice { text, .. } => Some(text.as_str()),
        _ => None,
    });
    texts.collect()
}

/// Lands the history, undoes that, and undoes the undo.
#[track_caller]
pub(super) fn land_and_undo(live: &mut Live) {
    let before = snapshot(&live.scratch);
    live.land().unwrap();
    assert!(live.state.draft.is_empty() && live.state.draft.git_changes().is_empty() && live.state.parked.is_none());
    let after = snapshot(&live.scratch);
    assert_ne!(after, before);
    undo(live, None).unwrap();
    assert_eq!(snapshot(&live.scratch), before);
    undo(live, Some(2)).unwrap();
    assert_eq!(snapshot(&live.scratch), after);
    live.scratch.git(&["fsck", "--strict"]);
}

#[test]
fn the_users_own_changes_are_committed_with_no_file_to_write_and_an_undo_gives_their_staging_back() {
    let scratch =
        project("echo staged >> a; git add a; echo more >> a; echo c > c; git add -N c; echo b >> b; git add b");
    let objects = scratch.git(&["count-objects", "-v"]);
    let mut live = task(scratch, "", "git commit -qm one a; git commit -qm two c");
    assert_eq!(live.scratch.git(&["count-objects", "-v"]), objects);
    land_and_undo(&mut live);
    assert_eq!((subjects(&live.scratch), status(&live.scratch)), ("two one start ".into(), "M  b\n".into()));
    let committed = live.records.iter().filter(|record| matches!(record.event, Event::Committed { .. }));
    assert_eq!(committed.count(), 2);
    assert!(live.scratch.read(".galley/journal.jsonl").contains("\"subject\":\"two\""));
}

#[test]
fn a_new_branch_lands_with_its_tag_and_the_rest_of_the_draft_is_not_parked() {
    let line = "git switch -qc topic; echo new >> a; git commit -qam new; git tag -am one v1; echo later >> b";
    let mut live = task(project(""), "", line);
    let before = snapshot(&live.scratch);
    live.decide("a", 0, Accepted);
    for index in 0..live.state.draft.history().entries.len() {
        live.decide_entry(index, Accepted);
    }
    let applying = live.apply(None);
    live.reply(applying).unwrap();
    assert_eq!(live.scratch.git(&["describe"]), "v1\n");
    assert_eq!(live.scratch.git(&["rev-parse", "--abbrev-ref", "HEAD", "@{-1}"]), "topic\nmain\n");
    live.decide("b", 0, Rejected);
    assert!(live.state.parked.is_none() && live.state.draft.history().is_empty());
    assert!(format!("{:?}", live.state.queue).contains("now in the user's repository"));

    let landed = live.scratch.git(&["rev-parse", "HEAD"]);
    live.scratch.write("a", numbered(30, &[(2, "mine")]) + "new\n");
    undo(&mut live, None).unwrap();
    assert_eq!(live.scratch.read("a"), numbered(30, &[(2, "mine")]));
    assert_eq!(live.scratch.git(&["rev-parse", "HEAD@{1}"]), landed);
    live.scratch.git(&["checkout", "a"]);
    assert_eq!(snapshot(&live.scratch), before);
}

const DIVERGED: &str = "git switch -qc topic; echo t > t; git add t; git commit -qm topic; git switch -q main;
    echo m >> b; git commit -qam main; git switch -q topic";

#[test]
fn a_rebase_waits_for_a_person_and_then_lands() {
    let mut live = task(project(DIVERGED), AUTO, "git rebase -q main");
    assert!(notices(&live).contains("Nothing was applied: topic would be rewritten"), "{}", notices(&live));
    assert_eq!(live.scratch.read("b"), "b\n");
    let old = live.scratch.git(&["rev-parse", "HEAD"]);
    land_and_undo(&mut live);
    assert_eq!((subjects(&live.scratch), status(&live.scratch)), ("topic main start ".into(), String::new()));
    assert_eq!(live.scratch.git(&["rev-parse", "ORIG_HEAD"]), old);
}

#[test]
fn a_branch_can_take_the_place_of_its_own_folder_and_a_detached_head_lands() {
    land_and_undo(&mut task(project(""), "", "git branch -m main old; git branch -m old main/next"));
    land_and_undo(&mut task(project("git switch -q --detach"), "", "git commit -q --allow-empty -m one"));
}

#[test]
fn the_files_of_a_pending_switch_are_not_written_in_silence() {
    let mut live = task(project(DIVERGED), "", "git switch -q main; echo edit >> b");
    live.decide("b", 0, Accepted);
    let applying = live.apply(None);
    assert!(live.answer(Answer::Deny).reason.contains("in the task changed b"));
    assert_eq!(live.reply(applying).unwrap_err().code, ErrorCode::Cancelled);
    assert_eq!(status(&live.scratch), "");
}

#[test]
fn a_commit_lands_only_with_all_of_its_lines_but_needs_none_on_top() {
    let line = "sed -i 's/^line 2$/committed/' a; git commit -qam one; sed -i 's/^line 25$/on top/' a";
    let start = |first, second| {
        let mut live = task(project(""), "", line);
        live.decide("a", 0, first);
        live.decide("a", 1, second);
        live.accept_all();
        live
    };
    let mut live = start(Accepted, Rejected);
    assert!(live.request(Request::SuggestCommitMessage).unwrap_err().message.contains("with A"));
    let committing = live.apply(Some("more"));
    assert!(live.reply(committing).unwrap_err().message.contains("with A"));
    live.land().unwrap();
    assert_eq!((subjects(&live.scratch), status(&live.scratch)), ("one start ".into(), String::new()));

    let mut live = start(Rejected, Accepted);
    let applying = live.apply(None);
    assert!(live.answer(Answer::Allow).reason.contains("lines of a that are not accepted"));
    live.reply(applying).unwrap();
    assert_eq!((subjects(&live.scratch), live.scratch.read("a")), ("start ".into(), numbered(30, &[(25, "on top")])));
}

#[test]
fn a_mode_lands_new_commits_unless_a_check_fails_or_a_line_is_flagged() {
    let commit = "echo new >> a; git add -A; git commit -qm one";
    let live = task(project(""), AUTO, commit);
    assert_eq!((subjects(&live.scratch), status(&live.scratch)), ("one start ".into(), String::new()));

    let checked = format!("{AUTO}\n[precommit]\nadditional = ['! grep new a']");
    let flagged = format!("echo rule > AGENTS.md; {commit}");
    let elsewhere = format!("git switch -qc side; {commit}; git switch -q main");
    for (settings, line, reason) in [
        (checked.as_str(), commit, "pre-commit check"),
        (&checked, &elsewhere, "Nothing was applied: on side"),
        (AUTO, &flagged, "is flagged, since it changes AGENTS.md"),
    ] {
        let live = task(project(""), settings, line);
        assert!(notices(&live).contains(reason), "{}", notices(&live));
        assert_eq!((subjects(&live.scratch), status(&live.scratch)), ("start ".into(), String::new()));
    }
}

#[test]
fn a_commit_of_the_users_at_the_last_moment_fails_the_whole_landing() {
    // Signing comes after the history is checked, and before anything is written.
    let signer = "#!/bin/sh\ncat > /dev/null; unset GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES
        git commit -q --no-gpg-sign --allow-empty -m rival; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo x";
    let mut live = task(project(""), "", "echo new >> a; git commit -qam one; git tag v1");
    live.scratch.write("../sign", signer);
    assert!(users_shell(
        &live.scratch,
        "chmod +x ../sign; git config gpg.program ../sign; git config commit.gpgSign 1"
    ));
    assert!(live.land().unwrap_err().message.contains("main has moved"));
    let scratch = &live.scratch;
    assert_eq!([subjects(scratch), status(scratch), scratch.git(&["tag"])], ["rival start ", "", ""]);
}

#[test]
fn a_ref_that_cannot_be_locked_puts_the_files_back() {
    let mut live = task(project(""), "", "git switch -qc topic; echo new >> a; git commit -qam one");
    let before = snapshot(&live.scratch);
    live.scratch.write(".git/HEAD.lock", "");
    assert!(live.land().unwrap_err().message.contains("HEAD.lock"));
    assert_eq!(snapshot(&live.scratch), before);
    fs::remove_file(live.scratch.at(".git/HEAD.lock")).unwrap();
    land_and_undo(&mut live);
}

#[test]
fn an_undo_is_refused_by_name_once_the_branch_has_moved_on_and_a_review_can_take_the_files_alone() {
    let mut live = task(project(""), AUTO, "echo new >> a; git commit -qam one");
    live.scratch.git(&["commit", "-q", "--allow-empty", "-m", "mine"]);
    let moved_on = snapshot(&live.scratch);
    let refusal = undo(&mut live, None).unwrap_err().message;
    assert!(refusal.contains("main has moved to") && refusal.contains("git revert"), "{refusal}");
    assert_eq!(snapshot(&live.scratch), moved_on);

    live.scratch.git(&["reset", "-q", "HEAD~"]);
    let scratch = live.close();
    let (undone, draft) = undo::draft_for(&scratch.project, None).unwrap();
    let mut live = Live::start_with(scratch, "", Vec::new(), |setup| {
        setup.start.kind = SessionKind::Undo { apply: undone.id };
        setup.start.draft = draft;
    });
    live.reply(RequestId::OPEN).unwrap();
    live.accept_all();
    let applying = live.apply(None);
    assert!(live.answer(Answer::Deny).subject.contains("moved main"));
    live.reply(applying).unwrap();
    assert_eq!((subjects(&live.scratch), status(&live.scratch)), ("one start ".into(), " M a\n".into()));
    undo(&mut live, Some(undone.id)).unwrap();
    assert_eq!((subjects(&live.scratch), status(&live.scratch)), ("start ".into(), String::new()));
}

#[test]
fn a_branch_of_another_work_tree_is_refused_by_name() {
    let mut live = task(project("git branch other"), "", "git commit -q --allow-empty -m one; git branch -f other");
    live.scratch.git(&["worktree", "add", "-q", "../linked", "other"]);
    assert!(live.land().unwrap_err().message.contains("other is checked out in another work tree"));
    assert_eq!(subjects(&live.scratch), "start ");
}

#[test]
fn a_session_that_was_killed_after_its_landing_does_not_propose_it_again() {
    let mut live = task(project(""), "", "git switch -qc topic; git commit -q --allow-empty -m one; echo more >> a");
    for index in 0..live.state.draft.history().entries.len() {
        live.decide_entry(index, Accepted);
    }
    // The same landing, of which the session's journal gets no word.
    let project = &live.scratch.project;
    let landing = Landing::plan(project, &live.state.draft).unwrap();
    let change = landing.store_objects(&CancellationToken::new()).unwrap();
    let id = live.state.session.clone();
    let scratch = live.close();
    let lock = ApplyLock::for_test(&scratch.project);
    lock.apply_with_git("landing", None, Vec::new(), Some(change)).unwrap();
    drop(lock);
    let mut live = Live::start_with(scratch, "", Vec::new(), |setup| {
        setup.session = SessionFile::reopen(&setup.project, &setup.config.inputs.folders.data, Some(&id)).unwrap();
    });
    live.reply(RequestId::OPEN).unwrap();
    assert!(live.state.draft.history().is_empty() && live.state.parked.is_none());
    assert_eq!(live.state.draft.changes().len(), 1);
}

#[test]
fn an_object_under_a_false_name_never_lands() {
    let live = task(project(""), "", "echo true > c; git add c; git commit -qm one");
    let mut draft = live.state.draft.clone();
    let mut changes = GitChanges::clone(draft.git_changes());
    let blob = changes.objects.values_mut().find(|object| object.content.bytes() == b"true\n").unwrap();
    blob.content = Blob::new("false\n");
    draft.set_history(Arc::new(changes), History::clone(draft.history()));
    let landing = Landing::plan(&live.scratch.project, &draft).unwrap();
    assert!(landing.store_objects(&CancellationToken::new()).unwrap_err().to_string().contains("is damaged"));
}

#[test]
fn the_first_commit_of_a_repository_lands() {
    let scratch = project("git update-ref -d HEAD; rm .git/index");
    let mut live = task(scratch, "", "git add a; git commit -qm first");
    land_and_undo(&mut live);
    assert_eq!([subjects(&live.scratch), status(&live.scratch)], ["first ", "?? b\n"]);
}

#[test]
fn history_lands_in_every_form_of_repository() {
    each_owned_form(|form, scratch| {
        // Outside a sparse checkout, only the index changes.
        let other =
            "git switch -qc other; git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:dist/kept),away/new;
            git commit -qm other; git switch -qf main";
        assert!(users_shell(&scratch, other), "{form}");
        let line = "git switch -q other; git switch -qc topic; echo 3 > dist/new; git add dist; git commit -qm one";
        let mut live = task(scratch, "", line);
        land_and_undo(&mut live);
        assert_eq!([subjects(&live.scratch), status(&live.scratch)], ["one other start ", ""], "{form}");
    });
}

#[test]
fn a_signed_commit_with_a_large_file_lands_in_a_shallow_clone_with_a_submodule() {
    let set_up = "git commit -q --allow-empty -m second; mkdir sub; (cd sub; init; echo s > s; commit);
        git lfs install --local > /dev/null; git lfs track '*.bin' > /dev/null; git add -A 2> /dev/null; git commit -qm third;
        git rev-parse HEAD > .git/shallow; git reflog expire --expire=now --all; git gc -q --prune=now;
        ssh-keygen -q -t ed25519 -N '' -f ../key; echo \"* $(cat ../key.pub)\" > ../signers; git config gpg.format ssh;
        git config user.signingKey ../key; git config gpg.ssh.allowedSignersFile ../signers; git config commit.gpgSign true";
    let mut live = task(project(set_up), "", "echo large > f.bin; git add f.bin; git commit -qm one");
    land_and_undo(&mut live);
    assert_eq!(live.scratch.git(&["log", "--format=%G? %s"]), "G one\nN third\n");
    assert!(live.scratch.git(&["show", "HEAD:f.bin"]).starts_with("version https://git-lfs"));
    live.scratch.git(&["lfs", "fsck"]);
    assert_eq!(status(&live.scratch), "");
}

#[test]
fn a_mode_moves_the_users_lines_to_another_branch_whole_or_not_at_all() {
    let mine = "echo mine >> a; git add a";
    let moved = "git switch -qc side; git commit -qam moved; git switch -q main";
    let live = task(project(mine), AUTO, moved);
    assert!(live.state.draft.is_empty(), "{}", notices(&live));
    assert_eq!((status(&live.scratch), live.scratch.read("a")), (String::new(), numbered(30, &[])));
    assert!(live.scratch.git(&["show", "side:a"]).ends_with("mine\n"));

    let half = "git switch -qc side; git commit -qm moved; git switch -qf main";
    let live = task(project(&format!("{mine}; echo unstaged >> a")), AUTO, half);
    assert!(notices(&live).contains("Nothing was applied: the task changed a with git"), "{}", notices(&live));
    assert_eq!([live.scratch.git(&["branch"]), status(&live.scratch)], ["* main\n", "MM a\n"]);
}

const TRACKING: &str = "git remote add origin ../nowhere; git update-ref refs/remotes/origin/main HEAD;
    git branch -qu origin/main; git commit -q --allow-empty -m second; git branch -q --track other origin/main";

fn branch_settings(scratch: &Scratch) -> Vec<String> {
    let mut settings: Vec<String> =
        scratch.git(&["config", "--get-regexp", "^branch"]).lines().map(Into::into).collect();
    settings.sort();
    settings
}

#[test]
fn a_renamed_branch_is_one_entry_and_keeps_its_upstream_and_its_log() {
    for (more, summary) in
        [("", "renamed from main"), ("; git commit -q --allow-empty -m third", "renamed from main; gains 1 commit")]
    {
        let mut live = task(project(TRACKING), AUTO, &format!("git branch -m main old; git branch -m trunk{more}"));
        assert!(notices(&live).contains("main would be renamed to trunk"), "{}", notices(&live));
        let history = live.state.draft.history();
        assert_eq!(crate::draft::entry_summary(&history.entries[0].change), summary);
        assert_eq!(history.entries.len(), 1 + history.commits().count());
        assert!(live.state.dropped.is_empty(), "{:?}", live.state.dropped);
        let settings = branch_settings(&live.scratch);
        let log = live.scratch.git(&["reflog", "--format=%H %gs", "main"]);

        land_and_undo(&mut live);
        assert_eq!(live.scratch.git(&["rev-parse", "--abbrev-ref", "HEAD", "@{upstream}"]), "trunk\norigin/main\n");
        undo(&mut live, Some(3)).unwrap();
        assert_eq!(branch_settings(&live.scratch), settings);
        assert!(live.scratch.git(&["reflog", "--format=%H %gs", "main"]).ends_with(&log));
    }
}

#[test]
fn a_rename_that_fails_halfway_is_taken_back() {
    let line = "git branch -m other renamed; git switch -q renamed; git commit -q --allow-empty -m third";
    let mut live = task(project(TRACKING), "", line);
    let before = (snapshot(&live.scratch), branch_settings(&live.scratch));
    live.scratch.write(".git/HEAD.lock", "");
    assert!(live.land().unwrap_err().message.contains("HEAD.lock"));
    assert_eq!((snapshot(&live.scratch), branch_settings(&live.scratch)), before);
}

#[test]
fn a_deleted_branch_takes_its_settings_along_and_an_undo_brings_them_back() {
    let mut live = task(project(TRACKING), "", "git branch -D other");
    let settings = branch_settings(&live.scratch);
    live.land().unwrap();
    assert_eq!(branch_settings(&live.scratch), settings[..2]);
    undo(&mut live, None).unwrap();
    assert_eq!(branch_settings(&live.scratch), settings);
}

#[test]
fn a_message_names_the_reworded_and_signed_commit_that_it_reverts_or_picks() {
    let signs =
        "ssh-keygen -q -t ed25519 -N '' -f ../key; git config gpg.format ssh; git config user.signingKey ../key;
        git config commit.gpgSign true";
    let line = "echo new >> a; git commit -qam one; git switch -qc side main~; git cherry-pick -x main;
        git switch -q main; git revert --no-edit HEAD; git tag -am \"Has $(git rev-parse HEAD~).\" v1";
    let mut live = task(project(signs), "", line);
    let history = live.state.draft.history();
    let first = history.entries.iter().position(|entry| crate::draft::entry_summary(&entry.change) == "one").unwrap();
    let entry = history.drawn_entry(first).unwrap();
    live.request(Request::Reword { commit: entry, message: "better".to_owned() }).unwrap();
    live.land().unwrap();
    assert_eq!(live.scratch.git(&["log", "-1", "--format=%s", "main~"]), "better\n");
    let id = live.scratch.git(&["rev-parse", "main~"]);
    for naming in ["main", "side", "v1"] {
        let object = live.scratch.git(&["cat-file", "-p", naming]);
        assert!(object.split_once("\n\n").unwrap().1.contains(id.trim()), "{object}");
    }
}

#[test]
fn a_command_that_fails_to_sign_is_told_who_signs() {
    let lines = ["git commit --allow-empty -qS -m one", "git tag -s -m one v1", "git commit -sm Sign; false"];
    let live = Live::after_calls(project("git config gpg.format ssh"), "", &lines.map(shell));
    let are_told: Vec<bool> = live.results().iter().map(|result| result.contains("Galley signs")).collect();
    assert_eq!(are_told, [true, true, false]);
}

#[test]
fn no_rebase_is_offered_when_no_one_is_there() {
    let scripts = vec![Script::calls(&[shell("git commit -q --allow-empty -m one")]), Script::text("Done.")];
    let mut live = Live::start_with(project(""), "", scripts, |setup| setup.attended = false);
    live.ask("commit");
    live.scratch.git(&["commit", "-q", "--allow-empty", "-m", "mine"]);
    live.ask("go on");
    // The offer would come before this notice, which follows the turn's end.
    live.next(|event| matches!(event, Event::Notice { text, .. } if text.contains("cannot land")).then_some(()));
    assert!(!live.records.iter().any(|record| matches!(record.event, Event::Asked { .. })));
}
