//! Every setting, with its type and its default.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Protocol;
use super::pipeline::*;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub backend: BackendSettings,
    pub agent: AgentSettings,
    pub policy: PolicySettings,
    pub sandbox: SandboxSettings,
    pub test: TestSettings,
    pub precommit: PrecommitSettings,
    pub quality: QualitySettings,
    pub commit: CommitSettings,
    pub git: GitSettings,
    pub provenance: ProvenanceSettings,
    pub secrets: SecretsSettings,
    pub storage: StorageSettings,
    pub mcp: super::McpSettings,
    pub mcp_servers: std::collections::BTreeMap<String, super::McpServer>,
    pub web: super::WebSettings,
    pub ui: super::UiSettings,
    pub hooks: Vec<super::Hook>,
    /// Hooks run unless this is false.
    pub hooks_enabled: Option<bool>,
}

/// A time limit in whole seconds, from one second to a year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct Seconds(pub u64);

impl TryFrom<i64> for Seconds {
    type Error = &'static str;
    fn try_from(seconds: i64) -> Result<Self, Self::Error> {
        let valid = (1..=366 * 24 * 3600).contains(&seconds);
        valid.then_some(Self(seconds.unsigned_abs())).ok_or("expected seconds, from 1 up to a year")
    }
}

impl From<Seconds> for Duration {
    fn from(seconds: Seconds) -> Self {
        Self::from_secs(seconds.0)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct BackendSettings {
    pub provider: Option<String>,
    pub kind: Option<Protocol>,
    pub base_url: Option<String>,
    pub model: Option<String>,
    pub api_key: Option<String>,
    /// A shell line that prints the key.
    pub api_key_command: Option<String>,
    pub reasoning: Option<Effort>,
    pub max_tokens: Option<NonZeroU32>,
    pub tool_calls: ToolCalls,
    pub temperature: Option<f64>,
    pub context_window: Option<NonZeroU64>,
    pub connect_timeout_secs: Seconds,
    /// Long, because a local server may first have to load the model and read the whole prompt.
    pub first_token_timeout_secs: Seconds,
    pub silence_timeout_secs: Seconds,
    pub retries: u32,
}

impl BackendSettings {
    /// Whether the user has named a server, so that none is searched for.
    pub fn is_chosen(&self) -> bool {
        self.provider.is_some() || self.base_url.is_some()
    }

    pub fn has_key(&self) -> bool {
        self.api_key.is_some() || self.api_key_command.is_some()
    }
}

impl Default for BackendSettings {
    fn default() -> Self {
        Self {
            provider: None,
            kind: None,
            api_key_command: None,
            reasoning: None,
            max_tokens: None,
            tool_calls: ToolCalls::Auto,
            base_url: None,
            model: None,
            api_key: None,
            temperature: None,
            context_window: None,
            connect_timeout_secs: Seconds(10),
            first_token_timeout_secs: Seconds(600),
            silence_timeout_secs: Seconds(300),
            retries: 4,
        }
    }
}

/// How much a reasoning model should think.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effort {
    #[serde(alias = "off")]
    None,
    Low,
    Medium,
    High,
}

/// How the model is given its tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ToolCalls {
    Auto,
    /// In the protocol's own way.
    Native,
    /// Described in the prompt, and called in the reply's text.
    Text,
    /// Not at all: it gets the files that a request names, and answers with their new text.
    Files,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ToolProfile {
    #[default]
    Lean,
    Full,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentSettings {
    pub tool_profile: ToolProfile,
    /// Requests to the model in one turn.
    pub max_turns: NonZeroU32,
}

impl Default for AgentSettings {
    fn default() -> Self {
        Self { tool_profile: ToolProfile::Lean, max_turns: const { NonZeroU32::new(100).unwrap() } }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PolicySettings {
    pub approval: Approval,
    pub approvals: Approvals,
    pub sandbox: SandboxMode,
    pub profile: Profile,
}

/// Modes for one kind of act alone: applying, commands, and test runs.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Approvals {
    pub git: Option<Approval>,
    pub shell: Option<Approval>,
    pub test: Option<Approval>,
}

/// In order from the strictest to the loosest, as are the other choices below.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Approval {
    Untrusted,
    OnFailure,
    #[default]
    OnRequest,
    Never,
    AutoEdit,
    Auto,
    Yolo,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SandboxMode {
    ReadOnly,
    #[default]
    WorkspaceWrite,
    DangerFullAccess,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Profile {
    Safe,
    #[default]
    Std,
    Danger,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SandboxSettings {
    pub stage: StageChoice,
    pub confinement: ConfinementChoice,
    pub net: Net,
    pub cpu_secs: Option<Seconds>,
    pub mem_mb: Option<NonZeroU64>,
    /// The deadline of every command and test run, whatever they ask for.
    pub timeout_secs: Option<Seconds>,
    /// The most that one stage may hold on disk.
    pub disk_mb: Option<NonZeroU64>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    pub ports: Vec<u16>,
    pub sockets: Vec<PathBuf>,
    /// `NAME` lets a variable through; `NAME=VALUE` sets it.
    pub env: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StageChoice {
    #[default]
    Auto,
    Overlay,
    Copy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ConfinementChoice {
    #[default]
    Auto,
    /// The overlay's namespaces.
    Bwrap,
    Landlock,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Net {
    #[default]
    Off,
    Full,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct TestSettings {
    pub command: Option<String>,
    pub timeout_secs: Seconds,
}

impl Default for TestSettings {
    fn default() -> Self {
        Self { command: None, timeout_secs: Seconds(600) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct SecretsSettings {
    pub scan: bool,
    pub placeholder: String,
    pub patterns: Vec<String>,
    pub env_allow: Vec<String>,
}

impl Default for SecretsSettings {
    fn default() -> Self {
        Self { scan: true, placeholder: "[REDACTED]".to_owned(), patterns: Vec::new(), env_allow: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct StorageSettings {
    /// The cap on one project's stored file contents and command output.
    pub max_mb: NonZeroU64,
}

impl StorageSettings {
    pub fn max_bytes(self) -> u64 {
        self.max_mb.get().saturating_mul(1 << 20)
    }
}

impl Default for StorageSettings {
    fn default() -> Self {
        Self { max_mb: const { NonZeroU64::new(1_024).unwrap() } }
    }
}

/// How a choice is spelled in settings, flags and on the screen.
pub fn spelling(choice: impl Serialize) -> String {
    serde_json::to_value(choice).ok().and_then(|word| word.as_str().map(str::to_owned)).unwrap_or_default()
}

/// Reads a choice as people write it: `On_Request` is `on-request`.
pub fn parse_choice<T: serde::de::DeserializeOwned>(word: &str) -> Result<T, String> {
    serde_json::from_value(super::keys::normal_word(word).into()).map_err(|error| error.to_string())
}
