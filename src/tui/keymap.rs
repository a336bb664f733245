//! Which key does what, where.

use std::collections::BTreeMap;
use std::fmt;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use serde::Deserialize;

use super::action::Action;

/// A table of the keymap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Anywhere,
    Typing,
    NotTyping,
    Chat,
    Logs,
    Diff,
    Lines,
    Matches,
    Page,
    Recipes,
    Question,
    Timeline,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Key {
    pub code: KeyCode,
    pub modifiers: KeyModifiers,
}

/// A key is shown by the first of its names.
const NAMES: [(&str, KeyCode); 19] = [
    ("Enter", KeyCode::Enter),
    ("Esc", KeyCode::Esc),
    ("Tab", KeyCode::Tab),
    ("Shift+Tab", KeyCode::BackTab),
    ("Space", KeyCode::Char(' ')),
    ("Up", KeyCode::Up),
    ("Down", KeyCode::Down),
    ("Left", KeyCode::Left),
    ("Right", KeyCode::Right),
    ("PgUp", KeyCode::PageUp),
    ("PgDn", KeyCode::PageDown),
    ("Home", KeyCode::Home),
    ("End", KeyCode::End),
    ("F1", KeyCode::F(1)),
    ("Backspace", KeyCode::Backspace),
    ("Escape", KeyCode::Esc),
    ("BackTab", KeyCode::BackTab),
    ("PageUp", KeyCode::PageUp),
    ("PageDown", KeyCode::PageDown),
];
const MODIFIERS: [(&str, KeyModifiers); 2] = [("Ctrl+", KeyModifiers::CONTROL), ("Alt+", KeyModifiers::ALT)];

impl From<KeyEvent> for Key {
    /// Shift is already in the character, or in `BackTab`.
    fn from(event: KeyEvent) -> Self {
        Self { code: event.code, modifiers: event.modifiers - KeyModifiers::SHIFT }
    }
}

impl TryFrom<String> for Key {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        let modified = MODIFIERS.iter().find_map(|(prefix, modifier)| {
            text.split_at_checked(prefix.len())
                .filter(|(start, _)| start.eq_ignore_ascii_case(prefix))
                .map(|(_, name)| (*modifier, name))
        });
        let (modifiers, name) = modified.unwrap_or((KeyModifiers::NONE, &text));
        let code = match (NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)), name.parse::<char>()) {
            (Some((_, code)), _) => *code,
            (None, Ok(letter)) => {
                KeyCode::Char(if modifiers.is_empty() { letter } else { letter.to_ascii_lowercase() })
            }
            (None, Err(_)) => return Err(format!("{text} is not a key; write one such as j, Enter or Ctrl+A")),
        };
        Ok(Self { code, modifiers })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix =
            MODIFIERS.iter().find(|(_, modifier)| self.modifiers.contains(*modifier)).map_or("", |(prefix, _)| prefix);
        match NAMES.iter().find(|(_, code)| *code == self.code) {
            Some((name, _)) => write!(formatter, "{prefix}{name}"),
            None if prefix.is_empty() => write!(formatter, "{}", self.code),
            None => write!(formatter, "{prefix}{}", self.code.to_string().to_uppercase()),
        }
    }
}

#[derive(Deserialize)]
pub struct Keymap(BTreeMap<Scope, BTreeMap<Action, Vec<Key>>>);

impl Keymap {
    pub fn standard() -> Result<Self, toml::de::Error> {
        toml::from_str(include_str!("../../keymaps/default.toml"))
    }

    pub fn without(mut self, is_dropped: fn(Action) -> bool) -> Self {
        self.0.values_mut().for_each(|table| table.retain(|action, _| !is_dropped(*action)));
        self
    }

    /// `scopes` is the tables in force, the most specific first.
    pub fn action(&self, scopes: &[Scope], key: Key) -> Option<Action> {
        self.tables(scopes).find(|(_, keys)| keys.contains(&key)).map(|(action, _)| *action)
    }

    /// The keys that give `action` here; none that a more specific table has taken.
    pub fn keys(&self, scopes: &[Scope], action: Action) -> Vec<Key> {
        let mut keys: Vec<Key> = Vec::new();
        for key in self.tables(scopes).filter(|(bound, _)| **bound == action).flat_map(|(_, keys)| keys) {
            if self.action(scopes, *key) == Some(action) && !keys.contains(key) {
                keys.push(*key);
            }
        }
        keys
    }

    /// The first of those keys, to name in a sentence.
    pub fn name(&self, scopes: &[Scope], action: Action) -> String {
        self.keys(scopes, action).first().map(Key::to_string).unwrap_or_default()
    }

    /// The actions that some key gives here, in their declared order.
    pub fn actions(&self, scopes: &[Scope]) -> Vec<Action> {
        let mut actions: Vec<Action> = self.tables(scopes).map(|(action, _)| *action).collect();
        actions.sort();
        actions.dedup();
        actions.retain(|action| !self.keys(scopes, *action).is_empty());
        actions
    }

    fn tables<'a>(&'a self, scopes: &'a [Scope]) -> impl Iterator<Item = (&'a Action, &'a Vec<Key>)> {
        scopes.iter().filter_map(|scope| self.0.get(scope)).flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_action_has_a_key_and_no_table_gives_a_key_twice() {
        let keymap = Keymap::standard().unwrap();
        for action in Action::ALL {
            assert!(keymap.0.values().any(|table| table.contains_key(action)), "{action:?}");
        }
        for (scope, table) in &keymap.0 {
            for (action, keys) in table {
                assert_eq!(&keymap.keys(&[*scope], *action), keys, "{action:?} in {scope:?}");
            }
        }
    }
}
