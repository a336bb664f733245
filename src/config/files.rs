//! Reads the small text files that people write for Galley.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde::de::DeserializeOwned;

const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// The error names the line.
pub fn read_yaml<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_saphyr::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| anyhow!("{}", error.without_snippet()))
}

/// `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    let metadata = match fs::metadata(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        other => other?,
    };
    ensure!(metadata.is_file() && metadata.len() <= MAX_SETTINGS_BYTES, "it is not a file of at most 1 MiB");
    let mut text = String::new();
    fs::File::open(path)?.take(MAX_SETTINGS_BYTES).read_to_string(&mut text)?;
    Ok(Some(text.trim_start_matches('\u{feff}').to_owned()))
}

/// Markdown with front matter, as in a saved prompt, a sub-agent or a skill.
pub struct Document<'a> {
    front: &'a str,
    pub body: &'a str,
}

impl<'a> Document<'a> {
    pub fn of(text: &'a str) -> Self {
        let fenced =
            text.trim_start().split_once('\n').filter(|(first, _)| first.trim_end() == "---").and_then(|(_, rest)| {
                let front: usize =
                    rest.split_inclusive('\n').take_while(|line| line.trim_end() != "---").map(str::len).sum();
                Some(Self { front: &rest[..front], body: rest[front..].strip_prefix("---")?.trim() })
            });
        fenced.unwrap_or(Self { front: "", body: text })
    }

    /// On one line. Read by the line, since what people write here is often not valid YAML: `argument-hint: [a] [b]`.
    pub fn field(&self, name: &str) -> Option<String> {
        let mut lines = self.front.lines();
        let is_it = |(key, _): &(&str, &str)| key.trim().eq_ignore_ascii_case(name);
        let first = lines.find_map(|line| line.split_once(':').filter(is_it))?.1.trim();
        let more = lines.take_while(|line| line.trim().is_empty() || line.starts_with([' ', '\t', '-']));
        let words = [first].into_iter().filter(|first| !first.starts_with(['>', '|'])).chain(more);
        let value = words.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
        Some(value.trim_matches(['"', '\'']).to_owned()).filter(|value| !value.is_empty())
    }
}
