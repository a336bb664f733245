//! `galley recipe list` and `galley recipe run`, with their other spellings.

use std::io::{self, IsTerminal};

use anyhow::{Result, anyhow};
use serde_json::json;

use super::{apply, workbench};
use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::progress::Detail;
use crate::cli::status::Status;
use crate::error::ErrorCode;
use crate::extensions::recipes::{Recipe, Recipes};
use crate::patch;
use crate::protocol::SessionKind;
use crate::session::Start;
use crate::session::workflows::apply::{ApplyOptions, Approved, Checks, CommitOptions, Switch};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List the recipes as JSON
    List,
    /// Run one on the stage, and apply what it changes
    Run {
        id: String,
        /// Print the changes as a diff, and write nothing
        #[arg(long)]
        dry_run: bool,
    },
}

/// The same, as flags of `galley` itself.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Flags {
    /// The same as `galley recipe list`
    #[arg(long, conflicts_with = "run_recipe")]
    list_recipes: bool,
    /// The same as `galley recipe run ID`; on a terminal, a dry run opens its diff
    #[arg(long, value_name = "ID")]
    run_recipe: Option<String>,
    /// With --run-recipe: write nothing
    #[arg(long, requires = "run_recipe")]
    dry_run: bool,
}

impl Flags {
    pub fn command(self) -> Option<Command> {
        match self.run_recipe {
            Some(id) => Some(Command::Run { id, dry_run: self.dry_run }),
            None => self.list_recipes.then_some(Command::List),
        }
    }
}

/// As `run`, but on a terminal a dry run opens in the workbench.
pub fn run_from_flags(context: &Context, command: Command) -> Result<Output> {
    match command {
        Command::Run { id, dry_run: true } if io::stdout().is_terminal() && !context.is_headless() => {
            workbench::open_review(context, Start { kind: SessionKind::Recipe { id }, ..Start::default() })
        }
        command => run(context, command),
    }
}

pub fn run(context: &Context, command: Command) -> Result<Output> {
    let Command::Run { id, dry_run } = command else { return Ok(list(context)) };
    let session = context.one_shot(Start::default(), Detail::Output)?;
    let files = match session.run_recipe(&id).and_then(|files| session.ensure_only_edits().map(|()| files)) {
        Ok(files) => files,
        Err(error) => return Ok(failure("run_failed", &error)),
    };
    if dry_run && files.is_empty() {
        return Ok(failure("no_patch", &anyhow!("{id} changes nothing")));
    } else if dry_run {
        return Ok(Output::diff(patch::print(&session.draft()), json!({"recipe": id, "files": files})));
    } else if files.is_empty() {
        return Ok(apply::nothing_applied(&format!("{id} ran, and changed nothing."), &[]));
    }
    let applied = session.apply(&ApplyOptions {
        approved: Approved::WholeDraft { confirm: console::person(), users_patch: None },
        // A recipe may leave work for a person, such as installing a package, before the tests can pass.
        checks: Some(Checks { tests: Switch::Off, ..Checks::default() }),
        commit: CommitOptions::default(),
    });
    context.keep_unapplied_draft(&session);
    Ok(match applied {
        Ok(outcome) => apply::applied(&outcome),
        Err(error) => failure("run_failed", &error),
    })
}

/// A broken file fails the command, and hides no other recipe.
fn list(context: &Context) -> Output {
    let recipes = Recipes::find(context.config());
    let problems = recipes.problems();
    let entry = |recipe: &Recipe| json!({"id": recipe.id, "name": recipe.name, "description": recipe.description});
    let output = Output::json(json!({"recipes": recipes.all().iter().map(entry).collect::<Vec<_>>()}));
    if problems.is_empty() {
        return output;
    }
    output.followed_by(failure("list_failed", &anyhow!("{}", problems.join("\n"))))
}

/// The recipe commands report a failure as JSON on stderr.
fn failure(reason: &str, error: &anyhow::Error) -> Output {
    let report =
        json!({"error": {"recipe_integration_failed": true, "reason": reason, "message": format!("{error:#}")}});
    // A step's wrong arguments are a fault of the recipe, not of the command line.
    let status = match ErrorCode::of(error) {
        ErrorCode::InvalidArguments => Status::FAILED,
        code => Status::of(code),
    };
    Output::silent(status).with_remark(report.to_string())
}
