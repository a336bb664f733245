//! Verifying a journal, and moving along one that changes.

use std::fs;
use std::path::{Path, PathBuf};

use super::tests::{notices, start};
use super::*;
use crate::protocol::Level;
use crate::testing::Scratch;

/// Two lines that start a session, and then a notice for each number.
fn counting(scratch: &Scratch, count: usize) -> (Recorder, PathBuf) {
    let (recorder, journal) = start(scratch);
    for number in 1..=count {
        recorder.notice(Level::Info, format!("n{number}"));
    }
    (recorder, journal)
}

#[test]
fn verify_names_an_edited_removed_inserted_or_moved_line_with_and_without_the_key() {
    let scratch = Scratch::with(&[]);
    let (_recorder, journal) = counting(&scratch, 6);
    let lines: Vec<String> = fs::read_to_string(&journal).unwrap().lines().map(str::to_owned).collect();
    let own = SigningKey::load(&scratch.project.data).unwrap();
    let other = SigningKey::new(b"other").unwrap();
    let bad_line = |change: &dyn Fn(&mut Vec<String>), key: &SigningKey, signatures| {
        let mut lines = lines.clone();
        change(&mut lines);
        fs::write(scratch.at("copy"), lines.join("\n") + "\n").unwrap();
        verify(&scratch.at("copy"), std::slice::from_ref(key), signatures, |_, _| None)
            .unwrap()
            .fault
            .map(|fault| fault.line)
    };
    for key in [&own, &other] {
        assert_eq!(bad_line(&|_| {}, key, Signatures::Optional), None);
        assert_eq!(bad_line(&|lines| lines[3] = lines[3].replace("n2", "n9"), key, Signatures::Optional), Some(4));
        assert_eq!(bad_line(&|lines| drop(lines.remove(3)), key, Signatures::Optional), Some(4));
        assert_eq!(bad_line(&|lines| drop(lines.remove(0)), key, Signatures::Optional), Some(1));
        assert_eq!(bad_line(&|lines| lines.insert(5, lines[2].clone()), key, Signatures::Optional), Some(6));
        assert_eq!(bad_line(&|lines| lines.insert(5, "{}".into()), key, Signatures::Optional), Some(6));
        assert_eq!(bad_line(&|lines| lines.swap(4, 5), key, Signatures::Optional), Some(5));
        let as_saved = |lines: &mut Vec<String>| {
            for line in lines.iter_mut() {
                *line += "\r\n";
            }
            lines[0].insert(0, '\u{feff}');
        };
        assert_eq!(bad_line(&as_saved, key, Signatures::Optional), None);
    }
    let last = |lines: &mut Vec<String>| lines[7] = lines[7].replace("n6", "n9");
    assert_eq!(
        (bad_line(&last, &own, Signatures::Optional), bad_line(&last, &other, Signatures::Optional)),
        (Some(8), None)
    );
    assert_eq!(bad_line(&|_| {}, &other, Signatures::Required), Some(1));
}

fn timeline(scratch: &Scratch, journal: &Path) -> Timeline {
    Timeline::new(journal.to_owned(), scratch.project.clone(), |_, _| None)
}

/// The last notice at the timeline's place, once it has caught up.
fn last_notice(timeline: &mut Timeline) -> String {
    timeline.refresh().unwrap();
    let view = timeline.view().unwrap();
    let last = notices(&view.state).pop().unwrap_or_default();
    assert!(last.is_empty() || view.rows[view.selected].label == last);
    last
}

#[test]
fn moving_shows_the_state_of_that_event_and_following_takes_up_new_ones() {
    let scratch = Scratch::with(&[]);
    let (recorder, journal) = counting(&scratch, 2_600);
    Reader::at_end(&journal, &scratch.project).unwrap();
    let mut timeline = timeline(&scratch, &journal);
    assert_eq!(last_notice(&mut timeline), "n2600");
    let moves = [
        (Move::By(-1), "n2599"),
        (Move::By(-1_500), "n1099"),
        (Move::By(-1), "n1098"),
        (Move::By(2), "n1100"),
        (Move::ToStart, ""),
    ];
    for (step, expected) in moves.into_iter().chain([(Move::By(-1), ""), (Move::By(2), "n1")]) {
        timeline.go(step).unwrap();
        assert_eq!(last_notice(&mut timeline), expected);
    }
    recorder.notice(Level::Info, "new");
    assert_eq!(last_notice(&mut timeline), "n1", "a paused view stays");
    timeline.go(Move::ToggleFollow).unwrap();
    assert_eq!(last_notice(&mut timeline), "new");
    recorder.notice(Level::Info, "newer");
    assert_eq!(last_notice(&mut timeline), "newer");
}

#[test]
fn a_journal_may_be_missing_half_written_rewritten_or_replaced() {
    let scratch = Scratch::with(&[]);
    let [four, two] = [4, 2].map(|count| fs::read(counting(&scratch, count).1).unwrap());
    let journal = scratch.at("j");
    let mut timeline = timeline(&scratch, &scratch.at("j"));
    assert!(!timeline.refresh().unwrap() && timeline.view().unwrap().problems[0].starts_with("Waiting for"));
    fs::write(&journal, &four[..four.len() - 30]).unwrap();
    assert_eq!((last_notice(&mut timeline), timeline.view().unwrap().problems.len()), ("n3".into(), 0));
    assert_eq!(timeline.last_event().unwrap().unwrap()["text"], "n3");
    fs::write(&journal, &four).unwrap();
    assert_eq!(last_notice(&mut timeline), "n4");
    fs::write(&journal, &two).unwrap();
    assert_eq!(last_notice(&mut timeline), "n2");
    fs::write(scratch.at("next"), &four).unwrap();
    fs::rename(scratch.at("next"), &journal).unwrap();
    assert_eq!(last_notice(&mut timeline), "n4");
}

#[test]
fn a_shared_copy_is_continued_only_while_it_is_as_written_here() {
    let scratch = Scratch::with(&[]);
    let project = &scratch.project;
    let journal = scratch.at("out/run.jsonl");
    let open = || {
        SessionFile::at(project, &project.data, &journal)
            .map(|session| Recorder::open(project, project.data.clone(), session, Box::new(drop)))
    };
    open().unwrap().notice(Level::Info, "one");
    assert_eq!(open().unwrap().read(notices), ["one"]);
    // As after a crash between the two writes.
    let lines = fs::read_to_string(&journal).unwrap();
    fs::write(&journal, lines.split_inclusive('\n').next().unwrap()).unwrap();
    open().unwrap();
    assert_eq!(notices(&read_state(&journal, project).unwrap().0), ["one"]);
    assert!(verify(&journal, &[], Signatures::Optional, |_, _| None).unwrap().fault.is_none());

    // A session whose only journal is that file.
    let (_, own) = newest_session(project).unwrap();
    fs::remove_file(own.with_extension("shared")).and_then(|()| fs::remove_file(&own)).unwrap();
    std::os::unix::fs::symlink(&journal, &own).unwrap();
    assert_eq!(open().unwrap().read(notices), ["one"]);

    fs::write(&journal, fs::read_to_string(&journal).unwrap().replace("\"one\"", "\"two\"")).unwrap();
    assert!(open().err().unwrap().to_string().contains("not a journal that was made here"));
    let session = SessionFile::reopen(project, &project.data, None).unwrap();
    assert!(session.shared_copy().is_none());
    assert_eq!(Recorder::open(project, project.data.clone(), session, Box::new(drop)).read(notices), ["one"]);
}
