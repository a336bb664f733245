//! `list_dir`: one folder's entries.

use anyhow::{Result, bail};
use serde::Deserialize;

use super::*;
use crate::repo::Ignores;

pub struct ListDir;

#[derive(Deserialize)]
struct Arguments {
    path: Option<String>,
}

impl Tool for ListDir {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "list_dir".into(),
            description: "List a folder.".into(),
            parameters: parameters(0, &[("path", "string", "Default: the root")]),
        }
    }

    fn run(&self, call: &Call<'_>) -> Result<Output> {
        let arguments: Arguments = call.parse()?;
        let layer = call.workspace.layer()?;
        let view = call.workspace.project.view(&layer);
        if let Some(folder) = outside::open_path(call, view, arguments.path.as_deref().unwrap_or_default())? {
            return outside::list(&folder);
        }
        let folder = existing(view, arguments.path.as_deref())?;
        if view.kind(&folder) != Some(Kind::Folder) {
            bail!("{} is a file. Use read_file.", folder.display());
        }
        let mut ignores = Ignores::new(view);
        let entries = view.list(&folder).into_iter().filter_map(|(name, kind)| {
            let path = RelPath::new(folder.join(name)).ok()?;
            let ignored = if ignores.is_ignored(&path, kind == Kind::Folder) { " (ignored)" } else { "" };
            Some(format!("{path}{}{ignored}", if kind == Kind::Folder { "/" } else { "" }))
        });
        let entries: Vec<String> = entries.collect();
        let text = if entries.is_empty() { "[The folder is empty.]".to_owned() } else { entries.join("\n") };
        Ok(Output::new(count(entries.len(), "entry", "entries"), text))
    }
}
