//! The parts that an agent, its tools and the user's review work with. Each is a type of its own, in its own file.
//!
//! Locks are taken in this order: the `HookLock`, a stage, the pause of commands, the `ApplyLock`, the draft,
//! the journal.

mod approvals;
mod call_log;
mod capture;
mod closed_paths;
mod command_changes;
mod commands;
mod config;
mod draft_store;
mod dropped;
mod editor;
mod files;
mod inbox;
mod json_program;
mod push;
mod questions;
mod real_secrets;
mod recall;
mod secret_filter;
mod secrets;
mod seen;
mod stages;
#[cfg(test)]
mod tests;
mod warnings;

use std::sync::Arc;

use crate::config::Config;
use crate::index::Map;
use crate::journal::Recorder;
use crate::repo::Project;
pub use approvals::Approvals;
pub use call_log::{CallLog, Output, failure_of};
pub use closed_paths::ClosedPaths;
use command_changes::CommandChanges;
pub use commands::{CommandRequest, CommandResult, CommandRunner, output_text};
pub use config::SharedConfig;
pub use draft_store::{Changes, DraftStore};
pub use dropped::record_dropped;
pub use editor::{FileEditor, FileEdits};
pub use files::{AgentFiles, DraftFile, not_found};
pub use inbox::Inbox;
pub use json_program::run_json_program;
pub use questions::Questions;
pub use real_secrets::RealSecrets;
pub use recall::{RECALL_FILE, RecallFile};
pub use secret_filter::{SecretFilter, user_redactor};
pub use secrets::Secrets;
pub use seen::SeenFiles;
pub use warnings::Warnings;

/// How a session was started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// `--yes`.
    pub yes: bool,
    /// Whether a person is there to answer questions.
    pub attended: bool,
    /// False in a run that promises to change nothing, not even `recall.md`.
    pub may_remember: bool,
}

/// Holds one agent's parts. Code that uses only a few of them should take those few.
#[derive(Clone)]
pub struct Workspace {
    pub project: Project,
    pub recorder: Recorder,
    pub map: Arc<Map>,
    pub config: Arc<SharedConfig>,
    pub secrets: Arc<Secrets>,
    pub recall: Arc<RecallFile>,
    pub warnings: Arc<Warnings>,
    pub inbox: Arc<Inbox>,
    pub calls: Arc<CallLog>,
    pub draft: Arc<DraftStore>,
    pub seen: Arc<SeenFiles>,
    pub questions: Arc<Questions>,
    pub approvals: Arc<Approvals>,
    pub real_secrets: Arc<RealSecrets>,
    pub closed_paths: Arc<ClosedPaths>,
    pub commands: Arc<CommandRunner>,
    pub files: Arc<AgentFiles>,
    pub editor: Arc<FileEditor>,
    pub session: SessionState,
}

/// What a session's main agent and its sub-agents have in common.
#[derive(Clone)]
pub struct SessionState {
    map: Arc<Map>,
    config: Arc<SharedConfig>,
    secrets: Arc<Secrets>,
    recall: Arc<RecallFile>,
    draft: Arc<draft_store::State>,
    questions: Arc<questions::State>,
    approvals: Arc<approvals::State>,
    real_secrets: Arc<real_secrets::State>,
    closed_paths: Arc<closed_paths::State>,
    stages: Arc<stages::Stages>,
}

impl Workspace {
    /// The workspace of a session's main agent.
    pub fn new(project: Project, config: Config, recorder: Recorder, options: Options) -> Self {
        let secrets = Arc::new(Secrets::new(&project, config.clone()));
        if recorder.read(|state| !state.conversation.is_empty()) {
            // An earlier run of this session may have shown the model a placeholder.
            secrets.note_redaction();
        }
        recorder.set_scrubber(secrets.scrubber());
        let mode = config.settings.policy.approval;
        let config = Arc::new(SharedConfig::new(config));
        let session = SessionState {
            map: Map::new(&project),
            recall: Arc::new(RecallFile::new(&project, &config, options.may_remember)),
            draft: Arc::default(),
            questions: Arc::new(questions::State::new(options.attended)),
            approvals: Arc::new(approvals::State::new(mode, options.yes)),
            real_secrets: Arc::default(),
            closed_paths: Arc::default(),
            stages: Arc::new(stages::Stages::new(&project, &recorder, &config)),
            config,
            secrets,
        };
        Self::assemble(project, recorder, session)
    }

    /// The same draft, approvals and stages, with a conversation of its own.
    pub fn for_sub_agent(&self, name: &str) -> Self {
        Self::assemble(self.project.clone(), self.recorder.for_sub_agent(name), self.session.clone())
    }

    /// Replaces the settings, and with them what is redacted and hidden. The approval mode stays.
    pub fn set_config(&self, config: Config) {
        self.secrets.set_config(config.clone());
        self.config.set(config);
        self.recorder.set_scrubber(self.secrets.scrubber());
    }

    /// Connects the parts. Each gets `recorder`, so that its events carry the agent's name.
    fn assemble(project: Project, recorder: Recorder, session: SessionState) -> Self {
        let SessionState { map, config, secrets, recall, .. } = session.clone();
        let warnings = Arc::new(Warnings::new(&recorder, &secrets));
        let inbox = Arc::new(Inbox::new(&recorder, &secrets));
        let calls = Arc::new(CallLog::new(&project, &recorder, &secrets));
        let draft = Arc::new(DraftStore::new(&session.draft, &project, &recorder, &secrets, &inbox, &warnings));
        let seen = Arc::new(SeenFiles::new(&project, &draft, &inbox));
        let questions = Arc::new(Questions::new(&session.questions, &recorder));
        let approvals =
            Arc::new(Approvals::new(&session.approvals, &project, &recorder, &config, &secrets, &questions));
        let real_secrets =
            Arc::new(RealSecrets::new(&session.real_secrets, &recorder, &draft, &inbox, &approvals, &questions));
        let closed_paths = Arc::new(ClosedPaths::new(
            &session.closed_paths,
            &project,
            &recorder,
            &config,
            &warnings,
            &approvals,
            &questions,
        ));
        let changes = CommandChanges::new(&recorder, &secrets, &draft, &inbox, &warnings, &approvals);
        let commands = Arc::new(CommandRunner::new(commands::Parts {
            project: project.clone(),
            recorder: recorder.clone(),
            stages: session.stages.clone(),
            secrets: secrets.clone(),
            warnings: warnings.clone(),
            calls: calls.clone(),
            draft: draft.clone(),
            real_secrets: real_secrets.clone(),
            closed_paths: closed_paths.clone(),
            changes,
        }));
        let files = Arc::new(AgentFiles::new(files::Parts {
            project: project.clone(),
            stages: session.stages.clone(),
            secrets: secrets.clone(),
            calls: calls.clone(),
            draft: draft.clone(),
            seen: seen.clone(),
            real_secrets: real_secrets.clone(),
            closed_paths: closed_paths.clone(),
        }));
        let editor = Arc::new(FileEditor::new(&project, &recorder, &secrets, &draft, &seen, &commands));
        Self {
            project,
            recorder,
            map,
            config,
            secrets,
            recall,
            warnings,
            inbox,
            calls,
            draft,
            seen,
            questions,
            approvals,
            real_secrets,
            closed_paths,
            commands,
            files,
            editor,
            session,
        }
    }
}
