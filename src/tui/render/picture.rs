//! A drawn screen as plain text, as text with colour codes, or as SVG.

use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};
use unicode_width::UnicodeWidthStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Ansi,
    Svg,
}

/// In the pixels of an SVG.
const CELL_WIDTH: usize = 9;
const CELL_HEIGHT: usize = 19;
const MARGIN: usize = 10;
const FOREGROUND: u32 = 0xd4d8de;
const BACKGROUND: u32 = 0x15181d;
/// The sixteen named colours, in the order of their numbers, as an SVG shows them.
const NAMED: [(Color, u32); 16] = [
    (Color::Black, 0x15181d),
    (Color::Red, 0xe8747c),
    (Color::Green, 0x8fc97a),
    (Color::Yellow, 0xe3c078),
    (Color::Blue, 0x6cb0f0),
    (Color::Magenta, 0xc88be0),
    (Color::Cyan, 0x5cc0cc),
    (Color::Gray, 0xb8bec8),
    (Color::DarkGray, 0x5f6775),
    (Color::LightRed, 0xff959c),
    (Color::LightGreen, 0xaee59a),
    (Color::LightYellow, 0xf7d996),
    (Color::LightBlue, 0x93c9ff),
    (Color::LightMagenta, 0xe0aaf5),
    (Color::LightCyan, 0x84dde8),
    (Color::White, 0xffffff),
];

/// Neighbouring cells of one style.
struct Segment<'a> {
    column: usize,
    width: usize,
    /// The first cell, which has the style.
    cell: &'a Cell,
    text: String,
}

fn segments(cells: &[Cell]) -> Vec<Segment<'_>> {
    let mut segments = Vec::<Segment<'_>>::new();
    let mut column = 0;
    while let Some(cell) = cells.get(column) {
        let width = cell.symbol().width().max(1);
        match segments.last_mut() {
            Some(segment) if segment.cell.style() == cell.style() => {
                segment.text += cell.symbol();
                segment.width += width;
            }
            _ => segments.push(Segment { column, width, cell, text: cell.symbol().to_owned() }),
        }
        column += width;
    }
    segments
}

pub fn of(screen: &Buffer, format: Format) -> String {
    let rows: Vec<Vec<Segment<'_>>> =
        screen.content.chunks(usize::from(screen.area.width).max(1)).map(segments).collect();
    let text = |row: &Vec<Segment<'_>>| {
        row.iter().map(|segment| segment.text.as_str()).collect::<String>().trim_end().to_owned() + "\n"
    };
    match format {
        Format::Text => rows.iter().map(text).collect(),
        Format::Ansi => {
            rows.iter().map(|row| row.iter().map(with_ansi_codes).collect::<String>() + "\x1b[0m\n").collect()
        }
        Format::Svg => svg(&rows, screen.area.width.into()),
    }
}

/// Written out here, since the terminal library's own codes depend on the environment.
fn with_ansi_codes(segment: &Segment<'_>) -> String {
    let mut codes = "0".to_owned();
    let flags = [
        (Modifier::BOLD, 1),
        (Modifier::DIM, 2),
        (Modifier::ITALIC, 3),
        (Modifier::UNDERLINED, 4),
        (Modifier::REVERSED, 7),
        (Modifier::CROSSED_OUT, 9),
    ];
    codes.extend(
        flags.iter().filter(|(flag, _)| segment.cell.modifier.contains(*flag)).map(|(_, code)| format!(";{code}")),
    );
    for (layer, colour) in [(38, segment.cell.fg), (48, segment.cell.bg)] {
        codes += &match (colour, palette_index(colour)) {
            (Color::Rgb(red, green, blue), _) => format!(";{layer};2;{red};{green};{blue}"),
            (_, Some(number)) => format!(";{layer};5;{number}"),
            _ => String::new(),
        };
    }
    format!("\x1b[{codes}m{}", segment.text)
}

fn palette_index(colour: Color) -> Option<usize> {
    if let Color::Indexed(number) = colour {
        Some(number.into())
    } else {
        NAMED.iter().position(|(named, _)| *named == colour)
    }
}

fn rgb(colour: Color) -> Option<u32> {
    if let Color::Rgb(red, green, blue) = colour {
        return Some(u32::from_be_bytes([0, red, green, blue]));
    }
    let level = |step: u32| if step == 0 { 0 } else { 55 + 40 * step };
    Some(match palette_index(colour)? as u32 {
        named @ ..16 => NAMED[named as usize].1,
        cube @ ..232 => level((cube - 16) / 36) << 16 | level((cube - 16) / 6 % 6) << 8 | level((cube - 16) % 6),
        grey => (8 + 10 * (grey - 232)) * 0x01_0101,
    })
}

fn svg(rows: &[Vec<Segment<'_>>], columns: usize) -> String {
    let width = columns * CELL_WIDTH + 2 * MARGIN;
    let height = rows.len() * CELL_HEIGHT + 2 * MARGIN;
    let mut fills = format!("<rect width=\"{width}\" height=\"{height}\" rx=\"6\" fill=\"#{BACKGROUND:06x}\"/>\n");
    let mut texts = String::new();
    for (row, segments) in rows.iter().enumerate() {
        let y = MARGIN + row * CELL_HEIGHT;
        let baseline = y + 14;
        for segment in segments {
            let x = MARGIN + segment.column * CELL_WIDTH;
            let length = segment.width * CELL_WIDTH;
            let mut foreground = rgb(segment.cell.fg).unwrap_or(FOREGROUND);
            let mut background = rgb(segment.cell.bg).unwrap_or(BACKGROUND);
            if segment.cell.modifier.contains(Modifier::REVERSED) {
                std::mem::swap(&mut foreground, &mut background);
            }
            if background != BACKGROUND {
                fills += &format!(
                    r##"<rect x="{x}" y="{y}" width="{length}" height="{CELL_HEIGHT}" fill="#{background:06x}"/>"##
                );
                fills.push('\n');
            }
            if !segment.text.trim().is_empty() {
                let font = font_attributes(segment.cell.modifier);
                let text = escape_xml(&segment.text);
                texts += &format!(
                    r##"<text x="{x}" y="{baseline}" textLength="{length}" fill="#{foreground:06x}"{font}>{text}</text>"##
                );
                texts.push('\n');
            }
        }
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" xml:space=\"preserve\" \
         font-family=\"Menlo, Consolas, 'DejaVu Sans Mono', monospace\" font-size=\"15\" style=\"white-space:pre\">\n{fills}{texts}</svg>\n"
    )
}

fn font_attributes(modifier: Modifier) -> String {
    let attributes = [
        (Modifier::BOLD, r#" font-weight="bold""#),
        (Modifier::DIM, r#" opacity="0.6""#),
        (Modifier::ITALIC, r#" font-style="italic""#),
        (Modifier::UNDERLINED, r#" text-decoration="underline""#),
    ];
    attributes.into_iter().filter(|(flag, _)| modifier.contains(*flag)).map(|(_, attribute)| attribute).collect()
}

fn escape_xml(text: &str) -> String {
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    // XML has no way to write these two.
    escaped.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
