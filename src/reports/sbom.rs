//! A CycloneDX 1.5 bill of materials, from the project's lock files.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::lock_files::{self, Listing, Package};
use crate::checks::project_files;
use crate::repo::{Kind, RelPath, View};
use crate::text::decode_text;

const IN_A_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
const ROOT: &str = "project";

fn package_url(package: &Package) -> String {
    let version = package.version.as_ref().map(|version| format!("@{}", utf8_percent_encode(version, IN_A_URL)));
    format!("pkg:{}/{}{}", package.kind, utf8_percent_encode(&package.name, IN_A_URL), version.unwrap_or_default())
}

fn component(package: &Package, url: &str) -> Value {
    let kind = if package.is_own { "application" } else { "library" };
    let mut component = json!({"type": kind, "bom-ref": url, "name": package.name, "purl": url});
    if let Some(version) = &package.version {
        component["version"] = json!(version);
    }
    if let Some(sum) = &package.sha256 {
        component["hashes"] = json!([{"alg": "SHA-256", "content": sum}]);
    }
    component
}

/// Files that list packages in a form that is not read here.
const NOT_READ: [&str; 15] = [
    "pnpm-lock.yaml",
    "bun.lock",
    "bun.lockb",
    "deno.lock",
    "pdm.lock",
    "pipfile.lock",
    "environment.yml",
    "gemfile.lock",
    "composer.lock",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "packages.lock.json",
    "mix.lock",
    "pubspec.lock",
];

/// Each manifest, with how the names of the files that pin its packages start.
const MANIFESTS: [(&str, &[&str]); 6] = [
    ("cargo.toml", &["cargo.lock"]),
    ("package.json", &["package-lock", "npm-shrinkwrap", "yarn.lock", "pnpm-lock", "bun.lock"]),
    ("pyproject.toml", &["uv.lock", "poetry.lock", "pdm.lock", "requirements"]),
    ("pipfile", &["pipfile.lock"]),
    ("gemfile", &["gemfile.lock"]),
    ("composer.json", &["composer.lock"]),
];

pub struct Bill {
    /// It has no time in it, so the same locks give the same hash.
    pub document: Value,
    /// The files that it is from.
    pub sources: Vec<RelPath>,
    /// What asks for packages that it does not list, each with the reason.
    pub left_out: Vec<String>,
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn is_requirements(path: &Path) -> bool {
    name_of(path).ends_with(".txt") && path.parent().is_some_and(|folder| folder.ends_with("requirements"))
}

/// The lock files and manifests, apart from those of tests and examples.
fn package_files(view: View<'_>) -> BTreeSet<RelPath> {
    let is_wanted = |path: &RelPath| {
        let name = name_of(path);
        lock_files::is_lock_file(&name)
            || is_requirements(path)
            || NOT_READ.contains(&&*name)
            || MANIFESTS.iter().any(|(manifest, _)| *manifest == name)
    };
    // A library often ignores its own lock file.
    let mut files: BTreeSet<RelPath> =
        view.list(Path::new("")).into_keys().flat_map(RelPath::new).filter(is_wanted).collect();
    view.walk(Path::new(""), &mut |path, _| {
        let is_sample =
            path.iter().any(|part| ["fixtures", "testdata", "tests", "examples"].iter().any(|name| part == *name));
        if is_wanted(path) && !is_sample {
            files.insert(path.clone());
        }
        ControlFlow::Continue(())
    });
    files.retain(|path| view.kind(path) != Some(Kind::Folder));
    files
}

/// Why the packages that `path` asks for are not listed; `None` if they are, or it asks for none.
fn why_left_out(view: View<'_>, path: &RelPath, files: &BTreeSet<RelPath>) -> Option<String> {
    let name = name_of(path);
    if NOT_READ.contains(&&*name) {
        return Some(format!("{path}: Galley does not read this format"));
    }
    let (_, locks) = MANIFESTS.iter().find(|(manifest, _)| *manifest == name)?;
    let is_its_lock = |file: &RelPath| {
        locks.iter().any(|lock| name_of(file).starts_with(lock))
            && file.parent().is_some_and(|folder| path.starts_with(folder))
    };
    let text = project_files::text(view, path)?.to_lowercase();
    let asks = ["dependencies", "packages]", "gem ", "\"require"].iter().any(|word| text.contains(word));
    (asks && !files.iter().any(is_its_lock)).then(|| format!("{path}: it has no lock file"))
}

pub fn sbom(view: View<'_>) -> Result<Bill> {
    let files = package_files(view);
    let mut left_out: Vec<String> = files.iter().filter_map(|path| why_left_out(view, path, &files)).collect();
    let mut pending: Vec<RelPath> =
        files.into_iter().filter(|path| lock_files::is_lock_file(&name_of(path)) || is_requirements(path)).collect();
    let mut sources = BTreeSet::new();
    let mut components = BTreeMap::new();
    let mut uses = BTreeMap::from([(ROOT.to_owned(), BTreeSet::new())]);
    while let Some(path) = pending.pop() {
        if !sources.insert(path.clone()) {
            continue;
        }
        let read = || {
            let version = view.read(&RelPath::new(view.resolve(&path)?)?)?.context("it is gone")?;
            lock_files::read(&name_of(&path), &decode_text(version.bytes()))
        };
        let Listing { packages, includes, unnamed } =
            read().with_context(|| format!("cannot read {path}; have its package manager write it again"))?;
        left_out
            .extend(unnamed.iter().map(|line| format!("{path}, line {line}: it names no package; add `#egg=NAME`")));
        for (line, file) in includes {
            let included = view.resolve(&path.with_file_name(file)).ok().and_then(|file| RelPath::new(file).ok());
            match included.filter(|file| view.kind(file) == Some(Kind::File)) {
                Some(file) => pending.push(file),
                None => left_out.push(format!("{path}, line {line}: the project has no such file")),
            }
        }
        let used: BTreeSet<usize> = packages.iter().flat_map(|package| package.uses.iter().copied()).collect();
        for (at, package) in packages.iter().enumerate() {
            let url = package_url(package);
            uses.entry(url.clone())
                .or_default()
                .extend(package.uses.iter().map(|used| package_url(&packages[*used])).filter(|used| *used != url));
            if package.is_own || !used.contains(&at) {
                uses.entry(ROOT.to_owned()).or_default().insert(url.clone());
            }
            components.insert(url.clone(), component(package, &url));
        }
    }
    left_out.sort();
    let mut document = json!({
        "bomFormat": "CycloneDX", "specVersion": "1.5", "version": 1,
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "galley", "version": env!("CARGO_PKG_VERSION")}]},
            "component": {"type": "application", "bom-ref": ROOT, "name": view.project.root.file_name().unwrap_or_default().to_string_lossy()},
        },
        "components": components.into_values().collect::<Vec<_>>(),
        "dependencies": uses.into_iter().map(|(user, used)| json!({"ref": user, "dependsOn": used})).collect::<Vec<_>>(),
    });
    if !left_out.is_empty() {
        document["compositions"] = json!([{"aggregate": "incomplete", "assemblies": [ROOT]}]);
        document["metadata"]["properties"] =
            left_out.iter().map(|what| json!({"name": "galley:left_out", "value": what})).collect();
    }
    Ok(Bill { document, sources: sources.into_iter().collect(), left_out })
}
