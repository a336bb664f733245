//! `galley plugin`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde_json::{Map, Value, json};

use super::errand::Shows;
use super::{Context, Stop, WRONG_USAGE, console, tool};
use crate::config::Seconds;
use crate::extensions::plugins::Plugin;
use crate::session::Review;

const MAX_PAYLOAD_BYTES: usize = 16 << 20;
const EXAMPLE: [(&str, &str); 2] = [
    ("galley-plugin.toml", include_str!("../../assets/echo_sum/galley-plugin.toml")),
    ("echo_sum.wat", include_str!("../../assets/echo_sum/echo_sum.wat")),
];

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Also look in this folder, as with GALLEY_PLUGINS_DIR
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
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

pub fn run(mut context: Context, Arguments { command, dir }: Arguments) -> Result<u8> {
    let folder = dir.map(|folder| ("GALLEY_PLUGINS_DIR".to_owned(), folder.display().to_string()));
    context.config.inputs.variables.extend(folder);
    match command {
        Command::Invoke { id, manifest, timeout_secs } => {
            let limit = &mut context.config.settings.sandbox.timeout_secs;
            *limit = timeout_secs.map(Seconds).or(*limit);
            match manifest {
                Some(manifest) => invoke(&context, Plugin::at(&context.config, &manifest)?),
                None => invoke(&context, Plugin::with_id(&context.config, &id.unwrap_or_default())?),
            }
        }
        Command::Example => {
            let plugins = context.config.inputs.folders.config.join("plugins");
            let folder = plugins.join("echo_sum");
            fs::create_dir_all(plugins)
                .and_then(|()| fs::create_dir(&folder))
                .and_then(|()| EXAMPLE.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text)))
                .with_context(|| format!("cannot create {}", folder.display()))?;
            console::finish(
                context.flags.json,
                &format!("Created {}.", folder.display()),
                json!({"path": folder.to_string_lossy()}),
            )
        }
        Command::List | Command::Host { .. } => {
            let mut problems = context.config.notices();
            console::print_json(&Plugin::all(&context.config, &mut problems).iter().map(Plugin::listed).collect());
            problems.iter().for_each(console::tell);
            Ok(0)
        }
    }
}

fn invoke(context: &Context, plugin: Plugin) -> Result<u8> {
    let payload: Map<String, Value> =
        serde_json::from_str(&console::read_text("payload", Path::new("-"), MAX_PAYLOAD_BYTES)?)
            .map_err(|error| Stop(WRONG_USAGE, format!("a plugin takes one JSON object on stdin: {error}")))?;
    let errand = context.errand(Review::default(), Shows::Steps)?;
    let answer = errand.session.invoke_plugin(plugin, &payload.into(), &errand.cancel);
    answer.get("result").or(context.flags.json.then_some(&answer)).into_iter().for_each(console::print_json);
    Ok(tool::report_failure(&answer))
}
