//! The settings of checks, commits and reports.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::Profile;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct PrecommitSettings {
    pub rust: bool,
    pub javascript: bool,
    pub python: bool,
    /// Shell lines.
    pub additional: Vec<String>,
    pub fail_on: Vec<PrecommitCheck>,
    pub allow_bypass_profiles: Vec<Profile>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PrecommitCheck {
    Rust,
    Javascript,
    Python,
    Additional,
}

impl Default for PrecommitSettings {
    fn default() -> Self {
        use PrecommitCheck::*;
        let fail_on = vec![Rust, Javascript, Python, Additional];
        let allow_bypass_profiles = vec![Profile::Danger];
        Self { rust: false, javascript: false, python: false, additional: Vec::new(), fail_on, allow_bypass_profiles }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct QualitySettings {
    pub max_test_failures: usize,
    pub max_lint_errors: usize,
    pub allow_lint_warnings: bool,
    /// If it is not set, a missing SARIF report passes, and a missing JUnit report fails.
    pub fail_on_missing_reports: Option<bool>,
}

impl Default for QualitySettings {
    fn default() -> Self {
        Self { max_test_failures: 0, max_lint_errors: 0, allow_lint_warnings: true, fail_on_missing_reports: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct CommitSettings {
    pub max_subject: NonZeroU32,
    /// From a folder, or a scope as Galley would name it, to the scope to write.
    pub scopes_alias: BTreeMap<String, String>,
    pub default_type: Option<String>,
    /// A file of the project.
    pub template_body: Option<String>,
    /// `None` asks the model only for `C`.
    pub use_model: Option<bool>,
}

impl Default for CommitSettings {
    fn default() -> Self {
        let max_subject = const { NonZeroU32::new(72).unwrap() };
        Self { max_subject, scopes_alias: BTreeMap::new(), default_type: None, template_body: None, use_model: None }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GitSettings {
    /// `None` follows the repository's log.
    pub conventional: Option<bool>,
    pub use_notes: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProvenanceSettings {
    pub footer: bool,
}
