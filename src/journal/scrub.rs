//! Takes secrets and private files out of whatever is committed or passed on. The user's own journal keeps them.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use similar::{Algorithm, DiffOp, capture_diff_slices};

use super::private_lines::{PrivateLines, SHORTEST_LINE};
use crate::config::SecretsSettings;
use crate::draft::{Change, Draft, DraftDelta, Write};
use crate::patch::Patch;
use crate::policy::{Redactor, stated_secrets};
use crate::repo::{Category, Ignores, Layer, Project, RelPath, Version};

/// Fields that hold the format's own words or packed bytes, and no text.
const STRUCTURAL_FIELDS: [&str; 4] = ["type", "kind", "role", "zlib"];
const HASH_FIELDS: [&str; 11] =
    ["hash", "unwatched", "content", "revision", "output", "selection", "tree", "patch", "sbom", "sha256", "message"];

/// What stands for the text of a private file.
pub(super) const WITHHELD: &str = "[Left out, since it is from an ignored or hidden file]";
/// Only this many words of a command line are checked for private files.
const MAX_WORDS: usize = 500;
/// Of the files that a command line names, or that one of its wildcards matches, only this many are read.
const MAX_FILES: usize = 100;

/// Asked anew each time, since the user may save a new secret at any moment.
type CurrentRedactor = Arc<dyn Fn() -> Redactor + Send + Sync>;
type Hides = Arc<dyn Fn(&Path) -> bool + Send + Sync>;

#[derive(Clone)]
pub struct Scrubber {
    project: Project,
    redactor: Redactor,
    current_redactor: Option<CurrentRedactor>,
    hides: Hides,
    /// Secrets that no pattern would find, such as a password that the user typed.
    learnt: BTreeSet<String>,
    private_lines: Arc<PrivateLines>,
}

impl Scrubber {
    /// `hides` says whether the settings keep a path of the project from the model.
    pub fn new(project: &Project, redactor: Redactor, hides: impl Fn(&Path) -> bool + Send + Sync + 'static) -> Self {
        Self {
            project: project.clone(),
            redactor,
            current_redactor: None,
            hides: Arc::new(hides),
            learnt: BTreeSet::new(),
            private_lines: Arc::default(),
        }
    }

    /// Asks `current` for a redactor before each use. That redactor must have the same placeholder.
    pub fn following(self, current: impl Fn() -> Redactor + Send + Sync + 'static) -> Self {
        Self { current_redactor: Some(Arc::new(current)), ..self }
    }

    fn redactor(&self) -> Redactor {
        self.current_redactor.as_ref().map_or_else(|| self.redactor.clone(), |current| current())
    }

    /// For the time before the settings are read.
    pub fn without_settings(project: &Project) -> Self {
        Self::new(project, Redactor::new(&SecretsSettings::default(), Vec::new()), |_| false)
    }

    /// Takes on newer settings, and keeps what it has learnt.
    pub(super) fn replace(&mut self, newer: Self) {
        *self = Self { learnt: std::mem::take(&mut self.learnt), private_lines: self.private_lines.clone(), ..newer };
    }

    /// For data whose paths and names must stay whole, even if a private file lists them.
    pub(super) fn for_secrets_only(&self) -> Self {
        Self { private_lines: Arc::default(), ..self.clone() }
    }

    /// Notes the passwords in a message of the user's, so that they are also redacted where they are repeated.
    pub fn learn(&mut self, message: &str) {
        self.learnt.extend(stated_secrets(message).map(str::to_owned));
    }

    pub fn placeholder(&self) -> Option<&str> {
        self.redactor.placeholder().filter(|placeholder| !placeholder.is_empty())
    }

    pub fn text(&self, text: &str) -> String {
        let mut text = self.redactor().redact(text).into_owned();
        if let Some(placeholder) = self.redactor.placeholder() {
            for secret in &self.learnt {
                text = text.replace(secret, placeholder);
            }
        }
        self.private_lines.withhold(text)
    }

    /// A request of the user's, fit to be a title or a commit's message.
    pub fn request(&self, request: &str) -> String {
        let mut scrubber = self.clone();
        scrubber.learn(request);
        scrubber.text(request)
    }

    /// Redacts each string, and returns whether any changed.
    pub fn json(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => {
                // A call's arguments are JSON inside a string, where escapes would disguise a secret.
                let mut inner = if text.starts_with('{') { text.parse().unwrap_or_default() } else { Value::Null };
                let redacted = if self.json(&mut inner) { self.text(&inner.to_string()) } else { self.text(text) };
                let has_changed = redacted != *text;
                *text = redacted;
                has_changed
            }
            Value::Array(items) => self.each_json(items.iter_mut()),
            Value::Object(fields) => {
                let texts = fields.iter_mut().filter(|(name, value)| !is_structural(name, value));
                self.each_json(texts.map(|(_, value)| value))
            }
            _ => false,
        }
    }

    fn each_json<'a>(&self, values: impl Iterator<Item = &'a mut Value>) -> bool {
        let mut has_changed = false;
        for value in values {
            has_changed |= self.json(value);
        }
        has_changed
    }

    /// `value` with each of its strings redacted, or `None` if that is no valid `T`. Its blobs may come back unloaded.
    pub(super) fn fields<T: Serialize + DeserializeOwned>(&self, value: T) -> Option<T> {
        let mut json = serde_json::to_value(&value).ok()?;
        if self.json(&mut json) { serde_json::from_value(json).ok() } else { Some(value) }
    }

    /// Those of `paths` that git ignores or the settings hide.
    pub fn private_among<'a>(&self, paths: impl IntoIterator<Item = &'a RelPath>) -> BTreeSet<RelPath> {
        let nothing = Layer::new();
        let mut ignores = Ignores::new(self.project.view(&nothing));
        paths.into_iter().filter(|path| (self.hides)(path) || ignores.is_ignored(path, false)).cloned().collect()
    }

    /// Whether a path, as a model may write it, is a private file of the project.
    pub(super) fn is_private(&self, written: &str) -> bool {
        let full = self.project.root.join(written);
        let path = full.strip_prefix(&self.project.root).ok().and_then(|path| RelPath::new(path).ok());
        !self.private_among(&path).is_empty()
    }

    /// Whether a word of a command line or a heading is a private file. A program, such as a venv's, does not count.
    pub(super) fn names_private_file(&self, line: &str) -> bool {
        let is_data = |word: &&str| {
            let found = self.project.root.join(word).metadata();
            found.is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 == 0)
        };
        words_in(line).filter(is_data).any(|word| self.is_private(word))
    }

    /// Those of the `written` paths that are the user's own private files. Packages and caches are not.
    fn own_private_files<'a>(&self, written: impl Iterator<Item = &'a Path>) -> BTreeSet<RelPath> {
        let root = &self.project.root;
        let places = written.filter_map(|path| root.join(path).canonicalize().ok()).filter(|place| place.is_file());
        let paths: Vec<RelPath> =
            places.filter_map(|place| RelPath::new(place.strip_prefix(root).ok()?).ok()).collect();
        let nothing = Layer::new();
        let mut ignores = Ignores::new(self.project.view(&nothing));
        let mut private = self.private_among(&paths);
        private.retain(|path| ignores.category(path, false) != Category::Tool);
        private
    }

    /// Has the lines of the ignored files beside source withheld from now on.
    pub(super) fn learn_loose_files(&mut self) {
        Arc::make_mut(&mut self.private_lines).learn_loose_files(&self.project);
    }

    /// The same for the private files that `subject` names: a path, or a command line, which may have wildcards.
    pub(super) fn learn_files_named_in(&mut self, subject: &str) {
        let mut written = vec![PathBuf::from(subject)];
        for word in words_in(subject).map(Path::new) {
            match word.parent().filter(|_| word.as_os_str().as_encoded_bytes().contains(&b'*')) {
                Some(folder) => {
                    let Ok(glob) = globset::Glob::new(&word.to_string_lossy()) else { continue };
                    let glob = glob.compile_matcher();
                    let entries = self.project.root.join(folder).read_dir().into_iter().flatten().flatten();
                    let paths = entries.map(|entry| folder.join(entry.file_name()));
                    written.extend(paths.filter(|path| glob.is_match(path)).take(MAX_FILES));
                }
                None => written.push(word.to_owned()),
            }
        }
        for path in self.own_private_files(written.iter().map(PathBuf::as_path)).iter().take(MAX_FILES) {
            Arc::make_mut(&mut self.private_lines).learn_file(&self.project.root.join(path));
        }
    }

    /// The same for the lines that a search has printed after a private file's name, as `grep -r` does.
    pub(super) fn learn_matches_in(&mut self, output: &str) {
        let mut by_file: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (name, rest) in output.lines().filter_map(|line| line.split_once(':')) {
            by_file.entry(name).or_default().push(rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == ':'));
        }
        for (name, lines) in by_file.into_iter().take(MAX_WORDS) {
            if self.project.root.join(name).is_file()
                && !self.own_private_files([Path::new(name)].into_iter()).is_empty()
            {
                Arc::make_mut(&mut self.private_lines).learn(&lines.join("\n"));
            }
        }
    }

    /// The same for the text that a tool's `arguments` write to a private file.
    pub(super) fn learn_arguments(&mut self, arguments: &Value) {
        match arguments {
            Value::String(text) => Arc::make_mut(&mut self.private_lines).learn(text),
            Value::Array(items) => {
                for item in items {
                    self.learn_arguments(item);
                }
            }
            Value::Object(fields) => {
                for (_, value) in
                    fields.iter().filter(|(name, _)| !["path", "file_path", "patch"].contains(&name.as_str()))
                {
                    self.learn_arguments(value);
                }
            }
            _ => {}
        }
    }

    /// The private file that a tool's arguments, at any depth, would read or write.
    pub(super) fn private_file_in(&self, arguments: &Value) -> Option<String> {
        arguments.as_object()?.iter().find_map(|(name, value)| match (name.as_str(), value.as_str()) {
            ("path" | "file_path", Some(path)) => self.is_private(path).then(|| path.to_owned()),
            ("patch", Some(patch)) => {
                let draft = Patch::read(patch.as_bytes()).and_then(|patch| patch.sketch()).ok()?;
                self.private_among(draft.changes().map(|change| &change.path)).first().map(RelPath::to_string)
            }
            _ => self.private_file_in(value),
        })
    }

    /// Has each line of `quote`, which is from a private file, redacted wherever it is repeated.
    pub(super) fn learn_lines(&mut self, quote: &str) {
        let lines = quote.lines().map(|line| line.trim_start_matches(['+', '-']).trim());
        self.learnt.extend(lines.filter(|line| line.len() >= SHORTEST_LINE).map(str::to_owned));
    }

    pub fn has_secret(&self, version: &Version) -> bool {
        self.redactor().has_secret(version.bytes())
    }

    /// Whether redacting `bytes` would change them.
    pub(super) fn finds_secret(&self, bytes: &[u8]) -> bool {
        let is_scanning = self.redactor.placeholder().is_some();
        is_scanning
            && (self.redactor().has_secret(bytes) || self.learnt.iter().any(|secret| bytes.contains_str(secret)))
    }

    fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let mut stream = self.redactor().stream();
        let mut redacted = stream.push(bytes);
        redacted.extend(stream.finish());
        redacted
    }

    fn version(&self, version: &Option<Version>) -> Option<Version> {
        let version = version.as_ref()?;
        let redacted = self.bytes(version.bytes());
        Some(if redacted == version.bytes() { version.clone() } else { Version::new(version.mode, redacted) })
    }

    /// A placeholder would corrupt such a file unseen.
    fn is_binary_with_secret(&self, version: &Version) -> bool {
        version.content.is_binary() && self.has_secret(version)
    }

    /// A private file's write keeps only its path.
    pub fn writes(&self, writes: &[Write]) -> Vec<Write> {
        let private = self.private_among(writes.iter().map(|write| &write.path));
        let scrub = |Write { path, old, new }: &Write| {
            if private.contains(path) || old.iter().chain(new).any(|version| self.is_binary_with_secret(version)) {
                return Write { path: path.clone(), old: None, new: None };
            }
            Write { path: path.clone(), old: self.version(old), new: self.version(new) }
        };
        writes.iter().map(scrub).collect()
    }

    /// A private file's change is listed as dropped. The history is left to `scrub_history`.
    pub(super) fn delta(&self, delta: &DraftDelta) -> DraftDelta {
        let private = self.private_among(delta.files.iter().flat_map(|change| [&change.path, change.base_path()]));
        let mut scrubbed = DraftDelta { dropped: delta.dropped.clone(), ..DraftDelta::default() };
        for change in &delta.files {
            let is_withheld = private.contains(&change.path)
                || private.contains(change.base_path())
                || change.versions().any(|version| self.is_binary_with_secret(version));
            let redacted = if is_withheld { None } else { self.change(change) };
            match redacted {
                Some(change) => scrubbed.files.push(Arc::new(change)),
                None => scrubbed.dropped.push(change.path.clone()),
            }
        }
        scrubbed
    }

    /// `None` if only a secret changes.
    fn change(&self, change: &Change) -> Option<Change> {
        let base = (change.base_path().clone(), self.version(&change.base));
        let mut scrubbed = Change::between(base, (change.path.clone(), self.version(&change.proposed)))?;
        scrubbed.in_tree = change.in_tree;
        scrubbed.decisions = change.decisions.clone();
        scrubbed.notes = self.fields(change.notes.clone()).unwrap_or_default();
        Some(scrubbed)
    }

    /// The draft's files, without its history.
    pub fn draft(&self, draft: &Draft) -> Draft {
        let mut scrubbed = Draft::default();
        scrubbed.apply_delta(&self.delta(&draft.delta_from(&Draft::default())));
        scrubbed
    }

    /// For a write that was scrubbed elsewhere: puts back each redacted line that the user's own file has.
    pub fn restore(&self, write: Write) -> Write {
        let Ok(Some(own)) = self.project.read(&write.path) else { return write };
        let redacted = self.bytes(own.bytes());
        let real: Vec<&[u8]> = own.bytes().lines_with_terminator().collect();
        let masked: Vec<&[u8]> = redacted.lines_with_terminator().collect();
        if real == masked || real.len() != masked.len() {
            return write;
        }
        let restore = |version: Version| {
            let mut lines: Vec<&[u8]> = version.bytes().lines_with_terminator().collect();
            for step in capture_diff_slices(Algorithm::Myers, &masked, &lines) {
                if let DiffOp::Equal { old_index, new_index, len } = step {
                    lines[new_index..][..len].copy_from_slice(&real[old_index..][..len]);
                }
            }
            Version::new(version.mode, lines.concat())
        };
        Write { path: write.path, old: write.old.map(restore), new: write.new.map(restore) }
    }
}

/// The words of a command line or a heading that could be paths.
fn words_in(line: &str) -> impl Iterator<Item = &str> {
    let words = line.split(|c: char| c.is_whitespace() || "\"'`;|&<>()=:,#".contains(c));
    words.filter(|word| !word.is_empty()).take(MAX_WORDS)
}

fn is_structural(name: &str, value: &Value) -> bool {
    let is_hash = |text: &str| text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    value
        .as_str()
        .is_some_and(|text| STRUCTURAL_FIELDS.contains(&name) || (HASH_FIELDS.contains(&name) && is_hash(text)))
}
