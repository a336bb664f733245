//! Reads `package-lock.json` and `npm-shrinkwrap.json`.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::listing::Package;

pub fn read(lock: &Value) -> Result<Vec<Package>> {
    // Each package under the folder that it is installed in, as lock files have had it since version 2.
    let mut entries: Vec<(String, &Value)> =
        lock["packages"].as_object().into_iter().flatten().map(|(path, entry)| (path.clone(), entry)).collect();
    // Version 1 nests them instead.
    let mut pending = if entries.is_empty() { vec![(String::new(), lock)] } else { Vec::new() };
    while let Some((folder, entry)) = pending.pop() {
        for (name, inner) in
            entry["dependencies"].as_object().into_iter().flatten().filter(|(_, inner)| inner.is_object())
        {
            pending.push((format!("{folder}/node_modules/{name}").trim_start_matches('/').to_owned(), inner));
        }
        entries.push((folder, entry));
    }
    ensure!(lock["lockfileVersion"].is_u64(), "it has no lockfileVersion");
    let links: HashMap<String, &str> = entries
        .iter()
        .filter(|(_, entry)| entry["link"] == true)
        .filter_map(|(path, entry)| Some((path.clone(), entry["resolved"].as_str()?)))
        .collect();
    entries.retain(|(path, _)| !links.contains_key(path));
    let indexes: HashMap<&str, usize> = entries.iter().enumerate().map(|(at, (path, _))| (path.as_str(), at)).collect();
    let package = |(path, entry): &(String, &Value)| {
        // Node looks in each `node_modules` from the nearest upwards.
        let find = |name: &String| {
            let mut folders = Path::new(path)
                .ancestors()
                .map(|folder| folder.join("node_modules").join(name).to_string_lossy().into_owned());
            folders.find_map(|folder| indexes.get(links.get(&folder).copied().unwrap_or(&folder)).copied())
        };
        let kinds = ["requires", "dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];
        let installed = path.rsplit_once("node_modules/").map(|(_, name)| name);
        Package {
            kind: "npm",
            name: entry["name"]
                .as_str()
                .or(installed)
                .unwrap_or(if path.is_empty() { "project" } else { path })
                .to_owned(),
            version: entry["version"].as_str().map(str::to_owned),
            sha256: None,
            is_own: installed.is_none(),
            uses: kinds
                .into_iter()
                .filter_map(|kind| entry[kind].as_object())
                .flat_map(|used| used.keys())
                .filter_map(find)
                .collect(),
        }
    };
    Ok(entries.iter().map(package).collect())
}
