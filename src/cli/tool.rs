//! `galley tool list` and `galley tool call`.

use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::errand::Shows;
use super::{APPROVAL_REQUIRED, Context, FAILED, INTERRUPTED, TIMED_OUT, WRONG_USAGE, console};
use crate::error::{ErrorCode, Failure};
use crate::journal::audit_call;
use crate::patch::MAX_PATCH_BYTES;
use crate::session::{Review, failure};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Describe each tool as JSON
    List,
    /// Call one with {"name", "args"}
    Call {
        /// A file with the call, or - for stdin
        #[arg(default_value = "-")]
        source: PathBuf,
    },
}

#[derive(Deserialize)]
struct Call {
    name: String,
    #[serde(default, alias = "arguments")]
    args: serde_json::Map<String, Value>,
}

pub fn run(context: &Context, command: Command) -> Result<u8> {
    let errand = context.errand(Review::default(), Shows::Steps)?;
    let Command::Call { source } = command else {
        console::print_json(&json!({"tools": errand.session.outside_tools(&errand.cancel)}));
        return Ok(0);
    };
    let text = console::read_text("call", &source, MAX_PATCH_BYTES)?;
    let answer = match serde_json::from_str(&text) {
        Ok(Call { name, args }) => {
            let arguments = Value::from(args);
            let place = (&context.project, &*context.config.inputs.folders.data);
            let work = || errand.session.call_from_outside(&name, &arguments, &errand.cancel);
            audit_call(place, (&name, &arguments), &errand.session.workspace.secrets.scrubber(), work)
                .unwrap_or_else(|error| failure(&error))
        }
        Err(error) => failure(
            &Failure {
                code: ErrorCode::InvalidArguments,
                message: format!("the call is not {{\"name\", \"args\"}} in JSON: {error}"),
            }
            .into(),
        ),
    };
    console::print_json(&answer);
    Ok(report_failure(&answer))
}

/// Tells of an answer's error, if it has one, and gives the exit code.
pub fn report_failure(answer: &Value) -> u8 {
    answer["error"]["message"].as_str().into_iter().for_each(|message| console::tell(format!("galley: {message}")));
    let codes = [
        (ErrorCode::ApprovalRequired, APPROVAL_REQUIRED),
        (ErrorCode::TimedOut, TIMED_OUT),
        (ErrorCode::Cancelled, INTERRUPTED),
        (ErrorCode::InvalidArguments, WRONG_USAGE),
    ];
    let named = codes.into_iter().find(|(code, _)| answer["error"][code.name()] == true);
    named.map_or(if answer["ok"] == true { 0 } else { FAILED }, |(_, code)| code)
}
