use proptest::prelude::*;

use super::*;
use crate::config::Settings;
use crate::testing::{Scratch, file, path, seeded};

const CODE: [&str; 2] = ["src/cart.py", "tests/test_cart.py"];

fn subject(request: &str, names: &[&str]) -> String {
    styled(request, names, "", &[], None)
}

fn styled(request: &str, names: &[&str], settings: &str, log: &[&str], kind: Option<&str>) -> String {
    let edit = |name: &&str| Write { path: path(name), old: file("a"), new: file("b") };
    let settings: Settings = toml::from_str(settings).unwrap();
    let log: Vec<String> = log.iter().map(|subject| (*subject).to_owned()).collect();
    let style = SubjectStyle { settings: &settings, log: LogStyle::of(&log), kind, scope: None };
    commit_subject(&[request], &names.iter().map(edit).collect::<Vec<_>>(), &style)
}

#[test]
fn settings_and_flags_have_their_say() {
    let settings =
        "[commit]\nmax_subject = 28\ndefault_type = 'fix'\nscopes_alias = { 'src/basket' = 'shop', cli = 'ui' }";
    let plain = ["Add a", "Add b", "Add c"];
    assert_eq!(styled("", &["src/basket/a.rs", "tests/a.rs"], settings, &plain, None), "fix(shop): update 2 files");
    assert_eq!(styled("feat(cli)!: go", &["a"], settings, &[], Some("perf")), "perf(ui)!: go");
    assert_eq!(styled("fix(a): round up", &["a"], "git.conventional = false", &[], None), "Round up");
    assert_eq!(styled("Add tax", &CODE, "git.conventional = true", &plain, None), "feat(cart): add tax");
    assert_eq!(styled("Add tax", &CODE, "", &plain, Some("perf")), "perf(cart): add tax");
}

#[test]
fn the_type_and_scope_come_from_the_words_and_the_paths() {
    assert_eq!(subject("Please fix the rounding. It is off.", &CODE), "fix(cart): fix the rounding");
    assert_eq!(subject("\nAdd JSON output\nmore", &["src/cli/a.rs", "src/cli/b.rs"]), "feat(cli): add JSON output");
    assert_eq!(subject("fix a typo", &["README.md"]), "docs: fix a typo");
    assert_eq!(subject("perf(db)!: Keep It.", &CODE), "perf(db)!: Keep It.");
    assert_eq!(subject("", &["a.c", "b.c"]), "chore: update a.c and b.c");
}

#[test]
fn the_subject_follows_the_log() {
    let cases = [
        (["Add a", "Fix b", "docs: c"], "Add the tax"),
        (["add a", "fix b", "drop c"], "add the tax"),
        (["net/http: add a", "docs: fix b", "Release 1"], "cart: add the tax"),
        (["ui: Add a", "db: Fix b", "db: Drop c"], "cart: Add the tax"),
        (["feat(ui): Add a", "fix: Mend b", "Release 1"], "feat(cart): Add the tax"),
        (["SHOP-1: Add a", "SHOP-2: Fix b", "[SHOP-3] Drop c"], "Add the tax"),
        (["[SHOP-1] feat: add a", "#2 fix: mend b", "Release 1"], "feat(cart): add the tax"),
    ];
    for (log, expected) in cases {
        assert_eq!(styled("add the tax", &CODE, "", &log, None), expected, "{log:?}");
    }
    assert_eq!(styled("[SHOP-9] add the tax", &CODE, "", &cases[5].0, None), "[SHOP-9] Add the tax");
    assert_eq!(styled("fix(db): round up", &CODE, "", &cases[2].0, None), "db: round up");
    assert_eq!(styled("net: round half up", &CODE, "", &cases[0].0, None), "net: round half up");
    assert_eq!(styled("cart.py has a typo", &CODE, "", &cases[0].0, None), "cart.py has a typo");
}

#[test]
fn a_subject_is_always_a_whole_phrase() {
    let cases = [
        (
            "Add a discount to the total when the cart holds more than ten items of one kind",
            "feat(cart): add a discount to the total",
        ),
        ("Add units, e.g. kg. Then test.", "feat(cart): add units, e.g. kg"),
        ("Add a test for the\nempty cart in @cart.py", "feat(cart): add a test for the empty cart in cart.py"),
        ("When the cart holds more than ten items of one kind, give a discount on all of them", ""),
        ("Convert the prices between the shop's own currency and the customer's currency", ""),
        ("Rename the_function_that_computes_the_total to something_that_says_what_it_does", ""),
        ("Why is the total wrong?", ""),
        ("fix it, please", ""),
    ];
    for (request, expected) in cases {
        let made = subject(request, &CODE);
        assert!(
            made == expected || (expected.is_empty() && made.ends_with(": update cart.py and test_cart.py")),
            "{made}"
        );
    }
    assert_eq!(subject("", &["a/b/c.c", "a/b/d.c", "a/b/e/f.c"]), "chore(a): update 3 files in a/b");
}

#[test]
fn the_log_is_read_without_merges_bots_and_gits_own_subjects() {
    let scratch = Scratch::with(&[]).committed();
    for (author, subject) in [("Ann", "Add é"), ("deps[bot]", "chore: bump"), ("Ann", "fixup! Add é")] {
        scratch.git(&["commit", "-q", "--allow-empty", "-m", subject, "--author", &format!("{author} <a@b.invalid>")]);
    }
    let git = scratch.project.git.as_ref().unwrap();
    assert_eq!(recent_subjects(git), ["Add é", "start"]);
    scratch.git(&["switch", "-q", "--orphan", "empty"]);
    assert_eq!(recent_subjects(git), [""; 0]);
}

#[test]
fn a_models_answer_is_cleaned() {
    let read = |answer: &str| ModelMessage::read(answer, "shop-7-tax").map(|message| [message.subject, message.body]);
    for answer in [
        "Round half up.",
        "`Round half up`",
        "Sure! Here it is.\n\nRound half up",
        "Here is the message:\n\n```text\nRound half up\n```\nI hope that helps.",
        "**Subject:** \"Round half up\"",
        "SHOP-1: Round half up\n\nCo-authored-by: Eve <e@example.invalid>",
        "Round\x1b half up\n---\ndiff --git a/a b/a",
    ] {
        assert_eq!(read(answer).unwrap(), ["Round half up", ""], "{answer}");
    }
    assert_eq!(read("[SHOP-7] Call `total`").unwrap()[0], "[SHOP-7] Call `total`");
    let long = "word ".repeat(20);
    let body = read(&format!("Round half up\nBody: {long}\n\n- one\n- two\n\n{}", long.repeat(20))).unwrap()[1].clone();
    assert_eq!(body, format!("{}\n{}\n\n- one\n- two", ["word"; 14].join(" "), ["word"; 6].join(" ")));
    for answer in ["", "Done.", "diff --git a/a b/a", "--- a/a\n+++ b/a", "I cannot see a diff.", "{\"a\": 1}"] {
        assert_eq!(read(answer), None, "{answer}");
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_request_gives_one_short_conventional_line(request in "(?s)(fix: |add )?(.{0,9}[ \n\x1b]|and |\\. ){0,30}") {
        let subject = subject(&request, &["odd\nname"]);
        prop_assert!(matches!(SubjectParts::of(&subject).prefix, Some(Prefix::Conventional(_))), "{subject}");
        prop_assert!(subject.chars().count() <= 72 && !subject.contains(char::is_control));
        if let Some(message) = ModelMessage::read(&request, "") {
            prop_assert!(!message.subject.contains(char::is_control) && !message.body.contains('\x1b'));
        }
    }
}
