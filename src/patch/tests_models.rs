//! What models write, and where hunks go.

use super::tests::{assert_refused, outcome, patched, writes};
use crate::testing::{Scratch, layer, numbered};

fn diff(hunks: &str) -> String {
    format!("--- a/f\n+++ b/f\n{hunks}")
}

fn block(search: &str, replace: &str) -> String {
    format!("<<<<<<< SEARCH\n{search}=======\n{replace}>>>>>>> REPLACE\n")
}

fn update(chunks: &str) -> String {
    format!("*** Begin Patch\n*** Update File: f\n{chunks}*** End Patch\n")
}

#[test]
fn counts_and_line_numbers_may_be_wrong_or_missing() {
    let headers = [
        "@@ -1,2 +1,2 @@\n",
        "@@ -1,3 +1,3 @@\n",
        "@@ -70,9 +3,0 @@\n",
        "@@ ... @@\n",
        "@@\n",
        "@@ -X,Y +X,Y @@\n",
        "",
    ];
    for header in headers {
        let patch = diff(&format!("{header} a\n-b\n+B\n\n-c\n+C\n"));
        assert_eq!(patched("a\nb\n\nc\n", &patch), "a\nB\n\nC\n", "{header}");
    }
}

#[test]
fn counts_that_run_into_the_next_file_do_not_swallow_it() {
    let patch = diff("@@ -1,3 +1,3 @@\n a\n-b\n+B\n--- a/g\n+++ b/g\n@@ -1 +1 @@\n-c\n+C\n");
    let scratch = Scratch::with(&[("f", "a\nb\n"), ("g", "c\n")]);
    assert_eq!(outcome(&scratch, patch), layer(&[("f", Some("a\nB\n")), ("g", Some("C\n"))]));
}

#[test]
fn fences_and_prose_are_passed_over() {
    let first = diff("@@ -1 +1 @@\n-a\n+A\n");
    let second = "@@\n-c\n+C\n";
    for patch in [
        format!("Here:\n```diff\n{first}```\nAnd then:\n```diff\n{second}```\n- I changed two lines\n"),
        format!("Here:\n\n{first}{second}\nWhat changed:\n- two lines\n"),
        format!("{first}   \n{second}"),
        diff(&format!("{second}@@ -1 +1 @@\n-a\n+A\n\n- I changed two lines\n")),
    ] {
        assert_eq!(patched("a\nb\nc\n", &patch), "A\nb\nC\n", "{patch}");
    }
}

#[test]
fn changes_below_a_line_without_a_sign_are_not_dropped() {
    assert_eq!(patched("a\nb\nc\n", &diff("@@ -1 +1 @@\n-a\n+A\nb\n-c\n+C\n")), "A\nb\nC\n");
    assert_refused(&Scratch::with(&[("f", "a\n")]), &diff("@@\n a\n+b\nforgot\n+c\n"), "It expects `forgot`");
    assert_refused(&Scratch::with(&[("f", "a\n```\nb\n")]), &diff("@@\n-a\n```\n-b\n"), "`-b`, is in no hunk");
}

#[test]
fn doubled_prefixes_are_dropped_and_two_names_are_a_rename() {
    let scratch = Scratch::with(&[("src/f", "a\n")]);
    let patch = |old: &str, new: &str| format!("--- {old}\n+++ {new}\n@@\n-a\n+b\n");
    let absolute = scratch.at("src/f").display().to_string();
    for (old, new) in [
        ("a/a/src/f", "b/b/src/f"),
        ("a/b/src/f", "b/b/src/f"),
        ("a/src/src/f", "b/src/src/f"),
        ("a/src/f", "a/src/f"),
        ("./src/f", "src/f"),
        (&absolute, &absolute),
    ] {
        assert_eq!(outcome(&scratch, patch(old, new)), layer(&[("src/f", Some("b\n"))]), "{old}");
    }
    assert_eq!(outcome(&scratch, patch("a/src/f", "b/lib/f")), layer(&[("src/f", None), ("lib/f", Some("b\n"))]));
}

#[test]
fn only_a_match_at_the_stated_line_settles_a_tie() {
    let old = "x\ny\nx\ny\n";
    assert_eq!(patched(old, &diff("@@ -3 +3 @@\n-x\n+X\n")), "x\ny\nX\ny\n");
    let scratch = Scratch::with(&[("f", old)]);
    for patch in [diff("@@ -4 +4 @@\n-x\n+X\n"), format!("f\n{}", block("x\n", "X\n")), update("-x\n+X\n")] {
        assert_refused(&scratch, &patch, "f: hunk 1 is ambiguous: it matches at lines 1, 3");
    }
    assert_refused(&scratch, &diff("@@\n+z\n"), "does not say where its lines go");
    assert_refused(&scratch, &diff("@@ -1 +1 @@\n-x\n+1\n@@ -1 +1 @@\n-x\n+2\n"), "hunk 2 changes the same lines");
}

#[test]
fn an_exact_match_beats_a_loose_one() {
    assert_eq!(patched("x \n  x\nx\n", &diff("@@ -1 +1 @@\n-x\n+X\n")), "x \n  x\nX\n");
}

#[test]
fn a_loose_match_keeps_the_files_own_bytes() {
    assert_eq!(patched("a \nb\nc\t\nd\n", &diff("@@\n a\n-b\n+B\n c\n-d\n")), "a \nB\nc\t\n");
    assert_eq!(patched("\tif a:\n\t  b\n", &diff("@@\n if a:\n-  b\n+  c\n+\n")), "\tif a:\n\t  c\n\n");
    assert_eq!(patched("a\n", &diff("@@\n-  a\n+    b\n")), "  b\n");
    assert_eq!(patched("a\r\nb\r\n", &diff("@@ -1,2 +1,2 @@\n a\n-b\n+B\n")), "a\r\nB\r\n");
    assert_eq!(patched("a\r\nb\r\n", &diff("@@ -1,0 +2 @@\n+c\n")), "a\r\nc\r\nb\r\n");
    assert_eq!(patched("a\r\nb", &diff("@@\n b\n+c\n")), "a\r\nb\r\nc");
    assert_eq!(patched("\u{feff}a\n", &diff("@@\n-a\n+b\n")), "\u{feff}b\n");
    assert_eq!(patched("\u{feff}a\n", &diff("@@\n+b\n a\n")), "\u{feff}b\na\n");
    assert_refused(&Scratch::with(&[("f", "a\n  b\n")]), &diff("@@\n a\n-b\n"), "does not match");
}

#[test]
fn a_miss_shows_the_nearest_text() {
    let scratch = Scratch::with(&[("f", &numbered(20, &[]))]);
    let error = writes(&scratch, diff("@@\n-line 1\n@@\n line 9\n-line ten\n line 11\n")).unwrap_err();
    insta::assert_snapshot!(error, @r"
    f: hunk 2 does not match the file; read the file again and copy its lines exactly. It expects `line ten` at line 10, where the file has:
        8 | line 8
        9 | line 9
       10 | line 10
       11 | line 11
       12 | line 12
    ");
    assert_refused(&scratch, &diff("@@\n-lines 17\n"), "17 | line 17");
}

#[test]
fn blocks_create_edit_and_build_on_each_other() {
    let scratch = Scratch::with(&[("src/f.py", "a\nb\n")]);
    let patch = format!(
        "First `src/f.py` changes:\n```python\n{}{}```\nThen:\n```\n{}```\n**new file.md**\n{}",
        block("a\n", "A\n"),
        block("A\nb\n", "A\nB\n"),
        block("B\n", ""),
        block("", "Title\n=====\n"),
    );
    assert_eq!(outcome(&scratch, patch), layer(&[("src/f.py", Some("A\n")), ("new file.md", Some("Title\n=====\n"))]));
    for (patch, words) in [
        (block("a\n", "b\n"), "names no file"),
        (format!("src/f.py\n{}", block("", "b\n")), "exists already"),
        (format!("src/f.py\n{}", block("a\n=======\n", "b\n")), "exactly one `=======`"),
        ("src/f.py\n<<<<<<< SEARCH\na\n=======\n".to_owned(), "has no end"),
        (format!("src/f.py\n{}<< SEARCH\nb\n=======\n>>>>>>> REPLACE\n", block("a\n", "")), "has no start"),
    ] {
        assert_refused(&scratch, &patch, words);
    }
}

#[test]
fn an_envelope_adds_deletes_and_moves() {
    let scratch = Scratch::with(&[("gone", "x\n"), ("old", "a\nb\n")]);
    let patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: d/new\n+1\n\n+2\n*** Delete File: gone\n\
        *** Update File: old\n*** Move to: moved\n a\n-b\n+B\n*** End Patch\nEOF\n";
    let expected = [("d/new", Some("1\n\n2\n")), ("gone", None), ("old", None), ("moved", Some("a\nB\n"))];
    assert_eq!(outcome(&scratch, patch), layer(&expected));
    assert_refused(&scratch, "*** Begin Patch\n*** Add File: n\n+cut of", "may be cut off");
}

#[test]
fn anchors_order_and_the_end_of_the_file_place_chunks() {
    let old = "class A:\n def f():\n  x\nclass B:\n def f():\n  x\n";
    let in_a = old.replacen('x', "y", 1);
    let in_b = format!("{}y\n", &old[..old.len() - 2]);
    assert_eq!(patched(old, &update("@@ class A:\n-  x\n+  y\n")), in_a);
    assert_eq!(patched(old, &update("@@ class B\n@@ def f():\n-  x\n+  y\n")), in_b);
    assert_eq!(patched(old, &update("@@\n class B:\n@@\n-  x\n+  y\n")), in_b);
    assert_eq!(patched(old, &update("-  x\n+  y\n*** End of File\n")), in_b);
    assert_eq!(patched(old, &update("@@\n+end\n")), format!("{old}end\n"));
    assert_eq!(patched("a \u{2014} b\nc\n", &update(" a - b\n-c\n")), "a \u{2014} b\n");
    assert_refused(&Scratch::with(&[("f", old)]), &update("@@ def f():\n-  x\n+  y\n"), "ambiguous");
}
