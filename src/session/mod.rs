//! A session on a background thread: requests in, events out. Every front end drives this and nothing else.
//!
//! Requests are handled in order and quickly. Whatever can take long is a job on a thread of its own.

mod attach;
mod checking;
mod dropped;
mod export;
mod extensions;
mod history;
mod import;
mod jobs;
mod models;
mod modes;
mod offers;
mod one_shot;
mod recipes;
mod review;
mod sessions;
#[cfg(test)]
mod tests;
mod turn;
mod watching;
mod window;
pub mod workflows;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::apply::Series;
use crate::config::Config;
use crate::draft::Draft;
use crate::error::ErrorCode;
use crate::extensions::Local;
use crate::extensions::mcp::Servers;
use crate::journal::{Recorder, SessionFile, Sink};
use crate::model::{Model, Search};
use crate::protocol::{Event, Level, Request, Transient};
use crate::repo::{Project, Watcher};
use crate::tools::Registry;
use crate::workspace::{Changes, Options, Workspace};
pub use extensions::all_tools;
pub use import::import;
use jobs::{Job, Jobs};
pub use one_shot::OneShot;
use workflows::apply::{ApplyContext, Origin};
use workflows::checks;

pub struct Setup {
    pub project: Project,
    pub config: Config,
    pub session: SessionFile,
    pub review: Review,
    /// A model to use in place of the one that the settings give.
    pub model: Option<Arc<dyn Model>>,
    /// Where to look for a local server.
    pub search: Search,
    /// `--yes`.
    pub yes: bool,
    /// Whether a person is there to answer questions and to save files meanwhile.
    pub attended: bool,
}

/// What a session starts with: a draft such as a patch, or a way to make one.
#[derive(Default)]
pub struct Review {
    pub draft: Draft,
    /// What to call it in a commit.
    pub subject: Option<String>,
    /// The mails that it came in. Each becomes a commit, with its own author, date and message.
    pub series: Series,
    /// The apply that it reverses.
    pub undoes: Option<u64>,
    /// A request whose changes no mode applies by itself, and whose outcome goes into `update_plan.yaml`.
    pub goal: Option<String>,
    pub recipe: Option<String>,
    /// The pre-commit checks and the affected tests run on all that is proposed.
    pub runs_checks: bool,
    /// Not even the agent's memory is written.
    pub changes_nothing: bool,
}

enum Input {
    Request(Request),
    TreeChanged,
    MapChanged,
    JobEnded(Job, thread::ThreadId),
    Close,
}

/// Dropping it cancels whatever is running and waits until all is recorded.
pub struct Engine {
    inputs: Sender<Input>,
    thread: Option<JoinHandle<()>>,
}

impl Engine {
    /// Returns at once; all reading and probing happens on the engine's thread.
    pub fn start(setup: Setup, sink: Sink) -> Self {
        let (inputs, received) = mpsc::channel();
        let own_inputs = inputs.clone();
        let thread = thread::spawn(move || serve(setup, sink, &own_inputs, &received));
        Self { inputs, thread: Some(thread) }
    }

    pub fn send(&self, request: Request) {
        let _ = self.inputs.send(Input::Request(request));
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let _ = self.inputs.send(Input::Close);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// What the engine's thread and its jobs share. A command that does one thing uses it directly, on its own thread.
struct Shared {
    pub workspace: Workspace,
    tools: Registry,
    servers: Servers,
    extensions: Local,
    /// What `/pack run` has asked the next turn to start with.
    wanted_pack: Mutex<Option<String>>,
    model: Arc<Mutex<Option<Arc<dyn Model>>>>,
    search: Search,
    /// What the patch under review is called.
    subject: Mutex<Option<String>>,
    series: Series,
    goal: Mutex<Option<String>>,
    runs_checks: bool,
    /// The apply that the session's first one reverses.
    undoes: Option<u64>,
    attended: bool,
}

struct Session {
    shared: Arc<Shared>,
    jobs: Jobs,
    inputs: Sender<Input>,
    watcher: Option<Watcher>,
    /// The user sent something while a turn was ending.
    wants_turn: bool,
    /// `/compact` came during a turn, with these words.
    wants_compaction: Option<String>,
    /// What follows the `@` that the user is typing.
    completing: Option<String>,
    /// The session that the user has switched to.
    next: Option<SessionFile>,
}

/// Serves one session after another, for as long as the user switches between them.
fn serve(mut setup: Setup, sink: Sink, sender: &Sender<Input>, inputs: &Receiver<Input>) {
    let sink = Arc::new(Mutex::new(sink));
    loop {
        let sink = sink.clone();
        let is_open = Arc::new(AtomicBool::new(true));
        let model = setup.model.clone();
        let search = setup.search.clone();
        let yes = setup.yes;
        let attended = setup.attended;
        let still_open = is_open.clone();
        let to_front_end: Sink = Box::new(move |record| {
            // The search for a model may outlast its session.
            if still_open.load(Ordering::Relaxed) {
                sink.lock()(record);
            }
        });
        let mut session = Session::open(setup, to_front_end, sender.clone());
        let next = session.serve(inputs);
        session.jobs.end_all();
        session.shared.close();
        let workspace = &session.shared.workspace;
        let Some(session) = next else { return };
        is_open.store(false, Ordering::Relaxed);
        let project = workspace.project.clone();
        let config = Config::clone(&workspace.config.get());
        setup = Setup { project, config, session, review: Review::default(), model, search, yes, attended };
    }
}

impl Session {
    fn open(setup: Setup, sink: Sink, inputs: Sender<Input>) -> Self {
        let is_new = !setup.session.exists();
        let is_review = !setup.review.draft.is_empty();
        let recipe = setup.review.recipe.clone();
        let shared = Shared::open(setup, sink);
        let jobs = Jobs::new(inputs.clone());
        let mut session = Self {
            shared: Arc::new(shared),
            jobs,
            inputs,
            watcher: None,
            wants_turn: false,
            wants_compaction: None,
            completing: None,
            next: None,
        };

        if session.shared.attended {
            session.watch(!is_review);
            // A review needs no agent; its first turn starts them.
            (!is_review).then(|| session.shared.servers.start(&session.shared.workspace.config.get()));
            session.greet(is_new);
        }
        let goal = session.shared.goal.lock().clone();
        let first = goal.map(Request::Send).or(recipe.map(Request::RunRecipe));
        let started = first.map_or(Ok(()), |request| session.handle(request));
        started.unwrap_or_else(|error| session.shared.report(&error));
        if is_review && session.shared.runs_checks {
            let _ = session.start(Job::Check, |shared, cancel| checks::check_proposal(&shared.workspace, cancel));
        }
        session
    }

    /// Gives the session to go on with, unless it is time to close.
    fn serve(&mut self, inputs: &Receiver<Input>) -> Option<SessionFile> {
        while self.next.is_none() {
            match inputs.recv().ok()? {
                Input::Request(request) => self.handle(request).unwrap_or_else(|error| self.shared.report(&error)),
                Input::TreeChanged => self.follow_tree(),
                Input::MapChanged => self.completing.iter().for_each(|query| self.shared.complete(query)),
                Input::JobEnded(job, thread) => {
                    self.job_ended(job, thread);
                    if let Some(focus) = self.wants_compaction.take_if(|_| job == Job::Turn) {
                        self.compact(focus).unwrap_or_else(|error| self.shared.report(&error));
                    }
                    if [Job::Turn, Job::Compaction, Job::Recipe].contains(&job)
                        && std::mem::take(&mut self.wants_turn)
                        && self.shared.workspace.recorder.read(|state| state.queued_messages().next().is_some())
                    {
                        self.start_turn();
                    }
                }
                Input::Close => return None,
            }
        }
        self.next.take()
    }

    fn handle(&mut self, request: Request) -> Result<()> {
        let shared = self.shared.clone();
        let workspace = &shared.workspace;
        match request {
            Request::Send(text) => self.send(&text),
            Request::Cancel => {
                self.wants_turn = false;
                self.wants_compaction = None;
                self.jobs.cancel_work();
            }
            // It may hold a key.
            Request::SaveInput(text) if text.to_lowercase().starts_with("/login") => {}
            Request::SaveInput(text) => {
                _ = workspace.recorder.emit_from(|state| (state.input != text).then_some(Event::InputSaved { text }))
            }
            // The message itself is in the journal, which reports a disk that fails.
            Request::RememberTyped(line) => _ = shared.remember_typed(&line),
            Request::Answer { question, answer } => {
                workspace.questions.answer(question, answer);
            }

            Request::Decide { file, lines, decision, overrule } => shared.decide(&file, lines, decision, overrule)?,
            Request::AcceptPending(files) => shared.accept_pending(&files)?,
            Request::Comment { file, lines, text } => shared.comment(&file, &lines, &text)?,
            Request::EditHunk { file, hunk, text } => shared.edit_hunk(&file, hunk, &text)?,
            Request::SendReview => self.send_review()?,
            Request::Apply { files, commit } => self.apply(&files, commit)?,
            Request::SuggestCommitMessage => self.start_in_turn(Job::Listing, Shared::suggest_commit_message)?,
            Request::ListRecipes => shared.list_recipes(),
            Request::RunRecipe(id) => {
                self.require_idle()?;
                self.start_in_turn(Job::Recipe, move |shared, cancel| shared.run_recipe(&id, cancel).map(drop))?
            }
            Request::Undo(undo) => self.undo(undo)?,

            Request::Test => {
                self.start_in_turn(Job::Check, |shared, cancel| checks::test_accepted(&shared.workspace, cancel))?
            }
            Request::Blame => {
                self.start_in_turn(Job::Check, |shared, cancel| checks::blame(&shared.workspace, cancel))?
            }
            Request::AskReviewer => self.start(Job::Reviewer, Shared::ask_reviewer)?,
            Request::Pack(request) => self.pack(request)?,
            Request::Shell(line) => {
                self.start_in_turn(Job::Shell, move |shared, cancel| shared.run_users_command(&line, cancel))?
            }
            Request::Take(path) => {
                self.start_in_turn(Job::Shell, move |shared, cancel| dropped::take(&shared.workspace, &path, cancel))?
            }

            Request::Save(title) => shared.save(&title)?,
            Request::Export(file) => self.start_in_turn(Job::Listing, move |shared, _| shared.export(&file))?,
            Request::ListSessions => self.start(Job::Listing, |shared, _| shared.list_sessions())?,
            Request::Resume(id) => self.next = Some(self.other_session(&id)?),
            Request::Clear => self.clear()?,
            Request::Checkpoint(name) => shared.checkpoint(&name),
            Request::ListCheckpoints => shared.list_checkpoints()?,
            Request::Restore { checkpoint, parts: Some(parts) } => self.restore(&checkpoint, parts)?,
            Request::Restore { checkpoint, parts: None } => shared.list_parts(&checkpoint)?,

            Request::Complete(query) => {
                query.iter().for_each(|query| shared.complete(query));
                self.completing = query;
            }
            Request::ListSavedPrompts => shared.list_saved_prompts(),
            Request::Compact(focus) => self.compact(focus)?,
            Request::ShowContext => shared.show_context(),

            Request::ListApprovals => shared.list_approvals(),
            Request::SetApproval(approval) => shared.set_approval(approval),
            Request::ToggleAskOnly => shared.toggle_ask_only(),
            Request::Models(request) => self.choose_model(request)?,
            Request::ShowTools => self.start_in_turn(Job::Listing, Shared::show_tools)?,
            Request::ShowServers => shared.show("MCP servers", shared.servers.describe()),
            Request::RestartServer(name) => {
                shared.servers.restart(&name)?;
                workspace.recorder.emit(Transient::Hint(format!("{name} is starting again.")));
            }
            Request::ShowStats => shared.show("This session", workspace.recorder.read(|state| state.stats.describe())),
            Request::ShowConfig => shared.show("Settings", workspace.config.get().describe()),
            Request::Trust => self.offer_trust()?,
        }
        Ok(())
    }
}

/// A request that makes no sense just now. It gets a line at the foot of the screen, and no entry in Chat.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct NotNow(&'static str);

impl Shared {
    pub fn open(setup: Setup, sink: Sink) -> Self {
        let last_written = std::fs::metadata(setup.session.path()).and_then(|journal| journal.modified()).ok();
        let recorder = Recorder::open(&setup.project, setup.config.inputs.folders.data.clone(), setup.session, sink);
        setup.config.notices().iter().for_each(|warning| recorder.notice(Level::Warning, warning));
        let review = setup.review;
        let model = Arc::new(Mutex::new(setup.model));
        let tools = all_tools(setup.config.settings.agent.tool_profile, model.clone(), setup.search.clone());
        let options = Options { yes: setup.yes, attended: setup.attended, may_remember: !review.changes_nothing };
        let workspace = Workspace::new(setup.project, setup.config, recorder, options);
        let shared = Self {
            servers: Servers::new(tools.added().clone(), workspace.recorder.clone()),
            extensions: Local::new(tools.added().clone()),
            wanted_pack: Mutex::default(),
            workspace,
            tools,
            model,
            search: setup.search,
            subject: Mutex::new(review.subject),
            series: review.series,
            goal: Mutex::new(review.goal),
            runs_checks: review.runs_checks,
            undoes: review.undoes,
            attended: setup.attended,
        };
        if let Some(last_written) = last_written {
            workflows::apply::finish_interrupted_review(&shared.workspace, last_written);
        }
        // A parked draft is the one way in which this fails, and that gets its own question.
        let _ = shared.workspace.draft.merge_saves();
        if !review.draft.is_empty()
            && let Err(error) = shared.workspace.draft.propose(Changes::Review(review.draft), &[])
        {
            shared.report(&error);
        }
        shared.introduce().unwrap_or_else(|error| shared.report(&error));
        shared
    }

    fn with_apply_context<T>(&self, cancel: &CancellationToken, work: impl FnOnce(ApplyContext<'_>) -> T) -> T {
        let origin = Origin { subject: self.subject.lock().clone(), series: self.series.clone(), undoes: self.undoes };
        work(ApplyContext { workspace: &self.workspace, origin: &origin, model: &|| self.model(cancel), cancel })
    }

    pub fn close(&self) {
        self.servers.stop();
        self.workspace.map.stop();
        let finished = self.workspace.recorder.read(|state| {
            let can_take = state.dropped.iter().any(|dropped| dropped.kind == crate::draft::DroppedKind::Ignored);
            (state.draft.is_empty() && !can_take).then(|| state.session.clone())
        });
        if let Some(session) = finished {
            crate::stage::release_session_stages(&self.workspace.project, &session);
        }
        let _ = self.workspace.recorder.sync();
    }
    fn show(&self, title: &str, text: String) {
        self.workspace.recorder.emit(Transient::Page { title: title.to_owned(), text });
    }
    fn report(&self, error: &anyhow::Error) {
        let recorder = &self.workspace.recorder;
        match error.downcast_ref::<NotNow>() {
            Some(reason) => drop(recorder.emit(Transient::Hint(reason.to_string()))),
            None if matches!(ErrorCode::of(error), ErrorCode::NotNow | ErrorCode::Cancelled) => {
                recorder.emit(Transient::Hint(error.to_string()));
            }
            None => recorder.notice(Level::Error, self.workspace.secrets.redact(&format!("{error:#}"))),
        }
    }
}
