//! What `@NAME` in a message attaches.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Shared;
use crate::protocol::{Block, Level};
use crate::repo::{Blob, Kind};

/// The strictest service takes 5 MB of Base64.
const MAX_IMAGE_BYTES: u64 = 3_750_000;
const MAX_ATTACHMENTS: usize = 20;
const IMAGE_TYPES: [(&str, &str); 5] =
    [("png", "image/png"), ("jpg", "image/jpeg"), ("jpeg", "image/jpeg"), ("gif", "image/gif"), ("webp", "image/webp")];

/// The names after `@`. One with a space in it is written in quotes.
fn mentions(text: &str) -> Vec<&str> {
    let starts = text
        .match_indices('@')
        .filter(|(at, _)| text[..*at].chars().next_back().is_none_or(|before| before.is_whitespace() || before == '('));
    let name = |(at, _): (usize, &str)| match text[at + 1..].strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => Some(
            text[at + 1..].split(char::is_whitespace).next()?.trim_end_matches([',', '.', ':', ';', '?', '!', ')']),
        ),
    };
    let mut names = Vec::new();
    for name in starts.filter_map(name).filter(|name| !name.is_empty()).take(MAX_ATTACHMENTS) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

impl Shared {
    /// A name that is nothing to attach, such as a decorator, is only text.
    pub(super) fn attachments(&self, text: &str) -> Vec<Block> {
        let mut room = 2 * self.workspace.calls.result_budget();
        let attach = |name: &str| {
            let attached = self.image(name).or_else(|| self.text(name, &mut room))?;
            attached
                .map_err(|error| {
                    self.workspace.recorder.notice(Level::Warning, format!("{name} is not attached: {error:#}."))
                })
                .ok()
        };
        mentions(text).into_iter().filter_map(attach).collect()
    }

    /// A file or a definition of the draft, as the agent's own tools would give it. It takes its size from `room`.
    fn text(&self, name: &str, room: &mut usize) -> Option<Result<Block>> {
        let workspace = &self.workspace;
        let layer = self.workspace.draft.snapshot().proposed();
        let view = workspace.project.view(&layer);
        let is_file = |name: &str| view.resolve(Path::new(name)).is_ok_and(|path| view.kind(&path) == Some(Kind::File));
        let read = match name.rsplit_once('#') {
            _ if is_file(name) => crate::tools::read_file(&workspace.files, name, None, None),
            Some((file, definition)) if is_file(file) => {
                crate::tools::read_symbol(&workspace.files, &workspace.map, definition, Some(file))
            }
            // While files are unread, looking for a name would mean searching them.
            None if workspace.map.wait(Duration::ZERO).is_done() => {
                Ok(crate::tools::read_symbol(&workspace.files, &workspace.map, name, None).ok()?)
            }
            _ => return None,
        };
        Some(read.and_then(|output| {
            *room =
                room.checked_sub(output.text.len()).context("there is no room for it; the agent can read it itself")?;
            Ok(Block::note(format!("The user attached {name}:\n{}", output.text)))
        }))
    }

    /// The user names it, so it may lie outside the project, as screenshots do.
    fn image(&self, name: &str) -> Option<Result<Block>> {
        let extension = Path::new(name).extension()?.to_str()?.to_lowercase();
        let (_, media_type) = IMAGE_TYPES.into_iter().find(|(known, _)| *known == extension)?;
        let path = match name.strip_prefix("~/").zip(self.workspace.config.get().inputs.folders.home.as_ref()) {
            Some((rest, home)) => home.join(rest),
            None => self.workspace.project.root.join(name),
        };
        let read = || {
            let facts = fs::metadata(&path).context("check the path")?;
            ensure!(
                !self.workspace.secrets.is_hidden(&path.canonicalize()?),
                "it is hidden; sandbox.hidden lists what is"
            );
            ensure!(
                facts.is_file() && facts.len() <= MAX_IMAGE_BYTES,
                "an image may have up to 3.75 MB; scale it down"
            );
            let takes_images = self.workspace.recorder.read(|state| state.model.as_ref()?.images);
            ensure!(takes_images != Some(false), "this model takes no images; /models shows which do");
            Ok(Block::Image { media_type: media_type.to_owned(), content: Blob::new(fs::read(&path)?) })
        };
        Some(read())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mention_starts_a_word_and_leaves_its_punctuation() {
        let text = "see @a.png, (@b.rs) @\"my shot.png\" me@example.com @ @a.png?";
        assert_eq!(super::mentions(text), ["a.png", "b.rs", "my shot.png"]);
    }
}
