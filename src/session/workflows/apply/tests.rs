use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::*;
use crate::apply::transaction::ApplyLock;
use crate::apply::undo;
use crate::draft::Proposal;
use crate::journal::{Recorder, SessionFile};
use crate::protocol::{Answer, Block, Event, Record, Transient};
use crate::stage::{Command, StageRole};
use crate::testing::{Scratch, file, path};
use crate::workspace::{Changes, CommandRequest, Options};

/// A workspace with no actor and no model, in a repository whose file `f` is `old`.
struct Fixture {
    workspace: Workspace,
    events: Mutex<Receiver<Arc<Record>>>,
    scratch: Scratch,
}

impl Fixture {
    fn new() -> Self {
        let scratch = Scratch::with(&[("f", "old\n")]).committed();
        scratch.write("../home/.keep", "");
        let mut config = scratch.config("");
        config.inputs.folders.home = Some(scratch.at("../home").canonicalize().unwrap());
        config.inputs.folders.config.push("config");
        let (sender, events) = mpsc::channel();
        let project = scratch.project.clone();
        let sink = Box::new(move |record| sender.send(record).unwrap_or_default());
        let recorder = Recorder::open(&project, config.inputs.folders.data.clone(), SessionFile::new(&project), sink);
        let workspace = Workspace::new(project, config, recorder, Options { attended: true, ..Options::default() });
        Self { workspace, events: Mutex::new(events), scratch }
    }

    fn propose(&self, text: &str) {
        let proposal = Proposal::new(path("f"), file(self.scratch.read("f")), file(text));
        self.workspace.draft.propose(Changes::Edits(vec![proposal]), &[]).unwrap();
    }

    /// Proposes `text` for `f` and accepts it, as a person would.
    fn review(&self, text: &str) -> Hash {
        self.propose(text);
        let accept = |draft: &mut Draft| {
            draft.accept_all();
            Ok(draft.accepted_fingerprint())
        };
        self.workspace.draft.update(accept).unwrap()
    }

    fn apply_from(
        &self,
        origin: &Origin,
        options: &ApplyOptions<'_>,
        cancel: &CancellationToken,
    ) -> Result<ApplyOutcome> {
        let model = &|| bail!("there is no model");
        apply(ApplyContext { workspace: &self.workspace, origin, model, cancel }, options)
    }

    fn apply(&self, options: &ApplyOptions<'_>, cancel: &CancellationToken) -> Result<ApplyOutcome> {
        self.apply_from(&Origin::default(), options, cancel)
    }

    fn hook(&self, body: &str) {
        self.scratch.write(".git/hooks/pre-commit", format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.scratch.at(".git/hooks/pre-commit"), fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn wait_for(&self, is_wanted: impl Fn(&Event) -> bool) -> u64 {
        loop {
            let record = self.events.lock().recv_timeout(Duration::from_secs(60)).unwrap();
            if is_wanted(&record.event) {
                return record.seq;
            }
        }
    }

    fn wait_for_output(&self) {
        self.wait_for(|event| matches!(event, Event::Transient(Transient::Output { .. })));
    }

    fn commits(&self) -> usize {
        self.scratch.git(&["rev-list", "HEAD"]).lines().count()
    }
}

fn whole_draft() -> ApplyOptions<'static> {
    ApplyOptions {
        approved: Approved::WholeDraft { confirm: Some(&|_| true), users_patch: None },
        checks: Some(Checks { tests: Switch::Off, ..Checks::default() }),
        commit: CommitOptions { action: GitAction::Commit, ..CommitOptions::default() },
    }
}

#[track_caller]
fn assert_cancelled(outcome: Result<ApplyOutcome>) {
    let error = outcome.unwrap_err();
    assert_eq!(ErrorCode::of(&error), ErrorCode::Cancelled, "{error:#}");
}

#[test]
fn a_users_patch_that_adds_a_secret_of_a_credential_file_is_held() {
    let fixture = Fixture::new();
    fixture.scratch.write(".git/info/exclude", ".env\n");
    fixture.scratch.write(".env", "API_KEY=rT5wq9ZkLm2vB\n");
    fixture.workspace.project.credentials.refresh(&fixture.scratch.project);
    let approved = Approved::WholeDraft { confirm: Some(&|_| true), users_patch: Some(Hash::of(b"patch")) };
    let options = ApplyOptions { approved, ..whole_draft() };

    fixture.propose("key=rT5wq9ZkLm2vB\n");
    let error = fixture.apply(&options, &CancellationToken::new()).unwrap_err();
    let message = format!("{error:#}");
    assert_eq!(ErrorCode::of(&error), ErrorCode::ApprovalRequired, "{message}");
    assert!(message.contains("credential files to f.") && !message.contains("rT5wq"), "{message}");
    assert_eq!((fixture.scratch.read("f").as_str(), fixture.commits()), ("old\n", 1));

    // A file that holds the secret already can still be changed.
    let fixture = Fixture::new();
    fixture.scratch.write(".env", "API_KEY=rT5wq9ZkLm2vB\n");
    fixture.scratch.write("f", "key=rT5wq9ZkLm2vB\n");
    fixture.scratch.git(&["commit", "-qm", "key", "f"]);
    fixture.workspace.project.credentials.refresh(&fixture.scratch.project);
    fixture.propose("name=rT5wq9ZkLm2vB\n");
    fixture.apply(&options, &CancellationToken::new()).unwrap();
    assert_eq!(fixture.commits(), 3);
}

#[test]
fn no_kind_of_apply_is_written_once_cancelled_even_while_it_waits_for_the_lock() {
    let fixture = Fixture::new();
    fixture.apply(&ApplyOptions::reviewed(fixture.review("first\n"), None), &CancellationToken::new()).unwrap();
    let accepted = fixture.review("second\n");
    let kinds: [&(dyn Fn() -> ApplyOptions<'static> + Sync); 5] = [
        &|| ApplyOptions::reviewed(accepted, None),
        &|| ApplyOptions::reviewed(accepted, Some("fix: it".to_owned())),
        &ApplyOptions::auto,
        &whole_draft,
        &|| ApplyOptions::undo(None),
    ];
    fixture.scratch.git(&["commit", "-qam", "first"]);
    for options in kinds {
        let cancel = CancellationToken::new();
        let lock = ApplyLock::for_test(&fixture.scratch.project);
        thread::scope(|scope| {
            let waiting = scope.spawn(|| fixture.apply(&options(), &cancel));
            cancel.cancel();
            assert_cancelled(waiting.join().unwrap());
        });
        drop(lock);
        assert_cancelled(fixture.apply(&options(), &cancel));
        assert_eq!((fixture.scratch.read("f").as_str(), fixture.commits()), ("first\n", 2));
    }
}

#[test]
fn an_apply_that_waits_for_a_command_can_be_cancelled() {
    let fixture = Fixture::new();
    let accepted = fixture.review("new\n");
    let stop_command = CancellationToken::new();
    let cancel = CancellationToken::new();
    thread::scope(|scope| {
        let _stop_command = stop_command.clone().drop_guard();
        scope.spawn(|| {
            let command = Command::shell("echo started; sleep 60", Duration::from_secs(60));
            let request =
                CommandRequest { role: StageRole::Agent, command, layer: None, call: 0, cancel: &stop_command };
            fixture.workspace.commands.run(&request, &mut |_| {}).map(drop)
        });
        fixture.wait_for_output();
        let waiting = scope.spawn(|| fixture.apply(&ApplyOptions::reviewed(accepted, None), &cancel));
        fixture.wait_for(|event| matches!(event, Event::Transient(Transient::Hint(_))));
        cancel.cancel();
        assert_cancelled(waiting.join().unwrap());
    });
    assert_eq!(fixture.scratch.read("f"), "old\n");
}

#[test]
fn a_hook_that_hangs_on_the_host_is_cancelled_and_the_files_stay_applied() {
    let fixture = Fixture::new();
    let started = fixture.scratch.at("../started");
    nix::unistd::mkfifo(&started, nix::sys::stat::Mode::S_IRWXU).unwrap();
    fixture.hook("echo > ../started; sleep 600");
    let accepted = fixture.review("new\n");
    let cancel = CancellationToken::new();
    thread::scope(|scope| {
        let _stop_if_the_test_fails = cancel.clone().drop_guard();
        let committing = scope.spawn(|| fixture.apply(&ApplyOptions::reviewed(accepted, Some(String::new())), &cancel));
        fs::read(&started).unwrap();
        cancel.cancel();
        assert_eq!(ErrorCode::of(&committing.join().unwrap().unwrap_err()), ErrorCode::GitCommitFailed);
    });
    assert_eq!((fixture.scratch.git(&["status", "--porcelain"]).as_str(), fixture.commits()), (" M f\n", 1));
}

#[test]
fn no_mode_writes_between_a_reviewed_write_and_the_end_of_its_unconfined_hooks() {
    let fixture = Fixture::new();
    fixture.hook("true");
    let workspace = &fixture.workspace;
    let cancel = &CancellationToken::new();
    let context = ApplyContext { workspace, origin: &Origin::default(), model: &|| bail!("there is no model"), cancel };
    let written = write_files(context, &ApplyOptions::reviewed(fixture.review("new\n"), Some(String::new()))).unwrap();
    // A cancelled token ends only a wait, so this fails just while the hooks are due.
    let cancelled = CancellationToken::new();
    cancelled.cancel();
    assert!(hook_lock::HookLock::for_unreviewed_write(&workspace.project, &cancelled).is_err());
    assert!(written.finish(workspace, cancel).unwrap().commit.is_some());
    fixture.propose("unreviewed\n");
    fixture.apply(&ApplyOptions::auto(), cancel).unwrap();
    assert_eq!(fixture.scratch.read("f"), "unreviewed\n");
}

#[test]
fn a_hook_that_hangs_on_the_stage_is_cancelled_and_nothing_is_written() {
    let fixture = Fixture::new();
    fixture.hook("echo started; sleep 600");
    fixture.propose("new\n");
    let cancel = CancellationToken::new();
    thread::scope(|scope| {
        let _stop_if_the_test_fails = cancel.clone().drop_guard();
        let committing = scope.spawn(|| fixture.apply(&whole_draft(), &cancel));
        fixture.wait_for_output();
        cancel.cancel();
        assert_cancelled(committing.join().unwrap());
    });
    assert_eq!((fixture.scratch.read("f").as_str(), fixture.commits()), ("old\n", 1));
}

#[test]
fn a_mode_passes_on_the_users_comment_and_otherwise_tells_the_agent_nothing() {
    let fixture = Fixture::new();
    let notes = || fixture.workspace.recorder.read(|state| state.queue.clone());
    fixture.propose("first\n");
    fixture.apply(&ApplyOptions::auto(), &CancellationToken::new()).unwrap();
    assert!(notes().is_empty());

    fixture.propose("second\n");
    let comment = |draft: &mut Draft| {
        let change = draft.get(&path("f")).unwrap().clone();
        draft.comment(&change, &change.pick([0], |_| true), "name it better");
        Ok(())
    };
    fixture.workspace.draft.update(comment).unwrap();
    fixture.apply(&ApplyOptions::auto(), &CancellationToken::new()).unwrap();
    assert_eq!(fixture.scratch.read("f"), "second\n");
    assert!(matches!(&notes()[..], [Block::Note { text, .. }] if text.contains("name it better")));
}

#[test]
fn an_undo_that_failed_is_still_an_undo_and_the_next_apply_is_not() {
    let fixture = Fixture::new();
    let project = &fixture.scratch.project;
    let write = Write { path: path("f"), old: file("old\n"), new: file("new\n") };
    let first = ApplyLock::for_test(project).apply("edit", None, vec![write]).unwrap().id;
    let origin = Origin { undoes: Some(first), ..Origin::default() };
    let cancel = CancellationToken::new();
    let options = ApplyOptions::reviewed(fixture.review("old\n"), None);

    // A record of another apply that cannot be read stops this one as it is about to write.
    let intent = project.data.join("applying.json");
    fs::write(&intent, "damaged").unwrap();
    assert!(fixture.apply_from(&origin, &options, &cancel).is_err());
    fs::remove_file(intent).unwrap();
    fixture.apply_from(&origin, &options, &cancel).unwrap();
    fixture.apply_from(&origin, &ApplyOptions::reviewed(fixture.review("other\n"), None), &cancel).unwrap();
    let undone: Vec<Option<u64>> = undo::history(project).iter().map(|applied| applied.undoes).collect();
    assert_eq!(undone, [None, Some(first), None]);
}

#[test]
fn a_hook_that_went_without_a_closed_file_runs_again_once_that_is_opened() {
    let fixture = Fixture::new();
    fixture.scratch.write("../home/.config/team/rules", "forbidden\n");
    fixture.hook("rules=$HOME/.config/team; if [ -f \"$rules/rules\" ]; then ! grep -f \"$rules/rules\" f; fi");
    fixture.propose("forbidden\n");
    let cancel = CancellationToken::new();
    let error = thread::scope(|scope| {
        let committing = scope.spawn(|| fixture.apply(&whole_draft(), &cancel));
        let question = fixture.wait_for(
            |event| matches!(event, Event::Asked { question } if question.subject.ends_with(".config/team/rules")),
        );
        fixture.workspace.questions.answer(question, Answer::Allow);
        // A second question would go unanswered.
        fixture.wait_for(|event| matches!(event, Event::CallFinished { result, .. } if !result.ok));
        committing.join().unwrap().unwrap_err()
    });
    assert_eq!(ErrorCode::of(&error), ErrorCode::GitCommitFailed);
    assert!(error.to_string().contains("fails in the sandbox:\nforbidden"), "{error}");
    assert_eq!((fixture.scratch.read("f").as_str(), fixture.commits()), ("old\n", 1));
}
