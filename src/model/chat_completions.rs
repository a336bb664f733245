//! OpenAI's Chat Completions protocol, which nearly every server speaks.

use serde_json::{Map, Value, json};

use super::ModelError;
use super::error::Reason;
use super::thinking::Words;
use super::wire::{Ask, Incoming, ReadReply, Said, Stage, Wire, arguments_of, filled, items, joined};
use crate::config::{Quirk, spelling};
use crate::protocol::{Block, Message, Role, ToolCall, Usage};

/// The names under which servers give reasoning, and take it back.
const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];

pub(super) struct ChatCompletions;

impl Wire for ChatCompletions {
    fn names(&self) -> (&'static str, &'static str) {
        ("Chat Completions", "chat/completions")
    }

    fn body(&self, ask: &Ask<'_>) -> Value {
        let mut body = json!({"model": ask.model, "stream": true, "stream_options": {"include_usage": true}});
        let limit = if ask.has(Quirk::MaxCompletionTokens) { "max_completion_tokens" } else { "max_tokens" };
        let tools = ask.prompt.tools.iter().map(|tool| json!({"type": "function", "function": tool}));
        let optional = [
            ("temperature", ask.temperature.map(Value::from)),
            (limit, ask.max_tokens.map(Value::from)),
            ("reasoning_effort", ask.effort.map(|effort| spelling(effort).into())),
            ("return_progress", ask.has(Quirk::PromptProgress).then_some(true.into())),
            ("tools", (tools.len() > 0).then(|| tools.collect())),
        ];
        optional
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .for_each(|(name, value)| body[name] = value);
        let mut messages = vec![json!({"role": "system", "content": ask.prompt.system})];
        for (message, follows_user) in ask.turns() {
            if follows_user {
                messages.push(assistant(
                    ask,
                    &Message { role: Role::Assistant, blocks: vec![Block::Text { text: "(no reply)".into() }] },
                ));
            }
            match message.role {
                Role::User => messages.push(json!({"role": "user", "content": content(&ask.said(message))})),
                Role::Assistant => messages.push(assistant(ask, message)),
                Role::Tool => messages.extend(
                    message.results().map(|(id, text, _)| json!({"role": "tool", "tool_call_id": id, "content": text})),
                ),
            }
        }
        body["messages"] = messages.into();
        body
    }

    fn reader(&self) -> Box<dyn ReadReply> {
        Box::new(Reader::default())
    }
}

/// Plain text unless there is an image, since many servers take nothing else.
fn content(said: &[Said<'_>]) -> Value {
    let part = |piece: &Said<'_>| match piece {
        Said::Text(text) => json!({"type": "text", "text": text}),
        Said::Image { media_type, base64 } => {
            json!({"type": "image_url", "image_url": {"url": format!("data:{media_type};base64,{base64}")}})
        }
    };
    if said.iter().all(|piece| matches!(piece, Said::Text(_))) {
        joined(said).into()
    } else {
        said.iter().map(part).collect()
    }
}

fn assistant(ask: &Ask<'_>, message: &Message) -> Value {
    let kept = message.blocks.iter().find_map(|block| ask.own(block)).unwrap_or(&Value::Null);
    let mut wire = json!({"role": "assistant", "content": message.text()});
    let reasoning = message.reasoning();
    if kept["details"].is_array() {
        wire["reasoning_details"] = kept["details"].clone();
    } else if ask.has(Quirk::ReasoningOnEveryMessage) {
        // Kimi refuses an empty one.
        wire["reasoning_content"] = if reasoning.is_empty() { " " } else { &reasoning }.into();
    } else if let Some(field) = REASONING_FIELDS.into_iter().find(|field| kept["field"] == *field) {
        wire[field] = reasoning.into();
    }
    let call = |(index, call): (usize, &ToolCall)| {
        let arguments = if arguments_of(call).is_some() { &call.arguments } else { "{}" };
        let mut wire =
            json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}});
        if let Some(extra) = kept["extras"].get(index.to_string()) {
            wire["extra_content"] = extra.clone();
        } else if index == 0 && ask.has(Quirk::ThoughtSignatures) {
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
struct Reader {
    words: Words,
    /// With the index that the server gave each.
    calls: Vec<(Option<u64>, ToolCall)>,
    /// The field that the reasoning came in, OpenRouter's own form of it, and Gemini's signatures by call.
    field: Option<&'static str>,
    details: Vec<Value>,
    extras: Map<String, Value>,
}

impl ReadReply for Reader {
    fn take(&mut self, chunk: &Value, reply: &mut Incoming<'_>) -> Result<(), ModelError> {
        let choice = &chunk["choices"][0];
        if let Some(error) = [chunk, choice].into_iter().find(|place| !place["error"].is_null()) {
            return Err(ModelError::refused(None, &error.to_string()));
        }
        reply.usage = usage(&chunk["usage"]).or(usage(&choice["usage"])).or(reply.usage);
        if let (Some(read), Some(total @ 1..)) =
            (chunk["prompt_progress"]["processed"].as_u64(), chunk["prompt_progress"]["total"].as_u64())
        {
            reply.doing(&format!("reading the prompt, {}%", read.saturating_mul(100) / total));
        }
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        // Some servers give the same reasoning under both names.
        if let Some((field, text)) =
            REASONING_FIELDS.into_iter().find_map(|field| Some((field, filled(&delta[field])?)))
        {
            self.field = Some(field);
            self.words.think(text, reply);
        }
        items(&delta["reasoning_details"]).iter().for_each(|detail| self.take_detail(detail, reply));
        filled(&delta["content"])
            .or(filled(&delta["refusal"]))
            .into_iter()
            .for_each(|text| self.words.take(text, reply));
        items(&delta["tool_calls"]).iter().try_for_each(|fragment| self.take_call(fragment, reply))?;

        let finish = filled(&choice["finish_reason"]);
        match finish {
            Some("model_context_window_exceeded") => {
                return Err(ModelError::because(Reason::Overflow, None, "the window is full"));
            }
            Some("content_filter") => return Err(ModelError::declined()),
            Some("error") => return Err(ModelError::CutShort { cause: "the server reported a failure".to_owned() }),
            _ => reply.cut_off |= finish == Some("length"),
        }
        if finish.is_some() || choice.get("message").is_some() {
            reply.stage = Stage::Whole;
        }
        Ok(())
    }

    fn finish(self: Box<Self>, reply: &mut Incoming<'_>) {
        self.words.finish(reply);
        reply.blocks.extend(self.calls.into_iter().map(|(_, call)| Block::Call(call)));
        if self.field.is_some() || !self.details.is_empty() || !self.extras.is_empty() {
            reply.keep(json!({"field": self.field, "details": (!self.details.is_empty()).then_some(self.details), "extras": self.extras}));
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

impl Reader {
    /// Fragments of one text or summary are joined, and its signature comes with the last.
    fn take_detail(&mut self, detail: &Value, reply: &mut Incoming<'_>) {
        let words = ["text", "summary"].into_iter().find(|words| detail["type"] == format!("reasoning.{words}"));
        let more = words.and_then(|words| detail[words].as_str()).unwrap_or_default();
        if self.field.is_none() {
            self.words.think(more, reply);
        }
        let last =
            self.details.last_mut().filter(|last| last["type"] == detail["type"] && last["index"] == detail["index"]);
        let (Some(Value::Object(last)), Some(words), Some(fields)) = (last, words, detail.as_object()) else {
            return self.details.push(detail.clone());
        };
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null() && **value != "") {
            match last.get_mut(name) {
                Some(Value::String(text)) if name == words => *text += more,
                _ => drop(last.insert(name.clone(), value.clone())),
            }
        }
    }

    /// Some servers give no index, or always 0, and some a fresh id on every fragment. So a fragment
    /// starts a call if its index is new, or if it has a name and is not a repeat of the same call.
    fn take_call(&mut self, fragment: &Value, reply: &mut Incoming<'_>) -> Result<(), ModelError> {
        let index = fragment["index"].as_u64();
        let id = filled(&fragment["id"]);
        let name = filled(&fragment["function"]["name"]);
        let open = self.calls.iter().rposition(|(known, _)| index.is_none() || *known == index).filter(|&at| {
            let call = &self.calls[at].1;
            let is_whole = || serde_json::from_str::<Value>(&call.arguments).is_ok();
            name.is_none() || call.name.is_empty() || id.map_or_else(|| !is_whole(), |id| id == call.id)
        });
        if open.is_none() {
            reply.calling(name.unwrap_or("a tool"))?;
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
        self.extras.extend(
            fragment
                .get("extra_content")
                .filter(|extra| extra.is_object())
                .map(|extra| (at.to_string(), extra.clone())),
        );
        reply.heard = true;
        Ok(())
    }
}
