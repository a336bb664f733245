//! The `full` tool profile: the lean schemas with longer descriptions, for models with a large window.

use std::collections::BTreeMap;

use crate::model::ToolSpec;

/// By tool: a description for each parameter, and under any other key a sentence to add to the tool's own.
const ADDITIONS: &str = include_str!("../../assets/prompts/full-schemas.toml");

pub(super) fn add_full_descriptions(specs: &mut [ToolSpec]) {
    // The file is built in, and a test parses it.
    let additions: BTreeMap<String, BTreeMap<String, String>> = toml::from_str(ADDITIONS).unwrap_or_default();
    for spec in specs {
        for (key, text) in additions.get(&*spec.name).into_iter().flatten() {
            match spec.parameters["properties"].get_mut(key) {
                Some(parameter) => parameter["description"] = text.as_str().into(),
                None => spec.description += &format!(" {text}"),
            }
        }
    }
}
