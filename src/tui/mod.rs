//! The workbench. One thread owns the screen and waits for nothing but its inbox.

mod action;
mod app;
mod attention;
mod burst;
mod chat;
mod colours;
mod commands;
mod completion;
mod diff;
mod frames;
mod highlight;
mod hints;
mod input;
mod key;
mod keymap;
mod keys;
mod logs;
mod look;
mod markdown;
mod overlay;
mod pickers;
mod picture;
mod plan;
mod recipes;
mod scene;
mod screen;
mod search;
mod snapshot;
mod status;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod theme;
mod watching;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{self, Event as TerminalEvent, KeyEvent, KeyEventKind};

use crate::config::Config;
use crate::draft::{Draft, Lines};
use crate::journal::{Entry, Move, State, Timeline, TimelineView, entries_before};
use crate::protocol::{Event, Record, Request, Transient};
use crate::repo::Project;
use crate::session::{Engine, Setup};
use action::Action;
use app::{App, Effect};
use attention::Attention;
use burst::{Burst, Keyboard, Part};
use colours::Heard;
use frames::Frames;
pub use keymap::Keymap;
use keymap::{Key, Scope};
use look::Look;
pub use picture::Format;
use scene::Scene;
pub use snapshot::{KeySequence, snapshot};
pub use terminal::on_signals;
pub use text::harmless;

/// Streamed text and live output are drawn at most this often. Keys are drawn at once.
const STREAM_FRAME: Duration = Duration::from_millis(50);
const SPINNER_FRAME: Duration = Duration::from_millis(120);
/// The half-typed message is saved after this much quiet.
const TYPING_PAUSE: Duration = Duration::from_millis(700);

enum Message {
    /// Keys that arrived together, and when the first did.
    Keys(Vec<KeyEvent>, Instant),
    Terminal(TerminalEvent),
    Engine(Arc<Record>),
    View(Box<TimelineView>),
    Colours,
    /// Whether the terminal's background is light.
    Background(bool),
    /// `None` if the whole output is no longer stored.
    Output(u64, Option<Lines>),
    Older(Vec<Arc<Entry>>),
    Signal(i32),
}

/// Where what the panes show comes from.
enum Source {
    Session(Engine),
    Journal(Option<Sender<Move>>),
}

/// Runs the workbench until the user quits, with `typed` ready in Chat. Gives the last state and the exit code.
pub fn run(mut setup: Setup, typed: &str) -> Result<(State, u8)> {
    let (sender, inbox) = mpsc::channel();
    let config = setup.config.clone();
    let (look, keymap) = look_and_keys(&config, &sender, &mut setup.config.warnings)?;
    let mut app = App::new(look, keymap, status::project_label(&setup), typed);
    app.opens_on_draft = setup.session.exists() || !setup.review.draft.is_empty() || setup.review.recipe.is_some();
    app.state.journal = setup.session.path().to_owned();
    let project = setup.project.clone();
    let events = sender.clone();
    let start =
        || Source::Session(Engine::start(setup, Box::new(move |record| drop(events.send(Message::Engine(record))))));
    let (mut app, source, outcome) = take_screen(app, project, &config, sender, &inbox, start)?;
    if let Source::Session(engine) = source {
        engine.send(Request::SaveInput(app.input.text()));
    }
    for message in inbox.try_iter() {
        if let Message::Engine(record) = message {
            app.state.apply(&record);
        }
    }
    Ok((app.state, outcome?))
}

/// Shows a journal, a patch or both, until the user quits. Gives the exit code.
pub fn watch(timeline: Option<Timeline>, patch: Option<Draft>, project: &Project, config: &Config) -> Result<u8> {
    let (sender, inbox) = mpsc::channel();
    let mut problems = Vec::new();
    let (look, keymap) = look_and_keys(config, &sender, &mut problems)?;
    let app = App { hint: problems.pop(), ..App::read_only(look, keymap, patch) };
    let views = sender.clone();
    let show = move |view| drop(views.send(Message::View(Box::new(view))));
    let start = || Source::Journal(timeline.map(|timeline| watching::follow(timeline, show)));
    take_screen(app, project.clone(), config, sender, &inbox, start)?.2
}

fn look_and_keys(config: &Config, inbox: &Sender<Message>, problems: &mut Vec<String>) -> Result<(Look, Keymap)> {
    let inbox = inbox.clone();
    Ok((
        Look::of(config, Arc::new(move || drop(inbox.send(Message::Colours))), problems)?,
        Keymap::of(config, problems)?,
    ))
}

/// Draws the first frame before `start` runs, and gives the terminal back before it returns.
fn take_screen(
    mut app: App,
    project: Project,
    config: &Config,
    sender: Sender<Message>,
    inbox: &Receiver<Message>,
    start: impl FnOnce() -> Source,
) -> Result<(App, Source, Result<u8>)> {
    let signals = sender.clone();
    on_signals(move |signal| drop(signals.send(Message::Signal(signal))))?;
    let (_takeover, mut opening) = terminal::Takeover::begin(config.settings.ui.mouse)?;
    let mut screen = Frames::new()?;
    let mut attention = Attention::new(config.settings.ui.notify);
    opening.extend(colours::ASK_FOR_BACKGROUND.bytes().chain(attention.update(&app.state, &app.project).into_bytes()));
    screen.draw(opening, |frame| app.draw(frame))?;
    // Submitting may be a choice in the palette.
    let leaving = [Action::Edit, Action::EditInput, Action::Submit, Action::Suspend];
    let scopes = [Scope::Diff, Scope::Typing, Scope::NotTyping, Scope::Anywhere];
    let editor_keys: Vec<Key> =
        scopes.iter().flat_map(|scope| leaving.map(|action| app.keymap.keys(&[*scope], action))).flatten().collect();
    let theme_file = config.inputs.folders.theme_file();
    let resume_input = read_terminal(sender.clone(), editor_keys.clone());
    let mut workbench = Workbench {
        app,
        screen,
        source: start(),
        sender,
        resume_input,
        editor_keys,
        project,
        attention,
        theme_file,
        unsent: Vec::new(),
    };
    let outcome = workbench.serve(inbox);
    Ok((workbench.app, workbench.source, outcome))
}

/// Reads keys on a thread of its own. After a key that may open the editor it waits to be told to go on,
/// or it would take the editor's keys.
fn read_terminal(inbox: Sender<Message>, editor_keys: Vec<Key>) -> Sender<()> {
    let (resume, resumed) = mpsc::channel();
    thread::spawn(move || {
        // Resizes are heard of only from the first poll on, so one before it needs a frame of its own.
        let _ = event::poll(Duration::ZERO);
        let _ = inbox.send(Message::Terminal(TerminalEvent::Resize(0, 0)));
        let mut answer = colours::Answer::default();
        while let Ok(messages) = read_burst(&mut answer) {
            for message in messages {
                let pauses = matches!(&message, Message::Keys(keys, _) if may_open_editor(keys, &editor_keys));
                if inbox.send(message).is_err() || (pauses && resumed.recv().is_err()) {
                    return;
                }
            }
        }
        let _ = inbox.send(Message::Signal(libc::SIGHUP));
    });
    resume
}

/// Waits for the terminal. Gives the keys that arrive together as one message, and then what ended them.
fn read_burst(answer: &mut colours::Answer) -> std::io::Result<Vec<Message>> {
    let mut event = event::read()?;
    let mut keys = Vec::new();
    let at = Instant::now();
    let other = loop {
        let TerminalEvent::Key(key) = event else { break Some(Message::Terminal(event)) };
        match answer.hear(key) {
            Heard::Key if key.kind != KeyEventKind::Release => keys.push(key),
            Heard::Key | Heard::Part => {}
            Heard::Whole(is_light) => break Some(Message::Background(is_light)),
        }
        // Twice, since a poll whose time runs out while this thread is not running does not look at all.
        if !event::poll(burst::patience(&keys))? && !event::poll(burst::patience(&keys))? {
            break None;
        }
        event = event::read()?;
    };
    Ok((!keys.is_empty()).then_some(Message::Keys(keys, at)).into_iter().chain(other).collect())
}

fn may_open_editor(keys: &[KeyEvent], editor_keys: &[Key]) -> bool {
    keys.iter().any(|key| editor_keys.contains(&Key::from(*key)))
}

struct Workbench {
    app: App,
    screen: Frames,
    source: Source,
    sender: Sender<Message>,
    resume_input: Sender<()>,
    editor_keys: Vec<Key>,
    project: Project,
    attention: Attention,
    theme_file: std::path::PathBuf,
    /// For the terminal, with the next frame.
    unsent: Vec<u8>,
}

impl Workbench {
    fn serve(&mut self, inbox: &Receiver<Message>) -> Result<u8> {
        let mut drawn_at = Instant::now();
        let mut draw_at = None::<Instant>;
        let mut save_at = None::<Instant>;
        loop {
            let wake_at = draw_at.into_iter().chain(save_at).min();
            let first = inbox
                .recv_timeout(wake_at.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now())))
                .ok();
            // Everything that is waiting is handled before the next frame, within reason.
            for message in first.into_iter().chain(inbox.try_iter().take(2_000)) {
                let streams = matches!(&message, Message::Engine(record) if matches!(&record.event, Event::Transient(update) if !matches!(update, Transient::Completions { .. })));
                // A new session's first few events are one change to the screen, not one each.
                let settles = matches!(message, Message::Engine(_))
                    && !self.app.opens_on_draft
                    && self.app.started.elapsed() < STREAM_FRAME;
                let due = if streams || settles || matches!(message, Message::Colours) {
                    drawn_at + STREAM_FRAME
                } else {
                    drawn_at
                };
                draw_at = Some(draw_at.map_or(due, |earlier| earlier.min(due)));
                if matches!(message, Message::Keys(..) | Message::Terminal(_)) {
                    save_at = Some(Instant::now() + TYPING_PAUSE);
                }
                if let Some(code) = self.handle(message)? {
                    return Ok(code);
                }
            }
            let now = Instant::now();
            if save_at.take_if(|at| *at <= now).is_some() {
                self.request(Request::SaveInput(self.app.input.text()));
            }
            if draw_at.is_some_and(|at| at <= now) {
                self.unsent.extend(self.attention.update(&self.app.state, &self.app.project).bytes());
                self.screen.draw(std::mem::take(&mut self.unsent), |frame| self.app.draw(frame))?;
                self.carry_out_effects()?;
                drawn_at = now;
                draw_at = self.app.is_busy().then_some(now + SPINNER_FRAME);
            }
        }
    }

    /// Gives an exit code when it is time to go.
    fn handle(&mut self, message: Message) -> Result<Option<u8>> {
        let mut paused = false;
        match message {
            Message::Keys(keys, at) => {
                paused = may_open_editor(&keys, &self.editor_keys);
                self.attention.last_key = at;
                if self.take_burst(Burst::new(keys), at)? {
                    return Ok(Some(0));
                }
            }
            Message::Terminal(TerminalEvent::Paste(text)) => self.app.paste(&text),
            Message::Terminal(TerminalEvent::Mouse(event)) => self.app.mouse(event),
            Message::Terminal(TerminalEvent::FocusGained) => self.attention.has_focus = true,
            Message::Terminal(TerminalEvent::FocusLost) => self.attention.has_focus = false,
            Message::Terminal(_) => {}
            Message::Background(is_light) if is_light == self.app.look.is_light => {}
            Message::Background(is_light) => {
                self.app.look.is_light = is_light;
                self.app.set_theme(&self.app.look.name.clone());
            }
            Message::Engine(record) => {
                self.attention.is_wanted |= matches!(record.event, Event::TurnEnded { .. } | Event::Asked { .. });
                self.app.event(&record)
            }
            Message::Colours => self.app.chat.colours_arrived(),
            Message::View(view) => self.app.show(*view),
            Message::Output(call, Some(lines)) => self.app.output_loaded(call, lines),
            Message::Output(_, None) => {
                self.app.hint = Some("Only the start and end of this output are still stored.".to_owned())
            }
            Message::Older(entries) => self.app.older_loaded(entries),
            Message::Signal(number) => return Ok(Some(128 + number as u8)),
        }
        let quits = self.carry_out_effects()?;
        if paused {
            let _ = self.resume_input.send(());
        }
        Ok(quits.then_some(0))
    }

    /// Says whether one of its keys was to quit.
    fn take_burst(&mut self, mut burst: Burst, at: Instant) -> Result<bool> {
        loop {
            let app = &self.app;
            let is_command = app.input.single_line().is_some_and(|line| line.starts_with('/'));
            let is_mid_message = app.typing && app.overlays.is_empty() && !app.input.is_empty() && !is_command;
            let keyboard = Keyboard { keymap: &app.keymap, scopes: app.scopes(), is_mid_message };
            match burst.next_part(&keyboard) {
                None => return Ok(false),
                Some(Part::Text(text)) => self.app.paste(&text),
                Some(Part::Keys(keys)) => {
                    for key in keys {
                        self.app.key(key, at);
                        if self.carry_out_effects()? {
                            return Ok(true);
                        }
                    }
                }
            }
        }
    }

    /// Says whether one of them was to quit.
    fn carry_out_effects(&mut self) -> Result<bool> {
        for effect in std::mem::take(&mut self.app.effects) {
            match effect {
                Effect::Quit => return Ok(true),
                Effect::Request(request) => self.request(request),
                Effect::Move(step) => {
                    if let Source::Journal(Some(moves)) = &self.source {
                        let _ = moves.send(step);
                    }
                }
                Effect::LoadOutput(call, hash) => {
                    let path = self.project.store().path(hash);
                    self.in_background(move || {
                        Message::Output(call, std::fs::read(path).ok().map(|bytes| overlay::Page::split(&bytes)))
                    });
                }
                Effect::LoadOlder(seq) => {
                    let journal = self.app.state.journal.clone();
                    let project = self.project.clone();
                    self.in_background(move || {
                        Message::Older(entries_before(&journal, &project, seq).unwrap_or_default())
                    });
                }
                Effect::Edit(file, hunk, text) => {
                    match terminal::edit(&file.path, &text) {
                        Ok(text) => self.request(Request::EditHunk { file, hunk, text }),
                        Err(error) => self.app.hint = Some(format!("{error:#}")),
                    }
                    self.screen_was_lent()?;
                }
                Effect::EditInput(text) => {
                    match terminal::edit("message.md".as_ref(), text.as_bytes()) {
                        Ok(text) => self.app.input_edited(&String::from_utf8_lossy(&text)),
                        Err(error) => self.app.hint = Some(format!("{error:#}")),
                    }
                    self.screen_was_lent()?;
                }
                Effect::Suspend => {
                    terminal::suspend()?;
                    self.screen_was_lent()?;
                }
                Effect::Copy(text) => crossterm::queue!(self.unsent, CopyToClipboard::to_clipboard_from(text))?,
                Effect::SaveTheme(name) => {
                    let text = format!(
                        "# Written by /theme. It wins over config.toml.\n[ui]\ntheme = {}\n",
                        toml::Value::from(name)
                    );
                    if let Err(error) = crate::repo::write_atomically(&self.theme_file, text.as_bytes()) {
                        self.app.hint = Some(format!(
                            "The theme lasts only until you quit: {}: {error}",
                            self.theme_file.display()
                        ));
                    }
                }
            }
        }
        Ok(false)
    }

    fn screen_was_lent(&mut self) -> std::io::Result<()> {
        self.attention.forget_title();
        self.screen.forget()
    }

    fn request(&self, request: Request) {
        if let Source::Session(engine) = &self.source {
            engine.send(request);
        }
    }

    fn in_background(&self, work: impl FnOnce() -> Message + Send + 'static) {
        let sender = self.sender.clone();
        thread::spawn(move || sender.send(work()));
    }
}
