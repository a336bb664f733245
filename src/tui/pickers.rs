//! The lists that the workbench makes by itself: the palette, the history, what to copy, and the themes.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use super::action::Action;
use super::app::{App, Effect, Pane};
use super::commands::COMMANDS;
use super::input::Input;
use super::keymap::Scope;
use super::look::AUTO;
use super::overlay::{Among, Deed, Overlay, Picker};
use crate::journal::{Item, first_line};
use crate::protocol::{Choice, MAIN_AGENT};
use crate::text::count;

const MAX_CHOICES: usize = 500;

fn choice_of(text: &str, detail: &str) -> Choice {
    Choice { label: first_line(text).unwrap_or_default(), detail: detail.to_owned(), command: text.to_owned() }
}

fn code_blocks(markdown: &str) -> Vec<String> {
    let mut blocks = Vec::new();
    let mut open = None::<String>;
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => open = Some(String::new()),
            Event::Text(text) => open.iter_mut().for_each(|code| code.push_str(&text)),
            Event::End(TagEnd::CodeBlock) => blocks.extend(open.take()),
            _ => {}
        }
    }
    blocks
}

impl App {
    fn pick(&mut self, title: &str, choices: impl Iterator<Item = Choice>, deed: Deed, selected: usize) {
        let choices: Vec<Choice> = choices.take(MAX_CHOICES).collect();
        if choices.is_empty() {
            self.hint = Some("There is nothing to choose from yet.".to_owned());
        } else {
            self.overlays.push(Overlay::Picker(Box::new(Picker {
                deed,
                ..Picker::new(title, Among::Choices(choices), selected)
            })));
        }
    }

    /// Every action that works here, and every command.
    pub fn open_palette(&mut self) {
        let scopes: Vec<Scope> = self.scopes().into_iter().chain([Scope::NotTyping]).collect();
        let mut actions = self.keymap.actions(&scopes);
        // A question is answered only by its own keys, with all of it in sight.
        actions.retain(|action| *action > Action::AllowForSession && *action != Action::Palette);
        let named = |action: &Action| Choice {
            label: action.description().to_owned(),
            detail: self.keymap.name(&scopes, *action),
            command: String::new(),
        };
        let command = |(name, _, does): &(&str, &str, &str)| Choice {
            label: (*does).to_owned(),
            detail: (*name).to_owned(),
            command: (*name).to_owned(),
        };
        let commands = COMMANDS.iter().filter(|(name, ..)| self.watching.is_none() || *name == "/theme").map(command);
        let choices: Vec<Choice> = actions.iter().map(named).chain(commands).collect();
        self.pick("Palette", choices.into_iter(), Deed::Act(actions), 0);
    }

    /// What the user has sent, the latest first and each once. A session from elsewhere has some that were not typed here.
    pub fn history(&self) -> impl Iterator<Item = &String> {
        let said = self
            .state
            .entries
            .iter()
            .filter_map(|entry| if let Item::User(text) = &entry.item { Some(text) } else { None });
        let mut seen = std::collections::HashSet::new();
        said.chain(&self.typed).rev().filter(move |text| seen.insert(*text))
    }

    pub fn open_history(&mut self) {
        let choices: Vec<Choice> = self.history().map(|text| choice_of(text, "")).collect();
        self.pick("Earlier messages", choices.into_iter(), Deed::Recall, 0);
    }

    pub fn open_themes(&mut self) {
        let themes: Vec<(String, String)> =
            [(AUTO.to_owned(), "Follows the terminal".to_owned())].into_iter().chain(self.look.themes.list()).collect();
        let selected = themes.iter().position(|(name, _)| *name == self.look.name).unwrap_or_default();
        let choices = themes.iter().map(|(name, description)| choice_of(name, description));
        self.pick("Theme", choices, Deed::Theme { before: self.look.name.clone() }, selected);
    }

    /// Says whether it could be had.
    pub fn set_theme(&mut self, name: &str) -> bool {
        let outcome = self.look.choose(name);
        self.chat.forget();
        self.hint = outcome.err().map(|error| format!("{error:#}"));
        self.hint.is_none()
    }

    pub fn keep_theme(&mut self, name: &str) {
        if self.set_theme(name) {
            self.effects.push(Effect::SaveTheme(name.to_owned()));
        }
    }

    /// Shows the theme that the picker is on.
    pub fn preview_theme(&mut self) {
        if let Some(Overlay::Picker(picker)) = self.overlays.last()
            && let (Deed::Theme { .. }, Among::Choices(choices), Some(at)) =
                (&picker.deed, &picker.among, picker.chosen(&[]))
            && choices[at].command != self.look.name
        {
            self.set_theme(&choices[at].command.clone());
        }
    }

    /// The picker is closed, with or without a choice.
    pub fn close_picker(&mut self, picker: &Picker, chosen: Option<usize>) {
        let command = |at: usize| if let Among::Choices(choices) = &picker.among { &*choices[at].command } else { "" };
        match (chosen, &picker.deed) {
            (None, Deed::Theme { before }) => _ = self.set_theme(before),
            (None, _) => {}
            (Some(file), _) if matches!(picker.among, Among::Files) => self.diff.go_to_file(file),
            (Some(at), Deed::Act(actions)) if at < actions.len() => {
                self.act(actions[at], std::time::Instant::now(), false)
            }
            (Some(at), Deed::Run | Deed::Act(_)) => _ = self.run_typed(command(at)),
            (Some(at), Deed::Recall) => self.input = Input::with(command(at)),
            (Some(at), Deed::Copy) => self.copy_text(command(at).to_owned()),
            (Some(at), Deed::Theme { .. }) => self.keep_theme(command(at)),
        }
    }

    fn copy_text(&mut self, text: String) {
        self.hint = Some(format!("Sent {} to the terminal's clipboard.", count(text.lines().count(), "line", "lines")));
        self.effects.push(Effect::Copy(text));
    }

    /// What has the keyboard, as its source text: no gutter, and no wrapping.
    pub fn copy(&mut self) {
        let text = match (self.overlays.last(), self.focus) {
            (Some(Overlay::Page(page)), _) => page.text(),
            (_, Pane::Chat) => return self.pick_to_copy(),
            (_, Pane::Diff) => self.diff.source_text(),
            (_, Pane::Plan) => {
                super::plan::shown(&self.scene()).iter().map(|step| format!("{}\n", step.text)).collect()
            }
            (_, Pane::Logs) => self.logs.selected(&self.scene()).map(|entry| entry.item.text()).unwrap_or_default(),
        };
        if text.is_empty() {
            self.hint = Some("There is nothing to copy here.".to_owned())
        } else {
            self.copy_text(text)
        }
    }

    pub fn pick_to_copy(&mut self) {
        let said =
            self.state.entries.iter().rev().filter(|entry| &*entry.agent == MAIN_AGENT).flat_map(|entry| match &entry
                .item
            {
                Item::User(text) => vec![choice_of(text, "your message")],
                Item::Assistant { text, .. } if !text.is_empty() => [choice_of(text, "reply")]
                    .into_iter()
                    .chain(code_blocks(text).iter().map(|code| choice_of(code, "code block")))
                    .collect(),
                _ => Vec::new(),
            });
        let choices: Vec<Choice> = said.take(MAX_CHOICES).collect();
        self.pick("Copy", choices.into_iter(), Deed::Copy, 0);
    }
}
