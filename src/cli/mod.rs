//! The `galley` command. It reads the arguments, runs one command, and prints what that returns.

mod arguments;
mod commands;
mod compat;
mod console;
mod context;
mod output;
mod progress;
mod signals;
mod status;

use std::process::ExitCode;

use anyhow::Result;
use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};

use crate::error::Failure;
use arguments::Arguments;
use output::{Format, Output};
use status::{Status, wrong_usage};

/// A word must be this like a command's name, in percent, to count as a misspelling of it.
const MIN_LIKENESS: u32 = 70;

/// Runs Galley with this process's arguments, and returns its exit code.
pub fn main() -> ExitCode {
    let (mut line, identity) = compat::translate_arguments(std::env::args_os().collect());
    commands::mcp::rename_json_flag(&mut line);
    let words: Vec<String> = line.iter().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let status = match Arguments::try_parse_from(line) {
        Ok(arguments) => {
            let format = arguments.flags.format();
            let run = || {
                if let Some(word) = &arguments.prompt.prompt {
                    refuse_mistyped_command(word)?;
                }
                commands::run(arguments, identity)
            };
            run().unwrap_or_else(|error| Output::error(&error)).print(format)
        }
        Err(help) if !help.use_stderr() => console::print_help(&help),
        Err(error) => {
            let wants_json = words.iter().any(|word| word == "--json" || word == "--json-only");
            let format = if wants_json { Format::Json } else { Format::Text };
            Output::error(&explain_usage_error(&error, words.first()).into()).print(format)
        }
    };
    let Some(cause) = console::lost_output() else { return status.into() };
    console::tell(format!("galley: the output is incomplete, since stdout cannot be written: {cause}; check its disk"));
    status.max(Status::FAILED).into()
}

fn explain_usage_error(error: &clap::Error, first_word: Option<&String>) -> Failure {
    if let Some(word) = first_word
        && Arguments::command().find_subcommand(word).is_none()
        && let Err(mistyped) = refuse_mistyped_command(word)
    {
        return mistyped;
    }
    let mut text = error.render().to_string().trim_start_matches("error: ").trim_end().to_owned();
    let is_extra_word = match error.kind() {
        ErrorKind::InvalidSubcommand => true,
        ErrorKind::UnknownArgument => {
            !error.get(ContextKind::InvalidArg).is_some_and(|argument| argument.to_string().starts_with('-'))
        }
        _ => false,
    };
    if is_extra_word {
        text += "\nA request of several words needs quotes around it.";
    }
    wrong_usage(text)
}

/// A lone word is a request for the model, unless it is nearly a command's name.
fn refuse_mistyped_command(word: &str) -> Result<(), Failure> {
    if word.contains(' ') {
        return Ok(());
    }
    let grammar = Arguments::command();
    let typed = word.to_lowercase();
    let likeness = |name: &&str| (strsim::normalized_damerau_levenshtein(name, &typed) * 100.0) as u32;
    let names = grammar.get_subcommands().map(clap::Command::get_name);
    match names.filter(|name| likeness(name) >= MIN_LIKENESS).max_by_key(likeness) {
        None => Ok(()),
        Some(nearest) => Err(wrong_usage(format!(
            "{word} is not a command; did you mean `galley {nearest}`?\n\
             To send it to the model, use `galley exec {word}`."
        ))),
    }
}
