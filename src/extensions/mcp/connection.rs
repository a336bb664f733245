//! One connection to an MCP server of any protocol version, for callers that block.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::header::HeaderMap;
use rmcp::model::{
    CallToolRequestParams, ClientConfig, Implementation, ProgressNotificationParam, ProtocolVersion, SubscriptionFilter,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::endpoint::Endpoint;
use super::legacy_sse;
use super::listener::Listener;
use crate::config::BackendSettings;
use crate::error::{ErrorCode, Failure};
use crate::extensions::blocking::block_on;
use crate::http::runtime;
use crate::process::{HostCommand, ProcessGuard};

const MAX_PAGES_OF_TOOLS: usize = 200;
const MAX_PROGRESS_CHARS: usize = 200;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
/// stderr is a pipe of its own, so a server's last lines may arrive after its end is noticed.
const MAX_STDERR_WAIT: Duration = Duration::from_secs(2);

/// Passes a server's notifications to its `Listener`.
#[derive(Clone)]
struct Handler(Arc<Listener>);

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(Default::default(), Implementation::new("galley", env!("CARGO_PKG_VERSION")))
    }

    async fn on_progress(&self, step: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        let total = step.total.map(|total| format!("/{total}")).unwrap_or_default();
        let message: String = step.message.unwrap_or_default().chars().take(MAX_PROGRESS_CHARS).collect();
        self.0.set_progress(format!("{}{total} {message}\n", step.progress));
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_tools_changed();
    }
}

type Service = RunningService<RoleClient, Handler>;

struct ServerProcess {
    guard: ProcessGuard,
    /// Cancelled once all of its stderr has been read.
    stderr_ended: CancellationToken,
}

pub struct Connection {
    service: Service,
    process: Option<ServerProcess>,
    listener: Arc<Listener>,
}

impl Connection {
    pub fn open(
        endpoint: &Endpoint,
        listener: Arc<Listener>,
        time_limit: Duration,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        let connecting = async {
            match endpoint {
                Endpoint::Program { words, variables, folder } => {
                    let (service, process) = connect_to_program(words, variables, folder, &listener).await?;
                    Ok((service, Some(process)))
                }
                Endpoint::Address { url, headers } => Ok((connect_over_http(url, headers, &listener).await?, None)),
            }
        };
        let if_late = format!("it did not answer within {} s", time_limit.as_secs());
        match block_on(connecting, time_limit, &if_late, cancel) {
            Ok((service, process)) => Ok(Self { service, process, listener }),
            Err(error) => bail!(Failure::new(ErrorCode::of(&error), listener.with_stderr(&format!("{error:#}")))),
        }
    }

    /// From the protocol version of 2026 on, a server reports changes to its tools only to a client that subscribes.
    pub(super) fn subscribe_to_tool_changes(&self) -> Result<()> {
        let peer = self.service.peer().clone();
        if peer.peer_info().is_none_or(|server| server.protocol_version < ProtocolVersion::NO_INITIALIZE) {
            return Ok(());
        }
        let listener = self.listener.clone();
        runtime()?.spawn(async move {
            // A server whose tools never change may refuse.
            if let Ok(mut changes) = peer.listen(SubscriptionFilter::builder().tools_list_changed().build()).await {
                while let Ok(Some(_)) = changes.next().await {
                    listener.notify_tools_changed();
                }
            }
        });
        Ok(())
    }

    /// The server's name, protocol version and capabilities.
    pub fn server_info(&self) -> Value {
        json!(self.service.peer_info().as_deref())
    }

    pub fn is_closed(&self) -> bool {
        self.service.is_closed() || self.service.is_transport_closed()
    }

    /// The server's tools, in MCP's own JSON.
    pub fn tools(&self, time_limit: Duration, cancel: &CancellationToken) -> Result<Vec<Value>> {
        let listing = async {
            self.service.list_all_tools_with_max_pages(MAX_PAGES_OF_TOOLS).await.context("it cannot list its tools")
        };
        let tools = block_on(listing, time_limit, "it did not list its tools in time", cancel)?;
        Ok(tools.items.iter().map(|tool| json!(tool)).collect())
    }

    /// Returns the result in MCP's own JSON. The server is told if the call is cancelled or takes too long.
    pub fn call(
        &self,
        name: &str,
        arguments: &Value,
        time_limit: Duration,
        cancel: &CancellationToken,
        on_progress: &dyn Fn(String),
    ) -> Result<Value> {
        let arguments = arguments.as_object().cloned().unwrap_or_default();
        let request = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments);
        let calling = async {
            let mut answer = std::pin::pin!(self.service.call_tool(request));
            let mut ticks = tokio::time::interval(PROGRESS_INTERVAL);
            loop {
                tokio::select! {
                    answer = &mut answer => return Ok(answer),
                    _ = ticks.tick() => {}
                }
                if let Some(line) = self.listener.take_progress() {
                    on_progress(line);
                }
            }
        };
        let if_late = format!("The call was stopped at the time limit of {} s.", time_limit.as_secs());
        match block_on(calling, time_limit, &if_late, cancel)? {
            Ok(result) => Ok(json!(result)),
            Err(error) if self.is_closed() || matches!(error, ServiceError::TransportClosed) => {
                if let Some(process) = &self.process {
                    crate::cancel::sleep(MAX_STDERR_WAIT, &process.stderr_ended);
                }
                self.close();
                bail!(
                    "The server ended during the call, which may or may not have taken effect. The next call starts it again.\n{}",
                    self.listener.stderr_tail()
                )
            }
            Err(error) => bail!("The server refused the call: {error}"),
        }
    }

    pub fn close(&self) {
        self.service.cancellation_token().cancel();
        if let Some(process) = &self.process {
            process.guard.kill();
        }
    }
}

/// Tries the latest protocol version, which has no handshake, and falls back to the latest that has one.
fn any_version() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    }
}

async fn connect_to_program(
    words: &[String],
    variables: &BTreeMap<String, String>,
    folder: &Path,
    listener: &Arc<Listener>,
) -> Result<(Service, ServerProcess)> {
    let handler = Handler(listener.clone());
    let (process, pipes) = start_program(words, variables, folder, listener.clone())?;
    if let Ok(service) = handler.clone().serve_with_lifecycle(pipes, any_version()).await {
        return Ok((service, process));
    }
    // Some older servers exit on any request that comes before the handshake.
    drop(process);
    let (process, pipes) = start_program(words, variables, folder, listener.clone())?;
    let failure =
        Failure::new(ErrorCode::ChildInvalidJson, "it ended, or does not speak MCP on stdout (child_invalid_json)");
    let service = handler.serve_with_lifecycle(pipes, ClientLifecycleMode::Initialize).await.context(failure)?;
    Ok((service, process))
}

/// Starts the server, and passes its stderr to `listener`. Must be called within the tokio runtime.
fn start_program(
    words: &[String],
    variables: &BTreeMap<String, String>,
    folder: &Path,
    listener: Arc<Listener>,
) -> Result<(ServerProcess, (ChildStdout, ChildStdin))> {
    let (program, arguments) = words.split_first().context("its command is empty")?;
    let (guard, pipes) = HostCommand::new(program).args(arguments).only_env(variables).current_dir(folder).spawn()?;
    let mut stderr = ChildStderr::from_std(pipes.stderr)?;
    let stderr_ended = CancellationToken::new();
    let process = ServerProcess { guard, stderr_ended: stderr_ended.clone() };
    tokio::spawn(async move {
        let mut buffer = vec![0; 8 << 10];
        while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
            listener.push_stderr(&buffer[..length]);
        }
        stderr_ended.cancel();
    });
    Ok((process, (ChildStdout::from_std(pipes.stdout)?, ChildStdin::from_std(pipes.stdin)?)))
}

/// Tries Streamable HTTP, and then HTTP+SSE.
async fn connect_over_http(url: &str, headers: &BTreeMap<String, String>, listener: &Arc<Listener>) -> Result<Service> {
    let handler = Handler(listener.clone());
    let url = Url::parse(url).context("its address is not a URL")?;
    let headers: HashMap<String, String> = headers.clone().into_iter().collect();
    let headers: HeaderMap =
        HeaderMap::try_from(&headers).context("one of its headers has characters that a header cannot")?;
    let client = crate::http::client(&url, BackendSettings::default().connect_timeout_secs.into())?;
    let custom_headers = headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
    let settings = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(custom_headers);
    let transport = || StreamableHttpClientTransport::with_client(client.clone(), settings.clone());

    if let Ok(service) = handler.clone().serve_with_lifecycle(transport(), any_version()).await {
        return Ok(service);
    }
    // Some older servers answer a request that they do not know with an empty result.
    let refusal = match handler.clone().serve_with_lifecycle(transport(), ClientLifecycleMode::Initialize).await {
        Ok(service) => return Ok(service),
        Err(refusal) => anyhow!(refusal),
    };
    // The address may hold a key.
    let cause = refusal.root_cause().to_string().replace(url.as_str(), "its address");
    let Ok(stream) = legacy_sse::open(client, url, headers).await else {
        bail!("{cause}; check its address and its headers");
    };
    Ok(handler.serve_with_lifecycle(stream, ClientLifecycleMode::Initialize).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_does_not_start_fails_with_a_code() {
        let code = |words: &[&str], time_limit: Duration, cancel: &CancellationToken| {
            let endpoint = Endpoint::Program {
                words: words.iter().map(|word| (*word).to_owned()).collect(),
                variables: std::env::vars().filter(|(name, _)| name == "PATH").collect(),
                folder: std::env::temp_dir(),
            };
            Connection::open(&endpoint, Arc::default(), time_limit, cancel).err().map(|error| ErrorCode::of(&error))
        };
        let ample = Duration::from_secs(60);
        let cancel = CancellationToken::new();
        assert_eq!(code(&["no-such-server"], ample, &cancel), Some(ErrorCode::ProgramNotFound));
        assert_eq!(code(&["echo", "hello"], ample, &cancel), Some(ErrorCode::ChildInvalidJson));
        assert_eq!(code(&["sleep", "60"], Duration::from_millis(50), &cancel), Some(ErrorCode::TimedOut));
        cancel.cancel();
        assert_eq!(code(&["sleep", "60"], ample, &cancel), Some(ErrorCode::Cancelled));
    }
}
