//! Anthropic's Messages protocol.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::json::{items, non_empty};
use super::request::{Content, arguments_of, content_of, opaque_data};
use super::{Completion, ReplyBuilder, ReplyParser, WireProtocol, WireRequest};
use crate::config::Effort;
use crate::model::error::{ModelError, Reason};
use crate::protocol::{Block, Role, ToolCall, Usage};

pub const VERSION: &str = "2023-06-01";
/// The protocol insists on a limit, and every current model takes this one.
const USUAL_MAX_TOKENS: u32 = 16_384;

pub(super) struct Anthropic;

impl WireProtocol for Anthropic {
    fn name(&self) -> &'static str {
        "Anthropic Messages"
    }

    fn endpoint(&self) -> &'static str {
        "messages"
    }

    fn body(&self, request: &WireRequest<'_>) -> Value {
        // A `cache_control` at the top level follows the conversation's end, so no earlier byte has to change.
        let cached = json!({"type": "ephemeral"});
        let mut body = json!({
            "model": request.model,
            "stream": true,
            "max_tokens": request.max_tokens.unwrap_or(USUAL_MAX_TOKENS),
            "cache_control": cached,
            "system": [{"type": "text", "text": request.prompt.system, "cache_control": cached}],
        });
        if let Some(temperature) = request.temperature {
            body["temperature"] = temperature.into();
        }
        match request.effort {
            Some(Effort::None) => body["thinking"] = json!({"type": "disabled"}),
            Some(effort) => {
                body["thinking"] = json!({"type": "adaptive"});
                body["output_config"] = json!({"effort": effort});
            }
            None => {}
        }
        if !request.prompt.tools.is_empty() {
            let tools = request.prompt.tools.iter();
            body["tools"] = tools
                .map(
                    |tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}),
                )
                .collect();
        }
        // All of a reply's results go in the one message that follows it.
        let groups = request.prompt.messages.chunk_by(|one, next| one.role == Role::Tool && next.role == Role::Tool);
        let messages = groups.map(|group| match group[0].role {
            Role::User => ("user", content_of(request, &group[0]).into_iter().map(content_json).collect::<Vec<_>>()),
            Role::Assistant => {
                ("assistant", group[0].blocks.iter().filter_map(|block| assistant_json(request, block)).collect())
            }
            Role::Tool => ("user", group.iter().flat_map(|message| message.results()).map(result).collect()),
        });
        body["messages"] = messages
            .filter(|(_, content)| !content.is_empty())
            .map(|(role, content)| json!({"role": role, "content": content}))
            .collect();
        body
    }

    fn parser(&self) -> Box<dyn ReplyParser> {
        Box::new(Parser::default())
    }
}

fn content_json(piece: Content<'_>) -> Value {
    match piece {
        Content::Text(text) => json!({"type": "text", "text": text}),
        Content::Image { media_type, base64 } => {
            json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": base64}})
        }
    }
}

fn assistant_json(request: &WireRequest<'_>, block: &Block) -> Option<Value> {
    match block {
        Block::Text { text } if !text.trim().is_empty() => Some(content_json(Content::Text(text))),
        Block::Call(call) => {
            let input = arguments_of(call).unwrap_or(json!({}));
            Some(json!({"type": "tool_use", "id": plain_id(&call.id), "name": call.name, "input": input}))
        }
        other => opaque_data(request, other).cloned(),
    }
}

fn result((id, text, is_error): (&str, &str, bool)) -> Value {
    let content = if text.is_empty() { "(nothing)" } else { text };
    json!({"type": "tool_result", "tool_use_id": plain_id(id), "content": content, "is_error": is_error})
}

/// Other services' ids may have characters that this one refuses.
fn plain_id(id: &str) -> String {
    id.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_")
}

#[derive(Default)]
struct Parser {
    /// Each content block by its index, with the JSON so far of a call's input.
    blocks: BTreeMap<u64, (Value, String)>,
    /// Uncached input, input written to the cache, input read from it, and output.
    counts: [Option<u64>; 4],
}

impl ReplyParser for Parser {
    fn parse(&mut self, event: &Value, reply: &mut ReplyBuilder<'_>) -> Result<(), ModelError> {
        let index = event["index"].as_u64().unwrap_or_default();
        match event["type"].as_str().unwrap_or_default() {
            "error" => return Err(ModelError::refused(None, &event.to_string())),
            "message" => {
                for (index, block) in (0..).zip(items(&event["content"])) {
                    self.open(index, block, reply)?;
                }
                self.parse_status(event, &event["usage"], reply)?;
                reply.set_completion(Completion::Closed);
            }
            "message_start" => self.parse_status(&Value::Null, &event["message"]["usage"], reply)?,
            "content_block_start" => self.open(index, &event["content_block"], reply)?,
            "content_block_delta" => self.extend(index, &event["delta"], reply),
            "message_delta" => self.parse_status(&event["delta"], &event["usage"], reply)?,
            "message_stop" => reply.set_completion(Completion::Closed),
            _ => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>, reply: &mut ReplyBuilder<'_>) {
        for (block, input) in self.blocks.into_values() {
            let text = |name: &str| block[name].as_str().unwrap_or_default().to_owned();
            match &*text("type") {
                "text" => reply.add_text(&text("text")),
                "tool_use" => {
                    let arguments =
                        if input.is_empty() { block.get("input").unwrap_or(&json!({})).to_string() } else { input };
                    reply.add_call(ToolCall { id: text("id"), name: text("name"), arguments });
                }
                kind @ ("thinking" | "redacted_thinking") => {
                    reply.add_reasoning(&text("thinking"));
                    // A thought that was cut off has no signature, and would be refused.
                    if kind != "thinking" || !text("signature").is_empty() {
                        reply.add_opaque(block);
                    }
                }
                _ => {}
            }
        }
        if let [Some(uncached), written, read, Some(output_tokens)] = self.counts {
            let cached_tokens = read.unwrap_or(0);
            let input_tokens = uncached.saturating_add(written.unwrap_or(0)).saturating_add(cached_tokens);
            reply.set_usage(Usage { input_tokens, output_tokens, cached_tokens, ..Usage::default() });
        }
    }
}

impl Parser {
    fn open(&mut self, index: u64, block: &Value, reply: &mut ReplyBuilder<'_>) -> Result<(), ModelError> {
        match block["type"].as_str() {
            Some("text") => reply.report_text(block["text"].as_str().unwrap_or_default()),
            Some("thinking") => reply.report_reasoning(block["thinking"].as_str().unwrap_or_default()),
            Some("tool_use") => reply.report_call(block["name"].as_str().unwrap_or_default())?,
            Some(_) => {}
            None => return Ok(()),
        }
        self.blocks.insert(index, (block.clone(), String::new()));
        Ok(())
    }

    fn extend(&mut self, index: u64, delta: &Value, reply: &mut ReplyBuilder<'_>) {
        let Some((block, input)) = self.blocks.get_mut(&index) else { return };
        reply.note_output();
        *input += delta["partial_json"].as_str().unwrap_or_default();
        for field in ["text", "thinking", "signature"] {
            let Some(more) = non_empty(&delta[field]) else { continue };
            match &mut block[field] {
                Value::String(text) => *text += more,
                unset => *unset = more.into(),
            }
            match field {
                "text" => reply.report_text(more),
                "thinking" => reply.report_reasoning(more),
                _ => {}
            }
        }
    }

    /// Reads the counts, which are cumulative, and the reason for stopping if there is one yet.
    fn parse_status(&mut self, message: &Value, usage: &Value, reply: &mut ReplyBuilder<'_>) -> Result<(), ModelError> {
        let names = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"];
        for (count, name) in self.counts.iter_mut().zip(names) {
            *count = usage[name].as_u64().or(*count);
        }
        match non_empty(&message["stop_reason"]) {
            None => {}
            Some("refusal") => return Err(ModelError::declined()),
            Some("model_context_window_exceeded") => {
                return Err(ModelError::because(Reason::Overflow, None, "the window is full"));
            }
            Some("schema_enforcement_failed") => {
                return Err(ModelError::CutShort {
                    cause: "its calls did not fit their schemas, so none was run".to_owned(),
                });
            }
            Some("max_tokens") => {
                reply.set_cut_off();
                reply.set_completion(Completion::AllContent);
            }
            Some(_) => reply.set_completion(Completion::AllContent),
        }
        Ok(())
    }
}
