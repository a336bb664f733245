//! The one gate between the model and its tools. Policy, redaction, size limits and the journal all apply here.

use anyhow::{anyhow, bail};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::config::ToolProfile;
use crate::journal::{CallResult, ToolCall};
use crate::model::tool_meant;

pub struct Registry {
    tools: Vec<Box<dyn Tool>>,
    specs: Vec<ToolSpec>,
}

enum Caller<'a> {
    Model { skip: Option<&'a str> },
    Other { name: Option<&'a str> },
}

impl Registry {
    pub fn new(profile: ToolProfile) -> Self {
        let tools: Vec<Box<dyn Tool>> = vec![
            Box::new(read_file::ReadFile),
            Box::new(edit::Edit),
            Box::new(write_file::WriteFile),
            Box::new(apply_patch::ApplyPatch),
            Box::new(shell::Shell),
            Box::new(list_dir::ListDir),
            Box::new(grep::Grep),
            Box::new(glob::Glob),
            Box::new(read_symbol::ReadSymbol),
            Box::new(todos::Todos),
            Box::new(memory::Memory),
        ];
        let mut specs: Vec<ToolSpec> = tools.iter().map(|tool| tool.spec()).collect();
        if profile == ToolProfile::Full {
            profile::fill_out(&mut specs);
        }
        Self { specs, tools }
    }

    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    /// Runs a call and records its result, which is how the model gets it. `skip` is a reason not to run it.
    pub fn call(
        &self,
        workspace: &Workspace,
        call: &ToolCall,
        skip: Option<&str>,
        cancel: &CancellationToken,
    ) -> CallResult {
        self.run(workspace, call, Caller::Model { skip }, cancel)
    }

    /// For a caller other than the model, whose conversation the result stays out of. Logs shows `name`, if it is given.
    pub fn call_directly(
        &self,
        workspace: &Workspace,
        call: &ToolCall,
        name: Option<&str>,
        cancel: &CancellationToken,
    ) -> CallResult {
        self.run(workspace, call, Caller::Other { name }, cancel)
    }

    fn run(
        &self,
        workspace: &Workspace,
        call: &ToolCall,
        caller: Caller<'_>,
        cancel: &CancellationToken,
    ) -> CallResult {
        let (id, skip, name) = match caller {
            Caller::Model { skip } => (Some(call.id.as_str()), skip, None),
            Caller::Other { name } => (None, None, name),
        };
        let meant = tool_meant(&call.name, &self.specs).map_or(&call.name, |spec| &spec.name);
        let found = self.specs.iter().zip(&self.tools).find(|(spec, _)| spec.name == *meant);
        let arguments = found.map_or(Ok(Value::Null), |(spec, _)| arguments::read(&call.arguments, spec));
        let subject = found.zip(arguments.as_ref().ok()).map(|((_, tool), arguments)| tool.subject(arguments));
        workspace.log_call(meant, name.or(subject.as_deref()).unwrap_or_default(), id, |seq| {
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
                Ok(cause) => {
                    anyhow!("Bad arguments: {cause}. Call {} again with {}.", spec.name, arguments::signature(spec))
                }
                Err(error) => error,
            })
        })
    }

    pub fn form_of(&self, call: &ToolCall) -> Form {
        tool_meant(&call.name, &self.specs)
            .map_or(Form::Malformed, |spec| arguments::form(&call.name, &call.arguments, spec))
    }

    fn unknown(&self, name: &str) -> anyhow::Error {
        let names: Vec<&str> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
        anyhow!("There is no tool called {name:?}. The tools are: {}.", names.join(", "))
    }
}
