//! Takes what the user changed in `galley shell` into a session's draft.

use anyhow::Result;

use crate::config::Config;
use crate::journal::{Recorder, SessionFile, Sink};
use crate::repo::Project;
use crate::stage::Collected;
use crate::workspace::{Changes, Options, Workspace, record_dropped};

/// The session is opened only for this, so nothing else is added to its journal.
pub fn add_to_draft(
    project: &Project,
    config: &Config,
    session: SessionFile,
    sink: Sink,
    collected: Collected,
) -> Result<()> {
    let recorder = Recorder::open(project, config.inputs.folders.data.clone(), session, sink);
    let workspace = Workspace::new(project.clone(), config.clone(), recorder, Options::default());
    // The shell saw the draft with the user's saves merged in, even a parked one.
    workspace.draft.restore(workspace.draft.snapshot())?;
    record_dropped(&workspace.recorder, collected.dropped, &collected.withdrawn);
    workspace.draft.propose(Changes::of_command(collected.proposals, collected.git), &collected.flags)?;
    workspace.recorder.sync()
}
