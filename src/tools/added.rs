//! The tools that extensions add, which come and go during a session.
//!
//! The list that the model is given must not change within a conversation, so it reaches later tools through the
//! fixed pair `find_tools` and `call_tool`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde_json::Value;

use super::{AnyTool, Call, Tool, join_arguments, parameters};
use crate::model::ToolSpec;
use crate::repo::Hash;
use crate::text::count;
use crate::workspace::Output;

pub(super) const CALL_TOOL: &str = "call_tool";
pub(super) const FIND_TOOLS: &str = "find_tools";
/// Names that `galley tool call` gives a meaning of its own.
const CLI_TOOLS: [&str; 2] = ["shell_exec", "fs_patch_apply"];
/// The longest name that every model service takes.
const MAX_NAME_BYTES: usize = 64;
const MAX_DESCRIBED_MATCHES: usize = 5;
const MAX_LISTED_NAMES: usize = 200;

/// Clones share the tools.
#[derive(Clone)]
pub struct AddedTools {
    /// By source, such as an MCP server's name or "your scripts".
    tools: Arc<Mutex<BTreeMap<String, Vec<AnyTool>>>>,
    /// The names of Galley's own tools.
    reserved: Arc<[String]>,
}

impl AddedTools {
    pub(super) fn new(built_in: &[ToolSpec]) -> Self {
        let others = [CALL_TOOL, FIND_TOOLS].into_iter().chain(CLI_TOOLS).map(str::to_owned);
        let reserved = built_in.iter().map(|spec| spec.name.clone()).chain(others).collect();
        Self { tools: Arc::default(), reserved }
    }

    /// A separate copy, with the tools whose names `keeps` accepts.
    pub(super) fn only(&self, keeps: impl Fn(&str) -> bool) -> Self {
        let mut by_source = self.tools.lock().clone();
        for tools in by_source.values_mut() {
            tools.retain(|tool| keeps(tool.name()));
        }
        Self { tools: Arc::new(Mutex::new(by_source)), reserved: self.reserved.clone() }
    }

    /// Adds a tool that the user named on the command line. Returns the name to call it by.
    pub fn add_for_caller(&self, tool: AnyTool) -> Result<String> {
        let source = "the caller";
        let name = tool.name().to_owned();
        ensure!(self.set(source, vec![tool]).is_empty(), "another tool is called {name}");
        Ok(name_for_models(source, &name))
    }

    /// Replaces all the tools of `source`. Returns the names that are left out, since another tool has them.
    pub fn set(&self, source: &str, tools: Vec<AnyTool>) -> Vec<String> {
        let rename = |tool: AnyTool| {
            let spec = ToolSpec { name: name_for_models(source, tool.name()), ..tool.spec().clone() };
            tool.with_spec(spec)
        };
        let mut tools: Vec<AnyTool> = tools.into_iter().map(rename).collect();
        tools.sort_by(|one, other| one.name().cmp(other.name()));

        let mut by_source = self.tools.lock();
        by_source.remove(source);
        let mut taken: BTreeSet<String> = self.reserved.iter().cloned().collect();
        taken.extend(by_source.values().flatten().map(|tool| tool.name().to_owned()));
        let mut accepted = Vec::new();
        let mut clashes = Vec::new();
        for tool in tools {
            if taken.insert(tool.name().to_owned()) {
                accepted.push(tool);
            } else {
                clashes.push(tool.name().to_owned());
            }
        }
        by_source.insert(source.to_owned(), accepted);
        clashes
    }

    pub(super) fn get(&self, name: &str) -> Option<AnyTool> {
        self.tools.lock().values().flatten().find(|tool| tool.name() == name).cloned()
    }

    pub(super) fn introductions(&self) -> Vec<String> {
        self.tools.lock().values().flatten().filter_map(|tool| tool.tool().introduction()).collect()
    }

    /// Each with its source.
    pub fn specs(&self) -> Vec<(String, ToolSpec)> {
        let mut specs = Vec::new();
        for (source, tools) in self.tools.lock().iter() {
            specs.extend(tools.iter().map(|tool| (source.clone(), tool.spec().clone())));
        }
        specs
    }
}

/// A name that every model service takes, and that does not depend on which other tools there are.
///
/// It ends in a hash if it had to change, or if it is ambiguous. MCP tools are called `SERVER__TOOL`, so a server
/// `a__b` with a tool `c` would otherwise clash with a server `a` with a tool `b__c`.
fn name_for_models(source: &str, name: &str) -> String {
    let mut valid = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if !valid.starts_with(|c: char| c.is_ascii_alphabetic()) {
        valid.insert(0, 't');
    }
    let is_ambiguous = source.contains("__") || source.ends_with('_');
    if valid == name && name.len() <= MAX_NAME_BYTES && !is_ambiguous {
        return valid;
    }
    format!("{valid:.55}_{:.8}", Hash::of_parts([source, name]).to_string())
}

/// `find_tools`.
pub(super) struct FindTools(pub AddedTools);

impl Tool for FindTools {
    type Needs<'a> = ();

    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: FIND_TOOLS.into(),
            description: "Search the further tools that the user has set up. Gives their names and arguments.".into(),
            parameters: parameters(0, &[("query", "string", "A few words; none lists all")]),
        }
    }

    fn subject(&self, arguments: &Value) -> String {
        join_arguments(arguments, &["query"])
    }

    fn run(&self, call: &Call<'_>, (): Self::Needs<'_>) -> Result<Output> {
        let query = self.subject(call.arguments).to_lowercase();
        let all: Vec<ToolSpec> = self.0.specs().into_iter().map(|(_, spec)| spec).collect();
        let mut matches: Vec<&ToolSpec> = all.iter().filter(|spec| relevance(spec, &query) > 0).collect();
        matches.sort_by_cached_key(|spec| Reverse(relevance(spec, &query)));
        let text = if matches.is_empty() {
            let names: Vec<&str> = all.iter().take(MAX_LISTED_NAMES).map(|spec| spec.name.as_str()).collect();
            format!("There are {} tools. Search for one to see its arguments: {}", all.len(), names.join(", "))
        } else {
            let describe =
                |spec: &&ToolSpec| format!("{}: {}\nArguments: {}\n", spec.name, spec.description, spec.parameters);
            matches.iter().take(MAX_DESCRIBED_MATCHES).map(describe).collect::<Vec<_>>().join("\n")
        };
        Ok(Output::new(count(matches.len(), "match", "matches"), text))
    }
}

/// `query` is in lowercase.
fn relevance(spec: &ToolSpec, query: &str) -> usize {
    let name = spec.name.to_lowercase();
    let description = spec.description.to_lowercase();
    let mut score = 0;
    for word in query.split_whitespace() {
        if name == word {
            score += 10;
        } else if name.contains(word) {
            score += 2;
        }
        if description.contains(word) {
            score += 1;
        }
    }
    score
}

/// `call_tool` is no `Tool`: the registry unwraps such a call, so that the policy rules on the tool that is meant.
pub(super) fn call_tool_spec() -> ToolSpec {
    ToolSpec {
        name: CALL_TOOL.into(),
        description: "Call a tool that find_tools gave.".into(),
        parameters: parameters(1, &[("name", "string", ""), ("arguments", "object", "")]),
    }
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
