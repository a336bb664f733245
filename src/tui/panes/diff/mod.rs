//! The Diff pane: what each key asks for at the cursor's place in the draft.
//!
//! It works on its own copy of the draft, taken when it is drawn, so a key always acts on what the user saw.

mod bookmark;
mod cursor;
mod document;
mod file;
mod find;
mod history_layout;
mod history_rows;
mod layout;
mod line;
mod notes;
mod requests;
mod rows;
mod summary;
mod undo;
mod viewport;
mod words;

use ratatui::Frame;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use super::focus::{Focus, PaneId};
use super::pane::{Pane, PaneBox};
use crate::draft::{Decision, Draft, Pick};
use crate::protocol::{Event, Record, Request};
use crate::tui::input::action::{Action, Direction, KeyHint, key_hints};
use crate::tui::input::keymap::Scope;
use crate::tui::input::search::Search;
use crate::tui::intent::{DrawnDraft, Intent, Menu, Purpose};
use crate::tui::render::scene::Scene;
use crate::tui::render::text::width_of;
use crate::tui::render::widgets::split_off_bottom;
use bookmark::{Bookmark, Likeness};
use cursor::{Cursor, Selection};
pub use document::Document;
use document::{HunkIndex, Section};
pub use history_layout::listed_row;
use layout::Layout;
use requests::drawn;
use rows::Format;
use undo::{Decided, DecisionStack};
use viewport::{Reveal, Viewport};

const PLACEHOLDER: &str = "The agent's changes and commits appear here. Your files and your repository stay as they are until you accept and apply them.";
/// The first step of extra context, which then doubles up to the second.
const MIN_EXTRA_CONTEXT: usize = 5;
const MAX_EXTRA_CONTEXT: usize = 1 << 20;

/// What decides where the cursor is when the draft changes.
#[derive(Default)]
enum Placement {
    /// The user has not moved, so the cursor stays on the obstacles, or else on the first entry or hunk that is pending.
    #[default]
    FirstPending,
    /// It stays on the hunk that the user moved to.
    Chosen,
    /// That hunk is gone, as it is while a save has emptied its file. The cursor returns if the hunk does.
    Displaced { cursor: Bookmark, top: Option<Bookmark> },
}

#[derive(Default)]
pub struct DiffPane {
    document: Document,
    /// `document` is a copy of the current draft.
    is_current: bool,
    cursor: Cursor,
    placement: Placement,
    viewport: Viewport,
    decided: DecisionStack,
}

impl DiffPane {
    pub fn document(&self) -> &Document {
        &self.document
    }

    /// The cursor's place in the list of files.
    pub fn listed_item(&self) -> usize {
        self.document.listed_item(self.cursor.hunk.section)
    }

    pub fn as_drawn(&self) -> DrawnDraft {
        let files = self.document.files().iter().map(drawn).collect();
        DrawnDraft { files, history: self.document.history().revision() }
    }

    pub fn mark_stale(&mut self) {
        self.is_current = false;
    }

    /// Call before each frame.
    /// If the draft has changed, copies it, keeping the cursor and the scroll on the same hunks.
    pub fn refresh(&mut self, draft: &Draft) {
        if std::mem::replace(&mut self.is_current, true) {
            return;
        }
        let cursor = Bookmark::new(&self.document, self.cursor.hunk);
        let top = Bookmark::new(&self.document, self.viewport.top().hunk);
        let rows_changed = self.document.refresh(draft);
        if rows_changed {
            self.relocate(cursor, top);
        }
        if matches!(self.placement, Placement::FirstPending) {
            self.jump_to_first_pending();
        }
    }

    fn relocate(&mut self, cursor: Option<Bookmark>, top: Option<Bookmark>) {
        let is_chosen = !matches!(self.placement, Placement::FirstPending);
        let (cursor, top) = match std::mem::take(&mut self.placement) {
            Placement::Displaced { cursor, top } => (Some(cursor), top),
            _ => (cursor, top),
        };
        self.viewport.relocate(top.as_ref().and_then(|top| top.locate(&self.document)), &self.document);
        let found = cursor.as_ref().and_then(|cursor| cursor.locate(&self.document));
        match found {
            Some((hunk, Likeness::SameFile)) => self.cursor.hunk = hunk,
            Some((hunk, _)) => self.cursor = Cursor::at(hunk),
            None => {
                self.cursor = Cursor::default();
                self.jump_to_first_pending();
            }
        }
        if self.cursor.selection.is_none() && !self.viewport.is_inside(self.cursor.hunk) {
            self.viewport.reveal(Reveal::Hunk);
        }
        self.placement = match (cursor, found) {
            (Some(_), Some((_, Likeness::SameFile | Likeness::SameLines))) if is_chosen => Placement::Chosen,
            (Some(cursor), _) if is_chosen => Placement::Displaced { cursor, top },
            _ => Placement::FirstPending,
        };
    }

    fn jump(&mut self, hunk: HunkIndex) {
        self.cursor = Cursor::at(hunk);
        self.viewport.reveal(Reveal::Hunk);
    }

    fn jump_to_first_pending(&mut self) {
        let obstacles = (self.document.section(0) == Some(Section::Obstacles)).then(HunkIndex::default);
        let first = obstacles.or_else(|| self.document.pending().next());
        self.jump(first.unwrap_or(self.cursor.hunk));
    }

    /// Moves the cursor as the user would, so that it stays there.
    fn go_to(&mut self, hunk: HunkIndex) {
        self.placement = Placement::Chosen;
        self.jump(hunk);
    }

    pub fn go_to_section(&mut self, section: usize) {
        if section < self.document.section_count() {
            self.go_to(HunkIndex::first_of(section));
        }
    }

    fn go_to_next_section(&mut self) {
        if let Some(next) = self.document.section_after(self.cursor.hunk.section) {
            self.go_to_section(next);
        }
    }

    fn select(&mut self, selection: Selection) {
        self.cursor.selection = Some(selection);
        self.viewport.reveal(Reveal::Row(selection.row));
    }

    /// The actions that need something under the cursor.
    fn act_at_cursor(&mut self, action: Action) -> Option<Intent> {
        let section = self.document.section(self.cursor.hunk.section)?;
        self.placement = Placement::Chosen;
        match action {
            Action::Accept | Action::Overrule | Action::Reject | Action::AcceptFile | Action::RejectFile => {
                let rejects = matches!(action, Action::Reject | Action::RejectFile);
                let decision = if rejects { Decision::Rejected } else { Decision::Accepted };
                match (section, section.entry()) {
                    (_, Some(entry)) => Some(self.decide_entry(action, entry, decision)),
                    (Section::Obstacles, _) if rejects => Some(Request::DiscardHistory.into()),
                    (Section::Obstacles, _) => {
                        Some(Intent::hint("This cannot be accepted. Choose with the keys below."))
                    }
                    _ => self.decide_lines(action, decision),
                }
            }
            Action::AcceptPending => {
                let DrawnDraft { files, history } = self.as_drawn();
                Some(Request::AcceptPending { files, history: Some(history) }.into())
            }
            Action::TakeBack => Some(self.take_back()),
            Action::Comment => requests::comment(&self.document, self.cursor),
            Action::Edit => requests::edit(&self.document, self.cursor),
            Action::SelectLines => self.select_lines(),
            Action::NextPending => self.go_to_next_pending(),
            _ => {
                self.change_view(action);
                None
            }
        }
    }

    /// Moves past what has just been decided.
    fn advance(&mut self) {
        let last_selected = self.cursor.selection.map(|selection| selection.rows().end - 1);
        match last_selected.and_then(|row| self.cursor.changed_row(row, Direction::Forward, &self.document)) {
            Some(row) => self.select(Selection { row, anchor: None }),
            None => self.jump(self.document.after(self.cursor.hunk).unwrap_or(self.cursor.hunk)),
        }
    }

    fn decide_lines(&mut self, action: Action, decision: Decision) -> Option<Intent> {
        if action == Action::Accept && self.cursor.is_on_conflict(&self.document) {
            return Some(Intent::hint("This hunk conflicts with your own edit. Choose with the keys below."));
        }
        let shown = self.document.file(self.cursor.hunk.section)?;
        let file = drawn(shown);
        let lines: Pick;
        if matches!(action, Action::AcceptFile | Action::RejectFile) {
            lines = shown.change.pick(0..shown.change.diff().hunks.len(), |_| true);
            self.go_to_next_section();
        } else {
            lines = self.cursor.picked(&self.document);
            self.advance();
        }
        self.decided.push(Decided::Lines(file.clone(), lines.clone()));
        Some(Request::Decide { file, lines, decision, overrule: action == Action::Overrule }.into())
    }

    /// A ref's commits are rejected with it. They are accepted with it only by the key for a whole file, so that the
    /// usual key leads through each of them.
    fn decide_entry(&mut self, action: Action, entry: usize, decision: Decision) -> Intent {
        if self.cursor.selection.is_some() {
            return Intent::hint("These lines are decided as a whole. Comment on them, or leave the selection first.");
        }
        let is_alone = matches!(action, Action::Accept | Action::Overrule);
        let indexes = if is_alone { entry..entry + 1 } else { self.document.with_its_commits(entry) };
        self.go_to_section(self.document.entry(indexes.end - 1).sections.end);
        let entries: Vec<_> = indexes.filter_map(|index| self.document.history().drawn_entry(index)).collect();
        self.decided.push(Decided::Entries { entries: entries.clone(), moved_to: self.cursor.hunk });
        Request::DecideHistory { entries, decision }.into()
    }

    fn take_back(&mut self) -> Intent {
        let Some((decided, place)) = self.decided.pop(&self.document, self.cursor) else {
            return Intent::hint("There is no decision to take back.");
        };
        if place != self.cursor.hunk {
            self.jump(place);
        }
        decided.take_back().into()
    }

    /// Selects the first changed line that is on the screen.
    fn select_lines(&mut self) -> Option<Intent> {
        let top = self.viewport.top();
        let above_screen = if top.hunk == self.cursor.hunk { top.row.saturating_sub(1) } else { 0 };
        let changed_after = |row: usize| self.cursor.changed_row(row, Direction::Forward, &self.document);
        let Some(row) = changed_after(above_screen).or_else(|| changed_after(0)) else {
            return Some(Intent::hint("There are no lines to select here."));
        };
        self.select(Selection { row, anchor: None });
        None
    }

    fn go_to_next_pending(&mut self) -> Option<Intent> {
        let later = self.document.pending().find(|hunk| *hunk > self.cursor.hunk);
        let Some(hunk) = later.or_else(|| self.document.pending().next()) else {
            return Some(Intent::hint("Nothing is pending."));
        };
        self.jump(hunk);
        None
    }

    /// The actions that move, select and fold.
    fn change_view(&mut self, action: Action) {
        let hunk = self.cursor.hunk;
        let format = self.document.format();
        match (action, self.cursor.selection) {
            (Action::Up, Some(selection)) => self.move_selection(selection, Direction::Backward),
            (Action::Down, Some(selection)) => self.move_selection(selection, Direction::Forward),
            (Action::MarkRange, Some(Selection { row, anchor })) => {
                let anchor = if anchor.is_none() { Some(row) } else { None };
                self.cursor.selection = Some(Selection { row, anchor });
            }
            (Action::Back, _) => self.cursor.selection = None,
            // The arrows read through a hunk that is taller than the pane before they leave it.
            (Action::Down, _) if self.viewport.continues_below(hunk) => self.viewport.scroll_rows(1),
            (Action::Up, _) if self.viewport.is_inside(hunk) => self.viewport.scroll_rows(-1),
            (Action::NextHunk | Action::Down, _) => {
                if let Some(next) = self.document.after(hunk) {
                    self.jump(next);
                }
            }
            (Action::PreviousHunk | Action::Up, _) => self.jump(self.document.before(hunk).unwrap_or(hunk)),
            (Action::PageDown, _) => self.viewport.scroll_pages(1),
            (Action::PageUp, _) => self.viewport.scroll_pages(-1),
            (Action::NextFile, _) => self.go_to_next_section(),
            (Action::PreviousFile, _) => self.go_to_section(self.document.section_before(hunk.section).unwrap_or(0)),
            (Action::Top, _) => self.go_to_section(0),
            (Action::Bottom, _) => self.jump(self.document.last()),
            (Action::Fold, _) => {
                self.document.toggle_fold(hunk.section);
                self.start_at(HunkIndex::first_of(hunk.section));
            }
            (Action::SideBySide, _) => self.reformat(Format { side_by_side: !format.side_by_side, ..format }),
            (Action::MoreContext, _) => {
                let extra_context = (format.extra_context * 2).clamp(MIN_EXTRA_CONTEXT, MAX_EXTRA_CONTEXT);
                self.reformat(Format { extra_context, ..format });
            }
            (Action::LessContext, _) => {
                let extra_context = if format.extra_context > MIN_EXTRA_CONTEXT { format.extra_context / 2 } else { 0 };
                self.reformat(Format { extra_context, ..format });
            }
            _ => {}
        }
    }

    fn move_selection(&mut self, selection: Selection, direction: Direction) {
        let row = self.cursor.changed_row(selection.row, direction, &self.document).unwrap_or(selection.row);
        self.select(Selection { row, ..selection });
    }

    /// Puts the hunk and the cursor at the top, after its rows have changed.
    fn start_at(&mut self, hunk: HunkIndex) {
        self.viewport.start_at(hunk);
        self.jump(hunk);
    }

    /// As `go_to`, for a hunk that may be folded away.
    fn unfold_and_go_to(&mut self, hunk: HunkIndex) {
        let section = hunk.section;
        let is_folded = match self.document.section(section) {
            Some(Section::Entry(entry)) => self.document.entry(entry).is_folded,
            _ => self.document.file(section).is_some_and(|file| file.is_folded),
        };
        if is_folded || self.document.hidden_under(section).is_some() {
            self.document.unfold(section);
            self.viewport.start_at(HunkIndex::first_of(section));
        }
        self.go_to(self.document.clamped(section, hunk.index));
    }

    fn reformat(&mut self, format: Format) {
        self.document.set_format(format);
        self.start_at(self.cursor.hunk);
    }

    fn rows(&mut self, pane_box: &PaneBox<'_>, scene: &Scene<'_>, width: u16) -> Vec<Line<'static>> {
        if self.document.is_empty() {
            return Vec::new();
        }
        let bar = if pane_box.is_focused { scene.theme().focus } else { scene.theme().border };
        let layout = |cursor| Layout::new(&self.document, cursor, scene.look, pane_box.search, width, bar);
        if let Some(hunk) = self.viewport.settle(&layout(self.cursor)) {
            self.cursor.hunk = hunk;
            self.cursor.selection = None;
        }
        self.viewport.rows(&layout(self.cursor))
    }
}

impl Pane for DiffPane {
    fn draw(&mut self, frame: &mut Frame<'_>, mut pane_box: PaneBox<'_>, scene: &Scene<'_>) {
        let inner = pane_box.inner();
        if !self.document.is_empty() {
            let room = usize::from(pane_box.area.width).saturating_sub(width_of(&pane_box.title) + 2);
            pane_box.title.extend(summary::title(&self.document, scene.theme(), room));
        }
        pane_box.footer = summary::test_status(scene, inner.width);
        let footer = summary::footer(scene, inner.width);
        let [area, below] = split_off_bottom(inner, (footer.len() as u16).min(inner.height / 2));
        frame.render_widget(Paragraph::new(footer), below);

        let cursor = self.cursor.selection.map_or(Reveal::Hunk, |selection| Reveal::Row(selection.row));
        self.viewport.resize(area.as_size(), cursor);
        let rows = self.rows(&pane_box, scene, area.width);
        // Matches are marked in the code already, also where they wrap. Line numbers must not match.
        pane_box.search = None;
        pane_box.draw(frame, area, rows, PLACEHOLDER);
    }

    fn act(&mut self, action: Action, _scene: &Scene<'_>) -> Vec<Intent> {
        match action {
            Action::Test => vec![Request::Test.into()],
            Action::Blame => vec![Request::Blame.into()],
            Action::AskReviewer => vec![Request::AskReviewer.into()],
            Action::SendReview => vec![Request::SendReview.into()],
            Action::Apply => vec![self.as_drawn().apply(None).into()],
            // The prompt opens before the suggestion comes, so that keys typed meanwhile are not taken for decisions.
            Action::Commit => {
                let title = "Commit message".to_owned();
                let prompt =
                    Intent::OpenPrompt { title, text: String::new(), purpose: Purpose::Commit(self.as_drawn()) };
                vec![prompt, Request::SuggestCommitMessage.into()]
            }
            Action::ListFiles => vec![Intent::OpenMenu(Menu::Files)],
            _ => Vec::from_iter(self.act_at_cursor(action)),
        }
    }

    fn find(&mut self, search: &Search, direction: Direction, _scene: &Scene<'_>) -> Vec<Intent> {
        let Some((hunk, row)) = find::next_match(&self.document, self.cursor, search, direction) else {
            return vec![Intent::hint("Not found in the draft.")];
        };
        self.unfold_and_go_to(hunk);
        self.cursor.found_row = Some(row);
        self.viewport.reveal(Reveal::Row(row));
        Vec::new()
    }

    fn copy(&self, _scene: &Scene<'_>) -> Intent {
        Intent::Copy(self.cursor.source_text(&self.document))
    }

    fn hints(&self, scene: &Scene<'_>) -> Vec<KeyHint> {
        requests::hints(&self.document, self.cursor, scene.state)
    }

    fn read_only_hints(&self) -> Vec<KeyHint> {
        use Action::*;
        key_hints(&[NextHunk, PreviousHunk, NextFile, EarlierEvent, LaterEvent, Follow, Search, SideBySide])
    }

    fn scope(&self) -> Option<Scope> {
        Some(Scope::Diff)
    }

    fn mode(&self) -> Option<Scope> {
        self.cursor.selection.map(|_| Scope::Lines)
    }

    fn event(&mut self, record: &Record, focus: Focus) {
        match &record.event {
            Event::Decided { .. } | Event::HistoryDecided { .. } | Event::DraftChanged { .. } => self.mark_stale(),
            // A user who is reading the diff keeps their place.
            Event::TurnEnded { .. } if focus.pane() == PaneId::Diff => self.mark_stale(),
            Event::TurnEnded { .. } | Event::Applied { .. } | Event::Committed { .. } => {
                self.placement = Placement::FirstPending;
                self.mark_stale();
            }
            Event::Blamed { hunk: Some(blamed), .. } if self.cursor.selection.is_none() => {
                if let Some(section) = self.document.section_of(&blamed.path) {
                    self.unfold_and_go_to(HunkIndex { section, index: blamed.index });
                }
            }
            _ => {}
        }
    }

    fn hidden_badge(&self, _scene: &Scene<'_>) -> Option<String> {
        let pending = self.document.tally().pending;
        match self.document.history().obstacles.len() {
            0 => (pending > 0).then(|| format!("○ {pending}")),
            obstacles => Some(format!("! {obstacles}")),
        }
    }
}
