//! The variables that a command gets.

use std::ffi::OsStr;
use std::path::Path;

use super::process::Variables;
use crate::config::Net;
use crate::policy::is_credential_variable;
use crate::stage::command::{Command, Confinement};
use crate::stage::options::StageOptions;

/// These keep programs from waiting for a terminal.
const UNATTENDED: [(&str, &str); 7] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("PYTHONUNBUFFERED", "1"),
];

/// These keep package managers from waiting for a network that is not there.
const OFFLINE: [(&str, &str); 3] =
    [("CARGO_NET_OFFLINE", "true"), ("npm_config_fetch_retries", "0"), ("PIP_RETRIES", "0")];

pub fn for_command(command: &Command, folder: &Path, options: &StageOptions) -> Variables {
    let settings = &options.settings;
    let is_confined = command.confinement == Confinement::Confined;
    let is_allowed = |name: &OsStr| {
        settings.secrets.env_allow.iter().chain(&settings.sandbox.env).any(|allowed| name == allowed.as_str())
    };
    let is_withheld = |name: &OsStr, value: &OsStr| {
        name == "GALLEY_API_KEY"
            || command.extras.withheld.iter().any(|withheld| name == withheld.as_str())
            || (is_confined && is_credential_variable(name, value))
    };
    let mut variables: Variables = std::env::vars_os().collect();
    variables.retain(|name, value| is_allowed(name) || !is_withheld(name, value));
    variables.insert("PWD".into(), folder.into());
    if let Some(home) = &options.folders.home {
        variables.insert("HOME".into(), home.into());
    }

    let mut added = vec![("GALLEY_STAGE", "1")];
    if !command.interactive {
        added.extend(UNATTENDED);
    }
    if is_confined && settings.sandbox.net != Net::Full {
        added.extend(OFFLINE);
    }
    added.extend(settings.sandbox.env.iter().filter_map(|entry| entry.split_once('=')));
    added.extend(command.extras.variables.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    variables.extend(added.into_iter().map(|(name, value)| (name.into(), value.into())));
    variables
}
