//! The variables that a command gets.

use std::ffi::OsStr;
use std::path::Path;

use super::credentials;
use super::process::Variables;
use crate::config::Net;
use crate::stage::{Command, Confinement, StageOptions};

/// Nothing may wait for a terminal.
const UNATTENDED: [(&str, &str); 7] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("PYTHONUNBUFFERED", "1"),
];

/// Nor for a network that is not there.
const OFFLINE: [(&str, &str); 3] =
    [("CARGO_NET_OFFLINE", "true"), ("npm_config_fetch_retries", "0"), ("PIP_RETRIES", "0")];

pub fn for_command(command: &Command, folder: &Path, options: &StageOptions) -> Variables {
    let settings = &options.settings;
    let confined = command.confinement == Confinement::Confined;
    let is_named = |name: &OsStr| {
        settings.secrets.env_allow.iter().chain(&settings.sandbox.env).any(|allowed| name == allowed.as_str())
    };
    let mut variables: Variables = std::env::vars_os().collect();
    variables.retain(|name, value| {
        is_named(name) || (name != "GALLEY_API_KEY" && !(confined && credentials::is_credential_variable(name, value)))
    });
    variables
        .retain(|name, _| is_named(name) || !command.extras.withheld.iter().any(|withheld| name == withheld.as_str()));
    variables.insert("PWD".into(), folder.into());
    variables.extend(options.folders.home.as_ref().map(|home| ("HOME".into(), home.into())));
    let set = [("GALLEY_STAGE", "1")]
        .into_iter()
        .chain(UNATTENDED.into_iter().filter(|_| !command.interactive))
        .chain(OFFLINE.into_iter().filter(|_| confined && settings.sandbox.net != Net::Full))
        .chain(settings.sandbox.env.iter().filter_map(|entry| entry.split_once('=')))
        .chain(command.extras.variables.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    variables.extend(set.map(|(name, value)| (name.into(), value.into())));
    variables
}
