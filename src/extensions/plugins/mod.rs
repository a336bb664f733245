//! WASM plugins. Each call starts a second Galley on the stage, so the stage's limits apply, and what a plugin
//! writes joins the draft.

mod host;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::description::ToolDescription;
use super::program::{FileChanges, MAX_ANSWER_BYTES, Program, ProgramCall, ProgramRunner};
use crate::config::{Config, Extension, read_text};
use crate::error::{ErrorCode, Failure};
use crate::model::ToolSpec;
use crate::policy::Act;
use crate::repo::{Project, create_private_dir};
use crate::stage::Command;
use crate::tools::{Call, Tool};
use crate::workspace::{Output, SharedConfig};
use host::Launch;
pub use host::run as host;

const MANIFESTS: [&str; 2] = ["galley-plugin.toml", "devit-plugin.toml"];
/// Unknown keys are ignored, but a misspelling of one of these would silently change what a plugin gets.
const SPELL_CHECKED_KEYS: [&str; 2] = ["allowed_dirs", "env"];
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_MEMORY_MB: u64 = 256;

#[derive(Clone, Debug, Deserialize)]
struct Manifest {
    id: String,
    wasm: PathBuf,
    name: Option<String>,
    version: Option<String>,
    description: Option<String>,
    #[serde(default)]
    parameters: Map<String, Value>,
    #[serde(default)]
    allowed_dirs: Vec<PathBuf>,
    #[serde(default)]
    env: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Plugin {
    file: Extension,
    manifest: Manifest,
}

impl Plugin {
    fn read(file: Extension, config: &Config) -> Result<Self> {
        let table: toml::Table = read_text(&file.path)?.context("there is no such file")?.parse()?;
        let table: toml::Table = table.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect();
        for key in table.keys() {
            for meant in SPELL_CHECKED_KEYS {
                ensure!(strsim::damerau_levenshtein(key, meant) != 1, "it has the key {key}; did you mean {meant}?");
            }
        }
        let mut manifest: Manifest = table.try_into()?;
        ensure!(!manifest.id.trim().is_empty(), "its id is empty");
        ensure!(manifest.env.iter().all(|entry| entry.contains('=')), "each entry of its env must be KEY=VALUE");
        for folder in &mut manifest.allowed_dirs {
            let inside = folder.strip_prefix(&config.inputs.project_root).unwrap_or(folder).to_owned();
            let leaves = inside.is_absolute() || inside.iter().any(|part| part == "..");
            ensure!(!leaves, "its folder {} is outside the project; name one inside", folder.display());
            *folder = Path::new(".").join(inside).components().collect();
        }
        Ok(Self { file, manifest })
    }

    /// Sorted by id. Of two with one id, the project's wins over the user's, unless it is not trusted.
    pub fn all(config: &Config, problems: &mut Vec<String>) -> Vec<Self> {
        let mut files = config.extensions("plugins");
        files.retain(|file| MANIFESTS.iter().any(|name| file.is_called(name)));
        files.sort_by_key(|file| file.is_trusted);
        let mut found = BTreeMap::new();
        for file in files {
            let shown = file.shown.clone();
            match Self::read(file, config) {
                Ok(plugin) => {
                    found.insert(plugin.manifest.id.trim().to_lowercase(), plugin);
                }
                Err(error) => problems.push(format!("{shown} is left out: {}", format!("{error:#}").trim_end())),
            }
        }
        found.into_values().collect()
    }

    pub fn with_id(config: &Config, id: &str) -> Result<Self> {
        let mut problems = Vec::new();
        let all = Self::all(config, &mut problems);
        let Some(plugin) = all.into_iter().find(|plugin| plugin.manifest.id.trim().eq_ignore_ascii_case(id)) else {
            problems.insert(0, format!("there is no plugin called {id}; `galley plugin list` has them"));
            bail!(Failure::new(ErrorCode::UnknownPlugin, problems.join("\n")));
        };
        plugin.require_trust()
    }

    /// A manifest that the user names needs no trust, unless it is one of the project's.
    pub fn at(config: &Config, path: &Path) -> Result<Self> {
        let path = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
        let is_same_file = |file: &Extension| file.path.canonicalize().is_ok_and(|known| known == path);
        let is_trusted = config.extensions("plugins").into_iter().find(is_same_file).is_none_or(|file| file.is_trusted);
        let shown = path.display().to_string();
        Self::read(Extension { path, shown: shown.clone(), is_trusted }, config).context(shown)?.require_trust()
    }

    pub fn is_trusted(&self) -> bool {
        self.file.is_trusted
    }

    fn require_trust(self) -> Result<Self> {
        if !self.is_trusted() {
            let message = format!("{} is left out until you trust the project; run `galley trust`", self.file.shown);
            bail!(Failure::new(ErrorCode::ApprovalRequired, message));
        }
        Ok(self)
    }

    /// Its entry in `galley plugin list`.
    pub fn list_entry(&self) -> Value {
        let Manifest { id, name, version, .. } = &self.manifest;
        json!({
            "id": id,
            "name": name.as_ref().unwrap_or(id),
            "version": version,
            "manifest_path": self.file.shown,
            "trusted": self.file.is_trusted,
        })
    }
}

impl Tool for Plugin {
    type Needs<'a> = (ProgramRunner<'a>, &'a Project, &'a SharedConfig);

    fn spec(&self) -> ToolSpec {
        let Manifest { id, name, description, parameters, .. } = self.manifest.clone();
        let title = name.as_ref().unwrap_or(&id);
        let description = ToolDescription {
            name: format!("plugin__{}", id.trim()),
            description: description.unwrap_or_else(|| format!("The plugin {title}. It takes any JSON object.")),
            parameters,
            risk: Default::default(),
        };
        description.spec()
    }

    fn act<'a>(&'a self, _: &'a Value) -> Act<'a> {
        Act::Trusted(&self.file.shown)
    }

    fn subject(&self, arguments: &Value) -> String {
        arguments.to_string()
    }

    fn run(&self, call: &Call<'_>, (programs, project, config): Self::Needs<'_>) -> Result<Output> {
        let config = config.get();
        let launch = Launch {
            module: self.file.folder().join(&self.manifest.wasm),
            cache: config.inputs.folders.cache.join("plugins"),
            folders: self.manifest.allowed_dirs.clone(),
            variables: self.manifest.env.clone(),
            memory_mb: config.settings.sandbox.mem_mb.map_or(DEFAULT_MEMORY_MB, u64::from),
        };
        create_private_dir(&launch.cache).with_context(|| format!("cannot create {}", launch.cache.display()))?;
        let galley = std::env::current_exe()?;
        let words = vec![
            galley.to_string_lossy().into_owned(),
            "plugin".into(),
            "host".into(),
            serde_json::to_string(&launch)?,
        ];
        let mut command = Command::program(words, DEFAULT_TIMEOUT);
        command.extras.readable = vec![galley, launch.module];
        command.extras.writable = vec![launch.cache];
        // A manifest in or above the project's root has no folder of its own.
        let has_own_folder = !project.root.starts_with(self.file.folder());
        let program = Program {
            command,
            folder: if has_own_folder { self.file.folder() } else { &self.file.path },
            changes: if launch.folders.is_empty() { FileChanges::Discarded } else { FileChanges::Proposed },
            max_answer_bytes: MAX_ANSWER_BYTES,
        };
        let answer = programs.run(program, call.arguments, ProgramCall::of(call))?;
        Ok(Output::new("", answer.to_string()))
    }
}
