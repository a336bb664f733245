//! The commands that open the workbench: `galley`, `galley resume` and `galley review`.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Result, bail};

use super::{Context, Stop, WRONG_USAGE, console};
use crate::draft::Draft;
use crate::journal::{SessionFile, own_session};
use crate::repo::Layer;
use crate::session::{self, Review, Series, Setup};
use crate::text::count;
use crate::{patch, tui};

pub fn new_session(context: &Context) -> Result<u8> {
    require_terminal()?;
    context.confirm_folder()?;
    open(context, context.setup(true)?)
}

/// `wanted` is a journal's path, or the start of a session's id.
pub fn resume(context: &Context, wanted: Option<&Path>) -> Result<u8> {
    let project = &context.project;
    let user_data = &context.config.inputs.folders.data;
    let id = match wanted.or(context.flags.journal.as_deref()) {
        Some(journal) if journal.exists() => Some(match own_session(project, user_data, journal)? {
            Some(id) => id,
            None => session::import(project, &context.config, journal)?,
        }),
        id => id.map(|id| id.to_string_lossy().into_owned()),
    };
    let session = SessionFile::reopen(project, user_data, id.as_deref())?;
    require_terminal()?;
    open(context, context.setup_with(session, true))
}

pub fn review(context: &Context, source: Option<&Path>) -> Result<u8> {
    let review = match source {
        None => Review { draft: Draft::of(patch::uncommitted(&context.project)?, true), ..Review::default() },
        Some(source) => {
            let patch = super::apply::read_patch(context, source)?;
            let nothing = Layer::new();
            let tree = context.project.view(&nothing);
            let (draft, series) = match patch.already_applied(tree) {
                Some(writes) => (Draft::of(writes, true), Series::default()),
                None => (Draft::of(patch.writes(tree)?, false), Series::new(patch.mails(tree)?)),
            };
            Review { draft, series, subject: patch.subject().map(str::to_owned), ..Review::default() }
        }
    };
    open_review(context, review)
}

pub fn open_review(context: &Context, review: Review) -> Result<u8> {
    if review.draft.is_empty() && review.goal.is_none() && review.recipe.is_none() {
        console::tell("There are no changes to review.");
        return Ok(0);
    }
    require_terminal()?;
    open(context, Setup { review, ..context.setup(true)? })
}

fn open(context: &Context, setup: Setup) -> Result<u8> {
    let (state, code) = tui::run(setup, "")?;
    if state.unsaved {
        bail!("the end of this session could not be saved; free some space. `galley resume` opens what was");
    } else if !state.draft.is_empty() {
        let files = count(state.draft.changes().len(), "file", "files");
        console::tell(format!(
            "The draft of {files} is kept. `{}` opens it again.",
            context.resume_command(&state.session)
        ));
    }
    Ok(code)
}

/// Keys come from the terminal even when a patch came through stdin, so only stdout has to be one.
pub fn require_terminal() -> Result<()> {
    if !io::stdout().is_terminal() || std::env::var_os("TERM").is_some_and(|kind| kind == "dumb") {
        bail!(Stop(
            WRONG_USAGE,
            "the workbench needs a terminal. Without one, use `galley exec \"REQUEST\"` or `galley apply PATCH`"
                .to_owned()
        ));
    }
    Ok(())
}
