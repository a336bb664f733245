//! Galley: a terminal workbench in which a coding agent works on a private draft of a repository, and
//! only the lines that a person accepts reach their files.
//!
//! The product's interface is the `galley` command. `docs/architecture.md` describes the modules.

mod agent;
mod apply;
mod cancel;
mod checks;
mod cli;
mod config;
mod draft;
mod error;
mod extensions;
mod history;
mod http;
mod index;
mod journal;
mod log;
mod mcp_server;
mod model;
mod patch;
mod policy;
mod process;
mod protocol;
mod repo;
mod reports;
mod session;
mod stage;
#[cfg(test)]
mod testing;
mod text;
mod tools;
mod tui;
mod workspace;

pub use cli::main;
