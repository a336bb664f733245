//! Finds the command that runs a project's tests.

use std::path::Path;

use bstr::ByteSlice;

use super::Framework;
use crate::config::TestSettings;
use crate::repo::{Kind, RelPath, View};

/// In a folder that every project ignores.
pub(super) const CMAKE_FOLDER: &str = "target/galley-cmake";
pub(super) const CMAKE_BUILD: &str = "cmake -S . -B target/galley-cmake && cmake --build target/galley-cmake";

/// A shell line for the project's root: the configured one, or else what the files in `view` suggest.
pub fn test_command(view: View<'_>, settings: &TestSettings) -> Option<String> {
    let configured = settings.command.clone().filter(|command| !command.trim().is_empty());
    // What the project's authors wrote down comes before what is guessed.
    configured.or_else(|| [make, cargo, node, go, ctest, python].iter().find_map(|detect| detect(view)))
}

pub(super) fn command_for(view: View<'_>, framework: Framework) -> Option<String> {
    match framework {
        Framework::Auto => None,
        Framework::Cargo => cargo(view),
        Framework::Npm => node(view),
        Framework::Pytest => python(view),
        Framework::Ctest => ctest(view),
    }
}

/// `Auto` if `line` is none of those that Galley detects, and so could run anything.
pub(super) fn framework_of(view: View<'_>, line: &str) -> Framework {
    let words = shlex::split(line).unwrap_or_default();
    let is_plain_pytest = words.iter().take(3).any(|word| word.ends_with("pytest"))
        && !line.contains(['&', ';', '|', '\n'])
        && !line.contains("doctest");
    let known = [Framework::Cargo, Framework::Npm, Framework::Pytest, Framework::Ctest];
    let detected = known.into_iter().find(|framework| command_for(view, *framework).as_deref() == Some(line));
    detected.unwrap_or(if is_plain_pytest { Framework::Pytest } else { Framework::Auto })
}

fn read(view: View<'_>, name: &str) -> Option<Vec<u8>> {
    let path = RelPath::new(view.resolve(Path::new(name)).ok()?).ok()?;
    let version = view.read(&path).ok()??;
    Some(version.bytes().strip_prefix("\u{feff}".as_bytes()).unwrap_or(version.bytes()).to_vec())
}

pub(super) fn text(view: View<'_>, name: &str) -> Option<String> {
    Some(read(view, name)?.to_str_lossy().into_owned())
}

pub(super) fn has(view: View<'_>, name: &str) -> bool {
    view.kind(Path::new(name)).is_some()
}

pub(super) fn package(view: View<'_>) -> Option<serde_json::Value> {
    serde_json::from_slice(&read(view, "package.json")?).ok()
}

pub(super) fn test_script(view: View<'_>) -> Option<String> {
    package(view)?["scripts"]["test"].as_str().map(str::to_owned)
}

/// The runner that a script is one call of.
pub(super) fn runner_of(script: &str) -> Option<&'static str> {
    let words = shlex::split(script).filter(|_| !script.contains(['&', ';', '|', '>', '$', '`']))?;
    let program = words.iter().find(|word| !word.contains('=') && *word != "cross-env")?;
    let runner = ["jest", "vitest", "mocha", "tape", "node"].into_iter().find(|runner| program == runner)?;
    (runner != "node" || words.iter().any(|word| word == "--test")).then_some(runner)
}

/// A test line without the shell around its runner, for Logs.
pub fn runner_in(line: &str) -> &str {
    match line.lines().last().unwrap_or_default() {
        last if last.contains("-c 'import pytest'") => "pytest or unittest",
        last if last.contains(" && ctest ") => "ctest",
        last => last.split(" || exit ").next().unwrap_or(last),
    }
}

pub(super) fn is_test_script(line: &str) -> bool {
    line.starts_with("CI=1 ") && line.contains(" run test")
}

/// Only npm needs to be told where its own arguments end.
pub(super) fn with_script_arguments(line: &str, arguments: &str) -> String {
    format!("{line}{}{arguments}", if line.ends_with(" npm run test") { " --" } else { "" })
}

fn make(view: View<'_>) -> Option<String> {
    let makefile = ["GNUmakefile", "makefile", "Makefile"].iter().find_map(|name| read(view, name))?;
    // This one's `test` target builds nothing first.
    if makefile.starts_with(b"# CMAKE generated file") {
        return None;
    }
    let is_rule_for = |line: &[u8], target: &str| {
        line.split_once_str(":").is_some_and(|(targets, rest)| {
            let assigns = targets.contains(&b'=') || rest.trim_start_with(|c| c == ':').starts_with(b"=");
            !assigns
                && !line.starts_with(b"\t")
                && !targets.contains(&b'#')
                && targets.fields().any(|name| name == target.as_bytes())
        })
    };
    let target = ["test", "check"].into_iter().find(|target| makefile.lines().any(|line| is_rule_for(line, target)))?;
    Some(format!("make -k {target}"))
}

fn cargo(view: View<'_>) -> Option<String> {
    let is_workspace = read(view, "Cargo.toml")?.lines().any(|line| line.starts_with(b"[workspace"));
    Some(format!("cargo test{} --no-fail-fast", if is_workspace { " --workspace" } else { "" }))
}

fn node(view: View<'_>) -> Option<String> {
    let script = test_script(view)?;
    if script.trim().is_empty() || script.contains("no test specified") {
        return None;
    }
    let locks = [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun"), ("bun.lockb", "bun")];
    let manager = locks.iter().find(|(lock, _)| has(view, lock)).map_or("npm", |(_, manager)| manager);
    // `CI` keeps a runner from watching for changes, and from writing the snapshots that it should check.
    Some(format!("CI=1 {manager} run test"))
}

fn go(view: View<'_>) -> Option<String> {
    // Only `-v` names the tests that pass.
    has(view, "go.mod").then(|| "go test -v ./...".to_owned())
}

fn ctest(view: View<'_>) -> Option<String> {
    let lists = read(view, "CMakeLists.txt")?.to_ascii_lowercase();
    ["enable_testing", "ctest"]
        .iter()
        .any(|word| lists.contains_str(word))
        .then(|| format!("{CMAKE_BUILD} && cd {CMAKE_FOLDER} && ctest --output-on-failure"))
}

fn python(view: View<'_>) -> Option<String> {
    let holds_tests = |folder: &&str| {
        view.list(Path::new(folder)).into_iter().any(|(name, kind)| {
            let name = name.as_encoded_bytes();
            kind != Kind::Folder && name.ends_with(b".py") && (name.starts_with(b"test") || name.ends_with(b"_test.py"))
        })
    };
    let mentions_pytest = |name: &&str| read(view, name).is_some_and(|text| text.contains_str("pytest"));
    let folder = ["tests", "test", ""].into_iter().find(holds_tests);
    let is_configured = ["pytest.ini", "conftest.py", "tests/conftest.py"].iter().any(|name| has(view, name))
        || ["pyproject.toml", "setup.cfg", "tox.ini"].iter().any(mentions_pytest);
    let has_nested_tests = has(view, "tests") && ["pyproject.toml", "setup.py"].iter().any(|name| has(view, name));
    if folder.is_none() && !is_configured && !has_nested_tests {
        return None;
    }
    let mut environments = [".venv/bin/python", "venv/bin/python"].into_iter();
    let python = environments.find(|python| has(view, python)).unwrap_or("python3");
    let pytest = format!("{python} -m pytest --continue-on-collection-errors");
    if is_configured {
        // unittest would pass over such a project's tests, and might call that a success.
        return Some(pytest);
    }
    // unittest looks inside a folder by itself only if that is a package.
    let start = folder.filter(|folder| !folder.is_empty() && !has(view, &format!("{folder}/__init__.py")));
    let start = start.map(|folder| format!(" -s {folder}")).unwrap_or_default();
    Some(format!(
        "if {python} -c 'import pytest' 2>/dev/null; then {pytest}; else {python} -m unittest discover -v{start}; fi"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Scratch, layer};

    fn detected(files: &[(&str, &str)]) -> String {
        let drafted: Vec<_> = files.iter().map(|(name, text)| (*name, Some(*text))).collect();
        test_command(Scratch::with(&[]).project.view(&layer(&drafted)), &TestSettings::default()).unwrap_or_default()
    }

    #[test]
    fn the_setting_wins_over_make_and_make_over_guesses() {
        let scratch = Scratch::with(&[("Makefile", "test:\n")]);
        let settings = TestSettings { command: Some("./run".into()), ..Default::default() };
        assert_eq!(test_command(scratch.project.view(&layer(&[])), &settings).unwrap(), "./run");
        assert_eq!(detected(&[("Cargo.toml", ""), ("Makefile", "lint check: all\n")]), "make -k check");
        let no_target = "test := 1\n# test: later\n.PHONY: test\nall:\n\techo test: x\n";
        assert_eq!(detected(&[("Cargo.toml", ""), ("Makefile", no_target)]), "cargo test --no-fail-fast");
    }

    #[test]
    fn each_kind_of_project_is_known() {
        let package = ("package.json", r#"{"scripts": {"test": "jest"}}"#);
        assert_eq!(detected(&[package]), "CI=1 npm run test");
        assert_eq!(detected(&[package, ("bun.lock", "")]), "CI=1 bun run test");
        assert_eq!(detected(&[("package.json", r#"{"scripts": {"test": "echo \"Error: no test specified\""}}"#)]), "");
        assert_eq!(detected(&[("go.mod", "")]), "go test -v ./...");
        assert!(detected(&[("CMakeLists.txt", "include(CTest)")]).ends_with("ctest --output-on-failure"));
        assert!(detected(&[("pytest.ini", ""), (".venv/bin/python", "")]).starts_with(".venv/bin/python -m pytest"));
        assert!(detected(&[("tests/test_a.py", "")]).ends_with("python3 -m unittest discover -v -s tests; fi"));
    }
}
