//! Reads the packages, and what each depends on, out of lock files.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

#[derive(Clone, Debug, Default)]
pub(super) struct Package {
    /// As a package URL spells it.
    pub kind: &'static str,
    pub name: String,
    pub version: Option<String>,
    pub sha256: Option<String>,
    /// It is part of the project itself.
    pub is_own: bool,
    /// Places in the same list.
    pub uses: Vec<usize>,
}

pub(super) fn is_lock_file(name: &str) -> bool {
    ["cargo.lock", "package-lock.json", "npm-shrinkwrap.json", "uv.lock", "poetry.lock"].contains(&name)
        || (name.starts_with("requirements") && name.ends_with(".txt"))
}

/// `name` is in lower case.
pub(super) fn read(name: &str, text: &str) -> Result<Vec<Package>> {
    let text = text.trim_start_matches('\u{feff}');
    match name {
        "cargo.lock" => from_toml("cargo", text),
        "uv.lock" | "poetry.lock" => from_toml("pypi", text),
        _ if name.ends_with(".json") => npm(&serde_json::from_str(text)?),
        _ => Ok(requirements(text)),
    }
}

fn python_name(name: &str) -> String {
    name.to_lowercase().split(['-', '_', '.']).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}

/// Cargo, uv and Poetry all have a `[[package]]` for each, and differ in how they name a dependency.
fn from_toml(kind: &'static str, text: &str) -> Result<Vec<Package>> {
    let line = |error: &toml::de::Error| {
        error.span().map_or(1, |span| text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1)
    };
    let lock: Value = toml::from_str(text).map_err(|error| anyhow!("line {}: {}", line(&error), error.message()))?;
    let entries = lock["package"].as_array().map_or(&[][..], Vec::as_slice);
    let spelt = |name: &str| if kind == "pypi" { python_name(name) } else { name.to_owned() };
    let mut places: HashMap<String, Vec<usize>> = HashMap::new();
    for (at, entry) in entries.iter().enumerate() {
        places.entry(spelt(entry["name"].as_str().context("a package has no name")?)).or_default().push(at);
    }
    let find = |name: &str, version: Option<&str>| -> Vec<usize> {
        let named = places.get(&spelt(name)).into_iter().flatten().copied();
        named.filter(|at| version.is_none_or(|version| entries[*at]["version"] == version)).collect()
    };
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
        let keyed = entry["dependencies"]
            .as_object()
            .into_iter()
            .flat_map(|used| used.keys())
            .flat_map(|name| find(name, None));
        let source = &entry["source"];
        Package {
            kind,
            name: spelt(entry["name"].as_str().unwrap_or_default()),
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

fn npm(lock: &Value) -> Result<Vec<Package>> {
    // Each package under the folder that it is installed in, as lock files have had it since version 2.
    let mut entries: Vec<(String, &Value)> =
        lock["packages"].as_object().into_iter().flatten().map(|(path, entry)| (path.clone(), entry)).collect();
    let mut open = Vec::from_iter(entries.is_empty().then(|| (String::new(), lock)));
    while let Some((folder, entry)) = open.pop() {
        for (name, inner) in
            entry["dependencies"].as_object().into_iter().flatten().filter(|(_, inner)| inner.is_object())
        {
            open.push((format!("{folder}/node_modules/{name}").trim_start_matches('/').to_owned(), inner));
        }
        entries.push((folder, entry));
    }
    anyhow::ensure!(lock["lockfileVersion"].is_u64(), "it has no lockfileVersion");
    let links: HashMap<String, &str> = entries
        .iter()
        .filter(|(_, entry)| entry["link"] == true)
        .filter_map(|(path, entry)| Some((path.clone(), entry["resolved"].as_str()?)))
        .collect();
    entries.retain(|(path, _)| !links.contains_key(path));
    let places: HashMap<&str, usize> = entries.iter().enumerate().map(|(at, (path, _))| (path.as_str(), at)).collect();
    let package = |(path, entry): &(String, &Value)| {
        // Node looks in each `node_modules` from the nearest upwards.
        let find = |name: &String| {
            let mut folders = std::path::Path::new(path)
                .ancestors()
                .map(|folder| folder.join("node_modules").join(name).to_string_lossy().into_owned());
            folders.find_map(|folder| places.get(links.get(&folder).copied().unwrap_or(&folder)).copied())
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

/// What pip-compile and uv write after a pin, `# via a`, says who uses it.
fn requirements(text: &str) -> Vec<Package> {
    let (mut packages, mut users, mut is_via) = (Vec::<Package>::new(), Vec::new(), false);
    for line in text.lines().map(str::trim) {
        let name: String = line.chars().take_while(|c| c.is_ascii_alphanumeric() || "-_.".contains(*c)).collect();
        if let Some(comment) = line.strip_prefix('#').map(str::trim) {
            is_via |= comment == "via" || comment.starts_with("via ");
            let names = comment
                .strip_prefix("via")
                .filter(|rest| rest.is_empty() || rest.starts_with(' '))
                .unwrap_or(comment)
                .split(',');
            users.extend(
                names
                    .filter(|_| is_via)
                    .filter_map(|user| Some((python_name(user.trim()), packages.len().checked_sub(1)?))),
            );
        } else if name.starts_with(char::is_alphanumeric) && !line[name.len()..].starts_with([':', '+', '/']) {
            let pin = line
                .split([';', '#'])
                .next()
                .and_then(|wanted| wanted.split_once("=="))
                .map(|(_, rest)| rest.trim_start_matches(['=', ' ']));
            let version = pin
                .and_then(|rest| rest.split([' ', '\\', ',']).next())
                .filter(|version| !version.is_empty() && !version.contains('*'));
            packages.push(Package {
                kind: "pypi",
                name: python_name(&name),
                version: version.map(str::to_owned),
                ..Package::default()
            });
            is_via = false;
        }
    }
    let places: HashMap<String, usize> =
        packages.iter().enumerate().map(|(at, package)| (package.name.clone(), at)).collect();
    users
        .into_iter()
        .filter_map(|(user, used)| Some((*places.get(&user)?, used)))
        .for_each(|(user, used)| packages[user].uses.push(used));
    packages
}
