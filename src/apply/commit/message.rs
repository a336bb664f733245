//! A commit's message and its trailers.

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
    pub fn by_user(text: impl Into<String>) -> Self {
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
