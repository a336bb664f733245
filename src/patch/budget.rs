//! Bounds the time and memory that a small patch can ask for.

use anyhow::{Context, Result};

/// A step is about one short line compared, or a few bytes written.
const MAX_STEPS: usize = 250_000_000;
const BYTES_PER_STEP: usize = 8;

pub struct Budget(usize);

impl Budget {
    pub fn full() -> Self {
        Self(MAX_STEPS)
    }

    /// Pays for comparing or writing this many bytes.
    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        self.0 = self.0.checked_sub(1 + bytes / BYTES_PER_STEP).context(
            "the patch takes too much work to apply; give its hunks line numbers, or split it into smaller patches",
        )?;
        Ok(())
    }
}
