//! Installed dependencies: which manifests they answer to, and lending the agent's to a check.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::backend::Backend;
use super::folder::{self, entries};
use super::{Collected, Kind, copy};
use crate::repo::{Hash, Layer, Project, RelPath, View};

/// Files that tell a package manager, with its command. The first that a folder has decides.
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

type Manifests = &'static [(&'static str, &'static str)];

/// The manifests that a dependency folder of this name is installed from.
fn manifests_for(folder: &Path) -> Option<Manifests> {
    match folder.file_name()?.to_str()? {
        "node_modules" => Some(&NODE),
        ".venv" | "venv" => Some(&PYTHON),
        "vendor" => Some(&PHP),
        _ => None,
    }
}

pub(super) fn is_dependency_folder(path: &Path) -> bool {
    manifests_for(path).is_some()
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
    let all: [Manifests; 4] = [&NODE, &PYTHON, &RUBY, &PHP];
    let (manifests, (_, own_line)) =
        all.into_iter().find_map(|manifests| Some((manifests, manifests.iter().find(|(file, _)| name == *file)?)))?;
    // A workspace has one lock file, at its top.
    let locked = changed.ancestors().skip(1).find_map(|folder| {
        let mut locks = manifests.iter().filter(|(file, _)| file.contains("lock"));
        Some((folder, locks.find(|(file, _)| root.join(folder).join(file).exists())?.1))
    });
    let (folder, line) = locked.or_else(|| root.join(changed).exists().then_some((changed.parent()?, own_line)))?;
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
pub(super) fn site_packages(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let pythons = entries(&prefix.join("lib"))
        .filter(|lib| lib.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"py")));
    pythons.flat_map(|lib| [lib.join("site-packages"), lib.join("dist-packages")]).filter(|site| site.is_dir())
}

/// Changes when packages come or go in a dependency folder, but not when tools cache things in it.
pub(super) fn contents(folder: &Path) -> Hash {
    let is_package = |path: &PathBuf| !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".");
    let is_record = |path: &PathBuf| {
        path.extension()
            .is_some_and(|ending| ["dist-info", "egg-info", "egg-link", "pth"].map(OsStr::new).contains(&ending))
    };
    let packages = entries(folder).filter(|path| folder.ends_with("node_modules") && is_package(path));
    let records = site_packages(folder).flat_map(|site| entries(&site)).filter(is_record);
    let mut parts: Vec<Vec<u8>> =
        packages.chain(records).filter_map(|path| Some(path.file_name()?.as_encoded_bytes().to_vec())).collect();
    parts.sort();
    for receipt in
        [".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", "composer/installed.json"]
    {
        let written = fs::symlink_metadata(folder.join(receipt)).and_then(|receipt| receipt.modified());
        parts.push(format!("{:?}", written.ok()).into_bytes());
    }
    Hash::of_parts(parts)
}

fn manifests_in(view: View<'_>, folder: &RelPath) -> Hash {
    let read = |(name, _): &(&str, &str)| view.read(&RelPath::new(folder.with_file_name(name)).ok()?).ok()?;
    let manifests = manifests_for(folder).unwrap_or_default().iter();
    Hash::of_parts(manifests.map(|manifest| read(manifest).map(|version| version.content.hash()).unwrap_or_default()))
}

/// A dependency folder that one of the agent's commands filled.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Install {
    place: PathBuf,
    /// Where that command saw the project.
    view_root: PathBuf,
    manifests: Hash,
    contents: Hash,
}

type Ledger = BTreeMap<RelPath, Install>;

/// What the agent's stage has installed, or a check's has borrowed. It is on disk, where other stages read it.
pub(super) struct Installs {
    stage: PathBuf,
    /// How the names of the agent's stages of the same kind begin.
    lenders: String,
    ledger: Ledger,
    before_command: BTreeMap<RelPath, Hash>,
}

fn read_ledger(stage: &Path) -> Ledger {
    serde_json::from_slice(&fs::read(stage.join("installs.json")).unwrap_or_default()).unwrap_or_default()
}

fn held_by(backend: &mut dyn Backend) -> BTreeMap<RelPath, Hash> {
    let files = backend.files();
    // There can be many thousands of these, and the bytes are quicker to test than the last component.
    let likely = backend
        .kept()
        .iter()
        .filter(|path| [&b"node_modules"[..], b"venv", b"vendor"].iter().any(|name| path.as_bytes().ends_with(name)));
    let folders = likely.filter(|path| is_dependency_folder(path) && folder::is_folder(&files.join(path)));
    folders.map(|path| (path.clone(), contents(&files.join(path)))).collect()
}

impl Installs {
    pub fn open(stage: &Path, kind: Kind) -> Self {
        let lenders = format!("agent-{kind:?}-").to_lowercase();
        Self { stage: stage.to_owned(), lenders, ledger: read_ledger(stage), before_command: BTreeMap::new() }
    }

    pub fn folders(&self) -> Vec<RelPath> {
        self.ledger.keys().cloned().collect()
    }

    pub fn before_command(&mut self, backend: &mut dyn Backend) {
        self.before_command = held_by(backend);
    }

    /// Notes the manifests as the command left them for each folder that it installed into.
    pub fn after_command(
        &mut self,
        project: &Project,
        shown: Option<&Layer>,
        collected: &Collected,
        backend: &mut dyn Backend,
    ) -> io::Result<()> {
        let (held, mut ledger) = (held_by(backend), self.ledger.clone());
        ledger.retain(|path, install| held.get(path) == Some(&install.contents));
        for (path, contents) in held.iter().filter(|(path, contents)| self.before_command.get(*path) != Some(contents))
        {
            let mut layer = shown.cloned().unwrap_or_default();
            layer
                .extend(collected.proposals.iter().map(|change| (change.write.path.clone(), change.write.new.clone())));
            let (place, view_root) = (backend.files().join(path), backend.view_root().to_owned());
            let manifests = manifests_in(project.view(&layer), path);
            ledger.insert(path.clone(), Install { place, view_root, manifests, contents: *contents });
        }
        self.before_command = held;
        self.save(ledger)
    }

    /// Gives this stage its own copy of each folder that the agent installed for the manifests in `view`, and no other.
    pub fn borrow(&mut self, view: View<'_>, backend: &mut dyn Backend) -> io::Result<()> {
        let stages = self.stage.parent().into_iter().flat_map(entries);
        let lenders = stages
            .filter(|stage| stage.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&self.lenders)));
        let offers = lenders.flat_map(|stage| read_ledger(&stage));
        let mut wanted: Ledger =
            offers.filter(|(path, install)| install.manifests == manifests_in(view, path)).collect();
        let files = backend.files();
        let stays = |path: &RelPath, wanted: &Ledger| {
            self.ledger.get(path) == wanted.get(path) && folder::is_folder(&files.join(path))
        };
        let changing: Vec<RelPath> =
            self.ledger.keys().chain(wanted.keys()).filter(|path| !stays(path, &wanted)).cloned().collect();
        for path in &changing {
            folder::remove_below(&files, path)?;
            backend.kept().retain(|kept| kept != path);
            let Some(install) = wanted.get(path) else { continue };
            if self.fetch(install, &files, path)? {
                copy::repoint(&files.join(path), &install.view_root, backend.view_root())?;
                backend.kept().push(path.clone());
            } else {
                wanted.remove(path);
            }
        }
        self.save(wanted)
    }

    /// The agent may be installing again right now, so the copy counts only if the original was the same throughout.
    fn fetch(&self, install: &Install, files: &Path, path: &RelPath) -> io::Result<bool> {
        let is_intact = || {
            install.place.canonicalize().is_ok_and(|real| real == install.place)
                && contents(&install.place) == install.contents
        };
        let partial = self.stage.join("borrowing");
        folder::remove(&partial)?;
        // `cp` keeps the overlay's whiteouts and marks, and clones where it can.
        let copied = if is_intact() {
            Command::new("cp").arg("-a").args([&install.place, &partial]).output()?
        } else {
            return Ok(false);
        };
        if !is_intact() {
            return folder::remove(&partial).map(|()| false);
        }
        if !copied.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&copied.stderr).trim().to_owned()));
        }
        folder::make_folder(files, path.parent().unwrap_or(Path::new("")))?;
        fs::rename(partial, files.join(path)).map(|()| true)
    }

    fn save(&mut self, ledger: Ledger) -> io::Result<()> {
        if ledger != self.ledger {
            fs::write(self.stage.join("installs.new"), serde_json::to_vec(&ledger)?)?;
            fs::rename(self.stage.join("installs.new"), self.stage.join("installs.json"))?;
            self.ledger = ledger;
        }
        Ok(())
    }
}
