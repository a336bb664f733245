//! Lays layers of settings over one another, and remembers where each value came from.

use std::collections::BTreeMap;

use anyhow::Result;
use toml::Table;

use super::Settings;
use super::assignment::{Assignment, Entry, show};
use super::keys::{Form, KEYS, Key};
use super::providers::is_same_name;

pub(super) const DEFAULT_SOURCE: &str = "default";

/// A provider, its address, its key and its model belong together. A layer that names another server inherits none of
/// these from the layers below.
const SERVER_KEYS: [&str; 7] = [
    "backend.provider",
    "backend.kind",
    "backend.base_url",
    "backend.model",
    "backend.api_key",
    "backend.api_key_command",
    "backend.context_window",
];

/// The source of each setting that is not at its default.
#[derive(Clone, Debug, Default)]
pub(super) struct Sources(BTreeMap<&'static str, String>);

impl Sources {
    pub fn of(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// Lays one layer over `settings`.
    pub fn assign(&mut self, settings: &mut Settings, layer: &[Assignment]) -> Result<()> {
        if names_another_server(settings, layer) {
            self.forget_server(settings);
        }
        for assignment in layer {
            *settings = assignment.applied_to(settings)?;
            let source = self.0.entry(assignment.key.name).or_default();
            let adds = assignment.key.form == Form::List && !source.is_empty();
            *source = if adds { format!("{source} + {}", assignment.source) } else { assignment.source.clone() };
        }
        Ok(())
    }

    pub fn forget_server(&mut self, settings: &mut Settings) {
        let backend = &mut settings.backend;
        backend.provider = None;
        backend.kind = None;
        backend.base_url = None;
        backend.model = None;
        backend.api_key = None;
        backend.api_key_command = None;
        backend.context_window = None;
        self.0.retain(|key, _| !SERVER_KEYS.contains(key));
    }

    /// Every setting, with its value in `settings` and its source.
    pub fn entries(&self, settings: &Settings) -> Vec<Entry> {
        let table = Table::try_from(settings).unwrap_or_default();
        let entry = |key: &'static Key| {
            let value = match key.name.split_once('.') {
                Some((section, name)) => table.get(section).and_then(|section| section.get(name)),
                None => table.get(key.name),
            };
            let source = self.of(key.name).unwrap_or(DEFAULT_SOURCE).to_owned();
            Entry { key: key.name, value: value.map(|value| show(key, value)), source }
        };
        KEYS.iter().map(entry).collect()
    }
}

fn names_another_server(settings: &Settings, layer: &[Assignment]) -> bool {
    let given = |key: &str| layer.iter().rfind(|assignment| assignment.key.name == key)?.value.as_str();
    match (given("backend.provider"), &settings.backend.provider) {
        (Some(name), Some(current)) => !is_same_name(name, current),
        (Some(_), None) => settings.backend.base_url.is_some(),
        (None, Some(_)) => given("backend.base_url").is_some(),
        (None, None) => false,
    }
}
