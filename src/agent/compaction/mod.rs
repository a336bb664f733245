//! Makes room in the window: prunes old output, and if that is not enough, replaces old messages with a summary.

mod recap;
mod summary;

use std::sync::Arc;

use anyhow::{Result, bail};

use super::Agent;
use super::budget::{Budget, fair_share};
use super::context_files::Sources;
use crate::error::{ErrorCode, Failure};
use crate::journal::{estimate_tokens, message_tokens, shorten};
use crate::protocol::{Block, Compaction, CompactionMethod, Event, Message, Origin, PinnedContext, Role, Summary};
use crate::text::count;
use crate::workspace::Output;
use recap::Recap;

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

pub(super) fn compact_if_nearly_full(agent: &Agent<'_>) {
    let recorder = &agent.workspace.recorder;
    if recorder.read(|state| state.context_tokens > Budget::of(state).limit() && state.conversation.len() > 1) {
        compact(agent, Cause::NearlyFull);
    }
}

/// Compacts the conversation, as an entry of Logs. Only cancelling stops it, and then nothing has changed.
pub(super) fn compact(agent: &Agent<'_>, cause: Cause<'_>) {
    let recorder = &agent.workspace.recorder;
    let subject = match cause {
        Cause::NearlyFull => "the window is nearly full",
        Cause::Overflow => "the window overflowed",
        Cause::Asked(focus) => focus,
    };
    let thousands_in_use = || recorder.read(|state| state.context_tokens) as f64 / 1e3;
    agent.workspace.calls.record("compact", subject, |_| {
        let before = thousands_in_use();
        let (compaction, how) = shorter_conversation(agent, cause)?;
        tracing::info!("compacting the conversation: {:?}", compaction.method);
        let text = format!("{how} Chat and the journal keep everything. The model now has:\n\n{}", compaction.recap);
        recorder.emit(Event::Compacted { compaction: Box::new(compaction) });
        Ok(Output::new(format!("{before:.1}k → {:.1}k", thousands_in_use()), text))
    });
}

/// The compaction, and a sentence on how it came about.
fn shorter_conversation(agent: &Agent<'_>, cause: Cause<'_>) -> Result<(Compaction, String)> {
    let workspace = agent.workspace;
    let state = workspace.recorder.read(Clone::clone);
    let history: Vec<_> = state.conversation.iter().filter_map(|message| portable(message, &state.pinned)).collect();
    let earlier = &state.pinned.summary;
    let old_size = state.meter.conversation();
    let unanswered = start_of_unanswered(&history);

    let mut budget = Budget::of(&state);
    if cause == Cause::Overflow {
        budget = budget.at_most(old_size / 3 * 2);
    }
    // What the user has just said is never cut, so all else shares what that leaves.
    let request_size = uncuttable_size(history[unanswered..].iter().filter(|message| message.role == Role::User));
    let budget = budget.without(request_size);

    let context_files = Sources::find(workspace).context_files(budget.context_files());
    let files_size: u64 = context_files.iter().map(|file| estimate_tokens(&file.text)).sum();
    let recap_room = budget.percent(PINNED).min(budget.percent(AIM).saturating_sub(files_size));
    let recap = Recap::of(&state, &workspace.project.started_in);
    let build = |method, summary: Summary, messages: Vec<Arc<Message>>, usage| {
        let recap = recap.text(&summary::text(&summary), &messages, budget, recap_room);
        let recap = workspace.secrets.redact(&recap).into();
        Compaction { method, context_files: context_files.clone(), summary, recap, messages, usage }
    };

    if !matches!(cause, Cause::Asked(_)) {
        let recent = start_of_tail(&history, budget.percent(RECENT)).min(unanswered);
        let messages = history[..recent].iter().map(pruned).chain(history[recent..].iter().cloned());
        let compaction = build(CompactionMethod::Pruned, earlier.clone(), messages.collect(), None);
        if size(&compaction.conversation()) <= (budget.percent(AIM) + request_size).min(old_size / 5 * 4) {
            return Ok((compaction, "Old tool output was dropped.".to_owned()));
        }
    }

    // The new conversation is a head (the context files and the recap), and a tail of the latest messages.
    let head_size = files_size + estimate_tokens(&recap.text("", &[], budget, recap_room)) + budget.summary();
    let tail_room = budget.room().saturating_sub(head_size).max(budget.percent(10));
    let tail_start = if matches!(cause, Cause::Asked(_)) {
        // The last reply stays, so that the user can still answer it.
        start_of_tail(&history, tail_room / 2).max(history.len().saturating_sub(1))
    } else {
        let aim = budget.percent(AIM).saturating_sub(head_size);
        start_of_tail(&history, aim.min(budget.percent(RECENT)).min(old_size / 4))
    };
    let mut cut = tail_start.min(unanswered);
    if uncuttable_size(history[cut..].iter().filter(|message| message.role != Role::User)) > tail_room {
        // Calls too large to keep, such as a long file written out, go together with their results.
        cut += history[cut..].iter().take_while(|message| message.role != Role::User).count();
    }
    let (removed, tail) = history.split_at(cut);
    let tail = cut_to_fit(tail, tail_room + request_size);
    if removed.is_empty() {
        return Ok((build(CompactionMethod::Pruned, earlier.clone(), tail, None), "Long output was cut.".to_owned()));
    }

    let focus = if let Cause::Asked(focus) = cause { focus } else { "" };
    let (notes, usage) = summary::ask_model(agent, earlier, removed, focus, budget);
    if agent.cancel.is_cancelled() {
        bail!(Failure::new(ErrorCode::Cancelled, "Cancelled. The conversation is as it was."));
    }
    let messages = count(removed.len(), "message", "messages");
    Ok(match notes {
        Ok(notes) => {
            let summary = Summary { notes: notes.into(), steps: Vec::new() };
            (build(CompactionMethod::Summarised, summary, tail, usage), format!("The model summarised {messages}."))
        }
        Err(why) => (
            build(CompactionMethod::Fallback, summary::fallback(earlier, removed, budget.summary()), tail, usage),
            format!("A list of the latest steps replaces {messages}, since the model could not summarise ({why})."),
        ),
    })
}

fn size(messages: &[Arc<Message>]) -> u64 {
    messages.iter().map(|message| message_tokens(message)).sum()
}

/// The size of these messages with their results and notes cut to nothing.
fn uncuttable_size<'a>(messages: impl Iterator<Item = &'a Arc<Message>>) -> u64 {
    let cuttable =
        |message: &Message| message.blocks.iter().filter_map(cuttable_text).map(estimate_tokens).sum::<u64>();
    messages.map(|message| message_tokens(message) - cuttable(message)).sum()
}

fn cuttable_text(block: &Block) -> Option<&str> {
    match block {
        Block::Result { text, .. } | Block::Note { text, .. } => Some(text),
        _ => None,
    }
}

/// The message as it can stand in a changed conversation, if anything is left of it. Services bind reasoning to
/// all that came before it, and refuse it anywhere else.
fn portable(message: &Arc<Message>, pinned: &PinnedContext) -> Option<Arc<Message>> {
    // Each compaction writes the context files and the recap anew.
    let is_restated =
        |note: &Arc<str>| pinned.recap == *note || pinned.context_files.iter().any(|file| file.text == *note);
    let stays = |block: &&Block| match block {
        Block::Reasoning { .. } => false,
        Block::Opaque { .. } => Origin::is_mark(block),
        Block::Note { text, .. } => !is_restated(text),
        _ => true,
    };
    let blocks: Vec<Block> = message.blocks.iter().filter(stays).cloned().collect();
    (!blocks.is_empty()).then(|| Arc::new(Message { role: message.role, blocks }))
}

/// Where the part starts that the model has yet to answer. Results come with the reply that asked for them.
fn start_of_unanswered(history: &[Arc<Message>]) -> usize {
    let reply = history.iter().rposition(|message| message.role == Role::Assistant);
    let from = reply.map_or(0, |at| if history[at].has_calls() { at } else { at + 1 });
    // A user message that got no reply before the next one has failed, perhaps for its size, so it may be removed.
    match history {
        [.., before, last] if before.role == Role::User && last.role == Role::User && !last.text().is_empty() => {
            history.len() - 1
        }
        _ => from,
    }
}

/// Where the longest tail starts that fits in `tokens` and separates no result from its call.
fn start_of_tail(history: &[Arc<Message>], tokens: u64) -> usize {
    let mut start = history.len();
    let mut total = 0;
    for (at, message) in history.iter().enumerate().rev() {
        total += message_tokens(message);
        if total > tokens {
            break;
        } else if message.role != Role::Tool {
            start = at;
        }
    }
    start
}

/// The message with new texts for the blocks for which `rewrite` returns one.
fn rewritten(message: &Message, rewrite: impl Fn(&Block) -> Option<String>) -> Arc<Message> {
    let blocks = message.blocks.iter().map(|block| match (rewrite(block), block) {
        (None, _) => block.clone(),
        (Some(text), Block::Result { id, is_error, .. }) => {
            Block::Result { id: id.clone(), text: text.into(), is_error: *is_error }
        }
        (Some(text), Block::Note { is_outline, source, .. }) => {
            Block::Note { text: text.into(), is_outline: *is_outline, source: source.clone() }
        }
        (Some(text), _) => Block::note(text),
    });
    Arc::new(Message { role: message.role, blocks: blocks.collect() })
}

/// The message without its long results, notes and images. Calls keep their arguments, since a model that sees a
/// placeholder there learns to write it into files.
fn pruned(message: &Arc<Message>) -> Arc<Message> {
    rewritten(message, |block| match block {
        Block::Result { text, .. } if estimate_tokens(text) > SMALL_RESULT => {
            Some("[Old output, dropped to make room. Call again if you need it.]".to_owned())
        }
        Block::Note { text, .. } if estimate_tokens(text) > SMALL_NOTE => {
            let opening: String = text.lines().next().unwrap_or_default().chars().take(120).collect();
            Some(format!("{opening}\n[The rest was dropped to make room.]"))
        }
        Block::Image { .. } => Some("[An image, dropped to make room.]".to_owned()),
        _ => None,
    })
}

/// The messages in about `tokens`, with the longest results and notes cut.
fn cut_to_fit(messages: &[Arc<Message>], tokens: u64) -> Vec<Arc<Message>> {
    let sizes = messages.iter().flat_map(|message| &message.blocks).filter_map(cuttable_text).map(estimate_tokens);
    let cap = fair_share(sizes, tokens.saturating_sub(uncuttable_size(messages.iter())));
    messages
        .iter()
        .map(|message| rewritten(message, |block| cuttable_text(block).map(|text| shorten(text, cap))))
        .collect()
}
