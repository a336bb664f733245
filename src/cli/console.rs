//! Printing and asking outside the workbench. A closed pipe is no error, but any other lost output is.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, bail};

use super::{FAILED, Stop, WRONG_USAGE};
use crate::protocol::Event;
use crate::repo::decode_valid_text;
use crate::tui::harmless;

/// Why a write to stdout failed. The command goes on, since it may be in the middle of an apply.
static LOST_OUTPUT: OnceLock<io::Error> = OnceLock::new();

/// A line of progress or an error, on stderr.
pub fn tell(text: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "{}", harmless(text.as_ref()));
}

/// Part of the result, on stdout.
pub fn print(text: &str) {
    write_out(harmless(text).as_bytes());
}

/// A diff: exact for a program, harmless for a terminal.
pub fn print_exact(bytes: &[u8]) {
    if io::stdout().is_terminal() { print(&String::from_utf8_lossy(bytes)) } else { write_out(bytes) }
}

/// Help or the version, in colour on a terminal. Gives the exit code.
pub fn print_help(help: &clap::Error) -> u8 {
    if io::stdout().is_terminal() {
        return help.print().map_or(FAILED, |()| 0);
    }
    print(&help.render().to_string());
    0
}

/// Rows in columns as wide as their longest cell.
pub fn print_table<const N: usize>(rows: impl Iterator<Item = [String; N]>) {
    let rows: Vec<_> = rows.map(|row| row.map(|cell| cell.replace('\n', " "))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0).min(80));
    for row in &rows {
        let line: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:<width$}  ")).collect();
        print(&format!("{}\n", line.trim_end()));
    }
}

pub fn print_json(value: &serde_json::Value) {
    write_out(format!("{value}\n").as_bytes());
}

/// The result of a command that has succeeded: `text`, or as JSON `fields`.
pub fn finish(json: bool, text: &str, fields: serde_json::Value) -> Result<u8> {
    let mut result = serde_json::json!({"type": "result", "ok": true, "exit_code": 0});
    fields.as_object().into_iter().flatten().for_each(|(name, value)| result[name] = value.clone());
    if json {
        print_json(&result)
    } else {
        print(&format!("{text}\n"))
    }
    Ok(0)
}

/// Bytes that Galley itself has made safe to show.
pub fn write_out(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    // Output with a gap in it could pass for whole.
    if LOST_OUTPUT.get().is_none()
        && let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush())
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        let _ = LOST_OUTPUT.set(error);
    }
}

/// Why stdout does not hold all that was printed, if it does not.
pub fn lost_output() -> Option<&'static io::Error> {
    LOST_OUTPUT.get()
}

/// Says what an apply, a commit or a recovery did.
pub fn report<'a>(events: impl IntoIterator<Item = &'a Event>) {
    for event in events {
        match event {
            Event::Notice { text, .. } => tell(text),
            event => crate::journal::describe_apply_or_commit(event).iter().for_each(tell),
        }
    }
}

/// Asks for a yes. Without a terminal nothing waits for a person, and the answer is no.
pub fn confirm(question: &str) -> bool {
    if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return false;
    }
    let _ = write!(io::stderr(), "{} [y/N] ", harmless(question));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok() && ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}

/// As `read_input`, for text as people save it.
pub fn read_text(what: &str, path: &Path, limit: usize) -> Result<String> {
    let bytes = read_input(what, path, limit)?;
    let text = decode_valid_text(&bytes).with_context(|| format!("the {what} is not UTF-8 text; convert it first"))?;
    Ok(text.replace("\r\n", "\n"))
}

/// All of a file, or of stdin for `-`, up to `limit` bytes.
pub fn read_input(what: &str, path: &Path, limit: usize) -> Result<Vec<u8>> {
    let source: Box<dyn Read> = match path == Path::new("-") {
        true if io::stdin().is_terminal() => {
            bail!(Stop(WRONG_USAGE, format!("the {what} is to come from stdin, but nothing is piped in")))
        }
        true => Box::new(io::stdin()),
        false => Box::new(
            File::open(path).with_context(|| format!("cannot open the {what} {}; check the path", path.display()))?,
        ),
    };
    let mut bytes = Vec::new();
    source
        .take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read the {what} {}", path.display()))?;
    if bytes.len() > limit {
        bail!("the {what} is over the limit of {} MiB; give a smaller one", limit >> 20);
    }
    Ok(bytes)
}
