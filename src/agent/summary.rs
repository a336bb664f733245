//! What the removed messages come to: the model's summary, or else a list of the latest steps.

use std::sync::Arc;

use super::Agent;
use super::budget::{Budget, fair_share, from_both_ends};
use crate::journal::{estimate_tokens, shorten};
use crate::model::{Progress, Prompt};
use crate::protocol::{Block, Message, Role, ToolCall, Transient, Usage};

const SUMMARY_PROMPT: &str = include_str!("../../assets/prompts/summary.md");
/// What a model that reasons may spend before it writes.
const REASONING_TOKENS: u64 = 4_000;

pub struct Removed<'a> {
    /// The summary of what was removed before these.
    pub earlier: &'a str,
    pub messages: &'a [Arc<Message>],
}

impl Agent<'_> {
    /// The summary or why there is none, and what asking cost. The request is a transcript in one message, without
    /// tools: it fits however full the conversation is, and the model cannot answer it with a call.
    pub(super) fn summarise(
        &self,
        removed: &Removed<'_>,
        focus: &str,
        budget: Budget,
    ) -> (Result<String, String>, Option<Usage>) {
        let recorder = &self.workspace.recorder;
        let limit = budget.summary();
        let mut request = format!(
            "<transcript>\n{}\n</transcript>\n\nWrite the summary, in at most {} words.",
            removed.transcript(budget.percent(85)),
            limit * 2 / 5
        );
        if !focus.is_empty() {
            request += &format!(" The user asks you to take care over this: {}", shorten(focus, budget.percent(10)));
        }
        let sent =
            recorder.read(|state| state.meter.in_tokens(estimate_tokens(SUMMARY_PROMPT) + estimate_tokens(&request)));
        let max_tokens = (budget.window / 10 * 9).saturating_sub(sent).clamp(limit, limit + REASONING_TOKENS);
        let messages = [Arc::new(Message { role: Role::User, blocks: vec![Block::Text { text: request.into() }] })];
        let prompt = Prompt {
            system: SUMMARY_PROMPT.trim_end(),
            tools: &[],
            messages: &messages,
            max_tokens: Some(max_tokens as u32),
            temperature: None,
        };

        let stop = self.cancel.child_token();
        let mut written = 0;
        let reply = self.model.reply(&prompt, &stop, &mut |progress| match progress {
            Progress::Text(text) => {
                written += text.len() as u64;
                // A model that rambles is not waited for.
                if written > limit * 4 {
                    stop.cancel();
                }
            }
            Progress::Activity(text) => drop(recorder.emit(Transient::Activity(self.workspace.secrets.redact(text)))),
            _ => {}
        });
        recorder.emit(Transient::Activity(String::new()));
        let too_long = || Err("its summary was too long".to_owned());
        match reply {
            Err(_) if stop.is_cancelled() => (too_long(), None),
            Err(error) => (Err(error.to_string()), None),
            Ok(reply) => match self.workspace.secrets.redact(reply.message.text().trim()) {
                text if reply.cut_off || estimate_tokens(&text) > limit => (too_long(), reply.usage),
                text if text.is_empty() => (Err("its summary was empty".to_owned()), reply.usage),
                text => (Ok(text), reply.usage),
            },
        }
    }
}

impl Removed<'_> {
    fn blocks(&self) -> impl Iterator<Item = (Role, &Block)> {
        self.messages.iter().flat_map(|message| message.blocks.iter().map(|block| (message.role, block)))
    }

    fn transcript(&self, tokens: u64) -> String {
        let entry = |(role, block): (Role, &Block)| match block {
            Block::Text { text } if role == Role::User => Some(format!("User: {text}")),
            Block::Text { text } => Some(format!("Agent: {text}")),
            Block::Note { text } => Some(format!("Note: {}", shorten(text, 150))),
            Block::Call(call) => Some(format!("Agent calls {}: {}", call.name, shorten(&call.arguments, 200))),
            Block::Result { text, is_error: true, .. } => Some(format!("Failed: {}", shorten(text, 300))),
            Block::Result { text, .. } => Some(format!("Result: {}", shorten(text, 200))),
            _ => None,
        };
        let entries: Vec<String> = self.blocks().filter_map(entry).collect();
        let earlier = match self.earlier {
            "" => String::new(),
            notes => format!("Earlier notes:\n{}\n\n", shorten(notes, tokens / 3)),
        };
        let tokens = tokens.saturating_sub(estimate_tokens(&earlier));
        let cap = fair_share(entries.iter().map(|entry| estimate_tokens(entry) + 1), tokens).max(40) - 1;
        let entries: Vec<String> = entries.iter().map(|entry| shorten(entry, cap)).collect();
        earlier + &from_both_ends(&entries, |at| entries[at].starts_with("User"), tokens)
    }

    /// The fallback, which needs no model: the earlier summary, and as many of the latest steps as fit.
    pub fn digest(&self, tokens: u64) -> String {
        const HEADING: &str = "Latest steps:";
        let (notes, older_steps) = self.earlier.rsplit_once(HEADING).unwrap_or((self.earlier, ""));
        let notes = shorten(notes.trim_end(), tokens / 3 * 2);
        let mut steps: Vec<String> = older_steps.trim().lines().map(str::to_owned).collect();
        let mut unanswered = Vec::new();
        for (role, block) in self.blocks() {
            match block {
                Block::Text { text } if role == Role::Assistant => {
                    steps.push(format!("- said: {}", one_line(text, 160)))
                }
                Block::Call(call) => {
                    unanswered.push((&call.id, steps.len()));
                    steps.push(format!("- {} {}", call.name, subject(call)));
                }
                Block::Result { id, is_error: true, .. } => {
                    unanswered
                        .iter()
                        .rfind(|(known, _)| *known == id)
                        .into_iter()
                        .for_each(|(_, at)| steps[*at] += " (failed)");
                }
                _ => {}
            }
        }
        let mut left = tokens.saturating_sub(estimate_tokens(&notes) + 8);
        let fitting =
            steps.iter().rev().map_while(|step| left.checked_sub(estimate_tokens(step) + 1).map(|rest| left = rest));
        let from = steps.len() - fitting.count();
        format!("{notes}\n{HEADING}\n{}", steps[from..].join("\n")).trim().to_owned()
    }
}

fn subject(call: &ToolCall) -> String {
    let arguments: serde_json::Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let words = ["command", "pattern", "name", "path"].into_iter().filter_map(|name| arguments[name].as_str());
    one_line(&words.collect::<Vec<_>>().join(" "), 100)
}

fn one_line(text: &str, length: usize) -> String {
    text.split_whitespace().flat_map(|word| [" ", word]).skip(1).flat_map(str::chars).take(length).collect()
}
