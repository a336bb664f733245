//! What a `--journal` file holds of a task's history, and of lines that came from ignored files.

use std::sync::Arc;

use super::*;
use crate::draft::{DraftDelta, GitChanges, History, Object, ObjectKind, Obstacle, Proposal};
use crate::protocol::{Block, CallResult, Event, Message, Role, ToolCall};
use crate::repo::Blob;
use crate::testing::{Scratch, file, path, program};

/// A session with a `--journal` file.
struct Shared {
    scratch: Scratch,
    recorder: Recorder,
}

impl Shared {
    fn start(scratch: Scratch) -> Self {
        let project = &scratch.project;
        let session = SessionFile::at(project, &project.data, &scratch.at("../run.jsonl")).unwrap();
        let recorder = Recorder::open(project, project.data.clone(), session, Box::new(drop));
        recorder.emit(Event::Queued { block: Block::Text { text: "The password is tulip77x".into() } });
        Self { scratch, recorder }
    }

    fn text(&self) -> String {
        self.recorder.sync().unwrap();
        self.scratch.read("../run.jsonl")
    }

    fn state(&self) -> State {
        self.recorder.sync().unwrap();
        read_state(&self.scratch.at("../run.jsonl"), &self.scratch.project).unwrap().0
    }

    /// Runs `line` in a clone, and records the objects that it made as the task's.
    fn run_git(&self, line: &str) -> Arc<GitChanges> {
        let script = format!(
            "rm -rf ../task; git clone -q -s . ../task; cd ../task; git config user.name T; git config user.email t@t
            ({line}) > /dev/null; rm .git/objects/info/alternates; git cat-file --batch-all-objects --batch"
        );
        let listed = program("sh").args(["-ec", &script]).current_dir(&self.scratch.project.root).output().unwrap();
        let mut git = GitChanges::default();
        let mut rest = &listed.stdout[..];
        while let Some(end) = rest.iter().position(|byte| *byte == b'\n') {
            let words: Vec<&str> = str::from_utf8(&rest[..end]).unwrap().split(' ').collect();
            let (content, after) = rest[end + 1..].split_at(words[2].parse().unwrap());
            let object = Object { kind: ObjectKind::from_name(words[1]).unwrap(), content: Blob::new(content) };
            git.objects.insert(words[0].to_owned(), object);
            rest = &after[1..];
        }
        assert!(!git.is_empty(), "{}", String::from_utf8_lossy(&listed.stderr));
        let git = Arc::new(git);
        self.recorder.emit(Event::DraftChanged { delta: DraftDelta { git: Some(git.clone()), ..Default::default() } });
        git
    }

    fn say(&self, blocks: Vec<Block>) {
        self.recorder.emit(Event::Message { message: Arc::new(Message { role: Role::Assistant, blocks }) });
    }
}

fn project() -> Scratch {
    let scratch = Scratch::with(&[(".gitignore", "local.yml\nnotes/\n"), ("src/a", "1\n")]).committed();
    scratch.write("local.yml", "host: db7.corp.example\nmain: src/main.rs\nmode: cancelled\n");
    scratch
}

#[test]
fn a_history_is_passed_on_whole_or_left_out_with_the_reason() {
    let shared = Shared::start(project());
    let clean = "echo 2 > src/a; git commit -qam 'Change a'";
    let history = Arc::new(History { obstacles: vec![Obstacle::Stash(1)], ..History::default() });
    let token = format!("ghp_{}", "aB3dE6gH9".repeat(4));
    for (line, reason) in [
        (
            format!("echo {token} > b; git add b; git commit -qm add; git rm -q b; git commit -qm undo"),
            "holds a secret",
        ),
        ("git commit -q --allow-empty -m 'Use tulip77x'".to_owned(), "holds a secret"),
        ("echo x > src/local.yml; git add -f src; git commit -qm add".to_owned(), "src/local.yml, which is ignored"),
        ("mkdir notes; echo x > notes/a; git stash -qa".to_owned(), "notes/a, which is ignored"),
        ("echo x | git hash-object -w --stdin".to_owned(), "cannot trace"),
    ] {
        let git = shared.run_git(clean);
        assert_eq!(*shared.state().draft.git_changes(), git);

        let withheld = shared.run_git(&line);
        // The review of a history comes in an event of its own.
        let delta = DraftDelta { history: Some(history.clone()), ..Default::default() };
        shared.recorder.emit(Event::DraftChanged { delta });
        let state = shared.state();
        assert!(state.draft.git_changes().is_empty() && state.draft.history().is_empty(), "{line}");
        let notice = tests::notices(&state).pop().unwrap();
        assert!(notice.contains("leaves out the task's git history") && notice.contains(reason), "{line}: {notice}");
        let text = shared.text();
        assert!(withheld.blobs().all(|blob| !text.contains(&blob.hash().to_string())), "{line}");
    }
    shared.run_git(clean);
    assert_eq!(shared.state().draft.history().obstacles, history.obstacles);
}

#[test]
fn lines_of_ignored_files_are_withheld_wherever_they_recur_but_the_draft_stays_whole() {
    let scratch = project();
    for name in ["read", "found", "globbed/a"] {
        scratch.write(&format!("notes/{name}"), format!("- Call Zelda, as {name} says\n"));
    }
    let shared = Shared::start(scratch);
    let start = |tool: &str, summary: &str| {
        shared.recorder.emit(Event::CallStarted { tool: tool.into(), summary: summary.into() })
    };
    start("read_file", "notes/read");
    start("shell", "cat notes/globbed/*");
    let call = start("shell", "grep -rn found .");
    let result = CallResult { text: "./notes/found:1:- Call Zelda, as found says".into(), ..CallResult::default() };
    shared.recorder.emit(Event::CallFinished { call, id: None, result });
    let call =
        |arguments: serde_json::Value| Block::Call(ToolCall { arguments: arguments.to_string(), ..Default::default() });
    shared.say(vec![call(serde_json::json!({"path": "notes/new", "content": "Zelda is away\n"}))]);
    let text = "I saw: Call Zelda, as read says. Call Zelda, as found says. Call Zelda, as globbed/a says. Zelda is away, cancelled";
    shared.say(vec![Block::Text { text: text.into() }, call(serde_json::json!({"command": "ping db7.corp.example"}))]);
    let mut draft = crate::draft::Draft::default();
    draft.propose(&shared.scratch.project, vec![Proposal::new(path("src/main.rs"), None, file("new\n"))]).unwrap();
    shared.recorder.emit(Event::DraftChanged { delta: draft.delta_from(&Default::default()) });

    let text = shared.text();
    assert!(!text.contains("Zelda") && !text.contains("db7.corp"), "{text}");
    assert!(text.contains("I saw: [Left out]. [Left out].") && text.contains("[Left out], cancelled"), "{text}");
    assert!(shared.state().draft.get(&path("src/main.rs")).is_some());
}
