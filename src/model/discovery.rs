//! Finds a model to talk to: at the address in the settings, or on a local server's usual port.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::join_all;
use reqwest::{Client, Url};
use serde_json::Value;

use super::chat_completions::ChatCompletions;
use super::{Model, http};
use crate::config::{BackendSettings, Config, without_credentials};
use crate::journal::ModelInfo;

/// Ollama, LM Studio, llama-server (its new port and its old one) and vLLM, in order of preference.
pub const USUAL_SERVERS: [&str; 5] = [
    "http://127.0.0.1:11434",
    "http://127.0.0.1:1234",
    "http://127.0.0.1:9931",
    "http://127.0.0.1:8080",
    "http://127.0.0.1:8000",
];

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_LISTING_BYTES: usize = 8 << 20;

const HOW_TO_GET_ONE: &str = "Start Ollama (`ollama pull qwen3-coder`), LM Studio, llama-server or vLLM with a model that can call tools. \
    For a hosted one, set GALLEY_BASE_URL, GALLEY_MODEL and GALLEY_API_KEY. `galley --demo` needs no model.";

/// The error says how to get a model.
pub fn connect(config: &Config, candidates: &[&str]) -> Result<Arc<dyn Model>> {
    let settings = &config.settings.backend;
    let runtime = http::runtime()?;
    let (server, found) = match &settings.base_url {
        Some(address) => {
            let server = Server::at(address, settings.clone())?;
            let is_settled = settings.model.is_some() && settings.context_window.is_some();
            let found = if is_settled { None } else { runtime.block_on(server.look()) };
            let named = settings.model.clone().map(|name| (name, None));
            let found = found.or(named).with_context(|| {
                format!(
                    "{} lists no model. Check that the server is running, or name the model with --model.",
                    without_credentials(address)
                )
            })?;
            (server, found)
        }
        None => {
            // Whatever listens on these ports is not given the user's key.
            let keyless = BackendSettings { api_key: None, ..settings.clone() };
            let servers: Vec<Server> =
                candidates.iter().map(|address| Server::at(address, keyless.clone())).collect::<Result<_>>()?;
            let found = runtime.block_on(join_all(servers.iter().map(Server::look)));
            servers.into_iter().zip(found).find_map(|(server, found)| Some((server, found?))).with_context(|| {
                match &settings.model {
                    Some(name) => format!("No local server has the model {name}. {HOW_TO_GET_ONE}"),
                    None => format!("No model found. {HOW_TO_GET_ONE}"),
                }
            })?
        }
    };
    let (name, window) = found;
    let info = ModelInfo {
        name,
        url: Some(without_credentials(server.base.as_str())),
        context_window: settings.context_window.map(u64::from).or(window),
        ..ModelInfo::default()
    };
    Ok(Arc::new(ChatCompletions {
        endpoint: server.below("chat/completions"),
        client: server.client,
        info,
        settings: server.settings,
    }))
}

struct Server {
    base: Url,
    client: Client,
    settings: BackendSettings,
}

impl Server {
    /// Takes the address with or without `/v1`, and with the endpoint's own path too.
    fn at(address: &str, settings: BackendSettings) -> Result<Self> {
        let mut base = Url::parse(address).context("the model's address is not a URL; mend --backend-url")?;
        let path = base.path().trim_end_matches('/').trim_end_matches("/chat/completions").to_owned();
        base.set_path(if path.is_empty() { "/v1" } else { &path });
        Ok(Self { client: http::client(&base, &settings)?, base, settings })
    }

    fn below(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{path}", self.base.path()));
        url
    }

    async fn get(&self, url: Option<Url>) -> Value {
        let fetch = async {
            let mut request = self.client.get(url?).timeout(PROBE_TIMEOUT);
            if let Some(key) = &self.settings.api_key {
                request = request.bearer_auth(key);
            }
            let response = request.send().await.ok()?.error_for_status().ok()?;
            serde_json::from_slice(&http::read_start(response, MAX_LISTING_BYTES).await).ok()
        };
        fetch.await.unwrap_or_default()
    }

    /// The model to use here and its window, if the server lists one that fits the settings.
    async fn look(&self) -> Option<(String, Option<u64>)> {
        let listing = self.get(Some(self.below("models"))).await;
        let models = listing["data"].as_array()?;
        // Only a local server has these pages, and only it knows the window that is really loaded.
        let page = |path: &str| self.get(self.base.join(path).ok().filter(|url| url.scheme() == "http"));
        let (ollama, lm_studio, llama) = tokio::join!(page("/api/ps"), page("/api/v1/models"), page("/props"));
        let loaded_window = |name: &str| {
            let entry = |page: &'_ Value, key: &str| {
                page["models"]
                    .as_array()
                    .and_then(|models| models.iter().find(|model| model[key] == name).cloned())
                    .unwrap_or_default()
            };
            let in_lm_studio = || entry(&lm_studio, "key")["loaded_instances"][0]["config"]["context_length"].as_u64();
            entry(&ollama, "name")["context_length"]
                .as_u64()
                .or_else(in_lm_studio)
                .or(llama["default_generation_settings"]["n_ctx"].as_u64())
        };
        let mut named = models.iter().filter_map(|model| Some((model["id"].as_str()?, model)));
        let (name, model) = match &self.settings.model {
            Some(wanted) => named.find(|(name, _)| name.strip_suffix(":latest") == Some(wanted) || name == wanted)?,
            None => named
                .filter(|(name, _)| !name.contains("embed"))
                .min_by_key(|(name, _)| loaded_window(name).is_none())?,
        };
        let window = loaded_window(name).or(model["max_model_len"].as_u64()).or(model["context_length"].as_u64());
        Some((self.settings.model.clone().unwrap_or(name.to_owned()), window.filter(|tokens| *tokens > 0)))
    }
}
