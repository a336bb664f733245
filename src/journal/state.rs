//! What a session's events add up to. The session, the screen and `resume` all get it by this one fold.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::checkpoints::{self, Checkpoint};
use super::describe::{describe_apply_or_commit, first_line};
use super::pinned;
use super::tokens::{Meter, message_tokens};
use crate::config::Approval;
use crate::draft::{Draft, Dropped, DroppedKind, HunkId, Write};
use crate::protocol::{
    Block, CallResult, Compaction, Conversation, Decider, Event, Guards, Level, MAIN_AGENT, Message, ModelInfo,
    Outcome, PackState, PinnedContext, Question, Record, Role, Seat, SessionKind, Stats, Step, TestResult, Transient,
    Usage,
};
use crate::repo::git::Branch;
use crate::repo::{Hash, RelPath};

/// Older entries stay in the journal, and are read from there when someone scrolls back.
const MAX_ENTRIES: usize = 2_000;
const MAX_DROPPED: usize = 1_000;
const LIVE_OUTPUT_BYTES: usize = 32 << 10;

/// Plain data that anyone may read. Only `apply` changes it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    pub seq: u64,
    pub session: String,
    /// The first request, unless the user has named the session.
    pub title: String,
    #[serde(default)]
    pub kind: SessionKind,
    /// What to call the draft in a commit, where a patch, a goal or a recipe has named it.
    #[serde(default)]
    pub subject: Option<String>,
    /// The last mode that the user chose with `/approval`.
    #[serde(default)]
    pub chosen_approval: Option<Approval>,
    pub seat: Option<Seat>,
    pub checkpoints: VecDeque<Arc<Checkpoint>>,
    pub model: Option<ModelInfo>,
    /// How to get a model, while none is found.
    pub model_advice: Option<String>,
    pub guards: Option<Guards>,
    pub branch: Option<Branch>,
    /// The branch that the draft was made on, while the user is on another.
    pub parked: Option<Branch>,
    pub input: String,

    /// What the main agent's next request holds.
    pub conversation: Vec<Arc<Message>>,
    /// What the agent is given at its next step.
    pub queue: Vec<Block>,
    /// The hashes of the texts in `queue` that are reviews.
    pub queued_reviews: Vec<Hash>,
    pub context_tokens: u64,
    pub meter: Meter,
    pub pinned: PinnedContext,
    #[serde(default)]
    pub given_tools: Vec<serde_json::Value>,
    /// The state of each pack whose runtime is active.
    #[serde(default)]
    pub packs: BTreeMap<String, PackState>,
    pub stats: Stats,
    pub turn_running: bool,
    pub last_outcome: Option<Outcome>,
    pub plan: Vec<Step>,
    pub questions: BTreeMap<u64, Question>,

    /// The latest of what Chat and Logs show, oldest first.
    pub entries: VecDeque<Arc<Entry>>,
    pub has_older_entries: bool,
    /// The `/clear` that Chat starts at, unless it is scrolled back.
    pub cleared_at: u64,
    /// The calls that have not finished, with the end of their output so far.
    pub running: BTreeMap<u64, String>,

    pub draft: Draft,
    pub not_proposed: (Vec<RelPath>, usize),
    #[serde(default)]
    pub unshared_packages: Vec<String>,
    /// What commands changed and the draft does not hold, oldest first.
    #[serde(default)]
    pub dropped: Vec<Dropped>,
    pub tests: Option<TestState>,
    /// The number of the last `Applied` or `Committed` event.
    pub last_applied: u64,
    pub last_writes: Arc<[Write]>,
    /// The draft has lines from a journal that was made elsewhere.
    pub imported: bool,

    /// Whose conversation this holds, if not the main agent's.
    #[serde(skip)]
    pub sub_agent: Option<String>,
    #[serde(skip)]
    pub journal: PathBuf,
    #[serde(skip)]
    pub unsaved: bool,
    #[serde(skip)]
    pub goals: Vec<Step>,
    /// How many MCP servers are ready, of how many.
    #[serde(skip)]
    pub servers: (usize, usize),
    #[serde(skip)]
    pub streaming: String,
    #[serde(skip)]
    pub activity: String,
    #[serde(skip)]
    pub progress: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub seq: u64,
    pub at: Timestamp,
    pub agent: Arc<str>,
    pub item: Item,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Item {
    User(String),
    Assistant { text: String, reasoning: String },
    Call(CallEntry),
    Notice(Level, String),
}

impl Item {
    /// Its plain text, to search, copy or export.
    pub fn text(&self) -> String {
        match self {
            Self::User(text) | Self::Assistant { text, .. } | Self::Notice(_, text) => text.clone(),
            Self::Call(call) => {
                format!("{} {}\n{}", call.tool, call.summary, call.result.as_ref().map_or("", |result| &result.text))
            }
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallEntry {
    pub tool: String,
    pub summary: String,
    /// `None` while it runs, and for good if a crash cut it off.
    pub result: Option<CallResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestState {
    pub result: TestResult,
    pub selection_changed: bool,
    pub tree_changed: bool,
    pub blame: Option<(String, Option<HunkId>)>,
}

impl State {
    /// What a sub-agent starts from: the same project, and no conversation.
    pub(super) fn for_sub_agent(&self, name: &str) -> Self {
        Self {
            seq: self.seq,
            session: self.session.clone(),
            model: self.model.clone(),
            guards: self.guards.clone(),
            branch: self.branch.clone(),
            parked: self.parked.clone(),
            draft: self.draft.clone(),
            not_proposed: self.not_proposed.clone(),
            tests: self.tests.clone(),
            packs: self.packs.clone(),
            entries: self.entries.clone(),
            sub_agent: Some(name.to_owned()),
            meter: Meter::with_window(self.meter.window()),
            unshared_packages: self.unshared_packages.clone(),
            ..Self::default()
        }
    }

    pub fn is_busy(&self) -> bool {
        self.turn_running || !self.running.is_empty()
    }

    /// The paths of the changes to source that the draft lacks. While there is one, no mode applies the draft.
    pub fn dropped_source(&self) -> Vec<String> {
        let source = self.dropped.iter().filter(|dropped| dropped.kind == DroppedKind::Source);
        source.map(|dropped| dropped.path.clone()).collect()
    }

    /// What the user has typed that the agent has not been given yet.
    pub fn queued_messages(&self) -> impl Iterator<Item = &str> {
        self.queue.iter().filter_map(|block| match block {
            Block::Text { text } => Some(&**text),
            _ => None,
        })
    }

    /// The ids of the last reply's calls that have no result yet.
    pub fn unanswered_calls(&self) -> Vec<String> {
        let answered = self.conversation.iter().rev().take_while(|message| message.role == Role::Tool).count();
        let reply = self.conversation.iter().rev().nth(answered);
        reply.into_iter().flat_map(|reply| reply.calls().skip(answered)).map(|call| call.id.clone()).collect()
    }

    /// The model's window in tokens, if the server, the settings or an overflow has told it.
    pub fn window(&self) -> Option<u64> {
        let declared = self.model.as_ref().and_then(|model| model.context_window);
        declared.into_iter().chain(self.meter.window()).filter(|window| *window > 0).min()
    }

    /// The blobs that clean-up must leave in the store.
    pub(super) fn needed_blobs(&self) -> BTreeSet<Hash> {
        let of_checkpoints = self.checkpoints.iter().flat_map(|checkpoint| checkpoint.needed_blobs.iter().copied());
        self.current_blobs().chain(of_checkpoints).collect()
    }

    /// The blobs of the draft and the conversation.
    fn current_blobs(&self) -> impl Iterator<Item = Hash> {
        let blocks = self.conversation.iter().flat_map(|message| &message.blocks).chain(&self.queue);
        self.draft.blobs().chain(blocks.filter_map(Block::image)).map(|blob| blob.hash())
    }

    pub fn apply(&mut self, record: &Record) {
        self.seq = record.seq;
        let is_main = self.is_own(record);
        self.checkpoint_before(record);
        match &record.event {
            Event::SessionStarted { id, .. } => self.session.clone_from(id),
            Event::Imported { .. } => self.imported = true,
            Event::Titled { title } => self.title.clone_from(title),
            Event::KindSet { kind, subject } => {
                self.kind.clone_from(kind);
                self.subject.clone_from(subject);
            }
            Event::ApprovalSet { approval } => self.chosen_approval = Some(*approval),
            Event::SeatTaken { seat } => self.seat = Some(seat.clone()),
            Event::Rewound { to, conversation: Some(conversation) } => {
                self.rewind(conversation);
                self.cleared_at = if to.is_none() { record.seq } else { 0 };
            }
            Event::Rewound { .. } | Event::Checkpointed { .. } | Event::Content { .. } => {}
            Event::SessionResumed { .. } => self.resume(record),
            Event::ModelChosen { model } => {
                self.model = Some(model.clone());
                self.model_advice = None;
                self.meter.forget_model();
            }
            Event::ModelMissing { advice } => {
                self.model = None;
                self.model_advice = Some(advice.clone());
            }
            Event::GuardsSet { guards } => self.guards = Some(guards.clone()),
            Event::BranchSeen { branch, parked } => {
                self.branch = Some(branch.clone());
                self.parked.clone_from(parked);
            }
            Event::InputSaved { text } => self.input.clone_from(text),
            Event::Notice { level, text } => self.add(record, Item::Notice(*level, text.clone())),

            Event::Queued { block } if is_main => {
                if matches!(block, Block::Text { .. }) {
                    self.input.clear();
                }
                self.queue.push(block.clone());
            }
            Event::TurnStarted if is_main => {
                self.turn_running = true;
                self.last_outcome = None;
                self.stats.turns += 1;
                self.forget_dropped_if_settled();
            }
            Event::Message { message } => self.add_message(record, message),
            Event::Usage { usage } => {
                self.stats.add(usage);
                if is_main {
                    self.calibrate(usage);
                }
            }
            Event::Metered { prompt, window } if is_main => {
                self.meter.set_limits(*prompt, *window);
                self.context_tokens = self.context_tokens.max(self.meter.total());
            }
            Event::ContextFileSent { file } if is_main => {
                self.queue.push(file.note());
                pinned::add_context_file(&mut self.pinned, file);
            }
            Event::Compacted { compaction } => {
                if let Some(usage) = &compaction.usage {
                    self.stats.add(usage);
                }
                if is_main {
                    self.compact(compaction);
                }
            }
            Event::ToolsGiven { tools } if is_main => self.given_tools.clone_from(tools),
            Event::PackChanged { pack, state } => {
                self.packs.insert(pack.clone(), state.clone());
            }
            Event::Reviewed { remarks, lifted, message } => {
                pinned::add_review(&mut self.pinned, remarks, lifted);
                if !remarks.is_empty() {
                    self.queued_reviews.extend(message);
                }
            }
            Event::PlanSet { steps } if is_main => self.plan.clone_from(steps),
            Event::TurnEnded { outcome } if is_main => {
                self.turn_running = false;
                self.last_outcome = Some(outcome.clone());
                self.streaming.clear();
                self.activity.clear();
                if let Some(problem) = outcome.problem() {
                    let level = if *outcome == Outcome::Cancelled { Level::Info } else { Level::Error };
                    self.add(record, Item::Notice(level, problem));
                }
            }
            Event::TurnStarted
            | Event::Queued { .. }
            | Event::ToolsGiven { .. }
            | Event::Metered { .. }
            | Event::ContextFileSent { .. }
            | Event::PlanSet { .. }
            | Event::TurnEnded { .. }
            | Event::Attested { .. }
            | Event::Granted { .. }
            | Event::SbomWritten { .. }
            | Event::Ruled { .. } => {}

            Event::CallStarted { tool, summary } => {
                self.running.insert(record.seq, String::new());
                self.add(record, Item::Call(CallEntry { tool: tool.clone(), summary: summary.clone(), result: None }));
            }
            Event::CallFinished { call, id, result } => {
                self.finish_call(*call, id.as_ref().filter(|_| is_main), result)
            }
            Event::Asked { question } => {
                self.questions.insert(record.seq, question.clone());
            }
            Event::Answered { question, .. } => {
                self.questions.remove(question);
            }

            Event::DraftChanged { delta } => {
                self.draft.apply_delta(delta);
                self.imported &= !self.draft.is_empty();
                self.dropped.retain(|dropped| {
                    let is_drafted =
                        || RelPath::try_from(dropped.path.clone()).is_ok_and(|path| self.draft.get(&path).is_some());
                    dropped.kind != DroppedKind::Ignored || !is_drafted()
                });
            }
            Event::Dropped { changes, withdrawn } => self.note_dropped(changes, withdrawn),
            Event::Decided { path, lines, decision, .. } => self.draft.decide(path, lines, *decision),
            Event::HistoryDecided { decided } => self.draft.decide_history(decided),
            Event::NotProposed { paths, count } => self.not_proposed = (paths.clone(), *count),
            Event::Applied { .. } | Event::Committed { .. } => {
                self.tests = None;
                self.last_applied = record.seq;
                if let Event::Applied { writes, by, .. } = &record.event {
                    self.last_writes = writes.as_slice().into();
                    if *by == Decider::User {
                        self.forget_dropped_if_settled();
                    }
                }
                self.add(
                    record,
                    Item::Notice(Level::Info, describe_apply_or_commit(&record.event).unwrap_or_default()),
                );
            }
            Event::PackagesNotShared { notes } => self.unshared_packages.clone_from(notes),
            Event::Tested { result } => {
                self.tests = Some(TestState {
                    result: result.clone(),
                    selection_changed: false,
                    tree_changed: false,
                    blame: None,
                });
            }
            Event::TestsOutdated { selection, tree } => {
                if let Some(tests) = &mut self.tests {
                    tests.selection_changed = *selection;
                    tests.tree_changed = *tree;
                }
            }
            Event::Blamed { verdict, hunk } => {
                if let Some(tests) = &mut self.tests {
                    tests.blame = Some((verdict.clone(), hunk.clone()));
                }
            }
            Event::Unknown { kind } => {
                self.add(
                    record,
                    Item::Notice(Level::Warning, format!("An event that this release cannot read: {kind}")),
                );
            }
            Event::Transient(transient) => self.apply_transient(record, transient),
        }
    }

    /// Whether the record belongs to the agent whose conversation this state holds.
    fn is_own(&self, record: &Record) -> bool {
        &*record.agent == self.sub_agent.as_deref().unwrap_or(MAIN_AGENT)
    }

    /// Takes a checkpoint if `record`, which is not folded yet, calls for one.
    fn checkpoint_before(&mut self, record: &Record) {
        let Some(label) = checkpoints::label_before(&record.event, self.queued_messages().next()) else { return };
        let is_named = matches!(record.event, Event::Checkpointed { .. });
        let needed_blobs = if is_named { self.current_blobs().collect() } else { BTreeSet::new() };
        let checkpoint = Checkpoint { id: record.seq, at: record.at, label, is_named, needed_blobs };
        checkpoints::add(&mut self.checkpoints, checkpoint);
    }

    /// Ends whatever was running when the session was last open.
    fn resume(&mut self, record: &Record) {
        let uncertain = if self.running.is_empty() {
            ""
        } else {
            " A call marked ? is uncertain: it may or may not have taken effect."
        };
        if self.is_busy() {
            let text = format!("Galley stopped in the middle of this work. Nothing was run again.{uncertain}");
            self.add(record, Item::Notice(Level::Warning, text));
        }
        if self.turn_running {
            self.last_outcome = Some(Outcome::Cancelled);
        }
        self.turn_running = false;
        self.running.clear();
        self.questions.clear();
    }

    fn note_dropped(&mut self, changes: &[Dropped], withdrawn: &[String]) {
        let replaced: HashSet<&String> = changes.iter().map(|change| &change.path).collect();
        let withdrawn: HashSet<&String> = withdrawn.iter().collect();
        self.dropped.retain(|known| !withdrawn.contains(&known.path));
        self.dropped.retain(|known| known.kind == DroppedKind::Source || !replaced.contains(&known.path));
        for change in changes.iter().take(MAX_DROPPED) {
            if !self.dropped.iter().any(|known| known.path == change.path) {
                self.dropped.push(change.clone());
            }
        }
        // Changes to source are forgotten last, since they stop the auto modes from applying the draft.
        let mut excess = self.dropped.len().saturating_sub(MAX_DROPPED);
        self.dropped.retain(|known| {
            if excess == 0 || known.kind == DroppedKind::Source {
                return true;
            }
            excess -= 1;
            false
        });
        self.dropped.drain(..excess);
    }

    /// With the draft empty, nothing is left that a dropped change was part of. Ignored files can still be taken.
    fn forget_dropped_if_settled(&mut self) {
        if self.draft.is_empty() {
            self.dropped.retain(|dropped| dropped.kind == DroppedKind::Ignored);
        }
    }

    fn apply_transient(&mut self, record: &Record, transient: &Transient) {
        match transient {
            Transient::Text(text) if self.is_own(record) => self.streaming.push_str(text),
            Transient::Activity(text) | Transient::Retrying(text) => self.activity.clone_from(text),
            Transient::Progress(text) => self.progress.clone_from(text),
            Transient::Output { call, text } => {
                if let Some(output) = self.running.get_mut(call) {
                    output.push_str(text);
                    output.drain(..output.ceil_char_boundary(output.len().saturating_sub(LIVE_OUTPUT_BYTES)));
                }
            }
            Transient::Servers { ready, all } => self.servers = (*ready, *all),
            Transient::Goals(goals) => self.goals.clone_from(goals),
            Transient::Unsaved(unsaved) => self.unsaved = *unsaved,
            Transient::Text(_) | Transient::Hint(_) => {}
        }
    }

    fn add_message(&mut self, record: &Record, message: &Arc<Message>) {
        if self.is_own(record) {
            match message.role {
                Role::User => {
                    self.queue.drain(..message.blocks.len().min(self.queue.len()));
                    self.pin_requests(message);
                }
                _ => self.streaming.clear(),
            }
            self.push_message(message.clone());
        } else if message.role == Role::User {
            // A sub-agent's task is not the user's word, and its call shows it.
            return;
        }
        let text = message.text();
        if self.title.is_empty() && message.role == Role::User {
            self.title = first_line(&text).unwrap_or_default();
        }
        let reasoning = message.reasoning();
        if !text.trim().is_empty() || !reasoning.trim().is_empty() {
            let item = if message.role == Role::User { Item::User(text) } else { Item::Assistant { text, reasoning } };
            self.add(record, item);
        }
    }

    /// A review's text is not pinned: its remarks are, one by one, so that a later acceptance can lift one.
    fn pin_requests(&mut self, message: &Message) {
        for block in &message.blocks {
            let Block::Text { text } = block else { continue };
            match self.queued_reviews.iter().position(|review| *review == Hash::of(&**text)) {
                Some(index) => {
                    self.queued_reviews.remove(index);
                }
                None => pinned::add_request(&mut self.pinned, text),
            }
        }
    }

    fn push_message(&mut self, message: Arc<Message>) {
        let estimate = message_tokens(&message);
        self.meter.set_conversation(self.meter.conversation().saturating_add(estimate));
        self.context_tokens = self.context_tokens.saturating_add(self.meter.in_tokens(estimate));
        self.conversation.push(message);
    }

    fn set_conversation(&mut self, messages: Vec<Arc<Message>>) {
        self.meter.set_conversation(messages.iter().map(|message| message_tokens(message)).sum());
        self.conversation = messages;
        self.context_tokens = self.meter.total();
    }

    /// Corrects the estimates by `usage`, which is that of the conversation's last message.
    fn calibrate(&mut self, usage: &Usage) {
        let reply = self.conversation.last().map_or(0, |reply| message_tokens(reply));
        if self.meter.calibrate(usage.input_tokens, self.meter.conversation().saturating_sub(reply)) {
            self.context_tokens = usage.input_tokens.saturating_add(usage.output_tokens);
        }
    }

    fn compact(&mut self, compaction: &Compaction) {
        self.set_conversation(compaction.conversation());
        self.pinned.context_files.clone_from(&compaction.context_files);
        self.pinned.summary = compaction.summary.clone();
        self.pinned.recap = compaction.recap.clone();
    }

    fn finish_call(&mut self, call: u64, id: Option<&String>, result: &CallResult) {
        self.running.remove(&call);
        self.stats.calls += u64::from(id.is_some());
        if let Ok(index) = self.entries.binary_search_by_key(&call, |entry| entry.seq)
            && let Item::Call(entry) = &mut Arc::make_mut(&mut self.entries[index]).item
        {
            entry.result = Some(result.clone());
        }
        if let Some(id) = id {
            let block = Block::Result { id: id.clone(), text: result.text.clone(), is_error: !result.ok };
            self.push_message(Arc::new(Message { role: Role::Tool, blocks: vec![block] }));
        }
    }

    fn rewind(&mut self, conversation: &Conversation) {
        self.pinned = conversation.pinned.clone();
        self.plan = conversation.plan.clone();
        self.set_conversation(conversation.messages.clone());
        self.queue.clear();
        self.queued_reviews.clear();
        self.last_outcome = None;
    }

    fn add(&mut self, record: &Record, item: Item) {
        if self.entries.len() >= MAX_ENTRIES {
            self.entries.pop_front();
            self.has_older_entries = true;
        }
        self.entries.push_back(Arc::new(Entry { seq: record.seq, at: record.at, agent: record.agent.clone(), item }));
    }
}
