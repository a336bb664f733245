//! The settings in force, which can be replaced during a session.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::config::Config;
use crate::stage::StageOptions;

pub struct SharedConfig(Mutex<Arc<Config>>);

impl SharedConfig {
    pub(super) fn new(config: Config) -> Self {
        Self(Mutex::new(Arc::new(config)))
    }

    pub(super) fn set(&self, config: Config) {
        *self.0.lock() = Arc::new(config);
    }

    pub fn get(&self) -> Arc<Config> {
        self.0.lock().clone()
    }

    pub fn stage_options(&self) -> StageOptions {
        let config = self.get();
        StageOptions { settings: config.settings.clone(), folders: config.inputs.folders.clone() }
    }
}
