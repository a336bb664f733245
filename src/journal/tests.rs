use std::fs;
use std::path::PathBuf;

use hmac::{Hmac, KeyInit, Mac};

use super::*;
use crate::draft::{Decision, Draft, Proposal};
use crate::protocol::{Block, CallResult, Event, Level, Transient};
use crate::repo::Hash;
use crate::testing::{Scratch, file, path};

fn open(scratch: &Scratch, session: SessionFile) -> (Recorder, PathBuf) {
    let path = session.path.clone();
    (Recorder::open(&scratch.project, scratch.project.data.clone(), session, Box::new(drop)), path)
}

pub(super) fn start(scratch: &Scratch) -> (Recorder, PathBuf) {
    let (recorder, path) = open(scratch, SessionFile::new(&scratch.project));
    recorder.emit(Event::Queued { block: Block::Text { text: "hello".into() } });
    (recorder, path)
}

pub(super) fn notices(state: &State) -> Vec<String> {
    state
        .entries
        .iter()
        .filter_map(|entry| if let Item::Notice(_, text) = &entry.item { Some(text.clone()) } else { None })
        .collect()
}

#[test]
fn lines_are_chained_and_signed_and_deltas_are_not_among_them() {
    let scratch = Scratch::with(&[]);
    let (recorder, journal) = start(&scratch);
    recorder.emit(Transient::Text("streamed".into()));
    recorder.emit(Event::TurnStarted);
    let key = fs::read(scratch.project.data.join("signing.key")).unwrap();
    let text = fs::read_to_string(journal).unwrap();
    let mut prev = Hash::default();
    for (line, seq) in text.lines().zip(1..) {
        let json: serde_json::Value = serde_json::from_str(line).unwrap();
        assert_eq!(json.as_object().unwrap().keys().collect::<Vec<_>>(), ["v", "seq", "ts", "prev", "event", "sig"]);
        assert_eq!(
            (&json["seq"], &json["prev"], &json["event"]["agent"]),
            (&seq.into(), &prev.to_string().into(), &"main".into())
        );
        let signed = format!("{}}}", line.rsplit_once(",\"sig\"").unwrap().0);
        let signature =
            Hmac::<sha2::Sha256>::new_from_slice(&key).unwrap().chain_update(signed).finalize().into_bytes();
        assert_eq!(json["sig"], hex::encode(signature));
        prev = Hash::of(line);
    }
    assert_eq!(text.lines().count(), 3);
}

#[test]
fn a_session_without_work_leaves_no_file() {
    let scratch = Scratch::with(&[]);
    open(&scratch, SessionFile::new(&scratch.project)).0.notice(Level::Info, "only looking");
    assert_eq!(newest_session(&scratch.project), None);
}

#[test]
fn reading_gives_the_live_state_with_the_drafts_exact_bytes() {
    let scratch = Scratch::with(&[]);
    let (recorder, journal) = start(&scratch);
    let mut draft = Draft::default();
    draft.propose(&scratch.project, vec![Proposal::new(path("a"), None, file(b"\xff\r\nb"))]).unwrap();
    let change = draft.get(&path("a")).unwrap();
    recorder.emit(Event::DraftChanged { delta: draft.delta_from(&Draft::default()) });
    recorder.emit(Event::Decided {
        path: path("a"),
        revision: change.revision(),
        lines: change.pick([0], |_| true),
        decision: Decision::Accepted,
    });
    let call = recorder.emit(Event::CallStarted { tool: "shell".into(), summary: "ls".into() });
    recorder.emit(Event::CallFinished {
        call,
        id: Some("1".into()),
        result: CallResult { text: "a".into(), ..Default::default() },
    });
    let (state, problems) = read_state(&journal, &scratch.project).unwrap();
    assert_eq!(problems, [""; 0]);
    assert_eq!(serde_json::to_string(&state).unwrap(), recorder.read(serde_json::to_string).unwrap());
    assert_eq!(state.draft.writes()[0].new.as_ref().unwrap().bytes(), b"\xff\r\nb");
}

#[test]
fn one_session_has_one_writer() {
    let scratch = Scratch::with(&[]);
    let _writer = start(&scratch);
    assert!(
        SessionFile::reopen(&scratch.project, &scratch.project.data, None)
            .unwrap_err()
            .to_string()
            .contains("open in another Galley")
    );
}

#[test]
fn damaged_torn_and_unknown_lines_cost_only_themselves() {
    let scratch = Scratch::with(&[]);
    let (recorder, journal) = start(&scratch);
    ["one", "two", "three", "four"].into_iter().for_each(|text| recorder.notice(Level::Info, text));
    let mut lines: Vec<String> = fs::read_to_string(&journal).unwrap().lines().map(str::to_owned).collect();
    lines[2].truncate(30);
    lines[3] = lines[3].replace("\"notice\"", "\"from_the_future\"");
    lines[5].truncate(30);
    let copy = journal.with_file_name("copy.jsonl");
    fs::write(&copy, lines.join("\r\n")).unwrap();
    let (resumed, _) =
        open(&scratch, SessionFile::reopen(&scratch.project, &scratch.project.data, Some("copy")).unwrap());
    let shown = resumed.read(notices);
    assert!(
        shown[0].ends_with("from_the_future")
            && shown[1] == "three"
            && shown[2].starts_with("1 of the journal's lines cannot be read, first line 3")
            && shown[3].starts_with("The journal ended in part of a line"),
        "{shown:?}"
    );
    assert_eq!(notices(&read_state(&copy, &scratch.project).unwrap().0), shown, "and the journal goes on");
}

#[test]
fn a_long_journal_opens_from_its_summary_and_pages_back_from_disk() {
    let scratch = Scratch::with(&[]);
    let (recorder, journal) = start(&scratch);
    (0..2_500).for_each(|number| recorder.notice(Level::Info, number.to_string()));
    let older = entries_before(&journal, &scratch.project, recorder.read(|state| state.entries[0].seq)).unwrap();
    assert_eq!((older.len(), recorder.read(|state| state.entries.len())), (500, 2_000));

    read_state(&journal, &scratch.project).unwrap();
    let mut bytes = fs::read(&journal).unwrap();
    bytes[..20].fill(b'x');
    fs::write(&journal, bytes).unwrap();
    let (state, problems) = read_state(&journal, &scratch.project).unwrap();
    assert_eq!((notices(&state), problems.len()), (recorder.read(notices), 0), "the top was not read");
}

#[test]
fn events_that_the_disk_refused_are_written_once_it_takes_them() {
    let scratch = Scratch::with(&[]);
    fs::create_dir_all(&scratch.project.data).unwrap();
    let obstacle = scratch.project.data.join("sessions");
    fs::write(&obstacle, "").unwrap();
    let (recorder, journal) = start(&scratch);
    assert!(recorder.read(notices)[0].contains("not being saved"));
    fs::remove_file(obstacle).unwrap();
    recorder.emit(Event::TurnStarted);
    assert_eq!(read_state(&journal, &scratch.project).unwrap().0.queued_messages().collect::<Vec<_>>(), ["hello"]);
}

#[test]
fn the_projects_journal_stays_out_of_git_status() {
    for files in [&[][..], &[(".galley/.gitignore", "mine\n")]] {
        let scratch = Scratch::with(files).committed();
        (0..2)
            .for_each(|_| _ = record_in_project(&scratch.project, &scratch.project.data, Event::TurnStarted).unwrap());
        assert!(scratch.read(".galley/journal.jsonl").contains("\"seq\":2"));
        assert_eq!(scratch.git(&["status", "--porcelain"]), "");
    }
}
