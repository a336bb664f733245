//! A drawn screen as plain text, as text with colour codes, or as SVG.

use std::fmt::Write;

use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};
use unicode_width::UnicodeWidthStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Ansi,
    Svg,
}

const CELL: (usize, usize) = (9, 19);
const MARGIN: usize = 10;
const INK: u32 = 0xd4d8de;
const PAPER: u32 = 0x15181d;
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
struct Run<'a> {
    column: usize,
    width: usize,
    style: &'a Cell,
    text: String,
}

fn runs(cells: &[Cell]) -> Vec<Run<'_>> {
    let mut runs = Vec::<Run<'_>>::new();
    let mut column = 0;
    while let Some(cell) = cells.get(column) {
        let width = cell.symbol().width().max(1);
        match runs.last_mut() {
            Some(run) if run.style.style() == cell.style() => {
                run.text += cell.symbol();
                run.width += width;
            }
            _ => runs.push(Run { column, width, style: cell, text: cell.symbol().to_owned() }),
        }
        column += width;
    }
    runs
}

pub fn of(screen: &Buffer, format: Format) -> String {
    let rows: Vec<Vec<Run<'_>>> = screen.content.chunks(usize::from(screen.area.width).max(1)).map(runs).collect();
    let text =
        |row: &Vec<Run<'_>>| row.iter().map(|run| run.text.as_str()).collect::<String>().trim_end().to_owned() + "\n";
    match format {
        Format::Text => rows.iter().map(text).collect(),
        Format::Ansi => rows.iter().map(|row| row.iter().map(with_codes).collect::<String>() + "\x1b[0m\n").collect(),
        Format::Svg => svg(&rows, screen.area.width.into()),
    }
}

/// Written out here, since the terminal library's own codes depend on the environment.
fn with_codes(run: &Run<'_>) -> String {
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
        flags.iter().filter(|(flag, _)| run.style.modifier.contains(*flag)).map(|(_, code)| format!(";{code}")),
    );
    for (layer, colour) in [(38, run.style.fg), (48, run.style.bg)] {
        codes += &match (colour, number(colour)) {
            (Color::Rgb(red, green, blue), _) => format!(";{layer};2;{red};{green};{blue}"),
            (_, Some(number)) => format!(";{layer};5;{number}"),
            _ => String::new(),
        };
    }
    format!("\x1b[{codes}m{}", run.text)
}

fn number(colour: Color) -> Option<usize> {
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
    Some(match number(colour)? as u32 {
        named @ ..16 => NAMED[named as usize].1,
        cube @ ..232 => level((cube - 16) / 36) << 16 | level((cube - 16) / 6 % 6) << 8 | level((cube - 16) % 6),
        grey => (8 + 10 * (grey - 232)) * 0x01_0101,
    })
}

fn svg(rows: &[Vec<Run<'_>>], columns: usize) -> String {
    let width = columns * CELL.0 + 2 * MARGIN;
    let height = rows.len() * CELL.1 + 2 * MARGIN;
    let mut fills = format!("<rect width=\"{width}\" height=\"{height}\" rx=\"6\" fill=\"#{PAPER:06x}\"/>\n");
    let mut texts = String::new();
    for (row, run) in rows.iter().enumerate().flat_map(|(row, runs)| runs.iter().map(move |run| (row, run))) {
        let x = MARGIN + run.column * CELL.0;
        let y = MARGIN + row * CELL.1;
        let length = run.width * CELL.0;
        let has = |flag| run.style.modifier.contains(flag);
        let ink = rgb(run.style.fg).unwrap_or(INK);
        let paper = rgb(run.style.bg).unwrap_or(PAPER);
        let (ink, paper) = if has(Modifier::REVERSED) { (paper, ink) } else { (ink, paper) };
        if paper != PAPER {
            let _ = writeln!(
                fills,
                r##"<rect x="{x}" y="{y}" width="{length}" height="{}" fill="#{paper:06x}"/>"##,
                CELL.1
            );
        }
        if !run.text.trim().is_empty() {
            let flags = [
                (Modifier::BOLD, r#" font-weight="bold""#),
                (Modifier::DIM, r#" opacity="0.6""#),
                (Modifier::ITALIC, r#" font-style="italic""#),
                (Modifier::UNDERLINED, r#" text-decoration="underline""#),
            ];
            let flags: String =
                flags.into_iter().filter(|(flag, _)| has(*flag)).map(|(_, attribute)| attribute).collect();
            // XML has no way to write the last two.
            let text = run
                .text
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
                .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
            let _ = writeln!(
                texts,
                r##"<text x="{x}" y="{}" textLength="{length}" fill="#{ink:06x}"{flags}>{text}</text>"##,
                y + 14
            );
        }
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" xml:space=\"preserve\" \
         font-family=\"Menlo, Consolas, 'DejaVu Sans Mono', monospace\" font-size=\"15\" style=\"white-space:pre\">\n{fills}{texts}</svg>\n"
    )
}
