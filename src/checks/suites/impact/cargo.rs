//! Cargo: the crates that changed, and those that depend on them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::graph::{Graph, has_extension};
use super::subset::{Doubt, Subset};
use crate::checks::suites::report::QueryStage;
use crate::checks::suites::suite::{TestCommand, quoted};
use crate::repo::{RelPath, View};

#[derive(Deserialize)]
struct Metadata {
    workspace_root: PathBuf,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    manifest_path: PathBuf,
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    /// `None` for an ordinary one.
    kind: Option<String>,
    features: Vec<String>,
}

/// With one of these, a crate can run or read another that it does not depend on.
const REACHES_OUT: [&str; 8] =
    ["Command::new", "cargo_bin", "escargot", "libloading", "xshell", "duct::", "\"..\"", "../"];

pub(super) fn pick(view: View<'_>, changed: &[RelPath], query: QueryStage<'_>) -> Result<Subset, Doubt> {
    // A query that fails gives no answer, which is a doubt like any other.
    let answer =
        query("cargo metadata --no-deps --offline --format-version 1 > \"$GALLEY_REPORT\"").unwrap_or_default();
    let Metadata { workspace_root, packages } =
        serde_json::from_slice(&answer).map_err(|_| "`cargo metadata` fails")?;
    let folder_of = |package: &Package| {
        package.manifest_path.parent().and_then(|folder| folder.strip_prefix(&workspace_root).ok()).map(Path::to_owned)
    };
    let owner = |path: &Path| {
        let owners = packages
            .iter()
            .filter_map(|package| Some((folder_of(package).filter(|folder| path.starts_with(folder))?, package)));
        owners.max_by_key(|(folder, _)| folder.components().count())
    };
    let graph = Graph::new(view, &["rs"], changed);
    let (code, others): (Vec<RelPath>, Vec<RelPath>) =
        changed.iter().cloned().partition(|path| has_extension(path, &["rs"]));
    graph.code_among(&others)?;
    // `#[path]` and `include!` reach across crates.
    let includers = graph.files().iter().filter(|file| {
        let text = graph.text(file);
        let names =
            |path: &RelPath| text.contains(&format!("/{}\"", path.file_name().unwrap_or_default().to_string_lossy()));
        text.contains("../") && code.iter().any(names)
    });

    // The crates whose own code differs, and those in which only the tests do.
    let mut rebuilt = BTreeSet::new();
    let mut tested = BTreeSet::new();
    for path in code.iter().chain(includers) {
        let (folder, package) = owner(path).ok_or(format!("{path} is in no crate of the workspace"))?;
        let is_only_for_tests = ["tests", "benches", "examples"].iter().any(|name| path.starts_with(folder.join(name)));
        let is_foreign = path.folders().any(|above| {
            above.starts_with(&folder) && above != folder && view.kind(&above.join("Cargo.toml")).is_some()
        });
        if is_foreign {
            return Err(format!("{path} is in a crate outside the workspace"));
        }
        if is_only_for_tests {
            tested.insert(package.name.as_str());
        } else {
            rebuilt.insert(package.name.as_str());
        }
    }
    let mut pending: Vec<&str> = rebuilt.iter().copied().collect();
    while let Some(name) = pending.pop() {
        for package in &packages {
            for dependency in package.dependencies.iter().filter(|dependency| dependency.name == name) {
                tested.insert(&package.name);
                if dependency.kind.as_deref() != Some("dev") && rebuilt.insert(&package.name) {
                    pending.push(&package.name);
                }
            }
        }
    }
    let names: Vec<String> = rebuilt.union(&tested).map(|name| (*name).to_owned()).collect();
    let (selected, left_out): (Vec<&Package>, Vec<&Package>) =
        packages.iter().partition(|package| names.contains(&package.name));
    if !selected.is_empty() {
        for file in graph.files() {
            if owner(file).is_some_and(|(_, package)| !names.contains(&package.name)) {
                let text = graph.text(file);
                if REACHES_OUT.iter().any(|sign| text.contains(sign)) {
                    return Err(format!("{file} can run or read another crate"));
                }
            }
        }
    }
    if let Some(name) = built_differently(&selected, &left_out) {
        return Err(format!("the other crates turn on more features of {name}"));
    }
    let chosen: String = names.iter().map(|name| format!(" -p {}", quoted(name))).collect();
    Ok(Subset {
        command: TestCommand::plain(format!("cargo test --no-fail-fast{chosen}")),
        names,
        total: packages.len(),
        unit: "crates",
    })
}

/// A dependency of the `selected` crates that has fewer features without the crates that are `left_out`.
fn built_differently<'a>(selected: &[&Package], left_out: &[&'a Package]) -> Option<&'a str> {
    for theirs in left_out.iter().flat_map(|package| &package.dependencies) {
        let all_ours = selected.iter().flat_map(|package| &package.dependencies);
        let ours: Vec<&Dependency> = all_ours.filter(|ours| ours.name == theirs.name).collect();
        let is_on = |feature: &String| ours.iter().any(|ours| ours.features.contains(feature));
        if !ours.is_empty() && !theirs.features.iter().all(is_on) {
            return Some(&theirs.name);
        }
    }
    None
}
