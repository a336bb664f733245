//! What the journal holds of each change to the draft.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Change, GitChanges, History};
use crate::repo::{Blob, RelPath};

/// The difference between two drafts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DraftDelta {
    pub files: Vec<Arc<Change>>,
    /// The paths that have left the draft.
    pub dropped: Vec<RelPath>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<Arc<GitChanges>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<Arc<History>>,
    /// In a journal that is passed on: why `git` and `history` are empty in place of the task's. It is a clause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_withheld: Option<String>,
}

impl DraftDelta {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.dropped.is_empty() && self.git.is_none() && self.history.is_none()
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let files = self.files.iter().flat_map(|change| change.versions()).map(|version| &version.content);
        let git = self.git.iter().flat_map(|git| git.blobs());
        files.chain(git).chain(self.history.iter().flat_map(|history| history.blobs()))
    }
}
