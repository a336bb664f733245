//! Tells a user who is looking elsewhere that the agent needs them: by the window's title, and a bell or a notification.

use std::time::{Duration, Instant};

use crate::config::Notify;
use crate::journal::State;

/// Not every terminal reports its focus, so after this long without a key the user may be anywhere.
const ABSENCE: Duration = Duration::from_secs(10);

pub struct Attention {
    notify: Notify,
    pub has_focus: bool,
    pub last_key: Instant,
    status: Option<&'static str>,
    /// A turn has ended or a question has come since the last frame.
    pub is_wanted: bool,
}

impl Attention {
    pub fn new(notify: Notify) -> Self {
        Self { notify, has_focus: true, last_key: Instant::now(), status: None, is_wanted: false }
    }

    /// After another program has had the terminal.
    pub fn forget_title(&mut self) {
        self.status = None;
    }

    /// What to write to the terminal with the next frame.
    pub fn update(&mut self, state: &State, project: &str) -> String {
        let status = match (state.questions.is_empty(), state.turn_running, state.draft.is_empty()) {
            (false, ..) => "needs you",
            (_, true, _) => "working",
            (.., false) => "review",
            _ => "ready",
        };
        let calls = std::mem::take(&mut self.is_wanted);
        let mut text = String::new();
        let is_new = self.status.replace(status) != Some(status);
        let title = || {
            format!("galley: {status} · {}", project.rsplit('/').next().unwrap_or_default())
                .replace(char::is_control, " ")
        };
        if is_new {
            text += &format!("\x1b]2;{}\x1b\\", title());
        }
        match self.notify {
            _ if !calls || (self.has_focus && self.last_key.elapsed() < ABSENCE) => {}
            Notify::Bell => text.push('\x07'),
            Notify::Desktop => text += &format!("\x1b]9;{}\x1b\\", title()),
            Notify::Off => {}
        }
        text
    }
}
