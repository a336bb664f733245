//! Takes a subject apart: its ticket, its prefix and its summary.

/// Each Conventional Commit type, and the verbs that suggest it.
pub(super) const TYPES: [(&str, &[&str]); 11] = [
    ("fix", &["fix", "fixes", "repair", "correct", "resolve", "prevent", "handle", "avoid", "stop"]),
    ("feat", &["add", "implement", "support", "create", "introduce", "allow", "write"]),
    ("refactor", &["refactor", "rename", "move", "extract", "simplify", "split", "inline", "tidy", "clean"]),
    ("perf", &["speed", "optimise", "optimize"]),
    ("docs", &["document"]),
    ("test", &["test"]),
    ("style", &["format", "reformat"]),
    ("build", &["bump", "upgrade"]),
    ("revert", &["revert", "undo"]),
    ("chore", &["remove", "delete", "drop"]),
    ("ci", &[]),
];
const MAX_AREA_BYTES: usize = 40;

/// A Conventional Commit subject: `kind(scope)!: summary`.
#[derive(Clone, Copy)]
pub struct ConventionalParts<'a> {
    pub kind: &'a str,
    pub scope: Option<&'a str>,
    pub is_breaking: bool,
    pub summary: &'a str,
}

pub fn conventional_parts(line: &str) -> Option<ConventionalParts<'_>> {
    let (head, summary) = line.split_once(": ")?;
    let is_breaking = head.ends_with('!');
    let head = head.trim_end_matches('!');
    let (kind, scope) = match head.strip_suffix(')').and_then(|head| head.split_once('(')) {
        Some((kind, scope)) => (kind, Some(scope)),
        None => (head, None),
    };
    let is_known = TYPES.iter().any(|(known, _)| *known == kind);
    is_known.then_some(ConventionalParts { kind, scope, is_breaking, summary })
}

#[derive(Clone, Copy)]
pub(super) enum Prefix<'a> {
    Conventional(ConventionalParts<'a>),
    /// Such as `net/http`.
    Area(&'a str),
}

#[derive(Clone, Copy)]
pub(super) struct SubjectParts<'a> {
    /// As it is written, such as `[SHOP-12]`, `SHOP-12:` or `#12`.
    pub ticket: Option<&'a str>,
    pub prefix: Option<Prefix<'a>>,
    pub summary: &'a str,
}

impl<'a> SubjectParts<'a> {
    pub fn of(line: &'a str) -> Self {
        let (ticket, line) = match line.split_once(' ') {
            Some((first, rest)) if ticket_id(first).is_some() => (Some(first), rest.trim_start_matches("- ")),
            _ => (None, line),
        };
        if let Some(parts) = conventional_parts(line) {
            return Self { ticket, prefix: Some(Prefix::Conventional(parts)), summary: parts.summary };
        }
        match line.split_once(": ").filter(|(head, _)| is_area(head)) {
            Some((area, summary)) => Self { ticket, prefix: Some(Prefix::Area(area)), summary },
            None => Self { ticket, prefix: None, summary: line },
        }
    }
}

fn is_area(word: &str) -> bool {
    (1..=MAX_AREA_BYTES).contains(&word.len()) && word.chars().all(|c| c.is_alphanumeric() || "-_./,".contains(c))
}

/// `SHOP-12` of `[SHOP-12]`, if the word names a ticket.
pub(super) fn ticket_id(word: &str) -> Option<&str> {
    let id = word.trim_end_matches(':').trim_start_matches(['[', '(']).trim_end_matches([']', ')']);
    let (project, number) = id.split_once(['-', '#'])?;
    let is_project = if id.starts_with('#') {
        true
    } else {
        project.starts_with(|c: char| c.is_ascii_uppercase())
            && project.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit())
    };
    (is_project && !number.is_empty() && number.chars().all(|c| c.is_ascii_digit())).then_some(id)
}
