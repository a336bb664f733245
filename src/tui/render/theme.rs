//! The styles that the screen is drawn in, and the files that they come from.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;

use super::colours::Depth;
use crate::config::read_text;

macro_rules! built_in {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../../themes/", $name, ".toml"))),)*] };
}

const BUILT_IN: &[(&str, &str)] = built_in! {
    "dark" "light" "high-contrast" "high-contrast-light" "colour-blind" "colour-blind-light" "gruvbox" "nord" "basic" "mono"
};
/// The built-in theme that every other inherits from in the end.
const ROOT: &str = "dark";
const MAX_ANCESTORS: usize = 16;

/// A style as a theme's file writes it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StyleEntry {
    fg: Option<String>,
    bg: Option<String>,
    bg256: Option<u8>,
    bold: bool,
    dim: bool,
    italic: bool,
    underlined: bool,
    reversed: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ThemeFile {
    description: String,
    inherits: Option<String>,
    syntax: Option<String>,
    palette: BTreeMap<String, String>,
    styles: BTreeMap<String, StyleEntry>,
}

impl ThemeFile {
    fn take_style(&mut self, name: &str, depth: Depth) -> Result<Style> {
        let entry = self.styles.remove(name).unwrap_or_default();
        let colour = |word: &String| {
            let colour = self.palette.get(word).unwrap_or(word);
            colour
                .parse::<Color>()
                .map_err(|_| anyhow!("{colour}, in {name}, is no colour; write one such as red or #ff8800"))
        };
        let flags = [
            (entry.bold, Modifier::BOLD),
            (entry.dim, Modifier::DIM),
            (entry.italic, Modifier::ITALIC),
            (entry.underlined, Modifier::UNDERLINED),
            (entry.reversed, Modifier::REVERSED),
        ];
        let fg = entry.fg.as_ref().map(colour).transpose()?;
        let bg = entry.bg.as_ref().map(colour).transpose()?;
        let bg = entry.bg256.filter(|_| depth == Depth::Indexed).map(Color::Indexed).or(bg);
        let modifier = flags.into_iter().filter(|(is_on, _)| *is_on).map(|(_, flag)| flag).collect();
        Ok(Style { fg, bg, ..Style::new() }.add_modifier(modifier))
    }
}

macro_rules! theme {
    ($($name:ident)*) => {
        pub struct Theme {
            /// The name of a syntax theme; empty for none.
            pub syntax: String,
            $(pub $name: Style,)*
        }

        impl Theme {
            fn of(mut file: ThemeFile, depth: Depth) -> Result<Self> {
                let theme = Self { syntax: file.syntax.take().unwrap_or_default(), $($name: file.take_style(stringify!($name), depth)?,)* };
                match file.styles.keys().next() {
                    Some(other) => bail!("{other} is no style; they are {}", [$(stringify!($name)),*].join(", ")),
                    None => Ok(theme),
                }
            }
        }
    };
}

theme! {
    text faint border focus title key selected good bad warning user heading code link comment found invisible
    added added_words removed removed_words
}

/// Where a theme's name is looked up.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lookup {
    UsersFirst,
    BuiltInOnly,
}

/// The built-in themes and the user's, by name.
#[derive(Default)]
pub struct Themes {
    /// The text of each of the user's files, or why it cannot be read.
    users: BTreeMap<String, Result<String, String>>,
}

impl Themes {
    pub fn with_those_in(folder: &Path) -> Self {
        let mut users = BTreeMap::new();
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            if let Some(name) = entry.file_name().to_string_lossy().to_lowercase().strip_suffix(".toml") {
                let text = read_text(&entry.path()).map(Option::unwrap_or_default);
                users.insert(name.replace('_', "-"), text.map_err(|error| format!("{error:#}")));
            }
        }
        Self { users }
    }

    /// Each name, with its description.
    pub fn list(&self) -> Vec<(String, String)> {
        let built_in = BUILT_IN.iter().map(|(name, _)| *name).filter(|name| !self.users.contains_key(*name));
        let describe = |name: &str| match self.file(name, Lookup::UsersFirst) {
            Ok(file) => file.description,
            Err(error) => format!("{error:#}"),
        };
        built_in.chain(self.users.keys().map(String::as_str)).map(|name| (name.to_owned(), describe(name))).collect()
    }

    fn file(&self, name: &str, lookup: Lookup) -> Result<ThemeFile> {
        let built_in = BUILT_IN.iter().find(|(known, _)| *known == name);
        let text = match (self.users.get(name), built_in) {
            (Some(text), _) if lookup == Lookup::UsersFirst => text.as_deref().map_err(|error| anyhow!("{error}"))?,
            (_, Some((_, text))) => text,
            (_, None) => bail!("there is no theme called {name}"),
        };
        toml::from_str(text).with_context(|| format!("in {name}.toml"))
    }

    /// The theme `name`, merged over each that it inherits from.
    pub fn get(&self, name: &str, depth: Depth) -> Result<Theme> {
        let mut merged = ThemeFile::default();
        let mut name = name.to_owned();
        let mut lookup = Lookup::UsersFirst;
        for _ in 0..MAX_ANCESTORS {
            let ThemeFile { inherits, syntax, mut palette, mut styles, .. } = self.file(&name, lookup)?;
            palette.append(&mut merged.palette);
            styles.append(&mut merged.styles);
            merged = ThemeFile { syntax: merged.syntax.or(syntax), palette, styles, ..merged };
            let is_users = lookup == Lookup::UsersFirst && self.users.contains_key(&name);
            if name == ROOT && !is_users {
                check_syntax_theme(merged.syntax.as_deref().unwrap_or_default())?;
                return Theme::of(merged, depth);
            }
            // A user's theme may build on the built-in one whose name it takes.
            let parent = inherits.map_or(ROOT.to_owned(), |parent| parent.trim().to_lowercase());
            lookup = if is_users && parent != name { Lookup::UsersFirst } else { Lookup::BuiltInOnly };
            name = parent;
        }
        bail!("its `inherits` goes round in a circle")
    }
}

fn check_syntax_theme(name: &str) -> Result<()> {
    let known: Vec<&str> =
        two_face::theme::EmbeddedLazyThemeSet::theme_names().iter().map(|name| name.as_name()).collect();
    ensure!(name.is_empty() || known.contains(&name), "its syntax is none of {}", known.join(", "));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(files: &[(&str, &str)]) -> Themes {
        Themes { users: files.iter().map(|(name, text)| ((*name).to_owned(), Ok((*text).to_owned()))).collect() }
    }

    /// As WCAG 2 defines it.
    fn contrast(one: Option<Color>, other: Option<Color>) -> Option<f64> {
        let luminance = |colour| {
            let Some(Color::Rgb(red, green, blue)) = colour else { return None };
            let linear = |part: u8| {
                Some(f64::from(part) / 255.0)
                    .map(|part| if part <= 0.04045 { part / 12.92 } else { ((part + 0.055) / 1.055).powf(2.4) })
            };
            Some(0.2126 * linear(red)? + 0.7152 * linear(green)? + 0.0722 * linear(blue)? + 0.05)
        };
        let ratio = luminance(one)? / luminance(other)?;
        Some(ratio.max(1.0 / ratio))
    }

    #[test]
    fn every_built_in_theme_loads_and_can_be_read() {
        for (name, _) in BUILT_IN {
            let theme = Themes::default().get(name, Depth::True).unwrap();
            let paper = if name.ends_with("light") { Color::Rgb(255, 255, 255) } else { Color::Rgb(24, 24, 24) };
            let page = Style::new().bg(theme.text.bg.filter(|bg| *bg != Color::Reset).unwrap_or(paper));
            let words = [theme.added.patch(theme.added_words), theme.removed.patch(theme.removed_words)];
            let styles = [
                theme.text,
                theme.faint,
                theme.focus,
                theme.good,
                theme.bad,
                theme.warning,
                theme.heading,
                theme.link,
                theme.found,
            ];
            for style in styles.into_iter().chain([theme.added, theme.removed]).chain(words) {
                let ratio = contrast(style.fg, style.bg.filter(|bg| *bg != Color::Reset).or(page.bg));
                assert!(
                    ratio.is_none_or(|ratio| ratio >= if name.starts_with("high") { 7.0 } else { 4.5 }),
                    "{name}: {style:?} {ratio:?}"
                );
            }
        }
    }

    #[test]
    fn a_users_theme_inherits_and_a_bad_one_says_why() {
        let themes = with(&[
            ("nord", "inherits = 'Nord'\n[palette]\naccent = '#010203'"),
            ("mine", "inherits = 'nord'\n[styles]\nbad = { fg = 'accent', italic = true }"),
            ("a", "inherits = 'b'"),
            ("b", "inherits = 'a'"),
            ("colour", "[palette]\ngood = 'greenish'"),
            ("style", "[styles]\nboarder = {}"),
        ]);
        let mine = themes.get("mine", Depth::True).unwrap();
        assert_eq!(
            (mine.bad, mine.focus.fg, &*mine.syntax),
            (Style::new().fg(Color::Rgb(1, 2, 3)).italic(), mine.bad.fg, "Nord")
        );
        for (name, words) in [
            ("a", "circle"),
            ("colour", "greenish, in good"),
            ("style", "boarder is no style"),
            ("x", "no theme called x"),
        ] {
            assert!(themes.get(name, Depth::True).err().unwrap().to_string().contains(words), "{name}");
        }
    }
}
