//! The linters of Rust, JavaScript and Python: as checks before a commit, and as sources of findings.

use std::path::Path;

use serde_json::Value;

use super::suites::detect;
use crate::config::{PrecommitCheck, PrecommitSettings};
use crate::repo::{RelPath, View};

/// How a shell says that there is no such program. The lines here say it so of a missing linter too.
pub const NOT_INSTALLED: i32 = 127;

pub struct Linter {
    pub name: &'static str,
    pub home_page: &'static str,
    check: PrecommitCheck,
    /// The extensions and file names that it cares for.
    files: &'static [&'static str],
    /// Ends the shell with `NOT_INSTALLED` unless the linter can run.
    find: &'static str,
    gate: &'static str,
    report: &'static str,
    read: fn(&[u8]) -> Option<Vec<Finding>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub path: String,
    pub line: u64,
    pub column: u64,
    pub rule: String,
    pub is_error: bool,
    pub message: String,
}

/// A linter, with its findings or why it has none to give.
pub type Linted = (&'static Linter, Result<Vec<Finding>, String>);

pub const LINTERS: [Linter; 3] = [
    Linter {
        name: "clippy",
        home_page: "https://github.com/rust-lang/rust-clippy",
        check: PrecommitCheck::Rust,
        files: &["rs", "Cargo.toml"],
        find: "cargo clippy --version > /dev/null && cargo fmt --version > /dev/null || exit 127",
        gate: "cargo fmt --all --check && cargo clippy --workspace --all-targets -- -D warnings",
        report: "cargo clippy --workspace --all-targets --keep-going --message-format=json",
        read: clippy,
    },
    Linter {
        name: "ESLint",
        home_page: "https://eslint.org",
        check: PrecommitCheck::Javascript,
        files: &["js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx", "vue", "package.json"],
        find: "PATH=\"$PWD/node_modules/.bin:$PATH\"; command -v eslint > /dev/null || exit 127",
        gate: "eslint .",
        report: "eslint --format json .",
        read: eslint,
    },
    Linter {
        name: "Ruff",
        home_page: "https://docs.astral.sh/ruff/",
        check: PrecommitCheck::Python,
        files: &["py", "pyi", "pyproject.toml", "ruff.toml"],
        find: "PATH=\"$PWD/.venv/bin:$PWD/venv/bin:$PATH\"; command -v ruff > /dev/null || exit 127",
        gate: "ruff check --no-fix .",
        report: "ruff check --no-fix --output-format json .",
        read: ruff,
    },
];

impl Linter {
    fn cares_for(&self, path: &Path) -> bool {
        [path.extension(), path.file_name()]
            .into_iter()
            .flatten()
            .any(|name| self.files.iter().any(|known| name == *known))
    }

    pub fn suits(&self, view: View<'_>) -> bool {
        match self.check {
            PrecommitCheck::Rust => detect::has(view, "Cargo.toml"),
            PrecommitCheck::Javascript => detect::has(view, "package.json"),
            _ => {
                let mut found = false;
                view.walk(Path::new(""), &mut |path, _| {
                    found = self.cares_for(path);
                    if found { std::ops::ControlFlow::Break(()) } else { std::ops::ControlFlow::Continue(()) }
                });
                found
            }
        }
    }

    pub fn report_line(&self) -> String {
        format!("{}\n{} > \"$GALLEY_REPORT\"", self.find, self.report)
    }

    /// `None` if the linter did not get as far as a report.
    pub fn findings(&self, report: &[u8]) -> Option<Vec<Finding>> {
        let mut findings = (self.read)(report)?;
        findings.sort();
        findings.dedup();
        Some(findings)
    }
}

pub struct Check {
    pub name: String,
    pub line: String,
    /// Its failure stops the patch.
    pub is_required: bool,
}

/// The configured checks that a change to `changed` calls for.
pub fn precommit_checks(settings: &PrecommitSettings, view: View<'_>, changed: &[RelPath]) -> Vec<Check> {
    let is_required = |check| settings.fail_on.contains(&check);
    let linters = LINTERS.iter().zip([settings.rust, settings.javascript, settings.python]);
    let linters = linters.filter(|(linter, is_on)| *is_on && changed.iter().any(|path| linter.cares_for(path))).map(
        |(linter, _)| {
            let has_script = linter.check == PrecommitCheck::Javascript
                && detect::package(view, std::path::Path::new(""))
                    .is_some_and(|package| package["scripts"]["lint"].is_string());
            let line = if has_script { "npm run lint".to_owned() } else { format!("{}\n{}", linter.find, linter.gate) };
            Check {
                name: if has_script { line.clone() } else { linter.name.to_owned() },
                line,
                is_required: is_required(linter.check),
            }
        },
    );
    let additional = |line: &String| Check {
        name: line.clone(),
        line: line.clone(),
        is_required: is_required(PrecommitCheck::Additional),
    };
    linters.chain(settings.additional.iter().map(additional)).collect()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or(1).max(1)
}

fn clippy(report: &[u8]) -> Option<Vec<Finding>> {
    let lines: Vec<Value> = serde_json::Deserializer::from_slice(report).into_iter().map_while(Result::ok).collect();
    let finding = |line: &Value| {
        let message = &line["message"];
        let span = message["spans"].as_array()?.iter().find(|span| span["is_primary"] == true)?;
        Some(Finding {
            path: text(&span["file_name"]),
            line: number(&span["line_start"]),
            column: number(&span["column_start"]),
            rule: message["code"]["code"].as_str().unwrap_or("rustc").to_owned(),
            is_error: message["level"] == "error",
            message: text(&message["message"]),
        })
    };
    let findings: Vec<Finding> = lines.iter().filter_map(finding).collect();
    // A build that fails for no reason in the code, such as a missing dependency, has not been linted.
    (lines.last()?["success"] == true || findings.iter().any(|finding| finding.is_error)).then_some(findings)
}

fn eslint(report: &[u8]) -> Option<Vec<Finding>> {
    let files: Vec<Value> = serde_json::from_slice(report).ok()?;
    let findings = files.iter().flat_map(|file| {
        file["messages"].as_array().into_iter().flatten().map(|message| Finding {
            path: text(&file["filePath"]),
            line: number(&message["line"]),
            column: number(&message["column"]),
            rule: message["ruleId"].as_str().unwrap_or("parse-error").to_owned(),
            is_error: message["severity"] == 2,
            message: text(&message["message"]),
        })
    });
    Some(findings.collect())
}

fn ruff(report: &[u8]) -> Option<Vec<Finding>> {
    let finding = |found: &Value| Finding {
        path: text(&found["filename"]),
        line: number(&found["location"]["row"]),
        column: number(&found["location"]["column"]),
        rule: found["code"].as_str().unwrap_or("syntax-error").to_owned(),
        is_error: found["severity"].as_str().is_none_or(|severity| severity == "error"),
        message: text(&found["message"]),
    };
    Some(serde_json::from_slice::<Vec<Value>>(report).ok()?.iter().map(finding).collect())
}
