//! Asks a server what it is, which models it has, and what window it has really loaded them with.

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::{Value, json};

use super::server::Server;
use crate::config::{Protocol, Provider};
use crate::model::protocols::items;

/// Ollama's own default may be 4,096, which an agent fills in a few steps. More than this costs too much memory to
/// ask for by default.
const USEFUL_WINDOW: u64 = 32_768;
/// A model that is loaded with this much is not worth loading again.
const TOLERABLE_WINDOW: u64 = 16_384;
/// Ollama describes one model a request.
const MAX_DESCRIBED: usize = 24;

/// Wherever a fact is `None`, the server does not say.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ListedModel {
    pub name: String,
    pub context_window: Option<u64>,
    pub loaded: bool,
    pub tools: Option<bool>,
    pub images: Option<bool>,
    pub parameters: Option<u64>,
    /// Whether the local server only relays its requests to a hosted service.
    pub remote: bool,
    #[serde(skip)]
    pub(super) created: u64,
}

impl ListedModel {
    pub fn answers_to(&self, wanted: &str) -> bool {
        is_name_of(&self.name, wanted)
    }
}

/// A server that has been asked for its models.
pub struct Listing {
    pub server: Server,
    /// Its models, or in words why it lists none.
    pub models: Result<Vec<ListedModel>, String>,
}

/// The pages that only one kind of local server has. Each is null if this server lacks it.
struct LocalPages {
    ollama_tags: Value,
    ollama_running: Value,
    lm_studio: Value,
    llama_server: Value,
}

fn is_name_of(listed: &str, wanted: &str) -> bool {
    listed == wanted || listed.strip_suffix(":latest") == Some(wanted)
}

fn entry<'a>(page: &'a Value, key: &str, name: &str) -> &'a Value {
    items(&page["models"]).iter().find(|model| model[key] == name).unwrap_or(&Value::Null)
}

/// `model` is an entry of Ollama's list, or its description of a model.
fn has_remote_host(model: &Value) -> bool {
    ["remote_host", "remote_model"].iter().any(|key| model[key].as_str().is_some_and(|text| !text.is_empty()))
}

/// Ollama relays a model with such a name even if it does not list it.
pub(super) fn is_cloud_name(name: &str) -> bool {
    let name = name.to_lowercase();
    name.ends_with(":cloud") || name.ends_with("-cloud")
}

fn lists(list: &Value, word: &str) -> Option<bool> {
    list.as_array().map(|words| words.iter().any(|known| known == word))
}

/// Finds out what `server` is and lists its models. `wanted` is the model that matters, if one is named.
pub(super) async fn list(mut server: Server, wanted: Option<&str>, catalog: &[Provider]) -> Listing {
    let local = async |path| if server.is_hosted() { Value::Null } else { server.get(path).await.unwrap_or_default() };
    let list_path = if server.protocol() == Protocol::Ollama { "/api/tags" } else { "models" };
    let (list, ollama_tags, ollama_running, lm_studio, llama_server) = tokio::join!(
        server.get(list_path),
        local("/api/tags"),
        local("/api/ps"),
        local("/api/v1/models"),
        local("/props")
    );
    let pages = LocalPages { ollama_tags, ollama_running, lm_studio, llama_server };
    // Other servers imitate Ollama's list, so it takes two of its pages to be sure.
    let is_ollama = pages.ollama_tags["models"].is_array() && pages.ollama_running["models"].is_array();
    let signs = [
        ("llama-server", pages.llama_server["default_generation_settings"].is_object()),
        ("lm-studio", pages.lm_studio["models"][0]["key"].is_string()),
        ("ollama", is_ollama),
        ("vllm", list.as_ref().is_ok_and(|list| list["data"][0]["owned_by"] == "vllm")),
    ];
    let kind = signs.into_iter().find(|(_, is_shown)| *is_shown).map(|(name, _)| name);
    server.identify(catalog.iter().find(|provider| Some(provider.name.as_str()) == kind));

    let mut models = if server.protocol() == Protocol::Ollama && is_ollama {
        Ok(ollama_models(&server, &pages, wanted).await)
    } else {
        list.map(|list| {
            let entries = if list["data"].is_null() { &list["models"] } else { &list["data"] };
            items(entries).iter().filter_map(|model| listed_model(model, &pages)).collect()
        })
    };
    if !server.is_hosted() {
        for model in models.iter_mut().flatten() {
            model.remote |=
                is_cloud_name(&model.name) || has_remote_host(entry(&pages.ollama_tags, "name", &model.name));
        }
    }
    Listing { server, models }
}

async fn ollama_models(server: &Server, pages: &LocalPages, wanted: Option<&str>) -> Vec<ListedModel> {
    let describe = async |(index, name): (usize, &str)| {
        let running = entry(&pages.ollama_running, "name", name);
        let is_worth_a_request = match wanted {
            Some(wanted) => is_name_of(name, wanted),
            None => index < MAX_DESCRIBED || !running.is_null(),
        };
        let mut details = Value::Null;
        if is_worth_a_request {
            details = server.fetch(server.post("/api/show").json(&json!({"model": name}))).await.unwrap_or_default();
        }
        ollama_model(name, &details, running)
    };
    let names = items(&pages.ollama_tags["models"]).iter().filter_map(|model| model["name"].as_str());
    join_all(names.enumerate().map(describe)).await.into_iter().flatten().collect()
}

/// `None` for a model that cannot chat. `running` is its entry among the loaded models, or null.
fn ollama_model(name: &str, details: &Value, running: &Value) -> Option<ListedModel> {
    let can = |what| lists(&details["capabilities"], what);
    if can("completion") == Some(false) && can("tools") == Some(false) {
        return None;
    }
    let facts = &details["model_info"];
    let architecture = facts["general.architecture"].as_str().unwrap_or_default();
    let trained_window = facts[format!("{architecture}.context_length")].as_u64();
    let mut parameters = details["parameters"].as_str().unwrap_or_default().lines();
    let set_window = parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
    let window = running["context_length"].as_u64().or(set_window);
    let window = window.filter(|window| *window >= TOLERABLE_WINDOW).unwrap_or(USEFUL_WINDOW);
    Some(ListedModel {
        name: name.to_owned(),
        context_window: Some(window.min(trained_window.unwrap_or(u64::MAX))),
        loaded: !running.is_null(),
        tools: can("tools"),
        images: can("vision"),
        parameters: facts["general.parameter_count"].as_u64(),
        remote: has_remote_host(details),
        created: 0,
    })
}

/// A server that does not say is taken to have the model loaded.
pub async fn is_loaded_in_ollama(server: &Server, name: &str) -> bool {
    let Ok(running) = server.get("/api/ps").await else { return true };
    items(&running["models"]).iter().any(|model| is_name_of(model["name"].as_str().unwrap_or_default(), name))
}

/// One entry of a list of models, with what a local server's own pages add to it. `None` for an embedding model.
fn listed_model(model: &Value, pages: &LocalPages) -> Option<ListedModel> {
    let name = ["id", "slug", "name"].into_iter().find_map(|key| model[key].as_str())?;
    // Google lists Gemini and Gemma under `models/`, and takes their names without it.
    let name = name.strip_prefix("models/").filter(|name| name.starts_with("gem")).unwrap_or(name);
    let studio = entry(&pages.lm_studio, "key", name);
    if name.contains("embed") || studio["type"] == "embedding" {
        return None;
    }
    let llama = &pages.llama_server;
    let first_window = |places: &[&Value]| places.iter().find_map(|place| place.as_u64().filter(|tokens| *tokens > 0));
    let loaded_window = first_window(&[
        &entry(&pages.ollama_running, "name", name)["context_length"],
        &studio["loaded_instances"][0]["config"]["context_length"],
        &llama["default_generation_settings"]["n_ctx"],
        &model["max_model_len"],
    ]);
    let listed_window = first_window(&[&model["context_length"], &model["max_input_tokens"], &model["context_window"]]);
    Some(ListedModel {
        name: name.to_owned(),
        context_window: loaded_window.or(listed_window),
        loaded: loaded_window.is_some(),
        // LM Studio gives tools, in a format of its own, even to a model that was not trained for them.
        tools: llama["chat_template_caps"]["supports_tools"]
            .as_bool()
            .or(lists(&model["supported_parameters"], "tools"))
            .or(studio["capabilities"]["trained_for_tool_use"].as_bool().filter(|is_trained| *is_trained)),
        images: llama["modalities"]["vision"]
            .as_bool()
            .or(studio["capabilities"]["vision"].as_bool())
            .or(lists(&model["architecture"]["input_modalities"], "image")),
        parameters: model["meta"]["n_params"].as_u64(),
        remote: false,
        created: model["created"].as_u64().unwrap_or_default(),
    })
}
