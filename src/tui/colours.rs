//! What the terminal can show: how many colours, and on which background.

use std::collections::BTreeMap;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::Color;

/// The terminal answers among the keys, whenever it does, so nothing waits for it.
pub const ASK_FOR_BACKGROUND: &str = "\x1b]11;?\x1b\\";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    None,
    Sixteen,
    Indexed,
    True,
}

impl Depth {
    pub fn of(variables: &BTreeMap<String, String>) -> Self {
        let get = |name| variables.get(name).map_or("", String::as_str);
        match (get("NO_COLOR"), get("COLORTERM"), get("TERM")) {
            (no_colour, ..) if !no_colour.is_empty() => Self::None,
            (_, "truecolor" | "24bit", _) => Self::True,
            (.., "dumb" | "vt100" | "vt220") => Self::None,
            (.., "linux" | "xterm" | "xterm-color" | "xterm-16color" | "screen" | "ansi" | "rxvt") => Self::Sixteen,
            _ => Self::Indexed,
        }
    }

    pub fn fit(self, colour: Color) -> Color {
        match (self, colour) {
            (Self::None, _) | (Self::Sixteen, Color::Rgb(..) | Color::Indexed(16..)) => Color::Reset,
            (Self::Indexed, Color::Rgb(red, green, blue)) => Color::Indexed(nearest_of_256([red, green, blue])),
            _ => colour,
        }
    }
}

/// From the colour cube or the ramp of greys.
fn nearest_of_256(colour: [u8; 3]) -> u8 {
    let steps = colour.map(|part| if part < 48 { 0 } else { (part.max(75) - 35) / 40 });
    let grey = ((colour.iter().map(|part| u32::from(*part)).sum::<u32>() / 3).saturating_sub(3) / 10).min(23) as u8;
    let distance = |other: [u8; 3]| {
        colour.iter().zip(other).map(|(part, other)| u32::from(part.abs_diff(other)).pow(2)).sum::<u32>()
    };
    if distance([8 + 10 * grey; 3]) < distance(steps.map(|step| if step == 0 { 0 } else { 55 + 40 * step })) {
        232 + grey
    } else {
        16 + 36 * steps[0] + 6 * steps[1] + steps[2]
    }
}

/// By `COLORFGBG`, which some terminals set.
pub fn seems_light(variables: &BTreeMap<String, String>) -> bool {
    variables.get("COLORFGBG").is_some_and(|colours| colours.ends_with(";7") || colours.ends_with(";15"))
}

/// Picks the terminal's answer out of the keys. It reads as Alt+], `11;rgb:R/G/B`, and Alt+\ or Ctrl+G.
#[derive(Default)]
pub struct Answer(Option<String>);

#[derive(Debug, PartialEq)]
pub enum Heard {
    Key,
    Part,
    /// Whether the background is light.
    Whole(bool),
}

impl Answer {
    pub fn hear(&mut self, key: KeyEvent) -> Heard {
        match (self.0.take(), key.code, key.modifiers - KeyModifiers::SHIFT) {
            (None, KeyCode::Char(']'), KeyModifiers::ALT) => self.0 = Some(String::new()),
            (Some(text), KeyCode::Char('\\'), KeyModifiers::ALT)
            | (Some(text), KeyCode::Char('g'), KeyModifiers::CONTROL) => {
                let parts = text.rsplit(':').next().unwrap_or_default().split('/');
                let share = |part: &str| {
                    Some(f32::from(u16::from_str_radix(part, 16).ok()?) / (16_f32.powi(part.len() as i32) - 1.0))
                };
                return Heard::Whole(
                    parts.filter_map(share).zip([0.3, 0.59, 0.11]).map(|(share, weight)| share * weight).sum::<f32>()
                        > 0.5,
                );
            }
            (Some(text), KeyCode::Char(letter), KeyModifiers::NONE)
                if text.len() < 32 && (letter.is_ascii_hexdigit() || ";rg:/".contains(letter)) =>
            {
                self.0 = Some(format!("{text}{letter}"))
            }
            _ => return Heard::Key,
        }
        Heard::Part
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_colour_takes_the_nearest_of_xterms() {
        assert_eq!(
            [[0, 0, 0], [255, 255, 255], [40, 40, 40], [95, 135, 215], [255, 0, 0]].map(nearest_of_256),
            [16, 231, 235, 68, 196]
        );
    }
}
