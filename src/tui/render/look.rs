//! The theme in use, fitted to the terminal.

use std::cell::OnceCell;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::buffer::Buffer;
use ratatui::style::Color;

use super::colours::{Background, Depth};
use super::highlight::{ColoursReady, Highlighter};
use super::theme::{Theme, Themes};
use crate::config::Config;

/// The choice of theme that follows the terminal's background and colour depth.
pub const AUTO: &str = "auto";

pub struct Look {
    theme: Theme,
    themes: Themes,
    /// The theme as the user chose it, which may be `AUTO`.
    chosen: String,
    background: Background,
    depth: Depth,
    highlighter: Highlighter,
    colours_ready: ColoursReady,
    /// Read from the system only when a time is first drawn, to keep that out of start-up.
    zone: OnceCell<TimeZone>,
}

impl Look {
    /// The dark theme and UTC, so that a screen is the same on every machine.
    pub fn standard(colours_ready: ColoursReady) -> Result<Self> {
        let themes = Themes::default();
        let theme = themes.get("dark", Depth::True)?;
        Ok(Self {
            highlighter: Highlighter::new(&theme.syntax, colours_ready.clone()),
            theme,
            themes,
            chosen: AUTO.to_owned(),
            background: Background::Dark,
            depth: Depth::True,
            colours_ready,
            zone: OnceCell::from(TimeZone::UTC),
        })
    }

    /// The theme that the settings name. If that cannot be used, `problems` says why and `AUTO` is used.
    pub fn of(config: &Config, colours_ready: ColoursReady, problems: &mut Vec<String>) -> Result<Self> {
        let variables = &config.inputs.variables;
        let mut look = Self {
            themes: Themes::with_those_in(&config.inputs.folders.config.join("themes")),
            background: Background::of(variables),
            depth: Depth::of(variables),
            zone: OnceCell::new(),
            ..Self::standard(colours_ready)?
        };
        let name = config.settings.ui.theme.as_deref().filter(|name| *name != "default").unwrap_or(AUTO);
        if let Err(error) = look.choose(name) {
            let cause = format!("{error:#}");
            problems.push(format!("The theme {name} is left out: {}. /theme lists them.", cause.trim_end()));
            // The user may have replaced the theme that `AUTO` stands for, too. The built-in dark one then stays.
            if let Err(error) = look.choose(AUTO) {
                tracing::warn!("the automatic theme cannot be used: {error:#}");
            }
        }
        Ok(look)
    }

    pub fn theme(&self) -> &Theme {
        &self.theme
    }

    pub fn themes(&self) -> &Themes {
        &self.themes
    }

    pub fn chosen(&self) -> &str {
        &self.chosen
    }

    pub fn highlighter(&self) -> &Highlighter {
        &self.highlighter
    }

    pub fn background(&self) -> Background {
        self.background
    }

    /// Takes effect at the next `choose`.
    pub fn set_background(&mut self, background: Background) {
        self.background = background;
    }

    pub fn choose(&mut self, name: &str) -> Result<()> {
        let resolved = match (name, self.depth, self.background) {
            (_, Depth::None, _) => "mono",
            (AUTO, Depth::Sixteen, _) => "basic",
            (AUTO, _, Background::Light) => "light",
            (AUTO, _, Background::Dark) => "dark",
            _ => name,
        };
        let theme = self.themes.get(resolved, self.depth)?;
        if theme.syntax != self.theme.syntax {
            self.highlighter = Highlighter::new(&theme.syntax, self.colours_ready.clone());
        }
        self.theme = theme;
        self.chosen = name.to_owned();
        Ok(())
    }

    /// The last step of a frame: fills in the theme's text colours, and replaces colours that the terminal lacks.
    pub fn finish(&self, screen: &mut Buffer) {
        let foreground = self.depth.fit(self.theme.text.fg.unwrap_or(Color::Reset));
        let background = self.depth.fit(self.theme.text.bg.unwrap_or(Color::Reset));
        for cell in &mut screen.content {
            cell.fg = if cell.fg == Color::Reset { foreground } else { self.depth.fit(cell.fg) };
            cell.bg = if cell.bg == Color::Reset { background } else { self.depth.fit(cell.bg) };
        }
    }

    /// `at` in the user's time zone, by a `strftime` format.
    pub fn local_time(&self, at: Timestamp, format: &str) -> String {
        let zone = self.zone.get_or_init(TimeZone::system);
        zone.to_datetime(at).strftime(format).to_string()
    }
}
