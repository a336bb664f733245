//! The list above Chat's input: commands after `/`, and files and definitions after `@`.

use ratatui::style::Style;
use ratatui::text::Line;

use super::action::Action;
use super::app::App;
use super::commands::COMMANDS;
use super::text::{clip, clip_path, width_of};
use crate::protocol::{Choice, Request, SavedPrompt};

const ROWS: usize = 10;

#[derive(Default)]
pub struct Completion {
    pub saved_prompts: Vec<SavedPrompt>,
    /// The word at the caret, if it starts with `@` or is a command.
    word: Option<String>,
    /// The engine's last answer, which stays on the screen until the next so that the list does not flicker.
    mentions: (String, Vec<Choice>),
    /// `None` until the user moves in the list.
    selected: Option<usize>,
    is_dismissed: bool,
}

impl Completion {
    pub fn answered(&mut self, query: &str, choices: &[Choice]) {
        if self.word.is_some() {
            self.mentions = (format!("@{query}"), choices.to_vec());
        }
    }

    pub fn choices(&self) -> Vec<Choice> {
        let Some(word) = self.word.as_ref().filter(|_| !self.is_dismissed) else { return Vec::new() };
        if word.starts_with('@') {
            return self.mentions.1.clone();
        }
        let is_free = |saved: &&SavedPrompt| COMMANDS.iter().all(|(name, ..)| *name != saved.name);
        let saved = self
            .saved_prompts
            .iter()
            .filter(is_free)
            .map(|saved| (&*saved.name, &*saved.arguments, &*saved.description));
        let matching =
            COMMANDS.iter().copied().chain(saved).filter(|(name, ..)| name.starts_with(&word.to_lowercase()));
        let choice = |(name, _, description): (&str, &str, &str)| Choice {
            label: name.to_owned(),
            detail: description.to_owned(),
            command: name.to_owned(),
        };
        matching.map(choice).collect()
    }
}

impl App {
    /// After each change to the input.
    pub fn follow_caret(&mut self) {
        let word = self.input.word_at_caret().filter(|_| self.typing);
        let word = word
            .filter(|word| word.starts_with('@') || (word.starts_with('/') && self.input.single_line() == Some(word)));
        if word == self.completion.word {
            return;
        }
        let query = |word: &Option<String>| word.as_ref()?.strip_prefix('@').map(str::to_owned);
        if query(&word) != query(&self.completion.word) {
            self.request(Request::Complete(query(&word)));
        }
        if word.as_deref() == Some("/") {
            self.request(Request::ListSavedPrompts);
        }
        let list = &mut self.completion;
        if query(&word).is_none() {
            list.mentions = Default::default();
        }
        list.word = word;
        list.selected = None;
        list.is_dismissed = false;
    }

    /// Says whether an open list took the action.
    pub fn act_on_completion(&mut self, action: Action) -> bool {
        let choices = self.completion.choices();
        let list = &mut self.completion;
        let (Some(word), Some(chosen)) = (&list.word, choices.get(list.selected.unwrap_or(0)).or(choices.last()))
        else {
            return false;
        };
        let is_mention = word.starts_with('@');
        let at = list.selected.unwrap_or(0);
        // Enter sends what was typed out in full, and never takes an answer to an earlier query.
        let completes = list.selected.is_some()
            || (is_mention && list.mentions.0 == *word && choices.iter().all(|choice| choice.command != *word));
        match action {
            // A command that came back from the history must not trap the keys that walk it.
            Action::EarlierMessage | Action::LaterMessage if self.recalled.is_some() => return false,
            Action::EarlierMessage => list.selected = Some((at + choices.len() - 1) % choices.len()),
            Action::LaterMessage => list.selected = Some((at + 1) % choices.len()),
            Action::Back if is_mention => list.is_dismissed = true,
            Action::NextPane => self.input.replace_before_caret(word, &format!("{} ", chosen.command)),
            Action::Submit if completes => self.input.replace_before_caret(word, &format!("{} ", chosen.command)),
            _ => return false,
        }
        true
    }

    pub fn completion_rows(&self, width: usize, height: usize) -> Vec<Line<'static>> {
        let theme = &self.look.theme;
        let choices = self.completion.choices();
        let height = height.min(ROWS);
        let selected = self.completion.selected.unwrap_or(0).min(choices.len().saturating_sub(1));
        let row = |(at, choice): (usize, &Choice)| {
            let mut spans =
                clip_path(&choice.label, if choice.label.starts_with('/') { theme.key } else { Style::new() }, width);
            spans.push(" ".repeat(13_usize.saturating_sub(width_of(&spans)).max(1)).into());
            spans.extend(clip(&choice.detail, theme.faint, width.saturating_sub(width_of(&spans))));
            spans.push(" ".repeat(width.saturating_sub(width_of(&spans))).into());
            if at == selected { Line::from(spans).style(theme.selected) } else { spans.into() }
        };
        choices.iter().enumerate().skip((selected + 1).saturating_sub(height)).take(height).map(row).collect()
    }
}
