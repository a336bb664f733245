//! The Diff pane: what each key asks for at the cursor's place in the draft.
//!
//! It works on its own copy of the draft, taken when it is drawn, so a key always acts on what the user saw.

mod cursor;
mod document;
mod find;
mod layout;
mod line;
mod notes;
mod rows;
mod summary;
mod viewport;
mod words;

use ratatui::Frame;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use super::focus::{Focus, PaneId};
use super::pane::{Pane, PaneBox};
use crate::draft::{Change, Decision, Draft, NoteKind, Pick};
use crate::protocol::{Drawn, Event, Record, Request};
use crate::tui::input::action::{Action, Direction, KeyHint, key_hints};
use crate::tui::input::keymap::Scope;
use crate::tui::input::search::Search;
use crate::tui::intent::{DrawnDraft, Effect, Intent, Menu, Purpose};
use crate::tui::render::scene::Scene;
use crate::tui::render::text::width_of;
use crate::tui::render::widgets::split_off_bottom;
use cursor::{Cursor, Selection};
pub use document::File;
use document::{Bookmark, Document, HunkIndex, Likeness};
use layout::Layout;
use rows::Format;
pub use summary::marked_file_row;
use viewport::{Reveal, Viewport};

const PLACEHOLDER: &str =
    "The agent's changes appear here, hunk by hunk. Your files stay as they are until you accept and apply them.";
/// How many decisions can be taken back in a row.
const REMEMBERED_DECISIONS: usize = 100;
/// The first step of extra context, which then doubles up to the second.
const MIN_EXTRA_CONTEXT: usize = 5;
const MAX_EXTRA_CONTEXT: usize = 1 << 20;

/// What decides where the cursor is when the draft changes.
#[derive(Default)]
enum Placement {
    /// The user has not moved, so the cursor stays on the first pending hunk.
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
    /// The latest decisions, for taking back.
    decided: Vec<(Drawn, Pick)>,
}

fn drawn(change: &Change) -> Drawn {
    Drawn { path: change.path.clone(), revision: change.revision() }
}

impl DiffPane {
    pub fn files(&self) -> &[File] {
        self.document.files()
    }

    pub fn current_file(&self) -> usize {
        self.cursor.hunk.file
    }

    pub fn as_drawn(&self) -> DrawnDraft {
        let files = self.files().iter().map(|file| drawn(&file.change)).collect();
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
        let cursor = self.document.bookmark(self.cursor.hunk);
        let top = self.document.bookmark(self.viewport.top().hunk);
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
        self.viewport.relocate(top.as_ref().and_then(|top| self.document.locate(top)), &self.document);
        let found = cursor.as_ref().and_then(|cursor| self.document.locate(cursor));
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
        let first = self.document.pending().next();
        self.jump(first.unwrap_or(self.cursor.hunk));
    }

    /// Moves the cursor as the user would, so that it stays there.
    fn go_to(&mut self, hunk: HunkIndex) {
        self.placement = Placement::Chosen;
        self.jump(hunk);
    }

    pub fn go_to_file(&mut self, file: usize) {
        if file < self.files().len() {
            self.go_to(HunkIndex::first_of(file));
        }
    }

    fn select(&mut self, selection: Selection) {
        self.cursor.selection = Some(selection);
        self.viewport.reveal(Reveal::Row(selection.row));
    }

    fn is_on_conflict(&self) -> bool {
        self.files().get(self.cursor.hunk.file).is_some_and(|file| file.change.has_conflict(self.cursor.hunk.index))
    }

    /// The actions that need a hunk under the cursor.
    fn act_at_cursor(&mut self, action: Action) -> Option<Intent> {
        let change = self.files().get(self.cursor.hunk.file)?.change.clone();
        self.placement = Placement::Chosen;
        match action {
            Action::Accept if self.is_on_conflict() => {
                Some(Intent::hint("This hunk conflicts with your own edit. Choose with the keys below."))
            }
            Action::Accept | Action::Overrule | Action::Reject => {
                let lines = self.cursor.picked(&self.document);
                self.advance();
                Some(self.decide(action, &change, lines))
            }
            Action::AcceptFile | Action::RejectFile => {
                let lines = change.pick(0..change.diff().hunks.len(), |_| true);
                self.go_to_file(self.cursor.hunk.file + 1);
                Some(self.decide(action, &change, lines))
            }
            Action::AcceptPending => {
                let DrawnDraft { files, history } = self.as_drawn();
                Some(Request::AcceptPending { files, history: Some(history) }.into())
            }
            Action::TakeBack => Some(self.take_back(&change)),
            Action::Comment => Some(self.comment(&change)),
            Action::Edit => Some(self.edit(&change)),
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

    fn decide(&mut self, action: Action, change: &Change, lines: Pick) -> Intent {
        let rejects = matches!(action, Action::Reject | Action::RejectFile);
        let decision = if rejects { Decision::Rejected } else { Decision::Accepted };
        if self.decided.len() == REMEMBERED_DECISIONS {
            self.decided.remove(0);
        }
        self.decided.push((drawn(change), lines.clone()));
        Request::Decide { file: drawn(change), lines, decision, overrule: action == Action::Overrule }.into()
    }

    /// Deciding moves the cursor on, so on undecided lines it is the last decision that is meant.
    fn take_back(&mut self, change: &Change) -> Intent {
        let make_pending = |(file, lines): (Drawn, Pick)| {
            Intent::from(Request::Decide { file, lines, decision: Decision::Pending, overrule: false })
        };
        let lines = self.cursor.picked(&self.document);
        let is_decided = change.decisions.in_pick(&lines).any(|line| line != Decision::Pending);
        let here = (drawn(change), lines);
        // The last decision may not have been drawn yet.
        if is_decided || self.decided.last() == Some(&here) {
            self.decided.retain(|earlier| *earlier != here);
            return make_pending(here);
        }
        while let Some((file, lines)) = self.decided.pop() {
            if let Some(hunk) = self.hunk_of(&file, &lines) {
                if hunk != self.cursor.hunk {
                    self.jump(hunk);
                }
                return make_pending((file, lines));
            }
        }
        Intent::hint("There is no decision to take back.")
    }

    /// The first hunk with some of these lines; `None` if their file has changed since.
    fn hunk_of(&self, file: &Drawn, lines: &Pick) -> Option<HunkIndex> {
        let at = self.document.index_of(&file.path)?;
        let change = &self.files()[at].change;
        let index = change.hunks_in(lines).first().copied().unwrap_or(0);
        (change.revision() == file.revision).then(|| self.document.clamped(at, index))
    }

    /// A comment that these lines have already is there to be edited.
    fn comment(&self, change: &Change) -> Intent {
        let lines = self.cursor.picked(&self.document);
        let index = self.cursor.hunk.index;
        let quoted = change.quote(&lines);
        let existing = change.notes_on(index).find_map(|note| match &note.kind {
            NoteKind::Comment { text, quote } if *quote == quoted => Some(text.clone()),
            _ => None,
        });
        Intent::OpenPrompt {
            title: format!("Comment on {}", change.locate(&change.diff().hunks[index])),
            text: existing.unwrap_or_default(),
            purpose: Purpose::Comment { file: drawn(change), lines },
        }
    }

    fn edit(&self, change: &Change) -> Intent {
        let HunkIndex { file, index } = self.cursor.hunk;
        let hunk = &change.diff().hunks[index];
        if change.in_tree {
            Intent::hint("This change is in your file already. Edit it there, and the review follows.")
        } else if hunk.is_header() || self.files()[file].is_folded {
            Intent::hint("There are no lines to edit here.")
        } else {
            let text = change.diff().new.span(hunk.new.clone()).to_vec();
            Effect::EditHunk { file: drawn(change), hunk: index, text }.into()
        }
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
            return Some(Intent::hint("No hunk is pending."));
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
            (Action::NextFile, _) => self.go_to_file(hunk.file + 1),
            (Action::PreviousFile, _) => self.go_to_file(hunk.file.saturating_sub(1)),
            (Action::Top, _) => self.go_to_file(0),
            (Action::Bottom, _) => self.jump(self.document.last()),
            (Action::Fold, _) => self.toggle_fold(hunk.file),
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

    fn toggle_fold(&mut self, file: usize) {
        self.document.toggle_fold(file);
        self.viewport.start_at(HunkIndex::first_of(file));
        self.jump(HunkIndex::first_of(file));
    }

    fn reformat(&mut self, format: Format) {
        self.document.set_format(format);
        self.viewport.start_at(self.cursor.hunk);
        self.jump(self.cursor.hunk);
    }

    fn rows(&mut self, pane_box: &PaneBox<'_>, scene: &Scene<'_>, width: u16) -> Vec<Line<'static>> {
        if self.files().is_empty() {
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
        if !self.files().is_empty() {
            let room = usize::from(pane_box.area.width).saturating_sub(width_of(&pane_box.title) + 2);
            pane_box.title.extend(summary::title(self.files(), scene.theme(), room));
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
        if self.files()[hunk.file].is_folded {
            self.toggle_fold(hunk.file);
        }
        self.go_to(hunk);
        self.cursor.found_row = Some(row);
        self.viewport.reveal(Reveal::Row(row));
        Vec::new()
    }

    fn copy(&self, _scene: &Scene<'_>) -> Intent {
        Intent::Copy(self.cursor.source_text(&self.document))
    }

    fn hints(&self, scene: &Scene<'_>) -> Vec<KeyHint> {
        use Action::*;
        if self.cursor.selection.is_some() {
            key_hints(&[Accept, Reject, Down, Up, MarkRange, Comment, TakeBack, Back])
        } else if self.is_on_conflict() {
            [vec![(Reject, "keep yours")], key_hints(&[Overrule, Edit, Comment, NextHunk, Apply])].concat()
        } else if scene.state.draft.is_empty() {
            key_hints(&[ShowChat, ShowRecipes, NextPane, Zoom, Quit])
        } else {
            let check = if summary::tests_fail(scene.state) { Blame } else { Test };
            let mut hints = key_hints(&[Accept, Reject, Apply, check, SelectLines, Comment, Edit, SendReview, Commit]);
            hints.extend(key_hints(&[TakeBack, AskReviewer, ListFiles, Search, SideBySide]));
            hints
        }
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
                if let Some(file) = self.document.index_of(&blamed.path) {
                    self.go_to(self.document.clamped(file, blamed.index));
                }
            }
            _ => {}
        }
    }

    fn hidden_badge(&self, _scene: &Scene<'_>) -> Option<String> {
        let pending: usize = self.files().iter().map(|file| file.tally.pending).sum();
        (pending > 0).then(|| format!("○ {pending}"))
    }
}
