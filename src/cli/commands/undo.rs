//! `galley undo`: lists, previews and reverses applies.

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::{apply, workbench};
use crate::apply::{RepoChange, undo};
use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::{Format, Output};
use crate::cli::progress::Detail;
use crate::patch;
use crate::protocol::SessionKind;
use crate::session::Start;
use crate::session::workflows::apply::ApplyOptions;
use crate::session::workflows::inspect;
use crate::text::count;
use crate::tui::describe;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// The apply's number; by default the latest that still stands
    pub id: Option<u64>,
    /// List the applies
    #[arg(long, conflicts_with_all = ["id", "preview", "commit", "tui"])]
    pub list: bool,
    /// Print the change as a diff, and write nothing
    #[arg(long, conflicts_with_all = ["commit", "tui"])]
    pub preview: bool,
    /// Commit the revert
    #[arg(long, conflicts_with = "tui")]
    pub commit: bool,
    /// Choose the hunks in the workbench
    #[arg(long)]
    pub(super) tui: bool,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<Output> {
    for error in &context.config().errors {
        console::tell(format!("Left out of the settings: {error}"));
    }
    if arguments.list {
        Ok(list(context))
    } else if arguments.preview {
        preview(context, arguments.id)
    } else if arguments.tui {
        let (applied, draft) = undo::draft_for(context.project(), arguments.id)?;
        if draft.is_empty() {
            let question = format!("Apply {} changed only git, so there are no lines to choose. Undo it?", applied.id);
            let refusal = format!("Nothing was undone. `galley undo {}` reverses that change in git.", applied.id);
            ensure!(console::confirm(&question), refusal);
            return reverse(context, &Arguments { id: Some(applied.id), ..*arguments });
        }
        let subject = Some(undo::undo_title(&applied));
        workbench::open_review(
            context,
            Start { draft, subject, kind: SessionKind::Undo { apply: applied.id }, ..Start::default() },
        )
    } else {
        reverse(context, arguments)
    }
}

fn list(context: &Context) -> Output {
    let history = undo::history(context.project());
    let applies = history.iter().map(|applied| {
        json!({
            "id": applied.id, "at": applied.at, "title": applied.title, "files": apply::paths_of(&applied.writes),
            "commit": applied.commit, "undoes": applied.undoes, "undone_by": undo::undone_by(&history, applied.id),
            "git": applied.git.as_ref().map(RepoChange::summary),
        })
    });
    Output::listing(&describe::applies(&inspect::applies(&history)), json!({"applies": applies.collect::<Vec<_>>()}))
}

fn preview(context: &Context, id: Option<u64>) -> Result<Output> {
    let (applied, draft) = undo::draft_for(context.project(), id)?;
    let overlaps = draft.changes().filter(|change| change.is_conflicted()).map(|change| {
        format!("Later edits to {} overlap this; `galley undo --tui {}` lets you choose.", change.path, applied.id)
    });
    let in_git = undo::describe_reversal_in_git(context.project(), applied.id);
    Ok(Output::diff(patch::print(&draft), json!({"undoes": applied.id})).with_remarks(overlaps).with_remarks(in_git))
}

fn reverse(context: &Context, arguments: &Arguments) -> Result<Output> {
    context.policy_for_applying()?;
    let undo::Reversal { undone, writes, git } = undo::reversal(context.project(), arguments.id)?;
    ensure!(
        !arguments.commit || git.is_none(),
        "Nothing was undone: undoing apply {} takes back its change in git, so there is nothing to commit. \
         Leave out --commit, or use `git revert`.",
        undone.id
    );
    let may_ask = undone.commit.is_some() && !context.flags().yes && context.flags().format() == Format::Text;
    let commits = arguments.commit || (may_ask && console::confirm("That apply was committed. Commit the revert too?"));

    let session = context.one_shot(Start::default(), Detail::Steps)?;
    if commits {
        session.ensure_revert_can_be_committed(&writes)?;
    }
    let mut outcome = session.apply(&ApplyOptions::undo(Some(undone.id)))?;
    let undo = outcome.applied.as_ref().context("the undo wrote nothing")?;
    if commits {
        outcome.commit = Some(session.commit_revert(&undone, undo)?);
    } else if let Some(commit) = &undone.commit {
        console::tell(format!(
            "Commit {commit:.7} still stands; only the files changed. \
             Commit them for a revert commit, which `galley undo --commit` does in one step."
        ));
    }
    let mut text = format!("Undid apply {}", undone.id);
    if !undo.writes.is_empty() {
        text += &format!(" in {}", count(undo.writes.len(), "file", "files"));
    }
    if let Some(change) = &undo.git {
        text += &format!(". In git: {}", change.summary());
    }
    text += &format!(". `galley undo {}` brings it back.", undo.id);
    Ok(apply::describe(&text, &outcome))
}
