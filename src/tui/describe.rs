//! A session's replies in words. The workbench shows these as pages and in lists, and commands print them.

use jiff::tz::TimeZone;

use crate::config::Entry;
use crate::journal::age;
use crate::protocol::{
    ApplySummary, ContextFileUsage, ContextPart, ContextUsage, ModelSummary, PackDetails, PackList, ProviderSummary,
    ServerState, ServerSummary, SessionSummary, SettingsReport, Stats, ToolSummary, Usage,
};
use crate::text::count;

/// The width of a bar that stands for the whole window.
const BAR_CELLS: u64 = 20;

pub fn applies(applies: &[ApplySummary]) -> String {
    if applies.is_empty() {
        return "Nothing has been applied in this project yet.\n".to_owned();
    }
    let zone = TimeZone::system();
    let mut text = String::new();
    for apply in applies {
        let at = zone.to_datetime(apply.at).strftime("%Y-%m-%d %H:%M");
        text += &format!("{:>3}  {at}  {:<9} {}", apply.id, count(apply.files, "file", "files"), apply.title);
        if let Some(commit) = &apply.commit {
            text += &format!(" (commit {commit:.7})");
        }
        if let Some(git) = &apply.git {
            text += &format!(" ({git})");
        }
        if let Some(undo) = apply.undone_by {
            text += &format!(" (undone by {undo})");
        }
        text.push('\n');
    }
    text
}

pub fn packs(list: &PackList) -> String {
    let mut text = String::new();
    for pack in &list.packs {
        let trust = if pack.needs_trust { "(needs trust) " } else { "" };
        text += &format!("{:<28} {trust}{}\n", pack.name, pack.description);
        if let Some(problem) = &pack.problem {
            text += &format!("  {problem}\n");
        }
    }
    if list.packs.is_empty() {
        text += "There is none yet. `pack create SHELF/NAME` makes one.\n";
    }
    for problem in &list.problems {
        text += &format!("{problem}\n");
    }
    text
}

pub fn pack(pack: &PackDetails) -> String {
    let heading = format!("{} {}", pack.name, pack.version);
    let mut text = format!("{}\n{}\n{}\n", heading.trim_end(), pack.description, pack.path);
    for ability in &pack.abilities {
        text += &format!("{}  {}\n", ability.usage, ability.description);
    }
    if let Some(runtime) = &pack.runtime {
        let approval = if runtime.is_approved { "It is approved." } else { "It asks before it first runs." };
        text += &format!("\n{}\n{approval}\n", runtime.subject);
    }
    format!("{text}\n{}\n", pack.body)
}

pub fn settings(report: &SettingsReport) -> String {
    let mut text = String::new();
    for Entry { key, value, source } in &report.entries {
        let setting = format!("{key} = {}", value.as_deref().unwrap_or("(not set)"));
        text += &format!("{setting:<52} # {source}\n");
    }
    if !report.untrusted.is_empty() {
        text += "\nLeft out until you trust the project:\n";
    }
    for (Entry { key, value, source }, allows) in &report.untrusted {
        text += &format!("{source}: {key} = {} would {allows}\n", value.as_deref().unwrap_or_default());
    }
    text
}

pub fn tools(tools: &[ToolSummary]) -> String {
    let mut text = String::new();
    for tool in tools {
        let first_sentence = tool.description.split(['.', '\n']).next().unwrap_or_default();
        text += &format!("{:<28} {:<12} {first_sentence}\n", tool.name, tool.source.as_deref().unwrap_or("Galley"));
    }
    text
}

pub fn servers(servers: &[ServerSummary]) -> String {
    if servers.is_empty() {
        return "No server is set. Add [mcp_servers.NAME] to your settings; a project's own need /trust.".to_owned();
    }
    let mut text = String::new();
    for server in servers {
        let mut status = match &server.state {
            ServerState::Starting => "starting".to_owned(),
            ServerState::Ready { tools } => {
                format!("ready, with {}\n{}", count(tools.len(), "tool", "tools"), tools.join(", "))
            }
            ServerState::Failed { reason } => format!("failed: {reason}"),
        };
        // The reason for a failure may quote the output already.
        if !status.contains(&server.last_output) {
            status += &format!("\nIts last output:\n{}", server.last_output);
        }
        text += &format!("{}: {}\n\n", server.name, status.replace('\n', "\n  "));
    }
    text + "/mcp restart NAME starts one again."
}

pub fn stats(stats: &Stats) -> String {
    let Usage { input_tokens, output_tokens, cached_tokens, waiting_millis, writing_millis } = stats.total;
    let mut text = format!("Turns           {}\nTool calls      {}\n", stats.turns, stats.calls);
    if stats.replies == 0 {
        return text + "The server has counted no tokens so far.\n";
    }
    let ratio = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
    text += &format!("Replies         {}\n", stats.replies);
    text += &format!("Tokens read     {input_tokens}\n");
    text += &format!("  from cache    {cached_tokens} ({:.0}%)\n", 100.0 * ratio(cached_tokens, input_tokens));
    text += &format!("Tokens written  {output_tokens}\n");
    text += &format!("First token     {:.1} s on average\n", ratio(waiting_millis, stats.replies) / 1_000.0);
    text + &format!("Speed           {:.1} tokens a second\n", 1_000.0 * ratio(output_tokens, writing_millis))
}

pub fn context(usage: &ContextUsage) -> String {
    let used = grouped(usage.used);
    let mut text = match usage.window {
        Some(window) => {
            format!("{used} of {} tokens are in use ({}%).\n", grouped(window), percent(usage.used, window))
        }
        None => format!("{used} tokens are in use. The window is not known; `[backend] context_window` sets it.\n"),
    };
    text += if usage.is_counted {
        "That is the server's last count, and an estimate for what came since.\n"
    } else {
        "That is an estimate: the server has given no count.\n"
    };
    text += &format!("Galley compacts at {}; /compact does it now.\n\n", grouped(usage.compacts_at));
    for &(part, tokens) in usage.parts.iter().filter(|(_, tokens)| *tokens > 0) {
        text += &bar(part_name(part), tokens, usage.window.unwrap_or(usage.used), "█");
    }
    if let Some(window) = usage.window {
        text += &bar("Free", window.saturating_sub(usage.used), window, "░");
    }

    text += "\nInstructions and memory, the strongest last\n";
    text.extend(usage.files.iter().map(context_file));
    if usage.files.iter().all(|file| file.is_memory) {
        text += "  There is no AGENTS.md. /init proposes one.\n";
    }
    text.extend(usage.problems.iter().map(|problem| format!("  {problem}\n")));
    text + &format!(
        "\nKept word for word through a compaction, as far as they fit\n  {}, {}, {} and {}\n",
        count(usage.pinned_requests, "request", "requests"),
        count(usage.pinned_remarks, "remark from a review", "remarks from reviews"),
        count(usage.plan_steps, "step of the plan", "steps of the plan"),
        count(usage.drafted_files, "drafted file's name", "drafted files' names"),
    )
}

/// `8,192`.
fn grouped(number: u64) -> String {
    if number < 1_000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1_000), number % 1_000) }
}

fn percent(part: u64, whole: u64) -> u64 {
    part.saturating_mul(100) / whole.max(1)
}

fn bar(label: &str, tokens: u64, whole: u64, cell: &str) -> String {
    let cells = tokens.saturating_mul(BAR_CELLS).div_ceil(whole.max(1)).min(BAR_CELLS);
    format!("  {label:<28}{:>8} {:>3}%  {}\n", grouped(tokens), percent(tokens, whole), cell.repeat(cells as usize))
}

fn part_name(part: ContextPart) -> &'static str {
    match part {
        ContextPart::SystemPrompt => "System prompt",
        ContextPart::ToolSchemas => "Tool schemas",
        ContextPart::Instructions => "Instructions",
        ContextPart::Memory => "Memory",
        ContextPart::Summary => "Summary and what was kept",
        ContextPart::UserMessages => "Your messages",
        ContextPart::Replies => "Replies and calls",
        ContextPart::ToolOutput => "Tool output",
        ContextPart::Notes => "Outline, attachments, notes",
    }
}

fn context_file(file: &ContextFileUsage) -> String {
    let cut = if file.is_cut { ", cut to fit" } else { "" };
    let unsent = if file.is_sent { "" } else { ", not given yet" };
    format!("  {}: {} tokens{cut}{unsent}\n", file.name, grouped(file.tokens))
}

fn joined<const N: usize>(facts: [Option<String>; N]) -> String {
    facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

pub fn session_facts(session: &SessionSummary) -> String {
    let pending = (session.pending_hunks > 0).then(|| format!("{} pending", session.pending_hunks));
    joined([Some(age(session.updated)), session.branch.clone(), pending])
}

pub fn provider_facts(provider: &ProviderSummary) -> String {
    joined([
        provider.is_chosen.then(|| "chosen".to_owned()),
        provider.is_local.then(|| "local".to_owned()),
        provider.key_source.as_ref().map(|source| format!("key from {source}")),
        provider.needs_key.then(|| "needs a key".to_owned()),
    ])
}

pub fn model_facts(model: &ModelSummary) -> String {
    let thousands = |tokens: u64| if tokens.is_multiple_of(1_024) { tokens / 1_024 } else { tokens / 1_000 };
    joined([
        model.is_remote.then(|| "in the cloud".to_owned()),
        model.is_loaded.then(|| "loaded".to_owned()),
        model.context_window.map(|tokens| format!("{}k window", thousands(tokens))),
        model.takes_tools.map(|takes_tools| if takes_tools { "tools" } else { "no tools" }.to_owned()),
        (model.takes_images == Some(true)).then(|| "images".to_owned()),
    ])
}
