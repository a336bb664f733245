//! `glob`: files by name.

use std::ops::ControlFlow;

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;

use super::*;

const MAX_FILES: usize = 500;

pub struct Glob;

#[derive(Deserialize)]
struct Arguments {
    pattern: String,
    path: Option<String>,
}

impl Tool for Glob {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "glob".into(),
            description: "Find files by name.".into(),
            parameters: parameters(
                1,
                &[("pattern", "string", "Such as *.py or src/**/test_*"), ("path", "string", "Folder to search")],
            ),
        }
    }

    fn run(&self, call: &Call<'_>) -> Result<Output> {
        let arguments: Arguments = call.parse()?;
        let layer = call.workspace.layer()?;
        let view = call.workspace.project.view(&layer);
        outside::refuse_to_search(call, view, arguments.path.as_deref())?;
        let folder = existing(view, arguments.path.as_deref())?;
        let names = Names::new(&arguments.pattern)?;
        let mut found = Vec::new();
        view.walk(&folder, &mut |path, kind| {
            found.extend((kind != Kind::Folder && names.admit(path, &folder)).then(|| path.to_string()));
            if found.len() > MAX_FILES || call.cancel.is_cancelled() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        Ok(listing(
            found,
            MAX_FILES,
            ("file", "files"),
            "No file matches. Ignored files are left out; try a shorter pattern, or list_dir.",
        ))
    }
}

/// A pattern for paths. Without a slash it matches a name at any depth, which is what models mean by `*.py`.
pub(super) struct Names(GlobMatcher);

impl Names {
    pub fn new(pattern: &str) -> Result<Self> {
        let pattern =
            if pattern.contains('/') { pattern.trim_start_matches("./").to_owned() } else { format!("**/{pattern}") };
        let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
        Ok(Self(glob.context("Use a pattern such as *.py or src/**/*.rs")?.compile_matcher()))
    }

    pub fn admit(&self, path: &Path, searched: &Path) -> bool {
        self.0.is_match(path) || path.strip_prefix(searched).is_ok_and(|inside| self.0.is_match(inside))
    }
}

/// One result a line, saying so if there are none or more than `limit`.
pub(super) fn listing(mut found: Vec<String>, limit: usize, (one, many): (&str, &str), none: &str) -> Output {
    if found.len() > limit {
        found.truncate(limit);
        return Output::new(
            format!("over {limit} {many}"),
            format!("{}\n[Stopped at {limit} {many}. Narrow the pattern or the path.]", found.join("\n")),
        );
    }
    Output::new(count(found.len(), one, many), if found.is_empty() { none.to_owned() } else { found.join("\n") })
}
