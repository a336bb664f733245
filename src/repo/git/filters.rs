//! Which of git's clean and smudge filters may run code of the project.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use bstr::ByteSlice;

use super::{Git, GitCommand, path_list};
use crate::repo::RelPath;

/// These run the project's code without naming a file of it.
const TASK_RUNNERS: [&str; 17] = [
    "bun", "bundle", "cargo", "deno", "go", "gradle", "just", "make", "mvn", "npm", "npx", "pnpm", "poetry", "rake",
    "task", "uv", "yarn",
];

/// Filters that must not run unconfined, by name.
#[derive(Debug, Default)]
pub struct BlockedFilters(BTreeSet<String>);

impl BlockedFilters {
    pub fn all(git: &Git) -> Result<Self> {
        Self::matching(git, |_| true)
    }

    /// Those whose commands name a file or a task of the project, unlike Git LFS. `tree` is where they would run.
    pub fn of_project(git: &Git, tree: &Path) -> Result<Self> {
        Self::matching(git, |command| runs_project_code(command, git.root(), tree))
    }

    fn matching(git: &Git, is_blocked: impl Fn(&str) -> bool) -> Result<Self> {
        let pattern = r"^filter\..*\.(clean|smudge|process)$";
        let listing = git.read(&["config", "--null", "--get-regexp", pattern]).answer()?.unwrap_or_default();
        let name_if_blocked = |setting: &str| {
            let (key, command) = setting.split_once('\n')?;
            let (name, _) = key.strip_prefix("filter.")?.rsplit_once('.')?;
            is_blocked(command).then(|| name.to_owned())
        };
        Ok(Self(listing.to_str_lossy().split('\0').filter_map(name_if_blocked).collect()))
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Makes `command` take the files of these filters as they are.
    pub fn turn_off(&self, mut command: GitCommand) -> GitCommand {
        for name in &self.0 {
            for setting in ["clean=", "smudge=", "process=", "required=false"] {
                command = command.setting(format!("filter.{name}.{setting}"));
            }
        }
        command
    }
}

fn runs_project_code(command: &str, root: &Path, tree: &Path) -> bool {
    let names_a_file = |word: &str| {
        // The word may follow a variable, as in `$ROOT/tools/clean`, or be a module, as in `python -m tools.clean`.
        let file = word.trim_start_matches('/');
        let module = word.replace('.', "/");
        [file, &module, &format!("{module}.py")]
            .into_iter()
            .any(|name| RelPath::new(name).is_ok_and(|name| tree.join(name).exists()))
    };
    let mut words = command.split(|c: char| c.is_whitespace() || "\"'`;|&<>(){}=".contains(c));
    command.contains(&*root.to_string_lossy())
        || words.any(|word| word.starts_with("./") || TASK_RUNNERS.contains(&word) || names_a_file(word))
}

/// Runs `check_attr`, a `git check-attr -z --stdin`, on `paths`. Returns each path that has an attribute, with its value.
pub fn attributes<'a>(
    check_attr: GitCommand,
    paths: impl IntoIterator<Item = &'a RelPath>,
) -> Result<Vec<(RelPath, String)>> {
    let listing = check_attr.with_input(path_list(paths)).output()?;
    let fields: Vec<&[u8]> = listing.split_str("\0").collect();
    let set = fields.chunks_exact(3).filter(|row| !matches!(row[2], b"unspecified" | b"unset"));
    Ok(set.filter_map(|row| Some((RelPath::from_bytes(row[0]).ok()?, row[2].to_str_lossy().into_owned()))).collect())
}
