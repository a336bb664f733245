use std::fs;
use std::path::PathBuf;

use hmac::{Hmac, KeyInit, Mac};

use super::*;
use crate::draft::{Decision, Draft, Proposal, Remark};
use crate::protocol::{Block, CallResult, ContextFile, Event, Level, Message, Role, Transient};
use crate::repo::Hash;
use crate::testing::{Scratch, file, path};

fn open(scratch: &Scratch, session: SessionFile) -> (Recorder, PathBuf) {
    let path = session.path().to_owned();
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
    for text in ["one", "two", "three", "four"] {
        recorder.notice(Level::Info, text);
    }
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
fn a_long_journal_opens_from_its_cached_fold_and_pages_back_from_disk() {
    let scratch = Scratch::with(&[]);
    let (recorder, journal) = start(&scratch);
    for number in 0..2_500 {
        recorder.notice(Level::Info, number.to_string());
    }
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
        for _ in 0..2 {
            record_in_project(&scratch.project, &scratch.project.data, Event::TurnStarted).unwrap();
        }
        assert!(scratch.read(".galley/journal.jsonl").contains("\"seq\":2"));
        assert_eq!(scratch.git(&["status", "--porcelain"]), "");
    }
}

#[test]
fn a_message_is_recorded_while_another_event_waits_to_store_its_blobs() {
    let scratch = Scratch::with(&[]);
    let (recorder, journal) = start(&scratch);
    let mut draft = Draft::default();
    draft.propose(&scratch.project, vec![Proposal::new(path("a"), None, file(b"new"))]).unwrap();
    // A clean-up holds the store like this.
    let store = scratch.project.store().path(Hash::default()).parent().unwrap().to_owned();
    fs::create_dir_all(&store).unwrap();
    let clean_up = fs::File::open(&store).unwrap();
    clean_up.lock().unwrap();

    let (recorded, messages) = std::sync::mpsc::channel();
    let count = std::thread::scope(|scope| {
        scope.spawn(|| recorder.emit(Event::DraftChanged { delta: draft.delta_from(&Draft::default()) }));
        scope.spawn(|| {
            for number in 0..200 {
                recorded.send(recorder.emit(Event::InputSaved { text: number.to_string() })).unwrap();
            }
        });
        let count = (0..200).take_while(|_| messages.recv_timeout(std::time::Duration::from_secs(20)).is_ok()).count();
        clean_up.unlock().unwrap();
        count
    });
    assert_eq!(count, 200);
    let (state, problems) = read_state(&journal, &scratch.project).unwrap();
    assert_eq!((state.draft.changes().len(), problems.len()), (1, 0));
}

#[test]
fn a_review_is_told_from_a_request_whatever_their_words() {
    let scratch = Scratch::with(&[]);
    let (recorder, _) = start(&scratch);
    let remark = serde_json::json!({"kind": "rejected", "path": "a", "place": "a:1", "quote": "+x\n"});
    let remark: Remark = serde_json::from_value(remark).unwrap();
    let request = format!("Why did I say this? {remark}");
    recorder.emit(Event::Reviewed { remarks: vec![remark], lifted: Vec::new(), message: Some(Hash::of("a review")) });
    for text in ["a review", &request] {
        recorder.emit(Event::Message { message: Message::plain(Role::User, text).into() });
    }
    assert_eq!(recorder.read(|state| state.pinned.requests.clone()), [request.into()]);
}

#[test]
fn renamed_types_keep_their_names_in_the_journal() {
    let file = serde_json::json!({"source": "AGENTS.md", "content": null, "text": "t"});
    let pinned =
        serde_json::json!({"requests": ["r"], "remarks": [], "briefings": [file], "summary": "s", "recap": "c"});
    let events = serde_json::json!([
        {"type": "briefed", "briefing": file},
        {"type": "rewound", "to": null, "conversation": {"messages": [], "plan": [], "kept": pinned}},
        {"type": "compacted", "compaction": {
            "method": "pruned", "briefings": [file], "summary": "s", "recap": "c", "messages": [], "usage": null,
        }},
        {"type": "asked", "question": {
            "title": "", "subject": "", "reason": "", "allow": "", "deny": "", "lasting": true, "remembers": true,
        }},
        {"type": "queued", "block": {"type": "note", "text": "n"}},
        {"type": "turn_ended", "outcome": {"kind": "failed", "error": "e"}},
    ]);
    let read: Vec<Event> = serde_json::from_value(events.clone()).unwrap();
    assert_eq!(serde_json::json!(read), events);
}

#[test]
fn a_private_files_note_is_withheld_by_its_source_or_if_stored_without_one_by_its_first_line() {
    let scratch = Scratch::with(&[(".gitignore", "*.yml\n")]).committed();
    scratch.write("local.yml", "");
    let scrubber = EventScrubber::new(Scrubber::without_settings(&scratch.project));
    let is_shown = |event: Event| serde_json::to_string(&scrubber.event(&event)).unwrap().contains("host: one");
    let queued = |block| Event::Queued { block };
    let stored = |text: &str| serde_json::from_value(serde_json::json!({"type": "note", "text": text})).unwrap();
    // This file is gone, and its name has a space.
    assert!(!is_shown(queued(Block::file_note("my own.yml", "host: one"))));
    assert!(is_shown(queued(Block::file_note("README.md", "Compare local.yml:\nhost: one"))));
    assert!(!is_shown(queued(stored("The user attached local.yml:\nhost: one"))));
    assert!(is_shown(queued(stored("The user attached .gitignore:\nhost: one"))));
    let file = ContextFile { path: "local.yml".into(), hash: Some(Default::default()), text: "host: one".into() };
    assert!(!is_shown(Event::ContextFileSent { file }));
}
