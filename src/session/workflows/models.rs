//! Choosing a provider and a model in mid-conversation, and storing keys.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::error::Failure;
use crate::model::{self, KeySource, ProviderRow};
use crate::protocol::{Choice, KeyPrompt, Level, Models, ProviderAction, Reply, Request};
use crate::session::current_model::CurrentModel;
use crate::workspace::Workspace;

/// How often to look for a local server while there is no model.
const SEARCH_INTERVAL: Duration = Duration::from_secs(2);

pub fn handle(
    workspace: &Workspace,
    current: &CurrentModel,
    request: Models,
    cancel: &CancellationToken,
) -> Result<Reply> {
    let config = workspace.config.get();
    match request {
        Models::ListProviders => list_providers(&config, ProviderAction::Use),
        Models::UseProvider { name, model } => {
            use_provider(workspace, current, name.as_deref(), model.as_deref(), cancel)
        }
        Models::List => list_models(&config, current, cancel),
        Models::Use { provider: None, model } => switch(workspace, current, config.with_model(&model)?, cancel),
        Models::Use { provider, model } => {
            switch(workspace, current, config.with_provider(provider.as_deref(), Some(&model))?, cancel)
        }
        Models::Login { provider: None, .. } => list_providers(&config, ProviderAction::LogIn),
        Models::Login { provider: Some(name), key: None, switches } => {
            let provider = config.provider(&name)?;
            Ok(Reply::NeedsKey(KeyPrompt { provider: provider.name, label: provider.label, switches }))
        }
        Models::Login { provider: Some(name), key: Some(key), switches } => {
            store_key(workspace, &name, &key)?;
            if switches || !config.settings.backend.is_chosen() || config.is_using(&config.provider(&name)?) {
                return use_provider(workspace, current, Some(&name), None, cancel);
            }
            Ok(Reply::Done)
        }
        Models::Logout(None) => list_providers(&config, ProviderAction::LogOut),
        Models::Logout(Some(name)) => log_out(workspace, current, &name, cancel),
    }
}

/// Returns whether there is a model. If there is none, Chat shows the advice on getting one.
pub fn try_to_connect(workspace: &Workspace, current: &CurrentModel, cancel: &CancellationToken) -> bool {
    current.get(workspace, cancel).is_ok()
}

/// While the user has chosen no provider, keeps looking for a local server that they may start.
pub fn wait_for_local_server(workspace: &Workspace, current: &CurrentModel, cancel: &CancellationToken) {
    let is_automatic = || !workspace.config.get().settings.backend.is_chosen();
    while is_automatic() {
        crate::cancel::sleep(SEARCH_INTERVAL, cancel);
        if cancel.is_cancelled() || !is_automatic() || try_to_connect(workspace, current, cancel) {
            return;
        }
    }
}

fn list_providers(config: &Config, action: ProviderAction) -> Result<Reply> {
    let mut choices = Vec::new();
    if action == ProviderAction::Use {
        choices.push(Choice { item: None, request: Request::Models(Models::UseProvider { name: None, model: None }) });
    }
    for row in model::providers(config)? {
        if let Some(request) = provider_request(&row, action) {
            choices.push(Choice { item: Some(row.summary()), request: Request::Models(request) });
        }
    }
    ensure!(!choices.is_empty(), Failure::not_now("No key is stored."));
    Ok(Reply::Providers { action, choices })
}

/// `None` if the action makes no sense for this provider.
fn provider_request(row: &ProviderRow, action: ProviderAction) -> Option<Models> {
    let name = Some(row.name.clone());
    match action {
        ProviderAction::Use => Some(Models::UseProvider { name, model: None }),
        ProviderAction::LogIn => (!row.local).then_some(Models::Login { provider: name, key: None, switches: false }),
        ProviderAction::LogOut => (row.key == Some(KeySource::Login)).then_some(Models::Logout(name)),
    }
}

fn list_models(config: &Config, current: &CurrentModel, cancel: &CancellationToken) -> Result<Reply> {
    let mut choices = Vec::new();
    for row in model::models(config, current.search(), cancel)? {
        let mut item = row.summary();
        if config.settings.backend.is_chosen() {
            // Naming a provider would drop an address that the user has set.
            item.provider = None;
        }
        let request = Request::Models(Models::Use { provider: item.provider.clone(), model: item.name.clone() });
        choices.push(Choice { item, request });
    }
    Ok(Reply::Models(choices))
}

fn use_provider(
    workspace: &Workspace,
    current: &CurrentModel,
    name: Option<&str>,
    model: Option<&str>,
    cancel: &CancellationToken,
) -> Result<Reply> {
    let config = workspace.config.get().with_provider(name, model)?;
    if let Some(row) = model::providers(&config)?.into_iter().find(|row| row.chosen && row.needs_key) {
        return Ok(Reply::NeedsKey(KeyPrompt { provider: row.name, label: row.label, switches: true }));
    }
    if name.is_none() {
        // Going back to the automatic choice holds even if no local server is running now.
        config.remember_choice()?;
    }
    switch(workspace, current, config.clone(), cancel)?;
    config.remember_choice()?;
    Ok(Reply::Done)
}

fn store_key(workspace: &Workspace, name: &str, key: &str) -> Result<()> {
    let config = workspace.config.get();
    let provider = config.provider(name)?;
    model::store_key(&config, &provider, Some(key))?;
    // This reads the stored keys again, so the new one is redacted from here on.
    workspace.set_config(Config::clone(&config));
    workspace.recorder.notice(Level::Info, format!("Stored the key for {}.", provider.label));
    Ok(())
}

fn log_out(workspace: &Workspace, current: &CurrentModel, name: &str, cancel: &CancellationToken) -> Result<Reply> {
    let config = workspace.config.get();
    let provider = config.provider(name)?;
    ensure!(model::store_key(&config, &provider, None)?, Failure::not_now("No key is stored for that provider."));
    workspace.recorder.notice(Level::Info, format!("Dropped the key for {}.", provider.label));
    if config.is_using(&provider) {
        current.forget();
        try_to_connect(workspace, current, cancel);
    }
    Ok(Reply::Done)
}

/// If the new model cannot be reached, the old one stays. A turn that is running ends on the old one.
fn switch(workspace: &Workspace, current: &CurrentModel, config: Config, cancel: &CancellationToken) -> Result<Reply> {
    let model = model::connect(&config, current.search(), cancel)?;
    let info = model.info();
    workspace.set_config(config);
    current.replace(model, &workspace.recorder);
    let when = if workspace.recorder.read(|state| state.turn_running) { "After this turn" } else { "Now" };
    let text = format!("{when} talking to {} at {}.", info.name, info.url.unwrap_or_default());
    workspace.recorder.notice(Level::Info, text);
    Ok(Reply::Done)
}
