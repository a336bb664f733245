//! `galley pack`: skills and packs.

use anyhow::{Context as _, Result, bail};
use serde_json::json;

use super::exec;
use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::status::approval_required;
use crate::extensions::packs::{self, Library, Owner, Runtime};
use crate::protocol::{Pack, Request};
use crate::tui::describe;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Make a new pack on one of your shelves
    Create {
        #[arg(value_name = "SHELF/NAME")]
        name: String,
        /// On one of the project's shelves
        #[arg(long)]
        project: bool,
    },
    /// List the skills and packs
    List,
    /// Show one, and what it would run
    Inspect { name: String },
    /// Let a pack run its program, until the pack changes
    Approve { name: String },
    /// Have the agent follow one, without a screen
    Run { name: String, task: Vec<String> },
}

pub fn run(context: &Context, command: Command) -> Result<Output> {
    let config = context.config();
    let library = Library::find(context.config());
    match command {
        Command::Create { name, project } => {
            let owner = if project { Owner::Project } else { Owner::User };
            let file = packs::create(config, context.project(), &name, owner)?.display().to_string();
            Ok(Output::success(&format!("Created {file}."), json!({"path": file})))
        }
        Command::List => Ok(Output::success(
            describe::packs(&library.summary()).trim_end(),
            json!({"packs": library.packs(), "problems": library.problems()}),
        )),
        Command::Inspect { name } => {
            let pack = library.get(&name)?;
            Ok(Output::success(
                describe::pack(&pack.details(config)?).trim_end(),
                json!({"pack": pack, "body": pack.body()?}),
            ))
        }
        Command::Approve { name } => {
            let runtime = Runtime::load(&library.get(&name)?)?
                .with_context(|| format!("{name} runs no program, and needs no approval"))?;
            console::tell(runtime.describe());
            if !context.flags().yes && !console::confirm("Approve it?") {
                bail!(approval_required("it is not approved; pass --yes to do so"));
            }
            runtime.approve(config)?;
            Ok(Output::success("Approved.", json!({"name": name})))
        }
        Command::Run { name, task } => {
            let pack = library.get(&name)?.require_trust()?;
            if let Some(runtime) = Runtime::load(&pack)?
                && !runtime.is_approved(config)
            {
                bail!(runtime.needs_approval());
            }
            exec::take_turn(context, Request::Pack(Pack::Run { name, task: task.join(" ") }))
        }
    }
}
