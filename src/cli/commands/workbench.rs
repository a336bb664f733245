//! The commands that open the workbench: `galley`, `galley resume` and `galley review`.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Result, bail};

use crate::apply::Series;
use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::status::{Status, wrong_usage};
use crate::draft::Draft;
use crate::journal::{SessionFile, own_session};
use crate::patch::{self, MAX_PATCH_BYTES, Patch};
use crate::protocol::SessionKind;
use crate::repo::Layer;
use crate::session::workflows::import::import;
use crate::session::{Setup, Start};
use crate::tui;

pub fn new_session(context: &Context) -> Result<Output> {
    require_terminal()?;
    context.confirm_folder()?;
    open(context, context.workbench_setup(context.new_session_file()?))
}

/// `wanted` is a journal's path, or the start of a session's id.
pub fn resume(context: &Context, wanted: Option<&Path>) -> Result<Output> {
    let project = context.project();
    let user_data = context.user_data();
    let id = match wanted.or(context.flags().journal.as_deref()) {
        Some(journal) if journal.exists() => Some(match own_session(project, user_data, journal)? {
            Some(id) => id,
            None => import(project, context.config(), journal)?,
        }),
        id => id.map(|id| id.to_string_lossy().into_owned()),
    };
    let session = SessionFile::reopen(project, user_data, id.as_deref())?;
    require_terminal()?;
    open(context, context.workbench_setup(session))
}

pub fn review(context: &Context, source: Option<&Path>) -> Result<Output> {
    let review = match source {
        None => {
            let draft = Draft::from_writes_in_tree(patch::uncommitted(context.project())?);
            Start { kind: SessionKind::Review, draft, ..Start::default() }
        }
        Some(source) => {
            let patch = read_patch(context, source)?;
            let no_changes = Layer::new();
            let tree = context.project().view(&no_changes);
            let (draft, series) = match patch.already_applied(tree) {
                Some(writes) => (Draft::from_writes_in_tree(writes), Series::default()),
                None => (Draft::from_writes(patch.writes(tree)?), Series::new(patch.mails(tree)?)),
            };
            let subject = patch.subject().map(str::to_owned);
            Start { kind: SessionKind::Review, draft, series, subject, ..Start::default() }
        }
    };
    open_review(context, review)
}

pub fn read_patch(context: &Context, source: &Path) -> Result<Patch> {
    let bytes = console::read_input("patch", source, MAX_PATCH_BYTES)?;
    Ok(Patch::read(&bytes)?.given_in(&context.project().started_in))
}

pub fn open_review(context: &Context, start: Start) -> Result<Output> {
    let makes_its_draft = matches!(start.kind, SessionKind::Goal { .. } | SessionKind::Recipe { .. });
    if start.draft.is_empty() && !makes_its_draft {
        return Ok(Output::silent(Status::SUCCESS).with_remark("There are no changes to review."));
    }
    require_terminal()?;
    open(context, Setup { start, ..context.workbench_setup(context.new_session_file()?) })
}

fn open(context: &Context, setup: Setup) -> Result<Output> {
    let (state, code) = tui::run(setup, "")?;
    if state.unsaved {
        bail!("the end of this session could not be saved; free some space. `galley resume` opens what was");
    }
    let output = Output::silent(Status::passed_on(code));
    if state.draft.is_empty() {
        return Ok(output);
    }
    let contents = state.draft.contents();
    let resume = context.resume_command(&state.session);
    Ok(output.with_remark(format!("The draft of {contents} is kept. `{resume}` opens it again.")))
}

/// Keys come from the terminal even when a patch came through stdin, so only stdout has to be one.
pub fn require_terminal() -> Result<()> {
    if !io::stdout().is_terminal() || std::env::var_os("TERM").is_some_and(|kind| kind == "dumb") {
        bail!(wrong_usage(
            "the workbench needs a terminal. Without one, use `galley exec \"REQUEST\"` or `galley apply PATCH`"
        ));
    }
    Ok(())
}
