use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::testing::{Scratch, file, path};

const BEFORE: [(&str, &str); 4] = [("a", "old a"), ("d/only", "old only"), ("swap", "old swap"), ("z", "old z")];
const AFTER: [(&str, &str); 5] =
    [("a", "new a"), ("d", "new d"), ("new/b", "new b"), ("swap/in", "new in"), ("z", "new z")];

type Tree = BTreeMap<String, String>;

fn tree_of(files: &[(&str, &str)]) -> Tree {
    files.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect()
}

/// Every file, temporary ones too.
fn tree(scratch: &Scratch) -> Tree {
    let walk = ignore::WalkBuilder::new(&scratch.project.root).standard_filters(false).build();
    let files = walk.flatten().filter(|entry| entry.path().is_file());
    let names = files.map(|entry| entry.path().strip_prefix(&scratch.project.root).unwrap().display().to_string());
    names.map(|name| (name.clone(), scratch.read(&name))).collect()
}

fn writes() -> Vec<Write> {
    let before = tree_of(&BEFORE);
    let after = tree_of(&AFTER);
    let write =
        |name| Write { path: path(name), old: before.get(name).and_then(file), new: after.get(name).and_then(file) };
    ["d/only", "swap", "a", "d", "new/b", "swap/in", "z"].map(write).into()
}

/// The project as a crash leaves it, once `prepared` steps have their temporary file and `swapped` ones are in place.
fn interrupted(prepared: usize, swapped: usize) -> Scratch {
    let intent = |steps: usize| {
        let title = "test".to_owned();
        let writes = writes()[..steps].to_vec();
        let temporaries = (0..steps).map(|index| path(&format!(".galley-apply-1-{index}"))).collect();
        Intent {
            applied: Applied { id: 1, at: Timestamp::now(), title, undoes: None, commit: None, writes, git: None },
            temporaries,
            attributes: BTreeMap::new(),
            reached_git: false,
        }
    };
    let scratch = Scratch::with(&BEFORE);
    let lock = ApplyLock::for_test(&scratch.project);
    lock.store(&intent(7)).unwrap();
    lock.prepare(&intent(prepared)).unwrap();
    lock.swap_all(&intent(swapped)).unwrap();
    scratch
}

/// The paths that recovery left alone, or `None` if it finished the apply.
fn recover(scratch: &Scratch) -> Option<Vec<RelPath>> {
    let recovery = ApplyLock::for_test(&scratch.project).recover().unwrap().unwrap();
    assert!(!ApplyLock::is_unfinished(&scratch.project));
    match recovery {
        Recovery::Finished(_) => None,
        Recovery::Reversed { left, .. } => Some(left),
    }
}

#[test]
fn a_crash_at_any_step_ends_in_all_or_nothing() {
    for (prepared, swapped) in (0..7).map(|step| (step, 0)).chain((0..7).map(|step| (7, step))) {
        let scratch = interrupted(prepared, swapped);
        assert_eq!((recover(&scratch), tree(&scratch)), (Some(Vec::new()), tree_of(&BEFORE)), "{prepared} {swapped}");
        assert!(history_ids(&scratch.project).is_empty());
    }
    let scratch = interrupted(7, 7);
    fs::remove_file(scratch.at(".galley-apply-1-0")).unwrap();
    assert_eq!((recover(&scratch), tree(&scratch), history_ids(&scratch.project)), (None, tree_of(&AFTER), vec![1]));
}

#[test]
fn a_file_changed_since_the_crash_is_left_alone() {
    let scratch = interrupted(7, 6);
    for name in ["a", "d", "swap/in"] {
        scratch.write(name, "mine");
    }
    assert_eq!(recover(&scratch).unwrap(), ["swap/in", "d", "a", "swap", "d/only"].map(path));
    assert_eq!(tree(&scratch), tree_of(&[("a", "mine"), ("d", "mine"), ("swap/in", "mine"), ("z", "old z")]));
}

#[test]
fn a_half_written_temporary_file_never_takes_a_files_place() {
    for half in ["", "new", "old"] {
        let scratch = interrupted(2, 0);
        scratch.write(".galley-apply-1-2", half);
        fs::set_permissions(scratch.at(".galley-apply-1-2"), fs::Permissions::from_mode(0o600)).unwrap();
        scratch.write("a", "new a");
        assert_eq!((recover(&scratch), tree(&scratch)), (Some(Vec::new()), tree_of(&BEFORE)));
    }
}

#[test]
fn a_save_that_the_swap_displaced_is_put_back() {
    let scratch = interrupted(7, 7);
    scratch.write(".galley-apply-1-6", "saved");
    assert_eq!(
        (recover(&scratch), scratch.read("z"), scratch.read("a")),
        (Some(Vec::new()), "saved".into(), "old a".into())
    );
}

#[test]
fn a_swap_by_hard_link_leaves_nothing_behind() {
    let scratch = interrupted(7, 3);
    fs::rename(scratch.at(".galley-apply-1-2"), scratch.at(".galley-apply-1-2.old")).unwrap();
    assert_eq!((recover(&scratch), tree(&scratch)), (Some(Vec::new()), tree_of(&BEFORE)));
}

#[test]
fn an_apply_first_reverses_one_that_died() {
    let scratch = interrupted(7, 4);
    ApplyLock::for_test(&scratch.project).apply("again", None, writes()).unwrap();
    assert_eq!((tree(&scratch), history_ids(&scratch.project)), (tree_of(&AFTER), vec![1]));
}

/// Runs again inside a mount namespace, where the temporary folder is a small file system of its own.
#[test]
fn a_full_disk_at_any_step_ends_in_all_or_nothing() {
    const INSIDE: &str = "GALLEY_TEST_SMALL_DISK";
    if std::env::var_os(INSIDE).is_none() {
        let disk = tempfile::tempdir().unwrap();
        let line = r#"mount -t tmpfs -o size=256k,nr_inodes=100 small "$TMPDIR" && exec "$0" a_full_disk_at_any_step"#;
        let mut inside = crate::testing::program("unshare");
        inside.args(["-Urm", "sh", "-c", line]).arg(std::env::current_exe().unwrap());
        let output = inside.env("TMPDIR", disk.path()).env(INSIDE, "1").output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "{output:?}");
        return;
    }
    // Files with content use up the blocks, and empty ones the inodes.
    for filling in ["x", ""] {
        let has_room = |room: usize| {
            let scratch = Scratch::with(&BEFORE);
            let filler = tempfile::tempdir().unwrap();
            let at = |number: usize| filler.path().join(number.to_string());
            let filled = (0..).take_while(|&number| fs::write(at(number), filling).is_ok()).count();
            for number in 0..room.min(filled) {
                fs::remove_file(at(number)).unwrap();
            }
            let applied = ApplyLock::for_test(&scratch.project).apply("test", None, writes()).is_ok();
            assert_eq!(tree(&scratch), tree_of(if applied { &AFTER } else { &BEFORE }), "room for {room}");
            assert_eq!(history_ids(&scratch.project).len(), usize::from(applied));
            assert!(!ApplyLock::is_unfinished(&scratch.project));
            applied
        };
        assert!((0..40).position(has_room).unwrap() > 5);
    }
}
