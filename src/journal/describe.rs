//! Events in words.

use crate::config::spelling;
use crate::protocol::{Block, Event, Role, SessionKind, StepStatus};
use crate::text::{count, list_names};

/// How many paths a description names.
pub(super) const NAMED_PATHS: usize = 3;

/// The first line that is not blank, cut to what a list can show.
pub fn first_line(text: &str) -> Option<String> {
    let line = text.lines().map(str::trim).find(|line| !line.is_empty())?;
    let Some((end, _)) = line.char_indices().nth(200) else { return Some(line.to_owned()) };
    // Part of a token could not be recognised and redacted later, so the cut falls between words if it can.
    let start = &line[..end];
    let whole_words = start.trim_end_matches(|c: char| c.is_ascii_graphic()).trim_end();
    Some(if whole_words.is_empty() { start } else { whole_words }.to_owned())
}

/// An apply or a commit, in a sentence. `None` for any other event.
pub fn describe_apply_or_commit(event: &Event) -> Option<String> {
    match event {
        Event::Applied { undoes, writes, git, .. } => {
            let names = list_names(writes.iter().map(|write| &write.path), NAMED_PATHS);
            let files = match undoes {
                Some(undone) if writes.is_empty() => format!("Undid apply {undone}."),
                Some(undone) => format!("Undid apply {undone} in {names}."),
                None if writes.is_empty() => "Applied.".to_owned(),
                None => format!("Applied to {names}."),
            };
            Some(git.iter().fold(files, |files, git| format!("{files} In git: {git}.")))
        }
        Event::Committed { commit, subject, .. } => {
            Some(format!("Committed {}: {subject}", commit.get(..7).unwrap_or(commit)))
        }
        _ => None,
    }
}

/// Any event, for the timeline. Its list shows the first line, and its detail view shows all.
pub(super) fn describe(event: &Event) -> String {
    match event {
        Event::SessionStarted { .. } => "session started".to_owned(),
        Event::SessionResumed { .. } => "session resumed".to_owned(),
        Event::Imported { source, .. } => format!("opened from {source}"),
        Event::Titled { title } => format!("saved as {title}"),
        Event::KindSet { kind, .. } => match kind {
            SessionKind::Chat => "chat".to_owned(),
            SessionKind::Review => "review".to_owned(),
            SessionKind::Undo { apply } => format!("undo of apply {apply}"),
            SessionKind::Goal { goal } => format!("goal {goal}"),
            SessionKind::Recipe { id } => format!("recipe {id}"),
        },
        Event::ApprovalSet { approval } => format!("chose approval {}", spelling(approval)),
        Event::SeatTaken { seat } => format!("seat {}", seat.name),
        Event::Checkpointed { name } => format!("checkpoint {name}"),
        Event::Rewound { to: Some(id), .. } => format!("restored checkpoint {id}"),
        Event::Rewound { to: None, .. } => "conversation cleared".to_owned(),
        Event::ModelChosen { model } => format!("model {}", model.name),
        Event::ModelMissing { advice } => format!("no model\n{advice}"),
        Event::GuardsSet { guards } => format!("policy {}", spelling(guards.approval)),
        Event::BranchSeen { branch, .. } => format!("on {branch}"),
        Event::InputSaved { text } => format!("typing {text}"),
        Event::Notice { text, .. } => text.clone(),
        Event::Queued { block: Block::Text { text } } => format!("queued › {text}"),
        Event::Queued { block: Block::Note { text, .. } } => format!("note: {text}"),
        Event::Queued { .. } => "attached".to_owned(),
        Event::TurnStarted => "turn started".to_owned(),
        Event::Message { message } if message.role == Role::User => format!("› {}", message.text()),
        Event::Message { message } => match message.text().trim() {
            "" => format!("calls {}", message.calls().map(|call| &*call.name).collect::<Vec<_>>().join(", ")),
            text => format!("‹ {text}"),
        },
        Event::Usage { usage } => format!("tokens {} in, {} out", usage.input_tokens, usage.output_tokens),
        Event::Metered { window: Some(window), .. } => format!("window of {window} tokens"),
        Event::Metered { prompt, .. } => format!("prompt of {prompt} tokens"),
        Event::ContextFileSent { file } => format!("given {}\n\n{}", file.path, file.text),
        Event::Compacted { compaction } => format!("compacted\n\n{}", compaction.recap),
        Event::Reviewed { remarks, .. } => {
            remarks.iter().fold("reviewed".to_owned(), |text, remark| format!("{text}\n{remark}"))
        }
        Event::PlanSet { steps } => {
            let done = steps.iter().filter(|step| step.status == StepStatus::Done).count();
            format!("plan {done}/{}", steps.len())
        }
        Event::TurnEnded { outcome } => outcome.problem().unwrap_or_else(|| "turn done".to_owned()),
        Event::CallStarted { tool, summary } => format!("{tool} {summary}"),
        Event::CallFinished { result, .. } if result.summary.is_empty() => format!("↳ {}", result.text),
        Event::CallFinished { result, .. } => format!("↳ {}\n\n{}", result.summary, result.text),
        Event::Asked { question } => format!("{} {}\n\n{}", question.title, question.subject, question.reason),
        Event::Answered { answer, .. } => format!("answer: {}", spelling(answer).replace('_', " ")),
        Event::Ruled { allowed, by, rule, subject, .. } => {
            let verdict = if *allowed { "allowed" } else { "refused" };
            format!("{verdict} by {} ({rule}): {subject}", spelling(by).replace('_', " "))
        }
        Event::DraftChanged { delta } => {
            let paths = delta.files.iter().map(|change| &change.path).chain(&delta.dropped);
            let has_git = delta.git.is_some() || delta.history.is_some();
            let names = has_git.then(|| "history".to_owned()).into_iter().chain(paths.map(ToString::to_string));
            format!("draft {}", list_names(names, NAMED_PATHS))
        }
        Event::Decided { path, decision, .. } => format!("{} in {path}", spelling(decision)),
        Event::HistoryDecided { decided } => {
            format!("{} in history: {}", spelling(decided.decision), count(decided.entries.len(), "entry", "entries"))
        }
        Event::PackagesNotShared { notes } => format!("packages only on the stage: {}", notes.join("; ")),
        Event::NotProposed { count, .. } => format!("ignored files on the stage: {count}"),
        Event::Dropped { changes, withdrawn } => {
            let dropped = changes.iter().map(|change| format!("dropped {}: {}", change.path, change.reason));
            let gone = withdrawn.iter().map(|path| format!("{path} is gone from the stage"));
            dropped.chain(gone).collect::<Vec<_>>().join("\n")
        }
        Event::Applied { .. } | Event::Committed { .. } => describe_apply_or_commit(event).unwrap_or_default(),
        Event::Attested { attestation } => format!("attested patch {}", attestation.patch),
        Event::Granted { name, scope: Some(scope), .. } => format!("granted {name} ({scope})"),
        Event::Granted { name, .. } => format!("withdrew {name}"),
        Event::ToolsGiven { tools } => format!("added tools: {}", tools.len()),
        Event::PackChanged { pack, state } => format!("state of pack {pack}\n{}", state.state),
        Event::SbomWritten { path, sha256 } => format!("wrote {path}\nSHA-256 {sha256}"),
        Event::Tested { result } => format!("tests: {}\n{}", result.summary, result.failing.join("\n")),
        Event::TestsOutdated { selection: false, tree: false } => "tests fresh again".to_owned(),
        Event::TestsOutdated { .. } => "tests stale".to_owned(),
        Event::Blamed { verdict, .. } => verdict.clone(),
        Event::Unknown { kind } => format!("{kind} (unknown to this release)"),
        Event::Content { .. } | Event::Transient(_) => String::new(),
    }
}
