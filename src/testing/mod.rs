//! Scratch projects and small builders for the library's tests.

mod live;
pub mod scripted_model;
#[path = "../../tests/support/server.rs"]
pub mod server;
pub mod services;
#[path = "../../tests/support/small_window.rs"]
pub mod small_window;

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::config::{Config, Folders, Inputs};
use crate::repo::{Layer, Mode, Project, RelPath, Version};
pub use live::Live;

/// A project in a temporary folder, with Galley's data and cache beside it.
pub struct Scratch {
    pub project: Project,
    folder: TempDir,
}

impl Scratch {
    pub fn with(files: &[(&str, &str)]) -> Self {
        // Tests compare modes, and many systems give users the umask 002.
        nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("project")).unwrap();
        let scratch = Self { project: Self::find(&folder), folder };
        for (name, text) in files {
            scratch.write(name, text);
        }
        scratch
    }

    fn find(folder: &TempDir) -> Project {
        let at = |name: &str| folder.path().join(name);
        Project::find(&at("project"), &at("data"), &at("cache")).unwrap()
    }

    /// Makes it a git repository on `main` with everything committed.
    pub fn committed(mut self) -> Self {
        self.git(&["init", "-q", "-b", "main"]);
        self.git(&["config", "user.name", "Test"]);
        self.git(&["config", "user.email", "test@example.invalid"]);
        self.git(&["add", "-f", "."]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "start"]);
        self.project = Self::find(&self.folder);
        self
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        let mut git = program("git");
        git.args(arguments).current_dir(&self.project.root).env("GIT_CONFIG_GLOBAL", "/dev/null");
        let output = git.output().unwrap();
        assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// The settings of a user whose own file holds `settings`.
    pub fn config(&self, settings: &str) -> Config {
        let folders = Folders::under(self.folder.path().canonicalize().unwrap());
        fs::write(folders.settings_file(), settings).unwrap();
        let project_root = self.project.root.clone();
        let project_data = self.project.data.clone();
        let inputs = Inputs {
            folders,
            project_root,
            project_data,
            variables: Default::default(),
            flags: Vec::new(),
            trusted: false,
            compat: Default::default(),
        };
        Config::load(inputs).unwrap()
    }

    pub fn at(&self, name: &str) -> PathBuf {
        self.project.root.join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(name).parent().unwrap()).unwrap();
        fs::write(self.at(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.at(name)).unwrap()
    }
}

/// Goes past the harness, which would swallow it.
pub fn say_not_run(what: &str) {
    writeln!(std::io::stderr(), "NOT RUN: {what} ({})", std::thread::current().name().unwrap_or_default()).unwrap();
}

pub fn path(name: &str) -> RelPath {
    RelPath::new(name).unwrap()
}

/// A program for a test to run in its own way. The product runs programs through `crate::process`.
#[expect(clippy::disallowed_methods)]
pub fn program(name: impl AsRef<std::ffi::OsStr>) -> std::process::Command {
    std::process::Command::new(name)
}

pub fn file(bytes: impl AsRef<[u8]>) -> Option<Version> {
    Some(Version::new(Mode::PLAIN, bytes.as_ref()))
}

pub fn layer(files: &[(&str, Option<&str>)]) -> Layer {
    files.iter().map(|(name, text)| (path(name), text.and_then(file))).collect()
}

/// `line 1` to `line COUNT`, with some lines replaced.
pub fn numbered(count: usize, replaced: &[(usize, &str)]) -> String {
    let line = |number| match replaced.iter().find(|(at, _)| *at == number) {
        Some((_, text)) => format!("{text}\n"),
        None => format!("line {number}\n"),
    };
    (1..=count).map(line).collect()
}

/// Property tests use one seed, so that a failure repeats.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}
