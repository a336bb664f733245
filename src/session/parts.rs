//! The parts of an open session. This type only holds them: the work is in `workflows`.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::current_model::CurrentModel;
use super::offers::Offers;
use super::setup::{Setup, Start};
use super::toolbox::Toolbox;
use super::workflows::apply::{self, ApplyContext};
use super::workflows::turn::AgentContext;
use super::workflows::{kind, modes, report_error, startup, watch};
use crate::apply::Series;
use crate::config::Config;
use crate::draft::DroppedKind;
use crate::journal::{Recorder, SessionFile, Sink, State};
use crate::model::Model;
use crate::protocol::Level;
use crate::workspace::{Changes, Options, Workspace};

pub struct SessionParts {
    pub workspace: Workspace,
    pub toolbox: Toolbox,
    pub model: Arc<CurrentModel>,
    pub offers: Offers,
    pub series: Series,
    /// Whether the checks run on all that is proposed, as under `--tui`.
    pub runs_checks: bool,
    /// `Setup::model`, for the next session.
    pub given_model: Option<Arc<dyn Model>>,
    pub options: Options,
}

impl SessionParts {
    /// For a command that does one thing, on its own thread.
    pub fn open(setup: Setup, sink: Sink) -> Self {
        Self::resume(setup, sink, |_| {})
    }

    /// If the session has a journal already, `on_restored` gets its state before `sink` gets any event.
    pub fn resume(setup: Setup, sink: Sink, on_restored: impl FnOnce(&State)) -> Self {
        let Setup { project, config, session, start, model, search, yes, attended } = setup;
        let last_written = std::fs::metadata(session.path()).and_then(|journal| journal.modified()).ok();
        let recorder = Recorder::resume(&project, config.inputs.folders.data.clone(), session, sink, on_restored);
        for warning in config.notices() {
            recorder.notice(Level::Warning, warning);
        }
        let current_model = Arc::new(CurrentModel::new(model.clone(), search));
        let toolbox = Toolbox::new(config.settings.agent.tool_profile, current_model.clone(), recorder.clone());
        let options = Options { yes, attended, may_remember: !start.changes_nothing };
        let workspace = Workspace::new(project, config, recorder, options);

        modes::restore(&workspace);
        if let Some(last_written) = last_written {
            apply::finish_interrupted_review(&workspace, last_written);
        }
        kind::begin(&workspace.recorder, start.kind, start.subject);
        watch::merge_saves_unless_parked(&workspace);
        if !start.draft.is_empty()
            && let Err(error) = workspace.draft.propose(Changes::Review(start.draft), &[])
        {
            report_error(&workspace, &error);
        }
        if let Err(error) = startup::introduce(&workspace) {
            report_error(&workspace, &error);
        }
        Self {
            workspace,
            toolbox,
            model: current_model,
            offers: Offers::default(),
            series: start.series,
            runs_checks: start.runs_checks,
            given_model: model,
            options,
        }
    }

    pub fn close(&self) {
        let workspace = &self.workspace;
        self.offers.withdraw_all(&workspace.questions);
        self.toolbox.servers().stop();
        workspace.map.stop();
        let finished = workspace.recorder.read(|state| {
            let can_take = state.dropped.iter().any(|dropped| dropped.kind == DroppedKind::Ignored);
            (state.draft.is_empty() && !can_take).then(|| state.session.clone())
        });
        if let Some(session) = finished {
            crate::stage::release_session_stages(&workspace.project, &session);
        }
        if let Err(error) = workspace.recorder.sync() {
            // The recorder has told the user if it cannot write.
            tracing::warn!("the journal was not synced: {error:#}");
        }
    }

    /// How to open another session of the project with this one's settings.
    pub fn setup_for(&self, session: SessionFile) -> Setup {
        Setup {
            project: self.workspace.project.clone(),
            config: Config::clone(&self.workspace.config.get()),
            session,
            start: Start::default(),
            model: self.given_model.clone(),
            search: self.model.search().clone(),
            yes: self.options.yes,
            attended: self.options.attended,
        }
    }

    pub fn agent_context(&self) -> AgentContext<'_> {
        AgentContext {
            workspace: &self.workspace,
            toolbox: &self.toolbox,
            model: &self.model,
            series: &self.series,
            attended: self.options.attended,
        }
    }

    pub fn with_apply_context<T>(&self, cancel: &CancellationToken, work: impl FnOnce(ApplyContext<'_>) -> T) -> T {
        let workspace = &self.workspace;
        let origin = &kind::origin(&workspace.recorder, &self.series);
        work(ApplyContext { workspace, origin, model: &|| self.model.get(workspace, cancel), cancel })
    }
}
