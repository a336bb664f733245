//! Galley's diagnostic log: one line for each `tracing` event, redacted, in a file of bounded size.
//!
//! Every Galley process of a user appends to the same file. `galley doctor` names it.

use std::cell::Cell;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::Mutex;
use tracing::Subscriber;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::error::{ErrorCode, Failure};
use crate::policy::Redactor;

/// A file that reaches this size is renamed to `NAME.1`, which replaces the one before.
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_LINE_CHARS: usize = 2_000;
const LEVEL_VARIABLE: &str = "GALLEY_LOG";

/// The log of this process, once `start` has run.
static CURRENT: Mutex<Option<Arc<LogFile>>> = Mutex::new(None);

thread_local! {
    static IS_MAKING_REDACTOR: Cell<bool> = const { Cell::new(false) };
}

/// Sends this process's `tracing` events to the file at `path`, at the level that `GALLEY_LOG` names.
///
/// `make_redactor` is called for the first line, since searching the variables for secrets would delay the first frame.
pub fn start(path: PathBuf, make_redactor: impl Fn() -> Redactor + Send + Sync + 'static) -> Result<()> {
    let level = parse_level(&std::env::var(LEVEL_VARIABLE).unwrap_or_default())?;
    let file = Arc::new(LogFile::new(path, make_redactor));
    // A process has one subscriber. A second start, as in `galley eval`, keeps the first log.
    if tracing::subscriber::set_global_default(subscriber(file.clone(), level)).is_ok() {
        *CURRENT.lock() = Some(file);
    }
    Ok(())
}

/// Redacts later lines with a redactor that knows more secrets.
///
/// The log never asks for a project's secrets, because finding them takes locks and runs git, which logs.
pub fn set_redactor(redactor: &Redactor) {
    if let Some(file) = &*CURRENT.lock() {
        *file.redactor.lock() = Some(redactor.always_scanning());
    }
}

fn parse_level(name: &str) -> Result<LevelFilter, Failure> {
    match name.trim() {
        "" => Ok(LevelFilter::INFO),
        name => name.parse().map_err(|_| {
            let message = format!("{LEVEL_VARIABLE} is {name:?}; set it to off, error, warn, info or debug");
            Failure::new(ErrorCode::InvalidArguments, message)
        }),
    }
}

fn subscriber(file: Arc<LogFile>, level: LevelFilter) -> impl Subscriber + Send + Sync {
    let lines = tracing_subscriber::fmt::layer().without_time().with_writer(file).log_internal_errors(false);
    // Libraries log whole requests, so only Galley's own events are written.
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level))
}

struct LogFile {
    path: PathBuf,
    make_redactor: Box<dyn Fn() -> Redactor + Send + Sync>,
    redactor: Mutex<Option<Redactor>>,
}

impl LogFile {
    fn new(path: PathBuf, make_redactor: impl Fn() -> Redactor + Send + Sync + 'static) -> Self {
        Self { path, make_redactor: Box::new(make_redactor), redactor: Mutex::new(None) }
    }

    /// People attach a log to bug reports, so it is redacted even where `[secrets] scan` is off.
    fn redactor(&self) -> Redactor {
        let make = || {
            IS_MAKING_REDACTOR.set(true);
            let redactor = (self.make_redactor)();
            IS_MAKING_REDACTOR.set(false);
            redactor.always_scanning()
        };
        self.redactor.lock().get_or_insert_with(make).clone()
    }

    fn append(&self, event: &str) -> io::Result<()> {
        // An event from inside `make_redactor` would wait for the redactor's lock, so it is dropped.
        if IS_MAKING_REDACTOR.get() {
            return Ok(());
        }
        let redactor = self.redactor();
        // The cut comes after redaction, since half of a secret would not be recognised.
        let text = one_line(redactor.redact(event).trim());
        let line = format!("{:.3} {} {text}\n", Timestamp::now(), std::process::id());
        let file = self.open()?;
        if file.metadata()?.len() < MAX_FILE_BYTES {
            return (&file).write_all(line.as_bytes());
        }
        fs::rename(&self.path, self.path.with_added_extension("1"))?;
        self.open()?.write_all(line.as_bytes())
    }

    /// The file is opened for each line, because another process may have renamed it.
    fn open(&self) -> io::Result<fs::File> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.path.parent().unwrap_or(Path::new(".")))?;
        OpenOptions::new().append(true).create(true).mode(0o600).open(&self.path)
    }
}

/// The subscriber formats an event whole, and passes it to `write` in one call.
impl Write for &LogFile {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.append(&String::from_utf8_lossy(event))?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Escapes control characters, so that an event can neither forge a line nor act on a terminal.
fn one_line(text: &str) -> String {
    let mut line = String::new();
    for character in text.chars().take(MAX_LINE_CHARS) {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::config::SecretsSettings;

    const SECRET: &str = "vN3q8Lr2Zx7Wk4Tb9Ys1";

    fn log_in(folder: &Path, work: impl FnOnce()) -> PathBuf {
        let path = folder.join("logs/galley.log");
        let redactor =
            Redactor::new(&SecretsSettings { scan: false, ..SecretsSettings::default() }, vec![SECRET.to_owned()]);
        let file = Arc::new(LogFile::new(path.clone(), move || redactor.clone()));
        tracing::subscriber::with_default(subscriber(file, LevelFilter::INFO), work);
        path
    }

    #[test]
    fn an_event_is_one_redacted_line_that_only_the_user_can_read() {
        let folder = tempfile::tempdir().unwrap();
        let path = log_in(folder.path(), || {
            tracing::warn!(cause = %format!("bad key {SECRET}\nsecond line"), "the hook failed");
            tracing::warn!("{} {SECRET}", "x".repeat(MAX_LINE_CHARS - 35));
            tracing::debug!("below the level");
            tracing::warn!(target: "hyper", "a library's request");
        });
        let text = fs::read_to_string(&path).unwrap();
        assert_eq!(text.lines().count(), 2, "{text}");
        assert!(text.contains(r"the hook failed cause=bad key [REDACTED]\nsecond line"), "{text}");
        assert!(!text.contains(&SECRET[..4]), "{text}");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn the_log_keeps_two_files_of_bounded_size_and_the_newest_line() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("logs/galley.log");
        for round in ["first", "second"] {
            log_in(folder.path(), || tracing::info!("before the {round} round"));
            OpenOptions::new().write(true).open(&path).unwrap().set_len(MAX_FILE_BYTES).unwrap();
            log_in(folder.path(), || tracing::info!("after the {round} round"));
        }
        let newest = fs::read_to_string(&path).unwrap();
        assert!(newest.lines().count() == 1 && newest.contains("after the second round"), "{newest}");
        assert!(fs::read_to_string(path.with_added_extension("1")).unwrap().contains("before the second round"));
        assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 2);
    }

    #[test]
    fn a_level_is_read_in_any_case_and_an_unknown_one_is_refused() {
        assert_eq!(parse_level(" DEBUG "), Ok(LevelFilter::DEBUG));
        assert_eq!(parse_level(""), Ok(LevelFilter::INFO));
        assert_eq!(parse_level("loud").unwrap_err().code, ErrorCode::InvalidArguments);
    }
}
