//! The settings of MCP: Galley's own server, and the servers that it connects to.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Profile, Seconds};

/// For `galley mcp serve`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct McpSettings {
    pub profile: Option<Profile>,
    pub approvals: BTreeMap<String, GrantMode>,
}

/// When a tool of Galley's server needs a grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrantMode {
    /// Always; `--yes` does not replace a grant.
    Untrusted,
    #[serde(alias = "on-request")]
    OnRequest,
    #[serde(alias = "on-failure")]
    OnFailure,
    Never,
}

/// Another program's server.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct McpServer {
    pub enabled: bool,
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// Whether to believe the server when it says that a tool only reads.
    pub trusted: bool,
    pub timeout_secs: Seconds,
    #[serde(alias = "startup_timeout_sec")]
    pub startup_timeout_secs: Seconds,
}

impl Default for McpServer {
    fn default() -> Self {
        Self {
            enabled: true,
            command: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            cwd: None,
            url: None,
            headers: BTreeMap::new(),
            trusted: false,
            timeout_secs: Seconds(120),
            startup_timeout_secs: Seconds(30),
        }
    }
}
