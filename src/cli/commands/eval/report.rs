//! The scores, as a table or as JSON.

use serde::Serialize;
use serde_json::{Value, json};

use super::attempt::Cost;
use super::tasks::{Level, Task};
use crate::config::spelling;
use crate::protocol::ModelInfo;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Solved,
    Failed,
    /// The reference solution does not pass on this machine, so the model was not asked.
    Skipped,
}

#[derive(Serialize)]
pub struct Score {
    pub name: String,
    pub language: String,
    pub level: Level,
    pub result: Verdict,
    #[serde(flatten)]
    pub cost: Cost,
    /// Why the task was skipped, or the turn ended early.
    pub problem: Option<String>,
    /// What the hidden test printed, if it failed.
    pub test_output: Option<String>,
    /// The model's last words.
    pub answer: String,
    /// What it changed.
    pub diff: String,
}

impl Score {
    pub fn new(task: &Task, result: Verdict) -> Self {
        Self {
            name: task.name.clone(),
            language: task.language.name.clone(),
            level: task.level,
            result,
            cost: Cost::default(),
            problem: None,
            test_output: None,
            answer: String::new(),
            diff: String::new(),
        }
    }

    /// For `--verbose`.
    pub fn details(&self) -> String {
        let parts = [self.answer.as_str(), &self.diff, self.test_output.as_deref().unwrap_or_default()];
        parts.iter().flat_map(|part| part.lines()).map(|line| format!("    {line}\n")).collect()
    }
}

#[derive(Default)]
pub struct Report {
    pub model: Option<ModelInfo>,
    pub scores: Vec<Score>,
}

impl Report {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.scores.iter().filter(|score| score.result == verdict).count()
    }

    fn total(&self) -> Cost {
        self.scores.iter().map(|score| score.cost).fold(Cost::default(), Cost::plus)
    }

    /// The fields of the result.
    pub fn as_json(&self, error: Option<&str>) -> Value {
        json!({
            "error": error, "model": self.model,
            "solved": self.count(Verdict::Solved), "failed": self.count(Verdict::Failed),
            "skipped": self.count(Verdict::Skipped), "total": self.total(), "tasks": self.scores,
        })
    }

    pub fn as_table(&self) -> String {
        let solved = self.count(Verdict::Solved);
        let skipped = self.count(Verdict::Skipped);
        let tried = self.scores.len() - skipped;
        let mut table = row(["task", "result", "turns", "tokens in", "out", "time", "malformed", "mended"]);
        for score in &self.scores {
            table += &cost_row(&score.name, &spelling(score.result), score.cost);
        }
        table += &cost_row("total", &format!("{solved}/{tried}"), self.total());
        let model = self.model.as_ref().map_or("The model", |model| &model.name);
        let not_run = if skipped > 0 { format!(" {skipped} more cannot run here.") } else { String::new() };
        format!("{table}\n{model} solved {solved} of {tried}.{not_run}\n")
    }
}

fn cost_row(name: &str, result: &str, cost: Cost) -> String {
    let [turns, input, output, malformed, mended] =
        [cost.turns, cost.input_tokens, cost.output_tokens, cost.malformed_calls, cost.mended_calls]
            .map(|count| count.to_string());
    row([name, result, &turns, &input, &output, &seconds(cost), &malformed, &mended])
}

fn row([name, result, turns, input, output, time, malformed, mended]: [&str; 8]) -> String {
    format!("{name:<18}{result:<8}{turns:>6}{input:>11}{output:>8}{time:>10}{malformed:>11}{mended:>8}\n")
}

pub fn seconds(cost: Cost) -> String {
    format!("{:.1} s", cost.millis as f64 / 1000.0)
}
