//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use super::commands::exec::Prompt;
use super::commands::{
    apply, commit_msg, context_map, eval, goal, journal, mcp, pack, plugin, recipe, reports, sessions, test, tool,
    undo, watch,
};
use super::output::Format;
use crate::config::{SandboxMode, parse_choice};
use crate::protocol::Seat;

const EXAMPLES: &str = "Examples:
  galley                              Open the workbench
  galley --demo                       Try it, with no model and no key
  galley exec --yes \"fix the typo\"    One turn without a screen, then apply
  galley review                       Review your own uncommitted changes
  galley apply fix.diff --yes         Check a patch, apply it and commit it
  galley resume                       Go on with the newest session
  galley doctor                       See what works here, and why not

Exit codes: 0 done, 1 failed, 2 approval required, 64 wrong usage, 124 timed out, 130 interrupted.";

/// A coding agent edits, builds and tests a private draft; only the lines that you accept reach your files.
#[derive(Debug, Parser)]
#[command(name = "galley", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub prompt: Prompt,
    /// Open the workbench on a scratch repository, with a replayed model
    #[arg(long, conflicts_with_all = ["prompt", "from_stdin", "cwd"])]
    pub demo: bool,
    /// The same as `galley watch JOURNAL`
    #[arg(long, value_name = "JOURNAL", conflicts_with_all = ["prompt", "from_stdin", "demo"])]
    pub open_log: Option<PathBuf>,
    #[command(flatten)]
    pub recipe: recipe::Flags,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run one turn without a screen, and print the answer
    Exec(Prompt),
    /// Reopen the newest session, a given one, or a journal from elsewhere, with its draft
    Resume {
        #[arg(value_name = "ID|JOURNAL")]
        id: Option<PathBuf>,
    },
    /// List this project's sessions, or delete one
    Sessions {
        /// Remove this session, its draft, and the stored contents that only it needs
        #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        delete: Option<String>,
    },
    /// List, show and describe this project's lasting named agents
    #[command(subcommand)]
    Seat(sessions::SeatCommand),
    /// Follow a journal in the four panes, read-only
    Watch(watch::Source),
    /// Draw the screen of a journal or a patch to stdout
    Snapshot(watch::Snapshot),
    /// Check a journal
    #[command(subcommand)]
    Journal(journal::Command),
    /// Open a patch, or the uncommitted changes, in the Diff pane
    Review {
        /// A patch file, or - for stdin
        patch: Option<PathBuf>,
    },
    /// Print a patch that achieves a goal, and change nothing
    Suggest(goal::Goal),
    /// Check a patch, apply it and commit it
    Apply(apply::Arguments),
    /// Achieve a goal: suggest, apply, commit, and run all the tests
    Run(goal::Arguments),
    /// List the goals of earlier runs, and how each ended
    Plan,
    /// Run the tests, and write reports/junit.xml
    Test {
        #[command(subcommand)]
        which: Option<test::Which>,
    },
    /// Suggest a commit's message
    CommitMsg(commit_msg::Arguments),
    /// Write a report for CI
    #[command(subcommand)]
    Report(reports::Report),
    /// Judge the reports
    #[command(subcommand)]
    Quality(reports::Quality),
    /// List what the project depends on
    #[command(subcommand)]
    Sbom(reports::Sbom),
    /// Call the agent's tools from a script
    #[command(subcommand)]
    Tool(tool::Command),
    /// List and run recipes
    #[command(subcommand)]
    Recipe(recipe::Command),
    /// Serve Galley's tools to another agent, or call any MCP server
    #[command(subcommand)]
    Mcp(mcp::Command),
    /// List and run WASM plugins
    Plugin(plugin::Arguments),
    /// Make, list, show and run skills and packs
    #[command(subcommand)]
    Pack(pack::Command),
    /// Make the links devit, devit-tui, devit-mcp, devit-mcpd and devit-plugin
    Links {
        /// By default, beside Galley itself
        folder: Option<PathBuf>,
    },
    /// Reverse an apply, keeping later edits
    Undo(undo::Arguments),
    /// Run your shell, or a command, on the newest draft
    Shell {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
    /// Index the project's files and definitions
    #[command(subcommand)]
    Context(context_map::Command),
    /// List the model providers that Galley knows
    Providers,
    /// Choose the provider that later runs use, or show it
    Provider {
        /// From `galley providers`, or auto for whichever local server is running
        name: Option<String>,
        #[arg(value_name = "MODEL")]
        model_name: Option<String>,
    },
    /// List the models of the chosen provider, or of all local servers
    Models,
    /// Store a provider's key, typed or piped in
    Login {
        #[arg(value_name = "PROVIDER")]
        name: Option<String>,
    },
    /// Drop a stored key
    Logout {
        #[arg(value_name = "PROVIDER")]
        name: Option<String>,
    },
    /// Say what works here, and how to fix what does not
    Doctor,
    /// Score the model on built-in coding tasks
    Eval(eval::Arguments),
    /// Show what the project's own settings would allow, and trust them
    Trust,
    /// Show each setting and where it came from
    Config,
    /// Show every key, with your own bindings and their clashes
    Keys,
    /// Print a shell's completions
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Everywhere")]
pub struct Flags {
    /// Work as if started in this folder
    #[arg(long, global = true, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    /// What `--cwd` said, once the process has moved there.
    #[arg(skip)]
    pub entered: Option<PathBuf>,
    /// One of `galley providers`
    #[arg(long, global = true, value_name = "NAME")]
    pub provider: Option<String>,
    /// The address of a model server
    #[arg(long, global = true, value_name = "URL")]
    pub backend_url: Option<String>,
    /// The model's name on that server
    #[arg(long, global = true, value_name = "NAME")]
    pub model: Option<String>,
    /// untrusted, on-request, on-failure, auto-edit, auto, never or yolo
    #[arg(long, global = true, value_name = "MODE")]
    pub approval: Option<String>,
    /// auto, bwrap, landlock or none; or read-only, workspace-write or danger-full-access
    #[arg(long, global = true, value_name = "KIND")]
    pub sandbox: Vec<String>,
    /// Run commands unconfined; they still run on the draft
    #[arg(long, global = true)]
    pub no_sandbox: bool,
    /// auto, overlay or copy
    #[arg(long, global = true, value_name = "KIND")]
    pub stage: Option<String>,
    /// The network for confined commands: off or full
    #[arg(long, global = true, value_name = "ACCESS")]
    pub net: Option<String>,
    /// The most CPU time for one command
    #[arg(long, global = true, value_name = "N")]
    pub cpu_secs: Option<String>,
    /// The most memory for one command
    #[arg(long, global = true, value_name = "N")]
    pub mem_mb: Option<String>,
    /// Keep the session in this one file, which another clone can resume
    #[arg(long, global = true, value_name = "FILE")]
    pub journal: Option<PathBuf>,
    /// Work as this lasting named agent, with its own sessions
    #[arg(long, global = true, value_name = "NAME", value_parser = Seat::parse_name)]
    pub seat: Option<String>,
    /// Trust the project's settings for this run
    #[arg(long, global = true)]
    pub trust: bool,
    /// Accept the hunks; this never lets a command out of the sandbox
    #[arg(long, short, global = true)]
    pub yes: bool,
    /// Print only JSON on stdout
    #[arg(long, global = true, visible_alias = "json-only", overrides_with = "json")]
    pub json: bool,
}

impl Flags {
    pub fn format(&self) -> Format {
        if self.json { Format::Json } else { Format::Text }
    }

    /// Each flag that was given, the setting that it stands for, and its value.
    pub fn as_settings(&self) -> Vec<(&'static str, &'static str, String)> {
        let sandbox = self.sandbox.iter().map(|word| {
            let is_mode = parse_choice::<SandboxMode>(word).is_ok();
            ("--sandbox", if is_mode { "policy.sandbox" } else { "sandbox.confinement" }, Some(word.clone()))
        });
        let others = [
            ("--provider", "backend.provider", self.provider.clone()),
            ("--backend-url", "backend.base_url", self.backend_url.clone()),
            ("--model", "backend.model", self.model.clone()),
            ("--approval", "policy.approval", self.approval.clone()),
            ("--no-sandbox", "sandbox.confinement", self.no_sandbox.then(|| "none".to_owned())),
            ("--stage", "sandbox.stage", self.stage.clone()),
            ("--net", "sandbox.net", self.net.clone()),
            ("--cpu-secs", "sandbox.cpu_secs", self.cpu_secs.clone()),
            ("--mem-mb", "sandbox.mem_mb", self.mem_mb.clone()),
        ];
        sandbox.chain(others).filter_map(|(flag, key, value)| Some((flag, key, value?))).collect()
    }
}
