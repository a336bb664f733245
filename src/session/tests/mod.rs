mod agents_git;
mod approvals;
mod closed_paths;
mod commit_messages;
mod conflicts;
mod dropped;
mod git_folder;
mod git_twin;
mod handle;
mod hard_cases;
mod history_review;
mod interleavings;
mod kinds;
mod knowledge;
mod landing;
mod prediction;
mod protocols;
mod reviewing;
mod sessions;
mod staged_work;
mod stale_history;
mod turns;
mod window;

use std::fs::File;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::journal::SessionFile;
use crate::model::{self, Model, ModelError, Progress, Prompt, Search};
use crate::protocol::{Block, Event, Message, ModelInfo, Request, Role, TestResult, ToolCall, Transient};
use crate::session::{Setup, Start};
use crate::testing::server::edit;
use crate::testing::{Live, Scratch, numbered};

/// `a.txt`, committed, with two hunks drafted.
fn two_hunks(settings: &str) -> Live {
    let scratch = Scratch::with(&[("a.txt", &numbered(30, &[]))]).committed();
    Live::after_calls(
        scratch,
        settings,
        &[edit("a.txt", "line 2\n", "first\n"), edit("a.txt", "line 25\n", "second\n")],
    )
}

impl Live {
    /// Waits until a running command has printed these words.
    fn printed(&mut self, words: &str) {
        self.next(|event| {
            matches!(event, Event::Transient(Transient::Output { text, .. }) if text.contains(words)).then_some(())
        });
    }

    /// Takes in the events of every request so far.
    fn catch_up(&mut self) {
        self.send(Request::Checkpoint("so far".to_owned()));
        self.next(|event| matches!(event, Event::Checkpointed { .. }).then_some(()));
    }

    fn test(&mut self) -> TestResult {
        self.send(Request::Test);
        let result = self.next(|event| if let Event::Tested { result } = event { Some(result.clone()) } else { None });
        self.until(|state| !state.is_busy());
        result
    }
}

/// Holds a command still until the test lets it go on.
struct Latch(tempfile::TempDir);

impl Latch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn settings(&self) -> String {
        format!("[sandbox]\nwritable = [{:?}]\n", self.0.path())
    }

    fn waits(&self) -> String {
        format!("echo waiting; until test -e {}/open; do sleep 0.01; done", self.0.path().display())
    }

    fn open(&self) {
        std::fs::write(self.0.path().join("open"), "").unwrap();
    }
}

/// Holds the project's apply lock, as another Galley would, until the file is dropped.
fn lock_applies(scratch: &Scratch) -> File {
    let root = File::open(&scratch.project.root).unwrap();
    root.lock().unwrap();
    root
}

/// Closes the session, and opens it again as `galley resume` does.
fn reopened(live: Live, settings: &str) -> Live {
    let id = live.state.session.clone();
    let mut live = Live::start_with(live.close(), settings, Vec::new(), |setup| {
        setup.session = SessionFile::reopen(&setup.project, &setup.config.inputs.folders.data, Some(&id)).unwrap();
    });
    live.reply(crate::protocol::RequestId::OPEN).unwrap();
    live
}

/// A model in this process. It answers each message of the user's with the calls that its function gives.
struct Calling<F>(F);

impl<F: Fn() -> Vec<(&'static str, serde_json::Value)> + Send + Sync> Model for Calling<F> {
    fn info(&self) -> ModelInfo {
        ModelInfo { name: "calling".to_owned(), ..ModelInfo::default() }
    }

    fn reply(
        &self,
        prompt: &Prompt<'_>,
        _: &CancellationToken,
        _: &mut dyn FnMut(Progress<'_>),
    ) -> Result<model::Reply, ModelError> {
        let mut blocks = vec![Block::Text { text: "Done.".into() }];
        if prompt.messages.last().is_some_and(|last| last.role == Role::User && !last.text().is_empty()) {
            for (index, (name, arguments)) in self.0().into_iter().enumerate() {
                let id = format!("{}-{index}", prompt.messages.len());
                blocks.push(Block::Call(ToolCall { id, name: name.to_owned(), arguments: arguments.to_string() }));
            }
        }
        Ok(model::Reply { message: Message { role: Role::Assistant, blocks }, usage: None, cut_off: false })
    }
}

/// A new, attended session that needs no server.
fn setup_with_model(scratch: &Scratch, settings: &str, model: Arc<dyn Model>) -> Setup {
    Setup {
        project: scratch.project.clone(),
        config: scratch.config(settings),
        session: SessionFile::new(&scratch.project),
        start: Start::default(),
        model: Some(model),
        search: Search::at(Vec::new()),
        yes: false,
        attended: true,
    }
}
