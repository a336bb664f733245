//! `galley undo`: lists, previews and reverses applies.

use anyhow::{Context as _, Result};
use serde_json::json;

use super::apply::{finish, paths_of};
use super::errand::Shows;
use super::{Context, console, workbench};
use crate::apply::undo;
use crate::patch;
use crate::protocol::{Decider, Event};
use crate::session::{Committer, Lines, Review, landing};
use crate::text::count;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// The apply's number; by default the latest that still stands
    id: Option<u64>,
    /// List the applies
    #[arg(long, conflicts_with_all = ["id", "preview", "commit", "tui"])]
    list: bool,
    /// Print the change as a diff, and write nothing
    #[arg(long, conflicts_with_all = ["commit", "tui"])]
    preview: bool,
    /// Commit the revert
    #[arg(long, conflicts_with = "tui")]
    commit: bool,
    /// Choose the hunks in the workbench
    #[arg(long)]
    pub(super) tui: bool,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<u8> {
    let project = &context.project;
    context.config.errors.iter().for_each(|error| console::tell(format!("Left out of the settings: {error}")));
    if arguments.list {
        return list(context);
    } else if arguments.preview || arguments.tui {
        let (applied, draft) = undo::draft_for(project, arguments.id)?;
        if arguments.tui {
            return workbench::open_review(
                context,
                Review {
                    draft,
                    subject: Some(landing::undo_title(&applied)),
                    undoes: Some(applied.id),
                    ..Review::default()
                },
            );
        }
        for change in draft.changes().filter(|change| change.is_conflicted()) {
            console::tell(format!(
                "Later edits to {} overlap this; `galley undo --tui {}` lets you choose.",
                change.path, applied.id
            ));
        }
        let diff = patch::print(&draft);
        match context.flags.json {
            true => console::print_json(
                &json!({"type": "result", "ok": true, "exit_code": 0, "undoes": applied.id, "diff": String::from_utf8_lossy(&diff)}),
            ),
            false => console::print_exact(&diff),
        }
        return Ok(0);
    }

    context.warn_about_settings();
    context.policy_for_applying()?;
    let (undone, writes) = landing::reversal(project, arguments.id)?;
    let offered = undone.commit.is_some() && !context.flags.yes && !context.flags.json;
    let commits = arguments.commit || (offered && console::confirm("That apply was committed. Commit the revert too?"));
    let errand = commits.then(|| context.errand(Review::default(), Shows::Steps)).transpose()?;
    let committer = errand.as_ref().map(|errand| Committer::new(&errand.session, Lines::Reviewed, &errand.cancel));
    let plan = committer.as_ref().map(|committer| committer.plan_revert(&writes)).transpose()?;
    let (applied, events) =
        context.landing(Decider::User).apply(&landing::undo_title(&undone), Some(undone.id), writes)?;
    console::report(events.iter().filter(|event| matches!(event, Event::Notice { .. })));
    let message = landing::revert_message(&undone);
    let commit = committer.zip(plan).map(|(committer, plan)| committer.commit_applied(plan, &message, applied.id));
    let commit = commit.transpose().context("the files are written, but not committed")?;
    if let (Some(id), None) = (&undone.commit, &commit) {
        console::tell(format!(
            "Commit {id:.7} still stands; only the files changed. Commit them for a revert commit, which `galley undo --commit` does in one step."
        ));
    }
    let text = format!(
        "Undid apply {} in {}. `galley undo {}` brings it back.",
        undone.id,
        count(applied.writes.len(), "file", "files"),
        applied.id
    );
    finish(context, &text, &paths_of(&applied.writes), Some(applied.id), commit)
}

fn list(context: &Context) -> Result<u8> {
    if !context.flags.json {
        console::print(&landing::describe_history(&context.project));
        return Ok(0);
    }
    let history = undo::history(&context.project);
    let applies = history.iter().map(|applied| {
        json!({
            "id": applied.id, "at": applied.at, "title": applied.title, "files": paths_of(&applied.writes),
            "commit": applied.commit, "undoes": applied.undoes, "undone_by": undo::undone_by(&history, applied.id),
        })
    });
    console::print_json(&json!({"applies": applies.collect::<Vec<_>>()}));
    Ok(0)
}
