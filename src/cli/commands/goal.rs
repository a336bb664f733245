//! `galley suggest`, `galley run` and `galley plan`: from a goal to a patch, or to a tested commit.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::apply::{self, ApplyFlags};
use super::workbench;
use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::{Format, Output};
use crate::cli::progress::Detail;
use crate::cli::status::{approval_required, wrong_usage};
use crate::config::Approval;
use crate::error::ErrorCode;
use crate::protocol::SessionKind;
use crate::session::{OneShot, Start};
use crate::{patch, reports};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Goal {
    /// What to achieve
    #[arg(long, short)]
    pub goal: String,
    /// The folder to work in, or a file that the goal is about
    pub path: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    pub goal: Goal,
    #[command(flatten)]
    pub flags: ApplyFlags,
}

impl Goal {
    /// The goal as the model gets it, with a mention of the file that it is about.
    fn request(&self, context: &Context) -> Result<String> {
        let goal = self.goal.trim();
        ensure!(!goal.is_empty(), wrong_usage("the goal is empty; say what to achieve"));
        context.confirm_folder()?;
        let project = context.project();
        let file = self.path.as_ref().and_then(|path| path.file_name()).map(|name| project.started_in.join(name));
        Ok(match file.filter(|file| project.root.join(file).is_file()) {
            Some(file) => format!("{goal} @\"{}\"", file.display()),
            None => goal.to_owned(),
        })
    }

    fn start(&self, request: &str) -> Start {
        Start {
            kind: SessionKind::Goal { goal: request.to_owned() },
            subject: Some(self.goal.clone()),
            ..Start::default()
        }
    }
}

fn propose(session: &OneShot, request: &str) -> Result<()> {
    session.propose(request)?;
    let has_files = session.draft().changes().next().is_some();
    ensure!(has_files, "the model proposed no change. It said: {}", session.last_answer());
    session.ensure_only_edits()
}

pub fn suggest(context: &Context, goal: &Goal) -> Result<Output> {
    let request = goal.request(context)?;
    let session = context.one_shot(Start { changes_nothing: true, ..Start::default() }, Detail::Steps)?;
    propose(&session, &request)?;
    Ok(Output::diff(patch::print(&session.draft()), json!({"answer": session.last_answer()})))
}

pub fn run(context: &Context, Arguments { goal, flags }: &Arguments) -> Result<Output> {
    let request = goal.request(context)?;
    let policy = context.policy_for_applying()?;
    if flags.tui {
        return workbench::open_review(context, Start { runs_checks: true, ..goal.start(&request) });
    }
    let will_ask = policy.approval == Approval::Untrusted && console::person().is_some();
    if !policy.applies_hunks() && !will_ask {
        let advice = if context.flags().yes {
            "The untrusted mode ignores --yes; use --tui"
        } else {
            "Pass --yes, or review the hunks with --tui"
        };
        bail!(approval_required(format!("approval required, so the model was not asked. {advice}")));
    }
    // A plan file that cannot be read could not take the outcome.
    reports::goals(context.project())?;

    let session = context.one_shot(goal.start(&request), Detail::Steps)?;
    let applied = propose(&session, &request).and_then(|()| session.apply(&flags.options(context, None)));
    context.keep_unapplied_draft(&session);
    match applied {
        Err(error) if ErrorCode::of(&error) == ErrorCode::Cancelled => Err(error),
        applied => Ok(apply::applied(&session.finish_goal(applied)?)),
    }
}

pub fn plan(context: &Context) -> Result<Output> {
    let goals = reports::goals(context.project())?;
    let mut text = String::new();
    for (number, goal) in (1..).zip(&goals) {
        text += &format!("{number:>3}. [{}] {}", goal.status, goal.step.replace('\n', " "));
        if let Some(commit) = &goal.commit {
            text += &format!(" ({commit})");
        }
        text.push('\n');
        for line in goal.notes.as_deref().unwrap_or_default().lines() {
            text += &format!("     {line}\n");
        }
    }
    let output = Output::listing(&text, json!({"plan": goals}));
    if goals.is_empty() {
        return Ok(output.with_remark_in(Format::Text, "There is no plan yet. `galley run --goal GOAL` starts one."));
    }
    Ok(output)
}
