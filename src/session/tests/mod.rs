mod approvals;
mod closed_paths;
mod dropped;
mod hard_cases;
mod knowledge;
mod prediction;
mod protocols;
mod reviewing;
mod sessions;
mod turns;
mod window;

use crate::protocol::{Event, Request, TestResult, Transient};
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
