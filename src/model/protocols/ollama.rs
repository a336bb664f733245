//! Ollama's own chat protocol: the only one that can set its window, and stop it from silently cutting the
//! conversation.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::json::{as_json_text, items, non_empty};
use super::request::{Content, arguments_of, content_of, joined_text};
use super::thinking::ThinkingSplitter;
use super::{Completion, Framing, ReplyBuilder, ReplyParser, WireProtocol, WireRequest};
use crate::config::Effort;
use crate::model::error::ModelError;
use crate::protocol::{Message, Role, ToolCall, Usage};

pub(super) struct Ollama;

impl WireProtocol for Ollama {
    fn name(&self) -> &'static str {
        "Ollama's chat"
    }

    fn endpoint(&self) -> &'static str {
        "api/chat"
    }

    fn framing(&self) -> Framing {
        Framing::Lines
    }

    fn body(&self, request: &WireRequest<'_>) -> Value {
        let options = [
            ("num_ctx", request.window.map(Value::from)),
            ("num_predict", request.max_tokens.map(Value::from)),
            ("temperature", request.temperature.map(Value::from)),
        ];
        let options: serde_json::Map<_, _> =
            options.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
        let mut body =
            json!({"model": request.model, "stream": true, "truncate": false, "shift": false, "options": options});
        match request.effort {
            Some(Effort::None) => body["think"] = false.into(),
            Some(effort) => body["think"] = json!(effort),
            None => {}
        }
        if !request.prompt.tools.is_empty() {
            body["tools"] =
                request.prompt.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
        }
        let mut messages = vec![json!({"role": "system", "content": request.prompt.system})];
        let mut names = HashMap::new();
        for message in request.prompt.messages {
            names.extend(message.calls().map(|call| (call.id.as_str(), call.name.as_str())));
            if message.role == Role::Tool {
                for (id, text, _) in message.results() {
                    let tool = names.get(id);
                    messages.push(json!({"role": "tool", "content": text, "tool_name": tool, "tool_call_id": id}));
                }
            } else {
                messages.push(message_json(request, message));
            }
        }
        body["messages"] = messages.into();
        body
    }

    fn parser(&self) -> Box<dyn ReplyParser> {
        Box::new(Parser::default())
    }
}

fn message_json(request: &WireRequest<'_>, message: &Message) -> Value {
    let content = content_of(request, message);
    let mut json = json!({"role": message.role, "content": joined_text(&content)});
    let reasoning = message.reasoning();
    if !reasoning.is_empty() {
        json["thinking"] = reasoning.into();
    }
    let images = content.iter().filter_map(|piece| match piece {
        Content::Image { base64, .. } => Some(base64.as_str()),
        Content::Text(_) => None,
    });
    let images: Vec<&str> = images.collect();
    if !images.is_empty() {
        json["images"] = images.into();
    }
    let call_json = |call: &ToolCall| {
        let arguments = arguments_of(call).unwrap_or(json!({}));
        json!({"id": call.id, "function": {"name": call.name, "arguments": arguments}})
    };
    if message.has_calls() {
        json["tool_calls"] = message.calls().map(call_json).collect();
    }
    json
}

#[derive(Default)]
struct Parser {
    text: ThinkingSplitter,
    calls: Vec<ToolCall>,
}

impl ReplyParser for Parser {
    fn parse(&mut self, line: &Value, reply: &mut ReplyBuilder<'_>) -> Result<(), ModelError> {
        if !line["error"].is_null() {
            return Err(ModelError::refused(None, &line.to_string()));
        }
        let message = &line["message"];
        if let Some(text) = non_empty(&message["thinking"]) {
            self.text.push_reasoning(text, reply);
        }
        if let Some(text) = non_empty(&message["content"]) {
            self.text.push(text, reply);
        }
        for call in items(&message["tool_calls"]) {
            let id = call["id"].as_str().unwrap_or_default().to_owned();
            let name = call["function"]["name"].as_str().unwrap_or_default().to_owned();
            reply.report_call(&name)?;
            self.calls.push(ToolCall { id, name, arguments: as_json_text(&call["function"]["arguments"]) });
        }
        if line["done"] == true {
            let count = |name: &str| line[name].as_u64().unwrap_or(0);
            reply.set_usage(Usage {
                input_tokens: count("prompt_eval_count"),
                output_tokens: count("eval_count"),
                cached_tokens: count("prompt_eval_cached_count"),
                ..Usage::default()
            });
            reply.set_completion(Completion::Closed);
            // Calls arrive whole, so the limit can only have cut text.
            if line["done_reason"] == "length" && self.calls.is_empty() {
                reply.set_cut_off();
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>, reply: &mut ReplyBuilder<'_>) {
        self.text.finish(reply);
        for call in self.calls {
            reply.add_call(call);
        }
    }
}
