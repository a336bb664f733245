//! The panel of recipes. It lies below the panes, so that a dry run's logs and diff stay in sight.

use ratatui::text::Line;

use super::Look;
use super::action::Action;
use super::app::{App, Pane};
use super::text::{clip, width_of};
use crate::protocol::{Choice, Request};
use crate::repo::RelPath;

#[derive(Default)]
pub struct Recipes {
    /// Each one's `command` is its id.
    pub list: Vec<Choice>,
    pub is_open: bool,
    /// Its diff is being looked at, and going back opens it again.
    is_waiting: bool,
    selected: usize,
    /// What the last dry run changed.
    pub files: Option<Vec<RelPath>>,
    /// Its lines cannot be told from others in the draft.
    is_mixed: bool,
}

impl Recipes {
    pub fn rows(&self, look: &Look, width: usize, height: usize) -> Vec<Line<'static>> {
        let column = self.list.iter().map(|recipe| recipe.label.chars().count()).max().unwrap_or(0).min(width / 2) + 2;
        let row = |(at, recipe): (usize, &Choice)| {
            let mut spans = vec![if at == self.selected { "▸ " } else { "  " }.into()];
            spans.extend(clip(&recipe.label, look.theme.title, column));
            spans.push(" ".repeat((column + 2).saturating_sub(width_of(&spans))).into());
            spans.extend(clip(&recipe.detail, look.theme.faint, width.saturating_sub(width_of(&spans))));
            if at == self.selected { Line::from(spans).style(look.theme.selected) } else { spans.into() }
        };
        self.list.iter().enumerate().skip((self.selected + 1).saturating_sub(height)).take(height).map(row).collect()
    }
}

impl App {
    pub fn recipe_ran(&mut self, files: &[RelPath], is_mixed: bool) {
        let changed = crate::text::count(files.len(), "file", "files");
        self.hint = Some(if is_mixed {
            "The dry run added to files that the draft had changed already.".to_owned()
        } else if files.is_empty() {
            "The dry run changed no further file.".to_owned()
        } else {
            format!("The dry run changed {changed}.")
        });
        self.recipes.files = Some(files.to_vec()).filter(|files| is_mixed || !files.is_empty());
        self.recipes.is_mixed = is_mixed;
    }

    /// Says whether the panel took the action.
    pub fn act_on_recipes(&mut self, action: Action) -> bool {
        let is_plain_diff = self.focus == Pane::Diff && !self.diff.is_selecting() && self.diff.search.is_none();
        let panel = &mut self.recipes;
        match (panel.is_open, action) {
            (false, Action::ShowRecipes) => {
                panel.is_open = true;
                self.request(Request::ListRecipes);
            }
            (false, Action::Back) if panel.is_waiting && is_plain_diff => {
                (panel.is_open, panel.is_waiting) = (true, false)
            }
            (false, _) => return false,
            (true, Action::Back) => panel.is_open = false,
            (true, Action::Up) => panel.selected = panel.selected.saturating_sub(1),
            (true, Action::Down) => panel.selected = (panel.selected + 1).min(panel.list.len().saturating_sub(1)),
            (true, Action::DryRun) => {
                let id = panel.list.get(panel.selected).map(|recipe| recipe.command.clone());
                panel.files = None;
                id.into_iter().for_each(|id| self.request(Request::RunRecipe(id)));
                self.focus_on(Pane::Logs);
            }
            (true, Action::OpenDiff | Action::Apply) if panel.files.is_none() => {
                self.hint = Some("Make a dry run first.".to_owned())
            }
            (true, Action::Apply) if panel.is_mixed => {
                self.hint =
                    Some("Its changes are mixed with others in the draft. Open the diff, and choose there.".to_owned())
            }
            (true, Action::OpenDiff) => {
                panel.is_open = false;
                panel.is_waiting = true;
                self.focus_on(Pane::Diff);
            }
            (true, Action::Apply) => {
                let own = panel.files.take().unwrap_or_default();
                let files = self.diff.as_drawn();
                panel.is_open = false;
                self.request(Request::AcceptPending(
                    files.iter().filter(|file| own.contains(&file.path)).cloned().collect(),
                ));
                self.request(Request::Apply { files, commit: None });
            }
            (true, _) => {
                panel.is_open = false;
                return false;
            }
        }
        true
    }
}
