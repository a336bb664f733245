//! The Chat pane: the conversation, and below it the input.

mod conversation;
mod entries;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Span;
use ratatui::widgets::{Clear, Paragraph};

use super::focus::Focus;
use super::pane::{Pane, PaneBox, review_hint};
use crate::protocol::{Event, Outcome, Record, Role};
use crate::tui::input::action::{Action, Direction, KeyHint, key_hints};
use crate::tui::input::composer::Composer;
use crate::tui::input::keymap::Scope;
use crate::tui::input::search::{Search, not_found};
use crate::tui::intent::{Intent, Menu};
use crate::tui::render::scene::Scene;
use crate::tui::render::widgets::split_off_bottom;
pub use conversation::Conversation;

const MAX_INPUT_ROWS: u16 = 10;

pub struct ChatPane {
    conversation: Conversation,
    composer: Composer,
}

impl ChatPane {
    pub fn new(typed: &str) -> Self {
        Self { conversation: Conversation::default(), composer: Composer::with(typed) }
    }

    pub fn conversation_mut(&mut self) -> &mut Conversation {
        &mut self.conversation
    }

    pub fn composer(&self) -> &Composer {
        &self.composer
    }

    pub fn composer_mut(&mut self) -> &mut Composer {
        &mut self.composer
    }

    /// The hints while the input has the keyboard.
    pub fn typing_hints(&self, scene: &Scene<'_>) -> Vec<KeyHint> {
        use Action::*;
        let state = scene.state;
        let stopped_early = state.last_outcome.as_ref().is_some_and(|outcome| *outcome != Outcome::Done);
        let enter = if state.turn_running {
            "queue"
        } else if self.composer.needs_a_model(state) {
            "choose a model"
        } else if stopped_early && self.composer.text_box().is_empty() {
            "go on"
        } else {
            "send"
        };
        [
            vec![(Submit, enter)],
            review_hint(scene),
            key_hints(&[NewLine, NextPane, Palette]),
            vec![(Back, "leave input")],
        ]
        .concat()
    }

    fn submit(&mut self, scene: &Scene<'_>) -> Vec<Intent> {
        match self.composer.submit(scene.state) {
            Ok(intents) => {
                self.conversation.act(Action::Bottom);
                intents
            }
            Err(advice) => vec![Intent::Hint(advice)],
        }
    }

    /// The line between the conversation and the input. It joins the border, so it is drawn after that.
    fn rule(&self, pane_box: &PaneBox<'_>) -> Span<'static> {
        let label = if self.conversation.is_scrolled() { " ↓ more below " } else { "" };
        let width = usize::from(pane_box.area.width) - 2;
        Span::styled(format!("├{label:─^width$}┤"), pane_box.border_style())
    }

    fn draw_completions(&self, frame: &mut Frame<'_>, above_input: Rect, scene: &Scene<'_>) {
        let rows = self.composer.completion_rows(scene.theme(), above_input.width.into(), above_input.height.into());
        let [_, area] = split_off_bottom(above_input, rows.len() as u16);
        frame.render_widget(Clear, area);
        frame.render_widget(Paragraph::new(rows), area);
    }
}

impl Pane for ChatPane {
    fn draw(&mut self, frame: &mut Frame<'_>, pane_box: PaneBox<'_>, scene: &Scene<'_>) {
        let inner = pane_box.inner();
        if scene.read_only {
            let rows = self.conversation.rows(scene, inner.width, inner.height);
            return pane_box.draw(frame, inner, rows, "The conversation appears here.");
        }
        let text_box = self.composer.text_box();
        let input_height = text_box.height(inner.width, (inner.height / 2).clamp(1, MAX_INPUT_ROWS));
        let [above, input] = split_off_bottom(inner, input_height);
        let [above, rule_area] = split_off_bottom(above, 1);
        let placeholder =
            if scene.state.turn_running { "Type to steer the agent" } else { "A request, @file, /help or !command" };
        text_box.draw(frame, input, scene.theme(), placeholder, pane_box.is_typing);

        let rows = self.conversation.rows(scene, above.width, above.height);
        let rule = self.rule(&pane_box);
        let rule_area = Rect { x: pane_box.area.x, width: pane_box.area.width, ..rule_area };
        pane_box.draw(frame, above, rows, "");
        frame.render_widget(rule, rule_area);
        self.draw_completions(frame, above, scene);
    }

    fn act(&mut self, action: Action, scene: &Scene<'_>) -> Vec<Intent> {
        match action {
            Action::Submit => return self.submit(scene),
            Action::EarlierMessage => self.composer.step(Direction::Backward, scene.state),
            Action::LaterMessage => self.composer.step(Direction::Forward, scene.state),
            _ => self.conversation.act(action),
        }
        Vec::new()
    }

    /// The pane is read from its end, so the next match is an earlier one.
    fn find(&mut self, search: &Search, direction: Direction, scene: &Scene<'_>) -> Vec<Intent> {
        if self.conversation.find(search, direction.reversed(), scene) { Vec::new() } else { not_found() }
    }

    fn restart_search(&mut self) {
        self.conversation.restart_search();
    }

    fn copy(&self, _scene: &Scene<'_>) -> Intent {
        Intent::OpenMenu(Menu::Copy)
    }

    fn hints(&self, scene: &Scene<'_>) -> Vec<KeyHint> {
        use Action::*;
        [review_hint(scene), key_hints(&[StartTyping, Search, Copy, ShowRecipes, Up, Down, NextPane, Zoom, Quit])]
            .concat()
    }

    fn scope(&self) -> Option<Scope> {
        Some(Scope::Chat)
    }

    fn event(&mut self, record: &Record, _focus: Focus) {
        match &record.event {
            Event::Message { message } if message.role == Role::Assistant && record.is_main() => {
                self.conversation.end_stream(record.seq);
            }
            Event::TurnEnded { .. } => self.conversation.end_stream(record.seq),
            _ => {}
        }
    }

    fn badge(&self, scene: &Scene<'_>) -> Option<String> {
        scene.state.turn_running.then(|| scene.spinner.to_owned())
    }
}
