//! Chooses the tests that a change can affect, by what depends on what. Any doubt means all of them.

mod cargo;
mod cmake;
mod graph;
mod node;
mod python;
mod subset;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result};

use super::plan::{Scope, TestPlan, plan_tests, root_suite};
use super::report::QueryStage;
use super::suite::{Runner, Suite};
use crate::config::TestSettings;
use crate::repo::{RelPath, View};
use crate::stage::Builds;
use subset::{Doubt, Subset};

const MAX_NAMED: usize = 8;
const NO_TEST: &str = "No test can be affected.";

#[derive(Debug, PartialEq)]
pub struct ImpactedTests {
    /// `None` if no test can be affected.
    pub plan: Option<TestPlan>,
    pub is_everything: bool,
    /// What was chosen, or why everything was.
    pub reason: String,
}

/// As `--framework` takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Framework {
    Auto,
    Cargo,
    Npm,
    Pytest,
    Ctest,
}

/// `None` if the project has no tests.
pub fn impacted_tests(
    view: View<'_>,
    changed: &[RelPath],
    (settings, framework): (&TestSettings, Framework),
    query: QueryStage<'_>,
) -> Result<Option<ImpactedTests>> {
    // No test reads instructions or Galley's settings, but one may read `.env`.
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
        let subset = if is_unchanged {
            Err("no change was found (--changed-from names an earlier revision)".to_owned())
        } else {
            find_subset(view, &changed, &suite, query, &mut plan.builds)
        };
        let prefix = if has_several || !suite.is_at_root() { format!("{}: ", suite.label()) } else { String::new() };
        match subset {
            Ok(Subset { names, .. }) if names.is_empty() => continue,
            Ok(Subset { command, names, total, unit }) if names.len() < total => {
                let more = if names.len() > MAX_NAMED { ", …" } else { "" };
                let first = names[..names.len().min(MAX_NAMED)].join(", ");
                reasons.push(format!("{prefix}Running {} of {total} {unit}: {first}{more}.", names.len()));
                suite.narrow(command);
            }
            Ok(Subset { unit, .. }) => {
                reasons.push(format!("{prefix}Running everything, since all {unit} can be affected."))
            }
            Err(doubt) => reasons.push(format!("{prefix}Running everything, since {doubt}.")),
        }
        plan.suites.push(suite);
    }
    if plan.is_empty() {
        return Ok(Some(ImpactedTests { plan: None, is_everything: false, reason: NO_TEST.to_owned() }));
    }
    reasons.extend(plan.without_runner.first().map(|file| format!("No command was found that runs {file}.")));
    let is_planned = |suite: &&Suite| {
        plan.suites.iter().any(|planned| planned.folder() == suite.folder() && planned.runner() == suite.runner())
    };
    let all_suites = everything.iter().flat_map(|everything| &everything.suites);
    let left_out: Vec<String> = all_suites.filter(|suite| !is_planned(suite)).map(Suite::label).collect();
    if !left_out.is_empty() {
        let more = if left_out.len() > MAX_NAMED { ", …" } else { "" };
        reasons.push(format!("Not run: {}{more}.", left_out[..left_out.len().min(MAX_NAMED)].join(", ")));
    }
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

/// Sets `builds` if the search has built the project, so that the tests go on from there.
fn find_subset(
    view: View<'_>,
    changed: &[RelPath],
    suite: &Suite,
    query: QueryStage<'_>,
    builds: &mut Builds,
) -> Result<Subset, Doubt> {
    if !suite.is_at_root() {
        return Err("the change concerns that package".to_owned());
    }
    let known = if suite.runner() == Runner::Configured { recognise_configured(view, suite) } else { None };
    let suite = known.as_ref().unwrap_or(suite);
    match suite.runner() {
        Runner::Cargo => cargo::pick(view, changed, query),
        Runner::Node => node::pick(view, changed, suite),
        Runner::Python if suite.may_use_pytest() => python::pick(view, changed, suite.whole_command()),
        Runner::Ctest => cmake::pick(view, changed, &mut |line: &str| {
            *builds = Builds::Reused;
            query(line)
        }),
        _ => Err(format!("Galley cannot tell what `{}` runs (--framework names a runner)", suite.whole_command().line)),
    }
}

/// The suite that `[test] command` amounts to, if it is Galley's own line for a runner or one call of pytest.
fn recognise_configured(view: View<'_>, configured: &Suite) -> Option<Suite> {
    let command = configured.whole_command();
    let line = &command.line;
    // Each look for a suite walks the tree, so the user's line must name the runner first.
    let candidates =
        [(Runner::Cargo, "cargo"), (Runner::Node, " run test"), (Runner::Python, "pytest"), (Runner::Ctest, "ctest")];
    let named = candidates.into_iter().filter(|(_, word)| line.contains(word));
    let mut detected = named.filter_map(|(runner, _)| root_suite(view, runner));
    if let Some(same) = detected.find(|suite| suite.whole_command().line == *line) {
        return Some(same);
    }
    let words = shlex::split(line).unwrap_or_default();
    let is_plain_pytest = words.iter().take(3).any(|word| word.ends_with("pytest"))
        && !line.contains(['&', ';', '|', '\n'])
        && !line.contains("doctest");
    is_plain_pytest.then(|| Suite::pytest(configured.folder(), command.clone()))
}
