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
    /// Its dependencies, as indexes into `Listing::packages`.
    pub uses: Vec<usize>,
}

/// What one file lists.
#[derive(Default)]
pub(super) struct Listing {
    pub packages: Vec<Package>,
    /// Other files of requirements that it includes, each with its line number.
    pub includes: Vec<(usize, String)>,
    /// The lines that ask for a package without naming it.
    pub unnamed: Vec<usize>,
}

pub(super) fn is_lock_file(name: &str) -> bool {
    let locks =
        ["cargo.lock", "package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "uv.lock", "poetry.lock", "go.mod"];
    locks.contains(&name) || (name.contains("requirements") && name.ends_with(".txt"))
}

/// `name` is in lower case. A file of any other name is read as requirements.
pub(super) fn read(name: &str, text: &str) -> Result<Listing> {
    let packages = match name {
        "cargo.lock" => from_toml("cargo", text)?,
        "uv.lock" | "poetry.lock" => from_toml("pypi", text)?,
        "yarn.lock" => yarn(text)?,
        "go.mod" => go(text),
        _ if name.ends_with(".json") => npm(&serde_json::from_str(text)?)?,
        _ => return Ok(requirements(text)),
    };
    Ok(Listing { packages, ..Listing::default() })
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
    let normalised = |name: &str| if kind == "pypi" { python_name(name) } else { name.to_owned() };
    let mut indexes: HashMap<String, Vec<usize>> = HashMap::new();
    for (at, entry) in entries.iter().enumerate() {
        indexes.entry(normalised(entry["name"].as_str().context("a package has no name")?)).or_default().push(at);
    }
    let find = |name: &str, version: Option<&str>| -> Vec<usize> {
        let named = indexes.get(&normalised(name)).into_iter().flatten().copied();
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

fn npm(lock: &Value) -> Result<Vec<Package>> {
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
    anyhow::ensure!(lock["lockfileVersion"].is_u64(), "it has no lockfileVersion");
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
            let mut folders = std::path::Path::new(path)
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

/// Both of Yarn's formats: an entry is a line of requests, with its fields indented below it.
fn yarn(text: &str) -> Result<Vec<Package>> {
    let split = |request: &str| {
        let (at, _) = request.match_indices('@').find(|(at, _)| *at > 0)?;
        Some((request[..at].to_owned(), request[at + 1..].to_owned()))
    };
    let mut packages = Vec::<Package>::new();
    let mut indexes = HashMap::new();
    let mut needs = Vec::new();
    let mut is_package = false;
    let mut is_in_dependencies = false;
    for (number, line) in text.lines().enumerate() {
        let words = line.trim().replace('"', "");
        if words.is_empty() || words.starts_with('#') {
            continue;
        }
        if !line.starts_with(' ') {
            let requests = words.strip_suffix(':').with_context(|| format!("line {}: it is no entry", number + 1))?;
            let requests: Vec<(String, String)> = requests.split(", ").filter_map(split).collect();
            is_package = !requests.is_empty();
            if let Some((name, range)) = requests.first() {
                let aliased = range.strip_prefix("npm:").and_then(split).map(|(real, _)| real);
                let name = aliased.unwrap_or_else(|| name.clone());
                let is_own = range.starts_with("workspace:");
                packages.push(Package { kind: "npm", name, is_own, ..Package::default() });
            }
            indexes.extend(
                requests.into_iter().map(|(name, range)| ((name, range.replacen("npm:", "", 1)), packages.len() - 1)),
            );
        } else if let Some(package) = packages.last_mut().filter(|_| is_package) {
            let (key, value) = words.split_once(' ').unwrap_or((&words, ""));
            let key = key.trim_end_matches(':');
            if !line.starts_with("    ") {
                is_in_dependencies = ["dependencies", "optionalDependencies"].contains(&key);
                if key == "version" && package.version.is_none() {
                    package.version = Some(value.to_owned());
                }
            } else if is_in_dependencies {
                needs.push((packages.len() - 1, (key.to_owned(), value.replacen("npm:", "", 1))));
            }
        }
    }
    for (user, request) in needs {
        packages[user].uses.extend(indexes.get(&request));
    }
    Ok(packages)
}

/// A `go.mod` pins every module that the build needs, but does not say which needs which.
fn go(text: &str) -> Vec<Package> {
    let mut packages = Vec::new();
    let mut block = "";
    for line in text.lines() {
        let words: Vec<&str> = line.split("//").next().unwrap_or(line).split_whitespace().collect();
        match (block, &words[..]) {
            (_, [directive, "("]) => block = directive,
            (_, [")"]) => block = "",
            ("", ["require", name, version]) | ("require", [name, version]) => packages.push(Package {
                kind: "golang",
                name: name.trim_matches('"').to_owned(),
                version: Some((*version).to_owned()),
                ..Package::default()
            }),
            _ => {}
        }
    }
    packages
}

/// The value of a line that is one of pip's `flags`.
fn option<'a>(line: &'a str, flags: [&str; 2]) -> Option<&'a str> {
    let value = flags.iter().find_map(|flag| line.strip_prefix(flag))?;
    Some(value.split(" #").next().unwrap_or(value).trim_start_matches('=').trim().trim_matches(['"', '\'']))
}

/// What pip-compile and uv write after a pin, `# via a`, says who uses it.
fn requirements(text: &str) -> Listing {
    let mut packages = Vec::<Package>::new();
    let mut users = Vec::new();
    let mut is_via = false;
    let mut listing = Listing::default();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if let Some(file) = option(line, ["--requirement", "-r"]) {
            listing.includes.push((number, file.to_owned()));
            continue;
        }
        let line = option(line, ["--editable", "-e"]).unwrap_or(line);
        // An address or a path has no name of its own, unless `#egg=` gives one.
        let first = line.split([' ', '@', ';', '[']).next().unwrap_or(line);
        let is_address_or_path = !line.starts_with(['#', '-'])
            && (first.contains(['/', ':'])
                || first.starts_with('.')
                || [".whl", ".gz", ".zip"].iter().any(|ending| first.ends_with(ending)));
        let line = match line.split_once("egg=") {
            Some((_, egg)) if is_address_or_path => egg.split('&').next().unwrap_or(egg),
            _ if is_address_or_path => {
                if first != "." {
                    listing.unnamed.push(number);
                }
                continue;
            }
            // What follows `@` is an address, which may hold a password.
            _ => line.split('@').next().unwrap_or(line),
        };
        let name: String = line.chars().take_while(|c| c.is_ascii_alphanumeric() || "-_.".contains(*c)).collect();
        if let Some(comment) = line.strip_prefix('#').map(str::trim) {
            is_via |= comment == "via" || comment.starts_with("via ");
            let names = comment
                .strip_prefix("via")
                .filter(|rest| rest.is_empty() || rest.starts_with(' '))
                .unwrap_or(comment)
                .split(',');
            if is_via && let Some(last) = packages.len().checked_sub(1) {
                users.extend(names.map(|user| (python_name(user.trim()), last)));
            }
        } else if name.starts_with(char::is_alphanumeric) {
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
    let indexes: HashMap<String, usize> =
        packages.iter().enumerate().map(|(at, package)| (package.name.clone(), at)).collect();
    for (user, used) in users {
        if let Some(&user) = indexes.get(&user) {
            packages[user].uses.push(used);
        }
    }
    Listing { packages, ..listing }
}
