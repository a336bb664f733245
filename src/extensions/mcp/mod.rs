//! The MCP client: other programs' tools, over stdio, Streamable HTTP or the older HTTP+SSE.

mod connection;
mod endpoint;
mod legacy_sse;
mod listener;
mod server;
mod servers;
mod tool;

pub use connection::Connection;
pub use endpoint::Endpoint;
pub use servers::Servers;
