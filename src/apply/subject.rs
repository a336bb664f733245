//! Makes up a commit's subject without a model.

use std::path::Path;

use crate::config::CommitSettings;
use crate::draft::Write;

const MAX_SCOPE_CHARS: usize = 20;

/// Each Conventional Commit type, and the verbs that suggest it.
const TYPES: [(&str, &[&str]); 11] = [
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
const BUG_WORDS: [&str; 9] = ["fix", "bug", "broken", "crash", "crashes", "fails", "failing", "wrong", "typo"];
const COURTESIES: [&str; 6] = ["please ", "can you ", "could you ", "would you ", "i want you to ", "let's "];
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
    pub settings: &'a CommitSettings,
    pub is_conventional: bool,
    /// These win over what the words and the paths suggest.
    pub kind: Option<&'a str>,
    pub scope: Option<&'a str>,
}

/// A subject of one line, from the paths and from what is said of the change: a request, or a patch's subject.
pub fn commit_subject(about: Option<&str>, writes: &[Write], style: &SubjectStyle<'_>) -> String {
    let line = about.into_iter().flat_map(str::lines).map(printable).find(|line| !line.is_empty()).unwrap_or_default();
    let limit = style.settings.max_subject.get() as usize;
    let stated = conventional_parts(&line);
    let summary = match stated {
        Some(stated) => stated.summary.to_owned(),
        None => summarise(&line).unwrap_or_else(|| summarise_paths(writes)),
    };
    if !style.is_conventional {
        return shorten(&capitalise(&summary), limit);
    }

    let is_described = !line.is_empty();
    let is_fix = is_described && mentions_bug(&summary);
    let guess = || type_of_paths(writes).or_else(|| type_of_verb(&summary)).or(is_fix.then_some("fix"));
    let fallback = style.settings.default_type.as_deref().unwrap_or(if is_described { "feat" } else { "chore" });
    let kind = printable(style.kind.or(stated.map(|stated| stated.kind)).or_else(guess).unwrap_or(fallback));
    let scope = match stated {
        Some(stated) => stated.scope.map(str::to_owned),
        // `docs(doc)` says nothing.
        None => scope_of(writes).filter(|scope| scope.trim_end_matches('s') != kind.trim_end_matches('s')),
    };
    let scope = style.scope.or(alias_for(scope.as_deref(), writes, style.settings)).or(scope.as_deref());

    let mut subject = kind.clone();
    if let Some(scope) = scope.map(printable).filter(|scope| !scope.is_empty()) {
        subject += &format!("({scope})");
    }
    match stated {
        Some(stated) if stated.is_breaking => subject += &format!("!: {summary}"),
        Some(_) => subject += &format!(": {summary}"),
        None => subject += &format!(": {}", summary.strip_prefix(&format!("{kind} ")).unwrap_or(&summary)),
    }
    shorten(&subject, limit)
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

fn capitalise(text: &str) -> String {
    let mut letters = text.chars();
    let Some(first) = letters.next() else { return String::new() };
    first.to_uppercase().chain(letters).collect()
}

/// `line` with one space for each run of spaces, control characters and invisible marks.
fn printable(line: &str) -> String {
    let is_hidden =
        |c: char| c.is_control() || matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    line.split(|c: char| c.is_whitespace() || is_hidden(c))
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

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

/// The first sentence, without courtesies or an opening capital.
fn summarise(mut line: &str) -> Option<String> {
    while let Some(courtesy) =
        COURTESIES.iter().find(|words| line.get(..words.len()).is_some_and(|start| start.eq_ignore_ascii_case(words)))
    {
        line = &line[courtesy.len()..];
    }
    let end = [". ", "? ", "! "].iter().filter_map(|stop| line.find(stop)).min().unwrap_or(line.len());
    let sentence = line[..end].trim_end_matches(['.', '?', '!', ':', ' ']);
    let mut rest = sentence.chars();
    let first = rest.next()?;
    let is_name = rest.clone().take_while(|c| *c != ' ').any(char::is_uppercase);
    Some(if is_name { sentence.to_owned() } else { first.to_lowercase().chain(rest).collect() })
}

fn summarise_paths(writes: &[Write]) -> String {
    let name = |write: &Write| printable(&write.path.file_name().unwrap_or_default().to_string_lossy());
    let verb = match (writes.iter().any(|write| write.old.is_some()), writes.iter().any(|write| write.new.is_some())) {
        (false, true) => "add",
        (true, false) => "remove",
        _ => "update",
    };
    match writes {
        [only] => format!("{verb} {}", name(only)),
        [from, to] if from.new.is_none() && to.old.is_none() => format!("rename {} to {}", name(from), name(to)),
        [first, second] => format!("{verb} {} and {}", name(first), name(second)),
        _ => format!("{verb} {} files", writes.len()),
    }
}

fn words_of(summary: &str) -> impl Iterator<Item = String> {
    summary.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase)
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

/// Cuts between words where that leaves enough.
fn shorten(subject: &str, length: usize) -> String {
    let Some((limit, next)) = subject.char_indices().nth(length) else { return subject.to_owned() };
    let gap = subject[..limit].rfind(' ').filter(|gap| next != ' ' && *gap > limit / 2);
    subject[..gap.unwrap_or(limit)].trim_end_matches([',', ';', ' ']).to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{file, path, seeded};

    fn subject(request: Option<&str>, names: &[&str]) -> String {
        styled(request, names, "", None)
    }

    fn styled(request: Option<&str>, names: &[&str], settings: &str, kind: Option<&str>) -> String {
        let edit = |name: &&str| Write { path: path(name), old: file("a"), new: file("b") };
        let settings: crate::config::Settings = toml::from_str(settings).unwrap();
        let style =
            SubjectStyle { settings: &settings.commit, is_conventional: settings.git.conventional, kind, scope: None };
        commit_subject(request, &names.iter().map(edit).collect::<Vec<_>>(), &style)
    }

    #[test]
    fn settings_and_flags_have_their_say() {
        let settings =
            "[commit]\nmax_subject = 28\ndefault_type = 'fix'\nscopes_alias = { 'src/basket' = 'shop', cli = 'ui' }";
        assert_eq!(styled(None, &["src/basket/a.rs", "tests/a.rs"], settings, None), "fix(shop): update a.rs and");
        assert_eq!(styled(Some("feat(cli)!: go"), &["a"], settings, Some("perf")), "perf(ui)!: go");
        assert_eq!(styled(Some("fix(a): round up"), &["a"], "git.conventional = false", None), "Round up");
    }

    #[test]
    fn the_type_and_scope_come_from_the_words_and_the_paths() {
        let code = ["src/cart.py", "tests/test_cart.py"];
        assert_eq!(subject(Some("Please fix the rounding. It is off."), &code), "fix(cart): the rounding");
        assert_eq!(
            subject(Some("\nAdd JSON output\nmore"), &["src/cli/a.rs", "src/cli/b.rs"]),
            "feat(cli): add JSON output"
        );
        assert_eq!(subject(Some("fix a typo"), &["README.md"]), "docs: fix a typo");
        assert_eq!(subject(Some("perf(db)!: Keep It."), &code), "perf(db)!: Keep It.");
        assert_eq!(subject(None, &["a.c", "b.c"]), "chore: update a.c and b.c");
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn any_request_gives_one_short_conventional_line(request in "(?s)(fix: )?(.{0,9}[ \n\x1b]){0,30}") {
            let subject = subject(Some(&request), &["odd\nname"]);
            prop_assert!(conventional_parts(&subject).is_some(), "{subject}");
            prop_assert!(subject.chars().count() <= 72 && !subject.contains(char::is_control));
        }
    }
}
