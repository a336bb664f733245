//! The workbench on a journal that it only reads. Logs is the timeline, and the other panes follow its cursor.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Look;
use super::action::Action;
use super::app::{App, Effect, Pane};
use super::chat::level_mark;
use super::keymap::Keymap;
use super::overlay::{Overlay, Page};
use super::text::{clip, spread};
use crate::draft::Draft;
use crate::journal::{Move, Timeline, TimelineView};

/// Asking for the file's size works on every file system, and for a file that is replaced or not there yet.
const LOOK_EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Watching {
    /// Its state is the workbench's own.
    pub view: TimelineView,
    /// Shown in place of the journal's draft.
    patch: Option<Draft>,
    height: usize,
    /// The row of the pane that the cursor was last on.
    row: usize,
}

/// Shows each change of the journal or of the place in it, until the sender of moves is dropped.
pub fn follow(mut timeline: Timeline, show: impl Fn(TimelineView) + Send + 'static) -> Sender<Move> {
    let (moves, asked) = mpsc::channel();
    thread::spawn(move || {
        let mut outcome = Ok(true);
        loop {
            match outcome.and_then(|changed| changed.then(|| timeline.view()).transpose()) {
                Ok(view) => view.into_iter().for_each(&show),
                Err(error) => show(TimelineView { problems: vec![format!("{error:#}")], ..TimelineView::default() }),
            }
            outcome = match asked.recv_timeout(LOOK_EVERY) {
                Ok(first) => {
                    [first].into_iter().chain(asked.try_iter()).try_for_each(|step| timeline.go(step)).map(|()| true)
                }
                Err(RecvTimeoutError::Timeout) => timeline.refresh(),
                Err(RecvTimeoutError::Disconnected) => return,
            };
        }
    });
    moves
}

impl App {
    pub fn read_only(look: Look, keymap: Keymap, patch: Option<Draft>) -> Self {
        let mut app = Self::new(look, keymap.without(Action::needs_a_session), String::new(), "");
        app.focus_on(if patch.is_some() { Pane::Diff } else { Pane::Logs });
        app.watching = Some(Watching { patch, row: usize::MAX, ..Watching::default() });
        app.show(TimelineView::default());
        app
    }

    pub fn show(&mut self, mut view: TimelineView) {
        let Some(watching) = &mut self.watching else { return };
        let state = std::mem::take(&mut view.state);
        if (state.seq, &state.session) != (self.state.seq, &self.state.session) {
            self.older = Vec::new();
            self.loading_older = false;
        }
        self.state = state;
        self.state.draft = watching.patch.clone().unwrap_or(std::mem::take(&mut self.state.draft));
        watching.view = view;
        self.draft_changed = true;
        self.chat.forget();
    }

    /// Says whether the action was one for the timeline.
    pub fn act_on_timeline(&mut self, action: Action) -> bool {
        let Some(watching) = &mut self.watching else { return false };
        let in_logs = self.focus == Pane::Logs;
        let page = watching.height.max(1) as isize;
        let step = match action {
            Action::Follow => Move::ToggleFollow,
            Action::EarlierEvent => Move::By(-1),
            Action::LaterEvent => Move::By(1),
            Action::Up if in_logs => Move::By(-1),
            Action::Down if in_logs => Move::By(1),
            Action::PageUp if in_logs => Move::By(-page),
            Action::PageDown if in_logs => Move::By(page),
            Action::Top if in_logs => Move::ToStart,
            Action::Bottom if in_logs => Move::ToEnd,
            Action::Open if in_logs => {
                self.overlays.push(Overlay::Page(Page::new("Event", watching.view.detail.as_bytes())));
                return true;
            }
            _ => return false,
        };
        if let Move::By(rows @ (-1 | 1)) = step {
            watching.row = watching.row.saturating_add_signed(rows);
        }
        self.effects.push(Effect::Move(step));
        true
    }
}

impl Watching {
    pub fn rows(&mut self, look: &Look, width: u16, height: u16) -> Vec<Line<'static>> {
        let TimelineView { rows: moments, selected, .. } = &self.view;
        let theme = &look.theme;
        let width = usize::from(width);
        self.height = height.into();
        let top = selected
            .saturating_sub(self.row.min(self.height.saturating_sub(1)))
            .min(moments.len().saturating_sub(self.height));
        self.row =
            if self.view.following || moments.is_empty() { self.height.saturating_sub(1) } else { selected - top };
        let rows = moments.iter().enumerate().skip(top).take(self.height).map(|(index, moment)| {
            let time = match moment.at {
                at if at == Timestamp::UNIX_EPOCH || width < 30 => String::new(),
                at => at.to_zoned_datetime(look.zone()).strftime("%H:%M:%S ").to_string(),
            };
            let (mark, style) = moment.level.map_or(("", Style::new()), |level| level_mark(level, look));
            let style = if index > *selected { theme.faint } else { style };
            let label = clip(&format!("{mark}{}", moment.label), style, width.saturating_sub(time.len() + 1));
            let lead = vec![Span::raw(if index == *selected { "▌" } else { " " }), Span::styled(time, theme.faint)];
            let row = spread([lead, label].concat(), Vec::new(), width);
            if index == *selected { row.style(theme.selected) } else { row }
        });
        rows.collect()
    }
}
