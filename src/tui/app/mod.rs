//! Turns keys into actions, and carries out the intents that come back. Whatever needs I/O is left as an effect.

mod compositor;
mod events;
mod hints;
mod replay;
mod replies;
mod session_view;
mod status;

use std::time::Instant;

use crossterm::event::{KeyEvent, MouseEvent};
use ratatui::Frame;
use ratatui::layout::{Rect, Size};
use ratatui::style::Style;
use ratatui::widgets::Paragraph;

use super::input::action::Action;
use super::input::burst::{Burst, BurstSplitter, Part};
use super::input::keymap::Keymap;
use super::intent::{Effect, Intent, PageKind};
use super::overlays::{Overlay, Page, Prompt, log_entry};
use super::panes::focus::{Focus, PaneId};
use super::panes::{Panes, Scrollback};
use super::render::colours::Background;
use super::render::look::Look;
use super::render::scene::Scene;
use super::render::text::paragraph;
use super::render::widgets::split_off_bottom;
use crate::draft::{Draft, Lines};
use crate::journal::TimelineView;
use crate::protocol::Request;
use crate::session::Update;
use crate::text::count;
use compositor::Compositor;
use replay::Replay;
pub use session_view::{SPINNER_FRAME, SessionView};

const SMALLEST_SCREEN: Size = Size::new(30, 8);

pub struct App {
    session: SessionView,
    compositor: Compositor,
    look: Look,
    /// The project's root, as the status line shows it.
    project: String,
    bursts: BurstSplitter,
    replay: Option<Replay>,
    /// One line in answer to the last key, until the next.
    hint: Option<String>,
    /// The action that quits if it is also the next one.
    armed: Option<Action>,
    effects: Vec<Effect>,
}

impl App {
    pub fn new(session: SessionView, panes: Panes, look: Look, keymap: Keymap, project: String) -> Self {
        Self {
            session,
            compositor: Compositor::new(keymap, panes),
            look,
            project,
            bursts: BurstSplitter::default(),
            replay: None,
            hint: None,
            armed: None,
            effects: Vec::new(),
        }
    }

    /// Without a session: the panes show what `show` gives them, with `patch` in place of its draft.
    pub fn read_only(patch: Option<Draft>, look: Look, keymap: Keymap) -> Self {
        let panes = Panes::read_only(if patch.is_some() { PaneId::Diff } else { PaneId::Logs });
        Self::new(SessionView::read_only(patch), panes, look, keymap.without(Action::needs_a_session), String::new())
    }

    pub fn scene(&self) -> Scene<'_> {
        self.session.scene(&self.look)
    }

    pub fn panes(&self) -> &Panes {
        self.compositor.panes()
    }

    /// What is in Chat's input.
    pub fn typed(&self) -> String {
        self.panes().composer().text_box().text()
    }

    pub fn session_mut(&mut self) -> &mut SessionView {
        &mut self.session
    }

    pub fn into_session(self) -> SessionView {
        self.session
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    pub fn set_hint(&mut self, hint: String) {
        self.hint = Some(hint);
    }

    /// Keys from the terminal, which may be a paste without brackets.
    pub fn burst(&mut self, burst: Burst) {
        let at = burst.at;
        self.bursts.start(burst, &self.compositor.keyboard(self.session.state()));
        self.handle_burst(at);
    }

    /// A key that is known to have been pressed, at that time.
    pub fn key(&mut self, key: KeyEvent, at: Instant) {
        self.bursts.start_typed(vec![key]);
        self.handle_burst(at);
    }

    fn handle_burst(&mut self, at: Instant) {
        self.compositor.panes_mut().stop_opening_on_draft();
        while let Some(part) = self.bursts.next_part(&self.compositor.keyboard(self.session.state())) {
            self.hint = None;
            match part {
                Part::Key(key) => self.handle_key(key, at),
                Part::Text(text) => self.paste(&text),
                Part::Ambiguous(keys) => self.replay = Replay::paste(keys, &mut self.compositor, self.session.state()),
            }
            self.after_input();
        }
    }

    fn handle_key(&mut self, key: KeyEvent, at: Instant) {
        let replay = self.replay.take();
        match self.compositor.keyboard(self.session.state()).action(key) {
            Some(Action::ReplayKeys) => match replay.and_then(|replay| replay.undo_paste(&mut self.compositor)) {
                Some(keys) => self.bursts.start_typed(keys),
                None => self.set_hint("No keys have just been taken for a paste.".to_owned()),
            },
            Some(action) => self.act(action, at),
            None => {
                self.armed = None;
                self.replay = replay.and_then(|replay| replay.followed_by(key, self.compositor.keymap()));
                if let Some(text_box) = self.compositor.text_box_mut() {
                    text_box.key(key);
                }
            }
        }
    }

    /// Pasted text is never taken for keys.
    pub fn paste(&mut self, text: &str) {
        self.replay = None;
        self.compositor.paste(text);
        self.after_input();
    }

    pub fn mouse(&mut self, event: MouseEvent) {
        self.replay = None;
        let intents = self.compositor.mouse(event, &self.session.scene(&self.look));
        self.perform_all(intents);
        self.after_input();
    }

    /// What the user's editor has made of the input that had the keyboard.
    pub fn input_edited(&mut self, text: &str) {
        if let Some(text_box) = self.compositor.text_box_mut() {
            text_box.set_text(text.trim_end());
        }
        self.after_input();
    }

    /// Brings the previewed theme and the list of completions in line with the input.
    fn after_input(&mut self) {
        if let Some(Overlay::Picker(picker)) = self.compositor.overlays().top()
            && let Some(theme) = picker.previewed_theme().filter(|theme| *theme != self.look.chosen())
        {
            self.perform(Intent::UseTheme(theme.to_owned()));
        }
        let is_typing = self.panes().focus() == Focus::Typing;
        let requests = self.compositor.panes_mut().composer_mut().update_completion(is_typing);
        self.effects.extend(requests.into_iter().map(Effect::Request));
    }

    fn act(&mut self, action: Action, at: Instant) {
        let is_repeat = self.armed.take() == Some(action);
        let scene = self.session.scene(&self.look);
        let intents = match action {
            Action::Interrupt if scene.is_busy => vec![Request::Cancel.into()],
            Action::Interrupt if !self.compositor.overlays().is_empty() => vec![Intent::Act(Action::Back)],
            Action::Interrupt | Action::Quit if is_repeat || scene.read_only => vec![Effect::Quit.into()],
            Action::Quit if !scene.is_busy => vec![Effect::Quit.into()],
            Action::Interrupt | Action::Quit => {
                self.armed = Some(action);
                let warning = if scene.is_busy { "Something is still running. " } else { "" };
                let key = self.compositor.keymap().name(&self.compositor.scopes(scene.state), action);
                vec![Intent::Hint(format!("{warning}Press {key} again to quit. The draft is kept."))]
            }
            Action::Suspend => vec![Effect::Suspend.into()],
            _ => self.compositor.act(action, at, &scene),
        };
        self.perform_all(intents);
    }

    fn perform_all(&mut self, intents: impl IntoIterator<Item = Intent>) {
        for intent in intents {
            self.perform(intent);
        }
    }

    fn perform(&mut self, intent: Intent) {
        match intent {
            Intent::Effect(effect) => {
                // The input is saved only after a pause, so these could otherwise save the command that asked for them.
                if matches!(effect, Effect::Request(Request::Resume(_) | Request::Save(_))) {
                    self.effects.push(Effect::Request(Request::SaveInput(self.typed())));
                }
                self.effects.push(effect);
            }
            Intent::Hint(text) => self.set_hint(text),
            Intent::Act(action) => self.act(action, Instant::now()),

            Intent::Focus(pane) => self.compositor.panes_mut().go_to(pane),
            Intent::OpenPrompt { title, text, purpose } => {
                self.compositor.overlays_mut().open(Prompt::new(title, &text, purpose));
            }
            Intent::OpenPage { kind, title, text } => {
                let mut page = Page::new(kind, title, text);
                if let PageKind::LogEntry(seq) = kind {
                    self.effects.extend(log_entry::fill(&mut page, seq, &self.session.scene(&self.look)));
                }
                self.compositor.overlays_mut().open(page);
            }
            Intent::OpenMenu(menu) => {
                let hint = self.compositor.open_menu(menu, &self.session.scene(&self.look));
                self.perform_all(hint);
            }
            Intent::Search(text) => {
                let intents = self.compositor.search(&text, &self.session.scene(&self.look));
                self.perform_all(intents);
            }
            Intent::GoToSection(section) => self.compositor.panes_mut().diff_mut().go_to_section(section),
            Intent::SetInput(text) => self.compositor.panes_mut().composer_mut().text_box_mut().set_text(&text),
            Intent::Copy(text) if text.is_empty() => self.set_hint("There is nothing to copy here.".to_owned()),
            Intent::Copy(text) => {
                self.set_hint(format!(
                    "Sent {} to the terminal's clipboard.",
                    count(text.lines().count(), "line", "lines")
                ));
                self.effects.push(Effect::Copy(text));
            }
            Intent::UseTheme(name) => {
                self.use_theme(&name);
            }
            Intent::KeepTheme(name) => {
                if self.use_theme(&name) {
                    self.effects.push(Effect::SaveTheme(name));
                }
            }
        }
    }

    /// Returns whether the theme could be loaded. If not, the hint says why.
    fn use_theme(&mut self, name: &str) -> bool {
        let outcome = self.look.choose(name);
        self.compositor.panes_mut().conversation_mut().clear_cache();
        if let Err(error) = &outcome {
            self.set_hint(format!("{error:#}"));
        }
        outcome.is_ok()
    }

    pub fn set_background(&mut self, background: Background) {
        if background != self.look.background() {
            self.look.set_background(background);
            self.perform(Intent::UseTheme(self.look.chosen().to_owned()));
        }
    }

    pub fn colours_arrived(&mut self) {
        self.compositor.panes_mut().conversation_mut().colours_arrived();
    }

    pub fn update(&mut self, update: Update) {
        self.session.apply(&update);
        let intent = match update {
            Update::Event(record) => events::show_event(&record, &mut self.compositor, &self.session.scene(&self.look)),
            Update::Reply { id, result } if self.session.is_commit_suggestion(id) => {
                replies::show_suggestion(result, &mut self.compositor)
            }
            Update::Reply { result, .. } => replies::show_reply(result, &mut self.compositor),
            Update::Restored(state) => {
                self.compositor.panes_mut().restore(&state);
                None
            }
            Update::IndexChanged => self.panes().composer().mention_request().map(Intent::from),
            Update::Busy(_) => None,
        };
        self.perform_all(intent);
    }

    /// Shows another moment of the watched journal.
    pub fn show(&mut self, mut view: TimelineView) {
        self.session.replace(std::mem::take(&mut view.state));
        self.compositor.panes_mut().show(view);
    }

    /// The whole output of a call has been read from the store.
    pub fn output_loaded(&mut self, call: u64, lines: Lines) {
        if let Some(page) = self.compositor.overlays_mut().page_mut(PageKind::LogEntry(call)) {
            page.set_lines(lines);
        }
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>) {
        let area = frame.area();
        if area.width < SMALLEST_SCREEN.width || area.height < SMALLEST_SCREEN.height {
            let rows = paragraph("".into(), "Galley needs more room.", Style::new(), area.width, Style::new());
            return frame.render_widget(Paragraph::new(rows), area);
        }
        let scene = self.session.scene(&self.look);
        let theme = scene.theme();
        let width = usize::from(area.width);
        self.compositor.panes_mut().diff_mut().refresh(&scene.state.draft);

        let timeline = self.compositor.panes().timeline();
        frame.render_widget(
            status::status_line(scene.state, timeline, &self.project, theme, width),
            Rect { height: 1, ..area },
        );
        let [body, bottom] = split_off_bottom(Rect { y: area.y + 1, height: area.height - 1, ..area }, 1);
        let problem = timeline.and_then(|view| view.problems.first()).map(String::as_str);
        let hint = self.hint.as_deref().or(self.replay.as_ref().map(Replay::hint)).or(problem);
        let body = hints::draw_hint(frame, body, hint, theme);
        self.compositor.draw(frame, body, &scene);
        let scopes = self.compositor.scopes(scene.state);
        let keys = hints::key_line(self.compositor.hints(&scene), self.compositor.keymap(), &scopes, theme, width);
        frame.render_widget(keys, bottom);
        self.look.finish(frame.buffer_mut());

        match self.compositor.panes_mut().scrollback() {
            Scrollback::AtNewest => self.session.drop_older(),
            Scrollback::Between => {}
            Scrollback::AtFirstEntry => self.effects.extend(self.session.request_older()),
        }
    }
}
