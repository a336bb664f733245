//! Which tools an agent's file allows, in the spellings of Galley, Claude Code, OpenCode, Cursor and Gemini.
//!
//! A limit that Galley cannot enforce exactly is enforced more strictly, or else the agent is not used.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::config::{Document, is_misspelling_of, normalized_name, sounds_like_a_restriction};
use crate::model::{ToolSpec, tool_meant};

const READING_TOOLS: [&str; 5] = ["read_file", "list_dir", "grep", "glob", "read_symbol"];
const ALLOWING_FIELDS: [&str; 2] = ["tools", "allowedtools"];
const DENYING_FIELDS: [&str; 4] = ["disallowedtools", "deniedtools", "disabledtools", "excludetools"];
/// Other agents' names that `tool_meant` does not know, with the tool that does the same here, if one does.
const OTHER_NAMES: [(&str, &str); 13] = [
    ("multiedit", "edit"),
    ("notebookedit", "edit"),
    ("list", "list_dir"),
    ("agent", "task"),
    ("todoread", "todos"),
    ("skill", "skill"),
    ("notebookread", ""),
    ("bashoutput", ""),
    ("killshell", ""),
    ("askuserquestion", ""),
    ("question", ""),
    ("exitplanmode", ""),
    ("lsp", ""),
];
/// Denying the first tool would mean nothing while the others do its work.
const ALIKE: [(&str, &[&str]); 3] =
    [("edit", &["apply_patch", "write_file"]), ("write_file", &["apply_patch"]), ("read_file", &["read_symbol"])];

#[derive(Default)]
pub(super) struct ToolLimits {
    /// A tool must be on each of these lists.
    allowed: Vec<Vec<String>>,
    denied: Vec<String>,
}

impl ToolLimits {
    pub fn read(document: &Document<'_>) -> Result<Self> {
        let mut limits = Self::default();
        for name in document.names() {
            let text = document.field(name).unwrap_or_default();
            let word = normalized_name(&text);
            match normalized_name(name).as_str() {
                key if ALLOWING_FIELDS.contains(&key) && has_switches(&text) => limits.add_switches(document, name)?,
                key if ALLOWING_FIELDS.contains(&key) => limits.allowed.push(names_in(&text)),
                key if DENYING_FIELDS.contains(&key) && !has_switches(&text) => limits.denied.extend(names_in(&text)),
                "permission" | "permissions" => limits.add_switches(document, name)?,
                "readonly" | "disable" | "disabled" if ["false", "no"].contains(&word.as_str()) => {}
                "readonly" => limits.allow_only_reading(),
                "permissionmode" if word == "plan" => limits.allow_only_reading(),
                "permissionmode"
                    if ["default", "acceptedits", "auto", "bypasspermissions"].contains(&word.as_str()) => {}
                "disable" | "disabled" => bail!("it says {name}: {text}"),
                // In OpenCode's files, this only keeps an agent off a menu.
                "hidden" => {}
                key => {
                    let mut known = ALLOWING_FIELDS.iter().chain(&DENYING_FIELDS).chain(&["permission", "readonly"]);
                    ensure!(
                        !(key == "hooks"
                            || sounds_like_a_restriction(key)
                            || known.any(|known| is_misspelling_of(key, known))),
                        "Galley cannot keep to its {name}; list the agent's tools under `tools` or `disallowedTools`"
                    );
                }
            }
        }
        Ok(limits)
    }

    fn allow_only_reading(&mut self) {
        self.allowed.push(READING_TOOLS.map(str::to_owned).into());
    }

    /// `bash: false`, or `edit: deny`. Whatever is not plainly on, such as `ask` or a list of patterns, is off.
    fn add_switches(&mut self, document: &Document<'_>, field: &str) -> Result<()> {
        let switches = document.mapping(field);
        let switches =
            switches.with_context(|| format!("its {field} must have a line such as `bash: false` for each tool"))?;
        let is_on = |value: &Value| *value == true || *value == "allow";
        let (on, off): (Vec<_>, Vec<_>) = switches.into_iter().partition(|(_, value)| is_on(value));
        let is_whole_list =
            off.iter().any(|(name, _)| name == "*") || (off.is_empty() && normalized_name(field).ends_with("tools"));
        if is_whole_list {
            self.allowed.push(on.into_iter().map(|(name, _)| name).collect());
        }
        self.denied.extend(off.into_iter().map(|(name, _)| name).filter(|name| name != "*"));
        Ok(())
    }

    pub fn only_reads(&self) -> bool {
        self.allowed.iter().any(|list| list.iter().all(|name| READING_TOOLS.contains(&name.as_str())))
    }

    /// The names of the `known` tools that the agent may have. `warn` is given each allowed name that grants nothing.
    pub fn choose(&self, known: &[ToolSpec], warn: impl Fn(&str)) -> Result<Vec<String>> {
        let mut chosen: Vec<&str> = known.iter().map(|spec| spec.name.as_str()).collect();
        for list in &self.allowed {
            let mut listed = Vec::new();
            for name in list {
                // `Bash(git diff:*)` allows a part of a tool, and Galley could only give all of it.
                match tools_named(name, known) {
                    Some(tools) if !name.contains('(') => listed.extend(tools),
                    _ => warn(name),
                }
            }
            chosen.retain(|tool| listed.contains(tool));
        }
        for name in &self.denied {
            let denied = tools_named(name.split('(').next().unwrap_or_default(), known);
            let denied = denied.with_context(|| format!("it denies {name}, which is no tool; /tools has them"))?;
            let alike = ALIKE.iter().filter(|(tool, _)| denied.contains(tool)).flat_map(|(_, alike)| *alike);
            let alike: Vec<&str> = alike.copied().collect();
            chosen.retain(|tool| !denied.contains(tool) && !alike.contains(tool));
        }
        Ok(chosen.into_iter().map(str::to_owned).collect())
    }
}

/// The tools that `name` stands for; `None` if it is not understood. An MCP server that is not running has no tools.
fn tools_named<'a>(name: &str, known: &'a [ToolSpec]) -> Option<Vec<&'a str>> {
    let matching = |test: &dyn Fn(&str) -> bool| -> Vec<&'a str> {
        known.iter().map(|spec| spec.name.as_str()).filter(|tool| test(tool)).collect()
    };
    let bare = name.strip_prefix("mcp__").unwrap_or(name);
    if let Some(start) = bare.strip_suffix('*') {
        let is_of_any_server = start.is_empty() && bare != name;
        return Some(matching(&|tool| tool.starts_with(start) && (!is_of_any_server || tool.contains("__"))));
    } else if name.contains("__") {
        return Some(matching(&|tool| {
            tool == bare || tool.strip_prefix(bare).is_some_and(|rest| rest.starts_with("__"))
        }));
    } else if let Some(spec) = tool_meant(name, known) {
        return Some(vec![&spec.name]);
    }
    let (_, own) = OTHER_NAMES.iter().find(|(other, _)| *other == normalized_name(name))?;
    Some(matching(&|tool| tool == *own))
}

/// The characters of a field's value, each with whether it is inside the brackets of a name such as `Bash(git log:*)`.
fn with_nesting(text: &str) -> impl Iterator<Item = (char, bool)> {
    text.chars().scan(0_usize, |depth, c| {
        *depth += usize::from(c == '(');
        let is_inside = *depth > 0;
        *depth = depth.saturating_sub(usize::from(c == ')'));
        Some((c, is_inside))
    })
}

fn has_switches(text: &str) -> bool {
    with_nesting(text).any(|(c, is_inside)| [':', '='].contains(&c) && !is_inside)
}

fn names_in(text: &str) -> Vec<String> {
    let is_part = |c: char| c.is_alphanumeric() || "_-*".contains(c);
    let parted: String =
        with_nesting(text).map(|(c, is_inside)| if is_inside || is_part(c) { c } else { '\n' }).collect();
    let mut names: Vec<String> = Vec::new();
    for word in parted.lines().filter(|word| !["", "-"].contains(word)) {
        match names.last_mut() {
            Some(name) if word.starts_with('(') => name.push_str(word),
            _ => names.push(word.to_owned()),
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(front: &str) -> Result<String> {
        let names = ["read_file", "edit", "write_file", "apply_patch", "shell", "grep", "web_fetch", "db__drop"];
        let spec = |name: &str| ToolSpec { name: name.into(), description: String::new(), parameters: Value::Null };
        let text = format!("---\r\nname: x\r\n{}\r\n---\r\nGo.", front.replace('\n', "\r\n"));
        Ok(ToolLimits::read(&Document::whole(&text)?)?.choose(&names.map(spec), |_| {})?.join(" "))
    }

    #[test]
    fn each_way_to_limit_an_agent_is_enforced() {
        for (front, tools) in [
            ("allowed-tools: Read, Grep", "read_file grep"),
            ("allowedTools: [\"Read\", \"Bash(git diff:*)\", Bash (grep x)]", "read_file"),
            ("tools:\n- grep\n- shell\ndisallowed_tools: Bash(rm:*)", "grep"),
            ("tools:", ""),
            ("disallowedTools: Edit, NotebookEdit, WebFetch, mcp__db", "read_file shell grep"),
            ("tools:\n  write: false\n  bash: false\n  grep: true\n  db_*: false", "read_file edit grep web_fetch"),
            ("tools: {\"*\": false, grep: true}", "grep"),
            (
                "permission:\n  edit: deny\n  webfetch: allow\n  bash:\n    \"git *\": allow",
                "read_file grep web_fetch db__drop",
            ),
            ("permissionMode: plan", "read_file grep"),
            ("readonly: true\nmodel: any\ncolor: red", "read_file grep"),
        ] {
            assert_eq!(chosen(front).unwrap(), tools, "{front}");
        }
    }

    #[test]
    fn a_limit_that_is_not_understood_stops_the_agent() {
        for front in [
            "tool: grep",
            "disalowedTools: shell",
            "disallowedTools: shel",
            "tools:\n- bash: false",
            "blocked_commands: rm",
            "disable: true",
        ] {
            assert!(chosen(front).is_err(), "{front}");
        }
    }
}
