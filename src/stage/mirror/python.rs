//! Points editable installs at the mirror. Left alone, they would have tests pass on the user's own code.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use bstr::ByteSlice;

use super::paths;
use crate::repo::{Mode, Version};
use crate::stage::file_ops::{self, entries};
use crate::stage::installs::dependencies::site_packages;
use crate::stage::sandbox::process::Program;

/// Scripts and pointers are far smaller than this, and compiled programs are not worth reading.
const MAX_POINTER_BYTES: u64 = 256 << 10;

/// The files through which an installation finds code that lies elsewhere.
fn pointers(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    site_packages(prefix).flat_map(|site| entries(&site)).filter(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".pth") || name.ends_with(".egg-link") || (name.contains("editable") && name.ends_with(".py"))
    })
}

/// Whether a folder in `site-packages` describes an installed package.
pub fn is_metadata(folder: &Path) -> bool {
    folder.extension().is_some_and(|ending| ending == "dist-info" || ending == "egg-info")
}

fn read_small(file: &Path) -> Option<Version> {
    fs::symlink_metadata(file).ok().filter(|found| found.len() <= MAX_POINTER_BYTES)?;
    Version::read(file).ok()?.filter(|version| version.mode != Mode::Link && version.is_text())
}

/// Rewrites the scripts and pointers of a dependency folder on a stage, which has come from the tree `from` into `to`.
pub fn repoint(dependencies: &Path, from: &Path, to: &Path) -> io::Result<()> {
    if from == to {
        return Ok(());
    }
    let scripts = ["bin", ".bin"].into_iter().flat_map(|name| entries(&dependencies.join(name)));
    let metadata = site_packages(dependencies).flat_map(|site| entries(&site)).filter(|folder| is_metadata(folder));
    let origins = metadata.map(|folder| folder.join("direct_url.json"));
    for file in scripts.chain(pointers(dependencies)).chain(origins) {
        let is_inside =
            file.strip_prefix(dependencies).is_ok_and(|inside| file_ops::path_below(dependencies, inside).is_some());
        if !is_inside {
            continue;
        }
        let Some(old) = read_small(&file) else { continue };
        let new = Version::new(old.mode, paths::replace(old.bytes(), from, to));
        if new != old {
            fs::remove_file(&file)?;
            new.create(&file)?;
        }
    }
    Ok(())
}

/// Deals with installs in a Python outside the project, which cannot be rewritten. Plain paths are put first
/// on `PYTHONPATH`; for any other kind this returns a caveat.
pub fn redirect_outside_installs(
    program: &mut Program,
    home: Option<&Path>,
    root: &Path,
    mirror: &Path,
) -> Option<String> {
    let mut first = Vec::new();
    let mut caveat = None;
    for file in outside_pythons(program, home, mirror).iter().flat_map(|prefix| pointers(prefix)) {
        let Some(pointer) = read_small(&file) else { continue };
        for line in pointer.bytes().lines().filter(|line| paths::replace(line, root, mirror) != *line) {
            match Path::new(OsStr::from_bytes(line.trim())).strip_prefix(root) {
                Ok(inside) => first.push(mirror.join(inside)),
                Err(_) => {
                    caveat = Some(format!(
                        "{} points Python at your own tree, not at the draft; install the project into a .venv inside it, or use the overlay stage",
                        file.display()
                    ))
                }
            }
        }
    }
    if !first.is_empty() {
        let rest = program.variables.get(OsStr::new("PYTHONPATH")).into_iter().flat_map(std::env::split_paths);
        match std::env::join_paths(first.into_iter().chain(rest)) {
            Ok(joined) => {
                program.variables.insert("PYTHONPATH".into(), joined);
            }
            Err(_) => {
                caveat = Some("an editable install points Python at your own tree, and PYTHONPATH cannot hold the draft's path, which has a colon; use the overlay stage".to_owned());
            }
        }
    }
    caveat
}

/// The Python installations outside the project that `program` might use.
fn outside_pythons(program: &Program, home: Option<&Path>, mirror: &Path) -> Vec<PathBuf> {
    let variable = |name: &str| program.variables.get(OsStr::new(name)).map(PathBuf::from);
    let on_path =
        ["python3", "python"].into_iter().filter_map(|name| Some(program.find(name)?.ancestors().nth(2)?.to_owned()));
    // Version managers put only a shim on PATH, and other tools keep the project's environment in a folder of theirs.
    let managed = [".pyenv/versions", ".virtualenvs", ".local/share/virtualenvs", ".cache/pypoetry/virtualenvs"];
    let managed =
        home.into_iter().flat_map(|home| managed.into_iter().flat_map(move |folder| entries(&home.join(folder))));
    let named = [
        variable("VIRTUAL_ENV"),
        variable("CONDA_PREFIX"),
        home.map(|home| home.join(".local")),
        Some("/usr/local".into()),
    ];
    let mut prefixes: Vec<PathBuf> = named.into_iter().flatten().chain(on_path).chain(managed).collect();
    prefixes.retain(|prefix| !prefix.starts_with(mirror));
    prefixes.sort();
    prefixes.dedup();
    prefixes
}
