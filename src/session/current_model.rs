//! The model that a session talks to.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::cancel;
use crate::config::Config;
use crate::error::ErrorCode;
use crate::journal::Recorder;
use crate::model::{self, Model, Search};
use crate::protocol::Event;
use crate::workspace::Workspace;

pub struct CurrentModel {
    model: Mutex<Option<Arc<dyn Model>>>,
    /// Held while connecting, so that two jobs do not both run the user's key command.
    connecting: Mutex<()>,
    search: Search,
}

impl CurrentModel {
    pub fn new(model: Option<Arc<dyn Model>>, search: Search) -> Self {
        Self { model: Mutex::new(model), connecting: Mutex::default(), search }
    }

    pub fn search(&self) -> &Search {
        &self.search
    }

    /// Returns the model in use, and journals it or the advice on getting one. While there is none, each call looks
    /// again, so that a server started later is found.
    pub fn get(&self, workspace: &Workspace, cancel: &CancellationToken) -> Result<Arc<dyn Model>> {
        let found = self.find(workspace, cancel);
        match &found {
            Ok(model) => record_model(&workspace.recorder, &**model),
            Err(error) if ErrorCode::of(error) == ErrorCode::Cancelled => {}
            Err(error) => {
                let advice = format!("{error:#}");
                workspace.recorder.emit_from(|state| {
                    (state.model_advice.as_ref() != Some(&advice)).then_some(Event::ModelMissing { advice })
                });
            }
        }
        found
    }

    /// The model for a sub-agent: the session's, or while there is none, whatever `config` leads to.
    pub fn for_sub_agent(&self, config: &Config, cancel: &CancellationToken) -> Result<Arc<dyn Model>> {
        match self.known() {
            Some(model) => Ok(model),
            None => model::connect(config, &self.search, cancel),
        }
    }

    pub fn replace(&self, model: Arc<dyn Model>, recorder: &Recorder) {
        *self.model.lock() = Some(model.clone());
        record_model(recorder, &*model);
    }

    /// Makes the next `get` connect again.
    pub fn forget(&self) {
        *self.model.lock() = None;
    }

    fn known(&self) -> Option<Arc<dyn Model>> {
        self.model.lock().clone()
    }

    fn find(&self, workspace: &Workspace, cancel: &CancellationToken) -> Result<Arc<dyn Model>> {
        loop {
            if let Some(model) = self.known() {
                return Ok(model);
            }
            let _connecting = cancel::lock(&self.connecting, cancel)?;
            if let Some(model) = self.known() {
                return Ok(model);
            }
            let config = workspace.config.get();
            let connected = model::connect(&config, &self.search, cancel);
            // If the user has chosen another provider meanwhile, this answer is out of date.
            if Arc::ptr_eq(&config, &workspace.config.get()) {
                return Ok(self.model.lock().get_or_insert(connected?).clone());
            }
        }
    }
}

fn record_model(recorder: &Recorder, model: &dyn Model) {
    let info = model.info();
    recorder.emit_from(|state| (state.model.as_ref() != Some(&info)).then_some(Event::ModelChosen { model: info }));
}
