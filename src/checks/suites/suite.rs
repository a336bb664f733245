//! One runner's tests in one folder, and the shell line that runs them.

use std::path::{Path, PathBuf};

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

/// A shell line that runs tests.
#[derive(Clone, Debug, PartialEq)]
pub struct TestCommand {
    pub line: String,
    /// For Logs: the line without the shell code around its runner.
    pub name: String,
}

impl TestCommand {
    /// A line that is plain enough to be its own name.
    pub fn plain(line: String) -> Self {
        Self { name: line.clone(), line }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Suite {
    /// Relative to the project's root.
    folder: PathBuf,
    runner: Runner,
    /// Runs all of the tests, from `folder`.
    whole: TestCommand,
    /// Runs only the tests that a change can affect.
    narrowed: Option<TestCommand>,
    /// What goes between a package manager's own arguments and those for the script.
    argument_separator: &'static str,
    may_use_pytest: bool,
}

impl Suite {
    pub(super) fn new(folder: &Path, runner: Runner, whole: TestCommand) -> Self {
        Self { folder: folder.to_owned(), runner, whole, narrowed: None, argument_separator: "", may_use_pytest: false }
    }

    pub(super) fn node(folder: &Path, package_manager: &str) -> Self {
        // `CI` keeps a runner from watching for changes, and from writing the snapshots that it should check.
        let command = TestCommand::plain(format!("CI=1 {package_manager} run test"));
        let argument_separator = if package_manager == "npm" { " --" } else { "" };
        Self { argument_separator, ..Self::new(folder, Runner::Node, command) }
    }

    pub(super) fn pytest(folder: &Path, whole: TestCommand) -> Self {
        Self { may_use_pytest: true, ..Self::new(folder, Runner::Python, whole) }
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn is_at_root(&self) -> bool {
        self.folder.as_os_str().is_empty()
    }

    pub(super) fn runner(&self) -> Runner {
        self.runner
    }

    pub(super) fn may_use_pytest(&self) -> bool {
        self.may_use_pytest
    }

    /// The command that runs all of its tests.
    pub(super) fn whole_command(&self) -> &TestCommand {
        &self.whole
    }

    /// The command that is to run.
    pub(super) fn command(&self) -> &TestCommand {
        self.narrowed.as_ref().unwrap_or(&self.whole)
    }

    pub(super) fn narrow(&mut self, command: TestCommand) {
        self.narrowed = Some(command);
    }

    pub fn is_narrowed(&self) -> bool {
        self.narrowed.is_some()
    }

    /// The same suite with all of its tests.
    pub fn widened(&self) -> Self {
        Self { narrowed: None, ..self.clone() }
    }

    /// A Node suite's line with more `arguments` for its script. A narrowed line has the separator already.
    pub(super) fn line_with_script_arguments(&self, arguments: &str) -> String {
        let separator = if self.is_narrowed() { "" } else { self.argument_separator };
        format!("{}{separator} {arguments}", self.command().line)
    }

    /// The command that leads from the project's root to the suite's folder, unless that is the root.
    pub(super) fn cd_command(&self) -> Option<String> {
        (!self.is_at_root()).then(|| format!("cd {}", quoted(&format!("./{}", self.folder.to_string_lossy()))))
    }

    /// What Logs and summaries call it.
    pub fn label(&self) -> String {
        let name = &self.command().name;
        if self.is_at_root() { name.clone() } else { format!("{name} in {}", self.folder.display()) }
    }
}

/// `word` as a shell reads it back.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
