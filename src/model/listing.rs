//! Asks a server what it is, which models it has, and what window it has really loaded them with.

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::{Value, json};

use super::server::Server;
use super::wire::items;
use crate::config::{Protocol, Provider};

/// Ollama's own default may be 4,096, which an agent fills in a few steps. More than this costs too much memory to
/// ask for unbidden.
const USEFUL_WINDOW: u64 = 32_768;
/// A model that is loaded with this much is not worth loading again.
const TOLERABLE_WINDOW: u64 = 16_384;
/// Ollama describes one model a request.
const MAX_DESCRIBED: usize = 24;

/// Wherever a fact is `None`, the server does not say.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Listed {
    pub name: String,
    pub context_window: Option<u64>,
    pub loaded: bool,
    pub tools: Option<bool>,
    pub images: Option<bool>,
    pub parameters: Option<u64>,
    /// A local server only passes requests for it on to a hosted service.
    pub remote: bool,
    #[serde(skip)]
    pub(super) created: u64,
}

impl Listed {
    pub fn answers_to(&self, wanted: &str) -> bool {
        self.name == wanted || self.name.strip_suffix(":latest") == Some(wanted)
    }

    /// `loaded · 32k window · tools`
    pub fn facts(&self) -> String {
        let facts = [
            self.remote.then(|| "in the cloud".to_owned()),
            self.loaded.then(|| "loaded".to_owned()),
            self.context_window
                .map(|tokens| format!("{}k window", tokens / if tokens % 1_024 == 0 { 1_024 } else { 1_000 })),
            self.tools.map(|tools| if tools { "tools" } else { "no tools" }.to_owned()),
            (self.images == Some(true)).then(|| "images".to_owned()),
        ];
        facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
}

fn entry<'a>(page: &'a Value, key: &str, name: &str) -> &'a Value {
    items(&page["models"]).iter().find(|model| model[key] == name).unwrap_or(&Value::Null)
}

/// For an entry of Ollama's list, or its description of a model.
fn has_remote_host(model: &Value) -> bool {
    ["remote_host", "remote_model"].iter().any(|key| model[key].as_str().is_some_and(|text| !text.is_empty()))
}

/// Ollama also relays such a name that it does not list.
pub(super) fn is_cloud_name(name: &str) -> bool {
    let name = name.to_lowercase();
    name.ends_with(":cloud") || name.ends_with("-cloud")
}

fn lists(list: &Value, word: &str) -> Option<bool> {
    list.as_array().map(|words| words.iter().any(|known| known == word))
}

impl Server {
    /// `wanted` is the model that matters, if one is named. `known` is the catalog.
    pub(super) async fn look(mut self, wanted: Option<&str>, known: &[Provider]) -> Self {
        let local = async |path| if self.is_hosted() { Value::Null } else { self.get(path).await.unwrap_or_default() };
        let list = if self.protocol == Protocol::Ollama { "/api/tags" } else { "models" };
        let (listing, tags, running, studio, props) = tokio::join!(
            self.get(list),
            local("/api/tags"),
            local("/api/ps"),
            local("/api/v1/models"),
            local("/props")
        );
        // Other servers imitate Ollama's list, so it takes two of its pages to be sure.
        let is_ollama = tags["models"].is_array() && running["models"].is_array();
        let signs = [
            ("llama-server", props["default_generation_settings"].is_object()),
            ("lm-studio", studio["models"][0]["key"].is_string()),
            ("ollama", is_ollama),
            ("vllm", listing.as_ref().is_ok_and(|listing| listing["data"][0]["owned_by"] == "vllm")),
        ];
        let kind = signs.into_iter().find(|(_, shows)| *shows).map(|(name, _)| name);
        if self.provider.as_ref().is_none_or(|provider| provider.local && kind.is_some()) {
            self.provider = known.iter().find(|provider| Some(provider.name.as_str()) == kind).cloned();
        }
        if self.may_be_ollama && kind == Some("ollama") {
            self.protocol = Protocol::Ollama;
        }
        self.models = match listing {
            _ if self.protocol == Protocol::Ollama && is_ollama => {
                Ok(self.ollama_models(&tags, &running, wanted).await)
            }
            Err(cause) => Err(cause),
            Ok(listing) => {
                let models = items(&listing["data"])
                    .iter()
                    .chain(items(&listing["models"]).iter().filter(|_| listing["data"].is_null()));
                Ok(models.filter_map(|model| listed(model, &running, &studio, &props)).collect())
            }
        };
        if !self.is_hosted() {
            for model in self.models.iter_mut().flatten() {
                model.remote |= is_cloud_name(&model.name) || has_remote_host(entry(&tags, "name", &model.name));
            }
        }
        self
    }

    async fn ollama_models(&self, tags: &Value, running: &Value, wanted: Option<&str>) -> Vec<Listed> {
        let describe = async |(place, name): (usize, &str)| {
            let plain = Listed { name: name.to_owned(), ..Listed::default() };
            let loaded = entry(running, "name", name);
            let matters = wanted.map_or(place < MAX_DESCRIBED || !loaded.is_null(), |wanted| plain.answers_to(wanted));
            let shown = if matters {
                self.fetch(self.post("/api/show").json(&json!({"model": name}))).await.unwrap_or_default()
            } else {
                Value::Null
            };
            let facts = &shown["model_info"];
            let can = |what| lists(&shown["capabilities"], what);
            let trained = facts
                [format!("{}.context_length", facts["general.architecture"].as_str().unwrap_or_default())]
            .as_u64();
            let set = shown["parameters"]
                .as_str()
                .and_then(|lines| lines.lines().find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok()));
            let window = loaded["context_length"]
                .as_u64()
                .or(set)
                .filter(|window| *window >= TOLERABLE_WINDOW)
                .unwrap_or(USEFUL_WINDOW);
            (can("completion").or(can("tools")) != Some(false) || can("tools") == Some(true)).then(|| Listed {
                context_window: Some(window.min(trained.unwrap_or(u64::MAX))),
                loaded: !loaded.is_null(),
                tools: can("tools"),
                images: can("vision"),
                remote: has_remote_host(&shown),
                parameters: facts["general.parameter_count"].as_u64(),
                ..plain
            })
        };
        let names = items(&tags["models"]).iter().filter_map(|model| model["name"].as_str());
        join_all(names.enumerate().map(describe)).await.into_iter().flatten().collect()
    }

    /// For Ollama. One that does not say is taken to have it loaded.
    pub(super) async fn has_loaded(&self, name: &str) -> bool {
        let is_it = |model: &Value| {
            Listed { name: model["name"].as_str().unwrap_or_default().to_owned(), ..Listed::default() }.answers_to(name)
        };
        self.get("/api/ps").await.ok().is_none_or(|running| items(&running["models"]).iter().any(is_it))
    }
}

/// One entry of a list of models, with what Ollama's, LM Studio's and llama-server's own pages add to it.
fn listed(model: &Value, running: &Value, studio: &Value, props: &Value) -> Option<Listed> {
    let name = ["id", "slug", "name"].into_iter().find_map(|key| model[key].as_str())?;
    let name = name.strip_prefix("models/").filter(|name| name.starts_with("gem")).unwrap_or(name);
    let studio = entry(studio, "key", name);
    let loaded = [
        &entry(running, "name", name)["context_length"],
        &studio["loaded_instances"][0]["config"]["context_length"],
        &props["default_generation_settings"]["n_ctx"],
        &model["max_model_len"],
    ];
    let window = |places: &[&Value]| places.iter().find_map(|tokens| tokens.as_u64().filter(|tokens| *tokens > 0));
    let loaded = window(&loaded);
    (!name.contains("embed") && studio["type"] != "embedding").then(|| Listed {
        name: name.to_owned(),
        context_window: loaded.or(window(&[
            &model["context_length"],
            &model["max_input_tokens"],
            &model["context_window"],
        ])),
        loaded: loaded.is_some(),
        // LM Studio gives a model that was not trained for tools a format of its own, so its "no" is not one.
        tools: props["chat_template_caps"]["supports_tools"]
            .as_bool()
            .or(lists(&model["supported_parameters"], "tools"))
            .or(studio["capabilities"]["trained_for_tool_use"].as_bool().filter(|is| *is)),
        images: props["modalities"]["vision"]
            .as_bool()
            .or(studio["capabilities"]["vision"].as_bool())
            .or(lists(&model["architecture"]["input_modalities"], "image")),
        parameters: model["meta"]["n_params"].as_u64(),
        remote: false,
        created: model["created"].as_u64().unwrap_or_default(),
    })
}
