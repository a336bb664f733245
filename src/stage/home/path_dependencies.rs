//! Finds the packages outside a project that it depends on by their paths.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use crate::stage::file_ops::entries;
use crate::stage::installs::dependencies::site_packages;
use crate::text::decode_text;

/// A folder with one of these is a package.
const MANIFESTS: [&str; 14] = [
    "Cargo.toml",
    "package.json",
    "go.mod",
    "go.work",
    "pyproject.toml",
    "setup.py",
    "requirements.txt",
    "pom.xml",
    "build.sbt",
    "composer.json",
    "Gemfile",
    "mix.exs",
    "pubspec.yaml",
    "CMakeLists.txt",
];

/// Every command looks for manifests, so only this many folders are searched, from the top down.
const FOLDERS_SEARCHED: usize = 32;
const ENTRIES_SEARCHED: usize = 200;

const MAX_MANIFEST_BYTES: u64 = 256 << 10;

/// The manifests near the top of a project.
pub fn manifests(root: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut pending = VecDeque::from([root.to_owned()]);
    for _ in 0..FOLDERS_SEARCHED {
        let Some(folder) = pending.pop_front() else { break };
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(ENTRIES_SEARCHED) {
            let name = entry.file_name();
            let name = name.to_string_lossy();
            if MANIFESTS.contains(&&*name) {
                found.push(entry.path());
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir())
                && !name.starts_with('.')
                && !["node_modules", "target", "venv", "vendor", "src"].contains(&&*name)
            {
                pending.push_back(entry.path());
            }
        }
    }
    found
}

/// The project's root, and the folders near it that have a manifest.
pub fn package_folders(root: &Path) -> Vec<PathBuf> {
    let mut folders: Vec<PathBuf> = manifests(root).iter().filter_map(|file| Some(file.parent()?.to_owned())).collect();
    folders.push(root.to_owned());
    folders.dedup();
    folders
}

pub fn has_manifest(folder: &Path) -> bool {
    MANIFESTS.iter().any(|name| folder.join(name).is_file())
}

fn read_small(file: &Path) -> String {
    let is_small = file.metadata().is_ok_and(|found| found.is_file() && found.len() <= MAX_MANIFEST_BYTES);
    if is_small { decode_text(&fs::read(file).unwrap_or_default()).into_owned() } else { String::new() }
}

/// The paths that a file spells out. This needs no parser for each kind of manifest.
fn paths_in(file: &Path) -> Vec<PathBuf> {
    let text = read_small(file);
    let quoted = text.split(['"', '\'', ':', '\n', '\r']);
    let words = text.split(|c: char| c.is_whitespace() || "\"'=:,()[]<>".contains(c));
    let paths = quoted.chain(words).filter(|word| word.starts_with("../") || (word.starts_with('/') && word.len() > 2));
    paths.filter_map(|path| file.with_file_name(path).canonicalize().ok()).collect()
}

fn is_package(path: &Path) -> bool {
    has_manifest(path) || path.extension().is_some_and(|ending| ending == "tgz" || ending == "whl")
}

/// The real paths of the packages outside `root` that its manifests name.
pub fn declared_by(root: &Path) -> Vec<PathBuf> {
    let mut found: Vec<PathBuf> = manifests(root).iter().flat_map(|manifest| paths_in(manifest)).collect();
    found.retain(|path| !path.starts_with(root) && !root.starts_with(path) && is_package(path));
    found.sort();
    found.dedup();
    found
}

/// Every package outside `root` whose source the project uses where it lies, directly or through another.
pub fn path_dependencies_of(root: &Path) -> Vec<PathBuf> {
    let mut found = declared_by(root);
    // An editable install may name a package's `src`.
    let installed = installed_in(root, std::iter::empty()).into_iter();
    let is_source = |path: &PathBuf| path.ancestors().take(2).any(is_package) && !root.starts_with(path);
    found.extend(
        installed.filter(|path| path.is_dir() && !path.iter().any(|name| name == "node_modules")).filter(is_source),
    );
    let mut next = 0;
    while let Some(package) = found.get(next).filter(|_| next < FOLDERS_SEARCHED) {
        let mut further = declared_by(package);
        further.retain(|path| !path.starts_with(root) && !found.contains(path));
        found.extend(further);
        next += 1;
    }
    found.sort();
    found.dedup();
    found
}

/// Where `npm link` and `pip install -e` have pointed the project's packages, and those of these other Pythons.
pub fn installed_in(root: &Path, pythons: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let packages = package_folders(root);
    let is_scope = |folder: &Path| folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"@"));
    let modules = packages.iter().flat_map(|package| entries(&package.join("node_modules")));
    let modules = modules.flat_map(|module| if is_scope(&module) { entries(&module).collect() } else { vec![module] });
    let linked = modules.filter(|module| module.is_symlink()).filter_map(|module| module.canonicalize().ok());

    let environments = packages.iter().flat_map(|package| [package.join(".venv"), package.join("venv")]).chain(pythons);
    let pointers = environments.flat_map(|environment| site_packages(&environment)).flat_map(|site| entries(&site));
    let pointers = pointers.filter(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".pth") || name.ends_with(".egg-link") || name.starts_with("__editable__")
    });
    linked.chain(pointers.flat_map(|file| paths_in(&file))).filter(|path| !path.starts_with(root)).collect()
}

/// Whether the package at `path` is, or holds, the module that a program asked for.
pub fn provides(path: &Path, module: &str) -> bool {
    let top = module.split(['.', '/']).next().unwrap_or(module);
    let package: Vec<&str> = module.split('/').take(if module.starts_with('@') { 2 } else { 1 }).collect();
    let manifest: Option<serde_json::Value> = serde_json::from_str(&read_small(&path.join("package.json"))).ok();
    let is_python = |folder: PathBuf| folder.join(top).is_dir() || folder.join(format!("{top}.py")).is_file();
    !top.is_empty()
        && (path.file_stem().is_some_and(|name| name == top)
            || manifest.is_some_and(|manifest| manifest["name"] == package.join("/"))
            || is_python(path.to_owned())
            || is_python(path.join("src")))
}
