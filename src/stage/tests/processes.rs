//! Limits, the end of a command's processes, and the terminal.

use std::io::Read;
use std::num::NonZeroU64;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;
use crate::config::Seconds;

on_both_stages!(
    each_limit_stops_a_command_and_names_itself,
    reserving_address_space_is_not_using_memory,
    endless_output_is_stopped,
    a_command_that_keeps_forking_is_stopped,
    nothing_outlives_its_call_however_it_detaches,
    nothing_outlives_a_galley_that_is_killed,
    a_shell_has_job_control_and_gives_the_terminal_back,
);

fn each_limit_stops_a_command_and_names_itself(choice: StageChoice) {
    let scratch = Scratch::with(&[]);
    let mut stage = open_with(&scratch, choice, |sandbox| {
        sandbox.cpu_secs = Some(Seconds(1));
        sandbox.mem_mb = NonZeroU64::new(50);
        sandbox.disk_mb = NonZeroU64::new(100);
    });
    let spin = run_unconfined(&mut stage, "while :; do :; done & while :; do :; done").exit;
    let hoard = run(&mut stage, &Layer::new(), "perl -e '$x = q(x) x $ARGV[0]; sleep 60' 70000000").exit;
    // The copy's links into the user's Cargo folder count too, and take some megabytes.
    let fill = run(&mut stage, &Layer::new(), "mkdir .cache; head -c 110M /dev/zero > .cache/big; sleep 60").exit;
    assert_eq!(run(&mut stage, &Layer::new(), "test ! -e target").exit, Exit::Code(0), "the stage is usable again");
    let wait =
        run_unconfined(&mut open_with(&scratch, choice, |sandbox| sandbox.timeout_secs = Some(Seconds(1))), "sleep 60")
            .exit;
    for (exit, expected, setting) in [
        (spin, Exit::CpuLimit { secs: 1 }, "cpu_secs"),
        (hoard, Exit::MemoryLimit { mb: 50 }, "mem_mb"),
        (fill, Exit::DiskLimit { mb: 100 }, "disk_mb"),
        (wait, Exit::TimedOut { secs: 1 }, "timeout_secs"),
    ] {
        assert_eq!(exit, expected);
        assert!(exit.to_string().contains(setting));
    }
}

fn reserving_address_space_is_not_using_memory(choice: StageChoice) {
    let scratch =
        Scratch::with(&[("A.java", "class A { public static void main(String[] a) {} }"), ("a.rs", "fn main() {}")]);
    let mut stage = open_with(&scratch, choice, |sandbox| sandbox.mem_mb = NonZeroU64::new(400));
    for (program, arguments) in [
        ("node", "-e 'new WebAssembly.Memory({initial: 1}); setTimeout(() => {}, 250)'"),
        ("java", "-Xmx4g A.java"),
        ("rustc", "--emit=metadata a.rs"),
    ] {
        if find_program(program).is_none() {
            say_not_run(&format!("{program} is not installed"));
            continue;
        }
        let ran = run(&mut stage, &Layer::new(), &format!("{program} {arguments}"));
        assert!(ran.exit.is_success(), "{program}: {} {}", ran.exit, ran.output);
    }
}

fn a_command_that_keeps_forking_is_stopped(choice: StageChoice) {
    let scratch = Scratch::with(&[]);
    let mut stage = open_with(&scratch, choice, |_| {});
    let ran = run(&mut stage, &Layer::new(), "perl -e 'fork or last for 1..2100; sleep 60'");
    assert_eq!(ran.exit, Exit::ProcessLimit { count: 2048 });
}

fn endless_output_is_stopped(choice: StageChoice) {
    let scratch = Scratch::with(&[]);
    let command = Command::shell("cat /dev/zero", PATIENCE);
    let exit = open(&scratch, choice, StageRole::Agent).run(&command, &CancellationToken::new(), &mut |_| {});
    assert_eq!(exit.unwrap(), Exit::OutputLimit { mb: 2048 });
}

/// Leaves three sleepers behind in three ways, and ends once all of them run.
fn detaching(seconds: &str) -> String {
    let sleeper = format!("sleep {seconds} >/dev/null 2>&1 &");
    format!("{sleeper} nohup {sleeper} (setsid {sleeper}); until [ $(pgrep -cxf 'sleep {seconds}') = 3 ]; do :; done")
}

fn nothing_outlives_its_call_however_it_detaches(choice: StageChoice) {
    let scratch = Scratch::with(&[]);
    let seconds = unique_seconds();
    let mut stage = open(&scratch, choice, StageRole::Agent);
    assert!(run(&mut stage, &Layer::new(), &detaching(&seconds)).exit.is_success() && !is_running(&seconds));
    assert!(run_unconfined(&mut stage, &detaching(&seconds)).exit.is_success() && !is_running(&seconds));
    run(&mut stage, &Layer::new(), &format!("{}; kill -KILL $PPID", detaching(&seconds)));
    let admitted = probe(&scratch.project, &options(&scratch, choice)).gaps.concat().contains("outlive");
    assert!(admitted || !is_running(&seconds), "a command cannot kill its keeper");

    let seconds = unique_seconds();
    crate::testing::program("bash").args(["-c", &detaching(&seconds)]).status().unwrap();
    let controls = sleepers(&seconds);
    for pid in &controls {
        kill(Pid::from_raw(*pid), Signal::SIGKILL).unwrap();
    }
    assert_eq!(controls.len(), 3);
}

fn nothing_outlives_a_galley_that_is_killed(choice: StageChoice) {
    if let Ok(seconds) = std::env::var(PART) {
        let line = format!("{}; sleep {seconds}", detaching(&seconds));
        run(&mut open(&Scratch::with(&[]), choice, StageRole::Agent), &Layer::new(), &line);
        return;
    }
    let seconds = unique_seconds();
    let leftovers = tempfile::tempdir().unwrap();
    let mut galley = again(&seconds)
        .env("TMPDIR", leftovers.path())
        .process_group(0)
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the command runs", || sleepers(&seconds).len() == 4);
    kill(Pid::from_raw(-(galley.id() as i32)), Signal::SIGKILL).unwrap();
    galley.wait().unwrap();
    wait_until("its processes are gone", || !is_running(&seconds));
}

fn a_shell_has_job_control_and_gives_the_terminal_back(choice: StageChoice) {
    if std::env::var_os(PART).is_some() {
        return play_galley_shell(choice);
    }
    let terminal = portable_pty::native_pty_system().openpty(Default::default()).unwrap();
    let mut command = portable_pty::CommandBuilder::new(std::env::current_exe().unwrap());
    command.args(this_test());
    command.env(PART, "shell");
    command.env("HISTFILE", "/dev/null");
    let mut galley = terminal.slave.spawn_command(command).unwrap();
    drop(terminal.slave);
    let mut screen = terminal.master.try_clone_reader().unwrap();
    let mut keys = terminal.master.take_writer().unwrap();
    let mut seen = String::new();
    let mut expect = |text: &str| {
        while !seen.contains(text) {
            let mut piece = [0; 1024];
            let count = screen.read(&mut piece).unwrap_or(0);
            assert!(count > 0, "no {text:?} in {seen}");
            seen += &String::from_utf8_lossy(&piece[..count]);
        }
    };
    let seconds = unique_seconds();
    expect("shell is next");
    writeln!(keys, "sleep {seconds}").unwrap();
    wait_until("the job runs", || is_running(&seconds));
    keys.write_all(b"\x1a").unwrap();
    expect("Stopped");
    keys.write_all(b"bg; stty -echo; kill -KILL $$\n").unwrap();
    expect("terminal is back");
    assert!(galley.wait().unwrap().success() && !is_running(&seconds));
}

fn play_galley_shell(choice: StageChoice) {
    let scratch = Scratch::with(&[]);
    let mut stage = open(&scratch, choice, StageRole::User);
    let mut run = |arguments: &[&str], confinement| {
        let arguments = arguments.iter().map(|word| (*word).to_owned()).collect();
        let command = Command { arguments, confinement, interactive: true, ..Command::shell("", PATIENCE) };
        stage.run(&command, &CancellationToken::new(), &mut |_| {}).unwrap()
    };
    let types = format!("$key = qq(\\n); ioctl(STDIN, {}, $key) or exit 1", libc::TIOCSTI);
    assert_eq!(run(&["perl", "-e", &types], Confinement::Confined), Exit::Code(1), "typing into the terminal");
    if !crate::testing::program("perl").args(["-e", &types]).status().unwrap().success() {
        say_not_run("the control for typing into the terminal, which this kernel forbids to all");
    }
    let modes = || nix::sys::termios::tcgetattr(std::io::stdin()).unwrap().local_flags;
    let before = modes();
    println!("shell is next");
    assert_eq!(run(&["bash", "--norc", "-i"], Confinement::Unconfined), Exit::Code(137));
    assert_eq!((nix::unistd::tcgetpgrp(std::io::stdin()), modes()), (Ok(nix::unistd::getpgrp()), before));
    println!("terminal is back");
}
