//! How to reach a server, worked out from its settings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::config::{Config, McpServer};
use crate::policy::is_credential_variable;

type Variables = BTreeMap<String, String>;

pub enum Endpoint {
    Program { words: Vec<String>, variables: Variables, folder: PathBuf },
    Address { url: String, headers: BTreeMap<String, String> },
}

impl Endpoint {
    pub(super) fn from_settings(settings: &McpServer, config: &Config) -> Result<Self> {
        let users = &config.inputs.variables;
        match (&settings.command, &settings.url) {
            (Some(command), None) => {
                // A server gets only the credentials that its settings name.
                let mut variables = users.clone();
                variables.retain(|name, value| !is_credential_variable(name.as_ref(), value.as_ref()));
                variables.extend(expand_values(&settings.env, users)?);
                let mut words = vec![expand(command, users)?];
                for argument in &settings.args {
                    words.push(expand(argument, users)?);
                }
                let folder = config.inputs.project_root.join(settings.cwd.clone().unwrap_or_default());
                Ok(Self::Program { words, variables, folder })
            }
            (None, Some(url)) => {
                Ok(Self::Address { url: expand(url, users)?, headers: expand_values(&settings.headers, users)? })
            }
            _ => bail!("give it either a `command` or a `url`"),
        }
    }
}

fn expand_values(table: &BTreeMap<String, String>, variables: &Variables) -> Result<BTreeMap<String, String>> {
    table.iter().map(|(name, value)| Ok((name.clone(), expand(value, variables)?))).collect()
}

/// Replaces each `${NAME}` and `${NAME:-DEFAULT}` with the variable's value.
fn expand(text: &str, variables: &Variables) -> Result<String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, opened)) = rest.split_once("${")
        && let Some((inside, after)) = opened.split_once('}')
    {
        let (name, default) = match inside.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (inside, None),
        };
        let value = variables.get(name).map(String::as_str).or(default);
        expanded += before;
        expanded += value.with_context(|| format!("its settings name the variable {name}, which is not set"))?;
        rest = after;
    }
    Ok(expanded + rest)
}
