//! What a session is opened with.

use std::sync::Arc;

use crate::apply::Series;
use crate::config::Config;
use crate::draft::Draft;
use crate::journal::SessionFile;
use crate::model::{Model, Search};
use crate::protocol::SessionKind;
use crate::repo::Project;

pub struct Setup {
    pub project: Project,
    pub config: Config,
    pub session: SessionFile,
    pub start: Start,
    /// A model to use in place of the one that the settings give.
    pub model: Option<Arc<dyn Model>>,
    /// Where to look for a local server.
    pub search: Search,
    /// `--yes`.
    pub yes: bool,
    /// Whether a person is there to answer questions, and may save files meanwhile.
    pub attended: bool,
}

/// The work that a session starts with. By default there is none, and a resumed session keeps its own kind.
#[derive(Default)]
pub struct Start {
    pub kind: SessionKind,
    /// What to call the change in a commit.
    pub subject: Option<String>,
    /// A patch or an undo to review.
    pub draft: Draft,
    /// The mails that the patch came in. Each becomes a commit, with its own author, date and message.
    pub series: Series,
    /// The pre-commit checks and the affected tests run on all that is proposed.
    pub runs_checks: bool,
    /// Not even the agent's memory is written.
    pub changes_nothing: bool,
}
