//! Where everything goes on the screen.

use std::time::Instant;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Padding, Paragraph};

use super::action::Action;
use super::app::{App, PANES, Pane};
use super::keymap::Scope;
use super::overlay::Overlay;
use super::plan::Plan;
use super::text::{Rows, clip, paragraph, width_of};
use super::theme::Theme;
use super::{Scene, diff, search};

/// Below this width one pane shows at a time, under tabs.
const WIDE: u16 = 100;
const SMALLEST: (u16, u16) = (30, 8);

fn frame_of(title: Vec<Span<'static>>, lit: bool, theme: &Theme) -> Block<'static> {
    let border = if lit { theme.focus.not_bold() } else { theme.border };
    Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(border)
        .title_style(Style::reset())
        .title(title)
        .padding(Padding::horizontal(1))
}

fn split_off_bottom(area: Rect, height: u16) -> [Rect; 2] {
    let height = height.min(area.height);
    [Rect { height: area.height - height, ..area }, Rect { y: area.bottom() - height, height, ..area }]
}

impl App {
    pub fn draw(&mut self, frame: &mut Frame<'_>) {
        let area = frame.area();
        if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
            return frame.render_widget(
                Paragraph::new(paragraph("".into(), "Galley needs more room.", Style::new(), area.width, Style::new())),
                area,
            );
        }
        if std::mem::take(&mut self.draft_changed) {
            self.diff.refresh(&self.state.draft);
        }
        frame.render_widget(self.status_line(area.width.into()), Rect { height: 1, ..area });
        let [body, keys] = split_off_bottom(Rect { y: area.y + 1, height: area.height - 1, ..area }, 1);
        let body = self.draw_hint(frame, body);
        let body = self.draw_question(frame, body);
        let body = self.draw_recipes(frame, body);
        // A prompt takes rows from the panes rather than cover the hunk that it is about.
        let prompt_height = if let Some(Overlay::Prompt(prompt)) = self.overlays.last() {
            prompt.input.height(body.width - 4, 6) + 2
        } else {
            0
        };
        let [body, prompt] = split_off_bottom(body, prompt_height);
        if !self.overlays.iter().any(|overlay| matches!(overlay, Overlay::Page(_))) {
            self.areas = self.arrange(body);
            for (pane, area) in self.areas.clone() {
                self.draw_pane(frame, pane, area, body.width < WIDE || self.zoomed);
            }
        }
        self.draw_overlays(frame, body, prompt);
        frame.render_widget(self.hints(keys.width.into()), keys);
        self.look.finish(frame.buffer_mut());
        self.page_history();
    }

    /// The pane in use gets the room.
    fn arrange(&self, area: Rect) -> Vec<(Pane, Rect)> {
        if area.width < WIDE || self.zoomed {
            return vec![(self.focus, area)];
        }
        let share = |percent: u16| (u32::from(area.width) * u32::from(percent) / 100) as u16;
        let side = share(21).clamp(22, 44);
        let (left, chat) = match (self.focus, self.state.draft.is_empty()) {
            (Pane::Plan | Pane::Logs, true) => (share(45), share(35)),
            (Pane::Plan | Pane::Logs, false) if self.watching.is_some() => (share(28), share(27)),
            (Pane::Plan | Pane::Logs, false) => (share(40), share(27)),
            (_, true) => (share(24), share(56)),
            (Pane::Chat, false) => (side, share(38)),
            (Pane::Diff, false) => (side, share(26)),
        };
        let [left, diff, chat] =
            Layout::horizontal([Constraint::Length(left), Constraint::Fill(1), Constraint::Length(chat)]).areas(area);
        let steps: usize = Plan::steps(&self.scene(), left.width - 4).iter().map(Vec::len).sum();
        let most = if self.focus == Pane::Plan { area.height * 3 / 4 } else { area.height / 2 };
        let [plan, logs] = split_off_bottom(left, left.height - ((steps.clamp(3, 999) + 2) as u16).min(most));
        vec![(Pane::Plan, plan), (Pane::Diff, diff), (Pane::Logs, logs), (Pane::Chat, chat)]
    }

    /// A pane that is `alone` on the screen has the names of all four on its top border.
    fn draw_pane(&mut self, frame: &mut Frame<'_>, pane: Pane, area: Rect, alone: bool) {
        let read_only = self.watching.is_some();
        let scene =
            Scene { state: &self.state, older: &self.older, look: &self.look, spinner: self.spinner(), read_only };
        let theme = &self.look.theme;
        let focused = pane == self.focus;
        let name = |(index, named): (usize, &Pane)| {
            let style = if *named != self.focus {
                Style::new()
            } else if alone {
                theme.focus.patch(theme.selected)
            } else {
                theme.focus
            };
            let waiting =
                if alone && *named == Pane::Diff && pane != Pane::Diff { self.diff.tally().pending } else { 0 };
            let busy = if *named == Pane::Chat && self.state.turn_running {
                format!("{} ", scene.spinner)
            } else {
                String::new()
            };
            Span::styled(
                format!(
                    " {} {named:?} {}{busy}",
                    index + 1,
                    if waiting > 0 { format!("○ {waiting} ") } else { String::new() }
                ),
                style,
            )
        };
        let mut title: Vec<Span<'static>> =
            PANES.iter().enumerate().filter(|(_, named)| alone || **named == pane).map(name).collect();
        let mut inner = frame_of(Vec::new(), false, theme).inner(area);
        let mut bottom = Vec::new();
        let (rows, when_empty) = match pane {
            Pane::Plan => {
                (self.plan.rows(&scene, inner.width, inner.height, focused), "The agent's steps appear here.")
            }
            Pane::Logs if read_only => {
                let rows =
                    self.watching.iter_mut().flat_map(|watching| watching.rows(&self.look, inner.width, inner.height));
                (rows.collect(), "The journal's events appear here.")
            }
            Pane::Chat if read_only => {
                (self.chat.rows(&scene, inner.width, inner.height), "The conversation appears here.")
            }
            Pane::Logs => {
                bottom.extend((!self.logs.is_following()).then(|| Span::styled(" not following ", theme.warning)));
                (
                    self.logs.rows(&scene, inner.width, inner.height, focused),
                    "Each tool call appears here, with its output as it runs.",
                )
            }
            Pane::Diff => {
                let mut counts = diff::title(&self.diff, theme);
                if width_of(&title) + width_of(&counts) + 3 > area.width.into() && !counts.is_empty() {
                    counts[0] = " ".into();
                }
                title.extend((!counts.is_empty()).then(|| Span::styled("─", theme.border)).into_iter().chain(counts));
                let (footer, result) = diff::footer(&scene, inner.width);
                let [above, below] = split_off_bottom(inner, (footer.len() as u16).min(inner.height / 2));
                frame.render_widget(Paragraph::new(footer), below);
                inner = above;
                bottom = result;
                (
                    self.diff.draw(&self.look, inner.width, inner.height, focused),
                    "The agent's changes appear here, hunk by hunk. Your files stay as they are until you accept and apply them.",
                )
            }
            Pane::Chat => {
                let [above, input] =
                    split_off_bottom(inner, self.input.height(inner.width, (inner.height / 2).clamp(1, 10)));
                let [above, rule] = split_off_bottom(above, 1);
                let placeholder = if self.state.turn_running {
                    "Type to steer the agent"
                } else {
                    "A request, @file, /help or !command"
                };
                self.input.draw(frame, input, theme, placeholder, self.typing && self.overlays.is_empty());
                let mut rows = self.chat.rows(&scene, above.width, above.height);
                self.pattern_in(pane).into_iter().for_each(|pattern| search::mark(&mut rows, pattern, theme.found));
                frame.render_widget(Paragraph::new(rows), above);
                frame.render_widget(frame_of(title, focused, theme), area);
                let label = if self.chat.is_scrolled() { " ↓ more below " } else { "" };
                let line = format!("├{label:─^width$}┤", width = usize::from(area.width) - 2);
                frame.render_widget(
                    Span::styled(line, if focused { theme.focus.not_bold() } else { theme.border }),
                    Rect { x: area.x, width: area.width, ..rule },
                );
                return self.draw_completions(frame, above);
            }
        };
        let mut rows = if rows.is_empty() {
            paragraph("".into(), when_empty, theme.faint, inner.width, theme.invisible)
        } else {
            rows
        };
        self.pattern_in(pane).into_iter().for_each(|pattern| search::mark(&mut rows, pattern, theme.found));
        frame.render_widget(frame_of(title, focused, theme).title_bottom(bottom), area);
        frame.render_widget(Paragraph::new(rows), inner);
    }

    fn draw_completions(&self, frame: &mut Frame<'_>, above_input: Rect) {
        let rows = self.completion_rows(above_input.width.into(), above_input.height.into());
        let [_, area] = split_off_bottom(above_input, rows.len() as u16);
        frame.render_widget(Clear, area);
        frame.render_widget(Paragraph::new(rows), area);
    }

    /// Gives the room that is left.
    fn draw_hint(&self, frame: &mut Frame<'_>, area: Rect) -> Rect {
        let theme = &self.look.theme;
        let rows = self
            .hint
            .as_ref()
            .or(self.watching.as_ref().and_then(|watching| watching.view.problems.first()))
            .map(|hint| paragraph(" ".into(), hint, theme.warning, area.width, theme.invisible))
            .unwrap_or_default();
        let [rest, strip] = split_off_bottom(area, rows.len().min(4).min(usize::from(area.height) / 3) as u16);
        frame.render_widget(Paragraph::new(rows), strip);
        rest
    }

    /// Gives the room that is left.
    fn draw_recipes(&self, frame: &mut Frame<'_>, area: Rect) -> Rect {
        if !self.recipes.is_open {
            return area;
        }
        let theme = &self.look.theme;
        let most = usize::from(area.height / 2).saturating_sub(2).max(1);
        let rows = self.recipes.rows(&self.look, usize::from(area.width) - 4, most);
        let [rest, panel] = split_off_bottom(area, rows.len() as u16 + 2);
        frame.render_widget(
            Paragraph::new(rows).block(frame_of(vec![Span::styled(" Recipes ", theme.focus)], true, theme)),
            panel,
        );
        rest
    }

    /// The oldest waiting question, below the panes. It never takes the keyboard. Gives the room that is left.
    fn draw_question(&mut self, frame: &mut Frame<'_>, area: Rect) -> Rect {
        let Some((id, question)) = self.state.questions.first_key_value() else { return area };
        let theme = &self.look.theme;
        let width = area.width - 4;
        let most = usize::from(area.height / 2).saturating_sub(2).max(1);
        let mut rows = Rows::new(width, most + 1, theme.invisible);
        for line in question.subject.split('\n') {
            rows.plain(line, theme.title);
            rows.new_row();
        }
        rows.words(&question.reason, Style::new());
        let mut rows = rows.finish();
        let fits = rows.len() <= most;
        let go_to = self.keymap.name(&[Scope::Anywhere], Action::GoToQuestion);
        if !fits {
            rows.truncate(most - 1);
            rows.push(Line::styled(format!("… {go_to} shows all of it"), theme.warning));
        }
        let scopes = self.scopes();
        let choices = match scopes.contains(&Scope::Question) {
            _ if self.watching.is_some() => Vec::new(),
            true => vec![
                (Action::Allow, question.allow.as_str()),
                (Action::Deny, &question.deny),
                (
                    Action::AllowForSession,
                    if question.can_allow_for_session { Action::AllowForSession.hint() } else { "" },
                ),
                (
                    Action::AllowForSession,
                    if question.can_allow_for_project { "remember for this project" } else { "" },
                ),
            ],
            false => vec![(Action::GoToQuestion, "to answer")],
        };
        let keys = choices.into_iter().filter(|(_, label)| !label.is_empty()).flat_map(|(action, label)| {
            [
                vec![Span::styled(format!(" {} ", self.keymap.name(&scopes, action)), theme.key)],
                clip(label, Style::new(), 30),
                vec![" ".into()],
            ]
            .concat()
        });
        let more = if self.state.questions.len() > 1 {
            format!(" (1 of {})", self.state.questions.len())
        } else {
            String::new()
        };
        let title = [clip(&format!(" {}{more}", question.title), theme.warning.bold(), width.into()), vec![" ".into()]]
            .concat();
        let [rest, panel] = split_off_bottom(area, rows.len() as u16 + 2);
        frame.render_widget(
            Paragraph::new(rows).block(
                frame_of(title, false, theme).border_style(theme.warning).title_bottom(keys.collect::<Vec<_>>()),
            ),
            panel,
        );
        self.question_shown = match self.question_shown {
            Some((shown, since, whole)) if shown == *id => Some((shown, since, whole || fits)),
            _ => Some((*id, Instant::now(), fits)),
        };
        rest
    }

    fn draw_overlays(&mut self, frame: &mut Frame<'_>, body: Rect, prompt_area: Rect) {
        let theme = &self.look.theme;
        let count = self.overlays.len();
        for (index, overlay) in self.overlays.iter_mut().enumerate() {
            let (area, title) = match &*overlay {
                Overlay::Page(page) => (body, page.title.as_str()),
                Overlay::Prompt(prompt) => (prompt_area, prompt.title.as_str()),
                // In a corner, so that the panes show each theme.
                Overlay::Picker(picker) if matches!(picker.deed, super::overlay::Deed::Theme { .. }) => {
                    (split_off_bottom(Rect { width: body.width.min(70), ..body }, 8)[1], picker.title.as_str())
                }
                Overlay::Picker(picker) => {
                    let height = picker.len(&self.diff.files).min(999) as u16 + 3;
                    (body.centered(Constraint::Max(90), Constraint::Max(height)), picker.title.as_str())
                }
            };
            let mut block = frame_of(
                [clip(&format!(" {title}"), theme.focus, usize::from(area.width).saturating_sub(4)), vec![" ".into()]]
                    .concat(),
                true,
                theme,
            );
            let inner = block.inner(area);
            let on_top = index + 1 == count;
            frame.render_widget(Clear, area);
            match overlay {
                Overlay::Page(page) => {
                    let (rows, place) = page.rows(&self.look, inner.width, inner.height);
                    block = block.title_bottom(Line::styled(place, theme.faint).right_aligned());
                    frame.render_widget(Paragraph::new(rows), inner);
                }
                Overlay::Prompt(prompt) => prompt.input.draw(frame, inner, theme, "", on_top),
                Overlay::Picker(list) => {
                    let [filter, rest] = split_off_bottom(inner, inner.height.saturating_sub(1));
                    list.filter.draw(frame, filter, theme, "Type to narrow the list", on_top);
                    frame.render_widget(
                        Paragraph::new(list.rows(&self.diff.files, &self.look, rest.width, rest.height)),
                        rest,
                    );
                }
            }
            frame.render_widget(block, area);
        }
    }
}
