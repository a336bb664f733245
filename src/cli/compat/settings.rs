//! Where other tools keep their settings, and how their keys become Galley's.

use std::collections::BTreeMap;
use std::path::PathBuf;

use toml::{Table, Value};

use super::names::Identity;
use crate::config::{Compat, Folders};

pub fn other_tools(folders: &Folders, variables: &BTreeMap<String, String>, identity: Identity) -> Compat {
    let config_home = variables.get("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let config_home = config_home.or(folders.home.as_ref().map(|home| home.join(".config")));
    let mut compat = Compat {
        project_files: vec![
            (".opendev/config.toml", from_opendev),
            ("devit.toml", from_devit),
            (".devit/devit.toml", from_devit),
        ],
        project_folders: vec![".dext", ".opendev", ".devit"],
        dotenv_marker: Some(".opendev"),
        own_tool_name,
        ..Compat::default()
    };
    if let Some(config_home) = config_home {
        compat.users_files.push((config_home.join("opendev/config.toml"), from_opendev));
        compat.users_folders.push(config_home.join("opendev"));
    }
    if let Some(home) = &folders.home {
        compat.users_folders.push(home.join(".dext"));
    }
    if identity == Identity::Devit {
        compat.defaults = vec![("policy.approval", "untrusted"), ("policy.sandbox", "read-only")];
        compat.tool_prefix = "devit.";
        compat.trailer = "DevIt-Attest";
    }
    compat
}

fn own_tool_name(name: &str) -> String {
    match name.strip_prefix("devit.") {
        Some(rest) => format!("galley.{rest}"),
        None => name.to_owned(),
    }
}

/// Removes the value at a dotted name, in any letter case.
fn take(table: &mut Table, name: &str) -> Option<Value> {
    let (first, rest) = name.split_once('.').map_or((name, None), |(first, rest)| (first, Some(rest)));
    let key = table.keys().find(|key| key.eq_ignore_ascii_case(first))?.clone();
    match rest {
        Some(rest) => take(table.get_mut(&key)?.as_table_mut()?, rest),
        None => table.remove(&key),
    }
}

fn rename(table: &mut Table, theirs: &str, (section, key): (&str, &str)) {
    let known = table.keys().find(|known| known.eq_ignore_ascii_case(section)).cloned();
    if let Some(value) = take(table, theirs)
        && let Value::Table(section) = table.entry(known.unwrap_or(section.to_owned())).or_insert(Table::new().into())
    {
        section.insert(key.to_owned(), value);
    }
}

fn from_devit(mut table: Table) -> Table {
    rename(&mut table, "sandbox.mem_limit_mb", ("sandbox", "mem_mb"));
    // Galley has no such settings, and would warn about them.
    take(&mut table, "sandbox.cpu_limit");
    take(&mut table, "git.max_staged_files");
    table
}

fn from_opendev(mut table: Table) -> Table {
    rename(&mut table, "approval_policy", ("policy", "approval"));
    rename(&mut table, "max_turns", ("agent", "max_turns"));
    rename(&mut table, "model.name", ("backend", "model"));
    rename(&mut table, "model.temperature", ("backend", "temperature"));
    rename(&mut table, "model.context_window", ("backend", "context_window"));
    // OpenDev's documented example has this line below a table's heading, and so inside that table.
    if let Some(switch) = take_nested(&mut table, "hooks_enabled") {
        table.insert("hooks_enabled".to_owned(), switch);
    }
    table
}

fn take_nested(table: &mut Table, name: &str) -> Option<Value> {
    take(table, name).or_else(|| {
        table.iter_mut().find_map(|(_, value)| match value {
            Value::Table(inner) => take_nested(inner, name),
            Value::Array(items) => items.iter_mut().find_map(|item| take_nested(item.as_table_mut()?, name)),
            _ => None,
        })
    })
}
