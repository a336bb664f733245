//! The `/context` page: what fills the window.

use std::fmt::Write as _;

use super::budget::Budget;
use super::context_files::{Sources, last_sent};
use super::system_prompt;
use crate::journal::{State, block_tokens, estimate_tokens};
use crate::protocol::{Block, Role};
use crate::text::count;
use crate::workspace::{RECALL_FILE, Workspace};

const BAR_CELLS: u64 = 20;

pub fn describe_window(workspace: &Workspace) -> String {
    let sources = Sources::find(workspace);
    let state = workspace.recorder.read(State::clone);
    let budget = Budget::of(&state);
    let used = state.context_tokens;
    let mut page = match state.window() {
        Some(window) => format!(
            "{} of {} tokens are in use ({}%).",
            grouped(used),
            grouped(window),
            used.saturating_mul(100) / window
        ),
        None => {
            format!("{} tokens are in use. The window is not known; `[backend] context_window` sets it.", grouped(used))
        }
    };
    let basis = match state.meter.is_calibrated() {
        true => "That is the server's last count, and an estimate for what came since.",
        false => "That is an estimate: the server has given no count.",
    };
    let _ = writeln!(page, "\n{basis}\nGalley compacts at {}; /compact does it now.\n", grouped(budget.limit()));
    let whole = state.window().unwrap_or(used).max(1);
    let free = state.window().map(|window| ("Free", window.saturating_sub(used)));
    for (label, tokens) in parts(&state).into_iter().filter(|(_, tokens)| *tokens > 0).chain(free) {
        let cell = if label == "Free" { "░" } else { "█" };
        let bar = cell.repeat(tokens.saturating_mul(BAR_CELLS).div_ceil(whole).min(BAR_CELLS) as usize);
        let _ = writeln!(page, "  {label:<28}{:>8} {:>3}%  {bar}", grouped(tokens), tokens.saturating_mul(100) / whole);
    }

    page += "\nInstructions and memory, the strongest last\n";
    for (source, next) in sources.found().iter().zip(sources.context_files(budget.context_files())) {
        let known = last_sent(&state, source.name()).filter(|known| source.is_memory() || known.hash == next.hash);
        let file = known.unwrap_or(&next);
        let mut facts = vec![format!("{} tokens", grouped(state.meter.in_tokens(estimate_tokens(&file.text))))];
        facts.extend((!source.is_whole_in(file) && file.hash == next.hash).then(|| "cut to fit".to_owned()));
        facts.extend(known.is_none().then(|| "not given yet".to_owned()));
        let _ = writeln!(page, "  {}: {}", source.name(), facts.join(", "));
    }
    if sources.found().iter().all(|source| source.is_memory()) {
        page += "  There is no AGENTS.md. /init proposes one.\n";
    }
    page.extend(sources.problems().iter().map(|problem| format!("  {problem}\n")));
    let _ = writeln!(
        page,
        "\nKept word for word through a compaction, as far as they fit\n  {}, {}, {} and {}",
        count(state.pinned.requests.len(), "request", "requests"),
        count(state.pinned.remarks.len(), "remark from a review", "remarks from reviews"),
        count(state.plan.len(), "step of the plan", "steps of the plan"),
        count(state.draft.changes().len(), "drafted file's name", "drafted files' names"),
    );
    page
}

/// The gauge's figure, split in the proportions of the estimates.
fn parts(state: &State) -> Vec<(&'static str, u64)> {
    let labels = [
        "Instructions",
        "Memory",
        "Summary and what was kept",
        "Your messages",
        "Replies and calls",
        "Tool output",
        "Outline, attachments, notes",
    ];
    let mut sizes = [0; 7];
    for (role, block) in
        state.conversation.iter().flat_map(|message| message.blocks.iter().map(|block| (message.role, block)))
    {
        let part = match block {
            Block::Note { text, .. } => match state.pinned.context_files.iter().find(|file| file.text == *text) {
                Some(file) => usize::from(file.path == RECALL_FILE),
                None if *text == state.pinned.recap => 2,
                None => 6,
            },
            Block::Image { .. } => 6,
            _ if role == Role::User => 3,
            _ if role == Role::Assistant => 4,
            _ => 5,
        };
        sizes[part] += block_tokens(block);
    }
    let fixed = state.meter.fixed().min(state.context_tokens);
    let system = (fixed.saturating_mul(estimate_tokens(system_prompt())) / state.meter.prompt().max(1)).min(fixed);
    let rest = state.context_tokens - fixed;
    let estimated = sizes.iter().sum::<u64>().max(1);
    let conversation = labels.into_iter().zip(sizes.map(|size| size.saturating_mul(rest) / estimated));
    [("System prompt", system), ("Tool schemas", fixed - system)].into_iter().chain(conversation).collect()
}

/// `8,192`.
pub(super) fn grouped(number: u64) -> String {
    if number < 1_000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1_000), number % 1_000) }
}
