//! `galley shell`: the user's own shell on the newest draft.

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
use crate::session::workflows::shell::{add_to_draft, hand_over, wake_workbench};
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
    let new_session = session_id.is_none().then(|| SessionFile::new(project));
    let owner = session_id.or(new_session.as_ref().map(|file| file.id().to_owned())).unwrap_or_default();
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
        keep_changes(context, new_session, &owner, collected)?;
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

/// What the user changed by hand joins the session's draft, whether or not a workbench has that session.
fn keep_changes(context: &Context, new_session: Option<SessionFile>, id: &str, collected: Collected) -> Result<()> {
    let project = context.project();
    let changed = match (collected.proposals.len(), &collected.git) {
        (0, _) => "git's history".to_owned(),
        (files, None) => count(files, "file", "files"),
        (files, Some(_)) => format!("{} and to git", count(files, "file", "files")),
    };
    hand_over(project, id, collected)?;
    match new_session.map_or_else(|| SessionFile::reopen(project, context.user_data(), Some(id)), Ok) {
        Ok(file) => {
            add_to_draft(project, context.config(), file, Box::new(|record| progress::report(&record.event)))?;
            console::tell(format!("Your changes to {changed} are in the draft. `galley resume` opens it."));
        }
        Err(_) => {
            wake_workbench(project);
            console::tell(format!("Your changes to {changed} go to the Galley that has the draft open."));
        }
    }
    Ok(())
}
