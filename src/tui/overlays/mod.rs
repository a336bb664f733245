//! What lies over the panes: pages, prompts and pickers. The topmost one has the keyboard.

pub mod help;
pub mod log_entry;
pub mod menus;
mod page;
mod picker;
mod prompt;

use ratatui::Frame;
use ratatui::layout::{Rect, Size};
use ratatui::text::Line;
use ratatui::widgets::{Clear, Paragraph};

use super::input::action::{Action, Direction, KeyHint, key_hints};
use super::input::keymap::Scope;
use super::input::text_box::TextBox;
use super::intent::{Intent, PageKind, Purpose};
use super::panes::diff::Document;
use super::render::theme::Theme;
use super::render::widgets::{BORDER_COLUMNS, border_label, bordered};
pub use page::{Page, split_lines};
pub use picker::{Picker, PickerItem};
pub use prompt::Prompt;

pub enum Overlay {
    Page(Box<Page>),
    Prompt(Box<Prompt>),
    Picker(Box<Picker>),
}

impl From<Page> for Overlay {
    fn from(page: Page) -> Self {
        Self::Page(Box::new(page))
    }
}

impl From<Prompt> for Overlay {
    fn from(prompt: Prompt) -> Self {
        Self::Prompt(Box::new(prompt))
    }
}

impl From<Picker> for Overlay {
    fn from(picker: Picker) -> Self {
        Self::Picker(Box::new(picker))
    }
}

#[derive(Default)]
pub struct Overlays {
    /// The topmost is last.
    stack: Vec<Overlay>,
}

impl Overlays {
    pub fn depth(&self) -> usize {
        self.stack.len()
    }

    pub fn is_empty(&self) -> bool {
        self.stack.is_empty()
    }

    pub fn top(&self) -> Option<&Overlay> {
        self.stack.last()
    }

    pub fn top_mut(&mut self) -> Option<&mut Overlay> {
        self.stack.last_mut()
    }

    pub fn open(&mut self, overlay: impl Into<Overlay>) {
        self.stack.push(overlay.into());
    }

    pub fn close_top(&mut self) {
        self.stack.pop();
    }

    pub fn close_all(&mut self) {
        self.stack.clear();
    }

    pub fn close_pages(&mut self, kind: PageKind) {
        self.stack.retain(|overlay| !matches!(overlay, Overlay::Page(page) if page.kind() == kind));
    }

    pub fn page_mut(&mut self, kind: PageKind) -> Option<&mut Page> {
        self.stack.iter_mut().find_map(|overlay| match overlay {
            Overlay::Page(page) if page.kind() == kind => Some(&mut **page),
            _ => None,
        })
    }

    /// A page hides all of the panes.
    pub fn has_page(&self) -> bool {
        self.stack.iter().any(|overlay| matches!(overlay, Overlay::Page(_)))
    }

    /// What the topmost overlay asks for, if it is a prompt.
    pub fn purpose(&self) -> Option<&Purpose> {
        if let Some(Overlay::Prompt(prompt)) = self.top() { Some(prompt.purpose()) } else { None }
    }

    /// The topmost overlay's input, if it has one.
    pub fn text_box_mut(&mut self) -> Option<&mut TextBox> {
        match self.top_mut()? {
            Overlay::Prompt(prompt) => Some(prompt.edit()),
            Overlay::Picker(picker) => Some(picker.filter_mut()),
            Overlay::Page(_) => None,
        }
    }

    /// The topmost overlay's tables of the keymap, the most specific first.
    pub fn scopes(&self) -> Option<Vec<Scope>> {
        Some(match self.top()? {
            Overlay::Prompt(_) | Overlay::Picker(_) => vec![Scope::Typing],
            Overlay::Page(page) if page.is_searching() => vec![Scope::Matches, Scope::Page],
            Overlay::Page(_) => vec![Scope::Page],
        })
    }

    pub fn hints(&self) -> Option<Vec<KeyHint>> {
        use Action::*;
        Some(match self.top()? {
            Overlay::Prompt(prompt) => prompt.hints(),
            Overlay::Picker(_) => {
                vec![(Submit, "choose"), (LaterMessage, "next"), (EarlierMessage, "previous"), (Back, "close")]
            }
            Overlay::Page(_) => {
                [vec![(Back, "close")], key_hints(&[NextMatch, PreviousMatch, Down, Up, PageDown, Bottom, Search])]
                    .concat()
            }
        })
    }

    /// Gives the action to the topmost overlay. `draft` is the draft as Diff shows it.
    pub fn act(&mut self, action: Action, draft: &Document) -> Vec<Intent> {
        let Some(top) = self.stack.last_mut() else { return Vec::new() };
        match (top, action) {
            (Overlay::Page(page), Action::Back) if page.is_searching() => return page.act(action),
            (Overlay::Page(_), Action::NextPane | Action::PreviousPane) => {
                self.close_top();
                return vec![Intent::Act(action)];
            }
            (_, Action::Back) | (Overlay::Page(_), Action::Open) => return Vec::from_iter(self.cancel_top()),
            (Overlay::Page(page), _) => return page.act(action),
            (Overlay::Prompt(prompt), Action::Submit) => {
                return match prompt.objection() {
                    Some(objection) => vec![Intent::hint(objection)],
                    None => Vec::from_iter(self.submit_top(draft)),
                };
            }
            (Overlay::Picker(_), Action::Submit) => return Vec::from_iter(self.submit_top(draft)),
            (Overlay::Prompt(prompt), Action::EarlierMessage) => {
                prompt.edit().move_caret(Direction::Backward);
            }
            (Overlay::Prompt(prompt), Action::LaterMessage) => {
                prompt.edit().move_caret(Direction::Forward);
            }
            (Overlay::Prompt(_), _) => {}
            (Overlay::Picker(picker), _) => picker.move_selection(action),
        }
        Vec::new()
    }

    fn submit_top(&mut self, draft: &Document) -> Option<Intent> {
        match self.stack.pop()? {
            Overlay::Prompt(prompt) => prompt.submit(),
            Overlay::Picker(picker) => picker.submit(draft),
            Overlay::Page(_) => None,
        }
    }

    fn cancel_top(&mut self) -> Option<Intent> {
        match self.stack.pop()? {
            Overlay::Picker(picker) => picker.cancel(),
            Overlay::Prompt(_) | Overlay::Page(_) => None,
        }
    }

    /// The rows that the topmost overlay needs below the panes. A prompt must not cover the hunk that it is about.
    pub fn prompt_height(&self, room: Size) -> u16 {
        match self.top() {
            Some(Overlay::Prompt(prompt)) => {
                prompt.text_box().height(room.width - BORDER_COLUMNS, prompt.most_rows(room.height)) + 2
            }
            _ => 0,
        }
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>, body: Rect, prompt_area: Rect, draft: &Document, theme: &Theme) {
        let depth = self.stack.len();
        for (index, overlay) in self.stack.iter_mut().enumerate() {
            let (area, title) = match &*overlay {
                Overlay::Page(page) => (body, page.title()),
                Overlay::Prompt(prompt) => (prompt_area, prompt.title()),
                Overlay::Picker(picker) => (picker.area(body, draft), picker.title()),
            };
            let title = border_label(title, theme.focus, area.width.saturating_sub(BORDER_COLUMNS).into());
            let mut border = bordered(title, theme.focus.not_bold());
            let inner = border.inner(area);
            let has_keyboard = index + 1 == depth;
            frame.render_widget(Clear, area);
            match overlay {
                Overlay::Page(page) => {
                    let (rows, place) = page.rows(theme, inner.width, inner.height);
                    border = border.title_bottom(Line::styled(place, theme.faint).right_aligned());
                    frame.render_widget(Paragraph::new(rows), inner);
                }
                Overlay::Prompt(prompt) => prompt.text_box().draw(frame, inner, theme, "", has_keyboard),
                Overlay::Picker(picker) => picker.draw(frame, inner, draft, theme, has_keyboard),
            }
            frame.render_widget(border, area);
        }
    }
}
