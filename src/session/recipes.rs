//! Runs a recipe. Its steps work on the draft, so every run is a dry one until that is applied.

use anyhow::{Context, Result, bail};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Shared;
use crate::error::{ErrorCode, Failure};
use crate::extensions::recipes::{Recipes, Step, strict};
use crate::protocol::{Choice, Level, Transient};
use crate::repo::{RelPath, decode_valid_text};

const STEP_SECS: u64 = 1_800;

impl Shared {
    pub(super) fn list_recipes(&self) {
        let recorder = &self.workspace.recorder;
        let Recipes { found, problems, .. } = Recipes::find(&self.workspace.config.get());
        problems.into_iter().for_each(|problem| recorder.notice(Level::Warning, problem));
        let choices = found.into_iter().map(|recipe| Choice {
            label: recipe.name,
            detail: format!("{}{}", if recipe.needs_trust { "(needs /trust) " } else { "" }, recipe.description),
            command: recipe.id,
        });
        recorder.emit(Transient::Recipes(choices.collect()));
    }

    /// Gives the files that only the recipe has changed. If a step fails, the draft is as it was.
    pub fn run_recipe(&self, id: &str, cancel: &CancellationToken) -> Result<Vec<RelPath>> {
        let workspace = &self.workspace;
        let recipes = Recipes::find(&self.workspace.config.get());
        recipes.problems.iter().for_each(|problem| workspace.warnings.warn_once(problem));
        let recipe = recipes.take(id)?;
        if recipe.needs_trust {
            let message = format!(
                "{id} is left out until you trust the project; `galley trust`, or /trust, shows what that allows"
            );
            bail!(Failure { code: ErrorCode::ApprovalRequired, message });
        }
        workspace.draft.merge_saves()?;
        let before = workspace.draft.snapshot();
        for (number, (name, step)) in (1..).zip(&recipe.steps) {
            if let Err(error) = self.run_step(name, step, cancel) {
                workspace.draft.restore(before)?;
                return Err(error.context(format!("step {number} of {id} failed, so none of its changes is kept")));
            }
        }
        let files: Vec<RelPath> = workspace
            .draft
            .snapshot()
            .changes()
            .map(|change| change.path.clone())
            .filter(|path| before.get(path).is_none())
            .collect();
        *self.subject.lock() = before.is_empty().then_some(recipe.name);
        let is_mixed = workspace
            .draft
            .snapshot()
            .delta_from(&before)
            .files
            .iter()
            .any(|change| before.get(&change.path).is_some_and(|earlier| earlier.proposed != change.proposed));
        workspace.recorder.emit(Transient::RecipeRan { files: files.clone(), is_mixed });
        Ok(files)
    }

    fn run_step(&self, name: &str, step: &Step, cancel: &CancellationToken) -> Result<()> {
        let shell = |line: &str| ("shell", json!({"command": line, "timeout_secs": STEP_SECS}));
        let (tool, arguments) = match step {
            Step::Agent(prompt) => return self.propose(prompt, cancel),
            Step::Shell(script) => shell(&strict(script)),
            Step::Galley(arguments) => {
                let own = std::env::current_exe()?.to_string_lossy().into_owned();
                let call =
                    shlex::try_join([own.as_str(), "--trust"].into_iter().chain(arguments.iter().map(String::as_str)))?;
                // On the stage, the user's own folders are out of reach.
                shell(&format!("GALLEY_HOME=\"$(mktemp -d)\" {call}"))
            }
            Step::Patch(patch) => ("apply_patch", json!({"patch": patch})),
            Step::PatchFile(file) => {
                let layer = self.workspace.draft.layer()?;
                let view = self.workspace.project.view(&layer);
                let patch = view
                    .read(&self.workspace.files.resolve(view, file)?)?
                    .with_context(|| format!("{file} does not exist"))?;
                let text = decode_valid_text(patch.bytes())
                    .with_context(|| format!("{file} is not UTF-8 text; apply it with `galley apply`"))?;
                ("apply_patch", json!({"patch": text}))
            }
        };
        self.use_tool(tool, &arguments, Some(name), cancel).map(drop)
    }
}
