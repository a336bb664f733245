//! Runs checks against the user's tree with one set of changes over it.

use anyhow::{Context, Result, bail};
use tokio_util::sync::CancellationToken;

use super::suite::{self, Launch, read_report, tail_of};
use super::test_run::TestRun;
use crate::checks::lint::{self, Linted, Linter, NOT_INSTALLED};
use crate::checks::{self, Framework, IgnoredInputs, ImpactedTests, Scope, TestPlan, junit};
use crate::config::spelling;
use crate::draft::Proposal;
use crate::error::{ErrorCode, Failure};
use crate::policy::Act;
use crate::protocol::Level;
use crate::repo::{Hash, Layer, RelPath, View, write_in_project};
use crate::reports::{self, Stamps};
use crate::stage::{Builds, Command, Confinement, Exit, StageRole};
use crate::text::count;
use crate::workspace::{CommandRequest, CommandResult, Output, Workspace};

/// In the project's own folder.
pub const JUNIT_REPORT: &str = "reports/junit.xml";

/// What failing tests do to an apply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TestFailures {
    Refuse,
    Warn,
}

#[derive(Clone, Copy)]
pub struct Checker<'a> {
    workspace: &'a Workspace,
    layer: &'a Layer,
    cancel: &'a CancellationToken,
}

/// A shell line, and how its entry of Logs is labelled.
struct LoggedLine<'a> {
    tool: &'a str,
    subject: &'a str,
    line: &'a str,
    builds: Builds,
}

impl<'a> Checker<'a> {
    pub fn new(workspace: &'a Workspace, layer: &'a Layer, cancel: &'a CancellationToken) -> Self {
        Self { workspace, layer, cancel }
    }

    fn view(self) -> View<'a> {
        self.workspace.project.view(self.layer)
    }

    /// Whether the policy runs checks confined. Fails if it does not let them run.
    pub fn confinement(self) -> Result<Confinement> {
        self.workspace.approvals.permit(Act::Test, self.cancel)
    }

    /// A shell line with the reach and the time limit of a check.
    pub fn command(self, line: &str) -> Result<Command> {
        let timeout = self.workspace.config.get().settings.test.timeout_secs.into();
        Ok(Command { confinement: self.confinement()?, ..Command::shell(line, timeout) })
    }

    /// `judge` gets the result and the command's report. It returns the summary for Logs, and the caller's value.
    fn run_logged<T>(
        self,
        logged: LoggedLine<'_>,
        judge: impl FnOnce(&CommandResult, Vec<u8>) -> (String, T),
    ) -> Result<T> {
        let Self { workspace, layer, cancel } = self;
        let mut command = self.command(logged.line)?;
        command.extras.builds = logged.builds;
        let mut judged = None;
        let result = workspace.calls.record(logged.tool, logged.subject, |call| {
            let request = CommandRequest { role: StageRole::Check, command, layer: Some(layer), call, cancel };
            let finished = workspace.commands.run(&request, &mut |_| {})?;
            if finished.exit == Exit::Cancelled {
                return Ok(finished.output);
            }
            let (summary, value) = judge(&finished, read_report(workspace, cancel)?);
            judged = Some(value);
            Ok(Output { summary, ..finished.output })
        });
        match judged {
            None if cancel.is_cancelled() => bail!(Failure::cancelled()),
            judged => judged.context(result.text),
        }
    }

    fn require_trusted(self, setting: &str) -> Result<(), Failure> {
        if !self.workspace.config.get().trust.leaves_out(setting) {
            return Ok(());
        }
        let message = format!(
            "The project's {setting} is left out until you trust the project. \
             `galley trust`, or /trust, shows what that allows."
        );
        Err(Failure::new(ErrorCode::ApprovalRequired, message))
    }

    /// The suites that the changes concern, or else all. `None` if the project has no tests.
    pub fn test_plan(self) -> Result<Option<TestPlan>> {
        let changed: Vec<RelPath> = self.layer.keys().cloned().collect();
        if !changed.is_empty()
            && let Some(plan) = self.plan(&changed, Scope::Change)?
            && !plan.is_empty()
        {
            return Ok(Some(plan));
        }
        self.plan(&changed, Scope::All)
    }

    pub(super) fn plan(self, changed: &[RelPath], scope: Scope) -> Result<Option<TestPlan>> {
        self.require_trusted("test.command")?;
        Ok(checks::plan_tests(self.view(), &self.workspace.config.get().settings.test, changed, scope))
    }

    /// Runs every suite of `plan`, each as an entry of Logs.
    pub fn run_tests(self, plan: &TestPlan) -> Result<TestRun> {
        let Self { workspace, layer, cancel } = self;
        let confinement = self.confinement()?;
        TestRun::of_plan(plan, |suite, builds| {
            let mut finished = None;
            let result = workspace.calls.record("test", &suite.label(), |call| {
                let (run, output) = suite::run(workspace, suite, Launch { layer, confinement, builds, call, cancel })?;
                let output = Output { summary: run.summary.clone(), ok: !run.has_failed(), ..output };
                finished = Some(run);
                Ok(output)
            });
            if cancel.is_cancelled() {
                bail!(Failure::cancelled());
            }
            finished.context(result.text)
        })
    }

    /// Runs every suite of `plan` within `call`, an entry of Logs that is open already.
    pub(super) fn run_tests_in_call(self, plan: &TestPlan, confinement: Confinement, call: u64) -> Result<TestRun> {
        let Self { workspace, layer, cancel } = self;
        TestRun::of_plan(plan, |suite, builds| {
            let (run, _) = suite::run(workspace, suite, Launch { layer, confinement, builds, call, cancel })?;
            Ok(run)
        })
    }

    /// The tests that a change to `changed` can affect. `None` if the project has no tests at all.
    pub fn select_tests(self, changed: &[RelPath], framework: Framework) -> Result<Option<ImpactedTests>> {
        self.require_trusted("test.command")?;
        let config = self.workspace.config.get();
        let mut ask_build_tool = |line: &str| {
            let line = &checks::with_report(line);
            let logged = LoggedLine { tool: "select", subject: "what depends on what", line, builds: Builds::Fresh };
            self.run_logged(logged, |_, report| (String::new(), report))
        };
        let selection =
            checks::impacted_tests(self.view(), changed, (&config.settings.test, framework), &mut ask_build_tool)?;
        if let Some(selection) = &selection {
            self.workspace.recorder.notice(Level::Info, &selection.reason);
        }
        Ok(selection)
    }

    /// Runs the selected tests, and says so if others were left out. `None` if no test was selected.
    pub(super) fn run_selected(self, selection: &ImpactedTests) -> Result<Option<TestRun>> {
        let Some(plan) = &selection.plan else { return Ok(None) };
        let mut run = self.run_tests(plan)?;
        if !selection.is_everything {
            run.is_partial = true;
            run.summary += " (impacted tests only)";
            if !run.has_failed() {
                self.workspace
                    .recorder
                    .notice(Level::Info, "Only the impacted tests ran. `galley test` runs them all.");
            }
        }
        Ok(Some(run))
    }

    fn ignored_folders_fingerprint(self) -> Hash {
        IgnoredInputs::find(self.view()).folders_fingerprint(&self.workspace.project.root)
    }

    /// Before an apply: runs the tests that a change to `files` can affect. Returns the run if that was all of them.
    pub fn test_change(self, files: &[RelPath], failures: TestFailures) -> Result<Option<TestRun>> {
        let recorder = &self.workspace.recorder;
        let mut is_second_run = false;
        let (run, is_everything) = loop {
            let Some(selection) = self.select_tests(files, Framework::Auto)? else { return Ok(None) };
            let stamps = Stamps::take(self.view());
            let ignored = self.ignored_folders_fingerprint();
            let Some(run) = self.run_selected(&selection)? else { return Ok(None) };
            let saved = stamps.a_change(self.view()).map(|path| path.to_string()).or_else(|| {
                (self.ignored_folders_fingerprint() != ignored).then(|| "A package or an ignored folder".to_owned())
            });
            let Some(saved) = saved.filter(|_| !run.has_failed()) else {
                break (run, selection.is_everything);
            };
            if is_second_run {
                let text = format!("{saved} changed while the tests ran, so their result is stale. Run `galley test`.");
                recorder.notice(Level::Warning, text);
                break (run, false);
            }
            recorder.notice(Level::Info, format!("{saved} changed while the tests ran, so they run again."));
            is_second_run = true;
        };
        self.write_junit(&run)?;
        if let Err(failure) = run.require_success() {
            if failures == TestFailures::Refuse {
                let message =
                    format!("nothing was written, since {failure}\n--allow-test-failures applies it all the same.");
                bail!(Failure { message, ..failure });
            }
            recorder.notice(Level::Warning, format!("Going on, though {failure}"));
        }
        Ok(is_everything.then_some(run))
    }

    pub(super) fn write_junit(self, run: &TestRun) -> Result<()> {
        let path = self.workspace.project.own_file(JUNIT_REPORT)?;
        let source = reports::source_mark(self.view(), run.began);
        let mut report = junit::write(&run.cases);
        if run.is_partial {
            report += reports::PARTIAL_MARK;
        }
        report += &format!("<!-- {source} -->\n");
        write_in_project(&path, report.as_bytes()).with_context(|| format!("cannot write {}", path.display()))
    }

    /// The checks in `[precommit]` that a change to `changed` calls for.
    pub fn precommit_checks(self, changed: &[RelPath]) -> Result<Vec<lint::PrecommitCommand>> {
        let config = self.workspace.config.get();
        for check in &config.settings.precommit.fail_on {
            self.require_trusted(&format!("precommit.{}", spelling(check)))?;
        }
        Ok(lint::precommit_checks(&config.settings.precommit, self.view(), changed))
    }

    /// Returns what the checks changed in the source. A check that is not installed has not passed.
    pub fn run_precommit(self, checks: &[lint::PrecommitCommand]) -> Result<Vec<Proposal>> {
        let mut rewritten = Vec::new();
        for (number, check) in checks.iter().enumerate() {
            let builds = if number == 0 { Builds::Fresh } else { Builds::Reused };
            let logged = LoggedLine { tool: "check", subject: &check.name, line: &check.line, builds };
            let fault = self.run_logged(logged, |finished, _| {
                rewritten.extend(finished.proposals.iter().cloned());
                judge_precommit_check(finished)
            })?;
            let Some(fault) = fault else { continue };
            let message = format!("the pre-commit check `{}` {fault}", check.name);
            if check.is_required {
                bail!(Failure::new(ErrorCode::PrecommitFailed, format!("nothing was written: {message}")));
            }
            self.workspace.recorder.notice(Level::Warning, format!("Going on, though {message}"));
        }
        Ok(rewritten)
    }

    /// Runs each linter that suits the project.
    pub fn lint(self) -> Result<Vec<Linted>> {
        lint::LINTERS.iter().filter(|linter| linter.suits(self.view())).map(|linter| self.run_linter(linter)).collect()
    }

    fn run_linter(self, linter: &'static Linter) -> Result<Linted> {
        let line = &checks::with_report(&linter.report_line());
        let logged = LoggedLine { tool: "lint", subject: linter.name, line, builds: Builds::Fresh };
        self.run_logged(logged, |finished, report| match linter.findings(&report) {
            Some(findings) => (count(findings.len(), "finding", "findings"), (linter, Ok(findings))),
            None => {
                let cause = match finished.exit {
                    Exit::Code(NOT_INSTALLED) => format!("{} is not installed", linter.name),
                    _ => format!("{} gave no report:\n{}", linter.name, tail_of(&finished.output)),
                };
                ("did not run".to_owned(), (linter, Err(cause)))
            }
        })
    }
}

/// The summary for Logs, and what is wrong if the check has not passed.
fn judge_precommit_check(finished: &CommandResult) -> (String, Option<String>) {
    let tail = tail_of(&finished.output);
    match finished.exit {
        Exit::Code(0) => (String::new(), None),
        Exit::Code(NOT_INSTALLED) => {
            let fault = format!("is not installed; install it, or take it out of [precommit]\n{tail}");
            ("not installed".to_owned(), Some(fault))
        }
        exit => (exit.to_string(), Some(format!("fails:\n{tail}"))),
    }
}
