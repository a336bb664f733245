//! Finds a model to talk to: where the settings say, or on a local server's usual port.

use std::cmp::Reverse;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::join_all;
use reqwest::Url;

use super::http;
use super::keys::{key_for, key_source};
use super::listing::{Listed, is_cloud_name};
use super::remote::Remote;
use super::server::{Server, how_to_give_a_key};
use crate::config::{Config, Provider};
use crate::protocol::ModelInfo;

/// Where to look when the settings name no server.
#[derive(Clone, Debug)]
pub enum Search {
    /// At the address of each local provider in the catalog.
    UsualPorts,
    #[cfg(test)]
    At(Vec<String>),
}

const HOW_TO_GET_ONE: &str = "Start Ollama (`ollama pull qwen3-coder`), LM Studio, llama-server or vLLM. \
    For a hosted model, use `galley login`, or /login in Chat. `galley --demo` needs no model.";

/// The servers that the settings point at, or else every local one, each with what it lists.
pub fn survey(config: &Config, search: &Search) -> Result<Vec<Server>> {
    let backend = &config.settings.backend;
    let known = config.providers()?;
    let named = backend.provider.as_deref().map(|name| config.provider(name)).transpose()?;
    let at_its_urls =
        |provider: &Provider| provider.urls().map(|url| (url.clone(), Some(provider.clone()))).collect::<Vec<_>>();
    let places = match (&backend.base_url, &named, search) {
        (Some(address), _, _) => vec![(address.clone(), named.clone().or_else(|| hosted_at(address, &known)))],
        (None, Some(provider), _) => at_its_urls(provider),
        (None, None, Search::UsualPorts) => {
            known.iter().filter(|provider| provider.local).flat_map(at_its_urls).collect()
        }
        #[cfg(test)]
        (None, None, Search::At(addresses)) => addresses.iter().map(|address| (address.clone(), None)).collect(),
    };
    let mut servers = Vec::new();
    for (address, provider) in places {
        let key = key_for(config, provider.as_ref(), backend.is_chosen())?;
        if let Some(provider) = provider.as_ref().filter(|provider| !provider.local && provider.api_key_env.is_some()) {
            // An address that the user gave may be a gateway that adds the key itself.
            ensure!(
                key.is_some() || backend.base_url.is_some(),
                "{} has no key. {}",
                provider.label,
                how_to_give_a_key(provider)
            );
        }
        servers.push(Server::new(&address, provider, key, backend)?);
    }
    let looks = servers.into_iter().map(|server| server.look(backend.model.as_deref(), &known));
    Ok(http::runtime()?.block_on(join_all(looks)))
}

fn hosted_at(address: &str, known: &[Provider]) -> Option<Provider> {
    let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
    known.iter().find(|provider| !provider.local && origin(&provider.base_url) == origin(address)).cloned()
}

/// The error says how to get a model.
pub(super) fn connect(config: &Config, search: &Search) -> Result<Remote> {
    let backend = &config.settings.backend;
    let mut servers = survey(config, search)?;
    let found =
        servers.iter().enumerate().find_map(|(at, server)| Some((at, choose(server, backend.model.as_deref())?)));
    let relayed = servers.iter().flat_map(|server| server.models.iter().flatten()).find(|model| model.remote);
    let (at, model) = match found {
        Some(found) => found,
        None if backend.model.is_none() && relayed.is_some() => {
            let name = relayed.map_or("", |model| &model.name);
            bail!("No local model found. {}", how_to_choose_remote(name))
        }
        None if !backend.is_chosen() => bail!("{}", none_found(config, &servers)),
        // Many servers list nothing, or not all that they serve.
        None => {
            let at = servers.iter().position(|server| server.models.is_ok()).unwrap_or_default();
            let server = servers.get(at).context("no server is set")?;
            let name = backend.model.clone().or(server.provider.as_ref().and_then(|provider| provider.model.clone()));
            let cause = server.models.as_ref().err().cloned().unwrap_or_default();
            let name = name.with_context(|| {
                format!("{} lists no model; name one with --model. {cause}", server.address()).trim_end().to_owned()
            })?;
            (at, Listed { name, ..Listed::default() })
        }
    };
    let server = servers.swap_remove(at);
    let is_remote = model.remote || (!server.is_hosted() && is_cloud_name(&model.name));
    ensure!(
        !(is_remote && config.has_model_from_project()),
        "The project names a model that is not local. {}",
        how_to_choose_remote(&model.name)
    );
    let set = backend.context_window.map(u64::from);
    // Only Ollama can be told its window. Another server's loaded one is all that there is.
    let is_fixed = model.loaded && server.protocol != crate::config::Protocol::Ollama;
    let info = ModelInfo {
        name: backend.model.clone().unwrap_or(model.name),
        url: Some(server.address()),
        context_window: if is_fixed {
            set.into_iter().chain(model.context_window).min()
        } else {
            set.or(model.context_window)
        },
        provider: server.provider.as_ref().map(|provider| provider.name.clone()),
        tools: model.tools,
        images: model.images,
        parameters: model.parameters,
    };
    Ok(Remote::new(server, info, backend.clone()))
}

fn how_to_choose_remote(name: &str) -> String {
    format!("{name} runs in the cloud; to send your code there, pass `--model {name}` or type /model {name}.")
}

fn choose(server: &Server, wanted: Option<&str>) -> Option<Listed> {
    let models = server.models.as_ref().ok()?;
    let provider = server.provider.as_ref();
    if let Some(wanted) = wanted.or(provider.and_then(|provider| provider.model.as_deref())) {
        // llama-server has one model, and serves it under any name.
        let only = models
            .first()
            .filter(|_| models.len() == 1 && provider.is_some_and(|provider| provider.name == "llama-server"));
        return models.iter().find(|model| model.answers_to(wanted)).or(only.filter(|_| server.is_chosen)).cloned();
    }
    let preferred = provider.map_or(&[][..], |provider| &provider.prefer);
    let rank = |model: &&Listed| {
        let preference = preferred.iter().position(|word| model.name.contains(word)).unwrap_or(preferred.len());
        let is_special =
            ["audio", "image", "realtime", "tts", "nano", "search"].iter().any(|word| model.name.contains(word));
        (
            model.tools == Some(false),
            !model.loaded,
            is_special,
            preference,
            Reverse(if server.is_hosted() { model.created } else { 0 }),
        )
    };
    models.iter().filter(|model| !model.remote).min_by_key(rank).cloned()
}

pub(super) fn none_found(config: &Config, servers: &[Server]) -> String {
    let problem = match (&config.settings.backend.model, servers.iter().find(|server| server.models.is_ok())) {
        (Some(name), Some(_)) => format!("No local server has the model {name}; `galley models` lists theirs."),
        (None, Some(server)) => {
            format!("No model found: {} is running at {}, but has none.", server.label(), server.address())
        }
        (_, None) => "No model found.".to_owned(),
    };
    // Code goes to a hosted service only once the user has chosen it.
    let providers = config.providers().unwrap_or_default();
    let ready =
        providers.iter().filter(|provider| !provider.local).find(|provider| key_source(config, provider).is_some());
    let ready = ready.map(|Provider { name, label, .. }| {
        format!(" You have a key for {label}: `galley provider {name}` or /provider uses it.")
    });
    format!("{problem}{} {HOW_TO_GET_ONE}", ready.unwrap_or_default())
}
