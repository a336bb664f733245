//! The extensions that are files on this machine: skills and packs, plugins and scripts.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::description::register;
use super::packs::{ActivePacks, Library, Pack, PackContext, SkillTool};
use super::plugins::Plugin;
use super::scripts::Scripts;
use crate::tools::{AddedTools, AnyTool, FromWorkspace};
use crate::workspace::Workspace;

pub struct LocalExtensions {
    tools: AddedTools,
    scripts: Scripts,
    packs: Arc<ActivePacks>,
    /// The skills and packs that the user has run in this session.
    requested: Mutex<BTreeSet<String>>,
}

impl LocalExtensions {
    pub fn new(tools: AddedTools) -> Self {
        Self {
            packs: Arc::new(ActivePacks::new(tools.clone())),
            scripts: Scripts::default(),
            requested: Mutex::default(),
            tools,
        }
    }

    /// From the next `load`, the model has this skill even if only the user may start it.
    pub fn request(&self, pack: Pack) {
        self.requested.lock().insert(pack.name().to_owned());
    }

    /// Replaces the registry's tools with those of the files as they are now. A broken file is named, and left out.
    pub fn load(&self, workspace: &Workspace, cancel: &CancellationToken) {
        let config = workspace.config.get();
        let library = Library::find(&config);
        let mut problems = library.problems().to_vec();
        self.packs.resume(&library, PackContext::from_workspace(workspace));

        let mut plugins = Plugin::all(&config, &mut problems);
        plugins.retain(Plugin::is_trusted);
        let plugins = plugins.into_iter().map(AnyTool::new).collect();
        let scripts = self.scripts.tools(workspace, &mut problems, cancel);
        let skill = SkillTool::new(library, &self.requested.lock(), &self.packs, workspace.calls.result_budget());
        let skills = skill.into_iter().map(AnyTool::new).collect();
        for (source, tools) in [("your skills", skills), ("your plugins", plugins), ("your scripts", scripts)] {
            register(&self.tools, source, tools, &workspace.warnings);
        }
        for problem in problems {
            workspace.warnings.warn_once(&problem);
        }
    }

    /// Tells the active packs that the agent is done. Returns whether one has given it more to do.
    pub fn on_agent_idle(&self, workspace: &Workspace, cancel: &CancellationToken) -> bool {
        self.packs.on_idle(PackContext::from_workspace(workspace), cancel)
    }
}
