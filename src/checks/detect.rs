//! Finds the command that runs a project's tests.

use std::path::Path;

use bstr::ByteSlice;

use crate::config::TestSettings;
use crate::repo::{Kind, RelPath, View};

/// A shell line for the project's root: the configured one, or else what the files in `view` suggest.
pub fn test_command(view: View<'_>, settings: &TestSettings) -> Option<String> {
    let configured = settings.command.clone().filter(|command| !command.trim().is_empty());
    // What the project's authors wrote down comes before what is guessed.
    configured.or_else(|| [make, cargo, node, go, ctest, python].iter().find_map(|detect| detect(view)))
}

fn read(view: View<'_>, name: &str) -> Option<Vec<u8>> {
    let path = RelPath::new(view.resolve(Path::new(name)).ok()?).ok()?;
    Some(view.read(&path).ok()??.bytes().to_vec())
}

fn has(view: View<'_>, name: &str) -> bool {
    view.kind(Path::new(name)).is_some()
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
    let package: serde_json::Value = serde_json::from_slice(&read(view, "package.json")?).ok()?;
    let script = package["scripts"]["test"].as_str()?;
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
    ["enable_testing", "ctest"].iter().any(|word| lists.contains_str(word)).then(|| {
        "build=\"${TMPDIR:-/tmp}/galley-ctest\"; cmake -S . -B \"$build\" && cmake --build \"$build\" \
         && cd \"$build\" && ctest --output-on-failure"
            .to_owned()
    })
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
        "if {python} -c 'import pytest' 2>/dev/null; then {pytest}; else {python} -m unittest discover{start}; fi"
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
        assert!(detected(&[("tests/test_a.py", "")]).ends_with("python3 -m unittest discover -s tests; fi"));
    }
}
