//! Which of a project's test suites a change concerns.

mod languages;
mod layout;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use super::detect;
use crate::config::TestSettings;
use crate::repo::{RelPath, View};
use crate::stage::Builds;
use layout::Layout;

const PROSE: [&str; 3] = ["md", "rst", "adoc"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runner {
    /// `[test] command`.
    Configured,
    Make,
    Cargo,
    Node,
    Go,
    Ctest,
    Python,
    Maven,
    Gradle,
}

/// Where the exit status of a suite's line comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Runners,
    /// It has passed through a script of the project, which may have lost it.
    Indirect,
}

/// One runner's tests in one folder.
#[derive(Clone, Debug, PartialEq)]
pub struct Suite {
    /// Relative to the project's root.
    pub folder: PathBuf,
    pub runner: Runner,
    /// The shell line that runs them all, from `folder`.
    pub line: String,
    /// The line that runs only those that a change can affect.
    pub narrowed: Option<String>,
}

impl Suite {
    pub(super) fn new(folder: &Path, runner: Runner, line: String) -> Self {
        Self { folder: folder.to_owned(), runner, line, narrowed: None }
    }

    /// `line`, as it is run from the project's root.
    pub fn shell_from_root(&self, line: &str) -> String {
        if self.folder.as_os_str().is_empty() {
            return line.to_owned();
        }
        format!("cd {} || exit\n{line}", detect::quoted(&format!("./{}", self.folder.to_string_lossy())))
    }

    /// What Logs and summaries call it.
    pub fn label(&self) -> String {
        let runner = detect::runner_in(self.narrowed.as_ref().unwrap_or(&self.line));
        if self.folder.as_os_str().is_empty() {
            runner.to_owned()
        } else {
            format!("{runner} in {}", self.folder.display())
        }
    }

    /// Whether Galley always learns of a test that this runner has run.
    pub fn always_counts(&self) -> bool {
        !matches!(self.runner, Runner::Configured | Runner::Make | Runner::Cargo | Runner::Node)
    }

    pub fn status(&self, view: View<'_>) -> Status {
        let is_one_call = || detect::test_script(view, &self.folder).as_deref().and_then(detect::runner_of).is_some();
        match self.runner {
            Runner::Configured | Runner::Make => Status::Indirect,
            Runner::Node if !is_one_call() => Status::Indirect,
            _ => Status::Runners,
        }
    }

    /// Whether it has test files, and a script such as `echo no tests yet` in place of their runner.
    pub fn passes_over_its_tests(&self, view: View<'_>) -> bool {
        self.runner == Runner::Node
            && detect::test_script(view, &self.folder).is_some_and(|script| detect::runs_nothing(&script))
            && self.a_test_file(view).is_some()
    }

    /// One of the files with tests that it should run.
    pub fn a_test_file(&self, view: View<'_>) -> Option<RelPath> {
        Layout::survey(view).a_test_file_of(self)
    }
}

/// What to run for one verdict.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TestPlan {
    pub suites: Vec<Suite>,
    /// Test files that should run too, and for which no runner was found.
    pub without_runner: Vec<RelPath>,
    /// What the first suite starts from.
    pub builds: Builds,
}

impl TestPlan {
    pub fn is_empty(&self) -> bool {
        self.suites.is_empty() && self.without_runner.is_empty()
    }

    /// The shell lines, for the record.
    pub fn lines(&self) -> String {
        let line = |suite: &Suite| match suite.folder.as_os_str().is_empty() {
            true => suite.line.clone(),
            false => format!("({})", suite.shell_from_root(&suite.line).replacen(" || exit\n", " && ", 1)),
        };
        self.suites.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The suites of the root, of the changed packages and those that use them, and of the starting folder.
    Change,
    /// Also those of every package below the starting folder.
    All,
}

fn is_prose(path: &Path) -> bool {
    path.extension().is_some_and(|own| PROSE.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

/// `None` if the project has no tests. The plan is empty only if no more than prose has changed.
pub fn plan_tests(view: View<'_>, settings: &TestSettings, changed: &[RelPath], scope: Scope) -> Option<TestPlan> {
    let root = Path::new("");
    // What the project's authors wrote down comes before what is guessed.
    let configured = settings.command.clone().filter(|command| !command.trim().is_empty());
    let configured = configured.map(|line| Suite::new(root, Runner::Configured, line));
    if let Some(suite) = configured.or_else(|| detect::make(view, root, "test")) {
        return Some(TestPlan { suites: vec![suite], ..TestPlan::default() });
    }
    let layout = Layout::survey(view);
    let start = view.project.started_in.as_path();
    let code: Vec<&RelPath> = changed.iter().filter(|path| !is_prose(path)).collect();
    let only_prose = code.is_empty() && !changed.is_empty() && scope == Scope::Change;

    let mut touched = layout.with_users(changed);
    touched.extend(start.ancestors().map(Path::to_owned));
    let mut below: Vec<&Path> = layout.workspaces_changed_by(changed);
    if scope == Scope::All {
        below.push(start);
    }
    // Any package may use a file that belongs to none.
    if code.iter().any(|path| !layout.has_owner(path)) {
        below.push(root);
    }
    let mut suites = layout.suites(&touched, &below);
    if suites.is_empty() && !only_prose {
        suites = layout.suites(&touched, &[root]);
    }

    let mut without_runner = layout.without_runner();
    if suites.is_empty() && without_runner.is_empty() && layout.suites(&touched, &[root]).is_empty() {
        return None;
    }
    if !suites.is_empty() || only_prose {
        let changed_kinds: Vec<_> = code.iter().filter_map(|path| languages::language_of(path)).collect();
        without_runner.retain(|test| languages::language_of(test).is_some_and(|kind| changed_kinds.contains(&kind)));
    }
    Some(TestPlan { suites, without_runner, builds: Builds::Fresh })
}

/// The root's suite of one runner, even where another command stands alone.
pub(super) fn root_suite(view: View<'_>, runner: Runner) -> Option<Suite> {
    Layout::survey(view).detect(Path::new(""), &[]).into_iter().find(|suite| suite.runner == runner)
}
