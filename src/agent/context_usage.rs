//! What fills the model's window, for `/context`.

use std::collections::BTreeMap;

use super::budget::Budget;
use super::context_files::{Sources, last_sent};
use super::system_prompt;
use crate::journal::{State, block_tokens, estimate_tokens};
use crate::protocol::{Block, ContextFileUsage, ContextPart, ContextUsage, Role};
use crate::workspace::{RECALL_FILE, Workspace};

pub fn context_usage(workspace: &Workspace) -> ContextUsage {
    let sources = Sources::find(workspace);
    let state = workspace.recorder.read(State::clone);
    let budget = Budget::of(&state);
    ContextUsage {
        used: state.context_tokens,
        window: state.window(),
        is_counted: state.meter.is_calibrated(),
        compacts_at: budget.limit(),
        parts: parts(&state),
        files: files(&sources, &state, budget),
        problems: sources.problems().to_vec(),
        pinned_requests: state.pinned.requests.len(),
        pinned_remarks: state.pinned.remarks.len(),
        plan_steps: state.plan.len(),
        drafted_files: state.draft.changes().len(),
    }
}

/// Each file as the model has it, or else as its next step will get it.
fn files(sources: &Sources, state: &State, budget: Budget) -> Vec<ContextFileUsage> {
    let mut files = Vec::new();
    for (source, next) in sources.found().iter().zip(sources.context_files(budget.context_files())) {
        let sent = last_sent(state, source.name()).filter(|sent| source.is_memory() || sent.hash == next.hash);
        let file = sent.unwrap_or(&next);
        files.push(ContextFileUsage {
            name: source.name().to_owned(),
            tokens: state.meter.in_tokens(estimate_tokens(&file.text)),
            is_memory: source.is_memory(),
            is_cut: !source.is_whole_in(file) && file.hash == next.hash,
            is_sent: sent.is_some(),
        });
    }
    files
}

/// The gauge's figure, split in the proportions of the estimates.
fn parts(state: &State) -> Vec<(ContextPart, u64)> {
    let mut estimates: BTreeMap<ContextPart, u64> = BTreeMap::new();
    for message in &state.conversation {
        for block in &message.blocks {
            *estimates.entry(part_of(state, message.role, block)).or_default() += block_tokens(block);
        }
    }
    let fixed = state.meter.fixed().min(state.context_tokens);
    let system = (fixed.saturating_mul(estimate_tokens(system_prompt())) / state.meter.prompt().max(1)).min(fixed);
    let mut parts = vec![(ContextPart::SystemPrompt, system), (ContextPart::ToolSchemas, fixed - system)];
    let conversation = state.context_tokens - fixed;
    let estimated = estimates.values().sum::<u64>().max(1);
    for (part, estimate) in estimates {
        parts.push((part, estimate.saturating_mul(conversation) / estimated));
    }
    parts
}

fn part_of(state: &State, role: Role, block: &Block) -> ContextPart {
    match block {
        Block::Note { text, .. } => match state.pinned.context_files.iter().find(|file| file.text == *text) {
            Some(file) if file.path == RECALL_FILE => ContextPart::Memory,
            Some(_) => ContextPart::Instructions,
            None if *text == state.pinned.recap => ContextPart::Summary,
            None => ContextPart::Notes,
        },
        Block::Image { .. } => ContextPart::Notes,
        _ if role == Role::User => ContextPart::UserMessages,
        _ if role == Role::Assistant => ContextPart::Replies,
        _ => ContextPart::ToolOutput,
    }
}
