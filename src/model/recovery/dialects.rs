//! The ways in which model families write a tool call as text.

use serde_json::{Map, Value};

use super::json;
use super::names::{argument_meant, tool_meant};
use crate::model::ToolSpec;

const NAME_KEYS: [&str; 3] = ["name", "tool", "function"];
const ARGUMENT_KEYS: [&str; 4] = ["arguments", "parameters", "args", "input"];

/// What opens a call. Qwen3-Coder often leaves out the `<tool_call>` before its `<function=`.
pub(super) const TAGS: [&str; 4] = ["<tool_call>", "<function=", "[TOOL_CALLS]", "[TOOL_REQUEST]"];

/// A call that a model wrote as text.
#[derive(Debug, PartialEq)]
pub(super) struct TextCall {
    pub name: String,
    /// `None` if the arguments cannot be read, or are cut short.
    pub arguments: Option<Value>,
}

/// The calls that `text` starts with, and how many bytes were looked at. There may be no call in those.
pub(super) fn read(text: &str, tools: &[ToolSpec]) -> (Vec<TextCall>, usize) {
    let (calls, rest) = if let Some(body) = text.strip_prefix("<tool_call>") {
        tagged(body.trim_start(), "</tool_call>", tools)
    } else if text.starts_with("<function=") {
        tagged(text, "</tool_call>", tools)
    } else if let Some(body) = text.strip_prefix("[TOOL_REQUEST]") {
        tagged(body.trim_start(), "[END_TOOL_REQUEST]", tools)
    } else if let Some(body) = text.strip_prefix("[TOOL_CALLS]") {
        mistral(body.trim_start())
    } else {
        // With no tag to show the intent, only an object that is exactly a call to a declared tool is one.
        let (mut calls, rest) = as_json(text, None);
        let is_declared = |call: &TextCall| tools.iter().any(|tool| tool.name == call.name);
        calls.retain(|call| {
            is_declared(call) && ARGUMENT_KEYS.iter().any(|key| text[..text.len() - rest.len()].contains(key))
        });
        (calls, rest)
    };
    (calls, text.len() - rest.len())
}

fn tagged<'a>(body: &'a str, closer: &str, tools: &[ToolSpec]) -> (Vec<TextCall>, &'a str) {
    let (calls, rest) = if body.starts_with(['{', '[']) {
        as_json(body, Some(closer))
    } else if let Some(function) = body.strip_prefix("<function=") {
        qwen_coder(function, tools)
    } else {
        glm(body, tools)
    };
    match rest.trim_start().strip_prefix(closer) {
        Some(rest) => (calls, rest),
        // What follows the point of failure is still the call, not prose.
        None if calls.iter().any(|call| call.arguments.is_none()) => {
            (calls, rest.split_once(closer).map_or("", |(_, rest)| rest))
        }
        None => (calls, rest),
    }
}

/// `{"name": …, "arguments": …}`, or a list of those.
fn as_json<'a>(text: &'a str, closer: Option<&str>) -> (Vec<TextCall>, &'a str) {
    let scanned = json::scan(text);
    let rest = &text[scanned.length()..];
    let is_only_closers = |rest: &str| rest.chars().all(|c| c.is_whitespace() || "}];,`".contains(c));
    // A closer in square brackets would read as one more list, so the text before it is tried alone.
    let before_closer = closer.and_then(|closer| text.find(closer)).and_then(|end| {
        let inside = json::scan(&text[..end]);
        if !is_only_closers(&text[inside.length()..end]) {
            return None;
        }
        let value = inside.value_once_closed()?;
        Some((Some(value), &text[end..]))
    });
    let (value, rest) = before_closer.unwrap_or_else(|| match closer.and_then(|closer| rest.split_once(closer)) {
        Some((between, _)) if is_only_closers(between) => (scanned.value_once_closed(), &rest[between.len()..]),
        // The JSON seemed to end early, as it does after a quote that was not escaped.
        Some((between, _)) if !TAGS.iter().any(|tag| between.contains(tag)) => (None, rest),
        _ => (scanned.value(), rest),
    });
    let calls = match value {
        Some(Value::Array(values)) => values.iter().filter_map(from_object).collect(),
        Some(value) => Vec::from_iter(from_object(&value)),
        None => Vec::from_iter(leading_name(text).map(|name| TextCall { name: name.to_owned(), arguments: None })),
    };
    // One brace too many is as common as one too few.
    (calls, rest.trim_start_matches('}'))
}

fn from_object(value: &Value) -> Option<TextCall> {
    let call = value.get("function").filter(|inner| inner.is_object()).unwrap_or(value);
    let name = NAME_KEYS.iter().find_map(|key| call[key].as_str())?.to_owned();
    // A tool's definition has a name and parameters too.
    if call.get("description").is_some() && call.get("parameters").is_some() {
        return None;
    }
    let arguments = match ARGUMENT_KEYS.iter().find_map(|key| call.get(key)) {
        Some(Value::String(encoded)) => json::read_loosely(encoded),
        Some(Value::Null) => Some(Map::new().into()),
        Some(arguments) => Some(arguments.clone()),
        None => {
            let mut beside_the_name = call.as_object()?.clone();
            beside_the_name.retain(|key, _| !NAME_KEYS.contains(&key.as_str()));
            Some(beside_the_name.into())
        }
    };
    Some(TextCall { name, arguments })
}

/// The name in `{"name": "…"`, which is known before the rest has come and however broken the rest is.
pub(super) fn leading_name(text: &str) -> Option<&str> {
    let is_filler = |c: char| c.is_whitespace() || "[{\"':".contains(c);
    let start = &text[..text.floor_char_boundary(200)];
    let after_key = NAME_KEYS.iter().find_map(|key| start.trim_start_matches(is_filler).strip_prefix(key))?;
    after_key.trim_start_matches(is_filler).split_once(['"', '\'']).map(|(name, _)| name)
}

/// `NAME[ARGS]{…}`, or in older models a JSON list.
fn mistral(body: &str) -> (Vec<TextCall>, &str) {
    if body.starts_with(['[', '{']) {
        return as_json(body, None);
    }
    let (name, rest) = split_name(body);
    let rest = match rest.strip_prefix("[CALL_ID]") {
        Some(id) => split_name(id).1,
        None => rest,
    };
    let arguments = rest.strip_prefix("[ARGS]").unwrap_or(rest).trim_start();
    if !arguments.starts_with('{') {
        return (Vec::new(), body);
    }
    let scanned = json::scan(arguments);
    (vec![TextCall { name: name.to_owned(), arguments: scanned.value() }], &arguments[scanned.length()..])
}

/// What follows `<function=`: `NAME><parameter=KEY>VALUE</parameter></function>`.
fn qwen_coder<'a>(body: &'a str, tools: &[ToolSpec]) -> (Vec<TextCall>, &'a str) {
    let (name, rest) = split_name(body);
    let Some(mut rest) = rest.strip_prefix('>') else { return (Vec::new(), body) };
    let mut arguments = Map::new();
    while let Some(parameter) = rest.trim_start().strip_prefix("<parameter=") {
        let (key, value) = split_name(parameter);
        let Some((value, after)) = value.strip_prefix('>').and_then(|value| value_before(value, "</parameter>")) else {
            break;
        };
        // The template puts each value on lines of its own.
        let value = value.strip_prefix('\n').unwrap_or(value);
        arguments.insert(key.to_owned(), typed(value.strip_suffix('\n').unwrap_or(value), key, name, tools));
        rest = after;
    }
    let rest = rest.trim_start();
    let is_whole = rest.starts_with("</function>") || rest.starts_with("</tool_call>");
    let call = TextCall { name: name.to_owned(), arguments: is_whole.then_some(arguments.into()) };
    (vec![call], rest.strip_prefix("</function>").unwrap_or(rest))
}

/// What follows `<tool_call>`: `NAME<arg_key>KEY</arg_key><arg_value>VALUE</arg_value>`.
fn glm<'a>(body: &'a str, tools: &[ToolSpec]) -> (Vec<TextCall>, &'a str) {
    let (name, mut rest) = split_name(body);
    if name.is_empty() || !rest.trim_start().starts_with('<') {
        return (Vec::new(), body);
    }
    let mut arguments = Map::new();
    while let Some((key, value, after)) = glm_pair(rest) {
        arguments.insert(key.to_owned(), typed(value, key, name, tools));
        rest = after;
    }
    let is_whole = rest.trim_start().starts_with("</tool_call>");
    (vec![TextCall { name: name.to_owned(), arguments: is_whole.then_some(arguments.into()) }], rest)
}

fn glm_pair(text: &str) -> Option<(&str, &str, &str)> {
    let (key, rest) = split_name(text.trim_start().strip_prefix("<arg_key>")?);
    let value = rest.strip_prefix("</arg_key>")?.trim_start().strip_prefix("<arg_value>")?;
    let (value, rest) = value_before(value, "</arg_value>")?;
    Some((key, value, rest))
}

/// A raw value may hold its own closing tag, so it ends at the first one that the call's next tag follows.
fn value_before<'a>(text: &'a str, closer: &str) -> Option<(&'a str, &'a str)> {
    let mut splits = text.match_indices(closer).map(|(at, _)| (&text[..at], &text[at + closer.len()..]));
    let goes_on = |rest: &str| {
        ["<parameter=", "</function>", "<arg_key>", "</tool_call>"].iter().any(|tag| rest.trim_start().starts_with(tag))
    };
    // A value that runs into the next one has lost its closing tag, and where it ends is a guess.
    let runs_on = |value: &str| value.contains("\n<parameter=") || value.contains("\n<arg_key>");
    splits.find(|(_, rest)| goes_on(rest)).filter(|(value, _)| !runs_on(value))
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c)).unwrap_or(text.len()))
}

/// A raw value is text unless the tool's schema says otherwise.
fn typed(raw: &str, key: &str, tool: &str, tools: &[ToolSpec]) -> Value {
    let kind = tool_meant(tool, tools)
        .and_then(|tool| tool.parameters["properties"][argument_meant(key, tool)?]["type"].as_str());
    match kind {
        None | Some("string") => raw.into(),
        Some(_) => json::read_loosely(raw).unwrap_or_else(|| raw.into()),
    }
}
