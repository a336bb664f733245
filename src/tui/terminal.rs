//! Takes over the terminal, and gives it back however Galley ends.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result, bail};
use crossterm::event::{DisableBracketedPaste, DisableFocusChange, EnableBracketedPaste, EnableFocusChange};
use crossterm::style::Print;
use crossterm::terminal::{
    EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use crossterm::{cursor, execute};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

/// Buttons and the wheel, but not each move of the pointer, as crossterm's capture would ask for.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";
const SAVE_TITLE: &str = "\x1b[22;2t";
const RESTORE_TITLE: &str = "\x1b[23;2t";

static USES_MOUSE: AtomicBool = AtomicBool::new(false);
static TAKEN: AtomicBool = AtomicBool::new(false);
/// While an editor has the terminal, Ctrl+C and Ctrl+\ are meant for it.
static EDITING: AtomicBool = AtomicBool::new(false);

/// The terminal is Galley's for as long as this lives.
pub struct Takeover;

impl Takeover {
    /// Also gives what has to be written ahead of the first frame.
    pub fn begin(uses_mouse: bool) -> Result<(Self, Vec<u8>)> {
        USES_MOUSE.store(uses_mouse, Ordering::SeqCst);
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
            let _ =
                writeln!(io::stderr(), "Galley has crashed. Your work is in its journal: `galley resume` opens it.");
            // A screen with a dead thread behind it would only seem to hang.
            std::process::exit(101);
        }));
        let mut opening = Vec::new();
        take(&mut opening).context("cannot set up the terminal; without one, use `galley exec`")?;
        Ok((Self, opening))
    }
}

impl Drop for Takeover {
    fn drop(&mut self) {
        give_back();
    }
}

fn take(output: &mut impl Write) -> io::Result<()> {
    enable_raw_mode()?;
    TAKEN.store(true, Ordering::SeqCst);
    let mouse = if USES_MOUSE.load(Ordering::SeqCst) { MOUSE_ON } else { "" };
    execute!(output, EnterAlternateScreen, EnableBracketedPaste, EnableFocusChange, Print(SAVE_TITLE), Print(mouse))
}

fn give_back() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        let _ =
            execute!(io::stdout(), EndSynchronizedUpdate, Print(MOUSE_OFF), Print(RESTORE_TITLE), DisableFocusChange);
        let _ = execute!(io::stdout(), DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
        let _ = disable_raw_mode();
    }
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
    let is_ours = |signal: &i32| !(EDITING.load(Ordering::SeqCst) && [SIGINT, SIGQUIT].contains(signal));
    thread::spawn(move || signals.forever().filter(is_ours).for_each(notify));
    Ok(())
}

/// Hands the terminal to the user's editor, on a file called like `path`, and gives what they saved.
pub fn edit(path: &Path, text: &[u8]) -> Result<Vec<u8>> {
    let set = |name: &str| std::env::var(name).ok().filter(|editor| !editor.trim().is_empty());
    let editor = set("VISUAL").or_else(|| set("EDITOR")).unwrap_or_else(|| "vi".to_owned());
    let folder = tempfile::Builder::new().prefix("galley-edit-").tempdir()?;
    let file = folder.path().join(path.file_name().unwrap_or_default());
    fs::write(&file, text)?;
    let mut command = Command::new("sh");
    // As in git, the variable is a shell line, and the file is only ever an argument.
    command.args(["-c", &format!("{editor} \"$@\""), "sh"]).arg(&file);
    if let Ok(keyboard) = File::open("/dev/tty") {
        command.stdin(keyboard);
    }
    give_back();
    EDITING.store(true, Ordering::SeqCst);
    let status = command.status();
    EDITING.store(false, Ordering::SeqCst);
    take(&mut io::stdout())?;
    if !status?.success() {
        bail!("{editor} failed, so nothing is changed. Set VISUAL or EDITOR to your editor.");
    }
    Ok(fs::read(file)?)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    use super::*;

    /// Runs again in a terminal of its own, where it takes the screen and panics on another thread.
    #[test]
    fn a_panic_gives_the_terminal_back_before_it_is_reported() {
        const INSIDE: &str = "GALLEY_TEST_PANIC";
        if std::env::var_os(INSIDE).is_some() {
            let (_takeover, opening) = Takeover::begin(false).unwrap();
            io::stdout().write_all(&opening).unwrap();
            let _ = thread::spawn(|| panic!("the cause")).join();
            return;
        }
        let pty = native_pty_system().openpty(PtySize::default()).unwrap();
        let mut inside = CommandBuilder::new(std::env::current_exe().unwrap());
        inside.args(["a_panic_gives_the_terminal_back", "--nocapture"]);
        inside.env(INSIDE, "1");
        inside.env("RUST_BACKTRACE", "0");
        let mut child = pty.slave.spawn_command(inside).unwrap();
        drop(pty.slave);
        let mut output = Vec::new();
        let mut shown = vt100::Parser::default();
        let _ = pty.master.try_clone_reader().unwrap().read_to_end(&mut output);
        shown.process(&output);

        assert_eq!(child.wait().unwrap().exit_code(), 101);
        assert!(String::from_utf8_lossy(&output).contains("\x1b[?1049h") && !shown.screen().alternate_screen());
        let text = shown.screen().contents();
        assert!(text.contains("the cause") && text.contains("`galley resume`"), "{text}");
        assert!(format!("{:?}", pty.master.get_termios().unwrap().local_flags).contains("ICANON"));
    }
}
