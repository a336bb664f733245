//! The one answer to whether `sandbox.hidden` hides a path, for the file tools and for commands.

use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::config::{PathPattern, Wildcard};

/// The hidden paths, with links followed as they were when this was made.
#[derive(Clone, Debug, Default)]
pub struct Hidden {
    /// The entries as plain paths, as written and with links followed. They need not exist.
    named: Vec<PathBuf>,
    wildcards: Vec<Wildcard>,
    /// Sorted, and none is inside another.
    existing: Vec<PathBuf>,
}

impl Hidden {
    /// Reads the folders that wildcards range over. An entry that is no valid pattern counts as a plain name.
    pub fn new(entries: &[PathBuf], root: &Path, home: Option<&Path>) -> Self {
        let mut hidden = Self::default();
        for entry in entries {
            let pattern = PathPattern::new(entry, root, home)
                .unwrap_or_else(|_| PathPattern { literal: root.join(entry), wildcard: None });
            hidden.existing.extend(pattern.literal.canonicalize());
            hidden.named.push(follow_links(&pattern.literal));
            hidden.named.push(pattern.literal);
            if let Some(mut wildcard) = pattern.wildcard {
                wildcard.base = follow_links(&wildcard.base);
                hidden.existing.extend(matches_of(&wildcard));
                hidden.wildcards.push(wildcard);
            }
        }
        hidden.existing.sort();
        hidden.existing.dedup_by(|inner, outer| inner.starts_with(outer));
        hidden
    }

    /// Whether an absolute path is hidden, or lies in a hidden folder. Its own links must be followed already.
    pub fn covers(&self, path: &Path) -> bool {
        let is_match = |wildcard: &Wildcard| {
            let below = path.strip_prefix(&wildcard.base).into_iter().flat_map(Path::ancestors);
            below.filter(|part| !part.as_os_str().is_empty()).any(|part| wildcard.matcher.is_match(part))
        };
        let nearest = self.existing[..self.existing.partition_point(|hidden| hidden.as_path() <= path)].last();
        self.named.iter().chain(nearest).any(|hidden| path.starts_with(hidden)) || self.wildcards.iter().any(is_match)
    }

    /// The topmost hidden files and folders that exist, with no link in their paths.
    pub fn existing(&self) -> &[PathBuf] {
        &self.existing
    }

    /// Patterns as `.gitattributes` has them, for what is hidden below `root` now or was in any commit.
    pub fn git_patterns(&self, root: &Path) -> Vec<Vec<u8>> {
        let below_root = |path: &Path| {
            let mut pattern = vec![b'/'];
            for &byte in path.strip_prefix(root).ok()?.as_os_str().as_encoded_bytes() {
                if b"*?[\\".contains(&byte) {
                    pattern.push(b'\\');
                }
                pattern.push(byte);
            }
            Some(pattern)
        };
        let unnamed = self.existing.iter().filter(|path| !self.named.contains(path));
        let mut patterns: Vec<Vec<u8>> = self.named.iter().chain(unnamed).filter_map(|path| below_root(path)).collect();
        for wildcard in &self.wildcards {
            if let Some(base) = below_root(&wildcard.base) {
                let base = base.strip_suffix(b"/").unwrap_or(&base);
                patterns.push([base, b"/", wildcard.matcher.glob().glob().as_bytes()].concat());
            }
        }
        patterns.sort();
        patterns.dedup();
        patterns.into_iter().flat_map(|pattern| [[&pattern[..], b"/**"].concat(), pattern]).collect()
    }
}

/// As `canonicalize`, for a path whose end may not exist.
fn follow_links(path: &Path) -> PathBuf {
    let mut followed = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            followed.pop();
        } else {
            followed.push(part);
            followed = followed.canonicalize().unwrap_or(followed);
        }
    }
    followed
}

/// What a wildcard matches on the disk. A link that matches gives its target.
fn matches_of(wildcard: &Wildcard) -> Vec<PathBuf> {
    let mut matches = Vec::new();
    let mut unvisited = vec![(PathBuf::new(), 1)];
    while let Some((folder, depth)) = unvisited.pop() {
        for entry in fs::read_dir(wildcard.base.join(&folder)).into_iter().flatten().flatten() {
            let path = folder.join(entry.file_name());
            // Only a pattern of a fixed depth follows links to folders, since those can form a loop.
            let may_hold_match = || match wildcard.depth {
                Some(deepest) => depth < deepest && entry.path().is_dir(),
                None => entry.file_name() != ".git" && entry.file_type().is_ok_and(|kind| kind.is_dir()),
            };
            if wildcard.matcher.is_match(&path) {
                matches.extend(entry.path().canonicalize());
            } else if may_hold_match() {
                unvisited.push((path, depth + 1));
            }
        }
    }
    matches
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::config::check_path_pattern;
    use crate::testing::Scratch;

    #[test]
    fn every_spelling_hides_the_same_file() {
        let scratch = Scratch::with(&[("data/private/[id].csv", ""), ("data/public.txt", "")]);
        symlink("data/private", scratch.at("shortcut")).unwrap();
        symlink("data/private/[id].csv", scratch.at("latest.lnk")).unwrap();
        let root = &scratch.project.root;
        let file = scratch.at("data/private/[id].csv");
        let spellings = "data/private ./data/private/ ~/project/data/private $HOME/project/data/private \
            ${HOME}/project/data/priv* ../project/data/private shortcut shortcut/* *.csv *.lnk **/private/** \
            data/*/*.{csv,tsv} data/private/[id].csv short*/*.csv";
        for entry in spellings.split_whitespace() {
            let hidden = Hidden::new(&[entry.into()], root, root.parent());
            assert!(hidden.covers(&file) && !hidden.covers(&scratch.at("data/public.txt")), "{entry}");
            assert!(matches!(hidden.existing(), [one] if file.starts_with(one)), "{entry}: {hidden:?}");
        }
        let later = Hidden::new(&["shortcut/new".into(), "*.pem".into()], root, None);
        assert!(later.covers(&scratch.at("data/private/new/x")) && later.covers(&scratch.at("a/b.pem")));
    }

    #[test]
    fn an_entry_that_cannot_be_understood_is_named() {
        for entry in ["$GALLEY_NEVER_SET/x", "a/{b", "~someone/x"] {
            assert!(check_path_pattern(entry.as_ref()).is_err_and(|error| error.contains(entry)), "{entry}");
        }
        assert_eq!(check_path_pattern("routes/$id.tsx".as_ref()), Ok(()));
    }
}
