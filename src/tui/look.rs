//! The theme in use, fitted to the terminal.

use std::cell::OnceCell;
use std::sync::Arc;

use anyhow::Result;
use jiff::tz::TimeZone;
use ratatui::buffer::Buffer;
use ratatui::style::Color;

use super::colours::{Depth, seems_light};
use super::highlight::Highlighter;
use super::theme::{Theme, Themes};
use crate::config::Config;

pub const AUTO: &str = "auto";

/// Called from another thread when there are syntax colours to draw.
type ColoursReady = Arc<dyn Fn() + Send + Sync>;

pub struct Look {
    pub theme: Theme,
    pub themes: Themes,
    /// As the user chose it.
    pub name: String,
    /// Of the terminal's background.
    pub is_light: bool,
    depth: Depth,
    pub highlighter: Highlighter,
    colours_ready: ColoursReady,
    /// Read from the system when the first time is drawn.
    pub zone: OnceCell<TimeZone>,
}

impl Look {
    /// The same on every machine.
    pub fn standard(colours_ready: ColoursReady) -> Result<Self> {
        let themes = Themes::default();
        let name = AUTO.to_owned();
        let depth = Depth::True;
        let theme = themes.get("dark", depth)?;
        let highlighter = Highlighter::new(&theme.syntax, colours_ready.clone());
        Ok(Self { theme, themes, name, is_light: false, depth, highlighter, colours_ready, zone: OnceCell::new() })
    }

    /// A theme that cannot be used adds to `problems`, and the terminal's own colours serve.
    pub fn of(config: &Config, colours_ready: ColoursReady, problems: &mut Vec<String>) -> Result<Self> {
        let variables = &config.inputs.variables;
        let themes = Themes::with_those_in(&config.inputs.folders.config.join("themes"));
        let mut look = Self {
            themes,
            is_light: seems_light(variables),
            depth: Depth::of(variables),
            ..Self::standard(colours_ready)?
        };
        let name = config.settings.ui.theme.as_deref().filter(|name| *name != "default").unwrap_or(AUTO);
        if let Err(error) = look.choose(name) {
            problems
                .push(format!("The theme {name} is left out: {}. /theme lists them.", format!("{error:#}").trim_end()));
            let _ = look.choose(AUTO);
        }
        Ok(look)
    }

    pub fn choose(&mut self, name: &str) -> Result<()> {
        let meant = match (name, self.depth) {
            (_, Depth::None) => "mono",
            (AUTO, Depth::Sixteen) => "basic",
            (AUTO, _) if self.is_light => "light",
            (AUTO, _) => "dark",
            _ => name,
        };
        let theme = self.themes.get(meant, self.depth)?;
        if theme.syntax != self.theme.syntax {
            self.highlighter = Highlighter::new(&theme.syntax, self.colours_ready.clone());
        }
        self.theme = theme;
        self.name = name.to_owned();
        Ok(())
    }

    /// The last step of a frame: the theme's own ink and paper, and no colour that the terminal lacks.
    pub fn finish(&self, screen: &mut Buffer) {
        let fit = |colour: Color, usual: Option<Color>| {
            self.depth.fit(usual.filter(|_| colour == Color::Reset).unwrap_or(colour))
        };
        let [ink, paper] =
            [self.theme.text.fg, self.theme.text.bg].map(|usual| usual.map(|usual| self.depth.fit(usual)));
        for cell in &mut screen.content {
            cell.fg = fit(cell.fg, ink);
            cell.bg = fit(cell.bg, paper);
        }
    }

    pub fn zone(&self) -> TimeZone {
        self.zone.get_or_init(TimeZone::system).clone()
    }
}
