//! What one set of settings keeps from the model: whole files, and secrets in any text.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::config::Config;
use crate::journal::Scrubber;
use crate::policy::{Hidden, Redactor, can_be_redacted, is_credential_variable, looks_random, secrets_in_variable};
use crate::repo::Project;
use crate::repo::credentials::Secrets;

#[derive(Clone)]
pub struct SecretFilter {
    config: Arc<Config>,
    user_redactor: Redactor,
    hidden: Arc<Hidden>,
    /// The last result of `redactor_for`, and the secrets that it was made from.
    project_redactor: Arc<Mutex<Option<(Secrets, Redactor)>>>,
}

impl SecretFilter {
    pub fn new(config: Config) -> Self {
        Self {
            user_redactor: user_redactor(&config),
            hidden: hidden_paths(&config),
            project_redactor: Arc::default(),
            config: Arc::new(config),
        }
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Knows the user's keys and variables, but not the project's credential files.
    pub fn user_redactor(&self) -> &Redactor {
        &self.user_redactor
    }

    /// Also knows the secrets in the project's credential files. A guessable value that the source contains is
    /// left alone, since it is a common word there.
    pub fn redactor_for(&self, project: &Project) -> Redactor {
        let secrets = project.credentials.secrets(project);
        let mut cached = self.project_redactor.lock();
        if let Some((known, redactor)) = &*cached
            && Arc::ptr_eq(known, &secrets)
        {
            return redactor.clone();
        }
        let in_variables = secrets_in_variables(&self.config).into_iter().map(String::into_bytes);
        let (random, guessable): (BTreeSet<_>, BTreeSet<_>) =
            in_variables.filter(|value| can_be_redacted(value)).partition(|value| looks_random(value));
        let guessable = project.credentials.without_source(project, guessable);
        let mut values = api_keys(&self.config);
        let found = secrets.iter().chain(&random).chain(&guessable);
        values.extend(found.map(|value| String::from_utf8_lossy(value).into_owned()));
        let redactor = Redactor::new(&self.config.settings.secrets, values);
        crate::log::set_redactor(&redactor);
        *cached = Some((secrets, redactor.clone()));
        redactor
    }

    /// Keeps the same things, and ignored files too, out of what is committed or passed on.
    pub fn scrubber(&self, project: &Project) -> Scrubber {
        let is_private = {
            let filter = self.clone();
            let project = project.clone();
            move |path: &Path| filter.is_private(&project, path)
        };
        let current_redactor = {
            let filter = self.clone();
            let project = project.clone();
            move || filter.redactor_for(&project)
        };
        Scrubber::new(project, self.user_redactor.clone(), is_private).following(current_redactor)
    }

    /// Resolves the links and wildcards of `sandbox.hidden` again, as each command does.
    pub(super) fn refresh_hidden_paths(&mut self) {
        self.hidden = hidden_paths(&self.config);
    }

    /// Whether no tool may read or write this absolute path.
    pub fn is_hidden(&self, path: &Path) -> bool {
        let folders = &self.config.inputs.folders;
        let galleys_own = [&folders.settings_file(), &folders.data, &folders.cache];
        self.hidden.covers(path) || galleys_own.iter().any(|own| path.starts_with(own))
    }

    /// Whether the real bytes at a path in the project are kept from the model.
    pub fn is_private(&self, project: &Project, path: &Path) -> bool {
        self.is_hidden(&project.root.join(path)) || project.credentials.is_private(project, path)
    }
}

/// Knows the user's keys and variables. It reads nothing of the project.
pub fn user_redactor(config: &Config) -> Redactor {
    let values = api_keys(config).into_iter().chain(secrets_in_variables(config)).collect();
    Redactor::new(&config.settings.secrets, values)
}

fn hidden_paths(config: &Config) -> Arc<Hidden> {
    let inputs = &config.inputs;
    Arc::new(Hidden::new(&config.settings.sandbox.hidden, &inputs.project_root, inputs.folders.home.as_deref()))
}

/// The keys that Galley itself uses.
fn api_keys(config: &Config) -> Vec<String> {
    let mut keys = Vec::new();
    match crate::model::stored_keys(config) {
        Ok(stored) => keys.extend(stored.into_values()),
        // The error may quote the file, so it is not logged.
        Err(_) => tracing::warn!("cannot read the stored API keys, so they are not redacted by value"),
    }
    keys.extend(config.settings.backend.api_key.clone());
    keys.extend(config.settings.web.search_key.clone());
    keys
}

fn secrets_in_variables(config: &Config) -> Vec<String> {
    let variables = config.inputs.variables.iter();
    let credentials = variables.filter(|(name, value)| is_credential_variable(name.as_ref(), value.as_ref()));
    credentials.flat_map(|(name, value)| secrets_in_variable(name, value)).collect()
}
