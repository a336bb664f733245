//! The handle through which a front end uses a session.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use super::actor::{Actor, Message};
use super::setup::Setup;
use super::update::Update;
use crate::protocol::{Request, RequestId};

/// Dropping it quits: running work is cancelled, every request is answered, and the journal is synced.
pub struct Session {
    inbox: Sender<Message>,
    next_id: AtomicU64,
    actor: Option<JoinHandle<()>>,
}

impl Session {
    /// Returns at once, since a job opens the session. `listener` is called on any thread, and must not block.
    pub fn start(setup: Setup, listener: impl Fn(Update) + Send + Sync + 'static) -> Self {
        let (inbox, messages) = mpsc::channel();
        let actor = Actor::new(setup, Arc::new(listener), inbox.clone());
        let actor = thread::spawn(move || actor.run(&messages));
        Self { inbox, next_id: AtomicU64::new(1), actor: Some(actor) }
    }

    pub fn send(&self, request: Request) -> RequestId {
        let id = RequestId(self.next_id.fetch_add(1, Ordering::Relaxed));
        self.post(Message::Request(id, request));
        id
    }

    fn post(&self, message: Message) {
        if self.inbox.send(message).is_err() {
            tracing::error!("the session's actor has ended while its handle is in use");
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.post(Message::Quit);
        if let Some(actor) = self.actor.take()
            && actor.join().is_err()
        {
            tracing::error!("the session's actor panicked");
        }
    }
}
