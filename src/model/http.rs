//! HTTP for every protocol: the client, retries, and the three time limits.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use futures_util::{Stream, StreamExt, TryStreamExt};
use reqwest::header::HeaderMap;
use reqwest::{Client, RequestBuilder, Response, Url};
use tokio::runtime::Runtime;
use tokio::time::{Instant, timeout_at};
use tokio_util::bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::{ModelError, Progress, Reply};
use crate::config::{BackendSettings, without_credentials};

/// Far above any real reply, framing included.
const MAX_REPLY_BYTES: usize = 128 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;

/// The one place where Galley is asynchronous. One worker keeps idle connections alive.
pub(super) fn runtime() -> Result<&'static Runtime, ModelError> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build());
    RUNTIME.as_ref().map_err(|error| {
        ModelError::Unreadable(format!("Cannot start networking: {error}. Close some programs and try again."))
    })
}

pub(super) fn client(url: &Url, settings: &BackendSettings) -> Result<Client> {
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
    builder.build().context("cannot set up HTTP; check the proxy variables and that CA certificates are installed")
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
        (self.since, self.begun) = (Instant::now(), true);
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
pub(super) async fn send(request: RequestBuilder, patience: &Patience<'_>) -> Result<Response, ModelError> {
    let response = patience.wait(request.send()).await?.map_err(|error| match error.url() {
        Some(url) if error.is_connect() => {
            let url = without_credentials(url.as_str());
            ModelError::Unreachable {
                url: url.trim_end_matches("/chat/completions").to_owned(),
                cause: root_cause(error),
            }
        }
        _ => ModelError::CutShort { cause: root_cause(error) },
    })?;
    if response.status().is_success() {
        return Ok(response);
    }
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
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

/// The body as it arrives, up to the size limit.
pub(super) fn pieces(response: Response) -> impl Stream<Item = Result<Bytes, ModelError>> {
    let mut total = 0;
    response.bytes_stream().map_err(|error| ModelError::CutShort { cause: root_cause(error) }).map(move |piece| {
        total += piece.as_ref().map_or(0, Bytes::len);
        if total > MAX_REPLY_BYTES {
            return Err(ModelError::Unreadable(format!(
                "The reply is over {} MiB; the model may be repeating itself. Ask again.",
                MAX_REPLY_BYTES >> 20
            )));
        }
        piece
    })
}

fn root_cause(error: reqwest::Error) -> String {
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
        loop {
            let mut shown = false;
            progress(Progress::Activity("waiting for the model"));
            let mut watched = |update: Progress<'_>| {
                shown |= matches!(update, Progress::Text(_));
                progress(update);
            };
            let error = match attempt(&mut watched).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            failures += 1;
            let Some(wait) = error.retry_after(failures, settings.retries).filter(|_| !shown) else {
                return Err(error);
            };
            let cause = error.to_string();
            let cause = cause.split(". ").next().unwrap_or_default();
            progress(Progress::Activity(&format!("trying again in {:.1} s ({cause})", wait.as_secs_f64())));
            tokio::time::sleep(wait).await;
        }
    };
    runtime()?.block_on(cancel.run_until_cancelled(tries)).unwrap_or(Err(ModelError::Cancelled))
}
