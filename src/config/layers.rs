//! Reads each layer of settings, in order.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::{Table, Value};

use super::assignment::Assignment;
use super::inputs::{DOTENV_FILE, Inputs, PROJECT_FILE, Translate};
use super::keys::{DOTENV, Key, VARIABLES};
use super::restrictions::{is_meant_to_restrict, unread_restriction};
use super::sources::{DEFAULT_SOURCE, Sources};
use super::trust::Trust;
use super::{Settings, dotenv, extensions, providers, read_text};
use crate::error::{ErrorCode, Failure};

/// Whoever sets one of these has chosen where their code goes.
const MODEL_CHOICES: [&str; 3] = ["backend.provider", "backend.base_url", "backend.model"];

/// What the layers come to. `Config` explains the fields.
#[derive(Default)]
pub(super) struct Loaded {
    pub settings: Settings,
    pub sources: Sources,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
    pub trust: Trust,
    pub own_providers: Table,
}

/// An invalid variable or flag is an error. What is wrong in a file is listed in `Loaded::errors`.
pub(super) fn load(inputs: &Inputs) -> Result<Loaded> {
    let mut loader = Loader { inputs, loaded: Loaded::default() };
    let compat = &inputs.compat;
    let untranslated: Translate = std::convert::identity;

    let defaults =
        compat.defaults.iter().filter_map(|(key, value)| Assignment::new(key, (*value).into(), DEFAULT_SOURCE));
    loader.assign(&defaults.collect::<Vec<_>>())?;

    let folders = &inputs.folders;
    let own_files =
        [folders.settings_file(), folders.choice_file(), folders.theme_file()].map(|file| (file, untranslated));
    for (file, translate) in compat.users_files.iter().chain(&own_files) {
        let layer = loader.read_file(file, &file.display().to_string(), *translate);
        loader.assign(&layer)?;
    }

    let mut project = Vec::new();
    for (name, translate) in compat.project_files.iter().chain(&[(PROJECT_FILE, untranslated)]) {
        project.extend(loader.read_file(&inputs.project_root.join(name), name, *translate));
    }
    let given = read_variables_and_flags(inputs)?;
    let mut dotenv = read_dotenv(inputs);
    if loader.takes_model_from(&dotenv, project.iter().chain(&given)) {
        project.append(&mut dotenv);
    }
    loader.assign_project(project, &dotenv)?;
    loader.assign(&given)?;
    loader.warn_of_dotenv_choices();
    Ok(loader.loaded)
}

fn read_variables_and_flags(inputs: &Inputs) -> Result<Vec<Assignment>> {
    let mut given = Vec::new();
    for (name, key) in VARIABLES {
        given.extend(inputs.variables.get(*name).and_then(|text| Assignment::new(key, text.as_str().into(), name)));
    }
    for (flag, key, text) in &inputs.flags {
        let Some(assignment) = Assignment::new(key, text.as_str().into(), flag) else { continue };
        if let Err(error) = assignment.applied_to(&Settings::default()) {
            bail!(Failure::new(ErrorCode::InvalidArguments, error.to_string()));
        }
        given.push(assignment);
    }
    Ok(given)
}

struct Loader<'a> {
    inputs: &'a Inputs,
    loaded: Loaded,
}

impl Loader<'_> {
    fn assign(&mut self, layer: &[Assignment]) -> Result<()> {
        self.loaded.sources.assign(&mut self.loaded.settings, layer)
    }

    /// Whether `.env` counts. Most applications have names such as `BASE_URL` there for themselves, so it does only if
    /// the project has the marker folder, or nothing else chooses a model. `later` are the layers still to be assigned.
    fn takes_model_from<'a>(&self, dotenv: &[Assignment], mut later: impl Iterator<Item = &'a Assignment>) -> bool {
        let chooses = |assignment: &Assignment| MODEL_CHOICES.contains(&assignment.key.name);
        let is_chosen = MODEL_CHOICES.iter().any(|key| self.loaded.sources.of(key).is_some()) || later.any(chooses);
        let marker = self.inputs.compat.dotenv_marker.map(|name| self.inputs.project_root.join(name));
        marker.is_some_and(|marker| marker.is_dir()) || (!is_chosen && dotenv.iter().any(chooses))
    }

    fn warn_of_dotenv_choices(&mut self) {
        let Loaded { settings, sources, warnings, .. } = &mut self.loaded;
        if DOTENV.iter().all(|(_, key)| sources.of(key) != Some(DOTENV_FILE)) {
            return;
        }
        let used = sources.entries(settings).into_iter().filter(|entry| entry.source == DOTENV_FILE);
        let used: Vec<String> =
            used.map(|entry| format!("{} = {}", entry.key, entry.value.unwrap_or_default())).collect();
        warnings.push(format!("From the project's .env: {}. --model chooses another model.", used.join(", ")));
    }

    /// Assigns those of the project's values that need no trust or have it. `unused` are those of a `.env` that does
    /// not count in this run.
    fn assign_project(&mut self, mut project: Vec<Assignment>, unused: &[Assignment]) -> Result<()> {
        let before = &self.loaded.settings;
        let loosens = |assignment: &&Assignment| {
            assignment.applied_to(before).is_ok_and(|after| (assignment.key.loosens)(before, &after))
        };
        let extensions = extensions::as_settings(self.inputs);
        let guarded = project.iter().filter(loosens).chain(&extensions).collect();
        self.loaded.trust = Trust::of(self.inputs, guarded, unused.iter().filter(loosens).collect());
        if !self.loaded.trust.is_granted() {
            project.retain(|assignment| !loosens(&assignment));
        }
        self.assign(&project)
    }

    /// The file's usable values. What is wrong in it joins `errors`.
    fn read_file(&mut self, path: &Path, source: &str, translate: Translate) -> Vec<Assignment> {
        let table = read_table(path, source).unwrap_or_else(|error| {
            self.loaded.errors.push(format!("{error:#}"));
            Table::new()
        });
        let mut assignments: Vec<Assignment> = Vec::new();
        for (section, content) in translate(table) {
            let values: Vec<(String, Value)> = match content {
                value if Key::named(&section).is_some() => vec![(section, value)],
                Value::Table(providers) if section.eq_ignore_ascii_case("providers") => {
                    self.read_providers(providers, path, source);
                    continue;
                }
                Value::Table(values) => {
                    values.into_iter().map(|(name, value)| (format!("{section}.{name}"), value)).collect()
                }
                value => vec![(section, value)],
            };
            for (name, value) in values {
                match self.read_value(&name, value, source, &assignments) {
                    Ok(assignment) => assignments.extend(assignment),
                    Err(error) => self.loaded.errors.push(format!("{error:#}")),
                }
            }
        }
        assignments
    }

    fn read_providers(&mut self, providers: Table, path: &Path, source: &str) {
        if path != self.inputs.folders.settings_file() {
            self.loaded.warnings.push(format!(
                "{source}: [providers] is ignored, since only your own settings can say where a key goes"
            ));
            return;
        }
        match providers::catalog(&providers) {
            Ok(_) => self.loaded.own_providers = providers,
            Err(error) => self.loaded.errors.push(format!("{source}: {error:#}")),
        }
    }

    /// `earlier` are the same file's values so far.
    fn read_value(
        &mut self,
        name: &str,
        value: Value,
        source: &str,
        earlier: &[Assignment],
    ) -> Result<Option<Assignment>> {
        let Some(key) = Key::named(name) else {
            let hint = Key::nearest(name)
                .map_or("`galley config` lists the settings".to_owned(), |near| format!("did you mean {near}?"));
            ensure!(
                !is_meant_to_restrict(name),
                "{source}: {name} is not a setting, so Galley could not keep to it. Fix or remove it; {hint}"
            );
            self.loaded.warnings.push(format!("{source}: {name} is not a setting, and is ignored; {hint}"));
            return Ok(None);
        };
        ensure!(
            earlier.iter().all(|earlier| earlier.key.name != key.name),
            "{source} sets {} twice, spelled in two ways; keep one",
            key.name
        );
        if let Some(field) = unread_restriction(key, &value) {
            bail!(
                "{source}: {} has no field {field}, so Galley could not keep to it. Remove it, or write enabled = false",
                key.name
            );
        }
        let Some(assignment) = Assignment::new(key.name, value, source) else { return Ok(None) };
        assignment.applied_to(&self.loaded.settings)?;
        Ok(Some(assignment))
    }
}

/// Empty if there is no such file.
fn read_table(path: &Path, source: &str) -> Result<Table> {
    let text =
        read_text(path).with_context(|| format!("cannot read {source}; save it as UTF-8 text, or move it away"))?;
    let text = text.unwrap_or_default();
    // The parser's own message quotes the line, which may hold a key.
    text.parse().map_err(|error: toml::de::Error| {
        let line = error
            .span()
            .map_or(1, |span| text.as_bytes().iter().take(span.start).filter(|&&byte| byte == b'\n').count() + 1);
        anyhow!("{source}, line {line}, is not valid TOML: {}; fix that line", error.message())
    })
}

/// The project's `.env` is mostly its own business, so lines that are not Galley's are skipped.
fn read_dotenv(inputs: &Inputs) -> Vec<Assignment> {
    let pairs = dotenv::read_file(&inputs.project_root.join(DOTENV_FILE), &inputs.variables).into_iter();
    let assignments = pairs.filter_map(|(name, value)| {
        let (_, key) = DOTENV.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name))?;
        Assignment::new(key, value.into(), DOTENV_FILE)
    });
    // A `BASE_URL` of `/app` is the project's own.
    assignments.filter(|assignment| assignment.applied_to(&Settings::default()).is_ok()).collect()
}
