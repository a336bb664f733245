//! The variables that a command gets.

use std::ffi::OsStr;
use std::path::Path;

use super::process::Variables;
use crate::config::Net;
use crate::policy::{is_credential_variable, mentions_git};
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

/// Git's `sequence.editor` wins over `GIT_EDITOR`, so the user's own would open for `git rebase -i`. This one hands the
/// list on to `GIT_EDITOR`. It is a setting, not a variable, so that a command can still give its own in either form.
const NO_SEQUENCE_EDITOR: (&str, &str) = ("sequence.editor", r#"sh -c "$GIT_EDITOR \"\$@\"" sh"#);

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
        variables.remove(OsStr::new("GIT_SEQUENCE_EDITOR"));
        if command.arguments.iter().any(|argument| mentions_git(argument)) {
            add_git_setting(&mut variables, NO_SEQUENCE_EDITOR);
        }
    }
    if is_confined && settings.sandbox.net != Net::Full {
        added.extend(OFFLINE);
    }
    added.extend(settings.sandbox.env.iter().filter_map(|entry| entry.split_once('=')));
    added.extend(command.extras.variables.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    variables.extend(added.into_iter().map(|(name, value)| (name.into(), value.into())));
    variables
}

/// Appends to the numbered list of settings that git reads from the environment.
fn add_git_setting(variables: &mut Variables, (key, value): (&str, &str)) {
    let count = variables.get(OsStr::new("GIT_CONFIG_COUNT")).and_then(|count| count.to_str()?.parse::<u16>().ok());
    let index = u32::from(count.unwrap_or(0));
    variables.insert(format!("GIT_CONFIG_KEY_{index}").into(), key.into());
    variables.insert(format!("GIT_CONFIG_VALUE_{index}").into(), value.into());
    variables.insert("GIT_CONFIG_COUNT".into(), (index + 1).to_string().into());
}
