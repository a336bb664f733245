//! What the model can do: the tools, behind one registry that every call passes through.
//!
//! To add a built-in tool, write a file in `builtin/` that implements `Tool`, and list it in `builtin/mod.rs`.

mod added;
mod arguments;
mod builtin;
mod needs;
mod profile;
mod registry;
#[cfg(test)]
mod tests;
mod tool;

pub use added::AddedTools;
pub use arguments::{CallForm, parameters};
pub use builtin::{read_file, read_symbol};
pub use needs::FromWorkspace;
pub use registry::{HookEvent, Registry};
pub use tool::{AnyTool, Call, Tool, join_arguments};
