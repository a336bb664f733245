//! The commands that open the workbench: `galley`, `galley resume` and `galley review`.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Result, bail};

use super::{Context, Stop, WRONG_USAGE, console};
use crate::draft::{Draft, patch};
use crate::engine::{Review, Setup};
use crate::journal::SessionFile;
use crate::repo::Layer;
use crate::tools::count;
use crate::tui;

pub fn new_session(context: &Context) -> Result<u8> {
    require_terminal()?;
    context.confirm_folder()?;
    open(context.setup(true))
}

pub fn resume(context: &Context, id: Option<&str>) -> Result<u8> {
    let session = SessionFile::reopen(&context.project, id)?;
    require_terminal()?;
    open(Setup { session, ..context.setup(true) })
}

pub fn review(context: &Context, source: Option<&Path>) -> Result<u8> {
    let review = match source {
        None => Review { draft: Draft::of(patch::uncommitted(&context.project)?, true), ..Review::default() },
        Some(source) => {
            let (patch, nothing) = (super::apply::read_patch(source)?, Layer::new());
            let tree = context.project.view(&nothing);
            let draft = match patch.already_applied(tree) {
                Some(writes) => Draft::of(writes, true),
                None => Draft::of(patch.writes(tree)?, false),
            };
            Review { draft, subject: patch.subject().map(str::to_owned), undoes: None }
        }
    };
    open_review(context, review)
}

pub fn open_review(context: &Context, review: Review) -> Result<u8> {
    if review.draft.is_empty() {
        console::tell("There are no changes to review.");
        return Ok(0);
    }
    require_terminal()?;
    open(Setup { review, ..context.setup(true) })
}

fn open(setup: Setup) -> Result<u8> {
    let (state, code) = tui::run(setup, "")?;
    if !state.draft.is_empty() {
        console::tell(format!(
            "The draft of {} is kept. `galley resume` opens it again.",
            count(state.draft.changes().len(), "file", "files")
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
