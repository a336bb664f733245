//! Which source files use which, in any language.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::Path;

use super::subset::Doubt;
use crate::checks::ignored_inputs::{IgnoredInputs, is_for_output};
use crate::checks::project_files;
use crate::checks::suites::plan::is_prose;
use crate::repo::{Kind, RelPath, View};

/// Code in these uses the project, and only a subprocess or a computed import would bring it into a test.
const SAMPLE_FOLDERS: [&str; 6] = ["examples", "example", "docs", "doc", "benchmarks", "bench"];

/// These name source files for a build or a check of their own, which the tests do not depend on.
const LISTINGS: [&str; 8] = [
    "CMakeLists.txt",
    "CODEOWNERS",
    "MANIFEST.in",
    ".gitignore",
    ".gitattributes",
    ".pre-commit-config.yaml",
    "package.json",
    "package-lock.json",
];

pub(super) struct Graph<'a> {
    view: View<'a>,
    extensions: &'a [&'a str],
    /// The files of other kinds, such as settings, scripts and templates.
    others: Vec<RelPath>,
    /// Includes the changed files that are gone, since a file that still names one is affected.
    files: BTreeSet<RelPath>,
    /// For each file, those that use it.
    users: BTreeMap<RelPath, Vec<RelPath>>,
    /// The files that may load any other.
    loaders: Vec<RelPath>,
}

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

impl<'a> Graph<'a> {
    /// A graph of the files with these extensions. `link` adds the edges.
    pub fn new(view: View<'a>, extensions: &'a [&'a str], changed: &[RelPath]) -> Self {
        let mut files: BTreeSet<RelPath> =
            changed.iter().filter(|path| has_extension(path, extensions)).cloned().collect();
        let mut others = Vec::new();
        view.walk(Path::new(""), &mut |path, kind| {
            if kind != Kind::Folder && has_extension(path, extensions) {
                files.insert(path.clone());
            }
            // JSON can be imported, and can also name code.
            if kind == Kind::File && (!has_extension(path, extensions) || has_extension(path, &["json"])) {
                others.push(path.clone());
            }
            ControlFlow::Continue(())
        });
        Self { view, extensions, others, files, users: BTreeMap::new(), loaders: Vec::new() }
    }

    pub fn files(&self) -> &BTreeSet<RelPath> {
        &self.files
    }

    pub fn text(&self, path: &RelPath) -> String {
        project_files::text(self.view, path).unwrap_or_default()
    }

    /// `uses` returns the files that one with this text uses, or `None` if that could be any.
    pub fn link(&mut self, uses: impl Fn(&Self, &RelPath, &str) -> Option<Vec<RelPath>>) {
        for path in self.files.clone() {
            let is_link = self.view.kind(&path) == Some(Kind::Link);
            match uses(self, &path, &self.text(&path)).filter(|_| !is_link) {
                Some(used) => {
                    for file in used {
                        self.users.entry(file).or_default().push(path.clone());
                    }
                }
                None => self.loaders.push(path),
            }
        }
    }

    /// The changed files that are code. Any other may be read by anything, unless it is prose that no code names.
    pub fn code_among(&self, changed: &[RelPath]) -> Result<Vec<RelPath>, Doubt> {
        let (code, others): (Vec<RelPath>, Vec<RelPath>) =
            changed.iter().cloned().partition(|path| self.files.contains(path));
        let is_fixture = |path: &RelPath| path.folders().any(|folder| folder.to_string_lossy().contains("test"));
        let doubt = |path: &RelPath| format!("any test may read {path}");
        if let Some(path) = others.iter().find(|path| !is_prose(path) || is_fixture(path)) {
            return Err(doubt(path));
        }
        if others.is_empty() {
            return Ok(code);
        }
        for file in &self.files {
            let text = self.text(file);
            let is_named = |path: &&RelPath| text.contains(&*path.file_name().unwrap_or_default().to_string_lossy());
            if let Some(path) = others.iter().find(is_named) {
                return Err(doubt(path));
            }
        }
        Ok(code)
    }

    /// `changed`, and all that use them, directly or not.
    pub fn dependents_of(&self, changed: &[RelPath]) -> BTreeSet<RelPath> {
        let mut pending: Vec<&RelPath> = changed.iter().collect();
        let mut reached = BTreeSet::new();
        while let Some(path) = pending.pop() {
            if reached.insert(path.clone()) {
                pending.extend(self.users.get(path).into_iter().flatten());
            }
        }
        reached
    }

    /// Those of `tests` that `changed` can affect. Code that no test is seen to use may be loaded in another way.
    pub fn affected(&self, changed: &[RelPath], tests: &[RelPath]) -> Result<Vec<RelPath>, Doubt> {
        let code = self.code_among(changed)?;
        let mut used: BTreeSet<&RelPath> = tests.iter().collect();
        let mut uses: BTreeMap<&RelPath, Vec<&RelPath>> = BTreeMap::new();
        for (file, users) in &self.users {
            for user in users {
                uses.entry(user).or_default().push(file);
            }
        }
        let mut pending: Vec<&RelPath> = tests.iter().collect();
        while let Some(path) = pending.pop() {
            pending.extend(uses.get(path).into_iter().flatten().filter(|file| used.insert(file)));
        }
        if let Some(path) = code.iter().find(|path| !used.contains(path)) {
            return Err(format!("no test is seen to import {path}"));
        }
        if code.is_empty() {
            return Ok(Vec::new());
        }
        if let Some(path) = code.iter().find(|path| has_extension(path, &["json"])) {
            return Err(format!("any test may read {path}"));
        }
        self.require_no_loader(|loader| used.contains(loader))?;
        let reached = self.dependents_of(&code);
        // A framework finds its views, commands and plugins by their names.
        let is_sample = |path: &Path| path.iter().any(|name| SAMPLE_FOLDERS.iter().any(|known| name == *known));
        if let Some(path) = reached.iter().find(|path| !used.contains(path) && !is_sample(path)) {
            return Err(format!("{path} uses the change, and may be loaded without an import"));
        }
        let reached_code: Vec<&RelPath> = reached.iter().filter(|path| !tests.contains(path)).collect();
        self.require_no_unseen_user(&reached_code)?;
        Ok(tests.iter().filter(|test| reached.contains(*test) && self.view.kind(test).is_some()).cloned().collect())
    }

    /// Fails if a file that `is_used` can load or run code that it does not name.
    pub fn require_no_loader(&self, is_used: impl Fn(&RelPath) -> bool) -> Result<(), Doubt> {
        match self.loaders.iter().find(|loader| is_used(loader)) {
            Some(loader) => Err(format!("{loader} can load or run code that it does not name")),
            None => Ok(()),
        }
    }

    /// Fails if a file outside the graph may use one of `reached`: generated code, settings, a script or a template.
    pub fn require_no_unseen_user(&self, reached: &[&RelPath]) -> Result<(), Doubt> {
        if reached.is_empty() {
            return Ok(());
        }
        let ignored = IgnoredInputs::find(self.view);
        // A test that imports a build's copy of the source is a loader already.
        let in_folders = ignored.files_in_folders.iter().filter(|path| !path.folders().any(is_for_output));
        let is_code = |path: &&RelPath| has_extension(path, self.extensions) && !has_extension(path, &["json"]);
        if let Some(path) = ignored.loose_files.iter().chain(in_folders).find(is_code) {
            return Err(format!("git ignores {path}, which may be generated from the change or use it"));
        }

        let spellings: Vec<String> = reached.iter().flat_map(|path| spellings_of(path)).collect();
        let pattern = regex::Regex::new(&spellings.join("|")).map_err(|_| "too many files use the change")?;
        let is_listing = |path: &RelPath| {
            is_prose(path)
                || path.starts_with(".github")
                || has_extension(path, &["cmake", "lock", "log", "diff", "patch"])
                || LISTINGS.iter().any(|name| path.ends_with(name))
        };
        for path in self.others.iter().chain(&ignored.loose_files).filter(|path| !is_listing(path)) {
            let text = project_files::small_text(self.view, path).unwrap_or_default();
            if let Some(found) = pattern.find(&text) {
                return Err(format!("{path} names `{}`", found.as_str()));
            }
        }
        Ok(())
    }
}

/// Regular expressions for how settings name the file at `path`: `cart.py`, `shop.cart`, `shop/cart` or `cart:main`.
fn spellings_of(path: &Path) -> Vec<String> {
    let mut module = path.with_extension("");
    let mut spellings = Vec::new();
    if module.ends_with("__init__") {
        module.pop();
    } else {
        spellings.push(regex::escape(&path.file_name().unwrap_or_default().to_string_lossy()));
    }
    let mut names = module.iter().rev().map(|name| regex::escape(&name.to_string_lossy()));
    if let Some(name) = names.next() {
        match names.next().filter(|folder| folder != "src") {
            Some(folder) => spellings.push(format!("{folder}[./]{name}")),
            None => spellings.push(format!("{name}[.:/][A-Za-z_]+|(?:import|from|-m|src/) ?{name}")),
        }
    }
    spellings.iter().map(|spelling| format!(r"(?-u:\b)(?:{spelling})(?-u:\b)")).collect()
}

/// Calls `visit` on each node of the text's syntax tree. Returns `None` as soon as `visit` does.
pub(super) fn each_node(
    language: tree_sitter::Language,
    text: &str,
    mut visit: impl FnMut(tree_sitter::Node<'_>) -> Option<()>,
) -> Option<()> {
    let mut parser = tree_sitter::Parser::new();
    parser.set_language(&language).ok()?;
    let tree = parser.parse(text, None)?;
    let mut cursor = tree.walk();
    loop {
        visit(cursor.node())?;
        if !cursor.goto_first_child() {
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return Some(());
                }
            }
        }
    }
}
