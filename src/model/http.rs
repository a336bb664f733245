//! HTTP for every protocol: the client, retries, and the three time limits.

use std::io;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use bstr::ByteSlice;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use reqwest::header::HeaderMap;
use reqwest::{Client, RequestBuilder, Response, Url};
use sse_stream::SseByteStream;
use tokio::runtime::Runtime;
use tokio::time::{Instant, timeout_at};
use tokio_util::bytes::Bytes;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;

use super::error::Reason;
use super::{ModelError, Progress, Reply};
use crate::config::BackendSettings;

/// Far above any real reply, framing included.
const MAX_REPLY_BYTES: usize = 128 << 20;
const MAX_FRAME_BYTES: usize = 16 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
const UNPACED: Duration = Duration::from_millis(250);
const PACE: Duration = Duration::from_millis(55);
/// With this much waiting, the next batch is read at once.
const BATCH_BYTES: usize = 16 << 10;

/// The one place where Galley is asynchronous. One worker keeps idle connections alive.
pub fn runtime() -> Result<&'static Runtime, ModelError> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build());
    RUNTIME.as_ref().map_err(|error| {
        ModelError::Unreadable(format!("Cannot start networking: {error}. Close some programs and try again."))
    })
}

pub fn client(url: &Url, settings: &BackendSettings) -> Result<Client> {
    let client = client_builder(url, settings).build();
    client.context("cannot set up HTTP; check the proxy variables and that CA certificates are installed")
}

pub fn client_builder(url: &Url, settings: &BackendSettings) -> reqwest::ClientBuilder {
    #[expect(deprecated, reason = "the other provider adds minutes of C to a build, for post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = Client::builder()
        .user_agent(concat!("galley/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(settings.connect_timeout_secs.into())
        // A redirect would take the user's code to an address that they did not choose.
        .redirect(reqwest::redirect::Policy::none());
    if url.scheme() == "http" {
        // Loading the system's certificates takes longer than a whole local request.
        builder = builder.tls_certs_only([]);
    }
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        builder = builder.no_proxy();
    }
    builder
}

/// The limit in force while a reply is awaited: first for its first token, then for each silence.
pub(super) struct Patience<'a> {
    settings: &'a BackendSettings,
    since: Instant,
    begun: bool,
}

impl<'a> Patience<'a> {
    pub fn new(settings: &'a BackendSettings) -> Self {
        Self { settings, since: Instant::now(), begun: false }
    }

    /// Only the model's own output counts. Keep-alive comments and empty chunks do not.
    pub fn heard_the_model(&mut self) {
        self.since = Instant::now();
        self.begun = true;
    }

    pub async fn wait<T>(&self, future: impl Future<Output = T>) -> Result<T, ModelError> {
        let (limit, setting) = match self.begun {
            true => (self.settings.silence_timeout_secs, "silence_timeout_secs"),
            false => (self.settings.first_token_timeout_secs, "first_token_timeout_secs"),
        };
        timeout_at(self.since + limit.into(), future).await.map_err(|_| ModelError::Silent { secs: limit.0, setting })
    }
}

/// Sends a request, and turns anything but success into an error.
pub(super) async fn send(
    request: RequestBuilder,
    patience: &Patience<'_>,
    url: String,
) -> Result<Response, ModelError> {
    let response = patience.wait(request.send()).await?.map_err(|error| match error.is_connect() {
        true => ModelError::Unreachable { url, cause: root_cause(error) },
        false => ModelError::CutShort { cause: root_cause(error) },
    })?;
    if response.status().is_success() {
        return Ok(response);
    }
    let status = response.status().as_u16();
    let headers = response.headers().clone();
    let body = patience.wait(read_start(response, MAX_ERROR_BYTES)).await?;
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
/// about once a frame, and on the thread that has the connection.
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
        let over = [(total, MAX_REPLY_BYTES, "The reply"), (in_line, MAX_FRAME_BYTES, "One piece of the reply")]
            .into_iter()
            .find(|(size, limit, _)| size > limit);
        over.map_or(Ok(piece), |(_, limit, what)| {
            Err(ModelError::Unreadable(format!(
                "{what} is over {} MiB; the model may be repeating itself. Ask again.",
                limit >> 20
            )))
        })
    })
}

pub(super) struct Frame {
    pub text: String,
    /// The reply was not streamed.
    pub is_whole_body: bool,
}

/// An event's data at a time, a line at a time where the protocol `has_lines`, or else the whole body.
pub(super) fn frames(response: Response, has_lines: bool) -> impl Stream<Item = Result<Frame, ModelError>> {
    let kind = header(response.headers(), "content-type").unwrap_or_default().to_lowercase();
    let is_whole_body = kind.starts_with("application/json") || kind.starts_with("text/html");
    let texts = if is_whole_body {
        let body = pieces(response).map_ok(|piece| piece.to_vec()).try_concat();
        stream::once(body).map_ok(|body| String::from_utf8_lossy(&body).into_owned()).boxed()
    } else if has_lines {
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

fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let seconds =
        |name: &str, scale: f64| Duration::try_from_secs_f64(header(headers, name)?.parse::<f64>().ok()? * scale).ok();
    let date =
        || httpdate::parse_http_date(header(headers, "retry-after")?).ok()?.duration_since(SystemTime::now()).ok();
    seconds("retry-after-ms", 0.001).or_else(|| seconds("retry-after", 1.0)).or_else(date)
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
            let cause = error.to_string();
            let cause = cause.split(". ").next().unwrap_or_default();
            let due = Instant::now() + wait;
            for left in (1..=wait.as_millis().div_ceil(1_000).max(1) as u64).rev() {
                progress(Progress::Activity(&format!("trying again in {left} s ({cause})")));
                tokio::time::sleep_until(due - Duration::from_secs(left - 1)).await;
            }
        }
    };
    runtime()?.block_on(cancel.run_until_cancelled(tries)).unwrap_or(Err(ModelError::Cancelled))
}
