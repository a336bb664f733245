//! Runs a recipe. Its steps work on the draft, so every run is a dry run until the draft is applied.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::kind;
use super::turn::{self, AgentContext};
use crate::draft::Draft;
use crate::error::{ErrorCode, Failure, catch_panic};
use crate::extensions::recipes::{Recipes, Step, strict};
use crate::protocol::{Choice, Level, RecipeChanges, RecipeSummary, Request};
use crate::text::decode_valid_text;
use crate::workspace::Workspace;

const STEP_SECS: u64 = 1_800;

pub fn list(workspace: &Workspace) -> Vec<Choice<RecipeSummary>> {
    let recipes = Recipes::find(&workspace.config.get());
    for problem in recipes.problems() {
        workspace.recorder.notice(Level::Warning, problem);
    }
    let choices = recipes.all().iter().cloned().map(|recipe| Choice {
        request: Request::RunRecipe(recipe.id),
        item: RecipeSummary { name: recipe.name, description: recipe.description, needs_trust: recipe.needs_trust },
    });
    choices.collect()
}

/// If a step fails, the draft goes back to what it was.
pub fn run(context: AgentContext<'_>, id: &str, cancel: &CancellationToken) -> Result<RecipeChanges> {
    let workspace = context.workspace;
    let recipes = Recipes::find(&workspace.config.get());
    for problem in recipes.problems() {
        workspace.warnings.warn_once(problem);
    }
    let recipe = recipes.get(id)?;
    if recipe.needs_trust {
        let message =
            format!("{id} is left out until you trust the project; `galley trust`, or /trust, shows what that allows");
        bail!(Failure::new(ErrorCode::ApprovalRequired, message));
    }
    workspace.draft.merge_saves()?;
    let before = workspace.draft.snapshot();
    for (number, (name, step)) in (1..).zip(&recipe.steps) {
        if let Err(error) = catch_panic(|| run_step(context, name, step, cancel)) {
            workspace.draft.restore(before)?;
            return Err(error.context(format!("step {number} of {id} failed, so none of its changes is kept")));
        }
    }
    kind::set_subject(&workspace.recorder, before.is_empty().then_some(recipe.name));
    Ok(changes_between(&before, &workspace.draft.snapshot()))
}

fn changes_between(before: &Draft, after: &Draft) -> RecipeChanges {
    let mut changes = RecipeChanges { files: Vec::new(), is_mixed: false };
    for change in after.changes() {
        match before.get(&change.path) {
            None => changes.files.push(change.path.clone()),
            Some(earlier) => changes.is_mixed |= earlier.proposed != change.proposed,
        }
    }
    changes
}

fn run_step(context: AgentContext<'_>, name: &str, step: &Step, cancel: &CancellationToken) -> Result<()> {
    let (tool, arguments) = match step {
        Step::Agent(prompt) => return turn::propose(context, prompt, cancel),
        Step::Shell(script) => shell_call(&strict(script)),
        Step::Galley(arguments) => shell_call(&galley_line(arguments)?),
        Step::Patch(patch) => ("apply_patch", json!({"patch": patch})),
        Step::PatchFile(file) => ("apply_patch", json!({"patch": read_patch(context.workspace, file)?})),
    };
    context.toolbox.call(context.workspace, tool, &arguments, Some(name), cancel)?;
    Ok(())
}

fn shell_call(line: &str) -> (&'static str, Value) {
    ("shell", json!({"command": line, "timeout_secs": STEP_SECS}))
}

/// A shell line that runs this program. It gets a home of its own, since the user's is closed on the stage.
fn galley_line(arguments: &[String]) -> Result<String> {
    let program = std::env::current_exe()?.to_string_lossy().into_owned();
    let call = shlex::try_join([program.as_str(), "--trust"].into_iter().chain(arguments.iter().map(String::as_str)))?;
    Ok(format!("GALLEY_HOME=\"$(mktemp -d)\" {call}"))
}

fn read_patch(workspace: &Workspace, file: &str) -> Result<String> {
    let layer = workspace.draft.layer()?;
    let view = workspace.project.view(&layer);
    let patch = view.read(&workspace.files.resolve(view, file)?)?.with_context(|| format!("{file} does not exist"))?;
    let text = decode_valid_text(patch.bytes())
        .with_context(|| format!("{file} is not UTF-8 text; apply it with `galley apply`"))?;
    Ok(text.to_string())
}
