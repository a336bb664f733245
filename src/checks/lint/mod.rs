//! The linters of Rust, JavaScript and Python: as checks before a commit, and as sources of findings.

mod findings;

use std::ops::ControlFlow;
use std::path::Path;

use super::project_files;
use crate::config::{PrecommitCheck, PrecommitSettings};
use crate::repo::{RelPath, View};
pub use findings::Finding;

/// How a shell says that there is no such program. The lines here exit with it for a missing linter too.
pub const NOT_INSTALLED: i32 = 127;

pub struct Linter {
    pub name: &'static str,
    pub home_page: &'static str,
    pub check: PrecommitCheck,
    /// The extensions and file names that it checks.
    pub files: &'static [&'static str],
    /// Ends the shell with `NOT_INSTALLED` unless the linter can run.
    pub require_installed: &'static str,
    /// Fails if the linter objects to anything.
    pub check_line: &'static str,
    /// Prints the report that `read` reads.
    pub report_command: &'static str,
    pub read: fn(&[u8]) -> Option<Vec<Finding>>,
}

/// A linter, with its findings or why it has none to give.
pub type Linted = (&'static Linter, Result<Vec<Finding>, String>);

pub const LINTERS: [Linter; 3] = [
    Linter {
        name: "clippy",
        home_page: "https://github.com/rust-lang/rust-clippy",
        check: PrecommitCheck::Rust,
        files: &["rs", "Cargo.toml"],
        require_installed: "cargo clippy --version > /dev/null && cargo fmt --version > /dev/null || exit 127",
        check_line: "cargo fmt --all --check && cargo clippy --workspace --all-targets -- -D warnings",
        report_command: "cargo clippy --workspace --all-targets --keep-going --message-format=json",
        read: findings::read_clippy,
    },
    Linter {
        name: "ESLint",
        home_page: "https://eslint.org",
        check: PrecommitCheck::Javascript,
        files: &["js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx", "vue", "package.json"],
        require_installed: "PATH=\"$PWD/node_modules/.bin:$PATH\"; command -v eslint > /dev/null || exit 127",
        check_line: "eslint .",
        report_command: "eslint --format json .",
        read: findings::read_eslint,
    },
    Linter {
        name: "Ruff",
        home_page: "https://docs.astral.sh/ruff/",
        check: PrecommitCheck::Python,
        files: &["py", "pyi", "pyproject.toml", "ruff.toml"],
        require_installed: "PATH=\"$PWD/.venv/bin:$PWD/venv/bin:$PATH\"; command -v ruff > /dev/null || exit 127",
        check_line: "ruff check --no-fix .",
        report_command: "ruff check --no-fix --output-format json .",
        read: findings::read_ruff,
    },
];

impl Linter {
    pub fn home_page(&self) -> &'static str {
        self.home_page
    }

    fn applies_to(&self, path: &Path) -> bool {
        [path.extension(), path.file_name()]
            .into_iter()
            .flatten()
            .any(|name| self.files.iter().any(|known| name == *known))
    }

    /// Whether the project has anything for it to check.
    pub fn suits(&self, view: View<'_>) -> bool {
        match self.check {
            PrecommitCheck::Rust => project_files::has(view, "Cargo.toml"),
            PrecommitCheck::Javascript => project_files::has(view, "package.json"),
            _ => {
                let mut found = false;
                view.walk(Path::new(""), &mut |path, _| {
                    found = self.applies_to(path);
                    if found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                });
                found
            }
        }
    }

    pub fn report_line(&self) -> String {
        format!("{}\n{} > \"$GALLEY_REPORT\"", self.require_installed, self.report_command)
    }

    /// `None` if the linter did not get as far as a report.
    pub fn findings(&self, report: &[u8]) -> Option<Vec<Finding>> {
        let mut findings = (self.read)(report)?;
        findings.sort();
        findings.dedup();
        Some(findings)
    }
}

/// One of the checks that `[precommit]` turns on.
pub struct PrecommitCommand {
    pub name: String,
    pub line: String,
    /// Its failure stops the patch.
    pub is_required: bool,
}

/// The configured checks that a change to `changed` calls for.
pub fn precommit_checks(settings: &PrecommitSettings, view: View<'_>, changed: &[RelPath]) -> Vec<PrecommitCommand> {
    let has_lint_script = || {
        project_files::package_json(view, Path::new("")).is_some_and(|package| package["scripts"]["lint"].is_string())
    };
    let mut checks = Vec::new();
    for (linter, is_on) in LINTERS.iter().zip([settings.rust, settings.javascript, settings.python]) {
        if !is_on || !changed.iter().any(|path| linter.applies_to(path)) {
            continue;
        }
        let is_required = settings.fail_on.contains(&linter.check);
        if linter.check == PrecommitCheck::Javascript && has_lint_script() {
            checks.push(PrecommitCommand {
                name: "npm run lint".to_owned(),
                line: "npm run lint".to_owned(),
                is_required,
            });
        } else {
            let line = format!("{}\n{}", linter.require_installed, linter.check_line);
            checks.push(PrecommitCommand { name: linter.name.to_owned(), line, is_required });
        }
    }
    let is_required = settings.fail_on.contains(&PrecommitCheck::Additional);
    checks.extend(settings.additional.iter().map(|line| PrecommitCommand {
        name: line.clone(),
        line: line.clone(),
        is_required,
    }));
    checks
}
