//! What `@NAME` in a message attaches.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::protocol::{Block, Level};
use crate::repo::{Blob, Kind};
use crate::tools;
use crate::workspace::Workspace;

/// The strictest service takes 5 MB of Base64.
const MAX_IMAGE_BYTES: u64 = 3_750_000;
const MAX_ATTACHMENTS: usize = 20;
const IMAGE_TYPES: [(&str, &str); 5] =
    [("png", "image/png"), ("jpg", "image/jpeg"), ("jpeg", "image/jpeg"), ("gif", "image/gif"), ("webp", "image/webp")];

/// A name that is nothing to attach, such as a decorator's, stays plain text.
pub fn read(workspace: &Workspace, message: &str) -> Vec<Block> {
    let mut room = 2 * workspace.calls.result_budget();
    let mut blocks = Vec::new();
    for name in mentions(message) {
        let attached = match image_type(name) {
            Some(media_type) => read_image(workspace, name, media_type).map(Some),
            None => read_text(workspace, name, &mut room),
        };
        match attached {
            Ok(block) => blocks.extend(block),
            Err(error) => workspace.recorder.notice(Level::Warning, format!("{name} is not attached: {error:#}.")),
        }
    }
    blocks
}

/// The names after `@`, each once.
fn mentions(text: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for (at, _) in text.match_indices('@') {
        let starts_word = text[..at].chars().next_back().is_none_or(|before| before.is_whitespace() || before == '(');
        if !starts_word {
            continue;
        }
        let name = leading_name(&text[at + 1..]);
        if !name.is_empty() && !names.contains(&name) {
            names.push(name);
        }
        if names.len() == MAX_ATTACHMENTS {
            break;
        }
    }
    names
}

/// A name with a space in it is written in quotes.
fn leading_name(text: &str) -> &str {
    if let Some(quoted) = text.strip_prefix('"') {
        return quoted.split('"').next().unwrap_or_default();
    }
    let word = text.split(char::is_whitespace).next().unwrap_or_default();
    word.trim_end_matches([',', '.', ':', ';', '?', '!', ')'])
}

/// Reads a file or a definition of the draft as the agent's own tools would, and takes its size from `room`.
fn read_text(workspace: &Workspace, name: &str, room: &mut usize) -> Result<Option<Block>> {
    let Workspace { files, map, .. } = workspace;
    let layer = workspace.draft.snapshot().proposed();
    let view = workspace.project.view(&layer);
    let is_file = |name: &str| view.resolve(Path::new(name)).is_ok_and(|path| view.kind(&path) == Some(Kind::File));
    let mut source = None;
    let output = match name.rsplit_once('#') {
        _ if is_file(name) => {
            let file = files.read_from_draft(name)?;
            source = Some(file.path.clone());
            tools::read_file(files, file, None, None)?
        }
        Some((file, definition)) if is_file(file) => {
            source = Some(files.resolve(view, file)?);
            tools::read_symbol(files, map, definition, Some(file))?
        }
        // Until the index is complete, looking for a name would mean searching every file. It has no private file.
        None if map.wait(Duration::ZERO).is_done() => match tools::read_symbol(files, map, name, None) {
            Ok(output) => output,
            Err(_) => return Ok(None),
        },
        _ => return Ok(None),
    };
    *room = room.checked_sub(output.text.len()).context("there is no room for it; the agent can read it itself")?;
    let text = format!("The user attached {name}:\n{}", output.text);
    Ok(Some(match source {
        Some(path) => Block::file_note(path.to_string_lossy(), text),
        None => Block::note(text),
    }))
}

fn image_type(name: &str) -> Option<&'static str> {
    let extension = Path::new(name).extension()?.to_str()?.to_lowercase();
    IMAGE_TYPES.into_iter().find(|(known, _)| *known == extension).map(|(_, media_type)| media_type)
}

/// The user names the image, so it may lie outside the project, as screenshots do.
fn read_image(workspace: &Workspace, name: &str, media_type: &str) -> Result<Block> {
    let path = match (name.strip_prefix("~/"), &workspace.config.get().inputs.folders.home) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => workspace.project.root.join(name),
    };
    let metadata = fs::metadata(&path).context("check the path")?;
    ensure!(!workspace.secrets.is_hidden(&path.canonicalize()?), "it is hidden; sandbox.hidden lists what is");
    ensure!(metadata.is_file() && metadata.len() <= MAX_IMAGE_BYTES, "an image may have up to 3.75 MB; scale it down");
    let takes_images = workspace.recorder.read(|state| state.model.as_ref()?.images);
    ensure!(takes_images != Some(false), "this model takes no images; /models shows which do");
    Ok(Block::Image { media_type: media_type.to_owned(), content: Blob::new(fs::read(&path)?) })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mention_starts_a_word_and_leaves_its_punctuation() {
        let text = "see @a.png, (@b.rs) @\"my shot.png\" me@example.com @ @a.png?";
        assert_eq!(super::mentions(text), ["a.png", "b.rs", "my shot.png"]);
    }
}
