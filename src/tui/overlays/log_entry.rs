//! The page of one entry of Logs.

use super::page::{Page, split_lines};
use crate::journal::Item;
use crate::tui::intent::Effect;
use crate::tui::render::scene::Scene;

const INTERRUPTED: &str = "Galley stopped while this was running, so its outcome is not known.";

/// Fills `page` with what the state knows of entry `seq`. If more of its output is stored, returns how to load that.
pub fn fill(page: &mut Page, seq: u64, scene: &Scene<'_>) -> Option<Effect> {
    match &scene.entry(scene.index_of(seq))?.item {
        Item::Call(call) => {
            let live = scene.state.running.get(&seq);
            let output = match (&call.result, live) {
                (Some(result), _) => &*result.text,
                (None, Some(live)) => live,
                (None, None) => INTERRUPTED,
            };
            page.set_lines(split_lines(format!("{}\n\n{output}", call.summary).trim_start().as_bytes()));
            if live.is_some() {
                page.scroll_to_end();
            }
            Some(Effect::LoadOutput { call: seq, hash: call.result.as_ref()?.output? })
        }
        Item::Notice(_, text) => {
            page.set_lines(split_lines(text.as_bytes()));
            None
        }
        Item::User(_) | Item::Assistant { .. } => None,
    }
}
