//! All of the workbench's I/O: the terminal, the session, the editor, and the threads that wait for them.

mod attention;
mod editor;
mod event_loop;
mod follower;
mod frames;
mod inbox;
mod reader;
mod schedule;
mod snapshot;
mod terminal;

use std::sync::Arc;

use anyhow::Result;

use super::app::{App, SessionView};
use super::input::keymap::Keymap;
use super::panes::Panes;
use super::render::look::Look;
use crate::config::Config;
use crate::draft::Draft;
use crate::journal::{State, Timeline};
use crate::protocol::{Request, SessionKind};
use crate::repo::Project;
use crate::session::{Session, Setup};
use attention::Attention;
use event_loop::{EventLoop, Source};
use inbox::{Mailer, Message, inbox};
use reader::HandoverKeys;
use schedule::Schedule;
pub use snapshot::{KeySequence, snapshot};
pub use terminal::on_signals;

/// Runs the workbench until the user quits, with `typed` ready in Chat. Returns the last state and the exit code.
pub fn run(mut setup: Setup, typed: &str) -> Result<(State, u8)> {
    let (mailer, inbox) = inbox();
    let config = setup.config.clone();
    let (look, keymap) = look_and_keymap(&config, &mailer, &mut setup.config.warnings)?;
    let handover_keys = HandoverKeys::of(&keymap);
    let label = project_label(&setup.project, &config);
    let attention = Attention::new(config.settings.ui.notify, &label);
    let runs_recipe = matches!(setup.start.kind, SessionKind::Recipe { .. });
    let may_have_draft = setup.session.exists() || !setup.start.draft.is_empty() || runs_recipe;
    let panes = if may_have_draft { Panes::new(typed).opening_on_draft() } else { Panes::new(typed) };
    let view = SessionView::live(State { journal: setup.session.path().to_owned(), ..State::default() });
    let mut app = App::new(view, panes, look, keymap, label);

    // The first frame is drawn before the session starts.
    let event_loop =
        EventLoop::open(&mut app, attention, handover_keys, setup.project.clone(), &config, mailer.clone())?;
    let schedule = if may_have_draft { Schedule::new() } else { Schedule::for_empty_session() };
    let session = Session::start(setup, move |update| mailer.send(Message::Session(update)));
    session.send(Request::ListHistory);
    session.send(Request::ListSavedPrompts);
    let code = event_loop.run(&Source::Session(&session), &inbox, schedule);

    session.send(Request::SaveInput(app.typed()));
    // Dropping the session waits for its last events.
    drop(session);
    let mut view = app.into_session();
    for message in inbox.try_iter() {
        if let Message::Session(update) = message {
            view.apply(&update);
        }
    }
    Ok((view.into_state(), code?))
}

/// Shows a journal, a patch or both, until the user quits. Returns the exit code.
pub fn watch(timeline: Option<Timeline>, patch: Option<Draft>, project: &Project, config: &Config) -> Result<u8> {
    let (mailer, inbox) = inbox();
    let mut problems = Vec::new();
    let (look, keymap) = look_and_keymap(config, &mailer, &mut problems)?;
    let handover_keys = HandoverKeys::of(&keymap);
    let attention = Attention::new(config.settings.ui.notify, "");
    let mut app = App::read_only(patch, look, keymap);
    if !problems.is_empty() {
        app.set_hint(problems.join("\n"));
    }
    let event_loop = EventLoop::open(&mut app, attention, handover_keys, project.clone(), config, mailer.clone())?;
    let source = match timeline {
        Some(timeline) => Source::Journal(follower::follow(timeline, mailer)),
        None => Source::None,
    };
    event_loop.run(&source, &inbox, Schedule::new())
}

fn look_and_keymap(config: &Config, mailer: &Mailer, problems: &mut Vec<String>) -> Result<(Look, Keymap)> {
    let mailer = mailer.clone();
    let look = Look::of(config, Arc::new(move || mailer.send(Message::ColoursReady)), problems)?;
    let keymap = Keymap::of(config, problems)?;
    Ok((look, keymap))
}

/// The project's root, from the home folder if it is in there.
fn project_label(project: &Project, config: &Config) -> String {
    match config.inputs.folders.home.as_ref().and_then(|home| project.root.strip_prefix(home).ok()) {
        Some(inside_home) => format!("~/{}", inside_home.display()),
        None => project.root.display().to_string(),
    }
}
