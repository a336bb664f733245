//! Which source files use which, in any language.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::{Component, Path, PathBuf};

use super::subset::Doubt;
use crate::checks::project_files;
use crate::checks::suites::plan::is_prose;
use crate::repo::{Kind, RelPath, View};

pub(super) struct Graph<'a> {
    view: View<'a>,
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

/// `folder/relative` without `.` and `..`; `None` if that leaves the project.
pub(super) fn joined(folder: &Path, relative: &str) -> Option<PathBuf> {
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

impl<'a> Graph<'a> {
    /// A graph of the files with these extensions. `link` adds the edges.
    pub fn new(view: View<'a>, extensions: &[&str], changed: &[RelPath]) -> Self {
        let mut files: BTreeSet<RelPath> =
            changed.iter().filter(|path| has_extension(path, extensions)).cloned().collect();
        view.walk(Path::new(""), &mut |path, kind| {
            if kind != Kind::Folder && has_extension(path, extensions) {
                files.insert(path.clone());
            }
            ControlFlow::Continue(())
        });
        Self { view, files, users: BTreeMap::new(), loaders: Vec::new() }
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
        let mut pending: Vec<&RelPath> =
            changed.iter().chain(self.loaders.iter().filter(|_| !changed.is_empty())).collect();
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
        let reached = self.dependents_of(&code);
        Ok(tests.iter().filter(|test| reached.contains(*test) && self.view.kind(test).is_some()).cloned().collect())
    }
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
