//! Tools that come and go during a session. The model's list never changes, so it reaches them through a fixed pair.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::*;

pub(super) const CALL_TOOL: &str = "call_tool";
const FIND_TOOLS: &str = "find_tools";
/// What every model service takes.
const MAX_NAME_BYTES: usize = 64;
const FOUND: usize = 5;
const LISTED_NAMES: usize = 200;

#[derive(Clone)]
pub(super) struct Entry {
    pub spec: ToolSpec,
    pub tool: Arc<dyn Tool>,
}

/// By source. Clones share the tools.
#[derive(Clone, Default)]
pub struct Added {
    sources: Arc<Mutex<BTreeMap<String, Vec<Entry>>>>,
    /// The names of Galley's own.
    reserved: Arc<[String]>,
}

impl Added {
    pub(super) fn beside(own: &[ToolSpec]) -> Self {
        let others = [CALL_TOOL, FIND_TOOLS, "shell_exec", "fs_patch_apply"].map(str::to_owned);
        Self { reserved: own.iter().map(|spec| spec.name.clone()).chain(others).collect(), ..Self::default() }
    }

    /// A copy that no longer follows this one.
    pub(super) fn only(&self, keeps: impl Fn(&str) -> bool) -> Self {
        let mut sources = self.sources.lock().clone();
        sources.values_mut().for_each(|entries| entries.retain(|entry| keeps(&entry.spec.name)));
        Self { sources: Mutex::new(sources).into(), reserved: self.reserved.clone() }
    }

    /// Adds one tool for a call of it, and gives its name.
    pub fn give(&self, tool: Arc<dyn Tool>) -> Result<String> {
        let source = "the caller";
        let name = tool.spec().name;
        anyhow::ensure!(self.set(source, vec![tool]).is_empty(), "another tool is called {name}");
        Ok(name_for_models(source, &name))
    }

    pub(super) fn introductions(&self) -> Vec<String> {
        self.sources.lock().values().flatten().filter_map(|entry| entry.tool.introduction()).collect()
    }

    /// Replaces all that `source` gives. Gives the names that are left out, since another tool has them.
    pub fn set(&self, source: &str, tools: Vec<Arc<dyn Tool>>) -> Vec<String> {
        let entry = |tool: Arc<dyn Tool>| {
            let spec = tool.spec();
            Entry { spec: ToolSpec { name: name_for_models(source, &spec.name), ..spec }, tool }
        };
        let mut entries: Vec<Entry> = tools.into_iter().map(entry).collect();
        entries.sort_by(|one, other| one.spec.name.cmp(&other.spec.name));
        let mut sources = self.sources.lock();
        sources.remove(source);
        let others = sources.values().flatten().map(|entry| &entry.spec.name);
        let mut taken: BTreeSet<String> = others.chain(&*self.reserved).cloned().collect();
        let (entries, clashes): (_, Vec<Entry>) =
            entries.into_iter().partition(|entry| taken.insert(entry.spec.name.clone()));
        sources.insert(source.to_owned(), entries);
        clashes.into_iter().map(|entry| entry.spec.name).collect()
    }

    pub(super) fn get(&self, name: &str) -> Option<Entry> {
        self.sources.lock().values().flatten().find(|entry| entry.spec.name == name).cloned()
    }

    /// Each with its source.
    pub fn specs(&self) -> Vec<(String, ToolSpec)> {
        self.sources
            .lock()
            .iter()
            .flat_map(|(source, entries)| entries.iter().map(|entry| (source.clone(), entry.spec.clone())))
            .collect()
    }
}

/// An MCP tool's `name` starts with its `source`. If a name has to change, or could be another source's too, it ends in a hash, so that
/// it never depends on which other tools there are.
fn name_for_models(source: &str, name: &str) -> String {
    let mut plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if !plain.starts_with(|c: char| c.is_ascii_alphabetic()) {
        plain.insert(0, 't');
    }
    if plain == name && name.len() <= MAX_NAME_BYTES && !source.contains("__") && !source.ends_with('_') {
        return plain;
    }
    format!("{:.55}_{:.8}", plain, Hash::of_parts([source, name]).to_string())
}

pub(super) struct FindTools(pub Added);

impl Tool for FindTools {
    fn spec(&self) -> ToolSpec {
        let description = "Search the further tools that the user has set up. Gives their names and arguments.".into();
        ToolSpec {
            name: FIND_TOOLS.into(),
            description,
            parameters: parameters(0, &[("query", "string", "A few words; none lists all")]),
        }
    }

    fn subject(&self, arguments: &Value) -> String {
        arguments["query"].as_str().unwrap_or_default().to_owned()
    }

    fn run(&self, call: &Call<'_>) -> Result<Output> {
        let query = self.subject(call.arguments).to_lowercase();
        let all = self.0.specs();
        let fit = |spec: &ToolSpec| -> usize {
            let name = spec.name.to_lowercase();
            let description = spec.description.to_lowercase();
            query
                .split_whitespace()
                .map(|word| {
                    8 * usize::from(name == word)
                        + 2 * usize::from(name.contains(word))
                        + usize::from(description.contains(word))
                })
                .sum()
        };
        let mut found: Vec<(usize, &ToolSpec)> =
            all.iter().map(|(_, spec)| (fit(spec), spec)).filter(|(fit, _)| *fit > 0).collect();
        found.sort_by_key(|(fit, _)| std::cmp::Reverse(*fit));
        let described = found
            .iter()
            .take(FOUND)
            .map(|(_, spec)| format!("{}: {}\nArguments: {}\n", spec.name, spec.description, spec.parameters));
        let names = || all.iter().take(LISTED_NAMES).map(|(_, spec)| spec.name.as_str()).collect::<Vec<_>>().join(", ");
        let text = if found.is_empty() {
            format!("There are {} tools. Search for one to see its arguments: {}", all.len(), names())
        } else {
            described.collect::<Vec<_>>().join("\n")
        };
        Ok(Output::new(count(found.len(), "match", "matches"), text))
    }
}

/// The registry itself makes the call, so that the gate rules on the tool that is meant.
pub(super) fn call_tool_spec() -> ToolSpec {
    let parameters = parameters(1, &[("name", "string", ""), ("arguments", "object", "")]);
    ToolSpec { name: CALL_TOOL.into(), description: "Call a tool that find_tools gave.".into(), parameters }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn names_suit_every_service_and_stay_apart() {
        let long = "x".repeat(128);
        let tools = [
            ("a", "b.c"),
            ("a", "b_c"),
            ("a", "b__c"),
            ("a__b", "c"),
            ("a_", "b"),
            ("a", "_b"),
            ("9", "é"),
            ("a", &long),
            ("a", &long[1..]),
        ];
        let names = tools.map(|(source, tool)| super::name_for_models(source, &format!("{source}__{tool}")));
        let allowed = regex::Regex::new("^[a-zA-Z][a-zA-Z0-9_-]{0,63}$").unwrap();
        assert!(names.iter().all(|name| allowed.is_match(name)) && names[1] == "a__b_c", "{names:?}");
        assert_eq!(BTreeSet::from(names).len(), tools.len());
    }
}
