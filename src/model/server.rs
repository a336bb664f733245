//! One model server: its address, protocol and key.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, Url};
use serde_json::Value;

use super::listing::Listed;
use super::{ModelError, anthropic, http};
use crate::config::{BackendSettings, Protocol, Provider, Quirk, spelling, without_credentials};

const LOCAL_PATIENCE: Duration = Duration::from_secs(2);
const HOSTED_PATIENCE: Duration = Duration::from_secs(10);
const MAX_PAGE_BYTES: usize = 16 << 20;

/// The endpoints that people paste along with an address, and the protocol that each implies.
const ENDPOINTS: [(&str, Protocol); 4] = [
    ("/chat/completions", Protocol::ChatCompletions),
    ("/api/chat", Protocol::Ollama),
    ("/messages", Protocol::Anthropic),
    ("/responses", Protocol::Responses),
];

pub struct Server {
    pub provider: Option<Provider>,
    pub protocol: Protocol,
    /// What it lists, or why it lists nothing.
    pub models: Result<Vec<Listed>, String>,
    /// The protocol is only a guess until the server has been looked at.
    pub(super) may_be_ollama: bool,
    /// The user named it; it was not merely found.
    pub(super) is_chosen: bool,
    /// Names the service in the opaque data that only it is sent.
    pub(super) origin: String,
    base: Url,
    client: Client,
    headers: HeaderMap,
    key: Option<String>,
}

impl Server {
    /// Takes the address with or without `/v1`, and with the endpoint's own path too.
    pub(super) fn new(
        address: &str,
        provider: Option<Provider>,
        key: Option<String>,
        settings: &BackendSettings,
    ) -> Result<Self> {
        let mut base = Url::parse(address).context("the model's address is not a URL; mend --backend-url")?;
        let path = base.path().trim_end_matches('/').to_owned();
        let endpoint =
            ENDPOINTS.into_iter().find_map(|(ending, protocol)| Some((path.strip_suffix(ending)?, protocol)));
        let known = settings
            .kind
            .or(endpoint.map(|(_, protocol)| protocol))
            .or(provider.as_ref().and_then(|provider| provider.kind));
        let path = endpoint.map_or(path.as_str(), |(path, _)| path);
        let protocol = known.unwrap_or(Protocol::ChatCompletions);
        let lacks_version = path.is_empty() || (protocol == Protocol::Anthropic && !path.ends_with("/v1"));
        base.set_path(&if lacks_version { format!("{path}/v1") } else { path.to_owned() });
        Ok(Self {
            headers: headers(provider.as_ref(), protocol, key.as_deref())?,
            origin: format!("{} {}", spelling(protocol), base.host_str().unwrap_or_default()),
            client: http::client(&base, settings)?,
            models: Ok(Vec::new()),
            is_chosen: settings.is_chosen(),
            may_be_ollama: known.is_none() && provider.as_ref().is_none_or(|provider| provider.local),
            provider,
            protocol,
            base,
            key,
        })
    }

    /// Safe to show.
    pub fn address(&self) -> String {
        without_credentials(self.url("").as_str()).trim_end_matches('/').to_owned()
    }

    pub fn label(&self) -> String {
        self.provider.as_ref().map_or_else(|| "The server".to_owned(), |provider| provider.label.clone())
    }

    pub(super) fn is_local(&self) -> bool {
        self.provider.as_ref().is_some_and(|provider| provider.local)
    }

    pub(super) fn is_hosted(&self) -> bool {
        self.provider.as_ref().is_some_and(|provider| !provider.local)
    }

    pub(super) fn has(&self, quirk: Quirk) -> bool {
        self.provider.as_ref().is_some_and(|provider| provider.quirks.contains(&quirk))
    }

    /// A path that starts with `/` lies beside `/v1`, as all of Ollama's do.
    fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        let is_beside = path.starts_with('/') || self.protocol == Protocol::Ollama;
        let base = if is_beside {
            self.base.path().trim_end_matches("/v1").trim_end_matches("/api")
        } else {
            self.base.path()
        };
        url.set_path(&format!("{base}/{}", path.trim_start_matches('/')));
        url
    }

    pub(super) fn post(&self, path: &str) -> RequestBuilder {
        self.client.post(self.url(path)).headers(self.headers.clone())
    }

    pub(super) async fn get(&self, path: &str) -> Result<Value, String> {
        self.fetch(self.client.get(self.url(path)).headers(self.headers.clone())).await
    }

    pub(super) async fn fetch(&self, request: RequestBuilder) -> Result<Value, String> {
        let patience = if self.base.scheme() == "http" { LOCAL_PATIENCE } else { HOSTED_PATIENCE };
        let response = request.timeout(patience).send().await.map_err(|error| {
            ModelError::Unreachable { url: self.address(), cause: http::root_cause(error) }.to_string()
        })?;
        let status = response.status();
        let body = http::read_start(response, MAX_PAGE_BYTES).await;
        if !status.is_success() {
            return Err(self
                .in_its_own_terms(ModelError::refused(Some(status.as_u16()), &String::from_utf8_lossy(&body)))
                .to_string());
        }
        serde_json::from_slice(&body).map_err(|_| "What it answers is no list of models. Check the address.".to_owned())
    }

    /// The error with this provider's way to mend a key, and without the key, which some servers repeat.
    pub(super) fn in_its_own_terms(&self, mut error: ModelError) -> ModelError {
        if let ModelError::Refused { status, message, advice, .. } = &mut error {
            self.key.iter().filter(|key| key.len() >= 8).for_each(|key| *message = message.replace(key, "[the key]"));
            if let (Some(401 | 403), Some(provider)) = (status, &self.provider) {
                *advice = how_to_give_a_key(provider);
            }
        }
        error
    }
}

pub(super) fn how_to_give_a_key(provider: &Provider) -> String {
    let variable = provider.api_key_env.as_ref().map(|name| format!(", or set {name}")).unwrap_or_default();
    format!("Give it a key with `galley login {}`{variable}.", provider.name)
}

fn headers(provider: Option<&Provider>, protocol: Protocol, key: Option<&str>) -> Result<HeaderMap> {
    let mut named: Vec<(&str, String)> = Vec::new();
    if protocol == Protocol::Anthropic {
        named.push(("anthropic-version", anthropic::VERSION.to_owned()));
        named.extend(key.map(|key| ("x-api-key", key.to_owned())));
    } else {
        named.extend(key.map(|key| ("authorization", format!("Bearer {key}"))));
    }
    if let Some(token) =
        key.filter(|_| provider.is_some_and(|provider| provider.quirks.contains(&Quirk::ChatgptAccount)))
    {
        let advice = "that is no ChatGPT access token; give `tokens.access_token` from the Codex CLI's auth.json";
        named.push(("chatgpt-account-id", account_in(token).context(advice)?));
    }
    named.extend(
        provider.iter().flat_map(|provider| &provider.headers).map(|(name, value)| (name.as_str(), value.clone())),
    );
    let mut headers = HeaderMap::new();
    for (name, value) in named {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let (name, mut value) = header.with_context(|| {
            format!("the header {name:?} has characters that a header cannot; mend the provider's settings")
        })?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

fn account_in(token: &str) -> Option<String> {
    let claims: Value =
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?).ok()?;
    claims["https://api.openai.com/auth"]["chatgpt_account_id"].as_str().map(str::to_owned)
}
