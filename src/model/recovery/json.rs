//! Reads JSON with the slips that models make, where a slip leaves no doubt about what was meant.

use std::iter::Peekable;
use std::str::CharIndices;

use serde_json::Value;

/// An object or array at the start of some text.
pub(super) struct Scanned {
    /// As strict JSON, as far as the slips could be fixed.
    strict: String,
    length: usize,
    /// The brackets that were still to come when the text ended.
    unclosed: Vec<char>,
    /// Whether a string in it could be meant in more than one way.
    is_doubtful: bool,
}

/// All of `text` as one value. Text that stops early is refused, since the rest cannot be known.
pub fn read_loosely(text: &str) -> Option<Value> {
    let text = text.trim();
    let fenced = text.strip_prefix("```").and_then(|inside| inside.strip_suffix("```"));
    let text = fenced.map_or(text, |inside| inside.trim_start_matches("json").trim());
    let scanned = scan(text);
    let rest_is_only_closers = text[scanned.length..].chars().all(|c| c.is_whitespace() || "}];,".contains(c));
    scanned.value().filter(|_| rest_is_only_closers)
}

/// Fixes single quotes, bare keys, Python's constants, trailing commas, and raw line breaks or lone
/// backslashes in a string. Stops at the closing bracket, or at what can be no part of JSON.
pub(super) fn scan(text: &str) -> Scanned {
    let mut scanned = Scanned { strict: String::new(), length: text.len(), unclosed: Vec::new(), is_doubtful: false };
    let mut chars = text.char_indices().peekable();
    while let Some((at, c)) = chars.next() {
        match c {
            '{' | '[' => {
                scanned.unclosed.push(if c == '{' { '}' } else { ']' });
                scanned.strict.push(c);
            }
            '}' | ']' => {
                scanned.unclosed.pop();
                scanned.close(c);
                if scanned.unclosed.is_empty() {
                    scanned.length = at + 1;
                    break;
                }
            }
            '"' | '\'' => scanned.take_string(c, &mut chars),
            ',' | ':' => scanned.strict.push(c),
            _ if c.is_whitespace() => {}
            _ if is_in_word(c) => {
                while chars.next_if(|(_, c)| is_in_word(*c)).is_some() {}
                let end = chars.peek().map_or(text.len(), |(end, _)| *end);
                scanned.take_word(&text[at..end], text[end..].trim_start().starts_with(':'));
            }
            _ => {
                scanned.length = at;
                break;
            }
        }
    }
    scanned
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-+.".contains(c)
}

impl Scanned {
    /// How many bytes of the text it takes up.
    pub fn length(&self) -> usize {
        self.length
    }

    pub fn value(&self) -> Option<Value> {
        serde_json::from_str(&self.strict).ok().filter(|_| !self.is_doubtful)
    }

    /// For text that something else shows to be whole, such as a closing tag: adds the brackets left out.
    pub fn value_once_closed(mut self) -> Option<Value> {
        while let Some(bracket) = self.unclosed.pop() {
            self.close(bracket);
        }
        self.value()
    }

    fn close(&mut self, bracket: char) {
        if self.strict.ends_with(',') {
            self.strict.pop();
        }
        self.strict.push(bracket);
    }

    fn take_word(&mut self, word: &str, is_key: bool) {
        match word {
            _ if is_key => self.strict += &format!("\"{word}\""),
            "True" => self.strict += "true",
            "False" => self.strict += "false",
            "None" => self.strict += "null",
            // The space keeps `1 2` from becoming 12.
            _ => self.strict += &format!(" {word}"),
        }
    }

    fn take_string(&mut self, quote: char, chars: &mut Peekable<CharIndices<'_>>) {
        let mut has_lone_backslash = false;
        let mut has_rare_escape = false;
        let mut has_ended = false;
        self.strict.push('"');
        while !has_ended && let Some((_, c)) = chars.next() {
            match c {
                _ if c == quote => has_ended = true,
                '"' => self.strict += "\\\"",
                '\\' => match chars.next_if(|(_, next)| "\"\\/bfnrtu'".contains(*next)) {
                    Some((_, '\'')) => self.strict.push('\''),
                    Some((_, escaped)) => {
                        has_rare_escape |= "bf".contains(escaped);
                        self.strict.extend(['\\', escaped]);
                    }
                    None => {
                        has_lone_backslash = true;
                        self.strict += "\\\\";
                    }
                },
                _ if c < ' ' => self.strict += &format!("\\u{:04x}", c as u32),
                _ => self.strict.push(c),
            }
        }
        self.strict.push('"');
        // In `\bword\d`, the first escape is hardly the backspace that JSON makes of it.
        self.is_doubtful |= !has_ended || (has_lone_backslash && has_rare_escape);
    }
}
