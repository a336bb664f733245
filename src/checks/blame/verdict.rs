//! The outcome of the search, and how it is put to the user.

use serde::{Deserialize, Serialize};

use crate::draft::{Draft, HunkId};

const MAX_NAMED_HUNKS: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Blame {
    /// The accepted lines pass after all.
    Passes,
    /// The tests fail with nothing accepted.
    FailsWithoutAny,
    Hunk {
        hunk: HunkId,
    },
    /// Each passes alone.
    Together {
        hunks: Vec<HunkId>,
    },
    /// Accepted hunks need rejected or pending lines, perhaps of the same hunk.
    /// `hunks` is empty if the tests fail with nothing accepted too.
    Needs {
        hunks: Vec<HunkId>,
        needed: Vec<HunkId>,
    },
}

impl Blame {
    pub fn describe(&self, draft: &Draft) -> String {
        let named = |hunks: &[HunkId]| name_hunks(draft, hunks);
        match self {
            Self::Passes => "The accepted lines pass this time, so no hunk is to blame.".to_owned(),
            Self::FailsWithoutAny => "The tests fail with nothing accepted, so no hunk can be singled out.".to_owned(),
            Self::Hunk { hunk } => format!("The hunk at {} makes the tests fail.", named(std::slice::from_ref(hunk))),
            Self::Together { hunks } => format!("The hunks at {} fail only together.", named(hunks)),
            Self::Needs { hunks, needed } if hunks.is_empty() => {
                format!("The tests fail with nothing accepted too. They pass if you also accept {}.", named(needed))
            }
            Self::Needs { hunks, needed } if hunks == needed => {
                format!("The accepted lines at {} need the rest of their hunk.", named(hunks))
            }
            Self::Needs { hunks, needed } => {
                format!(
                    "The accepted lines at {} need those at {}, which are not accepted.",
                    named(hunks),
                    named(needed)
                )
            }
        }
    }

    /// Where to look first.
    pub fn first_hunk(&self) -> Option<&HunkId> {
        match self {
            Self::Passes | Self::FailsWithoutAny => None,
            Self::Hunk { hunk } => Some(hunk),
            Self::Together { hunks } => hunks.first(),
            Self::Needs { hunks, needed } => hunks.first().or(needed.first()),
        }
    }
}

pub fn name_hunks(draft: &Draft, hunks: &[HunkId]) -> String {
    let locate = |id: &HunkId| {
        let place = draft.get(&id.path).and_then(|change| Some(change.locate(change.diff().hunks.get(id.index)?)));
        place.unwrap_or_else(|| id.path.to_string())
    };
    let mut names: Vec<String> = hunks.iter().take(MAX_NAMED_HUNKS).map(locate).collect();
    if hunks.len() > MAX_NAMED_HUNKS {
        names.push(format!("{} more", hunks.len() - MAX_NAMED_HUNKS));
    }
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}
