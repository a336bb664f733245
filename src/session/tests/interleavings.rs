//! Random requests, cancels, saves and quits, at random moments of turns, checks, applies and commits.
//!
//! Each line that the agent writes is `agent N`, and each that the user saves is `mine N`. The oracle is the test's own
//! list of what it sent, with the replies.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use proptest::prelude::*;

use super::*;
use crate::draft::{Change, Decision};
use crate::error::{ErrorCode, Failure};
use crate::journal::{State, path_of, read_state};
use crate::protocol::{Answer, Drawn, Reply, RequestId, Undo};
use crate::session::{Session, Update};
use crate::testing::server::shell;

const CASES: u32 = 12;
const FILES: usize = 3;
/// More than a case can use.
const PLACES: usize = 120;
/// A job that ignores its cancel is abandoned only after ten seconds.
const MAX_QUIT_TIME: Duration = Duration::from_secs(9);
const SETTINGS: &str = "[test]\ncommand = 'echo one; sleep 0.03; echo two'";

#[derive(Clone, Debug)]
enum Action {
    Message,
    /// The number picks one of the draft's files.
    Decide(usize, Decision),
    Comment(usize),
    SendReview,
    Apply,
    Commit,
    /// Applies while another Galley has the lock, and cancels.
    CancelWaitingApply,
    Undo,
    Test,
    Shell,
    Cancel,
    Answer(Answer),
    Save(usize),
    Clear,
    Report,
    QuitAndResume,
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        5 => Just(Action::Message),
        8 => (0..8_usize).prop_map(|file| Action::Decide(file, Decision::Accepted)),
        2 => (0..8_usize).prop_map(|file| Action::Decide(file, Decision::Rejected)),
        1 => (0..8_usize).prop_map(Action::Comment),
        1 => Just(Action::SendReview),
        3 => Just(Action::Apply),
        3 => Just(Action::Commit),
        1 => Just(Action::CancelWaitingApply),
        1 => Just(Action::Undo),
        2 => Just(Action::Test),
        1 => Just(Action::Shell),
        4 => Just(Action::Cancel),
        2 => prop_oneof![Just(Answer::Allow), Just(Answer::Deny)].prop_map(Action::Answer),
        3 => (0..FILES).prop_map(Action::Save),
        1 => Just(Action::Clear),
        1 => Just(Action::Report),
        1 => Just(Action::QuitAndResume),
    ]
}

/// How many updates to take in before the next action.
fn pause() -> impl Strategy<Value = usize> {
    prop_oneof![2 => Just(0), 3 => 1..8_usize, 3 => Just(usize::MAX)]
}

/// What a request means to the oracle.
enum Sent {
    Message(String),
    Decision(Decision, BTreeSet<String>),
    Apply,
    Other,
}

/// A handle with all that was sent through it, and all that came back.
struct Connection {
    session: Option<Session>,
    updates: Receiver<Update>,
    state: State,
    sent: BTreeMap<RequestId, Sent>,
    replies: BTreeMap<RequestId, Result<Reply, Failure>>,
    queued: BTreeSet<String>,
    written: BTreeSet<String>,
}

impl Connection {
    fn start(setup: Setup) -> Self {
        let (sender, updates) = mpsc::channel();
        Self {
            session: Some(Session::start(setup, move |update| drop(sender.send(update)))),
            updates,
            state: State::default(),
            sent: BTreeMap::from([(RequestId::OPEN, Sent::Other)]),
            replies: BTreeMap::new(),
            queued: BTreeSet::new(),
            written: BTreeSet::new(),
        }
    }

    fn send(&mut self, request: Request, meaning: Sent) -> RequestId {
        let id = self.session.as_ref().unwrap().send(request);
        self.sent.insert(id, meaning);
        id
    }

    fn apply(&mut self, commit: Option<&str>) -> RequestId {
        let files = self.state.draft.changes().map(|change| drawn(change)).collect();
        let history = self.state.draft.history().revision();
        self.send(Request::Apply { files, history, commit: commit.map(str::to_owned) }, Sent::Apply)
    }

    fn drafted(&self, number: usize) -> Option<Arc<Change>> {
        let count = self.state.draft.changes().len();
        self.state.draft.changes().nth(number.checked_rem(count)?).cloned()
    }

    /// Stops early if nothing more need come: all is answered, or a question waits for the test.
    fn take_updates(&mut self, most: usize) {
        for _ in 0..most {
            if self.replies.len() == self.sent.len() || !self.state.questions.is_empty() {
                return;
            }
            self.await_update();
        }
    }

    fn await_reply(&mut self, id: RequestId) -> Result<Reply, Failure> {
        while !self.replies.contains_key(&id) {
            self.await_update();
        }
        self.replies[&id].clone()
    }

    fn await_update(&mut self) {
        let update = self.updates.recv_timeout(Duration::from_secs(60)).expect("a request is never answered");
        self.take(update);
    }

    fn take(&mut self, update: Update) {
        match update {
            Update::Event(record) => {
                self.state.apply(&record);
                match &record.event {
                    Event::Queued { block: Block::Text { text } } => {
                        self.queued.insert(text.to_string());
                    }
                    Event::Applied { writes, .. } => {
                        let versions = writes.iter().filter_map(|write| write.new.as_ref());
                        self.written.extend(versions.flat_map(|version| agent_lines(version.bytes())));
                    }
                    _ => {}
                }
            }
            Update::Restored(state) => self.state = *state,
            Update::Reply { id, result } => {
                assert!(!result.as_ref().is_err_and(|failure| failure.code == ErrorCode::Internal), "{result:?}");
                assert!(self.replies.insert(id, result).is_none(), "{id:?} is answered twice");
            }
            Update::Busy(_) | Update::IndexChanged => {}
        }
    }

    fn quit(&mut self) {
        let began = Instant::now();
        self.session = None;
        assert!(began.elapsed() < MAX_QUIT_TIME, "quitting took {:?}", began.elapsed());
        while let Ok(update) = self.updates.try_recv() {
            self.take(update);
        }
        assert!(self.replies.keys().eq(self.sent.keys()), "a request has no reply");
        assert!(!self.state.is_busy() && self.state.questions.is_empty(), "a turn, a call or a question is left open");
    }
}

/// Which of the agent's lines may be in the user's files.
#[derive(Default)]
struct Oracle {
    accepted: BTreeSet<String>,
    /// Accepted when an apply was asked for, which was then not cancelled.
    allowed: BTreeSet<String>,
    written: BTreeSet<String>,
    saved: Vec<(String, String)>,
}

impl Oracle {
    /// Call this once the connection has quit.
    fn check(&mut self, connection: &Connection, scratch: &Scratch) {
        for (id, sent) in &connection.sent {
            let code = connection.replies[id].as_ref().err().map(|failure| failure.code);
            match (sent, code) {
                (Sent::Message(text), _) => assert!(connection.queued.contains(text), "{text} is lost"),
                // A refusal covers only the hunks that conflict.
                (Sent::Decision(Decision::Accepted, lines), None | Some(ErrorCode::NotNow)) => {
                    self.accepted.extend(lines.iter().cloned());
                }
                (Sent::Decision(_, lines), None) => self.accepted.retain(|line| !lines.contains(line)),
                // A commit can fail or be stopped after its files are written.
                (Sent::Apply, None | Some(ErrorCode::GitCommitFailed)) => self.allowed.extend(self.accepted.clone()),
                _ => {}
            }
        }
        let mut found = connection.written.clone();
        for entry in std::fs::read_dir(&scratch.project.root).unwrap() {
            found.extend(agent_lines(&std::fs::read(entry.unwrap().path()).unwrap_or_default()));
        }
        found.extend(agent_lines(scratch.git(&["log", "-p", "--format="]).replace("\n+", "\n").as_bytes()));
        assert!(found.is_subset(&self.allowed), "written: {found:?}\nallowed: {:?}", self.allowed);
        self.written.extend(found);
        for (name, line) in &self.saved {
            assert!(scratch.read(name).contains(line), "{name} has lost {line}");
        }

        let (journalled, problems) =
            read_state(&path_of(&scratch.project, &connection.state.session), &scratch.project).unwrap();
        assert_eq!(problems, Vec::<String>::new());
        assert_eq!(journalled.draft.proposed(), connection.state.draft.proposed());
        assert_eq!(journalled.draft.tally(), connection.state.draft.tally());
    }
}

fn agent_lines(bytes: &[u8]) -> BTreeSet<String> {
    String::from_utf8_lossy(bytes).lines().filter(|line| line.starts_with("agent ")).map(str::to_owned).collect()
}

fn drawn(change: &Change) -> Drawn {
    Drawn { path: change.path.clone(), revision: change.revision() }
}

/// Files with places for the agent's lines, far enough apart for each to be a hunk, and a hook that takes a moment.
fn project() -> Scratch {
    let scratch = Scratch::with(&[]);
    for file in 0..FILES {
        let places = (file..PLACES).step_by(FILES).map(|place| format!("place {place}\n{}", "filler\n".repeat(8)));
        scratch.write(&format!("f{file}"), places.collect::<String>());
    }
    let scratch = scratch.committed();
    scratch.write(".git/hooks/pre-commit", "#!/bin/sh\necho checking; sleep 0.03\n");
    std::fs::set_permissions(scratch.at(".git/hooks/pre-commit"), PermissionsExt::from_mode(0o755)).unwrap();
    scratch
}

/// Each message gets an edit and, every other time, a command that makes a file.
fn agent() -> Arc<dyn Model> {
    let places = AtomicUsize::new(0);
    Arc::new(Calling(move || {
        let place = places.fetch_add(1, Ordering::Relaxed);
        let file = format!("f{}", place % FILES);
        let mut calls = vec![edit(&file, &format!("place {place}\n"), &format!("agent {place}\n"))];
        if place % 2 == 1 {
            calls.push(shell(&format!("echo working; sleep 0.03; echo agent {place}b >made{place}")));
        }
        calls
    }))
}

fn act(action: &Action, step: usize, connection: &mut Connection, scratch: &Scratch, oracle: &mut Oracle) {
    let whole_file = |change: &Change| change.pick(0..change.diff().hunks.len(), |_| true);
    let mut meaning = Sent::Other;
    let request = match *action {
        Action::Message => {
            meaning = Sent::Message(format!("message {step}"));
            Request::Send(format!("message {step}"))
        }
        Action::Decide(file, decision) => {
            let Some(change) = connection.drafted(file) else { return };
            meaning = Sent::Decision(decision, agent_lines(change.proposed.as_ref().map_or(&[], |new| new.bytes())));
            Request::Decide { file: drawn(&change), lines: whole_file(&change), decision, overrule: false }
        }
        Action::Comment(file) => {
            let Some(change) = connection.drafted(file) else { return };
            Request::Comment { file: drawn(&change), lines: whole_file(&change), text: "why?".to_owned() }
        }
        Action::Apply | Action::Commit => {
            connection.apply(matches!(action, Action::Commit).then_some("fix: lines"));
            return;
        }
        Action::CancelWaitingApply => {
            let _lock = lock_applies(scratch);
            let apply = connection.apply(None);
            let barrier = connection.send(Request::ShowStats, Sent::Other);
            connection.await_reply(barrier).unwrap();
            connection.send(Request::Cancel, Sent::Other);
            // It may end well if it has only rejections, and so nothing to write.
            connection.sent.insert(apply, Sent::Other);
            let _either_way = connection.await_reply(apply);
            return;
        }
        Action::Save(file) => {
            // Without the lock, the test itself could overwrite an apply between its read and its write.
            let _lock = lock_applies(scratch);
            let name = format!("f{file}");
            let line = format!("mine {step}\n");
            scratch.write("../saving", scratch.read(&name) + &line);
            std::fs::rename(scratch.at("../saving"), scratch.at(&name)).unwrap();
            oracle.saved.push((name, line));
            return;
        }
        Action::Answer(answer) => {
            let Some(question) = connection.state.questions.keys().next().copied() else { return };
            let id = connection.send(Request::Answer { question, answer }, Sent::Other);
            while connection.state.questions.contains_key(&question) && !connection.replies.contains_key(&id) {
                connection.await_update();
            }
            return;
        }
        Action::SendReview => Request::SendReview,
        Action::Undo => Request::Undo(Undo::Reverse(None)),
        Action::Test => Request::Test,
        Action::Shell => Request::Shell(format!("sleep 0.03; echo agent {step}c >typed{step}")),
        Action::Cancel => Request::Cancel,
        Action::Clear => Request::Clear,
        Action::Report => Request::ShowContext,
        Action::QuitAndResume => unreachable!("the caller replaces the connection"),
    };
    connection.send(request, meaning);
}

/// Returns how many of the agent's lines reached the user's files.
fn run_case(steps: &[(Action, usize)]) -> usize {
    let scratch = project();
    let model = agent();
    let mut oracle = Oracle::default();
    let mut connection = Connection::start(setup_with_model(&scratch, SETTINGS, model.clone()));
    let first = connection.send(Request::Send("start".to_owned()), Sent::Message("start".to_owned()));
    connection.await_reply(first).unwrap();
    for (step, (action, pause)) in steps.iter().enumerate() {
        if let Action::QuitAndResume = action {
            connection.quit();
            oracle.check(&connection, &scratch);
            let mut setup = setup_with_model(&scratch, SETTINGS, model.clone());
            let user_data = &setup.config.inputs.folders.data;
            setup.session = SessionFile::reopen(&scratch.project, user_data, Some(&connection.state.session)).unwrap();
            connection = Connection::start(setup);
        } else {
            act(action, step, &mut connection, &scratch, &mut oracle);
        }
        connection.take_updates(*pause);
    }
    connection.quit();
    oracle.check(&connection, &scratch);
    oracle.written.len()
}

/// `PROPTEST_CASES` replaces the quick count.
fn config() -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(CASES, |cases| cases.parse().unwrap());
    // A failure depends on timing too, so a shorter case would seldom show it again.
    ProptestConfig { max_shrink_iters: 0, ..crate::testing::seeded(cases) }
}

#[test]
fn every_request_is_answered_only_accepted_lines_are_written_and_quitting_ends() {
    let written = AtomicUsize::new(0);
    proptest!(config(), |(steps in prop::collection::vec((action(), pause()), 5..40))| {
        written.fetch_add(run_case(&steps), Ordering::Relaxed);
    });
    assert!(written.into_inner() > 0, "no case applied anything, so none has shown anything");
}
