//! Reads a project's manifests and scripts. A file that cannot be read counts as missing.

use std::path::{Component, Path, PathBuf};

use crate::repo::{RelPath, View};
use crate::text::decode_text;

/// The text at `path`, following links inside the project.
pub fn text(view: View<'_>, path: impl AsRef<Path>) -> Option<String> {
    let path = RelPath::new(view.resolve(path.as_ref()).ok()?).ok()?;
    let version = view.read(&path).ok()??;
    Some(decode_text(version.bytes()).into_owned())
}

/// For a search of many files. Settings and scripts are small, and are not binary.
pub fn small_text(view: View<'_>, path: &RelPath) -> Option<String> {
    const MAX_BYTES: u64 = 256 << 10;
    let is_large = view.project.root.join(path).metadata().is_ok_and(|found| found.len() > MAX_BYTES);
    if is_large { None } else { text(view, path).filter(|text| !text.contains('\0')) }
}

pub fn has(view: View<'_>, path: impl AsRef<Path>) -> bool {
    view.kind(path.as_ref()).is_some()
}

pub fn package_json(view: View<'_>, folder: &Path) -> Option<serde_json::Value> {
    serde_json::from_str(&text(view, folder.join("package.json"))?).ok()
}

/// The `test` script of the Node package in `folder`.
pub fn test_script(view: View<'_>, folder: &Path) -> Option<String> {
    package_json(view, folder)?["scripts"]["test"].as_str().map(str::to_owned)
}

/// The name and the text of the file that `make` would read in `folder`.
pub fn makefile(view: View<'_>, folder: &Path) -> Option<(&'static str, String)> {
    ["GNUmakefile", "makefile", "Makefile"].into_iter().find_map(|name| Some((name, text(view, folder.join(name))?)))
}

/// `folder/relative` without `.` and `..`; `None` if that leaves the project.
pub fn joined(folder: &Path, relative: &str) -> Option<PathBuf> {
    let mut path = folder.to_owned();
    for part in Path::new(relative).components() {
        match part {
            Component::ParentDir if path.as_os_str().is_empty() => return None,
            Component::ParentDir => {
                path.pop();
            }
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    Some(path)
}
