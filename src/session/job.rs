//! A piece of work for the actor to schedule.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::lifecycle::Lifecycle;
use super::parts::SessionParts;
use super::slot::Slot;
use super::workflows::{offers, report_error};
use crate::error::{ErrorCode, Failure, catch_panic};
use crate::protocol::Reply;

type Work = Box<dyn FnOnce(&Lifecycle, &CancellationToken) -> Result<Step> + Send>;

pub struct Job {
    slot: Slot,
    always_runs: bool,
    /// The kind of request that it serves, for the log.
    request: Option<String>,
    work: Work,
}

/// How a job ends, if it does not fail. A next job takes over its place in the queue and its cancel token.
pub enum Step {
    Reply(Reply),
    /// The next job gives the reply.
    Next(Job),
    /// The request is done, and more work follows from it.
    DoneThen(Job),
}

impl Job {
    /// `work` returns a `Reply`, the next `Job`, or `()` for `Reply::Done`.
    pub fn new<T: Into<Step>>(
        slot: Slot,
        work: impl FnOnce(&SessionParts, &CancellationToken) -> Result<T> + Send + 'static,
    ) -> Self {
        let work: Work = Box::new(move |lifecycle, cancel| {
            let parts = lifecycle.parts()?;
            let ended = catch_panic(|| work(&parts, cancel));
            if let Err(error) = &ended {
                report_error(&parts.workspace, error);
            }
            // Many kinds of job merge the user's saves or replace the history, and any of those can make it stale.
            if slot.may_change_draft() {
                offers::update_rebase_offer(&parts.workspace, &parts.offers);
            }
            ended.map(Into::into)
        });
        Self { slot, always_runs: slot.always_runs(), request: None, work }
    }

    /// A job that opens, switches or closes the session.
    pub fn lifecycle(work: impl FnOnce(&Lifecycle) -> Result<Step> + Send + 'static) -> Self {
        Self { slot: Slot::Lifecycle, always_runs: true, request: None, work: Box::new(|lifecycle, _| work(lifecycle)) }
    }

    /// Makes the job run even if it is cancelled while it waits, so that it can record that.
    pub fn even_if_cancelled(self) -> Self {
        Self { always_runs: true, ..self }
    }

    pub fn serving(self, request: Option<String>) -> Self {
        Self { request, ..self }
    }

    pub fn slot(&self) -> Slot {
        self.slot
    }

    pub fn always_runs(&self) -> bool {
        self.always_runs
    }

    /// Blocks until the work has ended. Never panics.
    pub fn run(self, lifecycle: &Lifecycle, cancel: &CancellationToken) -> Result<Step, Failure> {
        let Self { slot, request, work, .. } = self;
        match catch_panic(|| work(lifecycle, cancel)) {
            Ok(Step::Next(next)) => Ok(Step::Next(next.serving(request))),
            Ok(Step::DoneThen(next)) => Ok(Step::DoneThen(next.serving(request))),
            Ok(reply) => Ok(reply),
            Err(error) => {
                // The message may quote a comment or a command's output, so only the journal has it.
                let failure = Failure::from(&error);
                let code = failure.code;
                if code == ErrorCode::NotNow {
                    tracing::debug!(request, ?slot, "a job was refused");
                } else if cancel.is_cancelled() && code != ErrorCode::Internal {
                    tracing::info!(request, ?slot, ?code, "a job was cancelled");
                } else {
                    tracing::warn!(request, ?slot, ?code, "a job failed");
                }
                Err(failure)
            }
        }
    }
}

impl From<()> for Step {
    fn from((): ()) -> Self {
        Self::Reply(Reply::Done)
    }
}

impl From<Reply> for Step {
    fn from(reply: Reply) -> Self {
        Self::Reply(reply)
    }
}

impl From<Job> for Step {
    fn from(next: Job) -> Self {
        Self::Next(next)
    }
}

impl From<Option<Job>> for Step {
    fn from(next: Option<Job>) -> Self {
        next.map_or(Self::Reply(Reply::Done), Self::Next)
    }
}
