//! The real binary, used as a person or a script uses it. One test program, since each costs a link.

// Clippy allows these inside `#[test]` functions only, and the helpers here are test code too.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/machine.rs"]
mod machine;
#[path = "../support/server.rs"]
mod server;
#[path = "../support/small_window.rs"]
mod small_window;
#[path = "../support/terminal.rs"]
mod terminal;

mod benchmarks;
mod commits;
mod context;
mod crashes;
mod eval;
mod extensions;
mod headless;
mod intended_bytes;
mod journals;
mod landing;
mod layers;
mod main_job;
mod manual;
mod mcp_client;
mod mcp_server;
mod patches;
mod pipeline;
mod plugins;
mod providers;
mod recipes;
mod records;
mod restrictions;
mod storage;
mod stored_formats;
mod sub_agents;
mod suites;
mod terminal_manners;
mod web;
