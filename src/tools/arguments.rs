//! Reads a call as the model meant it, where a slip leaves no doubt about that.

use serde_json::{Map, Value};

use super::BadArguments;
use crate::model::{ToolSpec, argument_meant, read_loosely};

/// How well a call was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Exact,
    Mended,
    Malformed,
}

/// With the declared names and types. What cannot be mended is left for the tool to refuse.
pub(super) fn read(text: &str, spec: &ToolSpec) -> Result<Value, BadArguments> {
    let value = serde_json::from_str(if text.trim().is_empty() { "{}" } else { text })
        .or_else(|error| read_loosely(text).ok_or(BadArguments(format!("they are not valid JSON ({error})"))))?;
    let mut written = object(value).ok_or(BadArguments("they must be one JSON object".to_owned()))?;
    let wrapper =
        ["arguments", "parameters"].into_iter().find(|key| written.contains_key(*key) && !declares(spec, key));
    if let Some(inner) = wrapper.filter(|_| written.len() == 1).and_then(|key| object(written[key].clone())) {
        written = inner;
    }
    // Models often fill in an argument that they do not need with null.
    written.retain(|_, value| !value.is_null());
    let meant: Vec<Option<&str>> = written.keys().map(|key| argument_meant(key, spec)).collect();
    let mut fields = Map::new();
    for ((key, value), name) in written.into_iter().zip(&meant) {
        // Of two that could be the same argument, neither is renamed.
        let name = name.filter(|_| meant.iter().filter(|other| *other == name).count() == 1).map_or(key, str::to_owned);
        let kind = spec.parameters["properties"][&name]["type"].as_str().unwrap_or_default();
        fields.insert(name, converted(&value, kind).unwrap_or(value));
    }
    Ok(fields.into())
}

/// An object, which may have been encoded as a string once more.
fn object(value: Value) -> Option<Map<String, Value>> {
    match value.as_str().and_then(read_loosely).unwrap_or(value) {
        Value::Object(fields) => Some(fields),
        _ => None,
    }
}

fn declares(spec: &ToolSpec, name: &str) -> bool {
    spec.parameters["properties"].get(name).is_some()
}

fn converted(value: &Value, kind: &str) -> Option<Value> {
    let converted = match (value, kind) {
        (Value::String(text), "integer" | "number" | "boolean") => text.trim().to_lowercase().parse().ok()?,
        (Value::String(text), "array" | "object") => read_loosely(text)?,
        (Value::Number(number), "integer") if number.is_f64() => number.to_string().strip_suffix(".0")?.parse().ok()?,
        // How a fraction was spelt is lost by now.
        (Value::Number(number), "string") if !number.is_f64() => number.to_string().into(),
        _ => return None,
    };
    Some(converted).filter(|converted| is_a(converted, kind))
}

fn is_a(value: &Value, kind: &str) -> bool {
    match kind {
        "string" => value.is_string(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        _ => true,
    }
}

pub(super) fn form(name: &str, text: &str, spec: &ToolSpec) -> Form {
    let Ok(Value::Object(fields)) = read(text, spec) else { return Form::Malformed };
    let mut required = spec.parameters["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let kind = |name: &str| spec.parameters["properties"][name]["type"].as_str().unwrap_or_default();
    if !required.all(|name| fields.contains_key(name)) || !fields.iter().all(|(name, value)| is_a(value, kind(name))) {
        return Form::Malformed;
    }
    let written: Value = serde_json::from_str(text).unwrap_or_default();
    if name == spec.name && fields.iter().all(|(name, value)| written[name] == *value) {
        Form::Exact
    } else {
        Form::Mended
    }
}

/// `{"path": string, "limit"?: integer}`
pub(super) fn signature(spec: &ToolSpec) -> String {
    let is_required = |name: &str| {
        spec.parameters["required"].as_array().is_some_and(|names| names.iter().any(|known| known == name))
    };
    let fields = spec.parameters["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
        let kind = schema
            .get("items")
            .map_or(schema["type"].as_str().unwrap_or_default().to_owned(), |items| format!("array of {items}"));
        format!("{name:?}{}: {kind}", if is_required(name) { "" } else { "?" })
    });
    format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
}
