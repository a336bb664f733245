//! Words a commit's subject without a model.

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
const TROUBLE: [&str; 9] = ["fix", "bug", "broken", "crash", "crashes", "fails", "failing", "wrong", "typo"];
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

pub struct Style<'a> {
    pub settings: &'a CommitSettings,
    pub is_conventional: bool,
    /// These win over what the words and the paths suggest.
    pub kind: Option<&'a str>,
    pub scope: Option<&'a str>,
}

/// A subject of one line, from the paths and from what is said of the change: a request, or a patch's subject.
pub fn commit_message(about: Option<&str>, writes: &[Write], style: &Style<'_>) -> String {
    let line = about.into_iter().flat_map(str::lines).map(printable).find(|line| !line.is_empty()).unwrap_or_default();
    let settings = style.settings;
    let stated = conventional_parts(&line);
    let summary = stated
        .map(|(.., rest)| rest.to_owned())
        .or_else(|| summarise(&line))
        .unwrap_or_else(|| summarise_paths(writes));
    let limit = settings.max_subject.get() as usize;
    if !style.is_conventional {
        let mut letters = summary.chars();
        return shorten(
            &letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect::<String>(),
            limit,
        );
    }
    let guess = || type_of_paths(writes).or_else(|| type_of_words(&summary, !line.is_empty()));
    let fallback = settings.default_type.as_deref().unwrap_or(if line.is_empty() { "chore" } else { "feat" });
    let kind = printable(style.kind.or(stated.map(|(kind, ..)| kind)).or_else(guess).unwrap_or(fallback));
    let guessed = || scope_of(writes).filter(|scope| scope.trim_end_matches('s') != kind.trim_end_matches('s'));
    let scope = stated.map_or_else(guessed, |(_, scope, _)| scope.map(str::to_owned));
    let holds_all = |folder: &str| {
        !writes.is_empty()
            && writes
                .iter()
                .filter(|write| type_of_path(&write.path).is_none() || writes.len() == 1)
                .map(|write| write.path.with_extension("").starts_with(folder) || write.path.starts_with(folder))
                .reduce(|one, other| one && other)
                == Some(true)
    };
    let alias = settings
        .scopes_alias
        .iter()
        .filter(|(name, _)| holds_all(name) || scope.as_ref() == Some(name))
        .max_by_key(|(name, _)| name.len());
    let scope = style
        .scope
        .or(alias.map(|(_, alias)| alias.as_str()))
        .or(scope.as_deref())
        .map(printable)
        .filter(|scope| !scope.is_empty());
    let breaks =
        if stated.is_some() && line.split(": ").next().is_some_and(|head| head.ends_with('!')) { "!" } else { "" };
    let summary = summary.strip_prefix(&format!("{kind} ")).filter(|_| stated.is_none()).unwrap_or(&summary);
    shorten(&format!("{kind}{}{breaks}: {summary}", scope.map(|scope| format!("({scope})")).unwrap_or_default()), limit)
}

fn printable(line: &str) -> String {
    let is_hidden =
        |c: char| c.is_control() || matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    line.split(|c: char| c.is_whitespace() || is_hidden(c))
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

/// The type, the scope and the summary of a Conventional Commit subject.
pub fn conventional_parts(line: &str) -> Option<(&str, Option<&str>, &str)> {
    let (head, summary) = line.split_once(": ")?;
    let head = head.trim_end_matches('!');
    let (kind, scope) = head
        .strip_suffix(')')
        .and_then(|head| head.split_once('('))
        .map_or((head, None), |(kind, scope)| (kind, Some(scope)));
    TYPES.iter().any(|(known, _)| *known == kind).then_some((kind, scope, summary))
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

fn type_of_words(summary: &str, was_asked_for: bool) -> Option<&'static str> {
    let summary = summary.to_lowercase();
    let mut words = summary.split(|c: char| !c.is_alphanumeric());
    let verb = words.next().unwrap_or_default();
    let by_verb = TYPES.iter().find(|(_, verbs)| verbs.contains(&verb)).map(|(kind, _)| *kind);
    by_verb.or((was_asked_for && words.any(|word| TROUBLE.contains(&word))).then_some("fix"))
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

/// The first telling name that the paths share. Tests and documents that go with the code do not count.
fn scope_of(writes: &[Write]) -> Option<String> {
    const UNTELLING: [&str; 10] =
        ["src", "lib", "app", "pkg", "internal", "crates", "packages", "main", "mod", "index"];
    let telling = |write: &Write| {
        let stem = write.path.with_extension("");
        let name = stem.iter().filter_map(|part| part.to_str()).find(|part| !UNTELLING.contains(part))?;
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        (is_plain && name.len() <= MAX_SCOPE_CHARS).then(|| name.to_lowercase())
    };
    let mut names = writes.iter().filter(|write| type_of_path(&write.path).is_none()).map(telling);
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
        let style = Style { settings: &settings.commit, is_conventional: settings.git.conventional, kind, scope: None };
        commit_message(request, &names.iter().map(edit).collect::<Vec<_>>(), &style)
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
