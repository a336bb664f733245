//! The panel below the panes that shows the oldest waiting question. It never takes the keyboard.

use std::time::Instant;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use crate::journal::State;
use crate::protocol::{Answer, Question};
use crate::tui::input::action::Action;
use crate::tui::input::keymap::{Keymap, Scope};
use crate::tui::intent::{Intent, PageKind};
use crate::tui::render::scene::Scene;
use crate::tui::render::text::{Rows, clip};
use crate::tui::render::theme::Theme;
use crate::tui::render::widgets::{BORDER_COLUMNS, border_label, bordered, max_panel_rows, split_off_bottom};

#[derive(Default)]
pub struct QuestionPanel {
    shown: Option<Shown>,
}

/// The question that was last drawn.
#[derive(Clone, Copy)]
struct Shown {
    id: u64,
    since: Instant,
    /// All of it has been on the screen.
    is_whole: bool,
}

/// What an answering key did.
pub enum Answered {
    /// The key was pressed before the question was drawn, or the question has no such answer.
    Ignored,
    /// A question is allowed only after all of it has been shown.
    NotSeenWhole,
    With {
        question: u64,
        answer: Answer,
    },
}

impl QuestionPanel {
    pub fn has_shown_all(&self) -> bool {
        self.shown.is_none_or(|shown| shown.is_whole)
    }

    /// A page with all of the question that is on the screen.
    pub fn open_page(&mut self, state: &State) -> Option<Intent> {
        let id = self.shown?.id;
        let question = state.questions.get(&id)?;
        self.shown = Some(Shown { id, since: Instant::now(), is_whole: true });
        let text = format!("{}\n\n{}", question.subject, question.reason);
        Some(Intent::OpenPage { kind: PageKind::Question(id), title: question.title.clone(), text })
    }

    /// A key answers only the question that was on the screen at `pressed_at`.
    pub fn answer(&self, action: Action, pressed_at: Instant, state: &State) -> Answered {
        let Some(shown) = self.shown.filter(|shown| shown.since <= pressed_at) else { return Answered::Ignored };
        let Some(question) = state.questions.get(&shown.id) else { return Answered::Ignored };
        let answer = match action {
            Action::Allow => Answer::Allow,
            Action::Deny => Answer::Deny,
            Action::AllowForSession if question.can_allow_for_project => Answer::AllowForProject,
            Action::AllowForSession if question.can_allow_for_session => Answer::AllowForSession,
            _ => return Answered::Ignored,
        };
        if answer.allows() && !shown.is_whole {
            return Answered::NotSeenWhole;
        }
        Answered::With { question: shown.id, answer }
    }

    /// Draws at the bottom of `area`, and returns the room that is left.
    pub fn draw(
        &mut self,
        frame: &mut Frame<'_>,
        area: Rect,
        scene: &Scene<'_>,
        keymap: &Keymap,
        scopes: &[Scope],
    ) -> Rect {
        let Some((&id, question)) = scene.state.questions.first_key_value() else { return area };
        let theme = scene.theme();
        let width = area.width - BORDER_COLUMNS;
        let most = max_panel_rows(area);
        let mut rows = question_rows(question, theme, width, most + 1);
        let fits = rows.len() <= most;
        if !fits {
            let key = keymap.name(&[Scope::Anywhere], Action::GoToQuestion);
            rows.truncate(most - 1);
            rows.push(Line::styled(format!("… {key} shows all of it"), theme.warning));
        }
        match &mut self.shown {
            Some(shown) if shown.id == id => shown.is_whole |= fits,
            _ => self.shown = Some(Shown { id, since: Instant::now(), is_whole: fits }),
        }

        let title = match scene.state.questions.len() {
            1 => question.title.clone(),
            count => format!("{} (1 of {count})", question.title),
        };
        let keys = if scene.read_only { Vec::new() } else { answer_keys(question, theme, keymap, scopes) };
        let border =
            bordered(border_label(&title, theme.warning.bold(), width.into()), theme.warning).title_bottom(keys);
        let [rest, panel] = split_off_bottom(area, rows.len() as u16 + 2);
        frame.render_widget(Paragraph::new(rows).block(border), panel);
        rest
    }
}

fn question_rows(question: &Question, theme: &Theme, width: u16, limit: usize) -> Vec<Line<'static>> {
    let mut rows = Rows::new(width, limit, theme.invisible);
    for line in question.subject.split('\n') {
        rows.plain(line, theme.title);
        rows.new_row();
    }
    rows.words(&question.reason, Style::new());
    rows.finish()
}

fn answer_keys(question: &Question, theme: &Theme, keymap: &Keymap, scopes: &[Scope]) -> Vec<Span<'static>> {
    let mut choices = Vec::new();
    if scopes.contains(&Scope::Question) {
        choices.push((Action::Allow, question.allow.as_str()));
        choices.push((Action::Deny, question.deny.as_str()));
        if question.can_allow_for_project {
            choices.push((Action::AllowForSession, "remember for this project"));
        } else if question.can_allow_for_session {
            choices.push((Action::AllowForSession, Action::AllowForSession.hint()));
        }
    } else {
        choices.push((Action::GoToQuestion, "to answer"));
    }
    let mut spans = Vec::new();
    for (action, label) in choices.into_iter().filter(|(_, label)| !label.is_empty()) {
        spans.push(Span::styled(format!(" {} ", keymap.name(scopes, action)), theme.key));
        spans.extend(clip(label, Style::new(), 30));
        spans.push(" ".into());
    }
    spans
}
