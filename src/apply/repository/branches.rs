//! What belongs to a branch besides its ref: its log, and its settings, such as its upstream.

use std::collections::BTreeMap;

use anyhow::Result;
use bstr::ByteSlice;

use crate::draft::Moved;
use crate::repo::git::Git;

const BRANCHES: &str = "refs/heads/";

/// Keys and values, in the order of the repository's own settings file. A key may repeat.
pub type Settings = Vec<(String, String)>;

/// The settings that go with the branches among the `deleted` refs.
pub(super) fn settings_to_remove<'a>(
    git: &Git,
    deleted: impl Iterator<Item = &'a String>,
) -> Result<BTreeMap<String, Moved<Settings>>> {
    let mut removed = BTreeMap::new();
    for branch in deleted.filter(|name| name.starts_with(BRANCHES)) {
        let old = settings(git, branch)?;
        if !old.is_empty() {
            removed.insert(branch.clone(), Moved { old, new: Vec::new() });
        }
    }
    Ok(removed)
}

/// Removes a branch's settings, or puts them back. Does only what is still to do, and leaves what the user has set since.
pub(super) fn change_settings(git: &Git, branch: &str, Moved { old, new }: &Moved<Settings>) -> Result<()> {
    let found = settings(git, branch)?;
    if let Some(missing) = new.strip_prefix(&found[..]) {
        for (key, value) in missing {
            git.command(&["config", "--local", "--add", &format!("{}.{key}", section(branch)), value]).output()?;
        }
    } else if found == *old {
        git.command(&["config", "--local", "--remove-section", &section(branch)]).output()?;
    }
    Ok(())
}

/// Takes the log and the settings along, and HEAD if it is on that branch.
pub(super) fn rename(git: &Git, from: &str, to: &str) -> Result<()> {
    let command = git.command(&["branch", "--move", "--", short(from), short(to)]);
    command.setting("core.fsync=reference").output().map(drop)
}

/// Git moves the settings last, so a rename that was killed leaves them behind.
pub(super) fn finish_rename(git: &Git, from: &str, to: &str) -> Result<()> {
    if !settings(git, from)?.is_empty() {
        git.command(&["config", "--local", "--rename-section", &section(from), &section(to)]).output()?;
    }
    Ok(())
}

fn settings(git: &Git, branch: &str) -> Result<Settings> {
    let listing = git.read(&["config", "--local", "--null", "--get-regexp", r"^branch\."]).answer()?;
    let wanted = section(branch);
    let parse = |entry: &str| {
        let (name, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        let (_, key) = name.rsplit_once('.').filter(|(section, _)| *section == wanted)?;
        Some((key.to_owned(), value.to_owned()))
    };
    Ok(listing.unwrap_or_default().to_str_lossy().split_terminator('\0').filter_map(parse).collect())
}

fn section(branch: &str) -> String {
    format!("branch.{}", short(branch))
}

fn short(branch: &str) -> &str {
    branch.strip_prefix(BRANCHES).unwrap_or(branch)
}
