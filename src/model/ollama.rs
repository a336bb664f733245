//! Ollama's own chat protocol: the only one through which it can be given a window, and kept from cutting the
//! conversation in silence.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::ModelError;
use super::thinking::Words;
use super::wire::{Ask, Incoming, ReadReply, Said, Stage, Wire, arguments_of, as_json_text, filled, items, joined};
use crate::config::Effort;
use crate::protocol::{Block, Role, ToolCall, Usage};

pub(super) struct Ollama;

impl Wire for Ollama {
    fn names(&self) -> (&'static str, &'static str) {
        ("Ollama's chat", "api/chat")
    }

    fn body(&self, ask: &Ask<'_>) -> Value {
        let options = [
            ("num_ctx", ask.window.map(Value::from)),
            ("num_predict", ask.max_tokens.map(Value::from)),
            ("temperature", ask.temperature.map(Value::from)),
        ];
        let options: serde_json::Map<_, _> =
            options.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
        let mut body =
            json!({"model": ask.model, "stream": true, "truncate": false, "shift": false, "options": options});
        match ask.effort {
            Some(Effort::None) => body["think"] = false.into(),
            Some(effort) => body["think"] = json!(effort),
            None => {}
        }
        if !ask.prompt.tools.is_empty() {
            body["tools"] = ask.prompt.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
        }
        let mut messages = vec![json!({"role": "system", "content": ask.prompt.system})];
        let mut names = HashMap::new();
        for (message, _) in ask.turns() {
            names.extend(message.calls().map(|call| (call.id.as_str(), call.name.as_str())));
            if message.role == Role::Tool {
                messages.extend(message.results().map(|(id, text, _)| json!({"role": "tool", "content": text, "tool_name": names.get(id), "tool_call_id": id})));
                continue;
            }
            let said = ask.said(message);
            let images = said
                .iter()
                .filter_map(|piece| if let Said::Image { base64, .. } = piece { Some(json!(base64)) } else { None });
            let calls = message.calls().map(|call| json!({"id": call.id, "function": {"name": call.name, "arguments": arguments_of(call).unwrap_or(json!({}))}}));
            let mut wire = json!({"role": message.role, "content": joined(&said)});
            for (name, value) in [
                ("thinking", message.reasoning().into()),
                ("images", images.collect()),
                ("tool_calls", calls.collect::<Value>()),
            ] {
                if value != "" && value != json!([]) {
                    wire[name] = value;
                }
            }
            messages.push(wire);
        }
        body["messages"] = messages.into();
        body
    }

    fn reader(&self) -> Box<dyn ReadReply> {
        Box::new(Reader::default())
    }
}

#[derive(Default)]
struct Reader {
    words: Words,
    calls: Vec<ToolCall>,
}

impl ReadReply for Reader {
    fn take(&mut self, line: &Value, reply: &mut Incoming<'_>) -> Result<(), ModelError> {
        if !line["error"].is_null() {
            return Err(ModelError::refused(None, &line.to_string()));
        }
        let message = &line["message"];
        filled(&message["thinking"]).into_iter().for_each(|text| self.words.think(text, reply));
        filled(&message["content"]).into_iter().for_each(|text| self.words.take(text, reply));
        for call in items(&message["tool_calls"]) {
            let [id, name] =
                [&call["id"], &call["function"]["name"]].map(|text| text.as_str().unwrap_or_default().to_owned());
            reply.calling(&name)?;
            self.calls.push(ToolCall { id, name, arguments: as_json_text(&call["function"]["arguments"]) });
        }
        if line["done"] == true {
            let [input_tokens, output_tokens, cached_tokens] =
                ["prompt_eval_count", "eval_count", "prompt_eval_cached_count"]
                    .map(|name| line[name].as_u64().unwrap_or(0));
            reply.usage = Some(Usage { input_tokens, output_tokens, cached_tokens, ..Usage::default() });
            // Calls arrive whole, so the limit can only have cut text.
            reply.stage = Stage::Closed;
            reply.cut_off = line["done_reason"] == "length" && self.calls.is_empty();
        }
        Ok(())
    }

    fn finish(self: Box<Self>, reply: &mut Incoming<'_>) {
        self.words.finish(reply);
        reply.blocks.extend(self.calls.into_iter().map(Block::Call));
    }
}
