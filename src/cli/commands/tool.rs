//! `galley tool list` and `galley tool call`.

use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::progress::Detail;
use crate::cli::status::{Status, wrong_usage};
use crate::journal::audit_call;
use crate::patch::MAX_PATCH_BYTES;
use crate::session::Start;
use crate::session::workflows::tool_call::{error_answer, error_code};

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

pub fn run(context: &Context, command: Command) -> Result<Output> {
    let session = context.one_shot(Start::default(), Detail::Steps)?;
    let source = match command {
        Command::List => return Ok(Output::json(json!({"tools": session.list_tools()}))),
        Command::Call { source } => source,
    };
    let text = console::read_text("call", &source, MAX_PATCH_BYTES)?;
    let answer = match serde_json::from_str(&text) {
        Ok(Call { name, args }) => {
            let arguments = Value::from(args);
            let call = || session.call_tool(&name, &arguments);
            audit_call(context.project(), context.user_data(), &name, &arguments, &session.scrubber(), call)
        }
        Err(error) => Err(wrong_usage(format!("the call is not {{\"name\", \"args\"}} in JSON: {error}")).into()),
    };
    let answer = answer.unwrap_or_else(|error| error_answer(&error));
    Ok(with_outcome_of(&answer, Output::json(answer.clone())))
}

/// Gives `output` the exit code of a tool's `answer`, and its error as a remark.
pub fn with_outcome_of(answer: &Value, output: Output) -> Output {
    let status = error_code(answer).map_or(Status::SUCCESS, Status::of);
    output.with_status(status).with_problems(answer["error"]["message"].as_str())
}
