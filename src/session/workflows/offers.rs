//! When each offer is made, and what a yes to it does.

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

use super::apply::ApplyOutcome;
use super::modes;
use crate::config::Config;
use crate::draft::{Obstacle, Write, advice_for_agent, short_id};
use crate::error::Failure;
use crate::extensions::mcp::Servers;
use crate::journal::Item;
use crate::process::HostCommand;
use crate::protocol::{Event, Level};
use crate::repo::RelPath;
use crate::session::current_model::CurrentModel;
use crate::session::discard::Discard;
use crate::session::offers::{Offer, Offers};
use crate::workspace::{Output, Questions, Workspace};

/// The end of an install's output is kept.
const MAX_INSTALL_OUTPUT: usize = 1 << 20;

pub fn offer_trust(workspace: &Workspace, offers: &Offers) -> Result<()> {
    // Read again, since the project's files may have changed.
    let config = Config::load(workspace.config.get().inputs.clone())?;
    ensure!(
        !config.trust.is_granted(),
        Failure::not_now("Nothing in this project's settings is waiting for your trust.")
    );
    offers.post(&workspace.questions, Offer::Trust(Box::new(config)));
    Ok(())
}

/// Records trust in the settings that the user was shown, and puts the project's settings in force.
pub fn trust(workspace: &Workspace, servers: &Servers, model: &CurrentModel, shown: &Config) -> Result<()> {
    workspace.project.prepare_data().and_then(|()| shown.trust.grant()).context("cannot record your trust")?;
    let trusted = Config::load(shown.inputs.clone())?;
    let backend_before = serde_json::to_value(&workspace.config.get().settings.backend)?;
    let changes_model = serde_json::to_value(&trusted.settings.backend)? != backend_before;
    servers.start(&trusted);
    workspace.set_config(trusted);
    modes::follow_settings(workspace);
    if changes_model {
        model.forget();
    }
    workspace.recorder.notice(Level::Info, "The project's settings are in force.");
    Ok(())
}

/// Offers to move a parked draft to the current branch, or withdraws that offer.
pub fn update_move_offer(workspace: &Workspace, offers: &Offers) {
    match workspace.recorder.read(|state| state.parked.clone().zip(state.branch.clone())) {
        Some((from, to)) => offers.post(&workspace.questions, Offer::MoveDraft { from, to }),
        None => offers.withdraw_move(&workspace.questions),
    }
}

pub fn move_draft(workspace: &Workspace) -> Result<()> {
    workspace.recorder.emit_from(|state| Some(Event::BranchSeen { branch: state.branch.clone()?, parked: None }));
    workspace.draft.merge_saves()
}

/// Tells the user and the agent, once, that the user's repository has moved under the task's history, and offers a
/// rebase. Withdraws that offer when it is no longer needed.
pub fn update_rebase_offer(workspace: &Workspace, offers: &Offers) {
    let recorder = &workspace.recorder;
    let read_stale = || {
        let history = recorder.read(|state| state.draft.history().clone());
        history.next_obstacles().filter(|obstacle| obstacle.is_stale()).cloned().collect()
    };
    // A commit on the current branch makes both that branch and HEAD stale, so the first speaks for all.
    let newly_stale = offers.follow_stale_refs(&workspace.questions, read_stale);
    let Some(stale) = newly_stale.first() else { return };
    let place = match stale {
        Obstacle::Stale { commit: Some(commit), .. } => format!(", and is now at {}", short_id(commit)),
        Obstacle::Stale { commit: None, .. } => ", and is now gone".to_owned(),
        _ => String::new(),
    };
    let text = format!("The task's history cannot land: {stale}{place}.");
    // A resumed session has said this already.
    recorder.emit_from(|state| {
        let is_said = state.entries.iter().any(|entry| matches!(&entry.item, Item::Notice(_, said) if *said == text));
        (!is_said).then(|| Event::notice(Level::Warning, &text))
    });
    workspace.inbox.tell_once(&format!("{text} Rebase only if the user asks you to."));
}

/// The message that a yes to a rebase sends.
pub fn rebase_request(workspace: &Workspace, stale: &Obstacle) -> Result<String> {
    let is_stale = workspace.recorder.read(|state| state.draft.history().obstacles.contains(stale));
    ensure!(is_stale, Failure::not_now("That rebase is no longer needed."));
    Ok(format!("Rebase your work. {}", advice_for_agent(stale)))
}

pub fn offer_discard(workspace: &Workspace, offers: &Offers) -> Result<()> {
    offers.post(&workspace.questions, Offer::DiscardHistory(Box::new(Discard::plan(workspace)?)));
    Ok(())
}

/// What the agent installed is only on its stage, so a changed manifest leaves the user's packages out of date.
pub fn offer_install(workspace: &Workspace, offers: &Offers, applied: &[Write]) {
    let paths: Vec<RelPath> = applied.iter().map(|write| write.path.clone()).collect();
    if let Some(line) = crate::stage::install_command(&paths, &workspace.project) {
        offers.post(&workspace.questions, Offer::Install(line));
    }
}

/// Runs `line` unconfined in the user's tree. Its outcome is an entry of Logs.
pub fn install(workspace: &Workspace, line: &str, cancel: &CancellationToken) {
    workspace.calls.record("install", line, |_| {
        let command = HostCommand::shell(line).named("the install").current_dir(&workspace.project.root);
        let finished = command.merge_output().stderr_limit(MAX_INSTALL_OUTPUT).cancel_on(cancel).run()?;
        Ok(Output { ok: finished.status.success(), ..Output::new("", String::from_utf8_lossy(&finished.stderr)) })
    });
}

/// An undo changes only the files back. If the apply was committed, the revert can be committed too.
pub fn offer_revert_commit(questions: &Questions, offers: &Offers, outcome: ApplyOutcome) {
    if let Some((undone, undo)) = outcome.undone.zip(outcome.applied)
        && undone.commit.is_some()
    {
        offers.post(questions, Offer::CommitRevert { undone: Box::new(undone), undo: Box::new(undo) });
    }
}
