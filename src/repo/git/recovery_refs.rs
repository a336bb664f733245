//! Refs from which plain git can get back what an apply replaced. HEAD, the index and the branches stay as they are.

use std::io::Write;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::Git;
use crate::repo::{Mode, RelPath, Version, quote_path};

const PREFIX: &str = "refs/galley/";
/// Names start with this, so that they sort by age.
const TIME: &str = "%Y%m%d-%H%M%S";
const MAX_REFS: usize = 50;
const MAX_AGE: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Leaves a commit on top of HEAD that has `files` as they were before apply `id`.
pub fn leave_recovery_ref<'a>(
    git: &Git,
    (id, at, title): (u64, Timestamp, &str),
    files: impl Iterator<Item = (&'a RelPath, &'a Version)>,
) -> Result<()> {
    // The apply is not reported until this returns, so the old refs are listed while the new one is made.
    let list = git.read(&["for-each-ref", "--format=%(refname)", &format!("{PREFIX}[0-9]*")]);
    let listing = std::thread::scope(|scope| {
        let listing = scope.spawn(|| list.text());
        create(git, id, at, title, files)?;
        listing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    let newest = ref_name(id, at);
    let older: Vec<&str> = listing.lines().filter(|name| *name != newest).collect();
    prune(git, &older, at)
}

fn ref_name(id: u64, at: Timestamp) -> String {
    format!("{PREFIX}{}-{id:04}", at.strftime(TIME))
}

fn create<'a>(
    git: &Git,
    id: u64,
    at: Timestamp,
    title: &str,
    files: impl Iterator<Item = (&'a RelPath, &'a Version)>,
) -> Result<()> {
    let data = |bytes: &[u8]| [format!("data {}\n", bytes.len()).as_bytes(), bytes, b"\n"].concat();
    // `git fast-import` reads only the folders that change, so the size of the repository does not count.
    let mut stream = Vec::new();
    writeln!(stream, "commit {}", ref_name(id, at))?;
    writeln!(stream, "committer Galley <galley@localhost> {} +0000", at.as_second())?;
    stream.extend(data(format!("Before apply {id}: {}\n", title.replace('\0', "")).as_bytes()));
    if let Some(head) = git.head_commit()? {
        writeln!(stream, "from {head}")?;
    }
    for (path, version) in files {
        let mode = match version.mode {
            Mode::Link => "120000",
            mode if mode.is_executable() => "100755",
            _ => "100644",
        };
        writeln!(stream, "M {mode} inline {}", quote_path(path.as_bytes()))?;
        stream.extend(data(version.bytes()));
    }
    git.command(&["fast-import", "--quiet", "--force"]).with_input(stream).output()?;
    Ok(())
}

/// `names` are sorted, and leave out the newest ref.
fn prune(git: &Git, names: &[&str], now: Timestamp) -> Result<()> {
    let oldest = format!("{PREFIX}{}", now.checked_sub(MAX_AGE).unwrap_or(Timestamp::MIN).strftime(TIME));
    let stale = names.partition_point(|name| *name < oldest.as_str()).max(names.len().saturating_sub(MAX_REFS - 1));
    if stale > 0 {
        let deletions: String = names[..stale].iter().map(|name| format!("delete {name}\n")).collect();
        git.command(&["update-ref", "--stdin"]).with_input(deletions).output()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::repo::git::tests::each_form;
    use crate::testing::{Scratch, file, path};

    #[test]
    fn every_form_of_repository_takes_a_ref() {
        each_form(|form, scratch| {
            let names = ["dist/kept/now a folder", "a\n\"b"].map(path);
            let old = file("old").unwrap();
            let files = names.iter().map(|name| (name, &old));
            leave_recovery_ref(&Git::new(&scratch.project.root), (1, Timestamp::UNIX_EPOCH, "edit"), files).unwrap();
            let listed = scratch.git(&["ls-tree", "-rz", "--name-only", "refs/galley/19700101-000000-0001"]);
            assert_eq!(listed, "a\n\"b\0away/far\0dist/kept/now a folder\0", "{form}");
        });
    }

    #[test]
    fn refs_are_pruned_by_number_and_by_age_and_need_no_first_commit() {
        let scratch = Scratch::with(&[]);
        scratch.git(&["init", "-q"]);
        let git = Git::new(&scratch.project.root);
        let name = path("src/a");
        let old = file("old\n").unwrap();
        let leave = |id, at| leave_recovery_ref(&git, (id, at, "edit"), [(&name, &old)].into_iter()).unwrap();
        let refs = || scratch.git(&["for-each-ref", "--format=%(refname)", "refs/galley"]);
        for id in 1..=52 {
            leave(id, Timestamp::UNIX_EPOCH);
        }
        assert_eq!((refs().lines().count(), refs().lines().next()), (50, Some("refs/galley/19700101-000000-0003")));
        leave(53, Timestamp::from_second(31 * 24 * 3600).unwrap());
        assert_eq!(refs(), "refs/galley/19700201-000000-0053\n");
        assert_eq!(scratch.git(&["show", &format!("{}:src/a", refs().trim())]), "old\n");
    }
}
