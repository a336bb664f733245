//! The servers in `[mcp_servers]`: started in the background, watched, and started again when they have ended.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::tool::McpTool;
use super::{Connection, Endpoint, Listener};
use crate::config::{Config, McpServer};
use crate::journal::Recorder;
use crate::model::runtime;
use crate::policy::is_credential_variable;
use crate::protocol::{Level, Transient};
use crate::tools::{Added, Guard, Tool, count};

/// Also the least time between two listings, however often a server says that its tools have changed.
const WATCH_INTERVAL: Duration = Duration::from_millis(250);
const MAX_TOOLS: usize = 2_000;

#[derive(Clone)]
enum Status {
    Starting,
    Ready(Arc<Connection>, Vec<String>),
    Failed(String),
}

pub(super) struct Server {
    pub name: String,
    pub settings: McpServer,
    status: Mutex<Status>,
    listener: Arc<Listener>,
    /// Ends the thread that watches it.
    watching: Mutex<CancellationToken>,
    guard: Guard,
    hub: Arc<Hub>,
}

/// Where the servers' tools and news go.
struct Hub {
    servers: Mutex<Vec<Arc<Server>>>,
    tools: Added,
    recorder: Recorder,
}

/// Dropping it ends them all.
pub struct Servers(Arc<Hub>);

impl Servers {
    pub fn new(tools: Added, recorder: Recorder) -> Self {
        Self(Arc::new(Hub { servers: Mutex::default(), tools, recorder }))
    }

    /// Starts those that are not known yet, and returns at once.
    pub fn start(&self, config: &Config) {
        for (name, settings) in config.settings.mcp_servers.iter().filter(|(_, settings)| settings.enabled) {
            if self.find(name).is_err() {
                let name = name.clone();
                let settings = settings.clone();
                let hub = self.0.clone();
                let status = Mutex::new(Status::Starting);
                let guard = Guard::new(config.clone());
                let server = Arc::new(Server {
                    name,
                    settings,
                    status,
                    listener: Arc::default(),
                    watching: Mutex::default(),
                    guard,
                    hub,
                });
                self.0.servers.lock().push(server.clone());
                server.restart();
            }
        }
    }

    fn find(&self, name: &str) -> Result<Arc<Server>> {
        let found = self.0.servers.lock().iter().find(|server| server.name.eq_ignore_ascii_case(name)).cloned();
        found.with_context(|| format!("No server is called {name}; /mcp lists them."))
    }

    pub fn restart(&self, name: &str) -> Result<()> {
        self.find(name).map(|server| server.restart())
    }

    /// Returns when none is still starting, or else after `patience`.
    pub fn wait(&self, patience: Duration, cancel: &CancellationToken) {
        let servers = self.0.servers.lock().clone();
        wait_while(|| servers.iter().any(|server| server.is_starting()), patience, cancel);
    }

    pub fn describe(&self) -> String {
        let describe = |server: &Arc<Server>| {
            let status = match server.status.lock().clone() {
                Status::Starting => "starting".to_owned(),
                Status::Ready(_, tools) => {
                    format!("ready, with {}\n{}", count(tools.len(), "tool", "tools"), tools.join(", "))
                }
                Status::Failed(why) => format!("failed: {why}"),
            };
            let log = Some(server.listener.last_words())
                .filter(|log| !log.is_empty() && !status.contains(log))
                .map(|log| format!("\nIts last output:\n{log}"));
            server
                .guard
                .redactor
                .redact(&format!("{}: {status}{}", server.name, log.unwrap_or_default()))
                .replace('\n', "\n  ")
                + "\n\n"
        };
        match self.0.servers.lock().iter().map(describe).collect::<String>() {
            all if all.is_empty() => {
                "No server is set. Add [mcp_servers.NAME] to your settings; a project's own need /trust.".to_owned()
            }
            all => all + "/mcp restart NAME starts one again.",
        }
    }

    pub fn stop(&self) {
        for server in std::mem::take(&mut *self.0.servers.lock()) {
            server.stop(Status::Failed("Galley is closing".to_owned()));
            self.0.tools.set(&server.name, Vec::new());
        }
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.stop();
    }
}

fn wait_while(holds: impl Fn() -> bool, patience: Duration, cancel: &CancellationToken) {
    let began = Instant::now();
    while holds() && began.elapsed() < patience && !cancel.is_cancelled() {
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl Server {
    fn is_starting(&self) -> bool {
        matches!(*self.status.lock(), Status::Starting)
    }

    fn stop(&self, next: Status) -> CancellationToken {
        let mut watching = self.watching.lock();
        let fresh = CancellationToken::new();
        std::mem::replace(&mut *watching, fresh.clone()).cancel();
        if let Status::Ready(connection, _) = std::mem::replace(&mut *self.status.lock(), next) {
            connection.close();
        }
        fresh
    }

    fn restart(self: &Arc<Self>) {
        let cancel = self.stop(Status::Starting);
        let server = self.clone();
        self.announce();
        std::thread::spawn(move || {
            if let Err(error) = server.serve(&cancel)
                && !cancel.is_cancelled()
            {
                let why = server.guard.redactor.redact(&format!("{error:#}")).into_owned();
                server
                    .hub
                    .recorder
                    .notice(Level::Warning, format!("The MCP server {} is not available: {why}", server.name));
                server.set(Status::Failed(why), &cancel);
            }
        });
    }

    fn set(&self, status: Status, cancel: &CancellationToken) {
        // Held, so that a stop cannot come between the check and the change.
        let watching = self.watching.lock();
        if !cancel.is_cancelled() {
            *self.status.lock() = status;
        }
        drop(watching);
        self.announce();
    }

    fn announce(&self) {
        let servers = self.hub.servers.lock();
        let ready = servers.iter().filter(|server| matches!(*server.status.lock(), Status::Ready(..))).count();
        self.hub.recorder.emit(Transient::Servers { ready, all: servers.len() });
    }

    /// Connects, and keeps the registry's tools those of the server until it ends.
    fn serve(self: &Arc<Self>, cancel: &CancellationToken) -> Result<()> {
        let patience = self.settings.startup_timeout_secs.into();
        let connection = Arc::new(Connection::open(&self.endpoint()?, self.listener.clone(), patience, cancel)?);
        connection.listen_for_changes()?;
        while !cancel.is_cancelled() {
            let listed = connection.tools(patience)?;
            let tools: Vec<McpTool> =
                listed.iter().take(MAX_TOOLS).map(|tool| McpTool::new(self, tool, &self.guard)).collect();
            let names = tools.iter().map(|tool| tool.name.clone()).collect();
            self.hub.tools.set(&self.name, tools.into_iter().map(|tool| Arc::new(tool) as Arc<dyn Tool>).collect());
            self.set(Status::Ready(connection.clone(), names), cancel);
            let changed = async {
                tokio::time::sleep(WATCH_INTERVAL).await;
                while tokio::time::timeout(4 * WATCH_INTERVAL, self.listener.tools_changed.notified()).await.is_err()
                    && !connection.is_closed()
                {}
            };
            runtime()?.block_on(cancel.run_until_cancelled(changed));
            if connection.is_closed() {
                bail!(
                    "{}",
                    format!("it has ended, and the next call starts it again\n{}", self.listener.last_words())
                        .trim_end()
                );
            }
        }
        Ok(())
    }

    /// A server that has ended is started again.
    pub fn connection(self: &Arc<Self>, cancel: &CancellationToken) -> Result<Arc<Connection>> {
        let has_ended = match &*self.status.lock() {
            Status::Ready(connection, _) => connection.is_closed(),
            status => matches!(status, Status::Failed(_)),
        };
        if has_ended {
            self.restart();
        }
        wait_while(|| self.is_starting(), Duration::MAX, cancel);
        match self.status.lock().clone() {
            Status::Ready(connection, _) => Ok(connection),
            Status::Failed(why) => bail!("The server {} is not available: {why}", self.name),
            Status::Starting => bail!("Not run: the user cancelled."),
        }
    }

    fn endpoint(&self) -> Result<Endpoint> {
        let settings = &self.settings;
        let inputs = &self.guard.config.inputs;
        let filled = |text: &String| fill_in(text, &inputs.variables);
        let all_filled = |named: &BTreeMap<String, String>| {
            named.iter().map(|(name, value)| Ok((name.clone(), filled(value)?))).collect::<Result<BTreeMap<_, _>>>()
        };
        match (&settings.command, &settings.url) {
            (Some(command), None) => {
                // A server gets only the secrets that its settings name.
                let mut variables = inputs.variables.clone();
                variables.retain(|name, value| !is_credential_variable(name.as_ref(), value.as_ref()));
                variables.extend(all_filled(&settings.env)?);
                let words = [command].into_iter().chain(&settings.args).map(filled).collect::<Result<_>>()?;
                Ok(Endpoint::Program {
                    words,
                    variables,
                    folder: inputs.project_root.join(settings.cwd.clone().unwrap_or_default()),
                })
            }
            (None, Some(url)) => Ok(Endpoint::Address { url: filled(url)?, headers: all_filled(&settings.headers)? }),
            _ => bail!("give it either a `command` or a `url`"),
        }
    }
}

/// Puts each variable's value in place of `${NAME}`.
fn fill_in(text: &str, variables: &BTreeMap<String, String>) -> Result<String> {
    let mut filled = String::new();
    let mut rest = text;
    while let Some((before, (name, after))) =
        rest.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        let (name, default) = name.split_once(":-").map_or((name, None), |(name, default)| (name, Some(default)));
        let value = variables.get(name).map(String::as_str).or(default);
        filled.extend([
            before,
            value.with_context(|| format!("its settings name the variable {name}, which is not set"))?,
        ]);
        rest = after;
    }
    Ok(filled + rest)
}
