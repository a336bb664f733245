//! The providers and models that there are to choose from, as the commands and the pickers list them.

use anyhow::{Result, bail};
use serde::Serialize;

use super::discovery::{Search, none_found, survey};
use super::keys::key_source;
use super::listing::Listed;
use crate::config::{Config, Protocol, without_credentials};

#[derive(Serialize)]
pub struct ProviderRow {
    pub name: String,
    pub label: String,
    pub kind: Protocol,
    pub base_url: String,
    pub local: bool,
    /// Where its key comes from, if it has one.
    pub key: Option<String>,
    pub needs_key: bool,
    pub chosen: bool,
}

impl ProviderRow {
    /// `chosen · key from OPENAI_API_KEY`
    pub fn facts(&self) -> String {
        let facts = [
            self.chosen.then(|| "chosen".to_owned()),
            self.local.then(|| "local".to_owned()),
            self.key.as_ref().map(|source| format!("key from {source}")),
            self.needs_key.then(|| "needs a key".to_owned()),
        ];
        facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
}

/// Contacts none of them.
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
    pub model: Listed,
}

/// Those of the chosen server, or else of every local one. The error says why there is none.
pub fn models(config: &Config, search: &Search) -> Result<Vec<ModelRow>> {
    let mut any_model = config.clone();
    any_model.settings.backend.model = None;
    let servers = survey(&any_model, search)?;
    let mut rows = Vec::new();
    for server in &servers {
        let provider = server.provider.as_ref().map(|known| known.name.clone());
        let base_url = server.address();
        let row =
            |model: &Listed| ModelRow { provider: provider.clone(), base_url: base_url.clone(), model: model.clone() };
        rows.extend(server.models.iter().flatten().map(row));
    }
    match servers.first() {
        _ if !rows.is_empty() => Ok(rows),
        Some(server) if server.is_chosen => match &server.models {
            Ok(_) => bail!("{} lists no model. Load one there, or name one with --model.", server.address()),
            Err(cause) => bail!("{cause}"),
        },
        _ => bail!("{}", none_found(&any_model, &servers)),
    }
}
