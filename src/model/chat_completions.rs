//! OpenAI's Chat Completions protocol, which nearly every server speaks.

use std::pin::pin;

use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Url};
use serde_json::{Value, json};
use sse_stream::SseByteStream;
use tokio_util::sync::CancellationToken;

use super::http::{self, Patience};
use super::{Model, ModelError, Progress, Prompt, Reply};
use crate::config::BackendSettings;
use crate::journal::{Block, Message, ModelInfo, Role, ToolCall, Usage};

const MAX_CALLS: usize = 256;

pub(super) struct ChatCompletions {
    pub client: Client,
    pub endpoint: Url,
    pub info: ModelInfo,
    pub settings: BackendSettings,
}

impl Model for ChatCompletions {
    fn info(&self) -> ModelInfo {
        self.info.clone()
    }

    fn reply(
        &self,
        prompt: &Prompt<'_>,
        cancel: &CancellationToken,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Reply, ModelError> {
        let body = tokio_util::bytes::Bytes::from(self.body(prompt).to_string());
        http::with_retries(&self.settings, cancel, progress, async |progress| {
            let mut request =
                self.client.post(self.endpoint.clone()).header(CONTENT_TYPE, "application/json").body(body.clone());
            if let Some(key) = &self.settings.api_key {
                request = request.bearer_auth(key);
            }
            let patience = Patience::new(&self.settings);
            read_reply(http::send(request, &patience).await?, patience, progress).await
        })
    }
}

impl ChatCompletions {
    /// The messages come last, so that each request starts with the bytes of the one before.
    fn body(&self, prompt: &Prompt<'_>) -> Value {
        let mut body = json!({"model": self.info.name, "stream": true, "stream_options": {"include_usage": true}});
        if let Some(temperature) = self.settings.temperature {
            body["temperature"] = temperature.into();
        }
        if let Some(limit) = prompt.max_tokens {
            body["max_tokens"] = limit.into();
        }
        if !prompt.tools.is_empty() {
            body["tools"] = prompt.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
        }
        let mut messages = vec![json!({"role": "system", "content": prompt.system})];
        let mut last_role = Role::Assistant;
        for message in prompt.messages {
            // A failed request leaves a user message unanswered, and some chat templates insist on turns.
            if (last_role, message.role) == (Role::User, Role::User) {
                messages.push(json!({"role": "assistant", "content": "(no reply)"}));
            }
            last_role = message.role;
            messages.extend(on_the_wire(message));
        }
        body["messages"] = messages.into();
        body
    }
}

fn on_the_wire(message: &Message) -> Vec<Value> {
    let (mut texts, mut calls, mut results) = (Vec::new(), Vec::new(), Vec::new());
    for block in &message.blocks {
        match block {
            Block::Text { text } | Block::Note { text } => texts.push(&**text),
            Block::Call(ToolCall { id, name, arguments }) => {
                // Ollama refuses a whole request whose history has arguments that it cannot parse.
                let readable = serde_json::from_str::<Value>(arguments).is_ok_and(|arguments| arguments.is_object());
                calls.push(json!({"id": id, "type": "function", "function": {"name": name, "arguments": if readable { arguments } else { "{}" }}}));
            }
            Block::Result { id, text, .. } => {
                results.push(json!({"role": "tool", "tool_call_id": id, "content": text}))
            }
            Block::Reasoning { .. } | Block::Image { .. } | Block::Opaque { .. } => {}
        }
    }
    let content = texts.join("\n\n");
    match message.role {
        Role::Tool => results,
        Role::User => vec![json!({"role": "user", "content": content})],
        Role::Assistant if calls.is_empty() => vec![json!({"role": "assistant", "content": content})],
        Role::Assistant => vec![json!({"role": "assistant", "content": content, "tool_calls": calls})],
    }
}

async fn read_reply(
    response: reqwest::Response,
    mut patience: Patience<'_>,
    progress: &mut dyn FnMut(Progress<'_>),
) -> Result<Reply, ModelError> {
    let kind =
        response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default().to_lowercase();
    let (pieces, mut reply) = (http::pieces(response), Assembly::default());
    if kind.starts_with("application/json") || kind.starts_with("text/html") {
        let body = patience.wait(pieces.map_ok(|piece| piece.to_vec()).try_concat()).await??;
        reply.take(&String::from_utf8_lossy(&body), progress)?;
        return Ok(reply.finish());
    }
    let mut events = pin!(SseByteStream::new(pieces));
    loop {
        let data = match patience.wait(events.next()).await {
            Ok(Some(Ok(event))) => event.data.unwrap_or_default(),
            // Only the token counts can be missing after the finish reason.
            _ if reply.finish_reason.is_some() => break,
            Err(silent) => return Err(silent),
            Ok(None) => return Err(ModelError::CutShort { cause: "the server closed the stream early".to_owned() }),
            Ok(Some(Err(sse_stream::Error::Body(error)))) => {
                return Err(error
                    .downcast()
                    .map_or_else(|other| ModelError::CutShort { cause: other.to_string() }, |ours| *ours));
            }
            Ok(Some(Err(error))) => return Err(unreadable(&error.to_string())),
        };
        match data.trim() {
            "" => {}
            "[DONE]" => break,
            chunk if reply.take(chunk, progress)? => patience.heard_the_model(),
            _ => {}
        }
    }
    Ok(reply.finish())
}

fn unreadable(sample: &str) -> ModelError {
    let sample: String = sample.trim().chars().take(80).collect();
    ModelError::Unreadable(format!(
        "The server's reply is not Chat Completions ({sample:?}). Check that --backend-url is the API's address, which usually ends in /v1."
    ))
}

/// A reply, as far as it has come.
#[derive(Default)]
struct Assembly {
    text: String,
    reasoning: String,
    /// With the index that the server gave each.
    calls: Vec<(Option<u64>, ToolCall)>,
    finish_reason: Option<String>,
    usage: Option<Usage>,
}

impl Assembly {
    /// Takes in one chunk, or a whole reply that was not streamed. Says whether the model produced anything.
    fn take(&mut self, chunk: &str, progress: &mut dyn FnMut(Progress<'_>)) -> Result<bool, ModelError> {
        let json: Value = serde_json::from_str(chunk).map_err(|_| unreadable(chunk))?;
        if !json["error"].is_null() {
            return Err(ModelError::refused(None, chunk));
        }
        let choice = &json["choices"][0];
        for usage in [&json["usage"], &choice["usage"]] {
            if let Some((input_tokens, output_tokens)) =
                usage["prompt_tokens"].as_u64().zip(usage["completion_tokens"].as_u64())
            {
                let cached_tokens = usage["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap_or(0);
                self.usage = Some(Usage { input_tokens, output_tokens, cached_tokens, ..Usage::default() });
            }
        }
        self.finish_reason = filled(&choice["finish_reason"]).map(str::to_owned).or(self.finish_reason.take());
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        let reasoning = filled(&delta["reasoning_content"]).or(filled(&delta["reasoning"]));
        if let Some(reasoning) = reasoning {
            if self.reasoning.is_empty() {
                progress(Progress::Activity("thinking"));
            }
            self.reasoning.push_str(reasoning);
        }
        let text = filled(&delta["content"]).or(filled(&delta["refusal"]));
        if let Some(text) = text {
            self.text.push_str(text);
            progress(Progress::Text(text));
        }
        let fragments = delta["tool_calls"].as_array().map_or(&[][..], Vec::as_slice);
        fragments.iter().try_for_each(|fragment| self.take_call(fragment, progress))?;
        Ok(reasoning.is_some() || text.is_some() || !fragments.is_empty())
    }

    /// Some servers give no index, or always 0, and some a fresh id on every fragment. So a fragment
    /// starts a call if its index is new, or if it has a name and is not a repeat of the same call.
    fn take_call(&mut self, fragment: &Value, progress: &mut dyn FnMut(Progress<'_>)) -> Result<(), ModelError> {
        let (index, id, name) =
            (fragment["index"].as_u64(), filled(&fragment["id"]), filled(&fragment["function"]["name"]));
        let open = self.calls.iter().rposition(|(known, _)| index.is_none() || *known == index).filter(|&at| {
            let call = &self.calls[at].1;
            let is_whole = || serde_json::from_str::<Value>(&call.arguments).is_ok();
            name.is_none() || call.name.is_empty() || id.map_or_else(|| !is_whole(), |id| id == call.id)
        });
        let at = open.unwrap_or(self.calls.len());
        if at == MAX_CALLS {
            return Err(ModelError::Unreadable(format!(
                "The model made over {MAX_CALLS} calls in one reply, so none was run. Ask again."
            )));
        }
        if open.is_none() {
            self.calls.push((index, ToolCall { id: id.unwrap_or_default().to_owned(), ..ToolCall::default() }));
        }
        let call = &mut self.calls[at].1;
        if let Some(name) = name.filter(|_| call.name.is_empty()) {
            name.clone_into(&mut call.name);
            progress(Progress::Activity(&format!("writing a call to {name}")));
        }
        match &fragment["function"]["arguments"] {
            Value::Null => {}
            Value::String(more) => call.arguments.push_str(more),
            whole => call.arguments = whole.to_string(),
        }
        Ok(())
    }

    fn finish(self) -> Reply {
        let mut blocks = Vec::new();
        blocks.extend((!self.reasoning.is_empty()).then(|| Block::Reasoning { text: self.reasoning.into() }));
        blocks.extend((!self.text.is_empty()).then(|| Block::Text { text: self.text.into() }));
        let mut ids = Vec::new();
        for (_, mut call) in self.calls {
            if call.id.is_empty() || ids.contains(&call.id) {
                // Mistral takes exactly nine letters or digits.
                call.id = std::iter::repeat_with(fastrand::alphanumeric).take(9).collect();
            }
            ids.push(call.id.clone());
            blocks.push(Block::Call(call));
        }
        Reply {
            message: Message { role: Role::Assistant, blocks },
            usage: self.usage,
            cut_off: self.finish_reason.as_deref() == Some("length"),
        }
    }
}

fn filled(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}
