//! Finds the commands that run the tests of one folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::suite::{Runner, Suite, TestCommand, quoted};
use crate::checks::project_files::{has, makefile, test_script, text};
use crate::repo::{RelPath, View};

/// Galley takes this for a build folder in every project.
pub(super) const CMAKE_FOLDER: &str = "target/galley-cmake";
pub(super) const CMAKE_BUILD: &str = "cmake -S . -B target/galley-cmake && cmake --build target/galley-cmake";

/// The test runner, if a Node package's script is just one call of it.
pub(super) fn node_runner_of(script: &str) -> Option<&'static str> {
    let words = shlex::split(script).filter(|_| !script.contains(['&', ';', '|', '>', '$', '`']))?;
    let program = words.iter().find(|word| !word.contains('=') && *word != "cross-env")?;
    let runner = ["jest", "vitest", "mocha", "tape", "node"].into_iter().find(|runner| program == runner)?;
    (runner != "node" || words.iter().any(|word| word == "--test")).then_some(runner)
}

/// Whether a script does no more than print and exit.
pub(super) fn runs_nothing(script: &str) -> bool {
    let is_idle = |command: &str| {
        command
            .split_whitespace()
            .next()
            .is_none_or(|program| ["echo", "printf", "true", ":", "exit"].contains(&program))
    };
    !script.contains(['$', '`', '>']) && script.split(['&', ';', '|', '\n']).all(is_idle)
}

/// Whether the suite `outer` also runs the tests of a package of its own kind in `inner`.
pub(super) fn covers(view: View<'_>, outer: &Suite, inner: &Path) -> bool {
    let read = |folder: &Path, name: &str| text(view, folder.join(name)).unwrap_or_default();
    let below = inner.strip_prefix(outer.folder()).unwrap_or(inner);
    match outer.runner() {
        Runner::Cargo => {
            let manifest: serde_json::Value = toml::from_str(&read(outer.folder(), "Cargo.toml")).unwrap_or_default();
            let mut excluded =
                manifest["workspace"]["exclude"].as_array().into_iter().flatten().filter_map(|path| path.as_str());
            !manifest["workspace"].is_null()
                && !is_cargo_workspace(&read(inner, "Cargo.toml"))
                && !excluded.any(|path| below.starts_with(path.trim_start_matches("./")))
        }
        Runner::Node => {
            let script = test_script(view, outer.folder()).unwrap_or_default();
            let for_all = ["--workspaces", "-ws", "--recursive", "-r", "foreach", "turbo", "lerna", "run-many"];
            let is_delegating =
                ["npm", "pnpm", "yarn", "turbo", "lerna", "nx"].iter().any(|tool| script.starts_with(tool));
            is_delegating
                && !script.contains("--filter")
                && script.split_whitespace().any(|word| for_all.contains(&word))
        }
        Runner::Maven => {
            let first = below.iter().next().unwrap_or_default().to_string_lossy();
            read(outer.folder(), "pom.xml").contains(&format!("<module>{first}"))
        }
        Runner::Gradle => !["settings.gradle", "settings.gradle.kts"].iter().any(|name| has(view, inner.join(name))),
        Runner::Ctest => {
            let first = below.iter().next().unwrap_or_default().to_string_lossy();
            read(outer.folder(), "CMakeLists.txt").contains(&*first)
        }
        Runner::Configured | Runner::Make => true,
        Runner::Go | Runner::Python => false,
    }
}

pub(super) fn make(view: View<'_>, folder: &Path, target: &str) -> Option<Suite> {
    let (file, makefile) = makefile(view, folder)?;
    // The `test` target that CMake generates builds nothing first.
    if makefile.starts_with("# CMAKE generated file") || !makefile.lines().any(|line| is_rule_for(line, target)) {
        return None;
    }
    let is_phony = |line: &str| line.starts_with(".PHONY") && line.split([' ', '\t', ':']).any(|name| name == target);
    let mut command = TestCommand::plain(format!("make -k {target}"));
    // Beside a folder of the target's name, make would find the target up to date and run nothing.
    if has(view, folder.join(target)) && !makefile.lines().any(is_phony) {
        command.line = format!("echo '.PHONY: {target}' |\nmake -f {file} -f - -k {target}");
    }
    Some(Suite::new(folder, Runner::Make, command))
}

/// Whether a line of a Makefile starts a rule for `target`.
pub(super) fn is_rule_for(line: &str, target: &str) -> bool {
    let Some((targets, rest)) = line.split_once(':') else { return false };
    let is_assignment = targets.contains('=') || rest.trim_start_matches(':').starts_with('=');
    !is_assignment
        && !line.starts_with('\t')
        && !targets.contains('#')
        && targets.split_whitespace().any(|name| name == target)
}

fn is_cargo_workspace(manifest: &str) -> bool {
    manifest.lines().any(|line| line.starts_with("[workspace"))
}

pub(super) fn cargo(view: View<'_>, folder: &Path) -> Option<Suite> {
    let members = if is_cargo_workspace(&text(view, folder.join("Cargo.toml"))?) { " --workspace" } else { "" };
    Some(Suite::new(folder, Runner::Cargo, TestCommand::plain(format!("cargo test{members} --no-fail-fast"))))
}

pub(super) fn node(view: View<'_>, folder: &Path) -> Option<Suite> {
    let script = test_script(view, folder)?;
    if script.trim().is_empty() || script.contains("no test specified") {
        return None;
    }
    let locks = [
        ("pnpm-lock.yaml", "pnpm"),
        ("yarn.lock", "yarn"),
        ("bun.lock", "bun"),
        ("bun.lockb", "bun"),
        ("package-lock.json", "npm"),
    ];
    // A workspace has one lock file, at its top.
    let lock = folder.ancestors().find_map(|above| locks.iter().find(|(lock, _)| has(view, above.join(lock))));
    Some(Suite::node(folder, lock.map_or("npm", |(_, manager)| manager)))
}

pub(super) fn go(view: View<'_>, folder: &Path) -> Option<Suite> {
    // Only `-v` names the tests that pass.
    has(view, folder.join("go.mod"))
        .then(|| Suite::new(folder, Runner::Go, TestCommand::plain("go test -v ./...".to_owned())))
}

pub(super) fn ctest(view: View<'_>, folder: &Path) -> Option<Suite> {
    let lists = text(view, folder.join("CMakeLists.txt"))?.to_ascii_lowercase();
    let is_project = folder.as_os_str().is_empty() || lists.contains("project(") || lists.contains("project (");
    let has_tests = lists.contains("enable_testing") || lists.contains("ctest");

    (is_project && has_tests).then(|| Suite::new(folder, Runner::Ctest, ctest_command("")))
}

/// Builds the project and runs CTest. `arguments` is empty, or starts with a space.
pub(super) fn ctest_command(arguments: &str) -> TestCommand {
    let line = format!("{CMAKE_BUILD} && cd {CMAKE_FOLDER} && ctest --output-on-failure{arguments}");
    TestCommand { line, name: "ctest".to_owned() }
}

/// Maven or Gradle, through the project's wrapper where it has one.
pub(super) fn jvm(view: View<'_>, folder: &Path) -> Option<Suite> {
    let is_here = |name: &str| has(view, folder.join(name));
    let has_gradle =
        ["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"].into_iter().any(is_here);
    if has_gradle && (is_here("gradlew") || !is_here("pom.xml")) {
        let gradle = if is_here("gradlew") { "./gradlew" } else { "gradle" };
        return Some(Suite::new(
            folder,
            Runner::Gradle,
            TestCommand::plain(format!("{gradle} --no-daemon --continue test")),
        ));
    }
    let maven = if is_here("mvnw") { "./mvnw" } else { "mvn" };
    is_here("pom.xml").then(|| Suite::new(folder, Runner::Maven, TestCommand::plain(format!("{maven} -B -fae test"))))
}

fn python_settings(view: View<'_>, folder: &Path) -> String {
    ["pyproject.toml", "setup.cfg", "tox.ini"].iter().filter_map(|name| text(view, folder.join(name))).collect()
}

pub(super) fn is_set_up_for_pytest(view: View<'_>, folder: &Path) -> bool {
    ["pytest.ini", "conftest.py", "tests/conftest.py"].iter().any(|name| has(view, folder.join(name)))
        || python_settings(view, folder).contains("pytest")
}

/// Whether a file has tests that unittest would pass over in silence.
fn needs_pytest(text: &str) -> bool {
    let is_bare_class = |line: &str| line.starts_with("class Test") && !line.contains('(');
    let is_function =
        |line: &str| line.trim_start_matches("async ").starts_with("def test_") && !line.contains("test_suite(");
    !text.contains("TestCase") && text.lines().any(|line| is_bare_class(line) || is_function(line))
}

/// `tests` are the test files that are run from `folder`.
pub(super) fn python(view: View<'_>, folder: &Path, tests: &[RelPath]) -> Option<Suite> {
    let is_configured = is_set_up_for_pytest(view, folder);
    let finds_its_own = || {
        let settings = python_settings(view, folder);
        has(view, folder.join("pytest.ini")) || settings.contains("python_files") || settings.contains("--doctest")
    };
    if tests.is_empty() && !(is_configured && finds_its_own()) {
        return None;
    }
    let nearest_environment = folder.ancestors().enumerate().find_map(|(steps, above)| {
        let python =
            [".venv/bin/python", "venv/bin/python"].into_iter().find(|python| has(view, above.join(python)))?;
        Some(format!("{}{python}", "../".repeat(steps)))
    });
    let python = nearest_environment.unwrap_or_else(|| "python3".to_owned());
    let pytest = format!("{python} -m pytest --continue-on-collection-errors");
    let is_pytests_name = |test: &RelPath| {
        let stem = test.file_stem().unwrap_or_default().to_string_lossy();
        stem.starts_with("test_") || stem.ends_with("_test")
    };
    let suite = if is_configured {
        Suite::pytest(folder, TestCommand::plain(pytest))
    } else if has(view, folder.join("manage.py")) {
        Suite::new(folder, Runner::Python, TestCommand::plain(format!("{python} manage.py test --noinput -v 2")))
    } else if tests.iter().any(|test| needs_pytest(&text(view, test).unwrap_or_default())) {
        Suite::pytest(folder, TestCommand::plain(pytest))
    } else if tests.iter().any(is_pytests_name) {
        let unittest = unittest(view, folder, tests, &python).line;
        let line = format!("if {python} -c 'import pytest' 2>/dev/null; then {pytest}; else {unittest}; fi");
        Suite::pytest(folder, TestCommand { line, name: "pytest or unittest".to_owned() })
    } else {
        Suite::new(folder, Runner::Python, unittest(view, folder, tests, &python))
    };
    Some(suite)
}

/// unittest looks inside a folder by itself only if that is a package, and for one pattern of names.
fn unittest(view: View<'_>, folder: &Path, tests: &[RelPath], python: &str) -> TestCommand {
    let search_for = |test: &RelPath| {
        let start = test.ancestors().skip(1).find(|above| *above == folder || !has(view, above.join("__init__.py")));
        let start = start.and_then(|start| start.strip_prefix(folder).ok()).map(PathBuf::from).unwrap_or_default();
        let start = if start.as_os_str().is_empty() {
            String::new()
        } else {
            format!(" -s {}", quoted(&start.to_string_lossy()))
        };
        let is_default = test.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"test"));
        format!("{python} -m unittest discover -v{start}{}", if is_default { "" } else { " -p '*_test.py'" })
    };
    let searches: BTreeSet<String> = tests.iter().map(search_for).collect();
    if searches.len() == 1 {
        return TestCommand::plain(searches.into_iter().collect());
    }
    // Exit code 5 says that one search found no test, which matters only if all do.
    let steps: String = searches.iter().map(|search| format!("{search} || test $? = 5 || failed=1; ")).collect();
    TestCommand { line: format!("failed=0; {steps}exit $failed"), name: "unittest".to_owned() }
}
