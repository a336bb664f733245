//! Takes a commit message out of a model's answer.

use super::parts::{SubjectParts, ticket_id};
use super::phrase::printable;

const LABELS: [&str; 4] = ["commit message:", "subject:", "message:", "body:"];
const PREAMBLES: [&str; 6] = ["```", "Sure", "Certainly", "Okay", "Here is ", "Here's "];
const MAX_SUBJECT_CHARS: usize = 200;
const BODY_COLUMNS: usize = 72;
const MAX_BODY_LINES: usize = 16;
/// Where one of these starts a line, the message has ended. `git am` would cut it there too.
const BODY_ENDS: [&str; 5] = ["```", "---", "diff -", "Index: ", "@@ "];

/// A commit message that a model wrote.
#[derive(Debug, PartialEq, Eq)]
pub struct ModelMessage {
    pub subject: String,
    /// Wrapped. It may be empty.
    pub body: String,
}

impl ModelMessage {
    /// `None` if the answer has no subject. A ticket stays in the subject only if `context` names it, since a model may
    /// copy one from the log.
    pub fn read(answer: &str, context: &str) -> Option<Self> {
        let lines: Vec<String> = answer.lines().map(printable).collect();
        let is_preamble = |line: &String| {
            line.is_empty() || PREAMBLES.iter().any(|start| line.starts_with(start)) || unwrapped(line).ends_with(':')
        };
        let start = lines.iter().position(|line| !is_preamble(line))?;
        let mut subject = unwrapped(without_label(unwrapped(&lines[start]))).trim_end_matches('.');
        if let Some(ticket) = SubjectParts::of(subject).ticket
            && ticket_id(ticket).is_some_and(|id| !context.to_uppercase().contains(id))
        {
            subject = subject[ticket.len()..].trim_start_matches([' ', '-']);
        }
        let summary = SubjectParts::of(subject).summary;
        let is_subject = summary.starts_with(|c: char| c.is_alphabetic() || c == '`')
            && (summary.contains(' ') || !summary.is_ascii())
            && !["I ", "I'", "Sorry"].iter().chain(&BODY_ENDS).any(|start| summary.starts_with(start))
            && subject.chars().count() <= MAX_SUBJECT_CHARS;
        is_subject.then(|| Self { subject: subject.to_owned(), body: body_of(&lines[start + 1..]) })
    }
}

/// The line without the quotes or the Markdown around all of it.
fn unwrapped(line: &str) -> &str {
    let mut line = line.trim_start_matches("# ").trim_start_matches("## ").trim_start_matches("### ");
    for mark in ["**", "`", "\"", "'"] {
        let inner = line.strip_prefix(mark).and_then(|rest| rest.strip_suffix(mark));
        line = inner.filter(|inner| !inner.contains(mark)).unwrap_or(line);
    }
    line
}

fn without_label(line: &str) -> &str {
    let bare = line.trim_start_matches('*');
    let label = LABELS.iter().find(|label| bare.get(..label.len()).is_some_and(|it| it.eq_ignore_ascii_case(label)));
    label.map_or(line, |label| bare[label.len()..].trim_start_matches(['*', ' ']))
}

/// Such as `Signed-off-by: …`. Only the user and their settings may add one.
fn is_trailer(line: &str) -> bool {
    let is_key = |key: &str| key.contains('-') && key.chars().all(|c| c.is_ascii_alphabetic() || c == '-');
    line.split_once(": ").is_some_and(|(key, _)| line.starts_with(char::is_alphabetic) && is_key(key))
}

fn is_list_item(line: &str) -> bool {
    line.starts_with("- ") || line.starts_with("* ")
}

/// As many whole paragraphs and list items as a body should have.
fn body_of(lines: &[String]) -> String {
    let lines = lines.iter().take_while(|line| !BODY_ENDS.iter().any(|end| line.starts_with(end)));
    let lines: Vec<&str> = lines.map(|line| without_label(line)).filter(|line| !is_trailer(line)).collect();
    let mut body: Vec<String> = Vec::new();
    for paragraph in lines.split(|line| line.is_empty()) {
        for (index, item) in paragraph.chunk_by(|_, next| !is_list_item(next)).enumerate() {
            let wrapped = wrap(item.join(" ").trim_start_matches(['#', ' ']));
            if body.len() + wrapped.len() > MAX_BODY_LINES {
                return body.join("\n");
            }
            if index == 0 && !body.is_empty() {
                body.push(String::new());
            }
            body.extend(wrapped);
        }
    }
    body.join("\n").trim_end().to_owned()
}

fn wrap(text: &str) -> Vec<String> {
    let indent = if is_list_item(text) { "  " } else { "" };
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        // Git's editor takes a line that starts with `#` for a comment.
        let must_follow = word.starts_with('#') || word.starts_with("---");
        match lines.last_mut() {
            Some(line) if must_follow || line.chars().count() + word.chars().count() < BODY_COLUMNS => {
                line.push(' ');
                line.push_str(word);
            }
            Some(_) => lines.push(format!("{indent}{word}")),
            None => lines.push(word.to_owned()),
        }
    }
    lines
}
