//! Runs a program on the stage that answers in JSON on stdout.

use std::io::{self, PipeReader, Read};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::commands::{CommandRequest, CommandResult, CommandRunner};
use super::secrets::Secrets;
use crate::error::{ErrorCode, Failure};
use crate::text::decode_text;

/// Returns the redacted answer. The program is stopped if it prints more than `max_bytes` on stdout.
pub fn run_json_program(
    commands: &CommandRunner,
    secrets: &Secrets,
    mut request: CommandRequest<'_>,
    max_bytes: usize,
) -> Result<Value> {
    let (reader, writer) = io::pipe()?;
    let cancel = request.cancel.child_token();
    request.command.extras.stdout = Some(Arc::new(writer));
    let (result, stdout) = std::thread::scope(|scope| {
        let reading = scope.spawn(|| read_limited(reader, max_bytes, &cancel));
        let request = CommandRequest { cancel: &cancel, ..request };
        let result = commands.run(&request, &mut |_| {});
        // The request holds the pipe open, which would keep the reader waiting.
        drop(request);
        let stdout = reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        (result, stdout)
    });
    let stdout = stdout.context("cannot read its answer")?;
    ensure!(stdout.len() <= max_bytes, "It was stopped at its output limit of {} KiB.", max_bytes >> 10);
    let result = result?;
    let stdout = secrets.redact(&decode_text(&stdout));
    if result.exit.is_success()
        && let Some(answer) = find_json(&stdout)
    {
        return Ok(answer);
    }
    bail!(failure(&result, &stdout))
}

fn read_limited(pipe: PipeReader, max_bytes: usize, stop_program: &CancellationToken) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if pipe.take(max_bytes as u64 + 1).read_to_end(&mut bytes)? > max_bytes {
        stop_program.cancel();
    }
    Ok(bytes)
}

/// A program may log on stdout too. If the whole is not JSON, the last line that is JSON counts.
fn find_json(stdout: &str) -> Option<Value> {
    std::iter::once(stdout).chain(stdout.lines().rev()).find_map(|text| serde_json::from_str(text).ok())
}

fn failure(result: &CommandResult, stdout: &str) -> Failure {
    let (code, cause) = if result.exit.is_success() {
        (ErrorCode::ChildInvalidJson, "child_invalid_json: it printed no JSON".to_owned())
    } else {
        (result.output.code.unwrap_or(ErrorCode::Failed), result.exit.to_string())
    };
    let mut details = format!("{stdout:.2000}\n{}", result.printed);
    for remark in &result.remarks {
        details += &format!("\n[{remark}]");
    }
    Failure::new(code, format!("{cause}\n{}", details.trim()).trim_end())
}
