//! Has a command on the stage leave a report that Galley can read, since output alone may not name every test.

use anyhow::Result;

use super::detect;
use super::suite::{Runner, Suite};
use crate::checks::project_files;
use crate::repo::View;

/// Where a command on the stage leaves what Galley is to read. Its folder is ignored in every project.
pub const REPORT_FILE: &str = "target/.galley-run/report";

/// Runs a shell line on the stage, and returns what it wrote to `$GALLEY_REPORT`.
pub type QueryStage<'a> = &'a mut dyn FnMut(&str) -> Result<Vec<u8>>;

/// `line`, with `$GALLEY_REPORT` naming a fresh `REPORT_FILE`.
pub fn with_report(line: &str) -> String {
    format!(
        "export GALLEY_REPORT=\"$PWD/{REPORT_FILE}\"; mkdir -p \"${{GALLEY_REPORT%/*}}\"; rm -f \"$GALLEY_REPORT\"\n{line}"
    )
}

/// The shell line that runs `suite` from the project's root, with a report where the runner can write one.
pub fn suite_line(suite: &Suite, view: View<'_>) -> String {
    let line = &suite.command().line;
    let line = match suite.runner() {
        Runner::Node => {
            match project_files::test_script(view, suite.folder()).as_deref().and_then(detect::node_runner_of) {
                Some("jest") => suite.line_with_script_arguments("--json --outputFile=\"$GALLEY_REPORT\""),
                Some("vitest") => suite
                    .line_with_script_arguments("--reporter=default --reporter=json --outputFile=\"$GALLEY_REPORT\""),
                _ => line.clone(),
            }
        }
        // Maven leaves the reports of tests that are gone. Gradle does not, and may rightly run nothing again.
        Runner::Maven => {
            let reports = "find . -path '*/target/surefire-reports/TEST-*.xml'";
            format!("{reports} -exec rm -f {{}} +\n{}", with_joined_reports(line, reports))
        }
        Runner::Gradle => with_joined_reports(line, "find . -path '*/build/test-results/test*/TEST-*.xml'"),
        Runner::Python => format!("{}{line}", python_exports(suite, view)),
        _ => line.clone(),
    };
    // Any script may call pytest.
    let junit = "export PYTEST_ADDOPTS=\"$PYTEST_ADDOPTS --junitxml=\\\"$GALLEY_REPORT\\\"\"";
    let cd = suite.cd_command().map(|cd| format!("{cd} || exit\n")).unwrap_or_default();
    with_report(&format!("{junit}\n{cd}{line}"))
}

/// `line`, followed by joining the JUnit files that `find` lists, without what the tests printed.
fn with_joined_reports(line: &str, find: &str) -> String {
    let without_output = r"/<system-(out|err)>/ { skip = 1 } !skip { print } /<\/system-(out|err)>/ { skip = 0 }";
    format!("{line}; status=$?\n{find} -exec awk '{without_output}' {{}} + > \"$GALLEY_REPORT\"; exit $status")
}

fn python_exports(suite: &Suite, view: View<'_>) -> String {
    // A check may use a virtual environment that the user does not have yet.
    let mut lines =
        "for v in venv .venv; do if test -x $v/bin/python3; then PATH=\"$PWD/$v/bin:$PATH\"; fi; done\n".to_owned();
    let is_project =
        ["pyproject.toml", "setup.py"].iter().any(|name| project_files::has(view, suite.folder().join(name)));
    if !suite.is_at_root() && !is_project {
        // With no manifest, its tests may import from their own folder or from the root.
        lines += "export PYTHONPATH=\"${PYTHONPATH:+$PYTHONPATH:}$OLDPWD\"\n";
    }
    lines
}
