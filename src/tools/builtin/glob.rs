//! `glob`: files by name.

use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::search::{Listing, PathPattern, search_start};
use crate::error::Failure;
use crate::model::ToolSpec;
use crate::repo::Kind;
use crate::tools::{Call, Tool, parameters};
use crate::workspace::{AgentFiles, Output};

const LISTING: Listing = Listing {
    limit: 500,
    singular: "file",
    plural: "files",
    if_empty: "No file matches. Ignored files are left out; try a shorter pattern, or list_dir.",
};

pub struct Glob;

#[derive(Deserialize)]
struct Arguments {
    pattern: String,
    path: Option<String>,
}

impl Tool for Glob {
    type Needs<'a> = &'a AgentFiles;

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

    fn run(&self, call: &Call<'_>, files: Self::Needs<'_>) -> Result<Output> {
        let arguments: Arguments = call.parse()?;
        let layer = files.layer()?;
        let view = files.view(&layer);
        let start = search_start(files, view, arguments.path.as_deref(), call.cancel)?;
        let pattern = PathPattern::new(&arguments.pattern)?;
        let mut found = Vec::new();
        view.walk(&start, &mut |path, kind| {
            if kind != Kind::Folder && pattern.matches(path, &start) {
                found.push(path.to_string());
            }
            if LISTING.overflows(&found) || call.cancel.is_cancelled() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        // A search that was cut short would otherwise pass for a complete one.
        ensure!(!call.cancel.is_cancelled(), Failure::cancelled());
        Ok(LISTING.output(&found))
    }
}
