//! OpenAI's Responses protocol, with nothing stored at the service.

use serde_json::{Value, json};

use super::ModelError;
use super::wire::{Ask, Incoming, ReadReply, Said, Stage, Wire, arguments_of, as_json_text, filled, items};
use crate::config::{Effort, Quirk};
use crate::protocol::{Block, Message, Role, ToolCall, Usage};
use crate::repo::Hash;

/// The service refuses a lower limit.
const LEAST_MAX_TOKENS: u32 = 16;

pub(super) struct Responses;

impl Wire for Responses {
    fn names(&self) -> (&'static str, &'static str) {
        ("OpenAI Responses", "responses")
    }

    fn body(&self, ask: &Ask<'_>) -> Value {
        // Requests with one key go to one cache, and a conversation's start stays the same until it is compacted.
        let start = ask.prompt.messages.first().map(|first| first.text()).unwrap_or_default();
        let mut body = json!({
            "model": ask.model, "stream": true, "store": false, "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": Hash::of_parts([ask.prompt.system, &start]).short(), "instructions": ask.prompt.system,
        });
        ask.temperature.into_iter().for_each(|temperature| body["temperature"] = temperature.into());
        if let Some(limit) = ask.max_tokens.filter(|_| !ask.has(Quirk::ChatgptAccount)) {
            body["max_output_tokens"] = limit.max(LEAST_MAX_TOKENS).into();
        }
        match ask.effort {
            Some(Effort::None) => body["reasoning"] = json!({"effort": "none"}),
            Some(effort) => body["reasoning"] = json!({"effort": effort, "summary": "auto"}),
            None => {}
        }
        if !ask.prompt.tools.is_empty() {
            // A strict schema could have no optional parameter.
            let tools = ask.prompt.tools.iter();
            body["tools"] = tools.map(|tool| json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": false})).collect();
        }
        let input = ask.prompt.messages.iter().flat_map(|message| match message.role {
            Role::User => {
                vec![json!({"role": "user", "content": ask.said(message).into_iter().map(said).collect::<Value>()})]
            }
            Role::Assistant => replayed(ask, message),
            Role::Tool => message
                .results()
                .map(|(id, text, _)| json!({"type": "function_call_output", "call_id": id, "output": text}))
                .collect(),
        });
        body["input"] = input.collect();
        body
    }

    fn reader(&self) -> Box<dyn ReadReply> {
        Box::new(Reader::default())
    }
}

fn said(piece: Said<'_>) -> Value {
    match piece {
        Said::Text(text) => json!({"type": "input_text", "text": text}),
        Said::Image { media_type, base64 } => {
            json!({"type": "input_image", "detail": "auto", "image_url": format!("data:{media_type};base64,{base64}")})
        }
    }
}

/// A message's phase is kept as opaque data just before its text.
fn replayed(ask: &Ask<'_>, message: &Message) -> Vec<Value> {
    let mut input = Vec::new();
    let mut phase = None;
    for block in &message.blocks {
        match (block, ask.own(block)) {
            (_, Some(kept)) if kept["type"] == "reasoning" => input.push(kept.clone()),
            (_, Some(kept)) => phase = kept.get("phase"),
            (Block::Text { text }, _) => {
                let mut item = json!({"role": "assistant", "content": text});
                phase.take().into_iter().for_each(|phase| item["phase"] = phase.clone());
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
struct Reader {
    /// Only a finished item is whole, so the reply is made of these and not of the deltas.
    items: Vec<Value>,
    /// What has been shown of the message that is being written.
    shown: String,
}

impl ReadReply for Reader {
    fn take(&mut self, event: &Value, reply: &mut Incoming<'_>) -> Result<(), ModelError> {
        let delta = event["delta"].as_str().unwrap_or_default();
        match event["type"].as_str().map(|kind| kind.trim_start_matches("response.")) {
            Some("output_text.delta" | "refusal.delta") => {
                self.shown += delta;
                reply.show(delta);
            }
            Some("reasoning_summary_text.delta" | "reasoning_text.delta") => reply.thinking(delta),
            Some("function_call_arguments.delta") => reply.heard = true,
            Some("output_item.added") if event["item"]["type"] == "reasoning" => reply.thinking(""),
            Some("output_item.added") if event["item"]["type"] == "function_call" => {
                reply.doing(&format!("writing a call to {}", as_json_text(&event["item"]["name"])))
            }
            Some("output_item.done") => self.take_item(&event["item"], reply)?,
            Some("completed" | "done" | "incomplete" | "failed") => self.end(&event["response"], reply)?,
            Some("error") => return Err(ModelError::refused(None, &event.to_string())),
            None if event["output"].is_array() || !event["error"].is_null() => self.end(event, reply)?,
            _ => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>, reply: &mut Incoming<'_>) {
        for item in self.items {
            match item["type"].as_str() {
                Some("reasoning") => {
                    reply.add_reasoning(&[words(&item["summary"], "\n\n"), words(&item["content"], "")].concat());
                    // Without it the id names something that was never stored.
                    if filled(&item["encrypted_content"]).is_some() {
                        reply.keep(json!({"type": "reasoning", "id": item["id"], "summary": items(&item["summary"]), "encrypted_content": item["encrypted_content"]}));
                    }
                }
                Some("message") => {
                    filled(&item["phase"]).into_iter().for_each(|phase| reply.keep(json!({"phase": phase})));
                    reply.add_text(&words(&item["content"], ""));
                }
                Some("function_call") => {
                    let [id, name, arguments] =
                        ["call_id", "name", "arguments"].map(|field| as_json_text(&item[field]));
                    reply.blocks.push(Block::Call(ToolCall { id, name, arguments }));
                }
                _ => {}
            }
        }
        reply.add_text(&self.shown);
    }
}

fn words(parts: &Value, between: &str) -> String {
    items(parts)
        .iter()
        .filter_map(|part| filled(&part["text"]).or(filled(&part["refusal"])))
        .collect::<Vec<_>>()
        .join(between)
}

impl Reader {
    fn take_item(&mut self, item: &Value, reply: &mut Incoming<'_>) -> Result<(), ModelError> {
        if item["type"] == "function_call" {
            reply.calling(item["name"].as_str().unwrap_or_default())?;
        } else if item["type"] == "message" && std::mem::take(&mut self.shown).is_empty() {
            reply.show(&words(&item["content"], ""));
        }
        self.items.push(item.clone());
        Ok(())
    }

    fn end(&mut self, response: &Value, reply: &mut Incoming<'_>) -> Result<(), ModelError> {
        if !response["error"].is_null() || response["status"] == "failed" {
            return Err(ModelError::refused(None, &json!({"error": response["error"]}).to_string()));
        } else if response["incomplete_details"]["reason"] == "content_filter" {
            return Err(ModelError::declined());
        }
        items(&response["output"]).iter().skip(self.items.len()).try_for_each(|item| self.take_item(item, reply))?;
        let usage = &response["usage"];
        reply.usage =
            usage["input_tokens"].as_u64().zip(usage["output_tokens"].as_u64()).map(|(input_tokens, output_tokens)| {
                Usage {
                    input_tokens,
                    output_tokens,
                    cached_tokens: usage["input_tokens_details"]["cached_tokens"].as_u64().unwrap_or(0),
                    ..Usage::default()
                }
            });
        reply.stage = Stage::Closed;
        reply.cut_off = response["status"] == "incomplete";
        Ok(())
    }
}
