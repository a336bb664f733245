//! The real agent's one turn at a task, and what it cost.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::journal::State;
use crate::protocol::{Event, Origin, Outcome, Record, Request, Role};
use crate::session::{Session, Setup, Update, built_in_tools};
use crate::tools::{CallForm, Registry};

#[derive(Clone, Copy, Default, Serialize)]
pub struct Cost {
    /// The model's replies.
    pub turns: u64,
    /// As the server counts them; 0 if it does not.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub millis: u64,
    /// Calls that could not be run as they were written.
    pub malformed_calls: u64,
    /// Calls with a mistake that Galley could fix, and that were run.
    pub mended_calls: u64,
}

pub struct Attempt {
    pub state: State,
    pub cost: Cost,
    /// Why the turn ended early, if it did.
    pub problem: Option<String>,
}

/// `tell` is called with what the agent is doing, in a few words.
pub fn run(setup: Setup, request: &str, time: Duration, cancel: &CancellationToken, tell: impl Fn(&str)) -> Attempt {
    let tools = built_in_tools(setup.config.settings.agent.tool_profile);
    let (sender, updates) = mpsc::channel();
    let session = Session::start(setup, move |update| sender.send(update).unwrap_or_default());
    let began = Instant::now();
    let mut state = State::default();
    let mut cost = Cost::default();
    let turn = session.send(Request::Send(request.to_owned()));
    let mut is_stopping = false;
    let outcome = loop {
        match updates.recv_timeout(Duration::from_millis(100)) {
            Ok(Update::Event(record)) => {
                state.apply(&record);
                cost.count(&record, &tools);
                tell(&format!("turn {} {}", cost.turns + 1, state.activity));
            }
            Ok(Update::Reply { id, result: Err(failure) }) if id == turn => break Some(failure.into()),
            Ok(_) | Err(mpsc::RecvTimeoutError::Timeout) => {}
            Err(mpsc::RecvTimeoutError::Disconnected) => break None,
        }
        if state.last_outcome.is_some() {
            break state.last_outcome.clone();
        }
        if !is_stopping && (cancel.is_cancelled() || began.elapsed() > time) {
            session.send(Request::Cancel);
            is_stopping = true;
        }
    };
    cost.millis = began.elapsed().as_millis() as u64;
    let problem = match outcome {
        Some(Outcome::Cancelled) => Some(format!("Stopped after {} s. --task-secs gives more time.", time.as_secs())),
        outcome => outcome.as_ref().and_then(Outcome::problem),
    };
    Attempt { state, cost, problem }
}

impl Cost {
    fn count(&mut self, record: &Record, tools: &Registry) {
        match &record.event {
            Event::Message { message } if message.role == Role::Assistant => {
                let origin = Origin::of(message);
                self.turns += u64::from(origin != Some(Origin::Galley));
                for call in message.calls() {
                    match tools.form_of(call) {
                        CallForm::Malformed => self.malformed_calls += 1,
                        CallForm::Exact if origin != Some(Origin::Recovered) => {}
                        CallForm::Exact | CallForm::Repaired => self.mended_calls += 1,
                    }
                }
            }
            Event::Usage { usage } => {
                self.input_tokens = self.input_tokens.saturating_add(usage.input_tokens);
                self.output_tokens = self.output_tokens.saturating_add(usage.output_tokens);
            }
            _ => {}
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            turns: self.turns + other.turns,
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            millis: self.millis + other.millis,
            malformed_calls: self.malformed_calls + other.malformed_calls,
            mended_calls: self.mended_calls + other.mended_calls,
        }
    }
}
