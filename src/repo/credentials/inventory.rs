//! Everything that is known of the project's credential files and their secrets.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::committed::{Committed, found_in_source};
use super::file::CredentialFile;
use super::history::{History, RunningSearch};
use super::scan::Scan;
use crate::policy::{Format, can_be_redacted, is_credential_file, is_plausible_word, looks_random};
use crate::repo::{Hash, Project, RelPath};

/// Values to redact. The pointer changes only when they do.
pub type Secrets = Arc<BTreeSet<Vec<u8>>>;

#[derive(Default)]
pub(super) struct Inventory {
    scan: Scan,
    has_scanned: bool,
    /// A link is listed under its target's path, or under its own if the target is outside the project.
    files: BTreeMap<RelPath, CredentialFile>,
    committed: Committed,
    history: History,
    is_history_outdated: bool,
    /// Every secret that a file has held since Galley started. A log may still hold one that was replaced.
    seen: BTreeSet<Vec<u8>>,
    /// `NAME=value` for each short value in `seen`, and that value.
    assignments: BTreeMap<Vec<u8>, Vec<u8>>,
    /// Whether a tracked file holds the value, for each value that has been searched for.
    is_in_source: HashMap<Vec<u8>, bool>,
    secrets: Secrets,
    are_secrets_outdated: bool,
}

impl Inventory {
    pub fn refresh(&mut self, project: &Project) {
        let found = self.scan.run(&project.root);
        let mut earlier = std::mem::take(&mut self.files);
        for name in found.files.iter().filter(|name| is_credential_file(name)) {
            let Some(real_path) = project.root.join(name).canonicalize().ok().filter(|real| real.is_file()) else {
                continue;
            };
            let Some(format) = Format::of(&real_path).or(Format::of(name)) else { continue };
            let inside = real_path.strip_prefix(&project.root).ok().and_then(|inside| RelPath::new(inside).ok());
            let path = inside.unwrap_or_else(|| name.clone());
            if self.files.contains_key(&path) {
                continue;
            }
            let file = match earlier.remove(&path) {
                Some(file) if file.is_current(&real_path) => file,
                _ => self.read_file(real_path, format),
            };
            self.files.insert(path, file);
        }
        let named = found.files.iter().filter_map(|path| Some((path.clone(), Format::of_file_or_template(path)?)));
        let mut all: BTreeMap<RelPath, Format> = named.collect();
        all.extend(self.files.iter().map(|(path, file)| (path.clone(), file.format)));
        if self.committed.update(project, &found, all.into_iter().collect()) {
            self.is_history_outdated = true;
            self.are_secrets_outdated = true;
        }
        self.has_scanned = true;
    }

    fn read_file(&mut self, real_path: PathBuf, format: Format) -> CredentialFile {
        let file = CredentialFile::read(real_path, format);
        self.seen.extend(file.secrets());
        self.assignments.extend(file.short_assignments());
        self.are_secrets_outdated = true;
        file
    }

    pub fn scan_once(&mut self, project: &Project) {
        if !self.has_scanned {
            self.refresh(project);
        }
    }

    pub fn files(&self) -> &BTreeMap<RelPath, CredentialFile> {
        &self.files
    }

    pub fn committed(&self) -> &Committed {
        &self.committed
    }

    pub fn has_seen(&self, secret: &[u8]) -> bool {
        self.seen.contains(secret)
    }

    /// Whether one of `secrets` is a name with its value.
    pub fn is_assignment(&self, secret: &[u8]) -> bool {
        self.assignments.contains_key(secret)
    }

    /// Whether a key store on the disk has this content.
    pub fn is_key_store(&self, content: Hash) -> bool {
        let stores = self.files.values().filter(|file| file.is_key_store());
        stores.filter_map(|file| file.version.as_ref()).any(|version| version.content.hash() == content)
    }

    /// Whether the file on the disk holds a secret that no commit does, or cannot be read.
    pub fn has_uncommitted_secret(&self, path: &Path) -> bool {
        self.files.get(path).is_some_and(|file| match &file.version {
            None => true,
            Some(version) if file.is_key_store() => !self.committed.has_content(version.content.hash()),
            Some(_) => file.secrets().iter().any(|secret| !self.committed.has_value(secret)),
        })
    }

    /// Starts a search of the history if one is due. Returns the one that is running.
    pub fn search_history(&mut self, project: &Project) -> Option<Arc<RunningSearch>> {
        self.collect_history();
        if self.history.running().is_none() && std::mem::take(&mut self.is_history_outdated) {
            self.history.start(self.committed.repositories(), project.data.join("credential-history"));
        }
        self.history.running()
    }

    pub fn history_failure(&self) -> Option<String> {
        self.history.failure().map(str::to_owned)
    }

    fn collect_history(&mut self) {
        self.are_secrets_outdated |= self.history.collect();
    }

    pub fn secrets(&mut self, project: &Project) -> Secrets {
        self.collect_history();
        if std::mem::take(&mut self.are_secrets_outdated) {
            let is_candidate = |secret: &&Vec<u8>| can_be_redacted(secret) && !self.committed.has_value(secret);
            let candidates = self.seen.union(self.history.secrets()).filter(is_candidate).cloned();
            // A random value that is in use is a secret even where source repeats it.
            let (mut secrets, guessable): (BTreeSet<_>, BTreeSet<_>) =
                candidates.partition(|secret| looks_random(secret) && self.seen.contains(secret));
            secrets.extend(self.without_source(project, guessable));
            // A short value that is not redacted by itself still is where its name is before it.
            let needs_name = |value: &Vec<u8>| !secrets.contains(value) && !self.committed.has_value(value);
            let with_names = self.assignments.iter().filter(|(_, value)| needs_name(value));
            let with_names = with_names.map(|(assignment, _)| assignment.clone()).collect();
            secrets.extend(self.without_source(project, with_names));
            if secrets != *self.secrets {
                self.secrets = Arc::new(secrets);
            }
        }
        self.secrets.clone()
    }

    /// Leaves out the values that are words of the project's source. With no repository to search, any
    /// plausible word is left out.
    pub fn without_source(&mut self, project: &Project, mut values: BTreeSet<Vec<u8>>) -> BTreeSet<Vec<u8>> {
        if project.git.is_none() {
            values.retain(|value| !is_plausible_word(value));
            return values;
        }
        let unknown = values.iter().filter(|value| !self.is_in_source.contains_key(*value)).cloned().collect();
        let found = found_in_source(project, &unknown, &|path| self.files.contains_key(path));
        self.is_in_source.extend(unknown.into_iter().map(|value| (value.clone(), found.contains(&value))));
        values.retain(|value| self.is_in_source.get(value) != Some(&true));
        values
    }
}
