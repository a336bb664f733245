//! Commits as git stores them, and the ancestry between them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use bstr::ByteSlice;

use super::TaskObjects;
use crate::draft::{GitChanges, Object, ObjectKind};

#[derive(Clone, Debug)]
pub struct StoredCommit {
    pub id: String,
    pub tree: String,
    pub parents: Vec<String>,
    /// As `Name <address>`.
    pub author: String,
    pub authored: i64,
    pub message: String,
}

impl StoredCommit {
    pub fn parse(id: &str, object: &Object) -> Option<Self> {
        if object.kind != ObjectKind::Commit {
            return None;
        }
        let (headers, message) = split_object(object);
        let (author, time) = header_values(headers, "author").next()?.rsplit_once("> ").map(|(person, time)| {
            (format!("{person}>"), time.split(' ').next().and_then(|seconds| seconds.parse().ok()))
        })?;
        Some(Self {
            id: id.to_owned(),
            tree: header_values(headers, "tree").next()?.into_owned(),
            parents: header_values(headers, "parent").map(Into::into).collect(),
            author,
            authored: time.unwrap_or_default(),
            message,
        })
    }

    pub fn first_parent(&self) -> Option<&str> {
        self.parents.first().map(String::as_str)
    }
}

/// A commit's or a tag's headers, and its message.
pub fn split_object(object: &Object) -> (&[u8], String) {
    let bytes = object.content.bytes();
    let (headers, message) = bytes.split_once_str("\n\n").unwrap_or((bytes, b""));
    let named = header_values(headers, "encoding").next();
    let encoding =
        named.and_then(|name| encoding_rs::Encoding::for_label(name.as_bytes())).unwrap_or(encoding_rs::UTF_8);
    (headers, encoding.decode(message).0.trim_end().to_owned())
}

fn header_values<'a>(headers: &'a [u8], name: &'a str) -> impl Iterator<Item = std::borrow::Cow<'a, str>> {
    headers.lines().filter_map(move |line| Some(line.strip_prefix(name.as_bytes())?.strip_prefix(b" ")?.to_str_lossy()))
}

/// The commits that a task has and the user's refs do not reach.
pub struct NewCommits(BTreeMap<String, StoredCommit>);

impl NewCommits {
    pub fn of(changes: &GitChanges) -> Self {
        let commits = changes.objects.iter().filter_map(|(id, object)| StoredCommit::parse(id, object));
        Self(commits.map(|commit| (commit.id.clone(), commit)).collect())
    }

    /// Those that `tip` leads to, each after its parents. Those in `seen` are left out, and the others added to it.
    pub fn leading_to(&self, tip: &str, seen: &mut BTreeSet<String>) -> Vec<&StoredCommit> {
        let mut ordered = Vec::new();
        let mut path: Vec<(&StoredCommit, usize)> = Vec::new();
        let mut next = Some(tip);
        loop {
            if let Some(commit) = next.and_then(|id| self.0.get(id))
                && seen.insert(commit.id.clone())
            {
                path.push((commit, 0));
            }
            let Some((commit, visited_parents)) = path.last_mut() else { return ordered };
            next = commit.parents.get(*visited_parents).map(String::as_str);
            *visited_parents += 1;
            if next.is_none() {
                ordered.extend(path.pop().map(|(commit, _)| commit));
            }
        }
    }
}

pub fn is_ancestor(objects: &TaskObjects<'_>, ancestor: &str, descendant: &str) -> Result<bool> {
    Ok(objects.read(&["merge-base", "--is-ancestor", ancestor, descendant]).answer()?.is_some())
}

pub fn merge_base(objects: &TaskObjects<'_>, one: &str, other: &str) -> Result<Option<String>> {
    let base = objects.read(&["merge-base", one, other]).answer()?;
    Ok(base.map(|id| id.trim().to_str_lossy().into_owned()))
}
