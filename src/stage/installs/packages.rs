//! Which package each installed file belongs to, and which packages need which.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::ecosystem::{Ecosystem, node_package, node_package_folder, python_name, python_record};
use super::ledger::Install;
use super::manifests::{Fit, Manifests, extras_in, fit};
use crate::repo::RelPath;
use crate::stage::file_ops::read_plain_file;
use crate::text::decode_text;

/// A new virtual environment has these, though no manifest names them.
const PREINSTALLED: [&str; 3] = ["pip", "setuptools", "wheel"];

#[derive(Default)]
struct Package {
    version: String,
    /// With the extra under which each is needed, if any.
    needs: Vec<(String, Option<String>)>,
}

/// The packages among some files of one dependency folder.
pub struct Packages {
    folder: RelPath,
    packages: BTreeMap<String, Package>,
    /// From Python's `RECORD` files.
    owners: HashMap<PathBuf, String>,
    /// The extras that the packages ask of one another.
    extras: HashSet<String>,
}

impl Packages {
    /// The packages that `install` wrote, whose files are in `copies`. The result also knows the files of those it removed
    /// from the user's tree at `root`.
    pub fn of(folder: &RelPath, install: &Install, copies: &Path, root: &Path) -> Self {
        let mut packages = Self::read(folder, copies, install.written.keys());
        let written = std::mem::take(&mut packages.owners);
        for removed in &install.removed {
            if let Some((name, _)) = python_record(removed)
                && let Ok(text) = std::fs::read_to_string(root.join(removed).join("RECORD"))
            {
                packages.add_record(&name, &removed.join("RECORD"), &text);
            }
        }
        // A package's folder is removed as one path. Several packages may share one that stays.
        let in_removed = |(file, name): (&PathBuf, &String)| {
            let removed = file.ancestors().find(|above| install.removed.contains(*above))?;
            Some((removed.to_owned(), name.clone()))
        };
        packages.owners = packages.owners.iter().filter_map(in_removed).chain(written).collect();
        packages
    }

    /// `top` holds each of `files` at its path in the project.
    pub fn read<'a>(folder: &RelPath, top: &Path, files: impl Iterator<Item = &'a RelPath>) -> Self {
        let mut found =
            Self { folder: folder.clone(), packages: BTreeMap::new(), owners: HashMap::new(), extras: HashSet::new() };
        let text = |path: &RelPath| {
            let version = read_plain_file(top, path).ok().flatten();
            version.map(|version| decode_text(version.bytes()).into_owned()).unwrap_or_default()
        };
        for path in files {
            match (Ecosystem::of(folder), python_record(path)) {
                (Ecosystem::Node, _) => {
                    let Some(name) = found.owner(path) else { continue };
                    let package = found.packages.entry(name.clone()).or_default();
                    if path.ends_with("package.json") && node_package_folder(path).as_deref() == path.parent() {
                        let manifest: Value = serde_json::from_str(&text(path)).unwrap_or_default();
                        let sections = ["dependencies", "optionalDependencies", "peerDependencies"];
                        let needed = sections.iter().filter_map(|section| manifest[section].as_object()).flatten();
                        package.needs.extend(needed.map(|(name, _)| (name.clone(), None)));
                        if path.parent() == Some(folder.join(name).as_path()) {
                            manifest["version"].as_str().unwrap_or_default().clone_into(&mut package.version);
                        }
                    }
                }
                (Ecosystem::Python, Some((name, version))) if path.ends_with("RECORD") => {
                    found.add_record(&name, path, &text(path));
                    found.packages.entry(name).or_default().version = version;
                }
                (Ecosystem::Python, Some((name, _))) if path.ends_with("METADATA") => {
                    found.add_metadata(name, &text(path))
                }
                _ => {}
            }
        }
        found
    }

    fn add_record(&mut self, name: &str, record: &Path, text: &str) {
        // A line is a path, a hash and a size.
        for listed in text.lines().filter_map(|line| line.rsplitn(3, ',').nth(2)) {
            let mut path = record.ancestors().nth(2).unwrap_or(record).to_owned();
            for part in Path::new(listed.trim_matches('"')).components() {
                match part {
                    Component::ParentDir => {
                        path.pop();
                    }
                    Component::Normal(part) => path.push(part),
                    _ => {}
                }
            }
            self.owners.insert(path, name.to_owned());
        }
    }

    fn add_metadata(&mut self, name: String, text: &str) {
        let package = self.packages.entry(name).or_default();
        let headers = text.lines().take_while(|line| !line.is_empty());
        for requirement in headers.filter_map(|line| line.strip_prefix("Requires-Dist: ")) {
            let needed = requirement.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).next();
            let extra = requirement.split_once("extra ==").and_then(|(_, rest)| rest.split(['"', '\'']).nth(1));
            package.needs.push((python_name(needed.unwrap_or_default()), extra.map(python_name)));
            self.extras.extend(extras_in(requirement));
        }
    }

    /// `None` for what belongs to the folder as a whole, such as the package manager's own files.
    pub fn owner(&self, path: &RelPath) -> Option<String> {
        match Ecosystem::of(&self.folder) {
            Ecosystem::Node => node_package(path.strip_prefix(&self.folder).ok()?),
            Ecosystem::Python => self.owners.get(&**path).cloned().or_else(|| Some(python_record(path)?.0)),
            Ecosystem::Other => None,
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.packages.keys()
    }

    pub fn has(&self, name: &str) -> bool {
        self.packages.contains_key(name)
    }

    /// What each of the constraints in `manifests` says of the installed version.
    pub fn fits(&self, name: &str, manifests: &Manifests) -> Vec<Fit> {
        let version = self.packages.get(name).map_or("", |package| &package.version);
        manifests.wanted(name).into_iter().flatten().map(|constraint| fit(constraint, version)).collect()
    }

    /// The packages that an install from `manifests` would bring.
    pub fn declared(&self, manifests: &Manifests) -> BTreeSet<String> {
        let is_other_version = |name: &str| {
            let fits = self.fits(name, manifests);
            !fits.is_empty() && fits.iter().all(|fit| *fit == Fit::Contradicts)
        };
        let named = self.names().filter(|name| manifests.mentions(name));
        let mut declared = self.with_needs(named.cloned().collect(), manifests);
        declared.retain(|name| !is_other_version(name));
        declared
    }

    /// `chosen` with all that they need, directly or not.
    pub fn with_needs(&self, mut chosen: Vec<String>, manifests: &Manifests) -> BTreeSet<String> {
        if Ecosystem::of(&self.folder) == Ecosystem::Python {
            chosen.extend(PREINSTALLED.map(str::to_owned));
        }
        let mut reached = BTreeSet::new();
        while let Some(name) = chosen.pop() {
            if let Some(package) = self.packages.get(&name).filter(|_| !reached.contains(&name)) {
                let is_asked_for = |extra: &String| self.extras.contains(extra) || manifests.asks_for_extra(extra);
                let needs = package.needs.iter().filter(|(_, extra)| extra.as_ref().is_none_or(is_asked_for));
                chosen.extend(needs.map(|(needed, _)| needed.clone()));
                reached.insert(name);
            }
        }
        reached
    }
}
