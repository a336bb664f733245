//! What gives the registry more tools. Policy, redaction and the journal apply to them there.

pub mod mcp;
