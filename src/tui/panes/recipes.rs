//! The panel of recipes. It lies below the panes, so that a dry run's logs and diff stay in sight.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::focus::PaneId;
use crate::protocol::{RecipeChanges, Request};
use crate::repo::RelPath;
use crate::text::count;
use crate::tui::input::action::{Action, KeyHint, key_hints};
use crate::tui::intent::{DrawnDraft, Intent};
use crate::tui::render::text::{clip, pad_to, width_of};
use crate::tui::render::theme::Theme;
use crate::tui::render::widgets::{BORDER_COLUMNS, bordered, max_panel_rows, split_off_bottom};

pub struct RecipeRow {
    pub label: String,
    pub detail: String,
    /// Starts its dry run.
    pub request: Request,
}

/// What the last dry run added to the draft.
enum DryRun {
    /// Changes to these files, which had none before.
    Files(Vec<RelPath>),
    /// Changes that cannot be told from others in the draft.
    Mixed,
}

#[derive(Default)]
pub struct RecipesPanel {
    recipes: Vec<RecipeRow>,
    selected: usize,
    is_open: bool,
    /// The user went from the panel to Diff, so going back from there opens the panel again.
    reopens_from_diff: bool,
    dry_run: Option<DryRun>,
}

impl RecipesPanel {
    const ACTIONS: [Action; 6] =
        [Action::Back, Action::Up, Action::Down, Action::DryRun, Action::OpenDiff, Action::Apply];

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn open(&mut self) -> Vec<Intent> {
        self.is_open = true;
        vec![Request::ListRecipes.into()]
    }

    pub fn close(&mut self) {
        self.is_open = false;
    }

    /// Call when the user goes back from Diff. Returns whether that led to the panel.
    pub fn reopen(&mut self) -> bool {
        self.is_open = std::mem::take(&mut self.reopens_from_diff);
        self.is_open
    }

    pub fn set_recipes(&mut self, recipes: Vec<RecipeRow>) {
        self.recipes = recipes;
    }

    /// Returns a sentence about what the dry run changed.
    pub fn finish_dry_run(&mut self, RecipeChanges { files, is_mixed }: RecipeChanges) -> String {
        if is_mixed {
            self.dry_run = Some(DryRun::Mixed);
            "The dry run added to files that the draft had changed already.".to_owned()
        } else if files.is_empty() {
            self.dry_run = None;
            "The dry run changed no further file.".to_owned()
        } else {
            let changed = count(files.len(), "file", "files");
            self.dry_run = Some(DryRun::Files(files));
            format!("The dry run changed {changed}.")
        }
    }

    pub fn takes(&self, action: Action) -> bool {
        self.is_open && Self::ACTIONS.contains(&action)
    }

    /// `drawn` is the draft as Diff shows it.
    pub fn act(&mut self, action: Action, drawn: DrawnDraft) -> Vec<Intent> {
        match (action, &self.dry_run) {
            (Action::Up, _) => self.selected = self.selected.saturating_sub(1),
            (Action::Down, _) => self.selected = (self.selected + 1).min(self.recipes.len().saturating_sub(1)),
            (Action::DryRun, _) => {
                let Some(recipe) = self.recipes.get(self.selected) else { return Vec::new() };
                self.dry_run = None;
                return vec![recipe.request.clone().into(), Intent::Focus(PaneId::Logs)];
            }
            (Action::OpenDiff | Action::Apply, None) => return vec![Intent::hint("Make a dry run first.")],
            (Action::OpenDiff, Some(_)) => {
                self.is_open = false;
                self.reopens_from_diff = true;
                return vec![Intent::Focus(PaneId::Diff)];
            }
            (Action::Apply, Some(DryRun::Mixed)) => {
                return vec![Intent::hint(
                    "Its changes are mixed with others in the draft. Open the diff, and choose there.",
                )];
            }
            (Action::Apply, Some(DryRun::Files(paths))) => {
                let of_recipe = drawn.files.iter().filter(|file| paths.contains(&file.path)).cloned().collect();
                self.dry_run = None;
                self.is_open = false;
                return vec![
                    Request::AcceptPending { files: of_recipe, history: None }.into(),
                    drawn.apply(None).into(),
                ];
            }
            _ => self.is_open = false,
        }
        Vec::new()
    }

    pub fn hints(&self) -> Vec<KeyHint> {
        use Action::{Apply, Back, Down, OpenDiff, Up};
        match self.dry_run {
            Some(_) => key_hints(&[Action::DryRun, OpenDiff, Apply, Down, Up, Back]),
            None => key_hints(&[Action::DryRun, Down, Up, Back]),
        }
    }

    /// Draws at the bottom of `area`, and returns the room that is left.
    pub fn draw(&self, frame: &mut Frame<'_>, area: Rect, theme: &Theme) -> Rect {
        if !self.is_open {
            return area;
        }
        let rows = self.rows(theme, (area.width - BORDER_COLUMNS).into(), max_panel_rows(area));
        let [rest, panel] = split_off_bottom(area, rows.len() as u16 + 2);
        let border = bordered(vec![Span::styled(" Recipes ", theme.focus)], theme.focus.not_bold());
        frame.render_widget(Paragraph::new(rows).block(border), panel);
        rest
    }

    fn rows(&self, theme: &Theme, width: usize, height: usize) -> Vec<Line<'static>> {
        let longest = self.recipes.iter().map(|recipe| recipe.label.chars().count()).max().unwrap_or(0);
        let label_width = longest.min(width / 2) + 2;
        let mut rows = Vec::new();
        for (at, recipe) in
            self.recipes.iter().enumerate().skip((self.selected + 1).saturating_sub(height)).take(height)
        {
            let is_selected = at == self.selected;
            let mut spans = vec![if is_selected { "▸ " } else { "  " }.into()];
            spans.extend(clip(&recipe.label, theme.title, label_width));
            pad_to(&mut spans, label_width + 2);
            spans.extend(clip(&recipe.detail, theme.faint, width.saturating_sub(width_of(&spans))));
            rows.push(if is_selected { Line::from(spans).style(theme.selected) } else { spans.into() });
        }
        rows
    }
}
