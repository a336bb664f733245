//! Printing and asking outside the workbench. A closed pipe is no error, but any other lost output is.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, bail};

use super::status::{Status, wrong_usage};
use crate::session::workflows::apply::Confirm;
use crate::text::decode_valid_text;
use crate::tui::harmless;

/// Why a write to stdout failed. The command goes on, since it may be in the middle of an apply.
static LOST_OUTPUT: OnceLock<io::Error> = OnceLock::new();

/// A line of progress or an error, on stderr.
pub fn tell(text: impl AsRef<str>) {
    write_err(&format!("{}\n", text.as_ref()));
}

pub fn write_err(text: &str) {
    if let Err(error) = io::stderr().write_all(harmless(text).as_bytes()) {
        tracing::debug!("stderr cannot be written: {error}");
    }
}

/// Part of the result, on stdout, for a command that prints as it goes.
pub fn print(text: &str) {
    write_out(harmless(text).as_bytes());
}

/// Help or the version, in colour on a terminal.
pub fn print_help(help: &clap::Error) -> Status {
    if io::stdout().is_terminal() {
        return Status::success_if(help.print().is_ok());
    }
    print(&help.render().to_string());
    Status::SUCCESS
}

pub fn print_json(value: &serde_json::Value) {
    write_out(format!("{value}\n").as_bytes());
}

/// Bytes that Galley itself has made safe to show.
pub fn write_out(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    // Nothing is written after a failure, since output with a gap in it could pass for whole.
    if LOST_OUTPUT.get().is_none()
        && let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush())
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        LOST_OUTPUT.get_or_init(|| error);
    }
}

/// Why stdout does not hold all that was printed, if it does not.
pub fn lost_output() -> Option<&'static io::Error> {
    LOST_OUTPUT.get()
}

fn has_person() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// `confirm`, if there is a terminal to ask on.
pub fn person() -> Option<Confirm<'static>> {
    has_person().then_some(&confirm)
}

/// Asks for a yes. Without a terminal nothing waits for a person, and the answer is no.
pub fn confirm(question: &str) -> bool {
    if !has_person() {
        return false;
    }
    write_err(&format!("{question} [y/N] "));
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
    let source: Box<dyn Read> = if path != Path::new("-") {
        let file = File::open(path);
        Box::new(file.with_context(|| format!("cannot open the {what} {}; check the path", path.display()))?)
    } else if io::stdin().is_terminal() {
        bail!(wrong_usage(format!("the {what} is to come from stdin, but nothing is piped in")))
    } else {
        Box::new(io::stdin())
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
