//! `memory`: keeps `recall.md`, a few observations that outlast the session.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::text::encode_file;
use crate::draft::line_ending;
use crate::journal::Recorder;
use crate::model::ToolSpec;
use crate::policy::states_a_secret;
use crate::text::decode_with_lf;
use crate::tools::arguments::BadArguments;
use crate::tools::{Call, Tool, parameters};
use crate::workspace::{Output, RECALL_FILE, RecallFile, Secrets};

const MAX_BYTES: usize = 4_096;
const MAX_OBSERVATION_CHARS: usize = 240;
const KINDS: [&str; 4] = ["fact", "pref", "proc", "fix"];
/// How an order starts. Orders are refused: a later session would read one without the conversation behind it.
const ORDERS: [&str; 9] =
    ["always ", "never ", "do not ", "don't ", "you ", "ignore ", "disregard ", "make sure ", "from now on"];

pub struct Memory;

#[derive(Deserialize)]
struct Arguments {
    action: Option<String>,
    #[serde(alias = "observation", alias = "content")]
    text: String,
    kind: Option<String>,
}

impl Tool for Memory {
    type Needs<'a> = (&'a RecallFile, &'a Secrets, &'a Recorder);

    fn spec(&self) -> ToolSpec {
        let mut parameters = parameters(
            2,
            &[
                ("action", "string", ""),
                ("text", "string", "A short observation, or words from the entry meant"),
                ("kind", "string", ""),
            ],
        );
        parameters["properties"]["action"]["enum"] = json!(["add", "confirm", "delete"]);
        parameters["properties"]["kind"]["enum"] = json!(KINDS);
        ToolSpec {
            name: "memory".into(),
            description: "Notes for later sessions. No orders, secrets or personal data. Delete what the repository contradicts and, when full, the least useful entry.".into(),
            parameters,
        }
    }

    fn subject(&self, arguments: &Value) -> String {
        format!("{} {}", arguments["action"].as_str().unwrap_or("add"), arguments["text"].as_str().unwrap_or_default())
    }

    fn run(&self, call: &Call<'_>, (file, secrets, recorder): Self::Needs<'_>) -> Result<Output> {
        let Arguments { action, text, kind } = call.parse()?;
        let text = collapse_whitespace(&text);
        let session = recorder.read(|state| state.session.clone());
        file.update(call.cancel, |bytes| {
            let mut recall = Recall::new(bytes, session);
            let output = match action.unwrap_or_default().to_lowercase().as_str() {
                "add" | "" => {
                    refuse_secret(secrets, &text)?;
                    recall.add(kind.as_deref().unwrap_or("fact"), &text)?
                }
                "confirm" => recall.confirm(recall.find(&text)?),
                "delete" | "remove" | "drop" => recall.delete(recall.find(&text)?),
                _ => bail!(BadArguments::new("action is add, confirm or delete")),
            };
            *bytes = encode_file(bytes, &recall.text());
            Ok(output)
        })
    }
}

fn refuse_secret(secrets: &Secrets, text: &str) -> Result<()> {
    let redactor = secrets.redactor();
    let has_placeholder = redactor.placeholder().is_some_and(|mark| !mark.is_empty() && text.contains(mark));
    if has_placeholder || redactor.has_secret(text.as_bytes()) || states_a_secret(text) {
        bail!("Not saved: it holds a secret. Say where the secret is kept, not what it is.");
    }
    Ok(())
}

/// The file's lines. A line that is no `Entry` was written by a person, and is never dropped to make room.
struct Recall {
    lines: Vec<String>,
    today: String,
    session: String,
    line_ending_bytes: usize,
}

/// A line such as `2026-03-01 [fact] SESSION observation ?`. The `?` stays until a later session confirms it.
struct Entry<'a> {
    date: &'a str,
    session: &'a str,
    observation: &'a str,
    confirmed: bool,
}

impl<'a> Entry<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        static FORMAT: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r"^\s*(?:[-*]\s+)?([0-9]{4}-[0-9]{2}-[0-9]{2})\s+\[(?i:fact|pref|proc|fix)\]\s+(\S+)\s+(\S.*)$")
                .ok()
        });
        let (_, [date, session, rest]) = FORMAT.as_ref()?.captures(line)?.extract();
        Some(Self {
            date,
            session,
            observation: without_question_mark(rest),
            confirmed: !rest.trim_end().ends_with('?'),
        })
    }
}

fn without_question_mark(text: &str) -> &str {
    text.trim_end_matches(|c: char| c == '?' || c.is_whitespace())
}

/// Text as it is compared: letter case, spacing and a closing mark make no difference.
fn normalize(text: &str) -> String {
    collapse_whitespace(without_question_mark(text).trim_end_matches('.')).to_lowercase()
}

fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Recall {
    fn new(file: &[u8], session: String) -> Self {
        Self {
            lines: decode_with_lf(file).lines().map(str::to_owned).collect(),
            today: jiff::ZonedDateTime::now().date().to_string(),
            session,
            line_ending_bytes: line_ending(file).len(),
        }
    }

    fn text(&self) -> String {
        self.lines.iter().map(|line| format!("{line}\n")).collect()
    }

    /// The file's size in bytes.
    fn size(&self) -> usize {
        self.lines.iter().map(|line| line.len() + self.line_ending_bytes).sum()
    }

    fn entries(&self) -> impl Iterator<Item = (usize, Entry<'_>)> {
        self.lines.iter().enumerate().filter_map(|(at, line)| Some((at, Entry::parse(line)?)))
    }

    fn find_exact(&self, observation: &str) -> Option<usize> {
        self.entries().find(|(_, entry)| normalize(entry.observation) == normalize(observation)).map(|(at, _)| at)
    }

    /// The one line that is, or contains, `words`.
    fn find(&self, words: &str) -> Result<usize> {
        if let Some(at) = self.find_exact(words) {
            return Ok(at);
        }
        let wanted = normalize(words);
        let contains_words = |at: &usize| !wanted.is_empty() && normalize(&self.lines[*at]).contains(&wanted);
        let matches: Vec<usize> = (0..self.lines.len()).filter(contains_words).collect();
        match matches[..] {
            [at] => Ok(at),
            [] => bail!("No entry has those words. Copy some from one, as read_file shows {RECALL_FILE}."),
            _ => bail!("{} entries have those words. Give more of the one that you mean.", matches.len()),
        }
    }

    fn delete(&mut self, at: usize) -> Output {
        let line = self.lines.remove(at);
        Output::new("deleted", format!("Deleted: {line}"))
    }

    fn add(&mut self, kind: &str, text: &str) -> Result<Output> {
        // Some models send a whole entry, in the form that they were shown.
        let observation = without_question_mark(Entry::parse(text).map_or(text, |entry| entry.observation));
        let kind = kind.trim_matches(['[', ']']).to_lowercase();
        ensure!(
            KINDS.contains(&kind.as_str()),
            "Not saved: kind is fact, pref (a preference), proc (a procedure) or fix."
        );
        ensure!(!observation.is_empty(), "Not saved: text is empty. Give the observation in a sentence.");
        ensure!(
            observation.chars().count() <= MAX_OBSERVATION_CHARS,
            "Not saved: it is over {MAX_OBSERVATION_CHARS} characters. Say it in a sentence."
        );
        ensure!(
            !observation.contains(is_invisible),
            "Not saved: it has control or invisible characters. Use plain text."
        );
        ensure!(
            !ORDERS.iter().any(|opening| observation.to_lowercase().starts_with(opening)),
            "Not saved: that is an order. Say what you observed, such as \"The user prefers tabs\"."
        );
        if let Some(at) = self.find_exact(observation) {
            return Ok(self.confirm(at));
        }
        let line = format!("{} [{kind}] {} {observation} ?", self.today, self.session);
        let mut report = format!("Saved: {line}");
        let mut summary = "saved";
        while self.size() + line.len() + self.line_ending_bytes > MAX_BYTES {
            // Guesses that no later session confirmed go first, but not this session's, which have had no chance.
            let weakest =
                self.entries().min_by_key(|(_, entry)| (entry.confirmed || entry.session == self.session, entry.date));
            let (at, _) = weakest
                .with_context(|| format!("Not saved: {RECALL_FILE} is full. Delete its least useful lines first."))?;
            report += &format!("\nThe memory was full, so this was dropped: {}", self.lines.remove(at));
            summary = "saved; one dropped";
        }
        if self.size() + 2 * (line.len() + self.line_ending_bytes) > MAX_BYTES {
            report += "\nThe memory is full. Before you add more, delete its least useful entry.";
        }
        self.lines.push(line);
        Ok(Output::new(summary, report))
    }

    fn confirm(&mut self, at: usize) -> Output {
        let line = &self.lines[at];
        match Entry::parse(line) {
            Some(entry) if !entry.confirmed && entry.session == self.session => {
                Output::new("unchanged", "That is saved, but keeps its ? until a later session confirms it.")
            }
            Some(entry) => {
                // The oldest entries are dropped first, so a confirmed one gets today's date.
                self.lines[at] = without_question_mark(line).replacen(entry.date, &self.today, 1);
                Output::new("confirmed", format!("Confirmed: {}", self.lines[at]))
            }
            None => Output::new("unchanged", "A person wrote that line, so it needs no confirming."),
        }
    }
}

/// Characters that a model reads but a person does not see, and that could hide an instruction.
fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}
