//! `skill`: loads a skill's or a pack's instructions, or one of its files.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{Library, Runtime, Runtimes};
use crate::config::read_text;
use crate::model::ToolSpec;
use crate::policy::is_credential_file;
use crate::tools::{Call, Output, Tool, Workspace, parameters};

pub struct SkillTool {
    library: Library,
    runtimes: Arc<Runtimes>,
    /// For the list that the model is given.
    room: usize,
}

#[derive(Deserialize)]
struct Arguments {
    name: String,
    file: Option<String>,
}

impl SkillTool {
    /// `None` if there is nothing to load. `requested` names those that the user has run.
    pub fn of(
        mut library: Library,
        requested: &BTreeSet<String>,
        runtimes: Arc<Runtimes>,
        workspace: &Workspace,
    ) -> Option<Arc<dyn Tool>> {
        library.packs.retain(|pack| pack.trusted && (!pack.user_only || requested.contains(&pack.name)));
        let room = workspace.result_budget() / 3;
        (!library.packs.is_empty()).then(|| Arc::new(Self { library, runtimes, room }) as Arc<dyn Tool>)
    }
}

impl Tool for SkillTool {
    fn spec(&self) -> ToolSpec {
        let list = [("name", "string", ""), ("file", "string", "A file in its folder, to read that instead")];
        ToolSpec {
            name: "skill".into(),
            description: "Load a skill's instructions.".into(),
            parameters: parameters(1, &list),
        }
    }

    fn introduction(&self) -> Option<String> {
        let share = self.room / self.library.packs.len();
        let lines = self.library.packs.iter().map(|pack| format!("\n- {}: {:.share$}", pack.name, pack.description));
        Some(format!(
            "When one of these skills fits the task, first load it with the skill tool:{}",
            String::from_iter(lines)
        ))
    }

    fn subject(&self, arguments: &Value) -> String {
        ["name", "file"].into_iter().filter_map(|name| arguments[name].as_str()).collect::<Vec<_>>().join(" ")
    }

    fn run(&self, call: &Call<'_>) -> Result<Output> {
        let Arguments { name, file } = call.parse()?;
        let pack = self.library.take(&name)?;
        let folder = pack.file.folder().canonicalize()?;
        if let Some(file) = file.filter(|file| !file.is_empty()) {
            let path = folder.join(&file).canonicalize().with_context(|| format!("{name} has no file {file}"))?;
            let in_project = path.strip_prefix(&call.workspace.project.root);
            let is_hidden =
                is_credential_file(Path::new(&file)) || in_project.is_ok_and(|path| call.workspace.hides(path));
            ensure!(
                path.starts_with(&folder) && !is_hidden,
                "{file} is not one of the files of {name} that you may read."
            );
            return Ok(Output::new("", read_text(&path)?.unwrap_or_default()));
        }
        let shown = Path::new(&pack.path).parent().unwrap_or(&folder).display();
        let mut text = format!("The skill {}, whose files are in {shown}:\n\n{}", pack.name, pack.body()?);
        if let Some(runtime) = Runtime::of(&pack)? {
            text += &self.runtimes.activate(runtime, call)?;
        }
        if !folder.starts_with(&call.workspace.project.root) {
            call.workspace.skill_folders.lock().insert(folder);
        }
        Ok(Output::new("", text))
    }
}
