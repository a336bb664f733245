//! One file for each command, or for each family of commands. A command returns an `Output`, and `main` prints that.

pub mod apply;
pub mod commit_msg;
pub mod context_map;
mod demo;
mod doctor;
pub mod eval;
pub mod exec;
pub mod goal;
pub mod journal;
mod links;
mod manual;
pub mod mcp;
pub mod pack;
pub mod plugin;
mod providers;
pub mod recipe;
pub mod reports;
mod scratch_repository;
pub mod sessions;
mod settings;
mod shell;
pub mod test;
pub mod tool;
pub mod undo;
pub mod watch;
mod workbench;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use clap::CommandFactory;

use super::arguments::{Arguments, Command};
use super::compat::Identity;
use super::context::{BadSettings, Context};
use super::output::Output;
use super::status::{Status, wrong_usage};
use crate::config::Folders;
use crate::extensions::plugins;

pub fn run(arguments: Arguments, identity: Identity) -> Result<Output> {
    let Arguments { command, prompt, demo, open_log, recipe, mut flags } = arguments;
    if let Some(folder) = flags.cwd.take() {
        std::env::set_current_dir(&folder)
            .with_context(|| format!("cannot open the folder {}; check the path", folder.display()))?;
        flags.entered = Some(folder);
    }
    if command.is_some() && (prompt.is_given() || demo || open_log.is_some()) {
        bail!(wrong_usage(
            "a command goes before its own arguments, and a request of several words needs quotes around it"
        ));
    }
    if demo {
        return demo::run(flags);
    }
    // These need no project. The plugin host also runs where the user's folders are out of reach.
    match &command {
        Some(Command::Plugin(plugin::Arguments { command: plugin::Command::Host { job }, .. })) => {
            return Ok(Output::silent(Status::passed_on(plugins::host(job)?)));
        }
        Some(Command::Completions { shell }) => return Ok(manual::completions(Arguments::command(), *shell)),
        Some(Command::Man) => return manual::page(Arguments::command()),
        Some(Command::Suggest(goal) | Command::Run(goal::Arguments { goal, .. })) => {
            flags.cwd = goal.path.as_deref().and_then(folder_of);
        }
        _ => {}
    }

    let recipe = recipe.command();
    // These are how a user finds and takes back what broke the settings. None of them starts an agent.
    let bad_settings = match &command {
        Some(Command::Doctor | Command::Config) if recipe.is_none() => BadSettings::Skip,
        Some(Command::Undo(undo)) if !undo.tui && recipe.is_none() => BadSettings::Skip,
        _ => BadSettings::Stop,
    };
    let context = Context::new(Folders::find()?, flags, identity, bad_settings)?;
    match (recipe, command) {
        (Some(recipe), _) => recipe::run_from_flags(&context, recipe),
        (None, Some(command)) => dispatch(context, command),
        (None, None) if prompt.is_given() => exec::run(&context, &prompt),
        (None, None) if open_log.is_some() => watch::run(&context, watch::Source { file: open_log, diff: None }),
        (None, None) => workbench::new_session(&context),
    }
}

/// The folder that `path` is, or that holds it.
fn folder_of(path: &Path) -> Option<PathBuf> {
    let path = Path::new(".").join(path);
    if path.is_file() { path.parent().map(Path::to_owned) } else { Some(path) }
}

fn dispatch(context: Context, command: Command) -> Result<Output> {
    match command {
        Command::Apply(arguments) => apply::run(&context, &arguments),
        Command::CommitMsg(arguments) => commit_msg::run(context, arguments),
        Command::Config => Ok(settings::show(&context)),
        Command::Context(command) => context_map::run(&context, command),
        Command::Doctor => doctor::run(&context),
        Command::Eval(arguments) => eval::run(&context, &arguments),
        Command::Exec(prompt) => exec::run(&context, &prompt),
        Command::Journal(command) => journal::run(&context, command),
        Command::Keys => settings::keys(&context),
        Command::Links { folder } => links::run(folder),
        Command::Login { name } => providers::login(&context, name.as_deref()),
        Command::Logout { name } => providers::logout(&context, name.as_deref()),
        Command::Mcp(command) => mcp::run(&context, command),
        Command::Models => providers::list_models(&context),
        Command::Pack(command) => pack::run(&context, command),
        Command::Plan => goal::plan(&context),
        Command::Plugin(arguments) => plugin::run(context, arguments),
        Command::Provider { name, model_name } => providers::choose(&context, name.as_deref(), model_name.as_deref()),
        Command::Providers => providers::list(&context),
        Command::Quality(command) => Ok(reports::gate(&context, command)),
        Command::Recipe(command) => recipe::run(&context, command),
        Command::Report(report) => reports::report(&context, report),
        Command::Resume { id } => workbench::resume(&context, id.as_deref()),
        Command::Review { patch } => workbench::review(&context, patch.as_deref()),
        Command::Run(arguments) => goal::run(&context, &arguments),
        Command::Sbom(command) => reports::sbom(&context, command),
        Command::Seat(command) => sessions::seat(&context, command),
        Command::Sessions { delete: None } => Ok(sessions::list(&context)),
        Command::Sessions { delete: Some(id) } => sessions::delete(&context, &id),
        Command::Shell { command } => shell::run(&context, &command),
        Command::Snapshot(arguments) => watch::snapshot(&context, arguments),
        Command::Suggest(goal) => goal::suggest(&context, &goal),
        Command::Test { which } => test::run(&context, which),
        Command::Tool(command) => tool::run(&context, command),
        Command::Trust => settings::trust(&context),
        Command::Undo(arguments) => undo::run(&context, &arguments),
        Command::Watch(source) => watch::run(&context, source),
        // `run` has dealt with these.
        Command::Completions { .. } | Command::Man => Ok(Output::silent(Status::SUCCESS)),
    }
}
