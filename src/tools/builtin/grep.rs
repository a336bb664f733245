//! `grep`: lines by pattern.

use std::ops::ControlFlow;

use anyhow::{Context, Result, ensure};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::sinks::Lossy;
use grep_searcher::{BinaryDetection, SearcherBuilder};
use serde::Deserialize;

use super::search::{Listing, PathPattern, search_start};
use crate::error::Failure;
use crate::model::ToolSpec;
use crate::repo::credentials::Masked;
use crate::repo::{Kind, MAX_FILE_BYTES, RelPath};
use crate::tools::{Call, Tool, parameters};
use crate::workspace::{AgentFiles, Output};

const MAX_LINE_CHARS: usize = 240;
const LISTING: Listing = Listing {
    limit: 200,
    singular: "match",
    plural: "matches",
    if_empty: "No matches. Try a shorter pattern, or start it with (?i) to ignore case.",
};

pub struct Grep;

#[derive(Deserialize)]
struct Arguments {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
}

impl Tool for Grep {
    type Needs<'a> = &'a AgentFiles;

    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "grep".into(),
            description: "Search the text of files. Gives path:line:text.".into(),
            parameters: parameters(
                1,
                &[
                    ("pattern", "string", "A regular expression"),
                    ("path", "string", "File or folder to search"),
                    ("glob", "string", "Such as *.py"),
                ],
            ),
        }
    }

    fn run(&self, call: &Call<'_>, files: Self::Needs<'_>) -> Result<Output> {
        let arguments: Arguments = call.parse()?;
        let Masked { layer, files: stand_in_files, closed } = files.masked_layer()?;
        let view = files.view(&layer);
        let start = search_start(files, view, arguments.path.as_deref(), call.cancel)?;
        let glob = arguments.glob.as_deref().filter(|glob| !glob.is_empty()).map(PathPattern::new).transpose()?;
        let matcher = matcher(&arguments.pattern)?;
        let mut searcher = SearcherBuilder::new()
            .line_terminator(grep_matcher::LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_FILE_BYTES as usize))
            .build();

        let mut search_file = |path: &RelPath, found: &mut Vec<String>| {
            let on_disk = view.project.root.join(path);
            let is_wanted = glob.as_ref().is_none_or(|glob| glob.matches(path, &start));
            if !is_wanted || files.secrets().is_hidden(path) || closed.contains(&on_disk) {
                return;
            }
            let sink = Lossy(|number, line| {
                // Redacted before it is cut, or half a secret would pass.
                let line: String = files.secrets().redact(line.trim_end()).chars().take(MAX_LINE_CHARS).collect();
                if stand_in_files.contains(path) {
                    files.report_stand_ins(&stand_in_files);
                }
                found.push(format!("{path}:{number}:{line}"));
                Ok(!LISTING.overflows(found))
            });
            let searched = match layer.get(path) {
                Some(Some(version)) => searcher.search_slice(&matcher, version.bytes(), sink),
                // Only a regular file: opening a pipe would block.
                _ if on_disk.is_file() => searcher.search_path(&matcher, on_disk, sink),
                _ => Ok(()),
            };
            if let Err(error) = searched {
                tracing::debug!("grep skips {path}: {error}");
            }
        };

        let mut found = Vec::new();
        match RelPath::new(&start) {
            Ok(file) if view.kind(&file) == Some(Kind::File) => search_file(&file, &mut found),
            // The masked layer holds ignored credential files too. Walking the plain draft leaves them out.
            _ => files.view(&files.unmerged_layer()).walk(&start, &mut |path, kind| {
                if kind == Kind::File {
                    search_file(path, &mut found);
                }
                if LISTING.overflows(&found) || call.cancel.is_cancelled() {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            }),
        }
        // A search that was cut short would otherwise pass for a complete one.
        ensure!(!call.cancel.is_cancelled(), Failure::cancelled());
        Ok(LISTING.output(&found))
    }
}

/// A pattern that is no regular expression, such as `total(`, is taken literally.
fn matcher(pattern: &str) -> Result<RegexMatcher> {
    let mut builder = RegexMatcherBuilder::new();
    builder.multi_line(true).crlf(true);
    let matcher = builder.build(pattern).or_else(|_| builder.fixed_strings(true).build(pattern));
    matcher.context("Search for text within one line")
}
