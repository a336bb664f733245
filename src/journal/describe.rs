//! Events in words.

use crate::config::spelling;
use crate::protocol::{Block, Event, Role, StepStatus};
use crate::repo::RelPath;

/// The first line that has anything in it, cut to what a list can show.
pub fn first_line(text: &str) -> Option<String> {
    let line = text.lines().map(str::trim).find(|line| !line.is_empty())?;
    let Some((end, _)) = line.char_indices().nth(200) else { return Some(line.to_owned()) };
    // Part of a token could not be recognised and redacted later, so the cut falls between words if it can.
    let start = &line[..end];
    let whole_words = start.trim_end_matches(|c: char| c.is_ascii_graphic()).trim_end();
    Some(if whole_words.is_empty() { start } else { whole_words }.to_owned())
}

pub(super) fn few_paths<'a>(paths: impl Iterator<Item = &'a RelPath>) -> String {
    let paths: Vec<&RelPath> = paths.collect();
    let mut names: Vec<String> = paths.iter().take(3).map(ToString::to_string).collect();
    names.extend((paths.len() > 3).then(|| format!("and {} more", paths.len() - 3)));
    names.join(", ")
}

impl Event {
    /// An apply or a commit, in a sentence.
    pub fn describe_landing(&self) -> Option<String> {
        match self {
            Self::Applied { undoes, writes, .. } => {
                let names = few_paths(writes.iter().map(|write| &write.path));
                Some(
                    undoes.map_or(format!("Applied to {names}."), |undone| format!("Undid apply {undone} in {names}.")),
                )
            }
            Self::Committed { commit, subject, .. } => {
                Some(format!("Committed {}: {subject}", commit.get(..7).unwrap_or(commit)))
            }
            _ => None,
        }
    }

    /// For the timeline, which shows the first line and opens the rest.
    pub(super) fn describe(&self) -> String {
        match self {
            Self::SessionStarted { .. } => "session started".to_owned(),
            Self::SessionResumed { .. } => "session resumed".to_owned(),
            Self::Imported { source, .. } => format!("opened from {source}"),
            Self::Titled { title } => format!("saved as {title}"),
            Self::SeatTaken { seat } => format!("seat {}", seat.name),
            Self::Checkpointed { name } => format!("checkpoint {name}"),
            Self::Rewound { to: Some(id), .. } => format!("restored checkpoint {id}"),
            Self::Rewound { to: None, .. } => "conversation cleared".to_owned(),
            Self::ModelChosen { model } => format!("model {}", model.name),
            Self::ModelMissing { advice } => format!("no model\n{advice}"),
            Self::GuardsSet { guards } => format!("policy {}", spelling(guards.approval)),
            Self::BranchSeen { branch, .. } => format!("on {branch}"),
            Self::InputSaved { text } => format!("typing {text}"),
            Self::Notice { text, .. } => text.clone(),
            Self::Queued { block: Block::Text { text } } => format!("queued › {text}"),
            Self::Queued { block: Block::Note { text } } => format!("note: {text}"),
            Self::Queued { .. } => "attached".to_owned(),
            Self::TurnStarted => "turn started".to_owned(),
            Self::Message { message } if message.role == Role::User => format!("› {}", message.text()),
            Self::Message { message } => match message.text().trim() {
                "" => format!("calls {}", message.calls().map(|call| &*call.name).collect::<Vec<_>>().join(", ")),
                text => format!("‹ {text}"),
            },
            Self::Usage { usage } => format!("tokens {} in, {} out", usage.input_tokens, usage.output_tokens),
            Self::Metered { window: Some(window), .. } => format!("window of {window} tokens"),
            Self::Metered { prompt, .. } => format!("prompt of {prompt} tokens"),
            Self::Briefed { briefing } => format!("given {}\n\n{}", briefing.source, briefing.text),
            Self::Compacted { compaction } => format!("compacted\n\n{}", compaction.recap),
            Self::Reviewed { remarks, .. } => {
                remarks.iter().fold("reviewed".to_owned(), |text, remark| format!("{text}\n{remark}"))
            }
            Self::PlanSet { steps } => {
                format!("plan {}/{}", steps.iter().filter(|step| step.status == StepStatus::Done).count(), steps.len())
            }
            Self::TurnEnded { outcome } => outcome.problem().unwrap_or_else(|| "turn done".to_owned()),
            Self::CallStarted { tool, summary } => format!("{tool} {summary}"),
            Self::CallFinished { result, .. } if result.summary.is_empty() => format!("↳ {}", result.text),
            Self::CallFinished { result, .. } => format!("↳ {}\n\n{}", result.summary, result.text),
            Self::Asked { question } => format!("{} {}\n\n{}", question.title, question.subject, question.reason),
            Self::Answered { answer, .. } => format!("answer: {}", spelling(answer).replace('_', " ")),
            Self::Ruled { allowed, by, rule, subject, .. } => {
                format!(
                    "{} by {} ({rule}): {subject}",
                    if *allowed { "allowed" } else { "refused" },
                    spelling(by).replace('_', " ")
                )
            }
            Self::DraftChanged { delta } => {
                format!("draft {}", few_paths(delta.files.iter().map(|change| &change.path).chain(&delta.dropped)))
            }
            Self::Decided { path, decision, .. } => format!("{} in {path}", spelling(decision)),
            Self::PackagesNotShared { notes } => format!("packages only on the stage: {}", notes.join("; ")),
            Self::NotProposed { count, .. } => format!("ignored files on the stage: {count}"),
            Self::Dropped { changes, withdrawn } => {
                let dropped = changes.iter().map(|change| format!("dropped {}: {}", change.path, change.reason));
                let gone = withdrawn.iter().map(|path| format!("{path} is gone from the stage"));
                dropped.chain(gone).collect::<Vec<_>>().join("\n")
            }
            Self::Applied { .. } | Self::Committed { .. } => self.describe_landing().unwrap_or_default(),
            Self::Attested { attestation } => format!("attested patch {}", attestation.patch),
            Self::Granted { name, scope: Some(scope), .. } => format!("granted {name} ({scope})"),
            Self::Granted { name, .. } => format!("withdrew {name}"),
            Self::ToolsGiven { tools } => format!("added tools: {}", tools.len()),
            Self::PackChanged { pack, state } => format!("state of pack {pack}\n{}", state.state),
            Self::SbomWritten { path, sha256 } => format!("wrote {path}\nSHA-256 {sha256}"),
            Self::Tested { result } => format!("tests: {}\n{}", result.summary, result.failing.join("\n")),
            Self::TestsOutdated { selection: false, tree: false } => "tests fresh again".to_owned(),
            Self::TestsOutdated { .. } => "tests stale".to_owned(),
            Self::Blamed { verdict, .. } => verdict.clone(),
            Self::Unknown { kind } => format!("{kind} (unknown to this release)"),
            Self::Content { .. } | Self::Transient(_) => String::new(),
        }
    }
}
