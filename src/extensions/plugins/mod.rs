//! WASM plugins. Each call is Galley's own program on the stage, so what a plugin writes joins the draft.

mod host;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Described, MAX_ANSWER_BYTES, Program};
use crate::config::{Config, Extension, read_text};
use crate::error::{ErrorCode, Failure};
use crate::model::ToolSpec;
use crate::policy::Act;
use crate::repo::create_private_dir;
use crate::stage::Command;
use crate::tools::{Call, Output, Tool, Workspace};
use host::Job;
pub use host::run as host;

const MANIFESTS: [&str; 2] = ["galley-plugin.toml", "devit-plugin.toml"];
const USUAL_TIME: Duration = Duration::from_secs(30);
const USUAL_MEMORY_MB: u64 = 256;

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
    pub file: Extension,
    manifest: Manifest,
}

impl Plugin {
    fn read(file: Extension, config: &Config) -> Result<Self> {
        let table: toml::Table = read_text(&file.path)?.context("there is no such file")?.parse()?;
        let table: toml::Table = table.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect();
        for (key, meant) in table.keys().flat_map(|key| ["allowed_dirs", "env"].map(|meant| (key, meant))) {
            ensure!(strsim::damerau_levenshtein(key, meant) != 1, "it has the key {key}; did you mean {meant}?");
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

    /// By id. The project's win over the user's, unless they are not trusted.
    pub fn all(config: &Config, problems: &mut Vec<String>) -> Vec<Self> {
        let mut files = config.extensions("plugins");
        files.retain(|file| MANIFESTS.iter().any(|name| file.is_called(name)));
        files.sort_by_key(|file| file.is_trusted);
        let mut found = BTreeMap::new();
        for file in files {
            let shown = file.shown.clone();
            match Self::read(file, config) {
                Ok(plugin) => drop(found.insert(plugin.manifest.id.trim().to_lowercase(), plugin)),
                Err(error) => problems.push(format!("{shown} is left out: {}", format!("{error:#}").trim_end())),
            }
        }
        found.into_values().collect()
    }

    pub fn with_id(config: &Config, id: &str) -> Result<Self> {
        let mut problems = Vec::new();
        let found = Self::all(config, &mut problems)
            .into_iter()
            .find(|plugin| plugin.manifest.id.trim().eq_ignore_ascii_case(id));
        problems.insert(0, format!("there is no plugin called {id}; `galley plugin list` has them"));
        found.ok_or(Failure { code: ErrorCode::UnknownPlugin, message: problems.join("\n") })?.trusted()
    }

    /// A manifest that the user names is their own choice, unless it is among the project's.
    pub fn at(config: &Config, path: &Path) -> Result<Self> {
        let path = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
        let mut known = config.extensions("plugins").into_iter();
        let is_trusted =
            known.find(|file| file.path.canonicalize().is_ok_and(|own| own == path)).is_none_or(|file| file.is_trusted);
        let shown = path.display().to_string();
        Self::read(Extension { path, shown: shown.clone(), is_trusted }, config).context(shown)?.trusted()
    }

    fn trusted(self) -> Result<Self> {
        if !self.file.is_trusted {
            let message = format!("{} is left out until you trust the project; run `galley trust`", self.file.shown);
            bail!(Failure { code: ErrorCode::ApprovalRequired, message });
        }
        Ok(self)
    }

    pub fn listed(&self) -> Value {
        let Manifest { id, name, version, .. } = &self.manifest;
        json!({"id": id, "name": name.as_ref().unwrap_or(id), "version": version, "manifest_path": self.file.shown, "trusted": self.file.is_trusted})
    }
}

impl Tool for Plugin {
    fn spec(&self) -> ToolSpec {
        let Manifest { id, name, description, parameters, .. } = self.manifest.clone();
        let description =
            description.unwrap_or(format!("The plugin {}. It takes any JSON object.", name.as_ref().unwrap_or(&id)));
        Described { name: format!("plugin__{}", id.trim()), description, parameters, risk: Default::default() }.spec()
    }

    fn act<'a>(&'a self, _: &'a Value, _: &Workspace) -> Act<'a> {
        Act::Trusted(&self.file.shown)
    }

    fn subject(&self, arguments: &Value) -> String {
        arguments.to_string()
    }

    fn run(&self, call: &Call<'_>) -> Result<Output> {
        let config = call.workspace.config();
        let manifest = &self.manifest;
        let job = Job {
            module: self.file.folder().join(&manifest.wasm),
            cache: config.inputs.folders.cache.join("plugins"),
            folders: manifest.allowed_dirs.clone(),
            variables: manifest.env.clone(),
            memory_mb: config.settings.sandbox.mem_mb.map_or(USUAL_MEMORY_MB, u64::from),
        };
        create_private_dir(&job.cache).with_context(|| format!("cannot create {}", job.cache.display()))?;
        let galley = std::env::current_exe()?;
        let words =
            [galley.to_string_lossy().into_owned(), "plugin".into(), "host".into(), serde_json::to_string(&job)?];
        let mut command = Command::program(words.into(), USUAL_TIME);
        command.extras.readable = vec![galley, job.module];
        command.extras.writable = vec![job.cache];
        // A manifest in the project's root has no folder of its own.
        let is_loose = call.workspace.project.root.starts_with(self.file.folder());
        let folder = if is_loose { &self.file.path } else { self.file.folder() };
        let program = Program { command, folder, writes: !job.folders.is_empty(), max_answer_bytes: MAX_ANSWER_BYTES };
        Ok(Output::new("", program.ask(call.arguments, call.into())?.to_string()))
    }
}
