//! Which paths are build products rather than source. The file tools, the stage and the watcher all ask here.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};

use super::git::Tracked;
use super::project::OWN_FILES;
use super::{RelPath, View};

/// Ignored even where no file says so. A `.gitignore` can take one back with `!`.
const BUILT_IN: &str =
    "target/\nnode_modules/\n__pycache__/\n.venv/\n.pytest_cache/\n.mypy_cache/\n.ruff_cache/\n.galley-apply-*\n";

/// Git's ignore rules as they stand in a view, so a `.gitignore` in the draft counts too.
pub struct Ignores<'a> {
    view: View<'a>,
    folders: HashMap<OsString, Arc<Folder>>,
    tracked: Option<Arc<Tracked>>,
}

struct Folder {
    /// The rules in force inside it, weakest first.
    rules: Vec<Arc<Gitignore>>,
    excluded: bool,
}

impl Folder {
    fn excludes(&self, path: &Path, is_folder: bool) -> bool {
        let verdict = |rules: &Arc<Gitignore>| match rules.matched(path, is_folder) {
            Match::None => None,
            decided => Some(decided.is_ignore()),
        };
        self.excluded || self.rules.iter().rev().find_map(verdict).unwrap_or(false)
    }
}

impl<'a> Ignores<'a> {
    pub fn new(view: View<'a>) -> Self {
        Self { view, folders: HashMap::new(), tracked: None }
    }

    /// A file that git tracks or the layer holds is never ignored, nor is a folder with one in it.
    pub fn is_ignored(&mut self, path: &Path, is_folder: bool) -> bool {
        if !self.folder(path.parent().unwrap_or(Path::new(""))).excludes(path, is_folder) {
            return false;
        }
        let git = &self.view.project.git;
        let tracked = self.tracked.get_or_insert_with(|| git.as_ref().map(|git| git.tracked()).unwrap_or_default());
        let holds_source = is_folder && (tracked.has_file_in(path) || self.view.layer_below(path).next().is_some());
        !(holds_source || tracked.has_file(path) || self.view.layer.contains_key(path))
    }

    fn folder(&mut self, path: &Path) -> Arc<Folder> {
        if let Some(known) = self.folders.get(path.as_os_str()) {
            return known.clone();
        }
        let mut folder = match path.parent().map(|parent| self.folder(parent)) {
            Some(parent) => Folder { rules: parent.rules.clone(), excluded: parent.excludes(path, true) },
            None => Folder { rules: self.outer_rules(), excluded: false },
        };
        if path == Path::new(".galley") || path == Path::new(self.view.project.own_folder) {
            folder.rules.extend(compile(path, OWN_FILES.as_bytes()));
        }
        if !folder.excluded
            && let Ok(file) = RelPath::new(path.join(".gitignore"))
            && let Ok(Some(version)) = self.view.read(&file)
        {
            folder.rules.extend(compile(path, version.bytes()));
        }
        let folder = Arc::new(folder);
        self.folders.insert(path.as_os_str().to_owned(), folder.clone());
        folder
    }

    fn outer_rules(&self) -> Vec<Arc<Gitignore>> {
        let files = [gitconfig_excludes_path(), self.view.project.git.as_ref().map(|git| git.exclude_file())];
        let texts = files.into_iter().flatten().filter_map(|file| fs::read(file).ok());
        [BUILT_IN.as_bytes().to_vec()]
            .into_iter()
            .chain(texts)
            .filter_map(|text| compile(Path::new(""), &text))
            .collect()
    }
}

fn compile(folder: &Path, text: &[u8]) -> Option<Arc<Gitignore>> {
    let mut builder = GitignoreBuilder::new(if folder.as_os_str().is_empty() { Path::new(".") } else { folder });
    for line in String::from_utf8_lossy(text).trim_start_matches('\u{feff}').lines() {
        // Git also passes over a pattern that it cannot read.
        let _ = builder.add_line(None, line);
    }
    builder.build().ok().filter(|rules| !rules.is_empty()).map(Arc::new)
}
