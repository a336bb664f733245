//! What is kept from the model: whole files, and secrets in any text.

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
pub struct Guard {
    pub config: Arc<Config>,
    /// Knows the user's keys and variables, but not the project's credential files.
    pub redactor: Redactor,
    hidden: Arc<Hidden>,
    /// The last redactor that was made for the project, and the secrets that it was made from.
    for_project: Arc<Mutex<Option<(Secrets, Redactor)>>>,
}

impl Guard {
    pub fn new(config: Config) -> Self {
        let values = own_keys(&config).into_iter().chain(secrets_in_variables(&config)).collect();
        Self {
            redactor: Redactor::new(&config.settings.secrets, values),
            hidden: hidden_by(&config),
            for_project: Arc::default(),
            config: Arc::new(config),
        }
    }

    /// Keeps the same things, and ignored files too, out of what is committed or passed on.
    pub fn scrubber(&self, project: &Project) -> Scrubber {
        let for_paths = Arc::new((self.clone(), project.clone()));
        let for_text = for_paths.clone();
        Scrubber::new(project, self.redactor.clone(), move |path| for_paths.0.hides(&for_paths.1, path))
            .following(move || for_text.0.redactor_for(&for_text.1))
    }

    /// Also knows the secrets of the project's credential files, and spares the words of its source.
    pub fn redactor_for(&self, project: &Project) -> Redactor {
        let secrets = project.credentials.secrets(project);
        let mut cached = self.for_project.lock();
        if let Some((known, redactor)) = &*cached
            && Arc::ptr_eq(known, &secrets)
        {
            return redactor.clone();
        }
        let in_variables = secrets_in_variables(&self.config).into_iter().map(String::into_bytes);
        let (random, guessable): (BTreeSet<_>, BTreeSet<_>) =
            in_variables.filter(|value| can_be_redacted(value)).partition(|value| looks_random(value));
        let guessable = project.credentials.without_source(project, guessable);
        let mut values = own_keys(&self.config);
        let found = secrets.iter().chain(&random).chain(&guessable);
        values.extend(found.map(|value| String::from_utf8_lossy(value).into_owned()));
        let redactor = Redactor::new(&self.config.settings.secrets, values);
        *cached = Some((secrets, redactor.clone()));
        redactor
    }

    /// Follows the links and wildcards of `sandbox.hidden` again, as each command does.
    pub fn refresh(&mut self) {
        self.hidden = hidden_by(&self.config);
    }

    /// Whether no tool may read or write an absolute path.
    pub fn closes(&self, path: &Path) -> bool {
        let folders = &self.config.inputs.folders;
        let own = [&folders.settings_file(), &folders.data, &folders.cache];
        self.hidden.covers(path) || own.iter().any(|own| path.starts_with(own))
    }

    /// Whether the real bytes at a path in the project are kept from the model.
    pub fn hides(&self, project: &Project, path: &Path) -> bool {
        self.closes(&project.root.join(path)) || project.credentials.is_private(project, path)
    }
}

fn hidden_by(config: &Config) -> Arc<Hidden> {
    let inputs = &config.inputs;
    Arc::new(Hidden::new(&config.settings.sandbox.hidden, &inputs.project_root, inputs.folders.home.as_deref()))
}

fn own_keys(config: &Config) -> Vec<String> {
    let stored = crate::model::stored_keys(config).unwrap_or_default().into_values();
    stored.chain(config.settings.backend.api_key.clone()).chain(config.settings.web.search_key.clone()).collect()
}

fn secrets_in_variables(config: &Config) -> Vec<String> {
    let variables = config.inputs.variables.iter();
    let credentials = variables.filter(|(name, value)| is_credential_variable(name.as_ref(), value.as_ref()));
    credentials.flat_map(|(name, value)| secrets_in_variable(name, value)).collect()
}
