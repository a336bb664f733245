//! Chat's input: the message being written, its completions and its history.

use ratatui::text::Line;

use super::action::{Action, Direction};
use super::commands;
use super::completion::{Candidate, Completion};
use super::history::History;
use super::text_box::TextBox;
use crate::journal::State;
use crate::protocol::{Models, Request, SavedPrompt};
use crate::tui::intent::Intent;
use crate::tui::render::theme::Theme;

pub struct Composer {
    text_box: TextBox,
    completion: Completion,
    history: History,
    saved_prompts: Vec<SavedPrompt>,
}

impl Composer {
    pub fn with(text: &str) -> Self {
        Self {
            text_box: TextBox::with(text),
            completion: Completion::default(),
            history: History::default(),
            saved_prompts: Vec::new(),
        }
    }

    pub fn text_box(&self) -> &TextBox {
        &self.text_box
    }

    pub fn text_box_mut(&mut self) -> &mut TextBox {
        &mut self.text_box
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn add_earlier_history(&mut self, lines: &[String]) {
        self.history.prepend(lines);
    }

    pub fn saved_prompts(&self) -> &[SavedPrompt] {
        &self.saved_prompts
    }

    pub fn set_saved_prompts(&mut self, prompts: Vec<SavedPrompt>) {
        self.saved_prompts = prompts;
    }

    pub fn set_mentions(&mut self, query: &str, mentions: Vec<Candidate>) {
        self.completion.set_mentions(query, mentions);
    }

    /// Call after each key or paste. Returns the requests that the list of completions needs.
    pub fn update_completion(&mut self, has_keyboard: bool) -> Vec<Request> {
        self.completion.follow(has_keyboard.then_some(&self.text_box))
    }

    /// Asks again what the `@` word at the caret may mean, if there is one.
    pub fn mention_request(&self) -> Option<Request> {
        Some(Request::Complete(self.completion.query()?.to_owned()))
    }

    /// Returns whether the list of completions is open and took the action.
    pub fn act_on_completion(&mut self, action: Action) -> bool {
        // A command that came back from the history must not trap the keys that walk through it.
        let walks_history =
            self.history.is_recalling() && matches!(action, Action::EarlierMessage | Action::LaterMessage);
        !walks_history && self.completion.act(action, &mut self.text_box, &self.saved_prompts)
    }

    pub fn completion_rows(&self, theme: &Theme, width: usize, height: usize) -> Vec<Line<'static>> {
        self.completion.rows(&self.saved_prompts, theme, width, height)
    }

    /// Moves the caret a row, or from the first or last row, through the history.
    pub fn step(&mut self, direction: Direction, state: &State) {
        if !self.text_box.move_caret(direction)
            && let Some(line) = self.history.step(direction, self.text_box.text(), state)
        {
            self.text_box.set_text(&line);
        }
    }

    /// Whether Enter has nothing to send, and no model to send it to.
    pub fn needs_a_model(&self, state: &State) -> bool {
        state.model_advice.is_some() && self.text_box.is_empty()
    }

    /// Empties the input, and returns what its line asks for.
    /// A mistyped command stays, and the error says what to type.
    pub fn submit(&mut self, state: &State) -> Result<Vec<Intent>, String> {
        if self.needs_a_model(state) {
            return Ok(vec![Request::Models(Models::ListProviders).into()]);
        }
        let line = self.text_box.text();
        let mut intents = vec![commands::parse(&line, &self.saved_prompts)?];
        if !line.trim().is_empty() && !commands::may_hold_a_key(&line) {
            self.history.push(line.clone());
            intents.push(Request::AddToHistory(line).into());
        }
        self.text_box.set_text("");
        self.history.stop_recalling();
        Ok(intents)
    }
}
