//! `read_symbol`: one definition, by its name.

use std::time::Duration;

use anyhow::{Result, bail};
use serde::Deserialize;

use super::*;
use crate::index::{File, Found, find_definitions, range_of, similar_names};

/// Files that are not indexed by then are searched instead.
const INDEXING_PATIENCE: Duration = Duration::from_millis(500);
const OTHERS_NAMED: usize = 10;

pub struct ReadSymbol;

#[derive(Deserialize)]
struct Arguments {
    name: String,
    path: Option<String>,
}

impl Tool for ReadSymbol {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "read_symbol".into(),
            description: "Read one function, class or type.".into(),
            parameters: parameters(1, &[("name", "string", "Such as total or Cart.total"), ("path", "string", "")]),
        }
    }

    fn subject(&self, arguments: &Value) -> String {
        ["name", "path"].into_iter().filter_map(|name| arguments[name].as_str()).collect::<Vec<_>>().join(" ")
    }

    fn run(&self, call: &Call<'_>) -> Result<Output> {
        let Arguments { name, path } = call.parse()?;
        while !call.workspace.map.wait(INDEXING_PATIENCE).is_listed && !call.cancel.is_cancelled() {}
        call.workspace.read_symbol(&name, path.as_deref())
    }
}

impl Workspace {
    /// The likeliest definition in the draft at or below `within`, and where the others are.
    pub fn read_symbol(&self, name: &str, within: Option<&str>) -> Result<Output> {
        let layer = self.layer()?;
        let view = self.project.view(&layer);
        let files = self.map.with_draft(&layer);
        let place = existing(view, within)?;
        // A file that is named is read whether or not the map knows it.
        let named = RelPath::new(&place).ok().filter(|path| view.kind(path) == Some(Kind::File));
        let named = named.map(|path| [File::unlisted(path)]);
        let files = named.as_ref().map_or(&files[range_of(&files, &place)], |one| one);
        let may_see = |path: &Path| !self.hides(path);
        let found = find_definitions(files, view, name, &may_see);
        let Some(best) = found.first() else {
            match similar_names(files, name, &may_see).join(" or ") {
                near if near.is_empty() => bail!("No definition of {name} was found. Use grep."),
                near => bail!("No definition of {name} was found. Did you mean {near}?"),
            }
        };
        let (bytes, first) = best.lines();
        let source = text::plain(bytes);
        let place = format!("{}:{first}-{}", best.path, first + source.lines().count().max(1) - 1);
        let mut text = format!("[{place}]\n{}", self.redact(source.trim_end()));
        let other = |found: &Found| format!("{} in {}:{}", found.definition.name, found.path, found.definition.line);
        if found.len() > 1 {
            let others: Vec<String> = found[1..].iter().take(OTHERS_NAMED).map(other).collect();
            text += &format!("\n[Also: {}]", others.join(", "));
        }
        self.note_seen(&best.path, Some(best.version.clone()));
        Ok(Output::new(place, text))
    }
}
