//! Which provider is in force. A provider, its address, its key and its model belong together, so a layer that names
//! another does not inherit the last one's.

use std::fs;
use std::io;

use anyhow::{Context, Result};

use super::layers::{Assignment, assignment};
use super::providers::{catalog, is_same_name};
use super::{BackendSettings, Config, Provider};

impl BackendSettings {
    /// Whether the user has named a server, so that none is searched for.
    pub fn is_chosen(&self) -> bool {
        self.provider.is_some() || self.base_url.is_some()
    }

    pub fn has_key(&self) -> bool {
        self.api_key.is_some() || self.api_key_command.is_some()
    }
}

impl Config {
    pub fn is_using(&self, provider: &Provider) -> bool {
        self.settings.backend.provider.as_ref().is_some_and(|name| is_same_name(name, &provider.name))
    }
    pub fn providers(&self) -> Result<Vec<Provider>> {
        catalog(&self.own_providers)
    }

    pub fn provider(&self, name: &str) -> Result<Provider> {
        let providers = self.providers()?;
        let names: Vec<String> = providers.iter().map(|provider| provider.name.clone()).collect();
        let found = providers.into_iter().find(|provider| is_same_name(&provider.name, name));
        // A key that was pasted in the name's place must not be repeated.
        let name: String = name.chars().take(12).collect();
        found.with_context(|| {
            format!(
                "there is no provider called {name}; choose one of {}, or add [providers.NAME] to your settings",
                names.join(", ")
            )
        })
    }

    /// These settings with another provider, or for `None` with whichever local server is running.
    pub fn with_provider(&self, name: Option<&str>, model: Option<&str>) -> Result<Self> {
        let mut config = self.clone();
        let is_in_force =
            name.zip(self.settings.backend.provider.as_deref()).is_some_and(|(name, known)| is_same_name(name, known));
        if !is_in_force {
            config.forget_backend();
        }
        let name = name.map(|name| self.provider(name)).transpose()?.map(|provider| provider.name);
        config.assign_all(name.and_then(|name| assignment("backend.provider", name.into(), "your choice")).iter())?;
        model.map_or(Ok(config.clone()), |model| config.with_model(model))
    }

    pub fn with_model(&self, model: &str) -> Result<Self> {
        let mut config = self.clone();
        config.assign_all(assignment("backend.model", model.into(), "your choice").iter())?;
        Ok(config)
    }

    /// Makes this provider and model the ones that later runs start with. With no provider, the settings decide again.
    pub fn remember_choice(&self) -> Result<()> {
        let path = self.inputs.folders.choice_file();
        let BackendSettings { provider, model, .. } = &self.settings.backend;
        let named = [("provider", provider), ("model", model)]
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value.clone()?.into())));
        let text = format!(
            "# Written by `galley provider`. `galley provider auto` removes it.\n[backend]\n{}",
            named.collect::<toml::Table>()
        );
        let outcome = match provider {
            Some(_) => fs::create_dir_all(&self.inputs.folders.config).and_then(|()| fs::write(&path, text)),
            None => fs::remove_file(&path)
                .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }),
        };
        outcome.with_context(|| format!("cannot write {}; check its permissions", path.display()))
    }

    /// Lays one layer over the settings so far.
    pub(super) fn assign_all<'a>(&mut self, layer: impl Iterator<Item = &'a Assignment> + Clone) -> Result<()> {
        let given = |key: &str| {
            layer
                .clone()
                .filter(|assignment| assignment.key.name == key)
                .last()
                .and_then(|assignment| assignment.value.as_str())
        };
        let backend = &self.settings.backend;
        match (given("backend.provider"), &backend.provider) {
            (Some(name), Some(known)) if is_same_name(name, known) => {}
            (Some(_), known) if known.is_some() || backend.base_url.is_some() => self.forget_backend(),
            (None, Some(_)) if given("backend.base_url").is_some() => self.forget_backend(),
            _ => {}
        }
        layer.into_iter().try_for_each(|assignment| self.assign(assignment))
    }

    fn forget_backend(&mut self) {
        let backend = &mut self.settings.backend;
        (backend.provider, backend.kind, backend.base_url, backend.model) = Default::default();
        (backend.api_key, backend.api_key_command, backend.context_window) = Default::default();
        let keys = ["provider", "kind", "base_url", "model", "api_key", "api_key_command", "context_window"];
        self.sources.retain(|key, _| !key.strip_prefix("backend.").is_some_and(|key| keys.contains(&key)));
    }
}
