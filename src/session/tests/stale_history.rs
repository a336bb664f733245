//! The user's repository moves under a task's history, and the offered rebase lets it land.

use super::history_review::{notices, project, two_commits};
use crate::draft::Obstacle;
use crate::protocol::{Answer, Request};
use crate::repo::git::tests::shell as users_shell;
use crate::testing::server::shell;
use crate::testing::{Live, Scratch, numbered};

/// Says yes to the offer, and gives the commands that the agent is told to run.
fn advised_commands(live: &mut Live) -> String {
    assert_eq!(live.answer(Answer::Allow).title, "Have the agent rebase?");
    live.turn_end();
    let heard = live.server.last_messages().concat();
    heard.rsplit_once("then run `").unwrap().1.split('`').next().unwrap().to_owned()
}

fn run(live: &mut Live, line: &str) {
    live.request(Request::Shell(line.to_owned())).unwrap();
}

#[track_caller]
fn land(live: &mut Live) {
    assert_eq!(live.state.draft.history().obstacles, [], "{:#?}", live.results());
    assert!(live.state.draft.changes().all(|change| !change.is_flagged()), "{:#?}", live.state.draft);
    live.land().unwrap();
}

fn log(live: &Live, branch: &str) -> String {
    live.scratch.git(&["log", "--format=%s", branch]).trim().replace('\n', " ")
}

#[test]
fn a_commit_of_the_users_is_told_once_and_the_offered_rebase_clears_it() {
    let mut live = two_commits();
    assert!(users_shell(&live.scratch, "echo mine >mine && git add mine && git commit -qm Mine"));
    let commands = advised_commands(&mut live);
    let heard = live.server.last_messages().concat();
    assert_eq!((heard.matches("only if the user asks").count(), notices(&live).matches("has moved").count()), (1, 1));
    assert!(live.state.questions.is_empty());

    run(&mut live, &format!("git add mine && {commands}"));
    land(&mut live);
    assert_eq!(log(&live, "main"), "Two One Mine start");
    assert_eq!(live.scratch.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_conflict_that_the_rebase_resolves_lands() {
    let both = "sed -i '/^[<=>]\\{7\\}/d' a";
    for (resolve, is_one_command, expected) in
        [(both, false, "a\nuser\nagent\n"), ("printf 'a\\nuser and agent\\n' >a", true, "a\nuser and agent\n")]
    {
        let mut live = Live::after_calls(project(), "", &[shell("echo agent >>a; git commit -qam Agent")]);
        assert!(users_shell(&live.scratch, "echo user >>a && echo user >>b && git commit -qam User"));
        let mut commands = advised_commands(&mut live);
        assert!(live.change("a").is_conflicted());
        if !is_one_command {
            run(&mut live, &std::mem::replace(&mut commands, "true".to_owned()));
            assert!(live.state.questions.is_empty());
        }
        run(&mut live, &format!("{commands}; {resolve}; git add a; GIT_EDITOR=true git rebase --continue"));
        land(&mut live);
        assert_eq!(log(&live, "main"), "Agent User start");
        assert_eq!([live.scratch.read("a"), live.scratch.read("b")], [expected, "b\nuser\n"]);
        assert_eq!(live.scratch.git(&["status", "--porcelain"]), "");
    }
}

#[test]
fn a_conflict_with_an_uncommitted_save_outlasts_a_rebase_until_the_users_lines_are_back() {
    let scratch = Scratch::with(&[("a", &numbered(20, &[]))]).committed();
    let mut live = Live::after_calls(scratch, "", &[shell("echo agent >>a; git commit -qam Agent")]);
    assert!(users_shell(&live.scratch, "sed -i 1d a && git commit -qam User && echo user >>a"));
    let commands = advised_commands(&mut live);
    run(&mut live, &format!("{commands}; sed -i s/agent/other/ a"));
    assert_eq!(live.state.draft.history().obstacles, []);
    assert!(live.change("a").is_conflicted());
    run(&mut live, "echo user >>a");
    assert!(!live.change("a").is_conflicted());
}

#[test]
fn the_commits_follow_the_user_to_another_branch() {
    let cases = [
        ("true", "git switch -q 'to$pic'", "to$pic", "Agent Topic start"),
        ("git switch -qc fix", "git switch -q 'to$pic'", "fix", "Agent Topic start"),
        ("true", "git switch -qc fresh", "fresh", "Agent Main start"),
    ];
    for (agents, users, branch, expected) in cases {
        let scratch = project();
        let history = "git switch -qc 'to$pic' && echo topic >>b && git commit -qam Topic && git switch -q main &&
            echo main >c && git add c && git commit -qm Main";
        assert!(users_shell(&scratch, history));
        let mut live =
            Live::after_calls(scratch, "", &[shell(&format!("{agents}; echo x >>a; git commit -qam Agent"))]);
        assert!(users_shell(&live.scratch, users));
        assert_eq!(live.answer(Answer::Allow).title, "Move the draft here?");
        let commands = advised_commands(&mut live);
        run(&mut live, &commands);
        land(&mut live);
        assert_eq!([log(&live, "HEAD"), log(&live, "main")], [expected, "Main start"]);
        assert_eq!(live.scratch.git(&["status", "--porcelain", "--branch"]), format!("## {branch}\n"));
    }
}

#[test]
fn a_branch_that_the_task_has_left_lands_after_the_user_goes_there() {
    let scratch = project();
    scratch.git(&["branch", "side"]);
    let line = "git switch -q side; echo x >>a; git commit -qam Agent; git switch -q main";
    let mut live = Live::after_calls(scratch, "", &[shell(line)]);
    live.scratch.git(&["switch", "-q", "side"]);
    assert_eq!(live.answer(Answer::Allow).title, "Move the draft here?");
    let second = advised_commands(&mut live);
    let heard = live.server.last_messages().concat();
    run(&mut live, heard.rsplit_once("Run `").unwrap().1.split('`').next().unwrap());
    run(&mut live, &second);
    land(&mut live);
    assert_eq!([log(&live, "side"), live.scratch.read("a")], ["Agent start", "a\nx\n"]);
    assert_eq!(live.scratch.git(&["status", "--porcelain"]), "");
}

#[test]
fn the_offer_makes_way_for_the_question_of_an_apply() {
    let mut live = two_commits();
    live.accept_all();
    live.scratch.git(&["commit", "-q", "--allow-empty", "-m", "Mine"]);
    live.until(|state| !state.questions.is_empty());
    live.apply(None);
    live.until(|state| state.questions.values().any(|question| question.title == "Apply the files alone?"));
    assert_eq!(live.state.questions.len(), 1);
    live.answer(Answer::Deny);
    assert_eq!(live.answer(Answer::Deny).title, "Have the agent rebase?");
}

#[test]
fn a_ref_that_moves_alone_is_noticed_and_the_offer_goes_when_it_moves_back() {
    let scratch = project();
    scratch.git(&["branch", "work/side"]);
    scratch.git(&["commit", "-q", "--allow-empty", "-m", "Later"]);
    let line = "git branch -f work/side $(git commit-tree -p work/side -m Empty HEAD^{tree})";
    let mut live = Live::after_calls(scratch, "", &[shell(line)]);
    assert_eq!(live.state.draft.contents(), "1 commit");
    live.scratch.git(&["branch", "-f", "work/side", "main"]);
    live.until(|state| !state.questions.is_empty());
    assert!(matches!(live.state.draft.history().obstacles[..], [Obstacle::Stale { .. }]));
    live.scratch.git(&["branch", "-f", "work/side", "main~"]);
    live.until(|state| state.questions.is_empty() && state.draft.history().obstacles.is_empty());
}
