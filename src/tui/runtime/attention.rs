//! Tells a user who is looking elsewhere that the agent needs them, by the window's title and a bell or a notification.

use std::time::{Duration, Instant};

use super::inbox::Message;
use crate::config::Notify;
use crate::journal::State;
use crate::protocol::Event;
use crate::session::Update;

/// Not every terminal reports its focus, so after this long without a key the user may be anywhere.
const ABSENCE: Duration = Duration::from_secs(10);

pub struct Attention {
    notify: Notify,
    /// The name of the project's folder.
    project: String,
    has_focus: bool,
    last_key: Instant,
    /// What the window's title says now.
    shown_status: Option<&'static str>,
    /// A turn has ended or a question has come since the last frame.
    needs_user: bool,
}

impl Attention {
    pub fn new(notify: Notify, project: &str) -> Self {
        let project = project.rsplit('/').next().unwrap_or_default().replace(char::is_control, " ");
        Self { notify, project, has_focus: true, last_key: Instant::now(), shown_status: None, needs_user: false }
    }

    pub fn observe(&mut self, message: &Message) {
        match message {
            Message::Keys(burst) => self.last_key = burst.at,
            Message::FocusGained => self.has_focus = true,
            Message::FocusLost => self.has_focus = false,
            Message::Session(Update::Event(record))
                if matches!(record.event, Event::TurnEnded { .. } | Event::Asked { .. }) =>
            {
                self.needs_user = true;
            }
            _ => {}
        }
    }

    /// Call after another program has had the terminal.
    pub fn forget_title(&mut self) {
        self.shown_status = None;
    }

    /// The escape sequences to write with the next frame.
    pub fn update(&mut self, state: &State) -> String {
        let status = if !state.questions.is_empty() {
            "needs you"
        } else if state.turn_running {
            "working"
        } else if !state.draft.is_empty() {
            "review"
        } else {
            "ready"
        };
        let title = format!("galley: {status} · {}", self.project);
        let mut sequences = String::new();
        if self.shown_status.replace(status) != Some(status) {
            sequences += &format!("\x1b]2;{title}\x1b\\");
        }
        let is_away = !self.has_focus || self.last_key.elapsed() >= ABSENCE;
        if std::mem::take(&mut self.needs_user) && is_away {
            match self.notify {
                Notify::Bell => sequences.push('\x07'),
                Notify::Desktop => sequences += &format!("\x1b]9;{title}\x1b\\"),
                Notify::Off => {}
            }
        }
        sequences
    }
}
