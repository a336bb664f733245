//! What may happen without a question, and what must not be shown. Only `hidden` reads the disk.

mod hidden;
mod host;
mod protected;
mod rulings;
mod secrets;
mod shell;
mod stated_secrets;
#[cfg(test)]
mod tests;

pub use hidden::Hidden;
pub use host::Host;
pub use protected::is_protected;
pub use rulings::{Act, Policy, Push, Ruling, ToolRisk, Verdict};
pub use secrets::*;
pub use shell::git_history::{asks_git_to_sign, mentions_git, paths_read_from_git};
pub use shell::prose::without_prose;
pub use stated_secrets::{stated_secrets, states_a_secret};
