//! Makes a session of a journal from elsewhere. Only its history and its proposed lines come across: no decision,
//! permission, test result or waiting message.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

use crate::config::Config;
use crate::draft::{DraftDelta, Proposal};
use crate::journal::{Reader, Recorder, SessionFile, path_of, verify};
use crate::protocol::{Event, Level, Record};
use crate::repo::{Hash, Project, Version};
use crate::workspace::{Changes, Options, Workspace};

/// Gives the session's id. The same journal gives the same session again, with whatever has been done in it.
pub fn import(project: &Project, config: &Config, journal: &Path) -> Result<String> {
    let mut reader = Reader::open(journal, project)?;
    reader.read_while(|_, _| true)?;
    reader.require_events()?;
    let (theirs, mut problems) = reader.state();
    ensure!(
        !theirs.session.is_empty() || !theirs.draft.is_empty(),
        "{0} holds no session to resume; `galley watch {0}` shows what it has",
        journal.display()
    );
    let hash = reader.last_hash();
    let id = format!("from-{}", hash.short());
    if path_of(project, &id).exists() {
        return Ok(id);
    }
    let fault = verify(journal, &[], crate::journal::Signatures::Optional, |_, _| None)?.fault;
    problems.extend(
        fault.map(|fault| format!("That journal is not as it was written: line {} {}.", fault.line, fault.what)),
    );

    let session = SessionFile::unlisted(project, &id);
    let partial = session.path().to_owned();
    let name = journal.file_name().unwrap_or_default().to_string_lossy();
    let recorder = Recorder::open(project, config.inputs.folders.data.clone(), session, Box::new(drop));
    recorder.emit(Event::Imported { source: name.to_string(), hash });
    copy_history(journal, project, &recorder, &mut reader, hash)?;

    // A run that applied its own changes has no draft left, but they are still new to this clone.
    let mut writes =
        if theirs.draft.is_empty() { theirs.last_writes.to_vec() } else { theirs.draft.proposed_changes() };
    writes.retain(|write| {
        let loaded = write.old.iter().chain(&write.new).try_for_each(|version| reader.load(&version.content));
        loaded.map_err(|cause| problems.push(format!("The change to {} is lost: {cause:#}.", write.path))).is_ok()
    });
    let workspace = Workspace::new(project.clone(), config.clone(), recorder.clone(), Options::default());
    workspace.draft.check_branch();
    let scrubber = workspace.secrets.scrubber();
    for write in writes {
        let path = write.path.clone();
        if write.old.is_none() && write.new.is_none() {
            problems.push(format!("The journal leaves out the change to {path}: it is ignored, hidden or secret."));
            continue;
        }
        let write = scrubber.restore(write);
        if let Err(cause) = workspace.draft.propose(Changes::Imported(vec![Proposal { write, raced: false }]), &[]) {
            problems.push(format!("The change to {path} is left out: {cause:#}."));
        }
    }
    if let Some(placeholder) = scrubber.placeholder() {
        problems.extend(placeholder_warnings(&workspace, placeholder));
    }
    let outcome = if workspace.draft.snapshot().is_empty() {
        recorder.emit(Event::DraftChanged { delta: DraftDelta::default() });
        "It proposes nothing that your files do not have."
    } else {
        "Its changes are merged with your files and wait in Diff."
    };
    recorder.notice(Level::Info, format!("Opened {name}. {outcome} Nothing in it is run, allowed or accepted here."));
    problems.into_iter().take(20).for_each(|problem| recorder.notice(Level::Warning, problem));
    recorder
        .sync()
        .and_then(|()| Ok(fs::rename(&partial, path_of(project, &id))?))
        .context("cannot save the session")?;
    Ok(id)
}

/// A warning for each file in which the journal has a placeholder for a secret.
fn placeholder_warnings(workspace: &Workspace, placeholder: &str) -> Vec<String> {
    let count = |version: &Option<Version>| {
        version.as_ref().map_or(0, |version| version.bytes().find_iter(placeholder).count())
    };
    let draft = workspace.draft.snapshot();
    let changes = draft.changes().filter(|change| count(&change.proposed) > count(&change.base));
    changes
        .map(|change| {
            format!("{} has {placeholder} where the journal leaves out a secret. Edit that hunk.", change.path)
        })
        .collect()
}

/// `contents` has read the journal up to the line with hash `last`, and so knows where its images are.
fn copy_history(
    journal: &Path,
    project: &Project,
    recorder: &Recorder,
    contents: &mut Reader,
    last: Hash,
) -> Result<()> {
    let mut renumbered = BTreeMap::new();
    let mut copy = |record: &Record| {
        let event = match &record.event {
            Event::CallFinished { call, id, result } => Event::CallFinished {
                call: renumbered.remove(call).unwrap_or_default(),
                id: id.clone(),
                // The hash of a longer output would name whatever this machine has under it.
                result: crate::protocol::CallResult { output: None, ..result.clone() },
            },
            event @ (Event::Message { .. }
            | Event::CallStarted { .. }
            | Event::PlanSet { .. }
            | Event::Compacted { .. }
            | Event::Titled { .. }
            | Event::Rewound { .. }) => event.clone(),
            Event::TurnEnded { outcome } => match outcome.problem() {
                Some(problem) => Event::notice(Level::Info, format!("There, the turn ended: {problem}")),
                None => return,
            },
            _ => return,
        };
        event.blobs().into_iter().for_each(|blob| drop(contents.load(blob)));
        let seq = recorder.import(record, event);
        if matches!(record.event, Event::CallStarted { .. }) {
            renumbered.insert(record.seq, seq);
        }
    };
    let mut reader = Reader::open(journal, project)?;
    reader.read_while(|_, records| {
        records.iter().for_each(&mut copy);
        true
    })?;
    ensure!(
        reader.last_hash() == last,
        "{} is still being written; follow it with `galley watch`, or try again",
        journal.display()
    );
    Ok(())
}
