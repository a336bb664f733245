//! Helpers for the stage's tests. Every file, process and socket that they aim at is their own.

/// Makes a test for each back end out of functions that take one.
macro_rules! on_both_stages {
    ($($test:ident),* $(,)?) => {
        on_both_stages!(overlay, Overlay: $($test)*);
        on_both_stages!(copy, Copy: $($test)*);
    };
    ($module:ident, $choice:ident: $($test:ident)*) => {
        mod $module {
            $(#[test]
            fn $test() {
                if super::is_available(super::StageChoice::$choice) {
                    super::$test(super::StageChoice::$choice);
                }
            })*
        }
    };
}

mod acts;
#[cfg(target_os = "linux")]
mod attributes;
mod benchmark;
mod choosing;
mod classes;
mod home;
mod packages;
mod private_folders;
mod processes;
mod renames;
mod traps;
mod twin;

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use super::program_path::find_program;
#[cfg(target_os = "linux")]
use super::sandbox::system;
use super::*;
use crate::config::{Folders, SandboxSettings, Settings, StageChoice};
use crate::testing::{Scratch, layer, path, say_not_run};

const PATIENCE: Duration = Duration::from_secs(60);
const NOBODY: u32 = 65534;

/// Set in a second process that a test starts to play one part of it.
const PART: &str = "GALLEY_TEST_PART";

fn is_available(choice: StageChoice) -> bool {
    let scratch = Scratch::with(&[]);
    let found = probe(&scratch.project, &options(&scratch, choice));
    if !found.confined {
        say_not_run(&found.gaps.join("; "));
    }
    found.confined
}

fn options(scratch: &Scratch, stage: StageChoice) -> StageOptions {
    let settings = Settings { sandbox: SandboxSettings { stage, ..Default::default() }, ..Settings::default() };
    StageOptions { settings, folders: Folders::under(scratch.project.data.clone()) }
}

fn open(scratch: &Scratch, choice: StageChoice, role: StageRole) -> Stage {
    Stage::open(&scratch.project, role, &options(scratch, choice)).unwrap()
}

fn open_with(scratch: &Scratch, choice: StageChoice, adjust: impl FnOnce(&mut SandboxSettings)) -> Stage {
    let mut options = options(scratch, choice);
    adjust(&mut options.settings.sandbox);
    Stage::open(&scratch.project, StageRole::Agent, &options).unwrap()
}

/// The harness's arguments that run the current test alone.
fn this_test() -> [String; 3] {
    [std::thread::current().name().unwrap(), "--exact", "--nocapture"].map(str::to_owned)
}

/// The current test once more, in a process of its own.
fn again(part: impl AsRef<std::ffi::OsStr>) -> std::process::Command {
    // This path runs even for a user who cannot enter the build folder.
    let mut command = crate::testing::program(if cfg!(target_os = "linux") {
        "/proc/self/exe".into()
    } else {
        std::env::current_exe().unwrap()
    });
    command.args(this_test()).env(PART, part).current_dir("/");
    command
}

fn as_nobody(command: &mut std::process::Command) -> &mut std::process::Command {
    command.uid(NOBODY).gid(NOBODY).env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", "/nonexistent")
}

fn assert_passes(command: &mut std::process::Command) {
    let ended = command.stdin(std::process::Stdio::null()).output().unwrap();
    let said = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into_owned();
    for (_, what) in said.lines().filter_map(|line| line.split_once("NOT RUN: ")) {
        writeln!(std::io::stderr(), "NOT RUN: {what}").unwrap();
    }
    assert!(ended.status.success() && said.contains("1 passed"), "{said}");
}

fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// An argument for `sleep` by which to know the process.
fn unique_seconds() -> String {
    format!("120.{}", fastrand::u64(..))
}

fn sleepers(seconds: &str) -> Vec<i32> {
    let sleeps = |process: &PathBuf| {
        fs::read(process.join("cmdline")).is_ok_and(|line| line == format!("sleep\0{seconds}\0").as_bytes())
    };
    file_ops::entries(Path::new("/proc"))
        .filter(sleeps)
        .filter_map(|process| process.file_name()?.to_str()?.parse().ok())
        .collect()
}

fn is_running(seconds: &str) -> bool {
    !sleepers(seconds).is_empty()
}

struct Ran {
    exit: Exit,
    output: String,
    collected: Collected,
}

impl Ran {
    /// Each change as `path: old -> new`.
    fn changes(&self) -> Vec<String> {
        let text = |version: &Option<crate::repo::Version>| {
            version.as_ref().map_or("none".into(), |version| String::from_utf8_lossy(version.bytes()).trim().to_owned())
        };
        self.collected
            .proposals
            .iter()
            .map(|change| format!("{}: {} -> {}", change.write.path, text(&change.write.old), text(&change.write.new)))
            .collect()
    }
}

fn run_watching(stage: &mut Stage, layer: &Layer, line: &str, mut watch: impl FnMut(&str, &CancellationToken)) -> Ran {
    let mut output = String::new();
    let cancel = CancellationToken::new();
    stage.show(layer).unwrap();
    let exit = stage.run(&Command::shell(line, Duration::from_secs(60)), &cancel, &mut |piece| {
        output += &String::from_utf8_lossy(piece);
        watch(&output, &cancel);
    });
    Ran { exit: exit.unwrap(), output, collected: stage.collect().unwrap() }
}

fn run(stage: &mut Stage, layer: &Layer, line: &str) -> Ran {
    run_watching(stage, layer, line, |_, _| {})
}

fn run_unconfined(stage: &mut Stage, line: &str) -> Ran {
    let command = Command { confinement: Confinement::Unconfined, ..Command::shell(line, PATIENCE) };
    let mut output = Vec::new();
    stage.show(&Layer::new()).unwrap();
    let exit = stage.run(&command, &CancellationToken::new(), &mut |piece| output.extend(piece)).unwrap();
    Ran { exit, output: String::from_utf8_lossy(&output).into_owned(), collected: stage.collect().unwrap() }
}
