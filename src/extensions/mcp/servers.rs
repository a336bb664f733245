//! A session's MCP servers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::server::{Reporter, Server, Status};
use crate::config::Config;
use crate::journal::Recorder;
use crate::protocol::{ServerState, ServerSummary};
use crate::tools::AddedTools;

/// Dropping it ends them all.
pub struct Servers {
    servers: Mutex<Vec<Arc<Server>>>,
    reporter: Arc<Reporter>,
}

impl Servers {
    pub fn new(tools: AddedTools, recorder: Recorder) -> Self {
        Self { servers: Mutex::default(), reporter: Arc::new(Reporter::new(tools, recorder)) }
    }

    /// Starts the enabled servers of `[mcp_servers]` that have not been started yet, and returns at once.
    pub fn start(&self, config: &Config) {
        let mut servers = self.servers.lock();
        for (name, settings) in &config.settings.mcp_servers {
            if settings.enabled && find(&servers, name).is_none() {
                servers.push(Server::start(name, settings, config, &self.reporter));
            }
        }
    }

    pub fn restart(&self, name: &str) -> Result<()> {
        let servers = self.servers.lock();
        find(&servers, name).with_context(|| format!("No server is called {name}; /mcp lists them."))?.restart();
        Ok(())
    }

    /// Returns when no server is still starting, after `time_limit`, or on a cancel.
    pub fn wait(&self, time_limit: Duration, cancel: &CancellationToken) {
        let deadline = Instant::now().checked_add(time_limit);
        let servers = self.servers.lock().clone();
        for server in servers {
            server.wait_until_started(deadline, cancel);
        }
    }

    pub fn summaries(&self) -> Vec<ServerSummary> {
        let summary = |server: &Arc<Server>| ServerSummary {
            name: server.name().to_owned(),
            state: match server.status() {
                Status::Starting => ServerState::Starting,
                Status::Ready(_, tools) => {
                    ServerState::Ready { tools: tools.iter().map(|tool| server.redact(tool)).collect() }
                }
                Status::Failed(failure) => ServerState::Failed { reason: server.redact(&failure.to_string()) },
            },
            last_output: server.redact(&server.stderr_tail()),
        };
        self.servers.lock().iter().map(summary).collect()
    }

    pub fn stop(&self) {
        for server in self.servers.lock().drain(..) {
            server.stop();
        }
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.stop();
    }
}

fn find<'a>(servers: &'a [Arc<Server>], name: &str) -> Option<&'a Arc<Server>> {
    servers.iter().find(|server| server.name().eq_ignore_ascii_case(name))
}
