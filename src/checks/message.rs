//! Words a commit's subject without a model.

use std::path::Path;

use crate::draft::Write;

const MAX_SUBJECT_CHARS: usize = 72;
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

/// A Conventional Commit subject of one line, from the user's request or a patch's subject, and the paths.
pub fn commit_message(request: Option<&str>, writes: &[Write]) -> String {
    let line = request.into_iter().flat_map(str::lines).map(printable).find(|line| !line.is_empty());
    let line = line.unwrap_or_default();
    if is_conventional(&line) {
        return shorten(&line);
    }
    let summary = summarise(&line).unwrap_or_else(|| summarise_paths(writes));
    let kind = type_of_paths(writes).unwrap_or_else(|| type_of_words(&summary, !line.is_empty()));
    let scope = scope_of(writes).filter(|scope| scope.trim_end_matches('s') != kind.trim_end_matches('s'));
    let scope = scope.map(|scope| format!("({scope})")).unwrap_or_default();
    let summary = summary.strip_prefix(&format!("{kind} ")).unwrap_or(&summary);
    shorten(&format!("{kind}{scope}: {summary}"))
}

fn printable(line: &str) -> String {
    let is_hidden =
        |c: char| c.is_control() || matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    line.split(|c: char| c.is_whitespace() || is_hidden(c))
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

fn is_conventional(line: &str) -> bool {
    let Some((head, _)) = line.split_once(": ") else { return false };
    let head = head.trim_end_matches('!');
    let kind = head.strip_suffix(')').and_then(|head| head.split_once('(')).map_or(head, |(kind, _)| kind);
    TYPES.iter().any(|(known, _)| *known == kind)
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

fn type_of_words(summary: &str, was_asked_for: bool) -> &'static str {
    let summary = summary.to_lowercase();
    let mut words = summary.split(|c: char| !c.is_alphanumeric());
    let verb = words.next().unwrap_or_default();
    match TYPES.iter().find(|(_, verbs)| verbs.contains(&verb)) {
        Some((kind, _)) => kind,
        None if !was_asked_for => "chore",
        None if words.any(|word| TROUBLE.contains(&word)) => "fix",
        None => "feat",
    }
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
fn shorten(subject: &str) -> String {
    let Some((limit, next)) = subject.char_indices().nth(MAX_SUBJECT_CHARS) else { return subject.to_owned() };
    let gap = subject[..limit].rfind(' ').filter(|gap| next != ' ' && *gap > limit / 2);
    subject[..gap.unwrap_or(limit)].trim_end_matches([',', ';', ' ']).to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{file, path, seeded};

    fn subject(request: Option<&str>, names: &[&str]) -> String {
        let edit = |name: &&str| Write { path: path(name), old: file("a"), new: file("b") };
        commit_message(request, &names.iter().map(edit).collect::<Vec<_>>())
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
            prop_assert!(is_conventional(&subject), "{subject}");
            prop_assert!(subject.chars().count() <= MAX_SUBJECT_CHARS && !subject.contains(char::is_control));
        }
    }
}
