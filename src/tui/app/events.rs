//! What the session's events change on the screen, beyond the state.

use super::compositor::Compositor;
use crate::journal::describe_apply_or_commit;
use crate::protocol::{Choice, Event, Level, Record, Request, Transient};
use crate::tui::input::completion::Candidate;
use crate::tui::intent::{Intent, PageKind, Purpose};
use crate::tui::overlays::{Overlay, Page, Picker, PickerItem, Prompt, log_entry};
use crate::tui::panes::focus::PaneId;
use crate::tui::panes::recipes::RecipeRow;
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
        Event::Transient(transient) => show_reply(transient, compositor),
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

fn show_reply(transient: &Transient, compositor: &mut Compositor) -> Option<Intent> {
    match transient {
        Transient::Restored(state) => compositor.panes_mut().restore(state),
        Transient::Page { title, text } => compositor.overlays_mut().open(Page::new(PageKind::Text, title, text)),
        Transient::Choices { title, choices } => {
            let item =
                |choice: &Choice| PickerItem::new(&choice.label, &choice.detail, Intent::Run(choice.command.clone()));
            compositor.overlays_mut().open(Picker::new(title, choices.iter().map(item).collect()));
        }
        Transient::Completions { query, choices } => {
            let candidate = |Choice { label, detail, command }| Candidate { label, detail, text: command };
            compositor.panes_mut().composer_mut().set_mentions(query, choices.iter().cloned().map(candidate).collect());
        }
        Transient::SavedPrompts(prompts) => compositor.panes_mut().composer_mut().set_saved_prompts(prompts.clone()),
        Transient::History(lines) => compositor.panes_mut().composer_mut().add_earlier_history(lines),
        Transient::Recipes(recipes) => {
            let row =
                |Choice { label, detail, command }| RecipeRow { label, detail, request: Request::RunRecipe(command) };
            compositor.recipes_mut().set_recipes(recipes.iter().cloned().map(row).collect());
        }
        Transient::RecipeRan { files, is_mixed } => {
            return Some(Intent::Hint(compositor.recipes_mut().finish_dry_run(files, *is_mixed)));
        }
        Transient::AskSecret { title, command } => {
            compositor.overlays_mut().open(Prompt::new(title.clone(), "", Purpose::Secret(command.clone())));
        }
        Transient::CommitMessage(Some(message)) => {
            if let Some(Overlay::Prompt(prompt)) = compositor.overlays_mut().top_mut() {
                prompt.suggest(message);
            }
        }
        Transient::CommitMessage(None) if matches!(compositor.overlays().purpose(), Some(Purpose::Commit(_))) => {
            compositor.overlays_mut().close_top();
        }
        _ => {}
    }
    None
}
