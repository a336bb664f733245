//! The catalog of model providers, with the user's own laid over it.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::assignment::is_http_address;
use super::keys::normal_word;

const CATALOG: &str = include_str!("../../assets/providers.toml");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    #[serde(alias = "openai", alias = "openai-like", alias = "openai-compatible", alias = "chat")]
    ChatCompletions,
    Ollama,
    #[serde(alias = "messages", alias = "anthropic-messages")]
    Anthropic,
    #[serde(alias = "openai-responses")]
    Responses,
}

/// How one service departs from its protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Quirk {
    /// It refuses an assistant's message without `reasoning_content`.
    ReasoningOnEveryMessage,
    /// It refuses a call without its signature, or a placeholder for one.
    ThoughtSignatures,
    MaxCompletionTokens,
    /// The key is a token that names an account, which has a header of its own. A reply's length cannot be set.
    ChatgptAccount,
    /// A prompt that does not fit gets HTTP 200 and no reply.
    SilentOverflow,
    /// It can report how much of the prompt it has read.
    PromptProgress,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Provider {
    #[serde(skip)]
    pub name: String,
    pub label: String,
    pub kind: Option<Protocol>,
    pub base_url: String,
    /// Where else a local server may be.
    pub other_urls: Vec<String>,
    /// It runs on the user's own machine, and needs no key.
    pub local: bool,
    pub model: Option<String>,
    pub prefer: Vec<String>,
    pub api_key_env: Option<String>,
    pub api_key_command: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub quirks: Vec<Quirk>,
}

impl Provider {
    pub fn urls(&self) -> impl Iterator<Item = &String> {
        [&self.base_url].into_iter().chain(&self.other_urls)
    }
}

/// `LM_Studio` and `lmstudio` are `lm-studio`.
pub(super) fn is_same_name(one: &str, other: &str) -> bool {
    normal_word(one).replace('-', "") == normal_word(other).replace('-', "")
}

/// The built-in ones first. `own` is the user's `[providers]` table.
pub(super) fn catalog(own: &Table) -> Result<Vec<Provider>> {
    let mut tables: Vec<(String, Table)> = Vec::new();
    for (name, fields) in CATALOG.parse::<Table>()?.into_iter().chain(own.clone()) {
        let Value::Table(fields) = fields else {
            return Err(anyhow!("providers.{name} must be a table, such as [providers.{name}]"));
        };
        let fields = fields.into_iter().map(|(key, value)| match (key.to_lowercase().replace('-', "_"), value) {
            (key, Value::String(word)) if key == "kind" => (key, normal_word(&word).into()),
            other => other,
        });
        let fields: Table = fields.collect();
        match tables.iter_mut().find(|(known, _)| is_same_name(known, &name)) {
            Some((_, known)) => {
                if fields.contains_key("base_url") {
                    known.remove("other_urls");
                }
                known.extend(fields);
            }
            None => tables.push((normal_word(&name), fields)),
        }
    }
    let provider = |(name, fields): (String, Table)| {
        let provider: Provider =
            fields.try_into().map_err(|error: toml::de::Error| anyhow!("providers.{name}: {}", error.message()))?;
        ensure!(
            provider.urls().all(|url| is_http_address(url)),
            "providers.{name} needs a base_url such as https://example.com/v1"
        );
        Ok(Provider { label: if provider.label.is_empty() { name.clone() } else { provider.label }, name, ..provider })
    };
    let mut providers = tables.into_iter().map(provider).collect::<Result<Vec<_>>>()?;
    providers.sort_by_key(|provider| !provider.local);
    Ok(providers)
}
