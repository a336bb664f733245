//! A stand-in for a service of each protocol, which refuses what the real one is documented to refuse.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::server::{Script, Server};
use crate::config::Protocol;
use crate::repo::Hash;

pub const THOUGHT: &str = "Both files matter… look first.";
pub const ANSWER: &str = "Read both ✓";

/// It thinks and reads `a.txt` and `b.txt` in answer to a user, and says `ANSWER` in answer to results.
pub struct Service {
    pub server: Server,
    /// The bodies that it took.
    pub bodies: Arc<Mutex<Vec<String>>>,
}

impl Service {
    pub fn start(protocol: Protocol, streams: bool) -> Self {
        let bodies = Arc::new(Mutex::new(Vec::new()));
        let taken = bodies.clone();
        let server = Server::responding(move |head, text| {
            let body: Value = serde_json::from_str(text).unwrap();
            if let Some(reason) = refusal(protocol, head, &body) {
                return Script::status(400, "", &json!({"error": {"message": reason}}).to_string());
            }
            taken.lock().push(text.to_owned());
            let (whole, frames) = match protocol {
                Protocol::ChatCompletions => chat_reply(&body),
                Protocol::Ollama => ollama_reply(&body),
                Protocol::Anthropic => anthropic_reply(&body),
                Protocol::Responses => responses_reply(&body),
            };
            let each =
                |start: &str, end: &str| frames.iter().map(|frame| format!("{start}{frame}{end}")).collect::<String>();
            match protocol {
                _ if !streams => Script::status(200, "Content-Type: application/json\r\n", &whole.to_string()),
                Protocol::Ollama => Script::status(200, "Content-Type: application/x-ndjson\r\n", &each("", "\n")),
                _ => Script::status(200, "Content-Type: text/event-stream\r\n", &each("data: ", "\n\n")),
            }
        });
        Self { server, bodies }
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn history(body: &Value) -> &[Value] {
    list(body.get("messages").unwrap_or(&body["input"]))
}

/// The ids and files of the calls to make, if it is the time for calls. Each id starts with `maker`.
fn calls(body: &Value, maker: &str) -> Vec<(String, Value)> {
    let last = history(body).last().unwrap();
    let is_users = last["role"] == "user" && last["content"][0]["type"] != "tool_result";
    let call = |path: &&str| (format!("{maker}{}{}", history(body).len(), &path[..1]), json!({"path": path}));
    ["a.txt", "b.txt"].iter().filter(|_| is_users).map(call).collect()
}

/// Why the real service would answer 400.
pub fn refusal(protocol: Protocol, head: &str, body: &Value) -> Option<&'static str> {
    let history = history(body);
    let head = head.to_lowercase();
    let endpoint = ["/v1/chat/completions", "/api/chat", "/v1/messages", "/v1/responses"][protocol as usize];
    if !head.starts_with(&format!("post {endpoint} ")) {
        return Some("no such endpoint");
    }
    (0..history.len()).find_map(|at| match protocol {
        Protocol::ChatCompletions | Protocol::Ollama => chat_fault(protocol, history, at),
        Protocol::Anthropic if !head.contains("anthropic-version:") || !body["max_tokens"].is_u64() => {
            Some("Field required")
        }
        Protocol::Anthropic => anthropic_fault(body, at),
        Protocol::Responses => responses_fault(history, at),
    })
}

fn chat_fault(protocol: Protocol, messages: &[Value], at: usize) -> Option<&'static str> {
    let message = &messages[at];
    let calls = list(&messages[at]["tool_calls"]);
    let answers = messages[at + 1..].iter().take_while(|next| next["role"] == "tool").map(|next| &next["tool_call_id"]);
    let is_fit = |call: &Value| match &call["function"]["arguments"] {
        Value::String(text) => protocol != Protocol::Ollama && serde_json::from_str::<Value>(text).is_ok(),
        other => protocol == Protocol::Ollama && other.is_object(),
    };
    if (message["role"] == "system") != (at == 0) {
        Some("System message must be at the beginning")
    } else if message["role"] == "assistant" && !calls.iter().map(|call| &call["id"]).eq(answers) {
        Some("An assistant message with 'tool_calls' must be followed by tool messages")
    } else if !calls.iter().all(is_fit) {
        Some("invalid tool call arguments")
    } else if protocol == Protocol::ChatCompletions
        && message["role"] == "assistant"
        && !message["reasoning_content"].is_string()
    {
        Some("The reasoning_content in the thinking mode must be passed back to the API")
    } else {
        None
    }
}

fn chat_reply(body: &Value) -> (Value, Vec<Value>) {
    let call = |(index, (id, arguments)): (usize, (String, Value))| json!({"index": index, "id": id, "type": "function", "function": {"name": "read_file", "arguments": arguments.to_string()}});
    let calls: Vec<Value> = calls(body, "read_file:").into_iter().enumerate().map(call).collect();
    let message = if calls.is_empty() {
        json!({"content": ANSWER})
    } else {
        json!({"reasoning_content": THOUGHT, "tool_calls": calls})
    };
    let usage = json!({"prompt_tokens": 900, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 800}});
    let frames = vec![
        json!({"choices": [{"delta": message}]}),
        json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}),
        json!({"choices": [], "usage": usage}),
    ];
    (json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}), frames)
}

fn ollama_reply(body: &Value) -> (Value, Vec<Value>) {
    let call = |(id, arguments)| json!({"id": id, "function": {"name": "read_file", "arguments": arguments}});
    let calls: Vec<Value> = calls(body, "call_").into_iter().map(call).collect();
    let message =
        if calls.is_empty() { json!({"content": ANSWER}) } else { json!({"thinking": THOUGHT, "tool_calls": calls}) };
    let end = |message: &Value| json!({"message": message, "done": true, "done_reason": "stop", "prompt_eval_count": 900, "prompt_eval_cached_count": 800, "eval_count": 20});
    (end(&message), vec![json!({"message": message, "done": false}), end(&json!({"content": ""}))])
}

/// Binds a thought to the system prompt, the tools and the first `count` messages.
fn signature(body: &Value, count: usize) -> String {
    Hash::of(json!([body["system"], body["tools"], history(body)[..count]]).to_string()).short()
}

fn anthropic_fault(body: &Value, at: usize) -> Option<&'static str> {
    let blocks = list(&history(body)[at]["content"]);
    let of_type = |kind: &'static str| move |block: &&Value| block["type"] == kind;
    let next = history(body).get(at + 1).map_or(&[][..], |next| list(&next["content"]));
    let ids = || blocks.iter().filter(of_type("tool_use")).map(|block| block["id"].as_str().unwrap());
    if blocks.is_empty() || blocks.iter().filter(of_type("text")).any(|block| block["text"] == "") {
        Some("text content blocks must be non-empty")
    } else if !ids()
        .eq(next.iter().take_while(of_type("tool_result")).map(|block| block["tool_use_id"].as_str().unwrap()))
    {
        Some("tool_use ids were found without tool_result blocks immediately after")
    } else if !ids().all(|id| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))) {
        Some("tool_use.id: String should match pattern")
    } else if blocks.iter().filter(of_type("thinking")).any(|block| block["signature"] != signature(body, at)) {
        Some("Invalid `signature` in `thinking` block. The block is bound to a different conversation.")
    } else if at + 2 == history(body).len()
        && ids().any(|id| id.starts_with("toolu_"))
        && blocks[0]["type"] != "thinking"
    {
        Some("a final assistant message must start with a thinking block")
    } else {
        None
    }
}

fn anthropic_reply(body: &Value) -> (Value, Vec<Value>) {
    let call = |(id, input)| json!({"type": "tool_use", "id": id, "name": "read_file", "input": input});
    let mut blocks: Vec<Value> = calls(body, "toolu_").into_iter().map(call).collect();
    let thought = json!({"type": "thinking", "thinking": THOUGHT, "signature": signature(body, history(body).len())});
    blocks.insert(0, if blocks.is_empty() { json!({"type": "text", "text": ANSWER}) } else { thought });
    let usage = json!({"input_tokens": 40, "cache_creation_input_tokens": 60, "cache_read_input_tokens": 800, "output_tokens": 20});
    let mut frames = vec![json!({"type": "message_start", "message": {"usage": usage}}), json!({"type": "ping"})];
    for (index, block) in blocks.iter().enumerate() {
        let (start, deltas) = match block["type"].as_str().unwrap() {
            "text" => (json!({"type": "text", "text": ""}), vec![json!({"type": "text_delta", "text": ANSWER})]),
            "thinking" => (
                json!({"type": "thinking", "thinking": ""}),
                vec![
                    json!({"type": "thinking_delta", "thinking": THOUGHT}),
                    json!({"type": "signature_delta", "signature": block["signature"]}),
                ],
            ),
            _ => (
                call((block["id"].as_str().unwrap().to_owned(), json!({}))),
                vec![json!({"type": "input_json_delta", "partial_json": block["input"].to_string()})],
            ),
        };
        frames.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        frames.extend(
            deltas.into_iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
        );
        frames.push(json!({"type": "content_block_stop", "index": index}));
    }
    frames.push(json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 20}}));
    frames.push(json!({"type": "message_stop"}));
    (json!({"type": "message", "content": blocks, "stop_reason": "end_turn", "usage": usage}), frames)
}

fn responses_fault(items: &[Value], at: usize) -> Option<&'static str> {
    let item = &items[at];
    let is_call = |item: &&Value| item["type"] == "function_call";
    let is_answered =
        items[at..].iter().any(|later| later["type"] == "function_call_output" && later["call_id"] == item["call_id"]);
    let has_reasoning =
        items[..at].iter().rfind(|earlier| !is_call(earlier)).is_some_and(|earlier| earlier["type"] == "reasoning");
    if is_call(&item) && !is_answered {
        Some("No tool output found for function call")
    } else if item["type"] == "reasoning" && item["encrypted_content"] != "sealed" {
        Some("Items are not persisted when `store` is set to false")
    } else if is_call(&item) && item["call_id"].as_str().unwrap().starts_with("fc_") && !has_reasoning {
        Some("Item of type 'function_call' was provided without its required 'reasoning' item")
    } else {
        None
    }
}

fn responses_reply(body: &Value) -> (Value, Vec<Value>) {
    let call = |(id, arguments): (String, Value)| json!({"type": "function_call", "call_id": id, "name": "read_file", "arguments": arguments.to_string()});
    let mut items: Vec<Value> = calls(body, "fc_").into_iter().map(call).collect();
    let thought = json!({"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": THOUGHT}], "encrypted_content": "sealed"});
    let answer =
        json!({"type": "message", "phase": "final_answer", "content": [{"type": "output_text", "text": ANSWER}]});
    items.insert(0, if items.is_empty() { answer } else { thought });
    let usage = json!({"input_tokens": 900, "output_tokens": 20, "input_tokens_details": {"cached_tokens": 800}});
    let mut frames = Vec::new();
    for item in &items {
        frames.push(json!({"type": "response.output_item.added", "item": {"type": item["type"], "encrypted_content": "partial"}}));
        frames.extend(
            (item["type"] == "message").then(|| json!({"type": "response.output_text.delta", "delta": ANSWER})),
        );
        frames.push(json!({"type": "response.output_item.done", "item": item}));
    }
    let response = json!({"status": "completed", "output": items, "usage": usage});
    frames.push(json!({"type": "response.completed", "response": response}));
    (response, frames)
}
