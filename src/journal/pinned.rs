//! The part of the fold that collects what a compaction must repeat.

use std::sync::Arc;

use super::tokens::shorten;
use crate::draft::Remark;
use crate::protocol::{ContextFile, PinnedContext};

/// Past these limits, items leave from the middle: the first ones set the task, and the last ones are current.
const MAX_ITEMS: usize = 300;
const MAX_BYTES: usize = 256 << 10;
const MAX_ITEM_TOKENS: u64 = 12_000;
const MAX_CONTEXT_FILES: usize = 64;

/// Pins a message of the user's. A repeated message moves to the end, but the first message always stays first.
pub(super) fn add_request(pinned: &mut PinnedContext, text: &str) {
    let requests = &mut pinned.requests;
    let text: Arc<str> = shorten(text, MAX_ITEM_TOKENS).into();
    match requests.iter().rposition(|known| *known == text) {
        Some(0) if requests.len() == 1 => return,
        Some(0) | None => {}
        Some(earlier) => {
            requests.remove(earlier);
        }
    }
    requests.push(text);
    limit(requests, |request| request.len());
}

/// Pins the `remarks` of a review, and unpins the `lifted` ones.
pub(super) fn add_review(pinned: &mut PinnedContext, remarks: &[Remark], lifted: &[Remark]) {
    pinned.remarks.retain(|known| !remarks.contains(known) && !lifted.contains(known));
    for remark in remarks {
        let comment = remark.comment.as_ref().map(|comment| shorten(comment, MAX_ITEM_TOKENS));
        pinned.remarks.push(Remark { comment, ..remark.clone() });
    }
    limit(&mut pinned.remarks, |remark| remark.quote.len() + remark.comment.as_ref().map_or(0, String::len));
}

pub(super) fn add_context_file(pinned: &mut PinnedContext, file: &ContextFile) {
    let files = &mut pinned.context_files;
    files.push(file.clone());
    files.drain(..files.len().saturating_sub(MAX_CONTEXT_FILES));
}

fn limit<T>(items: &mut Vec<T>, size: impl Fn(&T) -> usize) {
    let mut bytes: usize = items.iter().map(&size).sum();
    while items.len() > MAX_ITEMS || (bytes > MAX_BYTES && items.len() > 2) {
        let removed = items.remove(items.len() / 3);
        bytes -= size(&removed);
    }
}
