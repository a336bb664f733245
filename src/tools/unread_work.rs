//! Guards the user's uncommitted lines against a file tool that replaces or deletes a file unseen.

use std::collections::HashSet;

use bstr::ByteSlice;
use serde_json::Value;

use super::Workspace;
use crate::protocol::Block;
use crate::repo::{RelPath, Version};

/// Whether putting the `new` texts in place of `old` drops lines of the user's that git does not have and that the agent has never been shown.
pub(super) fn loses_unread_work(workspace: &Workspace, path: &RelPath, old: &Version, new: &[&[u8]]) -> bool {
    let Some(git) = &workspace.project.git else { return false };
    if workspace.has_seen(path) || workspace.draft().get(path).is_some_and(|change| change.base.is_none()) {
        return false;
    }
    let committed = git.committed([path]).ok().and_then(|mut files| files.pop()?).unwrap_or_default();
    let mut lost: HashSet<&[u8]> =
        old.bytes().lines().map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).collect();
    let mut keep = |text: &[u8]| {
        for line in text.lines() {
            lost.remove(line.trim_ascii());
        }
    };
    for text in new {
        keep(text);
    }
    keep(&committed);
    // It may have read the file with a command or before a resume, or have written it in an earlier turn.
    let conversation = workspace.recorder.read(|state| state.conversation.clone());
    for block in conversation.iter().flat_map(|message| &message.blocks) {
        match block {
            Block::Text { text } | Block::Note { text } | Block::Result { text, .. } => keep(text.as_bytes()),
            Block::Call(call) => {
                let arguments: serde_json::Map<String, Value> =
                    serde_json::from_str(&call.arguments).unwrap_or_default();
                arguments.values().filter_map(Value::as_str).for_each(|text| keep(text.as_bytes()));
            }
            _ => {}
        }
    }
    !lost.is_empty()
}
