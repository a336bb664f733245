//! `galley recipe list` and `galley recipe run`, with their other spellings.

use std::io::{self, IsTerminal};

use anyhow::{Result, anyhow};
use serde_json::json;

use super::errand::{Shows, person};
use super::{Context, FAILED, apply, console, exit_code, workbench};
use crate::extensions::recipes::{Recipe, Recipes};
use crate::patch;
use crate::session::{Delivery, Review, Switch};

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
        self.run_recipe
            .map(|id| Command::Run { id, dry_run: self.dry_run })
            .or(self.list_recipes.then_some(Command::List))
    }
}

fn fail(reason: &str, error: &anyhow::Error) -> u8 {
    console::tell(
        json!({"error": {"recipe_integration_failed": true, "reason": reason, "message": format!("{error:#}")}})
            .to_string(),
    );
    exit_code(error)
}

pub fn run(context: &Context, command: Command, may_open: bool) -> Result<u8> {
    let Command::Run { id, dry_run } = command else { return Ok(list(context)) };
    if may_open && dry_run && io::stdout().is_terminal() && !context.is_headless() {
        return workbench::open_review(context, Review { recipe: Some(id), ..Review::default() });
    }
    let errand = context.errand(Review::default(), Shows::Output)?;
    let files = match errand.session.run_recipe(&id, &errand.cancel) {
        Ok(files) if files.is_empty() && dry_run => return Ok(fail("no_patch", &anyhow!("{id} changes nothing"))),
        Ok(files) if files.is_empty() => {
            return apply::finish(context, &format!("{id} ran, and changed nothing."), &[], None, None);
        }
        Ok(files) => files,
        Err(error) => return Ok(fail("run_failed", &error)),
    };
    if dry_run {
        let diff = patch::print(&errand.session.workspace.draft.snapshot());
        if context.flags.json {
            return console::finish(
                true,
                "",
                json!({"recipe": id, "files": files, "diff": String::from_utf8_lossy(&diff)}),
            );
        }
        console::print_exact(&diff);
        return Ok(0);
    }
    // A recipe may leave work for a person, such as installing a package, before the tests can pass.
    let how = Delivery { tests: Switch::Off, commit: Switch::Off, ..Delivery::default() };
    let delivered = errand.session.deliver(&how, person(), &errand.cancel);
    errand.keep_draft(context);
    delivered.map_or_else(|error| Ok(fail("run_failed", &error)), |delivered| apply::report(context, delivered))
}

/// A broken file fails the command, and hides no other recipe.
fn list(context: &Context) -> u8 {
    let Recipes { found, problems, .. } = Recipes::find(&context.config);
    let entry = |recipe: &Recipe| json!({"id": recipe.id, "name": recipe.name, "description": recipe.description});
    console::print_json(&json!({"recipes": found.iter().map(entry).collect::<Vec<_>>()}));
    if problems.is_empty() { 0 } else { fail("list_failed", &anyhow!("{}", problems.join("\n"))).max(FAILED) }
}
