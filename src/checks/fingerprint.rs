//! Names the state of the user's tree, so that a test result can go stale.

use std::fs;
use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::repo::{Hash, Kind, Layer, Project};

/// Covers HEAD and every file that is not ignored, by size, mode and times. No content is read.
pub fn tree_fingerprint(project: &Project) -> Hash {
    let mut hasher = Sha256::new();
    hasher.update(Hash::of(project.git.as_ref().and_then(|git| git.head()).unwrap_or_default()));
    project.view(&Layer::new()).walk(Path::new(""), &mut |path, kind| {
        // A folder's times also move when an ignored file comes or goes.
        if kind != Kind::Folder
            && let Ok(file) = fs::symlink_metadata(project.root.join(path))
        {
            hasher.update(path.as_bytes());
            hasher.update([0]);
            hasher.update(file.size().to_le_bytes());
            hasher.update(file.mode().to_le_bytes());
            for time in [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()] {
                hasher.update(time.to_le_bytes());
            }
        }
        ControlFlow::Continue(())
    });
    hasher.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Scratch;

    #[test]
    fn source_files_and_head_count_but_ignored_files_do_not() {
        let scratch = Scratch::with(&[(".gitignore", "*.o\n"), ("src/a", "1")]).committed();
        let mut last = tree_fingerprint(&scratch.project);
        let mut moved = || {
            let now = tree_fingerprint(&scratch.project);
            std::mem::replace(&mut last, now) != now
        };
        scratch.write("src/a.o", "built");
        assert!(!moved());
        scratch.write("src/a", "22");
        assert!(moved());
        scratch.git(&["commit", "-q", "--allow-empty", "-m", "next"]);
        assert!(moved());
        fs::rename(scratch.at("src"), scratch.at("lib")).unwrap();
        assert!(moved());
    }
}
