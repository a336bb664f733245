//! `galley suggest`, `galley run` and `galley plan`: from a goal to a patch, or to a tested commit.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::apply::{self, How};
use super::errand::{Errand, Shows, person};
use super::{APPROVAL_REQUIRED, Context, Stop, WRONG_USAGE, console, workbench};
use crate::config::Approval;
use crate::error::{ErrorCode, Failure};
use crate::session::Review;
use crate::{checks, patch};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Goal {
    /// What to achieve
    #[arg(long, short)]
    goal: String,
    /// The folder to work in, or a file that the goal is about
    pub path: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Run {
    #[command(flatten)]
    pub goal: Goal,
    #[command(flatten)]
    how: How,
}

impl Goal {
    fn review(&self, context: &Context) -> Result<Review> {
        ensure!(!self.goal.trim().is_empty(), Stop(WRONG_USAGE, "the goal is empty; say what to achieve".to_owned()));
        context.confirm_folder()?;
        let name =
            self.path.as_ref().and_then(|path| path.file_name()).map(|name| context.project.started_in.join(name));
        let file = name
            .filter(|file| context.project.root.join(file).is_file())
            .map(|file| format!(" @\"{}\"", file.display()));
        Ok(Review {
            goal: Some(self.goal.trim().to_owned() + &file.unwrap_or_default()),
            subject: Some(self.goal.clone()),
            ..Review::default()
        })
    }
}

fn propose(errand: &Errand, goal: &str) -> Result<()> {
    errand.session.propose(goal, &errand.cancel)?;
    ensure!(
        !errand.session.workspace.draft.snapshot().is_empty(),
        "the model proposed no change. It said: {}",
        errand.session.last_answer()
    );
    Ok(())
}

pub fn suggest(context: &Context, goal: &Goal) -> Result<u8> {
    let review = Review { changes_nothing: true, ..goal.review(context)? };
    let request = review.goal.clone().unwrap_or_default();
    let errand = context.errand(review, Shows::Steps)?;
    propose(&errand, &request)?;
    let diff = patch::print(&errand.session.workspace.draft.snapshot());
    if context.flags.json {
        return console::finish(
            true,
            "",
            json!({"diff": String::from_utf8_lossy(&diff), "answer": errand.session.last_answer()}),
        );
    }
    console::print_exact(&diff);
    Ok(0)
}

pub fn run(context: &Context, Run { goal, how }: &Run) -> Result<u8> {
    let review = goal.review(context)?;
    let policy = context.policy_for_applying()?;
    if how.tui {
        return workbench::open_review(context, Review { runs_checks: true, ..review });
    } else if !policy.applies_hunks() && (policy.approval != Approval::Untrusted || person().is_none()) {
        let way = if context.flags.yes {
            "The untrusted mode ignores --yes; use --tui"
        } else {
            "Pass --yes, or review the hunks with --tui"
        };
        bail!(Stop(APPROVAL_REQUIRED, format!("approval required, so the model was not asked. {way}")));
    }
    checks::goals(&context.project)?;
    let request = review.goal.clone().unwrap_or_default();
    let errand = context.errand(review, Shows::Steps)?;
    let delivered = propose(&errand, &request)
        .and_then(|()| errand.session.deliver(&how.delivery(context), person(), &errand.cancel));
    errand.keep_draft(context);
    if delivered
        .as_ref()
        .err()
        .and_then(|error| error.downcast_ref::<Failure>())
        .is_some_and(|stopped| stopped.code == ErrorCode::Cancelled)
    {
        bail!(Failure::cancelled());
    }
    apply::report(context, errand.session.conclude_goal(delivered, &errand.cancel)?)
}

pub fn plan(context: &Context) -> Result<u8> {
    let goals = checks::goals(&context.project)?;
    if context.flags.json {
        console::print_json(&json!({"plan": goals}));
        return Ok(0);
    } else if goals.is_empty() {
        console::tell("There is no plan yet. `galley run --goal GOAL` starts one.");
    }
    for (number, goal) in (1..).zip(goals) {
        let commit = goal.commit.map(|commit| format!(" ({commit})")).unwrap_or_default();
        let notes: String =
            goal.notes.iter().flat_map(|notes| notes.lines()).map(|line| format!("     {line}\n")).collect();
        console::print(&format!("{number:>3}. [{}] {}{commit}\n{notes}", goal.status, goal.step.replace('\n', " ")));
    }
    Ok(0)
}
