//! OpenAI's Responses protocol, with nothing stored at the service.

use serde_json::{Value, json};

use super::json::{as_json_text, items, non_empty};
use super::request::{Content, arguments_of, content_of, opaque_data};
use super::{Completion, ReplyBuilder, ReplyParser, WireProtocol, WireRequest};
use crate::config::{Effort, Quirk};
use crate::model::{ModelError, ToolSpec};
use crate::protocol::{Block, Message, Role, ToolCall, Usage};
use crate::repo::Hash;

/// The service refuses a lower limit.
const LEAST_MAX_TOKENS: u32 = 16;

pub(super) struct Responses;

impl WireProtocol for Responses {
    fn name(&self) -> &'static str {
        "OpenAI Responses"
    }

    fn endpoint(&self) -> &'static str {
        "responses"
    }

    fn body(&self, request: &WireRequest<'_>) -> Value {
        // Requests with one key go to one cache, and a conversation's start stays the same until it is compacted.
        let start = request.prompt.messages.first().map(|first| first.text()).unwrap_or_default();
        let mut body = json!({
            "model": request.model,
            "stream": true,
            "store": false,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": Hash::of_parts([request.prompt.system, &start]).short(),
            "instructions": request.prompt.system,
        });
        if let Some(temperature) = request.temperature {
            body["temperature"] = temperature.into();
        }
        if let Some(limit) = request.max_tokens.filter(|_| !request.quirks.contains(&Quirk::ChatgptAccount)) {
            body["max_output_tokens"] = limit.max(LEAST_MAX_TOKENS).into();
        }
        match request.effort {
            Some(Effort::None) => body["reasoning"] = json!({"effort": "none"}),
            Some(effort) => body["reasoning"] = json!({"effort": effort, "summary": "auto"}),
            None => {}
        }
        if !request.prompt.tools.is_empty() {
            body["tools"] = request.prompt.tools.iter().map(tool_json).collect();
        }
        let input = request.prompt.messages.iter().flat_map(|message| match message.role {
            Role::User => {
                let content: Value = content_of(request, message).into_iter().map(content_json).collect();
                vec![json!({"role": "user", "content": content})]
            }
            Role::Assistant => assistant_json(request, message),
            Role::Tool => message
                .results()
                .map(|(id, text, _)| json!({"type": "function_call_output", "call_id": id, "output": text}))
                .collect(),
        });
        body["input"] = input.collect();
        body
    }

    fn parser(&self) -> Box<dyn ReplyParser> {
        Box::new(Parser::default())
    }
}

/// The schema is not strict, since a strict one can have no optional parameter.
fn tool_json(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": false,
    })
}

fn content_json(piece: Content<'_>) -> Value {
    match piece {
        Content::Text(text) => json!({"type": "input_text", "text": text}),
        Content::Image { media_type, base64 } => {
            json!({"type": "input_image", "detail": "auto", "image_url": format!("data:{media_type};base64,{base64}")})
        }
    }
}

/// A message's phase is stored as opaque data just before its text.
fn assistant_json(request: &WireRequest<'_>, message: &Message) -> Vec<Value> {
    let mut input = Vec::new();
    let mut phase = None;
    for block in &message.blocks {
        match (block, opaque_data(request, block)) {
            (_, Some(opaque)) if opaque["type"] == "reasoning" => input.push(opaque.clone()),
            (_, Some(opaque)) => phase = opaque.get("phase"),
            (Block::Text { text }, _) => {
                let mut item = json!({"role": "assistant", "content": text});
                if let Some(phase) = phase.take() {
                    item["phase"] = phase.clone();
                }
                input.push(item);
            }
            (Block::Call(call), _) => {
                let arguments = if arguments_of(call).is_some() { &call.arguments } else { "{}" };
                input.push(
                    json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}),
                );
            }
            _ => {}
        }
    }
    input
}

#[derive(Default)]
struct Parser {
    /// Only a finished item is whole, so the reply is made of these and not of the deltas.
    items: Vec<Value>,
    /// What has been shown of the message that is being written.
    shown: String,
}

impl ReplyParser for Parser {
    fn parse(&mut self, event: &Value, reply: &mut ReplyBuilder<'_>) -> Result<(), ModelError> {
        let delta = event["delta"].as_str().unwrap_or_default();
        match event["type"].as_str().map(|kind| kind.trim_start_matches("response.")) {
            Some("output_text.delta" | "refusal.delta") => {
                self.shown += delta;
                reply.report_text(delta);
            }
            Some("reasoning_summary_text.delta" | "reasoning_text.delta") => reply.report_reasoning(delta),
            Some("function_call_arguments.delta") => reply.note_output(),
            Some("output_item.added") if event["item"]["type"] == "reasoning" => reply.report_reasoning(""),
            Some("output_item.added") if event["item"]["type"] == "function_call" => {
                reply.report_activity(&format!("writing a call to {}", as_json_text(&event["item"]["name"])))
            }
            Some("output_item.done") => self.parse_item(&event["item"], reply)?,
            Some("completed" | "done" | "incomplete" | "failed") => self.end(&event["response"], reply)?,
            Some("error") => return Err(ModelError::refused(None, &event.to_string())),
            None if event["output"].is_array() || !event["error"].is_null() => self.end(event, reply)?,
            _ => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>, reply: &mut ReplyBuilder<'_>) {
        for item in self.items {
            match item["type"].as_str() {
                Some("reasoning") => {
                    reply.add_reasoning(&[text_of(&item["summary"], "\n\n"), text_of(&item["content"], "")].concat());
                    // Without the encrypted content, the id would name something that the service never stored.
                    if non_empty(&item["encrypted_content"]).is_some() {
                        reply.add_opaque(json!({
                            "type": "reasoning",
                            "id": item["id"],
                            "summary": items(&item["summary"]),
                            "encrypted_content": item["encrypted_content"],
                        }));
                    }
                }
                Some("message") => {
                    if let Some(phase) = non_empty(&item["phase"]) {
                        reply.add_opaque(json!({"phase": phase}));
                    }
                    reply.add_text(&text_of(&item["content"], ""));
                }
                Some("function_call") => {
                    let [id, name, arguments] =
                        ["call_id", "name", "arguments"].map(|field| as_json_text(&item[field]));
                    reply.add_call(ToolCall { id, name, arguments });
                }
                _ => {}
            }
        }
        reply.add_text(&self.shown);
    }
}

fn text_of(parts: &Value, between: &str) -> String {
    items(parts)
        .iter()
        .filter_map(|part| non_empty(&part["text"]).or(non_empty(&part["refusal"])))
        .collect::<Vec<_>>()
        .join(between)
}

impl Parser {
    fn parse_item(&mut self, item: &Value, reply: &mut ReplyBuilder<'_>) -> Result<(), ModelError> {
        if item["type"] == "function_call" {
            reply.report_call(item["name"].as_str().unwrap_or_default())?;
        } else if item["type"] == "message" && std::mem::take(&mut self.shown).is_empty() {
            reply.report_text(&text_of(&item["content"], ""));
        }
        self.items.push(item.clone());
        Ok(())
    }

    fn end(&mut self, response: &Value, reply: &mut ReplyBuilder<'_>) -> Result<(), ModelError> {
        if !response["error"].is_null() || response["status"] == "failed" {
            return Err(ModelError::refused(None, &json!({"error": response["error"]}).to_string()));
        } else if response["incomplete_details"]["reason"] == "content_filter" {
            return Err(ModelError::declined());
        }
        for item in items(&response["output"]).iter().skip(self.items.len()) {
            self.parse_item(item, reply)?;
        }
        let usage = &response["usage"];
        if let Some(input_tokens) = usage["input_tokens"].as_u64()
            && let Some(output_tokens) = usage["output_tokens"].as_u64()
        {
            let cached_tokens = usage["input_tokens_details"]["cached_tokens"].as_u64().unwrap_or(0);
            reply.set_usage(Usage { input_tokens, output_tokens, cached_tokens, ..Usage::default() });
        }
        reply.set_completion(Completion::Closed);
        if response["status"] == "incomplete" {
            reply.set_cut_off();
        }
        Ok(())
    }
}
