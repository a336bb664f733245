use std::io::{BufRead, BufReader};

use super::*;

/// A named pipe that a program's descendants hold open. Its end proves that every one of them is gone.
struct Lifeline {
    folder: tempfile::TempDir,
    reader: std::thread::JoinHandle<Vec<u8>>,
}

impl Lifeline {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lifeline");
        nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).unwrap();
        Self { folder, reader: std::thread::spawn(move || std::fs::read(path).unwrap()) }
    }

    fn shell(&self, line: &str) -> HostCommand {
        HostCommand::shell(&format!("exec 3>lifeline; {line}")).current_dir(self.folder.path())
    }

    fn wait_for_end(self) -> Vec<u8> {
        self.reader.join().unwrap()
    }
}

#[test]
fn large_input_and_output_do_not_deadlock() {
    let input: Vec<u8> = (0..1 << 20).map(|index| (index % 251) as u8).collect();
    let finished = HostCommand::shell("head -c 300000 /dev/zero >&2; cat; echo end >&2").input(&*input).run().unwrap();
    assert!(finished.stdout == input);
    assert_eq!(finished.stderr.len(), 16 << 10);
    assert!(finished.stderr.ends_with(b"end\n"));
    assert!(HostCommand::new("true").input(input).run().unwrap().status.success());
}

#[test]
fn merged_output_is_in_order_and_is_streamed_whole() {
    let mut streamed = Vec::new();
    let command = HostCommand::shell("echo a; echo b >&2; echo c").merge_output().stderr_limit(4);
    let finished = command.run_streaming(&mut |piece| streamed.extend_from_slice(piece)).unwrap();
    assert_eq!(streamed, b"a\nb\nc\n");
    assert_eq!(finished.stderr, b"b\nc\n");
}

#[test]
fn each_failure_has_its_code() {
    let code = |command: HostCommand| command.run().and_then(Finished::into_stdout).unwrap_err().code;
    assert_eq!(code(HostCommand::new("galley-no-such-program")), ErrorCode::ProgramNotFound);
    assert_eq!(code(HostCommand::new("true").current_dir(Path::new("/galley-no-such-folder"))), ErrorCode::Failed);
    assert_eq!(code(HostCommand::new("yes").stdout_limit(1000)), ErrorCode::PayloadTooLarge);
    assert_eq!(code(HostCommand::shell("echo 12345").stdout_limit(5)), ErrorCode::PayloadTooLarge);
    let silent = HostCommand::shell("exec >&- 2>&-; sleep 600");
    assert_eq!(code(silent.time_limit(Duration::from_millis(30))), ErrorCode::TimedOut);
    let failed = HostCommand::shell("echo why >&2; exit 3").named("the hook").run().unwrap().failure();
    assert_eq!(failed, Failure::new(ErrorCode::ProgramFailed, "the hook failed (exit status: 3): why"));
}

#[test]
fn a_cancel_ends_the_whole_group_even_if_it_ignores_the_request() {
    for terminal in [Terminal::None, Terminal::Unused] {
        let lifeline = Lifeline::new();
        let cancel = CancellationToken::new();
        let command = lifeline.shell("trap '' TERM; sleep 600 & echo started >&2; wait").terminal(terminal);
        let result = command.cancel_on(&cancel).run_streaming(&mut |_| cancel.cancel());
        assert_eq!(result.unwrap_err().code, ErrorCode::Cancelled);
        lifeline.wait_for_end();
    }
}

#[test]
fn a_cancelled_program_may_clean_up_and_a_later_one_does_not_start() {
    let lifeline = Lifeline::new();
    let cancel = CancellationToken::new();
    let command = lifeline.shell("trap 'echo cleaned >&3; exit' TERM; sleep 600 & echo started >&2; wait");
    command.cancel_on(&cancel).run_streaming(&mut |_| cancel.cancel()).unwrap_err();
    assert_eq!(lifeline.wait_for_end(), b"cleaned\n");
    let never_started = HostCommand::new("galley-no-such-program").cancel_on(&cancel).run();
    assert_eq!(never_started.unwrap_err().code, ErrorCode::Cancelled);
}

#[test]
fn a_run_ends_with_its_program_though_something_holds_its_pipes() {
    let printed = HostCommand::shell("sleep 600 & echo $!").run().unwrap().into_stdout().unwrap();
    let left_running = Pid::from_raw(String::from_utf8(printed).unwrap().trim().parse().unwrap());
    assert_eq!(kill(left_running, Signal::SIGKILL), Ok(()));
}

#[test]
fn a_program_has_a_session_of_its_own_and_ends_with_its_guard() {
    let lifeline = Lifeline::new();
    let (guard, mut pipes) = lifeline.shell("sleep 600 & read line; echo \"$line $$\"; wait").spawn().unwrap();
    pipes.stdin.write_all(b"hello\n").unwrap();
    let mut answer = String::new();
    BufReader::new(pipes.stdout).read_line(&mut answer).unwrap();
    let id = Pid::from_raw(answer.trim().strip_prefix("hello ").unwrap().parse().unwrap());
    assert_eq!(nix::unistd::getsid(Some(id)), Ok(id));
    drop(guard);
    lifeline.wait_for_end();
}
