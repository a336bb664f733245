//! `list_dir`: one folder's entries.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::search::{Listing, existing_path};
use crate::model::ToolSpec;
use crate::repo::{Ignores, Kind, RelPath};
use crate::tools::{Call, Tool, parameters};
use crate::workspace::{AgentFiles, Output};

/// The call log cuts a listing that is too long, and keeps the whole.
const LISTING: Listing =
    Listing { limit: usize::MAX, singular: "entry", plural: "entries", if_empty: "[The folder is empty.]" };
const EXTERNAL_LISTING: Listing = Listing { limit: 500, ..LISTING };

pub struct ListDir;

#[derive(Deserialize)]
struct Arguments {
    path: Option<String>,
}

impl Tool for ListDir {
    type Needs<'a> = &'a AgentFiles;

    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "list_dir".into(),
            description: "List a folder.".into(),
            parameters: parameters(0, &[("path", "string", "Default: the root")]),
        }
    }

    fn run(&self, call: &Call<'_>, files: Self::Needs<'_>) -> Result<Output> {
        let Arguments { path } = call.parse()?;
        let layer = files.layer()?;
        let view = files.view(&layer);
        if let Some(folder) = files.resolve_external(view, path.as_deref().unwrap_or_default(), call.cancel)? {
            return list_external(&folder);
        }
        let folder = existing_path(view, path.as_deref())?;
        ensure!(view.kind(&folder) == Some(Kind::Folder), "{} is a file. Use read_file.", folder.display());
        let mut ignores = Ignores::new(view);
        let mut entries = Vec::new();
        for (name, kind) in view.list(&folder) {
            let Ok(path) = RelPath::new(folder.join(name)) else { continue };
            let is_folder = kind == Kind::Folder;
            let slash = if is_folder { "/" } else { "" };
            let ignored = if ignores.is_ignored(&path, is_folder) { " (ignored)" } else { "" };
            entries.push(format!("{path}{slash}{ignored}"));
        }
        Ok(LISTING.output(&entries))
    }
}

/// Lists a folder outside the project.
fn list_external(folder: &Path) -> Result<Output> {
    ensure!(folder.is_dir(), "{} is a file. Use read_file.", folder.display());
    let mut entries = Vec::new();
    for entry in std::fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?.flatten() {
        let path = entry.path();
        let slash = if path.is_dir() { "/" } else { "" };
        entries.push(format!("{}{slash}", path.display()));
    }
    entries.sort();
    Ok(EXTERNAL_LISTING.output(&entries))
}
