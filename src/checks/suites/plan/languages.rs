//! The language of a file, and whether it holds tests by the conventions of that language.

use std::path::Path;

use crate::checks::suites::suite::Runner;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    Rust,
    JavaScript,
    Python,
    Go,
    C,
    Jvm,
    Ruby,
    Php,
    CSharp,
    Elixir,
    Shell,
}

impl Language {
    pub fn is_run_by(self, runner: Runner) -> bool {
        matches!(
            (self, runner),
            (_, Runner::Configured | Runner::Make)
                | (Self::Rust, Runner::Cargo)
                | (Self::JavaScript, Runner::Node)
                | (Self::Python, Runner::Python)
                | (Self::Go, Runner::Go)
                | (Self::C, Runner::Ctest)
                | (Self::Jvm, Runner::Maven | Runner::Gradle)
        )
    }
}

pub(super) fn language_of(path: &Path) -> Option<Language> {
    Some(match path.extension()?.to_str()? {
        "rs" => Language::Rust,
        "js" | "cjs" | "mjs" | "jsx" | "ts" | "cts" | "mts" | "tsx" => Language::JavaScript,
        "py" => Language::Python,
        "go" => Language::Go,
        "c" | "cc" | "cpp" | "cxx" | "h" | "hpp" => Language::C,
        "java" | "kt" | "groovy" | "scala" => Language::Jvm,
        "rb" => Language::Ruby,
        "php" => Language::Php,
        "cs" => Language::CSharp,
        "ex" | "exs" => Language::Elixir,
        "sh" | "bats" => Language::Shell,
        _ => return None,
    })
}

pub(super) fn is_test_folder(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| ["test", "tests", "__tests__", "spec"].iter().any(|known| name == *known))
}

/// `text` is read only where the name leaves a doubt. Rust's tests can be in any file, and are not looked for here.
pub(super) fn holds_tests(path: &Path, text: impl FnOnce() -> String) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let ends = |endings: &[&str]| endings.iter().any(|ending| stem.ends_with(ending));
    let is_among_tests = path.ancestors().skip(1).any(is_test_folder);
    let is_named = stem.starts_with("test_") || stem.ends_with("_test");
    match language_of(path) {
        Some(Language::Python) if is_named && (is_among_tests || path.parent() == Some(Path::new(""))) => true,
        // A script that tries something out is often named like a test.
        Some(Language::Python) => (is_named || stem.starts_with("test")) && defines_python_test(&text()),
        Some(Language::JavaScript) => ends(&[".test", ".spec"]) || (is_among_tests && defines_javascript_test(&text())),
        Some(Language::Go) => stem.ends_with("_test"),
        Some(Language::C) => is_named && is_among_tests,
        Some(Language::Jvm) => {
            is_among_tests && (ends(&["Test", "Tests", "TestCase", "Spec"]) || stem.starts_with("Test"))
        }
        Some(Language::Ruby) => is_among_tests && (is_named || stem.ends_with("_spec")),
        Some(Language::Php) => is_among_tests && stem.ends_with("Test"),
        Some(Language::CSharp) => stem.ends_with("Tests"),
        Some(Language::Elixir) => stem.ends_with("_test"),
        Some(Language::Shell) => path.extension().is_some_and(|ending| ending == "bats"),
        Some(Language::Rust) | None => false,
    }
}

fn defines_python_test(text: &str) -> bool {
    let defines = text.lines().any(|line| line.trim_start().trim_start_matches("async ").starts_with("def test"));
    let is_script = text.contains("__main__") && !text.contains("unittest") && !text.contains("pytest");
    defines && !is_script
}

fn defines_javascript_test(text: &str) -> bool {
    text.lines().any(|line| ["test(", "it(", "describe("].iter().any(|call| line.trim_start().starts_with(call)))
}

pub(super) fn defines_rust_test(text: &str) -> bool {
    text.lines()
        .map(str::trim)
        .any(|line| line.starts_with("#[test]") || (line.starts_with("#[") && line.ends_with("::test]")))
}
