//! Questions for the user. A job may wait for the answer; the session's actor posts one and collects the answer later.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use tokio_util::sync::CancellationToken;

use crate::cancel::POLL_INTERVAL;
use crate::journal::Recorder;
use crate::protocol::{Answer, Event, Question};

enum Status {
    /// With the token of the work that asked.
    Open(CancellationToken),
    /// Until the answer is taken.
    Answered(Answer),
}

/// Shared by a session's agents.
pub(super) struct State {
    is_attended: bool,
    /// By the number of the `Asked` event. The lock is only ever held to record one event.
    questions: Mutex<BTreeMap<u64, Status>>,
    answered: Condvar,
}

impl State {
    pub(super) fn new(is_attended: bool) -> Self {
        Self { is_attended, questions: Mutex::default(), answered: Condvar::new() }
    }
}

pub struct Questions {
    state: Arc<State>,
    recorder: Recorder,
}

impl Questions {
    pub(super) fn new(state: &Arc<State>, recorder: &Recorder) -> Self {
        Self { state: state.clone(), recorder: recorder.clone() }
    }

    /// Whether a person is there to answer.
    pub fn is_attended(&self) -> bool {
        self.state.is_attended
    }

    /// Shows a question and returns its id at once. With no person there, it is answered `Unattended`.
    pub fn post(&self, question: Question) -> u64 {
        self.post_for(question, CancellationToken::new())
    }

    fn post_for(&self, question: Question, asker: CancellationToken) -> u64 {
        // Locked first, so that no answer can arrive before the question is in the map.
        let mut questions = self.state.questions.lock();
        let id = self.recorder.emit(Event::Asked { question });
        questions.insert(id, Status::Open(asker));
        drop(questions);
        if !self.state.is_attended {
            self.answer(id, Answer::Unattended);
        }
        id
    }

    /// Records the answer without waiting for the asker. Returns false if the question is not open.
    pub fn answer(&self, id: u64, answer: Answer) -> bool {
        let mut questions = self.state.questions.lock();
        let Some(Status::Open(asker)) = questions.get(&id) else { return false };
        // Work that was cancelled must not go ahead on an answer that came just afterwards.
        let answer = if asker.is_cancelled() { Answer::Withdrawn } else { answer };
        self.recorder.emit(Event::Answered { question: id, answer });
        questions.insert(id, Status::Answered(answer));
        self.state.answered.notify_all();
        true
    }

    /// Returns a question's answer once, after it has been given.
    pub fn take_answer(&self, id: u64) -> Option<Answer> {
        let mut questions = self.state.questions.lock();
        let &Status::Answered(answer) = questions.get(&id)? else { return None };
        questions.remove(&id);
        Some(answer)
    }

    /// Shows a question and waits for its answer. A cancel withdraws it.
    pub fn ask(&self, question: Question, cancel: &CancellationToken) -> Answer {
        let id = self.post_for(question, cancel.clone());
        let mut questions = self.state.questions.lock();
        while matches!(questions.get(&id), Some(Status::Open(_))) && !cancel.is_cancelled() {
            self.state.answered.wait_for(&mut questions, POLL_INTERVAL);
        }
        drop(questions);
        // This does nothing to a question that has its answer.
        self.answer(id, Answer::Withdrawn);
        self.take_answer(id).unwrap_or(Answer::Withdrawn)
    }
}
