//! The user's own folders for Galley.

use std::path::PathBuf;

use anyhow::{Context, Result};
use directories::{BaseDirs, ProjectDirs};

#[derive(Clone, Debug)]
pub struct Folders {
    pub home: Option<PathBuf>,
    pub config: PathBuf,
    pub data: PathBuf,
    pub cache: PathBuf,
}

impl Folders {
    /// The system's usual places, or everything under `GALLEY_HOME`.
    pub fn find() -> Result<Self> {
        let home = BaseDirs::new().map(|folders| folders.home_dir().to_owned());
        if let Some(folder) = std::env::var_os("GALLEY_HOME").filter(|folder| !folder.is_empty()) {
            return Ok(Self { home, ..Self::under(std::path::absolute(folder)?) });
        }
        let usual = ProjectDirs::from("", "", "galley")
            .context("cannot find your home folder; set GALLEY_HOME to a folder for Galley's files")?;
        Ok(Self {
            home,
            config: usual.config_dir().into(),
            data: usual.data_dir().into(),
            cache: usual.cache_dir().into(),
        })
    }

    pub fn under(folder: PathBuf) -> Self {
        Self { home: None, data: folder.join("data"), cache: folder.join("cache"), config: folder }
    }

    /// Where `galley provider` keeps its choice.
    pub fn choice_file(&self) -> PathBuf {
        self.config.join("choice.toml")
    }

    /// Where `/theme` keeps its choice.
    pub fn theme_file(&self) -> PathBuf {
        self.config.join("theme-choice.toml")
    }

    pub fn log_file(&self) -> PathBuf {
        self.data.join("galley.log")
    }

    pub fn settings_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }
}
