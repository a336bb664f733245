//! `galley apply`: a patch, whole or not at all, and then a commit.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use serde_json::json;

use super::{APPROVAL_REQUIRED, Context, Stop, console, workbench};
use crate::checks::{self, CommitError, CommitPlan, Mine};
use crate::config::Approval;
use crate::draft::patch::{MAX_PATCH_BYTES, Patch};
use crate::draft::{Draft, Write};
use crate::engine::Review;
use crate::journal::{Decider, Event};
use crate::repo::Layer;
use crate::tools::count;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// A patch file, or - for stdin
    patch: Option<PathBuf>,
    /// Only check that the patch applies
    #[arg(long, conflicts_with = "tui")]
    check: bool,
    /// Write the files, and leave them uncommitted
    #[arg(long)]
    no_commit: bool,
    /// Commit your own uncommitted work in the same files too
    #[arg(long)]
    force: bool,
    /// Choose the hunks in the workbench
    #[arg(long)]
    tui: bool,
}

pub fn read_patch(source: &Path) -> Result<Patch> {
    Patch::read(&console::read_input("patch", source, MAX_PATCH_BYTES)?)
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<u8> {
    let (patch, nothing) = (read_patch(arguments.patch.as_deref().unwrap_or(Path::new("-")))?, Layer::new());
    let tree = context.project.view(&nothing);
    let writes = patch.writes(tree).map_err(|error| match patch.already_applied(tree) {
        Some(_) => error.context("the patch seems to be in your files already; `galley review PATCH` shows it"),
        None => error,
    })?;
    let subject = patch.subject().map(str::to_owned);
    if arguments.tui {
        return workbench::open_review(context, Review { draft: Draft::of(writes, false), subject, undoes: None });
    }
    context.warn_about_settings();
    let (paths, files) = (paths_of(&writes), count(writes.len(), "file", "files"));
    if arguments.check || writes.is_empty() {
        return finish(context, &format!("The patch applies, and changes {files}."), &paths, None, None);
    }

    let policy = context.policy_for_applying()?;
    let commits = !arguments.no_commit && context.project.git.is_some();
    let plan = commits.then(|| {
        checks::plan_commit(&context.project, &writes, if arguments.force { Mine::Include } else { Mine::Refuse })
    });
    let plan = plan.transpose().or_else(|error| match error {
        CommitError::Uncommitted(paths) => {
            let names: Vec<String> = paths.iter().map(ToString::to_string).collect();
            bail!(
                "nothing was written: you have uncommitted work in {}. Pass --force to commit it too, or --no-commit",
                names.join(", ")
            )
        }
        CommitError::Other(error) => {
            Err(error.context("nothing was written, since it could not be committed (--no-commit only applies)"))
        }
    })?;
    let by = if policy.applies_hunks() {
        Decider::Policy
    } else if console::confirm(&format!(
        "{}\nApply{} these changes to {files}?",
        paths.join("\n"),
        if commits { " and commit" } else { "" }
    )) {
        Decider::User
    } else {
        let way = if policy.approval == Approval::Untrusted {
            "The untrusted mode ignores --yes; use a terminal"
        } else {
            "Pass --yes, or choose the hunks with --tui"
        };
        bail!(Stop(APPROVAL_REQUIRED, format!("approval required to change {files}; nothing was written. {way}")));
    };

    let message = checks::commit_message(subject.as_deref(), &writes);
    let (applied, events) = context.landing(by).apply(subject.as_deref().unwrap_or(&message), None, writes)?;
    console::report(events.iter().filter(|event| matches!(event, Event::Notice { .. })));
    let commit = plan.map(|plan| commit(context, plan, &message, applied.id)).transpose()?;
    finish(context, &format!("Applied to {files}. `galley undo` reverses it."), &paths, Some(applied.id), commit)
}

pub fn paths_of(writes: &[Write]) -> Vec<String> {
    writes.iter().map(|write| write.path.to_string()).collect()
}

/// Gives the commit's id.
pub fn commit(context: &Context, plan: CommitPlan, message: &str, apply: u64) -> Result<String> {
    let (id, events) = context
        .landing(Decider::User)
        .commit(plan, message, Some(apply), &mut |_| {})
        .context("the files are written, but not committed")?;
    console::report(&events);
    Ok(id)
}

pub fn finish(
    context: &Context,
    text: &str,
    files: &[String],
    apply: Option<u64>,
    commit: Option<String>,
) -> Result<u8> {
    if context.flags.json {
        console::print_json(
            &json!({"type": "result", "ok": true, "exit_code": 0, "files": files, "apply": apply, "commit": commit}),
        );
    } else {
        console::print(&format!("{text}\n"));
    }
    Ok(0)
}
