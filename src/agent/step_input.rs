//! What the model is given before each step: the user's messages, and what it should know with them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Agent, context_files, personas};
use crate::index::{Outline, Reader, outline_budget};
use crate::protocol::{Block, Event, Message, NoteSource, Role, Transient};

/// How long a request waits for a first indexing. After that, the outline is made of what is known.
const MAX_INDEXING_WAIT: Duration = Duration::from_secs(3);
const CANCEL_CHECK: Duration = Duration::from_millis(50);

#[derive(PartialEq, Eq)]
pub(super) enum Delivered {
    UserMessage,
    NotesOrNothing,
}

/// Queues what has changed, and moves the whole queue into the conversation as one user message.
pub(super) fn deliver(agent: &Agent<'_>) -> Delivered {
    let workspace = agent.workspace;
    let recorder = &workspace.recorder;
    let request = recorder.read(|state| state.queued_messages().collect::<Vec<_>>().join("\n"));
    workspace.seen.report_saves();
    agent.tools.announce_added_tools(workspace);
    if agent.persona.is_none() {
        personas::announce(workspace);
    }
    context_files::send_changed(workspace);
    if !request.is_empty() {
        // The first tool call waits for this search, so it runs while the model answers.
        workspace.project.credentials.start_history_search(&workspace.project);
        queue_outline(agent, &request);
    }

    // The user may have sent a message since the queue was last read.
    let mut delivered = Delivered::NotesOrNothing;
    recorder.emit_from(|state| {
        if state.queue.is_empty() {
            return None;
        }
        if state.queued_messages().next().is_some() {
            delivered = Delivered::UserMessage;
        }
        let mut blocks = state.queue.clone();
        // A model answers what it read last, so that should be the user's words.
        blocks.sort_by_key(|block| matches!(block, Block::Text { .. }));
        Some(Event::Message { message: Arc::new(Message { role: Role::User, blocks }) })
    });
    delivered
}

/// Queues an outline of the files that `request` is likely to be about.
fn queue_outline(agent: &Agent<'_>, request: &str) {
    let workspace = agent.workspace;
    let began = Instant::now();
    while !workspace.map.wait(CANCEL_CHECK).is_done()
        && began.elapsed() < MAX_INDEXING_WAIT
        && !agent.cancel.is_cancelled()
    {
        workspace.recorder.emit(Transient::Activity("indexing the project".to_owned()));
    }
    let (window, earlier) = workspace.recorder.read(|state| {
        let blocks = state.conversation.iter().flat_map(|message| &message.blocks);
        let outlines = blocks.filter_map(|block| match block {
            Block::Note { text, is_outline: true, .. } => Some(Arc::clone(text)),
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
        let text = workspace.secrets.redact(&outline.text).into();
        let block = Block::Note { text, is_outline: true, source: NoteSource::Galley };
        workspace.recorder.emit_from(|state| (!state.queue.contains(&block)).then_some(Event::Queued { block }));
    }
}
