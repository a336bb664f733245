//! Saved prompts: `commands/NAME.md` is `/NAME`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::context_files::read_users_text;
use crate::config::Document;
use crate::protocol::SavedPrompt;
use crate::workspace::Workspace;

const BUILT_IN: [(&str, &str); 1] = [("init", include_str!("../../assets/prompts/init.md"))];
const MAX_FILES: usize = 1_000;

/// The saved prompts, for completion. The description of one that cannot be read is the error.
pub fn list(workspace: &Workspace) -> Vec<SavedPrompt> {
    let describe = |(name, text): (String, Result<String>)| {
        let text = text.unwrap_or_else(|error| format!("{error:#}"));
        let document = Document::of(&text);
        let description = document
            .field("description")
            .or_else(|| document.body.lines().next().map(str::to_owned))
            .unwrap_or_default();
        SavedPrompt {
            name: format!("/{name}"),
            arguments: document.field("argument-hint").unwrap_or_default().chars().take(40).collect(),
            description: description.trim_start_matches(['#', ' ']).chars().take(200).collect(),
        }
    };
    let mut texts: BTreeMap<_, _> =
        BUILT_IN.iter().map(|(name, text)| ((*name).to_owned(), Ok((*text).to_owned()))).collect();
    texts.extend(files(workspace).into_iter().map(|(name, path)| (name, read(workspace, &path))));
    texts.into_iter().map(describe).collect()
}

/// What `/NAME ARGUMENTS` stands for; `None` if `line` names no saved prompt.
pub fn expand(workspace: &Workspace, line: &str) -> Result<Option<String>> {
    let Some(line) = line.strip_prefix('/') else { return Ok(None) };
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let name = name.to_lowercase();
    let arguments = arguments.trim();
    let text = match (files(workspace).get(&name), BUILT_IN.iter().find(|(known, _)| *known == name)) {
        (Some(path), _) => read(workspace, path)?,
        (None, Some((_, text))) => (*text).to_owned(),
        (None, None) => return Ok(None),
    };
    let body = Document::of(&text).body;
    let request = if body.contains("$ARGUMENTS") {
        body.replace("$ARGUMENTS", arguments)
    } else {
        format!("{body}\n\n{arguments}")
    };
    anyhow::ensure!(!request.trim().is_empty(), "/{name} is empty; write the prompt in its file");
    Ok(Some(request.trim().to_owned()))
}

fn read(workspace: &Workspace, path: &Path) -> Result<String> {
    let read = read_users_text(workspace, path).with_context(|| format!("cannot use {}", path.display()))?;
    Ok(read.map(|(_, text)| text).unwrap_or_default())
}

/// The files by their prompts' names. The project's win over the user's, and Galley's own folders over Claude Code's.
fn files(workspace: &Workspace) -> BTreeMap<String, PathBuf> {
    let folders = &workspace.config.get().inputs.folders;
    let root = &workspace.project.root;
    let users = folders.home.iter().map(|home| home.join(".claude")).chain([folders.config.clone()]);
    let mut found = BTreeMap::new();
    for folder in users.chain([".claude".into(), ".galley".into()]).map(|folder| folder.join("commands")) {
        let start = root.join(&folder);
        let walk = ignore::WalkBuilder::new(&start)
            .standard_filters(false)
            .hidden(true)
            .follow_links(true)
            .max_depth(Some(3))
            .build();
        for entry in walk.flatten().take(MAX_FILES).filter(|entry| entry.path().is_file()) {
            let Ok(inside) = entry.path().strip_prefix(&start) else { continue };
            if let Some(name) = inside.to_string_lossy().to_lowercase().strip_suffix(".md") {
                found.insert(name.replace('/', ":").replace(char::is_whitespace, "-"), folder.join(inside));
            }
        }
    }
    found
}
