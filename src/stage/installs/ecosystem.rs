//! How Node and Python name their packages and lay them out in a dependency folder.

use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ecosystem {
    Node,
    Python,
    /// Its package managers install only what the manifests name.
    Other,
}

impl Ecosystem {
    pub fn of(folder: &Path) -> Self {
        match folder.file_name().and_then(|name| name.to_str()) {
            Some("node_modules") => Self::Node,
            Some("vendor") => Self::Other,
            _ => Self::Python,
        }
    }
}

/// The name as Python's package managers compare it.
pub fn python_name(name: &str) -> String {
    name.to_lowercase().split(['-', '_', '.']).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}

/// The package that a path inside `node_modules` starts with. A name with a dot first is the package manager's.
pub fn node_package(inside: &Path) -> Option<String> {
    let mut names = inside.iter().map(|name| name.to_string_lossy());
    match names.next()? {
        name if name.starts_with('.') => None,
        scope if scope.starts_with('@') => Some(format!("{scope}/{}", names.next()?)),
        name => Some(name.into_owned()),
    }
}

/// The folder of the innermost Node package that `path` is in.
pub fn node_package_folder(path: &Path) -> Option<PathBuf> {
    let modules = path.ancestors().skip(1).find(|above| above.ends_with("node_modules"))?;
    Some(modules.join(node_package(path.strip_prefix(modules).ok()?)?))
}

/// The name and version of the `NAME-VERSION.dist-info` folder that `path` is, or is in.
pub fn python_record(path: &Path) -> Option<(String, String)> {
    let site = path.ancestors().filter(|above| above.ends_with("site-packages")).last()?;
    let folder = path.strip_prefix(site).ok()?.iter().next()?.to_str()?;
    let (name, version) = folder.strip_suffix(".dist-info")?.rsplit_once('-')?;
    Some((python_name(name), version.to_owned()))
}
