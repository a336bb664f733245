//! The note that stands for the messages that a compaction removed.

use std::sync::Arc;

use crate::agent::budget::{Budget, fair_share, from_both_ends};
use crate::draft::Remark;
use crate::journal::{State, estimate_tokens, shorten};
use crate::protocol::{Block, Message, Step, StepStatus};

/// The parts of the note that are repeated word for word, whatever a summary says or forgets.
pub struct Recap {
    requests: Vec<Arc<str>>,
    remarks: Vec<Remark>,
    plan: Vec<Step>,
    files: Vec<String>,
    facts: Vec<String>,
}

impl Recap {
    pub fn of(state: &State, started_in: &std::path::Path) -> Self {
        let files = state.draft.changes().map(|change| match (&change.base, &change.proposed) {
            (None, _) => format!("- {} (new)", change.path),
            (_, None) => format!("- {} (deleted)", change.path),
            _ => format!("- {}", change.path),
        });
        let mut facts = Vec::new();
        if !started_in.as_os_str().is_empty() {
            facts.push(format!("The user is working in the folder {}.", started_in.display()));
        }
        facts.extend(state.seat.as_ref().map(|seat| seat.for_model()));
        if state.guards.as_ref().is_some_and(|guards| guards.ask_only) {
            facts.push("For now, only read, explain and plan. Changes to files will be refused.".to_owned());
        }
        let requests = state.pinned.requests.clone();
        let remarks = state.pinned.remarks.clone();
        Self { requests, remarks, plan: state.plan.clone(), files: files.collect(), facts }
    }

    /// The note: `summary`, and about `tokens` more. It leaves out what the `remaining` messages still say.
    pub fn text(&self, summary: &str, remaining: &[Arc<Message>], budget: Budget, tokens: u64) -> String {
        let blocks = || remaining.iter().flat_map(|message| &message.blocks);
        let is_there = |words: &str| {
            blocks()
                .any(|block| matches!(block, Block::Text { text } | Block::Note { text, .. } if text.contains(words)))
        };
        let remarks: Vec<&Remark> = self.remarks.iter().filter(|remark| !is_there(&remark.to_string())).collect();
        let mut requests: Vec<&str> = self.requests.iter().map(|request| &**request).collect();
        requests.retain(|request| !blocks().any(|block| matches!(block, Block::Text { text } if **text == **request)));
        let (first, between, last) = match requests.as_slice() {
            [] => (None, &[][..], None),
            [only] => (Some(*only), &[][..], None),
            [first, between @ .., last] => (Some(*first), between, Some(*last)),
        };

        let plan: Vec<String> = self.plan.iter().map(plan_line).collect();
        let demands = [
            first.map_or(0, estimate_tokens),
            last.map_or(0, estimate_tokens),
            list_size(between.iter().map(|request| quoted(request))).min(budget.percent(12)),
            list_size(remarks.iter().map(ToString::to_string)).min(budget.percent(25)),
            list_size(&plan).min(budget.percent(15)),
            list_size(&self.files).min(budget.percent(8)),
        ];
        let share = fair_share(demands, tokens);
        let [for_first, for_last, for_between, for_remarks, for_plan, for_files] =
            demands.map(|demand| demand.min(share));

        let cap =
            fair_share(between.iter().map(|request| list_size([quoted(request)])), for_between).max(for_between / 4);
        let between: Vec<String> = between.iter().map(|request| quoted(&shorten(request, cap))).collect();
        let requests = [
            first.map(|request| quoted(&shorten(request, for_first))),
            (!between.is_empty()).then(|| from_both_ends(&between, |_| false, for_between)),
            last.map(|request| quoted(&shorten(request, for_last))),
        ];
        let sections = [
            ("Your own notes on the work so far:", summary.to_owned()),
            ("Your plan:", from_both_ends(&plan, |at| self.plan[at].status != StepStatus::Done, for_plan)),
            ("Files changed in the draft, not yet applied:", from_both_ends(&self.files, |_| false, for_files)),
            (
                "From the user's reviews, still in force. Do not make a rejected change again unless asked:",
                review(&remarks, for_remarks),
            ),
            (
                "The user's earlier messages, oldest first:",
                requests.into_iter().flatten().collect::<Vec<_>>().join("\n"),
            ),
        ];
        let opening =
            "Earlier parts of this conversation were removed to make room. Read a file again before you edit it.";
        let mut parts = vec![opening.to_owned()];
        parts.extend_from_slice(&self.facts);
        for (heading, body) in sections {
            if !body.is_empty() {
                parts.push(format!("{heading}\n{}", body.trim_end()));
            }
        }
        parts.join("\n\n")
    }
}

fn list_size(items: impl IntoIterator<Item = impl AsRef<str>>) -> u64 {
    items.into_iter().map(|item| estimate_tokens(item.as_ref()) + 1).sum()
}

fn plan_line(step: &Step) -> String {
    let status = match step.status {
        StepStatus::Pending => "pending",
        StepStatus::Doing => "doing",
        StepStatus::Done => "done",
        StepStatus::Failed => "failed",
    };
    format!("- [{status}] {}", step.text)
}

fn quoted(request: &str) -> String {
    format!("<message>{request}</message>")
}

/// The remarks in about `tokens`. Quoted code is cut before the user's own words are.
fn review(remarks: &[&Remark], tokens: u64) -> String {
    let mut items: Vec<String> = remarks.iter().map(ToString::to_string).collect();
    if list_size(&items) > tokens {
        let cap = (tokens / remarks.len() as u64 / 2).max(40);
        let shortened = |remark: &&Remark| Remark {
            quote: format!("{}\n", shorten(remark.quote.trim_end(), cap)),
            comment: remark.comment.as_ref().map(|comment| shorten(comment, tokens / 2)),
            ..Remark::clone(remark)
        };
        items = remarks.iter().map(|remark| shortened(remark).to_string()).collect();
    }
    from_both_ends(&items, |at| remarks[at].comment.is_some(), tokens)
}
