//! `memory`: keeps `recall.md`, a few observations that outlast the session.

use std::fs::File;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde::Deserialize;

use super::*;
use crate::config::SandboxMode;
use crate::repo::{Mode, Version, write_in_project};

pub const RECALL_FILE: &str = "recall.md";
const MAX_BYTES: usize = 4_096;
const MAX_OBSERVATION_CHARS: usize = 240;
const KINDS: [&str; 4] = ["fact", "pref", "proc", "fix"];
/// How an order opens. A later session would read it without the conversation that gave it its meaning.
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

    fn run(&self, call: &Call<'_>) -> Result<Output> {
        let Arguments { action, text, kind } = call.parse()?;
        let workspace = call.workspace;
        let project = &workspace.project;
        let path = RelPath::new(RECALL_FILE)?;
        ensure!(
            workspace.config().settings.policy.sandbox != SandboxMode::ReadOnly,
            "Nothing is remembered in a read-only sandbox. Go on without it."
        );
        ensure!(workspace.may_remember, "Nothing is remembered in this run. Go on without it.");
        // Another Galley may be writing to it too.
        project.prepare_data()?;
        let turn = File::create(project.data.join("recall.lock"))?;
        turn.lock()?;
        let old = project.read(&path)?.unwrap_or_else(|| Version::new(Mode::File(0o600), ""));
        ensure!(
            old.mode != Mode::Link && old.is_text(),
            "{RECALL_FILE} is a link or is not UTF-8 text, so it is left alone. Tell the user."
        );

        let mut recall = Recall {
            lines: text::plain(old.bytes()).lines().map(str::to_owned).collect(),
            today: jiff::ZonedDateTime::now().date().to_string(),
            session: workspace.recorder.read(|state| state.session.clone()),
            ending: crate::draft::line_ending(old.bytes()).len(),
        };
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let output = match action.unwrap_or_default().to_lowercase().as_str() {
            "add" | "" => {
                let redactor = workspace.redactor();
                ensure!(
                    !redactor.has_secret(text.as_bytes())
                        && !crate::policy::states_a_secret(&text)
                        && !redactor.placeholder().is_some_and(|mark| !mark.is_empty() && text.contains(mark)),
                    "Not saved: it holds a secret. Say where the secret is kept, not what it is."
                );
                recall.add(kind.as_deref().unwrap_or("fact"), &text)?
            }
            "confirm" => recall.confirm(recall.find(&text)?),
            "delete" | "remove" | "drop" => {
                Output::new("deleted", format!("Deleted: {}", recall.lines.remove(recall.find(&text)?)))
            }
            _ => bail!(BadArguments("action is add, confirm or delete".to_owned())),
        };
        let new = text::rewrite(old.bytes(), &recall.lines.iter().map(|line| format!("{line}\n")).collect::<String>());
        if new != old.bytes() {
            let file = project.root.join(&path);
            project
                .git
                .iter()
                .try_for_each(|git| git.exclude(&format!("/{RECALL_FILE}")))
                .context("cannot have git ignore the memory")?;
            write_in_project(&file, &new).with_context(|| format!("cannot write {RECALL_FILE}"))?;
        }
        Ok(output)
    }
}

/// The file's lines. Those that are no entries were written by a person, and leave only if they are deleted by name.
struct Recall {
    lines: Vec<String>,
    today: String,
    session: String,
    /// The length of a line's ending.
    ending: usize,
}

/// `2026-03-01 [fact] SESSION observation ?`
struct Entry<'a> {
    date: &'a str,
    session: &'a str,
    observation: &'a str,
    confirmed: bool,
}

impl<'a> Entry<'a> {
    fn read(line: &'a str) -> Option<Self> {
        static FORMAT: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r"^\s*(?:[-*]\s+)?([0-9]{4}-[0-9]{2}-[0-9]{2})\s+\[(?i:fact|pref|proc|fix)\]\s+(\S+)\s+(\S.*)$")
                .ok()
        });
        let (_, [date, session, rest]) = FORMAT.as_ref()?.captures(line)?.extract();
        Some(Self { date, session, observation: unmarked(rest), confirmed: !rest.trim_end().ends_with('?') })
    }
}

fn unmarked(text: &str) -> &str {
    text.trim_end_matches(|c: char| c == '?' || c.is_whitespace())
}

/// Text as it is compared: letter case, spacing and a closing mark make no difference.
fn gist(text: &str) -> String {
    unmarked(text).trim_end_matches('.').split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

impl Recall {
    fn size(&self) -> usize {
        self.lines.iter().map(|line| line.len() + self.ending).sum()
    }

    fn entries(&self) -> impl Iterator<Item = (usize, Entry<'_>)> {
        self.lines.iter().enumerate().filter_map(|(at, line)| Some((at, Entry::read(line)?)))
    }

    fn exactly(&self, observation: &str) -> Option<usize> {
        self.entries().find(|(_, entry)| gist(entry.observation) == gist(observation)).map(|(at, _)| at)
    }

    fn find(&self, words: &str) -> Result<usize> {
        let wanted = gist(words);
        let hits: Vec<usize> =
            (0..self.lines.len()).filter(|at| !wanted.is_empty() && gist(&self.lines[*at]).contains(&wanted)).collect();
        match (self.exactly(words), hits.as_slice()) {
            (Some(at), _) | (None, &[at]) => Ok(at),
            (None, []) => bail!("No entry has those words. Copy some from one, as read_file shows {RECALL_FILE}."),
            (None, _) => bail!("{} entries have those words. Give more of the one that you mean.", hits.len()),
        }
    }

    fn add(&mut self, kind: &str, text: &str) -> Result<Output> {
        // Models also copy the form of the lines that they were shown.
        let observation = unmarked(Entry::read(text).map_or(text, |entry| entry.observation));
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
        if let Some(at) = self.exactly(observation) {
            return Ok(self.confirm(at));
        }
        let line = format!("{} [{kind}] {} {observation} ?", self.today, self.session);
        let mut told = format!("Saved: {line}");
        let mut summary = "saved";
        while self.size() + line.len() + self.ending > MAX_BYTES {
            // Guesses that no later session confirmed go first, but not this session's, which have had no chance.
            let weakest =
                self.entries().min_by_key(|(_, entry)| (entry.confirmed || entry.session == self.session, entry.date));
            let (at, _) = weakest
                .with_context(|| format!("Not saved: {RECALL_FILE} is full. Delete its least useful lines first."))?;
            told += &format!("\nThe memory was full, so this was dropped: {}", self.lines.remove(at));
            summary = "saved; one dropped";
        }
        if self.size() + 2 * (line.len() + self.ending) > MAX_BYTES {
            told += "\nThe memory is full. Before you add more, delete its least useful entry.";
        }
        self.lines.push(line);
        Ok(Output::new(summary, told))
    }

    fn confirm(&mut self, at: usize) -> Output {
        let line = &self.lines[at];
        match Entry::read(line) {
            Some(entry) if !entry.confirmed && entry.session == self.session => {
                Output::new("unchanged", "That is saved, but keeps its ? until a later session confirms it.")
            }
            Some(entry) => {
                // The date is when it was last seen to hold, which keeps it from being dropped.
                self.lines[at] = unmarked(line).replacen(entry.date, &self.today, 1);
                Output::new("confirmed", format!("Confirmed: {}", self.lines[at]))
            }
            None => Output::new("unchanged", "A person wrote that line, so it needs no confirming."),
        }
    }
}

/// What a person who reads the file would not see, and a model would.
fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}
