//! One connection to a server of either protocol era, for callers that block.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use parking_lot::Mutex;
use reqwest::Url;
use reqwest::header::HeaderMap;
use rmcp::model::{
    CallToolRequestParams, ClientConfig, Implementation, ProgressNotificationParam, ProtocolVersion, SubscriptionFilter,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::child::Process;
use super::old_sse;
use crate::config::BackendSettings;
use crate::error::{ErrorCode, Failure};
use crate::model::{http_client, runtime};

const LOG_BYTES: usize = 2_000;
const MAX_PAGES: usize = 200;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

pub enum Endpoint {
    Program { words: Vec<String>, variables: BTreeMap<String, String>, folder: PathBuf },
    Address { url: String, headers: BTreeMap<String, String> },
}

/// What a server says unasked. Only the latest is kept, so a flood costs no memory.
#[derive(Default)]
pub struct Listener {
    log: Mutex<Vec<u8>>,
    progress: Mutex<Option<String>>,
    pub(super) tools_changed: Notify,
}

impl Listener {
    pub(super) fn log(&self, piece: &[u8]) {
        let mut log = self.log.lock();
        log.extend_from_slice(piece);
        let excess = log.len().saturating_sub(LOG_BYTES);
        log.drain(..excess);
    }

    /// The last lines of its stderr.
    pub fn last_words(&self) -> String {
        let log = String::from_utf8_lossy(&self.log.lock()).into_owned();
        let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
        lines[lines.len().saturating_sub(5)..].join("\n")
    }
}

struct Handler(Arc<Listener>);

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(Default::default(), Implementation::new("galley", env!("CARGO_PKG_VERSION")))
    }

    async fn on_progress(&self, step: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        let total = step.total.map(|total| format!("/{total}")).unwrap_or_default();
        let words: String = step.message.unwrap_or_default().chars().take(200).collect();
        *self.0.progress.lock() = Some(format!("{}{total} {words}\n", step.progress));
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.tools_changed.notify_one();
    }
}

pub struct Connection {
    service: RunningService<RoleClient, Handler>,
    process: Option<Process>,
    listener: Arc<Listener>,
}

fn either_era() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    }
}

impl Connection {
    pub fn open(
        endpoint: &Endpoint,
        listener: Arc<Listener>,
        patience: Duration,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        let opening = async {
            timeout(patience, Self::connect(endpoint, &listener))
                .await
                .map_err(|_| anyhow!("it did not answer within {} s", patience.as_secs()))?
        };
        let connection = runtime()?.block_on(cancel.run_until_cancelled(opening)).ok_or_else(Failure::cancelled)?;
        connection.map_err(|error| anyhow!("{}", format!("{error:#}\n{}", listener.last_words()).trim_end()))
    }

    async fn connect(endpoint: &Endpoint, listener: &Arc<Listener>) -> Result<Self> {
        let handler = || Handler(listener.clone());
        let (service, process) = match endpoint {
            Endpoint::Program { words, variables, folder } => {
                let (process, pipes) = Process::start(words, variables, folder, listener.clone())?;
                match handler().serve_with_lifecycle(pipes, either_era()).await {
                    Ok(service) => (service, Some(process)),
                    // Some older servers exit on any request that comes before the handshake.
                    Err(_) => {
                        drop(process);
                        let (process, pipes) = Process::start(words, variables, folder, listener.clone())?;
                        let service = handler().serve_with_lifecycle(pipes, ClientLifecycleMode::Initialize).await;
                        (
                            service.context("it ended, or does not speak MCP on stdout (child_invalid_json)")?,
                            Some(process),
                        )
                    }
                }
            }
            Endpoint::Address { url, headers } => {
                let url = Url::parse(url).context("its address is not a URL")?;
                let headers: HeaderMap = HeaderMap::try_from(&HashMap::<_, _>::from_iter(headers.clone()))
                    .context("one of its headers has characters that a header cannot")?;
                let client = http_client(&url, &BackendSettings::default())?;
                let named = headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
                let settings = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(named);
                let transport = || StreamableHttpClientTransport::with_client(client.clone(), settings.clone());
                let service = match handler().serve_with_lifecycle(transport(), either_era()).await {
                    // Some older servers answer a request that they do not know with an empty result.
                    Err(_) => handler().serve_with_lifecycle(transport(), ClientLifecycleMode::Initialize).await,
                    service => service,
                };
                match service {
                    Ok(service) => (service, None),
                    Err(refusal) => {
                        let cause =
                            anyhow::Error::from(refusal).root_cause().to_string().replace(url.as_str(), "its address");
                        let stream = old_sse::open(client, url, headers)
                            .await
                            .map_err(|_| anyhow!("{cause}; check its address and its headers"))?;
                        (handler().serve_with_lifecycle(stream, ClientLifecycleMode::Initialize).await?, None)
                    }
                }
            }
        };
        Ok(Self { service, process, listener: listener.clone() })
    }

    /// Since 2026, a server tells of changes only to a client that has asked.
    pub(super) fn listen_for_changes(&self) -> Result<()> {
        let peer = self.service.peer().clone();
        let listener = self.listener.clone();
        if peer.peer_info().is_some_and(|server| server.protocol_version >= ProtocolVersion::NO_INITIALIZE) {
            runtime()?.spawn(async move {
                let Ok(mut changes) = peer.listen(SubscriptionFilter::builder().tools_list_changed().build()).await
                else {
                    return;
                };
                while let Ok(Some(_)) = changes.next().await {
                    listener.tools_changed.notify_one();
                }
            });
        }
        Ok(())
    }

    /// Its name, its protocol version and what it can do.
    pub fn about(&self) -> Value {
        json!(self.service.peer_info().as_deref())
    }

    pub fn is_closed(&self) -> bool {
        self.service.is_closed() || self.service.is_transport_closed()
    }

    /// Each as MCP describes it.
    pub fn tools(&self, patience: Duration) -> Result<Vec<Value>> {
        let listing = async {
            timeout(patience, self.service.list_all_tools_with_max_pages(MAX_PAGES)).await.map_err(anyhow::Error::from)
        };
        let tools = runtime()?
            .block_on(listing)
            .context("it did not list its tools in time")?
            .context("it cannot list its tools")?;
        Ok(tools.items.iter().map(|tool| json!(tool)).collect())
    }

    /// Gives the result as MCP spells it. The server is told if the call is cancelled or takes too long.
    pub fn call(
        &self,
        name: &str,
        arguments: &Value,
        patience: Duration,
        cancel: &CancellationToken,
        progress: &dyn Fn(String),
    ) -> Result<Value> {
        let request = CallToolRequestParams::new(name.to_owned())
            .with_arguments(arguments.as_object().cloned().unwrap_or_default());
        runtime()?.block_on(async {
            let mut answer = std::pin::pin!(timeout(patience, self.service.call_tool(request)));
            let mut ticks = tokio::time::interval(PROGRESS_INTERVAL);
            loop {
                tokio::select! {
                    answer = &mut answer => return match answer {
                        Ok(Ok(result)) => Ok(json!(result)),
                        Ok(Err(error)) if self.is_closed() || matches!(error, ServiceError::TransportClosed) => {
                            // Its stderr is another pipe, which may be a moment behind.
                            tokio::time::sleep(PROGRESS_INTERVAL).await;
                            self.close();
                            bail!("The server ended during the call, which may or may not have taken effect. The next call starts it again.\n{}", self.listener.last_words())
                        }
                        Ok(Err(error)) => bail!("The server refused the call: {error}"),
                        Err(_) => bail!(Failure { code: ErrorCode::TimedOut, message: format!("The call was stopped at the time limit of {} s.", patience.as_secs()) }),
                    },
                    () = cancel.cancelled() => bail!(Failure::cancelled()),
                    _ = ticks.tick() => self.listener.progress.lock().take().into_iter().for_each(progress),
                }
            }
        })
    }

    pub fn close(&self) {
        self.service.cancellation_token().cancel();
        self.process.iter().for_each(Process::end);
    }
}
