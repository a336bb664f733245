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
}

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
    let chosen: String = names.iter().map(|name| format!(" -p {}", quoted(name))).collect();
    Ok(Subset {
        command: TestCommand::plain(format!("cargo test --no-fail-fast{chosen}")),
        names,
        total: packages.len(),
        unit: "crates",
    })
}
