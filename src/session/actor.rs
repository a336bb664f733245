//! The thread that routes a session's requests. It waits only for its inbox: it takes no lock, touches no file and
//! joins no thread, so a cancel or a quit always gets through.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use super::job::Step;
use super::lifecycle::{Lifecycle, Signal};
use super::queue::{Queue, Ready, Ticket};
use super::routes;
use super::setup::Setup;
use super::slot::Slot;
use super::update::{Listener, Update};
use crate::error::Failure;
use crate::protocol::{Reply, Request, RequestId};

pub enum Message {
    Request(RequestId, Request),
    Signal(Signal),
    JobEnded(Ticket, Result<Step, Failure>),
    Quit,
}

pub struct Actor {
    queue: Queue,
    lifecycle: Arc<Lifecycle>,
    listener: Listener,
    inbox: Sender<Message>,
    /// The latest job that merges the user's saves. While it waits, it covers further saves too.
    merge_job: Option<Ticket>,
    is_busy: bool,
    is_quitting: bool,
}

impl Actor {
    pub fn new(setup: Setup, listener: Listener, inbox: Sender<Message>) -> Self {
        let signals = inbox.clone();
        let lifecycle = Lifecycle::new(listener.clone(), move |signal| post(&signals, Message::Signal(signal)));
        let mut queue = Queue::default();
        queue.push(routes::open(setup), Some(RequestId::OPEN));
        Self {
            queue,
            lifecycle: Arc::new(lifecycle),
            listener,
            inbox,
            merge_job: None,
            is_busy: false,
            is_quitting: false,
        }
    }

    /// Returns when the session has closed.
    pub fn run(mut self, messages: &Receiver<Message>) {
        loop {
            self.advance();
            if self.is_quitting && self.queue.is_empty() {
                return;
            }
            let deadline = self.queue.next_deadline();
            let patience = deadline.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
            if let Ok(message) = messages.recv_timeout(patience) {
                self.receive(message);
            }
        }
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Request(id, request) => self.route(id, request),
            Message::JobEnded(ticket, ended) => self.finish(ticket, ended),
            Message::Signal(_) if self.is_quitting => {}
            Message::Signal(Signal::Opened { is_new }) => {
                for job in routes::after_opening(is_new) {
                    self.queue.push(job, None);
                }
            }
            Message::Signal(Signal::TreeChanged) => {
                if !self.merge_job.is_some_and(|ticket| self.queue.is_waiting(ticket)) {
                    self.merge_job = Some(self.queue.push(routes::tree_changed(), None));
                }
            }
            Message::Quit => {
                self.is_quitting = true;
                let last = self.queue.push(routes::close(), None);
                self.queue.close_through(last, Instant::now());
            }
        }
    }

    fn route(&mut self, id: RequestId, request: Request) {
        let name = request.name();
        if matches!(request, Request::Apply { .. } | Request::SuggestCommitMessage) {
            // No one waits for an earlier suggestion any more, and it would keep a local model busy.
            self.queue.cancel_slot(Slot::CommitMessage);
        }
        let Some(job) = routes::job_for(request) else {
            self.queue.cancel_work();
            return self.reply(id, Ok(Reply::Done));
        };
        if self.queue.is_full(job.slot()) {
            return self.reply(id, Err(Failure::not_now("That is still running. Wait for it, or cancel it.")));
        }
        if job.slot() == Slot::Completion {
            self.queue.cancel_slot(Slot::Completion);
        }
        self.queue.push(job.serving(Some(name)), Some(id));
    }

    fn finish(&mut self, ticket: Ticket, ended: Result<Step, Failure>) {
        let (result, next) = match ended {
            Ok(Step::Reply(reply)) => (Some(Ok(reply)), None),
            Ok(Step::Next(next)) => (None, Some(next)),
            Ok(Step::DoneThen(next)) => (Some(Ok(Reply::Done)), Some(next)),
            Err(failure) => (Some(Err(failure)), None),
        };
        if let Some(result) = result
            && let Some(id) = self.queue.take_request(ticket)
        {
            self.reply(id, result);
        }
        let Some(next) = next else { return self.queue.remove(ticket) };
        if next.slot() == Slot::Lifecycle {
            self.queue.close_before(ticket, Instant::now());
        }
        self.queue.replace(ticket, next);
    }

    /// Starts what can start, and tells the front end what has changed.
    fn advance(&mut self) {
        let now = Instant::now();
        for id in self.queue.remove_cancelled(now) {
            self.reply(id, Err(Failure::cancelled()));
        }
        if self.is_busy != self.queue.has_work() {
            self.is_busy = !self.is_busy;
            (self.listener)(Update::Busy(self.is_busy));
        }
        for ready in self.queue.take_ready(now) {
            self.start(ready);
        }
    }

    fn start(&self, Ready { ticket, job, cancel }: Ready) {
        let slot = job.slot();
        let lifecycle = self.lifecycle.clone();
        let inbox = self.inbox.clone();
        let run = move || post(&inbox, Message::JobEnded(ticket, job.run(&lifecycle, &cancel)));
        if let Err(error) = thread::Builder::new().name(format!("job {slot:?}")).spawn(run) {
            // A job would have put this in Chat. `NotNow` makes the front end show it.
            let message = format!("Galley cannot start a thread ({error}). Close other programs, and try again.");
            post(&self.inbox, Message::JobEnded(ticket, Err(Failure::not_now(message))));
        }
    }

    fn reply(&self, id: RequestId, result: Result<Reply, Failure>) {
        (self.listener)(Update::Reply { id, result });
    }
}

fn post(inbox: &Sender<Message>, message: Message) {
    if inbox.send(message).is_err() {
        tracing::debug!("a job or a watcher outlived its session");
    }
}
