//! Finds a model to talk to: where the settings say, or on a local server's usual port.

use std::cmp::Reverse;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::keys::{key_for, key_source};
use super::listing::{self, ListedModel, Listing, is_cloud_name};
use super::server::{Server, how_to_give_a_key};
use crate::config::{Config, Protocol, Provider};
use crate::error::Failure;
use crate::http;
use crate::process::Terminal;
use crate::protocol::ModelInfo;

const HOW_TO_GET_ONE: &str = "Start Ollama (`ollama pull qwen3-coder`), LM Studio, llama-server or vLLM. \
    For a hosted model, use `galley login`, or /login in Chat. `galley --demo` needs no model.";

/// Words in the name of a model that is a poor choice for coding.
const SPECIAL_PURPOSES: [&str; 6] = ["audio", "image", "realtime", "tts", "nano", "search"];

/// How to look for a model.
#[derive(Clone, Debug)]
pub struct Search {
    /// Where to look if the settings name no server. `None` is at each local provider of the catalog.
    addresses: Option<Vec<String>>,
    /// The terminal that a key command gets.
    terminal: Terminal,
}

impl Search {
    /// A key command may prompt on the terminal, as a password manager does.
    pub fn for_command_line() -> Self {
        Self { addresses: None, terminal: Terminal::Prompts }
    }

    /// A key command gets no terminal, since its prompt would overwrite the screen.
    pub fn for_screen() -> Self {
        Self { addresses: None, terminal: Terminal::None }
    }

    #[cfg(test)]
    pub fn at(addresses: Vec<String>) -> Self {
        Self { addresses: Some(addresses), terminal: Terminal::None }
    }
}

/// Lists the models of the server that the settings name, or else of every local one.
pub fn survey(config: &Config, search: &Search, cancel: &CancellationToken) -> Result<Vec<Listing>> {
    let backend = &config.settings.backend;
    let catalog = config.providers()?;
    let mut servers = Vec::new();
    for (address, provider) in addresses(config, search, &catalog)? {
        let key = key_for(config, provider.as_ref(), search.terminal, cancel)?;
        if let Some(provider) = &provider
            && !provider.local
            && provider.api_key_env.is_some()
            && key.is_none()
            // An address that the user gave may be a gateway that adds the key itself.
            && backend.base_url.is_none()
        {
            bail!("{} has no key. {}", provider.label, how_to_give_a_key(provider));
        }
        servers.push(Server::new(&address, provider, key, backend)?);
    }
    let listings = servers.into_iter().map(|server| listing::list(server, backend.model.as_deref(), &catalog));
    let listings = http::runtime()?.block_on(cancel.run_until_cancelled(join_all(listings)));
    Ok(listings.ok_or_else(Failure::cancelled)?)
}

/// Each address to try, with its provider if that is known.
fn addresses(config: &Config, search: &Search, catalog: &[Provider]) -> Result<Vec<(String, Option<Provider>)>> {
    let backend = &config.settings.backend;
    let named = backend.provider.as_deref().map(|name| config.provider(name)).transpose()?;
    let urls_of =
        |provider: &Provider| -> Vec<_> { provider.urls().map(|url| (url.clone(), Some(provider.clone()))).collect() };
    Ok(match (&backend.base_url, named, &search.addresses) {
        (Some(address), named, _) => vec![(address.clone(), named.or_else(|| hosted_at(address, catalog)))],
        (None, Some(provider), _) => urls_of(&provider),
        (None, None, Some(addresses)) => addresses.iter().map(|address| (address.clone(), None)).collect(),
        (None, None, None) => catalog.iter().filter(|provider| provider.local).flat_map(urls_of).collect(),
    })
}

fn hosted_at(address: &str, catalog: &[Provider]) -> Option<Provider> {
    let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
    catalog.iter().find(|provider| !provider.local && origin(&provider.base_url) == origin(address)).cloned()
}

/// The model to use, and its server. The error says how to get a model.
pub fn find_model(config: &Config, search: &Search, cancel: &CancellationToken) -> Result<(Server, ModelInfo)> {
    let backend = &config.settings.backend;
    let mut listings = survey(config, search, cancel)?;
    let listed = listings.iter().enumerate().find_map(|(index, listing)| Some((index, choose(config, listing)?)));
    let (index, model) = match listed {
        Some(listed) => listed,
        None => unlisted_model(config, &listings)?,
    };
    let server = listings.swap_remove(index).server;
    let is_remote = model.remote || (!server.is_hosted() && is_cloud_name(&model.name));
    ensure!(
        !(is_remote && config.has_model_from_project()),
        "The project names a model that is not local. {}",
        how_to_choose_remote(&model.name)
    );
    let set_window = backend.context_window.map(u64::from);
    // Only Ollama can be told its window. With any other server, a setting can only make the loaded one smaller.
    let context_window = if model.loaded && server.protocol() != Protocol::Ollama {
        set_window.into_iter().chain(model.context_window).min()
    } else {
        set_window.or(model.context_window)
    };
    let info = ModelInfo {
        name: backend.model.clone().unwrap_or(model.name),
        url: Some(server.address()),
        context_window,
        provider: server.provider().map(|provider| provider.name.clone()),
        tools: model.tools,
        images: model.images,
        parameters: model.parameters,
    };
    Ok((server, info))
}

/// Many servers list nothing, or not all that they serve, so a model that the user named is tried all the same.
/// Returns it with the index of its server.
fn unlisted_model(config: &Config, listings: &[Listing]) -> Result<(usize, ListedModel)> {
    let backend = &config.settings.backend;
    let mut listed = listings.iter().flat_map(|listing| listing.models.iter().flatten());
    if backend.model.is_none()
        && let Some(relayed) = listed.find(|model| model.remote)
    {
        bail!("No local model found. {}", how_to_choose_remote(&relayed.name));
    }
    ensure!(backend.is_chosen(), "{}", none_found(config, listings));
    let index = listings.iter().position(|listing| listing.models.is_ok()).unwrap_or_default();
    let Listing { server, models } = listings.get(index).context("no server is set")?;
    let Some(name) = backend.model.clone().or_else(|| server.provider()?.model.clone()) else {
        let cause = models.as_ref().err().map(|cause| format!(" {cause}")).unwrap_or_default();
        bail!("{} lists no model; name one with --model.{cause}", server.address());
    };
    Ok((index, ListedModel { name, ..ListedModel::default() }))
}

fn how_to_choose_remote(name: &str) -> String {
    format!("{name} runs in the cloud; to send your code there, pass `--model {name}` or type /model {name}.")
}

/// The listed model that the settings name, or else the best one.
fn choose(config: &Config, listing: &Listing) -> Option<ListedModel> {
    let backend = &config.settings.backend;
    let models = listing.models.as_ref().ok()?;
    let provider = listing.server.provider();
    if let Some(wanted) = backend.model.as_deref().or_else(|| provider?.model.as_deref()) {
        // llama-server has one model, and serves it under any name.
        let takes_any_name = backend.is_chosen()
            && models.len() == 1
            && provider.is_some_and(|provider| provider.name == "llama-server");
        return models.iter().find(|model| takes_any_name || model.answers_to(wanted)).cloned();
    }
    let preferred = provider.map_or(&[][..], |provider| &provider.prefer);
    let rank = |model: &&ListedModel| {
        let lacks_tools = model.tools == Some(false);
        let is_special = SPECIAL_PURPOSES.iter().any(|word| model.name.contains(word));
        let preference = preferred.iter().position(|word| model.name.contains(word)).unwrap_or(preferred.len());
        let newest_first = Reverse(if listing.server.is_hosted() { model.created } else { 0 });
        (lacks_tools, !model.loaded, is_special, preference, newest_first)
    };
    models.iter().filter(|model| !model.remote).min_by_key(rank).cloned()
}

/// Says that no local server has a model, and how to get one.
pub(super) fn none_found(config: &Config, listings: &[Listing]) -> String {
    let running = listings.iter().find(|listing| listing.models.is_ok()).map(|listing| &listing.server);
    let problem = match (&config.settings.backend.model, running) {
        (Some(name), Some(_)) => format!("No local server has the model {name}; `galley models` lists theirs."),
        (None, Some(server)) => {
            format!("No model found: {} is running at {}, but has none.", server.label(), server.address())
        }
        (_, None) => "No model found.".to_owned(),
    };
    // A hosted service with a key is only suggested. Code goes there once the user has chosen it.
    let providers = config.providers().unwrap_or_default();
    match providers.iter().find(|provider| !provider.local && key_source(config, provider).is_some()) {
        Some(Provider { name, label, .. }) => format!(
            "{problem} You have a key for {label}: `galley provider {name}` or /provider uses it. {HOW_TO_GET_ONE}"
        ),
        None => format!("{problem} {HOW_TO_GET_ONE}"),
    }
}
