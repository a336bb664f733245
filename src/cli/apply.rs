//! `galley apply`: a patch is checked, applied whole or not at all, and committed.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::errand::{Shows, person};
use super::{Context, console, workbench};
use crate::draft::{Draft, Write};
use crate::patch::{MAX_PATCH_BYTES, Patch};
use crate::repo::{Hash, Layer};
use crate::session::{Delivered, Delivery, Review, Series, Switch};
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
    how: How,
}

/// The flags that `apply` and `run` share.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct How {
    /// Write the files, and leave them uncommitted
    #[arg(long)]
    no_commit: bool,
    /// Commit your own uncommitted work in the same files too
    #[arg(long)]
    force: bool,
    /// Choose the hunks in the workbench
    #[arg(long, conflicts_with_all = ["no_precommit", "no_tests", "allow_test_failures", "no_attest_diff"])]
    pub tui: bool,
    /// Skip the pre-commit checks, if the profile may
    #[arg(long)]
    no_precommit: bool,
    /// Do not run the affected tests first
    #[arg(long)]
    no_tests: bool,
    /// Apply even if the affected tests fail
    #[arg(long)]
    allow_test_failures: bool,
    /// Write a signed record under attestations/, as is the default
    #[arg(long, overrides_with = "no_attest_diff")]
    attest_diff: bool,
    /// Write no such record
    #[arg(long)]
    no_attest_diff: bool,
}

impl How {
    pub fn delivery(&self, context: &Context) -> Delivery {
        let unless = |is_off| if is_off { Switch::Off } else { Switch::Auto };
        Delivery {
            precommit: unless(self.no_precommit),
            tests: unless(self.no_tests),
            allows_test_failures: self.allow_test_failures,
            commit: if self.no_commit || context.project.git.is_none() { Switch::Off } else { Switch::On },
            force: self.force,
            omits_attestation: self.no_attest_diff && !self.attest_diff,
            ..Delivery::default()
        }
    }
}

pub fn read_patch(context: &Context, source: &Path) -> Result<Patch> {
    Ok(Patch::read(&console::read_input("patch", source, MAX_PATCH_BYTES)?)?.given_in(&context.project.started_in))
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<u8> {
    let bytes = console::read_input("patch", arguments.patch.as_deref().unwrap_or(Path::new("-")), MAX_PATCH_BYTES)?;
    let patch = Patch::read(&bytes)?.given_in(&context.project.started_in);
    let nothing = Layer::new();
    let tree = context.project.view(&nothing);
    let writes = patch.writes(tree).map_err(|error| match patch.already_applied(tree) {
        Some(_) => error.context("the patch seems to be in your files already; `galley review PATCH` shows it"),
        None => error,
    })?;
    if arguments.check || writes.is_empty() {
        context.warn_about_settings();
        let text = format!("The patch applies, and changes {}.", count(writes.len(), "file", "files"));
        return finish(context, &text, &paths_of(&writes), None, None);
    }
    let review = Review {
        draft: Draft::of(writes, false),
        subject: patch.subject().map(str::to_owned),
        series: Series::new(patch.mails(tree)?),
        ..Review::default()
    };
    if arguments.how.tui {
        return workbench::open_review(context, Review { runs_checks: true, ..review });
    }
    let errand = context.errand(review, Shows::Steps)?;
    let how = Delivery { users_patch: Some(Hash::of(bytes)), ..arguments.how.delivery(context) };
    report(context, errand.session.deliver(&how, person(), &errand.cancel)?)
}

pub fn report(context: &Context, delivered: Delivered) -> Result<u8> {
    let text = format!("Applied to {}. `galley undo` reverses it.", count(delivered.files.len(), "file", "files"));
    let files: Vec<String> = delivered.files.iter().map(ToString::to_string).collect();
    finish(context, &text, &files, delivered.apply, delivered.commit)
}

pub fn paths_of(writes: &[Write]) -> Vec<String> {
    writes.iter().map(|write| write.path.to_string()).collect()
}

pub fn finish(
    context: &Context,
    text: &str,
    files: &[String],
    apply: Option<u64>,
    commit: Option<String>,
) -> Result<u8> {
    console::finish(context.flags.json, text, json!({"files": files, "apply": apply, "commit": commit}))
}
