//! Reads `yarn.lock`.

use std::collections::HashMap;

use anyhow::{Context, Result};

use super::listing::Package;

/// Both of Yarn's formats: an entry is a line of requests, with its fields indented below it.
pub fn read(text: &str) -> Result<Vec<Package>> {
    // A request is `NAME@RANGE`, and a name may start with `@`.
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
