//! Tells a reply's prose from the calls that are written in it, both as it streams and once it is whole.

use std::ops::Range;

use super::dialects::{self, TAGS, TextCall};
use super::names::tool_meant;
use crate::model::ToolSpec;

/// Whether JSON or a fence opens a call is known within this many bytes.
const LOOK_AHEAD: usize = 120;
const MAX_CALLS: usize = 64;

/// What the model was asked for, which sets how readily text is taken for a call.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Expecting {
    /// The model has a proper way to call, so one in the text may be only an example.
    Prose,
    /// The model was asked to write its calls in the text.
    Calls,
}

/// Whether more of the reply may still arrive.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Input {
    Growing,
    Whole,
}

/// Walks a growing text up to the next place where a call may start.
#[derive(Default)]
pub(super) struct Cursor {
    at: usize,
    /// Whether the line has more than white space so far.
    is_in_line: bool,
    in_backticks: bool,
    in_quotation: bool,
    /// The length of the fence that is open.
    fence: Option<usize>,
}

#[derive(PartialEq)]
enum Opens {
    Yes,
    No,
    TooEarlyToSay,
}

impl Cursor {
    /// The offset before which all is prose.
    pub fn position(&self) -> usize {
        self.at
    }

    /// Returns whether it stopped at the start of a call. It also stops where only more text can tell.
    pub fn advance(&mut self, text: &str, input: Input, tools: &[ToolSpec]) -> bool {
        while let Some(c) = text[self.at..].chars().next() {
            let rest = &text[self.at..];
            let starts_line = !self.is_in_line && !c.is_whitespace();
            let is_quoted = self.in_backticks || self.in_quotation || self.fence.is_some();
            let opens_call = if is_quoted {
                Opens::No
            } else if starts_line {
                opens_at_line_start(rest, tools)
            } else {
                opens_with_tag(rest)
            };
            match opens_call {
                Opens::Yes => return true,
                Opens::TooEarlyToSay if input == Input::Growing => return false,
                Opens::No | Opens::TooEarlyToSay => {}
            }
            let ticks = rest.len() - rest.trim_start_matches('`').len();
            if ticks == rest.len() && input == Input::Growing {
                return false;
            }
            self.pass(c, ticks);
        }
        false
    }

    /// Moves past `c`, or past the run of `ticks` backticks that it starts.
    fn pass(&mut self, c: char, ticks: usize) {
        let starts_line = !self.is_in_line;
        match (c, self.fence) {
            ('\n', _) => {
                self.is_in_line = false;
                self.in_backticks = false;
                self.in_quotation = false;
            }
            ('`', None) if starts_line && ticks >= 3 => self.fence = Some(ticks),
            ('`', Some(open)) if starts_line && ticks >= open => self.fence = None,
            ('`', _) => self.in_backticks ^= true,
            ('>', _) if starts_line => self.in_quotation = true,
            _ => {}
        }
        self.is_in_line |= !c.is_whitespace();
        self.at += ticks.max(c.len_utf8());
    }
}

fn opens_with_tag(text: &str) -> Opens {
    if TAGS.iter().any(|tag| text.starts_with(tag)) {
        Opens::Yes
    } else if TAGS.iter().any(|tag| tag.starts_with(text)) {
        Opens::TooEarlyToSay
    } else {
        Opens::No
    }
}

/// At the start of a line, bare JSON or a fence can open a call too.
fn opens_at_line_start(text: &str, tools: &[ToolSpec]) -> Opens {
    let with_tag = opens_with_tag(text);
    if with_tag != Opens::No || !text.starts_with(['`', '{', '[']) {
        return with_tag;
    }
    let undecided = if text.len() < LOOK_AHEAD { Opens::TooEarlyToSay } else { Opens::No };
    let start = &text[..text.floor_char_boundary(LOOK_AHEAD)];
    if start.starts_with('`') {
        return match inside_fence(start) {
            Some("") => undecided,
            Some(inside) if inside.starts_with('`') => Opens::No,
            Some(inside) => match opens_at_line_start(inside, tools) {
                Opens::TooEarlyToSay => undecided,
                decided => decided,
            },
            None if "```".starts_with(start) || (start.starts_with("```") && !start.contains('\n')) => undecided,
            None => Opens::No,
        };
    }
    match dialects::leading_name(start) {
        Some(name) if tools.iter().any(|tool| tool.name == name) => Opens::Yes,
        Some(_) => Opens::No,
        None => undecided,
    }
}

/// What follows a fence's first line.
fn inside_fence(text: &str) -> Option<&str> {
    Some(text.strip_prefix("```")?.split_once('\n')?.1.trim_start())
}

/// Calls that stand together, and where in the reply.
struct Group {
    place: Range<usize>,
    calls: Vec<TextCall>,
    /// It has no tag or is in a fence, as an example would be.
    may_be_example: bool,
}

/// A whole reply, taken apart.
#[derive(Default)]
pub(super) struct Parts {
    /// Where the prose is, in order.
    pub prose: Vec<Range<usize>>,
    pub calls: Vec<TextCall>,
}

impl Parts {
    /// The prose from byte `from` of the reply on.
    pub fn prose_of(&self, text: &str, from: usize) -> String {
        self.prose.iter().filter_map(|place| text.get(place.start.max(from)..place.end)).collect()
    }
}

pub(super) fn take_apart(text: &str, tools: &[ToolSpec], expecting: Expecting) -> Parts {
    let mut groups = groups(text, tools, expecting);
    let mut end = text.len();
    let is_blank = |place: Range<usize>| text[place].trim().is_empty();
    match expecting {
        // A model that means a call stops to wait for the result. One that talks on was showing an example.
        Expecting::Prose => {
            let mut tail = text.len();
            for group in groups.iter_mut().rev() {
                if is_blank(group.place.end..tail) {
                    tail = group.place.start;
                } else if group.may_be_example {
                    group.calls.clear();
                }
            }
            groups.retain(|group| !group.calls.is_empty());
        }
        // Nothing stops such a model after its calls, so what it writes next rests on results that it made up.
        Expecting::Calls => {
            let gap = groups.windows(2).position(|pair| !is_blank(pair[0].place.end..pair[1].place.start));
            groups.truncate(gap.map_or(groups.len(), |last| last + 1));
            end = groups.last().map_or(end, |group| group.place.end);
        }
    }
    let mut parts = Parts::default();
    let mut from = 0;
    for group in groups {
        parts.prose.push(from..group.place.start);
        from = group.place.end;
        parts.calls.extend(group.calls);
    }
    parts.prose.push(from..end);
    // A model that is stuck writes one call until it runs out of room.
    parts.calls.dedup();
    parts.calls.truncate(MAX_CALLS);
    parts
}

fn groups(text: &str, tools: &[ToolSpec], expecting: Expecting) -> Vec<Group> {
    let mut groups = Vec::new();
    let mut cursor = Cursor::default();
    while cursor.advance(text, Input::Whole, tools) {
        let start = cursor.at;
        let rest = &text[cursor.at..];
        let fenced = inside_fence(rest);
        let mut calls = Vec::new();
        let mut rest = fenced.unwrap_or(rest);
        loop {
            let (read, length) = dialects::read(rest, tools);
            calls.extend(read);
            rest = &rest[length..];
            if fenced.is_none()
                || length == 0
                || opens_at_line_start(rest.trim_start(), tools) != Opens::Yes
                || rest.trim_start().starts_with('`')
            {
                break;
            }
            rest = rest.trim_start();
        }
        let closed = fenced.and_then(|_| rest.trim_start().strip_prefix("```"));
        let end = text.len() - closed.map_or(rest, |rest| rest.trim_start_matches('`')).len();
        // A model that was asked for calls must hear that there is no such tool.
        calls.retain(|call| expecting == Expecting::Calls || tool_meant(&call.name, tools).is_some());
        let fence = if fenced.is_some() && closed.is_none() { Some(3) } else { None };
        cursor = Cursor { at: end.max(start + 1), fence, ..Cursor::default() };
        if !calls.is_empty() {
            let may_be_example = !TAGS.iter().any(|tag| text[start..].starts_with(tag));
            groups.push(Group { place: start..end, calls, may_be_example });
        }
    }
    groups
}
