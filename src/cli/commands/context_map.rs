//! `galley context`: the map of the project's files and definitions.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::index::{File, Files, Map, Outline, Reader, Skipped, importance, outline_budget};
use crate::repo::{Layer, Project, write_in_project};
use crate::text::count;
use crate::workspace::SecretFilter;

/// These folders are left out of `index.json`, whether or not they are ignored.
const LEFT_OUT: [&str; 4] = [".galley", ".devit", "target", "bench"];
const TICK: Duration = Duration::from_millis(200);
/// Without a terminal, progress is a line this many ticks apart.
const TICKS_PER_LINE: u32 = 25;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Write the list of files, with their scores, to .galley/index.json
    Map {
        /// The folder to list; by default the whole project
        path: Option<PathBuf>,
    },
    /// Print the outline that the model would get with a request
    Outline {
        request: String,
        /// The model's window in tokens, which sets the outline's size
        #[arg(long, value_name = "N")]
        window: Option<u64>,
    },
}

pub fn run(context: &Context, command: Command) -> Result<Output> {
    context.warn_about_settings();
    match command {
        Command::Map { path } => write_index(context, path.as_deref()),
        Command::Outline { request, window } => outline(context, &request, window),
    }
}

/// Builds the map, with its progress on stderr.
fn index(project: &Project) -> Result<Files> {
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template("indexing {wide_bar} {pos}/{len}")?);
    let map = Map::new(project);
    for tick in 1.. {
        let progress = map.wait(TICK);
        if progress.is_done() {
            break;
        }
        bar.set_length((progress.read + progress.unread) as u64);
        bar.set_position(progress.read as u64);
        if bar.is_hidden() && tick % TICKS_PER_LINE == 0 {
            console::tell(format!("indexing: {} of {}", progress.read, progress.read + progress.unread));
        }
    }
    bar.finish_and_clear();
    Ok(map.files())
}

fn write_index(context: &Context, path: Option<&Path>) -> Result<Output> {
    let folders = &context.config().inputs.folders;
    let found = path.map(|path| Project::find(path, &folders.data, &folders.cache)).transpose()?;
    let project = found.as_ref().unwrap_or(context.project());
    let folder = found.as_ref().map_or(Path::new(""), |found| &found.started_in);
    let is_left_out =
        |path: &Path| path.parent().is_some_and(|above| LEFT_OUT.iter().any(|name| above.starts_with(name)));
    let mut files = index(project)?.to_vec();
    files.retain(|file| file.path.strip_prefix(folder).is_ok_and(|path| !is_left_out(path)));
    let skipped = |reason| files.iter().filter(|file| file.skipped() == Some(reason)).count();
    let mut listed: Vec<_> =
        files.iter().zip(importance(&files)).filter(|(file, _)| file.skipped().is_none()).collect();
    listed.sort_by(|one, other| other.1.total_cmp(&one.1));
    let entry = |(file, score): &(&Arc<File>, f32)| {
        json!({
            "path": file.path.strip_prefix(folder).unwrap_or(&file.path).to_string_lossy(), "size": file.stamp.size,
            "lang": file.language().map_or("text", |language| language.name()),
            "score": (f64::from(*score) * 1e3).round() / 1e3, "symbols_count": file.names().count(),
        })
    };
    // One entry at a time, since a tree of values for all of them would be many times the size of the map.
    let entries: Vec<String> = listed.iter().map(|file| format!("\n  {}", entry(file))).collect();
    let root = project.root.join(folder).components().collect::<PathBuf>();
    let skipped = json!({"too_large": skipped(Skipped::TooLarge), "binary": skipped(Skipped::Binary)});
    let text = format!(
        "{{\"root\":{},\"generated_at\":{},\"files\":[{}\n],\"skipped\":{skipped}}}\n",
        json!(root.to_string_lossy()),
        json!(jiff::Timestamp::now()),
        entries.join(",")
    );
    let out = context.project().own_file("index.json")?;
    write_in_project(&out, text.as_bytes()).with_context(|| format!("cannot write {}", out.display()))?;
    let text = format!("Wrote {} with {}.", out.display(), count(listed.len(), "file", "files"));
    Ok(Output::success(&text, json!({"path": out.to_string_lossy(), "files": listed.len()})))
}

fn outline(context: &Context, request: &str, window: Option<u64>) -> Result<Output> {
    let project = context.project();
    let secrets = SecretFilter::new(context.config().clone());
    let no_changes = Layer::new();
    let reader = Reader {
        budget: outline_budget(window.or(context.config().settings.backend.context_window.map(u64::from))),
        earlier: &[],
        may_see: &|path| !secrets.is_private(project, path),
        redact: &|text| secrets.redactor_for(project).redact(text).into_owned(),
    };
    let outline = Outline::new(&index(project)?, project.view(&no_changes), request, &reader);
    let json = json!({"text": outline.text, "files": outline.files, "budget": reader.budget});
    Ok(Output::listing(&format!("{}\n", outline.text), json))
}
