//! The layers of the screen: overlays, over the panels, over the panes. An action goes to the topmost that takes it.

use std::time::Instant;

use crossterm::event::{MouseEvent, MouseEventKind};
use ratatui::Frame;
use ratatui::layout::Rect;

use crate::journal::State;
use crate::protocol::Request;
use crate::tui::input::action::{Action, KeyHint, key_hints};
use crate::tui::input::burst::Keyboard;
use crate::tui::input::keymap::{Keymap, Scope};
use crate::tui::input::text_box::TextBox;
use crate::tui::intent::{Effect, Intent, Menu, PageKind, Purpose};
use crate::tui::overlays::help::help_page;
use crate::tui::overlays::{Overlay, Overlays, Picker, menus};
use crate::tui::panes::Panes;
use crate::tui::panes::focus::{Focus, PaneId};
use crate::tui::panes::question::{Answered, QuestionPanel};
use crate::tui::panes::recipes::RecipesPanel;
use crate::tui::render::scene::Scene;
use crate::tui::render::widgets::split_off_bottom;

/// How far one step of the mouse's wheel scrolls.
const WHEEL_ROWS: usize = 3;

pub struct Compositor {
    keymap: Keymap,
    overlays: Overlays,
    question: QuestionPanel,
    recipes: RecipesPanel,
    panes: Panes,
}

impl Compositor {
    pub fn new(keymap: Keymap, panes: Panes) -> Self {
        Self {
            keymap,
            overlays: Overlays::default(),
            question: QuestionPanel::default(),
            recipes: RecipesPanel::default(),
            panes,
        }
    }

    pub fn keymap(&self) -> &Keymap {
        &self.keymap
    }

    pub fn panes(&self) -> &Panes {
        &self.panes
    }

    pub fn panes_mut(&mut self) -> &mut Panes {
        &mut self.panes
    }

    pub fn overlays(&self) -> &Overlays {
        &self.overlays
    }

    pub fn overlays_mut(&mut self) -> &mut Overlays {
        &mut self.overlays
    }

    pub fn recipes_mut(&mut self) -> &mut RecipesPanel {
        &mut self.recipes
    }

    /// The keymap's tables in force, the most specific first.
    pub fn scopes(&self, state: &State) -> Vec<Scope> {
        let mut scopes = match self.overlays.scopes() {
            Some(scopes) => scopes,
            None if self.recipes.is_open() => vec![Scope::Recipes],
            None => self.panes.scopes(),
        };
        if !state.questions.is_empty() && !scopes.contains(&Scope::Typing) {
            scopes.insert(0, Scope::Question);
        }
        scopes.push(Scope::Anywhere);
        scopes
    }

    pub fn keyboard(&self, state: &State) -> Keyboard<'_> {
        Keyboard::new(&self.keymap, self.scopes(state), self.overlays.purpose())
    }

    /// The input that has the keyboard.
    pub fn text_box_mut(&mut self) -> Option<&mut TextBox> {
        if !self.overlays.is_empty() {
            self.overlays.text_box_mut()
        } else if self.panes.focus() == Focus::Typing && !self.recipes.is_open() {
            Some(self.panes.composer_mut().text_box_mut())
        } else {
            None
        }
    }

    /// Whether a paste would close a page or the list of recipes on its way to Chat.
    pub fn paste_would_close_something(&self) -> bool {
        match self.overlays.top() {
            Some(overlay) => matches!(overlay, Overlay::Page(_)),
            None => self.recipes.is_open(),
        }
    }

    /// The input that a paste goes to. That is Chat's, unless an overlay has one.
    pub fn paste_target(&mut self) -> &mut TextBox {
        match self.overlays.text_box_mut() {
            Some(text_box) => text_box,
            None => self.panes.composer_mut().text_box_mut(),
        }
    }

    pub fn paste(&mut self, text: &str) {
        match self.overlays.top_mut() {
            _ if text.is_empty() => {}
            Some(Overlay::Prompt(prompt)) => prompt.paste(text),
            Some(Overlay::Picker(picker)) => picker.paste(text),
            // A watched journal has no input in Chat.
            _ if self.panes.timeline().is_some() => {}
            _ => {
                self.overlays.close_all();
                self.recipes.close();
                self.panes.go_to(PaneId::Chat);
                self.panes.composer_mut().text_box_mut().insert_folded(text);
            }
        }
    }

    /// The wheel scrolls what is under the pointer, and a click goes there.
    pub fn mouse(&mut self, event: MouseEvent, scene: &Scene<'_>) -> Vec<Intent> {
        let pane = self.panes.pane_at((event.column, event.row).into());
        let (scroll, select) = match (event.kind, pane) {
            (MouseEventKind::ScrollUp, _) => (Action::Up, Action::EarlierMessage),
            (MouseEventKind::ScrollDown, _) => (Action::Down, Action::LaterMessage),
            (MouseEventKind::Down(_), Some(pane)) if self.overlays.is_empty() => return vec![Intent::Focus(pane)],
            _ => return Vec::new(),
        };
        if matches!(self.overlays.top(), Some(Overlay::Picker(_))) {
            return self.act_on_top_layer(select, scene);
        }
        let mut intents = Vec::new();
        for _ in 0..WHEEL_ROWS {
            intents.extend(match pane {
                Some(pane) if self.overlays.is_empty() && !self.recipes.is_open() => {
                    self.panes.act_on(pane, scroll, scene)
                }
                _ => self.act_on_top_layer(scroll, scene),
            });
        }
        intents
    }

    pub fn act(&mut self, action: Action, pressed_at: Instant, scene: &Scene<'_>) -> Vec<Intent> {
        let overlay_has_input = matches!(self.overlays.top(), Some(Overlay::Picker(_) | Overlay::Prompt(_)));
        match action {
            Action::Help => self.toggle_help(scene),
            Action::Palette | Action::SearchHistory if overlay_has_input => {}
            Action::Palette => return vec![Intent::OpenMenu(Menu::Palette)],
            Action::SearchHistory => return vec![Intent::OpenMenu(Menu::History)],
            Action::Expand => self.panes.conversation_mut().act(action),
            Action::GoToQuestion => return Vec::from_iter(self.go_to_question(scene.state)),
            Action::Allow | Action::AllowForSession | Action::Deny => {
                return Vec::from_iter(self.answer(action, pressed_at, scene.state));
            }
            // The editor would write a provider's key to a file.
            Action::EditInput if matches!(self.overlays.purpose(), Some(Purpose::Key(_))) => {}
            Action::EditInput | Action::NewLine | Action::ClearInput => match self.text_box_mut() {
                Some(text_box) if action == Action::EditInput => {
                    return vec![Effect::EditInput(text_box.text()).into()];
                }
                Some(text_box) if action == Action::NewLine => text_box.insert("\n"),
                Some(text_box) => text_box.set_text(""),
                None => {}
            },
            _ => return self.act_on_top_layer(action, scene),
        }
        Vec::new()
    }

    fn act_on_top_layer(&mut self, action: Action, scene: &Scene<'_>) -> Vec<Intent> {
        if !self.overlays.is_empty() {
            return self.overlays.act(action, self.panes.diff().document());
        }
        if self.recipes.takes(action) {
            return self.recipes.act(action, self.panes.diff().as_drawn());
        }
        self.recipes.close();
        let leaves_diff =
            action == Action::Back && self.panes.focus().pane() == PaneId::Diff && self.panes.mode().is_none();
        if action == Action::ShowRecipes {
            self.recipes.open()
        } else if leaves_diff && self.recipes.reopen() {
            Vec::new()
        } else {
            self.panes.act(action, scene)
        }
    }

    /// Searches the open page, or else the focused pane.
    pub fn search(&mut self, text: &str, scene: &Scene<'_>) -> Vec<Intent> {
        match self.overlays.top_mut() {
            Some(Overlay::Page(page)) => page.search(text),
            _ => self.panes.search(text, scene),
        }
    }

    fn toggle_help(&mut self, scene: &Scene<'_>) {
        if matches!(self.overlays.top(), Some(Overlay::Page(page)) if page.kind() == PageKind::Help) {
            return self.overlays.close_top();
        }
        let saved_prompts = self.panes.composer().saved_prompts();
        let page = help_page(&self.keymap, &self.scopes(scene.state), self.panes.focus().pane(), saved_prompts, scene);
        self.overlays.open(page);
    }

    pub fn open_menu(&mut self, menu: Menu, scene: &Scene<'_>) -> Option<Intent> {
        let picker = match menu {
            Menu::Files => Picker::of_files(self.panes.diff().listed_item()),
            Menu::Themes => Picker::of_themes(menus::themes(scene.look), scene.look.chosen()),
            Menu::Palette => Picker::new("Palette", menus::palette(&self.keymap, &self.scopes(scene.state), scene)),
            Menu::History => {
                Picker::new("Earlier messages", menus::history(self.panes.composer().history(), scene.state))
            }
            Menu::Copy => Picker::new("Copy", menus::copyable(scene.state)),
        };
        if picker.count(self.panes.diff().document()) == 0 {
            return Some(Intent::hint("There is nothing to choose from yet."));
        }
        self.overlays.open(picker);
        None
    }

    /// Leaves the input, so that keys can answer. A question that is cut short or covered also gets a page.
    fn go_to_question(&mut self, state: &State) -> Option<Intent> {
        if state.questions.is_empty() {
            return Some(Intent::hint("No question is waiting."));
        }
        if self.panes.focus() == Focus::Typing {
            self.panes.set_focus(Focus::Answering);
        }
        if self.question.has_shown_all() && self.overlays.is_empty() { None } else { self.question.open_page(state) }
    }

    fn answer(&mut self, action: Action, pressed_at: Instant, state: &State) -> Option<Intent> {
        match self.question.answer(action, pressed_at, state) {
            Answered::Ignored => None,
            Answered::NotSeenWhole => {
                let key = self.keymap.name(&self.scopes(state), Action::GoToQuestion);
                Some(Intent::Hint(format!("Press {key} to see all of it first.")))
            }
            Answered::With { question, answer } => {
                self.overlays.close_pages(PageKind::Question(question));
                if state.questions.len() == 1 && self.panes.focus() == Focus::Answering {
                    self.panes.set_focus(Focus::Typing);
                }
                Some(Request::Answer { question, answer }.into())
            }
        }
    }

    /// The most useful actions, the best first.
    pub fn hints(&self, scene: &Scene<'_>) -> Vec<KeyHint> {
        if let Some(hints) = self.overlays.hints() {
            return hints;
        }
        let mut hints = if scene.is_busy { key_hints(&[Action::Interrupt]) } else { Vec::new() };
        hints.extend(if self.recipes.is_open() { self.recipes.hints() } else { self.panes.hints(scene) });
        hints
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, scene: &Scene<'_>) {
        let scopes = self.scopes(scene.state);
        let area = self.question.draw(frame, area, scene, &self.keymap, &scopes);
        let area = self.recipes.draw(frame, area, scene.theme());
        let [body, prompt] = split_off_bottom(area, self.overlays.prompt_height(area.as_size()));
        if !self.overlays.has_page() {
            self.panes.draw(frame, body, scene, self.overlays.is_empty());
        }
        self.overlays.draw(frame, body, prompt, self.panes.diff().document(), scene.theme());
    }
}
