//! What a stage is opened with.

use crate::config::{Folders, Settings};

/// What a stage is used for. Each role has stages of its own, so that a build of one never affects a result of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StageRole {
    Agent,
    /// Tests and linters. Their changes to source do not join the draft by themselves.
    Check,
    /// The user's own commands.
    User,
    /// Hooks marked `outside`, which must not wait for the user's commands.
    UnconfinedHook,
}

impl StageRole {
    /// Part of the name of a stage's folder. Stored stages have these names, so they must not change.
    pub(super) fn folder_name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Check => "check",
            Self::User => "user",
            Self::UnconfinedHook => "outside",
        }
    }
}

/// What a stage needs to know of the user and their settings.
#[derive(Clone, Debug)]
pub struct StageOptions {
    pub settings: Settings,
    pub folders: Folders,
}
