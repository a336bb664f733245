//! Properties of printed patches, and of reading any text at all.

use std::fs;

use bstr::ByteSlice;
use proptest::prelude::*;

use super::tests::writes;
use super::*;
use crate::draft::tests::{awkward_bytes, awkward_version};
use crate::draft::{Change, Draft};
use crate::repo::{Layer, Mode, RelPath, Version};
use crate::testing::{Scratch, file, path, seeded};

/// Edits, renames, creations and deletions of files and links with awkward names.
fn awkward_draft() -> impl Strategy<Value = Draft> {
    let version =
        || prop_oneof![6 => awkward_version(), 1 => "[a-c]{1,2}".prop_map(|to| Some(Version::new(Mode::Link, to)))];
    let names: [&[u8]; 5] = [b"plain", b"a b/c d ", b"b/caf\xe9\n\"", "na\u{ef}ve".as_bytes(), b"a/x"];
    let change = (version(), version(), awkward_bytes(), 0..6);
    prop::collection::vec(change, names.len()).prop_map(move |changes| {
        let mut draft = Draft::default();
        for (name, (old, mut new, tail, shape)) in names.iter().zip(changes) {
            if let (Some(old), Some(new)) = (&old, &mut new)
                && new.mode != Mode::Link
                && shape % 3 == 0
            {
                *new = Version::new(new.mode, [old.bytes(), if shape == 0 { &tail } else { b"" }].concat());
            }
            let renamed = [*name, if shape > 2 { &b" 2"[..] } else { b"" }].concat();
            let [from, to] = [*name, &renamed].map(|name| RelPath::from_bytes(name).unwrap());
            if let Some(change) = Change::between((from, old), (to, new)) {
                draft.insert(change);
            }
        }
        draft
    })
}

fn sorted_changes(draft: &Draft) -> Vec<Write> {
    let mut changes = draft.proposed_changes();
    changes.sort_by(|one, other| one.path.cmp(&other.path));
    changes
}

fn holding_the_base(draft: &Draft) -> Scratch {
    let scratch = Scratch::with(&[]);
    for Write { path, old, .. } in draft.proposed_changes() {
        let place = scratch.project.root.join(path);
        fs::create_dir_all(place.parent().unwrap()).unwrap();
        if let Some(old) = &old {
            old.create(&place).unwrap();
        }
    }
    scratch
}

#[test]
fn a_printed_patch_looks_like_gits() {
    let mut draft = Draft::default();
    let script = Some(Version::new(Mode::File(0o750), "a\nB"));
    draft.insert(Change::between((path("old"), file("a\nb\n")), (path("new"), script)).unwrap());
    let printed = print(&draft);
    let lines: Vec<&str> = printed.to_str().unwrap().lines().filter(|line| !line.starts_with("index ")).collect();
    insta::assert_snapshot!(lines.join("\n"), @r"
    diff --git a/old b/new
    old mode 100644
    new mode 100755
    rename from old
    rename to new
    --- a/old
    +++ b/new
    @@ -1,2 +1,2 @@
     a
    -b
    +B
    \ No newline at end of file
    ");
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_printed_patch_reads_back_the_same(draft in awkward_draft()) {
        prop_assume!(!draft.is_empty());
        let scratch = holding_the_base(&draft);
        let printed = print(&draft);
        prop_assert_eq!(writes(&scratch, &printed).unwrap(), sorted_changes(&draft), "{}", printed.as_bstr());
        let found = Patch::read(&printed).unwrap().already_applied(scratch.project.view(&draft.proposed()));
        prop_assert_eq!(found, Some(sorted_changes(&draft)), "{}", printed.as_bstr());
    }

    #[test]
    fn a_mangled_patch_is_refused_or_starts_from_what_the_tree_holds(draft in awkward_draft(), seed: u64) {
        let scratch = holding_the_base(&draft);
        let printed = print(&draft);
        let mut random = fastrand::Rng::with_seed(seed);
        let strays = "@@\n@@ -4294967295,0 +0,0 @@\n@@ a\n\n\\ x\n--- \n+++ \n-- \n*** Update File: plain\n\
            *** End of File\n*** End Patch\n<<<<<<< SEARCH\n=======\n>>>>>>> REPLACE\nplain\n";
        let mut lines: Vec<&[u8]> = printed.lines_with_terminator().filter(|_| random.u8(..40) > 0).collect();
        for _ in 0..random.usize(..4) {
            let stray = random.choice(strays.split_inclusive('\n').collect::<Vec<_>>()).unwrap();
            lines.insert(random.usize(..=lines.len()), stray.as_bytes());
        }
        let patch = Patch::read(&lines.concat());
        let layer = Layer::new();
        let view = scratch.project.view(&layer);
        for write in patch.iter().filter_map(|patch| patch.writes(view).ok()).flatten() {
            prop_assert_eq!(write.old, view.read(&write.path).unwrap());
        }
        for write in patch.iter().filter_map(|patch| patch.already_applied(view)).flatten() {
            prop_assert_eq!(write.new, view.read(&write.path).unwrap());
        }
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn git_takes_a_printed_patch(draft in awkward_draft()) {
        prop_assume!(!draft.is_empty());
        let scratch = holding_the_base(&draft);
        scratch.write("printed", print(&draft));
        scratch.git(&["apply", "--whitespace=nowarn", "printed"]);
        for write in draft.proposed_changes() {
            prop_assert_eq!(scratch.project.read(&write.path).unwrap(), write.new);
        }
    }
}
