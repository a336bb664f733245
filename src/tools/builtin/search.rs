//! What the tools that list or search share: where to start, which names match, and how results are listed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use globset::{GlobBuilder, GlobMatcher};
use tokio_util::sync::CancellationToken;

use crate::repo::View;
use crate::text::count;
use crate::workspace::{AgentFiles, Output, not_found};

/// The project's file or folder called `name`; the root if there is no name.
pub(super) fn existing_path(view: View<'_>, name: Option<&str>) -> Result<PathBuf> {
    let name = name.filter(|name| *name != "/").unwrap_or_default();
    let path = view.resolve(Path::new(name))?;
    if view.kind(&path).is_none() {
        return Err(not_found(view, name));
    }
    Ok(path)
}

/// As `existing_path`, with advice for a path outside the project, where the ignore rules are unknown.
pub(super) fn search_start(
    files: &AgentFiles,
    view: View<'_>,
    name: Option<&str>,
    cancel: &CancellationToken,
) -> Result<PathBuf> {
    if let Some(path) = files.resolve_external(view, name.unwrap_or_default(), cancel)? {
        bail!("{} is outside the project. Commands can read it, so use shell with grep or find.", path.display());
    }
    existing_path(view, name)
}

/// A glob. Without a slash it matches a name at any depth, which is what models mean by `*.py`.
pub(super) struct PathPattern(GlobMatcher);

impl PathPattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let pattern =
            if pattern.contains('/') { pattern.trim_start_matches("./").to_owned() } else { format!("**/{pattern}") };
        let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
        Ok(Self(glob.context("Use a pattern such as *.py or src/**/*.rs")?.compile_matcher()))
    }

    /// The pattern may be relative to the project's root, or to the folder where the search started.
    pub fn matches(&self, path: &Path, start: &Path) -> bool {
        self.0.is_match(path) || path.strip_prefix(start).is_ok_and(|inside| self.0.is_match(inside))
    }
}

/// How a tool lists its results, one a line.
pub(super) struct Listing {
    pub limit: usize,
    pub singular: &'static str,
    pub plural: &'static str,
    /// The text if there are no results.
    pub if_empty: &'static str,
}

impl Listing {
    /// Whether a search can stop, since it has more results than are listed.
    pub fn overflows(&self, results: &[String]) -> bool {
        results.len() > self.limit
    }

    pub fn output(&self, results: &[String]) -> Output {
        let Self { limit, singular, plural, if_empty } = *self;
        if self.overflows(results) {
            let listed = results[..limit].join("\n");
            let text = format!("{listed}\n[Stopped at {limit} {plural}. Narrow the pattern or the path.]");
            return Output::new(format!("over {limit} {plural}"), text);
        }
        let text = if results.is_empty() { if_empty.to_owned() } else { results.join("\n") };
        Output::new(count(results.len(), singular, plural), text)
    }
}
