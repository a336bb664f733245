//! Commits the accepted lines alone, and leaves the user's staged and unstaged work as it was.
//!
//! The accepted change is merged twice, in the form that git stores: onto HEAD to make the commit, and onto the user's
//! own index. `plan` works both out before the apply, and `pending` moves HEAD and the index after it.

mod files;
pub mod history;
mod hooks;
mod pending;
mod plan;
mod record;
mod script;
#[cfg(test)]
mod tests;

pub use files::Filters;
pub use hooks::{Hook, Hooks};
pub use pending::{NewCommit, PendingCommit, Recovered, Swap};
pub use plan::{CommitError, CommitPlan, Mine, name_paths, plan_commit};
pub use record::CommitRecord;
pub use script::Script;

/// A commit's message, and its author if that is not the user.
#[derive(Clone, Debug)]
pub struct CommitMessage {
    pub text: String,
    pub author: Option<Author>,
}

#[derive(Clone, Debug)]
pub struct Author {
    pub name: String,
    pub email: String,
    pub date: Option<String>,
}

impl CommitMessage {
    pub fn own(text: impl Into<String>) -> Self {
        Self { text: text.into(), author: None }
    }

    /// Git takes only the last paragraph for trailers, so a mail's own `Signed-off-by` has to stay in it.
    pub fn add_trailer(&mut self, trailer: &str) {
        let is_trailer = |line: &str| {
            line.split_once(": ").is_some_and(|(key, _)| key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
        };
        let text = self.text.trim_end();
        let has_trailers = text.rsplit_once("\n\n").is_some_and(|(_, last)| last.lines().all(is_trailer));
        self.text = format!("{text}{}{trailer}", if has_trailers { "\n" } else { "\n\n" });
    }

    pub fn subject(&self) -> &str {
        self.text.trim_start().lines().next().unwrap_or_default()
    }
}
