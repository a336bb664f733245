//! A list to choose from. Typing narrows it.

use ratatui::style::Style;
use ratatui::text::Line;

use crate::protocol::Choice;
use crate::tui::Look;
use crate::tui::action::Action;
use crate::tui::diff::{File, file_row};
use crate::tui::input::Input;
use crate::tui::text::{clip, spread, width_of};

pub struct Picker {
    pub title: String,
    pub among: Among,
    pub deed: Deed,
    pub filter: Input,
    /// An index into the entries that pass the filter.
    pub selected: usize,
}

pub enum Among {
    /// The draft's files, as they are at each moment.
    Files,
    Choices(Vec<Choice>),
}

/// What is done with the chosen one's `command`.
pub enum Deed {
    Run,
    /// The first choices stand for these actions, and the others are run.
    Act(Vec<Action>),
    Recall,
    Copy,
    Theme {
        before: String,
    },
}

impl Picker {
    pub fn new(title: &str, among: Among, selected: usize) -> Self {
        Self { title: title.to_owned(), among, deed: Deed::Run, filter: Input::with(""), selected }
    }

    pub fn len(&self, files: &[File]) -> usize {
        match &self.among {
            Among::Files => files.len(),
            Among::Choices(choices) => choices.len(),
        }
    }

    /// The index of the entry that Enter takes.
    pub fn chosen(&self, files: &[File]) -> Option<usize> {
        let matching = self.matching(files);
        matching.get(self.selected).or(matching.last()).copied()
    }

    /// The indexes of the entries that have each typed word.
    fn matching(&self, files: &[File]) -> Vec<usize> {
        let filter = self.filter.text().to_lowercase();
        let text = |at: usize| match &self.among {
            Among::Files => files[at].change.path.to_string(),
            Among::Choices(choices) if matches!(self.deed, Deed::Recall | Deed::Copy) => {
                format!("{:.2000} {}", choices[at].command, choices[at].detail)
            }
            Among::Choices(choices) => format!("{} {}", choices[at].label, choices[at].detail),
        };
        let passes = |at: &usize| filter.split_whitespace().all(|word| text(*at).to_lowercase().contains(word));
        (0..self.len(files)).filter(passes).collect()
    }

    pub fn rows(&mut self, files: &[File], look: &Look, width: u16, height: u16) -> Vec<Line<'static>> {
        let matching = self.matching(files);
        let width = usize::from(width);
        let height = usize::from(height);
        self.selected = self.selected.min(matching.len().saturating_sub(1));
        let top = self.selected.saturating_sub(height / 2).min(matching.len().saturating_sub(height));
        let rows = matching.iter().enumerate().skip(top).take(height).map(|(place, at)| {
            let row = match &self.among {
                Among::Files => file_row(&files[*at], look, width, true),
                Among::Choices(choices) => {
                    let detail = clip(&choices[*at].detail, look.theme.faint, width * 3 / 5);
                    let label = clip(&choices[*at].label, Style::new(), width.saturating_sub(width_of(&detail) + 2));
                    spread(label, detail, width)
                }
            };
            if place == self.selected { row.style(look.theme.selected) } else { row }
        });
        rows.collect()
    }
}
