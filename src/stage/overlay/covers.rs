//! Works out what a command deleted from its *covers*: the paths in `upper` that hide the lower layers.

use std::io;
use std::path::Path;

use super::survey::Layers;
use crate::repo::{Kind, RelPath};
use crate::stage::changes::classify::Classifier;
use crate::stage::file_ops::{self, is_folder};
use crate::stage::whiteout;

/// What the command saw at or below some covers.
#[derive(Default)]
pub struct Covered {
    pub source_files: Vec<RelPath>,
    /// Only the topmost.
    pub ignored_paths: Vec<RelPath>,
}

pub fn covered_by(layers: Layers<'_>, covers: &[RelPath]) -> Covered {
    let Layers { view, shown, upper } = layers;
    let mut classifier = Classifier::new(view, upper);
    let mut covered = Covered::default();
    let mut pending = Vec::new();
    for path in covers {
        covered.source_files.extend(shown.files_below(path).cloned());
        if shown.shows_file(view.project, path) {
            if !is_folder(&upper.join(path)) || classifier.file(path).is_proposed() {
                covered.source_files.push(path.clone());
            }
        } else if file_ops::path_below(&view.project.root, path).is_some_and(|users| is_folder(&users)) {
            pending.push(path.clone());
        }
    }
    while let Some(parent) = pending.pop() {
        for (name, kind) in view.list(&parent) {
            let Ok(path) = RelPath::new(parent.join(name)) else { continue };
            match kind {
                Kind::Folder if classifier.folder(&path).is_proposed() => pending.push(path),
                Kind::File | Kind::Link if classifier.file(&path).is_proposed() => covered.source_files.push(path),
                _ => covered.ignored_paths.push(path),
            }
        }
    }
    covered
}

/// Goes on hiding an ignored path of the user's, after the cover of its folder has left `upper`.
/// Returns whether that took a new whiteout.
pub fn hide_again(upper: &Path, path: &RelPath) -> io::Result<bool> {
    let place = upper.join(path);
    let obstacle = file_ops::first_non_folder(upper, path);
    if obstacle == place && is_folder(&place) {
        // The command made the folder again.
        whiteout::make_opaque(&place)?;
    }
    if file_ops::is_present(&obstacle) {
        return Ok(false);
    }
    file_ops::make_parent(upper, path)?;
    whiteout::create(&place)?;
    Ok(true)
}
