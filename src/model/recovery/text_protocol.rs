//! Tools for a model whose server offers it none: they are described in the prompt, and called in the reply.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use crate::model::{Prompt, ToolSpec};
use crate::protocol::{Block, Message, Role, ToolCall};

const INSTRUCTIONS: &str = include_str!("../../../assets/prompts/text-protocol.md");

pub(super) fn system(prompt: &Prompt<'_>) -> String {
    let tools: Vec<String> = prompt.tools.iter().map(describe).collect();
    format!("{}\n\n{INSTRUCTIONS}\n{}", prompt.system, tools.join("\n"))
}

/// A tool's description for the prompt. It is much shorter than the schema, and easier for a small model to read.
fn describe(tool: &ToolSpec) -> String {
    let required = tool.parameters["required"].as_array();
    let mut text = format!("- {}: {}", tool.name, tool.description);
    for (name, schema) in tool.parameters["properties"].as_object().into_iter().flatten() {
        let kind = match schema["type"].as_str() {
            Some(kind @ ("string" | "integer" | "number" | "boolean")) if schema.get("enum").is_none() => {
                kind.to_owned()
            }
            _ => schema.to_string(),
        };
        let is_required = required.is_some_and(|names| names.iter().any(|known| known == name));
        text += &format!("\n  {name} ({kind}{})", if is_required { "" } else { ", optional" });
        if let Some(description) = schema["description"].as_str() {
            text += &format!(": {description}");
        }
    }
    text
}

/// The conversation with no call or result in it. Turns alternate, as the templates of such models insist.
pub(super) fn messages(conversation: &[Arc<Message>]) -> Vec<Arc<Message>> {
    let mut plain = Vec::<Message>::new();
    let mut names = HashMap::new();
    for message in conversation {
        let blocks = message.blocks.iter().map(|block| match block {
            Block::Call(call) => {
                names.insert(&call.id, call.name.as_str());
                Block::Text { text: as_text(call).into() }
            }
            Block::Result { id, text, is_error } => {
                let kind = if *is_error { "Error from" } else { "Result of" };
                let tool = names.get(id).unwrap_or(&"the call");
                Block::Text { text: format!("{kind} {tool}:\n{}", fenced("", text)).into() }
            }
            other => other.clone(),
        });
        let role = if message.role == Role::Tool { Role::User } else { message.role };
        match plain.last_mut().filter(|last| last.role == role) {
            Some(last) => last.blocks.extend(blocks),
            None => plain.push(Message { role, blocks: blocks.collect() }),
        }
    }
    plain.into_iter().map(Arc::new).collect()
}

/// A call in the form that the instructions ask for, however it was written, since a model copies its earlier calls.
fn as_text(call: &ToolCall) -> String {
    let arguments = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
    format!("<tool_call>\n{{\"name\": {}, \"arguments\": {arguments}}}\n</tool_call>", Value::from(call.name.as_str()))
}

/// `text` in a code fence that nothing inside it can close.
pub fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest + 1));
    format!("{fence}{language}\n{}\n{fence}", text.strip_suffix('\n').unwrap_or(text))
}
