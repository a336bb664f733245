//! `galley mcp serve`: Galley's confined shell and checked patches, for any other agent.

mod catalog;
pub mod grants;
mod limits;
mod permissions;
mod server;
mod session;

use std::sync::Arc;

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

pub use catalog::can_be_granted;
pub use limits::Limits;
pub use server::{Options, Server};

use crate::http::runtime;
use crate::session::workflows::tool_call::error_code;

/// Each call has a stage of its own. Further calls wait.
const CALLS_AT_ONCE: u32 = 8;

struct Handler {
    server: Arc<Server>,
    slots: Arc<Semaphore>,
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
        Ok(ListToolsResult::with_all_items(
            self.server.list_tools().into_iter().flat_map(serde_json::from_value).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let server = self.server.clone();
        let cancel = self.closing.child_token();
        let arguments = Value::from(request.arguments.unwrap_or_default());
        let admitted = server.admit(&request.name, &arguments);
        // Neither a refusal nor a question about the server waits behind a long call.
        let mut slot = None;
        if admitted.as_ref().is_ok_and(|tool| tool.runs_code()) {
            slot = self.slots.clone().acquire_owned().await.ok();
        }
        let stop = cancel.clone().drop_guard();
        let limit = server.call_timeout();
        let mut work = tokio::task::spawn_blocking(move || {
            let _slot = slot;
            server.call(&request.name, &arguments, admitted, &cancel)
        });
        let answer = tokio::select! {
            answer = &mut work => answer,
            _ = tokio::time::timeout(limit, context.ct.cancelled()) => {
                drop(stop);
                work.await
            }
        };
        let answer = answer.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        let result = match error_code(&answer) {
            None => CallToolResult::structured(answer),
            Some(_) => CallToolResult::structured_error(answer),
        };
        Ok(result.into())
    }
}

/// Serves stdin and stdout until the client leaves or `closing` is cancelled. No command is left running.
pub fn serve(server: Server, closing: &CancellationToken) -> Result<()> {
    let slots = Arc::new(Semaphore::new(CALLS_AT_ONCE as usize));
    let handler = Handler { server: Arc::new(server), slots: slots.clone(), closing: closing.child_token() };
    let calls = handler.closing.clone();
    runtime()?.block_on(async {
        let serving = async {
            let service = match handler.serve(rmcp::transport::stdio()).await {
                Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
                service => service.context("the client does not speak MCP")?,
            };
            service.waiting().await?;
            Ok(())
        };
        let outcome = closing.run_until_cancelled(serving).await;
        calls.cancel();
        // Every slot is free once every call has ended.
        let _all_slots = slots.acquire_many(CALLS_AT_ONCE).await?;
        outcome.unwrap_or(Ok(()))
    })
}
