//! Which source files use which, in any language.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::{Component, Path, PathBuf};

use bstr::ByteSlice;

use super::Doubt;
use crate::repo::{Kind, RelPath, View};

const PROSE: [&str; 3] = ["md", "rst", "adoc"];

pub(super) struct Graph<'a> {
    view: View<'a>,
    /// With the changed files that are gone, which whatever still names them depends on.
    pub files: BTreeSet<RelPath>,
    users: BTreeMap<RelPath, Vec<RelPath>>,
    /// The files that may load any other.
    wild: Vec<RelPath>,
}

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

/// `folder/relative` without `.` and `..`; `None` if that leaves the project.
pub(super) fn joined(folder: &Path, relative: &str) -> Option<PathBuf> {
    let mut path = folder.to_owned();
    for part in Path::new(relative).components() {
        match part {
            Component::ParentDir => path.pop().then_some(())?,
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    Some(path)
}

impl<'a> Graph<'a> {
    /// Of the files with these extensions, and so far with no link between them.
    pub fn new(view: View<'a>, extensions: &[&str], changed: &[RelPath]) -> Self {
        let mut files: BTreeSet<RelPath> =
            changed.iter().filter(|path| has_extension(path, extensions)).cloned().collect();
        view.walk(Path::new(""), &mut |path, kind| {
            files.extend((kind != Kind::Folder && has_extension(path, extensions)).then(|| path.clone()));
            ControlFlow::Continue(())
        });
        Self { view, files, users: BTreeMap::new(), wild: Vec::new() }
    }

    pub fn text(&self, path: &RelPath) -> String {
        let target = self.view.resolve(path).ok().and_then(|target| RelPath::new(target).ok());
        let version = target.and_then(|target| self.view.read(&target).ok()?);
        version
            .map(|version| version.bytes().to_str_lossy().trim_start_matches('\u{feff}').to_owned())
            .unwrap_or_default()
    }

    /// `uses` gives the files that one with this text uses, or `None` if that could be any.
    pub fn link(&mut self, uses: impl Fn(&Self, &RelPath, &str) -> Option<Vec<RelPath>>) {
        for path in self.files.clone() {
            let is_link = self.view.kind(&path) == Some(Kind::Link);
            match uses(self, &path, &self.text(&path)).filter(|_| !is_link) {
                Some(used) => used.into_iter().for_each(|used| self.users.entry(used).or_default().push(path.clone())),
                None => self.wild.push(path),
            }
        }
    }

    /// The changed files that are code. Any other may be read by anything, unless it is prose that no code names.
    pub fn code_among(&self, changed: &[RelPath]) -> Result<Vec<RelPath>, Doubt> {
        let (code, others): (Vec<RelPath>, Vec<RelPath>) =
            changed.iter().cloned().partition(|path| self.files.contains(path));
        let is_fixture = |path: &RelPath| path.folders().any(|folder| folder.to_string_lossy().contains("test"));
        let mut doubtful = others.iter().find(|path| !has_extension(path, &PROSE) || is_fixture(path));
        for text in self.files.iter().take(if others.is_empty() { 0 } else { usize::MAX }).map(|file| self.text(file)) {
            doubtful = doubtful.or_else(|| {
                others.iter().find(|path| text.contains(&*path.file_name().unwrap_or_default().to_string_lossy()))
            });
        }
        doubtful.map_or(Ok(code), |path| Err(format!("any test may read {path}")))
    }

    /// `changed`, and all that use them, directly or not.
    pub fn reach(&self, changed: &[RelPath]) -> BTreeSet<RelPath> {
        let mut open: Vec<&RelPath> = changed.iter().chain(self.wild.iter().filter(|_| !changed.is_empty())).collect();
        let mut reached = BTreeSet::new();
        while let Some(path) = open.pop() {
            if reached.insert(path.clone()) {
                open.extend(self.users.get(path).into_iter().flatten());
            }
        }
        reached
    }

    /// Those of `tests` that `changed` can affect. Code that no test is seen to use may be loaded in another way.
    pub fn affected(&self, changed: &[RelPath], tests: &[RelPath]) -> Result<Vec<RelPath>, Doubt> {
        let code = self.code_among(changed)?;
        let mut used: BTreeSet<&RelPath> = tests.iter().collect();
        let mut uses: BTreeMap<&RelPath, Vec<&RelPath>> = BTreeMap::new();
        self.users
            .iter()
            .for_each(|(file, users)| users.iter().for_each(|user| uses.entry(user).or_default().push(file)));
        let mut open: Vec<&RelPath> = tests.iter().collect();
        while let Some(path) = open.pop() {
            open.extend(uses.get(path).into_iter().flatten().filter(|file| used.insert(file)));
        }
        if let Some(path) = code.iter().find(|path| !used.contains(path)) {
            return Err(format!("no test is seen to import {path}"));
        }
        let reached = self.reach(&code);
        Ok(tests.iter().filter(|test| reached.contains(*test) && self.view.kind(test).is_some()).cloned().collect())
    }
}

/// Calls `visit` on each node of the text's syntax tree.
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
