//! Sends a request to a model's server and reads its reply as frames, with retries and limits of time and size.

use std::io;
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use reqwest::header::HeaderMap;
use reqwest::{RequestBuilder, Response};
use sse_stream::SseByteStream;
use tokio::time::{Instant, timeout_at};
use tokio_util::bytes::Bytes;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;

use super::error::{ModelError, Reason};
use super::protocols::Framing;
use super::{Progress, Reply};
use crate::config::BackendSettings;
use crate::http;

/// Far above any real reply, framing included.
const MAX_REPLY_BYTES: usize = 128 << 20;
const MAX_FRAME_BYTES: usize = 16 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
/// How much of an error the countdown to the next try repeats.
const MAX_CAUSE_CHARS: usize = 120;
/// A reply is read piece by piece for this long, and after that in a batch every `PACE`.
const UNPACED: Duration = Duration::from_millis(250);
const PACE: Duration = Duration::from_millis(55);
/// With this much waiting, the next batch is read at once.
const BATCH_BYTES: usize = 16 << 10;

/// The time limit while a reply is awaited: first the one for its first token, then the one for each silence.
pub(super) struct Deadline<'a> {
    settings: &'a BackendSettings,
    since: Instant,
    begun: bool,
}

impl<'a> Deadline<'a> {
    pub fn new(settings: &'a BackendSettings) -> Self {
        Self { settings, since: Instant::now(), begun: false }
    }

    /// Call this for the model's own output only, not for keep-alive comments and empty chunks.
    pub fn restart(&mut self) {
        self.since = Instant::now();
        self.begun = true;
    }

    pub async fn wait<T>(&self, future: impl Future<Output = T>) -> Result<T, ModelError> {
        let (limit, setting) = if self.begun {
            (self.settings.silence_timeout_secs, "silence_timeout_secs")
        } else {
            (self.settings.first_token_timeout_secs, "first_token_timeout_secs")
        };
        timeout_at(self.since + limit.into(), future).await.map_err(|_| ModelError::Silent { secs: limit.0, setting })
    }
}

/// Sends a request, and turns anything but success into an error.
pub(super) async fn send(
    request: RequestBuilder,
    deadline: &Deadline<'_>,
    url: String,
) -> Result<Response, ModelError> {
    let response = deadline.wait(request.send()).await?.map_err(|error| {
        if error.is_connect() {
            ModelError::Unreachable { url, cause: root_cause(error) }
        } else {
            ModelError::CutShort { cause: root_cause(error) }
        }
    })?;
    if response.status().is_success() {
        return Ok(response);
    }
    let status = response.status().as_u16();
    let headers = response.headers().clone();
    let body = deadline.wait(read_start(response, MAX_ERROR_BYTES)).await?;
    let mut error = ModelError::refused(Some(status), &String::from_utf8_lossy(&body));
    if let ModelError::Refused { retry, wait, .. } = &mut error {
        *retry = header(&headers, "x-should-retry").and_then(|word| word.parse().ok());
        *wait = asked_wait(&headers);
    }
    Err(error)
}

/// The body, or as much of it as arrives and fits.
pub(super) async fn read_start(mut response: Response, limit: usize) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Ok(Some(piece)) = response.chunk().await
    {
        body.extend_from_slice(&piece);
    }
    body
}

/// Waking three threads for each token costs more than all the work on it. So once a reply proves long, it is read
/// about once a redraw, and on the thread that has the connection.
fn in_batches(response: Response) -> impl Stream<Item = reqwest::Result<Bytes>> {
    let (sender, mut batches) = tokio::sync::mpsc::channel(1);
    let mut body = response.bytes_stream().fuse();
    let began = Instant::now();
    let watched = sender.clone();
    let read = async move {
        while let Some(first) = body.next().await {
            let size_of = |piece: &reqwest::Result<Bytes>| piece.as_ref().map_or(BATCH_BYTES, Bytes::len);
            let mut size = size_of(&first);
            let mut batch = vec![first];
            let is_paced = began.elapsed() > UNPACED;
            let deadline = Instant::now() + Duration::from_millis(1);
            while is_paced
                && size < BATCH_BYTES
                && let Ok(Some(piece)) = timeout_at(deadline, body.next()).await
            {
                size += size_of(&piece);
                batch.push(piece);
            }
            if sender.send(batch).await.is_ok() && is_paced && size < BATCH_BYTES && !body.is_done() {
                tokio::time::sleep(PACE).await;
            }
        }
    };
    // Dropping the stream closes the connection, which is what stops a server.
    tokio::spawn(async move {
        tokio::select! { () = read => {}, () = watched.closed() => {} }
    });
    stream::poll_fn(move |context| batches.poll_recv(context)).flat_map(stream::iter)
}

/// The body as it arrives, up to the size limits.
fn pieces(response: Response) -> impl Stream<Item = Result<Bytes, ModelError>> {
    let mut total = 0;
    let mut in_line = 0;
    in_batches(response).map_err(|error| ModelError::CutShort { cause: root_cause(error) }).map(move |piece| {
        let piece = piece?;
        total += piece.len();
        in_line = piece.rfind_byte(b'\n').map_or(in_line + piece.len(), |at| piece.len() - at);
        if total > MAX_REPLY_BYTES {
            Err(too_large("The reply", MAX_REPLY_BYTES))
        } else if in_line > MAX_FRAME_BYTES {
            Err(too_large("One piece of the reply", MAX_FRAME_BYTES))
        } else {
            Ok(piece)
        }
    })
}

fn too_large(what: &str, limit: usize) -> ModelError {
    ModelError::Unreadable(format!("{what} is over {} MiB; the model may be repeating itself. Ask again.", limit >> 20))
}

pub(super) struct Frame {
    pub text: String,
    /// The reply was not streamed.
    pub is_whole_body: bool,
}

/// Splits the reply by `framing`. A reply that was not streamed is one frame.
pub(super) fn frames(response: Response, framing: Framing) -> impl Stream<Item = Result<Frame, ModelError>> {
    let kind = header(response.headers(), "content-type").unwrap_or_default().to_lowercase();
    let is_whole_body = kind.starts_with("application/json") || kind.starts_with("text/html");
    let texts = if is_whole_body {
        let body = pieces(response).map_ok(|piece| piece.to_vec()).try_concat();
        stream::once(body).map_ok(|body| String::from_utf8_lossy(&body).into_owned()).boxed()
    } else if framing == Framing::Lines {
        let lines = FramedRead::new(StreamReader::new(pieces(response).map_err(io::Error::other)), LinesCodec::new());
        let unwrap = |error| match error {
            LinesCodecError::Io(error) => {
                error.downcast().unwrap_or_else(|other| ModelError::CutShort { cause: other.to_string() })
            }
            other => ModelError::CutShort { cause: other.to_string() },
        };
        lines.map_err(unwrap).boxed()
    } else {
        let unwrap = |error| match error {
            sse_stream::Error::Body(error) => {
                error.downcast().map_or_else(|other| ModelError::CutShort { cause: other.to_string() }, |ours| *ours)
            }
            other => ModelError::Unreadable(format!(
                "The server's reply is no stream of events ({other}). Check that --backend-url is the API's address, which usually ends in /v1."
            )),
        };
        SseByteStream::new(pieces(response)).map_err(unwrap).map_ok(|event| event.data.unwrap_or_default()).boxed()
    };
    texts.map_ok(move |text| Frame { text, is_whole_body })
}

pub(super) fn root_cause(error: reqwest::Error) -> String {
    anyhow::Error::from(error.without_url()).root_cause().to_string()
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

/// How long the server asks to be left alone: in milliseconds, in seconds, or until a date.
fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let number = |name: &str, seconds_per_unit: f64| {
        let units: f64 = header(headers, name)?.parse().ok()?;
        Duration::try_from_secs_f64(units * seconds_per_unit).ok()
    };
    let until_date = || {
        let date = httpdate::parse_http_date(header(headers, "retry-after")?).ok()?;
        date.duration_since(SystemTime::now()).ok()
    };
    number("retry-after-ms", 0.001).or_else(|| number("retry-after", 1.0)).or_else(until_date)
}

/// Runs `attempt` until it succeeds, is cancelled or is not worth repeating. Once text has been shown,
/// another try would show it twice, so there is none.
pub(super) fn with_retries(
    settings: &BackendSettings,
    cancel: &CancellationToken,
    progress: &mut dyn FnMut(Progress<'_>),
    attempt: impl AsyncFn(&mut dyn FnMut(Progress<'_>)) -> Result<Reply, ModelError>,
) -> Result<Reply, ModelError> {
    let tries = async {
        let mut failures = 0;
        let began = Instant::now();
        loop {
            let mut shown = false;
            let mut watched = |update: Progress<'_>| {
                shown |= matches!(update, Progress::Text(_));
                progress(update);
            };
            let error = match attempt(&mut watched).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            if error.reason() == Reason::Loading
                && !shown
                && began.elapsed() < Duration::from(settings.first_token_timeout_secs)
            {
                progress(Progress::Activity("loading the model"));
                tokio::time::sleep(Duration::from_millis(500)).await;
                continue;
            }
            failures += 1;
            let Some(wait) = error.retry_after(failures, settings.retries).filter(|_| !shown) else {
                return Err(error);
            };
            tracing::warn!("a request to the model failed ({}); try {} follows", error.code().name(), failures + 1);
            let cause: String = error.problem().chars().take(MAX_CAUSE_CHARS).collect();
            let due = Instant::now() + wait;
            for left in (1..=wait.as_millis().div_ceil(1_000).max(1) as u64).rev() {
                progress(Progress::Retrying(&format!("trying again in {left} s ({cause})")));
                tokio::time::sleep_until(due - Duration::from_secs(left - 1)).await;
            }
        }
    };
    let runtime = http::runtime().map_err(|failure| ModelError::Unreadable(failure.message))?;
    runtime.block_on(cancel.run_until_cancelled(tries)).unwrap_or(Err(ModelError::Cancelled))
}
