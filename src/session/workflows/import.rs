//! Makes a session of a journal from elsewhere. Only its conversation, its proposed lines and its commits come across:
//! no decision, permission, test result or waiting message.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

use super::import_history;
use crate::config::Config;
use crate::draft::{Draft, DraftDelta, Proposal, Write};
use crate::journal::{Reader, Recorder, SessionFile, Signatures, State, path_of, verify};
use crate::protocol::{CallResult, Event, Level, Record};
use crate::repo::{Project, Version};
use crate::workspace::{Changes, Options, Workspace};

const MAX_WARNINGS: usize = 20;

/// Returns the session's id. The same journal gives the same session again, with whatever has been done in it.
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
    if let Some(fault) = verify(journal, &[], Signatures::Optional, |_, _| None)?.fault {
        problems.push(format!("That journal is not as it was written: line {} {}.", fault.line, fault.what));
    }

    // The session is listed only once it is whole.
    let session = SessionFile::unlisted(project, &id);
    let unlisted_path = session.path().to_owned();
    let name = journal.file_name().unwrap_or_default().to_string_lossy();
    let recorder = Recorder::open(project, config.inputs.folders.data.clone(), session, Box::new(drop));
    recorder.emit(Event::Imported { source: name.to_string(), hash });
    if let Some(reason) = copy_conversation(journal, project, &recorder, &mut reader)? {
        problems.push(format!("The journal leaves out that task's git history, since {reason}."));
    }
    let writes = load_changes(&theirs, &mut reader, &mut problems);
    let workspace = Workspace::new(project.clone(), config.clone(), recorder.clone(), Options::default());
    propose(&workspace, writes, &mut problems);
    import_history::take_in(&workspace, &theirs.draft, &mut problems);

    let outcome = if workspace.draft.snapshot().is_empty() {
        // This clears the state's `imported` mark, which would keep auto modes from applying later work.
        recorder.emit(Event::DraftChanged { delta: DraftDelta::default() });
        "It proposes nothing that your files do not have."
    } else {
        "Its changes are merged with your files and wait in Diff."
    };
    recorder.notice(Level::Info, format!("Opened {name}. {outcome} Nothing in it is run, allowed or accepted here."));
    for problem in problems.into_iter().take(MAX_WARNINGS) {
        recorder.notice(Level::Warning, problem);
    }
    recorder.sync().context("cannot save the session")?;
    fs::rename(&unlisted_path, path_of(project, &id)).context("cannot save the session")?;
    Ok(id)
}

/// The journal's changes whose contents can be read.
fn load_changes(theirs: &State, reader: &mut Reader, problems: &mut Vec<String>) -> Vec<Write> {
    // A run that applied its own changes has no draft left, but they are still new to this clone.
    let writes = if theirs.draft.is_empty() { theirs.last_writes.to_vec() } else { theirs.draft.proposed_changes() };
    let mut loaded = Vec::new();
    for write in writes {
        let read = write.old.iter().chain(&write.new).try_for_each(|version| reader.load(&version.content));
        match read {
            Ok(()) => loaded.push(write),
            Err(cause) => problems.push(format!("The change to {} is lost: {cause:#}.", write.path)),
        }
    }
    loaded
}

fn propose(workspace: &Workspace, writes: Vec<Write>, problems: &mut Vec<String>) {
    workspace.draft.check_branch();
    let scrubber = workspace.secrets.scrubber();
    for write in writes {
        let path = write.path.clone();
        if write.old.is_none() && write.new.is_none() {
            problems.push(format!("The journal leaves out the change to {path}: it is ignored, hidden or secret."));
            continue;
        }
        let proposal = Proposal { write: scrubber.restore(write), raced: false };
        if let Err(cause) = workspace.draft.propose(Changes::Imported(vec![proposal]), &[]) {
            problems.push(format!("The change to {path} is left out: {cause:#}."));
        }
    }
    if let Some(placeholder) = scrubber.placeholder() {
        problems.extend(placeholder_warnings(&workspace.draft.snapshot(), placeholder));
    }
}

/// One warning for each file to which the journal adds the placeholder of a secret.
fn placeholder_warnings(draft: &Draft, placeholder: &str) -> Vec<String> {
    let count = |version: &Option<Version>| {
        version.as_ref().map_or(0, |version| version.bytes().find_iter(placeholder).count())
    };
    let changes = draft.changes().filter(|change| count(&change.proposed) > count(&change.base));
    let warning = |path| format!("{path} has {placeholder} where the journal leaves out a secret. Edit that hunk.");
    changes.map(|change| warning(&change.path)).collect()
}

/// `whole` has read the journal to its end, and so knows where its images are.
/// Returns why the journal lacks the task's last git history, if it does.
fn copy_conversation(
    journal: &Path,
    project: &Project,
    recorder: &Recorder,
    whole: &mut Reader,
) -> Result<Option<String>> {
    let mut history_withheld = None;
    let mut new_call_numbers = BTreeMap::new();
    let mut reader = Reader::open(journal, project)?;
    reader.read_while(|_, records| {
        for record in records {
            if let Event::DraftChanged { delta: delta @ DraftDelta { git: Some(_), .. } } = &record.event {
                history_withheld.clone_from(&delta.history_withheld);
            }
            let Some(event) = conversation_event(record, &mut new_call_numbers) else { continue };
            for blob in event.blobs() {
                if let Err(error) = whole.load(blob) {
                    tracing::warn!("an image of the imported journal is lost: {error:#}");
                }
            }
            let seq = recorder.import(record, event);
            if matches!(record.event, Event::CallStarted { .. }) {
                new_call_numbers.insert(record.seq, seq);
            }
        }
        true
    })?;
    ensure!(
        reader.last_hash() == whole.last_hash(),
        "{} is still being written; follow it with `galley watch`, or try again",
        journal.display()
    );
    Ok(history_withheld)
}

/// What the new session records for `record`; `None` if it is no part of the conversation.
fn conversation_event(record: &Record, new_call_numbers: &mut BTreeMap<u64, u64>) -> Option<Event> {
    match &record.event {
        Event::CallFinished { call, id, result } => Some(Event::CallFinished {
            call: new_call_numbers.remove(call).unwrap_or_default(),
            id: id.clone(),
            // The hash of a longer output would name whatever this machine stores under it.
            result: CallResult { output: None, ..result.clone() },
        }),
        Event::Message { .. }
        | Event::CallStarted { .. }
        | Event::PlanSet { .. }
        | Event::Compacted { .. }
        | Event::Titled { .. }
        | Event::Rewound { .. } => Some(record.event.clone()),
        Event::TurnEnded { outcome } => {
            Some(Event::notice(Level::Info, format!("There, the turn ended: {}", outcome.problem()?)))
        }
        _ => None,
    }
}
