//! Recipes: chores written down as steps, from the project, the user and Galley itself.

mod strict;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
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
    /// Each with what it is called.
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

// A key such as `cwd` or `if` that was passed over would make the steps do something else than they say.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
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
#[serde(try_from = "WrittenStep")]
struct NamedStep(String, Step);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenStep {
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

impl TryFrom<WrittenStep> for NamedStep {
    type Error = String;

    fn try_from(written: WrittenStep) -> Result<Self, String> {
        let kind = written.kind.trim().to_lowercase();
        let words = |args: &[String]| shlex::try_join(args.iter().map(String::as_str)).unwrap_or_default();
        let given = [
            written.run.is_some(),
            written.args.is_some(),
            written.patch.is_some(),
            written.file.is_some(),
            written.prompt.is_some(),
        ];
        let (step, needs) = match kind.as_str() {
            "shell" => (written.run.map(Step::Shell), "run"),
            "git" => (written.args.map(|args| Step::Shell(format!("git {}", words(&args)))), "args"),
            "galley" | "devit" => (written.args.map(Step::Galley), "args"),
            "patch" | "fs_patch_apply" => {
                (written.patch.map(Step::Patch).or(written.file.map(Step::PatchFile)), "patch` or `file")
            }
            "agent" => (written.prompt.map(Step::Agent), "prompt"),
            _ => return Err(format!("a step's kind is shell, git, galley, patch or agent, not {kind}")),
        };
        let step = step.ok_or(format!("a {kind} step needs `{needs}`"))?;
        if given.into_iter().filter(|is_given| *is_given).count() > 1 {
            return Err(format!("a {kind} step takes only `{needs}`; make a step of its own for the rest"));
        }
        let name = written.name.unwrap_or_else(|| match &step {
            Step::Shell(text) | Step::Agent(text) | Step::PatchFile(text) => text.clone(),
            Step::Galley(args) => format!("galley {}", words(args)),
            Step::Patch(_) => "patch".to_owned(),
        });
        Ok(Self(name, step))
    }
}

impl Recipe {
    /// Without an id of its own, it has its file's name.
    fn read(text: &str, stem: &str, needs_trust: bool) -> Result<Self> {
        let Written { id, name, description, steps, .. } = read_yaml(text)?;
        ensure!((1..=MAX_STEPS).contains(&steps.len()), "a recipe has from 1 to {MAX_STEPS} steps");
        let id = id.unwrap_or(stem.to_owned()).trim().to_owned();
        let steps = steps.into_iter().map(|NamedStep(name, step)| (name, step)).collect();
        Ok(Self {
            name: name.unwrap_or(id.clone()),
            id,
            description: description.unwrap_or_default().trim().to_owned(),
            steps,
            needs_trust,
        })
    }
}

pub struct Recipes {
    /// By id. The project's win over the user's, and those over the built-in ones.
    pub found: Vec<Recipe>,
    /// A sentence for each file that cannot be used.
    pub problems: Vec<String>,
}

impl Recipes {
    pub fn find(config: &Config) -> Self {
        let by_id = |recipe: Recipe| (recipe.id.to_lowercase(), recipe);
        let mut found: BTreeMap<_, _> =
            BUILT_IN.iter().flat_map(|text| Recipe::read(text, "", false)).map(by_id).collect();
        let mut problems = Vec::new();
        let is_yaml = |path: &Path| {
            path.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("yaml") || kind.eq_ignore_ascii_case("yml"))
        };
        for Extension { path, shown, is_trusted } in
            config.extensions("recipes").into_iter().filter(|file| is_yaml(&file.path))
        {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            match read_text(&path).and_then(|text| Recipe::read(&text.unwrap_or_default(), &stem, !is_trusted)) {
                Ok(recipe) => found.extend([by_id(recipe)]),
                Err(error) => problems.push(format!("{shown} is left out: {error:#}")),
            }
        }
        Self { found: found.into_values().collect(), problems }
    }

    pub fn take(self, id: &str) -> Result<Recipe> {
        let ids: Vec<String> = self.found.iter().map(|recipe| recipe.id.clone()).collect();
        let found = self.found.into_iter().find(|recipe| recipe.id.eq_ignore_ascii_case(id.trim()));
        if let Some(problem) = self.problems.iter().find(|problem| found.is_none() && problem.contains(id)) {
            bail!("{problem}");
        }
        found.with_context(|| format!("there is no recipe called {id}; there are {}", ids.join(", ")))
    }
}
