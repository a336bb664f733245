//! `galley shell`: the user's own shell on the newest draft.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::progress;
use crate::cli::status::Status;
use crate::draft::{Draft, Dropped};
use crate::error::ErrorCode;
use crate::journal::{SessionFile, newest_session, read_state};
use crate::patch;
use crate::repo::Hash;
use crate::session::workflows::shell::add_to_draft;
use crate::stage::{Collected, Command, Confinement, Exit, Stage, StageRole};
use crate::text::count;

pub fn run(context: &Context, words: &[String]) -> Result<Output> {
    context.warn_about_settings();
    let project = context.project();
    let newest = newest_session(project);
    let mut draft = match &newest {
        Some((_, journal)) => read_state(journal, project)?.0.draft,
        None => Draft::default(),
    };
    draft.merge_saves(project);
    let session_id = newest.map(|(id, _)| id);

    let shell = std::env::var("SHELL").ok().filter(|shell| !shell.is_empty()).unwrap_or_else(|| "sh".to_owned());
    let arguments = match words {
        [] => {
            let files = count(draft.changes().len(), "file", "files");
            console::tell(format!("This shell sees your files with the draft of {files} over them. `exit` leaves it."));
            vec![shell]
        }
        [line] => vec![shell, "-c".to_owned(), line.clone()],
        _ => words.to_vec(),
    };
    // Ctrl+C is for the command. Galley has to outlive it, to collect what it changed.
    signal_hook::flag::register(libc::SIGINT, Arc::new(AtomicBool::new(false)))?;
    let options = context.stage_options();
    let owner = session_id.clone().unwrap_or_else(|| SessionFile::new(project).id().to_owned());
    let mut stage = Stage::open_for(&owner, project, StageRole::User, &options)?;
    stage.show(&draft.proposed())?;
    stage.show_git(draft.git_changes());
    let command = Command {
        extras: Default::default(),
        arguments,
        folder: project.started_in.clone(),
        timeout: options.settings.sandbox.timeout_secs.filter(|_| !words.is_empty()).map(Into::into),
        confinement: Confinement::Unconfined,
        interactive: true,
    };
    let exit = stage.run(&command, &CancellationToken::new(), &mut |_| {});
    let collected = stage.collect()?;
    if collected.proposals.is_empty() && collected.git.is_none() {
        tell_dropped(&collected.dropped);
    } else {
        keep_changes(context, session_id.as_deref(), collected)?;
    }
    Ok(match exit? {
        Exit::Code(code) => Output::silent(Status::passed_on(code as u8)),
        stopped @ Exit::TimedOut { .. } => {
            Output::silent(Status::of(ErrorCode::TimedOut)).with_problem(stopped.to_string())
        }
        stopped => Output::silent(Status::FAILED).with_problem(stopped.to_string()),
    })
}

fn tell_dropped(dropped: &[Dropped]) {
    for (_, sentence) in Dropped::describe(dropped) {
        console::tell(sentence);
    }
}

/// What the user changed by hand joins the session's draft. While a workbench has that session, it is saved as a patch.
fn keep_changes(context: &Context, session_id: Option<&str>, collected: Collected) -> Result<()> {
    let project = context.project();
    let files = count(collected.proposals.len(), "file", "files");
    let file = match session_id {
        Some(id) => SessionFile::reopen(project, context.user_data(), Some(id)),
        None => Ok(SessionFile::new(project)),
    };
    let Ok(file) = file else {
        tell_dropped(&collected.dropped);
        let writes = collected.proposals.into_iter().map(|proposal| proposal.write).collect();
        let diff = patch::print(&Draft::from_writes(writes));
        let path = project.data.join(format!("shell-{}.patch", Hash::of(&diff).short()));
        fs::write(&path, diff)?;
        console::tell(format!(
            "The draft is open in a workbench, so your changes to {files} are saved. \
             To add them, type there: !git apply {}",
            path.display()
        ));
        return Ok(());
    };
    add_to_draft(project, context.config(), file, Box::new(|record| progress::report(&record.event)), collected)?;
    console::tell(format!("Your changes to {files} are in the draft. `galley resume` opens it."));
    Ok(())
}
