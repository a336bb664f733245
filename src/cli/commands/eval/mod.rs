//! `galley eval`: scores the model on built-in tasks, through the real agent.

mod attempt;
mod report;
mod task_project;
mod tasks;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::signals::Interrupt;
use crate::cli::status::Status;
use crate::config::spelling;
use crate::journal::SessionFile;
use crate::patch;
use crate::protocol::{Origin, Role};
use crate::session::Setup;
use crate::tui::harmless;
use report::{Report, Score, Verdict};
use task_project::{TaskProject, as_changes};
use tasks::Task;

/// After this many tasks in a row without a reply, the fault is the server's or the key's.
const SILENT_TASKS: usize = 3;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// A task, a level (easy, medium) or a language; all tasks if none is given
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Show the tasks, and run nothing
    #[arg(long)]
    list: bool,
    /// The most time for one task
    #[arg(long, value_name = "N", default_value_t = 600, value_parser = clap::value_parser!(u64).range(1..))]
    task_secs: u64,
    /// For each failed task, show the model's answer, its changes and the test's output
    #[arg(long, short)]
    verbose: bool,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<Output> {
    let tasks = tasks::chosen(&arguments.names)?;
    if arguments.list {
        return Ok(list(&tasks));
    }
    context.warn_about_settings();
    let interrupt = Interrupt::listen()?;
    let style = ProgressStyle::with_template("{spinner} [{pos}/{len}] {prefix} {wide_msg} {elapsed}")?;
    let bar = ProgressBar::new(tasks.len() as u64).with_style(style);
    bar.enable_steady_tick(Duration::from_millis(200));

    let cancel = interrupt.token().clone();
    let mut evaluation = Evaluation { context, arguments, cancel, bar, report: Report::default() };
    let error = evaluation.score_all(&tasks).err().map(|error| format!("{error:#}"));
    let Evaluation { bar, report, .. } = evaluation;
    bar.finish_and_clear();
    let status = interrupt.status().unwrap_or(Status::success_if(error.is_none()));
    let table = if report.scores.is_empty() { String::new() } else { report.as_table() };
    Ok(Output::result(status, &table, report.as_json(error.as_deref())).with_problems(error))
}

fn list(tasks: &[Task]) -> Output {
    let mut text = String::new();
    let mut entries = Vec::new();
    for Task { name, level, language, request, .. } in tasks {
        text += &format!("{name:<18}{:<8}{:<12}{request}\n", spelling(level), language.name);
        entries.push(json!({"name": name, "language": language.name, "level": level, "request": request}));
    }
    Output::listing(&text, json!({"tasks": entries}))
}

struct Evaluation<'a> {
    context: &'a Context,
    arguments: &'a Arguments,
    cancel: CancellationToken,
    /// Drawn only on a terminal.
    bar: ProgressBar,
    report: Report,
}

impl Evaluation<'_> {
    fn score_all(&mut self, tasks: &[Task]) -> Result<()> {
        for (task, number) in tasks.iter().zip(1..) {
            self.bar.set_position(number);
            self.bar.set_prefix(task.name.clone());
            let score = self.score(task);
            if self.cancel.is_cancelled() {
                bail!("interrupted; the scores are those of the tasks that had ended");
            }
            let score = score?;
            self.announce(&score, &format!("[{number}/{}]", tasks.len()));
            self.report.scores.push(score);
            let tried = self.report.scores.iter().rev().filter(|score| score.result != Verdict::Skipped);
            if tried.take_while(|score| score.cost.turns == 0).count() == SILENT_TASKS {
                bail!("the model gave no reply to {SILENT_TASKS} tasks in a row; `galley doctor` may say why");
            }
        }
        if self.report.count(Verdict::Skipped) == tasks.len() {
            bail!("no task can run here; install the programs that they need, or choose another language");
        }
        Ok(())
    }

    fn score(&mut self, task: &Task) -> Result<Score> {
        // In a project of its own, so that neither the solution nor the test is on disk while the model works.
        self.bar.set_message("checking the toolchain");
        let reference =
            TaskProject::new(task, self.context.config())?.run_hidden_test(as_changes(&task.solution), &self.cancel)?;
        if let Some(output) = reference {
            let problem = format!(
                "`{}` does not work here: {}",
                task.language.command,
                output.lines().next().unwrap_or_default()
            );
            return Ok(Score {
                problem: Some(problem),
                test_output: Some(output),
                ..Score::new(task, Verdict::Skipped)
            });
        }
        let scratch = TaskProject::new(task, self.context.config())?;
        let setup = Setup {
            project: scratch.project().clone(),
            config: scratch.config().clone(),
            yes: false,
            ..self.context.headless_setup(SessionFile::new(scratch.project()))
        };
        let time = Duration::from_secs(self.arguments.task_secs);
        let tell = |doing: &str| self.bar.set_message(harmless(doing).to_string());
        let attempt::Attempt { state, cost, problem } = attempt::run(setup, &task.request, time, &self.cancel, tell);
        if let Some(advice) = state.model_advice {
            bail!("{advice}");
        }
        self.report.model = state.model;

        self.bar.set_message("testing");
        let test_output = scratch.run_hidden_test(state.draft.proposed(), &self.cancel)?;
        let mut replies = state.conversation.iter().filter(|message| message.role == Role::Assistant);
        let answer = replies.rfind(|reply| Origin::of(reply) != Some(Origin::Galley)).map(|reply| reply.text());
        let diff = String::from_utf8_lossy(&patch::print(&state.draft)).into_owned();
        let verdict = if test_output.is_none() { Verdict::Solved } else { Verdict::Failed };
        Ok(Score { cost, problem, test_output, answer: answer.unwrap_or_default(), diff, ..Score::new(task, verdict) })
    }

    fn announce(&self, score: &Score, place: &str) {
        let mut text = format!("{place} {} {}", score.name, spelling(score.result));
        if score.result != Verdict::Skipped {
            text += &format!(" in {}", report::seconds(score.cost));
        }
        if let Some(problem) = &score.problem {
            text += &format!(". {problem}");
        }
        if self.arguments.verbose && score.result != Verdict::Solved {
            text += &format!("\n{}", score.details());
        }
        self.bar.suspend(|| console::tell(text));
    }
}
