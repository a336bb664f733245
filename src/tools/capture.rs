//! Takes a command's output in constant memory: both ends for the model, and the whole on disk for Logs.

use std::io::{BufWriter, Write};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::repo::{Hash, Store};

/// Past this, the stored output keeps its start and its end.
const MAX_STORED_BYTES: u64 = 64 << 20;
/// The screen gets at most this much, this often, however fast the command prints.
const LIVE_BYTES: usize = 16 << 10;
const LIVE_INTERVAL: Duration = Duration::from_millis(40);

pub(super) struct Capture {
    store: Store,
    budget: usize,
    total: u64,
    head: Vec<u8>,
    tail: Vec<u8>,
    /// Opened when the output outgrows the budget.
    spool: Option<(BufWriter<NamedTempFile>, Sha256)>,
    shown: u64,
    shown_at: Option<Instant>,
}

impl Capture {
    pub fn new(store: Store, budget: usize) -> Self {
        Self { store, budget, total: 0, head: Vec::new(), tail: Vec::new(), spool: None, shown: 0, shown_at: None }
    }

    /// Gives text for the live view when some is due.
    pub fn push(&mut self, bytes: &[u8]) -> Option<String> {
        if self.total <= self.budget as u64 && self.head.len() + bytes.len() > self.budget {
            self.spool = self.store.scratch().ok().map(|file| (BufWriter::new(file), Sha256::new()));
            self.store_bytes(&self.head.clone());
        }
        self.store_bytes(&bytes[..bytes.len().min(MAX_STORED_BYTES.saturating_sub(self.total) as usize)]);
        self.head.extend_from_slice(&bytes[..bytes.len().min(self.budget - self.head.len())]);
        let kept = self.budget.max(LIVE_BYTES);
        self.tail.extend_from_slice(bytes);
        if self.tail.len() > 2 * kept {
            self.tail.drain(..self.tail.len() - kept);
        }
        self.total += bytes.len() as u64;
        if self.shown_at.is_some_and(|at| at.elapsed() < LIVE_INTERVAL) { None } else { self.unshown() }
    }

    /// What the live view has not had yet.
    pub fn unshown(&mut self) -> Option<String> {
        if self.shown == self.total {
            return None;
        }
        let unshown = &self.tail[self.tail.len() - ((self.total - self.shown) as usize).min(LIVE_BYTES)..];
        self.shown = self.total;
        self.shown_at = Some(Instant::now());
        Some(unshown.to_str_lossy().into_owned())
    }

    /// The text for the model, and where the whole is if that text is cut.
    pub fn finish(mut self) -> (String, Option<Hash>) {
        if let Some(excess) = self.total.checked_sub(MAX_STORED_BYTES).filter(|excess| *excess > 0) {
            let tail = self.tail[self.tail.len().saturating_sub(excess as usize)..].to_vec();
            if excess > tail.len() as u64 {
                let gap = format!(
                    "\n[{} bytes are not kept: the limit is {} MiB]\n",
                    excess - tail.len() as u64,
                    MAX_STORED_BYTES >> 20
                );
                self.store_bytes(gap.as_bytes());
            }
            self.store_bytes(&tail);
        }
        let whole = self.spool.take().and_then(|(file, hasher)| {
            let hash = hasher.into();
            self.store.keep(file.into_inner().ok()?, hash).ok().map(|()| hash)
        });
        (cut_middle(&self.head, &self.tail, self.total, self.budget), whole)
    }

    /// A full disk costs the stored copy, not the command.
    fn store_bytes(&mut self, bytes: &[u8]) {
        if let Some((file, hasher)) = &mut self.spool {
            hasher.update(bytes);
            if file.write_all(bytes).is_err() {
                self.spool = None;
            }
        }
    }
}

/// A text of `total` bytes, given its two ends, in about `budget` bytes. The end gets more, since failures are there.
pub(super) fn cut_middle(head: &[u8], tail: &[u8], total: u64, budget: usize) -> String {
    if total <= budget as u64 {
        return head.to_str_lossy().into_owned();
    }
    let head = &head[..head.len().min(budget / 3)];
    let head = &head[..head.rfind_byte(b'\n').filter(|at| *at > head.len() / 2).unwrap_or(head.len())];
    let tail = &tail[tail.len().saturating_sub(budget - budget / 3)..];
    let tail = &tail[tail.find_byte(b'\n').filter(|at| *at < tail.len() / 2).map_or(0, |at| at + 1)..];
    let cut = total - (head.len() + tail.len()) as u64;
    format!(
        "{}\n[... {cut} bytes cut from the middle; ask for less to see them ...]\n{}",
        head.to_str_lossy(),
        tail.to_str_lossy()
    )
}
