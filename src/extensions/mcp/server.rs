//! One server of `[mcp_servers]`: started on a thread of its own, watched, and started again when it has ended.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use parking_lot::{Condvar, Mutex};
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::endpoint::Endpoint;
use super::listener::Listener;
use super::tool::McpTool;
use crate::cancel::POLL_INTERVAL;
use crate::config::{Config, McpServer};
use crate::error::{ErrorCode, Failure};
use crate::http::runtime;
use crate::journal::Recorder;
use crate::protocol::{Level, Transient};
use crate::tools::{AddedTools, AnyTool};
use crate::workspace::SecretFilter;

/// The least time between two listings, however often a server says that its tools have changed.
const MIN_LISTING_INTERVAL: Duration = Duration::from_millis(250);
const LIVENESS_INTERVAL: Duration = Duration::from_secs(1);
const MAX_TOOLS: usize = 2_000;

#[derive(Clone)]
pub(super) enum Status {
    Starting,
    /// With the names of its tools.
    Ready(Arc<Connection>, Vec<String>),
    Failed(Failure),
}

struct State {
    status: Status,
    /// Ends the thread that watches the server. A thread whose token is cancelled must not change `status`.
    watcher: CancellationToken,
}

/// Where a session's servers put their tools and report their status.
pub(super) struct Reporter {
    tools: AddedTools,
    recorder: Recorder,
    /// By server.
    is_ready: Mutex<BTreeMap<String, bool>>,
}

impl Reporter {
    pub fn new(tools: AddedTools, recorder: Recorder) -> Self {
        Self { tools, recorder, is_ready: Mutex::default() }
    }

    fn report(&self, server: &str, status: &Status) {
        let mut is_ready = self.is_ready.lock();
        is_ready.insert(server.to_owned(), matches!(status, Status::Ready(..)));
        let ready = is_ready.values().filter(|is_ready| **is_ready).count();
        self.recorder.emit(Transient::Servers { ready, all: is_ready.len() });
    }
}

pub(super) struct Server {
    name: String,
    settings: McpServer,
    secrets: SecretFilter,
    listener: Arc<Listener>,
    reporter: Arc<Reporter>,
    state: Mutex<State>,
    status_changed: Condvar,
}

impl Server {
    /// Returns at once.
    pub fn start(name: &str, settings: &McpServer, config: &Config, reporter: &Arc<Reporter>) -> Arc<Self> {
        let server = Arc::new(Self {
            name: name.to_owned(),
            settings: settings.clone(),
            secrets: SecretFilter::new(config.clone()),
            listener: Arc::default(),
            reporter: reporter.clone(),
            state: Mutex::new(State { status: Status::Starting, watcher: CancellationToken::new() }),
            status_changed: Condvar::new(),
        });
        server.restart();
        server
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn settings(&self) -> &McpServer {
        &self.settings
    }

    pub fn status(&self) -> Status {
        self.state.lock().status.clone()
    }

    pub fn stderr_tail(&self) -> String {
        self.listener.stderr_tail()
    }

    /// Removes the user's keys, which a server may have been given and may print.
    pub fn redact(&self, text: &str) -> String {
        self.secrets.user_redactor().redact(text).into_owned()
    }

    /// Returns at once.
    pub fn restart(self: &Arc<Self>) {
        let mut state = self.state.lock();
        self.disconnect(&mut state, Status::Starting);
        self.reporter.report(&self.name, &state.status);
        let cancel = CancellationToken::new();
        state.watcher = cancel.clone();
        drop(state);

        let server = self.clone();
        std::thread::spawn(move || {
            if let Err(error) = server.connect_and_watch(&cancel) {
                server.set_failed(&error, &cancel);
            }
        });
    }

    pub fn stop(&self) {
        let mut state = self.state.lock();
        self.disconnect(&mut state, Status::Failed(Failure::new(ErrorCode::Cancelled, "Galley is closing")));
        self.reporter.tools.set(&self.name, Vec::new());
    }

    fn disconnect(&self, state: &mut State, next: Status) {
        state.watcher.cancel();
        if let Status::Ready(connection, _) = std::mem::replace(&mut state.status, next) {
            connection.close();
        }
        self.status_changed.notify_all();
    }

    /// Returns once the server is ready or has failed, at the deadline, or on a cancel.
    pub fn wait_until_started(&self, deadline: Option<Instant>, cancel: &CancellationToken) {
        let mut state = self.state.lock();
        while matches!(state.status, Status::Starting)
            && deadline.is_none_or(|deadline| Instant::now() < deadline)
            && !cancel.is_cancelled()
        {
            self.status_changed.wait_for(&mut state, POLL_INTERVAL);
        }
    }

    /// A server that has ended is started again.
    pub fn connection(self: &Arc<Self>, cancel: &CancellationToken) -> Result<Arc<Connection>> {
        let has_ended = match self.status() {
            Status::Starting => false,
            Status::Ready(connection, _) => connection.is_closed(),
            Status::Failed(_) => true,
        };
        if has_ended {
            self.restart();
        }
        self.wait_until_started(None, cancel);
        match self.status() {
            Status::Starting => bail!(Failure::not_run()),
            Status::Ready(connection, _) => Ok(connection),
            Status::Failed(Failure { code, message }) => {
                bail!(Failure::new(code, format!("The server {} is not available: {message}", self.name)))
            }
        }
    }

    /// Keeps the registry's tools those of the server, until the server ends or `cancel` is cancelled.
    fn connect_and_watch(self: &Arc<Self>, cancel: &CancellationToken) -> Result<()> {
        let time_limit = self.settings.startup_timeout_secs.into();
        let endpoint = Endpoint::from_settings(&self.settings, self.secrets.config())?;
        let connection = Arc::new(Connection::open(&endpoint, self.listener.clone(), time_limit, cancel)?);
        tracing::info!(server = self.name, "connected to an MCP server");
        connection.subscribe_to_tool_changes()?;
        while !cancel.is_cancelled() {
            let listed = connection.tools(time_limit, cancel)?;
            let tools = listed.iter().take(MAX_TOOLS).map(|tool| McpTool::new(self, tool)).collect();
            self.set_ready(&connection, tools, cancel);
            runtime()?.block_on(cancel.run_until_cancelled(self.wait_for_change(&connection)));
            if connection.is_closed() {
                bail!(self.listener.with_stderr("it has ended, and the next call starts it again"));
            }
        }
        Ok(())
    }

    /// Returns when the server's tools have changed, or it has ended.
    async fn wait_for_change(&self, connection: &Connection) {
        tokio::time::sleep(MIN_LISTING_INTERVAL).await;
        loop {
            let changed = tokio::time::timeout(LIVENESS_INTERVAL, self.listener.tools_changed()).await;
            if changed.is_ok() || connection.is_closed() {
                return;
            }
        }
    }

    fn set_ready(&self, connection: &Arc<Connection>, tools: Vec<McpTool>, cancel: &CancellationToken) {
        let names = tools.iter().map(|tool| tool.name().to_owned()).collect();
        let mut state = self.state.lock();
        if cancel.is_cancelled() {
            return;
        }
        for name in self.reporter.tools.set(&self.name, tools.into_iter().map(AnyTool::new).collect()) {
            tracing::warn!(server = self.name, "the tool {name} is left out, since another has that name");
        }
        self.set_status(&mut state, Status::Ready(connection.clone(), names));
    }

    fn set_failed(&self, error: &anyhow::Error, cancel: &CancellationToken) {
        let failure = Failure::new(ErrorCode::of(error), self.redact(&format!("{error:#}")));
        let mut state = self.state.lock();
        if cancel.is_cancelled() {
            return;
        }
        let warning = format!("The MCP server {} is not available: {failure}", self.name);
        self.reporter.recorder.notice(Level::Warning, warning);
        self.set_status(&mut state, Status::Failed(failure));
    }

    fn set_status(&self, state: &mut State, status: Status) {
        self.reporter.report(&self.name, &status);
        state.status = status;
        self.status_changed.notify_all();
    }
}
