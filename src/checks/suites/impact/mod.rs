//! Chooses the tests that a change can affect, by what depends on what. Any doubt means all of them.

mod cargo;
mod cmake;
mod graph;
mod node;
mod python;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result};

use super::detect::quoted;
use super::plan::{Runner, Scope, Suite, TestPlan, plan_tests, root_suite};
use super::result::{Ask, Framework};
use crate::config::TestSettings;
use crate::repo::{RelPath, View};
use crate::stage::Builds;

const NO_TEST: &str = "No test can be affected.";

#[derive(Debug, PartialEq)]
pub struct ImpactedTests {
    /// `None` if no test can be affected.
    pub plan: Option<TestPlan>,
    pub is_everything: bool,
    /// What was chosen, or why everything was.
    pub reason: String,
}

/// Some of a project's test files, crates or tests.
struct Picked {
    line: String,
    names: Vec<String>,
    of: usize,
    /// What they are, in the plural.
    unit: &'static str,
}

/// Why the tests cannot be narrowed down.
type Doubt = String;

/// `None` if the project has no tests.
pub fn impacted_tests(
    view: View<'_>,
    changed: &[RelPath],
    (settings, framework): (&TestSettings, Framework),
    ask: Ask<'_>,
) -> Result<Option<ImpactedTests>> {
    let is_for_an_agent = |path: &&RelPath| crate::policy::is_protected(path) && !path.ends_with(".env");
    let is_unchanged = changed.is_empty();
    let changed: Vec<RelPath> = changed.iter().filter(|path| !is_for_an_agent(path)).cloned().collect();
    let everything = plan_tests(view, settings, &changed, Scope::All);
    let plan = match runner_of(framework) {
        Some(runner) => {
            let suite =
                root_suite(view, runner).context("the project has no tests of that framework; try --framework auto")?;
            Some(TestPlan { suites: vec![suite], ..TestPlan::default() })
        }
        None if is_unchanged => everything.clone(),
        None => plan_tests(view, settings, &changed, Scope::Change),
    };
    let Some(mut plan) = plan else { return Ok(None) };

    let has_several = plan.suites.len() > 1;
    let mut reasons = Vec::new();
    for mut suite in std::mem::take(&mut plan.suites) {
        let picked = match framework_of(view, &suite) {
            _ if is_unchanged => Err("no change was found (--changed-from names an earlier revision)".to_owned()),
            _ if !suite.folder.as_os_str().is_empty() => Err("the change concerns that package".to_owned()),
            Framework::Auto => {
                Err(format!("Galley cannot tell what `{}` runs (--framework names a runner)", suite.line))
            }
            Framework::Cargo => cargo::pick(view, &changed, ask),
            Framework::Npm => node::pick(view, &changed, &suite.line),
            Framework::Pytest => python::pick(view, &changed, &suite.line),
            // The question builds the project, and the tests go on from there.
            Framework::Ctest => cmake::pick(view, &changed, &mut |line: &str| {
                plan.builds = Builds::Reused;
                ask(line)
            }),
        };
        let name = if has_several || !suite.folder.as_os_str().is_empty() {
            format!("{}: ", suite.label())
        } else {
            String::new()
        };
        match picked {
            Ok(Picked { names, .. }) if names.is_empty() => continue,
            Ok(Picked { line, names, of, unit }) if names.len() < of => {
                let more = if names.len() > 8 { ", …" } else { "" };
                let first = names[..names.len().min(8)].join(", ");
                reasons.push(format!("{name}Running {} of {of} {unit}: {first}{more}.", names.len()));
                suite.narrowed = Some(line);
            }
            picked => {
                let why =
                    picked.map_or_else(|doubt| doubt, |Picked { unit, .. }| format!("all {unit} can be affected"));
                reasons.push(format!("{name}Running everything, since {why}."));
            }
        }
        plan.suites.push(suite);
    }
    if plan.is_empty() {
        return Ok(Some(ImpactedTests { plan: None, is_everything: false, reason: NO_TEST.to_owned() }));
    }
    reasons.extend(plan.without_runner.first().map(|file| format!("No command was found that runs {file}.")));
    let is_everything = everything.is_some_and(|everything| everything.suites == plan.suites);
    Ok(Some(ImpactedTests { plan: Some(plan), is_everything, reason: reasons.join(" ") }))
}

fn runner_of(framework: Framework) -> Option<Runner> {
    match framework {
        Framework::Auto => None,
        Framework::Cargo => Some(Runner::Cargo),
        Framework::Npm => Some(Runner::Node),
        Framework::Pytest => Some(Runner::Python),
        Framework::Ctest => Some(Runner::Ctest),
    }
}

/// `Auto` if the suite's tests cannot be narrowed down, as when its line could run anything.
fn framework_of(view: View<'_>, suite: &Suite) -> Framework {
    let is_configured = suite.runner == Runner::Configured;
    let is_its = |runner: Runner| {
        runner == suite.runner
            || (is_configured && root_suite(view, runner).is_some_and(|found| found.line == suite.line))
    };
    let words = shlex::split(&suite.line).unwrap_or_default();
    let is_plain_pytest = words.iter().take(3).any(|word| word.ends_with("pytest"))
        && !suite.line.contains(['&', ';', '|', '\n'])
        && !suite.line.contains("doctest");
    // Each look for a suite walks the tree, so the line's own words rule most of them out first.
    let known = [
        (Framework::Cargo, "cargo test"),
        (Framework::Npm, " run test"),
        (Framework::Pytest, "pytest"),
        (Framework::Ctest, "ctest"),
    ];
    let found = known
        .into_iter()
        .find(|(framework, words)| suite.line.contains(words) && runner_of(*framework).is_some_and(is_its));
    found.map_or(if is_plain_pytest { Framework::Pytest } else { Framework::Auto }, |(framework, _)| framework)
}
