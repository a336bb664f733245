//! The real screen, drawn once without a terminal. Nothing in it depends on the machine or the moment.

use std::str::FromStr;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use anyhow::Result;
use crossterm::event::KeyEvent;
use jiff::tz::TimeZone;
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use super::Look;
use super::app::{App, Effect};
use super::keymap::{Key, Keymap};
use super::picture::{self, Format};
use crate::draft::Draft;
use crate::journal::{EventScrubber, Scrubber, Timeline, entries_before};
use crate::repo::Project;

const MAX_KEYS: usize = 10_000;

#[derive(Clone, Debug)]
pub struct KeySequence(Vec<Key>);

impl FromStr for KeySequence {
    type Err = String;

    /// Names and runs of letters, parted by spaces or commas. A name in angle brackets needs neither.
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
    let (coloured, colours) = mpsc::channel();
    let look = Look::standard(Arc::new(move || _ = coloured.send(())))?;
    look.zone.get_or_init(|| TimeZone::UTC);
    let mut app = App::read_only(look, Keymap::standard()?, patch);
    let mut screen = Terminal::new(TestBackend::new(columns, rows))?;
    if let Some(timeline) = &mut timeline {
        timeline.refresh()?;
        app.show(scrubber.view(timeline.view()?));
    }
    let mut keys = keys.0.iter();
    loop {
        let drawn = screen.draw(|frame| app.draw(frame))?.buffer.clone();
        if app.effects.is_empty() {
            match keys.next() {
                Some(key) => app.key(KeyEvent::new(key.code, key.modifiers), Instant::now()),
                None if format != Format::Text && app.look.highlighter.is_working() && colours.recv().is_ok() => {
                    app.chat.colours_arrived()
                }
                // Colours may have come between the drawing and the look at what is outstanding.
                None if format != Format::Text && colours.try_iter().count() > 0 => app.chat.colours_arrived(),
                None => return Ok(picture::of(&drawn, format)),
            }
        }
        for effect in std::mem::take(&mut app.effects) {
            match (effect, &mut timeline) {
                (Effect::Move(step), Some(timeline)) => {
                    timeline.go(step)?;
                    app.show(scrubber.view(timeline.view()?));
                }
                (Effect::LoadOlder(seq), _) => {
                    app.older_loaded(scrubber.entries(entries_before(&app.state.journal, project, seq)?))
                }
                _ => {}
            }
        }
    }
}
