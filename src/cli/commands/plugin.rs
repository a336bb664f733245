//! `galley plugin`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context as _, Result};
use serde_json::{Map, Value, json};

use super::tool;
use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::progress::Detail;
use crate::cli::status::wrong_usage;
use crate::config::Seconds;
use crate::extensions::plugins::Plugin;
use crate::session::Start;

const MAX_PAYLOAD_BYTES: usize = 16 << 20;
const EXAMPLE: [(&str, &str); 2] = [
    ("galley-plugin.toml", include_str!("../../../assets/echo_sum/galley-plugin.toml")),
    ("echo_sum.wat", include_str!("../../../assets/echo_sum/echo_sum.wat")),
];

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Also look in this folder, as with GALLEY_PLUGINS_DIR
    #[arg(long, global = true)]
    pub dir: Option<PathBuf>,
}

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List the plugins as JSON
    List,
    /// Run one, with a JSON object on stdin
    Invoke {
        #[arg(long, required_unless_present = "manifest", conflicts_with = "manifest")]
        id: Option<String>,
        #[arg(long, value_name = "FILE")]
        manifest: Option<PathBuf>,
        /// The most time for it; by default 30
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=31_000_000))]
        timeout_secs: Option<u64>,
    },
    /// Install the example, echo_sum, among your own plugins
    Example,
    #[command(hide = true)]
    Host { job: String },
}

pub fn run(mut context: Context, Arguments { command, dir }: Arguments) -> Result<Output> {
    if let Some(folder) = dir {
        context.config_mut().inputs.variables.insert("GALLEY_PLUGINS_DIR".to_owned(), folder.display().to_string());
    }
    match command {
        Command::Invoke { id, manifest, timeout_secs } => {
            if let Some(secs) = timeout_secs {
                context.config_mut().settings.sandbox.timeout_secs = Some(Seconds(secs));
            }
            let plugin = match manifest {
                Some(manifest) => Plugin::at(context.config(), &manifest)?,
                None => Plugin::with_id(context.config(), &id.unwrap_or_default())?,
            };
            invoke(&context, plugin)
        }
        Command::Example => {
            let folder = context.config().inputs.folders.config.join("plugins/echo_sum");
            install_example(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
            Ok(Output::success(&format!("Created {}.", folder.display()), json!({"path": folder.to_string_lossy()})))
        }
        // The host has been run before any project was looked for, and never comes here.
        Command::List | Command::Host { .. } => {
            let mut problems = context.config().notices();
            let plugins = Plugin::all(context.config(), &mut problems);
            Ok(Output::json(plugins.iter().map(Plugin::list_entry).collect()).with_remarks(problems))
        }
    }
}

/// Fails if `folder` exists.
fn install_example(folder: &Path) -> io::Result<()> {
    if let Some(plugins) = folder.parent() {
        fs::create_dir_all(plugins)?;
    }
    fs::create_dir(folder)?;
    for (name, text) in EXAMPLE {
        fs::write(folder.join(name), text)?;
    }
    Ok(())
}

fn invoke(context: &Context, plugin: Plugin) -> Result<Output> {
    let text = console::read_text("payload", Path::new("-"), MAX_PAYLOAD_BYTES)?;
    let payload: Map<String, Value> = serde_json::from_str(&text)
        .map_err(|error| wrong_usage(format!("a plugin takes one JSON object on stdin: {error}")))?;
    let answer = context.one_shot(Start::default(), Detail::Steps)?.invoke_plugin(plugin, &payload.into());
    let output = match answer.get("result") {
        Some(result) => Output::json(result.clone()),
        None => Output::listing("", answer.clone()),
    };
    Ok(tool::with_outcome_of(&answer, output))
}
