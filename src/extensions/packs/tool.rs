//! `skill`: loads a skill's or a pack's instructions, or one of its files.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::Library;
use super::active::ActivePacks;
use super::runtime::{PackContext, Runtime};
use crate::config::read_text;
use crate::model::ToolSpec;
use crate::policy::is_credential_file;
use crate::tools::{Call, Tool, join_arguments, parameters};
use crate::workspace::{ClosedPaths, Output, Secrets};

pub struct SkillTool {
    library: Library,
    active: Arc<ActivePacks>,
    /// How long the descriptions that the model chooses from may be, all together.
    description_budget: usize,
}

#[derive(Deserialize)]
struct Arguments {
    name: String,
    file: Option<String>,
}

impl SkillTool {
    /// `None` if there is nothing to load. `requested` names those that the user has run.
    pub fn new(
        mut library: Library,
        requested: &BTreeSet<String>,
        active: &Arc<ActivePacks>,
        result_budget: usize,
    ) -> Option<Self> {
        library.packs.retain(|pack| pack.trusted && (!pack.user_only || requested.contains(&pack.name)));
        if library.packs.is_empty() {
            return None;
        }
        Some(Self { library, active: active.clone(), description_budget: result_budget / 3 })
    }
}

impl Tool for SkillTool {
    type Needs<'a> = (PackContext<'a>, &'a Secrets, &'a ClosedPaths);

    fn spec(&self) -> ToolSpec {
        let list = [("name", "string", ""), ("file", "string", "A file in its folder, to read that instead")];
        ToolSpec {
            name: "skill".into(),
            description: "Load a skill's instructions.".into(),
            parameters: parameters(1, &list),
        }
    }

    fn introduction(&self) -> Option<String> {
        let max_chars = self.description_budget / self.library.packs.len();
        let mut text = "When one of these skills fits the task, first load it with the skill tool:".to_owned();
        for pack in &self.library.packs {
            text += &format!("\n- {}: {:.max_chars$}", pack.name, pack.description);
        }
        Some(text)
    }

    fn subject(&self, arguments: &Value) -> String {
        join_arguments(arguments, &["name", "file"])
    }

    fn run(&self, call: &Call<'_>, (context, secrets, closed_paths): Self::Needs<'_>) -> Result<Output> {
        let Arguments { name, file } = call.parse()?;
        let root = &context.project.root;
        let pack = self.library.get(&name)?;
        let folder = pack.file.folder().canonicalize()?;
        if let Some(file) = file.filter(|file| !file.is_empty()) {
            let path = folder.join(&file).canonicalize().with_context(|| format!("{name} has no file {file}"))?;
            let is_private = is_credential_file(Path::new(&file))
                || path.strip_prefix(root).is_ok_and(|in_project| secrets.is_private(in_project));
            ensure!(
                path.starts_with(&folder) && !is_private,
                "{file} is not one of the files of {name} that you may read."
            );
            return Ok(Output::new("", read_text(&path)?.unwrap_or_default()));
        }
        let shown_folder = Path::new(&pack.path).parent().unwrap_or(&folder).display();
        let mut text = format!("The skill {}, whose files are in {shown_folder}:\n\n{}", pack.name, pack.body()?);
        if let Some(runtime) = Runtime::load(&pack)? {
            text += &self.active.activate(runtime, context, call)?;
        }
        if !folder.starts_with(root) {
            closed_paths.add_skill_folder(folder);
        }
        Ok(Output::new("", text))
    }
}
