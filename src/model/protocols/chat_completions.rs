//! OpenAI's Chat Completions protocol, which nearly every server speaks.

use serde_json::{Map, Value, json};

use super::json::{items, non_empty};
use super::request::{Content, arguments_of, content_of, joined_text, opaque_data};
use super::thinking::ThinkingSplitter;
use super::{Completion, ReplyBuilder, ReplyParser, WireProtocol, WireRequest};
use crate::config::{Quirk, spelling};
use crate::model::error::{ModelError, Reason};
use crate::protocol::{Message, Role, ToolCall, Usage};

/// The names under which servers give reasoning, and take it back.
const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];

pub(super) struct ChatCompletions;

impl WireProtocol for ChatCompletions {
    fn name(&self) -> &'static str {
        "Chat Completions"
    }

    fn endpoint(&self) -> &'static str {
        "chat/completions"
    }

    fn body(&self, request: &WireRequest<'_>) -> Value {
        let mut body = json!({"model": request.model, "stream": true, "stream_options": {"include_usage": true}});
        let limit =
            if request.quirks.contains(&Quirk::MaxCompletionTokens) { "max_completion_tokens" } else { "max_tokens" };
        let tools = request.prompt.tools.iter().map(|tool| json!({"type": "function", "function": tool}));
        let optional = [
            ("temperature", request.temperature.map(Value::from)),
            (limit, request.max_tokens.map(Value::from)),
            ("reasoning_effort", request.effort.map(|effort| spelling(effort).into())),
            ("return_progress", request.quirks.contains(&Quirk::PromptProgress).then_some(true.into())),
            ("tools", (tools.len() > 0).then(|| tools.collect())),
        ];
        for (name, value) in optional {
            if let Some(value) = value {
                body[name] = value;
            }
        }
        let mut messages = vec![json!({"role": "system", "content": request.prompt.system})];
        let mut previous_role = None;
        for message in request.prompt.messages {
            // A failed request leaves a user message unanswered, and some chat templates refuse two in a row.
            if message.role == Role::User && previous_role == Some(Role::User) {
                messages.push(assistant(request, &Message::plain(Role::Assistant, "(no reply)")));
            }
            previous_role = Some(message.role);
            match message.role {
                Role::User => messages.push(json!({"role": "user", "content": content(&content_of(request, message))})),
                Role::Assistant => messages.push(assistant(request, message)),
                Role::Tool => messages.extend(
                    message.results().map(|(id, text, _)| json!({"role": "tool", "tool_call_id": id, "content": text})),
                ),
            }
        }
        body["messages"] = messages.into();
        body
    }

    fn parser(&self) -> Box<dyn ReplyParser> {
        Box::new(Parser::default())
    }
}

/// Plain text unless there is an image, since many servers take nothing else.
fn content(pieces: &[Content<'_>]) -> Value {
    let part = |piece: &Content<'_>| match piece {
        Content::Text(text) => json!({"type": "text", "text": text}),
        Content::Image { media_type, base64 } => {
            json!({"type": "image_url", "image_url": {"url": format!("data:{media_type};base64,{base64}")}})
        }
    };
    if pieces.iter().all(|piece| matches!(piece, Content::Text(_))) {
        joined_text(pieces).into()
    } else {
        pieces.iter().map(part).collect()
    }
}

fn assistant(request: &WireRequest<'_>, message: &Message) -> Value {
    let opaque = message.blocks.iter().find_map(|block| opaque_data(request, block)).unwrap_or(&Value::Null);
    let mut wire = json!({"role": "assistant", "content": message.text()});
    let reasoning = message.reasoning();
    if opaque["details"].is_array() {
        wire["reasoning_details"] = opaque["details"].clone();
    } else if request.quirks.contains(&Quirk::ReasoningOnEveryMessage) {
        // Kimi refuses an empty one.
        wire["reasoning_content"] = if reasoning.is_empty() { " " } else { &reasoning }.into();
    } else if let Some(field) = REASONING_FIELDS.into_iter().find(|field| opaque["field"] == *field) {
        wire[field] = reasoning.into();
    }
    let call = |(index, call): (usize, &ToolCall)| {
        let arguments = if arguments_of(call).is_some() { &call.arguments } else { "{}" };
        let mut wire =
            json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}});
        if let Some(extra) = opaque["extras"].get(index.to_string()) {
            wire["extra_content"] = extra.clone();
        } else if index == 0 && request.quirks.contains(&Quirk::ThoughtSignatures) {
            wire["extra_content"] = json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
        }
        wire
    };
    if message.calls().next().is_some() {
        wire["tool_calls"] = message.calls().enumerate().map(call).collect();
    }
    wire
}

#[derive(Default)]
struct Parser {
    text: ThinkingSplitter,
    /// With the index that the server gave each.
    calls: Vec<(Option<u64>, ToolCall)>,
    /// The field that the reasoning came in.
    field: Option<&'static str>,
    /// OpenRouter's own form of the reasoning.
    details: Vec<Value>,
    /// Gemini's signatures, by the index of their call.
    extras: Map<String, Value>,
}

impl ReplyParser for Parser {
    fn parse(&mut self, chunk: &Value, reply: &mut ReplyBuilder<'_>) -> Result<(), ModelError> {
        let choice = &chunk["choices"][0];
        if let Some(error) = [chunk, choice].into_iter().find(|place| !place["error"].is_null()) {
            return Err(ModelError::refused(None, &error.to_string()));
        }
        if let Some(usage) = usage(&chunk["usage"]).or(usage(&choice["usage"])) {
            reply.set_usage(usage);
        }
        if let (Some(read), Some(total @ 1..)) =
            (chunk["prompt_progress"]["processed"].as_u64(), chunk["prompt_progress"]["total"].as_u64())
        {
            reply.report_activity(&format!("reading the prompt, {}%", read.saturating_mul(100) / total));
        }
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        // Some servers give the same reasoning under both names.
        if let Some((field, text)) =
            REASONING_FIELDS.into_iter().find_map(|field| Some((field, non_empty(&delta[field])?)))
        {
            self.field = Some(field);
            self.text.push_reasoning(text, reply);
        }
        for detail in items(&delta["reasoning_details"]) {
            self.parse_detail(detail, reply);
        }
        if let Some(text) = non_empty(&delta["content"]).or(non_empty(&delta["refusal"])) {
            self.text.push(text, reply);
        }
        for fragment in items(&delta["tool_calls"]) {
            self.parse_call(fragment, reply)?;
        }

        let finish = non_empty(&choice["finish_reason"]);
        match finish {
            Some("model_context_window_exceeded") => {
                return Err(ModelError::because(Reason::Overflow, None, "the window is full"));
            }
            Some("content_filter") => return Err(ModelError::declined()),
            Some("error") => return Err(ModelError::CutShort { cause: "the server reported a failure".to_owned() }),
            Some("length") => reply.set_cut_off(),
            _ => {}
        }
        if finish.is_some() || choice.get("message").is_some() {
            reply.set_completion(Completion::AllContent);
        }
        Ok(())
    }

    fn finish(self: Box<Self>, reply: &mut ReplyBuilder<'_>) {
        self.text.finish(reply);
        for (_, call) in self.calls {
            reply.add_call(call);
        }
        if self.field.is_some() || !self.details.is_empty() || !self.extras.is_empty() {
            let details = (!self.details.is_empty()).then_some(self.details);
            reply.add_opaque(json!({"field": self.field, "details": details, "extras": self.extras}));
        }
    }
}

fn usage(counts: &Value) -> Option<Usage> {
    let cached = [
        &counts["prompt_tokens_details"]["cached_tokens"],
        &counts["prompt_cache_hit_tokens"],
        &counts["cached_tokens"],
    ];
    Some(Usage {
        input_tokens: counts["prompt_tokens"].as_u64()?,
        output_tokens: counts["completion_tokens"].as_u64()?,
        cached_tokens: cached.into_iter().find_map(Value::as_u64).unwrap_or(0),
        ..Usage::default()
    })
}

impl Parser {
    /// Fragments of one text or summary are joined, and its signature comes with the last.
    fn parse_detail(&mut self, detail: &Value, reply: &mut ReplyBuilder<'_>) {
        let text_field =
            ["text", "summary"].into_iter().find(|text_field| detail["type"] == format!("reasoning.{text_field}"));
        let more = text_field.and_then(|text_field| detail[text_field].as_str()).unwrap_or_default();
        if self.field.is_none() {
            self.text.push_reasoning(more, reply);
        }
        let last =
            self.details.last_mut().filter(|last| last["type"] == detail["type"] && last["index"] == detail["index"]);
        let (Some(Value::Object(last)), Some(text_field), Some(fields)) = (last, text_field, detail.as_object()) else {
            self.details.push(detail.clone());
            return;
        };
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null() && **value != "") {
            match last.get_mut(name) {
                Some(Value::String(text)) if name == text_field => *text += more,
                _ => {
                    last.insert(name.clone(), value.clone());
                }
            }
        }
    }

    /// Some servers give no index, or always 0, and some a fresh id on every fragment. So a fragment
    /// starts a call if its index is new, or if it has a name and is not a repeat of the same call.
    fn parse_call(&mut self, fragment: &Value, reply: &mut ReplyBuilder<'_>) -> Result<(), ModelError> {
        let index = fragment["index"].as_u64();
        let id = non_empty(&fragment["id"]);
        let name = non_empty(&fragment["function"]["name"]);
        let open = self.calls.iter().rposition(|(known, _)| index.is_none() || *known == index).filter(|&at| {
            let call = &self.calls[at].1;
            let is_whole = || serde_json::from_str::<Value>(&call.arguments).is_ok();
            name.is_none() || call.name.is_empty() || id.map_or_else(|| !is_whole(), |id| id == call.id)
        });
        if open.is_none() {
            reply.report_call(name.unwrap_or("a tool"))?;
            self.calls.push((index, ToolCall { id: id.unwrap_or_default().to_owned(), ..ToolCall::default() }));
        }
        let at = open.unwrap_or(self.calls.len() - 1);
        let call = &mut self.calls[at].1;
        if let Some(name) = name.filter(|_| call.name.is_empty()) {
            name.clone_into(&mut call.name);
        }
        match &fragment["function"]["arguments"] {
            Value::Null => {}
            Value::String(more) => call.arguments.push_str(more),
            whole => call.arguments = whole.to_string(),
        }
        if fragment["extra_content"].is_object() {
            self.extras.insert(at.to_string(), fragment["extra_content"].clone());
        }
        reply.note_output();
        Ok(())
    }
}
