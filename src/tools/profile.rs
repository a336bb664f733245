//! The `full` schemas: the lean ones with more words, for models that have the window to spare.

use std::collections::BTreeMap;

use crate::model::ToolSpec;

const ADDITIONS: &str = include_str!("../../assets/prompts/full-schemas.toml");

pub(super) fn fill_out(specs: &mut [ToolSpec]) {
    let additions: BTreeMap<String, BTreeMap<String, String>> = toml::from_str(ADDITIONS).unwrap_or_default();
    for spec in specs {
        for (key, text) in additions.get(&*spec.name).into_iter().flatten() {
            match spec.parameters["properties"].get_mut(key) {
                Some(schema) => schema["description"] = text.as_str().into(),
                None => spec.description += &format!(" {text}"),
            }
        }
    }
}
