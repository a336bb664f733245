//! What the removed messages come to: the model's summary, or else a list of the latest steps.

use std::collections::HashMap;
use std::sync::Arc;

use crate::agent::Agent;
use crate::agent::budget::{Budget, fair_share, from_both_ends};
use crate::journal::{estimate_tokens, shorten};
use crate::model::{Progress, Prompt};
use crate::protocol::{Block, Message, Role, Summary, ToolCall, Transient, Usage};

const SUMMARY_PROMPT: &str = include_str!("../../../assets/prompts/summary.md");
/// What a model that reasons may spend before it writes.
const REASONING_TOKENS: u64 = 4_000;

/// A summary as the model reads it.
pub(super) fn text(summary: &Summary) -> String {
    if summary.steps.is_empty() {
        return summary.notes.to_string();
    }
    format!("{}\nLatest steps:\n{}", summary.notes, summary.steps.join("\n")).trim().to_owned()
}

/// Asks for a summary of `earlier` and the `removed` messages. Returns it or why there is none, and what asking cost.
///
/// The request is a transcript in one message, without tools. So it fits however full the conversation is, and the
/// model cannot answer it with a call.
pub(super) fn ask_model(
    agent: &Agent<'_>,
    earlier: &Summary,
    removed: &[Arc<Message>],
    focus: &str,
    budget: Budget,
) -> (Result<String, String>, Option<Usage>) {
    let recorder = &agent.workspace.recorder;
    let secrets = &agent.workspace.secrets;
    let limit = budget.summary();
    let mut request = format!(
        "<transcript>\n{}\n</transcript>\n\nWrite the summary, in at most {} words.",
        transcript(&text(earlier), removed, budget.percent(85)),
        limit * 2 / 5
    );
    if !focus.is_empty() {
        request += &format!(" The user asks you to take care over this: {}", shorten(focus, budget.percent(10)));
    }
    let estimate = estimate_tokens(SUMMARY_PROMPT) + estimate_tokens(&request);
    let sent = recorder.read(|state| state.meter.in_tokens(estimate));
    let max_tokens = (budget.window() / 10 * 9).saturating_sub(sent).clamp(limit, limit + REASONING_TOKENS);
    let messages = [Arc::new(Message::plain(Role::User, &request))];
    let prompt = Prompt {
        system: SUMMARY_PROMPT.trim_end(),
        tools: &[],
        messages: &messages,
        max_tokens: Some(max_tokens as u32),
        temperature: None,
    };

    let stop = agent.cancel.child_token();
    let mut written = 0;
    let reply = agent.model.reply(&prompt, &stop, &mut |progress| match progress {
        Progress::Text(text) => {
            written += text.len() as u64;
            // A summary this long would be refused anyway.
            if written > limit * 4 {
                stop.cancel();
            }
        }
        Progress::Activity(text) => {
            recorder.emit(Transient::Activity(secrets.redact(text)));
        }
        Progress::Retrying(text) => {
            recorder.emit(Transient::Retrying(secrets.redact(text)));
        }
        Progress::Notice(_) => {}
    });
    recorder.emit(Transient::Activity(String::new()));
    let too_long = || Err("its summary was too long".to_owned());
    match reply {
        Err(_) if stop.is_cancelled() => (too_long(), None),
        Err(error) => (Err(error.to_string()), None),
        Ok(reply) => match secrets.redact(reply.message.text().trim()) {
            text if reply.cut_off || estimate_tokens(&text) > limit => (too_long(), reply.usage),
            text if text.is_empty() => (Err("its summary was empty".to_owned()), reply.usage),
            text => (Ok(text), reply.usage),
        },
    }
}

fn blocks(messages: &[Arc<Message>]) -> impl Iterator<Item = (Role, &Block)> {
    messages.iter().flat_map(|message| message.blocks.iter().map(|block| (message.role, block)))
}

/// The `earlier` notes and the messages, in about `tokens`. The user's messages are the last to be left out.
fn transcript(earlier: &str, messages: &[Arc<Message>], tokens: u64) -> String {
    let mut entries = Vec::new();
    let mut is_from_user = Vec::new();
    for (role, block) in blocks(messages) {
        entries.push(match block {
            Block::Text { text } if role == Role::User => format!("User: {text}"),
            Block::Text { text } => format!("Agent: {text}"),
            Block::Note { text, .. } => format!("Note: {}", shorten(text, 150)),
            Block::Call(call) => format!("Agent calls {}: {}", call.name, shorten(&call.arguments, 200)),
            Block::Result { text, is_error: true, .. } => format!("Failed: {}", shorten(text, 300)),
            Block::Result { text, .. } => format!("Result: {}", shorten(text, 200)),
            Block::Reasoning { .. } | Block::Image { .. } | Block::Opaque { .. } => continue,
        });
        is_from_user.push(role == Role::User && matches!(block, Block::Text { .. }));
    }
    let earlier = match earlier {
        "" => String::new(),
        notes => format!("Earlier notes:\n{}\n\n", shorten(notes, tokens / 3)),
    };
    let tokens = tokens.saturating_sub(estimate_tokens(&earlier));
    let cap = fair_share(entries.iter().map(|entry| estimate_tokens(entry) + 1), tokens).max(40) - 1;
    let entries: Vec<String> = entries.iter().map(|entry| shorten(entry, cap)).collect();
    earlier + &from_both_ends(&entries, |at| is_from_user[at], tokens)
}

/// A summary that needs no model: the earlier notes, and as many of the latest steps as fit in `tokens`.
pub(super) fn fallback(earlier: &Summary, removed: &[Arc<Message>], tokens: u64) -> Summary {
    let notes = shorten(earlier.notes.trim_end(), tokens / 3 * 2);
    let mut steps = earlier.steps.clone();
    let mut step_of_call = HashMap::new();
    for (role, block) in blocks(removed) {
        match block {
            Block::Text { text } if role == Role::Assistant => steps.push(format!("- said: {}", one_line(text, 160))),
            Block::Call(call) => {
                step_of_call.insert(&call.id, steps.len());
                steps.push(format!("- {} {}", call.name, subject(call)));
            }
            Block::Result { id, is_error: true, .. } => {
                if let Some(&index) = step_of_call.get(id) {
                    steps[index] += " (failed)";
                }
            }
            _ => {}
        }
    }
    let mut left = tokens.saturating_sub(estimate_tokens(&notes) + 8);
    let mut first_that_fits = steps.len();
    for step in steps.iter().rev() {
        let Some(rest) = left.checked_sub(estimate_tokens(step) + 1) else { break };
        left = rest;
        first_that_fits -= 1;
    }
    Summary { notes: notes.into(), steps: steps.split_off(first_that_fits) }
}

fn subject(call: &ToolCall) -> String {
    let arguments: serde_json::Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let words = ["command", "pattern", "name", "path"].into_iter().filter_map(|name| arguments[name].as_str());
    one_line(&words.collect::<Vec<_>>().join(" "), 100)
}

fn one_line(text: &str, length: usize) -> String {
    let words: Vec<&str> = text.split_whitespace().take(length).collect();
    words.join(" ").chars().take(length).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fallback_adds_to_earlier_steps_and_takes_no_notes_for_steps() {
        let earlier =
            Summary { notes: "Latest steps: none yet.\nNext: the parser.".into(), steps: vec!["- grep x".into()] };
        let summary = fallback(&earlier, &[Arc::new(Message::plain(Role::Assistant, "Found  it."))], 500);
        assert_eq!(text(&summary), format!("{}\nLatest steps:\n- grep x\n- said: Found it.", earlier.notes));
    }
}
