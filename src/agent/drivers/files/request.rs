//! What the user asked for, and which files their words name.

use std::sync::Arc;

use crate::protocol::{Message, Origin, Role};

/// A small model's window holds no more.
pub const MAX_FILES: usize = 4;
const MAX_NAMES: usize = 16;

const BARE_NAMES: [&str; 5] = ["Makefile", "Dockerfile", "Justfile", "Gemfile", "README"];
/// `os.path` looks like a file too, so one is created only with an extension from this list.
const NEW_FILE_KINDS: [&str; 28] = [
    "py", "js", "mjs", "ts", "tsx", "jsx", "rs", "go", "c", "h", "cc", "cpp", "java", "kt", "cs", "rb", "php", "lua",
    "sh", "sql", "html", "css", "md", "txt", "json", "toml", "yaml", "yml",
];

pub struct Request {
    text: String,
    position: usize,
    /// The words in it that may be files.
    names: Vec<String>,
}

/// The paths of the files that a request names.
#[derive(Default)]
pub struct Found {
    pub existing: Vec<String>,
    pub new: Vec<String>,
}

impl Request {
    /// All that the user has said since the last answer. Galley's notes are left out: a small model would answer them.
    pub fn latest(messages: &[Arc<Message>]) -> Self {
        let is_request = |message: &Arc<Message>| message.role == Role::User && !message.text().is_empty();
        let is_answer = |message: &Arc<Message>| {
            let only_looks_up_files =
                message.has_calls() && matches!(Origin::of(message), Some(Origin::Galley | Origin::TakenOver));
            message.role == Role::Assistant && !only_looks_up_files
        };
        let position = messages.iter().rposition(is_request).unwrap_or(0);
        let first = messages[..position].iter().rposition(is_answer).map_or(0, |answer| answer + 1);
        let requests = messages.iter().skip(first).filter(|message| is_request(message));
        let text = requests.map(|message| message.text()).collect::<Vec<_>>().join("\n\n");
        let mut names = Vec::new();
        for name in text.split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c)).filter_map(file_name) {
            if names.len() < MAX_NAMES && !names.iter().any(|known| known == name) {
                names.push(name.to_owned());
            }
        }
        Self { text, position, names }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The index of its last message in the conversation.
    pub fn position(&self) -> usize {
        self.position
    }

    pub fn names_files(&self) -> bool {
        !self.names.is_empty()
    }

    pub fn has_word(&self, wanted: &[&str]) -> bool {
        self.words().any(|word| wanted.iter().any(|wanted| wanted.eq_ignore_ascii_case(word)))
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
    }

    pub fn is_question(&self) -> bool {
        let first = self.words().next().unwrap_or_default().to_lowercase();
        let is_a_polite_order = self.has_word(&["you", "please"]) && !self.has_word(&["explain", "describe", "tell"]);
        ["explain", "describe", "summarise", "summarize"].contains(&first.as_str())
            || (self.text.trim_end().ends_with('?') && !is_a_polite_order)
    }

    /// A pattern that matches each name at any depth.
    pub fn glob_pattern(&self) -> String {
        let names = self.names.iter().map(|name| match name.rsplit_once('/') {
            Some((_, last)) if name.starts_with(['/', '.']) => last,
            _ => name,
        });
        match &names.collect::<Vec<_>>()[..] {
            [only] => format!("**/{only}"),
            several => format!("**/{{{}}}", several.join(",")),
        }
    }

    /// Picks the files out of `glob`'s listing. The error is a question for the user.
    pub fn locate(&self, listing: &str) -> Result<Found, String> {
        let mut found = Found::default();
        for name in &self.names {
            let ends_with =
                |long: &str, short: &str| long.strip_suffix(short).is_some_and(|start| start.ends_with('/'));
            let mut paths: Vec<&str> = listing.lines().filter(|path| path == name).collect();
            if paths.is_empty() {
                paths = listing.lines().filter(|path| ends_with(path, name) || ends_with(name, path)).collect();
            }
            match paths[..] {
                [] if self.creates(name) => found.new.push(name.clone()),
                [] => {}
                [path] if found.existing.iter().any(|known| known == path) => {}
                [path] => found.existing.push(path.to_owned()),
                [one, other, ..] => {
                    return Err(format!(
                        "Several files are called {name}, such as {one} and {other}. Ask again with its path."
                    ));
                }
            }
        }
        let missing = self.names.iter().find(|name| is_of_a_known_kind(name));
        match (found.existing.len() + found.new.len(), missing) {
            (0, Some(name)) if !self.is_question() => {
                Err(format!("There is no {name} here. Check the name, or ask to create it."))
            }
            (count, _) if count > MAX_FILES => {
                Err(format!("This model can be given {MAX_FILES} files at a time. Ask again with fewer."))
            }
            _ => Ok(found),
        }
    }

    fn creates(&self, name: &str) -> bool {
        is_of_a_known_kind(name) && self.has_word(&["create", "write", "add", "new"]) && !self.is_question()
    }
}

fn is_of_a_known_kind(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| NEW_FILE_KINDS.contains(&extension))
}

fn file_name(word: &str) -> Option<&str> {
    let word = word.trim_end_matches(['.', '-', '/']).trim_start_matches("./");
    let last = word.rsplit('/').next()?;
    let has_extension = last.rsplit_once('.').is_some_and(|(_, extension)| extension.starts_with(char::is_alphabetic));
    let is_no_file = word.starts_with("//") || ["e.g", "i.e", "node.js"].contains(&word.to_lowercase().as_str());
    ((has_extension || BARE_NAMES.contains(&last)) && !is_no_file && word.len() < 256).then_some(word)
}
