//! A session's events as they may be passed on: in a `--journal` file, as JSON, in an export or in a snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::describe::{describe, first_line};
use super::format::record_json;
use super::scrub::{Scrubber, WITHHELD};
use super::scrub_history::{passed_on, shown_draft};
use super::state::{Entry, Item, State};
use super::timeline::TimelineView;
use crate::draft::{Draft, DraftDelta, GitChanges, History};
use crate::protocol::{Block, ContextFile, Event, Level, Message, NoteSource, Record, SessionKind};
use crate::repo::{Blob, Hash};

/// The tools whose arguments and results are a file's text.
const FILE_TOOLS: [&str; 3] = ["read_file", "edit", "write_file"];

#[derive(Clone)]
pub struct EventScrubber {
    scrubber: Scrubber,
    /// The calls on private files whose results are to be left out.
    private_calls: BTreeSet<u64>,
    /// The task's history so far. Its two parts change apart, and are passed on or left out together.
    git: Arc<GitChanges>,
    history: Arc<History>,
}

impl EventScrubber {
    pub fn new(mut scrubber: Scrubber) -> Self {
        scrubber.learn_loose_files();
        Self { scrubber, private_calls: BTreeSet::new(), git: Arc::default(), history: Arc::default() }
    }

    /// Takes note of the draft from before the events that are to be scrubbed.
    pub(super) fn learn_draft(&mut self, draft: &Draft) {
        self.git = draft.git_changes().clone();
        self.history = draft.history().clone();
    }

    pub(super) fn set_scrubber(&mut self, scrubber: Scrubber) {
        self.scrubber.replace(scrubber);
    }

    /// Takes note of an entry from before the events that are to be scrubbed.
    pub fn learn(&mut self, entry: &Entry) {
        match &entry.item {
            Item::User(text) => self.scrubber.learn(text),
            Item::Call(call) => {
                self.note_call(entry.seq, &call.tool, &call.summary);
                self.scrubber.learn_matches_in(call.result.as_ref().map_or("", |result| &result.text));
            }
            Item::Assistant { .. } | Item::Notice(..) => {}
        }
    }

    fn note_call(&mut self, seq: u64, tool: &str, subject: &str) {
        self.scrubber.learn_files_named_in(subject);
        if (FILE_TOOLS.contains(&tool) && self.scrubber.is_private(subject))
            || self.scrubber.names_private_file(subject)
        {
            self.private_calls.insert(seq);
        }
    }

    /// Records must come in their order.
    pub fn record(&mut self, record: &Record) -> Record {
        self.take_note(record);
        Record { event: self.event(&record.event), ..record.clone() }
    }

    /// Learns what a record tells of secrets, private files and the history.
    pub(super) fn take_note(&mut self, record: &Record) {
        match &record.event {
            Event::Queued { block: block @ Block::Note { .. } } => self.note_block(block),
            Event::Message { message } => {
                for block in &message.blocks {
                    self.note_block(block);
                }
            }
            Event::ContextFileSent { file } => self.scrubber.learn_files_named_in(&file.path),
            Event::CallFinished { result, .. } => self.scrubber.learn_matches_in(&result.text),
            Event::DraftChanged { delta } => {
                self.git = delta.git.as_ref().unwrap_or(&self.git).clone();
                self.history = delta.history.as_ref().unwrap_or(&self.history).clone();
            }
            Event::Queued { block: Block::Text { text } } => self.scrubber.learn(text),
            Event::KindSet { kind, subject } => {
                if let SessionKind::Goal { goal } = kind {
                    self.scrubber.learn(goal);
                }
                self.scrubber.learn(subject.as_deref().unwrap_or_default());
            }
            Event::CallStarted { tool, summary } => self.note_call(record.seq, tool, summary),
            Event::Reviewed { remarks, .. } => {
                let private = self.scrubber.private_among(remarks.iter().flat_map(|remark| &remark.path));
                for remark in remarks.iter().filter(|remark| remark.path.iter().any(|path| private.contains(path))) {
                    self.scrubber.learn_lines(&remark.quote);
                }
            }
            _ => {}
        }
    }

    fn note_block(&mut self, block: &Block) {
        match block {
            Block::Note { source: NoteSource::File(path), .. } => self.scrubber.learn_files_named_in(path),
            Block::Call(call) => {
                let arguments: Value = call.arguments.parse().unwrap_or_default();
                if self.scrubber.private_file_in(&arguments).is_some() {
                    self.scrubber.learn_arguments(&arguments);
                }
            }
            _ => {}
        }
    }

    pub(super) fn event(&self, event: &Event) -> Event {
        self.event_with_reason(event).0
    }

    /// Also gives a clause that says why the history is left out, if the event changes one that is.
    pub(super) fn event_with_reason(&self, event: &Event) -> (Event, Option<String>) {
        let mut scrubbed = self.event_without_history(event);
        let mut reason = None;
        if let (Event::DraftChanged { delta: whole }, Event::DraftChanged { delta }) = (event, &mut scrubbed)
            && (whole.git.is_some() || whole.history.is_some())
        {
            let git = whole.git.as_ref().unwrap_or(&self.git);
            let passed = passed_on(&self.scrubber, git, whole.history.as_ref().unwrap_or(&self.history));
            // An empty history takes the place of one that was passed on earlier.
            let DraftDelta { git, history, .. } = passed.map_err(|clause| reason = Some(clause)).unwrap_or_default();
            delta.git = Some(git.unwrap_or_default());
            delta.history = Some(history.unwrap_or_default());
            delta.history_withheld.clone_from(&reason);
        }
        (scrubbed, reason)
    }

    fn event_without_history(&self, event: &Event) -> Event {
        let mut event = event.clone();
        match &mut event {
            Event::Transient(_) | Event::Unknown { .. } | Event::Content { .. } => return event,
            // A half-typed secret matches no pattern.
            Event::InputSaved { text } => text.clear(),
            Event::DraftChanged { delta } => *delta = self.scrubber.delta(delta),
            Event::Applied { writes, .. } => *writes = self.scrubber.writes(writes),
            Event::CallFinished { call, result, .. } if self.private_calls.contains(call) => {
                result.text = WITHHELD.into();
                result.output = None;
            }
            Event::Queued { block: Block::Note { text, source, .. } } => self.withhold_note(text, source),
            Event::ContextFileSent { file } => self.withhold_context_file(file),
            Event::Message { message } => self.withhold_files(std::slice::from_mut(message)),
            Event::Compacted { compaction } => {
                self.withhold_files(&mut compaction.messages);
                for file in &mut compaction.context_files {
                    self.withhold_context_file(file);
                }
            }
            Event::Rewound { conversation: Some(conversation), .. } => {
                self.withhold_files(&mut conversation.messages);
                for file in &mut conversation.pinned.context_files {
                    self.withhold_context_file(file);
                }
            }
            _ => {}
        }
        let loaded: BTreeMap<Hash, Blob> = event.blobs().into_iter().map(|blob| (blob.hash(), blob.clone())).collect();
        let redacted =
            if is_data(&event) { self.scrubber.for_secrets_only().fields(event) } else { self.scrubber.fields(event) };
        let Some(event) = redacted else {
            return Event::notice(Level::Warning, "An event is left out, since it cannot be redacted.");
        };
        for blob in event.blobs().into_iter().filter(|blob| !blob.is_loaded()) {
            if let Some(source) = loaded.get(&blob.hash())
                && !blob.fill(source.bytes().to_vec())
            {
                tracing::warn!("a scrubbed event's blob {} cannot be loaded again", blob.hash());
            }
        }
        event
    }

    /// Leaves only the path of a call on a private file, and nothing of its result.
    fn withhold_files(&self, messages: &mut [Arc<Message>]) {
        let mut private_ids = BTreeSet::new();
        for block in messages.iter_mut().flat_map(|message| &mut Arc::make_mut(message).blocks) {
            match block {
                Block::Call(call) => {
                    let arguments: Value = call.arguments.parse().unwrap_or_default();
                    private_ids.remove(&call.id);
                    if let Some(path) = self.scrubber.private_file_in(&arguments) {
                        call.arguments = json!({"path": path}).to_string();
                        private_ids.insert(call.id.clone());
                    } else if arguments["command"].as_str().is_some_and(|line| self.scrubber.names_private_file(line)) {
                        private_ids.insert(call.id.clone());
                    }
                }
                Block::Result { id, text, .. } if private_ids.contains(id) => *text = WITHHELD.into(),
                Block::Note { text, source, .. } => self.withhold_note(text, source),
                _ => {}
            }
        }
    }

    fn withhold_note(&self, text: &mut Arc<str>, source: &NoteSource) {
        let heading = match source {
            NoteSource::File(path) => Some(path.as_str()).filter(|path| self.scrubber.is_private(path)),
            NoteSource::Galley => None,
            // Such a note has the name of its file, if any, among the words of its first line.
            NoteSource::Unrecorded => {
                text.split_once('\n').map(|(first, _)| first).filter(|first| self.scrubber.names_private_file(first))
            }
        };
        if let Some(heading) = heading {
            *text = format!("{heading}\n{WITHHELD}").into();
        }
    }

    /// Without its hash, a session that is resumed from the copy sends the file again.
    fn withhold_context_file(&self, file: &mut ContextFile) {
        if file.hash.is_some() && self.scrubber.is_private(&file.path) {
            file.text = format!("{}\n{WITHHELD}", file.path).into();
            file.hash = None;
        }
    }

    pub fn text(&self, text: &str) -> String {
        self.scrubber.text(text)
    }

    /// Entries must come in their order.
    pub fn entries(&mut self, entries: impl IntoIterator<Item = Arc<Entry>>) -> Vec<Arc<Entry>> {
        let scrub = |mut entry: Arc<Entry>| {
            self.learn(&entry);
            let is_private = self.private_calls.contains(&entry.seq);
            if let Item::Call(call) = &mut Arc::make_mut(&mut entry).item
                && let Some(result) = &mut call.result
            {
                // It names the whole output, which is not scrubbed.
                result.output = None;
                if is_private {
                    result.text = WITHHELD.into();
                }
            }
            self.scrubber.fields(entry)
        };
        entries.into_iter().filter_map(scrub).collect()
    }

    /// Scrubs every part of a view that the screen can draw.
    pub fn view(&mut self, view: TimelineView) -> TimelineView {
        let TimelineView { state, mut rows, selected, detail, following, problems } = view;
        let entries = self.entries(state.entries).into();
        let scrubber = &self.scrubber;
        let state = State {
            entries,
            title: scrubber.text(&state.title),
            input: String::new(),
            queue: scrubber.fields(state.queue).unwrap_or_default(),
            plan: scrubber.fields(state.plan).unwrap_or_default(),
            questions: scrubber.fields(state.questions).unwrap_or_default(),
            tests: scrubber.fields(state.tests).unwrap_or_default(),
            draft: shown_draft(scrubber, &state.draft),
            ..state
        };
        let mut detail = scrubber.text(&detail);
        for (index, row) in rows.iter_mut().enumerate() {
            let Some(record) = row.record.take() else { continue };
            let scrubbed = Record { event: self.event(&record.event), ..record.clone() };
            let words = describe(&scrubbed.event);
            if index == selected
                && let Some(json) = record_json(&scrubbed)
                && Some(&json) != record_json(&record).as_ref()
            {
                detail = format!("{words}\n\n{json:#}");
            }
            row.label = first_line(&words).unwrap_or_default();
        }
        TimelineView { state, rows, selected, detail, following, problems }
    }
}

/// Whether the event's strings are paths and names that a reader of the journal acts on, and no free text.
fn is_data(event: &Event) -> bool {
    matches!(
        event,
        Event::SessionStarted { .. }
            | Event::BranchSeen { .. }
            | Event::DraftChanged { .. }
            | Event::Decided { .. }
            | Event::HistoryDecided { .. }
            | Event::NotProposed { .. }
            | Event::Dropped { .. }
            | Event::Applied { .. }
            | Event::Committed { .. }
            | Event::ModelChosen { .. }
    )
}
