//! Separates a reply's text from reasoning that the server left inside it, between `<think>` tags.

use super::reply::ReplyBuilder;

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
pub(super) struct ThinkingSplitter {
    place: Place,
    /// Text that is held back, since it may be the start of a tag.
    held: String,
    text: String,
    reasoning: String,
}

impl ThinkingSplitter {
    /// Reasoning that came in a field of its own.
    pub fn push_reasoning(&mut self, more: &str, reply: &mut ReplyBuilder<'_>) {
        self.reasoning += more;
        reply.report_reasoning(more);
    }

    pub fn push(&mut self, more: &str, reply: &mut ReplyBuilder<'_>) {
        reply.note_output();
        let text = std::mem::take(&mut self.held) + more;
        match self.place {
            Place::Start if text.len() < 64 && OPEN.starts_with(text.trim_start()) => self.held = text,
            Place::Start => {
                let thought = text.trim_start().strip_prefix(OPEN);
                self.place = if thought.is_some() { Place::Thought } else { Place::Answer };
                self.push(thought.unwrap_or(&text), reply);
            }
            Place::Thought => match text.split_once(CLOSE) {
                Some((thought, rest)) => {
                    self.push_reasoning(thought, reply);
                    self.place = Place::AfterThought;
                    self.push(rest, reply);
                }
                None => {
                    let tag_start = text.rfind('<').filter(|at| CLOSE.starts_with(&text[*at..]));
                    let (thought, tag) = text.split_at(tag_start.unwrap_or(text.len()));
                    self.push_reasoning(thought, reply);
                    tag.clone_into(&mut self.held);
                }
            },
            Place::AfterThought if text.trim().is_empty() => {}
            Place::AfterThought | Place::Answer => {
                let text = if self.place == Place::Answer { &text } else { text.trim_start() };
                self.place = Place::Answer;
                self.text += text;
                reply.report_text(text);
            }
        }
    }

    pub fn finish(mut self, reply: &mut ReplyBuilder<'_>) {
        if self.place == Place::Thought {
            self.reasoning += &self.held;
        } else if self.held.trim() != OPEN {
            self.text += &self.held;
            reply.report_text(&self.held);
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
