use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::*;
use crate::config::Approval;
use crate::draft::{Draft, NoteKind, Proposal};
use crate::error::ErrorCode;
use crate::journal::{Item, SessionFile};
use crate::protocol::{Answer, Question, ToolCall};
use crate::stage::{Command, Confinement, StageRole};
use crate::testing::{Scratch, file, path};
use crate::tools::Registry;

const ATTENDED: Options = Options { yes: false, attended: true, may_remember: true };

fn open(scratch: &Scratch, settings: &str, options: Options) -> Workspace {
    let config = scratch.config(settings);
    let session = SessionFile::new(&scratch.project);
    let recorder = Recorder::open(&scratch.project, config.inputs.folders.data.clone(), session, Box::new(drop));
    Workspace::new(scratch.project.clone(), config, recorder, options)
}

fn open_questions(workspace: &Workspace) -> Vec<u64> {
    workspace.recorder.read(|state| state.questions.keys().copied().collect())
}

fn notes(workspace: &Workspace, name: &str) -> Vec<NoteKind> {
    workspace.draft.snapshot().get(&path(name)).unwrap().notes.iter().map(|note| note.kind.clone()).collect()
}

fn token() -> String {
    format!("ghp_{}", "a1B2c3D4e5F6".repeat(3))
}

#[test]
fn a_posted_question_waits_without_a_thread_and_is_answered_once() {
    let scratch = Scratch::with(&[]);
    let workspace = open(&scratch, "", ATTENDED);
    let questions = &workspace.questions;
    let id = questions.post(Question::default());
    assert_eq!(open_questions(&workspace), [id]);
    assert_eq!(questions.take_answer(id), None);
    assert!(questions.answer(id, Answer::Deny));
    assert!(!questions.answer(id, Answer::Allow));
    assert!(open_questions(&workspace).is_empty());
    assert_eq!(questions.take_answer(id), Some(Answer::Deny));
    assert_eq!(questions.take_answer(id), None);

    let unattended = open(&scratch, "", Options::default());
    let id = unattended.questions.post(Question::default());
    assert_eq!(unattended.questions.take_answer(id), Some(Answer::Unattended));
}

#[test]
fn an_answer_that_comes_just_after_a_cancel_allows_nothing() {
    let scratch = Scratch::with(&[]);
    let workspace = open(&scratch, "", ATTENDED);
    let cancel = CancellationToken::new();
    std::thread::scope(|scope| {
        let asking = scope.spawn(|| workspace.questions.ask(Question::default(), &cancel));
        let id = loop {
            match open_questions(&workspace).pop() {
                Some(id) => break id,
                None => std::thread::yield_now(),
            }
        };
        cancel.cancel();
        workspace.questions.answer(id, Answer::Allow);
        assert_eq!(asking.join().unwrap(), Answer::Withdrawn);
    });
    assert!(open_questions(&workspace).is_empty());
}

#[test]
fn the_approval_mode_changes_without_a_probe_and_outlives_new_settings() {
    let scratch = Scratch::with(&[]);
    let workspace = open(&scratch, "", ATTENDED);
    let announced = || workspace.recorder.read(|state| state.guards.as_ref().map(|guards| guards.approval));
    workspace.approvals.set_mode(Approval::Never);
    assert_eq!(announced(), None);
    workspace.approvals.announce_guards();
    assert_eq!(announced(), Some(Approval::Never));
    workspace.approvals.set_mode(Approval::Untrusted);
    workspace.set_config(scratch.config("[policy]\napproval = 'auto'"));
    assert_eq!(announced(), Some(Approval::Untrusted));
    assert_eq!(workspace.approvals.mode(), Approval::Untrusted);
}

#[test]
fn a_secret_is_flagged_whatever_proposes_it() {
    let proposal = || Proposal::new(path("new"), None, file(format!("KEY = '{}'\n", token())));
    for changes in [
        Changes::Edits(vec![proposal()]),
        Changes::Command(vec![proposal()]),
        Changes::Imported(vec![proposal()]),
        Changes::Review(Draft::from_writes(vec![proposal().write])),
    ] {
        let scratch = Scratch::with(&[]);
        let workspace = open(&scratch, "", ATTENDED);
        workspace.draft.propose(changes, &[]).unwrap();
        assert_eq!(notes(&workspace, "new"), [NoteKind::Secret]);
    }
}

#[test]
fn an_import_is_flagged_for_a_placeholder_and_for_a_secret() {
    let scratch = Scratch::with(&[]);
    let workspace = open(&scratch, "", ATTENDED);
    let proposals = vec![
        Proposal::new(path("redacted"), None, file("KEY = '[REDACTED]'\n")),
        Proposal::new(path("secret"), None, file(format!("KEY = '{}'\n", token()))),
    ];
    workspace.draft.propose(Changes::Imported(proposals), &[]).unwrap();
    assert_eq!(notes(&workspace, "redacted"), [NoteKind::Secret]);
    assert_eq!(notes(&workspace, "secret"), [NoteKind::Secret]);
}

#[test]
fn a_failed_call_has_its_code() {
    let scratch = Scratch::with(&[]);
    let code = |settings: &str, name: &str, arguments: Value| {
        let workspace = open(&scratch, settings, Options { may_remember: true, ..Options::default() });
        let call = ToolCall { id: String::new(), name: name.to_owned(), arguments: arguments.to_string() };
        let registry = Registry::new(Default::default());
        let result = registry.call_directly(&workspace, &call, None, &CancellationToken::new());
        assert!(!result.ok, "{}", result.text);
        result.code
    };
    assert_eq!(code("", "launch_rocket", json!({})), Some(ErrorCode::UnknownTool));
    for (name, arguments) in [
        ("edit", json!({"path": "a"})),
        ("read_file", json!([])),
        ("call_tool", json!({})),
        ("memory", json!({"action": "sing", "text": "a"})),
    ] {
        assert_eq!(code("", name, arguments), Some(ErrorCode::InvalidArguments), "{name}");
    }
    let quick = json!({"command": "true"});
    assert_eq!(code("[policy]\napproval = 'untrusted'", "shell", quick.clone()), Some(ErrorCode::ApprovalRequired));
    for approval in ["never", "yolo"] {
        let impossible = format!("[policy]\napproval = '{approval}'\n[sandbox]\nstage = 'copy'\nconfinement = 'bwrap'");
        assert_eq!(code(&impossible, "shell", quick.clone()), Some(ErrorCode::SandboxUnavailable), "{approval}");
    }
    let yolo = "[policy]\napproval = 'yolo'";
    assert_eq!(code(yolo, "shell", json!({"command": "sleep 60", "timeout_secs": 1})), Some(ErrorCode::TimedOut));
    assert_eq!(code(yolo, "shell", json!({"command": "echo approval_required timed_out; false"})), None);
}

#[test]
fn waiting_for_a_running_command_can_be_cancelled() {
    let scratch = Scratch::with(&[]);
    let workspace = open(&scratch, "", ATTENDED);
    let run = |line: &str, cancel: &CancellationToken, watch: &mut dyn FnMut(&[u8])| {
        let command = Command { confinement: Confinement::Unconfined, ..Command::shell(line, Duration::from_secs(60)) };
        workspace.commands.run(&CommandRequest { role: StageRole::Agent, command, layer: None, call: 0, cancel }, watch)
    };
    let stop = CancellationToken::new();
    let cancelled = CancellationToken::new();
    cancelled.cancel();
    let (printed, has_printed) = mpsc::channel();
    std::thread::scope(|scope| {
        let running = scope.spawn(|| run("echo started; sleep 60", &stop, &mut |_| printed.send(()).unwrap()));
        has_printed.recv_timeout(Duration::from_secs(60)).unwrap();
        assert!(workspace.commands.is_running());
        let errors = [
            workspace.commands.pause(&cancelled).err(),
            workspace.commands.take_ignored(&path("out"), &cancelled).err(),
            run("true", &cancelled, &mut |_| {}).err(),
        ];
        stop.cancel();
        assert_eq!(errors.map(|error| error.as_ref().map(ErrorCode::of)), [Some(ErrorCode::Cancelled); 3]);
        assert_eq!(running.join().unwrap().unwrap().output.code, Some(ErrorCode::Cancelled));
    });
    assert!(!workspace.commands.is_running());
}

#[test]
fn a_call_that_panics_still_ends_in_the_log() {
    let scratch = Scratch::with(&[]);
    let workspace = open(&scratch, "", ATTENDED);
    assert!(catch_unwind(AssertUnwindSafe(|| workspace.calls.record("tool", "", |_| panic!("a bug")))).is_err());
    let entry = workspace.recorder.read(|state| state.entries.back().unwrap().clone());
    assert!(matches!(&entry.item, Item::Call(call) if call.result.as_ref().is_some_and(|result| !result.ok)));
}
