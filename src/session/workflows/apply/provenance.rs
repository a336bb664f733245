//! The records of where a change came from: the commit's trailers, a git note and an attestation.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{CommitOptions, GitAction};
use crate::apply::{CommitMessage, add_note, sign_off};
use crate::config::spelling;
use crate::journal::record_in;
use crate::protocol::{Attestation, Event, Level};
use crate::repo::Hash;
use crate::workspace::Workspace;

pub(super) fn add_trailers(
    workspace: &Workspace,
    messages: &mut [CommitMessage],
    patch: Hash,
    options: &CommitOptions,
) -> Result<()> {
    let mut trailers = Vec::new();
    if workspace.config.get().settings.provenance.footer && !options.omits_footer {
        trailers.push(attestation_trailer(workspace, patch));
    }
    if options.signs_off && (options.action == GitAction::Commit || options.saves_message) {
        trailers.push(sign_off(&workspace.project)?);
    }
    for message in messages {
        for trailer in &trailers {
            message.add_trailer(trailer);
        }
    }
    Ok(())
}

/// The files are written by now, so a failure is only a warning.
pub(super) fn record(workspace: &Workspace, patch: Hash, commit: Option<&str>, options: &CommitOptions) {
    let warn = |error: anyhow::Error| {
        workspace.recorder.notice(Level::Warning, format!("The change's provenance is not recorded: {error:#}"));
    };
    if workspace.config.get().settings.git.use_notes
        && let Some(commit) = commit
        && let Err(error) = add_note(&workspace.project, commit, &attestation_trailer(workspace, patch))
    {
        warn(error);
    }
    if !options.omits_attestation
        && let Err(error) = attest(workspace, patch)
    {
        warn(error);
    }
}

fn attestation_trailer(workspace: &Workspace, patch: Hash) -> String {
    format!("{}: {patch}", workspace.config.get().inputs.compat.trailer)
}

fn attest(workspace: &Workspace, patch: Hash) -> Result<()> {
    let project = &workspace.project;
    let config = workspace.config.get();
    workspace.approvals.announce_guards();
    let (sandbox, model) = workspace.recorder.read(|state| (state.guards.clone(), state.model.clone()));
    let mut versions = BTreeMap::from([("galley".to_owned(), env!("CARGO_PKG_VERSION").to_owned())]);
    if let Some(model) = model {
        versions.insert("model".to_owned(), model.name);
    }
    let attestation = Attestation {
        head: project.git.as_ref().and_then(|git| git.head()),
        patch,
        sbom: std::fs::read(project.own_path("sbom.cdx.json")).ok().map(Hash::of),
        versions,
        profile: spelling(config.settings.policy.profile),
        sandbox,
    };
    let name = format!("attestations/{}/attest.jsonl", jiff::Timestamp::now().strftime("%Y%m%d"));
    record_in(project, &name, &config.inputs.folders.data, Event::Attested { attestation: Box::new(attestation) })?;
    Ok(())
}
