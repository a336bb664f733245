//! Makes room in the window: prunes old output, and if that is not enough, replaces old messages with a summary.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::Agent;
use super::briefing::Sources;
use super::budget::{Budget, fair_share};
use super::recap::Pinned;
use super::summary::Removed;
use crate::journal::{Compaction, Kept, Method, estimate_tokens, shorten};
use crate::model::Origin;
use crate::protocol::{Block, Event, Message, Role};
use crate::text::count;
use crate::workspace::Output;

/// Shares of the room, in percent. A compaction aims well below the limit, since each one costs the server its cache.
const AIM: u64 = 65;
const RECENT: u64 = 25;
const PINNED: u64 = 45;

/// A result or a note up to this size is not worth pruning.
const SMALL_RESULT: u64 = 60;
const SMALL_NOTE: u64 = 150;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause<'a> {
    NearlyFull,
    /// The server refused the conversation, whatever the gauge said.
    Overflow,
    /// `/compact`, with what the summary should take care over.
    Asked(&'a str),
}

impl Agent<'_> {
    /// Compacts the conversation, as an entry of Logs. Only cancelling stops it, and then nothing has changed.
    pub fn compact(&self, cause: Cause<'_>) {
        let recorder = &self.workspace.recorder;
        let subject = match cause {
            Cause::NearlyFull => "the window is nearly full",
            Cause::Overflow => "the window overflowed",
            Cause::Asked(focus) => focus,
        };
        self.workspace.calls.record("compact", subject, |_| {
            let before = recorder.read(|state| state.context_tokens);
            let (compaction, how) = self.shorter_conversation(cause)?;
            let text =
                format!("{how} Chat and the journal keep everything. The model now has:\n\n{}", compaction.recap);
            recorder.emit(Event::Compacted { compaction: Box::new(compaction) });
            let [before, after] =
                [before, recorder.read(|state| state.context_tokens)].map(|tokens| tokens as f64 / 1e3);
            Ok(Output::new(format!("{before:.1}k → {after:.1}k"), text))
        });
    }

    /// The compaction, and a sentence on how it came about.
    fn shorter_conversation(&self, cause: Cause<'_>) -> Result<(Compaction, String)> {
        let (history, earlier, pinned, budget, before) = self.workspace.recorder.read(|state| {
            let history: Vec<_> =
                state.conversation.iter().filter_map(|message| portable(message, &state.kept)).collect();
            let pinned = Pinned::of(state, &self.workspace.project.started_in);
            (history, state.kept.summary.clone(), pinned, Budget::of(state), state.meter.conversation)
        });
        let budget = if cause == Cause::Overflow { budget.at_most(before / 3 * 2) } else { budget };
        let unseen = unseen_from(&history);
        // What the user has just said is never cut, so all else makes do with what that leaves.
        let said = rigid_size(history[unseen..].iter().filter(|message| message.role == Role::User));
        let budget = Budget { room: budget.room.saturating_sub(said).max(budget.room / 4), ..budget };

        let briefings = Sources::find(self.workspace).briefings(budget.briefings());
        let briefed: u64 = briefings.iter().map(|briefing| estimate_tokens(&briefing.text)).sum();
        let for_pinned = budget.percent(PINNED).min(budget.percent(AIM).saturating_sub(briefed));
        let build = |method, summary: Arc<str>, messages: Vec<Arc<Message>>, usage| {
            let recap = self.workspace.secrets.redact(&pinned.recap(&summary, &messages, budget, for_pinned)).into();
            Compaction { method, briefings: briefings.clone(), summary, recap, messages, usage }
        };

        if !matches!(cause, Cause::Asked(_)) {
            let recent = start_of_last(&history, budget.percent(RECENT)).min(unseen);
            let messages = history[..recent].iter().map(pruned).chain(history[recent..].iter().cloned());
            let compaction = build(Method::Pruned, earlier.clone(), messages.collect(), None);
            if size(&compaction.conversation()) <= (budget.percent(AIM) + said).min(before / 5 * 4) {
                return Ok((compaction, "Old tool output was dropped.".to_owned()));
            }
        }

        let head = briefed + estimate_tokens(&pinned.recap("", &[], budget, for_pinned)) + budget.summary();
        let for_tail = budget.room.saturating_sub(head).max(budget.percent(10));
        let mut cut = match cause {
            // The last reply stays, so that the user can still answer it.
            Cause::Asked(_) => start_of_last(&history, for_tail / 2).max(history.len().saturating_sub(1)),
            _ => start_of_last(
                &history,
                budget.percent(AIM).saturating_sub(head).min(budget.percent(RECENT)).min(before / 4),
            ),
        }
        .min(unseen);
        if rigid_size(history[cut..].iter().filter(|message| message.role != Role::User)) > for_tail {
            // Calls too large to keep, such as a long file written out, go together with their results.
            cut += history[cut..].iter().take_while(|message| message.role != Role::User).count();
        }
        let removed = Removed { earlier: &earlier, messages: &history[..cut] };
        let tail = fitted(&history[cut..], for_tail + said);
        if cut == 0 {
            return Ok((build(Method::Pruned, earlier.clone(), tail, None), "Long output was cut.".to_owned()));
        }
        let (summary, usage) =
            self.summarise(&removed, if let Cause::Asked(focus) = cause { focus } else { "" }, budget);
        if self.cancel.is_cancelled() {
            bail!("Cancelled. The conversation is as it was.");
        }
        let messages = count(cut, "message", "messages");
        Ok(match summary {
            Ok(summary) => {
                (build(Method::Summarised, summary.into(), tail, usage), format!("The model summarised {messages}."))
            }
            Err(why) => (
                build(Method::Fallback, removed.digest(budget.summary()).into(), tail, usage),
                format!("A list of the latest steps replaces {messages}, since the model could not summarise ({why})."),
            ),
        })
    }
}

fn size(messages: &[Arc<Message>]) -> u64 {
    messages.iter().map(|message| message.estimated_tokens()).sum()
}

/// The size of these messages with their results and notes cut to nothing.
fn rigid_size<'a>(messages: impl Iterator<Item = &'a Arc<Message>>) -> u64 {
    let elastic = |message: &Message| message.blocks.iter().filter_map(elastic_text).map(estimate_tokens).sum::<u64>();
    messages.map(|message| message.estimated_tokens() - elastic(message)).sum()
}

fn elastic_text(block: &Block) -> Option<&str> {
    match block {
        Block::Result { text, .. } | Block::Note { text } => Some(text),
        _ => None,
    }
}

/// The message as it can stand in a changed conversation, if anything is left of it. Services bind reasoning to
/// all that came before it, and refuse it anywhere else.
fn portable(message: &Arc<Message>, kept: &Kept) -> Option<Arc<Message>> {
    let stays = |block: &&Block| match block {
        Block::Reasoning { .. } => false,
        Block::Opaque { .. } => Origin::is_mark(block),
        Block::Note { text } => !kept.is_restated(text),
        _ => true,
    };
    let blocks: Vec<Block> = message.blocks.iter().filter(stays).cloned().collect();
    (!blocks.is_empty()).then(|| Arc::new(Message { role: message.role, blocks }))
}

/// Where the part starts that the model has yet to answer. Results come with the reply that asked for them.
fn unseen_from(history: &[Arc<Message>]) -> usize {
    let reply = history.iter().rposition(|message| message.role == Role::Assistant);
    let from = reply.map_or(0, |at| if history[at].calls().next().is_some() { at } else { at + 1 });
    // A message that was followed by another without any reply has failed, perhaps for its size.
    match history {
        [.., before, last] if before.role == Role::User && last.role == Role::User && !last.text().is_empty() => {
            history.len() - 1
        }
        _ => from,
    }
}

/// Where the longest ending starts that fits in `tokens` and parts no result from its call.
fn start_of_last(history: &[Arc<Message>], tokens: u64) -> usize {
    let mut start = history.len();
    let mut total = 0;
    for (at, message) in history.iter().enumerate().rev() {
        total += message.estimated_tokens();
        if total > tokens {
            break;
        } else if message.role != Role::Tool {
            start = at;
        }
    }
    start
}

fn rewritten(message: &Message, rewrite: impl Fn(&Block) -> Option<String>) -> Arc<Message> {
    let blocks = message.blocks.iter().map(|block| match (rewrite(block), block) {
        (None, _) => block.clone(),
        (Some(text), Block::Result { id, is_error, .. }) => {
            Block::Result { id: id.clone(), text: text.into(), is_error: *is_error }
        }
        (Some(text), _) => Block::Note { text: text.into() },
    });
    Arc::new(Message { role: message.role, blocks: blocks.collect() })
}

/// Calls keep their arguments: a model that sees a stand-in there learns to write it into files.
fn pruned(message: &Arc<Message>) -> Arc<Message> {
    rewritten(message, |block| match block {
        Block::Result { text, .. } if estimate_tokens(text) > SMALL_RESULT => {
            Some("[Old output, dropped to make room. Call again if you need it.]".to_owned())
        }
        Block::Note { text } if estimate_tokens(text) > SMALL_NOTE => {
            let opening: String = text.lines().next().unwrap_or_default().chars().take(120).collect();
            Some(format!("{opening}\n[The rest was dropped to make room.]"))
        }
        Block::Image { .. } => Some("[An image, dropped to make room.]".to_owned()),
        _ => None,
    })
}

/// The messages in about `tokens`, with the longest results and notes cut.
fn fitted(messages: &[Arc<Message>], tokens: u64) -> Vec<Arc<Message>> {
    let sizes = messages.iter().flat_map(|message| &message.blocks).filter_map(elastic_text).map(estimate_tokens);
    let cap = fair_share(sizes, tokens.saturating_sub(rigid_size(messages.iter())));
    messages
        .iter()
        .map(|message| rewritten(message, |block| elastic_text(block).map(|text| shorten(text, cap))))
        .collect()
}
