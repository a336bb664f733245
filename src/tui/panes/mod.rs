//! The panes, which one has the keyboard, and the panels below them.
//!
//! A new pane implements `Pane` in a file of its own. It needs a `PaneId`, a field in `Panes` and a place in `arrange`.

mod calls;
mod chat;
pub mod diff;
pub mod focus;
mod layout;
mod logs;
mod pane;
mod plan;
pub mod question;
pub mod recipes;
mod timeline;

use std::collections::BTreeMap;

use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::Span;

use super::input::action::{Action, Direction, KeyHint, key_hints};
use super::input::composer::Composer;
use super::input::keymap::Scope;
use super::input::search::Search;
use super::intent::{Intent, Purpose};
use super::render::scene::Scene;
use crate::journal::{State, TimelineView};
use crate::protocol::{Event, Record};
use chat::{ChatPane, Conversation};
use diff::DiffPane;
use focus::{Focus, PaneId};
use layout::{WIDTH_FOR_ALL_PANES, arrange};
use logs::LogsPane;
use pane::{Pane, PaneBox};
use plan::PlanPane;
use timeline::TimelinePane;

/// How far back the panes are scrolled, which decides whether entries are read from the journal.
#[derive(PartialEq, Eq)]
pub enum Scrollback {
    /// Each pane shows the newest entries.
    AtNewest,
    Between,
    /// A pane has reached the first entry that is loaded.
    AtFirstEntry,
}

pub struct Panes {
    plan: PlanPane,
    diff: DiffPane,
    logs: LogsPane,
    /// Takes the place of `logs` when a journal is only watched.
    timeline: Option<TimelinePane>,
    chat: ChatPane,
    focus: Focus,
    /// Diff gets the keyboard as soon as there is a draft, unless a key comes first.
    opens_on_draft: bool,
    is_zoomed: bool,
    searches: BTreeMap<PaneId, Search>,
    /// Where each pane was last drawn.
    areas: Vec<(PaneId, Rect)>,
}

impl Panes {
    /// With the keyboard in Chat's input, which holds `typed`.
    pub fn new(typed: &str) -> Self {
        Self {
            plan: PlanPane::default(),
            diff: DiffPane::default(),
            logs: LogsPane::default(),
            timeline: None,
            chat: ChatPane::new(typed),
            focus: Focus::Typing,
            opens_on_draft: false,
            is_zoomed: false,
            searches: BTreeMap::new(),
            areas: Vec::new(),
        }
    }

    pub fn read_only(focused: PaneId) -> Self {
        Self { timeline: Some(TimelinePane::new()), focus: Focus::Pane(focused), ..Self::new("") }
    }

    pub fn opening_on_draft(self) -> Self {
        Self { opens_on_draft: true, ..self }
    }

    fn get(&self, id: PaneId) -> &dyn Pane {
        match (id, &self.timeline) {
            (PaneId::Plan, _) => &self.plan,
            (PaneId::Diff, _) => &self.diff,
            (PaneId::Logs, Some(timeline)) => timeline,
            (PaneId::Logs, None) => &self.logs,
            (PaneId::Chat, _) => &self.chat,
        }
    }

    /// The pane, and the search that is in force there.
    fn get_mut(&mut self, id: PaneId) -> (&mut dyn Pane, Option<&Search>) {
        let pane: &mut dyn Pane = match (id, &mut self.timeline) {
            (PaneId::Plan, _) => &mut self.plan,
            (PaneId::Diff, _) => &mut self.diff,
            (PaneId::Logs, Some(timeline)) => timeline,
            (PaneId::Logs, None) => &mut self.logs,
            (PaneId::Chat, _) => &mut self.chat,
        };
        (pane, self.searches.get(&id))
    }

    pub fn diff(&self) -> &DiffPane {
        &self.diff
    }

    pub fn diff_mut(&mut self) -> &mut DiffPane {
        &mut self.diff
    }

    pub fn composer(&self) -> &Composer {
        self.chat.composer()
    }

    pub fn composer_mut(&mut self) -> &mut Composer {
        self.chat.composer_mut()
    }

    pub fn conversation_mut(&mut self) -> &mut Conversation {
        self.chat.conversation_mut()
    }

    /// The place in the journal, if one is being watched.
    pub fn timeline(&self) -> Option<&TimelineView> {
        self.timeline.as_ref().map(TimelinePane::view)
    }

    pub fn focus(&self) -> Focus {
        self.focus
    }

    pub fn set_focus(&mut self, focus: Focus) {
        self.focus = focus;
    }

    /// Going to Chat goes to its input, if it has one.
    pub fn go_to(&mut self, pane: PaneId) {
        self.focus = if pane == PaneId::Chat && self.timeline.is_none() { Focus::Typing } else { Focus::Pane(pane) };
    }

    /// Call when the user has pressed a key: the keyboard must then stay where they put it.
    pub fn stop_opening_on_draft(&mut self) {
        self.opens_on_draft = false;
    }

    fn draft_arrived(&mut self) {
        if std::mem::take(&mut self.opens_on_draft) {
            self.go_to(PaneId::Diff);
        }
    }

    pub fn pane_at(&self, position: Position) -> Option<PaneId> {
        self.areas.iter().find(|(_, area)| area.contains(position)).map(|(pane, _)| *pane)
    }

    pub fn event(&mut self, record: &Record) {
        let focus = self.focus;
        for id in PaneId::ALL {
            let (pane, _) = self.get_mut(id);
            pane.event(record, focus);
        }
        if matches!(record.event, Event::DraftChanged { .. }) {
            self.draft_arrived();
        }
    }

    /// Starts afresh on a session that has been opened from its journal.
    pub fn restore(&mut self, state: &State) {
        self.diff = DiffPane::default();
        self.logs = LogsPane::default();
        *self.conversation_mut() = Conversation::default();
        self.searches.clear();
        if self.composer().text_box().is_empty() {
            self.composer_mut().text_box_mut().set_text(&state.input);
        }
        self.opens_on_draft &= !state.draft.is_empty() && state.input.is_empty();
        self.draft_arrived();
    }

    /// Shows another place in the watched journal.
    pub fn show(&mut self, view: TimelineView) {
        if let Some(timeline) = &mut self.timeline {
            timeline.show(view);
        }
        self.diff.mark_stale();
        self.conversation_mut().clear_cache();
    }

    /// Call after each frame.
    pub fn scrollback(&mut self) -> Scrollback {
        let chat_wants_older = self.conversation_mut().take_wants_older();
        let logs_want_older = self.logs.take_wants_older();
        if !self.conversation_mut().is_scrolled() && self.logs.is_following() {
            Scrollback::AtNewest
        } else if chat_wants_older || logs_want_older {
            Scrollback::AtFirstEntry
        } else {
            Scrollback::Between
        }
    }

    /// The focused pane's own mode, or else its search. `Action::Back` leaves it.
    pub fn mode(&self) -> Option<Scope> {
        let id = self.focus.pane();
        self.get(id).mode().or(self.searches.contains_key(&id).then_some(Scope::Matches))
    }

    /// The focused pane's tables of the keymap, the most specific first.
    pub fn scopes(&self) -> Vec<Scope> {
        if self.focus == Focus::Typing {
            return vec![Scope::Typing];
        }
        let timeline = self.timeline.as_ref().map(|_| Scope::Timeline);
        let scopes = [self.mode(), self.get(self.focus.pane()).scope(), Some(Scope::NotTyping), timeline];
        scopes.into_iter().flatten().collect()
    }

    pub fn hints(&self, scene: &Scene<'_>) -> Vec<KeyHint> {
        use Action::{Accept, Back, NextMatch, NextPane, PreviousMatch, Quit, Zoom};
        let pane = self.get(self.focus.pane());
        if self.focus == Focus::Typing {
            self.chat.typing_hints(scene)
        } else if self.mode() == Some(Scope::Matches) {
            [key_hints(&[NextMatch, PreviousMatch]), vec![(Back, "end search")], key_hints(&[Accept])].concat()
        } else if scene.read_only {
            [pane.read_only_hints(), key_hints(&[NextPane, Zoom, Quit])].concat()
        } else {
            pane.hints(scene)
        }
    }

    pub fn act(&mut self, action: Action, scene: &Scene<'_>) -> Vec<Intent> {
        if self.composer_mut().act_on_completion(action) {
            return Vec::new();
        }
        let focused = self.focus.pane();
        match action {
            Action::NextPane => self.go_to(focused.next()),
            Action::PreviousPane => self.go_to(focused.previous()),
            Action::ShowPlan => self.go_to(PaneId::Plan),
            Action::ShowDiff => self.go_to(PaneId::Diff),
            Action::ShowLogs => self.go_to(PaneId::Logs),
            Action::ShowChat | Action::StartTyping => self.go_to(PaneId::Chat),
            Action::StartCommand => {
                self.go_to(PaneId::Chat);
                if self.composer().text_box().is_empty() {
                    self.composer_mut().text_box_mut().insert("/");
                }
            }
            Action::Zoom => self.is_zoomed = !self.is_zoomed,
            Action::Search => {
                self.focus = Focus::Pane(focused);
                let title = format!("Search {}", focused.name());
                return vec![Intent::OpenPrompt { title, text: String::new(), purpose: Purpose::Search }];
            }
            Action::NextMatch => return self.find(Direction::Forward, scene),
            Action::PreviousMatch => return self.find(Direction::Backward, scene),
            Action::Copy => return vec![self.get(focused).copy(scene)],
            Action::Back if self.focus == Focus::Typing => self.focus = Focus::Pane(PaneId::Chat),
            Action::Back if self.mode() == Some(Scope::Matches) => {
                self.searches.remove(&focused);
            }
            Action::Back if self.mode().is_none() => self.is_zoomed = false,
            _ if self.timeline.is_some() && TimelinePane::GLOBAL_ACTIONS.contains(&action) => {
                return self.act_on(PaneId::Logs, action, scene);
            }
            _ => return self.act_on(focused, action, scene),
        }
        Vec::new()
    }

    /// Gives the action to one pane, whether it has the keyboard or not.
    pub fn act_on(&mut self, id: PaneId, action: Action, scene: &Scene<'_>) -> Vec<Intent> {
        let (pane, _) = self.get_mut(id);
        pane.act(action, scene)
    }

    /// Starts a search in the focused pane. An empty text ends it.
    pub fn search(&mut self, text: &str, scene: &Scene<'_>) -> Vec<Intent> {
        let id = self.focus.pane();
        match Search::new(text) {
            Some(search) => self.searches.insert(id, search),
            None => self.searches.remove(&id),
        };
        let (pane, _) = self.get_mut(id);
        pane.restart_search();
        self.find(Direction::Forward, scene)
    }

    fn find(&mut self, direction: Direction, scene: &Scene<'_>) -> Vec<Intent> {
        match self.get_mut(self.focus.pane()) {
            (pane, Some(search)) => pane.find(search, direction, scene),
            (_, None) => Vec::new(),
        }
    }

    /// `has_keyboard` is false while an overlay has it.
    pub fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, scene: &Scene<'_>, has_keyboard: bool) {
        let focused = self.focus.pane();
        let is_typing = has_keyboard && self.focus == Focus::Typing;
        let has_tabs = self.is_zoomed || area.width < WIDTH_FOR_ALL_PANES;
        self.areas = if has_tabs { vec![(focused, area)] } else { arrange(area, focused, scene) };
        for (id, area) in self.areas.clone() {
            let title = if has_tabs { self.tabs(scene) } else { vec![self.title(id, scene)] };
            let (pane, search) = self.get_mut(id);
            let is_focused = id == focused;
            let pane_box =
                PaneBox { area, title, footer: Vec::new(), is_focused, is_typing, search, theme: scene.theme() };
            pane.draw(frame, pane_box, scene);
        }
    }

    fn title(&self, id: PaneId, scene: &Scene<'_>) -> Span<'static> {
        let style = if id == self.focus.pane() { scene.theme().focus } else { Style::new() };
        Span::styled(label(id, self.get(id).badge(scene)), style)
    }

    /// The names of all panes, for the border of the one that has the screen to itself.
    fn tabs(&self, scene: &Scene<'_>) -> Vec<Span<'static>> {
        let tab = |id: PaneId| {
            if id == self.focus.pane() {
                self.title(id, scene).patch_style(scene.theme().selected)
            } else {
                Span::raw(label(id, self.get(id).hidden_badge(scene)))
            }
        };
        PaneId::ALL.map(tab).into()
    }
}

fn label(id: PaneId, badge: Option<String>) -> String {
    match badge {
        Some(badge) => format!(" {} {} {badge} ", id.number(), id.name()),
        None => format!(" {} {} ", id.number(), id.name()),
    }
}
