//! Finds the user's ignored files that commands removed on the stage, so that they can be named.
//!
//! Such a deletion is never proposed. Without a word about it, the model would take the file to be gone.

use std::collections::BTreeSet;
use std::path::Path;

use super::classify::{Class, Classifier, is_in_build_folder, is_too_deep};
use super::ignored_writes::MAX_NAMED_IN_A_FOLDER;
use crate::draft::{Dropped, DroppedKind};
use crate::repo::RelPath;
use crate::stage::file_ops::{self, is_folder};

/// The search of one removed folder stops after this many entries.
const MAX_SEARCHED_ENTRIES: usize = 2_000;

const REASON: &str = "git ignores that path, so it is removed on the stage only. The user still has it";

#[derive(Default)]
pub struct IgnoredDeletions {
    /// The files and folders that were missing after the last command.
    missing: BTreeSet<RelPath>,
}

/// How the missing paths changed in one command.
pub struct Update {
    pub dropped: Vec<Dropped>,
    /// Paths that were missing and are back.
    pub restored: Vec<RelPath>,
}

impl IgnoredDeletions {
    /// At and below each of `covers`, commands see only what the stage's `files` hold. `root` is the user's tree.
    pub fn update(&mut self, root: &Path, files: &Path, covers: &[RelPath], classifier: &mut Classifier<'_>) -> Update {
        let missing: BTreeSet<RelPath> =
            covers.iter().flat_map(|cover| missing_below(root, files, cover, classifier)).collect();
        let dropped =
            missing.difference(&self.missing).map(|path| Dropped::new(path, DroppedKind::Other, REASON)).collect();
        let restored = self.missing.difference(&missing).cloned().collect();
        self.missing = missing;
        Update { dropped, restored }
    }
}

/// The user's files at or below `cover` that the stage lacks and that are worth naming, or `cover` if there are many.
fn missing_below(root: &Path, files: &Path, cover: &RelPath, classifier: &mut Classifier<'_>) -> Vec<RelPath> {
    let mut missing = Vec::new();
    let mut searched = 0;
    let mut pending = vec![cover.clone()];
    while let Some(path) = pending.pop() {
        let Some(users) = file_ops::path_below(root, &path) else { continue };
        if is_folder(&users) {
            if !is_in_build_folder(&path) && !is_too_deep(&path) && classifier.folder(&path) != Class::Product {
                pending.extend(file_ops::entries_below(root, &path).take(MAX_SEARCHED_ENTRIES + 1));
            }
        } else if file_ops::is_plain_file(&users)
            && !has_file(files, &path)
            && classifier.is_deletion_worth_naming(&path)
        {
            missing.push(path);
        }
        searched += 1;
        if searched > MAX_SEARCHED_ENTRIES || missing.len() > MAX_NAMED_IN_A_FOLDER {
            // A large folder that a build has filled again, or that held only its products, is no loss.
            return if missing.is_empty() { Vec::new() } else { vec![cover.clone()] };
        }
    }
    missing
}

fn has_file(files: &Path, path: &RelPath) -> bool {
    file_ops::path_below(files, path).is_some_and(|place| file_ops::is_plain_file(&place) || place.is_symlink())
}
