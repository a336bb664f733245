//! `read_symbol`: one definition, by its name.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::Value;

use super::search::existing_path;
use crate::cancel::retry_until_cancelled;
use crate::index::{File, Found, Map, find_definitions, range_of, similar_names};
use crate::model::ToolSpec;
use crate::repo::{Kind, RelPath};
use crate::text::decode_with_lf;
use crate::tools::{Call, Tool, join_arguments, parameters};
use crate::workspace::{AgentFiles, Output};

/// Files that are not indexed by then are searched instead.
const INDEXING_WAIT: Duration = Duration::from_millis(500);
const MAX_OTHER_DEFINITIONS: usize = 10;

pub struct ReadSymbol;

#[derive(Deserialize)]
struct Arguments {
    name: String,
    path: Option<String>,
}

impl Tool for ReadSymbol {
    type Needs<'a> = (&'a AgentFiles, &'a Arc<Map>);

    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "read_symbol".into(),
            description: "Read one function, class or type.".into(),
            parameters: parameters(1, &[("name", "string", "Such as total or Cart.total"), ("path", "string", "")]),
        }
    }

    fn subject(&self, arguments: &Value) -> String {
        join_arguments(arguments, &["name", "path"])
    }

    fn run(&self, call: &Call<'_>, (files, map): Self::Needs<'_>) -> Result<Output> {
        let Arguments { name, path } = call.parse()?;
        // The index need not be complete, but it must have the list of files.
        retry_until_cancelled(call.cancel, |_| map.wait(INDEXING_WAIT).is_listed.then_some(()))?;
        read_symbol(files, map, &name, path.as_deref())
    }
}

/// The likeliest definition of `name` in the draft at or below `within`, and where the others are.
pub fn read_symbol(files: &AgentFiles, map: &Arc<Map>, name: &str, within: Option<&str>) -> Result<Output> {
    let layer = files.layer()?;
    let view = files.view(&layer);
    let indexed = map.with_draft(&layer);
    let within = existing_path(view, within)?;
    let candidates = match RelPath::new(&within) {
        // A file that is named is read whether or not the index has it.
        Ok(path) if view.kind(&path) == Some(Kind::File) => &[File::unlisted(path)][..],
        _ => &indexed[range_of(&indexed, &within)],
    };
    let may_see = |path: &Path| !files.secrets().is_private(path);
    let found = find_definitions(candidates, view, name, &may_see);
    let Some((best, others)) = found.split_first() else {
        let similar = similar_names(candidates, name, &may_see);
        if similar.is_empty() {
            bail!("No definition of {name} was found. Use grep.");
        }
        bail!("No definition of {name} was found. Did you mean {}?", similar.join(" or "));
    };

    let (bytes, first_line) = best.lines();
    let source = decode_with_lf(bytes);
    let last_line = first_line + source.lines().count().max(1) - 1;
    let place = format!("{}:{first_line}-{last_line}", best.path);
    let mut text = format!("[{place}]\n{}", files.secrets().redact(source.trim_end()));
    if !others.is_empty() {
        let describe = |other: &Found| format!("{} in {}:{}", other.definition.name, other.path, other.definition.line);
        let others: Vec<String> = others.iter().take(MAX_OTHER_DEFINITIONS).map(describe).collect();
        text += &format!("\n[Also: {}]", others.join(", "));
    }
    files.note_seen(&best.path, best.version.clone());
    Ok(Output::new(place, text))
}
