//! What git and `diff` write, and what is refused. The helpers serve the other test files too.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Instant;

use bstr::ByteSlice;

use super::*;
use crate::repo::{Layer, MAX_FILE_BYTES, Mode, Version};
use crate::testing::{Scratch, file, layer, numbered, path};

pub(super) fn writes(scratch: &Scratch, patch: impl AsRef<[u8]>) -> Result<Vec<Write>> {
    Patch::read(patch.as_ref())?.writes(scratch.project.view(&Layer::new()))
}

pub(super) fn outcome(scratch: &Scratch, patch: impl AsRef<[u8]>) -> Layer {
    writes(scratch, patch).unwrap().into_iter().map(|write| (write.path, write.new)).collect()
}

/// What the patch makes of a file `f`.
#[track_caller]
pub(super) fn patched(old: &str, patch: &str) -> String {
    let new = writes(&Scratch::with(&[("f", old)]), patch).unwrap().remove(0).new.unwrap();
    new.bytes().to_str().unwrap().to_owned()
}

#[track_caller]
pub(super) fn assert_refused(scratch: &Scratch, patch: &str, words: &str) {
    let message = format!("{:#}", writes(scratch, patch).unwrap_err());
    assert!(message.contains(words), "{message}");
}

pub(super) fn chmod(scratch: &Scratch, name: &str, bits: u32) {
    fs::set_permissions(scratch.at(name), Permissions::from_mode(bits)).unwrap();
}

fn already_applied(scratch: &Scratch, patch: &str) -> Option<Vec<Write>> {
    Patch::read(patch.as_bytes()).unwrap().already_applied(scratch.project.view(&Layer::new()))
}

fn noise(length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    [0].into_iter().chain(std::iter::repeat_with(|| random.u8(..)).take(length)).collect()
}

/// A repository with every kind of change staged.
fn every_change() -> Scratch {
    let moved = numbered(30, &[(1, "moved")]);
    let scratch = Scratch::with(&[
        ("src/edited", &numbered(40, &[])),
        ("old name", &moved),
        ("b/a b/c", "spaces\n"),
        ("na\u{ef}ve \"q\"\t", "quoted\n"),
        ("crlf", "a\r\nb\r\n"),
        ("dashes", "-- a/x\nkeep\n- \n"),
        ("unterminated", "a\nb"),
        ("gone", "bye\n"),
        ("gone empty", ""),
        ("run me", "#!/bin/sh\n"),
        ("to link", "file\n"),
        ("to folder", "plain\n"),
        ("to file/inner", "inner\n"),
    ]);
    scratch.write("delta.bin", noise(90_000));
    scratch.write("gone.bin", b"\0gone");
    symlink("gone", scratch.at("link")).unwrap();
    let scratch = scratch.committed();
    scratch.git(&["rm", "-q", "old name", "gone", "gone empty", "gone.bin", "link", "to link", "to folder"]);
    scratch.git(&["rm", "-qr", "to file"]);
    for (name, text) in [
        ("src/edited", &*numbered(40, &[(2, "two\nmore"), (30, "line 30\nthirty")])),
        ("src/copied", &numbered(40, &[(20, "copy")])),
        ("new name", &(moved + "end\n")),
        ("b/a b/c", "more spaces\n"),
        ("na\u{ef}ve \"q\"\t", "requoted\n"),
        ("crlf", "a\r\nB\r\n"),
        ("dashes", "++ b/x\nkeep\n"),
        ("unterminated", "a\nb\nc"),
        ("b/new", "new\n"),
        ("new.bin", "\0new"),
        ("to folder/inside", "inside\n"),
        ("to file", "now a file\n"),
    ] {
        scratch.write(name, text);
    }
    scratch.write("delta.bin", [noise(90_000), b"tail".to_vec()].concat());
    chmod(&scratch, "run me", 0o755);
    symlink("crlf", scratch.at("link")).unwrap();
    symlink("crlf", scratch.at("to link")).unwrap();
    scratch.git(&["add", "."]);
    scratch
}

#[test]
fn every_spelling_of_a_git_diff_gives_the_same_writes() {
    let scratch = every_change();
    let expected = uncommitted(&scratch.project).unwrap();
    let spellings: [&[&str]; 7] = [
        &["diff", "-M"],
        &["diff", "--no-renames"],
        &["diff", "-C", "-C"],
        &["diff", "--no-prefix"],
        &["diff", "-U0"],
        &["diff", "--stat", "-p"],
        &["-c", "diff.mnemonicPrefix=true", "-c", "diff.suppressBlankEmpty=true", "diff"],
    ];
    let patches = spellings.map(|spelling| scratch.git(&[spelling, &["--binary", "HEAD"]].concat()));
    assert!(patches[0].contains("\ndelta ") && patches[0].contains("rename from") && patches[2].contains("copy from"));
    for (patch, spelling) in patches.iter().zip(spellings) {
        assert_eq!(already_applied(&scratch, patch).as_ref(), Some(&expected), "{spelling:?}");
    }
    scratch.git(&["reset", "-q", "--hard"]);
    for (patch, spelling) in patches.iter().zip(spellings) {
        assert_eq!(writes(&scratch, patch).unwrap(), expected, "{spelling:?}");
        assert_eq!(already_applied(&scratch, patch), None, "{spelling:?}");
    }
}

#[test]
fn a_patch_as_people_save_it_reads_like_a_clean_one() {
    let scratch = every_change();
    let expected = uncommitted(&scratch.project).unwrap();
    let clean = scratch.git(&["diff", "--binary", "HEAD"]);
    scratch.git(&["reset", "-q", "--hard"]);
    let crlf = clean.replace('\n', "\r\n");
    let saved = [
        format!("\u{feff}{clean}"),
        format!("\n\n{clean}\n\n"),
        format!("\u{feff}{crlf}\r\n"),
        clean.trim_end().to_owned(),
        crlf.trim_end().to_owned(),
        crlf.replace("\r\r", "\r"),
    ];
    for (index, patch) in saved.iter().enumerate() {
        assert_eq!(writes(&scratch, patch).unwrap(), expected, "form {index}");
    }
}

#[test]
fn a_series_applies_in_order() {
    let scratch = Scratch::with(&[("f", "a\n- \n")]).committed();
    let subject = "Caf\u{e9}: a subject so long that git has to fold it over more than one line of the mail";
    scratch.write("f", "a\n");
    scratch.git(&["commit", "-qam", &format!("{subject}\n\n@@ -1 +1 @@\n<<<<<<< SEARCH\n- a list")]);
    scratch.write("f", "a\nb\n");
    scratch.git(&["commit", "-qam", "Second"]);
    scratch.git(&["mv", "f", "g"]);
    scratch.git(&["commit", "-qm", "Third"]);
    let options = ["--no-signature", "--cover-letter", "--no-stat", "--signature=- me"];
    let patches = options.map(|option| scratch.git(&["format-patch", "--stdout", "-3", option]));
    assert_eq!(already_applied(&scratch, &patches[1]).unwrap()[0].old, file("a\n- \n"));
    scratch.git(&["reset", "-q", "--hard", "HEAD~3"]);
    for patch in patches {
        assert_eq!(outcome(&scratch, &patch), layer(&[("f", None), ("g", Some("a\nb\n"))]));
        assert_eq!(Patch::read(patch.as_bytes()).unwrap().subject(), Some(subject));
    }
}

#[test]
fn two_files_can_trade_names() {
    let rename = |from, to| format!("diff --git a/{from} b/{to}\nrename from {from}\nrename to {to}\n");
    let scratch = Scratch::with(&[("x", "1"), ("y", "2")]);
    let traded = outcome(&scratch, rename("x", "y") + &rename("y", "x"));
    assert_eq!(traded, layer(&[("x", Some("2")), ("y", Some("1"))]));
    assert_refused(&scratch, &rename("x", "y"), "y: the patch creates this file, but it exists already");
}

#[test]
fn plain_diffs_name_their_files_in_many_ways() {
    let sides = Scratch::with(&[
        ("old/d/a b", "1\n"),
        ("new/d/a b", "2\n"),
        ("old/gone", "3\n"),
        ("new/made", "4\n"),
        ("f.orig", "5\n"),
        ("f", "6\n"),
    ]);
    let diff = |arguments: &[&str]| {
        crate::testing::program("diff")
            .args(arguments)
            .env("TZ", "EST5")
            .current_dir(&sides.project.root)
            .output()
            .unwrap()
            .stdout
    };
    let scratch = Scratch::with(&[("d/a b", "1\n"), ("gone", "3\n"), ("f", "5\n"), ("f.orig", "5\n")]);
    let expected = layer(&[("d/a b", Some("2\n")), ("gone", None), ("made", Some("4\n"))]);
    assert_eq!(outcome(&scratch, diff(&["-ruN", "old", "new"])), expected);
    assert_eq!(outcome(&scratch, diff(&["-ruN", "old", "new"]).replace("\t", "  ")), expected);
    assert_eq!(outcome(&scratch, diff(&["-u", "f.orig", "f"])), layer(&[("f", Some("6\n"))]));
    assert_eq!(patched("a\n", "--- f\t1970-01-01 00:00:00 +0000\n+++ f\n@@ -1 +1 @@\n-a\n+b\n"), "b\n");
}

#[test]
fn permission_bits_are_kept() {
    let scratch = Scratch::with(&[("f", "a\n")]);
    chmod(&scratch, "f", 0o640);
    let mode = |patch: &str| writes(&scratch, patch).unwrap().remove(0).new.unwrap().mode;
    assert_eq!(mode("diff --git a/f b/f\nindex 1..2 100755\n--- a/f\n+++ b/f\n@@\n-a\n+b\n"), Mode::File(0o640));
    assert_eq!(mode("diff --git a/f b/f\nold mode 100644\nnew mode 100755\n"), Mode::File(0o750));
    chmod(&scratch, "f", 0o770);
    assert_eq!(mode("diff --git a/f b/f\nold mode 100755\nnew mode 100644\n"), Mode::File(0o660));
}

#[test]
fn a_patch_that_is_not_in_the_tree_is_not_taken_for_applied() {
    let scratch = Scratch::with(&[("f", "a\n  b\nc\n")]);
    for hunk in ["@@ -2,2 +2 @@\n   b\n-c\n", "@@\n-a\n   b\n", "@@ -2 +2 @@\n-  b\n+b\n", "@@ -1 +1 @@\n-a\n+c\n"] {
        assert_eq!(already_applied(&scratch, &format!("--- a/f\n+++ b/f\n{hunk}")), None, "{hunk}");
    }
}

#[test]
fn no_part_leads_outside_into_git_or_through_a_link() {
    let scratch = Scratch::with(&[("real/f", "a\n")]).committed();
    symlink("real", scratch.at("alias")).unwrap();
    symlink("real/f", scratch.at("pointer")).unwrap();
    let create = |name: &str| format!("--- /dev/null\n+++ {name}\n@@ -0,0 +1 @@\n+x\n");
    let edit = |name: &str| format!("--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-a\n+b\n");
    let link = format!("diff --git a/made b/made\nnew file mode 120000\n{}\\ No newline\n", create("b/made"));
    let beside = scratch.project.root.with_file_name("beside").display().to_string();
    for (patch, words) in [
        (create("b/../x"), "../x is outside the project"),
        (create(&beside), "is outside the project"),
        (edit("../x"), "hunk 1 cannot be applied: ../x is outside"),
        (edit(".git/config"), "inside .git"),
        ("diff --git a/real/f b/x\nrename from real/f\nrename to .git/x\n".to_owned(), "inside .git"),
        (create("b/alias/new"), "behind the link alias"),
        (edit("alias/f"), "behind the link alias"),
        (format!("{link}{}", create("b/made/x")), "behind the link made"),
        (format!("{}{link}", create("b/made/x")), "behind the link made"),
        (edit("pointer"), "it is a link"),
        (create("b/real/f/x"), "real/f is a file, not a folder"),
        (create("b/real"), "real is a folder"),
        (create("b/real/f"), "real/f: hunk 1 creates this file, but it exists already"),
        (edit("absent"), "absent: hunk 1 is for a file that does not exist"),
    ] {
        assert_refused(&scratch, &patch, words);
    }
}

#[test]
fn what_cannot_be_applied_says_what_to_do() {
    let scratch = Scratch::with(&[("f", "a\nb\n")]);
    for (patch, words) in [
        ("just words\n", "no patch was found"),
        ("@@ -1 +1 @@\n-a\n+b\n", "names no file"),
        ("--- a/f\n+++ b/f\n", "f: the patch names this file but changes nothing"),
        ("--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n", "lines that the patch does not show"),
        ("diff --git a/s b/s\nindex 1111111..2222222 160000\n", "s: this is a submodule"),
        ("diff --cc f\n", "diff against one parent"),
        ("diff --git a/f b/f\nBinary files a/f and b/f differ\n", "git diff --binary"),
        ("diff --git a/n b/n\nnew file mode 100644\nGIT binary patch\nliteral 4\nA00000\n", "damaged"),
        ("diff --git a/n b/n\nnew file mode 100644\nGIT binary patch\nliteral 99999999999\n", "over the limit"),
        ("diff --git a/f b/f\nindex 1111111..2222222\nGIT binary patch\nliteral 0\n", "not the binary file"),
    ] {
        assert_refused(&scratch, patch, words);
    }
    assert!(Patch::read(&vec![0; MAX_PATCH_BYTES + 1]).unwrap_err().to_string().contains("split it"));
}

#[test]
fn twenty_thousand_hunks_are_quick_without_line_numbers() {
    let text = |word: &str| (0..20_000).map(|at| format!("{{\n{word} {at}\n}}\n")).collect::<String>();
    let unified: String = (0..20_000).map(|at| format!("@@\n {{\n-old {at}\n+new {at}\n }}\n")).collect();
    let blocks = (0..20_000).map(|at| format!("f\n<<<<<<< SEARCH\nold {at}\n=======\nnew {at}\n>>>>>>> REPLACE\n"));
    let started = Instant::now();
    for patch in [format!("--- a/f\n+++ b/f\n{unified}"), blocks.collect()] {
        assert!(patched(&text("old"), &patch) == text("new"));
    }
    // Quadratic work would take minutes.
    assert!(started.elapsed().as_secs() < 30);
}

#[test]
fn uncommitted_changes_are_staged_unstaged_and_untracked() {
    let scratch = Scratch::with(&[(".gitignore", "*.log\n"), ("staged", "1"), ("saved", "2"), ("gone", "3")]);
    assert!(uncommitted(&scratch.project).unwrap_err().to_string().contains("not in a git repository"));
    let scratch = scratch.committed();
    scratch.write("staged", "one");
    scratch.git(&["add", "staged"]);
    scratch.write("saved", "two");
    chmod(&scratch, "saved", 0o600);
    chmod(&scratch, ".gitignore", 0o600);
    fs::remove_file(scratch.at("gone")).unwrap();
    scratch.write("d/new", "4");
    scratch.write("x.log", "");
    fs::File::create(scratch.at("huge")).unwrap().set_len(MAX_FILE_BYTES + 1).unwrap();
    let private = |text: &str| Some(Version::new(Mode::File(0o600), text));
    let expected = [
        ("d/new", None, file("4")),
        ("gone", file("3"), None),
        ("saved", private("2"), private("two")),
        ("staged", file("1"), file("one")),
    ];
    let expected = expected.map(|(name, old, new)| Write { path: path(name), old, new });
    assert_eq!(uncommitted(&scratch.project).unwrap(), expected);
    scratch.git(&["checkout", "-q", "--orphan", "unborn"]);
    let unborn = uncommitted(&scratch.project).unwrap();
    assert!(unborn.len() == 4 && unborn.iter().all(|write| write.old.is_none()));
}

#[test]
fn the_committed_side_is_as_it_would_be_checked_out() {
    let scratch = Scratch::with(&[(".gitattributes", "f filter=loud\n"), ("f", "a\nb\n")]).committed();
    scratch.git(&["config", "core.autocrlf", "true"]);
    scratch.git(&["config", "filter.loud.smudge", "tr a-z A-Z"]);
    scratch.write("f", "A\r\nC\r\n");
    assert_eq!(uncommitted(&scratch.project).unwrap()[0].old, file("A\r\nB\r\n"));
}
