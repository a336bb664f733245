//! `galley exec`: one turn without a screen.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::{Arc, mpsc};

use anyhow::{Result, bail};
use serde_json::json;

use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::{Format, Output};
use crate::cli::progress::Progress;
use crate::cli::status::{Status, wrong_usage};
use crate::draft::{DroppedKind, History, HistoryChange, Obstacle, why_a_person_is_needed};
use crate::error::ErrorCode;
use crate::journal::{EventScrubber, State, record_json};
use crate::protocol::{Answer, Event, Level, Outcome, Record, Request, Role, Transient};
use crate::repo::git::state::{STASH, short_name};
use crate::session::{Session, Update};
use crate::text::{count, list_names};

const MAX_PROMPT_BYTES: usize = 8 << 20;
const NO_MODE: &str = "the approval mode applies nothing without a review";
const UNSAVED: &str =
    "The journal could not be written, so this run cannot be resumed. Free some space, and run it again.";

#[derive(Debug, clap::Args)]
pub struct Prompt {
    /// A request for one turn without a screen
    pub prompt: Option<String>,
    /// Read the request from stdin, after PROMPT if there is one
    #[arg(short = 'p', long = "prompt-stdin")]
    pub from_stdin: bool,
}

impl Prompt {
    pub fn is_given(&self) -> bool {
        self.prompt.is_some() || self.from_stdin
    }

    fn read(&self) -> Result<String> {
        let mut parts = Vec::from_iter(self.prompt.clone());
        if self.from_stdin {
            parts.push(console::read_text("request", Path::new("-"), MAX_PROMPT_BYTES)?);
        }
        match parts.join("\n\n").trim() {
            "" => bail!(wrong_usage("the request is empty; give one in quotes, or pipe it in with -p")),
            request => Ok(request.to_owned()),
        }
    }
}

enum Input {
    Update(Update),
    Signal(i32),
}

pub fn run(context: &Context, prompt: &Prompt) -> Result<Output> {
    take_turn(context, Request::Send(prompt.read()?))
}

/// `request` is one that starts a turn.
pub fn take_turn(context: &Context, request: Request) -> Result<Output> {
    context.confirm_folder()?;
    let (sender, inputs) = mpsc::channel();
    // Nothing is left to do with an input that comes after the turn has ended.
    let send = move |input| sender.send(input).unwrap_or_default();
    let send_signal = send.clone();
    crate::tui::on_signals(move |signal| send_signal(Input::Signal(signal)))?;
    let setup = context.headless_setup(context.new_session_file()?);
    let session = Session::start(setup, move |update| send(Input::Update(update)));
    let turn = session.send(request);

    let mut transcript = Transcript::new(context);
    let mut signal = libc::SIGINT;
    let outcome = loop {
        match inputs.recv()? {
            Input::Update(Update::Event(record)) => transcript.add(&record),
            Input::Update(Update::Restored(state)) => transcript.state = *state,
            Input::Update(Update::Reply { id, result }) if id == turn => match result {
                Ok(_) => break transcript.state.last_outcome.clone().unwrap_or(Outcome::Done),
                Err(failure) => break failure.into(),
            },
            Input::Update(_) => {}
            Input::Signal(number) => {
                signal = number;
                session.send(Request::Cancel);
            }
        }
    };
    drop(session);
    Ok(transcript.into_output(context, &outcome, signal))
}

/// Prints a turn as it goes, and gathers its result.
struct Transcript {
    /// Set under `--json`, whose output often ends up in logs.
    scrubber: Option<EventScrubber>,
    /// A person sees every reply as it comes. A program gets only the last one on stdout.
    streams_replies: bool,
    progress: Progress,
    state: State,
    answer: String,
    applied: Vec<String>,
    /// The ids of the commits that landed, oldest first.
    commits: Vec<String>,
    /// What was not run because no one was there to allow it.
    needs_approval: Vec<String>,
    warnings: Vec<String>,
}

impl Transcript {
    fn new(context: &Context) -> Self {
        Self {
            scrubber: (context.flags().format() == Format::Json).then(|| EventScrubber::new(context.scrubber())),
            streams_replies: io::stdout().is_terminal(),
            progress: Progress::default(),
            state: State::default(),
            answer: String::new(),
            applied: Vec::new(),
            commits: Vec::new(),
            needs_approval: Vec::new(),
            warnings: Vec::new(),
        }
    }

    fn add(&mut self, record: &Arc<Record>) {
        match &record.event {
            Event::Message { message } if message.role == Role::Assistant && record.is_main() => {
                self.answer = if message.calls().next().is_none() { message.text() } else { String::new() };
            }
            Event::Applied { writes, .. } => self.applied.extend(writes.iter().map(|write| write.path.to_string())),
            Event::Committed { commit, .. } => self.commits.push(commit.clone()),
            Event::Notice { level: Level::Warning, text, .. } => self.warnings.push(text.clone()),
            Event::Answered { question, answer: Answer::Unattended } => {
                if let Some(question) = self.state.questions.get(question) {
                    self.needs_approval.push(question.subject.clone());
                }
            }
            _ => {}
        }
        self.state.apply(record);
        match &mut self.scrubber {
            Some(scrubber) => {
                if let Some(event) = record_json(&scrubber.record(record)) {
                    console::print_json(&event);
                }
            }
            None => self.show(record),
        }
    }

    fn show(&mut self, record: &Record) {
        match &record.event {
            Event::Transient(Transient::Text(_)) | Event::Message { .. } if !record.is_main() => {}
            Event::Transient(Transient::Text(text)) if self.streams_replies => console::print(text),
            Event::Message { message } if message.role == Role::Assistant && !message.text().is_empty() => {
                if self.streams_replies {
                    console::print("\n");
                } else if self.answer.is_empty() {
                    console::tell(message.text());
                }
            }
            _ => self.progress.show(record),
        }
    }

    fn status(&self, outcome: &Outcome, signal: i32) -> Status {
        let state = &self.state;
        let waits_for_a_person =
            !state.draft.is_empty() || !self.needs_approval.is_empty() || !state.dropped_source().is_empty();
        match outcome {
            _ if state.unsaved => Status::FAILED,
            Outcome::Cancelled => Status::of_signal(signal),
            Outcome::TimedOut { .. } => Status::of(ErrorCode::TimedOut),
            Outcome::Failed { .. } | Outcome::MaxTurns { .. } => Status::FAILED,
            Outcome::Done if waits_for_a_person => Status::of(ErrorCode::ApprovalRequired),
            Outcome::Done => Status::SUCCESS,
        }
    }

    fn into_output(self, context: &Context, outcome: &Outcome, signal: i32) -> Output {
        let state = &self.state;
        let status = self.status(outcome, signal);
        let problem = if state.unsaved { Some(UNSAVED.to_owned()) } else { outcome.problem() };
        let scrub = |text: &str| self.scrubber.as_ref().map(|scrubber| scrubber.text(text));
        let fields = json!({
            "answer": scrub(&self.answer),
            "error": problem.as_deref().and_then(scrub),
            "session": state.session,
            "applied": self.applied,
            "commits": self.commits,
            "needs_approval": self.needs_approval,
            "unapplied": state.draft.changes().map(|change| &change.path).collect::<Vec<_>>(),
            "unapplied_refs": unapplied_refs(state.draft.history()),
            "dropped": state.dropped.iter().map(|dropped| &dropped.path).collect::<Vec<_>>(),
        });
        let is_answer_due = !self.streams_replies && !self.answer.is_empty();
        let text = if is_answer_due { format!("{}\n", self.answer.trim_end()) } else { String::new() };
        let not_run = self.needs_approval.iter().map(|command| format!("Not run, since it needs approval: {command}"));
        Output::result(status, &text, fields)
            .with_problems(problem)
            .with_remarks(not_run)
            .with_remarks(self.why_history_waits(context, outcome))
            .with_remarks(self.next_step(context, status))
    }

    /// What stderr has yet to say of a history that has not landed.
    fn why_history_waits(&self, context: &Context, outcome: &Outcome) -> Vec<String> {
        let history = self.state.draft.history();
        if history.is_empty() {
            return Vec::new();
        }
        let has_mode = context.policy_for_applying().is_ok_and(|policy| policy.applies_hunks());
        let reason = match outcome {
            // A mode that has tried to land it has given its reason in a warning.
            Outcome::Done if has_mode => None,
            Outcome::Done => why_a_person_is_needed(history).or(Some(NO_MODE.to_owned())),
            _ => Some("the turn stopped early".to_owned()),
        };
        let reason = reason.map(|reason| format!("The history waits for a person: {reason}."));
        match &self.scrubber {
            // Under `--json`, the warnings have only been events on stdout.
            Some(scrubber) => self.warnings.iter().chain(&reason).map(|text| scrubber.text(text)).collect(),
            None => Vec::from_iter(reason),
        }
    }

    fn next_step(&self, context: &Context, status: Status) -> Option<String> {
        let state = &self.state;
        let resume = context.resume_command(&state.session);
        if state.unsaved {
            None
        } else if !state.draft.is_empty() {
            let files = state.draft.changes().len();
            let mut names = Vec::from_iter((files > 0).then(|| count(files, "file", "files")));
            names.extend(unapplied_refs(state.draft.history()).into_iter().map(|name| short_name(name).to_owned()));
            Some(format!("Changes to {} are kept, not applied. Review them with: {resume}", list_names(names, 6)))
        } else if !status.is_success() {
            Some(format!("The request is kept. Go on with: {resume}"))
        } else if state.dropped.iter().any(|dropped| dropped.kind == DroppedKind::Ignored) {
            Some(format!("To take an ignored file into the draft, run `{resume}` and type /take."))
        } else {
            None
        }
    }
}

/// The full names of the refs whose change waits for a person. A switch, a merge and the like are changes of `HEAD`.
fn unapplied_refs(history: &History) -> BTreeSet<&str> {
    let of_entries = history.entries.iter().filter_map(|entry| match &entry.change {
        HistoryChange::Ref(change) => Some(change.name.as_str()),
        HistoryChange::Switch { .. } | HistoryChange::Resolution { .. } => Some("HEAD"),
        HistoryChange::Commit(_) | HistoryChange::KnownFiles(_) => None,
    });
    let of_obstacles = history.obstacles.iter().filter_map(|obstacle| match obstacle {
        Obstacle::Stash(_) => Some(STASH),
        Obstacle::Stale { name, .. } | Obstacle::CheckedOutElsewhere { name } => Some(name.as_str()),
        Obstacle::Unfinished(_) | Obstacle::Unmerged(_) | Obstacle::Switched(_) | Obstacle::Unreadable(_) => {
            Some("HEAD")
        }
        _ => None,
    });
    of_entries.chain(of_obstacles).collect()
}
