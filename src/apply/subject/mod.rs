//! Words a commit's subject in the style of the repository's log.

mod answer;
mod log_style;
mod parts;
mod phrase;
#[cfg(test)]
mod tests;

use std::path::Path;

use crate::config::{CommitSettings, Settings};
use crate::draft::Write;
use crate::text::count;
pub use answer::ModelMessage;
pub use log_style::{LogStyle, SubjectForm, recent_subjects};
pub use parts::conventional_parts;
use parts::{ConventionalParts, Prefix, SubjectParts, TYPES};
use phrase::{printable, words_of};

const MAX_SCOPE_CHARS: usize = 20;
const BUG_WORDS: [&str; 9] = ["fix", "bug", "broken", "crash", "crashes", "fails", "failing", "wrong", "typo"];
const BUILD_FILES: [&str; 9] = [
    "cargo.toml",
    "package.json",
    "package-lock.json",
    "pyproject.toml",
    "requirements.txt",
    "go.mod",
    "go.sum",
    "makefile",
    "cmakelists.txt",
];

pub struct SubjectStyle<'a> {
    pub settings: &'a Settings,
    /// `None` if the log is too short to have a style.
    pub log: Option<LogStyle>,
    /// These win over what the words and the paths suggest.
    pub kind: Option<&'a str>,
    pub scope: Option<&'a str>,
}

impl SubjectStyle<'_> {
    /// The settings decide, then a type or a scope that was asked for, and then the log.
    pub fn form(&self) -> SubjectForm {
        let names_a_type = self.kind.or(self.scope).is_some() || self.settings.commit.default_type.is_some();
        match (self.settings.git.conventional, self.log) {
            (Some(false), _) => SubjectForm::Plain,
            (None, Some(log)) if !names_a_type => log.form,
            _ => SubjectForm::Conventional,
        }
    }

    /// `None` if the log does not show the case of subjects in this form.
    fn is_capitalised(&self) -> Option<bool> {
        self.log.filter(|log| log.form == self.form()).map(|log| log.is_capitalised)
    }
}

/// A subject of one line that is a whole phrase.
///
/// `descriptions` say what the change is for, the best first: a model's subject, a request, or a patch's subject. The
/// first that fits is used, and failing those, the paths.
pub fn commit_subject(descriptions: &[&str], writes: &[Write], style: &SubjectStyle<'_>) -> String {
    let limit = style.settings.commit.max_subject.get() as usize;
    let fitted = |head: &str, summary: &str| {
        Some(format!("{head}{}", phrase::fit(summary, limit.checked_sub(head.chars().count())?)?))
    };
    let lines: Vec<String> = descriptions.iter().map(|text| phrase::opening_line(text)).collect();
    let described: Vec<Described<'_>> = lines.iter().filter_map(|line| Described::of(line, style)).collect();
    for description in &described {
        let heads = heads(Some(description), writes, style);
        // The scope is given up before any of the words.
        let whole = heads.iter().map(|head| format!("{head}{}", description.summary));
        let cut = heads.iter().filter_map(|head| fitted(head, &description.summary));
        if let Some(subject) = whole.chain(cut).find(|subject| subject.chars().count() <= limit) {
            return subject;
        }
    }

    let is_capitalised = style.is_capitalised().unwrap_or(style.form() == SubjectForm::Plain);
    let mut shortest = String::new();
    for head in heads(described.first(), writes, style) {
        for summary in summaries_of_paths(writes) {
            shortest = format!("{head}{}", phrase::with_case(&summary, is_capitalised));
            if shortest.chars().count() <= limit {
                return shortest;
            }
        }
    }
    shortest
}

/// One description of the change, taken apart.
struct Described<'a> {
    ticket: Option<&'a str>,
    prefix: Option<Prefix<'a>>,
    summary: String,
}

impl<'a> Described<'a> {
    /// `None` if the line says nothing of the change.
    fn of(line: &'a str, style: &SubjectStyle<'_>) -> Option<Self> {
        let SubjectParts { ticket, prefix, summary } = SubjectParts::of(line);
        let form = style.form();
        let (summary, usual_case) = match prefix {
            // It is a subject already, in the form that is wanted.
            Some(Prefix::Conventional(_)) if form == SubjectForm::Conventional => (summary.to_owned(), None),
            Some(Prefix::Conventional(_)) => (summary.to_owned(), Some(form == SubjectForm::Plain)),
            Some(Prefix::Area(area)) if form == SubjectForm::Plain => {
                return Some(Self { ticket, prefix, summary: format!("{area}: {}", phrase::first_sentence(summary)?) });
            }
            Some(Prefix::Area(_)) | None => (phrase::first_sentence(summary)?, Some(form == SubjectForm::Plain)),
        };
        let summary = match style.is_capitalised().or(usual_case) {
            Some(is_capitalised) => phrase::with_case(&summary, is_capitalised),
            None => summary,
        };
        Some(Self { ticket, prefix, summary })
    }

    fn conventional(&self) -> Option<ConventionalParts<'a>> {
        if let Some(Prefix::Conventional(parts)) = self.prefix { Some(parts) } else { None }
    }
}

/// What may stand before the summary, the fullest first.
fn heads(described: Option<&Described<'_>>, writes: &[Write], style: &SubjectStyle<'_>) -> Vec<String> {
    let settings = &style.settings.commit;
    let kind = printable(style.kind.unwrap_or_else(|| type_of(described, writes, settings)));
    let scope = match described.and_then(|described| described.prefix) {
        Some(Prefix::Conventional(stated)) if stated.scope.is_some() || style.form() == SubjectForm::Conventional => {
            stated.scope.map(str::to_owned)
        }
        // A request may open with a word such as `Note:`.
        Some(Prefix::Area(area)) if style.form() == SubjectForm::Area || area == area.to_lowercase() => {
            Some(area.to_owned())
        }
        // `docs(doc)` says nothing.
        _ => scope_of(writes).filter(|scope| scope.trim_end_matches('s') != kind.trim_end_matches('s')),
    };
    let scope = style.scope.or(alias_for(scope.as_deref(), writes, settings)).or(scope.as_deref());
    let scope = scope.map(printable).filter(|scope| !scope.is_empty());

    let mut heads = Vec::new();
    match style.form() {
        SubjectForm::Conventional => {
            let is_breaking = described.and_then(Described::conventional).is_some_and(|stated| stated.is_breaking);
            let mark = if is_breaking { "!" } else { "" };
            heads.extend(scope.map(|scope| format!("{kind}({scope}){mark}: ")));
            if heads.is_empty() || style.scope.is_none() {
                heads.push(format!("{kind}{mark}: "));
            }
        }
        SubjectForm::Area => {
            let area = scope.or_else(|| type_of_paths(writes).map(str::to_owned));
            heads.push(area.map(|area| format!("{area}: ")).unwrap_or_default());
        }
        SubjectForm::Plain => heads.push(String::new()),
    }
    match described.and_then(|described| described.ticket) {
        Some(ticket) => heads.iter().map(|head| format!("{ticket} {head}")).collect(),
        None => heads,
    }
}

fn type_of<'a>(described: Option<&Described<'a>>, writes: &[Write], settings: &'a CommitSettings) -> &'a str {
    let from_words = || {
        let summary = &described?.summary;
        type_of_verb(summary).or(mentions_bug(summary).then_some("fix"))
    };
    let fallback = settings.default_type.as_deref().unwrap_or(if described.is_some() { "feat" } else { "chore" });
    let stated = described.and_then(Described::conventional).map(|stated| stated.kind);
    stated.or_else(|| type_of_paths(writes)).or_else(from_words).unwrap_or(fallback)
}

/// The longest entry of `[commit] scopes_alias` that names `scope`, or a folder that holds all of the code.
fn alias_for<'a>(scope: Option<&str>, writes: &[Write], settings: &'a CommitSettings) -> Option<&'a str> {
    let code: Vec<&Write> =
        writes.iter().filter(|write| writes.len() == 1 || type_of_path(&write.path).is_none()).collect();
    let holds_all = |folder: &str| {
        let holds =
            |write: &&Write| write.path.with_extension("").starts_with(folder) || write.path.starts_with(folder);
        !code.is_empty() && code.iter().all(holds)
    };
    let matching = settings.scopes_alias.iter().filter(|(name, _)| holds_all(name) || scope == Some(name.as_str()));
    matching.max_by_key(|(name, _)| name.len()).map(|(_, alias)| alias.as_str())
}

/// The fullest first.
fn summaries_of_paths(writes: &[Write]) -> [String; 2] {
    let name = |write: &Write| printable(&write.path.file_name().unwrap_or_default().to_string_lossy());
    let verb = match (writes.iter().any(|write| write.old.is_some()), writes.iter().any(|write| write.new.is_some())) {
        (false, true) => "add",
        (true, false) => "remove",
        _ => "update",
    };
    let counted = format!("{verb} {}", count(writes.len(), "file", "files"));
    let named = match (writes, common_folder(writes)) {
        ([only], _) => format!("{verb} {}", name(only)),
        ([from, to], _) if from.new.is_none() && to.old.is_none() && name(from) != name(to) => {
            format!("rename {} to {}", name(from), name(to))
        }
        ([first, second], _) if name(first) != name(second) => format!("{verb} {} and {}", name(first), name(second)),
        (_, Some(folder)) => format!("{counted} in {}", printable(&folder.to_string_lossy())),
        _ => counted.clone(),
    };
    [named, counted]
}

fn common_folder(writes: &[Write]) -> Option<&Path> {
    let mut folders = writes.first()?.path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
    folders.find(|folder| writes.iter().all(|write| write.path.starts_with(folder)))
}

fn type_of_verb(summary: &str) -> Option<&'static str> {
    let verb = words_of(summary).next()?;
    TYPES.iter().find(|(_, verbs)| verbs.contains(&verb.as_str())).map(|(kind, _)| *kind)
}

fn mentions_bug(summary: &str) -> bool {
    words_of(summary).skip(1).any(|word| BUG_WORDS.contains(&word.as_str()))
}

/// The type that every path has, if they agree.
fn type_of_paths(writes: &[Write]) -> Option<&'static str> {
    let kind = type_of_path(&writes.first()?.path)?;
    writes.iter().all(|write| type_of_path(&write.path) == Some(kind)).then_some(kind)
}

fn type_of_path(path: &Path) -> Option<&'static str> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    let is_under = |folders: &[&str]| path.iter().any(|part| folders.iter().any(|folder| part == *folder));
    if path.starts_with(".github/workflows") || name == ".gitlab-ci.yml" {
        Some("ci")
    } else if is_under(&["test", "tests", "__tests__"])
        || name.starts_with("test_")
        || ["_test.", ".test.", ".spec."].iter().any(|mark| name.contains(mark))
    {
        Some("test")
    } else if is_under(&["doc", "docs"]) || name.ends_with(".md") || name.ends_with(".rst") {
        Some("docs")
    } else {
        (BUILD_FILES.contains(&name.as_str()) || name.ends_with(".lock")).then_some("build")
    }
}

/// The first name in the paths that is not generic, if they all share it. Tests and documents that go with the code do not count.
fn scope_of(writes: &[Write]) -> Option<String> {
    const GENERIC_NAMES: [&str; 10] =
        ["src", "lib", "app", "pkg", "internal", "crates", "packages", "main", "mod", "index"];
    let specific_name = |write: &Write| {
        let stem = write.path.with_extension("");
        let name = stem.iter().filter_map(|part| part.to_str()).find(|part| !GENERIC_NAMES.contains(part))?;
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        (is_plain && name.len() <= MAX_SCOPE_CHARS).then(|| name.to_lowercase())
    };
    let mut names = writes.iter().filter(|write| type_of_path(&write.path).is_none()).map(specific_name);
    let first = names.next()??;
    names.all(|name| name.as_ref() == Some(&first)).then_some(first)
}
