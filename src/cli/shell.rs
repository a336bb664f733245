//! `galley shell`: the user's own shell on the newest draft.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{Context, FAILED, TIMED_OUT, console};
use crate::draft::{Draft, Dropped};
use crate::journal::{Recorder, SessionFile, newest_session, read_state};
use crate::patch;
use crate::repo::Hash;
use crate::stage::{Collected, Command, Exit, Purpose, Reach, Stage, StageOptions};
use crate::text::count;
use crate::workspace::{Changes, Options, Workspace, record_dropped};

pub fn run(context: &Context, words: &[String]) -> Result<u8> {
    context.warn_about_settings();
    let project = &context.project;
    let newest = newest_session(project);
    let state = newest.as_ref().map(|(_, journal)| read_state(journal, project)).transpose()?;
    let mut draft = state.map(|(state, _)| state.draft).unwrap_or_default();
    draft.follow(project);

    let shell = std::env::var("SHELL").ok().filter(|shell| !shell.is_empty()).unwrap_or_else(|| "sh".to_owned());
    let arguments = match words {
        [] => {
            console::tell(format!(
                "This shell sees your files with the draft of {} over them. `exit` leaves it.",
                count(draft.changes().len(), "file", "files")
            ));
            vec![shell]
        }
        [line] => vec![shell, "-c".to_owned(), line.clone()],
        _ => words.to_vec(),
    };
    // Ctrl+C is for the command. Galley has to outlive it, to collect what it changed.
    signal_hook::flag::register(libc::SIGINT, Arc::new(AtomicBool::new(false)))?;
    let options =
        StageOptions { settings: context.config.settings.clone(), folders: context.config.inputs.folders.clone() };
    let session = newest.as_ref().map_or_else(|| SessionFile::new(project).id().to_owned(), |(id, _)| id.clone());
    let mut stage = Stage::open_for(&session, project, Purpose::User, &options)?;
    stage.show(&draft.proposed())?;
    let timeout = options.settings.sandbox.timeout_secs.filter(|_| !words.is_empty()).map(Into::into);
    let command = Command {
        extras: Default::default(),
        arguments,
        folder: project.started_in.clone(),
        timeout,
        reach: Reach::Open,
        interactive: true,
    };
    let exit = stage.run(&command, &CancellationToken::new(), &mut |_| {});
    let collected = stage.collect()?;
    if collected.proposals.is_empty() {
        tell_dropped(&collected.dropped);
    } else {
        keep(context, newest.map(|(id, _)| id), collected)?;
    }
    Ok(match exit? {
        Exit::Code(code) => code as u8,
        stopped => {
            console::tell(format!("galley: {stopped}"));
            if matches!(stopped, Exit::TimedOut { .. }) { TIMED_OUT } else { FAILED }
        }
    })
}

fn tell_dropped(dropped: &[Dropped]) {
    for (_, sentence) in Dropped::describe(dropped) {
        console::tell(sentence);
    }
}

/// What the user changed by hand joins the draft. While a workbench has that session, it is saved as a patch.
fn keep(context: &Context, session: Option<String>, collected: Collected) -> Result<()> {
    let Collected { proposals, flags, dropped, withdrawn, .. } = collected;
    let project = &context.project;
    let files = count(proposals.len(), "file", "files");
    let Ok(session) = session.map_or_else(
        || Ok(SessionFile::new(project)),
        |id| SessionFile::reopen(project, &context.config.inputs.folders.data, Some(&id)),
    ) else {
        tell_dropped(&dropped);
        let diff = patch::print(&Draft::of(proposals.into_iter().map(|proposal| proposal.write).collect(), false));
        let path = project.data.join(format!("shell-{}.patch", Hash::of(&diff).short()));
        fs::write(&path, diff)?;
        console::tell(format!(
            "The draft is open in a workbench, so your changes to {files} are saved. To add them, type there: !git apply {}",
            path.display()
        ));
        return Ok(());
    };
    let recorder = Recorder::open(
        project,
        context.config.inputs.folders.data.clone(),
        session,
        Box::new(|record| console::report([&record.event])),
    );
    let workspace = Workspace::new(project.clone(), context.config.clone(), recorder.clone(), Options::default());
    // The shell saw the draft with the user's saves merged in, even a parked one.
    workspace.draft.restore(workspace.draft.snapshot())?;
    record_dropped(&recorder, dropped, &withdrawn);
    workspace.draft.propose(Changes::Command(proposals), &flags)?;
    recorder.sync()?;
    console::tell(format!("Your changes to {files} are in the draft. `galley resume` opens it."));
    Ok(())
}
