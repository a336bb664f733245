//! The draft's files, to jump to one. Typing narrows the list.

use ratatui::text::Line;

use crate::tui::Look;
use crate::tui::diff::{File, file_row};
use crate::tui::input::Input;

pub struct FileList {
    pub filter: Input,
    /// An index into the files that pass the filter.
    pub selected: usize,
}

impl FileList {
    /// The indexes of the files whose path has each typed word.
    pub fn matching(&self, files: &[File]) -> Vec<usize> {
        let filter = self.filter.text().to_lowercase();
        let passes = |file: &File| {
            filter.split_whitespace().all(|word| file.change.path.to_string().to_lowercase().contains(word))
        };
        (0..files.len()).filter(|at| passes(&files[*at])).collect()
    }

    pub fn rows(&mut self, files: &[File], look: &Look, width: u16, height: u16) -> Vec<Line<'static>> {
        let matching = self.matching(files);
        self.selected = self.selected.min(matching.len().saturating_sub(1));
        let top =
            self.selected.saturating_sub(usize::from(height) / 2).min(matching.len().saturating_sub(height.into()));
        let rows = matching.iter().enumerate().skip(top).take(height.into()).map(|(at, file)| {
            let row = file_row(&files[*file], look, width.into(), true);
            if at == self.selected { row.style(look.theme.selected) } else { row }
        });
        rows.collect()
    }
}
