//! `galley exec`: one turn without a screen.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::{Arc, mpsc};

use anyhow::{Result, bail};
use serde_json::json;

use super::arguments::Prompt;
use super::{APPROVAL_REQUIRED, Context, FAILED, Stop, TIMED_OUT, WRONG_USAGE, console};
use crate::draft::DroppedKind;
use crate::journal::{EventScrubber, Item, State};
use crate::protocol::{Answer, Event, Outcome, Record, Request, Role, Transient};
use crate::session::Engine;
use crate::text::count;

const MAX_PROMPT_BYTES: usize = 8 << 20;

pub fn run(context: &Context, prompt: &Prompt) -> Result<u8> {
    take_turn(context, Request::Send(read_request(prompt)?))
}

/// `request` is one that starts a turn.
pub fn take_turn(context: &Context, request: Request) -> Result<u8> {
    context.confirm_folder()?;
    let (sender, inbox) = mpsc::channel();
    let signals = sender.clone();
    crate::tui::on_signals(move |signal| drop(signals.send(Err(signal))))?;
    let engine = Engine::start(context.setup(false)?, Box::new(move |record| drop(sender.send(Ok(record)))));
    engine.send(request);

    let mut run = Run {
        json: context.flags.json.then(|| EventScrubber::new(context.scrubber())),
        streams: io::stdout().is_terminal(),
        ..Run::default()
    };
    let mut signal = None;
    while run.outcome.is_none() {
        match inbox.recv()? {
            Ok(record) => run.take(&record),
            Err(number) => {
                signal = Some(number);
                engine.send(Request::Cancel);
            }
        }
    }
    drop(engine);
    Ok(run.finish(context, signal))
}

fn read_request(prompt: &Prompt) -> Result<String> {
    let mut parts = Vec::from_iter(prompt.prompt.clone());
    if prompt.from_stdin {
        parts.push(console::read_text("request", Path::new("-"), MAX_PROMPT_BYTES)?);
    }
    match parts.join("\n\n").trim() {
        "" => bail!(Stop(WRONG_USAGE, "the request is empty; give one in quotes, or pipe it in with -p".to_owned())),
        request => Ok(request.to_owned()),
    }
}

#[derive(Default)]
struct Run {
    /// With `--json`. Such output ends up in logs.
    json: Option<EventScrubber>,
    /// A person sees every reply as it comes. A program gets only the last one on stdout.
    streams: bool,
    state: State,
    /// Of this run's turn; a journal that is continued has earlier ones.
    outcome: Option<Outcome>,
    answer: String,
    applied: Vec<String>,
    unanswered: Vec<String>,
}

impl Run {
    fn take(&mut self, record: &Arc<Record>) {
        match &record.event {
            Event::Message { message } if message.role == Role::Assistant && record.is_main() => {
                self.answer = if message.calls().next().is_none() { message.text() } else { String::new() };
            }
            Event::TurnEnded { outcome } => self.outcome = Some(outcome.clone()),
            Event::Applied { writes, .. } => self.applied.extend(writes.iter().map(|write| write.path.to_string())),
            Event::Answered { question, answer: Answer::Unattended } => {
                self.unanswered.extend(self.state.questions.get(question).map(|asked| asked.subject.clone()))
            }
            _ => {}
        }
        self.state.apply(record);
        if let Some(scrubber) = &mut self.json {
            crate::journal::record_json(&scrubber.record(record)).iter().for_each(console::print_json);
            return;
        }
        match &record.event {
            Event::Transient(Transient::Text(_)) | Event::Message { .. } if !record.is_main() => {}
            Event::Transient(Transient::Text(text)) if self.streams => console::print(text),
            Event::Transient(Transient::Retrying(text)) => console::tell(text),
            Event::Message { message } if message.role == Role::Assistant && !message.text().is_empty() => {
                if self.streams {
                    console::print("\n");
                } else if self.answer.is_empty() {
                    console::tell(message.text());
                }
            }
            Event::CallFinished { call, result, .. } => {
                if let Some(Item::Call(entry)) =
                    self.state.entries.iter().rfind(|entry| entry.seq == *call).map(|entry| &entry.item)
                {
                    let subject = entry.summary.lines().next().unwrap_or_default();
                    console::tell(
                        format!("{} {} {subject}  {}", if result.ok { "✓" } else { "✗" }, entry.tool, result.summary)
                            .trim_end(),
                    );
                }
            }
            event => console::report([event]),
        }
    }

    fn finish(self, context: &Context, signal: Option<i32>) -> u8 {
        let outcome = match self.state.unsaved {
            true => Outcome::failed(
                "The journal could not be written, so this run cannot be resumed. Free some space, and run it again.",
            ),
            false => self.outcome.clone().unwrap_or(Outcome::Done),
        };
        let draft = &self.state.draft;
        let code = match outcome {
            Outcome::Cancelled => 128 + signal.unwrap_or(libc::SIGINT) as u8,
            Outcome::TimedOut { .. } => TIMED_OUT,
            Outcome::Failed { .. } | Outcome::MaxTurns { .. } => FAILED,
            Outcome::Done
                if draft.is_empty() && self.unanswered.is_empty() && self.state.dropped_source().is_empty() =>
            {
                0
            }
            Outcome::Done => APPROVAL_REQUIRED,
        };
        let resume = context.resume_command(&self.state.session);
        if let Some(scrubber) = &self.json {
            console::print_json(&json!({
                "type": "result", "ok": code == 0, "exit_code": code, "answer": scrubber.text(&self.answer),
                "error": outcome.problem().map(|problem| scrubber.text(&problem)),
                "session": self.state.session, "applied": self.applied, "needs_approval": self.unanswered,
                "unapplied": draft.changes().map(|change| &change.path).collect::<Vec<_>>(),
                "dropped": self.state.dropped.iter().map(|dropped| &dropped.path).collect::<Vec<_>>(),
            }));
        } else if !self.streams && !self.answer.is_empty() {
            console::print(&format!("{}\n", self.answer.trim_end()));
        }
        outcome.problem().iter().for_each(|problem| console::tell(format!("galley: {problem}")));
        self.unanswered
            .iter()
            .for_each(|command| console::tell(format!("Not run, since it needs approval: {command}")));
        if self.state.unsaved {
            return code;
        } else if !draft.is_empty() {
            console::tell(format!(
                "Changes to {} are kept, not applied. Review them with: {resume}",
                count(draft.changes().len(), "file", "files")
            ));
        } else if code == 0 && self.state.dropped.iter().any(|dropped| dropped.kind == DroppedKind::Ignored) {
            console::tell(format!("To take an ignored file into the draft, run `{resume}` and type /take."));
        } else if code != 0 {
            console::tell(format!("The request is kept. Go on with: {resume}"));
        }
        code
    }
}
