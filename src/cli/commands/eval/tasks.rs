//! The built-in tasks, which are data: one file a language under `assets/eval`.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::cli::status::wrong_usage;
use crate::config::spelling;
use crate::repo::RelPath;

const LANGUAGES: [&str; 5] = [
    include_str!("../../../../assets/eval/python.toml"),
    include_str!("../../../../assets/eval/javascript.toml"),
    include_str!("../../../../assets/eval/c.toml"),
    include_str!("../../../../assets/eval/rust.toml"),
    include_str!("../../../../assets/eval/shell.toml"),
];

pub type Files = BTreeMap<RelPath, String>;

#[derive(Deserialize)]
struct LanguageFile {
    #[serde(flatten)]
    language: Language,
    task: Vec<Task>,
}

#[derive(Clone, Default, Deserialize)]
pub struct Language {
    #[serde(rename = "language")]
    pub name: String,
    /// Where a task's test is put, once the model has finished.
    pub test_file: String,
    /// Runs that file.
    pub command: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub name: String,
    pub level: Level,
    pub request: String,
    pub files: Files,
    /// The files that the reference solution writes.
    pub solution: Files,
    /// Prints `PASSED` as its last act, so that code which merely exits with 0 does not pass.
    pub test: String,
    #[serde(skip)]
    pub language: Language,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// A change of a line or two, in a file that the request names.
    Easy,
    /// The model must find the place, change several files, or work out the logic.
    Medium,
}

/// The tasks that have one of `names` as their name, level or language; all if there is none. Easy ones come first.
pub fn chosen(names: &[String]) -> Result<Vec<Task>> {
    let mut tasks = Vec::new();
    for text in LANGUAGES {
        let LanguageFile { language, task } = toml::from_str(text)?;
        tasks.extend(task.into_iter().map(|task| Task { language: language.clone(), ..task }));
    }
    tasks.sort_by_key(|task| task.level);
    if let Some(name) = names.iter().find(|name| !tasks.iter().any(|task| task.matches(name))) {
        let text = format!(
            "{name} is no task, level or language; `galley eval --list` shows them. To choose a model, use --model."
        );
        bail!(wrong_usage(text));
    }
    tasks.retain(|task| names.is_empty() || names.iter().any(|name| task.matches(name)));
    Ok(tasks)
}

impl Task {
    fn matches(&self, name: &str) -> bool {
        [&self.name, &self.language.name, &spelling(self.level)].iter().any(|known| known.eq_ignore_ascii_case(name))
    }
}
