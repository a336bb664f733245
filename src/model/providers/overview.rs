//! The providers and models that there are to choose from, as the commands and the pickers list them.

use anyhow::{Result, bail};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::discovery::{Search, none_found, survey};
use super::keys::{KeySource, key_source};
use super::listing::{ListedModel, Listing};
use crate::config::{Config, Protocol, without_credentials};
use crate::error::{ErrorCode, Failure};
use crate::protocol::{ModelSummary, ProviderSummary};

#[derive(Serialize)]
pub struct ProviderRow {
    pub name: String,
    pub label: String,
    pub kind: Protocol,
    pub base_url: String,
    pub local: bool,
    /// Where its key comes from, if it has one.
    pub key: Option<KeySource>,
    pub needs_key: bool,
    pub chosen: bool,
}

impl ProviderRow {
    pub fn summary(&self) -> ProviderSummary {
        ProviderSummary {
            label: self.label.clone(),
            is_chosen: self.chosen,
            is_local: self.local,
            key_source: self.key.as_ref().map(KeySource::to_string),
            needs_key: self.needs_key,
        }
    }
}

/// Every provider of the catalog. It contacts none of them.
pub fn providers(config: &Config) -> Result<Vec<ProviderRow>> {
    let chosen = config.settings.backend.provider.as_deref().and_then(|name| config.provider(name).ok());
    let rows = config.providers()?.into_iter().map(|provider| {
        let key = key_source(config, &provider);
        let chosen = chosen.as_ref().is_some_and(|chosen| chosen.name == provider.name);
        let has_key = key.is_some() || (chosen && config.settings.backend.has_key());
        ProviderRow {
            needs_key: !has_key && !provider.local && provider.api_key_env.is_some(),
            kind: provider.kind.unwrap_or(Protocol::ChatCompletions),
            base_url: without_credentials(&provider.base_url),
            name: provider.name,
            label: provider.label,
            local: provider.local,
            key,
            chosen,
        }
    });
    Ok(rows.collect())
}

#[derive(Serialize)]
pub struct ModelRow {
    pub provider: Option<String>,
    pub base_url: String,
    #[serde(flatten)]
    pub model: ListedModel,
}

impl ModelRow {
    pub fn summary(&self) -> ModelSummary {
        ModelSummary {
            name: self.model.name.clone(),
            provider: self.provider.clone(),
            context_window: self.model.context_window,
            is_loaded: self.model.loaded,
            is_remote: self.model.remote,
            takes_tools: self.model.tools,
            takes_images: self.model.images,
        }
    }
}

/// The models of the chosen server, or else of every local one. The error says why there is none.
pub fn models(config: &Config, search: &Search, cancel: &CancellationToken) -> Result<Vec<ModelRow>> {
    let mut any_model = config.clone();
    any_model.settings.backend.model = None;
    let listings = survey(&any_model, search, cancel)?;
    let mut rows = Vec::new();
    for Listing { server, models } in &listings {
        for model in models.iter().flatten() {
            let provider = server.provider().map(|provider| provider.name.clone());
            rows.push(ModelRow { provider, base_url: server.address(), model: model.clone() });
        }
    }
    if !rows.is_empty() {
        return Ok(rows);
    }
    let problem = match listings.first() {
        Some(Listing { server, models }) if config.settings.backend.is_chosen() => match models {
            Ok(_) => format!("{} lists no model. Load one there, or name one with --model.", server.address()),
            Err(cause) => cause.clone(),
        },
        _ => none_found(&any_model, &listings),
    };
    bail!(Failure::new(ErrorCode::NoModel, problem))
}
