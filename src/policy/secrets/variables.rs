//! Which environment variables are credentials.

use std::ffi::OsStr;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::finder::tokens_in_paths;
use super::names::{Meaning, is_credential_word, meaning, words};
use super::tokens::known_shapes;
use super::values::{is_harmless, looks_random};

/// Whether a variable is withheld from commands and MCP servers, for its name or for its value.
pub fn is_credential_variable(name: &OsStr, value: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let capitals = name.to_ascii_uppercase();
    // `GIT_CONFIG_KEY_n` is withheld for its name, and git fails if the rest of that numbered list is still set.
    let is_git_setting = name == "GIT_CONFIG_COUNT" || name.starts_with("GIT_CONFIG_VALUE_");
    let words = words(&name);
    let value = value.as_encoded_bytes();
    // Password managers keep the key of an open vault in these. A desktop's or a terminal's session is no secret.
    let is_session = words.last().is_some_and(|word| word == "SESSION") && looks_random(value);
    is_git_setting
        || is_session
        || capitals.starts_with("OP_SESSION_")
        || capitals.ends_with("_PWD")
        || capitals.contains("CONNECTION_STRING")
        || words.iter().any(|word| is_credential_word(word))
        || (name != "PWD" && meaning(&name) == Meaning::Secret && !is_harmless(value))
        || holds_credential(value)
        || !known_shapes(value).is_empty()
        || !tokens_in_paths(value).is_empty()
}

/// Whether text has a password in an address, a well-known kind of token, or a setting that is named like one.
pub fn holds_credential(text: &[u8]) -> bool {
    const SHAPES: &str = r#"(?i-u)://[^/\s:@]*:[^/\s@]+@|://[\w-]{20,}@|PRIVATE KEY-----|authorization:|<password>|(token|password|secret|_auth|_key|apikey)"?[ \t]*[=:][ \t]*"?[^\s$"]|\b(gh[pousr]_|github_pat_|glpat-|xox[abp]-|sk-)[\w-]{20}"#;
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(SHAPES).ok());
    PATTERN.as_ref().is_none_or(|pattern| pattern.is_match(text))
}
