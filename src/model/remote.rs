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

use super::error::Reason;
use super::http::{self, Patience};
use super::server::Server;
use super::wire::{Ask, Incoming, Stage, Wire};
use super::{Model, ModelError, Progress, Prompt, Reply, anthropic, chat_completions, ollama, responses};
use crate::config::{BackendSettings, Protocol, Quirk};
use crate::protocol::{Block, ModelInfo};
use crate::repo::Hash;

/// How often Ollama is asked whether it has loaded the model.
const LOADING_POLL: Duration = Duration::from_millis(400);

pub(super) struct Remote {
    server: Server,
    wire: &'static dyn Wire,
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
            let body = Bytes::from(self.wire.body(&self.ask(prompt, &known)).to_string());
            let mut has_shown = false;
            let mut watched = |update: Progress<'_>| {
                has_shown |= matches!(update, Progress::Text(_));
                progress(update);
            };
            let error = match http::with_retries(&self.settings, cancel, &mut watched, async |progress| {
                self.attempt(prompt, body.clone(), progress).await.map_err(|error| self.server.in_its_own_terms(error))
            }) {
                Ok(reply) => {
                    self.truncation_warning(prompt, &reply)
                        .iter()
                        .for_each(|warning| progress(Progress::Notice(warning)));
                    return Ok(reply);
                }
                Err(error) => error,
            };
            let (learned, notice) = self.lesson(&error, prompt, known.clone());
            if learned == known || has_shown {
                return Err(error);
            }
            notice.into_iter().for_each(|notice| progress(Progress::Notice(notice)));
            *self.learned.lock() = learned;
        }
    }
}

impl Remote {
    pub fn new(server: Server, info: ModelInfo, settings: BackendSettings) -> Self {
        let wire: &dyn Wire = match server.protocol {
            Protocol::ChatCompletions => &chat_completions::ChatCompletions,
            Protocol::Ollama => &ollama::Ollama,
            Protocol::Anthropic => &anthropic::Anthropic,
            Protocol::Responses => &responses::Responses,
        };
        let learned = Learned {
            quirks: server.provider.iter().flat_map(|provider| provider.quirks.clone()).collect(),
            ..Learned::default()
        };
        Self { server, wire, info, settings, learned: Mutex::new(learned) }
    }

    fn ask<'a>(&'a self, prompt: &'a Prompt<'a>, learned: &'a Learned) -> Ask<'a> {
        Ask {
            prompt,
            model: &self.info.name,
            temperature: self.settings.temperature.or(prompt.temperature).filter(|_| !learned.no_temperature),
            effort: self.settings.reasoning,
            max_tokens: prompt.max_tokens.into_iter().chain(self.settings.max_tokens.map(u32::from)).min(),
            window: self.info.context_window,
            takes_images: self.info.images != Some(false) && !learned.no_images,
            quirks: &learned.quirks,
            origin: &self.server.origin,
            stale: &learned.stale,
        }
    }

    /// What to do differently after `error`, and what to tell the user of it.
    fn lesson(&self, error: &ModelError, prompt: &Prompt<'_>, mut learned: Learned) -> (Learned, Option<&'static str>) {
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

    /// An Ollama from before `truncate` drops the oldest messages and answers all the same.
    fn truncation_warning(&self, prompt: &Prompt<'_>, reply: &Reply) -> Option<String> {
        let window = self.info.context_window?;
        let read = reply.usage?.input_tokens;
        let sent: u64 = prompt.messages.iter().map(|message| message.estimated_tokens()).sum();
        (self.server.protocol == Protocol::Ollama && sent > window && read < sent / 2).then(|| {
            format!("Ollama read {read} tokens of about {sent}, so the model has not seen all of the conversation. Update Ollama, or raise `[backend] context_window`.")
        })
    }

    async fn attempt(
        &self,
        prompt: &Prompt<'_>,
        body: Bytes,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Reply, ModelError> {
        let (protocol, endpoint) = self.wire.names();
        let began = Instant::now();
        let mut patience = Patience::new(&self.settings);
        let mut reply = Incoming::new(&self.server.origin, progress);
        let request = self.server.post(endpoint).header(CONTENT_TYPE, "application/json").body(body);
        let response = tokio::select! {
            response = http::send(request, &patience, self.server.address()) => response?,
            never = self.report_waiting(&mut reply) => match never {},
        };
        let mut frames = pin!(http::frames(response, self.server.protocol == Protocol::Ollama));
        let mut reader = self.wire.reader();
        let mut first_output = None;
        let mut sample = None;
        while reply.stage != Stage::Closed {
            let frame = match patience.wait(frames.next()).await {
                Ok(Some(Ok(frame))) => frame,
                _ if reply.stage == Stage::Whole => break,
                Ok(None) if first_output.is_none() && self.server.has(Quirk::SilentOverflow) => break,
                Ok(None) => {
                    return Err(sample.map_or(ModelError::closed_early(), |whole: String| unreadable(protocol, &whole)));
                }
                Ok(Some(Err(error))) | Err(error) => return Err(error),
            };
            match frame.text.trim() {
                "[DONE]" => break,
                text => {
                    for json in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
                        reader.take(&json.map_err(|_| unreadable(protocol, text))?, &mut reply)?;
                    }
                }
            }
            if std::mem::take(&mut reply.heard) {
                patience.heard_the_model();
                first_output.get_or_insert_with(Instant::now);
            }
            sample = (frame.is_whole_body && first_output.is_none()).then_some(frame.text);
        }
        if first_output.is_none() && self.server.has(Quirk::SilentOverflow) {
            return Err(ModelError::because(
                Reason::Overflow,
                None,
                "an empty reply, which is how it reports a full window",
            ));
        }
        reader.finish(&mut reply);
        if let Some((usage, first)) = reply.usage.as_mut().zip(first_output) {
            usage.waiting_millis = (first - began).as_millis() as u64;
            usage.writing_millis = first.elapsed().as_millis() as u64;
        }
        Ok(reply.into_reply(prompt))
    }

    /// Says what a silent server is doing, for as long as it is polled.
    async fn report_waiting(&self, reply: &mut Incoming<'_>) -> std::convert::Infallible {
        while self.server.protocol == Protocol::Ollama && !self.server.has_loaded(&self.info.name).await {
            reply.doing("loading the model");
            tokio::time::sleep(LOADING_POLL).await;
        }
        reply.doing(if self.server.is_local() { "reading the prompt" } else { "waiting for the model" });
        std::future::pending().await
    }
}

fn unreadable(protocol: &str, sample: &str) -> ModelError {
    let sample: String = sample.trim().chars().take(80).collect();
    ModelError::Unreadable(format!(
        "The server's reply is not {protocol} ({sample:?}). Check `[backend] kind`, and that --backend-url is the API's address, which usually ends in /v1."
    ))
}
