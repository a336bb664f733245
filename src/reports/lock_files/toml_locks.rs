//! Reads `Cargo.lock`, `uv.lock` and `poetry.lock`.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::listing::{Package, python_name};

/// Cargo, uv and Poetry all have a `[[package]]` for each, and differ in how they name a dependency.
pub fn read(kind: &'static str, text: &str) -> Result<Vec<Package>> {
    let line = |error: &toml::de::Error| {
        error.span().map_or(1, |span| text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1)
    };
    let lock: Value = toml::from_str(text).map_err(|error| anyhow!("line {}: {}", line(&error), error.message()))?;
    let entries = lock["package"].as_array().map_or(&[][..], Vec::as_slice);
    let normalised = |name: &str| if kind == "pypi" { python_name(name) } else { name.to_owned() };
    let mut indexes: HashMap<String, Vec<usize>> = HashMap::new();
    for (at, entry) in entries.iter().enumerate() {
        indexes.entry(normalised(entry["name"].as_str().context("a package has no name")?)).or_default().push(at);
    }
    let find = |name: &str, version: Option<&str>| -> Vec<usize> {
        let named = indexes.get(&normalised(name)).into_iter().flatten().copied();
        named.filter(|at| version.is_none_or(|version| entries[*at]["version"] == version)).collect()
    };
    // Cargo writes `NAME` or `NAME VERSION`, and uv a table.
    let named = |used: &Value| match used.as_str().map(|words| words.split(' ').collect::<Vec<_>>()) {
        Some(words) => find(words[0], words.get(1).copied()),
        None => find(used["name"].as_str().unwrap_or_default(), used["version"].as_str()),
    };
    let package = |entry: &Value| {
        let groups = ["optional-dependencies", "dev-dependencies"]
            .into_iter()
            .filter_map(|key| entry[key].as_object())
            .flat_map(|groups| groups.values());
        let listed = groups.chain([&entry["dependencies"]]).filter_map(Value::as_array).flatten().flat_map(named);
        // Poetry has a table with each name as a key.
        let keyed = entry["dependencies"]
            .as_object()
            .into_iter()
            .flat_map(|used| used.keys())
            .flat_map(|name| find(name, None));
        let source = &entry["source"];
        Package {
            kind,
            name: normalised(entry["name"].as_str().unwrap_or_default()),
            version: entry["version"].as_str().map(str::to_owned),
            sha256: entry["checksum"]
                .as_str()
                .filter(|sum| sum.len() == 64 && hex::decode(sum).is_ok())
                .map(str::to_owned),
            is_own: (kind == "cargo" && source.is_null())
                || source["editable"].is_string()
                || source["virtual"].is_string(),
            uses: listed.chain(keyed).collect(),
        }
    };
    Ok(entries.iter().map(package).collect())
}
