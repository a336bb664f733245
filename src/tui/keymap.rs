//! Which key does what, where.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Context, Result};
use crossterm::event::KeyCode;
use serde::{Deserialize, Serialize};

use super::action::Action;
pub use super::key::Key;
use crate::config::{Config, read_text, spelling};

const BUILT_IN: [(&str, &str); 3] = [
    ("default", include_str!("../../keymaps/default.toml")),
    ("vim", include_str!("../../keymaps/vim.toml")),
    ("emacs", include_str!("../../keymaps/emacs.toml")),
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

    /// Whether a key that this table binds is always kept from `other`, when both are in force.
    fn hides(self, other: Self) -> bool {
        let is_pane = [Self::Chat, Self::Logs, Self::Diff].contains(&self);
        self != other && (other == Self::Anywhere || (self == Self::Question && other != Self::Typing))
            || (other == Self::NotTyping && is_pane)
    }
}

type Tables = BTreeMap<Scope, BTreeMap<Action, Vec<Key>>>;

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
        match BUILT_IN.iter().position(|(known, _)| *known == name) {
            Some(0) => {}
            Some(at) => drop(keymap.merge(toml::from_str(BUILT_IN[at].1)?)),
            None => problems.push(format!("There is no keymap called {name}; choose default, vim or emacs.")),
        }
        let path = config.inputs.folders.config.join("keymap.toml");
        let own =
            read_text(&path).and_then(|text| toml::from_str(&text.unwrap_or_default()).context("it cannot be read"));
        match own {
            Ok(tables) => {
                problems.extend(keymap.merge(tables).iter().map(|clash| format!("{}: {clash}", path.display())))
            }
            Err(error) => {
                problems.push(format!("{} is left out, since {}", path.display(), format!("{error:#}").trim_end()))
            }
        }
        Ok(keymap)
    }

    /// Each action that `tables` names gets those keys in place of its own. Gives a sentence for each clash.
    fn merge(&mut self, tables: Tables) -> Vec<String> {
        let mut clashes = Vec::new();
        for (scope, given) in &tables {
            let table = self.0.entry(*scope).or_default();
            let place = spelling(scope);
            table.retain(|action, _| !given.contains_key(action));
            for (action, keys) in given {
                let mut kept = Vec::new();
                for key in keys {
                    if [Scope::Typing, Scope::Anywhere].contains(scope)
                        && key.modifiers.is_empty()
                        && matches!(key.code, KeyCode::Char(_))
                    {
                        clashes.push(format!("[{place}] cannot bind {key}, which could then not be typed."));
                        continue;
                    }
                    for (other, its_keys) in table.iter_mut().filter(|(_, its_keys)| its_keys.contains(key)) {
                        its_keys.retain(|its_key| its_key != key);
                        clashes.push(format!(
                            "in [{place}], {key} is now {} and no longer {}.",
                            spelling(action),
                            spelling(other)
                        ));
                    }
                    kept.push(*key);
                }
                clashes.extend(kept.is_empty().then(|| format!("in [{place}], {} has no key.", spelling(action))));
                table.insert(*action, kept);
            }
        }
        let given = tables.iter().flat_map(|(scope, table)| {
            table.iter().flat_map(move |(action, keys)| keys.iter().map(move |key| (*scope, *action, *key)))
        });
        for (scope, action, key) in given {
            for other in self.0.keys().filter(|other| other.hides(scope) || scope.hides(**other)) {
                if let Some(rival) = self.action(&[*other], key).filter(|rival| *rival != action) {
                    let winner = if other.hides(scope) { *other } else { scope };
                    let [own, rival] = [action, rival].map(spelling);
                    let [scope, other, winner] = [scope, *other, winner].map(spelling);
                    clashes
                        .push(format!("{key} is {own} in [{scope}] and {rival} in [{other}]; [{winner}] comes first."));
                }
            }
        }
        clashes
    }

    /// Every binding, as Markdown.
    pub fn describe(&self) -> String {
        let mut text = String::new();
        for (scope, table) in &self.0 {
            let _ = writeln!(
                text,
                "### {}: `[{}]`\n\n| Keys | Action | Does |\n|---|---|---|",
                scope.meaning(),
                spelling(scope)
            );
            for (action, keys) in table {
                let keys: Vec<String> = keys.iter().map(|key| format!("`{key}`")).collect();
                let _ = writeln!(text, "| {} | `{}` | {} |", keys.join(" "), spelling(action), action.description());
            }
            text.push('\n');
        }
        text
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
