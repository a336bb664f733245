//! A list to choose from. Typing narrows it.

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use crate::tui::input::action::Action;
use crate::tui::input::text_box::TextBox;
use crate::tui::intent::Intent;
use crate::tui::panes::diff::{Document, listed_row};
use crate::tui::render::text::{clip, spread, width_of};
use crate::tui::render::theme::Theme;
use crate::tui::render::widgets::split_off_bottom;

const PAGE: usize = 10;

pub struct PickerItem {
    pub label: String,
    pub detail: String,
    /// What picking it does.
    pub intent: Intent,
}

impl PickerItem {
    pub fn new(label: impl Into<String>, detail: impl Into<String>, intent: impl Into<Intent>) -> Self {
        Self { label: label.into(), detail: detail.into(), intent: intent.into() }
    }

    /// What the filter looks in. The label of a message is only its first line.
    fn searchable_text(&self) -> String {
        let text = match &self.intent {
            Intent::SetInput(text) | Intent::Copy(text) => text,
            _ => &self.label,
        };
        format!("{text:.2000} {}", self.detail)
    }
}

enum Items {
    /// The history's entries and the draft's files, as they are at each moment.
    Files,
    Fixed(Vec<PickerItem>),
}

pub struct Picker {
    title: String,
    items: Items,
    filter: TextBox,
    /// An index into the items that pass the filter.
    selected: usize,
    /// In a picker that previews themes, the one to go back to.
    theme_before: Option<String>,
}

impl Picker {
    pub fn new(title: impl Into<String>, items: Vec<PickerItem>) -> Self {
        Self {
            title: title.into(),
            items: Items::Fixed(items),
            filter: TextBox::with(""),
            selected: 0,
            theme_before: None,
        }
    }

    pub fn of_files(selected: usize) -> Self {
        Self { items: Items::Files, selected, ..Self::new("Files", Vec::new()) }
    }

    pub fn of_themes(items: Vec<PickerItem>, current: &str) -> Self {
        let selected = items.iter().position(|item| item.label == current).unwrap_or_default();
        Self { selected, theme_before: Some(current.to_owned()), ..Self::new("Theme", items) }
    }

    pub fn title(&self) -> &str {
        &self.title
    }

    pub fn filter_mut(&mut self) -> &mut TextBox {
        &mut self.filter
    }

    /// The filter has one row, so line breaks become spaces.
    pub fn paste(&mut self, text: &str) {
        self.filter.insert(&text.replace(['\r', '\n'], " "));
    }

    pub fn move_selection(&mut self, action: Action) {
        self.selected = match action {
            Action::EarlierMessage => self.selected.saturating_sub(1),
            Action::LaterMessage => self.selected + 1,
            Action::PageUp => self.selected.saturating_sub(PAGE),
            Action::PageDown => self.selected + PAGE,
            _ => self.selected,
        };
    }

    /// The theme that the selection is on, in a picker of themes.
    pub fn previewed_theme(&self) -> Option<&str> {
        match (&self.theme_before, &self.items) {
            (Some(_), Items::Fixed(items)) => Some(&items[self.chosen(&Document::default())?].label),
            _ => None,
        }
    }

    pub fn submit(self, draft: &Document) -> Option<Intent> {
        let Some(chosen) = self.chosen(draft) else { return self.cancel() };
        Some(match self.items {
            Items::Files => Intent::GoToSection(draft.listed_section(chosen)),
            Items::Fixed(mut items) => items.swap_remove(chosen).intent,
        })
    }

    pub fn cancel(self) -> Option<Intent> {
        self.theme_before.map(Intent::UseTheme)
    }

    pub fn count(&self, draft: &Document) -> usize {
        match &self.items {
            Items::Files => draft.listed_count(),
            Items::Fixed(items) => items.len(),
        }
    }

    /// The index of the item that Enter takes.
    fn chosen(&self, draft: &Document) -> Option<usize> {
        let matching = self.matching(draft);
        matching.get(self.selected).or(matching.last()).copied()
    }

    /// The indexes of the items that have each typed word.
    fn matching(&self, draft: &Document) -> Vec<usize> {
        let filter = self.filter.text().to_lowercase();
        let text = |at: usize| match &self.items {
            Items::Files => draft.listed_text(draft.listed_section(at)),
            Items::Fixed(items) => items[at].searchable_text(),
        };
        let passes = |at: &usize| filter.split_whitespace().all(|word| text(*at).to_lowercase().contains(word));
        (0..self.count(draft)).filter(passes).collect()
    }

    /// Where in `body` the picker goes, with its border.
    pub fn area(&self, body: Rect, draft: &Document) -> Rect {
        // Themes are listed in a corner, so that the panes show each one.
        if self.theme_before.is_some() {
            let [_, corner] = split_off_bottom(Rect { width: body.width.min(70), ..body }, 8);
            return corner;
        }
        body.centered(Constraint::Max(90), Constraint::Max(self.count(draft).min(999) as u16 + 3))
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, draft: &Document, theme: &Theme, has_keyboard: bool) {
        let [filter, list] = split_off_bottom(area, area.height.saturating_sub(1));
        self.filter.draw(frame, filter, theme, "Type to narrow the list", has_keyboard);
        let matching = self.matching(draft);
        let height = usize::from(list.height);
        self.selected = self.selected.min(matching.len().saturating_sub(1));
        let top = self.selected.saturating_sub(height / 2).min(matching.len().saturating_sub(height));
        let mut rows = Vec::new();
        for (place, &at) in matching.iter().enumerate().skip(top).take(height) {
            let row = match &self.items {
                Items::Files => listed_row(draft, draft.listed_section(at), theme, list.width.into()),
                Items::Fixed(items) => item_row(&items[at], theme, list.width.into()),
            };
            rows.push(if place == self.selected { row.style(theme.selected) } else { row });
        }
        frame.render_widget(Paragraph::new(rows), list);
    }
}

fn item_row(item: &PickerItem, theme: &Theme, width: usize) -> Line<'static> {
    let detail = clip(&item.detail, theme.faint, width * 3 / 5);
    let label = clip(&item.label, Style::new(), width.saturating_sub(width_of(&detail) + 2));
    spread(label, detail, width)
}
