//! Where a provider's key comes from: a variable, the private file that `login` writes, or a command.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::config::{Config, Provider};
use crate::repo::write_atomically;

fn file(config: &Config) -> PathBuf {
    config.inputs.folders.data.join("credentials.json")
}

/// By provider.
pub fn stored_keys(config: &Config) -> Result<BTreeMap<String, String>> {
    match fs::read(file(config)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeMap::new()),
        // The parser's own message may quote a key.
        bytes => serde_json::from_slice(&bytes?)
            .ok()
            .with_context(|| format!("{} is damaged; delete it, and log in again", file(config).display())),
    }
}

/// Stores a provider's key, or with `None` drops it. Says whether one was stored before.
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
    let key = key.trim_start_matches('\u{feff}').trim();
    ensure!(
        !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic()),
        "a key is one word with no special characters; copy it again"
    );
    Ok(key.to_owned())
}

enum Source {
    Given(String),
    Command(String),
}

/// The provider's own key, and where it is from, without running anything.
fn source(config: &Config, provider: &Provider) -> Result<Option<(Source, String)>> {
    let variable = provider.api_key_env.as_ref().and_then(|name| Some((config.inputs.variables.get(name)?, name)));
    Ok(match (&provider.api_key_command, variable.filter(|(key, _)| !key.trim().is_empty())) {
        (Some(command), _) => Some((Source::Command(command.clone()), "a command".to_owned())),
        (None, Some((key, name))) => Some((Source::Given(key.clone()), name.clone())),
        (None, None) => stored_keys(config)?.remove(&provider.name).map(|key| (Source::Given(key), "login".to_owned())),
    })
}

pub fn key_source(config: &Config, provider: &Provider) -> Option<String> {
    source(config, provider).ok().flatten().map(|(_, name)| name)
}

/// `[backend]`'s key is only for the server that the user `chose`, never for one that was merely found.
pub(super) fn key_for(config: &Config, provider: Option<&Provider>, chose: bool) -> Result<Option<String>> {
    let backend = &config.settings.backend;
    let set = backend.api_key.clone().map(Source::Given).or(backend.api_key_command.clone().map(Source::Command));
    let source = match (set.filter(|_| chose), provider) {
        (None, Some(provider)) => source(config, provider)?.map(|(source, _)| source),
        (set, _) => set,
    };
    let key = source.map(|source| match source {
        Source::Given(key) => usable(&key),
        Source::Command(line) => run(&line),
    });
    key.transpose()
}

fn run(line: &str) -> Result<String> {
    let output = Command::new("sh")
        .args(["-c", line])
        .current_dir("/")
        .stdin(Stdio::null())
        .output()
        .context("cannot run api_key_command")?;
    ensure!(output.status.success(), "api_key_command failed ({}); run it yourself to see why", output.status);
    // A password manager prints notes below the secret.
    usable(String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default())
        .context("api_key_command printed no key")
}
