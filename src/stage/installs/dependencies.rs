//! Dependency folders, and the manifests that they are installed from.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use crate::repo::{Hash, Project, RelPath};
use crate::stage::file_ops::entries;

/// The *receipts* that a package manager writes in a dependency folder once it has finished there.
pub const RECEIPTS: [&str; 6] = [
    ".package-lock.json",
    ".modules.yaml",
    ".yarn-integrity",
    ".yarn-state.yml",
    "composer/installed.json",
    "modules.txt",
];

/// Caches that tools write among the packages. A copy of a dependency folder leaves them out.
pub const CACHE_FOLDERS: [&str; 5] = [".cache", ".vite", ".vite-temp", ".tmp", "__pycache__"];

/// Tools fill these with packages, and leave no file that says which.
const OTHER_PACKAGE_FOLDERS: [&str; 4] = ["deps", "Pods", "bower_components", ".eggs"];

/// The files that show which package manager a folder uses, each with its command. The first that it has decides.
const NODE: [(&str, &str); 7] = [
    ("pnpm-lock.yaml", "pnpm install"),
    ("yarn.lock", "yarn install"),
    ("bun.lock", "bun install"),
    ("bun.lockb", "bun install"),
    ("package-lock.json", "npm install"),
    ("npm-shrinkwrap.json", "npm install"),
    ("package.json", "npm install"),
];
const PYTHON: [(&str, &str); 10] = [
    ("uv.lock", "uv sync"),
    ("poetry.lock", "poetry install"),
    ("pdm.lock", "pdm install"),
    ("Pipfile.lock", "pipenv install"),
    ("Pipfile", "pipenv install"),
    ("requirements.txt", "pip install -r requirements.txt"),
    ("requirements-dev.txt", "pip install -r requirements-dev.txt"),
    ("pyproject.toml", "pip install -e ."),
    ("setup.py", "pip install -e ."),
    ("setup.cfg", "pip install -e ."),
];
const RUBY: [(&str, &str); 2] = [("Gemfile.lock", "bundle install"), ("Gemfile", "bundle install")];
const PHP: [(&str, &str); 2] = [("composer.lock", "composer install"), ("composer.json", "composer install")];

type ManifestTable = &'static [(&'static str, &'static str)];

/// The manifests that a dependency folder of this name is installed from.
fn manifests_for(folder: &Path) -> Option<ManifestTable> {
    match folder.file_name()?.to_str()? {
        "node_modules" => Some(&NODE),
        ".venv" | "venv" => Some(&PYTHON),
        "vendor" => Some(&PHP),
        _ => None,
    }
}

pub fn is_dependency_folder(path: &Path) -> bool {
    manifests_for(path).is_some()
}

/// Whether an ignored folder on the disk holds installed packages, whichever tool put them there.
pub fn holds_packages(place: &Path) -> bool {
    is_dependency_folder(place)
        || OTHER_PACKAGE_FOLDERS.iter().any(|name| place.ends_with(name))
        || place.join("pyvenv.cfg").is_file()
        || place.join("conda-meta").is_dir()
}

/// Whether `file` has the name of a manifest or lock file for a dependency folder like `folder`.
pub fn is_manifest_for(file: &Path, folder: &Path) -> bool {
    let name = file.file_name().and_then(OsStr::to_str).unwrap_or_default();
    let is_among = |manifests: ManifestTable| manifests.iter().any(|(known, _)| *known == name);
    // A virtual environment can have any name.
    match manifests_for(folder).unwrap_or(&PYTHON) {
        manifests if manifests == PYTHON => {
            let is_in_requirements = file.parent().is_some_and(|parent| parent.ends_with("requirements"));
            is_among(manifests) || (name.ends_with(".txt") && (name.contains("requirements") || is_in_requirements))
        }
        manifests if manifests == PHP => is_among(manifests) || is_among(&RUBY) || ["go.mod", "go.sum"].contains(&name),
        manifests => is_among(manifests),
    }
}

/// The shell line, run from the project's root, that installs what the `changed` files now ask for.
pub fn install_command(changed: &[RelPath], project: &Project) -> Option<String> {
    let mut lines: Vec<String> = changed.iter().filter_map(|path| install_for(path, &project.root)).collect();
    lines.sort();
    lines.dedup();
    (!lines.is_empty()).then(|| lines.join(" && "))
}

fn install_for(changed: &RelPath, root: &Path) -> Option<String> {
    let name = changed.file_name()?;
    let all: [ManifestTable; 4] = [&NODE, &PYTHON, &RUBY, &PHP];
    let manifests = all.into_iter().find(|manifests| manifests.iter().any(|(file, _)| name == *file))?;
    let (_, own_line) = manifests.iter().find(|(file, _)| name == *file)?;
    // A workspace has one lock file, at its top.
    let locked = changed.ancestors().skip(1).find_map(|folder| {
        let mut locks = manifests.iter().filter(|(file, _)| file.contains("lock"));
        Some((folder, locks.find(|(file, _)| root.join(folder).join(file).exists())?.1))
    });
    let (folder, line) = match locked {
        Some(found) => found,
        None if root.join(changed).exists() => (changed.parent()?, *own_line),
        None => return None,
    };
    let own_pip = [".venv", "venv"]
        .into_iter()
        .find(|venv| line.starts_with("pip ") && root.join(folder).join(venv).join("bin/pip").exists());
    let line = own_pip.map_or(line.to_owned(), |venv| format!("{venv}/bin/{line}"));
    if folder.as_os_str().is_empty() {
        return Some(line);
    }
    Some(format!("(cd {} && {line})", shlex::try_quote(Path::new(".").join(folder).to_str()?).ok()?))
}

/// The `site-packages` folders of a Python installation.
pub fn site_packages(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let pythons = entries(&prefix.join("lib"))
        .filter(|lib| lib.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"py")));
    pythons.flat_map(|lib| [lib.join("site-packages"), lib.join("dist-packages")]).filter(|site| site.is_dir())
}

/// Changes when packages come or go in a dependency folder, but not when tools cache things in it.
pub fn packages_hash(folder: &Path) -> Hash {
    let is_package = |path: &PathBuf| !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".");
    let is_record = |path: &PathBuf| {
        path.extension()
            .is_some_and(|ending| ["dist-info", "egg-info", "egg-link", "pth"].map(OsStr::new).contains(&ending))
    };
    let is_flat = folder.ends_with("node_modules") || OTHER_PACKAGE_FOLDERS.iter().any(|name| folder.ends_with(name));
    let packages = entries(folder).filter(|path| is_flat && is_package(path));
    let records = site_packages(folder).flat_map(|site| entries(&site)).filter(is_record);
    let mut parts: Vec<Vec<u8>> =
        packages.chain(records).filter_map(|path| Some(path.file_name()?.as_encoded_bytes().to_vec())).collect();
    parts.sort();
    for receipt in RECEIPTS {
        let written = fs::symlink_metadata(folder.join(receipt)).and_then(|receipt| receipt.modified());
        parts.push(format!("{:?}", written.ok()).into_bytes());
    }
    Hash::of_parts(parts)
}

/// The paths in a dependency folder that each install writes anew, even of the same version, and that running the
/// packages leaves alone. Some may not exist.
pub fn install_markers(folder: &Path) -> Vec<PathBuf> {
    let name_starts =
        |path: &Path, start: &[u8]| path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(start);
    let mut markers: Vec<PathBuf> = RECEIPTS.iter().map(|receipt| folder.join(receipt)).collect();
    markers.push(folder.join("conda-meta/history"));
    let sites: Vec<PathBuf> = site_packages(folder).collect();
    // Python adds `__pycache__` to a package's own folder.
    markers.extend(sites.iter().flat_map(|site| entries(site)).filter(|path| path.extension().is_some()));
    if sites.is_empty() {
        for entry in entries(folder).filter(|path| !name_starts(path, b".")) {
            if !folder.ends_with("node_modules") {
                // Bundler's gems are at `bundle/ruby/VERSION/gems`.
                markers.extend(entries(&entry.join("ruby")).map(|version| version.join("gems")));
                markers.push(entry);
                continue;
            }
            let packages = if name_starts(&entry, b"@") { entries(&entry).collect() } else { vec![entry] };
            for package in packages {
                markers.push(package.join("package.json"));
                markers.push(package);
            }
        }
        // Prisma generates its client among the packages.
        markers.push(folder.join(".prisma/client/index.js"));
    }
    markers.sort();
    markers
}
