//! The workbench. One thread owns the screen and waits for nothing but its inbox.

mod action;
mod app;
mod chat;
mod commands;
mod diff;
mod highlight;
mod hints;
mod input;
mod keymap;
mod keys;
mod logs;
mod markdown;
mod overlay;
mod plan;
mod scene;
mod screen;
mod status;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod theme;

use std::io::{self, BufWriter, Stdout, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use crossterm::event::{self, Event as TerminalEvent, KeyEventKind};
use crossterm::queue;
use crossterm::terminal::{BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;

use crate::draft::Lines;
use crate::engine::{Engine, Request, Setup};
use crate::journal::{Entry, Event, Record, State, entries_before};
use crate::repo::Store;
use action::Action;
use app::{App, Effect};
use keymap::{Key, Keymap, Scope};
use scene::{Look, Scene};
pub use terminal::on_signals;
pub use text::harmless;

/// Streamed text and live output are drawn at most this often. Keys are drawn at once.
const STREAM_FRAME: Duration = Duration::from_millis(33);
const SPINNER_FRAME: Duration = Duration::from_millis(120);
/// The half-typed message is saved after this much quiet.
const TYPING_PAUSE: Duration = Duration::from_millis(700);

enum Message {
    Terminal(TerminalEvent, Instant),
    Engine(Arc<Record>),
    Colours,
    Output(u64, Lines),
    Older(Vec<Arc<Entry>>),
    Signal(i32),
}

type Screen = Terminal<CrosstermBackend<BufWriter<Stdout>>>;

/// Runs the workbench until the user quits, with `typed` ready in Chat. Gives the last state and the exit code.
pub fn run(setup: Setup, typed: &str) -> Result<(State, u8)> {
    let (sender, inbox) = mpsc::channel();
    let post = |sender: Sender<Message>| move |message| drop(sender.send(message));
    let (colours, signals, events) = (post(sender.clone()), post(sender.clone()), post(sender.clone()));
    let true_colour =
        setup.config.inputs.variables.get("COLORTERM").is_some_and(|kind| kind == "truecolor" || kind == "24bit");
    let look = Look::new(true_colour, Arc::new(move || colours(Message::Colours)))?;
    let mut app = App::new(look, Keymap::standard()?, status::project_label(&setup), typed);
    app.opens_on_draft = setup.session.exists() || !setup.review.draft.is_empty();

    on_signals(move |signal| signals(Message::Signal(signal)))?;
    let takeover = terminal::Takeover::begin()?;
    let mut screen = Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(64 << 10, io::stdout())))?;
    draw(&mut screen, &mut app)?;
    let editor_keys = app.keymap.keys(&[Scope::Diff], Action::Edit);
    let mut workbench = Workbench {
        resume_input: read_terminal(sender.clone(), editor_keys.clone()),
        editor_keys,
        store: setup.project.store(),
        journal: setup.session.path.clone(),
        engine: Engine::start(setup, Box::new(move |record| events(Message::Engine(record)))),
        app,
        screen,
        sender,
    };
    let outcome = workbench.serve(&inbox);
    let Workbench { engine, mut app, screen, .. } = workbench;
    // Dropping it would write to the terminal, which may be gone, and panic if it is.
    std::mem::forget(screen);
    drop(takeover);
    engine.send(Request::SaveInput(app.input.text()));
    drop(engine);
    for message in inbox.try_iter() {
        if let Message::Engine(record) = message {
            app.state.apply(&record);
        }
    }
    Ok((app.state, outcome?))
}

/// Reads keys on a thread of its own. After a key that may open the editor it waits to be told to go on,
/// or it would take the editor's keys.
fn read_terminal(inbox: Sender<Message>, editor_keys: Vec<Key>) -> Sender<()> {
    let (resume, resumed) = mpsc::channel();
    thread::spawn(move || {
        while let Ok(event) = event::read() {
            let pauses = matches!(event, TerminalEvent::Key(key) if editor_keys.contains(&key.into()));
            if inbox.send(Message::Terminal(event, Instant::now())).is_err() || (pauses && resumed.recv().is_err()) {
                return;
            }
        }
        let _ = inbox.send(Message::Signal(libc::SIGHUP));
    });
    resume
}

fn draw(screen: &mut Screen, app: &mut App) -> io::Result<()> {
    queue!(screen.backend_mut(), BeginSynchronizedUpdate)?;
    screen.draw(|frame| app.draw(frame))?;
    queue!(screen.backend_mut(), EndSynchronizedUpdate)?;
    screen.backend_mut().flush()
}

struct Workbench {
    app: App,
    screen: Screen,
    engine: Engine,
    sender: Sender<Message>,
    resume_input: Sender<()>,
    editor_keys: Vec<Key>,
    store: Store,
    journal: PathBuf,
}

impl Workbench {
    fn serve(&mut self, inbox: &Receiver<Message>) -> Result<u8> {
        let (mut drawn_at, mut draw_at, mut save_at) = (Instant::now(), None::<Instant>, None::<Instant>);
        loop {
            let wake_at = draw_at.into_iter().chain(save_at).min();
            let first = inbox
                .recv_timeout(wake_at.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now())))
                .ok();
            // Everything that is waiting is handled before the next frame, within reason.
            for message in first.into_iter().chain(inbox.try_iter().take(2_000)) {
                let streams =
                    matches!(&message, Message::Engine(record) if matches!(record.event, Event::Transient(_)));
                let due =
                    if streams || matches!(message, Message::Colours) { drawn_at + STREAM_FRAME } else { drawn_at };
                draw_at = Some(draw_at.map_or(due, |earlier| earlier.min(due)));
                if matches!(message, Message::Terminal(..)) {
                    save_at = Some(Instant::now() + TYPING_PAUSE);
                }
                if let Some(code) = self.handle(message)? {
                    return Ok(code);
                }
            }
            let now = Instant::now();
            if save_at.take_if(|at| *at <= now).is_some() {
                self.engine.send(Request::SaveInput(self.app.input.text()));
            }
            if draw_at.is_some_and(|at| at <= now) {
                draw(&mut self.screen, &mut self.app)?;
                self.carry_out_effects()?;
                (drawn_at, draw_at) = (now, self.app.state.is_busy().then_some(now + SPINNER_FRAME));
            }
        }
    }

    /// Gives an exit code when it is time to go.
    fn handle(&mut self, message: Message) -> Result<Option<u8>> {
        let mut paused = false;
        match message {
            Message::Terminal(TerminalEvent::Key(key), at) => {
                paused = self.editor_keys.contains(&key.into());
                if key.kind != KeyEventKind::Release {
                    self.app.key(key, at);
                }
            }
            Message::Terminal(TerminalEvent::Paste(text), _) => self.app.paste(&text),
            Message::Terminal(..) => {}
            Message::Engine(record) => self.app.event(&record),
            Message::Colours => self.app.chat.colours_arrived(),
            Message::Output(call, lines) => self.app.output_loaded(call, lines),
            Message::Older(entries) => self.app.older_loaded(entries),
            Message::Signal(number) => return Ok(Some(128 + number as u8)),
        }
        let quits = self.carry_out_effects()?;
        if paused {
            let _ = self.resume_input.send(());
        }
        Ok(quits.then_some(0))
    }

    /// Says whether one of them was to quit.
    fn carry_out_effects(&mut self) -> Result<bool> {
        for effect in std::mem::take(&mut self.app.effects) {
            match effect {
                Effect::Quit => return Ok(true),
                Effect::Request(request) => self.engine.send(request),
                Effect::LoadOutput(call, hash) => {
                    let path = self.store.path(hash);
                    let read = move || {
                        std::fs::read(&path)
                            .unwrap_or_else(|error| format!("Cannot read {}: {error}", path.display()).into_bytes())
                    };
                    self.in_background(move || Message::Output(call, overlay::Page::split(&read())));
                }
                Effect::LoadOlder(seq) => {
                    let journal = self.journal.clone();
                    self.in_background(move || Message::Older(entries_before(&journal, seq).unwrap_or_default()));
                }
                Effect::Edit(file, hunk, text) => {
                    match terminal::edit(&file.path, &text) {
                        Ok(text) => self.engine.send(Request::EditHunk { file, hunk, text }),
                        Err(error) => self.app.hint = Some(format!("{error:#}")),
                    }
                    // Forget what was drawn, so that all of it is drawn again.
                    queue!(self.screen.backend_mut(), Clear(ClearType::All))?;
                    self.screen.swap_buffers();
                }
            }
        }
        Ok(false)
    }

    fn in_background(&self, work: impl FnOnce() -> Message + Send + 'static) {
        let sender = self.sender.clone();
        thread::spawn(move || sender.send(work()));
    }
}
