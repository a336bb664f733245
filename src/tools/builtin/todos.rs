//! `todos`: the plan that the Plan pane shows.

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::json;

use crate::journal::Recorder;
use crate::model::ToolSpec;
use crate::protocol::{Event, Step, StepStatus};
use crate::tools::{Call, Tool};
use crate::workspace::Output;

const MAX_STEPS: usize = 100;
const MAX_STEP_CHARS: usize = 500;

pub struct Todos;

#[derive(Deserialize)]
struct Arguments {
    todos: Vec<Todo>,
}

/// Models often use the field names and statuses of other agents' plan tools, so those are accepted too.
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

impl Todo {
    fn into_step(self) -> Step {
        let (text, status) = match self {
            Self::Plain(text) => (text, String::new()),
            Self::Marked { text, status } => (text, status.to_lowercase()),
        };
        let status = match status.as_str() {
            "done" | "completed" | "complete" => StepStatus::Done,
            "doing" | "in_progress" | "in-progress" | "active" => StepStatus::Doing,
            _ => StepStatus::Pending,
        };
        Step { text: text.chars().take(MAX_STEP_CHARS).collect(), status }
    }
}

impl Tool for Todos {
    type Needs<'a> = &'a Recorder;

    fn spec(&self) -> ToolSpec {
        let status = json!({"type": "string", "enum": ["pending", "doing", "done"]});
        let todo = json!({
            "type": "object",
            "properties": {"text": {"type": "string"}, "status": status},
            "required": ["text", "status"],
        });
        ToolSpec {
            name: "todos".into(),
            description: "Show the user your plan. Send the whole list each time.".into(),
            parameters: json!({
                "type": "object",
                "properties": {"todos": {"type": "array", "items": todo}},
                "required": ["todos"],
            }),
        }
    }

    fn run(&self, call: &Call<'_>, recorder: Self::Needs<'_>) -> Result<Output> {
        let Arguments { todos } = call.parse()?;
        if todos.len() > MAX_STEPS {
            bail!("A plan has at most {MAX_STEPS} steps. Send a shorter one.");
        }
        let steps: Vec<Step> = todos.into_iter().map(Todo::into_step).collect();
        let done = steps.iter().filter(|step| step.status == StepStatus::Done).count();
        let progress = format!("{done} of {} done", steps.len());
        recorder.emit(Event::PlanSet { steps });
        Ok(Output::new(&progress, format!("Plan updated: {progress}.")))
    }
}
