//! A key, and how it is written.

use std::fmt;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use serde::Deserialize;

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
    ("Delete", KeyCode::Delete),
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

impl From<Key> for KeyEvent {
    fn from(key: Key) -> Self {
        Self::new(key.code, key.modifiers)
    }
}

impl TryFrom<String> for Key {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (modifiers, name) = split_modifier(&text);
        let code = if let Some((_, code)) = NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            *code
        } else if let Ok(letter) = name.parse::<char>() {
            KeyCode::Char(if modifiers.is_empty() { letter } else { letter.to_ascii_lowercase() })
        } else if let Some(Ok(number @ 1..=12)) = name.strip_prefix(['F', 'f']).map(str::parse) {
            KeyCode::F(number)
        } else {
            return Err(format!("{text} is not a key; write one such as j, Enter or Ctrl+A"));
        };
        Ok(Self { code, modifiers })
    }
}

fn split_modifier(text: &str) -> (KeyModifiers, &str) {
    for (prefix, modifier) in MODIFIERS {
        if let Some((start, name)) = text.split_at_checked(prefix.len())
            && start.eq_ignore_ascii_case(prefix)
        {
            return (modifier, name);
        }
    }
    (KeyModifiers::NONE, text)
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
