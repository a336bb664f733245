//! For a model too small to call tools: Galley finds and reads the files that the request names, asks once for
//! the changed code, and writes the answer into the draft.
//!
//! Each of those steps is an ordinary call, so policy, redaction and the journal apply as they do to any model.

mod answer;
mod request;
mod splice;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Origin, call, fenced, said};
use crate::model::{Model, ModelError, Progress, Prompt, Reply};
use crate::protocol::{Block, Message, Role};
use request::Request;

const PROMPTS: &str = include_str!("../../../../assets/prompts/files.toml");

/// Above this, copying a file out takes a small model minutes and goes wrong, so it is asked for blocks.
const WHOLE_FILE_BYTES: usize = 4_000;
/// The cap on a reply is this, plus room for the files that it may repeat.
const SPARE_TOKENS: usize = 400;
const NEW_FILE_TOKENS: usize = 600;
const MAX_TRIES: usize = 2;

const TAKING_OVER: &str = "\n\nThis model wrote code where it should have called a tool, so from here on Galley gives it the files that a request names.";
const NAME_A_FILE: &str = "\n\nNo file was changed. This model cannot look for files, so name the one to change.";
const NOTHING_TAKEN: &str = "\n\nNo file was changed: the answer holds no new code that has a certain place.";
const CUT_SHORT: &str = "\n\nNo file was changed: the answer ran on until it was stopped. Ask for a smaller change.";

#[derive(Deserialize)]
struct Prompts {
    talk: String,
    whole: Format,
    blocks: Format,
}

#[derive(Deserialize)]
struct Format {
    system: String,
    reminder: String,
    example_request: String,
    example_reply: String,
}

/// A file as the model is given it.
struct Shown {
    path: String,
    /// `None` for one that is to be created.
    text: Option<String>,
    /// Whether `text` is all of it. If not, no answer may replace it.
    is_whole: bool,
}

/// A call that has been made, with its result.
struct Step<'a> {
    tool: &'a str,
    arguments: Value,
    result: &'a str,
    failed: bool,
}

fn steps(messages: &[Arc<Message>]) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    let mut calls = Vec::new();
    for block in messages.iter().flat_map(|message| &message.blocks) {
        match block {
            Block::Call(call) => calls.push(call),
            Block::Result { id, text, is_error } => {
                steps.extend(calls.iter().rfind(|call| call.id == *id).map(|call| Step {
                    tool: &call.name,
                    arguments: serde_json::from_str(&call.arguments).unwrap_or_default(),
                    result: text,
                    failed: *is_error,
                }));
            }
            _ => {}
        }
    }
    steps
}

/// Takes the next step of the turn, which depends only on the conversation so far.
pub(super) fn reply(
    model: &dyn Model,
    prompt: &Prompt<'_>,
    cancel: &CancellationToken,
    progress: &mut dyn FnMut(Progress<'_>),
) -> Result<Reply, ModelError> {
    let request = Request::latest(prompt.messages);
    let (earlier, turn) = prompt.messages.split_at(request.place);
    let done = steps(turn);
    let mut for_the_model = |text: &str, calls: Vec<Block>| {
        if !text.is_empty() {
            progress(Progress::Text(text));
        }
        Ok(Reply { message: own_message(text, calls, Origin::Galley), usage: None, cut_off: false })
    };
    let found = match done.iter().find(|step| step.tool == "glob") {
        None if !request.names.is_empty() => return for_the_model("", vec![search(&request)]),
        None => Default::default(),
        Some(search) if search.failed => return for_the_model(search.result, Vec::new()),
        Some(search) => match request.locate(search.result) {
            Ok(found) => found,
            Err(question) => return for_the_model(&question, Vec::new()),
        },
    };
    let reads: Vec<&Step<'_>> = done.iter().filter(|step| step.tool == "read_file").collect();
    // "Also reject 0" is about the files of the request before.
    let paths = if found.existing.is_empty() && found.new.is_empty() { last_read(earlier) } else { found.existing };
    if reads.is_empty() && !paths.is_empty() {
        return for_the_model(
            "",
            paths.iter().map(|path| call("read_file", json!({"path": path}).to_string())).collect(),
        );
    } else if let Some(read) = reads.iter().find(|read| read.failed) {
        return for_the_model(read.result, Vec::new());
    }

    let writes = turn.iter().enumerate().filter(|(_, message)| message.calls().any(|call| is_write(&call.name)));
    let tries: Vec<usize> = writes.map(|(at, _)| at).collect();
    let last_try = tries.last().map(|at| steps(&turn[*at..])).unwrap_or_default();
    let miss = match &last_try[..] {
        [] => None,
        [only] if only.failed && only.tool == "apply_patch" && tries.len() < MAX_TRIES => Some(only.result),
        all => return for_the_model(&all.iter().map(|step| step.result).collect::<Vec<_>>().join("\n"), Vec::new()),
    };
    let new = found.new.into_iter().map(|path| Shown { path, text: None, is_whole: true });
    let files: Vec<Shown> = reads.into_iter().map(Shown::read).chain(new).collect();
    ask(model, &request, (&files, miss), cancel, progress)
}

/// The first step, in place of a reply in which the model pasted code although it was asked for calls.
pub(super) fn take_over(
    messages: &[Arc<Message>],
    reply: &str,
    progress: &mut dyn FnMut(Progress<'_>),
) -> Option<Message> {
    let request = Request::latest(messages);
    (reply.contains("```") && !request.names.is_empty() && !request.is_question()).then(|| {
        progress(Progress::Text(TAKING_OVER));
        own_message(&format!("{reply}{TAKING_OVER}"), vec![search(&request)], Origin::TakenOver)
    })
}

fn ask(
    model: &dyn Model,
    request: &Request,
    (files, miss): (&[Shown], Option<&str>),
    cancel: &CancellationToken,
    progress: &mut dyn FnMut(Progress<'_>),
) -> Result<Reply, ModelError> {
    let prompts: Prompts = toml::from_str(PROMPTS).map_err(|error| ModelError::Unreadable(error.to_string()))?;
    let wants_change = !files.is_empty() && !request.is_question();
    let format = if files.iter().all(Shown::can_be_repeated) { &prompts.whole } else { &prompts.blocks };
    let mut parts: Vec<String> = files.iter().map(Shown::listing).chain([request.text.clone()]).collect();
    parts.extend(miss.map(|miss| format!("An earlier answer did not fit: {miss}")));
    let mut system = &prompts.talk;
    let mut messages = Vec::new();
    if wants_change {
        system = &format.system;
        messages.extend([said(Role::User, &format.example_request), said(Role::Assistant, &format.example_reply)]);
        parts.push(format.reminder.clone());
    }
    messages.push(said(Role::User, &parts.join("\n\n")));
    let messages: Vec<Arc<Message>> = messages.into_iter().map(Arc::new).collect();
    let room = files
        .iter()
        .map(|file| file.text.as_ref().map_or(NEW_FILE_TOKENS, |text| text.len().min(WHOLE_FILE_BYTES) / 2));
    let max_tokens = Some((SPARE_TOKENS + room.sum::<usize>()) as u32);
    // Copying a file out is no place for chance.
    let mut reply = model.reply(
        &Prompt { system, tools: &[], messages: &messages, max_tokens, temperature: Some(0.0) },
        cancel,
        progress,
    )?;

    let text = reply.message.text();
    let calls = if wants_change { answer::calls(&text, reply.cut_off, files, request) } else { Vec::new() };
    let remark = match calls.is_empty() {
        true if wants_change && reply.cut_off => CUT_SHORT,
        true if wants_change => NOTHING_TAKEN,
        true if files.is_empty() && !request.is_question() && text.contains("```") => NAME_A_FILE,
        _ => "",
    };
    if !remark.is_empty() {
        progress(Progress::Text(remark));
        reply.message.blocks.push(Block::Text { text: remark.trim_start().into() });
    }
    reply.message.blocks.extend(calls);
    // The cap was Galley's own, and only what was whole has become a call.
    Ok(Reply { cut_off: false, ..reply })
}

fn search(request: &Request) -> Block {
    call("glob", json!({"pattern": request.pattern()}).to_string())
}

fn is_write(tool: &str) -> bool {
    ["write_file", "apply_patch"].contains(&tool)
}

fn last_read(messages: &[Arc<Message>]) -> Vec<String> {
    let reading = messages.iter().rposition(|message| message.calls().any(|call| call.name == "read_file"));
    let reads = steps(&messages[reading.unwrap_or(messages.len())..]).into_iter();
    let reads = reads.filter(|step| step.tool == "read_file" && !step.failed).take(request::MAX_FILES);
    reads.filter_map(|step| step.arguments["path"].as_str().map(str::to_owned)).collect()
}

fn own_message(text: &str, calls: Vec<Block>, origin: Origin) -> Message {
    let text = (!text.is_empty()).then(|| Block::Text { text: text.into() });
    Message { role: Role::Assistant, blocks: text.into_iter().chain(calls).chain([origin.mark()]).collect() }
}

impl Shown {
    fn read(step: &Step<'_>) -> Self {
        let path = step.arguments["path"].as_str().unwrap_or_default().to_owned();
        // These are the remarks that `read_file` and the size limit add to a file's text.
        let (text, is_whole) = match step.result.rsplit_once("\n[That was lines ") {
            Some((page, _)) => (page, false),
            None if step.result == "[The file is empty.]" => ("", true),
            None => (step.result, !step.result.contains(" bytes cut from the middle; ")),
        };
        Self { path, text: Some(text.to_owned()), is_whole }
    }

    /// A fence inside the file would end the answer's own fence early.
    fn can_be_replaced(&self) -> bool {
        self.is_whole && self.text.as_ref().is_none_or(|text| !text.contains("```"))
    }

    fn can_be_repeated(&self) -> bool {
        self.can_be_replaced() && self.text.as_ref().is_none_or(|text| text.len() <= WHOLE_FILE_BYTES)
    }

    fn listing(&self) -> String {
        let Some(text) = &self.text else { return format!("{} is a new file.", self.path) };
        let language = match self.path.rsplit_once('.').map_or("", |(_, extension)| extension) {
            "py" => "python",
            "js" => "javascript",
            "ts" => "typescript",
            "rs" => "rust",
            other => other,
        };
        format!("{}{}\n{}", self.path, if self.is_whole { "" } else { " (a part of it)" }, fenced(language, text))
    }
}
