//! What the session's events change on the screen, beyond the state.

use super::compositor::Compositor;
use crate::journal::describe_apply_or_commit;
use crate::protocol::{Event, Level, Record, Transient};
use crate::tui::intent::{Intent, PageKind};
use crate::tui::overlays::log_entry;
use crate::tui::panes::focus::PaneId;
use crate::tui::render::scene::Scene;

/// Call after the record has been applied to the state.
pub fn show_event(record: &Record, compositor: &mut Compositor, scene: &Scene<'_>) -> Option<Intent> {
    compositor.panes_mut().event(record);
    match &record.event {
        Event::CallFinished { call, .. } | Event::Transient(Transient::Output { call, .. }) => {
            let page = compositor.overlays_mut().page_mut(PageKind::LogEntry(*call))?;
            log_entry::fill(page, *call, scene).map(Intent::from)
        }
        Event::Transient(Transient::Hint(text)) => Some(Intent::hint(text)),
        // Chat shows these, but it may be out of sight.
        event if compositor.panes().focus().pane() != PaneId::Chat => announcement(event).map(Intent::Hint),
        _ => None,
    }
}

fn announcement(event: &Event) -> Option<String> {
    match event {
        Event::TurnEnded { outcome } => outcome.problem(),
        Event::Applied { .. } | Event::Committed { .. } => describe_apply_or_commit(event),
        Event::Notice { level: Level::Warning | Level::Error, text } => Some(text.clone()),
        _ => None,
    }
}
