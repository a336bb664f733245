//! Reads the small text files that people write for Galley.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;

use crate::text::{decode_text, decode_valid_text};

const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// The error names the line.
pub fn read_yaml<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_saphyr::from_str(&decode_text(text.as_bytes())).map_err(|error| anyhow!("{}", error.without_snippet()))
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
    let mut bytes = Vec::new();
    fs::File::open(path)?.take(MAX_SETTINGS_BYTES).read_to_end(&mut bytes)?;
    let text = decode_valid_text(&bytes).context("it is not UTF-8 text; save it as that")?;
    Ok(Some(text.into_owned()))
}

/// Markdown with front matter, as in a saved prompt, a sub-agent or a skill.
pub struct Document<'a> {
    pub front: &'a str,
    pub body: &'a str,
}

impl<'a> Document<'a> {
    pub fn of(text: &'a str) -> Self {
        Self::split(text).unwrap_or(Self { front: "", body: text })
    }

    /// `None` unless the text starts with front matter between two `---` lines.
    fn split(text: &'a str) -> Option<Self> {
        let (first, rest) = text.trim_start().split_once('\n')?;
        if first.trim_end() != "---" {
            return None;
        }
        let length = rest.split_inclusive('\n').take_while(|line| line.trim_end() != "---").map(str::len).sum();
        let (front, after) = rest.split_at(length);
        Some(Self { front, body: after.strip_prefix("---")?.trim() })
    }

    /// As `of`, but fails if the front matter is not closed, since its fields would be ignored, or if there is no body.
    pub fn whole(text: &'a str) -> Result<Self> {
        let document = Self::of(text);
        ensure!(
            !document.body.trim_start().starts_with("---"),
            "its front matter has no closing --- on a line of its own"
        );
        ensure!(!document.body.trim().is_empty(), "it has no text below its front matter");
        Ok(document)
    }

    /// The names of its fields, as they are written.
    pub fn names(&self) -> Vec<&'a str> {
        let lines = self.front.lines().filter(|line| Some(indent(line)) == self.top_indent());
        let fields = lines.filter(|line| !line.trim_start().starts_with(['-', '#']));
        fields.filter_map(|line| Some(line.split_once(':')?.0.trim())).collect()
    }

    fn top_indent(&self) -> Option<usize> {
        self.front
            .lines()
            .filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'))
            .map(indent)
            .min()
    }

    /// A field that holds a YAML mapping. The other fields need not be valid YAML.
    pub fn mapping(&self, name: &str) -> Option<serde_json::Map<String, serde_json::Value>> {
        let top = self.top_indent()?;
        let is_wanted =
            |line: &&str| indent(line) == top && line.split(':').next().is_some_and(|key| key.trim() == name);
        let mut lines =
            self.front.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
        let first = lines.find(is_wanted)?;
        let field: Vec<&str> = [first].into_iter().chain(lines.take_while(|line| indent(line) > top)).collect();
        let read: serde_json::Value = read_yaml(&field.join("\n")).ok()?;
        read[name].as_object().cloned()
    }

    /// A field's value, joined into one line. It is not parsed as YAML, since what people write here often is not valid:
    /// `argument-hint: [a] [b]`.
    pub fn field(&self, name: &str) -> Option<String> {
        let mut lines = self.front.lines().filter(|line| !line.trim().is_empty());
        let top = self.top_indent()?;
        let is_wanted = |(key, _): &(&str, &str)| indent(key) == top && key.trim().eq_ignore_ascii_case(name);
        let first = lines.find_map(|line| line.split_once(':').filter(is_wanted))?.1.trim();
        let more = lines.take_while(|line| indent(line) > top || line.trim_start().starts_with(['-', '#']));
        let is_plain = !first.starts_with(['>', '|', '"', '\'']);
        let lines = [first].into_iter().filter(|first| !first.starts_with(['>', '|'])).chain(more);
        let words =
            lines.flat_map(|line| line.split_whitespace().take_while(|word| !(is_plain && word.starts_with('#'))));
        let value = words.collect::<Vec<_>>().join(" ");
        let unquoted = ['"', '\''].into_iter().find_map(|quote| Some(value.strip_prefix(quote)?.rsplit_once(quote)?.0));
        Some(unquoted.unwrap_or(&value).to_owned()).filter(|value| !value.is_empty())
    }
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

#[cfg(test)]
mod tests {
    use super::Document;

    #[test]
    fn fields_are_read_as_people_write_them() {
        let text = "---\r\nmetadata:\r\n  name: inner\r\nName: 'a # b' # c\r\ntools: # few\r\n- grep # not shell\r\n- glob\r\n---\r\nBody";
        let fields = ["name", "tools", "absent"].map(|name| Document::of(text).field(name).unwrap_or_default());
        assert_eq!(fields, ["a # b", "- grep - glob", ""]);
        assert!(
            ["---\ntools: grep\nBody", "---\rtools: grep\r---\rBody", "---\n---\n"]
                .iter()
                .all(|text| Document::whole(text).is_err())
        );
    }
}
