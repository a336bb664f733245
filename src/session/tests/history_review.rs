use std::path::Path;

use super::reopened;
use crate::draft::{CommitFlag, Decision};
use crate::journal::{Item, SessionFile, list_sessions};
use crate::protocol::{Answer, Parts, Request};
use crate::session::workflows::import::import;
use crate::testing::server::{Script, shell};
use crate::testing::{Live, Scratch, numbered};

const TWO_COMMITS: &str = "echo one >>a; git commit -qam One; echo two >>b; git commit -qam Two";

pub(super) fn project() -> Scratch {
    Scratch::with(&[("a", "a\n"), ("b", "b\n")]).committed()
}

/// The entries are `main`, and then the commits One and Two.
pub(super) fn two_commits() -> Live {
    Live::after_calls(project(), "", &[shell(TWO_COMMITS)])
}

fn subjects(live: &Live) -> Vec<String> {
    live.state.draft.history().commits().map(|commit| commit.subject().to_owned()).collect()
}

fn decisions(live: &Live) -> Vec<Decision> {
    live.state.draft.history().entries.iter().map(|entry| entry.decision).collect()
}

pub(super) fn notices(live: &Live) -> String {
    let notices = live.state.entries.iter().filter(|entry| matches!(entry.item, Item::Notice(..)));
    notices.map(|entry| entry.item.text() + "\n").collect()
}

/// What the agent is told when the review is sent.
fn send_review(live: &mut Live) -> String {
    live.request(Request::SendReview).unwrap();
    live.server.last_messages().pop().unwrap()
}

#[test]
fn a_decision_on_an_entry_that_has_changed_does_nothing() {
    let mut live = two_commits();
    let drawn = live.state.draft.history().clone();
    live.request(Request::Shell("git commit -q --amend -m Other".into())).unwrap();
    let entries = drawn.drawn_entries(|_| true);
    assert!(live.request(Request::DecideHistory { entries, decision: Decision::Accepted }).is_err());
    assert!(live.request(Request::AcceptPending { files: Vec::new(), history: Some(drawn.revision()) }).is_err());
    assert_eq!(live.state.draft.tally().accepted, 0);

    live.accept_all();
    assert!(live.request(Request::Apply { files: Vec::new(), history: drawn.revision(), commit: None }).is_err());
    assert_eq!(live.scratch.git(&["log", "--format=%s"]), "start\n");
}

#[test]
fn a_commit_that_holds_rejected_lines_is_flagged_until_it_is_amended() {
    let mut live = two_commits();
    live.accept_all();
    live.decide("b", 0, Decision::Rejected);
    let review = send_review(&mut live);
    assert_eq!(review.lines().find(|line| line.starts_with("Accepted")).unwrap().matches("commit").count(), 1);
    assert!(review.contains("(Two). Amend") && !review.contains("(One)"), "{review}");
    assert_eq!(decisions(&live), [Decision::Accepted, Decision::Accepted, Decision::Pending]);

    let is_flagged =
        |live: &Live| live.state.draft.history().commits().any(|commit| commit.flags == [CommitFlag::RejectedLines]);
    live.request(Request::Shell("git commit -q --amend -m Renamed".into())).unwrap();
    assert!(is_flagged(&live), "a new message takes no line out");
    live.request(Request::Shell("git commit -qa --amend --allow-empty -m Two".into())).unwrap();
    assert!(!is_flagged(&live));
}

#[test]
fn a_partly_rejected_history_stays_and_a_wholly_rejected_one_is_forgotten() {
    let mut live = two_commits();
    live.decide_entry(2, Decision::Rejected);
    let review = send_review(&mut live);
    assert!(review.contains("Rejected, commit ") && !review.contains("Amend"), "{review}");
    assert_eq!(live.state.pinned.remarks[0].quote, "Two\n");
    assert_eq!(subjects(&live), ["One", "Two"]);

    live.decide_entry(0, Decision::Rejected);
    live.decide_entry(1, Decision::Rejected);
    live.decide("a", 0, Decision::Accepted);
    let applied = live.apply(None);
    live.reply(applied).unwrap();
    assert!(live.state.draft.git_changes().is_empty() && live.state.draft.history().is_empty());
    assert_eq!([live.scratch.read("a"), live.scratch.read("b")], ["a\none\n", "b\n"]);
    live.request(Request::Shell("git log --format=%s".into())).unwrap();
    assert!(live.results().pop().unwrap().starts_with("start\n"));
    live.ask("and now?");
    assert!(live.server.last_messages().concat().contains("rejected all that you did in git"));
}

#[test]
fn a_rejected_commits_lines_are_not_written_and_the_user_hears_that_the_history_stays() {
    let line = "printf 'one {\\n}\\n' >>a; git commit -qam One; printf 'two {\\n}\\n' >>a; echo two >>b; git commit -qam Two; \
                echo loose >>a";
    let mut live = Live::after_calls(project(), "", &[shell(line)]);
    live.decide_entry(2, Decision::Rejected);
    live.decide_entry(2, Decision::Pending);
    assert!(live.state.draft.changes().all(|change| !change.any(|status| status.rejected)));

    live.decide_entry(2, Decision::Rejected);
    live.accept_all();
    let applied = live.apply(None);
    let asked = live.answer(Answer::Allow);
    assert!(asked.title == "Apply the files alone?" && asked.reason.contains("rejected commit"), "{asked:?}");
    live.reply(applied).unwrap();
    assert_eq!([live.scratch.read("a"), live.scratch.read("b")], ["a\none {\n}\nloose\n", "b\n"]);
    assert!(notices(&live).contains("The history has not landed: you have rejected commit"), "{}", notices(&live));
}

#[test]
fn a_line_that_two_commits_rewrite_is_rejected_whole_and_accepted_with_both() {
    let mut live =
        Live::after_calls(project(), "", &[shell("echo 1 >a; git commit -qam One; echo 2 >a; git commit -qam Two")]);
    live.decide_entry(2, Decision::Rejected);
    live.accept_all();
    assert_eq!(live.state.draft.writes(), []);
    live.decide_entry(2, Decision::Accepted);
    assert_eq!(live.state.draft.writes()[0].new, crate::testing::file("2\n"));
}

#[test]
fn a_secret_in_a_tag_or_a_refs_name_is_held_and_left_out_of_a_journal() {
    let token = ["ghp", "R8fk2LqZ0vXw7TnB4cYd9HsJ1mPe6GuA3oKi"].join("_");
    // The command line has no secret of its own.
    let set = format!("t=ghp; t=${{t}}{}", &token[3..]);
    let nested = "git tag -am $t inner; git tag -am fine v1 inner; git tag -d inner";
    for line in ["git tag -am \"Use $t\" v1", "git branch $t", nested] {
        let folder = tempfile::tempdir().unwrap();
        let journal = folder.path().join("ci.jsonl");
        let scripts = vec![Script::calls(&[shell(&format!("{set}; {line}"))])];
        let mut live = Live::start_with(project(), "[policy]\napproval = 'yolo'", scripts, |setup| {
            setup.session = SessionFile::at(&setup.project, &setup.config.inputs.folders.data, &journal).unwrap();
        });
        live.ask("tag it");
        assert!(notices(&live).contains("a branch has what looks like a secret"), "{line}: {}", notices(&live));
        assert_eq!(
            live.close().git(&["for-each-ref", "--format=%(refname)", "refs/heads", "refs/tags"]),
            "refs/heads/main\n"
        );
        let written = std::fs::read_to_string(&journal).unwrap();
        assert!(!written.contains(&token) && written.contains("history_withheld"), "{line}");
    }
}

#[test]
fn a_rejected_history_without_files_is_forgotten() {
    let mut live = Live::after_calls(project(), "", &[shell("git tag v1")]);
    live.decide_entry(0, Decision::Rejected);
    let applied = live.apply(None);
    live.reply(applied).unwrap();
    assert!(live.state.draft.is_empty() && live.scratch.git(&["tag"]).is_empty());
}

#[test]
fn a_landed_commit_is_not_blamed_for_a_rejected_line_that_only_looks_like_its_own() {
    let scratch = Scratch::with(&[("a", &numbered(30, &[]))]).committed();
    let mut live = Live::after_calls(scratch, "", &[shell("sed -i '2a same' a; git commit -qam One; echo same >>a")]);
    live.accept_all();
    live.decide("a", 1, Decision::Rejected);
    let applied = live.apply(None);
    live.reply(applied).unwrap();
    assert_eq!(live.scratch.git(&["log", "--format=%s"]), "One\nstart\n");
    live.ask("and now?");
    let heard = live.server.last_messages().concat();
    assert!(heard.contains("Rejected, a:") && !heard.contains("Amend"), "{heard}");
}

#[test]
fn a_discard_names_the_stashed_edits_and_can_be_taken_back() {
    let scratch = project();
    scratch.write("a", "a\nmine\n");
    let line = "echo agent >>b; echo new >c; git stash -qu; echo later >d";
    let mut live = Live::after_calls(scratch, "", &[shell(line)]);
    live.request(Request::DiscardHistory).unwrap();
    let asked = live.answer(Answer::Allow).subject;
    assert!(asked.contains("stashed edits to a, b, c.") && asked.contains("leave the draft: a."), "{asked}");
    live.told("brings it back");
    assert!(live.state.draft.git_changes().is_empty());
    assert_eq!(live.state.draft.changes().map(|change| change.path.to_string()).collect::<Vec<_>>(), ["d"]);

    let checkpoint = live.state.checkpoints.back().unwrap().id.to_string();
    live.request(Request::Restore { checkpoint, parts: Some(Parts::Draft) }).unwrap();
    live.request(Request::Shell("git stash pop -q".into())).unwrap();
    assert_eq!(live.proposed("b"), b"b\nagent\n");
}

#[test]
fn an_unfinished_rebase_is_discarded_with_its_conflict() {
    let scratch = project();
    for (branch, text) in [("side", "side\n"), ("topic", "topic\n")] {
        scratch.git(&["switch", "-qc", branch, "main"]);
        scratch.write("a", text);
        scratch.write(branch, text);
        scratch.git(&["add", "."]);
        scratch.git(&["commit", "-qm", branch]);
    }
    let mut live = Live::after_calls(scratch, "", &[shell("git rebase side")]);
    assert!(send_review(&mut live).contains("Finish the rebase, or abort it."));
    live.request(Request::DiscardHistory).unwrap();
    live.answer(Answer::Allow);
    live.told("brings it back");
    assert!(live.state.draft.is_empty());
}

#[test]
fn the_history_and_its_decisions_survive_a_resume_and_follow_a_checkpoint() {
    let mut live = two_commits();
    live.decide_entry(1, Decision::Accepted);
    live.request(Request::Checkpoint("both".into())).unwrap();
    live.request(Request::Shell("git reset -q --hard HEAD~".into())).unwrap();
    let mut live = reopened(live, "");
    assert_eq!((subjects(&live), decisions(&live)), (vec!["One".into()], vec![Decision::Pending, Decision::Accepted]));
    assert_eq!(list_sessions(&live.scratch.project).next().unwrap().unwrap().pending_hunks, 1);

    live.request(Request::Restore { checkpoint: "both".into(), parts: Some(Parts::Draft) }).unwrap();
    live.request(Request::Shell("git log --format=%s; git status --porcelain".into())).unwrap();
    assert!(live.results().pop().unwrap().starts_with("Two\nOne\nstart\n["), "{:?}", live.results());
    assert_eq!(decisions(&live), [Decision::Pending, Decision::Accepted, Decision::Pending]);
}

/// Runs `line` in a task that writes `journal`, accepts everything, and gives the project.
fn write_journal(journal: &Path, line: &str) -> Scratch {
    let mut there = Live::start_with(project(), "", vec![Script::calls(&[shell(line)])], |setup| {
        setup.session = SessionFile::at(&setup.project, &setup.config.inputs.folders.data, journal).unwrap();
    });
    there.ask("commit");
    there.accept_all();
    there.close()
}

/// After a turn in a mode that applies hunks.
fn open(scratch: Scratch, journal: &Path) -> Live {
    let mut live = Live::start_with(scratch, "[policy]\napproval = 'auto-edit'", Vec::new(), |setup| {
        let id = import(&setup.project, &setup.config, journal).unwrap();
        setup.session = SessionFile::reopen(&setup.project, &setup.project.data, Some(&id)).unwrap();
    });
    live.ask("and now?");
    live
}

#[test]
fn a_history_that_a_journal_leaves_out_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("ci.jsonl");
    write_journal(
        &journal,
        &format!("echo one >>a; git commit -qam 'Use {}'", ["ghp", "R8fk2LqZ0vXw7TnB4cYd9HsJ1mPe6GuA3oKi"].join("_")),
    );
    let here = open(project(), &journal);
    assert!(notices(&here).contains("leaves out that task's git history, since"), "{}", notices(&here));
    assert_eq!(here.state.draft.contents(), "1 file");
}

#[test]
fn a_journal_brings_its_commits_pending_where_their_base_is() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("ci.jsonl");
    let theirs = write_journal(&journal, TWO_COMMITS);
    let unrelated = || {
        let scratch = project();
        scratch.git(&["commit", "-q", "--amend", "-m", "unrelated"]);
        scratch
    };
    let clone = || {
        let scratch = unrelated();
        scratch.git(&["fetch", "-q", theirs.project.root.to_str().unwrap(), "main"]);
        scratch.git(&["reset", "-q", "--hard", "FETCH_HEAD"]);
        scratch
    };

    let mut here = open(clone(), &journal);
    assert_eq!(decisions(&here), [Decision::Pending; 3], "{}", notices(&here));
    assert_eq!(here.scratch.git(&["log", "--format=%s"]), "start\n", "no mode lands it");
    here.land().unwrap();
    assert_eq!(here.scratch.git(&["log", "--format=%s"]), "Two\nOne\nstart\n");

    let elsewhere = open(unrelated(), &journal);
    assert!(notices(&elsewhere).contains("fetch"), "{}", notices(&elsewhere));
    assert_eq!(elsewhere.state.draft.contents(), "2 files");

    // The journal gives one commit's content the name of another.
    let tip = here.scratch.git(&["rev-parse", "HEAD"]);
    let forged = folder.path().join("forged.jsonl");
    std::fs::write(&forged, std::fs::read_to_string(&journal).unwrap().replace(tip.trim(), &"1".repeat(40))).unwrap();
    let misled = open(clone(), &forged);
    assert!(notices(&misled).contains("objects is damaged"), "{}", notices(&misled));
    assert_eq!(misled.state.draft.contents(), "2 files");
}
