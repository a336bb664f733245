//! One value for one setting: how it is checked, laid over the earlier ones, and shown.

use anyhow::{Result, anyhow};
use serde::Serialize;
use toml::{Table, Value};
use url::Url;

use super::keys::{Form, Key};
use super::{Settings, check_path_pattern};

/// One value for one setting, fit to be shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Entry {
    pub key: &'static str,
    /// As TOML, with keys masked; `None` if it is not set.
    pub value: Option<String>,
    pub source: String,
}

#[derive(Clone)]
pub(super) struct Assignment {
    pub key: &'static Key,
    pub value: Value,
    /// The file, the variable or the flag that it is from.
    pub source: String,
}

impl Assignment {
    /// `None` if there is no such setting, or the value is empty.
    pub fn new(name: &str, value: Value, source: &str) -> Option<Self> {
        let key = Key::named(name)?;
        Some(Self { key, value: key.normalise(value)?, source: source.to_owned() })
    }

    pub fn entry(&self) -> Entry {
        Entry { key: self.key.name, value: Some(show(self.key, &self.value)), source: self.source.clone() }
    }

    /// `settings` with this value, or why the value is not valid.
    pub fn applied_to(&self, settings: &Settings) -> Result<Settings> {
        let mut table = Table::try_from(settings)?;
        self.insert_into(&mut table);
        let settings = table.try_into().map_err(|error: toml::de::Error| self.invalid(&what_was_expected(&error)))?;
        match self.problem_in(&settings) {
            Some(cause) => Err(self.invalid(&cause)),
            None => Ok(settings),
        }
    }

    fn insert_into(&self, table: &mut Table) {
        let (section, name) = match self.key.name.split_once('.') {
            Some((section, name)) => (table.get_mut(section).and_then(Value::as_table_mut), name),
            None => (Some(table), self.key.name),
        };
        let Some(section) = section else { return };
        match (section.get_mut(name), &self.value) {
            (Some(Value::Array(earlier)), Value::Array(more)) if self.key.form == Form::List => {
                earlier.extend(more.iter().cloned());
            }
            (Some(Value::Table(earlier)), Value::Table(more)) => earlier.extend(more.clone()),
            _ => {
                section.insert(name.to_owned(), self.value.clone());
            }
        }
    }

    /// What is wrong with a value that has the right type.
    fn problem_in(&self, settings: &Settings) -> Option<String> {
        match (self.key.name, &self.value) {
            ("backend.base_url", Value::String(url)) if !is_http_address(url) => {
                Some("expected an address such as http://localhost:11434/v1".to_owned())
            }
            ("backend.api_key", Value::String(key)) if !key.chars().all(|c| c.is_ascii_graphic()) => {
                Some("a key has no spaces or special characters; copy it again".to_owned())
            }
            ("sandbox.hidden", _) => settings.sandbox.hidden.iter().find_map(|entry| check_path_pattern(entry).err()),
            ("secrets.patterns", _) => {
                let error =
                    settings.secrets.patterns.iter().find_map(|pattern| regex::bytes::Regex::new(pattern).err())?;
                Some(format!("expected regular expressions; {error}"))
            }
            _ => None,
        }
    }

    fn invalid(&self, cause: &str) -> anyhow::Error {
        let Self { key, value, source } = self;
        anyhow!("{source}: {} cannot be {}: {cause}", key.name, show(key, value))
    }
}

/// The part of serde's message that says what would do, with plain words for Rust's types.
fn what_was_expected(error: &toml::de::Error) -> String {
    let message = error
        .message()
        .replace("a nonzero u64", "a whole number above 0")
        .replace("a nonzero u32", "a whole number above 0")
        .replace("expected i64", "expected whole seconds")
        .replace("expected u32", "expected a whole number")
        .replace("expected f64", "expected a number");
    message[message.find("expected").unwrap_or(0)..].to_owned()
}

pub(super) fn is_http_address(address: &str) -> bool {
    Url::parse(address).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

/// The value as TOML, without the secrets in it.
pub(super) fn show(key: &Key, value: &Value) -> String {
    let masked = |text: &str| text.split_once('=').map_or(text.to_owned(), |(name, _)| format!("{name}=…"));
    match (key.name, value) {
        _ if key.form == Form::Secret => "\"********\"".to_owned(),
        ("mcp_servers", Value::Table(servers)) => {
            let mut servers = servers.clone();
            for (name, field) in servers.iter_mut().filter_map(|(_, server)| server.as_table_mut()).flatten() {
                match field {
                    Value::String(url) if name == "url" => *url = without_credentials(url),
                    // Which variable a value names is what the user has to judge.
                    Value::Table(named) => {
                        for (_, value) in named.iter_mut().filter(|(_, value)| !value.to_string().contains("${")) {
                            *value = "…".into();
                        }
                    }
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
    match Url::parse(address) {
        Ok(mut url) if url.password().is_some() || !url.username().is_empty() || url.query().is_some() => {
            url.set_query(None);
            // A URL without a host, such as `localhost:8080?key=…`, has no login.
            if url.has_host() && (url.set_username("").is_err() || url.set_password(None).is_err()) {
                return format!("{}://…", url.scheme());
            }
            url.into()
        }
        _ => address.to_owned(),
    }
}
