//! Carries out a `RepoChange`, once the apply's files are in place.
//!
//! The new index is made as a copy, under git's lock. The refs then move by compare and swap, HEAD and the state files
//! follow, and the copy takes the index's place. Each step does only what is still to do, so a crash can be finished.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};

use super::change::RepoChange;
use super::{branches, index};
use crate::apply::commit::NextIndex;
use crate::apply::transaction::{has_files, remove_if_present};
use crate::draft::Moved;
use crate::repo::git::state::{Head, RepoState, short_name};
use crate::repo::git::{Git, GitCommand};
use crate::repo::{Blob, RelPath, write_in_project};

/// How long to wait for another git's lock. A prompt's or an editor's `git status` holds one for a moment.
const WAIT_FOR_LOCK: Duration = Duration::from_secs(2);
const RETRY_EVERY: Duration = Duration::from_millis(10);
/// A lock that was taken later than this after an apply's last record is not that apply's.
const MAX_UPDATE_TIME: Duration = Duration::from_secs(30);

/// The state files that a reftable holds as refs.
const STATE_REFS: [&str; 8] = [
    "AUTO_MERGE",
    "BISECT_EXPECTED_REV",
    "BISECT_HEAD",
    "CHERRY_PICK_HEAD",
    "MERGE_AUTOSTASH",
    "ORIG_HEAD",
    "REBASE_HEAD",
    "REVERT_HEAD",
];

/// What to do about a path that the user has staged since the change was worked out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LaterStaging {
    Refuse,
    Keep,
}

/// Holds git's lock on the index. Nothing has changed yet, and dropping it gives up the lock.
pub struct Update<'a> {
    git: &'a Git,
    change: &'a RepoChange,
    index: NextIndex<'a>,
    before: RepoState,
}

impl<'a> Update<'a> {
    /// Fails unless the repository is as `change` expects.
    pub fn prepare(git: &'a Git, change: &'a RepoChange) -> Result<Self> {
        let index = lock_index(git, change, LaterStaging::Refuse)?;
        let before = RepoState::read(git)?;
        change.check(&before)?;
        Ok(Self { git, change, index, before })
    }

    /// For a change that a crash has left half made. What the user has moved since stays where it is.
    pub fn resume(git: &'a Git, change: &'a RepoChange) -> Result<Self> {
        let index = lock_index(git, change, LaterStaging::Keep)?;
        Ok(Self { git, change, index, before: RepoState::read(git)? })
    }

    /// After a failure, some refs may have moved; `take_back` moves them back.
    pub fn run(self) -> Result<()> {
        move_all(self.git, self.change, &self.before)?;
        self.index.install_unrefreshed().context("cannot replace git's index")
    }
}

/// Moves back whatever a failed `Update` has moved.
pub fn take_back(git: &Git, change: &RepoChange) -> Result<()> {
    move_all(git, &RepoChange { orig_head: None, ..change.reversed() }, &RepoState::read(git)?)
}

/// Whether any part of `change` has been made.
pub fn has_begun(git: &Git, change: &RepoChange) -> Result<bool> {
    let now = RepoState::read(git)?;
    let contains = |tip: &str, commit: &str| {
        matches!(git.read(&["merge-base", "--is-ancestor", commit, tip]).answer(), Ok(Some(_)))
    };
    let has_moved = |found: Option<&String>, moved: Moved<&Option<String>>| match (found, moved.new) {
        (found, new) if found == new.as_ref() => moved.old != moved.new,
        // The user may have committed on top since the crash.
        (Some(found), Some(new)) => contains(found, new) && !moved.old.as_ref().is_some_and(|old| contains(old, new)),
        _ => false,
    };
    let Moved { old: head, new: new_head } = &change.head;
    let has_head_moved = now.head.branch == new_head.branch
        && (head.branch != new_head.branch
            || has_moved(now.head.commit.as_ref(), Moved { old: &head.commit, new: &new_head.commit }));
    let staged = index::read(git, None, change.index.keys())?;
    Ok(has_head_moved
        || change.refs.iter().any(|(name, Moved { old, new })| has_moved(now.refs.get(name), Moved { old, new }))
        || change.files.iter().any(|(path, file)| file.old != file.new && now.files.get(path) == file.new.as_ref())
        || change.index.iter().any(|(path, moved)| staged.entries(path) == moved.new))
}

/// Removes the locks that an apply has left which died at about `time`.
///
/// A git that the apply had started may outlive it, and then removes its own locks. So this first waits for that.
pub fn release_stale_locks(git: &Git, change: &RepoChange, time: SystemTime) -> Result<()> {
    let folders = [git.folder(), git.common_folder()];
    let names = change.refs.keys().map(String::as_str).chain(STATE_REFS).chain(["HEAD", "packed-refs", "galley-index"]);
    let names = names.chain((!change.renames.is_empty() || !change.settings.is_empty()).then_some("config"));
    let names: Vec<String> = names.map(|name| format!("{name}.lock")).chain(["packed-refs.new".to_owned()]).collect();
    let is_of_that_time = |lock: &PathBuf| {
        let taken = fs::symlink_metadata(lock).and_then(|lock| lock.modified());
        taken.is_ok_and(|taken| taken.duration_since(time).is_ok_and(|later| later < MAX_UPDATE_TIME))
    };
    let find = || -> Vec<PathBuf> {
        let of_refs = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
        let tables = folders.iter().flat_map(|folder| fs::read_dir(folder.join("reftable"))).flatten().flatten();
        let of_tables = tables.map(|table| table.path()).filter(|table| table.extension() == Some("lock".as_ref()));
        of_refs.chain(of_tables).filter(is_of_that_time).collect()
    };
    let began = Instant::now();
    while !find().is_empty() && began.elapsed() < WAIT_FOR_LOCK {
        std::thread::sleep(RETRY_EVERY);
    }
    for lock in find() {
        remove_if_present(&lock);
    }
    NextIndex::release_stale_lock(git).context("cannot remove git's index.lock")?;
    NextIndex::remove_leftovers(git);
    Ok(())
}

fn lock_index<'a>(git: &'a Git, change: &RepoChange, later: LaterStaging) -> Result<NextIndex<'a>> {
    for content in change.merged.values() {
        ensure!(content.is_loaded(), "a stored file for git's index is lost");
        let store = git.command(&["hash-object", "-w", "--no-filters", "--stdin"]);
        store.setting("core.fsync=loose-object").with_input(content.bytes()).output()?;
    }
    let began = Instant::now();
    loop {
        let mut next = NextIndex::copy(git)?;
        let staged = index::read(git, Some(next.file()), change.index.keys())?;
        let mut edits = change.index.clone();
        edits.retain(|path, moved| staged.entries(path) == moved.old);
        if let Some(path) = change.index.keys().find(|path| !edits.contains_key(*path)) {
            ensure!(later == LaterStaging::Keep, "{path} was staged meanwhile");
        }
        if edits.is_empty() {
            next.create_if_missing()?;
        } else {
            index::edit(git, next.file(), &staged, &edits, &change.intended.new)?;
        }
        fs::File::open(next.file())?.sync_all()?;
        match next.lock()? {
            Ok(()) => return Ok(next),
            Err(obstacle) if began.elapsed() > WAIT_FOR_LOCK => bail!("{obstacle}"),
            Err(_) => std::thread::sleep(RETRY_EVERY),
        }
    }
}

/// Moves each ref, HEAD and each state file that `now` shows at its old value.
fn move_all(git: &Git, change: &RepoChange, now: &RepoState) -> Result<()> {
    let reason = match &change.commits[..] {
        [commit] => format!("galley: {}", commit.subject),
        _ => format!("galley: {}", change.summary()),
    };
    // Git cannot delete `a` and create `a/b` at once.
    let is_nested = |one: &str, other: &str| Path::new(one).starts_with(other) || Path::new(other).starts_with(one);
    let is_in_the_way = |name: &str, moved: &Moved<Option<String>>| {
        moved.new.is_none()
            && !change.renames.contains_key(name)
            && change.refs.iter().any(|(other, moved)| moved.old.is_none() && is_nested(name, other))
    };
    let is_due = |now: &RepoState, name: &str, moved: &Moved<Option<String>>| now.refs.get(name) == moved.old.as_ref();
    let in_the_way = change.refs.iter().filter(|(name, moved)| is_due(now, name, moved) && is_in_the_way(name, moved));
    update_refs(git, &reason, instructions_for(in_the_way))?;

    let mut rest = change.clone();
    let mut now = now.clone();
    rest.refs.retain(|name, moved| !is_in_the_way(name, moved));
    for (from, to) in &change.renames {
        rename(git, Moved { old: from, new: to }, &mut rest, &mut now)?;
    }
    rest.refs.retain(|name, moved| is_due(&now, name, moved) && moved.old != moved.new);
    move_rest(git, &rest, &now, &reason)?;
    for (branch, settings) in &change.settings {
        // A branch that the user has moved since a crash is not deleted, and keeps its settings.
        if !(settings.new.is_empty() && git.read(&["rev-parse", "--quiet", "--verify", branch]).answer()?.is_some()) {
            branches::change_settings(git, branch, settings)?;
        }
    }
    Ok(())
}

/// Renames a branch if that is still to do. Leaves in `rest` the move of the renamed branch, and brings `now` up to date.
fn rename(git: &Git, name: Moved<&String>, rest: &mut RepoChange, now: &mut RepoState) -> Result<()> {
    let Moved { old: from, new: to } = name;
    let (Some(source), Some(target)) = (rest.refs.get(from), rest.refs.get(to)) else { return Ok(()) };
    let mut moved = Moved { old: source.old.clone(), new: target.new.clone() };
    match (now.refs.get(from), now.refs.get(to)) {
        // A rename that is taken back may not have been followed by its move.
        (Some(tip), None) if [&moved.old, &moved.new].contains(&&Some(tip.clone())) => {
            branches::rename(git, from, to)?;
            *now = RepoState::read(git)?;
        }
        (Some(_), _) => return Ok(()),
        (None, found) => {
            branches::finish_rename(git, from, to)?;
            // Git was killed after it had deleted the one ref, and before it had created the other.
            if found.is_none() {
                moved.old = None;
            }
        }
    }
    rest.refs.remove(from);
    rest.refs.insert(to.clone(), moved);
    if rest.head.old.branch.as_ref() == Some(from) && now.head.branch.as_ref() == Some(to) {
        rest.head.old.branch = Some(to.clone());
    }
    Ok(())
}

/// Moves all of `change`'s refs, and then HEAD and the state files.
fn move_rest(git: &Git, change: &RepoChange, now: &RepoState, reason: &str) -> Result<()> {
    let mut refs: Vec<_> = change.refs.iter().collect();
    let Moved { old: head, new: new_head } = &change.head;
    let is_head_unmoved = now.head.branch == head.branch && (head.branch.is_some() || now.head.commit == head.commit);
    // HEAD leaves its branch before that is deleted, so that it always names a commit.
    let is_left = |(name, moved): &mut (&String, &Moved<Option<String>>)| {
        moved.new.is_none() && head.branch.as_ref() == Some(*name) && head.branch != new_head.branch
    };
    let after_switch = instructions_for(refs.extract_if(.., is_left));
    let mut instructions = instructions_for(refs.into_iter());
    if is_head_unmoved && head.branch.is_none() && new_head.branch.is_none() && head != new_head {
        instructions += &instruction("HEAD", &Moved { old: head.commit.clone(), new: new_head.commit.clone() });
    }
    if let Some(commit) = change.orig_head.as_ref().filter(|_| !instructions.is_empty()) {
        instructions += &format!("update ORIG_HEAD\0{commit}\0\0");
    }
    update_refs(git, reason, instructions)?;
    if is_head_unmoved && head.branch != new_head.branch {
        switch(git, &change.head)?;
    }
    update_refs(git, reason, after_switch)?;
    for (path, file) in change.files.iter().filter(|(path, file)| now.files.get(*path) == file.old.as_ref()) {
        write_state_file(git, path, file.new.as_ref()).with_context(|| format!("cannot change git's {path}"))?;
    }
    // An empty folder is a rebase under way, to git.
    for folder in change.files.keys().filter_map(|path| path.folders().last()).map(|name| git.folder().join(name)) {
        if folder.is_dir() && !has_files(&folder) {
            fs::remove_dir_all(&folder).with_context(|| format!("cannot remove {}", folder.display()))?;
        }
    }
    Ok(())
}

fn instructions_for<'a>(refs: impl Iterator<Item = (&'a String, &'a Moved<Option<String>>)>) -> String {
    refs.map(|(name, moved)| instruction(name, moved)).collect()
}

/// For `git update-ref -z --stdin`.
fn instruction(name: &str, moved: &Moved<Option<String>>) -> String {
    match (&moved.old, &moved.new) {
        (Some(old), Some(new)) => format!("update {name}\0{new}\0{old}\0"),
        (None, Some(new)) => format!("create {name}\0{new}\0"),
        (Some(old), None) => format!("delete {name}\0{old}\0"),
        (None, None) => String::new(),
    }
}

/// All or none. If Galley dies before git has read the last word, git moves none.
fn update_refs(git: &Git, reason: &str, instructions: String) -> Result<()> {
    if !instructions.is_empty() {
        let update = durably(git, &["update-ref", "--no-deref", "-m", &reason.replace('\0', ""), "-z", "--stdin"]);
        update.with_input(format!("start\0{instructions}commit\0")).output()?;
    }
    Ok(())
}

fn switch(git: &Git, head: &Moved<Head>) -> Result<()> {
    let name = |head: &Head| head.branch.as_deref().map(short_name).or(head.commit.as_deref()).map(str::to_owned);
    // `git switch -` reads these words from HEAD's log.
    let reason = format!(
        "checkout: moving from {} to {}",
        name(&head.old).unwrap_or_default(),
        name(&head.new).unwrap_or_default()
    );
    let command = match (&head.new.branch, &head.new.commit) {
        (Some(branch), _) => durably(git, &["symbolic-ref", "-m", &reason, "HEAD", branch]),
        (None, Some(commit)) => durably(git, &["update-ref", "--no-deref", "-m", &reason, "HEAD", commit]),
        (None, None) => bail!("HEAD would name no commit"),
    };
    command.output().map(drop)
}

fn durably(git: &Git, arguments: &[&str]) -> GitCommand {
    git.command(arguments).setting("core.fsync=reference")
}

fn write_state_file(git: &Git, path: &RelPath, content: Option<&Blob>) -> Result<()> {
    ensure!(content.is_none_or(Blob::is_loaded), "its stored content is lost");
    if let Some(name) = STATE_REFS.iter().find(|name| git.has_reftable() && **path == *Path::new(name)) {
        let instruction = match content {
            Some(object) => format!("update {name}\0{}\0\0", String::from_utf8_lossy(object.bytes()).trim()),
            None => format!("delete {name}\0\0"),
        };
        return update_refs(git, "galley", instruction);
    }
    let file = git.folder().join(path);
    match content {
        Some(content) => {
            fs::create_dir_all(file.parent().unwrap_or(&file))?;
            Ok(write_in_project(&file, content.bytes())?)
        }
        None => match fs::remove_file(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => Ok(removed?),
        },
    }
}
