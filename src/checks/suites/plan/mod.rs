//! Which of a project's test suites a change concerns.

mod languages;
mod layout;
#[cfg(test)]
mod tests;

use std::path::Path;

use super::detect;
use super::suite::{Runner, Suite, TestCommand};
use crate::config::TestSettings;
use crate::repo::{RelPath, View};
use crate::stage::Builds;
use layout::Layout;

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
        let line = |suite: &Suite| {
            let line = &suite.whole_command().line;
            match suite.cd_command() {
                Some(cd) => format!("({cd} && {line})"),
                None => line.clone(),
            }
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

/// Whether `path` is Markdown, reStructuredText or AsciiDoc.
pub(super) fn is_prose(path: &Path) -> bool {
    path.extension().is_some_and(|own| ["md", "rst", "adoc"].iter().any(|known| own.eq_ignore_ascii_case(known)))
}

/// `None` if the project has no tests. The plan is empty only if no more than prose has changed.
pub fn plan_tests(view: View<'_>, settings: &TestSettings, changed: &[RelPath], scope: Scope) -> Option<TestPlan> {
    let root = Path::new("");
    // What the project's authors wrote down comes before what is guessed.
    let configured = settings.command.clone().filter(|command| !command.trim().is_empty());
    let configured = configured.map(|line| {
        let name = line.lines().last().unwrap_or_default().to_owned();
        Suite::new(root, Runner::Configured, TestCommand { line, name })
    });
    if let Some(suite) = configured.or_else(|| detect::make(view, root, "test")) {
        return Some(TestPlan { suites: vec![suite], ..TestPlan::default() });
    }
    let layout = Layout::survey(view);
    let start = view.project.started_in.as_path();
    let code: Vec<&RelPath> = changed.iter().filter(|path| !is_prose(path)).collect();
    let only_prose = code.is_empty() && !changed.is_empty() && scope == Scope::Change;

    let mut touched = layout.touched_folders(changed);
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

/// One of the files with tests that `suite` should run.
pub(super) fn a_test_file_of(view: View<'_>, suite: &Suite) -> Option<RelPath> {
    Layout::survey(view).a_test_file_of(suite)
}

/// The root's suite of one runner, even where another command stands alone.
pub(super) fn root_suite(view: View<'_>, runner: Runner) -> Option<Suite> {
    Layout::survey(view).detect(Path::new(""), &[]).into_iter().find(|suite| suite.runner() == runner)
}
