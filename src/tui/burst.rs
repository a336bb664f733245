//! Tells a paste without brackets from keys.
//!
//! Both arrive as a burst of key presses: a paste from a terminal that does not mark it, and keys from a script,
//! from key repeat or over a slow link. So what a burst would do as keys decides. It is keys if it reads as
//! something that a person types, and text otherwise.

use std::collections::VecDeque;
use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::action::Action;
use super::keymap::{Keymap, Scope};

/// A longer line was not typed, and pasting it is far quicker than a key at a time.
const LONGEST_TYPED_LINE: usize = 2_000;

/// A slow link can join this many keys of quick typing, such as a last letter and Enter.
const MOST_JOINED_KEYS: usize = 3;

/// How long to wait for more of a burst that has these keys so far.
pub fn patience(keys: &[KeyEvent]) -> Duration {
    match keys {
        // A single key is drawn at once, and so is one that is held down.
        [] | [_] => Duration::from_micros(500),
        [.., before, last] if before == last && keys.len() < 32 => Duration::from_micros(500),
        _ if keys.len() < 32 => Duration::from_millis(3),
        // A long paste comes in pieces.
        _ => Duration::from_millis(15),
    }
}

/// Where keys would go now.
pub struct Keyboard<'a> {
    pub keymap: &'a Keymap,
    pub scopes: Vec<Scope>,
    /// Chat's input has the keyboard, and holds the start of a message.
    pub is_mid_message: bool,
}

#[derive(Debug, PartialEq)]
pub enum Part {
    Keys(Vec<KeyEvent>),
    Text(String),
}

/// Keys that arrived together.
pub struct Burst(VecDeque<KeyEvent>);

impl Burst {
    pub fn new(keys: Vec<KeyEvent>) -> Self {
        Self(keys.into())
    }

    /// Takes the next part. Each may change where the keyboard is, so they are judged one at a time.
    pub fn next_part(&mut self, keyboard: &Keyboard<'_>) -> Option<Part> {
        let run: Vec<char> = self.0.iter().map_while(character).collect();
        if run.is_empty() {
            return Some(Part::Keys(vec![self.0.pop_front()?]));
        }
        if keyboard.reads_as_keys(&run) {
            return Some(Part::Keys(self.0.drain(..run.len()).collect()));
        }
        // A control character inside a paste is no key either.
        let length = self.0.iter().rposition(|key| character(key).is_some()).map_or(0, |last| last + 1);
        Some(Part::Text(self.0.drain(..length).filter_map(|key| character(&key)).collect()))
    }
}

/// The character of a text that a terminal reports as this key.
fn character(key: &KeyEvent) -> Option<char> {
    match (key.code, key.modifiers - KeyModifiers::SHIFT) {
        (KeyCode::Char(letter), KeyModifiers::NONE) => Some(letter),
        (KeyCode::Enter, KeyModifiers::NONE) => Some('\r'),
        (KeyCode::Tab, KeyModifiers::NONE) => Some('\t'),
        (KeyCode::Char('j'), KeyModifiers::CONTROL) => Some('\n'),
        _ => None,
    }
}

impl Keyboard<'_> {
    fn reads_as_keys(&self, run: &[char]) -> bool {
        if run.iter().all(|letter| *letter == run[0]) {
            return true;
        }
        let is_typing = self.scopes.contains(&Scope::Typing);
        if !is_typing || run[0] == '\t' {
            return self.reads_as_commands(run);
        }
        let adds_a_line = self.is_mid_message && run.len() > MOST_JOINED_KEYS && run.ends_with(&['\r']);
        is_one_entry(run) && !adds_a_line
    }

    /// Whether every key does something, in an order that makes sense. A word seldom passes.
    fn reads_as_commands(&self, run: &[char]) -> bool {
        // A key may move to Diff, and the others are then meant for it.
        let mut scopes: Vec<Scope> = self.scopes.iter().copied().filter(|scope| *scope != Scope::Typing).collect();
        scopes.extend([Scope::Diff, Scope::NotTyping]);
        let action_of = |letter: char| {
            let code = match letter {
                '\r' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                letter => KeyCode::Char(letter),
            };
            self.keymap.action(&scopes, KeyEvent::from(code).into())
        };
        let mut has_decided = false;
        let mut has_finished = false;
        for (at, &letter) in run.iter().enumerate() {
            let rest = &run[at + 1..];
            let Some(action) = action_of(letter) else { return false };
            if letter == '\r' && (has_decided || rest.iter().any(|next| *next != '\r')) {
                return false;
            }
            if has_finished && letter.is_alphabetic() && action != Action::Quit {
                return false;
            }
            match action {
                // What follows is typed into the input that this opens. No word starts with such a key.
                Action::ShowChat | Action::Search | Action::StartCommand if !letter.is_alphabetic() => {
                    return is_one_entry(rest) && !rest.first().is_some_and(char::is_ascii_digit);
                }
                Action::Accept
                | Action::Reject
                | Action::AcceptFile
                | Action::RejectFile
                | Action::TakeBack
                | Action::Overrule
                | Action::Test
                | Action::Blame => has_decided = true,
                Action::Apply
                | Action::Allow
                | Action::Deny
                | Action::Edit
                | Action::AskReviewer
                | Action::SendReview
                | Action::Quit => (has_decided, has_finished) = (true, true),
                Action::Comment | Action::Commit | Action::ListFiles | Action::ShowRecipes | Action::StartTyping => {
                    has_finished = true;
                }
                _ => {}
            }
        }
        true
    }
}

/// Whether it is one line, with Tab or Enter only at its end. That is how a script types a message and sends it.
fn is_one_entry(run: &[char]) -> bool {
    let is_ending = |letter: &char| ['\t', '\r'].contains(letter);
    let line = run.iter().take_while(|letter| !is_ending(letter)).count();
    let ending = &run[line..];
    line <= LONGEST_TYPED_LINE && ending.iter().all(is_ending) && !ending.ends_with(&['\r', '\t'])
}

#[cfg(test)]
mod tests {
    use super::*;

    const TYPING: &[Scope] = &[Scope::Typing, Scope::Anywhere];
    const DIFF: &[Scope] = &[Scope::Diff, Scope::NotTyping, Scope::Anywhere];
    const QUESTION: &[Scope] = &[Scope::Question, Scope::Chat, Scope::NotTyping, Scope::Anywhere];

    fn first_part(scopes: &[Scope], is_mid_message: bool, sent: &str) -> Part {
        let key = |letter| match letter {
            '\r' => KeyCode::Enter.into(),
            '\t' => KeyCode::Tab.into(),
            '\n' => KeyEvent::new(KeyCode::Char('j'), KeyModifiers::CONTROL),
            '\x01' => KeyEvent::new(KeyCode::Char('a'), KeyModifiers::CONTROL),
            letter => KeyCode::Char(letter).into(),
        };
        let keyboard = Keyboard { keymap: &Keymap::standard().unwrap(), scopes: scopes.to_vec(), is_mid_message };
        Burst::new(sent.chars().map(key).collect()).next_part(&keyboard).unwrap()
    }

    #[test]
    fn a_paste_is_text_wherever_the_keyboard_is() {
        for scopes in [TYPING, DIFF, QUESTION] {
            for text in ["one\rtwo", "Any\r\n", "\ryA", "a\tyA", "\t\treturn Any\r", "/quit\r/quit\r"] {
                assert_eq!(first_part(scopes, false, text), Part::Text(text.to_owned()), "{scopes:?}");
            }
        }
        for scopes in [DIFF, QUESTION] {
            for text in ["Any", "yes", "and", "try", "y\r", "A\r", "a\r", "YA\n", "cat\r", "import os\r", "404\r", "é!"]
            {
                assert_eq!(first_part(scopes, false, text), Part::Text(text.to_owned()), "{scopes:?}");
            }
        }
        assert_eq!(first_part(TYPING, true, "word\r"), Part::Text("word\r".to_owned()));
        assert_eq!(first_part(DIFF, false, "one\x01A"), Part::Text("oneA".to_owned()));
    }

    #[test]
    fn scripted_repeated_and_joined_keys_are_keys() {
        let typing = ["fix it\r", "@fou\t\r", "\t\tnnyt", "\r\r", "one\ntwo\r"].map(|sent| (TYPING, sent));
        let diff = ["nyA", "yAq", "yyyy", "jjkj\r", "C\r", "/total\r", "4again\r", "3\r"].map(|sent| (DIFF, sent));
        for (scopes, sent) in typing.into_iter().chain(diff).chain([(QUESTION, "a"), (QUESTION, "2yA")]) {
            assert!(
                matches!(first_part(scopes, false, sent), Part::Keys(keys) if keys.len() == sent.len()),
                "{sent:?}"
            );
        }
        assert!(matches!(first_part(TYPING, true, "ks\r"), Part::Keys(_)));
    }
}
