//! `todos`: the plan that the Plan pane shows.

use anyhow::{Result, bail};
use serde::Deserialize;

use super::*;
use crate::protocol::{Event, Step, StepStatus};

const MAX_STEPS: usize = 100;

pub struct Todos;

#[derive(Deserialize)]
struct Arguments {
    todos: Vec<Todo>,
}

/// Models bring the words of other agents' plan tools, so those are taken too.
#[derive(Deserialize)]
#[serde(untagged, expecting = "each todo needs a text")]
enum Todo {
    Plain(String),
    Marked {
        #[serde(alias = "content", alias = "step", alias = "title")]
        text: String,
        #[serde(default)]
        status: String,
    },
}

impl Tool for Todos {
    fn spec(&self) -> ToolSpec {
        let todo = json!({"type": "object", "properties": {"text": {"type": "string"}, "status": {"type": "string", "enum": ["pending", "doing", "done"]}}, "required": ["text", "status"]});
        ToolSpec {
            name: "todos".into(),
            description: "Show the user your plan. Send the whole list each time.".into(),
            parameters: json!({"type": "object", "properties": {"todos": {"type": "array", "items": todo}}, "required": ["todos"]}),
        }
    }

    fn run(&self, call: &Call<'_>) -> Result<Output> {
        let Arguments { todos } = call.parse()?;
        if todos.len() > MAX_STEPS {
            bail!("A plan has at most {MAX_STEPS} steps. Send a shorter one.");
        }
        let step = |todo| {
            let (text, status) = match todo {
                Todo::Plain(text) => (text, String::new()),
                Todo::Marked { text, status } => (text, status.to_lowercase()),
            };
            let status = match status.as_str() {
                "done" | "completed" | "complete" => StepStatus::Done,
                "doing" | "in_progress" | "in-progress" | "active" => StepStatus::Doing,
                _ => StepStatus::Pending,
            };
            Step { text: text.chars().take(500).collect(), status }
        };
        let steps: Vec<Step> = todos.into_iter().map(step).collect();
        let progress =
            format!("{} of {} done", steps.iter().filter(|step| step.status == StepStatus::Done).count(), steps.len());
        call.workspace.recorder.emit(Event::PlanSet { steps });
        Ok(Output::new(&progress, format!("Plan updated: {progress}.")))
    }
}
