use std::fs;
use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;

use super::*;
use crate::apply::transaction::ApplyLock;
use crate::repo::{Mode, Version};
use crate::testing::{Scratch, file, numbered, path, seeded};

fn change(old: impl AsRef<[u8]>, new: impl AsRef<[u8]>) -> Change {
    Change::between((path("f"), file(old)), (path("f"), file(new))).unwrap()
}

/// Proposes new contents, as a tool that had just read the draft would.
fn propose(draft: &mut Draft, scratch: &Scratch, files: &[(&str, Option<&str>)]) {
    let layer = draft.proposed();
    let proposals = files.iter().map(|(name, text)| {
        Proposal::new(path(name), scratch.project.view(&layer).read(&path(name)).unwrap(), text.and_then(file))
    });
    draft.propose(&scratch.project, proposals.collect()).unwrap();
}

fn drafted(scratch: &Scratch, files: &[(&str, Option<&str>)]) -> Draft {
    let mut draft = Draft::default();
    propose(&mut draft, scratch, files);
    draft
}

fn decide(draft: &mut Draft, name: &str, hunk: usize, decision: Decision) {
    let pick = draft.get(&path(name)).unwrap().pick([hunk], |_| true);
    draft.decide(&path(name), &pick, decision);
}

/// One letter a hunk: pending, accepted, rejected, mixed, or a capital C for a conflict.
fn marks(draft: &Draft, name: &str) -> String {
    let change = draft.get(&path(name)).unwrap();
    let mark = |(index, hunk)| match change.status(hunk) {
        _ if change.has_conflict(index) => 'C',
        Status { pending: true, accepted: false, rejected: false } => 'p',
        Status { pending: false, accepted: true, rejected: false } => 'a',
        Status { pending: false, accepted: false, rejected: true } => 'r',
        _ => 'm',
    };
    change.diff().hunks.iter().enumerate().map(mark).collect()
}

fn apply(draft: &mut Draft, scratch: &Scratch) -> anyhow::Result<()> {
    ApplyLock::for_test(&scratch.project).apply("test", None, draft.writes())?;
    end_review(draft, ReviewEnd::Applied);
    Ok(())
}

fn accepting(mut change: Change, old: &[usize], new: &[usize]) -> String {
    let ranges = |lines: &[usize]| lines.iter().map(|&line| line..line + 1).collect();
    change.decisions.set(&Pick { header: false, old: ranges(old), new: ranges(new) }, Decision::Accepted);
    String::from_utf8(change.accepted().1.unwrap().bytes().to_vec()).unwrap()
}

#[test]
fn part_of_a_rewritten_block_stays_in_order() {
    assert_eq!(accepting(change("a\nb\nc\n", "A\nB\nC\n"), &[0, 2], &[0, 2]), "A\nb\nC\n");
    assert_eq!(accepting(change("a\nb\n", "X\n"), &[0], &[0]), "X\nb\n");
    assert_eq!(accepting(change("a\nb\n", "X\nY\n"), &[], &[1]), "a\nb\nY\n");
}

#[test]
fn a_line_added_after_an_unterminated_one_does_not_join_it() {
    assert_eq!(accepting(change("a\r\nb", "a\r\nb\r\nc"), &[], &[2]), "a\r\nb\r\nc");
}

#[test]
fn decisions_stand_while_their_lines_are_unchanged() {
    let scratch = Scratch::with(&[("f", &numbered(60, &[]))]);
    let mut draft = drafted(&scratch, &[("f", Some(&numbered(60, &[(20, "B"), (35, "C"), (50, "D")])))]);
    decide(&mut draft, "f", 0, Decision::Accepted);
    decide(&mut draft, "f", 1, Decision::Accepted);
    decide(&mut draft, "f", 2, Decision::Rejected);
    propose(
        &mut draft,
        &scratch,
        &[("f", Some(&numbered(60, &[(2, "A\nA2"), (20, "B"), (35, "C changed"), (50, "D")])))],
    );
    assert_eq!(marks(&draft, "f"), "papr");
}

#[test]
fn a_line_added_beside_an_accepted_one_is_pending() {
    let scratch = Scratch::with(&[("f", "a\nb\nc\n")]);
    let mut draft = drafted(&scratch, &[("f", Some("a\nB\nc\n"))]);
    decide(&mut draft, "f", 0, Decision::Accepted);
    propose(&mut draft, &scratch, &[("f", Some("a\nB\nsneaked in\nc\n"))]);
    apply(&mut draft, &scratch).unwrap();
    assert_eq!(scratch.read("f"), "a\nB\nc\n");
    assert_eq!(marks(&draft, "f"), "p");
}

#[test]
fn applying_drops_rejected_lines_and_keeps_pending_ones() {
    let scratch = Scratch::with(&[("f", &numbered(40, &[]))]);
    let mut draft = drafted(&scratch, &[("f", Some(&numbered(40, &[(1, "A"), (20, "B"), (40, "C")])))]);
    decide(&mut draft, "f", 0, Decision::Accepted);
    decide(&mut draft, "f", 1, Decision::Rejected);
    apply(&mut draft, &scratch).unwrap();
    assert_eq!(scratch.read("f"), numbered(40, &[(1, "A")]));
    assert_eq!(draft.proposed()[&path("f")], file(numbered(40, &[(1, "A"), (40, "C")])));
}

#[test]
fn sending_a_review_keeps_acceptances_and_says_what_happened() {
    let scratch = Scratch::with(&[("f", &numbered(60, &[]))]);
    let mut draft = drafted(&scratch, &[("f", Some(&numbered(60, &[(1, "A"), (20, "B"), (40, "C"), (60, "D")])))]);
    decide(&mut draft, "f", 0, Decision::Accepted);
    decide(&mut draft, "f", 1, Decision::Rejected);
    let seen = draft.get(&path("f")).unwrap().clone();
    draft.comment(&seen, &seen.pick([1], |_| true), "leave it");
    let seen = draft.get(&path("f")).unwrap().clone();
    edit_hunk(&mut draft, &seen, 2, b"line 37\nline 38\nline 39\nmine\nline 41\nline 42\nline 43\n").unwrap();
    insta::assert_snapshot!(review_report(&draft, ReviewEnd::Sent).unwrap(), @r"
    The user reviewed your changes.
    Accepted: f:1.

    Rejected, f:20:
    -line 20
    +B
    The user says: leave it

    Edited by the user, f:40; keep their text:
    -line 40
    +mine

    Rejected changes are undone. Do not make them again unless asked. Read a file again before you edit it.
    Hunks not yet decided, still in place: 1.
    ");
    end_review(&mut draft, ReviewEnd::Sent);
    assert_eq!(marks(&draft, "f"), "aap");
    assert_eq!(scratch.read("f"), numbered(60, &[]));
}

#[test]
fn a_save_elsewhere_merges_and_a_save_on_the_same_line_conflicts() {
    let scratch = Scratch::with(&[("f", &numbered(40, &[]))]);
    let mut draft = drafted(&scratch, &[("f", Some(&numbered(40, &[(10, "agent 10"), (30, "agent 30")])))]);
    decide(&mut draft, "f", 0, Decision::Accepted);
    decide(&mut draft, "f", 1, Decision::Accepted);
    scratch.write("f", numbered(40, &[(1, "mine\nmore"), (11, "next door"), (30, "mine 30")]));
    assert_eq!(draft.merge_saves(&scratch.project), [path("f")]);
    assert_eq!(marks(&draft, "f"), "aC");

    propose(
        &mut draft,
        &scratch,
        &[("f", Some(&numbered(40, &[(1, "mine\nmore"), (10, "agent 10"), (11, "next door"), (30, "again")])))],
    );
    draft.accept_unflagged(&[]);
    assert_eq!(marks(&draft, "f"), "aC", "a conflict outlasts further edits");
    apply(&mut draft, &scratch).unwrap();
    assert_eq!(
        scratch.read("f"),
        numbered(40, &[(1, "mine\nmore"), (10, "agent 10"), (11, "next door"), (30, "mine 30")])
    );
    assert_eq!(marks(&draft, "f"), "C");
}

#[test]
fn deleting_or_creating_a_drafted_file_by_hand_conflicts() {
    let scratch = Scratch::with(&[("gone", "a\n"), ("kept", "k\n")]);
    let mut draft = drafted(&scratch, &[("gone", Some("b\n")), ("new", Some("agent\n")), ("kept", None)]);
    fs::remove_file(scratch.at("gone")).unwrap();
    scratch.write("new", "mine\n");
    scratch.write("kept", "k\nmore\n");
    draft.merge_saves(&scratch.project);
    assert_eq!(["gone", "new", "kept"].map(|name| marks(&draft, name)), ["C", "C", "C"]);
}

#[test]
fn a_rename_and_its_edits_are_decided_apart() {
    let scratch = Scratch::with(&[("old", &numbered(20, &[]))]);
    let edited = numbered(20, &[(5, "five")]);
    let mut draft = drafted(&scratch, &[("old", None), ("dir/new", Some(&edited))]);
    assert_eq!(draft.get(&path("dir/new")).unwrap().header_facts(), ["renamed from old"]);
    decide(&mut draft, "dir/new", 1, Decision::Accepted);
    apply(&mut draft, &scratch).unwrap();
    assert_eq!(scratch.read("old"), edited);
    decide(&mut draft, "dir/new", 0, Decision::Accepted);
    apply(&mut draft, &scratch).unwrap();
    assert_eq!((scratch.read("dir/new"), scratch.at("old").exists(), draft.is_empty()), (edited, false, true));
}

#[test]
fn a_file_that_takes_a_renamed_ones_place_parts_the_rename() {
    let scratch = Scratch::with(&[("a", "one\n")]);
    let mut draft = drafted(&scratch, &[("a", None), ("b", Some("one\n"))]);
    propose(&mut draft, &scratch, &[("a", Some("two\n"))]);
    draft.accept_unflagged(&[]);
    apply(&mut draft, &scratch).unwrap();
    assert_eq!((scratch.read("a"), scratch.read("b")), ("two\n".into(), "one\n".into()));
}

#[test]
fn modes_links_empty_and_binary_files_are_hunks() {
    let scratch = Scratch::with(&[("run", "x\n"), ("swap/inner", "i\n"), ("flat", "f\n")]);
    let mut draft = drafted(
        &scratch,
        &[
            ("empty", Some("")),
            ("blob", Some("\0\x01")),
            ("swap/inner", None),
            ("swap", Some("s\n")),
            ("flat", None),
            ("flat/deep", Some("d\n")),
        ],
    );
    let proposals = vec![
        Proposal::new(path("run"), file("x\n"), Some(Version::new(Mode::File(0o750), "x\n"))),
        Proposal::new(path("link"), None, Some(Version::new(Mode::Link, "run"))),
    ];
    draft.propose(&scratch.project, proposals).unwrap();
    assert_eq!(draft.tally().pending, 8);
    draft.accept_unflagged(&[]);
    apply(&mut draft, &scratch).unwrap();
    assert_eq!(
        ["empty", "blob", "link", "swap", "flat/deep"].map(|name| scratch.read(name)),
        ["", "\0\x01", "x\n", "s\n", "d\n"]
    );
    assert_eq!(fs::metadata(scratch.at("run")).unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(fs::read_dir(&scratch.project.root).unwrap().count(), 6, "no spare file is left");
}

#[test]
fn apply_writes_nothing_if_any_file_has_changed() {
    let scratch = Scratch::with(&[("a", "1\n"), ("b", "1\n")]);
    let mut draft = drafted(&scratch, &[("a", Some("2\n")), ("b", Some("2\n"))]);
    draft.accept_unflagged(&[]);
    scratch.write("b", "mine\n");
    let error = apply(&mut draft, &scratch).unwrap_err().to_string();
    assert!(error.contains("b has changed") && error.contains("Nothing was written"), "{error}");
    assert_eq!((scratch.read("a"), scratch.read("b")), ("1\n".into(), "mine\n".into()));
}

#[test]
fn apply_never_writes_through_a_link() {
    let scratch = Scratch::with(&[]);
    let outside = tempfile::tempdir().unwrap();
    let mut draft = drafted(&scratch, &[("dir/f", Some("x\n"))]);
    draft.accept_unflagged(&[]);
    std::os::unix::fs::symlink(outside.path(), scratch.at("dir")).unwrap();
    assert!(apply(&mut draft, &scratch).is_err());
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
}

#[test]
fn a_change_already_in_the_tree_is_kept_by_accepting_and_reverted_by_rejecting() {
    let now = numbered(40, &[(1, "A"), (20, "B"), (40, "C")]);
    let scratch = Scratch::with(&[("f", &now)]);
    let mut draft = Draft::default();
    let mut present = change(numbered(40, &[]), &now);
    present.in_tree = true;
    draft.insert(present);
    decide(&mut draft, "f", 0, Decision::Accepted);
    decide(&mut draft, "f", 1, Decision::Rejected);
    apply(&mut draft, &scratch).unwrap();
    assert_eq!(scratch.read("f"), numbered(40, &[(1, "A"), (40, "C")]));
    assert_eq!(marks(&draft, "f"), "p");
}

#[test]
fn reverting_uncommitted_lines_is_flagged_but_reformatting_them_is_not() {
    let scratch = Scratch::with(&[("a", "x = 1\n"), ("b", "x = 1\n")]).committed();
    scratch.write("a", "x = 2\n");
    scratch.write("b", "x = 1\ntotal=price*count\n");
    scratch.write("untracked", "notes\n");
    let mut draft = drafted(
        &scratch,
        &[("a", Some("x = 1\n")), ("b", Some("x = 1\ntotal = price * count\n")), ("untracked", None)],
    );
    flag_lost_work(&mut draft, &Draft::default(), scratch.project.git.as_ref().unwrap()).unwrap();
    draft.accept_unflagged(&[]);
    assert_eq!(["a", "b", "untracked"].map(|name| marks(&draft, name)), ["p", "a", "p"]);
}

/// Few distinct lines, so that diffs have repeats; with every ending, a BOM, bad UTF-8 and now and then a NUL.
pub fn awkward_bytes() -> impl Strategy<Value = Vec<u8>> {
    let pieces: Vec<&[u8]> = vec![
        b"a\n",
        b"b\n",
        b"c\n",
        b"a\r\n",
        b"\n",
        b"\r",
        b"x",
        b"\xef\xbb\xbf",
        b"\xff\xe9\n",
        b"--- d\n",
        b"  e\n",
    ];
    let text = prop::collection::vec(prop::sample::select(pieces), 0..40).prop_map(|pieces| pieces.concat());
    prop_oneof![9 => text, 1 => prop::collection::vec(any::<u8>(), 0..200)]
}

pub fn awkward_version() -> impl Strategy<Value = Option<Version>> {
    let mode = prop::sample::select(vec![Mode::PLAIN, Mode::PLAIN, Mode::File(0o755)]);
    prop::option::weighted(0.9, (mode, awkward_bytes()).prop_map(|(mode, bytes)| Version::new(mode, bytes)))
}

pub fn decide_at_random(change: &mut Change, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut next = || [Decision::Pending, Decision::Accepted, Decision::Rejected][random.usize(..3)];
    change.decisions.header = next();
    for block in change.diff().clone().blocks.iter() {
        for line in block.old.clone() {
            change.decisions.old.set(line..line + 1, next());
        }
        for line in block.new.clone() {
            change.decisions.new.set(line..line + 1, next());
        }
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn all_gives_the_proposal_and_none_gives_the_base(old in awkward_version(), new in awkward_version()) {
        if let Some(change) = Change::between((path("f"), old.clone()), (path("f"), new.clone())) {
            prop_assert!(!change.diff().hunks.is_empty());
            prop_assert_eq!(change.select(|_, _| true).1, new);
            prop_assert_eq!(change.select(|_, _| false).1, old);
        }
    }

    #[test]
    fn untouched_lines_keep_their_bytes_and_order(old in awkward_bytes(), new in awkward_bytes(), seed: u64) {
        prop_assume!(old != new);
        let mut change = change(&old, &new);
        prop_assume!(!change.is_opaque());
        decide_at_random(&mut change, seed);
        let diff = change.diff();
        let result = Lines::new(change.accepted().1.unwrap().content);
        let removed = |line: &usize| change.decisions.old.get(*line) == Decision::Accepted;
        let added = (0..diff.new.len()).filter(|&line| change.decisions.new.get(line) == Decision::Accepted).count();
        let kept: Vec<usize> = (0..diff.old.len()).filter(|line| !removed(line)).collect();
        prop_assert_eq!(result.len(), kept.len() + added);
        let mut written = (0..result.len()).map(|line| result.line(line));
        for line in kept.into_iter().map(|line| diff.old.line(line)) {
            // Only a last line without an ending may gain one.
            prop_assert!(written.any(|found| found == line || (!line.ends_with(b"\n") && found.starts_with(line))));
        }
    }

    #[test]
    fn applying_in_two_rounds_ends_at_what_was_not_rejected(old in awkward_version(), new in awkward_version(), seed: u64) {
        let Some(mut change) = Change::between((path("f"), old), (path("f"), new)) else { return Ok(()) };
        decide_at_random(&mut change, seed);
        let first = change.accepted().1;
        let wanted = change.unrejected().1;
        let mut draft = Draft::default();
        draft.insert(change);
        let stored = serde_json::to_string(&draft).unwrap();
        prop_assert_eq!(serde_json::to_string(&serde_json::from_str::<Draft>(&stored).unwrap()).unwrap(), stored);
        end_review(&mut draft, ReviewEnd::Applied);
        prop_assert_eq!(draft.tally().accepted, 0);
        draft.accept_unflagged(&[]);
        prop_assert_eq!(draft.writes().pop().map_or(first, |write| write.new), wanted);
    }

    #[test]
    fn a_merge_reports_a_conflict_or_keeps_every_line_the_user_added(base in awkward_bytes(), theirs in awkward_bytes(), at: usize) {
        let lines = Lines::new(crate::repo::Blob::new(base.clone()));
        let at = at % lines.len().max(1);
        let mine = [lines.span(0..at), b"my own line\n", lines.span(at..lines.len())].concat();
        let merged = merge(file(&base).as_ref(), file(&mine).as_ref(), file(&theirs).as_ref());
        let kept = merged.version.unwrap().bytes().windows(12).any(|window| window == b"my own line\n");
        prop_assert!(kept || !merged.conflicts.is_empty());
    }
}
