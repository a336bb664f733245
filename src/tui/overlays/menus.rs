//! The items of the lists that the workbench makes by itself: the palette, the history, what to copy, and the themes.

use super::picker::PickerItem;
use crate::journal::{Item, State, first_line};
use crate::protocol::MAIN_AGENT;
use crate::tui::input::action::Action;
use crate::tui::input::commands::COMMANDS;
use crate::tui::input::history::History;
use crate::tui::input::keymap::{Keymap, Scope};
use crate::tui::intent::{Intent, Menu};
use crate::tui::render::look::{AUTO, Look};
use crate::tui::render::markdown::code_blocks;
use crate::tui::render::scene::Scene;

const MAX_ITEMS: usize = 500;

/// Every action that works in `scopes`, and every command.
pub fn palette(keymap: &Keymap, scopes: &[Scope], scene: &Scene<'_>) -> Vec<PickerItem> {
    let scopes = [scopes, &[Scope::NotTyping]].concat();
    let mut items = Vec::new();
    for action in keymap.actions(&scopes) {
        // A question is answered only by its own keys, with all of it in sight.
        if !action.answers_a_question() && !matches!(action, Action::Palette | Action::ReplayKeys) {
            items.push(PickerItem::new(action.description(), keymap.name(&scopes, action), Intent::Act(action)));
        }
    }
    for command in COMMANDS {
        let intent = (command.parse)("").unwrap_or_else(Intent::Hint);
        if !scene.read_only || intent == Intent::OpenMenu(Menu::Themes) {
            items.push(PickerItem::new(command.usage.description, command.usage.name, intent));
        }
    }
    items
}

pub fn history(history: &History, state: &State) -> Vec<PickerItem> {
    let item =
        |line: &String| PickerItem::new(first_line(line).unwrap_or_default(), "", Intent::SetInput(line.clone()));
    history.lines(state).take(MAX_ITEMS).map(item).collect()
}

/// The messages and their code blocks, the latest first.
pub fn copyable(state: &State) -> Vec<PickerItem> {
    let item = |text: &str, kind: &str| {
        PickerItem::new(first_line(text).unwrap_or_default(), kind, Intent::Copy(text.to_owned()))
    };
    let mut items = Vec::new();
    for entry in state.entries.iter().rev().filter(|entry| &*entry.agent == MAIN_AGENT) {
        match &entry.item {
            _ if items.len() >= MAX_ITEMS => break,
            Item::User(text) => items.push(item(text, "your message")),
            Item::Assistant { text, .. } if !text.is_empty() => {
                items.push(item(text, "reply"));
                items.extend(code_blocks(text).iter().map(|code| item(code, "code block")));
            }
            _ => {}
        }
    }
    items
}

pub fn themes(look: &Look) -> Vec<PickerItem> {
    let automatic = (AUTO.to_owned(), "Follows the terminal".to_owned());
    let themes = [automatic].into_iter().chain(look.themes().list());
    themes.map(|(name, description)| PickerItem::new(&name, description, Intent::KeepTheme(name.clone()))).collect()
}
