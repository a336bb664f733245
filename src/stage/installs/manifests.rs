//! The manifests and lock files that a dependency folder is installed from, and which packages they ask for.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::dependencies;
use super::ecosystem::{Ecosystem, python_name};
use crate::repo::{Hash, RelPath, View};
use crate::text::decode_text;

const NODE_SECTIONS: [&str; 4] = ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifests {
    hashes: BTreeMap<RelPath, Hash>,
    /// What the manifests say after each name that may be a package's, such as `>=2.1`.
    wanted: HashMap<String, BTreeSet<String>>,
    /// The words of the lock files.
    #[serde(skip)]
    locked: HashSet<String>,
    /// The Python extras that are asked for, as `socks` in `requests[socks]`.
    #[serde(skip)]
    extras: HashSet<String>,
}

/// Whether `file` can decide what is installed in `folder`. In a workspace it lies above or below that.
pub fn governs(file: &Path, folder: &Path) -> bool {
    let home = folder.parent().unwrap_or(folder);
    let place = file.parent().unwrap_or(file);
    dependencies::is_manifest_for(file, folder)
        && !file.starts_with(folder)
        && (place.starts_with(home) || home.starts_with(place))
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

impl Manifests {
    /// The manifests beside and above `folder`, with any others that `view`'s layer changes.
    pub fn read(view: View<'_>, folder: &RelPath) -> Self {
        let mut paths: BTreeSet<RelPath> = view.layer.keys().filter(|path| governs(path, folder)).cloned().collect();
        let requirements = folder.with_file_name("requirements");
        for place in folder.ancestors().skip(1).chain([requirements.as_path()]) {
            let listed = view.list(place).into_keys().filter_map(|name| RelPath::new(place.join(name)).ok());
            paths.extend(listed.filter(|path| governs(path, folder)));
        }
        let mut manifests = Self::default();
        for path in paths {
            let version = view.read(&path).ok().flatten();
            manifests
                .hashes
                .insert(path.clone(), version.as_ref().map(|found| found.content.hash()).unwrap_or_default());
            let Some(version) = version else { continue };
            let text = decode_text(version.bytes());
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            match Ecosystem::of(folder) {
                ecosystem if name.contains("lock") || name.contains("shrinkwrap") => {
                    manifests.add_lock(ecosystem, &text)
                }
                Ecosystem::Node => manifests.add_package_json(&text),
                Ecosystem::Python => manifests.add_python(&text),
                Ecosystem::Other => {}
            }
        }
        manifests
    }

    fn add_lock(&mut self, ecosystem: Ecosystem, text: &str) {
        for word in text.split(|c: char| !is_in_name(c) && !"@/".contains(c)).filter(|word| !word.is_empty()) {
            // As in `node_modules/@scope/name` and `@scope/name@1.0`.
            let name = word.rsplit("node_modules/").next().unwrap_or(word).trim_start_matches('/');
            let name = name.rfind('@').filter(|at| *at > 0).map_or(name, |at| &name[..at]);
            self.locked.insert(if ecosystem == Ecosystem::Python { python_name(name) } else { name.to_owned() });
        }
    }

    fn add_package_json(&mut self, text: &str) {
        let package: Value = serde_json::from_str(text).unwrap_or_default();
        for (name, range) in NODE_SECTIONS.iter().filter_map(|section| package[section].as_object()).flatten() {
            self.wanted.entry(name.clone()).or_default().insert(range.as_str().unwrap_or_default().to_owned());
        }
    }

    /// Python has many formats. In all of them a requirement starts a line or a string, or follows `egg=` or a path.
    fn add_python(&mut self, text: &str) {
        for line in text.lines().map(|line| line.split(" #").next().unwrap_or(line).trim()) {
            if line.starts_with('#') {
                continue;
            }
            self.extras.extend(extras_in(line));
            let strings = line.split(['"', '\'']).skip(1).step_by(2);
            for requirement in strings.chain([line]) {
                let (name, rest) =
                    requirement.split_at(requirement.find(|c| !is_in_name(c)).unwrap_or(requirement.len()));
                let constraint = rest.split(';').next().unwrap_or(rest).trim();
                self.wanted.entry(python_name(name)).or_default().insert(constraint.to_owned());
            }
            // A wheel, a folder or a repository is named after its package.
            if let Some((_, last)) = line.rsplit_once("egg=").or(line.rsplit_once('/')) {
                let name = last.split(|c| !is_in_name(c)).next().unwrap_or(last).trim_end_matches(".git");
                let version = name.match_indices('-').find(|(at, _)| name[at + 1..].starts_with(char::is_numeric));
                let name = version.map_or(name, |(at, _)| &name[..at]);
                self.wanted.entry(python_name(name)).or_default().insert(line.to_owned());
            }
        }
    }

    /// Whether `view` holds these very files, and changes no other manifest of `folder`.
    pub fn are_in(&self, view: View<'_>, folder: &RelPath) -> bool {
        let hash = |path| view.read(path).ok().flatten().map(|found| found.content.hash()).unwrap_or_default();
        self.hashes.iter().all(|(path, known)| hash(path) == *known)
            && view.layer.keys().all(|path| !governs(path, folder) || self.hashes.contains_key(path))
    }

    pub fn wanted(&self, package: &str) -> Option<&BTreeSet<String>> {
        self.wanted.get(package)
    }

    /// Whether a manifest or a lock file has the name.
    pub fn mentions(&self, package: &str) -> bool {
        self.wanted.contains_key(package) || self.locked.contains(package)
    }

    pub fn asks_for_extra(&self, extra: &str) -> bool {
        self.extras.contains(extra)
    }
}

/// The words in brackets directly after a name.
pub fn extras_in(line: &str) -> impl Iterator<Item = String> {
    let opened = line.match_indices('[').filter(|(at, _)| line[..*at].ends_with(is_in_name));
    let lists = opened.filter_map(|(at, _)| line[at + 1..].split(']').next());
    lists.flat_map(|list| list.split(',')).map(|extra| python_name(extra.trim()))
}

/// What a constraint says of an installed version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Fits,
    /// It pins another version.
    Contradicts,
    /// Only the package manager could tell.
    Unknown,
}

pub fn fit(constraint: &str, installed: &str) -> Fit {
    let numbers = |version: &str| {
        let mut numbers = version.split('.').map(|part| part.parse::<u64>().ok()).collect::<Option<Vec<_>>>()?;
        while numbers.last() == Some(&0) {
            numbers.pop();
        }
        Some(numbers)
    };
    let constraint =
        constraint.strip_prefix('[').and_then(|rest| rest.split_once(']')).map_or(constraint, |split| split.1);
    let constraint = constraint.trim_matches([' ', '"', '\'', ',', '\\']);
    if ["", "*", "latest"].contains(&constraint) {
        return Fit::Fits;
    }
    let (operator, version) = constraint.split_at(constraint.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
    let Some(asked) = numbers(version) else { return Fit::Unknown };
    let Some(installed) = numbers(installed) else { return Fit::Unknown };
    match operator.trim() {
        "" | "==" | "^" | "~" | "~=" | ">=" if asked == installed => Fit::Fits,
        ">=" if asked < installed => Fit::Fits,
        "==" | ">=" => Fit::Contradicts,
        "" if version.split('.').count() == 3 => Fit::Contradicts,
        _ => Fit::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constraint_fits_only_where_that_is_plain() {
        for (constraint, expected) in [
            ("", Fit::Fits),
            ("[socks]==1.2", Fit::Fits),
            (">= 1.0", Fit::Fits),
            ("^1.2.0", Fit::Fits),
            ("==1.2.5", Fit::Contradicts),
            ("1.0.0", Fit::Contradicts),
            (">=2", Fit::Contradicts),
            (">=1,<1.1", Fit::Unknown),
            ("==1.*", Fit::Unknown),
            ("file:../a-1.2.tgz", Fit::Unknown),
        ] {
            assert_eq!(fit(constraint, "1.2.0"), expected, "{constraint}");
        }
    }
}
