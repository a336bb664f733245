//! Tests and linters on the stage, against the user's tree with some changes over it.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::test_run::TestRun;
use crate::apply::{self, Span};
use crate::checks::lint::{self, Linted, Linter, NOT_INSTALLED};
use crate::checks::{self, Evidence, Framework, Scope, Selection, Suite, TestOutputReader, TestPlan, junit};
use crate::draft::Proposal;
use crate::error::{ErrorCode, Failure};
use crate::policy::Act;
use crate::protocol::Level;
use crate::repo::{Layer, RelPath, write_in_project};
use crate::reports;
use crate::stage::{Builds, Command, Exit, Purpose, Reach};
use crate::workspace::{CommandRequest, CommandResult, Output, Workspace};

const TAIL_LINES: usize = 20;

/// How pytest, and unittest from Python 3.12, say that they found no test.
const PYTHON_FOUND_NONE: Exit = Exit::Code(5);

/// What to run the checks on, and how to stop them.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub layer: &'a Layer,
    pub cancel: &'a CancellationToken,
}

fn tail_of(output: &Output) -> String {
    let lines: Vec<&str> = output.text.lines().collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
}

/// How a suite's command is started.
#[derive(Clone, Copy)]
pub(super) struct Launch {
    pub reach: Reach,
    pub builds: Builds,
    /// The entry of Logs that the output goes to.
    pub call: u64,
}

/// What the last check wrote to `$GALLEY_REPORT`.
fn read_report(workspace: &Workspace) -> Result<Vec<u8>> {
    let report = workspace.commands.read_ignored(Purpose::Check, &RelPath::new(checks::REPORT_FILE)?).ok().flatten();
    let report = report.map(|report| workspace.secrets.redact(&String::from_utf8_lossy(report.bytes())));
    Ok(report.unwrap_or_default().into_bytes())
}

/// Runs one suite on the checks' stage. If the tests that it was narrowed to are none or all skipped, all of it runs.
pub(super) fn run_suite(
    workspace: &Workspace,
    suite: &Suite,
    trial: Trial<'_>,
    launch: Launch,
) -> Result<(TestRun, Output)> {
    let view = workspace.project.view(trial.layer);
    let line = checks::reporting(suite, suite.narrowed.as_ref().unwrap_or(&suite.line), view);
    let mut command = Command::shell(&line, workspace.config.get().settings.test.timeout_secs.into());
    command.reach = launch.reach;
    command.extras.builds = launch.builds;
    let run = CommandRequest {
        purpose: Purpose::Check,
        command,
        layer: Some(trial.layer),
        call: launch.call,
        cancel: trial.cancel,
    };
    let mut reader = TestOutputReader::default();
    let CommandResult { exit, output, caveat, .. } = workspace.commands.run(&run, &mut |piece| reader.push(piece))?;

    let (counts, printed) = reader.finish_with_cases();
    let tail = tail_of(&output);
    let evidence = Evidence {
        passed: exit.is_success(),
        counts: counts.as_ref(),
        printed,
        report: &read_report(workspace)?,
        output: &tail,
        root: &workspace.project.root.to_string_lossy(),
    };
    let evidence = evidence.settle(suite.status(view));
    let counts = evidence.counts();
    let passed = evidence.passed;
    let none_ran = match &counts {
        Some(counts) => counts.passed == 0 && counts.failed == 0,
        None => suite.always_counts() || suite.passes_over_its_tests(view),
    };
    let ended_well = passed || (exit == PYTHON_FOUND_NONE && suite.runner == checks::Runner::Python);
    let run = match (ended_well && none_ran, &suite.narrowed) {
        (true, Some(_)) => {
            let whole = Suite { narrowed: None, ..suite.clone() };
            return run_suite(workspace, &whole, trial, Launch { builds: Builds::Reused, ..launch });
        }
        (true, None) => TestRun::empty(suite.a_test_file(view)),
        (false, _) if exit.is_success() && !passed => {
            TestRun::failed_silently(counts, evidence.cases(&workspace.secrets.redact(&suite.label())))
        }
        (false, _) => TestRun::ended(exit, counts, evidence.cases(&workspace.secrets.redact(&suite.label()))),
    };
    Ok((TestRun { tail, caveat, ..run }, output))
}

impl Shared {
    /// How far the policy lets checks reach.
    pub(super) fn check_reach(&self, cancel: &CancellationToken) -> Result<Reach> {
        self.workspace.approvals.permit(Act::Test, cancel)
    }

    /// A shell line as the policy lets checks run.
    pub(super) fn check_command(&self, line: &str, cancel: &CancellationToken) -> Result<Command> {
        let reach = self.check_reach(cancel)?;
        Ok(Command { reach, ..Command::shell(line, self.workspace.config.get().settings.test.timeout_secs.into()) })
    }

    /// Runs `line` as an entry of Logs, whose summary `judge` gives. It is told what the command left as its report.
    fn on_stage<T>(
        &self,
        (tool, subject, line): (&str, &str, &str),
        Trial { layer, cancel }: Trial<'_>,
        builds: Builds,
        judge: impl FnOnce(&CommandResult, Vec<u8>) -> (String, T),
    ) -> Result<T> {
        let workspace = &self.workspace;
        let mut command = self.check_command(line, cancel)?;
        command.extras.builds = builds;
        let mut outcome = None;
        let result = workspace.calls.record(tool, subject, |call| {
            let run = CommandRequest { purpose: Purpose::Check, command, layer: Some(layer), call, cancel };
            let finished = workspace.commands.run(&run, &mut |_| {})?;
            if finished.exit == Exit::Cancelled {
                return Ok(finished.output);
            }
            let (summary, judged) = judge(&finished, read_report(workspace)?);
            outcome = Some(judged);
            Ok(Output { summary, ..finished.output })
        });
        match outcome {
            None if cancel.is_cancelled() => bail!(Failure::cancelled()),
            outcome => outcome.context(result.text),
        }
    }

    fn require_trusted(&self, setting: &str) -> Result<(), Failure> {
        let message = format!(
            "The project's {setting} is left out until you trust the project. `galley trust`, or /trust, shows what that allows."
        );
        if self.workspace.config.get().trust.leaves_out(setting) {
            Err(Failure { code: ErrorCode::ApprovalRequired, message })
        } else {
            Ok(())
        }
    }

    /// The suites that test `layer`; `None` if the project has no tests.
    pub(super) fn plan_for(&self, layer: &Layer) -> Result<Option<TestPlan>> {
        let changed: Vec<RelPath> = layer.keys().cloned().collect();
        let plan = if changed.is_empty() { None } else { self.plan(layer, &changed, Scope::Change)? };
        match plan.filter(|plan| !plan.is_empty()) {
            Some(plan) => Ok(Some(plan)),
            None => self.plan(layer, &changed, Scope::All),
        }
    }

    fn plan(&self, layer: &Layer, changed: &[RelPath], scope: Scope) -> Result<Option<TestPlan>> {
        self.require_trusted("test.command")?;
        let settings = &self.workspace.config.get().settings.test;
        Ok(checks::plan_tests(self.workspace.project.view(layer), settings, changed, scope))
    }

    /// Runs every suite of `plan`, each as an entry of Logs.
    pub fn run_tests(&self, plan: &TestPlan, trial: Trial<'_>) -> Result<TestRun> {
        let reach = self.check_reach(trial.cancel)?;
        TestRun::of_plan(plan, |suite, builds| {
            let mut outcome = None;
            let result = self.workspace.calls.record("test", &suite.label(), |call| {
                let (run, output) = run_suite(&self.workspace, suite, trial, Launch { reach, builds, call })?;
                let summary = run.summary.clone();
                let ok = !run.has_failed();
                outcome = Some(run);
                Ok(Output { summary, ok, ..output })
            });
            if trial.cancel.is_cancelled() {
                bail!(Failure::cancelled());
            }
            outcome.context(result.text)
        })
    }

    /// The tests that a change to `changed` can affect; `None` if the project has none at all.
    pub fn select_tests(
        &self,
        changed: &[RelPath],
        framework: Framework,
        trial: Trial<'_>,
    ) -> Result<Option<Selection>> {
        self.require_trusted("test.command")?;
        let view = self.workspace.project.view(trial.layer);
        let config = self.workspace.config.get();
        let mut ask = |line: &str| {
            self.on_stage(
                ("select", "what depends on what", &checks::with_report(line)),
                trial,
                Builds::Fresh,
                |_, report| (String::new(), report),
            )
        };
        let selection = checks::select(view, changed, (&config.settings.test, framework), &mut ask)?;
        selection.iter().for_each(|selection| self.workspace.recorder.notice(Level::Info, &selection.reason));
        Ok(selection)
    }

    /// The configured checks that a change to `changed` calls for.
    pub(super) fn precommit_checks(&self, changed: &[RelPath], layer: &Layer) -> Result<Vec<lint::Check>> {
        let config = self.workspace.config.get();
        for check in &config.settings.precommit.fail_on {
            self.require_trusted(&format!("precommit.{}", crate::config::spelling(check)))?;
        }
        Ok(lint::precommit_checks(&config.settings.precommit, self.workspace.project.view(layer), changed))
    }

    /// One that is not installed has not passed. Gives what the checks changed in the source.
    pub(super) fn run_precommit(&self, checks: &[lint::Check], trial: Trial<'_>) -> Result<Vec<Proposal>> {
        let mut changes = Vec::new();
        for (number, check) in checks.iter().enumerate() {
            let builds = if number == 0 { Builds::Fresh } else { Builds::Reused };
            let fault = self.on_stage(("check", &check.name, &check.line), trial, builds, |finished, _| {
                changes.extend(finished.proposals.iter().cloned());
                match finished.exit {
                    Exit::Code(0) => (String::new(), None),
                    Exit::Code(NOT_INSTALLED) => (
                        "not installed".to_owned(),
                        Some(format!(
                            "is not installed; install it, or take it out of [precommit]\n{}",
                            tail_of(&finished.output)
                        )),
                    ),
                    exit => (exit.to_string(), Some(format!("fails:\n{}", tail_of(&finished.output)))),
                }
            })?;
            let Some(message) = fault.map(|fault| format!("the pre-commit check `{}` {fault}", check.name)) else {
                continue;
            };
            if check.is_required {
                bail!(Failure { code: ErrorCode::PrecommitFailed, message: format!("nothing was written: {message}") });
            }
            self.workspace.recorder.notice(Level::Warning, format!("Going on, though {message}"));
        }
        Ok(changes)
    }

    /// Runs each linter that suits the project.
    pub fn lint(&self, trial: Trial<'_>) -> Result<Vec<Linted>> {
        let run = |linter: &'static Linter| {
            self.on_stage(
                ("lint", linter.name, &checks::with_report(&linter.report_line())),
                trial,
                Builds::Fresh,
                |finished, report| {
                    let findings = linter.findings(&report).ok_or_else(|| match finished.exit {
                        Exit::Code(NOT_INSTALLED) => format!("{} is not installed", linter.name),
                        _ => format!("{} gave no report:\n{}", linter.name, tail_of(&finished.output)),
                    });
                    let summary = findings.as_ref().map_or("did not run".to_owned(), |found| {
                        crate::text::count(found.len(), "finding", "findings")
                    });
                    (summary, (linter, findings))
                },
            )
        };
        lint::LINTERS.iter().filter(|linter| linter.suits(self.workspace.project.view(trial.layer))).map(run).collect()
    }

    /// Writes the report of a run on `layer`.
    pub fn write_junit(&self, run: &TestRun, layer: &Layer) -> Result<PathBuf> {
        let project = &self.workspace.project;
        let path = project.own_file("reports/junit.xml")?;
        let source = reports::source_mark(project.view(layer), run.began);
        let report = format!("{}<!-- {source} -->\n", junit::write(&run.cases));
        write_in_project(&path, report.as_bytes()).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Runs all the tests on the user's files, and writes their report. With no tests, no older report is left.
    pub fn test_everything(&self, cancel: &CancellationToken) -> Result<Option<TestRun>> {
        let trial = Trial { layer: &Layer::new(), cancel };
        let _ = fs::remove_file(self.workspace.project.own_file("reports/junit.xml")?);
        // From the root, every package is tested anyway.
        let project = &self.workspace.project;
        let uncommitted = match project.started_in.as_os_str().is_empty() {
            true => Vec::new(),
            false => apply::changes(project, Span::ToFiles("HEAD")).unwrap_or_default(),
        };
        let changed: Vec<RelPath> = uncommitted.into_iter().map(|write| write.path).collect();
        let Some(plan) = self.plan(trial.layer, &changed, Scope::All)? else { return Ok(None) };
        let run = self.run_tests(&plan, trial)?;
        self.write_junit(&run, trial.layer)?;
        Ok(Some(run))
    }
}
