//! The MCP client: other programs' tools, over stdio, Streamable HTTP or the older HTTP+SSE.

mod child;
mod connection;
mod old_sse;
mod servers;
mod tool;

pub use connection::{Connection, Endpoint, Listener};
pub use servers::Servers;
