//! What a redacting filter writes.

use std::sync::Arc;

pub struct Output {
    bytes: Vec<u8>,
    placeholder: Arc<str>,
    has_hidden: bool,
}

impl Output {
    pub fn new(placeholder: Arc<str>) -> Self {
        Self { bytes: Vec::new(), placeholder, has_hidden: false }
    }

    pub fn pass(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Writes the placeholder in place of a secret.
    pub fn hide(&mut self) {
        self.bytes.extend_from_slice(self.placeholder.as_bytes());
        self.has_hidden = true;
    }

    pub fn has_hidden(&self) -> bool {
        self.has_hidden
    }

    /// What has been written since the last call.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }
}
