//! Tells a paste without brackets from keys.
//!
//! A terminal that does not mark a paste sends the same bytes as a script or a slow link does, all at once. So what the
//! keys would do decides. Keys that arrive together may type, move and search. If they would send, decide, answer,
//! apply, run or quit, they are text. Where they also make sense as keys, `Action::ReplayKeys` then runs them as such.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::action::Action;
use super::keymap::{Keymap, Scope};
use crate::tui::intent::Purpose;

/// A longer line was not typed, and inserting it whole is far quicker than a key at a time.
const LONGEST_TYPED_LINE: usize = 2_000;
/// Repeats of a held key come at least this often, even over a slow link.
const REPEAT_GAP: Duration = Duration::from_secs(1);
/// Nobody types `TRICKLE_LENGTH` keys in a row with less than this between them.
pub const TRICKLE_GAP: Duration = Duration::from_millis(10);
const TRICKLE_LENGTH: usize = 4;

/// How long to wait for more of a burst that has these keys so far.
pub fn time_to_wait(keys: &[KeyEvent]) -> Duration {
    match keys {
        // A single key is drawn at once, and so is one that is held down.
        [] | [_] => Duration::from_micros(500),
        [.., before, last] if before == last && keys.len() < 32 => Duration::from_micros(500),
        _ if keys.len() < 32 => Duration::from_millis(3),
        // A long paste comes in pieces.
        _ => Duration::from_millis(15),
    }
}

/// Keys that arrived together. There is at least one.
#[derive(Debug)]
pub struct Burst {
    pub keys: Vec<KeyEvent>,
    /// When the first arrived.
    pub at: Instant,
    /// The previous burst ended less than `TRICKLE_GAP` before.
    pub follows_closely: bool,
}

/// Where keys would go now.
pub struct Keyboard<'a> {
    keymap: &'a Keymap,
    scopes: Vec<Scope>,
    /// The input that has the keyboard is a search, so submitting it changes nothing.
    is_searching: bool,
}

#[derive(Debug, PartialEq)]
pub enum Part {
    Key(KeyEvent),
    Text(String),
    /// Text that also makes sense as these keys.
    Ambiguous(Vec<KeyEvent>),
}

/// Splits bursts into keys and text.
#[derive(Default)]
pub struct BurstSplitter {
    /// What is left of the current burst.
    rest: VecDeque<KeyEvent>,
    /// The current burst is one key press, or the repeats of one.
    is_typed: bool,
    /// How many keys at the start of `rest` have been read as keys already.
    read_as_keys: usize,
    /// The key that was last typed, and when.
    last_typed: Option<(KeyEvent, Instant)>,
    /// How many bursts have followed one another closely, from one that began with a character that is no action.
    trickled: usize,
}

impl BurstSplitter {
    pub fn start(&mut self, burst: Burst, keyboard: &Keyboard<'_>) {
        let Some(&first) = burst.keys.first() else { return };
        self.trickled = if burst.follows_closely && self.trickled > 0 {
            self.trickled + 1
        } else {
            usize::from(character(&first).is_some() && keyboard.action(first).is_none())
        };
        let is_held = self.last_typed.is_some_and(|(held, at)| {
            burst.at.duration_since(at) < REPEAT_GAP && burst.keys.iter().all(|key| *key == held)
        });
        self.is_typed = self.trickled < TRICKLE_LENGTH && (burst.keys.len() == 1 || is_held);
        self.last_typed = self.is_typed.then_some((first, burst.at));
        self.read_as_keys = 0;
        self.rest = burst.keys.into();
    }

    /// Starts on keys that are known to be key presses, in place of the rest of the current burst.
    pub fn start_typed(&mut self, keys: Vec<KeyEvent>) {
        *self = Self { rest: keys.into(), is_typed: true, ..Self::default() };
    }

    /// Each part may move the keyboard, so the caller carries it out before it asks for the next.
    pub fn next_part(&mut self, keyboard: &Keyboard<'_>) -> Option<Part> {
        let first = *self.rest.front()?;
        if keyboard.is_escape_and_letter(first) {
            self.rest[0] = first.code.into();
            return Some(Part::Key(KeyCode::Esc.into()));
        }
        if self.is_typed {
            return self.rest.pop_front().map(Part::Key);
        }
        if self.read_as_keys == 0 {
            let characters: Vec<char> = self.rest.iter().map_while(character).collect();
            match keyboard.read(&characters) {
                Reading::Text => return Some(Part::Text(text_of(&self.take_text()))),
                Reading::RiskyKeys => return Some(self.take_risky_keys()),
                Reading::Keys => self.read_as_keys = characters.len(),
            }
        }
        // `read` has to guess where later keys will go. This check knows, so the guarantee rests on it.
        if keyboard.is_risky(first) {
            return Some(self.take_risky_keys());
        }
        self.read_as_keys = self.read_as_keys.saturating_sub(1);
        self.rest.pop_front().map(Part::Key)
    }

    /// Takes all up to the last character, because a control character inside a paste is no key either.
    fn take_text(&mut self) -> Vec<KeyEvent> {
        let last = self.rest.iter().rposition(|key| character(key).is_some()).unwrap_or(0);
        self.read_as_keys = 0;
        self.rest.drain(..=last).collect()
    }

    fn take_risky_keys(&mut self) -> Part {
        let keys = self.take_text();
        if keys.iter().skip(1).all(|key| character(key).is_some()) {
            Part::Ambiguous(keys)
        } else {
            Part::Text(text_of(&keys))
        }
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

/// The key that a terminal reports for this byte or character.
pub fn key_of(character: char) -> KeyEvent {
    match character {
        '\r' => KeyCode::Enter.into(),
        '\t' => KeyCode::Tab.into(),
        '\x01'..='\x1a' => KeyEvent::new(KeyCode::Char(char::from(character as u8 + 0x60)), KeyModifiers::CONTROL),
        _ => KeyCode::Char(character).into(),
    }
}

pub fn text_of(keys: &[KeyEvent]) -> String {
    keys.iter().filter_map(character).collect()
}

/// What characters that arrived together seem to be.
enum Reading {
    Text,
    Keys,
    /// Keys, of which one `is_risky`.
    RiskyKeys,
}

impl<'a> Keyboard<'a> {
    /// `prompt` is what the input is for, if a prompt has the keyboard.
    pub fn new(keymap: &'a Keymap, scopes: Vec<Scope>, prompt: Option<&Purpose>) -> Self {
        Self { keymap, scopes, is_searching: prompt == Some(&Purpose::Search) }
    }

    /// Whether a person could have meant these characters as keys.
    pub fn could_be_keys(&self, keys: &[KeyEvent]) -> bool {
        let characters: Option<Vec<char>> = keys.iter().map(character).collect();
        characters.is_some_and(|characters| !matches!(self.read(&characters), Reading::Text))
    }

    pub fn action(&self, key: KeyEvent) -> Option<Action> {
        self.keymap.action(&self.scopes, key.into())
    }

    /// Esc and a letter in quick succession arrive as Alt and that letter. In an input, three of those move by words.
    fn is_escape_and_letter(&self, key: KeyEvent) -> bool {
        let KeyCode::Char(letter) = key.code else { return false };
        let moves_by_words = "bfd".contains(letter) && self.scopes.contains(&Scope::Typing);
        key.modifiers - KeyModifiers::SHIFT == KeyModifiers::ALT && self.action(key).is_none() && !moves_by_words
    }

    fn is_risky(&self, key: KeyEvent) -> bool {
        self.action(key).is_some_and(|action| action.is_risky() && !(action == Action::Submit && self.is_searching))
    }

    fn read(&self, characters: &[char]) -> Reading {
        if !self.scopes.contains(&Scope::Typing) || characters.first() == Some(&'\t') {
            self.read_as_commands(characters)
        } else if is_one_line(characters) {
            Reading::Keys
        } else {
            Reading::Text
        }
    }

    /// They are keys if each does something, in an order that makes sense. A word seldom passes.
    fn read_as_commands(&self, characters: &[char]) -> Reading {
        // A key may move to Diff, and the others are then meant for that pane.
        let mut scopes: Vec<Scope> = self.scopes.iter().copied().filter(|scope| *scope != Scope::Typing).collect();
        scopes.extend([Scope::Diff, Scope::NotTyping]);
        let mut is_risky = false;
        // After a key that applies, answers or opens something, a person looks at the screen or quits.
        let mut has_ended = false;
        for (at, &character) in characters.iter().enumerate() {
            let rest = &characters[at + 1..];
            let Some(action) = self.keymap.action(&scopes, key_of(character).into()) else { return Reading::Text };
            let ends_a_line = character == '\r' && (is_risky || rest.iter().any(|next| *next != '\r'));
            let continues_a_word = has_ended && character.is_alphabetic() && action != Action::Quit;
            if ends_a_line || continues_a_word {
                return Reading::Text;
            }
            // What follows is typed into the input that this key opens. No word starts with such a key, but numbers do.
            if matches!(action, Action::ShowChat | Action::Search | Action::StartCommand) && !character.is_alphabetic()
            {
                if !is_one_line(rest) || rest.first().is_some_and(char::is_ascii_digit) {
                    return Reading::Text;
                }
                break;
            }
            is_risky |= action.is_risky();
            has_ended |= ends_a_sequence(action);
        }
        if is_risky { Reading::RiskyKeys } else { Reading::Keys }
    }
}

fn ends_a_sequence(action: Action) -> bool {
    use Action::*;
    let finishes = matches!(action, Apply | Allow | Deny | AskReviewer | SendReview | Quit);
    finishes || matches!(action, Edit | Comment | Commit | ListFiles | ShowRecipes | StartTyping)
}

/// Whether Tab and Enter come only at the end, as when someone completes a word and sends the line.
fn is_one_line(characters: &[char]) -> bool {
    let is_ending = |character: &char| ['\t', '\r'].contains(character);
    let length = characters.iter().take_while(|character| !is_ending(character)).count();
    let ending = &characters[length..];
    length <= LONGEST_TYPED_LINE && ending.iter().all(is_ending) && !ending.ends_with(&['\r', '\t'])
}

#[cfg(test)]
mod tests {
    use super::*;

    const TYPING: &[Scope] = &[Scope::Typing, Scope::Anywhere];
    const DIFF: &[Scope] = &[Scope::Diff, Scope::NotTyping, Scope::Anywhere];
    const QUESTION: &[Scope] = &[Scope::Question, Scope::Chat, Scope::NotTyping, Scope::Anywhere];

    fn keys(sent: &str) -> Vec<KeyEvent> {
        sent.chars().map(key_of).collect()
    }

    fn as_keys(sent: &str) -> Vec<Part> {
        keys(sent).into_iter().map(Part::Key).collect()
    }

    /// The parts of the last of `bursts`, which come `gap` apart.
    fn last_parts(scopes: &[Scope], bursts: &[&str], gap: Duration) -> Vec<Part> {
        let keymap = Keymap::standard().unwrap();
        let keyboard = Keyboard::new(&keymap, scopes.to_vec(), None);
        let mut splitter = BurstSplitter::default();
        let mut at = Instant::now();
        let mut parts = Vec::new();
        for sent in bursts {
            at += gap;
            splitter.start(Burst { keys: keys(sent), at, follows_closely: gap < TRICKLE_GAP }, &keyboard);
            parts = std::iter::from_fn(|| splitter.next_part(&keyboard)).collect();
        }
        parts
    }

    fn parts(scopes: &[Scope], sent: &str) -> Vec<Part> {
        last_parts(scopes, &[sent], Duration::ZERO)
    }

    #[test]
    fn a_paste_is_text_wherever_the_keyboard_is() {
        for scopes in [TYPING, DIFF, QUESTION] {
            for text in ["one\rtwo", "Any\r\n", "\ryA", "a\tyA", "\t\treturn Any\r", "/quit\r/quit\r"] {
                assert_eq!(parts(scopes, text), [Part::Text(text.to_owned())], "{scopes:?}");
            }
        }
        for scopes in [DIFF, QUESTION] {
            for text in ["Any", "yes", "and", "try", "y\r", "A\r", "a\r", "YA\n", "cat\r", "import os\r", "404\r", "é!"]
            {
                assert_eq!(parts(scopes, text), [Part::Text(text.to_owned())], "{scopes:?}");
            }
        }
        assert_eq!(parts(DIFF, "one\x01A"), [Part::Text("oneA".to_owned())]);
    }

    #[test]
    fn keys_that_arrive_together_never_send_decide_or_apply() {
        for sent in ["nyA", "yAq", "yyyy", "jjy", "\x01A"] {
            assert_eq!(parts(DIFF, sent), [Part::Ambiguous(keys(sent))]);
        }
        assert_eq!(parts(QUESTION, "2a"), [Part::Ambiguous(keys("2a"))]);
        assert_eq!(parts(TYPING, "\t\tnnyt"), [Part::Ambiguous(keys("\t\tnnyt"))]);
        for line in ["fix it", "k", "@fou\t", "one\ntwo"] {
            let mut expected = as_keys(line);
            expected.push(Part::Ambiguous(keys("\r")));
            assert_eq!(parts(TYPING, &format!("{line}\r")), expected);
        }
    }

    #[test]
    fn keys_that_arrive_together_may_type_and_move() {
        for (scopes, sent) in [(TYPING, "fix it"), (TYPING, "\t\t"), (DIFF, "jjjj"), (DIFF, "jjkj\r"), (DIFF, "3\r")] {
            assert_eq!(parts(scopes, sent), as_keys(sent));
        }
    }

    #[test]
    fn a_held_key_repeats_over_a_slow_link() {
        assert_eq!(last_parts(DIFF, &["y", "yyy", "yy"], REPEAT_GAP / 2), as_keys("yy"));
        assert_eq!(last_parts(DIFF, &["y", "yy"], REPEAT_GAP), [Part::Ambiguous(keys("yy"))]);
        assert_eq!(last_parts(DIFF, &["j", "yy"], REPEAT_GAP / 2), [Part::Ambiguous(keys("yy"))]);
    }

    #[test]
    fn text_that_trickles_in_faster_than_anyone_types_is_a_paste() {
        let line = ["f", "i", "x", "\r"];
        assert_eq!(last_parts(TYPING, &line, TRICKLE_GAP / 2), [Part::Ambiguous(keys("\r"))]);
        assert_eq!(last_parts(TYPING, &line, TRICKLE_GAP), as_keys("\r"));
        // A script that presses each key as soon as the last one is drawn.
        assert_eq!(last_parts(DIFF, &["y", "n", "y", "n", "A"], TRICKLE_GAP / 2), as_keys("A"));
    }
}
