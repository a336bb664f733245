//! The driver for a model too small to call tools. It finds and reads the files that the request names, asks the model
//! for the changed code, and writes the answer into the draft.
//!
//! It does all that through the ordinary tools, so policy, redaction and the journal apply as they do to any model.

mod answer;
mod prompt;
mod request;
mod source_file;
mod splice;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::step;
use crate::agent::Agent;
use crate::agent::budget::record_overflow;
use crate::model::{Reply, ToolMode, new_call};
use crate::protocol::{Block, CallResult, Message, Origin, Outcome, Role, ToolCall, Transient};
use prompt::FilesPrompt;
use request::{Found, MAX_FILES, Request};
use source_file::SourceFile;

const TAKING_OVER: &str = "\n\nThis model wrote code where it should have called a tool, so from here on Galley gives it the files that a request names.";
const NAME_A_FILE: &str = "\n\nNo file was changed. This model cannot look for files, so name the one to change.";
const NOTHING_TAKEN: &str = "\n\nNo file was changed: the answer holds no new code that has a certain place.";
const CUT_SHORT: &str = "\n\nNo file was changed: the answer ran on until it was stopped. Ask for a smaller change.";

pub struct FilesDriver {
    request: Request,
    /// The files that were last read. A request that names none, such as "also reject 0", is about these.
    previous_files: Vec<String>,
    /// The files that the request is about, once they are known.
    found: Found,
    has_overflowed: bool,
    next: Step,
}

enum Step {
    /// Look for the files that the request names.
    Search,
    Read,
    /// Ask the model, and write its answer into the draft. `miss` says why its first answer did not apply.
    Ask {
        files: Vec<SourceFile>,
        miss: Option<String>,
    },
    /// End with these words to the user.
    Report(String),
}

/// Whether the model pasted code for a named file although it was asked for calls. If so, the model stays with the
/// files driver from now on.
pub(super) fn should_take_over(agent: &Agent<'_>, reply: &Reply) -> bool {
    if agent.model.tool_mode() != ToolMode::Text || reply.message.has_calls() || !reply.message.text().contains("```") {
        return false;
    }
    let conversation = conversation(agent);
    let request = Request::latest(&conversation);
    request.names_files()
        && !request.is_question()
        && !agent.tools.specs_for_model(agent.workspace).is_empty()
        && agent.model.fall_back_to_files(&conversation)
}

impl FilesDriver {
    pub(super) fn new(agent: &Agent<'_>) -> Self {
        let conversation = conversation(agent);
        let request = Request::latest(&conversation);
        let (earlier, since) = conversation.split_at(request.position());
        let mut driver = Self {
            request,
            previous_files: last_read_files(earlier),
            found: Found::default(),
            has_overflowed: false,
            next: Step::Search,
        };
        if let Some(results) = results_of_last_write(since) {
            // The turn was stopped after its change was made, and is now continued.
            driver.next = Step::Report(results);
        } else if !driver.request.names_files() {
            driver.next = driver.step_for(Found::default());
        }
        driver
    }

    /// Returns the outcome if this step ends the turn.
    pub(super) fn step(&mut self, agent: &Agent<'_>) -> Option<Outcome> {
        match std::mem::replace(&mut self.next, Step::Search) {
            Step::Search => self.search(agent, own_reply(vec![self.search_call()])),
            Step::Read => self.read(agent),
            Step::Ask { files, miss } => self.ask(agent, files, miss),
            Step::Report(text) => {
                show(agent, &text);
                step::record_and_run(agent, own_reply(vec![Block::Text { text: text.into() }]), |_, _| {})
            }
        }
    }

    /// The first step, after a `reply` for which `should_take_over` held. The reply's code is shown but not used.
    pub(super) fn take_over(&mut self, agent: &Agent<'_>, reply: Reply) -> Option<Outcome> {
        tracing::info!("the model pasted code in place of a call; the files driver takes over");
        show(agent, TAKING_OVER);
        let text = Block::Text { text: format!("{}{TAKING_OVER}", reply.message.text()).into() };
        let message =
            Message { role: Role::Assistant, blocks: vec![text, self.search_call(), Origin::TakenOver.mark()] };
        self.search(agent, Reply { message, usage: reply.usage, cut_off: false })
    }

    fn search_call(&self) -> Block {
        new_call("glob", json!({"pattern": self.request.glob_pattern()}).to_string())
    }

    /// `reply` holds the `search_call`.
    fn search(&mut self, agent: &Agent<'_>, reply: Reply) -> Option<Outcome> {
        step::record_and_run(agent, reply, |_, listing| {
            let found = if listing.ok { self.request.locate(&listing.text) } else { Err(listing.text.to_string()) };
            self.next = match found {
                Ok(found) => self.step_for(found),
                Err(problem) => Step::Report(problem),
            };
        })
    }

    /// Settles which files the request is about, and returns the step that follows.
    fn step_for(&mut self, found: Found) -> Step {
        self.found = found;
        if self.found.existing.is_empty() && self.found.new.is_empty() {
            self.found.existing.clone_from(&self.previous_files);
        }
        if self.found.existing.is_empty() { self.ask_step(Vec::new()) } else { Step::Read }
    }

    fn ask_step(&self, mut files: Vec<SourceFile>) -> Step {
        files.extend(self.found.new.iter().map(|path| SourceFile::to_create(path)));
        Step::Ask { files, miss: None }
    }

    fn read(&mut self, agent: &Agent<'_>) -> Option<Outcome> {
        let paths = &self.found.existing;
        let calls = paths.iter().map(|path| new_call("read_file", json!({"path": path}).to_string()));
        let mut results = Vec::new();
        let outcome = step::record_and_run(agent, own_reply(calls.collect()), |_, result| results.push(result));
        self.next = match results.iter().find(|result| !result.ok) {
            Some(failed) => Step::Report(failed.text.to_string()),
            None => {
                self.ask_step(paths.iter().zip(&results).map(|(path, result)| SourceFile::read(path, result)).collect())
            }
        };
        outcome
    }

    fn ask(&mut self, agent: &Agent<'_>, files: Vec<SourceFile>, miss: Option<String>) -> Option<Outcome> {
        let wants_change = !files.is_empty() && !self.request.is_question();
        let prompt = if wants_change {
            FilesPrompt::for_change(&self.request, &files, miss.as_deref())
        } else {
            FilesPrompt::for_question(&self.request, &files)
        };
        let prompt = match prompt {
            Ok(prompt) => prompt,
            Err(error) => return Some(Outcome::failed(format!("{error:#}"))),
        };
        let mut reply = match step::request_reply(agent, &prompt.as_prompt()) {
            Ok(reply) => reply,
            // The error reveals a smaller window, for which `read_file` returns less.
            Err(error) if error.is_overflow() && !self.has_overflowed && !self.found.existing.is_empty() => {
                record_overflow(&agent.workspace.recorder, &error);
                self.has_overflowed = true;
                self.next = Step::Read;
                return None;
            }
            Err(error) => return Some(step::outcome_of(agent, error)),
        };

        let calls = if wants_change { answer::calls(&reply, &files, &self.request) } else { Vec::new() };
        let remark = if !calls.is_empty() || self.request.is_question() {
            None
        } else if files.is_empty() {
            reply.message.text().contains("```").then_some(NAME_A_FILE)
        } else if reply.cut_off {
            Some(CUT_SHORT)
        } else {
            Some(NOTHING_TAKEN)
        };
        if let Some(remark) = remark {
            show(agent, remark);
            reply.message.blocks.push(Block::Text { text: remark.trim_start().into() });
        }
        reply.message.blocks.extend(calls);
        // The limit was this driver's own, and only whole code has become a call.
        reply.cut_off = false;

        let mut writes: Vec<(String, CallResult)> = Vec::new();
        let outcome = step::record_and_run(agent, reply, |call, result| writes.push((call.name.clone(), result)));
        self.next = match &writes[..] {
            [(tool, result)] if tool == "apply_patch" && !result.ok && miss.is_none() => {
                Step::Ask { files, miss: Some(result.text.to_string()) }
            }
            all => Step::Report(all.iter().map(|(_, result)| &*result.text).collect::<Vec<_>>().join("\n")),
        };
        outcome
    }
}

fn conversation(agent: &Agent<'_>) -> Vec<Arc<Message>> {
    agent.workspace.recorder.read(|state| state.conversation.clone())
}

fn show(agent: &Agent<'_>, text: &str) {
    agent.workspace.recorder.emit(Transient::Text(text.to_owned()));
}

/// A step for which the model was not asked.
fn own_reply(mut blocks: Vec<Block>) -> Reply {
    blocks.push(Origin::Galley.mark());
    Reply { message: Message { role: Role::Assistant, blocks }, usage: None, cut_off: false }
}

/// The last message that has a call of one of `tools`, and the results that follow it.
fn last_call_of<'a>(tools: &[&str], messages: &'a [Arc<Message>]) -> Option<(&'a Message, &'a [Arc<Message>])> {
    let index = messages.iter().rposition(|message| message.calls().any(|call| tools.contains(&&*call.name)))?;
    let after = &messages[index + 1..];
    let results = after.iter().take_while(|message| message.role == Role::Tool).count();
    Some((&messages[index], &after[..results]))
}

fn last_read_files(messages: &[Arc<Message>]) -> Vec<String> {
    let Some((reply, results)) = last_call_of(&["read_file"], messages) else { return Vec::new() };
    let results = results.iter().flat_map(|message| message.results());
    let succeeded: BTreeSet<&str> = results.filter(|(_, _, is_error)| !is_error).map(|(id, _, _)| id).collect();
    let path_of = |call: &ToolCall| {
        let arguments: Value = serde_json::from_str(&call.arguments).ok()?;
        arguments["path"].as_str().map(str::to_owned)
    };
    let reads = reply.calls().filter(|call| call.name == "read_file" && succeeded.contains(&*call.id));
    reads.filter_map(path_of).take(MAX_FILES).collect()
}

/// `None` unless there is a write that succeeded, at least in part.
fn results_of_last_write(messages: &[Arc<Message>]) -> Option<String> {
    let (_, results) = last_call_of(&["write_file", "apply_patch"], messages)?;
    let results: Vec<_> = results.iter().flat_map(|message| message.results()).collect();
    if results.iter().all(|(_, _, is_error)| *is_error) {
        return None;
    }
    Some(results.iter().map(|(_, text, _)| *text).collect::<Vec<_>>().join("\n"))
}
