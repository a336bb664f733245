//! What a server sends without being asked. Only the latest is kept, so a flood costs no memory.

use parking_lot::Mutex;
use tokio::sync::Notify;

const MAX_STDERR_BYTES: usize = 2_000;
const MAX_STDERR_LINES: usize = 5;

#[derive(Default)]
pub struct Listener {
    stderr: Mutex<Vec<u8>>,
    progress: Mutex<Option<String>>,
    tools_changed: Notify,
}

impl Listener {
    pub(super) fn push_stderr(&self, chunk: &[u8]) {
        let mut stderr = self.stderr.lock();
        stderr.extend_from_slice(chunk);
        let excess = stderr.len().saturating_sub(MAX_STDERR_BYTES);
        stderr.drain(..excess);
    }

    /// The last few lines of the server's stderr.
    pub(super) fn stderr_tail(&self) -> String {
        let stderr = String::from_utf8_lossy(&self.stderr.lock()).into_owned();
        let lines: Vec<&str> = stderr.lines().filter(|line| !line.trim().is_empty()).collect();
        lines[lines.len().saturating_sub(MAX_STDERR_LINES)..].join("\n")
    }

    /// `message`, followed by the end of stderr, where a server usually says what went wrong.
    pub(super) fn with_stderr(&self, message: &str) -> String {
        format!("{message}\n{}", self.stderr_tail()).trim_end().to_owned()
    }

    pub(super) fn set_progress(&self, line: String) {
        *self.progress.lock() = Some(line);
    }

    pub(super) fn take_progress(&self) -> Option<String> {
        self.progress.lock().take()
    }

    pub(super) fn notify_tools_changed(&self) {
        self.tools_changed.notify_one();
    }

    pub(super) async fn tools_changed(&self) {
        self.tools_changed.notified().await;
    }
}
