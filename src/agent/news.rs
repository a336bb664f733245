//! What the model is given before each step: the user's messages, and what it should know with them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Agent, briefing, said};
use crate::index::{Outline, Reader, outline_budget};
use crate::protocol::{Block, Role, Transient};

/// How long a request waits for a first indexing. After that, the outline is made of what is known.
const INDEXING_PATIENCE: Duration = Duration::from_secs(3);
const CANCEL_CHECK: Duration = Duration::from_millis(50);

impl Agent<'_> {
    /// Says whether the user has said something.
    pub(super) fn deliver_news(&self) -> bool {
        let workspace = self.workspace;
        let recorder = &self.workspace.recorder;
        let request = recorder.read(|state| state.queued_messages().collect::<Vec<_>>().join("\n"));
        workspace.seen.report_saves();
        self.tools.offer_added(workspace);
        if self.persona.is_none() {
            super::sub_agents::offer(workspace);
        }
        briefing::brief(workspace, recorder.read(|state| state.conversation.is_empty()));
        if !request.is_empty() {
            self.outline(&request);
        }
        recorder.emit_from(|state| {
            let mut blocks = state.queue.clone();
            // A model answers what it read last, so that should be the user's words.
            blocks.sort_by_key(|block| matches!(block, Block::Text { .. }));
            (!blocks.is_empty()).then(|| said(Role::User, blocks))
        });
        !request.is_empty()
    }

    fn outline(&self, request: &str) {
        let workspace = self.workspace;
        let began = Instant::now();
        while !workspace.map.wait(CANCEL_CHECK).is_done()
            && began.elapsed() < INDEXING_PATIENCE
            && !self.cancel.is_cancelled()
        {
            workspace.recorder.emit(Transient::Activity("indexing the project".to_owned()));
        }
        let (window, earlier) = workspace.recorder.read(|state| {
            let blocks = state.conversation.iter().flat_map(|message| &message.blocks);
            let outlines = blocks.filter_map(|block| match block {
                Block::Note { text } if Outline::is_one(text) => Some(Arc::clone(text)),
                _ => None,
            });
            (state.window(), outlines.collect::<Vec<_>>())
        });
        let reader = Reader {
            budget: outline_budget(window),
            earlier: &earlier,
            may_see: &|path| !workspace.secrets.is_private(path),
            redact: &|text| workspace.secrets.redact(text),
        };
        let layer = workspace.draft.snapshot().proposed();
        let outline = Outline::new(&workspace.map.with_draft(&layer), workspace.project.view(&layer), request, &reader);
        if !outline.text.is_empty() {
            workspace.inbox.tell(&outline.text);
        }
    }
}
