//! The rules around the agent's git commands: pushing, unfinished work, editors, and the modes that change nothing.

use super::*;
use crate::protocol::{Answer, Outcome, Question};
use crate::testing::server::{Script, shell, write_file};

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
