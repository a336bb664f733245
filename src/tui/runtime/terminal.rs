//! Takes over the terminal, and gives it back however Galley ends.

use std::cell::Cell;
use std::io::{self, Write};
use std::panic::{self, PanicHookInfo};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result};
use crossterm::event::{DisableBracketedPaste, DisableFocusChange, EnableBracketedPaste, EnableFocusChange};
use crossterm::style::Print;
use crossterm::terminal::{
    EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use crossterm::{cursor, execute};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::config::UiSettings;

/// Buttons and the wheel, but not each move of the pointer, as crossterm's capture would ask for.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";
const SAVE_TITLE: &str = "\x1b[22;2t";
const RESTORE_TITLE: &str = "\x1b[23;2t";

/// Rust's own exit code for a panic.
const CRASHED: i32 = 101;

// These are global because the panic hook and the thread that waits for signals read them.
static USES_MOUSE: AtomicBool = AtomicBool::new(false);
static IS_TAKEN: AtomicBool = AtomicBool::new(false);
/// Another program has the terminal, so Ctrl+C and Ctrl+\ are meant for it.
static IS_HANDED_OVER: AtomicBool = AtomicBool::new(false);

thread_local! {
    static PANIC_IS_FATAL: Cell<bool> = const { Cell::new(false) };
}

/// For a thread without which the screen would only seem to hang.
pub fn exit_if_this_thread_panics() {
    PANIC_IS_FATAL.set(true);
}

/// The terminal is Galley's for as long as this lives.
pub struct Takeover;

impl Takeover {
    /// Adds to `output` what has to be written ahead of the first frame.
    ///
    /// From now on, a panic on this thread gives the terminal back and ends Galley. A panic on another, such as a
    /// session's job, leaves the screen up: it is logged, and `report_panic` gets a sentence for the user.
    pub fn begin(
        settings: &UiSettings,
        output: &mut Vec<u8>,
        report_panic: impl Fn(String) + Send + Sync + 'static,
    ) -> Result<Self> {
        USES_MOUSE.store(settings.mouse, Ordering::SeqCst);
        exit_if_this_thread_panics();
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| on_panic(panic, &print, &report_panic)));
        take(output).context("cannot set up the terminal; without one, use `galley exec`")?;
        Ok(Self)
    }
}

impl Drop for Takeover {
    fn drop(&mut self) {
        give_back();
    }
}

fn on_panic(panic: &PanicHookInfo<'_>, print: impl Fn(&PanicHookInfo<'_>), report: impl Fn(String)) {
    tracing::error!("thread {} {panic}", thread::current().name().unwrap_or("without a name"));
    if PANIC_IS_FATAL.get() {
        give_back();
        print(panic);
        // If even this cannot be written, nobody is left to tell.
        let _ = writeln!(io::stderr(), "Galley has crashed. Your work is in its journal: `galley resume` opens it.");
        std::process::exit(CRASHED);
    } else if IS_TAKEN.load(Ordering::SeqCst) || IS_HANDED_OVER.load(Ordering::SeqCst) {
        report("Some of Galley's work has crashed. `galley doctor` names the log, which has the details.".to_owned());
    } else {
        print(panic);
    }
}

fn take(output: &mut impl Write) -> io::Result<()> {
    enable_raw_mode()?;
    IS_TAKEN.store(true, Ordering::SeqCst);
    let mouse = if USES_MOUSE.load(Ordering::SeqCst) { MOUSE_ON } else { "" };
    execute!(output, EnterAlternateScreen, EnableBracketedPaste, EnableFocusChange, Print(SAVE_TITLE), Print(mouse))
}

fn give_back() {
    if !IS_TAKEN.swap(false, Ordering::SeqCst) {
        return;
    }
    let screen = execute!(
        io::stdout(),
        EndSynchronizedUpdate,
        Print(MOUSE_OFF),
        Print(RESTORE_TITLE),
        DisableFocusChange,
        DisableBracketedPaste,
        LeaveAlternateScreen,
        cursor::Show
    );
    let modes = disable_raw_mode();
    if let Err(error) = screen.and(modes) {
        tracing::warn!("the terminal cannot be restored: {error}");
    }
}

/// Gives the terminal back while `program` runs.
pub fn hand_over<T>(program: impl FnOnce() -> T) -> io::Result<T> {
    IS_HANDED_OVER.store(true, Ordering::SeqCst);
    give_back();
    let result = program();
    let taken = take(&mut io::stdout());
    IS_HANDED_OVER.store(false, Ordering::SeqCst);
    taken?;
    Ok(result)
}

/// Stops Galley as Ctrl+Z stops any program, and returns once the shell has continued it.
pub fn suspend() -> io::Result<()> {
    give_back();
    nix::sys::signal::killpg(nix::unistd::getpgrp(), nix::sys::signal::Signal::SIGTSTP)?;
    take(&mut io::stdout())
}

/// Calls `notify` with each signal that asks Galley to end.
pub fn on_signals(notify: impl Fn(i32) + Send + 'static) -> io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    thread::spawn(move || {
        for signal in signals.forever() {
            let is_for_another_program = IS_HANDED_OVER.load(Ordering::SeqCst) && [SIGINT, SIGQUIT].contains(&signal);
            if !is_for_another_program {
                notify(signal);
            }
        }
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    use super::*;

    /// Runs again in a terminal of its own.
    /// There it takes the screen, and panics first in a job and then on its own thread.
    #[test]
    fn only_a_panic_of_the_screen_gives_the_terminal_back_and_ends_galley() {
        const INSIDE: &str = "GALLEY_TEST_PANIC";
        if std::env::var_os(INSIDE).is_some() {
            let (sender, reports) = std::sync::mpsc::channel();
            let mut opening = Vec::new();
            let _takeover =
                Takeover::begin(&UiSettings::default(), &mut opening, move |text| sender.send(text).unwrap()).unwrap();
            io::stdout().write_all(&opening).unwrap();
            thread::spawn(|| panic!("in a job")).join().unwrap_err();
            assert!(IS_TAKEN.load(Ordering::SeqCst) && reports.try_recv().is_ok());
            panic!("the cause");
        }
        let pty = native_pty_system().openpty(PtySize::default()).unwrap();
        let mut inside = CommandBuilder::new(std::env::current_exe().unwrap());
        inside.args(["only_a_panic_of_the_screen", "--nocapture"]);
        inside.env(INSIDE, "1");
        inside.env("RUST_BACKTRACE", "0");
        let mut child = pty.slave.spawn_command(inside).unwrap();
        drop(pty.slave);
        let mut output = Vec::new();
        let mut shown = vt100::Parser::default();
        // Reading a terminal whose program has ended is an error, after all of the output.
        let _ = pty.master.try_clone_reader().unwrap().read_to_end(&mut output);
        shown.process(&output);

        assert_eq!(child.wait().unwrap().exit_code(), 101);
        assert!(String::from_utf8_lossy(&output).contains("\x1b[?1049h") && !shown.screen().alternate_screen());
        let text = shown.screen().contents();
        assert!(text.contains("the cause") && text.contains("`galley resume`"), "{text}");
        assert!(!String::from_utf8_lossy(&output).contains("in a job"));
        assert!(format!("{:?}", pty.master.get_termios().unwrap().local_flags).contains("ICANON"));
    }
}
