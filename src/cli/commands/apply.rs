//! `galley apply`: a patch is checked, applied whole or not at all, and committed.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::workbench;
use crate::apply::Series;
use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::progress::Detail;
use crate::draft::{Draft, Write};
use crate::patch::{MAX_PATCH_BYTES, Patch};
use crate::protocol::SessionKind;
use crate::repo::{Hash, Layer};
use crate::session::Start;
use crate::session::workflows::apply::{
    ApplyOptions, ApplyOutcome, Approved, Checks, CommitOptions, GitAction, Switch,
};
use crate::text::count;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// A patch file, or - for stdin
    patch: Option<PathBuf>,
    /// Only check that the patch applies
    #[arg(long, conflicts_with = "tui")]
    check: bool,
    #[command(flatten)]
    flags: ApplyFlags,
}

/// The flags that `apply` and `run` share.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct ApplyFlags {
    /// Write the files, and leave them uncommitted
    #[arg(long)]
    pub no_commit: bool,
    /// Commit your own uncommitted work in the same files too
    #[arg(long)]
    pub force: bool,
    /// Choose the hunks in the workbench
    #[arg(long, conflicts_with_all = ["no_precommit", "no_tests", "allow_test_failures", "no_attest_diff"])]
    pub tui: bool,
    /// Skip the pre-commit checks, if the profile may
    #[arg(long)]
    pub no_precommit: bool,
    /// Do not run the affected tests first
    #[arg(long)]
    pub no_tests: bool,
    /// Apply even if the affected tests fail
    #[arg(long)]
    pub allow_test_failures: bool,
    /// Write a signed record under attestations/, as is the default
    #[arg(long, overrides_with = "no_attest_diff")]
    pub attest_diff: bool,
    /// Write no such record
    #[arg(long)]
    pub no_attest_diff: bool,
}

impl ApplyFlags {
    /// `users_patch` is the hash of the patch, if the change is one that the user gave.
    pub fn options(&self, context: &Context, users_patch: Option<Hash>) -> ApplyOptions<'static> {
        let commits = !self.no_commit && context.project().git.is_some();
        ApplyOptions {
            approved: Approved::WholeDraft { confirm: console::person(), users_patch },
            checks: Some(Checks {
                precommit: if self.no_precommit { Switch::Off } else { Switch::Auto },
                tests: if self.no_tests { Switch::Off } else { Switch::Auto },
                allows_test_failures: self.allow_test_failures,
            }),
            commit: CommitOptions {
                action: if commits { GitAction::Commit } else { GitAction::Nothing },
                saves_message: commits,
                includes_uncommitted: self.force,
                omits_attestation: self.no_attest_diff && !self.attest_diff,
                ..CommitOptions::default()
            },
        }
    }
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<Output> {
    let source = arguments.patch.as_deref().unwrap_or(Path::new("-"));
    let bytes = console::read_input("patch", source, MAX_PATCH_BYTES)?;
    let patch = Patch::read(&bytes)?.given_in(&context.project().started_in);
    let no_changes = Layer::new();
    let tree = context.project().view(&no_changes);
    let writes = patch.writes(tree).map_err(|error| match patch.already_applied(tree) {
        Some(_) => error.context("the patch seems to be in your files already; `galley review PATCH` shows it"),
        None => error,
    })?;
    if arguments.check || writes.is_empty() {
        context.warn_about_settings();
        let text = format!("The patch applies, and changes {}.", count(writes.len(), "file", "files"));
        return Ok(nothing_applied(&text, &writes));
    }
    let review = Start {
        kind: SessionKind::Review,
        draft: Draft::from_writes(writes),
        subject: patch.subject().map(str::to_owned),
        series: Series::new(patch.mails(tree)?),
        ..Start::default()
    };
    if arguments.flags.tui {
        return workbench::open_review(context, Start { runs_checks: true, ..review });
    }
    let session = context.one_shot(review, Detail::Steps)?;
    Ok(applied(&session.apply(&arguments.flags.options(context, Some(Hash::of(bytes))))?))
}

pub fn applied(outcome: &ApplyOutcome) -> Output {
    let text = format!("Applied to {}. `galley undo` reverses it.", count(outcome.writes().len(), "file", "files"));
    describe(&text, outcome)
}

pub fn describe(text: &str, outcome: &ApplyOutcome) -> Output {
    let id = outcome.applied.as_ref().map(|applied| applied.id);
    Output::success(text, json!({"files": paths_of(outcome.writes()), "apply": id, "commit": outcome.commit}))
}

/// Has the same fields as the result of an apply. `writes` are those that one would make.
pub fn nothing_applied(text: &str, writes: &[Write]) -> Output {
    Output::success(text, json!({"files": paths_of(writes), "apply": null, "commit": null}))
}

/// In alphabetical order.
pub fn paths_of(writes: &[Write]) -> Vec<String> {
    let mut paths: Vec<String> = writes.iter().map(|write| write.path.to_string()).collect();
    paths.sort();
    paths
}
