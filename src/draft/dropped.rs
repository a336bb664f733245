//! Changes that a command made and the draft does not hold.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dropped {
    /// A file or a folder, as `RelPath` spells it; `.` for all that the command changed.
    pub path: String,
    pub kind: DroppedKind,
    /// A clause that follows the path and a colon.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DroppedKind {
    /// A change to source. The rest of the draft may be wrong without it, so no auto mode applies the draft.
    Source,
    /// An ignored file. It stays on the stage, from where the user can take it into the draft.
    Ignored,
    /// Nothing in the draft depends on it.
    Other,
}

impl Dropped {
    pub fn new(path: impl fmt::Display, kind: DroppedKind, reason: impl Into<String>) -> Self {
        Self { path: path.to_string(), kind, reason: reason.into() }
    }

    /// One sentence for each reason, naming its paths.
    pub fn describe<'a>(all: impl IntoIterator<Item = &'a Self>) -> Vec<(DroppedKind, String)> {
        const NAMED_PATHS: usize = 24;
        let mut groups: Vec<Vec<&Self>> = Vec::new();
        for dropped in all {
            match groups.iter_mut().find(|group| group[0].reason == dropped.reason) {
                Some(group) => group.push(dropped),
                None => groups.push(vec![dropped]),
            }
        }
        let sentence = |group: &Vec<&Self>| {
            let mut names: Vec<String> = group.iter().take(NAMED_PATHS).map(|dropped| dropped.path.clone()).collect();
            if group.len() > NAMED_PATHS {
                names.push(format!("and {} more", group.len() - NAMED_PATHS));
            }
            (group[0].kind, format!("Dropped, not in the draft: {}: {}.", names.join(", "), group[0].reason))
        };
        groups.iter().map(sentence).collect()
    }
}
