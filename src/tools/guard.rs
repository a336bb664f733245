//! What the settings keep from the model: whole files, and secrets in any text.

use std::path::Path;
use std::sync::Arc;

use crate::config::Config;
use crate::policy::{Redactor, is_credential_name};
use crate::stage::is_credential_file;

#[derive(Clone)]
pub struct Guard {
    pub config: Arc<Config>,
    pub redactor: Redactor,
}

impl Guard {
    pub fn new(config: Config) -> Self {
        let variables =
            config.inputs.variables.iter().filter(|(name, _)| is_credential_name(name)).map(|(_, value)| value.clone());
        let stored = crate::model::stored_keys(&config).unwrap_or_default().into_values();
        let keys = variables
            .chain(stored)
            .chain(config.settings.backend.api_key.clone())
            .chain(config.settings.web.search_key.clone());
        Self { redactor: Redactor::new(&config.settings.secrets, keys.collect()), config: Arc::new(config) }
    }

    /// Whether the file tools keep away from a path below `root`, as confined commands have to.
    pub fn hides(&self, root: &Path, path: &Path) -> bool {
        let (folders, full) = (&self.config.inputs.folders, root.join(path));
        let own = [folders.settings_file(), folders.data.clone(), folders.cache.clone()];
        let mut hidden = self.config.settings.sandbox.hidden.iter().map(|hidden| root.join(hidden)).chain(own);
        is_credential_file(path) || hidden.any(|hidden| full.starts_with(hidden))
    }
}
