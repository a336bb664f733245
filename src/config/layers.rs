//! Reads each layer of settings and lays them over one another, remembering where every value came from.

use std::collections::BTreeMap;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use toml::{Table, Value};

use super::keys::{DOTENV, Form, KEYS, Key, VARIABLES};
use super::restrictions::{is_meant_to_restrict, unread_restriction};
use super::trust::Trust;
use super::{Folders, Settings, read_text};

const PROJECT_FILE: &str = ".galley/config.toml";
const DOTENV_FILE: &str = ".env";
/// Whoever sets one of these has chosen where their code goes.
const MODEL_CHOICES: [&str; 3] = ["backend.provider", "backend.base_url", "backend.model"];

/// Where settings come from. Kept, so that they can be read again once the user trusts the project.
#[derive(Clone, Debug)]
pub struct Inputs {
    pub folders: Folders,
    pub project_root: PathBuf,
    /// The folder in which this project's trust is recorded.
    pub project_data: PathBuf,
    pub variables: BTreeMap<String, String>,
    /// The flag as it is typed, the setting that it stands for, and its value.
    pub flags: Vec<(&'static str, &'static str, String)>,
    /// `--trust`: for this run only.
    pub trusted: bool,
    pub others: Others,
}

/// Turns another tool's settings into Galley's.
type Translate = fn(Table) -> Table;

/// Where other tools keep what Galley also reads. Galley's own files win over these.
#[derive(Clone, Debug)]
pub struct Others {
    /// Settings and their values, in place of Galley's own defaults.
    pub defaults: Vec<(&'static str, &'static str)>,
    pub users_files: Vec<(PathBuf, Translate)>,
    pub project_files: Vec<(&'static str, Translate)>,
    /// These hold extensions, as Galley's own folders do.
    pub users_folders: Vec<PathBuf>,
    pub project_folders: Vec<&'static str>,
    /// The name of the commit trailer with a patch's hash.
    pub trailer: &'static str,
    /// A project that has this folder keeps its choice of model in `.env`.
    pub dotenv_marker: Option<&'static str>,
    /// What the MCP server's own tools are listed under, and how another tool's names for them become Galley's.
    pub tool_prefix: &'static str,
    pub own_tool_name: fn(&str) -> String,
}

impl Default for Others {
    fn default() -> Self {
        let (defaults, users_files, project_files, users_folders, project_folders) = Default::default();
        Self {
            defaults,
            users_files,
            project_files,
            users_folders,
            project_folders,
            trailer: "Galley-Attest",
            dotenv_marker: None,
            tool_prefix: "galley.",
            own_tool_name: str::to_owned,
        }
    }
}

/// One value for one setting, fit to be shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Entry {
    pub key: &'static str,
    /// As TOML, with keys masked; `None` if it is not set.
    pub value: Option<String>,
    pub source: String,
}

#[derive(Clone, Debug)]
pub struct Config {
    pub settings: Settings,
    pub inputs: Inputs,
    pub warnings: Vec<String>,
    /// What is wrong in the settings files. Only `load_despite_errors` gives a `Config` that has any.
    pub errors: Vec<String>,
    pub trust: Trust,
    pub(super) sources: BTreeMap<&'static str, String>,
    /// The `[providers]` table of the user's file.
    pub(super) own_providers: Table,
}

pub(super) struct Assignment {
    pub key: &'static Key,
    pub value: Value,
    pub source: String,
}

impl Assignment {
    pub fn entry(&self) -> Entry {
        Entry { key: self.key.name, value: Some(show(self.key, &self.value)), source: self.source.clone() }
    }
}

impl Config {
    /// Later wins: defaults, the user's file, their choices of provider and theme, the project's file, `.env`, variables, flags.
    pub fn load(inputs: Inputs) -> Result<Self> {
        let config = Self::load_despite_errors(inputs)?;
        ensure!(config.errors.is_empty(), "{}", config.errors.join("\n"));
        Ok(config)
    }

    /// Leaves out each file or value that cannot be used. A restriction may be among them, so this is only for
    /// commands that show the settings or help to mend them.
    pub fn load_despite_errors(inputs: Inputs) -> Result<Self> {
        let mut config = Self {
            settings: Settings::default(),
            warnings: Vec::new(),
            errors: Vec::new(),
            trust: Trust::default(),
            sources: BTreeMap::new(),
            own_providers: Table::new(),
            inputs: inputs.clone(),
        };
        let others = &inputs.others;
        let as_it_is: Translate = std::convert::identity;
        let defaults: Vec<Assignment> =
            others.defaults.iter().filter_map(|(key, value)| assignment(key, (*value).into(), "default")).collect();
        config.assign_all(defaults.iter())?;
        let own = [inputs.folders.settings_file(), inputs.folders.choice_file(), inputs.folders.theme_file()]
            .map(|file| (file, as_it_is));
        for (file, translate) in others.users_files.iter().chain(&own) {
            let layer = config.read_file(file, &file.display().to_string(), *translate);
            config.assign_all(layer.iter())?;
        }

        let variables =
            VARIABLES.iter().filter_map(|(name, key)| Some((*name, *key, inputs.variables.get(*name)?.clone())));
        let given: Vec<Assignment> = variables
            .chain(inputs.flags.clone())
            .filter_map(|(source, key, text)| assignment(key, text.into(), source))
            .collect();

        let mut project = Vec::new();
        for (name, translate) in others.project_files.iter().chain(&[(PROJECT_FILE, as_it_is)]) {
            project.extend(config.read_file(&inputs.project_root.join(name), name, *translate));
        }
        let mut dotenv = read_dotenv(&inputs);
        if config.takes_model_from(&dotenv, project.iter().chain(&given)) {
            project.append(&mut dotenv);
        }
        config.assign_project(&project, &dotenv)?;
        config.assign_all(given.iter())?;
        config.name_dotenv_choices();
        Ok(config)
    }

    /// Most applications have names such as `BASE_URL` in their `.env` for themselves. `later` are the other layers
    /// that are still to be assigned.
    fn takes_model_from<'a>(&self, dotenv: &[Assignment], mut later: impl Iterator<Item = &'a Assignment>) -> bool {
        let chooses = |assignment: &Assignment| MODEL_CHOICES.contains(&assignment.key.name);
        let is_chosen = MODEL_CHOICES.iter().any(|key| self.sources.contains_key(key)) || later.any(chooses);
        let marker = self.inputs.others.dotenv_marker.map(|name| self.inputs.project_root.join(name));
        marker.is_some_and(|marker| marker.is_dir()) || (!is_chosen && dotenv.iter().any(chooses))
    }

    fn name_dotenv_choices(&mut self) {
        let used = self.entries().into_iter().filter(|entry| entry.source == DOTENV_FILE);
        let used: Vec<String> =
            used.map(|entry| format!("{} = {}", entry.key, entry.value.unwrap_or_default())).collect();
        if !used.is_empty() {
            self.warnings.push(format!("From the project's .env: {}. --model chooses another model.", used.join(", ")));
        }
    }

    /// Assigns those of the project's values that need no trust or have it. `unused` are those of a `.env` that is
    /// passed over in this run.
    fn assign_project(&mut self, project: &[Assignment], unused: &[Assignment]) -> Result<()> {
        let before = self.settings.clone();
        let loosens = |assignment: &&Assignment| {
            with(&before, assignment).is_ok_and(|after| (assignment.key.loosens)(&before, &after))
        };
        let extensions = super::extensions::as_settings(&self.inputs);
        let guarded = project.iter().filter(loosens).chain(&extensions).collect();
        self.trust = Trust::of(&self.inputs, guarded, unused.iter().filter(loosens).collect());
        let granted = self.trust.granted;
        self.assign_all(project.iter().filter(|assignment| granted || !loosens(assignment)))
    }

    /// Whether the model's name is from one of the project's files, and so may not be the user's choice.
    pub fn has_model_from_project(&self) -> bool {
        let mut files =
            self.inputs.others.project_files.iter().map(|(name, _)| *name).chain([PROJECT_FILE, DOTENV_FILE]);
        self.sources.get("backend.model").is_some_and(|source| files.any(|name| name == source))
    }

    /// Every setting, with the value in force and where it came from.
    pub fn entries(&self) -> Vec<Entry> {
        let table = Table::try_from(&self.settings).unwrap_or_default();
        let entry = |key: &'static Key| {
            let value =
                key.name.split_once('.').map_or(table.get(key.name), |(section, name)| table.get(section)?.get(name));
            let source = self.sources.get(key.name).map_or("default", String::as_str).to_owned();
            Entry { key: key.name, value: value.map(|value| show(key, value)), source }
        };
        KEYS.iter().map(entry).collect()
    }

    /// What the user should hear at the start: misspelt keys, and what is left out for want of trust.
    pub fn notices(&self) -> Vec<String> {
        let keys: Vec<&str> = self.trust.asks.iter().map(|(entry, _)| entry.key).collect();
        let left_out = format!("Left out until you trust this project (`galley trust`): {}.", keys.join(", "));
        self.warnings.iter().cloned().chain((!self.trust.granted).then_some(left_out)).collect()
    }

    /// The entries as a table, one a line.
    pub fn describe(&self) -> String {
        let row = |entry: &Entry| {
            let setting = format!("{} = {}", entry.key, entry.value.as_deref().unwrap_or("(not set)"));
            format!("{setting:<52} # {}\n", entry.source)
        };
        let mut table: String = self.entries().iter().map(row).collect();
        if !self.trust.granted {
            table += &format!("\nLeft out until you trust the project:\n{}\n", self.trust.describe());
        }
        table
    }

    pub(super) fn assign(&mut self, assignment: &Assignment) -> Result<()> {
        self.settings = with(&self.settings, assignment)?;
        let source = self.sources.entry(assignment.key.name).or_default();
        let adds = assignment.key.form == Form::List && !source.is_empty();
        *source = if adds { format!("{source} + {}", assignment.source) } else { assignment.source.clone() };
        Ok(())
    }

    /// The file's usable values. What is wrong in it joins `errors`.
    fn read_file(&mut self, path: &Path, source: &str, translate: Translate) -> Vec<Assignment> {
        let table = read_table(path, source).unwrap_or_else(|error| {
            self.errors.push(format!("{error:#}"));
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
                    Err(error) => self.errors.push(format!("{error:#}")),
                }
            }
        }
        assignments
    }

    fn read_providers(&mut self, providers: Table, path: &Path, source: &str) {
        if path != self.inputs.folders.settings_file() {
            self.warnings.push(format!(
                "{source}: [providers] is ignored, since only your own settings can say where a key goes"
            ));
            return;
        }
        match super::providers::catalog(&providers) {
            Ok(_) => self.own_providers = providers,
            Err(error) => self.errors.push(format!("{source}: {error:#}")),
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
                "{source}: {name} is not a setting, so Galley could not keep to it. Mend or remove it; {hint}"
            );
            self.warnings.push(format!("{source}: {name} is not a setting, and is ignored; {hint}"));
            return Ok(None);
        };
        ensure!(
            earlier.iter().all(|earlier| earlier.key.name != key.name),
            "{source} sets {} twice, spelled in two ways; keep one",
            key.name
        );
        if let Some(field) = unread_restriction(key, &value) {
            return Err(anyhow!(
                "{source}: {} has no field {field}, so Galley could not keep to it. Remove it, or write enabled = false",
                key.name
            ));
        }
        let Some(assignment) = assignment(key.name, value, source) else { return Ok(None) };
        with(&self.settings, &assignment)?;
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
        anyhow!("{source}, line {line}, is not valid TOML: {}; mend that line", error.message())
    })
}

pub(super) fn assignment(name: &str, value: Value, source: &str) -> Option<Assignment> {
    let key = Key::named(name)?;
    Some(Assignment { key, value: key.normalise(value)?, source: source.to_owned() })
}

/// `settings` with one more value, or why that value will not do.
fn with(settings: &Settings, Assignment { key, value, source }: &Assignment) -> Result<Settings> {
    let mut table = Table::try_from(settings)?;
    let (section, name) = match key.name.split_once('.') {
        Some((section, name)) => (table.get_mut(section).and_then(Value::as_table_mut), name),
        None => (Some(&mut table), key.name),
    };
    if let Some(section) = section {
        match (section.get_mut(name), value) {
            (Some(Value::Array(earlier)), Value::Array(more)) if key.form == Form::List => {
                earlier.extend(more.iter().cloned())
            }
            (Some(Value::Table(earlier)), Value::Table(more)) => earlier.extend(more.clone()),
            _ => drop(section.insert(name.to_owned(), value.clone())),
        }
    }
    let complain = |cause: &str| anyhow!("{source}: {} cannot be {}: {cause}", key.name, show(key, value));
    let settings: Settings = table.try_into().map_err(|error: toml::de::Error| {
        let cause = error
            .message()
            .replace("a nonzero u64", "a whole number above 0")
            .replace("a nonzero u32", "a whole number above 0");
        let cause = cause
            .replace("expected i64", "expected whole seconds")
            .replace("expected u32", "expected a whole number")
            .replace("expected f64", "expected a number");
        complain(cause.find("expected").map_or(&cause, |at| &cause[at..]))
    })?;
    match (key.name, value) {
        ("backend.base_url", Value::String(url))
            if !reqwest::Url::parse(url).is_ok_and(|url| ["http", "https"].contains(&url.scheme())) =>
        {
            Err(complain("expected an address such as http://localhost:11434/v1"))
        }
        ("backend.api_key", Value::String(key)) if !key.chars().all(|c| c.is_ascii_graphic()) => {
            Err(complain("a key has no spaces or special characters; copy it again"))
        }
        ("sandbox.hidden", _) => {
            match settings.sandbox.hidden.iter().find_map(|entry| super::check_path_pattern(entry).err()) {
                Some(cause) => Err(complain(&cause)),
                None => Ok(settings),
            }
        }
        ("secrets.patterns", _) => {
            match settings.secrets.patterns.iter().find_map(|pattern| regex::bytes::Regex::new(pattern).err()) {
                Some(error) => Err(complain(&format!("expected regular expressions; {error}"))),
                None => Ok(settings),
            }
        }
        _ => Ok(settings),
    }
}

fn show(key: &Key, value: &Value) -> String {
    let masked = |text: &str| text.split_once('=').map_or(text.to_owned(), |(name, _)| format!("{name}=…"));
    match (key.name, value) {
        _ if key.form == Form::Secret => "\"********\"".to_owned(),
        ("mcp_servers", Value::Table(servers)) => {
            let mut servers = servers.clone();
            for (name, field) in servers.iter_mut().filter_map(|(_, server)| server.as_table_mut()).flatten() {
                match field {
                    Value::String(url) if name == "url" => *url = without_credentials(url),
                    // Which variable a value names is what the user has to judge.
                    Value::Table(named) => named
                        .iter_mut()
                        .filter(|(_, value)| !value.to_string().contains("${"))
                        .for_each(|(_, value)| *value = "…".into()),
                    _ => {}
                }
            }
            Value::Table(servers).to_string()
        }
        _ if key.form == Form::Files => format!("[{}]", value[0].as_str().unwrap_or_default()),
        ("backend.base_url", Value::String(url)) => format!("{:?}", without_credentials(url)),
        // These values are often passwords, but which variables are set is what the user has to judge.
        ("sandbox.env", Value::Array(entries)) => {
            format!("{:?}", entries.iter().filter_map(Value::as_str).map(masked).collect::<Vec<_>>())
        }
        (_, Value::String(text)) => format!("{text:?}"),
        _ => value.to_string(),
    }
}

/// An address that is safe to show or log.
pub fn without_credentials(address: &str) -> String {
    match reqwest::Url::parse(address) {
        Ok(mut url) if url.password().is_some() || !url.username().is_empty() || url.query().is_some() => {
            let _ = (url.set_username(""), url.set_password(None));
            url.set_query(None);
            url.into()
        }
        _ => address.to_owned(),
    }
}

/// The project's `.env` is mostly its own business, so lines that are not Galley's are passed over.
fn read_dotenv(inputs: &Inputs) -> Vec<Assignment> {
    let pairs = super::dotenv::read_file(&inputs.project_root.join(DOTENV_FILE), &inputs.variables).into_iter();
    let assignments = pairs.filter_map(|(name, value)| {
        let (_, key) = DOTENV.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name))?;
        assignment(key, value.into(), DOTENV_FILE)
    });
    // A `BASE_URL` of `/app` is the project's own.
    assignments.filter(|assignment| with(&Settings::default(), assignment).is_ok()).collect()
}
