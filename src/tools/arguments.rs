//! A tool's parameters, and reading a call's arguments. A mistake is repaired where the meaning is beyond doubt.

use serde_json::{Map, Value, json};

use crate::model::{ToolSpec, argument_meant, read_loosely};

/// The registry adds the tool's signature, and the code `InvalidArguments`.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadArguments(String);

impl BadArguments {
    pub fn new(cause: impl Into<String>) -> Self {
        Self(cause.into())
    }

    fn not_an_object() -> Self {
        Self::new("they must be one JSON object")
    }
}

/// How well a call was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallForm {
    Exact,
    Repaired,
    Malformed,
}

/// A flat schema from each parameter's name, type and description. The first `required` of them are required.
pub fn parameters(required: usize, list: &[(&str, &str, &str)]) -> Value {
    let mut properties = Map::new();
    for &(name, kind, description) in list {
        let mut property = json!({"type": kind});
        if !description.is_empty() {
            property["description"] = description.into();
        }
        properties.insert(name.to_owned(), property);
    }
    let required: Vec<&str> = list.iter().take(required).map(|(name, ..)| *name).collect();
    json!({"type": "object", "properties": properties, "required": required})
}

/// Reads arguments with no repair but of their JSON syntax.
pub(super) fn read_as_written(text: &str) -> Result<Value, BadArguments> {
    parse_json(text).ok().filter(Value::is_object).ok_or_else(BadArguments::not_an_object)
}

/// Reads arguments into the names and types that `spec` declares. What cannot be repaired is left for the tool to refuse.
pub(super) fn read_and_repair(text: &str, spec: &ToolSpec) -> Result<Value, BadArguments> {
    let written = as_object(parse_json(text)?).ok_or_else(BadArguments::not_an_object)?;
    let mut written = without_wrapper(written, spec);
    // Models often fill in an argument that they do not need with null.
    written.retain(|_, value| !value.is_null());
    let declared_names: Vec<Option<&str>> = written.keys().map(|key| argument_meant(key, spec)).collect();
    let mut fields = Map::new();
    for ((key, value), declared) in written.into_iter().zip(&declared_names) {
        // Of two keys that could mean the same argument, neither is renamed.
        let is_unique = declared_names.iter().filter(|other| *other == declared).count() == 1;
        let name = match declared {
            Some(declared) if is_unique => (*declared).to_owned(),
            _ => key,
        };
        let value = convert(&value, type_of(spec, &name)).unwrap_or(value);
        fields.insert(name, value);
    }
    Ok(fields.into())
}

fn parse_json(text: &str) -> Result<Value, BadArguments> {
    if text.trim().is_empty() {
        return Ok(json!({}));
    }
    serde_json::from_str(text)
        .or_else(|error| read_loosely(text).ok_or_else(|| BadArguments(format!("they are not valid JSON ({error})"))))
}

/// An object, which may have been encoded as a string once more.
fn as_object(value: Value) -> Option<Map<String, Value>> {
    match value.as_str().and_then(read_loosely).unwrap_or(value) {
        Value::Object(fields) => Some(fields),
        _ => None,
    }
}

/// Some models put the arguments inside `{"arguments": …}`.
fn without_wrapper(written: Map<String, Value>, spec: &ToolSpec) -> Map<String, Value> {
    if written.len() == 1
        && let Some((key, value)) = written.iter().next()
        && ["arguments", "parameters"].contains(&key.as_str())
        && spec.parameters["properties"].get(key).is_none()
        && let Some(inner) = as_object(value.clone())
    {
        return inner;
    }
    written
}

/// The JSON type of a parameter. Empty if `spec` does not declare one.
fn type_of<'a>(spec: &'a ToolSpec, name: &str) -> &'a str {
    spec.parameters["properties"][name]["type"].as_str().unwrap_or_default()
}

fn required_names(spec: &ToolSpec) -> impl Iterator<Item = &str> {
    spec.parameters["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn convert(value: &Value, kind: &str) -> Option<Value> {
    let converted = match (value, kind) {
        (Value::String(text), "integer" | "number" | "boolean") => text.trim().to_lowercase().parse().ok()?,
        (Value::String(text), "array" | "object") => read_loosely(text)?,
        (Value::Number(number), "integer") if number.is_f64() => number.to_string().strip_suffix(".0")?.parse().ok()?,
        // A fraction is not converted, since its spelling (1.50 or 1.5) is lost by now.
        (Value::Number(number), "string") if !number.is_f64() => number.to_string().into(),
        _ => return None,
    };
    has_type(&converted, kind).then_some(converted)
}

fn has_type(value: &Value, kind: &str) -> bool {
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

pub(super) fn form(name: &str, text: &str, spec: &ToolSpec) -> CallForm {
    let Ok(Value::Object(fields)) = read_and_repair(text, spec) else { return CallForm::Malformed };
    let is_complete = required_names(spec).all(|name| fields.contains_key(name));
    let is_well_typed = fields.iter().all(|(name, value)| has_type(value, type_of(spec, name)));
    if !is_complete || !is_well_typed {
        return CallForm::Malformed;
    }
    let written: Value = serde_json::from_str(text).unwrap_or_default();
    let is_unchanged = name == spec.name && fields.iter().all(|(name, value)| written[name] == *value);
    if is_unchanged { CallForm::Exact } else { CallForm::Repaired }
}

/// Such as `{"path": string, "limit"?: integer}`.
pub(super) fn signature(spec: &ToolSpec) -> String {
    let mut fields = Vec::new();
    for (name, schema) in spec.parameters["properties"].as_object().into_iter().flatten() {
        let optional = if required_names(spec).any(|required| required == name) { "" } else { "?" };
        let kind = match schema.get("items") {
            Some(items) => format!("array of {items}"),
            None => type_of(spec, name).to_owned(),
        };
        fields.push(format!("{name:?}{optional}: {kind}"));
    }
    format!("{{{}}}", fields.join(", "))
}
