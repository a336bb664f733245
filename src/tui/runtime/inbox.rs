//! What other threads tell the screen's thread.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use crossterm::event::MouseEvent;

use crate::draft::Lines;
use crate::journal::{Entry, TimelineView};
use crate::session::Update;
use crate::tui::input::burst::Burst;
use crate::tui::render::colours::Background;

pub enum Message {
    Keys(Burst),
    /// A paste that the terminal has marked as one.
    Paste(String),
    Mouse(MouseEvent),
    FocusGained,
    FocusLost,
    Resized,
    Background(Background),
    Session(Update),
    /// Another moment of a watched journal.
    View(Box<TimelineView>),
    ColoursReady,
    OutputLoaded {
        call: u64,
        lines: Lines,
    },
    OlderLoaded(Vec<Arc<Entry>>),
    /// Work in the background has failed. The text is for the user.
    Problem(String),
    Signal(i32),
}

#[derive(Clone)]
pub struct Mailer(Sender<Message>);

impl Mailer {
    /// Never blocks.
    pub fn send(&self, message: Message) {
        if self.0.send(message).is_err() {
            tracing::debug!("a message came after the screen had closed");
        }
    }
}

pub fn inbox() -> (Mailer, Receiver<Message>) {
    let (sender, receiver) = mpsc::channel();
    (Mailer(sender), receiver)
}
