//! Patches that are cut, repeated, stale, encoded or quoted.

use std::path::Path;

use base64::Engine;

use super::Patch;
use super::tests::{assert_refused, outcome, patched, writes};
use crate::repo::Layer;
use crate::testing::{Scratch, file, layer, numbered};

/// A repository in which `f` holds `old`, and git's diff from there to `new`.
fn git_diff(old: &str, new: &str, options: &[&str]) -> (Scratch, String) {
    let scratch = Scratch::with(&[("f", old)]).committed();
    scratch.write("f", new);
    let diff = scratch.git(&[&["diff"], options].concat());
    scratch.write("f", old);
    (scratch, diff)
}

#[test]
fn a_git_diff_cut_at_any_byte_of_its_hunk_gives_the_whole_result_or_none() {
    let old = numbered(12, &[]);
    for new in [numbered(12, &[(4, "four\nmore"), (8, "eight")]), format!("{old}last\nlines"), format!("{old}end\n")] {
        let (scratch, diff) = git_diff(&old, &new, &[]);
        let applied = (0..=diff.len()).filter_map(|cut| Some((cut, writes(&scratch, &diff[..cut]).ok()?)));
        for (cut, writes) in applied {
            assert_eq!(writes[0].new, file(&new), "{}", &diff[..cut]);
        }
        assert_eq!(outcome(&scratch, &diff), layer(&[("f", Some(&new))]));
    }
}

#[test]
fn a_git_diff_cut_between_hunks_is_refused_until_its_index_line_is_deleted() {
    let old = numbered(40, &[]);
    for options in [&[][..], &["-U0"]] {
        let (scratch, diff) = git_diff(&old, &numbered(40, &[(5, "five"), (20, "twenty"), (40, "forty")]), options);
        let hunks: Vec<usize> = diff.match_indices("\n@@ ").map(|(at, _)| at + 1).collect();
        assert_refused(&scratch, &diff[..hunks[1]], "cut off after hunk 1");
        assert_refused(&scratch, &diff[..hunks[2]], "delete this file's `index` line");
        let without_index: String =
            diff[..hunks[1]].split_inclusive('\n').filter(|line| !line.starts_with("index ")).collect();
        assert_eq!(outcome(&scratch, without_index), layer(&[("f", Some(&numbered(40, &[(5, "five")])))]));

        // No cut explains a missing hunk that comes before the end of the file, or before another file's part.
        let without_second = format!("{}{}", &diff[..hunks[1]], &diff[hunks[2]..]);
        assert_eq!(writes(&scratch, without_second).unwrap()[0].new, file(numbered(40, &[(5, "five"), (40, "forty")])));
        let before_another = format!("{}--- /dev/null\n+++ b/g\n@@ -0,0 +1 @@\n+g\n", &diff[..hunks[1]]);
        assert_eq!(writes(&scratch, before_another).unwrap().len(), 2);
    }
}

#[test]
fn a_new_file_is_not_cut_short() {
    let scratch = Scratch::with(&[("f", "")]).committed();
    scratch.write("new", "one\ntwo\n");
    scratch.git(&["add", "new"]);
    let diff = scratch.git(&["diff", "HEAD"]);
    scratch.git(&["reset", "-q", "--hard"]);
    for end in ["--- ", "@@ ", "+one", "+two", "wo\n"] {
        assert_refused(&scratch, &diff[..diff.find(end).unwrap()], "cut off");
    }
}

/// A repository, and what git prints with `arguments` of a commit that is then taken back.
fn commit_of_many_kinds(arguments: &[&str]) -> (Scratch, String) {
    let scratch =
        Scratch::with(&[("a", "a\n"), ("gone", "bye\n"), ("mv", &numbered(30, &[])), ("run", "1\n")]).committed();
    scratch.git(&["mv", "mv", "mv2"]);
    scratch.git(&["rm", "-q", "gone"]);
    for (name, text) in [("a", "A\n"), ("mv2", &numbered(30, &[(3, "three")])), ("new", "n\n"), ("run", "2\n")] {
        scratch.write(name, text);
    }
    super::tests::chmod(&scratch, "run", 0o755);
    scratch.git(&["add", "-A"]);
    scratch.git(&["commit", "-qm", "Work"]);
    let printed = scratch.git(arguments);
    scratch.git(&["reset", "-q", "--hard", "HEAD~"]);
    (scratch, printed)
}

fn line_ends(text: &str) -> impl Iterator<Item = usize> {
    text.match_indices('\n').map(|(at, _)| at + 1)
}

#[test]
fn a_git_diff_cut_inside_a_header_is_refused() {
    let (scratch, diff) = commit_of_many_kinds(&["diff", "-M", "HEAD~", "HEAD"]);
    assert_eq!(writes(&scratch, &diff).unwrap().len(), 6);
    for (start, _) in diff.match_indices("diff --git ") {
        let hunk = start + diff[start..].find("\n@@").unwrap() + 1;
        for end in start + "diff --git ".len()..=hunk {
            let cut = &diff[..end];
            // This is also a whole change of mode.
            if !cut.trim_end().ends_with("new mode 100755") {
                assert!(writes(&scratch, cut).is_err(), "{cut}");
            }
        }
    }
    for line in ["new file mode 100644\n", "deleted file mode 100644\n", "old mode 100644\n", "from mv\n", "to mv2\n"] {
        assert_refused(&scratch, &diff[..diff.find(line).unwrap() + line.len()], "cut off in this file's header");
    }
}

#[test]
fn a_header_without_hunks_applies_where_it_is_whole() {
    let scratch = Scratch::with(&[("f", "a\n"), ("g", "g\n")]);
    let edit = "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n";
    let create = "diff --git a/e b/e\nnew file mode 100644\n";
    for header in [create, "diff --git a/g b/g\ndeleted file mode 100644\n"] {
        assert_eq!(writes(&scratch, format!("{edit}{header}")).unwrap().len(), 2);
        assert_eq!(writes(&scratch, format!("```diff\n{header}```\n")).unwrap().len(), 1);
        let argument = Patch::from_argument(header).unwrap();
        assert_eq!(argument.writes(scratch.project.view(&Layer::new())).unwrap().len(), 1);
    }
    for empty in [format!("{create}index 0000000..e69de29\n"), "--- /dev/null\n+++ b/e\n".to_owned()] {
        assert_eq!(outcome(&scratch, empty), layer(&[("e", Some(""))]));
    }
    let rename = "diff --git a/g b/h\nsimilarity index 100%\nrename from g\nrename to h\n";
    assert_eq!(outcome(&scratch, rename), layer(&[("g", None), ("h", Some("g\n"))]));
}

#[test]
fn a_mail_that_holds_less_than_its_diffstat_is_refused() {
    let (scratch, mail) = commit_of_many_kinds(&["format-patch", "-M", "-1", "--stdout"]);
    let signature = mail.rfind("-- \n").unwrap();
    for end in line_ends(&mail).filter(|&end| end < signature) {
        assert!(writes(&scratch, &mail[..end]).is_err(), "{}", &mail[..end]);
    }
    for whole in [&mail[..signature], &mail] {
        assert_eq!(writes(&scratch, whole).unwrap().len(), 6);
    }
    let first_file = &mail[..mail.find("diff --git a/gone").unwrap()];
    assert_refused(&scratch, first_file, "counts 5 files, but it holds 1");
    let without_totals: String = first_file.split_inclusive('\n').filter(|line| !line.contains("changed")).collect();
    assert_eq!(outcome(&scratch, without_totals), layer(&[("a", Some("A\n"))]));
}

#[test]
fn without_an_index_line_a_short_hunk_must_end_in_context() {
    let scratch = Scratch::with(&[("f", "a\nb\nc\n")]);
    assert_refused(&scratch, "--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n a\n-b\n", "cut off");
    assert_refused(&scratch, "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+A\n@@ -3 +3 @@\n", "cut off");
    assert_eq!(patched("a\nb\nc\n", "--- a/f\n+++ b/f\n@@ -1,5 +1,5 @@\n a\n-b\n+B\n c\n"), "a\nB\nc\n");
}

#[test]
fn no_hunk_applies_twice() {
    for (old, hunk) in [
        ("a\nb\n", "@@ -1,2 +1,3 @@\n a\n b\n+c\n"),
        ("a\nb\n", "@@ -1,2 +1,3 @@\n+c\n a\n b\n"),
        ("a\nb\n", "@@ -1,0 +2 @@\n+c\n"),
        ("a\nb\n", "@@\n-a\n+a\n+c\n"),
        ("x\ny\nx\n", "@@ -1 +1 @@\n-x\n+X\n"),
    ] {
        let patch = format!("--- a/f\n+++ b/f\n{hunk}");
        assert_refused(&Scratch::with(&[("f", &patched(old, &patch))]), &patch, "is in the file already");
    }
    assert_refused(&Scratch::with(&[("f", "a\n")]), "--- a/f\n+++ b/f\n@@ -0,0 +1 @@\n+b\n", "exists already");
    for new in ["top\na\n", "a\na\n"] {
        let (scratch, diff) = git_diff("a\n", new, &["-U0"]);
        assert_eq!(outcome(&scratch, diff), layer(&[("f", Some(new))]));
    }
}

#[test]
fn a_stale_diff_does_not_move_to_the_same_text_at_another_indentation() {
    let (scratch, diff) = git_diff("a\nb\nc\n", "a\nB\nc\n", &[]);
    scratch.write("f", "gone\nif x:\n  a\n  b\n  c\n");
    assert_refused(&scratch, &diff, "does not match");
    assert_refused(&scratch, &diff[diff.find("--- ").unwrap()..], "does not match");
    scratch.write("f", "  a\n  b\n  c\n");
    assert_refused(&scratch, &diff, "does not match");
}

#[test]
fn what_diff_leaves_out_is_refused() {
    let scratch = Scratch::with(&[("f", "a\n")]);
    let part = "--- old/f\n+++ new/f\n@@ -1 +1 @@\n-a\n+b\n";
    for patch in [format!("{part}Only in new: g\n"), format!("Only in old/d: g h\ndiff -ru old/f new/f\n{part}")] {
        assert_refused(&scratch, &patch, "diff -ruN");
    }
    assert_eq!(patched("a\n", &format!("Only in f: one line changes.\n{part}")), "b\n");
}

#[test]
fn a_tab_may_be_part_of_a_name() {
    let scratch = Scratch::with(&[("x", "a\n"), ("x\ty", "a\n")]);
    for (old, new, name) in [
        ("a/x\ty", "b/x\ty", "x\ty"),
        ("old/x\ty\t2020-01-02 03:04:05 +0000", "new/x\ty\t2021-01-02 03:04:05 +0000", "x\ty"),
        ("\"a/x\\ty\"", "\"b/x\\ty\"", "x\ty"),
        ("x\t(revision 1)", "x\t(working copy)", "x"),
        ("x\tbefore", "x\tafter", "x"),
    ] {
        let patch = format!("--- {old}\n+++ {new}\n@@ -1 +1 @@\n-a\n+b\n");
        assert_eq!(outcome(&scratch, patch), layer(&[(name, Some("b\n"))]), "{old}");
    }
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_patch_in_utf16_in_colour_indented_or_quoted_is_read() {
    let old = "a\n\n> b\nc\n";
    let new = "a\n\n\tthé \nc\n";
    let (scratch, diff) = git_diff(old, new, &[]);
    let with_margin = |margin: &str| -> String {
        let line =
            |line: &str| if line == " " { format!("{}\n", margin.trim_end()) } else { format!("{margin}{line}\n") };
        diff.lines().map(line).collect()
    };
    let forms = [
        utf16(&diff),
        git_diff(old, new, &["--color=always"]).1.into_bytes(),
        format!("Try this:\n\n{}\nDone.\n", with_margin("    ")).into_bytes(),
        format!("Ann wrote:\n{}+1 from me\n", with_margin("> > ")).into_bytes(),
    ];
    for (index, form) in forms.iter().enumerate() {
        assert_eq!(outcome(&scratch, form), layer(&[("f", Some(new))]), "form {index}");
    }
    let garbled = writes(&scratch, utf16(&diff.replace('é', "├⌐"))).unwrap_err();
    assert!(garbled.to_string().contains("--output=FILE"), "{garbled}");
    assert_refused(&scratch, &format!("{diff}\nAnd:\n{}", with_margin("> ")), "indented or quoted");
    assert_eq!(patched("a\n", "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+\x1b[1mb\n"), "\x1b[1mb\n");
}

#[test]
fn a_saved_mail_is_decoded() {
    let (scratch, diff) = git_diff("a\n", "a = é\n", &[]);
    let base64 = base64::engine::general_purpose::STANDARD.encode(format!("Why.\n\n{diff}"));
    let quoted = format!("Why.\n\n{}", diff.replace('=', "=3D").replace('é', "=C3=\n=A9"));
    let attached = format!(
        "Content-Type: multipart/mixed; boundary=B\n\n--B\nContent-Transfer-Encoding: base64\n\n{base64}\n\
         --B\nContent-Type: text/html\n\n<pre>\n{diff}</pre>\n--B--\n"
    );
    for rest in [
        format!("Content-Transfer-Encoding: quoted-printable\n\n{quoted}"),
        format!("content-transfer-encoding: base64\n\n{base64}\n"),
        attached,
    ] {
        let mail =
            format!("Received: by x\n\ty\nSubject: [PATCH] Set a\nFrom: =?utf-8?q?Zo=C3=AB?= <z@example.org>\n{rest}");
        let patch = Patch::read(mail.replace('\n', "\r\n").as_bytes()).unwrap();
        let commits = patch.mails(scratch.project.view(&Layer::new())).unwrap();
        assert_eq!((&*commits[0].mail.author, &*commits[0].mail.message), ("Zoë", "Set a\n\nWhy."));
        assert_eq!(commits[0].writes[0].new, file("a = é\n"));
        assert_eq!(outcome(&scratch, format!("MIME-Version: 1.0\n{rest}")), layer(&[("f", Some("a = é\n"))]));
    }
}

#[test]
fn each_mail_of_a_series_has_its_author_and_its_own_writes() {
    let scratch = Scratch::with(&[("f", "0\n")]).committed();
    for name in ["Ann", "Bob"] {
        scratch.write("f", format!("{name}\n"));
        let author = format!("--author={name} <{name}@example.org>");
        scratch.git(&["commit", "-qam", &format!("By {name}"), &author, "--date=2020-01-02T03:04:05+0100"]);
    }
    let series = scratch.git(&["format-patch", "--stdout", "-2"]);
    scratch.git(&["reset", "-q", "--hard", "HEAD~2"]);
    let commits = Patch::read(series.as_bytes()).unwrap().mails(scratch.project.view(&Layer::new())).unwrap();
    let mail = &commits[1].mail;
    let write = &commits[1].writes[0];
    assert_eq!((&*mail.email, mail.date.as_deref()), ("Bob@example.org", Some("Thu, 2 Jan 2020 03:04:05 +0100")));
    assert_eq!((commits.len(), &write.old, &write.new), (2, &file("Ann\n"), &file("Bob\n")));
    assert_refused(&scratch, &series[..series.rfind("diff --git").unwrap()], "may be cut off");
}

#[test]
fn only_a_git_diff_has_its_paths_from_the_root() {
    let scratch = Scratch::with(&[("f", "a\n"), ("d/f", "a\n")]);
    for (header, changed) in [
        ("--- f.orig\n+++ f\n", "d/f"),
        ("--- a/f\n+++ b/f\n", "d/f"),
        ("--- ../f\n+++ ../f\n", "f"),
        ("diff --git a/f b/f\n--- a/f\n+++ b/f\n", "f"),
    ] {
        let patch = Patch::read(format!("{header}@@ -1 +1 @@\n-a\n+b\n").as_bytes()).unwrap().given_in(Path::new("d"));
        assert_eq!(patch.writes(scratch.project.view(&Layer::new())).unwrap()[0].path.to_string(), changed);
    }
}

#[test]
fn a_patch_does_not_mix_encodings() {
    let scratch = Scratch::with(&[]);
    scratch.write("f", b"caf\xe9\na\n");
    assert_refused(&scratch, "--- a/f\n+++ b/f\n@@ -2 +2 @@\n-a\n+é\n", "two encodings");
    assert!(writes(&scratch, b"--- a/f\n+++ b/f\n@@ -2 +2 @@\n-a\n+\xe8\n").is_ok());
}

#[test]
fn an_insertion_without_context_goes_only_into_the_version_that_it_was_made_from() {
    let (scratch, diff) = git_diff("1\n2\n3\n", "1\n2\nnew\n3\n", &["-U0"]);
    scratch.write("f", "top\n1\n2\n3\n");
    assert_refused(&scratch, &diff, "has only a line number");
    scratch.write("f", "1\r\n2\r\n3\r\n");
    assert_eq!(outcome(&scratch, &diff), layer(&[("f", Some("1\r\n2\r\nnew\r\n3\r\n"))]));
}

#[test]
fn a_git_diff_that_fits_the_current_folder_does_not_change_the_roots_file() {
    let (scratch, diff) = git_diff("a\n", "b\n", &[]);
    let apply_in = |folder: &str| {
        Patch::read(diff.as_bytes()).unwrap().given_in(Path::new(folder)).writes(scratch.project.view(&Layer::new()))
    };
    scratch.write("same/f", "a\n");
    scratch.write("other/f", "a\nmore\n");
    assert!(apply_in("same").unwrap_err().to_string().contains("fits same/f"));
    for folder in ["", "other"] {
        assert_eq!(apply_in(folder).unwrap()[0].path.to_string(), "f");
    }
}
