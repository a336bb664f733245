//! Classifies a shell line by parsing it. This catches accidents; the sandbox is what stops malice.

mod danger;
mod examiner;
mod findings;
mod git;
pub mod git_history;
pub mod prose;
mod reading;
mod syntax;
#[cfg(test)]
mod tests;
mod words;

pub use examiner::examine;
pub use findings::{Effect, Findings, Risk};
