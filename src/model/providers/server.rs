//! One model server: its address, protocol and key.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use url::Url;

use crate::config::{BackendSettings, Protocol, Provider, Quirk, spelling, without_credentials};
use crate::http;
use crate::model::error::ModelError;
use crate::model::protocols::ANTHROPIC_VERSION;
use crate::model::transport;

const LOCAL_TIMEOUT: Duration = Duration::from_secs(2);
const HOSTED_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_PAGE_BYTES: usize = 16 << 20;

/// The endpoints that people paste along with an address, and the protocol that each implies.
const ENDPOINTS: [(&str, Protocol); 4] = [
    ("/chat/completions", Protocol::ChatCompletions),
    ("/api/chat", Protocol::Ollama),
    ("/messages", Protocol::Anthropic),
    ("/responses", Protocol::Responses),
];

pub struct Server {
    provider: Option<Provider>,
    protocol: Protocol,
    /// Whether `protocol` is only a guess, which `identify` may correct.
    may_be_ollama: bool,
    service: String,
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
        let mut base = Url::parse(address).context("the model's address is not a URL; fix --backend-url")?;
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
            service: format!("{} {}", spelling(protocol), base.host_str().unwrap_or_default()),
            client: http::client(&base, settings.connect_timeout_secs.into())?,
            may_be_ollama: known.is_none() && provider.as_ref().is_none_or(|provider| provider.local),
            provider,
            protocol,
            base,
            key,
        })
    }

    /// Takes on what the server's own pages have shown it to be: `found` is that provider, if it is in the catalog.
    pub(super) fn identify(&mut self, found: Option<&Provider>) {
        let is_guessed = self.provider.as_ref().is_none_or(|provider| provider.local);
        if let Some(found) = found
            && is_guessed
        {
            self.provider = Some(found.clone());
        }
        if self.may_be_ollama && found.is_some_and(|found| found.name == "ollama") {
            self.protocol = Protocol::Ollama;
        }
    }

    pub fn provider(&self) -> Option<&Provider> {
        self.provider.as_ref()
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// The name of this service in opaque blocks, which no other service is sent.
    pub fn service(&self) -> &str {
        &self.service
    }

    /// Without credentials, so it is safe to show.
    pub fn address(&self) -> String {
        without_credentials(self.url("").as_str()).trim_end_matches('/').to_owned()
    }

    pub fn label(&self) -> String {
        self.provider.as_ref().map_or_else(|| "The server".to_owned(), |provider| provider.label.clone())
    }

    pub fn is_local(&self) -> bool {
        self.provider.as_ref().is_some_and(|provider| provider.local)
    }

    pub(super) fn is_hosted(&self) -> bool {
        self.provider.as_ref().is_some_and(|provider| !provider.local)
    }

    pub fn has(&self, quirk: Quirk) -> bool {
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

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.client.post(self.url(path)).headers(self.headers.clone())
    }

    pub(super) async fn get(&self, path: &str) -> Result<Value, String> {
        self.fetch(self.client.get(self.url(path)).headers(self.headers.clone())).await
    }

    /// A page of JSON, or in words why there is none.
    pub(super) async fn fetch(&self, request: RequestBuilder) -> Result<Value, String> {
        let timeout = if self.base.scheme() == "http" { LOCAL_TIMEOUT } else { HOSTED_TIMEOUT };
        let response = request.timeout(timeout).send().await.map_err(|error| {
            ModelError::Unreachable { url: self.address(), cause: transport::root_cause(error) }.to_string()
        })?;
        let status = response.status();
        let body = transport::read_start(response, MAX_PAGE_BYTES).await;
        if !status.is_success() {
            let error = ModelError::refused(Some(status.as_u16()), &String::from_utf8_lossy(&body));
            return Err(self.adapt_error(error).to_string());
        }
        serde_json::from_slice(&body).map_err(|_| "What it answers is no list of models. Check the address.".to_owned())
    }

    /// Takes the key, which some servers repeat, out of an error, and says how to give this provider another.
    pub fn adapt_error(&self, mut error: ModelError) -> ModelError {
        if let ModelError::Refused { status, message, advice, .. } = &mut error {
            if let Some(key) = &self.key
                && key.len() >= 8
            {
                *message = message.replace(key, "[the key]");
            }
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
        named.push(("anthropic-version", ANTHROPIC_VERSION.to_owned()));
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
            format!("the header {name:?} has characters that a header cannot; fix the provider's settings")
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
