//! Recipes: chores yaml down as steps, from the project, the user and Galley itself.

mod strict;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

pub use strict::strict;

use crate::config::{Config, Extension, read_text, read_yaml};

const BUILT_IN: [&str; 5] = [
    include_str!("../../../assets/recipes/add-ci.yaml"),
    include_str!("../../../assets/recipes/fix-lints.yaml"),
    include_str!("../../../assets/recipes/fix-tests.yaml"),
    include_str!("../../../assets/recipes/migrate-jest-vitest.yaml"),
    include_str!("../../../assets/recipes/rust-upgrade-edition.yaml"),
];
const MAX_STEPS: usize = 200;

#[derive(Clone, Debug)]
pub struct Recipe {
    pub id: String,
    pub name: String,
    pub description: String,
    /// Each with its name.
    pub steps: Vec<(String, Step)>,
    /// It is the project's, and the project is not trusted.
    pub needs_trust: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Shell(String),
    Galley(Vec<String>),
    Patch(String),
    /// A patch in a file of the project.
    PatchFile(String),
    Agent(String),
}

/// A recipe's YAML. An unknown key is refused: ignoring one such as `cwd` or `if` would change what the steps do.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RecipeYaml {
    id: Option<String>,
    name: Option<String>,
    description: Option<String>,
    #[serde(rename = "version")]
    _version: Option<IgnoredAny>,
    #[serde(rename = "author")]
    _author: Option<IgnoredAny>,
    #[serde(rename = "tags")]
    _tags: Option<IgnoredAny>,
    steps: Vec<NamedStep>,
}

#[derive(Deserialize)]
#[serde(try_from = "StepYaml")]
struct NamedStep(String, Step);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StepYaml {
    kind: String,
    name: Option<String>,
    #[serde(rename = "description")]
    _description: Option<IgnoredAny>,
    run: Option<String>,
    args: Option<Vec<String>>,
    patch: Option<String>,
    #[serde(alias = "path")]
    file: Option<String>,
    prompt: Option<String>,
}

impl TryFrom<StepYaml> for NamedStep {
    type Error = String;

    fn try_from(yaml: StepYaml) -> Result<Self, String> {
        let kind = yaml.kind.trim().to_lowercase();
        let quote = |args: &[String]| shlex::try_join(args.iter().map(String::as_str)).unwrap_or_default();
        let text_fields = [&yaml.run, &yaml.patch, &yaml.file, &yaml.prompt];
        let fields_given = text_fields.into_iter().flatten().count() + usize::from(yaml.args.is_some());
        let (step, field) = match kind.as_str() {
            "shell" => (yaml.run.map(Step::Shell), "run"),
            "git" => (yaml.args.map(|args| Step::Shell(format!("git {}", quote(&args)))), "args"),
            "galley" | "devit" => (yaml.args.map(Step::Galley), "args"),
            "patch" | "fs_patch_apply" => {
                (yaml.patch.map(Step::Patch).or(yaml.file.map(Step::PatchFile)), "patch` or `file")
            }
            "agent" => (yaml.prompt.map(Step::Agent), "prompt"),
            _ => return Err(format!("a step's kind is shell, git, galley, patch or agent, not {kind}")),
        };
        let step = step.ok_or(format!("a {kind} step needs `{field}`"))?;
        if fields_given > 1 {
            return Err(format!("a {kind} step takes only `{field}`; make a step of its own for the rest"));
        }
        let name = yaml.name.unwrap_or_else(|| match &step {
            Step::Shell(text) | Step::Agent(text) | Step::PatchFile(text) => text.clone(),
            Step::Galley(args) => format!("galley {}", quote(args)),
            Step::Patch(_) => "patch".to_owned(),
        });
        Ok(Self(name, step))
    }
}

impl Recipe {
    /// A recipe without an id gets `stem`, the name of its file.
    fn read(text: &str, stem: &str) -> Result<Self> {
        let RecipeYaml { id, name, description, steps, .. } = read_yaml(text)?;
        ensure!((1..=MAX_STEPS).contains(&steps.len()), "a recipe has from 1 to {MAX_STEPS} steps");
        let id = id.unwrap_or(stem.to_owned()).trim().to_owned();
        let steps = steps.into_iter().map(|NamedStep(name, step)| (name, step)).collect();
        Ok(Self {
            name: name.unwrap_or(id.clone()),
            id,
            description: description.unwrap_or_default().trim().to_owned(),
            steps,
            needs_trust: false,
        })
    }
}

pub struct Recipes {
    /// Sorted by id. Of two with one id, the project's wins over the user's, and the user's over a built-in one.
    found: Vec<Recipe>,
    /// A sentence for each file that cannot be used.
    problems: Vec<String>,
    /// The same sentences by the file's stem, in lowercase, which is the likeliest id of the recipe in it.
    problems_by_stem: BTreeMap<String, String>,
}

impl Recipes {
    pub fn find(config: &Config) -> Self {
        let mut found = BTreeMap::new();
        for recipe in BUILT_IN.iter().flat_map(|text| Recipe::read(text, "")) {
            found.insert(recipe.id.to_lowercase(), recipe);
        }
        let mut problems = Vec::new();
        let mut problems_by_stem = BTreeMap::new();
        for Extension { path, shown, is_trusted } in config.extensions("recipes") {
            if !is_yaml(&path) {
                continue;
            }
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            match read_text(&path).and_then(|text| Recipe::read(&text.unwrap_or_default(), &stem)) {
                Ok(recipe) => {
                    found.insert(recipe.id.to_lowercase(), Recipe { needs_trust: !is_trusted, ..recipe });
                }
                Err(error) => {
                    let problem = format!("{shown} is left out: {error:#}");
                    problems_by_stem.insert(stem.to_lowercase(), problem.clone());
                    problems.push(problem);
                }
            }
        }
        Self { found: found.into_values().collect(), problems, problems_by_stem }
    }

    pub fn all(&self) -> &[Recipe] {
        &self.found
    }

    pub fn problems(&self) -> &[String] {
        &self.problems
    }

    pub fn get(&self, id: &str) -> Result<Recipe> {
        if let Some(recipe) = self.found.iter().find(|recipe| recipe.id.eq_ignore_ascii_case(id.trim())) {
            return Ok(recipe.clone());
        }
        if let Some(problem) = self.problems_by_stem.get(&id.trim().to_lowercase()) {
            bail!("{problem}");
        }
        let ids: Vec<&str> = self.found.iter().map(|recipe| recipe.id.as_str()).collect();
        bail!("there is no recipe called {id}; there are {}", ids.join(", "))
    }
}

fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("yaml") || kind.eq_ignore_ascii_case("yml"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Scratch;

    #[test]
    fn a_broken_file_is_blamed_only_for_its_own_recipe() {
        let scratch = Scratch::with(&[(".galley/recipes/broken.yaml", "steps: []")]);
        let error = |id: &str| Recipes::find(&scratch.config("")).get(id).unwrap_err().to_string();
        assert!(error("Broken").contains("broken.yaml is left out"), "{}", error("Broken"));
        assert!(error("steps").starts_with("there is no recipe called steps"), "{}", error("steps"));
    }
}
