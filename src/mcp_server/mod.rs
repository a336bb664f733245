//! `galley mcp serve`: Galley's confined shell and checked patches, for any other agent.

mod calls;
pub mod grants;
mod limits;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use calls::{Server, can_be_granted};
pub use limits::Limits;

use crate::http::runtime;

/// Each has a stage of its own. Further calls wait their turn.
const CALLS_AT_ONCE: u32 = 8;

struct Handler {
    server: Arc<Server>,
    turns: Arc<Semaphore>,
    closing: CancellationToken,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("galley", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.server.tools().into_iter().flat_map(serde_json::from_value).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let server = self.server.clone();
        let cancel = self.closing.child_token();
        let arguments = Value::from(request.arguments.unwrap_or_default());
        let refusal = server.admit(&request.name, &arguments).err();
        // Neither a refusal nor a question about the server waits behind a long call.
        let turn = match refusal.is_none() && server.does_work(&request.name) {
            true => self.turns.clone().acquire_owned().await.ok(),
            false => None,
        };
        let stop = cancel.clone().drop_guard();
        let limit = Duration::from_secs(server.limits.timeout_secs);
        let mut work =
            tokio::task::spawn_blocking(move || (server.call(&request.name, &arguments, refusal, &cancel), turn).0);
        let answer = tokio::select! {
            answer = &mut work => answer,
            _ = tokio::time::timeout(limit, context.ct.cancelled()) => {
                drop(stop);
                work.await
            }
        };
        let answer = answer.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(if answer["ok"] == true {
            CallToolResult::structured(answer)
        } else {
            CallToolResult::structured_error(answer)
        }
        .into())
    }
}

/// Serves stdin and stdout until the client leaves or `closing` is cancelled. No command is left running.
pub fn serve(server: Server, closing: &CancellationToken) -> Result<()> {
    let turns = Arc::new(Semaphore::new(CALLS_AT_ONCE as usize));
    let handler = Handler { server: Arc::new(server), turns: turns.clone(), closing: closing.child_token() };
    let calls = handler.closing.clone();
    runtime()?.block_on(async {
        let serving = async {
            match handler.serve(rmcp::transport::stdio()).await {
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                service => service
                    .context("the client does not speak MCP")?
                    .waiting()
                    .await
                    .map(drop)
                    .map_err(anyhow::Error::from),
            }
        };
        let outcome = closing.run_until_cancelled(serving).await;
        calls.cancel();
        let _ = turns.acquire_many(CALLS_AT_ONCE).await;
        outcome.unwrap_or(Ok(()))
    })
}
