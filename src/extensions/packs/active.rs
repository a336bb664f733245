//! The packs whose runtimes are active in a session, and the tools that they add.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Library;
use super::runtime::{PackContext, PackEvent, Runtime};
use crate::extensions::description::{ToolDescription, register};
use crate::extensions::program::ProgramCall;
use crate::model::ToolSpec;
use crate::policy::Act;
use crate::tools::{AddedTools, AnyTool, Call, Tool};
use crate::workspace::{Output, Warnings};

pub struct ActivePacks {
    runtimes: Mutex<BTreeMap<String, Arc<Runtime>>>,
    tools: AddedTools,
}

impl ActivePacks {
    pub fn new(tools: AddedTools) -> Self {
        Self { runtimes: Mutex::default(), tools }
    }

    /// Starts a pack that the model has loaded. Returns what to add to the pack's instructions.
    pub(super) fn activate(&self, runtime: Runtime, context: PackContext<'_>, call: &Call<'_>) -> Result<String> {
        let mut text = format!("\n\n{}", runtime.activate(context, call.seq, call.cancel)?);
        for tool in runtime.tools() {
            text += &format!("\n\nThrough call_tool, you now have {}", json!(tool.spec()));
        }
        self.insert(runtime, context.warnings);
        Ok(text)
    }

    /// Makes the packs that the journal names active, as far as their files are still what the user approved.
    pub fn resume(&self, library: &Library, context: PackContext<'_>) {
        let names: Vec<String> = context.recorder.read(|state| state.packs.keys().cloned().collect());
        let is_imported = context.recorder.read(|state| state.imported);
        for name in names {
            // Someone else's journal must not start a program.
            let may_start = !is_imported || self.runtimes.lock().contains_key(&name);
            let runtime = library.get(&name).and_then(|pack| Runtime::load(&pack.require_trust()?));
            match runtime {
                Ok(Some(runtime)) if may_start && runtime.is_approved(&context.config.get()) => {
                    self.insert(runtime, context.warnings);
                }
                _ => {
                    context.warnings.warn_once(&format!(
                        "The pack {name} has changed or gone, so its tools are left out. /pack run {name} asks again."
                    ));
                    self.runtimes.lock().remove(&name);
                    self.tools.set(&source(&name), Vec::new());
                }
            }
        }
    }

    fn insert(&self, runtime: Runtime, warnings: &Warnings) {
        let runtime = Arc::new(runtime);
        let tool = |description: &ToolDescription| {
            AnyTool::new(PackTool { runtime: runtime.clone(), description: description.clone() })
        };
        // Held until the tools are registered, so that they are always those of the runtime in the map.
        let mut runtimes = self.runtimes.lock();
        runtimes.insert(runtime.name().to_owned(), runtime.clone());
        register(&self.tools, &source(runtime.name()), runtime.tools().iter().map(tool).collect(), warnings);
    }

    /// Tells each pack that the agent is done, until one gives it more to do. Returns whether one has.
    pub fn on_idle(&self, context: PackContext<'_>, cancel: &CancellationToken) -> bool {
        let runtimes: Vec<Arc<Runtime>> = self.runtimes.lock().values().cloned().collect();
        for runtime in runtimes {
            if !cancel.is_cancelled() && runtime.on_idle(context, cancel) {
                return true;
            }
        }
        false
    }
}

/// Where `/tools` says that a pack's tools come from.
fn source(pack: &str) -> String {
    format!("the pack {pack}")
}

struct PackTool {
    runtime: Arc<Runtime>,
    description: ToolDescription,
}

impl Tool for PackTool {
    type Needs<'a> = PackContext<'a>;

    fn spec(&self) -> ToolSpec {
        self.description.spec()
    }

    fn act<'a>(&'a self, arguments: &'a Value) -> Act<'a> {
        self.description.act(arguments)
    }

    fn subject(&self, arguments: &Value) -> String {
        arguments.to_string()
    }

    fn run(&self, call: &Call<'_>, context: Self::Needs<'_>) -> Result<Output> {
        self.runtime.run(
            PackEvent::Tool { tool: &self.description, input: call.arguments },
            context,
            ProgramCall::of(call),
        )
    }
}
