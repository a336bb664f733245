//! Anthropic's Messages protocol.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::ModelError;
use super::error::Reason;
use super::wire::{Ask, Incoming, ReadReply, Said, Stage, Wire, arguments_of, filled, items};
use crate::config::Effort;
use crate::protocol::{Block, Role, ToolCall, Usage};

pub(super) const VERSION: &str = "2023-06-01";
/// The protocol insists on a limit, and every current model takes this one.
const USUAL_MAX_TOKENS: u32 = 16_384;

pub(super) struct Anthropic;

impl Wire for Anthropic {
    fn names(&self) -> (&'static str, &'static str) {
        ("Anthropic Messages", "messages")
    }

    fn body(&self, ask: &Ask<'_>) -> Value {
        // At the top, the mark moves to the conversation's end by itself, and no earlier byte has to change.
        let cached = json!({"type": "ephemeral"});
        let mut body = json!({
            "model": ask.model, "stream": true, "max_tokens": ask.max_tokens.unwrap_or(USUAL_MAX_TOKENS), "cache_control": cached,
            "system": [{"type": "text", "text": ask.prompt.system, "cache_control": cached}],
        });
        ask.temperature.into_iter().for_each(|temperature| body["temperature"] = temperature.into());
        match ask.effort {
            Some(Effort::None) => body["thinking"] = json!({"type": "disabled"}),
            Some(effort) => {
                (body["thinking"], body["output_config"]) = (json!({"type": "adaptive"}), json!({"effort": effort}))
            }
            None => {}
        }
        if !ask.prompt.tools.is_empty() {
            let tools = ask.prompt.tools.iter();
            body["tools"] = tools
                .map(
                    |tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}),
                )
                .collect();
        }
        // All of a reply's results go in the one message that follows it.
        let groups = ask.prompt.messages.chunk_by(|one, next| one.role == Role::Tool && next.role == Role::Tool);
        let messages = groups.map(|group| match group[0].role {
            Role::User => ("user", ask.said(&group[0]).into_iter().map(said).collect::<Vec<_>>()),
            Role::Assistant => ("assistant", group[0].blocks.iter().filter_map(|block| replayed(ask, block)).collect()),
            Role::Tool => ("user", group.iter().flat_map(|message| message.results()).map(result).collect()),
        });
        body["messages"] = messages
            .filter(|(_, content)| !content.is_empty())
            .map(|(role, content)| json!({"role": role, "content": content}))
            .collect();
        body
    }

    fn reader(&self) -> Box<dyn ReadReply> {
        Box::new(Reader::default())
    }
}

fn said(piece: Said<'_>) -> Value {
    match piece {
        Said::Text(text) => json!({"type": "text", "text": text}),
        Said::Image { media_type, base64 } => {
            json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": base64}})
        }
    }
}

fn replayed(ask: &Ask<'_>, block: &Block) -> Option<Value> {
    match block {
        Block::Text { text } if !text.trim().is_empty() => Some(said(Said::Text(text))),
        Block::Call(call) => Some(
            json!({"type": "tool_use", "id": plain_id(&call.id), "name": call.name, "input": arguments_of(call).unwrap_or(json!({}))}),
        ),
        other => ask.own(other).cloned(),
    }
}

fn result((id, text, is_error): (&str, &str, bool)) -> Value {
    json!({"type": "tool_result", "tool_use_id": plain_id(id), "content": if text.is_empty() { "(nothing)" } else { text }, "is_error": is_error})
}

/// Other services' ids may have characters that this one refuses.
fn plain_id(id: &str) -> String {
    id.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_")
}

#[derive(Default)]
struct Reader {
    /// Each content block by its index, with the JSON so far of a call's input.
    blocks: BTreeMap<u64, (Value, String)>,
    /// Uncached input, input written to the cache, input read from it, and output.
    counts: [Option<u64>; 4],
}

impl ReadReply for Reader {
    fn take(&mut self, event: &Value, reply: &mut Incoming<'_>) -> Result<(), ModelError> {
        let index = event["index"].as_u64().unwrap_or_default();
        match event["type"].as_str().unwrap_or_default() {
            "error" => return Err(ModelError::refused(None, &event.to_string())),
            "message" => {
                (0..).zip(items(&event["content"])).try_for_each(|(index, block)| self.open(index, block, reply))?;
                self.stop(event, &event["usage"], reply)?;
                reply.stage = Stage::Closed;
            }
            "message_start" => self.stop(&Value::Null, &event["message"]["usage"], reply)?,
            "content_block_start" => self.open(index, &event["content_block"], reply)?,
            "content_block_delta" => self.extend(index, &event["delta"], reply),
            "message_delta" => self.stop(&event["delta"], &event["usage"], reply)?,
            "message_stop" => reply.stage = Stage::Closed,
            _ => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>, reply: &mut Incoming<'_>) {
        for (block, input) in self.blocks.into_values() {
            let text = |name: &str| block[name].as_str().unwrap_or_default().to_owned();
            match &*text("type") {
                "text" => reply.add_text(&text("text")),
                "tool_use" => {
                    let arguments =
                        if input.is_empty() { block.get("input").unwrap_or(&json!({})).to_string() } else { input };
                    reply.blocks.push(Block::Call(ToolCall { id: text("id"), name: text("name"), arguments }));
                }
                kind @ ("thinking" | "redacted_thinking") => {
                    reply.add_reasoning(&text("thinking"));
                    // A thought that was cut off has no signature, and would be refused.
                    if kind != "thinking" || !text("signature").is_empty() {
                        reply.keep(block);
                    }
                }
                _ => {}
            }
        }
        if let [Some(uncached), written, read, Some(output_tokens)] = self.counts {
            let cached_tokens = read.unwrap_or(0);
            let input_tokens = uncached.saturating_add(written.unwrap_or(0)).saturating_add(cached_tokens);
            reply.usage = Some(Usage { input_tokens, output_tokens, cached_tokens, ..Usage::default() });
        }
    }
}

impl Reader {
    fn open(&mut self, index: u64, block: &Value, reply: &mut Incoming<'_>) -> Result<(), ModelError> {
        match block["type"].as_str() {
            Some("text") => reply.show(block["text"].as_str().unwrap_or_default()),
            Some("thinking") => reply.thinking(block["thinking"].as_str().unwrap_or_default()),
            Some("tool_use") => reply.calling(block["name"].as_str().unwrap_or_default())?,
            Some(_) => {}
            None => return Ok(()),
        }
        self.blocks.insert(index, (block.clone(), String::new()));
        Ok(())
    }

    fn extend(&mut self, index: u64, delta: &Value, reply: &mut Incoming<'_>) {
        let Some((block, input)) = self.blocks.get_mut(&index) else { return };
        reply.heard = true;
        *input += delta["partial_json"].as_str().unwrap_or_default();
        for (field, more) in
            ["text", "thinking", "signature"].into_iter().filter_map(|field| Some((field, filled(&delta[field])?)))
        {
            match &mut block[field] {
                Value::String(text) => *text += more,
                unset => *unset = more.into(),
            }
            match field {
                "text" => reply.show(more),
                "thinking" => reply.thinking(more),
                _ => {}
            }
        }
    }

    /// Takes the counts, which are cumulative, and the reason for stopping if there is one yet.
    fn stop(&mut self, message: &Value, usage: &Value, reply: &mut Incoming<'_>) -> Result<(), ModelError> {
        let names = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"];
        self.counts.iter_mut().zip(names).for_each(|(count, name)| *count = usage[name].as_u64().or(*count));
        match filled(&message["stop_reason"]) {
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
            Some(reason) => (reply.stage, reply.cut_off) = (Stage::Whole, reason == "max_tokens"),
        }
        Ok(())
    }
}
