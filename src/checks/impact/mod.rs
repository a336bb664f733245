//! Chooses the tests that a change can affect, by what depends on what. Any doubt means all of them.

mod cargo;
mod cmake;
mod graph;
mod node;
mod python;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result};

use super::detect;
use super::suite::{Ask, Framework};
use crate::config::TestSettings;
use crate::repo::{RelPath, View};

#[derive(Debug, PartialEq)]
pub struct Selection {
    /// `None` if no test can be affected.
    pub line: Option<String>,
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
pub fn select(
    view: View<'_>,
    changed: &[RelPath],
    (settings, framework): (&TestSettings, Framework),
    ask: Ask<'_>,
) -> Result<Option<Selection>> {
    let (framework, line) = match framework {
        Framework::Auto => match detect::test_command(view, settings) {
            Some(line) => (detect::framework_of(view, &line), line),
            None => return Ok(None),
        },
        chosen => (
            chosen,
            detect::command_for(view, chosen)
                .context("the project has no tests of that framework; try --framework auto")?,
        ),
    };
    let is_for_an_agent = |path: &&RelPath| crate::policy::is_protected(path) && !path.ends_with(".env");
    let (is_unchanged, changed) =
        (changed.is_empty(), &changed.iter().filter(|path| !is_for_an_agent(path)).cloned().collect::<Vec<_>>());
    let picked = match framework {
        _ if is_unchanged => Err("no change was found (--changed-from names an earlier revision)".to_owned()),
        Framework::Auto => Err(format!("Galley cannot tell what `{line}` runs (--framework names a runner)")),
        Framework::Cargo => cargo::pick(view, changed, ask),
        Framework::Npm => node::pick(view, changed, &line),
        Framework::Pytest => python::pick(view, changed, &line),
        Framework::Ctest => cmake::pick(view, changed, ask),
    };
    Ok(Some(match picked {
        Ok(Picked { names, .. }) if names.is_empty() => {
            Selection { line: None, is_everything: false, reason: "No test can be affected.".to_owned() }
        }
        Ok(Picked { line, names, of, unit }) if names.len() < of => {
            let more = if names.len() > 8 { ", …" } else { "" };
            let reason =
                format!("Running {} of {of} {unit}: {}{more}.", names.len(), names[..names.len().min(8)].join(", "));
            Selection { line: Some(line), is_everything: false, reason }
        }
        picked => {
            let why = picked.map_or_else(|doubt| doubt, |Picked { unit, .. }| format!("all {unit} can be affected"));
            Selection { line: Some(line), is_everything: true, reason: format!("Running everything, since {why}.") }
        }
    }))
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
