//! `galley providers`, `provider`, `models`, `login` and `logout`.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Context as _, Result, bail};
use serde_json::json;

use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::{Output, table};
use crate::cli::signals::Interrupt;
use crate::cli::status::wrong_usage;
use crate::config::{Config, Provider, without_credentials};
use crate::model::{self, Search};
use crate::tui::describe;

const MAX_KEY_BYTES: usize = 1 << 20;

pub fn list(context: &Context) -> Result<Output> {
    context.warn_about_settings();
    let rows = model::providers(context.config())?;
    let text = table(
        rows.iter().map(|row| [row.name.clone(), row.base_url.clone(), describe::provider_facts(&row.summary())]),
    );
    Ok(Output::listing(&text, json!({"providers": rows})))
}

pub fn list_models(context: &Context) -> Result<Output> {
    context.warn_about_settings();
    let rows = model::models(context.config(), &Search::for_command_line(), Interrupt::listen()?.token())?;
    let server = |row: &model::ModelRow| row.provider.clone().unwrap_or(row.base_url.clone());
    let text =
        table(rows.iter().map(|row| [row.model.name.clone(), server(row), describe::model_facts(&row.summary())]));
    Ok(Output::listing(&text, json!({"models": rows})))
}

/// Without a name, says which is in use.
pub fn choose(context: &Context, name: Option<&str>, model: Option<&str>) -> Result<Output> {
    context.warn_about_settings();
    let mut config = context.config().clone();
    if let Some(name) = name {
        let name = Some(name).filter(|name| !name.eq_ignore_ascii_case("auto"));
        let chosen = config.with_provider(name, model).map_err(|error| wrong_usage(format!("{error:#}")))?;
        config = remember(&chosen)?;
    }
    let backend = &config.settings.backend;
    let row = model::providers(&config)?.into_iter().find(|row| row.chosen);
    let server = match (&row, &backend.base_url) {
        (Some(row), _) => row.label.clone(),
        (None, Some(address)) => format!("the server at {}", without_credentials(address)),
        (None, None) => "whichever local server is running".to_owned(),
    };
    let model = backend.model.as_ref().map(|model| format!("{model} on ")).unwrap_or_default();
    let mut text = format!("Galley uses {model}{server}.");
    if let Some(row) = row.as_ref().filter(|row| row.needs_key) {
        text += &format!(" It needs a key: `galley login {}`.", row.name);
    }
    Ok(Output::success(&text, json!({"provider": row.map(|row| row.name), "model": backend.model})))
}

/// Saves the choice. Returns the settings that the next run will have, where a variable or the project may overrule it.
fn remember(chosen: &Config) -> Result<Config> {
    chosen.remember_choice()?;
    let next = Config::load(chosen.inputs.clone())?;
    if let Some(name) = &chosen.settings.backend.provider
        && let Ok(provider) = chosen.provider(name)
        && !next.is_using(&provider)
    {
        console::tell(
            "The choice is saved, but a variable, a flag or this project overrules it; `galley config` shows which.",
        );
    }
    Ok(next)
}

pub fn login(context: &Context, name: Option<&str>) -> Result<Output> {
    let config = context.config();
    let provider = provider_named(context, name, "login")?;
    let key = if io::stdin().is_terminal() {
        rpassword::prompt_password(format!("Key for {}: ", provider.label)).context("cannot read the key")?
    } else {
        String::from_utf8_lossy(&console::read_input("key", Path::new("-"), MAX_KEY_BYTES)?).into_owned()
    };
    model::store_key(config, &provider, Some(&key))?;
    let mut text = format!("Stored the key for {}.", provider.label);
    if !config.settings.backend.is_chosen() {
        remember(&config.with_provider(Some(&provider.name), None)?)?;
        text += " Galley now sends your requests there; `galley provider auto` goes back to local servers.";
    } else if !config.is_using(&provider) {
        text += &format!(" `galley provider {}` uses it.", provider.name);
    }
    if let Some(source) = model::key_source(config, &provider).filter(|source| *source != model::KeySource::Login) {
        text += &format!(" The key from {source} comes first while it is set.");
    }
    Ok(Output::success(&text, json!({"provider": provider.name})))
}

pub fn logout(context: &Context, name: Option<&str>) -> Result<Output> {
    let provider = provider_named(context, name, "logout")?;
    let dropped = model::store_key(context.config(), &provider, None)?;
    let mut text = format!("{} for {}.", if dropped { "Dropped the key" } else { "No key is stored" }, provider.label);
    if let Some(source) = model::key_source(context.config(), &provider) {
        text += &format!(" It still has one from {source}.");
    }
    Ok(Output::success(&text, json!({"provider": provider.name, "dropped": dropped})))
}

/// Without a name, the provider in the settings.
fn provider_named(context: &Context, name: Option<&str>, command: &str) -> Result<Provider> {
    let Some(name) = name.or(context.config().settings.backend.provider.as_deref()) else {
        bail!(wrong_usage(format!(
            "name the provider, as in `galley {command} openai`; `galley providers` lists them"
        )));
    };
    Ok(context.config().provider(name).map_err(|error| wrong_usage(format!("{error:#}")))?)
}
