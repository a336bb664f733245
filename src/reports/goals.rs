//! `update_plan.yaml`: what each `galley run` set out to do, and how that ended.

use std::{fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use crate::repo::{Project, write_in_project};

const FILE: &str = "update_plan.yaml";
const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Goal {
    pub step: String,
    /// `done` or `failed`.
    pub status: String,
    pub commit: Option<String>,
    pub notes: Option<String>,
}

fn text(project: &Project) -> Result<String> {
    let path = project.root.join(FILE);
    match fs::symlink_metadata(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        found => {
            let found = found?;
            ensure!(found.is_file() && found.len() <= MAX_BYTES, "it is not a plain file of at most 16 MiB");
            Ok(fs::read_to_string(path)?)
        }
    }
}

fn parse(text: &str) -> Result<Vec<Goal>> {
    let goals: Option<Vec<Goal>> = crate::config::read_yaml(text)?;
    Ok(goals.into_iter().flatten().map(|goal| Goal { status: goal.status.trim().to_lowercase(), ..goal }).collect())
}

pub fn goals(project: &Project) -> Result<Vec<Goal>> {
    text(project)
        .and_then(|text| parse(&text))
        .map_err(|error| anyhow!("cannot read {FILE}: {error:#}. Fix it, or move it away"))
}

/// Adds to the end, so that a person's comments and line endings stay.
pub fn record_goal(project: &Project, goal: &Goal) -> Result<()> {
    project.prepare_data()?;
    let lock = fs::File::create(project.data.join("goals.lock"))?;
    lock.lock()?;
    let known = goals(project)?;
    let old = text(project)?;
    let mut new = if old.trim() == "[]" { String::new() } else { old.clone() };
    if !new.is_empty() && !new.ends_with('\n') {
        new.push('\n');
    }
    let line_ending = if old.contains("\r\n") { "\r\n" } else { "\n" };
    new += &as_list_item(goal)?.replace('\n', line_ending);
    ensure!(
        parse(&new).is_ok_and(|now| now.len() == known.len() + 1),
        "cannot add to {FILE}; write it as a list with each `- step:` at the start of a line"
    );
    if let Some(git) = &project.git {
        git.exclude(&format!("/{FILE}"))?;
    }
    write_in_project(&project.root.join(FILE), new.as_bytes()).with_context(|| format!("cannot write {FILE}"))
}

/// Each value is written as JSON, which is YAML too and has one way to quote any text.
fn as_list_item(goal: &Goal) -> Result<String> {
    let is_illegal = |c: char| c.is_control() || "\u{fffe}\u{ffff}".contains(c);
    let mut fields = Vec::new();
    for (name, value) in serde_json::to_value(goal)?.as_object().into_iter().flatten() {
        fields.push(format!("{name}: {}", value.to_string().replace(is_illegal, " ")));
    }
    Ok(format!("- {}\n", fields.join("\n  ")))
}
