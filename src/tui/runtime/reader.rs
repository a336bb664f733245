//! Reads the terminal on a thread of its own.

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use crossterm::event::{self, Event, KeyEventKind};

use super::inbox::{Mailer, Message};
use super::terminal::exit_if_this_thread_panics;
use crate::tui::input::action::Action;
use crate::tui::input::burst::{Burst, TRICKLE_GAP, time_to_wait};
use crate::tui::input::key::Key;
use crate::tui::input::keymap::Keymap;
use crate::tui::render::colours::{BackgroundParser, Parsed};

/// The actions that may hand the terminal to another program. The last two may stand for any of the others.
const HANDOVER_ACTIONS: [Action; 5] =
    [Action::Edit, Action::EditInput, Action::Suspend, Action::Submit, Action::ReplayKeys];

/// The keys of `HANDOVER_ACTIONS`. After one of them the thread waits, or it would take the editor's keys.
#[derive(Clone)]
pub struct HandoverKeys(Vec<Key>);

impl HandoverKeys {
    pub fn of(keymap: &Keymap) -> Self {
        Self(keymap.all_keys_of(&HANDOVER_ACTIONS))
    }

    fn are_in(&self, message: &Message) -> bool {
        matches!(message, Message::Keys(burst) if burst.keys.iter().any(|key| self.0.contains(&Key::from(*key))))
    }
}

pub struct Reader {
    handover_keys: HandoverKeys,
    resume: Sender<()>,
}

impl Reader {
    pub fn start(mailer: Mailer, handover_keys: HandoverKeys) -> Self {
        let (resume, resumed) = mpsc::channel();
        let keys = handover_keys.clone();
        thread::spawn(move || {
            exit_if_this_thread_panics();
            if let Err(error) = read_until_closed(&mailer, &keys, &resumed) {
                tracing::info!("the terminal cannot be read: {error}");
                mailer.send(Message::Signal(libc::SIGHUP));
            }
        });
        Self { handover_keys, resume }
    }

    /// Whether the thread waits for `resume` after sending this message.
    pub fn waits_after(&self, message: &Message) -> bool {
        self.handover_keys.are_in(message)
    }

    pub fn resume(&self) {
        if self.resume.send(()).is_err() {
            tracing::debug!("the terminal's reader has ended");
        }
    }
}

/// Returns `Ok` once the `Reader` has been dropped.
fn read_until_closed(mailer: &Mailer, handover_keys: &HandoverKeys, resumed: &Receiver<()>) -> io::Result<()> {
    // Resizes are reported only from the first poll on, so one before it needs a frame of its own.
    event::poll(Duration::ZERO)?;
    mailer.send(Message::Resized);
    let mut source = BurstSource::default();
    loop {
        for message in source.read()? {
            let waits = handover_keys.are_in(&message);
            mailer.send(message);
            if waits && resumed.recv().is_err() {
                return Ok(());
            }
        }
    }
}

#[derive(Default)]
struct BurstSource {
    background: BackgroundParser,
    /// When the last key was read, unless something else has come since.
    last_key: Option<Instant>,
}

impl BurstSource {
    /// Waits for the terminal. Returns the keys that arrive together as one message, and then whatever ended them.
    fn read(&mut self) -> io::Result<Vec<Message>> {
        let mut event = event::read()?;
        let at = Instant::now();
        let follows_closely = self.last_key.take().is_some_and(|last| at.duration_since(last) < TRICKLE_GAP);
        let mut keys = Vec::new();
        let other = loop {
            let read_at = Instant::now();
            let Event::Key(key) = event else { break message_of(event) };
            match self.background.feed(key) {
                Parsed::Key if key.kind != KeyEventKind::Release => keys.push(key),
                Parsed::Key | Parsed::PartOfReply => {}
                Parsed::Reply(background) => break Some(Message::Background(background)),
            }
            // Twice, since a poll whose time runs out while this thread is not running does not look at all.
            if !event::poll(time_to_wait(&keys))? && !event::poll(time_to_wait(&keys))? {
                self.last_key = Some(read_at);
                break None;
            }
            event = event::read()?;
        };
        let mut messages = Vec::new();
        if !keys.is_empty() {
            messages.push(Message::Keys(Burst { keys, at, follows_closely }));
        }
        messages.extend(other);
        Ok(messages)
    }
}

fn message_of(event: Event) -> Option<Message> {
    match event {
        Event::Paste(text) if !text.is_empty() => Some(Message::Paste(text)),
        Event::Mouse(event) => Some(Message::Mouse(event)),
        Event::FocusGained => Some(Message::FocusGained),
        Event::FocusLost => Some(Message::FocusLost),
        Event::Resize(..) => Some(Message::Resized),
        Event::Paste(_) | Event::Key(_) => None,
    }
}
