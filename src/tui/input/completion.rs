//! The list above Chat's input: commands after `/`, and files and definitions after `@`.

use ratatui::style::Style;
use ratatui::text::Line;

use super::action::Action;
use super::commands;
use super::text_box::TextBox;
use crate::protocol::{Request, SavedPrompt};
use crate::tui::render::text::{clip, clip_path, pad_to, width_of};
use crate::tui::render::theme::Theme;

const MAX_ROWS: usize = 10;
const DETAIL_COLUMN: usize = 13;

#[derive(Clone)]
pub struct Candidate {
    pub label: String,
    pub detail: String,
    /// What replaces the word at the caret.
    pub text: String,
}

#[derive(Default)]
pub struct Completion {
    /// The word at the caret, if it starts with `@` or is a command.
    word: Option<String>,
    /// The session's last answer, which stays on the screen until the next so that the list does not flicker.
    mentions: Vec<Candidate>,
    /// The word that `mentions` were found for.
    answered_word: String,
    /// `None` until the user moves in the list.
    selected: Option<usize>,
    is_dismissed: bool,
}

impl Completion {
    /// Follows the word at the caret of `text_box`, which is `None` while that lacks the keyboard.
    pub fn follow(&mut self, text_box: Option<&TextBox>) -> Vec<Request> {
        let word = text_box.and_then(completable_word);
        if word == self.word.as_deref() {
            return Vec::new();
        }
        let query = word.and_then(|word| word.strip_prefix('@'));
        let mut requests = Vec::new();
        if let Some(query) = query {
            requests.push(Request::Complete(query.to_owned()));
        }
        if word == Some("/") {
            requests.push(Request::ListSavedPrompts);
        }
        if query.is_none() {
            self.mentions.clear();
            self.answered_word.clear();
        }
        self.word = word.map(str::to_owned);
        self.selected = None;
        self.is_dismissed = false;
        requests
    }

    /// What follows the `@` of the word at the caret.
    pub fn query(&self) -> Option<&str> {
        self.word.as_deref()?.strip_prefix('@')
    }

    pub fn set_mentions(&mut self, query: &str, mentions: Vec<Candidate>) {
        if self.query().is_some() {
            self.answered_word = format!("@{query}");
            self.mentions = mentions;
        }
    }

    fn candidates(&self, saved_prompts: &[SavedPrompt]) -> Vec<Candidate> {
        let Some(word) = self.word.as_ref().filter(|_| !self.is_dismissed) else { return Vec::new() };
        if word.starts_with('@') {
            return self.mentions.clone();
        }
        let start = word.to_lowercase();
        let matching = commands::usages(saved_prompts).filter(|usage| usage.name.starts_with(&start));
        matching
            .map(|usage| Candidate {
                label: usage.name.to_owned(),
                detail: usage.description.to_owned(),
                text: usage.name.to_owned(),
            })
            .collect()
    }

    /// Returns whether the list is open and took the action.
    pub fn act(&mut self, action: Action, text_box: &mut TextBox, saved_prompts: &[SavedPrompt]) -> bool {
        let candidates = self.candidates(saved_prompts);
        let at = self.selected.unwrap_or(0);
        let Some(chosen) = candidates.get(at).or(candidates.last()) else { return false };
        match action {
            Action::EarlierMessage => self.selected = Some((at + candidates.len() - 1) % candidates.len()),
            Action::LaterMessage => self.selected = Some((at + 1) % candidates.len()),
            Action::Back if self.query().is_some() => self.is_dismissed = true,
            Action::Submit if !self.enter_completes(&candidates) => return false,
            Action::Submit | Action::NextPane => text_box.replace_word_at_caret(&format!("{} ", chosen.text)),
            _ => return false,
        }
        true
    }

    /// Enter sends a word that was typed out in full, and never takes a candidate that was found for an earlier word.
    fn enter_completes(&self, candidates: &[Candidate]) -> bool {
        let is_current = self.word.as_ref() == Some(&self.answered_word);
        let is_typed_out = candidates.iter().any(|candidate| candidate.text == self.answered_word);
        self.selected.is_some() || (is_current && !is_typed_out)
    }

    pub fn rows(
        &self,
        saved_prompts: &[SavedPrompt],
        theme: &Theme,
        width: usize,
        height: usize,
    ) -> Vec<Line<'static>> {
        let candidates = self.candidates(saved_prompts);
        let height = height.min(MAX_ROWS);
        let selected = self.selected.unwrap_or(0).min(candidates.len().saturating_sub(1));
        let mut rows = Vec::new();
        for (at, candidate) in candidates.iter().enumerate().skip((selected + 1).saturating_sub(height)).take(height) {
            let style = if self.query().is_some() { Style::new() } else { theme.key };
            let mut spans = clip_path(&candidate.label, style, width);
            spans.push(" ".into());
            pad_to(&mut spans, DETAIL_COLUMN);
            spans.extend(clip(&candidate.detail, theme.faint, width.saturating_sub(width_of(&spans))));
            pad_to(&mut spans, width);
            rows.push(if at == selected { Line::from(spans).style(theme.selected) } else { spans.into() });
        }
        rows
    }
}

fn completable_word(text_box: &TextBox) -> Option<&str> {
    let word = text_box.word_at_caret();
    let is_command = word.starts_with('/') && text_box.single_line() == Some(word);
    (word.starts_with('@') || is_command).then_some(word)
}
