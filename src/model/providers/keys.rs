//! Where a provider's key comes from: a variable, the private file that `login` writes, or a command.

use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Serialize, Serializer};
use tokio_util::sync::CancellationToken;

use crate::config::{Config, Provider};
use crate::process::{HostCommand, Terminal};
use crate::repo::write_atomically;
use crate::text::decode_text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeySource {
    /// The provider's `api_key_command`.
    Command,
    /// The environment variable of this name.
    Variable(String),
    Login,
}

impl fmt::Display for KeySource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Command => "a command",
            Self::Variable(name) => name,
            Self::Login => "login",
        })
    }
}

impl Serialize for KeySource {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A key, or the command that prints it.
enum Key {
    Given(String),
    Command(String),
}

fn file(config: &Config) -> PathBuf {
    config.inputs.folders.data.join("credentials.json")
}

/// The keys that `login` has stored, by provider.
pub fn stored_keys(config: &Config) -> Result<BTreeMap<String, String>> {
    match fs::read(file(config)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeMap::new()),
        // The parser's own message may quote a key.
        bytes => serde_json::from_slice(&bytes?)
            .ok()
            .with_context(|| format!("{} is damaged; delete it, and log in again", file(config).display())),
    }
}

/// Stores a provider's key, or with `None` drops it. Returns whether one was stored before.
pub fn store_key(config: &Config, provider: &Provider, key: Option<&str>) -> Result<bool> {
    let mut keys = stored_keys(config)?;
    let earlier = match key {
        Some(key) => keys.insert(provider.name.clone(), usable(key)?),
        None => keys.remove(&provider.name),
    };
    let path = file(config);
    write_atomically(&path, &serde_json::to_vec(&keys)?).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(earlier.is_some())
}

fn usable(key: &str) -> Result<String> {
    let key = decode_text(key.as_bytes());
    let key = key.trim();
    ensure!(
        !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic()),
        "a key is one word with no special characters; copy it again"
    );
    Ok(key.to_owned())
}

/// The provider's own key and where it is from. Runs nothing.
fn providers_key(config: &Config, provider: &Provider) -> Result<Option<(Key, KeySource)>> {
    if let Some(line) = &provider.api_key_command {
        return Ok(Some((Key::Command(line.clone()), KeySource::Command)));
    }
    if let Some(name) = &provider.api_key_env
        && let Some(key) = config.inputs.variables.get(name)
        && !key.trim().is_empty()
    {
        return Ok(Some((Key::Given(key.clone()), KeySource::Variable(name.clone()))));
    }
    Ok(stored_keys(config)?.remove(&provider.name).map(|key| (Key::Given(key), KeySource::Login)))
}

/// `None` if the provider has no key that can be read.
pub fn key_source(config: &Config, provider: &Provider) -> Option<KeySource> {
    match providers_key(config, provider) {
        Ok(found) => found.map(|(_, source)| source),
        Err(error) => {
            tracing::warn!("cannot read the stored keys: {error:#}");
            None
        }
    }
}

/// The key to send to a server. The one in `[backend]` goes only to a server that the user named, never to one that
/// was merely found.
pub(super) fn key_for(
    config: &Config,
    provider: Option<&Provider>,
    terminal: Terminal,
    cancel: &CancellationToken,
) -> Result<Option<String>> {
    let backend = &config.settings.backend;
    let key = if backend.is_chosen() && backend.has_key() {
        backend.api_key.clone().map(Key::Given).or(backend.api_key_command.clone().map(Key::Command))
    } else if let Some(provider) = provider {
        providers_key(config, provider)?.map(|(key, _)| key)
    } else {
        None
    };
    match key {
        Some(Key::Given(key)) => usable(&key).map(Some),
        Some(Key::Command(line)) => run_key_command(&line, terminal, cancel).map(Some),
        None => Ok(None),
    }
}

fn run_key_command(line: &str, terminal: Terminal, cancel: &CancellationToken) -> Result<String> {
    let command = HostCommand::shell(line).named("api_key_command").current_dir(Path::new("/"));
    let finished = command.terminal(terminal).cancel_on(cancel).run()?;
    // Its output stays out of the error, since it may hold the key.
    ensure!(finished.status.success(), "api_key_command failed ({}); run it yourself to see why", finished.status);
    // A password manager prints notes below the secret.
    let output = decode_text(&finished.stdout);
    usable(output.lines().next().unwrap_or_default()).context("api_key_command printed no key")
}
