//! The styles that the screen is drawn in, and the files that they come from.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;

use super::colours::Depth;
use crate::config::read_text;

macro_rules! built_in {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../themes/", $name, ".toml"))),)*] };
}

const BUILT_IN: &[(&str, &str)] = built_in! {
    "dark" "light" "high-contrast" "high-contrast-light" "colour-blind" "colour-blind-light" "gruvbox" "nord" "basic" "mono"
};
const ROOT: &str = "dark";
const MAX_ANCESTORS: usize = 16;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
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
struct File {
    description: String,
    inherits: Option<String>,
    syntax: Option<String>,
    palette: BTreeMap<String, String>,
    styles: BTreeMap<String, Written>,
}

impl File {
    fn take_style(&mut self, name: &str, depth: Depth) -> Result<Style> {
        let written = self.styles.remove(name).unwrap_or_default();
        let colour = |word: &String| {
            let colour = self.palette.get(word).unwrap_or(word);
            colour
                .parse::<Color>()
                .map_err(|_| anyhow!("{colour}, in {name}, is no colour; write one such as red or #ff8800"))
        };
        let flags = [
            (written.bold, Modifier::BOLD),
            (written.dim, Modifier::DIM),
            (written.italic, Modifier::ITALIC),
            (written.underlined, Modifier::UNDERLINED),
            (written.reversed, Modifier::REVERSED),
        ];
        let fg = written.fg.as_ref().map(colour).transpose()?;
        let bg = written.bg.as_ref().map(colour).transpose()?;
        let bg = written.bg256.filter(|_| depth == Depth::Indexed).map(Color::Indexed).or(bg);
        Ok(Style { fg, bg, ..Style::new() }
            .add_modifier(flags.into_iter().filter(|(on, _)| *on).map(|(_, flag)| flag).collect()))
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
            fn of(mut file: File, depth: Depth) -> Result<Self> {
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

/// The built-in themes and the user's, by name.
#[derive(Default)]
pub struct Themes {
    users: BTreeMap<String, Result<String, String>>,
}

impl Themes {
    pub fn with_those_in(folder: &Path) -> Self {
        let read = |entry: std::fs::DirEntry| {
            let name = entry.file_name().to_string_lossy().to_lowercase().strip_suffix(".toml")?.replace('_', "-");
            Some((name, read_text(&entry.path()).map(Option::unwrap_or_default).map_err(|error| format!("{error:#}"))))
        };
        Self { users: std::fs::read_dir(folder).into_iter().flatten().flatten().filter_map(read).collect() }
    }

    /// Each name, with its description.
    pub fn list(&self) -> Vec<(String, String)> {
        let built_in = BUILT_IN.iter().map(|(name, _)| *name).filter(|name| !self.users.contains_key(*name));
        let describe =
            |name: &str| self.file(name, true).map_or_else(|error| format!("{error:#}"), |file| file.description);
        built_in.chain(self.users.keys().map(String::as_str)).map(|name| (name.to_owned(), describe(name))).collect()
    }

    fn file(&self, name: &str, may_be_users: bool) -> Result<File> {
        let text = match self.users.get(name).filter(|_| may_be_users) {
            Some(text) => text.as_deref().map_err(|error| anyhow!("{error}"))?,
            None => {
                BUILT_IN
                    .iter()
                    .find(|(known, _)| *known == name)
                    .with_context(|| format!("there is no theme called {name}"))?
                    .1
            }
        };
        toml::from_str(text).with_context(|| format!("in {name}.toml"))
    }

    pub fn get(&self, name: &str, depth: Depth) -> Result<Theme> {
        let mut whole = File::default();
        let mut name = name.to_owned();
        let mut may_be_users = true;
        for _ in 0..MAX_ANCESTORS {
            let File { inherits, syntax, mut palette, mut styles, .. } = self.file(&name, may_be_users)?;
            palette.append(&mut whole.palette);
            styles.append(&mut whole.styles);
            whole = File { syntax: whole.syntax.or(syntax), palette, styles, ..whole };
            let is_users = may_be_users && self.users.contains_key(&name);
            if name == ROOT && !is_users {
                let syntax = whole.syntax.as_deref().unwrap_or_default();
                let known = two_face::theme::EmbeddedLazyThemeSet::theme_names().iter().map(|name| name.as_name());
                ensure!(
                    syntax.is_empty() || known.clone().any(|name| name == syntax),
                    "its syntax is none of {}",
                    Vec::from_iter(known).join(", ")
                );
                return Theme::of(whole, depth);
            }
            // A user's theme may build on the built-in one whose name it takes.
            let parent = inherits.map_or(ROOT.to_owned(), |parent| parent.trim().to_lowercase());
            may_be_users = is_users && parent != name;
            name = parent;
        }
        bail!("its `inherits` goes round in a circle")
    }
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
