//! Parts a reply's text from reasoning that the server left inside it, between `<think>` tags.

use super::wire::Incoming;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

#[derive(Default, PartialEq)]
enum Place {
    #[default]
    Start,
    Thought,
    /// The blank lines between a thought and the answer.
    AfterThought,
    Answer,
}

#[derive(Default)]
pub(super) struct Words {
    place: Place,
    /// What may be the start of a tag.
    held: String,
    text: String,
    reasoning: String,
}

impl Words {
    /// Reasoning that came in a field of its own.
    pub fn think(&mut self, more: &str, reply: &mut Incoming<'_>) {
        self.reasoning += more;
        reply.thinking(more);
    }

    pub fn take(&mut self, more: &str, reply: &mut Incoming<'_>) {
        reply.heard = true;
        let text = std::mem::take(&mut self.held) + more;
        match self.place {
            Place::Start if text.len() < 64 && OPEN.starts_with(text.trim_start()) => self.held = text,
            Place::Start => {
                let thought = text.trim_start().strip_prefix(OPEN);
                self.place = if thought.is_some() { Place::Thought } else { Place::Answer };
                self.take(thought.unwrap_or(&text), reply);
            }
            Place::Thought => match text.split_once(CLOSE) {
                Some((thought, rest)) => {
                    self.think(thought, reply);
                    self.place = Place::AfterThought;
                    self.take(rest, reply);
                }
                None => {
                    let (thought, tag) = text
                        .split_at(text.rfind('<').filter(|at| CLOSE.starts_with(&text[*at..])).unwrap_or(text.len()));
                    self.think(thought, reply);
                    tag.clone_into(&mut self.held);
                }
            },
            Place::AfterThought if text.trim().is_empty() => {}
            Place::AfterThought | Place::Answer => {
                let text = if self.place == Place::Answer { &text } else { text.trim_start() };
                self.place = Place::Answer;
                self.text += text;
                reply.show(text);
            }
        }
    }

    pub fn finish(mut self, reply: &mut Incoming<'_>) {
        if self.place == Place::Thought {
            self.reasoning += &self.held;
        } else if self.held.trim() != OPEN {
            self.text += &self.held;
            reply.show(&self.held);
        }
        // Some templates put the opening tag in the prompt. A tag that the reply only quotes closes nothing.
        let is_quoted = |before: &str| {
            before.contains(OPEN) || before.matches('`').count() % 2 == 1 || before.ends_with(['"', '\''])
        };
        let (reasoning, text) = match self.text.split_once(CLOSE) {
            Some((thought, text)) if self.reasoning.is_empty() && !is_quoted(thought) => (thought, text.trim_start()),
            _ => (self.reasoning.as_str(), self.text.as_str()),
        };
        if !reasoning.trim().is_empty() {
            reply.add_reasoning(reasoning);
        }
        reply.add_text(text);
    }
}
