//! The workbench on a real session, with keys typed and the screen read back.

mod comfort;
mod history;
mod keys;
mod pastes;
mod screens;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Instant;

use jiff::Timestamp;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use serde_json::Value;

use super::app::{App, SessionView};
use super::input::key::Key;
use super::input::keymap::Keymap;
use super::intent::Effect;
use super::panes::Panes;
use super::render::look::Look;
use crate::journal::State;
use crate::protocol::{Event, Guards, Record};
use crate::session::Update;
use crate::testing::server::Script;
use crate::testing::{Live, Scratch};

struct Desk {
    app: App,
    live: Live,
    /// How many of the session's updates the workbench has had.
    fed: usize,
    size: (u16, u16),
    colours_ready: Receiver<()>,
}

impl Desk {
    fn new(live: Live) -> Self {
        let (ready, colours_ready) = mpsc::channel();
        let look = Look::standard(Arc::new(move || ready.send(()).unwrap_or_default())).unwrap();
        let guards = Guards {
            approval: Default::default(),
            sandbox: Default::default(),
            ask_only: false,
            stage: "overlay".to_owned(),
            confined: true,
            network: false,
            gaps: Vec::new(),
        };
        let session = SessionView::live(State { guards: Some(guards), ..State::default() });
        let app = App::new(session, Panes::new(""), look, Keymap::standard().unwrap(), "~/shop".to_owned());
        Self { app, live, fed: 0, size: (80, 24), colours_ready }
    }

    /// In Diff, after a turn that made these calls.
    fn reviewing(files: &[(&str, &str)], calls: &[(&str, Value)]) -> Self {
        let mut desk = Self::new(Live::start(Scratch::with(files).committed(), "", vec![Script::calls(calls)]));
        desk.live.ask("do it");
        desk.press("Esc 2");
        desk
    }

    /// Draws what the session has reported so far, less what differs between runs and machines.
    fn draw(&mut self) -> Buffer {
        for update in &self.live.seen[self.fed..] {
            let Update::Event(record) = update else {
                if !matches!(update, Update::Busy(_)) {
                    self.app.update(update.clone());
                }
                continue;
            };
            let mut record = Record { at: Timestamp::UNIX_EPOCH, ..Record::clone(record) };
            match &mut record.event {
                Event::GuardsSet { .. } | Event::Metered { .. } => continue,
                Event::CallFinished { result, .. } => result.millis = 0,
                _ => {}
            }
            self.app.update(Update::Event(Arc::new(record)));
        }
        self.fed = self.live.seen.len();
        let mut terminal = Terminal::new(TestBackend::new(self.size.0, self.size.1)).unwrap();
        terminal.draw(|frame| self.app.draw(frame)).unwrap().buffer.clone()
    }

    fn screen(&mut self) -> String {
        let buffer = self.draw();
        let row = |cells: &[ratatui::buffer::Cell]| {
            cells.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned() + "\n"
        };
        buffer.content.chunks(usize::from(self.size.0).max(1)).map(row).collect()
    }

    /// Keys as the keymap spells them, with spaces between.
    fn press(&mut self, keys: &str) -> &mut Self {
        for name in keys.split(' ') {
            for effect in self.effects_of(name) {
                if let Effect::Request(request) = effect {
                    self.app.session_mut().send(request, self.live.session());
                }
            }
        }
        self
    }

    /// What one key leaves to be done.
    fn effects_of(&mut self, key: &str) -> Vec<Effect> {
        self.draw();
        self.app.key(Key::try_from(key.to_owned()).unwrap().into(), Instant::now());
        self.app.take_effects()
    }

    fn paste(&mut self, text: &str) -> &mut Self {
        self.app.paste(text);
        self
    }

    /// Takes in updates until the screen has these words.
    #[track_caller]
    fn shows(&mut self, words: &str) -> &mut Self {
        while !self.screen().contains(words) {
            // Shown by the test runner only if the wait fails.
            println!("waiting for {words:?} on\n{}", self.screen());
            self.live.next_update();
        }
        self
    }
}
