//! Hashes the state of the user's tree and of the selection, so that a test result can go stale.

use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::ignored_inputs::IgnoredInputs;
use super::unwatched::{MAX_ENTRIES, Unwatched};
use crate::draft::{Decision, Draft};
use crate::repo::{Hash, Kind, Layer, Project, RelPath};
use crate::stage::{path_dependencies_of, users_ignored_files};

/// Covers the accepted lines by their text and their places, since the same text elsewhere is another change.
pub fn selection_fingerprint(draft: &Draft) -> Hash {
    let mut hasher = Sha256::new();
    hasher.update(draft.accepted_fingerprint());
    for change in draft.changes() {
        for block in &change.diff().blocks {
            let removed = block.old.clone().map(|line| change.decisions.old.get(line));
            let added = block.new.clone().map(|line| change.decisions.new.get(line));
            let taken: Vec<u8> = removed.chain(added).map(|decision| (decision == Decision::Accepted).into()).collect();
            if taken.contains(&1) {
                let place = [block.old.start.to_le_bytes(), block.old.end.to_le_bytes()].concat();
                hasher.update(Hash::of_parts([change.path.as_bytes(), &place, &taken]));
            }
        }
    }
    hasher.into()
}

/// Covers HEAD, every file that is not ignored, and the ignored ones that tests may read. Files count by size, mode and
/// times.
pub fn tree_fingerprint(project: &Project) -> Hash {
    survey(project).0
}

/// All of the user's files that a test's result can depend on.
pub struct FullFingerprint {
    /// As `tree_fingerprint` gives it.
    pub tree: Hash,
    /// Covers the files inside installed packages, builds' folders and large ignored folders.
    pub unwatched: Hash,
    /// Names a folder that is too large even for that.
    pub caveat: Option<String>,
}

/// Looks at every installed file, so it is for a test run or an apply, and not for each save.
pub fn full_fingerprint(project: &Project) -> FullFingerprint {
    let (tree, mut folders) = survey(project);
    folders.extend(path_dependencies_of(&project.root).into_iter().map(Unwatched::Source));
    let hashes: Vec<Option<Hash>> = folders.iter().map(Unwatched::fingerprint).collect();
    let caveat = folders.iter().zip(&hashes).find(|(_, hash)| hash.is_none()).map(|(folder, _)| {
        let name = folder.place().strip_prefix(&project.root).unwrap_or(folder.place()).display();
        format!("{name} has more than {MAX_ENTRIES} entries, so test again if you edit a file in it")
    });
    FullFingerprint { tree, unwatched: Hash::of_parts(hashes.into_iter().flatten()), caveat }
}

/// The tree's fingerprint, and the folders that it covers only in part.
fn survey(project: &Project) -> (Hash, Vec<Unwatched>) {
    let mut hasher = Sha256::new();
    hasher.update(Hash::of(project.git.as_ref().and_then(|git| git.head()).unwrap_or_default()));
    let nothing = Layer::new();
    let mut source = BTreeMap::new();
    let view = project.view(&nothing);
    let mut add = |path: &RelPath| {
        let Ok(file) = fs::symlink_metadata(project.root.join(path)) else { return };
        hasher.update(path.as_bytes());
        hasher.update([0]);
        hasher.update(file.size().to_le_bytes());
        hasher.update(file.mode().to_le_bytes());
        for time in [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()] {
            hasher.update(time.to_le_bytes());
        }
    };
    view.walk(Path::new(""), &mut |path, kind| {
        // A folder's times also move when a build product comes or goes.
        if kind != Kind::Folder {
            add(path);
        }
        source.insert(path.clone(), kind);
        ControlFlow::Continue(())
    });
    let folders = source.iter().filter(|(_, kind)| **kind == Kind::Folder).map(|(folder, _)| folder.to_path_buf());
    let ignored = IgnoredInputs::in_folders(view, &folders.chain([PathBuf::new()]).collect::<Vec<_>>());
    for path in users_ignored_files(view, &source).iter().chain(&ignored.loose_files) {
        add(path);
    }
    hasher.update(ignored.folders_fingerprint(&project.root));
    (hasher.into(), ignored.unwatched)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Scratch;

    #[test]
    fn source_files_local_settings_and_head_count_but_build_products_do_not() {
        let scratch = Scratch::with(&[(".gitignore", "*.o\n.env\n"), ("src/a", "1")]).committed();
        let mut last = tree_fingerprint(&scratch.project);
        let mut moved = || {
            let now = tree_fingerprint(&scratch.project);
            std::mem::replace(&mut last, now) != now
        };
        scratch.write("src/a.o", "built");
        assert!(!moved());
        scratch.write("src/.env", "MODE=test");
        assert!(moved());
        scratch.write("src/a", "22");
        assert!(moved());
        scratch.git(&["commit", "-q", "--allow-empty", "-m", "next"]);
        assert!(moved());
        scratch.write("package.json", "{}");
        assert!(moved());
        scratch.write("node_modules/added/index.js", "");
        assert!(moved());
        scratch.write("node_modules/.cache/entry", "");
        assert!(!moved());
        fs::rename(scratch.at("src"), scratch.at("lib")).unwrap();
        assert!(moved());
    }

    #[test]
    fn reinstalled_packages_and_regenerated_source_count_but_the_users_builds_do_not() {
        let site = "env/lib/python3.12/site-packages";
        let inputs = [
            "node_modules/left/package.json",
            "node_modules/@scope/right/package.json",
            &format!("{site}/six.py"),
            "gen/api/client.py",
            "src/generated/schema.json",
            "src/cart_pb2.py",
            "data/rows.bin",
            "dist/index.js",
        ];
        let products = [
            "target/debug/build/out/bindings.rs",
            "gen/api/__pycache__/client.pyc",
            &format!("{site}/pkg/__pycache__/a.pyc"),
            &format!("{site}/__pycache__/six.pyc"),
            "node_modules/.vite/results.json",
            "dist/app.o",
            "data/run.log",
            ".idea/workspace.xml",
            "coverage/sorter.js",
        ];
        let rules = "gen/\ngenerated/\n*_pb2.py\ndata/\ndist/\n.idea/\ncoverage/\n";
        let scratch = Scratch::with(&[(".gitignore", rules), ("Cargo.toml", ""), ("src/a", "")]).committed();
        for name in ["env/pyvenv.cfg", &format!("{site}/pkg/a.py")].iter().chain(&inputs) {
            scratch.write(name, "# Generated by a tool\n");
        }
        let mut last = tree_fingerprint(&scratch.project);
        for name in products {
            scratch.write(name, "built");
            assert_eq!(tree_fingerprint(&scratch.project), last, "{name}");
        }
        for name in inputs {
            scratch.write(name, "# Generated by a newer tool\n");
            let now = tree_fingerprint(&scratch.project);
            assert_ne!(std::mem::replace(&mut last, now), now, "{name}");
        }
    }

    #[test]
    fn a_hand_edit_inside_a_package_or_a_builds_folder_counts_in_full_but_caches_and_objects_do_not() {
        let site = "env/lib/python3.12/site-packages";
        let edited = ["node_modules/left/lib/a.js", &format!("{site}/pkg/a.so"), "dist/site.json", "build/a/b.txt"];
        let scratch = Scratch::with(&[(".gitignore", "dist/\nbuild/\n"), ("env/pyvenv.cfg", "")]);
        for name in edited {
            scratch.write(name, "old");
        }
        let mut last = full_fingerprint(&scratch.project).unwatched;
        for name in ["node_modules/.cache/a", &format!("{site}/pkg/__pycache__/a.pyc"), "build/a.o", "dist/run.log"] {
            scratch.write(name, "built");
            assert_eq!(full_fingerprint(&scratch.project).unwatched, last, "{name}");
        }
        for name in edited {
            scratch.write(name, "edited");
            let now = full_fingerprint(&scratch.project).unwatched;
            assert_ne!(std::mem::replace(&mut last, now), now, "{name}");
        }
    }

    #[test]
    fn an_edit_to_a_path_dependency_counts_and_its_build_does_not() {
        let manifest = |other: &str| format!("[dependencies]\n{other} = {{ path = \"../{other}\" }}\n");
        let scratch = Scratch::with(&[("Cargo.toml", &manifest("near"))]).committed();
        scratch.write("../near/Cargo.toml", manifest("far"));
        scratch.write("../near/target/CACHEDIR.TAG", "");
        scratch.write("../far/Cargo.toml", "");
        let before = full_fingerprint(&scratch.project).unwatched;
        scratch.write("../near/target/info.json", "{}");
        assert_eq!(full_fingerprint(&scratch.project).unwatched, before);
        scratch.write("../far/src/lib.rs", "broken");
        assert_ne!(full_fingerprint(&scratch.project).unwatched, before);
    }
}
