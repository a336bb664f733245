use super::verdict::Blame;
use super::*;
use crate::draft::{Change, Decision, Draft, HunkId, Pick};
use crate::testing::{file, path};

fn id(number: usize) -> HunkId {
    HunkId { path: path(&format!("f{number:02}")), index: 0 }
}

fn add(draft: &mut Draft, number: usize, text: &str, decision: Decision) {
    let change = Change::between((id(number).path, None), (id(number).path, file(text))).unwrap();
    let pick = change.pick([0], |_| true);
    draft.insert(change);
    draft.decide(&id(number).path, &pick, decision);
}

/// One hunk a file, all accepted but for `rejected`.
fn draft(count: usize, rejected: &[usize]) -> Draft {
    let mut draft = Draft::default();
    for number in 0..count {
        add(
            &mut draft,
            number,
            "x\n",
            if rejected.contains(&number) { Decision::Rejected } else { Decision::Accepted },
        );
    }
    draft
}

/// The verdict and the number of runs, where `fails` is told which hunks a run has.
fn blame(draft: &Draft, fails: impl Fn(&dyn Fn(usize) -> bool) -> bool) -> (Blame, usize) {
    let mut tried = Vec::new();
    let verdict = find_blame(draft, &mut |layer, _| {
        assert!(!tried.contains(layer), "a run was repeated");
        tried.push(layer.clone());
        Ok(!fails(&|number| layer.contains_key(&id(number).path)))
    });
    (verdict.unwrap(), tried.len())
}

#[test]
fn one_culprit_among_64_takes_ten_runs() {
    for culprit in [0, 17, 63] {
        let (verdict, runs) = blame(&draft(64, &[]), |has| has(culprit));
        assert_eq!(verdict, Blame::Hunk { hunk: id(culprit) });
        assert!(runs <= 10, "{runs}");
    }
}

#[test]
fn a_hunk_parted_from_one_that_it_needs_is_not_blamed() {
    let draft = draft(6, &[]);
    for (call, definition, culprit) in (0..216).map(|n| (n % 6, n / 6 % 6, n / 36)) {
        if culprit != call && culprit != definition {
            let expected = Blame::Hunk { hunk: id(culprit) };
            assert_eq!(blame(&draft, |has| has(culprit) || (has(call) && !has(definition))).0, expected);
            assert_eq!(blame(&draft, |has| has(culprit) || has(call) != has(definition)).0, expected);
        }
    }
    assert_eq!(blame(&draft, |has| has(0) != has(3) || has(4) || has(5)).0, Blame::Hunk { hunk: id(4) });
}

#[test]
fn a_faulty_definition_is_blamed_rather_than_its_caller() {
    let mut draft = Draft::default();
    add(&mut draft, 0, "half_up(2)\n", Decision::Accepted);
    add(&mut draft, 1, "def half_up(x): oops\n", Decision::Accepted);
    assert_eq!(blame(&draft, |has| has(0) || has(1)).0, Blame::Hunk { hunk: id(1) });
}

#[test]
fn hunks_that_fail_only_together_are_named_together() {
    let draft = draft(16, &[]);
    let (verdict, _) = blame(&draft, |has| (has(3) && has(12)) || (has(9) && !has(1)));
    assert_eq!(verdict.describe(&draft), "The hunks at f03:1 and f12:1 fail only together.");
}

#[test]
fn a_needed_hunk_is_found_even_beside_one_that_was_rightly_rejected() {
    let expected = Blame::Needs { hunks: vec![id(1)], needed: vec![id(6)] };
    assert_eq!(blame(&draft(12, &[2, 3, 4, 5, 6, 7]), |has| has(1) && !has(6)).0, expected);
    assert_eq!(blame(&draft(8, &[2, 6]), |has| has(2) || (has(1) && !has(6))).0, expected);
}

#[test]
fn accepted_lines_may_need_the_rest_of_their_own_hunk() {
    let mut draft = Draft::default();
    add(&mut draft, 0, "{\n}\n", Decision::Pending);
    draft.decide(&id(0).path, &Pick { new: Vec::from_iter(Some(0..1)), ..Pick::default() }, Decision::Accepted);
    let verdict = find_blame(&draft, &mut |layer, _| Ok(layer.get(&id(0).path) != Some(&file("{\n")))).unwrap();
    assert_eq!(verdict.describe(&draft), "The accepted lines at f00:1 need the rest of their hunk.");
}

#[test]
fn tests_that_failed_before_name_the_missing_cure_if_there_is_one() {
    let draft = draft(6, &[2, 4]);
    assert_eq!(blame(&draft, |has| !has(4)).0, Blame::Needs { hunks: Vec::new(), needed: vec![id(4)] });
    assert_eq!(blame(&draft, |_| true).0, Blame::FailsWithoutAny);
    assert_eq!(blame(&draft, |_| false), (Blame::Passes, 1));
}

#[test]
fn an_error_ends_the_search() {
    let outcome = find_blame(&draft(4, &[]), &mut |_, words| anyhow::bail!("cancelled at {words}"));
    assert_eq!(outcome.unwrap_err().to_string(), "cancelled at all accepted lines");
}
