//! The settings in force, with their sources and the project's trust.

use std::fs;
use std::io;

use anyhow::{Context, Result, ensure};
use toml::Table;

use super::assignment::{Assignment, Entry};
use super::extensions::{self, Extension};
use super::inputs::{DOTENV_FILE, Inputs, PROJECT_FILE};
use super::layers::{self, Loaded};
use super::providers::{Provider, catalog, is_same_name};
use super::sources::{DEFAULT_SOURCE, Sources};
use super::trust::Trust;
use super::{BackendSettings, Settings};

/// A record of what was loaded. A command may change `settings` for its own run: `sources` only says which file,
/// variable or flag last set a key.
#[derive(Clone, Debug)]
pub struct Config {
    pub settings: Settings,
    pub inputs: Inputs,
    pub warnings: Vec<String>,
    /// What is wrong in the settings files. Only `load_despite_errors` gives a `Config` that has any.
    pub errors: Vec<String>,
    pub trust: Trust,
    pub(super) sources: Sources,
    /// The `[providers]` table of the user's file.
    pub(super) own_providers: Table,
}

impl Config {
    /// Later wins: defaults, the user's file, their choices of provider and theme, the project's file, `.env`,
    /// variables, flags.
    pub fn load(inputs: Inputs) -> Result<Self> {
        let config = Self::load_despite_errors(inputs)?;
        ensure!(config.errors.is_empty(), "{}", config.errors.join("\n"));
        Ok(config)
    }

    /// Leaves out each file or value that cannot be used. A restriction may be among them, so this is only for
    /// commands that show the settings or help to fix them.
    pub fn load_despite_errors(inputs: Inputs) -> Result<Self> {
        let Loaded { settings, sources, warnings, errors, trust, own_providers } = layers::load(&inputs)?;
        Ok(Self { settings, inputs, warnings, errors, trust, sources, own_providers })
    }

    /// Whether the model's name is from one of the project's files, and so may not be the user's choice.
    pub fn has_model_from_project(&self) -> bool {
        let mut files =
            self.inputs.compat.project_files.iter().map(|(name, _)| *name).chain([PROJECT_FILE, DOTENV_FILE]);
        self.sources.of("backend.model").is_some_and(|source| files.any(|name| name == source))
    }

    /// Whether a file, a variable or a flag sets `key`.
    pub fn is_set(&self, key: &str) -> bool {
        self.sources.of(key).is_some_and(|source| source != DEFAULT_SOURCE)
    }

    /// Every setting, with the value in force and where it came from.
    pub fn entries(&self) -> Vec<Entry> {
        self.sources.entries(&self.settings)
    }

    /// What the user should hear at the start: misspelt keys, and what is left out for want of trust.
    pub fn notices(&self) -> Vec<String> {
        let mut notices = self.warnings.clone();
        if !self.trust.is_granted() {
            let keys: Vec<&str> = self.trust.requests().iter().map(|(entry, _)| entry.key).collect();
            notices.push(format!("Left out until you trust this project (`galley trust`): {}.", keys.join(", ")));
        }
        notices
    }

    /// The files in each folder called `kind`: the user's, those that a variable names, and then the project's.
    pub fn extensions(&self, kind: &str) -> Vec<Extension> {
        extensions::find(&self.inputs, &self.trust, kind)
    }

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
        let provider = name.map(|name| self.provider(name)).transpose()?;
        let mut config = self.clone();
        if !provider.as_ref().is_some_and(|provider| self.is_using(provider)) {
            config.sources.forget_server(&mut config.settings);
        }
        if let Some(provider) = provider {
            config.choose("backend.provider", &provider.name)?;
        }
        if let Some(model) = model {
            config.choose("backend.model", model)?;
        }
        Ok(config)
    }

    pub fn with_model(&self, model: &str) -> Result<Self> {
        let mut config = self.clone();
        config.choose("backend.model", model)?;
        Ok(config)
    }

    fn choose(&mut self, key: &str, value: &str) -> Result<()> {
        self.sources.assign(&mut self.settings, Assignment::new(key, value.into(), "your choice").as_slice())
    }

    /// Makes this provider and model the ones that later runs start with. With no provider, the settings decide again.
    pub fn remember_choice(&self) -> Result<()> {
        let path = self.inputs.folders.choice_file();
        let cannot_write = || format!("cannot write {}; check its permissions", path.display());
        let BackendSettings { provider: Some(provider), model, .. } = &self.settings.backend else {
            return match fs::remove_file(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                removed => removed.with_context(cannot_write),
            };
        };
        let mut backend = Table::new();
        backend.insert("provider".to_owned(), provider.as_str().into());
        if let Some(model) = model {
            backend.insert("model".to_owned(), model.as_str().into());
        }
        let text = format!("# Written by `galley provider`. `galley provider auto` removes it.\n[backend]\n{backend}");
        fs::create_dir_all(&self.inputs.folders.config).and_then(|()| fs::write(&path, text)).with_context(cannot_write)
    }
}
