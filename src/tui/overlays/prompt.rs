//! Something to type: a comment, a commit message with its body, a key or a search.

use crate::protocol::Request;
use crate::tui::input::action::{Action, KeyHint, key_hints};
use crate::tui::input::text_box::TextBox;
use crate::tui::intent::{Intent, Purpose};

const MAX_ROWS: u16 = 6;

pub struct Prompt {
    title: String,
    text_box: TextBox,
    purpose: Purpose,
    /// The suggested commit message has not come yet, and nothing has been typed in its place.
    awaits_suggestion: bool,
}

impl Prompt {
    pub fn new(title: String, text: &str, purpose: Purpose) -> Self {
        let mut text_box = if matches!(purpose, Purpose::Key(_)) { TextBox::masked() } else { TextBox::with(text) };
        if matches!(purpose, Purpose::Reword(_)) {
            text_box.move_to_end_of_first_line();
        }
        Self { title, text_box, awaits_suggestion: matches!(purpose, Purpose::Commit(_)), purpose }
    }

    pub fn title(&self) -> &str {
        &self.title
    }

    pub fn purpose(&self) -> &Purpose {
        &self.purpose
    }

    pub fn text_box(&self) -> &TextBox {
        &self.text_box
    }

    fn is_commit_message(&self) -> bool {
        matches!(self.purpose, Purpose::Commit(_) | Purpose::Reword(_))
    }

    /// A commit message is to be read whole before it is taken, so it may have most of the screen.
    pub fn most_rows(&self, screen_rows: u16) -> u16 {
        if self.is_commit_message() { (screen_rows / 5 * 3).max(MAX_ROWS) } else { MAX_ROWS }
    }

    /// For the user's own edits, which a suggestion must not overwrite.
    pub fn edit(&mut self) -> &mut TextBox {
        self.awaits_suggestion = false;
        &mut self.text_box
    }

    pub fn paste(&mut self, text: &str) {
        // A line is often copied with its line break, which is no part of a key or of what is searched for.
        let is_one_line = matches!(self.purpose, Purpose::Key(_) | Purpose::Search);
        self.edit().insert(if is_one_line { text.trim_end_matches(['\r', '\n']) } else { text });
    }

    pub fn suggest(&mut self, message: &str) {
        if self.awaits_suggestion {
            self.edit().insert(message.trim_end());
            self.text_box.move_to_end_of_first_line();
        }
    }

    /// Why the prompt cannot be submitted yet. An empty commit message can be while it stands for the suggested one.
    pub fn objection(&self) -> Option<&'static str> {
        let text = self.text_box.text();
        match self.purpose {
            _ if self.is_commit_message() && !self.awaits_suggestion && text.trim().is_empty() => {
                Some("A commit needs a message.")
            }
            Purpose::Key(_) if text.trim().contains(char::is_whitespace) => Some("A key is one word."),
            _ => None,
        }
    }

    pub fn submit(self) -> Option<Intent> {
        let text = self.text_box.text();
        Some(match self.purpose {
            Purpose::Comment { file, lines } => Request::Comment { file, lines, text }.into(),
            Purpose::CommentOnEntry { entry, lines } => Request::CommentOnEntry { entry, lines, text }.into(),
            Purpose::Reword(commit) => Request::Reword { commit, message: text }.into(),
            Purpose::Commit(draft) => draft.apply(Some(text)).into(),
            Purpose::Key(_) if text.trim().is_empty() => return None,
            Purpose::Key(prompt) => prompt.request(text.trim()).into(),
            Purpose::Search => Intent::Search(text),
        })
    }

    pub fn hints(&self) -> Vec<KeyHint> {
        let submit = match self.purpose {
            Purpose::Comment { .. } | Purpose::CommentOnEntry { .. } | Purpose::Reword(_) | Purpose::Key(_) => "save",
            Purpose::Commit(_) => "apply and commit",
            Purpose::Search => "find",
        };
        let mut hints = vec![(Action::Submit, submit), (Action::Back, "cancel")];
        hints.extend(key_hints(&[Action::NewLine]));
        if self.is_commit_message() {
            hints.extend(key_hints(&[Action::EditInput]));
        }
        hints
    }
}
