//! The styles that the screen is drawn in.

use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    fg: Option<Color>,
    bg: Option<Color>,
    bg256: Option<u8>,
    #[serde(default)]
    bold: bool,
    #[serde(default)]
    dim: bool,
    #[serde(default)]
    underlined: bool,
    #[serde(default)]
    reversed: bool,
}

impl Written {
    fn style(self, true_colour: bool) -> Style {
        let flags = [
            (self.bold, Modifier::BOLD),
            (self.dim, Modifier::DIM),
            (self.underlined, Modifier::UNDERLINED),
            (self.reversed, Modifier::REVERSED),
        ];
        let modifiers = flags.into_iter().filter(|(on, _)| *on).map(|(_, modifier)| modifier).collect();
        // Without true colour, the nearest corner of the terminal's colour cube.
        let fit = |colour: Color| match colour {
            Color::Rgb(red, green, blue) if !true_colour => {
                Color::Indexed(16 + 36 * (red / 43) + 6 * (green / 43) + blue / 43)
            }
            other => other,
        };
        let bg = self.bg256.filter(|_| !true_colour).map(Color::Indexed).or(self.bg.map(fit));
        Style { fg: self.fg.map(fit), bg, ..Style::new() }.add_modifier(modifiers)
    }
}

macro_rules! theme {
    ($($name:ident)*) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Styles {
            $($name: Written,)*
        }

        pub struct Theme {
            /// The name of a syntax theme.
            pub syntax: String,
            $(pub $name: Style,)*
        }

        impl Theme {
            pub fn standard(true_colour: bool) -> Result<Self, toml::de::Error> {
                let File { syntax, styles } = toml::from_str(include_str!("../../themes/default.toml"))?;
                Ok(Self { syntax, $($name: styles.$name.style(true_colour),)* })
            }
        }
    };
}

#[derive(Deserialize)]
struct File {
    syntax: String,
    styles: Styles,
}

theme! {
    faint border focus title key selected good bad warning user heading code link comment found invisible
    added added_words removed removed_words
}
