//! The one gate between the model and its tools. Policy, redaction, size limits and the journal all apply here.

use anyhow::{Result, anyhow, bail};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::journal::ToolCall;

pub struct Registry {
    tools: Vec<Box<dyn Tool>>,
    specs: Vec<ToolSpec>,
}

impl Registry {
    pub fn new() -> Self {
        let tools: Vec<Box<dyn Tool>> = vec![
            Box::new(read_file::ReadFile),
            Box::new(edit::Edit),
            Box::new(write_file::WriteFile),
            Box::new(apply_patch::ApplyPatch),
            Box::new(shell::Shell),
            Box::new(list_dir::ListDir),
            Box::new(grep::Grep),
            Box::new(glob::Glob),
            Box::new(todos::Todos),
        ];
        Self { specs: tools.iter().map(|tool| tool.spec()).collect(), tools }
    }

    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    /// Runs a call and records its result, which is how the model gets it. `skip` is a reason not to run it.
    pub fn call(&self, workspace: &Workspace, call: &ToolCall, skip: Option<&str>, cancel: &CancellationToken) {
        let found = self.specs.iter().zip(&self.tools).find(|(spec, _)| spec.name == call.name);
        let arguments = read_arguments(&call.arguments);
        let subject = found.zip(arguments.as_ref().ok()).map(|((_, tool), arguments)| tool.subject(arguments));
        workspace.log_call(&call.name, &subject.unwrap_or_default(), Some(&call.id), |seq| {
            if let Some(reason) = skip {
                bail!("{reason}");
            }
            let (spec, tool) = found.ok_or_else(|| self.unknown(&call.name))?;
            let run = || {
                let arguments = &arguments?;
                let confined = workspace.permit(tool.act(arguments, workspace), cancel)?;
                tool.run(&Call { arguments, workspace, cancel, seq, confined })
            };
            run().map_err(|error| match error.downcast::<BadArguments>() {
                Ok(cause) => anyhow!("Bad arguments: {cause}. Call {} again with {}.", spec.name, signature(spec)),
                Err(error) => error,
            })
        });
    }

    fn unknown(&self, name: &str) -> anyhow::Error {
        let names: Vec<&str> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
        anyhow!("There is no tool called {name:?}. The tools are: {}.", names.join(", "))
    }
}

fn read_arguments(text: &str) -> Result<Value, BadArguments> {
    match serde_json::from_str(if text.trim().is_empty() { "{}" } else { text }) {
        Ok(Value::Object(mut fields)) => {
            // Models often fill in an argument that they do not need with null.
            fields.retain(|_, value| !value.is_null());
            Ok(fields.into())
        }
        Ok(_) => Err(BadArguments("they must be one JSON object".to_owned())),
        Err(error) => Err(BadArguments(format!("they are not valid JSON ({error})"))),
    }
}

/// `{"path": string, "limit"?: integer}`
fn signature(spec: &ToolSpec) -> String {
    let is_required = |name: &str| {
        spec.parameters["required"].as_array().is_some_and(|names| names.iter().any(|known| known == name))
    };
    let fields = spec.parameters["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
        let kind = schema
            .get("items")
            .map_or(schema["type"].as_str().unwrap_or_default().to_owned(), |items| format!("array of {items}"));
        format!("{name:?}{}: {kind}", if is_required(name) { "" } else { "?" })
    });
    format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
}
