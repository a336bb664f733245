//! What the terminal can show: how many colours, and on which background.

use std::collections::BTreeMap;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::Color;

/// Asks the terminal for its background colour. Nothing waits for the reply, which may never come.
pub const BACKGROUND_QUERY: &str = "\x1b]11;?\x1b\\";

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

    /// The nearest colour that can be shown, or else the terminal's default.
    pub fn fit(self, colour: Color) -> Color {
        match (self, colour) {
            (Self::None, _) | (Self::Sixteen, Color::Rgb(..) | Color::Indexed(16..)) => Color::Reset,
            (Self::Indexed, Color::Rgb(red, green, blue)) => Color::Indexed(nearest_of_256([red, green, blue])),
            _ => colour,
        }
    }
}

/// The nearest colour in xterm's 6×6×6 cube or in its ramp of greys.
fn nearest_of_256(colour: [u8; 3]) -> u8 {
    let distance = |other: [u8; 3]| -> u32 {
        colour.iter().zip(other).map(|(channel, other)| u32::from(channel.abs_diff(other)).pow(2)).sum()
    };
    let steps = colour.map(|channel| if channel < 48 { 0 } else { (channel.max(75) - 35) / 40 });
    let in_cube = steps.map(|step| if step == 0 { 0 } else { 55 + 40 * step });

    let mean = colour.iter().map(|channel| u32::from(*channel)).sum::<u32>() / 3;
    let grey_step = (mean.saturating_sub(3) / 10).min(23) as u8;
    let in_ramp = [8 + 10 * grey_step; 3];

    if distance(in_ramp) < distance(in_cube) { 232 + grey_step } else { 16 + 36 * steps[0] + 6 * steps[1] + steps[2] }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Background {
    Dark,
    Light,
}

impl Background {
    /// A guess from `COLORFGBG`, which some terminals set.
    pub fn of(variables: &BTreeMap<String, String>) -> Self {
        match variables.get("COLORFGBG") {
            Some(colours) if colours.ends_with(";7") || colours.ends_with(";15") => Self::Light,
            _ => Self::Dark,
        }
    }

    /// From the terminal's reply, `11;rgb:R/G/B`, in which each channel has one to four hex digits.
    fn from_reply(reply: &str) -> Self {
        const LUMA_WEIGHTS: [f32; 3] = [0.3, 0.59, 0.11];
        let intensity = |digits: &str| {
            let value = u16::from_str_radix(digits, 16).ok()?;
            Some(f32::from(value) / (16_f32.powi(digits.len() as i32) - 1.0))
        };
        let channels = reply.rsplit(':').next().unwrap_or_default().split('/').filter_map(intensity);
        let luma: f32 = channels.zip(LUMA_WEIGHTS).map(|(channel, weight)| channel * weight).sum();
        if luma > 0.5 { Self::Light } else { Self::Dark }
    }
}

/// Picks the reply to `BACKGROUND_QUERY` out of the keys. Crossterm reports it as Alt+], text, and Alt+\ or Ctrl+G.
#[derive(Default)]
pub struct BackgroundParser {
    /// The text so far, while a reply is arriving.
    reply: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Parsed {
    /// The user pressed this key.
    Key,
    PartOfReply,
    Reply(Background),
}

impl BackgroundParser {
    pub fn feed(&mut self, key: KeyEvent) -> Parsed {
        match (self.reply.take(), key.code, key.modifiers - KeyModifiers::SHIFT) {
            (None, KeyCode::Char(']'), KeyModifiers::ALT) => self.reply = Some(String::new()),
            (Some(reply), KeyCode::Char('\\'), KeyModifiers::ALT)
            | (Some(reply), KeyCode::Char('g'), KeyModifiers::CONTROL) => {
                return Parsed::Reply(Background::from_reply(&reply));
            }
            (Some(mut reply), KeyCode::Char(letter), KeyModifiers::NONE)
                if reply.len() < 32 && (letter.is_ascii_hexdigit() || ";rg:/".contains(letter)) =>
            {
                reply.push(letter);
                self.reply = Some(reply);
            }
            _ => return Parsed::Key,
        }
        Parsed::PartOfReply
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
