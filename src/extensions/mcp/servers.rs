//! A session's MCP servers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::server::{Reporter, Server, Status};
use crate::config::Config;
use crate::journal::Recorder;
use crate::text::count;
use crate::tools::Added;

/// Dropping it ends them all.
pub struct Servers {
    servers: Mutex<Vec<Arc<Server>>>,
    reporter: Arc<Reporter>,
}

impl Servers {
    pub fn new(tools: Added, recorder: Recorder) -> Self {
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

    pub fn describe(&self) -> String {
        let describe = |server: &Arc<Server>| {
            let status = match server.status() {
                Status::Starting => "starting".to_owned(),
                Status::Ready(_, tools) => {
                    format!("ready, with {}\n{}", count(tools.len(), "tool", "tools"), tools.join(", "))
                }
                Status::Failed(failure) => format!("failed: {failure}"),
            };
            let log = Some(server.stderr_tail())
                .filter(|log| !log.is_empty() && !status.contains(log))
                .map(|log| format!("\nIts last output:\n{log}"));
            server.redact(&format!("{}: {status}{}", server.name(), log.unwrap_or_default())).replace('\n', "\n  ")
                + "\n\n"
        };
        match self.servers.lock().iter().map(describe).collect::<String>() {
            all if all.is_empty() => {
                "No server is set. Add [mcp_servers.NAME] to your settings; a project's own need /trust.".to_owned()
            }
            all => all + "/mcp restart NAME starts one again.",
        }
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
