//! The help: every key that works here, and every command.

use super::page::{HELP_COLUMN, Page};
use crate::protocol::SavedPrompt;
use crate::tui::input::commands;
use crate::tui::input::key::Key;
use crate::tui::input::keymap::{Keymap, Scope};
use crate::tui::intent::PageKind;
use crate::tui::panes::focus::PaneId;
use crate::tui::render::scene::Scene;

/// `scopes` is the tables of the keymap in force in `pane`.
pub fn help_page(
    keymap: &Keymap,
    scopes: &[Scope],
    pane: PaneId,
    saved_prompts: &[SavedPrompt],
    scene: &Scene<'_>,
) -> Page {
    let mut text = if scopes.contains(&Scope::Typing) {
        keys("While typing", keymap, scopes) + &keys("When not typing", keymap, &[Scope::NotTyping])
    } else {
        keys(&format!("In {}", pane.name()), keymap, scopes)
    };
    if !scene.read_only {
        text += "In Chat\n";
        text += &entry("!COMMAND", "Run your own command on the draft");
        for usage in commands::usages(saved_prompts) {
            text += &entry(&format!("{} {}", usage.name, usage.arguments), usage.description);
        }
        for gap in scene.state.guards.iter().flat_map(|guards| &guards.gaps) {
            text += &format!("\nNot enforced here: {gap}");
        }
    }
    Page::new(PageKind::Help, "Help", text)
}

fn keys(heading: &str, keymap: &Keymap, scopes: &[Scope]) -> String {
    let mut text = format!("{heading}\n");
    for action in keymap.actions(scopes) {
        let keys: Vec<String> = keymap.keys(scopes, action).iter().map(Key::to_string).collect();
        text += &entry(&keys.join(" "), action.description());
    }
    text + "\n"
}

fn entry(name: &str, description: &str) -> String {
    format!("  {name:<width$} {description}\n", width = HELP_COLUMN - 3)
}
