use insta::assert_snapshot;

use super::*;
use crate::draft::{
    Change, Commit, CommitFlag, CommitLine, CommitList, Decision, Draft, History, HistoryChange, HistoryEntry, Note,
    NoteKind, Obstacle, Progress, RefChange, RefChangeKind, ReplacedCommit,
};
use crate::repo::git::state::{Head, Operation};
use crate::testing::server::shell;
use crate::testing::{file, path};

fn id(digit: char) -> String {
    digit.to_string().repeat(40)
}

fn change(name: &str, old: &str, new: &str) -> Change {
    Change::between((path(name), file(old)), (path(name), file(new))).unwrap()
}

fn commit(digit: char, message: &str, changes: Vec<Change>) -> Commit {
    Commit {
        id: id(digit),
        parents: vec![id('0')],
        author: "Ada <ada@example.invalid>".to_owned(),
        authored: 0,
        message: message.to_owned(),
        replaces: Vec::new(),
        changes: changes.into_iter().map(Arc::new).collect(),
        flags: Vec::new(),
        is_published: false,
    }
}

fn listed(count: usize, lines: &[(char, &str)]) -> CommitList {
    let line = |(digit, subject): &(char, &str)| CommitLine { id: id(*digit), subject: (*subject).to_owned() };
    CommitList { listed: lines.iter().map(line).collect(), count }
}

fn moved(name: &str, kind: RefChangeKind, before: CommitList, after: CommitList) -> HistoryChange {
    let new = (kind != RefChangeKind::Deleted).then(|| id('1'));
    let name = name.to_owned();
    let commit = new.clone();
    HistoryChange::Ref(RefChange {
        name,
        renamed_from: None,
        old: Some(id('a')),
        new,
        commit,
        kind,
        before,
        after,
        tree: None,
        annotation: None,
        existing: 0,
        has_secret: false,
    })
}

fn of_commit(commit: Commit) -> HistoryChange {
    HistoryChange::Commit(Arc::new(commit))
}

fn history(changes: Vec<HistoryChange>) -> History {
    let entry = |change| HistoryEntry { change, decision: Decision::Pending, comment: None };
    History { entries: changes.into_iter().map(entry).collect(), ..History::default() }
}

/// In Diff, on a draft that the session does not have. So keys may move, but not decide.
fn looking_at(files: Vec<Change>, history: History, size: (u16, u16)) -> Desk {
    let mut draft = Draft::default();
    for change in files {
        draft.insert(change);
    }
    draft.set_history(Arc::default(), history);
    let mut desk = Desk::new(Live::start(Scratch::with(&[]), "", Vec::new()));
    desk.app.session_mut().state_mut().draft = draft;
    desk.size = size;
    desk.press("Esc 2");
    desk
}

#[test]
fn commits_stand_above_the_hunks_with_their_messages_flags_and_diffs() {
    let fix = || change("cart.py", "def total():\n    return round(x)\n", "def total():\n    return half_up(x)\n");
    let mut leak = change("keys.py", "KEY = None\n", "KEY = 'hunter2'\n");
    leak.notes.push(Note { place: Some(0..1), kind: NoteKind::Secret });
    let on = |branch: &str| Head { branch: Some(format!("refs/heads/{branch}")), commit: Some(id('0')) };
    let mut history = history(vec![
        moved("refs/heads/fix", RefChangeKind::Created, listed(0, &[]), listed(2, &[('2', ""), ('1', "")])),
        of_commit(commit('1', "Round half up\n\nBankers' rounding lost a cent.\n", vec![fix()])),
        of_commit(Commit { flags: vec![CommitFlag::SkippedHooks], ..commit('2', "Set the key\n", vec![leak]) }),
        HistoryChange::Switch { from: on("main"), to: on("fix") },
    ]);
    history.committed_files.insert(path("cart.py"), fix().revision());
    let mut desk = looking_at(vec![fix(), change("notes", "a\n", "b\n")], history, (80, 38));
    let whole = desk.screen();
    desk.size = (80, 14);
    let scrolled = desk.press("j j j j").screen();
    assert_snapshot!([whole, scrolled, desk.press("g Enter").screen(), desk.press("f").screen()].concat());
}

#[test]
fn a_rewrite_shows_before_and_after_and_only_what_differs() {
    let old = |digit: char, message: &str| ReplacedCommit { id: id(digit), message: message.to_owned() };
    let known = change("base.txt", "1\n", "2\n");
    let before = listed(12, &[('a', "wip"), ('b', "typo")]);
    let mut history = history(vec![
        HistoryChange::Resolution {
            operation: Operation::Merge,
            progress: Progress::Concluded,
            resolved: vec![path("a")],
        },
        moved("refs/heads/main", RefChangeKind::Rewritten, before, listed(2, &[('2', "Squashed"), ('1', "Reworded")])),
        of_commit(Commit { replaces: vec![old('c', "Old words\n")], ..commit('1', "Reworded\n", Vec::new()) }),
        of_commit(Commit {
            replaces: vec![old('b', "typo\n"), old('a', "wip\n")],
            ..commit('2', "Squashed\n", vec![change("a", "x\n", "y\n")])
        }),
        of_commit(Commit { parents: vec![id('2'), id('d')], ..commit('3', "Merge side\n", Vec::new()) }),
        moved("refs/tags/v1", RefChangeKind::Deleted, listed(0, &[]), listed(0, &[])),
        HistoryChange::KnownFiles([(path("base.txt"), known.revision())].into()),
    ]);
    history.obstacles =
        vec![Obstacle::Stash(1), Obstacle::Stale { name: "refs/heads/main".into(), commit: Some(id('e')) }];
    let mut desk = looking_at(vec![known], history, (80, 48));
    assert_snapshot!(desk.screen());
    assert!(!desk.screen().contains("+ 2\n") && desk.press("G Enter").screen().contains("┊ base.txt"));
}

#[test]
fn a_new_base_and_a_long_message_are_folded_and_an_empty_message_is_named() {
    let after = listed(4, &[('2', ""), ('1', "Long"), ('c', "Theirs"), ('d', "Theirs")]);
    let mut rebase = moved("refs/heads/topic", RefChangeKind::Rewritten, listed(2, &[('a', ""), ('b', "Long")]), after);
    if let HistoryChange::Ref(change) = &mut rebase {
        change.existing = 2;
    }
    let long = commit('1', &format!("Long\n\n{}", "body\n".repeat(5_040)), Vec::new());
    let history = history(vec![rebase, of_commit(long), of_commit(commit('2', "", Vec::new()))]);
    let mut desk = looking_at(Vec::new(), history, (80, 70));
    desk.app.session_mut().state_mut().branch = Some(crate::repo::git::Branch::Rebasing);
    let screen = desk.screen();
    let expected = ["2 commits in place of 2", "on 2 commits that you have", "5000 more lines", "(rebasing)"];
    assert!(expected.iter().all(|words| screen.contains(words)) && !screen.contains("Theirs"), "{screen}");
    assert_eq!(screen.matches("(no message)").count(), 3, "{screen}");
}

#[test]
fn a_history_is_drawn_as_text_and_no_key_or_size_breaks_it() {
    let bad = "\u{1b}[2J\u{202e}";
    let known = change("known", "1\n", "2\n");
    let mut history = history(vec![
        moved(&format!("refs/heads/{bad}"), RefChangeKind::Rewritten, listed(1, &[('a', bad)]), listed(0, &[])),
        of_commit(Commit {
            author: bad.into(),
            ..commit('1', &format!("{bad}\n\n{bad}"), vec![change(bad, "a\n", "b\n")])
        }),
        of_commit(commit('2', "", Vec::new())),
        HistoryChange::KnownFiles([(path("known"), known.revision())].into()),
    ]);
    history.obstacles = vec![Obstacle::Unreadable(bad.to_owned())];
    let mut desk = looking_at(vec![known, change("own", "1\n", "2\n")], history, (80, 40));
    let screen = desk.screen();
    assert!(screen.matches("␛[2J‹U+202E›").count() >= 6 && !screen.contains(['\u{1b}', '\u{202e}']), "{screen}");

    let keys = [
        "Esc", "j", "k", "h", "H", "y", "n", "Y", "u", "v", "s", "f", "c", "e", "p", "Enter", "PgDn", "PgUp", "g", "G",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..400 {
        desk.size = (random.u16(25..110), random.u16(6..30));
        desk.effects_of(random.choice(keys).unwrap());
        assert_eq!(desk.draw().area.width, desk.size.0);
    }
}

#[test]
fn a_search_looks_into_messages_and_into_folded_entries() {
    let known = change("known", "1\n", "needle\n");
    let history = history(vec![
        of_commit(commit('1', "One\n\na needle in the body\n", vec![change("a", "a\n", "b\n")])),
        HistoryChange::KnownFiles([(path("known"), known.revision())].into()),
    ]);
    let mut desk = looking_at(vec![known], history, (80, 24));
    assert!(!desk.press("Enter").screen().contains("needle"));
    assert!(desk.press("/").paste("needle").press("Enter").screen().contains("▌  a needle in the body"));
    let screen = desk.press("n").screen();
    assert!(screen.lines().any(|row| row.contains('▌') && row.contains("+ needle")), "{screen}");
}

#[test]
#[ignore = "prints figures"]
fn a_long_history() {
    let files: Vec<Change> = (0..20_000).map(|number| change(&format!("src/{number}.rs"), "old\n", "new\n")).collect();
    let of_number = |number: usize| {
        let changes = (0..3).map(|file| change(&format!("{file}.rs"), "old\n", &format!("{number}\n"))).collect();
        of_commit(Commit { id: format!("{number:040}"), ..commit('1', &format!("Commit {number}\n"), changes) })
    };
    let mut entries: Vec<HistoryChange> = (0..1_000).map(of_number).collect();
    entries.push(HistoryChange::KnownFiles(files.iter().map(|file| (file.path.clone(), file.revision())).collect()));
    let mut desk = looking_at(files, history(entries), (120, 40));
    for key in ["j", "PgDn", "G", "Enter", "k", "g", "y", "A"] {
        let began = Instant::now();
        desk.effects_of(key);
        desk.draw();
        println!("{key} and two frames: {:.1?}", began.elapsed());
    }
    let draft = &desk.app.scene().state.draft;
    let decided = draft.history_decision(Vec::from_iter(draft.history().drawn_entry(0)), Decision::Accepted);
    let began = Instant::now();
    let event = Event::HistoryDecided { decided };
    desk.app.update(Update::Event(Arc::new(Record { seq: 9, at: Timestamp::UNIX_EPOCH, agent: "main".into(), event })));
    assert!(desk.screen().contains("✓ 1 "));
    println!("a decision and its frame: {:.1?}", began.elapsed());
}

fn two_commits() -> Desk {
    let line = "git switch -qc fix; echo 1 >>a; git commit -qam One; echo 2 >>b; git commit -qam Two";
    Desk::reviewing(&[("a", "a\n"), ("b", "b\n")], &[shell(line)])
}

#[test]
fn the_files_are_accepted_with_the_last_commit_and_taken_back_with_it() {
    let mut desk = two_commits();
    desk.shows("○ 6").press("y y").shows("✓ 2  ✗ 0  ○ 4").press("y").shows("✓ 5  ✗ 0  ○ 1");
    desk.press("u").shows("✓ 2  ✗ 0  ○ 4");
    desk.press("g n").shows("✓ 0  ✗ 5  ○ 1").press("u").shows("✓ 0  ✗ 0  ○ 6").press("Y").shows("✓ 5  ✗ 0  ○ 1");
}

#[test]
fn a_commit_takes_a_new_message_and_comments_on_itself_and_its_lines() {
    let mut desk = two_commits();
    desk.size = (80, 30);
    desk.press("j c").paste("say why").press("Enter").shows("↳ say why");
    desk.press("j c").paste("not 1").press("Enter").shows("↳ not 1");
    desk.press("e").shows("Message of commit").paste(" more\n\nA body.").press("Enter").shows("  A body.");
    let screen = desk.shows("↳ say why").screen();
    assert!(screen.contains("One more") && screen.contains("↳ not 1"), "{screen}");
    desk.press("S").live.turn_end();
    let heard = desk.live.server.last_messages().concat();
    for words in ["One more\n\nA body.", "The user says: say why", "a:2 in commit", "+1\nThe user says: not 1"] {
        assert!(heard.contains(words), "{words}: {heard}");
    }
    assert!(!desk.screen().contains('↳'));
}
