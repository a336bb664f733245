//! Choosing, in mid-conversation, which model to talk to, and what it has cost.

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;

use super::{Job, NotNow, Session, Shared};
use crate::config::Config;
use crate::model;
use crate::protocol::{Choice, Level, Models, Transient};

impl Session {
    pub(super) fn choose_model(&mut self, request: Models) -> Result<(), NotNow> {
        self.start_in_turn(Job::Models, move |shared, cancel| match request {
            Models::ListProviders => shared.offer_providers("Provider", "/provider", |_| true),
            Models::UseProvider { name, model } => shared.use_provider(name.as_deref(), model.as_deref(), cancel),
            Models::List => shared.offer_models(cancel),
            Models::Use { provider: None, model } => {
                shared.switch(shared.workspace.config.get().with_model(&model)?, cancel)
            }
            Models::Use { provider, model } => {
                shared.switch(shared.workspace.config.get().with_provider(provider.as_deref(), Some(&model))?, cancel)
            }
            Models::Login { provider: None, .. } => shared.offer_providers("Log in to", "/login", |row| !row.local),
            Models::Login { provider: Some(name), key: None, switches } => shared.ask_for_key(&name, switches),
            Models::Login { provider: Some(name), key: Some(key), switches } => {
                shared.login(&name, &key, switches, cancel)
            }
            Models::Logout(None) => {
                shared.offer_providers("Log out of", "/logout", |row| row.key == Some(crate::model::KeySource::Login))
            }
            Models::Logout(Some(name)) => shared.logout(&name, cancel),
        })
    }
}

impl Shared {
    fn offer_providers(&self, title: &str, command: &str, wanted: fn(&model::ProviderRow) -> bool) -> Result<()> {
        let rows = model::providers(&self.workspace.config.get())?.into_iter().filter(wanted);
        let choice = |row: model::ProviderRow| Choice {
            command: format!("{command} {}", row.name),
            detail: row.facts(),
            label: row.label,
        };
        let mut choices: Vec<Choice> = rows.map(choice).collect();
        if command == "/provider" {
            let label = "Automatic".to_owned();
            let detail = "whichever local server is running".to_owned();
            choices.insert(0, Choice { label, detail, command: "/provider auto".to_owned() });
        } else if choices.is_empty() {
            bail!(NotNow("No key is stored."));
        }
        self.workspace.recorder.emit(Transient::Choices { title: title.to_owned(), choices });
        Ok(())
    }

    fn offer_models(&self, cancel: &CancellationToken) -> Result<()> {
        let config = self.workspace.config.get();
        let choice = |row: model::ModelRow| {
            // Naming a provider would drop an address that the user has set.
            let provider = row.provider.filter(|_| !config.settings.backend.is_chosen());
            let words = |text: &str| provider.iter().map(String::as_str).chain([text]).collect::<Vec<_>>().join(" ");
            Choice {
                command: format!("/model {}", words(&row.model.name)),
                detail: words(&row.model.facts()),
                label: row.model.name,
            }
        };
        let choices = model::models(&config, &self.search, cancel)?.into_iter().map(choice).collect();
        self.workspace.recorder.emit(Transient::Choices { title: "Model".to_owned(), choices });
        Ok(())
    }

    fn use_provider(&self, name: Option<&str>, model: Option<&str>, cancel: &CancellationToken) -> Result<()> {
        let config = self.workspace.config.get().with_provider(name, model)?;
        if let Some(row) = model::providers(&config)?.iter().find(|row| row.chosen && row.needs_key) {
            return self.ask_for_key(&row.name, true);
        }
        if name.is_none() {
            config.remember_choice()?;
        }
        self.switch(config.clone(), cancel)?;
        config.remember_choice()
    }

    fn ask_for_key(&self, name: &str, switches: bool) -> Result<()> {
        let provider = self.workspace.config.get().provider(name)?;
        let command = format!("/login {}{}", if switches { "--use " } else { "" }, provider.name);
        self.workspace.recorder.emit(Transient::AskSecret { title: format!("Key for {}", provider.label), command });
        Ok(())
    }

    fn login(&self, name: &str, key: &str, switches: bool, cancel: &CancellationToken) -> Result<()> {
        let config = self.workspace.config.get();
        let provider = config.provider(name)?;
        model::store_key(&config, &provider, Some(key))?;
        // The new key is redacted from here on.
        self.workspace.set_config(Config::clone(&config));
        self.workspace.recorder.notice(Level::Info, format!("Stored the key for {}.", provider.label));
        if switches || !config.settings.backend.is_chosen() || config.is_using(&provider) {
            self.use_provider(Some(name), None, cancel)?;
        }
        Ok(())
    }

    fn logout(&self, name: &str, cancel: &CancellationToken) -> Result<()> {
        let config = self.workspace.config.get();
        let provider = config.provider(name)?;
        if !model::store_key(&config, &provider, None)? {
            bail!(NotNow("No key is stored for that provider."));
        }
        self.workspace.recorder.notice(Level::Info, format!("Dropped the key for {}.", provider.label));
        if config.is_using(&provider) {
            *self.model.lock() = None;
            // Chat shows the advice if there is no model now.
            let _ = self.model(cancel);
        }
        Ok(())
    }

    /// If the new model cannot be had, the old one stays. A turn that is running ends on the old one.
    fn switch(&self, config: Config, cancel: &CancellationToken) -> Result<()> {
        let model = model::connect(&config, &self.search, cancel)?;
        let info = model.info();
        *self.model.lock() = Some(model);
        self.workspace.set_config(config);
        self.model(cancel)?;
        let when = if self.workspace.recorder.read(|state| state.turn_running) { "After this turn" } else { "Now" };
        let text = format!("{when} talking to {} at {}.", info.name, info.url.unwrap_or_default());
        self.workspace.recorder.notice(Level::Info, text);
        Ok(())
    }
}
