//! Asks a model, and turns the calls that it writes as text into real ones.

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::dialects::TextCall;
use super::prose::{Cursor, Expecting, Input, Parts, take_apart};
use crate::model::{Model, ModelError, Progress, Prompt, Reply, ToolSpec, new_call};
use crate::protocol::{Block, Origin};

/// Stands for arguments that cannot be read. It is no JSON, so the call is refused and the model is told why.
const UNREADABLE: &str = "{…";

/// `tools` are those that may be called, whether or not `prompt` declares them to the server.
pub(super) fn ask(
    model: &dyn Model,
    prompt: &Prompt<'_>,
    tools: &[ToolSpec],
    expecting: Expecting,
    cancel: &CancellationToken,
    progress: &mut dyn FnMut(Progress<'_>),
) -> Result<Reply, ModelError> {
    let mut streamed = String::new();
    let mut cursor = Cursor::default();
    // Once a call has begun, nothing more is shown until the reply is whole.
    let mut is_holding = false;
    let mut reply = model.reply(prompt, cancel, &mut |update| match update {
        Progress::Text(_) if is_holding => {}
        Progress::Text(text) => {
            let from = cursor.position();
            streamed.push_str(text);
            is_holding = cursor.advance(&streamed, Input::Growing, tools);
            if cursor.position() > from {
                progress(Progress::Text(&streamed[from..cursor.position()]));
            }
            if is_holding {
                progress(Progress::Activity("writing a call"));
            }
        }
        other => progress(other),
    })?;
    let text = reply.message.text();
    let parts = if reply.message.has_calls() { Parts::default() } else { take_apart(&text, tools, expecting) };
    // The reply's text can be less than what was streamed, if a late `</think>` made reasoning of its start.
    let shown = &streamed[..cursor.position()];
    if let Some(shown) = [shown, shown.trim_start()].into_iter().find(|shown| text.starts_with(shown)) {
        let from = shown.len();
        let unshown = if parts.calls.is_empty() { text[from..].to_owned() } else { parts.prose_of(&text, from) };
        if !unshown.trim().is_empty() {
            progress(Progress::Text(&unshown));
        }
    }
    if !parts.calls.is_empty() {
        let prose = parts.prose_of(&text, 0);
        reply.message.blocks.retain(|block| !matches!(block, Block::Text { .. }));
        if !prose.trim().is_empty() {
            reply.message.blocks.push(Block::Text { text: prose.trim().into() });
        }
        add_calls(&mut reply, parts.calls, expecting);
    } else if text.trim().is_empty() && !reply.message.has_calls() && !reply.cut_off {
        let calls = calls_ending_the_reasoning(&reply, tools);
        add_calls(&mut reply, calls, expecting);
    }
    Ok(reply)
}

/// A model that never closes its thinking has its call filed under reasoning, and its reply is empty.
fn calls_ending_the_reasoning(reply: &Reply, tools: &[ToolSpec]) -> Vec<TextCall> {
    let reasoning = reply.message.blocks.iter().rev().find_map(|block| match block {
        Block::Reasoning { text } => Some(text),
        _ => None,
    });
    let Some(text) = reasoning else { return Vec::new() };
    // Calls with more thought after them were only being considered.
    let parts = take_apart(text, tools, Expecting::Prose);
    let last_thought = parts.prose.iter().rfind(|place| !text[(*place).clone()].trim().is_empty());
    take_apart(&text[last_thought.map_or(0, |place| place.end)..], tools, Expecting::Prose).calls
}

fn add_calls(reply: &mut Reply, calls: Vec<TextCall>, expecting: Expecting) {
    let Some(last) = calls.last() else { return };
    // If the length limit fell after the last call, that call is whole.
    reply.cut_off &= last.arguments.is_none();
    let blocks = &mut reply.message.blocks;
    for TextCall { name, arguments } in calls {
        blocks.push(new_call(&name, arguments.as_ref().map_or(UNREADABLE.to_owned(), Value::to_string)));
    }
    if expecting == Expecting::Prose {
        blocks.push(Origin::Recovered.mark());
    }
}
