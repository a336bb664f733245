//! `[ui]`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UiSettings {
    /// Without one, or with `auto`, it follows the terminal.
    pub theme: Option<String>,
    pub keymap: Option<String>,
    pub mouse: bool,
    pub notify: Notify,
}

/// How Galley calls a user who is looking elsewhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Notify {
    #[default]
    Bell,
    Desktop,
    Off,
}
