//! The real screen, drawn once without a terminal. Nothing in it depends on the machine or the moment.

use std::str::FromStr;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use anyhow::Result;
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use crate::draft::Draft;
use crate::journal::{EventScrubber, Scrubber, Timeline, entries_before};
use crate::repo::Project;
use crate::tui::app::App;
use crate::tui::input::key::Key;
use crate::tui::input::keymap::Keymap;
use crate::tui::intent::Effect;
use crate::tui::render::look::Look;
use crate::tui::render::picture::{self, Format};

const MAX_KEYS: usize = 10_000;

#[derive(Clone, Debug)]
pub struct KeySequence(Vec<Key>);

impl FromStr for KeySequence {
    type Err = String;

    /// Names of keys and strings of letters, separated by spaces or commas. A name in angle brackets needs neither.
    fn from_str(text: &str) -> Result<Self, String> {
        let mut keys = Vec::new();
        for word in text.split([' ', ',', '\n', '<', '>']).filter(|word| !word.is_empty()) {
            match Key::try_from(word.to_owned()) {
                Ok(key) => keys.push(key),
                Err(advice) if word.len() > 1 && word.contains('+') && word.starts_with(char::is_alphabetic) => {
                    return Err(advice);
                }
                Err(_) => keys.extend(word.chars().flat_map(|letter| Key::try_from(letter.to_string()))),
            }
        }
        if keys.len() > MAX_KEYS { Err(format!("give at most {MAX_KEYS} keys")) } else { Ok(Self(keys)) }
    }
}

/// The screen of `galley watch` after `keys`.
pub fn snapshot(
    mut timeline: Option<Timeline>,
    patch: Option<Draft>,
    project: &Project,
    scrubber: Scrubber,
    (columns, rows): (u16, u16),
    keys: &KeySequence,
    format: Format,
) -> Result<String> {
    let patch = patch.map(|patch| scrubber.draft(&patch));
    let mut scrubber = EventScrubber::new(scrubber);
    let (ready, colours) = mpsc::channel();
    // Colours may still arrive after the picture is made, when nothing waits for them.
    let look = Look::standard(Arc::new(move || ready.send(()).unwrap_or_default()))?;
    let mut app = App::read_only(patch, look, Keymap::standard()?);
    let mut screen = Terminal::new(TestBackend::new(columns, rows))?;
    if let Some(timeline) = &mut timeline {
        timeline.refresh()?;
        app.show(scrubber.view(timeline.view()?));
    }
    let mut keys = keys.0.iter();
    loop {
        let drawn = screen.draw(|frame| app.draw(frame))?.buffer.clone();
        let mut effects = app.take_effects();
        if effects.is_empty() {
            if let Some(key) = keys.next() {
                app.key((*key).into(), Instant::now());
                effects = app.take_effects();
            } else if format != Format::Text && wait_for_colours(&app, &colours) {
                app.colours_arrived();
            } else {
                return Ok(picture::of(&drawn, format));
            }
        }
        for effect in effects {
            carry_out(effect, &mut app, timeline.as_mut(), project, &mut scrubber)?;
        }
    }
}

/// Only the effects that read the journal. The others need a terminal.
fn carry_out(
    effect: Effect,
    app: &mut App,
    timeline: Option<&mut Timeline>,
    project: &Project,
    scrubber: &mut EventScrubber,
) -> Result<()> {
    match (effect, timeline) {
        (Effect::Move(movement), Some(timeline)) => {
            timeline.go(movement)?;
            app.show(scrubber.view(timeline.view()?));
        }
        (Effect::LoadOlder(seq), _) => {
            let entries = entries_before(&app.scene().state.journal, project, seq)?;
            app.session_mut().add_older(scrubber.entries(entries));
        }
        _ => {}
    }
    Ok(())
}

/// Returns whether there are colours that the last frame may have lacked.
fn wait_for_colours(app: &App, colours: &mpsc::Receiver<()>) -> bool {
    if app.scene().look.highlighter().is_working() { colours.recv().is_ok() } else { colours.try_iter().count() > 0 }
}
