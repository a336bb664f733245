//! Captures a command's output in constant memory: both ends for the model, and the whole on disk for Logs.

use std::io::{BufWriter, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use bstr::ByteSlice;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::repo::{Hash, Store};

/// Past this, the stored output keeps only its start and its end.
const MAX_STORED_BYTES: u64 = 64 << 20;
/// The screen gets at most this much, this often, however fast the command prints.
const LIVE_BYTES: usize = 16 << 10;
const LIVE_INTERVAL: Duration = Duration::from_millis(40);

pub(super) struct Capture {
    store: Store,
    /// The most bytes that the model gets.
    budget: usize,
    total: u64,
    head: Vec<u8>,
    tail: Vec<u8>,
    /// Opened when the output outgrows the budget.
    spool: Option<Spool>,
    /// How much of `total` the screen has had, and when it last got some.
    shown: u64,
    shown_at: Option<Instant>,
}

struct Spool {
    file: BufWriter<NamedTempFile>,
    hasher: Sha256,
}

impl Capture {
    pub fn new(store: Store, budget: usize) -> Self {
        Self { store, budget, total: 0, head: Vec::new(), tail: Vec::new(), spool: None, shown: 0, shown_at: None }
    }

    /// Returns text for the screen when some is due.
    pub fn push(&mut self, bytes: &[u8]) -> Option<String> {
        let outgrows_budget = self.total <= self.budget as u64 && self.head.len() + bytes.len() > self.budget;
        if outgrows_budget {
            self.open_spool();
        }
        let room_in_store = MAX_STORED_BYTES.saturating_sub(self.total) as usize;
        self.write_to_spool(&bytes[..bytes.len().min(room_in_store)]);
        let room_in_head = self.budget - self.head.len();
        self.head.extend_from_slice(&bytes[..bytes.len().min(room_in_head)]);

        // The tail may grow to twice its size, so that it is not shifted on every push.
        let tail_size = self.budget.max(LIVE_BYTES);
        self.tail.extend_from_slice(bytes);
        if self.tail.len() > 2 * tail_size {
            self.tail.drain(..self.tail.len() - tail_size);
        }
        self.total += bytes.len() as u64;
        let is_due = self.shown_at.is_none_or(|at| at.elapsed() >= LIVE_INTERVAL);
        if is_due { self.take_unshown() } else { None }
    }

    /// The text that the screen has not had yet.
    pub fn take_unshown(&mut self) -> Option<String> {
        if self.shown == self.total {
            return None;
        }
        let length = ((self.total - self.shown) as usize).min(LIVE_BYTES);
        self.shown = self.total;
        self.shown_at = Some(Instant::now());
        Some(self.tail[self.tail.len() - length..].to_str_lossy().into_owned())
    }

    /// Returns the text for the model and, if that is cut, the hash of the whole in the store.
    pub fn finish(mut self) -> (String, Option<Hash>) {
        if self.total > MAX_STORED_BYTES {
            let excess = self.total - MAX_STORED_BYTES;
            let tail = self.tail[self.tail.len().saturating_sub(excess as usize)..].to_vec();
            let lost = excess - tail.len() as u64;
            if lost > 0 {
                let gap = format!("\n[{lost} bytes are not kept: the limit is {} MiB]\n", MAX_STORED_BYTES >> 20);
                self.write_to_spool(gap.as_bytes());
            }
            self.write_to_spool(&tail);
        }
        let whole = self.store_spool().unwrap_or_else(|error| {
            tracing::warn!("cannot store a command's whole output: {error:#}");
            None
        });
        (cut_middle(&self.head, &self.tail, self.total, self.budget), whole)
    }

    fn open_spool(&mut self) {
        match self.store.scratch() {
            Ok(file) => self.spool = Some(Spool { file: BufWriter::new(file), hasher: Sha256::new() }),
            Err(error) => tracing::warn!("cannot store a command's whole output: {error:#}"),
        }
        self.write_to_spool(&self.head.clone());
    }

    /// On a full disk the stored copy is given up, and the command goes on.
    fn write_to_spool(&mut self, bytes: &[u8]) {
        let Some(spool) = &mut self.spool else { return };
        spool.hasher.update(bytes);
        if let Err(error) = spool.file.write_all(bytes) {
            tracing::warn!("cannot store a command's whole output: {error}");
            self.spool = None;
        }
    }

    fn store_spool(&mut self) -> Result<Option<Hash>> {
        let Some(Spool { file, hasher }) = self.spool.take() else { return Ok(None) };
        let hash = hasher.into();
        self.store.persist(file.into_inner()?, hash)?;
        Ok(Some(hash))
    }
}

/// Fits a text of `total` bytes, given its two ends, into about `budget` bytes. The end gets the larger share, since
/// that is where failures are reported.
pub(super) fn cut_middle(head: &[u8], tail: &[u8], total: u64, budget: usize) -> String {
    if total <= budget as u64 {
        return head.to_str_lossy().into_owned();
    }
    let head_budget = budget / 3;
    let mut head = &head[..head.len().min(head_budget)];
    let mut tail = &tail[tail.len().saturating_sub(budget - head_budget)..];
    // Cut between lines, unless that costs more than half of a part.
    if let Some(newline) = head.rfind_byte(b'\n').filter(|at| *at > head.len() / 2) {
        head = &head[..newline];
    }
    if let Some(newline) = tail.find_byte(b'\n').filter(|at| *at < tail.len() / 2) {
        tail = &tail[newline + 1..];
    }
    let cut = total - (head.len() + tail.len()) as u64;
    format!(
        "{}\n[... {cut} bytes cut from the middle; ask for less to see them ...]\n{}",
        head.to_str_lossy(),
        tail.to_str_lossy()
    )
}
