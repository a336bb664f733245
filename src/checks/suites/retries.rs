//! Recognises a test script that does nothing but run its tests again if they fail, such as `pytest || pytest --lf`.
//!
//! The exit status of such a script is its runner's. That matters for runners that do not print the tests that pass.

use std::path::Path;

use super::detect::is_rule_for;
use super::suite::{Runner, Suite};
use crate::checks::project_files;
use crate::repo::View;

const RUNNERS: [&str; 8] = ["pytest", "py.test", "unittest", "jest", "vitest", "mocha", "ctest", "nextest"];

/// Programs that run tests when this word follows them.
const RUNNERS_WITH_A_VERB: [(&str, &str); 5] =
    [("cargo", "test"), ("go", "test"), ("node", "--test"), ("mvn", "test"), ("manage.py", "test")];

/// The runner may follow a launcher, as in `uv run python -m pytest`.
const MAX_WORDS_BEFORE_RUNNER: usize = 4;

/// These select the tests that failed in the last run.
const FAILED_ONLY_FLAGS: [&str; 4] = ["--lf", "--last-failed", "--onlyFailures", "--rerun-failed"];

/// These change only the order of tests, or how much is printed.
const NEUTRAL_FLAGS: [&str; 7] = ["--ff", "--failed-first", "-v", "-vv", "--verbose", "-q", "--output-on-failure"];

/// As when `[test] command` calls make, whose recipe calls a script.
const MAX_INDIRECTIONS: usize = 3;

pub fn only_repeats_its_runner(suite: &Suite, view: View<'_>) -> bool {
    let folder = suite.folder();
    let mut script = match suite.runner() {
        Runner::Node => project_files::test_script(view, folder),
        Runner::Make => recipe(view, folder, "test").or_else(|| recipe(view, folder, "check")),
        _ => Some(suite.whole_command().line.clone()),
    };
    for _ in 0..MAX_INDIRECTIONS {
        let Some(calls) = script.as_deref().and_then(alternatives) else { return false };
        match &calls[..] {
            [only] => script = script_called_by(only, view, folder),
            [first, later @ ..] => return is_runner(first) && later.iter().all(|call| repeats(first, call)),
            [] => return false,
        }
    }
    false
}

/// The words of each call in `A || B || …`. `None` if the script is anything more.
fn alternatives(script: &str) -> Option<Vec<Vec<String>>> {
    let script = script.replace("\\\n", " ");
    let is_idle = |line: &str| line.is_empty() || line.starts_with('#') || line.starts_with("set -");
    let lines: Vec<&str> = script.lines().map(str::trim).filter(|line| !is_idle(line)).collect();
    let [line] = lines[..] else { return None };
    let words = |call: &str| if call.contains([';', '&', '|', '`', '(']) { None } else { shlex::split(call) };
    line.replace("2>&1", "").split("||").map(words).collect()
}

/// The text of the make recipe, package script or shell script that `call` starts.
fn script_called_by(call: &[String], view: View<'_>, folder: &Path) -> Option<String> {
    let words: Vec<&str> = call.iter().map(String::as_str).collect();
    match words[..] {
        ["make", target] => recipe(view, folder, target),
        ["npm" | "pnpm" | "yarn", "test"] | ["npm" | "pnpm" | "yarn" | "bun", "run", "test"] => {
            project_files::test_script(view, folder)
        }
        ["sh" | "bash", file] | [file] => project_files::text(view, folder.join(file)),
        _ => None,
    }
}

/// The commands of `target`'s rule. It reads as empty if the rule has prerequisites, which could run other tests.
fn recipe(view: View<'_>, folder: &Path, target: &str) -> Option<String> {
    let (_, makefile) = project_files::makefile(view, folder)?;
    let mut lines = makefile.lines().skip_while(|line| !is_rule_for(line, target));
    let (_, prerequisites) = lines.next()?.split_once(':')?;
    if !prerequisites.split('#').next()?.trim().is_empty() {
        return Some(String::new());
    }
    let commands = lines.take_while(|line| line.starts_with('\t') || line.trim().is_empty() || line.starts_with('#'));
    Some(commands.map(|line| line.trim_start().trim_start_matches('@')).collect::<Vec<_>>().join("\n"))
}

fn is_runner(call: &[String]) -> bool {
    // Make ignores the status of a command that starts with a dash.
    if call.first().is_none_or(|program| program.starts_with('-')) {
        return false;
    }
    let names: Vec<&str> = call.iter().map(|word| word.rsplit('/').next().unwrap_or(word)).collect();
    (0..names.len().min(MAX_WORDS_BEFORE_RUNNER + 1)).any(|at| {
        let verb = names.get(at + 1).copied().unwrap_or_default();
        RUNNERS.contains(&names[at]) || RUNNERS_WITH_A_VERB.contains(&(names[at], verb))
    })
}

/// Whether `later` runs at least the tests that failed in `first`.
fn repeats(first: &[String], later: &[String]) -> bool {
    let selecting_words = |call: &[String]| -> Vec<String> {
        let is_extra =
            |word: &&String| FAILED_ONLY_FLAGS.contains(&word.as_str()) || NEUTRAL_FLAGS.contains(&word.as_str());
        call.iter().filter(|word| !is_extra(word)).cloned().collect()
    };
    let first_words = selecting_words(first);
    let later_words = selecting_words(later);
    // A run of the last failures needs none of the first run's paths.
    let runs_failed_only = later.iter().any(|word| FAILED_ONLY_FLAGS.contains(&word.as_str()));
    first_words == later_words || (runs_failed_only && is_runner(later) && first_words.starts_with(&later_words))
}
