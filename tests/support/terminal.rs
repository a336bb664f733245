//! A program in a real PTY, and the screen that a terminal would show of it.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Condvar, LazyLock, Mutex};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use regex::Regex;

use super::machine::{PATIENCE, eventually};

pub struct Terminal {
    pty: Box<dyn MasterPty + Send>,
    keyboard: Mutex<Box<dyn Write + Send>>,
    child: Box<dyn Child + Send + Sync>,
    shown: Arc<(Mutex<vt100::Parser>, Condvar)>,
    written: Arc<Mutex<Vec<u8>>>,
}

fn size((cols, rows): (u16, u16)) -> PtySize {
    PtySize { rows, cols, pixel_width: 0, pixel_height: 0 }
}

impl Terminal {
    pub fn start(command: &Command, (columns, rows): (u16, u16)) -> Self {
        let pair = native_pty_system().openpty(size((columns, rows))).unwrap();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.cwd(command.get_current_dir().unwrap());
        builder.env_clear();
        for (name, value) in command.get_envs() {
            if let Some(value) = value {
                builder.env(name, value);
            }
        }
        let child = pair.slave.spawn_command(builder).unwrap();
        let shown = Arc::new((
            Mutex::new(vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0)),
            Condvar::new(),
        ));
        let mut output = pair.master.try_clone_reader().unwrap();
        let filled = shown.clone();
        let written = Arc::<Mutex<Vec<u8>>>::default();
        let kept = written.clone();
        std::thread::spawn(move || {
            let mut piece = [0; 16 << 10];
            while let Ok(length @ 1..) = output.read(&mut piece) {
                kept.lock().unwrap().extend(&piece[..length]);
                filled.0.lock().unwrap().process(&piece[..length]);
                filled.1.notify_all();
            }
        });
        Self { keyboard: Mutex::new(pair.master.take_writer().unwrap()), pty: pair.master, child, shown, written }
    }

    /// Presses these keys one by one: `\r` is Enter, `\t` Tab, `\x03` Ctrl+C.
    ///
    /// The workbench takes keys that arrive together for a paste. A pause between them would not be reliable on a busy
    /// machine, so an empty bracketed paste, which ends a burst and does nothing else, stands for each pause.
    pub fn keys(&self, keys: &str) -> &Self {
        const PAUSE: &str = "\x1b[200~\x1b[201~";
        static KEY: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?s)\x1b\[200~.*?\x1b\[201~|\x1b\].*?\x1b\\|\x1b\[[0-9;<]*.|\x1bO.|\x1b.|.").unwrap()
        });
        if !self.shown.0.lock().unwrap().screen().alternate_screen() {
            return self.burst(keys);
        }
        self.burst(&KEY.replace_all(keys, format!("{PAUSE}$0")))
    }

    /// Writes these bytes all at once, as a paste without brackets arrives.
    pub fn burst(&self, bytes: &str) -> &Self {
        self.keyboard.lock().unwrap().write_all(bytes.as_bytes()).unwrap();
        self
    }

    pub fn text(&self) -> String {
        self.shown.0.lock().unwrap().screen().contents()
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn(&vt100::Screen) -> bool) -> &Self {
        let (shown, changed) = &*self.shown;
        let (parser, waited) =
            changed.wait_timeout_while(shown.lock().unwrap(), PATIENCE, |parser| !holds(parser.screen())).unwrap();
        let screen = parser.screen().contents();
        drop(parser);
        assert!(!waited.timed_out(), "never happened: {what}\n{screen}");
        self
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> &Self {
        self.wait_until(text, |screen| screen.contents().contains(text))
    }

    /// For what leaves no mark on the screen.
    #[track_caller]
    pub fn wait_for_bytes(&self, bytes: &str) -> &Self {
        self.wait_until(&format!("{bytes:?}"), |_| {
            String::from_utf8_lossy(&self.written.lock().unwrap()).contains(bytes)
        })
    }

    #[track_caller]
    pub fn wait_without(&self, text: &str) -> &Self {
        self.wait_until(&format!("no more {text}"), |screen| !screen.contents().contains(text))
    }

    pub fn resize(&self, (columns, rows): (u16, u16)) -> &Self {
        self.shown.0.lock().unwrap().set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        self.pty.resize(size((columns, rows))).unwrap();
        self
    }

    pub fn pid(&self) -> i32 {
        self.child.process_id().unwrap() as i32
    }

    pub fn signal(&self, signal: i32) -> &Self {
        nix::sys::signal::kill(
            nix::unistd::Pid::from_raw(self.pid()),
            nix::sys::signal::Signal::try_from(signal).unwrap(),
        )
        .unwrap();
        self
    }

    pub fn exit_code(&mut self) -> u32 {
        eventually("the program ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().exit_code()
    }

    /// Waits until the terminal is as a shell expects it: its own screen, a cursor, and whole lines echoed.
    #[track_caller]
    pub fn assert_restored(&self) {
        self.wait_until("the terminal is given back", |screen| {
            !screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste()
        });
        let modes = format!("{:?}", self.pty.get_termios().unwrap().local_flags);
        assert!(modes.contains("ICANON") && modes.contains("ECHO "), "{modes}");
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|ended| ended.is_none()) {
            self.signal(libc::SIGKILL);
            let _ = self.child.wait();
        }
    }
}
