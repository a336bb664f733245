//! A model on a server: sends a protocol's request, reads its frames, and learns from what the server refuses.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use parking_lot::Mutex;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;
use tokio_util::bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::error::{ModelError, Reason};
use super::protocols::{Completion, ReplyBuilder, WireProtocol, WireRequest, wire_protocol};
use super::providers::{Server, is_loaded_in_ollama};
use super::transport::{self, Deadline};
use super::{Model, Progress, Prompt, Reply};
use crate::config::{BackendSettings, Protocol, Quirk};
use crate::journal::message_tokens;
use crate::protocol::{Block, ModelInfo};
use crate::repo::Hash;

/// How often Ollama is asked whether it has loaded the model.
const LOADING_POLL: Duration = Duration::from_millis(400);

pub(super) struct Remote {
    server: Server,
    wire: &'static dyn WireProtocol,
    info: ModelInfo,
    settings: BackendSettings,
    learned: Mutex<Learned>,
}

/// What this server has shown, by refusing a request, that it needs.
#[derive(Clone, Default, PartialEq)]
struct Learned {
    no_temperature: bool,
    no_images: bool,
    quirks: Vec<Quirk>,
    stale: BTreeSet<Hash>,
}

impl Model for Remote {
    fn info(&self) -> ModelInfo {
        self.info.clone()
    }

    fn reply(
        &self,
        prompt: &Prompt<'_>,
        cancel: &CancellationToken,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Reply, ModelError> {
        loop {
            let known = self.learned.lock().clone();
            let body = Bytes::from(self.wire.body(&self.request(prompt, &known)).to_string());
            let mut has_shown = false;
            let mut watched = |update: Progress<'_>| {
                has_shown |= matches!(update, Progress::Text(_));
                progress(update);
            };
            let error = match transport::with_retries(&self.settings, cancel, &mut watched, async |progress| {
                self.attempt(prompt, body.clone(), progress).await.map_err(|error| self.server.adapt_error(error))
            }) {
                Ok(reply) => {
                    if let Some(warning) = self.truncation_warning(prompt, &reply) {
                        progress(Progress::Notice(&warning));
                    }
                    return Ok(reply);
                }
                Err(error) => error,
            };
            let (learned, notice) = self.learn_from(&error, prompt, known.clone());
            if learned == known || has_shown {
                return Err(error);
            }
            tracing::info!("the server refused a request ({:?}); trying another form of it", error.reason());
            if let Some(notice) = notice {
                progress(Progress::Notice(notice));
            }
            *self.learned.lock() = learned;
        }
    }
}

impl Remote {
    pub fn new(server: Server, info: ModelInfo, settings: BackendSettings) -> Self {
        let wire = wire_protocol(server.protocol());
        let quirks = server.provider().map(|provider| provider.quirks.clone()).unwrap_or_default();
        let learned = Learned { quirks, ..Learned::default() };
        Self { server, wire, info, settings, learned: Mutex::new(learned) }
    }

    fn request<'a>(&'a self, prompt: &'a Prompt<'a>, learned: &'a Learned) -> WireRequest<'a> {
        WireRequest {
            prompt,
            model: &self.info.name,
            temperature: self.settings.temperature.or(prompt.temperature).filter(|_| !learned.no_temperature),
            effort: self.settings.reasoning,
            max_tokens: prompt.max_tokens.into_iter().chain(self.settings.max_tokens.map(u32::from)).min(),
            window: self.info.context_window,
            takes_images: self.info.images != Some(false) && !learned.no_images,
            quirks: &learned.quirks,
            service: self.server.service(),
            stale: &learned.stale,
        }
    }

    /// What to do differently after `error`, and what to tell the user of it.
    fn learn_from(
        &self,
        error: &ModelError,
        prompt: &Prompt<'_>,
        mut learned: Learned,
    ) -> (Learned, Option<&'static str>) {
        let mut notice = None;
        let blocks = || prompt.messages.iter().flat_map(|message| &message.blocks);
        match error.reason() {
            Reason::NoTemperature if self.settings.temperature.or(prompt.temperature).is_some() => {
                learned.no_temperature = true;
                notice = Some("This model takes no temperature, so that setting is left out.");
            }
            Reason::NoImages if blocks().any(|block| block.image().is_some()) => {
                learned.no_images = true;
                notice = Some("This model takes no images, so it is only told that there is one.");
            }
            Reason::StaleReasoning => learned.stale.extend(blocks().filter_map(|block| match block {
                Block::Opaque { data, .. } => Some(Hash::of(data.to_string())),
                _ => None,
            })),
            Reason::Needs(quirk) if !learned.quirks.contains(&quirk) => learned.quirks.push(quirk),
            _ => {}
        }
        (learned, notice)
    }

    /// An Ollama too old to know `truncate` drops the oldest messages, and answers as if nothing were wrong.
    fn truncation_warning(&self, prompt: &Prompt<'_>, reply: &Reply) -> Option<String> {
        let window = self.info.context_window?;
        let read = reply.usage?.input_tokens;
        let sent: u64 = prompt.messages.iter().map(|message| message_tokens(message)).sum();
        if self.server.protocol() != Protocol::Ollama || sent <= window || read >= sent / 2 {
            return None;
        }
        Some(format!(
            "Ollama read {read} tokens of about {sent}, so the model has not seen all of the conversation. Update Ollama, or raise `[backend] context_window`."
        ))
    }

    async fn attempt(
        &self,
        prompt: &Prompt<'_>,
        body: Bytes,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Reply, ModelError> {
        let began = Instant::now();
        let mut deadline = Deadline::new(&self.settings);
        let mut reply = ReplyBuilder::new(self.server.service(), progress);
        let request = self.server.post(self.wire.endpoint()).header(CONTENT_TYPE, "application/json").body(body);
        let response = tokio::select! {
            response = transport::send(request, &deadline, self.server.address()) => response?,
            never = self.report_waiting(&mut reply) => match never {},
        };
        let mut frames = pin!(transport::frames(response, self.wire.framing()));
        let mut parser = self.wire.parser();
        let mut first_output = None;
        // A whole body in which the protocol found no output.
        let mut foreign_body: Option<String> = None;
        while reply.completion() != Completion::Closed {
            let frame = match deadline.wait(frames.next()).await {
                Ok(Some(Ok(frame))) => frame,
                _ if reply.completion() == Completion::AllContent => break,
                Ok(None) if first_output.is_none() && self.server.has(Quirk::SilentOverflow) => break,
                Ok(None) => return Err(foreign_body.map_or(ModelError::closed_early(), |body| self.unreadable(&body))),
                Ok(Some(Err(error))) | Err(error) => return Err(error),
            };
            let text = frame.text.trim();
            if text == "[DONE]" {
                break;
            }
            for json in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
                parser.parse(&json.map_err(|_| self.unreadable(text))?, &mut reply)?;
            }
            if reply.take_has_new_output() {
                deadline.restart();
                first_output.get_or_insert_with(Instant::now);
            }
            foreign_body = (frame.is_whole_body && first_output.is_none()).then_some(frame.text);
        }
        if first_output.is_none() && self.server.has(Quirk::SilentOverflow) {
            let message = "an empty reply, which is how it reports a full window";
            return Err(ModelError::because(Reason::Overflow, None, message));
        }
        parser.finish(&mut reply);
        let mut reply = reply.build(prompt);
        if let Some(usage) = &mut reply.usage
            && let Some(first_output) = first_output
        {
            usage.waiting_millis = (first_output - began).as_millis() as u64;
            usage.writing_millis = first_output.elapsed().as_millis() as u64;
        }
        Ok(reply)
    }

    /// Reports what a silent server is doing, until it is dropped.
    async fn report_waiting(&self, reply: &mut ReplyBuilder<'_>) -> std::convert::Infallible {
        while self.server.protocol() == Protocol::Ollama && !is_loaded_in_ollama(&self.server, &self.info.name).await {
            reply.report_activity("loading the model");
            tokio::time::sleep(LOADING_POLL).await;
        }
        reply.report_activity(if self.server.is_local() { "reading the prompt" } else { "waiting for the model" });
        std::future::pending().await
    }

    fn unreadable(&self, text: &str) -> ModelError {
        let protocol = self.wire.name();
        let sample: String = text.trim().chars().take(80).collect();
        ModelError::Unreadable(format!(
            "The server's reply is not {protocol} ({sample:?}). Check `[backend] kind`, and that --backend-url is the API's address, which usually ends in /v1."
        ))
    }
}
