//! Which key does what, where.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use crossterm::event::KeyCode;
use serde::{Deserialize, Serialize};

use super::action::Action;
use super::key::Key;
use crate::config::{Config, read_text, spelling};

const BUILT_IN: [(&str, &str); 3] = [
    ("default", include_str!("../../../keymaps/default.toml")),
    ("vim", include_str!("../../../keymaps/vim.toml")),
    ("emacs", include_str!("../../../keymaps/emacs.toml")),
];

/// A table of the keymap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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

impl Scope {
    fn meaning(self) -> &'static str {
        match self {
            Self::Anywhere => "Anywhere",
            Self::Typing => "While typing",
            Self::NotTyping => "When not typing",
            Self::Chat => "In Chat, when not typing",
            Self::Logs => "In Logs",
            Self::Diff => "In Diff",
            Self::Lines => "While deciding line by line",
            Self::Matches => "While a search is in force",
            Self::Page => "In help, or a call's output",
            Self::Recipes => "In the list of recipes",
            Self::Question => "While a question waits, when not typing",
            Self::Timeline => "In `galley watch`",
        }
    }

    /// Whether this table is always looked in before `other`, when both are in force.
    fn hides(self, other: Self) -> bool {
        match (self, other) {
            _ if self == other => false,
            (_, Self::Anywhere) | (Self::Chat | Self::Logs | Self::Diff, Self::NotTyping) => true,
            (Self::Question, _) => other != Self::Typing,
            _ => false,
        }
    }
}

type Table = BTreeMap<Action, Vec<Key>>;
type Tables = BTreeMap<Scope, Table>;

/// Gives `action` these keys, taking them from any other action in the table. Adds a sentence for each clash.
fn bind(table: &mut Table, scope: Scope, action: Action, keys: &[Key], clashes: &mut Vec<String>) {
    let table_name = spelling(scope);
    let action_name = spelling(action);
    let mut bound = Vec::new();
    for key in keys {
        let is_character = key.modifiers.is_empty() && matches!(key.code, KeyCode::Char(_));
        if is_character && matches!(scope, Scope::Typing | Scope::Anywhere) {
            clashes.push(format!("[{table_name}] cannot bind {key}, which could then not be typed."));
            continue;
        }
        for (other, its_keys) in table.iter_mut().filter(|(_, its_keys)| its_keys.contains(key)) {
            its_keys.retain(|its_key| its_key != key);
            clashes.push(format!("in [{table_name}], {key} is now {action_name} and no longer {}.", spelling(other)));
        }
        bound.push(*key);
    }
    if bound.is_empty() {
        clashes.push(format!("in [{table_name}], {action_name} has no key."));
    }
    table.insert(action, bound);
}

#[derive(Deserialize)]
pub struct Keymap(Tables);

impl Keymap {
    pub fn standard() -> Result<Self, toml::de::Error> {
        toml::from_str(BUILT_IN[0].1)
    }

    /// The one that the settings name, with the user's `keymap.toml` over it. Adds each clash to `problems`.
    pub fn of(config: &Config, problems: &mut Vec<String>) -> Result<Self> {
        let mut keymap = Self::standard()?;
        let name = config.settings.ui.keymap.as_deref().unwrap_or("default");
        match BUILT_IN.iter().find(|(known, _)| *known == name) {
            Some(("default", _)) => {}
            Some((_, text)) => {
                // A built-in keymap takes keys from the default one on purpose, so its clashes are not reported.
                keymap.merge(toml::from_str(text)?);
            }
            None => problems.push(format!("There is no keymap called {name}; choose default, vim or emacs.")),
        }
        let path = config.inputs.folders.config.join("keymap.toml");
        let users =
            read_text(&path).and_then(|text| toml::from_str(&text.unwrap_or_default()).context("it cannot be read"));
        match users {
            Ok(tables) => {
                let clashes = keymap.merge(tables);
                problems.extend(clashes.iter().map(|clash| format!("{}: {clash}", path.display())));
            }
            Err(error) => {
                let cause = format!("{error:#}");
                problems.push(format!("{} is left out, since {}", path.display(), cause.trim_end()));
            }
        }
        Ok(keymap)
    }

    /// Each action that `tables` names gets those keys in place of its own. Returns a sentence for each clash.
    fn merge(&mut self, tables: Tables) -> Vec<String> {
        let mut clashes = Vec::new();
        for (scope, given) in &tables {
            let table = self.0.entry(*scope).or_default();
            table.retain(|action, _| !given.contains_key(action));
            for (action, keys) in given {
                bind(table, *scope, *action, keys, &mut clashes);
            }
        }
        for (scope, given) in &tables {
            for (action, keys) in given {
                clashes.extend(keys.iter().flat_map(|key| self.clashes_with_other_tables(*scope, *action, *key)));
            }
        }
        clashes
    }

    fn clashes_with_other_tables(&self, scope: Scope, action: Action, key: Key) -> Vec<String> {
        let mut clashes = Vec::new();
        for &other in self.0.keys().filter(|other| other.hides(scope) || scope.hides(**other)) {
            if let Some(rival) = self.action(&[other], key).filter(|rival| *rival != action) {
                let winner = if other.hides(scope) { other } else { scope };
                clashes.push(format!(
                    "{key} is {} in [{}] and {} in [{}]; [{}] comes first.",
                    spelling(action),
                    spelling(scope),
                    spelling(rival),
                    spelling(other),
                    spelling(winner)
                ));
            }
        }
        clashes
    }

    /// Every binding, as Markdown.
    pub fn describe(&self) -> String {
        let mut text = String::new();
        for (scope, table) in &self.0 {
            text += &format!(
                "### {}: `[{}]`\n\n| Keys | Action | Does |\n|---|---|---|\n",
                scope.meaning(),
                spelling(scope)
            );
            for (action, keys) in table {
                let keys: Vec<String> = keys.iter().map(|key| format!("`{key}`")).collect();
                text += &format!("| {} | `{}` | {} |\n", keys.join(" "), spelling(action), action.description());
            }
            text.push('\n');
        }
        text
    }

    pub fn without(mut self, is_dropped: fn(Action) -> bool) -> Self {
        for table in self.0.values_mut() {
            table.retain(|action, _| !is_dropped(*action));
        }
        self
    }

    /// Every key that some table binds to one of `actions`.
    pub fn all_keys_of(&self, actions: &[Action]) -> Vec<Key> {
        let bindings = self.0.values().flatten().filter(|(action, _)| actions.contains(action));
        bindings.flat_map(|(_, keys)| keys).copied().collect()
    }

    /// `scopes` is the tables in force, the most specific first.
    pub fn action(&self, scopes: &[Scope], key: Key) -> Option<Action> {
        self.bindings(scopes).find(|(_, keys)| keys.contains(&key)).map(|(action, _)| *action)
    }

    /// The keys that give `action` here; none that a more specific table has taken.
    pub fn keys(&self, scopes: &[Scope], action: Action) -> Vec<Key> {
        let mut keys: Vec<Key> = Vec::new();
        for key in self.bindings(scopes).filter(|(bound, _)| **bound == action).flat_map(|(_, keys)| keys) {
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
        let mut actions: Vec<Action> = self.bindings(scopes).map(|(action, _)| *action).collect();
        actions.sort();
        actions.dedup();
        actions.retain(|action| !self.keys(scopes, *action).is_empty());
        actions
    }

    fn bindings<'a>(&'a self, scopes: &'a [Scope]) -> impl Iterator<Item = (&'a Action, &'a Vec<Key>)> {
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

    #[test]
    fn vim_and_emacs_leave_every_action_a_key() {
        for (name, text) in &BUILT_IN[1..] {
            let mut keymap = Keymap::standard().unwrap();
            let clashes = keymap.merge(toml::from_str(text).unwrap());
            assert!(
                clashes.iter().all(|clash| !clash.contains("[question]")),
                "an ordinary key would answer: {clashes:?}"
            );
            let has_key = |action: &Action| keymap.0.keys().any(|scope| !keymap.keys(&[*scope], *action).is_empty());
            assert!(Action::ALL.iter().all(has_key), "{name}");
        }
    }

    #[test]
    fn a_users_keys_win_and_each_clash_is_reported() {
        let mut keymap = Keymap::standard().unwrap();
        let own = "[diff]\naccept = ['n', 'F5']\n[typing]\nsubmit = ['x', 'Ctrl+S']\n[not_typing]\nzoom = ['t']\n[logs]\nopen = ['o']";
        let clashes = [
            "[typing] cannot bind x, which could then not be typed.",
            "in [diff], n is now accept and no longer reject.",
            "t is zoom in [not_typing] and test in [diff]; [diff] comes first.",
        ];
        assert_eq!(keymap.merge(toml::from_str(own).unwrap()), clashes);
        let does = |key: &str| keymap.action(&[Scope::Diff], Key::try_from(key.to_owned()).unwrap());
        assert_eq!([does("F5"), does("y"), does("t")], [Some(Action::Accept), None, Some(Action::Test)]);
    }
}
