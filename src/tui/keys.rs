//! From a key to an action, and from the action to whoever has the keyboard.

use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseEvent, MouseEventKind};

use super::Scene;
use super::action::Action;
use super::app::{App, Effect, PANES, Pane};
use super::commands::{self, Typed};
use super::diff::Outcome;
use super::input::Input;
use super::keymap::Scope;
use super::overlay::{Among, Overlay, Page, Picker, Prompt, Purpose};
use super::search::Search;
use super::text::literal;
use crate::protocol::{Answer, Request};

impl App {
    /// The keymap's tables in force, the most specific first.
    pub fn scopes(&self) -> Vec<Scope> {
        let question = (!self.state.questions.is_empty()).then_some(Scope::Question);
        let matches = self.pattern_in(self.focus).map(|_| Scope::Matches);
        let scopes = match (self.overlays.last(), self.focus) {
            (Some(Overlay::Prompt(_) | Overlay::Picker(_)), _) => vec![Some(Scope::Typing)],
            (Some(Overlay::Page(page)), _) => {
                vec![question, page.search.as_ref().map(|_| Scope::Matches), Some(Scope::Page)]
            }
            (None, _) if self.recipes.is_open => vec![question, Some(Scope::Recipes)],
            (None, _) if self.typing => vec![Some(Scope::Typing)],
            (None, Pane::Diff) => {
                let lines = self.diff.is_selecting().then_some(Scope::Lines);
                let matches = self.diff.search.as_ref().map(|_| Scope::Matches);
                vec![question, lines.or(matches), Some(Scope::Diff), Some(Scope::NotTyping)]
            }
            (None, Pane::Logs) => vec![question, matches, Some(Scope::Logs), Some(Scope::NotTyping)],
            (None, Pane::Chat) => vec![question, matches, Some(Scope::Chat), Some(Scope::NotTyping)],
            (None, Pane::Plan) => vec![question, matches, Some(Scope::NotTyping)],
        };
        let timeline = (self.watching.is_some() && self.overlays.is_empty()).then_some(Scope::Timeline);
        scopes.into_iter().chain([timeline]).flatten().chain([Scope::Anywhere]).collect()
    }

    /// `at` is when the key was pressed.
    pub fn key(&mut self, key: KeyEvent, at: Instant) {
        self.hint = None;
        self.opens_on_draft = false;
        let armed = self.armed.take();
        match (self.keymap.action(&self.scopes(), key.into()), key.code) {
            (Some(action), _) => self.act(action, at, armed == Some(action)),
            // Esc and a key in quick succession arrive as Alt and that key. Only word motions are really Alt.
            (None, KeyCode::Char(letter))
                if key.modifiers - KeyModifiers::SHIFT == KeyModifiers::ALT
                    && !("bfd".contains(letter) && self.active_input().is_some()) =>
            {
                self.key(KeyCode::Esc.into(), at);
                self.key(key.code.into(), at);
            }
            (None, _) => self.active_input().into_iter().for_each(|input| input.key(key)),
        }
        self.preview_theme();
        self.follow_caret();
    }

    /// Pasted text is never taken for keys. Outside an input it goes to Chat's.
    pub fn paste(&mut self, text: &str) {
        if self.active_input().is_none() && self.watching.is_none() {
            self.overlays.clear();
            self.recipes.is_open = false;
            self.focus_on(Pane::Chat);
        }
        match self.overlays.is_empty() && self.typing {
            true => self.input.paste_folded(text),
            false => self.active_input().into_iter().for_each(|input| input.paste(text)),
        }
        self.follow_caret();
    }

    /// The wheel scrolls what is under the pointer, and a click goes there.
    pub fn mouse(&mut self, event: MouseEvent) {
        let under =
            self.areas.iter().find(|(_, area)| area.contains((event.column, event.row).into())).map(|(pane, _)| *pane);
        let (step, in_a_list) = match (event.kind, under) {
            (MouseEventKind::ScrollUp, _) => (Action::Up, Action::EarlierMessage),
            (MouseEventKind::ScrollDown, _) => (Action::Down, Action::LaterMessage),
            (MouseEventKind::Down(_), Some(pane)) if self.overlays.is_empty() => return self.focus_on(pane),
            _ => return,
        };
        let focus = self.focus;
        self.focus = under.filter(|_| self.overlays.is_empty()).unwrap_or(focus);
        match self.overlays.last() {
            Some(Overlay::Picker(_)) => self.act(in_a_list, Instant::now(), false),
            _ => (0..3).for_each(|_| self.act(step, Instant::now(), false)),
        }
        self.focus = focus;
        self.preview_theme();
    }

    /// What the user's editor has made of the input that had the keyboard.
    pub fn input_edited(&mut self, text: &str) {
        self.active_input().into_iter().for_each(|input| *input = Input::with(text.trim_end()));
    }

    fn active_input(&mut self) -> Option<&mut Input> {
        match self.overlays.last_mut() {
            Some(Overlay::Prompt(prompt)) => {
                if let Purpose::Commit { awaits_message, .. } = &mut prompt.purpose {
                    *awaits_message = false;
                }
                Some(&mut prompt.input)
            }
            Some(Overlay::Picker(list)) => Some(&mut list.filter),
            Some(Overlay::Page(_)) => None,
            None => self.typing.then_some(&mut self.input),
        }
    }

    pub fn act(&mut self, action: Action, at: Instant, is_repeat: bool) {
        match action {
            Action::Interrupt if self.is_busy() => self.request(Request::Cancel),
            Action::Interrupt if !self.overlays.is_empty() => self.act(Action::Back, at, false),
            Action::Interrupt | Action::Quit if is_repeat => self.effects.push(Effect::Quit),
            Action::Quit if !self.is_busy() => self.effects.push(Effect::Quit),
            Action::Interrupt if self.watching.is_some() => self.effects.push(Effect::Quit),
            Action::Interrupt | Action::Quit => {
                let warning = if self.state.is_busy() { "Something is still running. " } else { "" };
                self.hint = Some(format!(
                    "{warning}Press {} again to quit. The draft is kept.",
                    self.keymap.name(&self.scopes(), action)
                ));
                self.armed = Some(action);
            }
            Action::Help => self.show_help(),
            // A key must not reach a file by way of the editor.
            Action::EditInput if matches!(self.overlays.last(), Some(Overlay::Prompt(prompt)) if matches!(prompt.purpose, Purpose::Secret(_))) =>
                {}
            Action::EditInput => {
                let text = self.active_input().map(|input| input.text());
                self.effects.extend(text.map(Effect::EditInput));
            }
            Action::Palette | Action::SearchHistory
                if matches!(self.overlays.last(), Some(Overlay::Picker(_) | Overlay::Prompt(_))) => {}
            Action::Palette => self.open_palette(),
            Action::SearchHistory => self.open_history(),
            Action::Copy => self.copy(),
            Action::Suspend => self.effects.push(Effect::Suspend),
            Action::Expand => self.chat.act(action),
            Action::GoToQuestion => self.go_to_question(),
            Action::Allow => self.answer(Answer::Allow, at),
            Action::AllowForSession => self.answer(Answer::AllowForSession, at),
            Action::Deny => self.answer(Answer::Deny, at),
            Action::NewLine => self.active_input().into_iter().for_each(|input| input.paste("\n")),
            Action::ClearInput => self.active_input().into_iter().for_each(|input| *input = Input::with("")),
            _ => match self.overlays.pop() {
                Some(overlay) => self.act_on_overlay(overlay, action),
                None if self.act_on_timeline(action)
                    || self.act_on_recipes(action)
                    || self.act_on_completion(action) => {}
                None => self.act_on_panes(action),
            },
        }
    }

    fn show_help(&mut self) {
        if matches!(self.overlays.last(), Some(Overlay::Page(page)) if page.title == "Help") {
            self.overlays.pop();
        } else {
            let mut page = Page::new("Help", self.help().as_bytes());
            page.hanging_indent = 20;
            self.overlays.push(Overlay::Page(page));
        }
    }

    fn go_to_question(&mut self) {
        let Some((_, question)) = self.state.questions.first_key_value() else {
            self.hint = Some("No question is waiting.".to_owned());
            return;
        };
        self.left_the_input |= std::mem::take(&mut self.typing);
        if let Some((_, since, whole)) = &mut self.question_shown
            && (!*whole || !self.overlays.is_empty())
        {
            *since = Instant::now();
            *whole = true;
            self.overlays.push(Overlay::Page(Page::new(
                &question.title,
                format!("{}\n\n{}", question.subject, question.reason).as_bytes(),
            )));
        }
    }

    /// A key answers only the question that was on the screen when it was pressed.
    fn answer(&mut self, answer: Answer, at: Instant) {
        let Some((question, _, whole)) = self.question_shown.filter(|(_, since, _)| *since <= at) else { return };
        let Some(asked) = self.state.questions.get(&question) else { return };
        let answer = match answer {
            Answer::AllowForSession if asked.can_allow_for_project => Answer::AllowForProject,
            Answer::AllowForSession if !asked.can_allow_for_session => return,
            answer => answer,
        };
        if answer.allows() && !whole {
            self.hint = Some(format!(
                "Press {} to see all of it first.",
                self.keymap.name(&self.scopes(), Action::GoToQuestion)
            ));
            return;
        }
        self.overlays.retain(|overlay| !matches!(overlay, Overlay::Page(page) if page.title == asked.title));
        if self.state.questions.len() == 1 && std::mem::take(&mut self.left_the_input) {
            self.focus_on(Pane::Chat);
        }
        self.request(Request::Answer { question, answer });
    }

    /// The overlay has been taken off the stack, and goes back unless the action closes it.
    fn act_on_overlay(&mut self, mut overlay: Overlay, action: Action) {
        match (&mut overlay, action) {
            (Overlay::Page(page), Action::Back) if page.search.is_some() => page.search = None,
            (Overlay::Picker(picker), Action::Back) => return self.close_picker(picker, None),
            (_, Action::Back) | (Overlay::Page(_), Action::Open) => return,
            (Overlay::Page(_), Action::NextPane | Action::PreviousPane) => return self.act_on_panes(action),
            (Overlay::Page(_), Action::Search) => {
                self.overlays.push(overlay);
                return self.prompt("Search".to_owned(), "", Purpose::Search);
            }
            (Overlay::Page(page), _) => self.hint = (!page.act(action)).then(|| "Not found.".to_owned()),
            (Overlay::Prompt(prompt), Action::Submit) if self.submit_prompt(prompt) => return,
            (Overlay::Prompt(prompt), Action::EarlierMessage | Action::LaterMessage) => {
                _ = prompt.input.step(action == Action::EarlierMessage)
            }
            (Overlay::Picker(picker), Action::Submit) => {
                return self.close_picker(picker, picker.chosen(&self.diff.files));
            }
            (Overlay::Picker(list), Action::EarlierMessage) => list.selected = list.selected.saturating_sub(1),
            (Overlay::Picker(list), Action::LaterMessage) => list.selected += 1,
            (Overlay::Picker(list), Action::PageUp) => list.selected = list.selected.saturating_sub(10),
            (Overlay::Picker(list), Action::PageDown) => list.selected += 10,
            _ => {}
        }
        self.overlays.push(overlay);
    }

    /// Says whether the prompt is done with.
    fn submit_prompt(&mut self, prompt: &Prompt) -> bool {
        let text = prompt.input.text();
        match &prompt.purpose {
            Purpose::Comment(file, lines) => {
                self.request(Request::Comment { file: file.clone(), lines: lines.clone(), text })
            }
            Purpose::Secret(_) if text.trim().is_empty() => {}
            Purpose::Secret(command) => _ = self.run_typed(&format!("{command} {}", text.trim())),
            Purpose::Commit { awaits_message: false, .. } if text.trim().is_empty() => {
                self.hint = Some("A commit needs a message.".to_owned());
                return false;
            }
            Purpose::Commit { files, .. } => self.request(Request::Apply { files: files.clone(), commit: Some(text) }),
            Purpose::Search => match self.overlays.last_mut() {
                Some(Overlay::Page(page)) => {
                    page.search = literal(&text);
                    self.hint = (!page.act(Action::NextMatch)).then(|| "Not found.".to_owned());
                }
                _ if self.focus != Pane::Diff => {
                    self.search = literal(&text).map(|pattern| Search { pane: self.focus, text, pattern });
                    self.chat.found = None;
                    self.find(true);
                }
                _ => {
                    self.diff.search = literal(&text);
                    let outcome = self.diff.find(true);
                    self.take(outcome);
                }
            },
        }
        true
    }

    fn act_on_panes(&mut self, action: Action) {
        let at = PANES.iter().position(|pane| *pane == self.focus).unwrap_or_default();
        match action {
            Action::NextPane => self.focus_on(PANES[(at + 1) % PANES.len()]),
            Action::PreviousPane => self.focus_on(PANES[(at + PANES.len() - 1) % PANES.len()]),
            Action::ShowPlan => self.focus_on(Pane::Plan),
            Action::ShowDiff => self.focus_on(Pane::Diff),
            Action::ShowLogs => self.focus_on(Pane::Logs),
            Action::ShowChat | Action::StartTyping => self.focus_on(Pane::Chat),
            Action::StartCommand => {
                self.focus_on(Pane::Chat);
                self.input.paste(if self.input.is_empty() { "/" } else { "" });
            }
            Action::Zoom => self.zoomed = !self.zoomed,
            Action::Search => {
                self.typing = false;
                self.prompt(format!("Search {:?}", self.focus), "", Purpose::Search)
            }
            Action::NextMatch | Action::PreviousMatch if self.focus != Pane::Diff => {
                self.find(action == Action::NextMatch)
            }
            Action::Back if !self.typing && self.pattern_in(self.focus).is_some() => self.search = None,
            Action::Back
                if !self.typing
                    && !self.scopes().iter().any(|scope| matches!(scope, Scope::Lines | Scope::Matches)) =>
            {
                self.zoomed = false
            }
            _ => match self.focus {
                Pane::Plan => self.plan.act(action),
                Pane::Diff => self.act_on_diff(action),
                Pane::Logs if action == Action::Open => self.open_detail(),
                Pane::Logs => self.logs.act(
                    action,
                    &Scene { state: &self.state, older: &self.older, look: &self.look, spinner: "", read_only: false },
                ),
                Pane::Chat => self.act_on_chat(action),
            },
        }
    }

    fn act_on_diff(&mut self, action: Action) {
        match action {
            Action::Test => self.request(Request::Test),
            Action::Blame => self.request(Request::Blame),
            Action::AskReviewer => self.request(Request::AskReviewer),
            Action::SendReview => self.request(Request::SendReview),
            Action::Apply => self.request(Request::Apply { files: self.diff.as_drawn(), commit: None }),
            Action::Commit => {
                let purpose = Purpose::Commit { files: self.diff.as_drawn(), awaits_message: true };
                self.prompt("Commit message".to_owned(), "", purpose);
                self.request(Request::SuggestCommitMessage);
            }
            Action::ListFiles => {
                self.overlays.push(Overlay::Picker(Box::new(Picker::new(
                    "Files",
                    Among::Files,
                    self.diff.current_file(),
                ))));
            }
            _ => {
                let outcome = self.diff.act(action);
                self.take(outcome);
            }
        }
    }

    fn take(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Nothing => {}
            Outcome::Request(request) => self.request(request),
            Outcome::Hint(text) => self.hint = Some(text.to_owned()),
            Outcome::Comment(file, lines, place, so_far) => {
                self.prompt(format!("Comment on {place}"), &so_far, Purpose::Comment(file, lines))
            }
            Outcome::Edit(file, hunk, text) => self.effects.push(Effect::Edit(file, hunk, text)),
        }
    }

    fn act_on_chat(&mut self, action: Action) {
        match action {
            Action::Back => self.typing = false,
            Action::Submit => self.submit_message(),
            Action::EarlierMessage | Action::LaterMessage => {
                if !self.input.step(action == Action::EarlierMessage) {
                    self.recall(action == Action::EarlierMessage);
                }
            }
            _ => self.chat.act(action),
        }
    }

    fn submit_message(&mut self) {
        if self.needs_a_model() {
            self.run_typed("/providers");
        } else if self.run_typed(&self.input.text()) {
            let line = self.input.text();
            // `/login` may have a key after it.
            if !line.trim().is_empty() && !line.to_lowercase().starts_with("/login") {
                self.typed.push(line.clone());
                self.request(Request::RememberTyped(line));
            }
            self.input = Input::with("");
            self.recalled = None;
            self.chat.act(Action::Bottom);
        }
    }

    /// Whether Enter has nothing to send, and no model to send it to.
    pub fn needs_a_model(&self) -> bool {
        self.state.model_advice.is_some() && self.input.is_empty()
    }

    /// Carries out a line as typed in Chat. Says whether it was understood.
    pub fn run_typed(&mut self, line: &str) -> bool {
        match commands::parse(line, &self.completion.saved_prompts) {
            Ok(Typed::Request(request @ (Request::Resume(_) | Request::Save(_)))) => {
                // The command itself must not come back as a half-typed message.
                self.request(Request::SaveInput(String::new()));
                self.request(request);
            }
            Ok(Typed::Request(request)) => self.request(request),
            Ok(Typed::Help) => self.show_help(),
            Ok(Typed::Copy) => self.pick_to_copy(),
            Ok(Typed::Theme(None)) => self.open_themes(),
            Ok(Typed::Theme(Some(name))) => self.keep_theme(&name),
            Ok(Typed::Quit) => self.effects.push(Effect::Quit),
            Err(advice) => {
                self.hint = Some(advice);
                return false;
            }
        }
        true
    }

    fn recall(&mut self, earlier: bool) {
        let (back, typed) = self.recalled.clone().unwrap_or_else(|| (0, self.input.text()));
        let back = if earlier { back + 1 } else { back.saturating_sub(1) };
        let found = [typed.clone()].into_iter().chain(self.history().cloned()).nth(back);
        if let Some(text) = found.filter(|_| earlier || self.recalled.is_some()) {
            self.input = Input::with(&text);
            self.recalled = (back > 0).then_some((back, typed));
        }
    }
}
