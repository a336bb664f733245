//! The settings of MCP, both ways.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Profile, Seconds};

/// For `galley mcp serve`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct McpSettings {
    pub profile: Option<Profile>,
    pub approvals: BTreeMap<String, Asking>,
}

/// When a tool of Galley's server needs a grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Asking {
    /// Always; `--yes` does not stand in for one.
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
    /// Its word is taken that a tool only reads.
    pub trusted: bool,
    pub timeout_secs: Seconds,
    #[serde(alias = "startup_timeout_sec")]
    pub startup_timeout_secs: Seconds,
}

impl Default for McpServer {
    fn default() -> Self {
        let (command, args, env, cwd, url, headers) = Default::default();
        let timeout_secs = Seconds(120);
        let startup_timeout_secs = Seconds(30);
        Self {
            enabled: true,
            command,
            args,
            env,
            cwd,
            url,
            headers,
            trusted: false,
            timeout_secs,
            startup_timeout_secs,
        }
    }
}
