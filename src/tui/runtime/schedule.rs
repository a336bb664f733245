//! When to draw the next frame, and when to save what is typed.

use std::time::{Duration, Instant};

use super::inbox::Message;
use crate::protocol::{Event, Reply};
use crate::session::Update;
use crate::tui::app::SPINNER_FRAME;

/// Streamed text and live output are drawn at most this often. Keys are drawn at once.
const STREAM_FRAME: Duration = Duration::from_millis(50);
/// The half-typed message is saved after this much quiet.
const TYPING_PAUSE: Duration = Duration::from_millis(700);

pub struct Schedule {
    drawn_at: Instant,
    draw_at: Option<Instant>,
    save_at: Option<Instant>,
    /// Until this time, a session's events are drawn together.
    opening_until: Instant,
}

impl Schedule {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { drawn_at: now, draw_at: None, save_at: None, opening_until: now }
    }

    /// For a session with nothing to show yet: its first few events become one frame, and not one each.
    pub fn for_empty_session() -> Self {
        Self { opening_until: Instant::now() + STREAM_FRAME, ..Self::new() }
    }

    pub fn observe(&mut self, message: &Message) {
        let can_wait = match message {
            Message::Session(Update::IndexChanged | Update::Reply { result: Ok(Reply::Done), .. }) => return,
            Message::Session(_) if Instant::now() < self.opening_until => true,
            Message::Session(Update::Event(record)) => matches!(record.event, Event::Transient(_)),
            Message::Session(Update::Busy(_)) => true,
            Message::ColoursReady => true,
            _ => false,
        };
        let due = if can_wait { self.drawn_at + STREAM_FRAME } else { self.drawn_at };
        self.draw_at = Some(self.draw_at.map_or(due, |earlier| earlier.min(due)));
        if matches!(message, Message::Keys(_) | Message::Paste(_)) {
            self.save_at = Some(Instant::now() + TYPING_PAUSE);
        }
    }

    /// How long to wait for a message.
    pub fn time_to_next(&self) -> Duration {
        let next = self.draw_at.into_iter().chain(self.save_at).min();
        next.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()))
    }

    pub fn take_due_save(&mut self) -> bool {
        self.save_at.take_if(|at| *at <= Instant::now()).is_some()
    }

    pub fn take_due_frame(&mut self) -> bool {
        let now = Instant::now();
        let is_due = self.draw_at.take_if(|at| *at <= now).is_some();
        if is_due {
            self.drawn_at = now;
        }
        is_due
    }

    /// Asks for the spinner's next frame.
    pub fn animate(&mut self) {
        self.draw_at = Some(self.drawn_at + SPINNER_FRAME);
    }
}
