//! A user's machine in a temporary folder: a project, a home, and a scripted model for the real binary.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use super::server::{Script, Server};
use super::terminal::Terminal;

/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Machine {
    /// The binary is always pointed at this, so it never looks for a server on the real machine.
    pub model: Server,
    pub variables: Vec<(String, String)>,
    folder: TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Machine {
    pub fn with(files: &[(&str, &str)]) -> Self {
        // Tests compare modes, and many systems give users the umask 002.
        nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
        let machine =
            Self { model: Server::start(Vec::new()), variables: Vec::new(), folder: tempfile::tempdir().unwrap() };
        for folder in ["project", "home", "galley"] {
            fs::create_dir(machine.outside(folder)).unwrap();
        }
        for (name, text) in files {
            machine.write(name, text);
        }
        machine
    }

    /// Makes the project a git repository on `main` with everything committed.
    pub fn committed(self) -> Self {
        self.git(&["init", "-q", "-b", "main"]);
        self.git(&["config", "user.name", "Test"]);
        self.git(&["config", "user.email", "test@example.invalid"]);
        self.git(&["add", "."]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "start"]);
        self
    }

    pub fn answering(self, scripts: Vec<Script>) -> Self {
        Self { model: Server::start(scripts), ..self }
    }

    pub fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Lets commands find the real toolchain, although their home is another.
    pub fn with_rust(self) -> Self {
        let rustup =
            std::env::var("RUSTUP_HOME").unwrap_or_else(|_| format!("{}/.rustup", std::env::var("HOME").unwrap()));
        self.with_variable("RUSTUP_HOME", &rustup)
    }

    /// A path beside the project. `galley` is `GALLEY_HOME`.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    pub fn at(&self, name: &str) -> PathBuf {
        self.outside("project").join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(name).parent().unwrap()).unwrap();
        fs::write(self.at(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.at(name)).unwrap()
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        let ran = Ran::of(self.program("git").args(arguments), b"");
        assert_eq!(ran.code, 0, "git {arguments:?}: {ran:?}");
        ran.stdout
    }

    /// Any program, in the project, with none of the real user's settings.
    pub fn program(&self, name: &str) -> Command {
        #[expect(clippy::disallowed_methods, reason = "the library's runner is private")]
        let mut command = Command::new(name);
        command.current_dir(self.at("")).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", self.outside("home")).env("GALLEY_HOME", self.outside("galley"));
        command.env("GALLEY_BASE_URL", &self.model.url).env("GALLEY_MODEL", "scripted");
        command.env("TERM", "xterm-256color").envs(self.variables.iter().cloned());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(&std::env::var("GALLEY_BIN").unwrap_or(env!("CARGO_BIN_EXE_galley").to_owned()));
        command.args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.pipe(b"", arguments)
    }

    pub fn pipe(&self, input: impl AsRef<[u8]>, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments), input.as_ref())
    }

    /// Starts the binary in a terminal of 120×40, and waits for its first frame.
    pub fn open(&self, arguments: &[&str]) -> Terminal {
        let terminal = Terminal::start(&self.command(arguments), (120, 40));
        terminal.wait_for("F1 help");
        terminal
    }
}

impl Ran {
    pub fn of(command: &mut Command, input: &[u8]) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // A command may end without reading its input.
        let _ = child.stdin.take().unwrap().write_all(input);
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Asserts the exit code, and that stdout or stderr has these words.
    #[track_caller]
    pub fn ended(self, code: i32, words: &str) -> Self {
        assert!(
            self.code == code && (self.stdout.contains(words) || self.stderr.contains(words)),
            "wanted {code} and {words:?}: {self:#?}"
        );
        self
    }

    /// Each line of stdout, all of which must be JSON.
    pub fn json(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Says that a test lacks a program or a kernel feature. It goes past the harness, which would swallow it.
pub fn say_not_run(what: &str) {
    let line = format!("NOT RUN: {what} ({})\n", std::thread::current().name().unwrap_or_default());
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// For a condition that gives no signal when it comes true, such as a file's content.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// `line 1` to `line COUNT`, with some lines replaced.
pub fn numbered(count: usize, replaced: &[(usize, &str)]) -> String {
    let line = |number| {
        replaced
            .iter()
            .find(|(at, _)| *at == number)
            .map_or(format!("line {number}\n"), |(_, text)| format!("{text}\n"))
    };
    (1..=count).map(line).collect()
}
