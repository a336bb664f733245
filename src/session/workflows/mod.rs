//! What a session can do. Each workflow is a function that names what it needs, and blocks until it is done.

pub mod apply;
pub mod checks;
pub mod goal;
pub mod shell;
pub mod tool_call;
