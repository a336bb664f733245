//! The rules around the agent's git commands: pushing, unfinished work, editors, and the modes that change nothing.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::draft::Decision;
use crate::protocol::{Answer, Outcome, Question};
use crate::testing::server::{Script, shell, write_file};

const STAGES: [&str; 2] = ["[sandbox]\nstage = 'overlay'", "[sandbox]\nstage = 'copy'"];

/// A repository whose `origin` is a bare one in the folder that is returned.
fn with_remote() -> (Scratch, tempfile::TempDir) {
    let scratch = Scratch::with(&[("a", "one\n")]).committed();
    let remote = tempfile::tempdir().unwrap();
    let address = remote.path().to_str().unwrap();
    scratch.git(&["init", "-q", "--bare", address]);
    scratch.git(&["remote", "add", "origin", address]);
    (scratch, remote)
}

fn pushed(live: &Live, remote: &tempfile::TempDir) -> String {
    live.scratch.git(&["--git-dir", remote.path().to_str().unwrap(), "log", "--all", "--format=%s"])
}

/// A turn for each line, which runs it and then ends.
fn turns(lines: &[&str]) -> Vec<Script> {
    lines.iter().flat_map(|line| [Script::calls(&[shell(line)]), Script::text("Done.")]).collect()
}

fn answer_push(live: &mut Live, answer: Answer) -> Question {
    live.send(Request::Send("push it".to_owned()));
    let question = live.answer(answer);
    assert_eq!(live.turn_end(), Outcome::Done);
    question
}

/// `a` is in conflict in the user's own merge.
fn in_conflict() -> Scratch {
    let scratch = Scratch::with(&[("a", "one\n")]).committed();
    for (branch, text) in [(&["-c", "side"][..], "theirs\n"), (&["main"], "ours\n")] {
        scratch.git(&[&["switch", "-q"], branch].concat());
        scratch.write("a", text);
        scratch.git(&["commit", "-qam", text]);
    }
    let merge = crate::testing::program("git").args(["merge", "side"]).current_dir(&scratch.project.root).output();
    assert!(!merge.unwrap().status.success());
    scratch
}

/// How often the model's last request has these words.
fn times_heard(live: &Live, words: &str) -> usize {
    live.server.last_messages().join("\n").matches(words).count()
}

#[test]
fn a_push_asks_each_time_even_in_auto_mode_but_the_users_own_does_not() {
    let (scratch, remote) = with_remote();
    let line = "git push -q origin main";
    let mut live = Live::start(scratch, "[policy]\napproval = 'auto'", turns(&[line, line, line]));
    let question = answer_push(&mut live, Answer::Deny);
    assert!(question.reason.starts_with("The task has no commits") && !question.can_allow_for_session, "{question:?}");
    assert_eq!(pushed(&live, &remote), "");
    answer_push(&mut live, Answer::AllowForSession);
    assert_eq!(pushed(&live, &remote), "start\n", "{:?}", live.results());
    assert_eq!(answer_push(&mut live, Answer::Deny).title, "Push?");

    live.scratch.git(&["commit", "-q", "--allow-empty", "-m", "mine"]);
    live.request(Request::Shell(line.to_owned())).unwrap();
    assert_eq!(pushed(&live, &remote), "mine\nstart\n");
}

#[test]
fn with_no_one_to_ask_nothing_is_pushed() {
    let (scratch, remote) = with_remote();
    let mut live = Live::start_with(scratch, "", turns(&["git push origin main"]), |setup| {
        setup.attended = false;
        setup.yes = true;
    });
    live.ask("push it");
    assert!(live.results()[0].starts_with("approval_required"), "{:?}", live.results());
    assert_eq!(pushed(&live, &remote), "");
}

#[test]
fn a_fixed_conflict_that_is_not_added_is_named_once() {
    let mut live = Live::after_calls(in_conflict(), "", &[write_file("a", "both\n")]);
    assert_eq!((times_heard(&live, "git still has a as unmerged"), live.server.requests().len()), (1, 3));
    live.ask("thanks");
    assert_eq!((times_heard(&live, "as unmerged"), live.server.requests().len()), (1, 4));

    let live = Live::after_calls(in_conflict(), "", &[edit("a", "ours\n", "mine\n")]);
    assert_eq!((times_heard(&live, "markers are left in a"), times_heard(&live, "as unmerged")), (1, 0));
}

#[test]
fn no_editor_opens_but_one_that_the_command_names() {
    let scratch = Scratch::with(&[]).committed();
    for name in ["b", "c"] {
        scratch.write(name, "");
        scratch.git(&["add", name]);
        scratch.git(&["commit", "-qm", name]);
    }
    for editor in ["core.editor", "sequence.editor"] {
        scratch.git(&["config", editor, "false"]);
    }
    let line = "git rebase -qi @~2 && git -c sequence.editor='sed -i 2s/pick/squash/' rebase -qi @~2 >/dev/null \
        && git revert -e @ >/dev/null && git log --format=%s";
    let live = Live::after_calls(scratch, "", &[shell(line)]);
    assert!(live.results()[0].contains("Revert \"b\"\nb\nstart\n[exit code 0]"), "{:?}", live.results());
}

#[test]
fn the_question_says_how_far_the_tasks_commits_are_reviewed() {
    for stage in STAGES {
        let (scratch, remote) = with_remote();
        scratch.git(&["config", "commit.gpgSign", "true"]);
        scratch.write(".git/hooks/pre-push", "#!/bin/sh\necho hooked\n");
        std::fs::set_permissions(scratch.at(".git/hooks/pre-push"), PermissionsExt::from_mode(0o755)).unwrap();
        let commits = "for name in b c; do echo $name >$name; git add $name; git commit -qm $name; done; \
            echo key = ghp_$(echo a1B2c3D4e5F6g7H8i9)J0k1L2m3N4o5P6q7R8 >d; git add d; git commit -qm d";
        let lines =
            [commits, "git commit --allow-empty -m e && git push origin main", "git push -q origin @~:refs/heads/x"];
        let mut live = Live::start(scratch, stage, turns(&lines));
        live.ask("commit");
        let flagged = live.state.draft.history().commits().last().unwrap().id[..7].to_owned();
        live.decide_entry(1, Decision::Accepted);
        live.decide_entry(2, Decision::Rejected);

        let reason = answer_push(&mut live, Answer::Deny).reason;
        let expected = format!(
            "Flagged for a secret: {flagged}. The task has 3 commits: 1 not reviewed, 1 rejected, 1 accepted. This line \
             also makes commits, which would go unreviewed. Your pre-push hook may run lines of the draft that \
             you have not accepted. The task's commits are signed only when they land"
        );
        assert!(reason.starts_with(&expected), "{reason}");
        assert_eq!(pushed(&live, &remote), "");
        assert!(!answer_push(&mut live, Answer::Allow).reason.contains("also makes"));
        assert_eq!(pushed(&live, &remote), "c\nb\nstart\n", "{:?}", live.results());
        assert!(live.results()[2].starts_with("hooked"), "{:?}", live.results());
        assert_eq!(live.scratch.git(&["log", "--all", "--format=%s"]), "start\n");
    }
}

#[test]
fn the_agent_hears_once_of_each_kind_of_unfinished_work() {
    let conflict = "git switch -qc side; echo theirs >a; git commit -qam theirs; git switch -q main; echo ours >a; \
        git commit -qam ours; git rebase side";
    let cases = [
        (conflict, &["a rebase is unfinished", "conflict markers are left in a"][..]),
        ("echo two >a; git stash", &["not popped"]),
        ("git checkout -q --detach", &["HEAD is detached, and was on main"]),
        ("echo two >a; git stash -q; git stash pop; git commit -qam two", &[]),
    ];
    for (line, heard) in cases {
        let mut live = Live::after_calls(Scratch::with(&[("a", "one\n")]).committed(), "", &[shell(line)]);
        live.ask("thanks");
        assert_eq!(live.server.requests().len(), if heard.is_empty() { 3 } else { 4 }, "{line}");
        for words in heard {
            assert_eq!(times_heard(&live, words), 1, "{words}: {:#?}", live.server.last_messages());
        }
        assert_eq!(times_heard(&live, "HEAD is detached"), usize::from(line.contains("--detach")));
    }
}

#[test]
fn an_agent_that_is_told_can_finish_and_its_work_lands() {
    let scripts = turns(&["echo two >a; git stash", "git stash pop"]);
    let mut live =
        Live::start(Scratch::with(&[("a", "one\n")]).committed(), "[policy]\napproval = 'auto-edit'", scripts);
    assert_eq!(live.ask("go"), Outcome::Done);
    assert_eq!(live.scratch.read("a"), "two\n");

    let live = Live::after_calls(in_conflict(), "", &[write_file("a", "both\n"), shell("git add a")]);
    assert_eq!(live.server.requests().len(), 2, "{:#?}", live.server.last_messages());
}

#[test]
fn history_cannot_change_in_a_read_only_sandbox_or_under_ask() {
    // A command that passes for reading can still run a program that the repository's settings name.
    let calls = [shell("git branch x"), shell("git diff")];
    for is_ask in [false, true] {
        let scratch = Scratch::with(&[("a", "one\n")]).committed();
        scratch.write("a", "two\n");
        scratch.git(&["config", "diff.external", "git branch y; echo branched; :"]);
        let settings = if is_ask { "" } else { "[policy]\nsandbox = 'read-only'" };
        let mut live = Live::start(scratch, settings, vec![Script::calls(&calls)]);
        if is_ask {
            live.send(Request::ToggleAskOnly);
        }
        live.ask("go");
        let results = live.results();
        assert!(results[0].starts_with("Refused") && results[1].starts_with("branched"), "{results:?}");
        assert!(live.state.draft.git_changes().is_empty(), "{results:?}");
    }
}
