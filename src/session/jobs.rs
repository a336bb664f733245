//! Long work, each kind on a thread of its own, so that the engine is always free for the next request.

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;
use std::thread::{self, JoinHandle, ThreadId};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{Input, NotNow, Session, Shared};

/// One of each can run at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Job {
    Turn,
    Compaction,
    Recipe,
    Check,
    Reviewer,
    Shell,
    Apply,
    Listing,
    Models,
    Greeting,
    TrustOffer,
    MoveOffer,
    InstallOffer,
    RevertOffer,
}

type Work = Box<dyn FnOnce(&Shared, &CancellationToken) -> Result<()> + Send>;

pub(super) struct Jobs {
    running: BTreeMap<Job, (JoinHandle<()>, CancellationToken)>,
    /// What starts when the running job of its kind has ended.
    waiting: BTreeMap<Job, Work>,
    inputs: Sender<Input>,
}

impl Jobs {
    pub fn new(inputs: Sender<Input>) -> Self {
        Self { running: BTreeMap::new(), waiting: BTreeMap::new(), inputs }
    }

    pub fn is_running(&self, job: Job) -> bool {
        self.running.contains_key(&job)
    }

    pub fn reap(&mut self, job: Job) {
        let _ = self.running.remove(&job).map(|(thread, _)| thread.join());
    }

    pub fn cancel(&self, job: Job) {
        self.running.get(&job).into_iter().for_each(|(_, cancel)| cancel.cancel());
    }

    /// An offer that is only waiting for its answer is no work, and stays.
    pub fn cancel_work(&mut self) {
        self.waiting.clear();
        [
            Job::Apply,
            Job::Turn,
            Job::Compaction,
            Job::Recipe,
            Job::Listing,
            Job::Check,
            Job::Reviewer,
            Job::Shell,
            Job::InstallOffer,
        ]
        .into_iter()
        .for_each(|job| self.cancel(job));
    }

    pub fn end_all(&mut self) {
        self.running.values().for_each(|(_, cancel)| cancel.cancel());
        // Looking for a model cannot be cancelled, and has nothing to save.
        self.running.retain(|job, _| ![Job::Greeting, Job::Models].contains(job));
        std::mem::take(&mut self.running).into_values().for_each(|(thread, _)| drop(thread.join()));
    }
}

impl Session {
    /// Takes note of a job's end. By then its place may have gone to a later job of its kind.
    pub(super) fn job_ended(&mut self, job: Job, thread: ThreadId) {
        if self.jobs.running.get(&job).is_some_and(|(running, _)| running.thread().id() == thread) {
            self.jobs.reap(job);
            let _ = self.jobs.waiting.remove(&job).map(|work| self.start(job, work));
        }
    }

    /// Starts `work` now, or after the job of its kind that is running. Only one can wait.
    pub(super) fn start_in_turn(
        &mut self,
        job: Job,
        work: impl FnOnce(&Shared, &CancellationToken) -> Result<()> + Send + 'static,
    ) -> Result<(), NotNow> {
        if self.jobs.is_running(job) && !self.jobs.waiting.contains_key(&job) {
            self.jobs.waiting.insert(job, Box::new(work));
            return Ok(());
        }
        self.start(job, work)
    }
    pub(super) fn start(
        &mut self,
        job: Job,
        work: impl FnOnce(&Shared, &CancellationToken) -> Result<()> + Send + 'static,
    ) -> Result<(), NotNow> {
        if self.jobs.is_running(job) {
            return Err(NotNow("That is still running. Wait for it, or cancel it."));
        }
        let shared = self.shared.clone();
        let inputs = self.jobs.inputs.clone();
        let cancel = CancellationToken::new();
        let own_cancel = cancel.clone();
        let thread = thread::spawn(move || {
            if let Err(error) = work(&shared, &own_cancel) {
                shared.report(&error);
            }
            let _ = inputs.send(Input::JobEnded(job, thread::current().id()));
        });
        self.jobs.running.insert(job, (thread, cancel));
        Ok(())
    }
}
