//! The `galley` command: arguments, one file a command, printing and exit codes.

mod apply;
mod arguments;
mod commit_msg;
mod console;
mod demo;
mod devit;
mod doctor;
mod errand;
mod eval;
mod exec;
mod goal;
mod map;
mod mcp;
mod others;
mod pack;
mod plugin;
mod providers;
mod recipe;
mod reports;
mod sessions;
mod settings;
mod shell;
mod test;
mod tool;
mod undo;
mod verify;
mod watch;
mod workbench;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail};
use clap::{CommandFactory, Parser};
use serde_json::json;

use crate::config::{Config, Folders, Inputs};
use crate::error::ErrorCode;
use crate::journal::{Scrubber, SessionFile};
use crate::model::Search;
use crate::policy::{Act, Policy, Verdict};
use crate::protocol::Decider;
use crate::repo::Project;
use crate::session::landing::Landing;
use crate::session::{Review, Setup};
use crate::workspace::SecretFilter;
use arguments::{Arguments, Command, Flags};

const FAILED: u8 = 1;
const APPROVAL_REQUIRED: u8 = 2;
const WRONG_USAGE: u8 = 64;
const TIMED_OUT: u8 = 124;
const INTERRUPTED: u8 = 130;

/// An error with an exit code of its own.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct Stop(u8, String);

fn exit_code(error: &anyhow::Error) -> u8 {
    match ErrorCode::of(error) {
        ErrorCode::ApprovalRequired => APPROVAL_REQUIRED,
        ErrorCode::TimedOut => TIMED_OUT,
        ErrorCode::Cancelled => INTERRUPTED,
        _ => error.downcast_ref::<Stop>().map_or(FAILED, |stop| stop.0),
    }
}

/// Runs Galley with this process's arguments, and gives its exit code.
pub fn main() -> ExitCode {
    let (mut line, is_devit) = others::arguments(std::env::args_os().collect());
    mcp::rename_json_flag(&mut line);
    let words: Vec<String> = line.iter().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let wants_json = words.iter().any(|word| word == "--json" || word == "--json-only");
    let outcome = match Arguments::try_parse_from(line) {
        Ok(arguments) => run(arguments, is_devit),
        Err(help) if !help.use_stderr() => Ok(console::print_help(&help)),
        Err(error) => {
            let unknown = words.first().filter(|word| Arguments::command().find_subcommand(word).is_none());
            let mistyped = unknown.and_then(|word| refuse_mistyped_command(word).err());
            let mut text = error.render().to_string().trim_start_matches("error: ").trim_end().to_owned();
            if matches!(
                error.kind(),
                clap::error::ErrorKind::UnknownArgument | clap::error::ErrorKind::InvalidSubcommand
            ) && !text.contains("argument '-")
            {
                text += "\nA request of several words needs quotes around it.";
            }
            Err(mistyped.unwrap_or(Stop(WRONG_USAGE, text).into()))
        }
    };
    let code = outcome.unwrap_or_else(|error| {
        let code = exit_code(&error);
        console::tell(format!("galley: {error:#}"));
        if wants_json {
            console::print_json(
                &json!({"type": "result", "ok": false, "exit_code": code, "error": format!("{error:#}")}),
            );
        }
        code
    });
    let Some(cause) = console::lost_output() else { return ExitCode::from(code) };
    console::tell(format!("galley: the output is incomplete, since stdout cannot be written: {cause}; check its disk"));
    ExitCode::from(code.max(FAILED))
}

fn run(Arguments { command, prompt, demo, open_log, recipe, mut flags }: Arguments, is_devit: bool) -> Result<u8> {
    prompt.prompt.iter().try_for_each(|word| refuse_mistyped_command(word))?;
    if let Some(folder) = flags.cwd.take() {
        std::env::set_current_dir(&folder)
            .with_context(|| format!("cannot open the folder {}; check the path", folder.display()))?;
        flags.entered = Some(folder);
    }
    let has_prompt = prompt.prompt.is_some() || prompt.from_stdin;
    if command.is_some() && (has_prompt || demo || open_log.is_some()) {
        bail!(Stop(
            WRONG_USAGE,
            "a command goes before its own arguments, and a request of several words needs quotes around it".to_owned()
        ));
    } else if demo {
        return demo::run(flags);
    }
    // These need no project, and the first runs where the user's folders are out of reach.
    match &command {
        Some(Command::Plugin(plugin::Arguments { command: plugin::Command::Host { job }, .. })) => {
            return crate::extensions::plugins::host(job);
        }
        Some(Command::Completions { shell }) => return arguments::print_completions(*shell),
        Some(Command::Man) => return arguments::print_manual(),
        _ => {}
    }
    if let Some(Command::Suggest(goal) | Command::Run(goal::Run { goal, .. })) = &command
        && let Some(path) = &goal.path
    {
        let path = Path::new(".").join(path);
        flags.cwd = if path.is_file() { path.parent().map(Path::to_owned) } else { Some(path) };
    }
    let recipe = recipe.command();
    // These are how a user finds and takes back what broke the settings. None of them starts an agent.
    let load: LoadConfig = match &command {
        Some(Command::Doctor | Command::Config) if recipe.is_none() => Config::load_despite_errors,
        Some(Command::Undo(undo)) if !undo.tui && recipe.is_none() => Config::load_despite_errors,
        _ => Config::load,
    };
    let context = Context::new(Folders::find()?, flags, is_devit, load)?;
    if let Some(command) = recipe {
        return recipe::run(&context, command, true);
    }
    match command {
        Some(Command::Suggest(goal)) => goal::suggest(&context, &goal),
        Some(Command::Run(arguments)) => goal::run(&context, &arguments),
        Some(Command::Mcp(command)) => mcp::run(&context, command),
        Some(Command::Plugin(arguments)) => plugin::run(context, arguments),
        Some(Command::Pack(command)) => pack::run(&context, command),
        Some(Command::Completions { .. } | Command::Man) => Ok(0),
        Some(Command::Plan) => goal::plan(&context),
        Some(Command::Test { which }) => test::run(&context, which),
        Some(Command::CommitMsg(arguments)) => commit_msg::run(context, arguments),
        Some(Command::Report(report)) => reports::report(&context, report),
        Some(Command::Quality(command)) => reports::gate(&context, command),
        Some(Command::Sbom(command)) => reports::sbom(&context, command),
        Some(Command::Tool(command)) => tool::run(&context, command),
        Some(Command::Recipe(command)) => recipe::run(&context, command, false),
        Some(Command::Links { folder }) => others::make_links(folder, context.flags.json),
        None if has_prompt => exec::run(&context, &prompt),
        None if open_log.is_some() => watch::run(&context, watch::Source { file: open_log, diff: None }),
        None => workbench::new_session(&context),
        Some(Command::Sessions { delete: None }) => sessions::list(&context),
        Some(Command::Sessions { delete: Some(id) }) => sessions::delete(&context, &id),
        Some(Command::Seat(command)) => sessions::seat(&context, command),
        Some(Command::Watch(source)) => watch::run(&context, source),
        Some(Command::Snapshot(arguments)) => watch::snapshot(&context, arguments),
        Some(Command::Journal(command)) => verify::run(&context, command),
        Some(Command::Exec(prompt)) => exec::run(&context, &prompt),
        Some(Command::Resume { id }) => workbench::resume(&context, id.as_deref()),
        Some(Command::Review { patch }) => workbench::review(&context, patch.as_deref()),
        Some(Command::Apply(arguments)) => apply::run(&context, &arguments),
        Some(Command::Undo(arguments)) => undo::run(&context, &arguments),
        Some(Command::Shell { command }) => shell::run(&context, &command),
        Some(Command::Providers) => providers::list(&context),
        Some(Command::Provider { name, model_name }) => {
            providers::choose(&context, name.as_deref(), model_name.as_deref())
        }
        Some(Command::Models) => providers::list_models(&context),
        Some(Command::Login { name }) => providers::login(&context, name.as_deref()),
        Some(Command::Logout { name }) => providers::logout(&context, name.as_deref()),
        Some(Command::Context(command)) => map::run(&context, command),
        Some(Command::Doctor) => doctor::run(&context),
        Some(Command::Eval(arguments)) => eval::run(&context, &arguments),
        Some(Command::Trust) => settings::trust(&context),
        Some(Command::Keys) => settings::keys(&context),
        Some(Command::Config) => settings::show(&context),
    }
}

fn refuse_mistyped_command(word: &str) -> Result<()> {
    let grammar = Arguments::command();
    let typed = word.to_lowercase();
    let likeness = |name: &&str| (strsim::normalized_damerau_levenshtein(name, &typed) * 100.0) as u32;
    let names = grammar.get_subcommands().map(clap::Command::get_name);
    let Some(nearest) = names.filter(|name| !word.contains(' ') && likeness(name) >= 70).max_by_key(likeness) else {
        return Ok(());
    };
    let guess = format!("did you mean `galley {nearest}`?");
    bail!(Stop(
        WRONG_USAGE,
        format!("{word} is not a command; {guess}\nTo send it to the model, use `galley exec {word}`.")
    ))
}

type LoadConfig = fn(Inputs) -> Result<Config>;

/// What every command starts from.
struct Context {
    project: Project,
    config: Config,
    flags: Flags,
}

impl Context {
    fn new(folders: Folders, flags: Flags, is_devit: bool, load: LoadConfig) -> Result<Self> {
        let project = Project::find(flags.cwd.as_deref().unwrap_or(Path::new(".")), &folders.data, &folders.cache)?;
        let project = Project { own_folder: others::own_folder(is_devit), ..project.in_seat(flags.seat.clone()) };
        if let Some(earlier) = crate::repo::follow_move(&project)? {
            console::tell(format!(
                "This project was at {}. Its sessions and undo history have moved with it.",
                earlier.display()
            ));
        }
        // Before the settings are read, since the apply may have been writing them.
        console::report(
            &Landing {
                project: &project,
                user_data: folders.data.clone(),
                by: Decider::Recovery,
                scrubber: Scrubber::without_settings(&project),
            }
            .recover()?,
        );
        let variables =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let mut variables = variables.collect();
        others::add_variables(&mut variables);
        let inputs = Inputs {
            others: others::files(&folders, &variables, is_devit),
            folders,
            project_root: project.root.clone(),
            project_data: project.data.clone(),
            variables,
            flags: flags.as_settings(),
            trusted: flags.trust,
        };
        // An error in a value starts with where the value came from.
        let config = load(inputs).map_err(|error| match error.to_string() {
            text if text.starts_with("--") => Stop(WRONG_USAGE, text).into(),
            _ => error,
        })?;
        Ok(Self { project, config, flags })
    }

    /// Whether the user has asked for no screen, even on a terminal.
    fn is_headless(&self) -> bool {
        let switch = self.config.inputs.variables.get("GALLEY_HEADLESS");
        self.flags.json
            || switch.is_some_and(|value| !["", "0", "false", "no"].contains(&&*value.trim().to_lowercase()))
    }

    fn setup(&self, attended: bool) -> Result<Setup> {
        let session = match &self.flags.journal {
            Some(path) => SessionFile::at(&self.project, &self.config.inputs.folders.data, path)?,
            None => SessionFile::new(&self.project),
        };
        Ok(self.setup_with(session, attended))
    }

    /// What to type to open a session again, from where this command was typed.
    fn resume_command(&self, id: &str) -> String {
        let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
        let folder: PathBuf = self.flags.entered.iter().chain(&self.flags.cwd).collect();
        let folder = (!folder.as_os_str().is_empty()).then(|| format!(" --cwd {}", quoted(&folder)));
        let seat = self.flags.seat.as_ref().map(|seat| format!(" --seat {seat}"));
        // A goal's folder becomes the command's `--cwd`, but the journal's path was not taken from there.
        let journal = self.flags.journal.as_ref().map(|journal| match self.flags.cwd {
            Some(_) => std::path::absolute(journal).unwrap_or_else(|_| journal.clone()),
            None => journal.clone(),
        });
        let session = journal.as_deref().map_or(id.to_owned(), quoted);
        format!("galley{}{} resume {session}", folder.unwrap_or_default(), seat.unwrap_or_default())
    }

    fn setup_with(&self, session: SessionFile, attended: bool) -> Setup {
        Setup {
            project: self.project.clone(),
            config: self.config.clone(),
            session,
            review: Review::default(),
            model: None,
            search: if attended { Search::for_screen() } else { Search::for_command_line() },
            yes: self.flags.yes,
            attended,
        }
    }

    /// An agent at large in the home folder or `/` is nearly always a slip.
    fn confirm_folder(&self) -> Result<()> {
        let root = &self.project.root;
        let is_home =
            self.config.inputs.folders.home.as_ref().and_then(|home| home.canonicalize().ok()).as_ref() == Some(root);
        if (is_home || root.parent().is_none())
            && !self.flags.trust
            && !console::confirm(&format!("Work on all of {}?", root.display()))
        {
            let text = format!(
                "{} is no project's folder. Start Galley in one, or pass --trust to work here all the same",
                root.display()
            );
            bail!(Stop(APPROVAL_REQUIRED, text));
        }
        Ok(())
    }

    /// For a command without a session, which would show these itself.
    fn warn_about_settings(&self) {
        self.config.notices().iter().for_each(console::tell);
    }

    /// The policy, unless it refuses to write the user's files.
    fn policy_for_applying(&self) -> Result<Policy> {
        let policy = Policy::from_settings(&self.config.settings, self.flags.yes);
        match policy.rule_on(Act::Apply) {
            ruling if ruling.verdict == Verdict::Refuse => bail!("{}", ruling.reason),
            _ => Ok(policy),
        }
    }

    fn landing(&self, by: Decider) -> Landing<'_> {
        Landing {
            project: &self.project,
            user_data: self.config.inputs.folders.data.clone(),
            by,
            scrubber: self.scrubber(),
        }
    }

    fn scrubber(&self) -> Scrubber {
        SecretFilter::new(self.config.clone()).scrubber(&self.project)
    }
}
