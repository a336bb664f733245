//! The screen's thread: it hands messages to `App`, carries out its effects, and draws.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender};
use std::thread;

use anyhow::Result;
use crossterm::clipboard::CopyToClipboard;

use super::attention::Attention;
use super::editor;
use super::frames::Frames;
use super::inbox::{Mailer, Message};
use super::reader::{HandoverKeys, Reader};
use super::schedule::Schedule;
use super::terminal::{self, Takeover, on_signals};
use crate::config::Config;
use crate::journal::{Move, entries_before};
use crate::protocol::Request;
use crate::repo::{Project, write_atomically};
use crate::session::Session;
use crate::text::decode_text;
use crate::tui::app::App;
use crate::tui::intent::Effect;
use crate::tui::overlays::split_lines;
use crate::tui::render::colours::BACKGROUND_QUERY;

/// A flood of messages must not keep the screen from being drawn.
const MAX_MESSAGES_PER_FRAME: usize = 2_000;

/// What the panes show, and where requests go.
pub enum Source<'a> {
    Session(&'a Session),
    Journal(Sender<Move>),
    /// A patch alone.
    None,
}

/// `Break` has the exit code.
type Flow = ControlFlow<u8>;

pub struct EventLoop<'a> {
    app: &'a mut App,
    frames: Frames,
    attention: Attention,
    reader: Reader,
    mailer: Mailer,
    project: Project,
    theme_file: PathBuf,
    _takeover: Takeover,
}

impl<'a> EventLoop<'a> {
    /// Takes over the terminal and draws the first frame. Dropping the loop gives the terminal back.
    pub fn open(
        app: &'a mut App,
        attention: Attention,
        handover_keys: HandoverKeys,
        project: Project,
        config: &Config,
        mailer: Mailer,
    ) -> Result<Self> {
        let signals = mailer.clone();
        on_signals(move |signal| signals.send(Message::Signal(signal)))?;
        let mut frames = Frames::new()?;
        let panics = mailer.clone();
        let report_panic = move |problem| panics.send(Message::Problem(problem));
        let takeover = Takeover::begin(&config.settings.ui, frames.before_next(), report_panic)?;
        frames.before_next().extend(BACKGROUND_QUERY.bytes());
        let mut event_loop = Self {
            app,
            frames,
            attention,
            reader: Reader::start(mailer.clone(), handover_keys),
            mailer,
            project,
            theme_file: config.inputs.folders.theme_file(),
            _takeover: takeover,
        };
        event_loop.draw()?;
        Ok(event_loop)
    }

    /// Runs until the user quits or a signal comes, and returns the exit code.
    pub fn run(mut self, source: &Source<'_>, inbox: &Receiver<Message>, mut schedule: Schedule) -> Result<u8> {
        loop {
            let first = inbox.recv_timeout(schedule.time_to_next()).ok();
            for message in first.into_iter().chain(inbox.try_iter().take(MAX_MESSAGES_PER_FRAME)) {
                schedule.observe(&message);
                if let Flow::Break(code) = self.handle(message, source)? {
                    return Ok(code);
                }
            }
            if schedule.take_due_save() {
                self.send(Request::SaveInput(self.app.typed()), source);
            }
            if schedule.take_due_frame() {
                self.draw()?;
                if let Flow::Break(code) = self.carry_out_effects(source)? {
                    return Ok(code);
                }
                if self.app.scene().is_busy {
                    schedule.animate();
                }
            }
        }
    }

    fn draw(&mut self) -> Result<()> {
        let sequences = self.attention.update(self.app.scene().state);
        self.frames.before_next().extend(sequences.bytes());
        Ok(self.frames.draw(|frame| self.app.draw(frame))?)
    }

    fn handle(&mut self, message: Message, source: &Source<'_>) -> Result<Flow> {
        self.attention.observe(&message);
        let reader_waits = self.reader.waits_after(&message);
        match message {
            Message::Keys(burst) => self.app.burst(burst),
            Message::Paste(text) => self.app.paste(&text),
            Message::Mouse(event) => self.app.mouse(event),
            Message::FocusGained | Message::FocusLost | Message::Resized => {}
            Message::Background(background) => self.app.set_background(background),
            Message::Session(update) => self.app.update(update),
            Message::View(view) => self.app.show(*view),
            Message::ColoursReady => self.app.colours_arrived(),
            Message::OutputLoaded { call, lines } => self.app.output_loaded(call, lines),
            Message::OlderLoaded(entries) => self.app.session_mut().add_older(entries),
            Message::Problem(text) => self.app.set_hint(text),
            Message::Signal(number) => return Ok(Flow::Break(128 + number as u8)),
        }
        let flow = self.carry_out_effects(source)?;
        if reader_waits && flow.is_continue() {
            self.reader.resume();
        }
        Ok(flow)
    }

    fn carry_out_effects(&mut self, source: &Source<'_>) -> Result<Flow> {
        for effect in self.app.take_effects() {
            match effect {
                Effect::Quit => return Ok(Flow::Break(0)),
                Effect::Request(request) => self.send(request, source),
                Effect::Move(movement) => {
                    if let Source::Journal(moves) = source
                        && moves.send(movement).is_err()
                    {
                        self.app.set_hint("The journal is no longer being read. Start Galley again.".to_owned());
                    }
                }
                Effect::LoadOutput { call, hash } => {
                    let path = self.project.store().path(hash);
                    self.in_background(move || match std::fs::read(path) {
                        Ok(bytes) => Message::OutputLoaded { call, lines: split_lines(&bytes) },
                        Err(_) => {
                            Message::Problem("Only the start and end of this output are still stored.".to_owned())
                        }
                    });
                }
                Effect::LoadOlder(seq) => {
                    let journal = self.app.scene().state.journal.clone();
                    let project = self.project.clone();
                    self.in_background(move || match entries_before(&journal, &project, seq) {
                        Ok(entries) => Message::OlderLoaded(entries),
                        Err(error) => Message::Problem(format!("Older entries cannot be read: {error:#}")),
                    });
                }
                Effect::EditHunk { file, hunk, text } => {
                    if let Some(text) = self.edit(&file.path, &text)? {
                        self.send(Request::EditHunk { file, hunk, text }, source);
                    }
                }
                Effect::EditInput(text) => {
                    if let Some(text) = self.edit("message.md".as_ref(), text.as_bytes())? {
                        self.app.input_edited(&decode_text(&text));
                    }
                }
                Effect::Suspend => {
                    terminal::suspend()?;
                    self.redraw_everything()?;
                }
                Effect::Copy(text) => {
                    crossterm::queue!(self.frames.before_next(), CopyToClipboard::to_clipboard_from(text))?;
                }
                Effect::SaveTheme(name) => self.save_theme(name),
            }
        }
        Ok(Flow::Continue(()))
    }

    fn send(&mut self, request: Request, source: &Source<'_>) {
        if let Source::Session(session) = source {
            self.app.session_mut().send(request, session);
        }
    }

    /// `None` if the editor failed. The hint then says why.
    fn edit(&mut self, path: &Path, text: &[u8]) -> Result<Option<Vec<u8>>> {
        let edited = editor::edit(path, text);
        self.redraw_everything()?;
        match edited {
            Ok(text) => Ok(Some(text)),
            Err(error) => {
                self.app.set_hint(format!("{error:#}"));
                Ok(None)
            }
        }
    }

    /// Call after another program has had the terminal.
    fn redraw_everything(&mut self) -> Result<()> {
        self.attention.forget_title();
        Ok(self.frames.forget_screen()?)
    }

    fn save_theme(&mut self, name: String) {
        let text =
            format!("# Written by /theme. It wins over config.toml.\n[ui]\ntheme = {}\n", toml::Value::from(name));
        if let Err(error) = write_atomically(&self.theme_file, text.as_bytes()) {
            self.app.set_hint(format!("The theme lasts only until you quit: {}: {error}", self.theme_file.display()));
        }
    }

    fn in_background(&self, work: impl FnOnce() -> Message + Send + 'static) {
        let mailer = self.mailer.clone();
        thread::spawn(move || mailer.send(work()));
    }
}
