//! What the model can do: one file a tool, behind one registry that every call passes through.

mod added;
mod apply_patch;
mod arguments;
mod capture;
mod closed_paths;
mod commands;
mod dropped;
mod edit;
mod gate;
mod glob;
mod grep;
mod guard;
mod indentation;
mod list_dir;
mod memory;
mod outside;
mod profile;
mod read_file;
mod read_symbol;
mod real_secrets;
mod registry;
mod seen;
mod shell;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_secrets;
#[cfg(test)]
mod tests_slips;
mod text;
mod todos;
mod unread_work;
mod workspace;
mod write_file;

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::error::ErrorCode;
use crate::model::ToolSpec;
use crate::policy::Act;
use crate::repo::{Hash, Kind, RelPath, View};
pub use added::Added;
pub use arguments::Form;
pub use commands::{Finished, Run};
pub use dropped::record_dropped;
pub use gate::failure_of;
pub use guard::Guard;
pub use memory::RECALL_FILE;
pub use registry::Registry;
pub use text::plain;
pub use workspace::Workspace;

pub trait Tool: Send + Sync {
    fn spec(&self) -> ToolSpec;

    /// What the policy rules on.
    fn act<'a>(&'a self, _arguments: &'a Value, _workspace: &Workspace) -> Act<'a> {
        Act::Read
    }

    /// What the call is about, in a line for Chat and Logs.
    fn subject(&self, arguments: &Value) -> String {
        let words = ["command", "pattern", "path"].into_iter().filter_map(|name| arguments[name].as_str());
        words.collect::<Vec<_>>().join(" ")
    }

    /// Whether this call is slow and changes nothing, so that others like it may run meanwhile.
    fn runs_beside_others(&self, _arguments: &Value, _workspace: &Workspace) -> bool {
        false
    }

    /// Something that the model should be told once, such as what there is to choose from.
    fn introduction(&self) -> Option<String> {
        None
    }

    /// An error goes back to the model, so it should say how to try again.
    fn run(&self, call: &Call<'_>) -> Result<Output>;
}

/// What an observer is told of. It cannot change or stop any of it.
#[derive(Clone, Copy)]
pub enum Moment<'a> {
    BeforeAgent { message: &'a str },
    AfterAgent { message: &'a str, response: &'a str },
    BeforeTool { name: &'a str, arguments: &'a Value },
    AfterTool { name: &'a str, arguments: &'a Value, result: &'a str },
    Error(&'a str),
}

pub type Observer = fn(&Workspace, Moment<'_>, &CancellationToken);

/// A call that the gate has let through.
pub struct Call<'a> {
    pub arguments: &'a Value,
    pub workspace: &'a Workspace,
    /// The caller's tools.
    pub registry: &'a Registry,
    pub cancel: &'a CancellationToken,
    /// The number of its `CallStarted` event.
    pub seq: u64,
    /// How the policy lets a program run.
    pub confined: bool,
}

/// What a call gives back.
#[derive(Debug)]
pub struct Output {
    pub ok: bool,
    /// A few words for Logs.
    pub summary: String,
    pub text: String,
    /// The whole output in the store, if `text` is already cut.
    pub whole: Option<Hash>,
    pub exit_code: Option<i32>,
    /// Why the call failed, if that has a code.
    pub code: Option<ErrorCode>,
}

impl Output {
    pub fn new(summary: impl Into<String>, text: impl Into<String>) -> Self {
        Self { ok: true, summary: summary.into(), text: text.into(), whole: None, exit_code: None, code: None }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadArguments(String);

impl Call<'_> {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, BadArguments> {
        T::deserialize(self.arguments).map_err(|error| BadArguments(error.to_string()))
    }
}

impl Workspace {
    /// The file that the model means by `asked`, which need not exist.
    pub fn file(&self, view: View<'_>, asked: &str) -> Result<RelPath> {
        let path = view.resolve(Path::new(asked))?;
        if view.kind(&path) == Some(Kind::Folder) {
            bail!("{asked} is a folder. Use list_dir to see its files.");
        }
        let path = RelPath::new(path)?;
        if self.closes(&path) {
            bail!("{path} is hidden from you by the user's settings. Ask the user to look at it.");
        }
        Ok(path)
    }
}

/// The file or folder to list or search; the root if none is given.
fn existing(view: View<'_>, asked: Option<&str>) -> Result<PathBuf> {
    let asked = asked.filter(|asked| *asked != "/").unwrap_or_default();
    let path = view.resolve(Path::new(asked))?;
    view.kind(&path).map(|_| path).ok_or_else(|| missing(view, asked))
}

/// "No such file", with the likeliest names.
fn missing(view: View<'_>, asked: &str) -> anyhow::Error {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let wanted = name(Path::new(asked));
    let mut near = Vec::new();
    let mut seen = 0;
    view.walk(Path::new(""), &mut |path, _| {
        near.extend((strsim::normalized_damerau_levenshtein(&name(path), &wanted) > 0.75).then(|| path.to_string()));
        seen += 1;
        if near.len() < 3 && seen < 20_000 {
            std::ops::ControlFlow::Continue(())
        } else {
            std::ops::ControlFlow::Break(())
        }
    });
    match near.is_empty() {
        true => anyhow!("{asked} does not exist. Use glob or list_dir to find the file, or write_file to create it."),
        false => anyhow!("{asked} does not exist. Did you mean {}?", near.join(" or ")),
    }
}

/// A flat schema: each parameter's name, type and description, the first `required` of them required.
pub fn parameters(required: usize, list: &[(&str, &str, &str)]) -> Value {
    let property = |(name, kind, description): &(&str, &str, &str)| match *description {
        "" => ((*name).to_owned(), json!({"type": kind})),
        _ => ((*name).to_owned(), json!({"type": kind, "description": description})),
    };
    let required: Vec<&str> = list.iter().take(required).map(|(name, ..)| *name).collect();
    json!({"type": "object", "properties": list.iter().map(property).collect::<serde_json::Map<_, _>>(), "required": required})
}

/// "1 line", "2 lines".
pub fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}
