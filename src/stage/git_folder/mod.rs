//! The git folder that commands find in the project: the user's repository with the task's `GitChanges` laid over it.
//!
//! It borrows the user's objects, and is otherwise a repository of its own. Whatever form the user's has, this one keeps
//! its refs in files and is no linked work tree. So Galley reads it with plain file operations, and never runs git with
//! settings that a command could have written.

mod index;
mod large_files;
mod read_back;
mod refs;
mod settings;
mod work_trees;

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use anyhow::{Context, Result};

use super::backend::GitPlaces;
use super::changes::Collected;
use super::command::{Command, Confinement};
use super::file_ops::{self, is_folder};
use super::options::StageRole;
use super::sandbox::access::Access;
use crate::draft::{Dropped, DroppedKind, GitChanges, Moved};
use crate::history::{TaskObjects, diff_trees};
use crate::repo::RelPath;
use crate::repo::git::{Git, GitFileStamp};
use index::Index;
use refs::LaidOut;
use settings::Settings;

/// The folder inside it where the overlay mounts parts of the user's repository, read-only.
pub const BORROWED: &str = "borrowed";

/// What holds contents, or is mounted. A command's writes there matter only once a ref or the index names them.
const STORAGE: [&str; 5] = ["objects", "lfs", "modules", "worktrees", BORROWED];

/// Each file and folder of the git folder but `STORAGE`, by its path there.
type Listing = BTreeMap<PathBuf, Option<GitFileStamp>>;

pub struct GitFolder {
    git: Arc<Git>,
    places: GitPlaces,
    role: StageRole,
    /// What the next command is to see.
    changes: Arc<GitChanges>,
    settings: Settings,
    index: Index,
    /// `None` if the refs have to be written again.
    laid_out: Option<LaidOut>,
    /// The folder as the running command found it.
    listing: Option<Listing>,
    /// Whether the folder may hold anything at all, as after another process or a failure.
    is_unknown: bool,
    /// Whether the running command's commits do not pass the user's hooks.
    skips_hooks: bool,
}

impl GitFolder {
    pub fn new(git: &Arc<Git>, places: GitPlaces, role: StageRole) -> Self {
        Self {
            git: git.clone(),
            places,
            role,
            changes: Arc::default(),
            settings: Settings::default(),
            index: Index::default(),
            laid_out: None,
            listing: None,
            is_unknown: true,
            skips_hooks: false,
        }
    }

    pub fn show(&mut self, changes: &Arc<GitChanges>) {
        self.changes = changes.clone();
    }

    /// Makes the folder what `command` is to see. With nothing to change, it costs some dozens of `stat` calls.
    pub fn lay_out(&mut self, command: &Command, access: &Access) -> Result<()> {
        let folder = self.places.folder.clone();
        if self.is_unknown {
            self.clear()?;
        }
        self.is_unknown = true;
        let users = match self.git.state() {
            Ok(users) => users,
            Err(error) => {
                // Commands that need no git can still run. The draft flags all that they change.
                tracing::warn!("commands get an empty git folder, since git cannot read the user's: {error:#}");
                return Ok(self.clear()?);
            }
        };
        let is_confined = command.confinement == Confinement::Confined;
        if !self.settings.are_current(command.confinement, access) {
            // What runs outside the sandbox must find nothing that a confined command has planted.
            self.remove_all_but(|name| {
                name == Path::new("index") || STORAGE.iter().any(|kept| name == Path::new(kept))
            })?;
            self.laid_out = None;
            self.settings = Settings::write(&self.git, &self.places, command.confinement, access)?;
        }
        let are_refs_current = self.laid_out.as_ref().is_some_and(|laid_out| laid_out.is_of(&users, &self.changes));
        let hidden = if is_confined { &access.hidden_in_project[..] } else { &[] };
        let is_index_current = self.index.is_current(&self.git, &self.changes, hidden);
        if !are_refs_current || !is_index_current {
            let objects = objects_in(&self.git, &folder)?;
            TaskObjects::write_loose(&folder.join("objects"), &self.changes.objects)?;
            large_files::write(&folder, &self.changes)?;
            if !is_index_current {
                self.index = Index::write(&objects, &folder, &self.changes, hidden)?;
            }
            self.laid_out = Some(LaidOut::write(&self.git, &folder, users, &self.changes)?);
            self.borrow_objects()?;
        }
        self.skips_hooks = self.role == StageRole::Agent && self.settings.has_commit_hook() && turns_hooks_off(command);
        self.listing = Some(list(&folder));
        self.is_unknown = false;
        Ok(())
    }

    /// Adds what the last command did with git to `collected`.
    pub fn collect(&mut self, collected: &mut Collected) {
        let Some(before) = self.listing.take() else { return };
        let folder = self.places.folder.clone();
        work_trees::drop_those_inside(&folder, &self.places.work_tree, collected);
        let after = list(&folder);
        if before == after {
            return;
        }
        let Some(laid_out) = self.laid_out.take() else { return };
        self.is_unknown = true;
        // A check and a hook see the user's repository afresh each time.
        if !matches!(self.role, StageRole::Agent | StageRole::User) {
            return;
        }
        if !is_folder(&folder) || !file_ops::is_plain_file(&folder.join("HEAD")) {
            let reason = "the command removed it, and it is back as it was before";
            collected.dropped.push(Dropped::new(".git", DroppedKind::Other, reason));
            return;
        }
        let has_changed = |name: &str| part_of(&before, name).ne(part_of(&after, name));
        if has_changed("hooks") || (has_changed("config") && self.settings.has_new_setting(&folder)) {
            let reason = "git's settings, remotes and hooks never reach the project, and may not last in the task";
            collected.dropped.push(Dropped::new(".git/config", DroppedKind::Other, reason));
        }
        // Only a confined command may go on with settings that a command wrote.
        self.settings.expire_unless_confined();
        match self.read_back(&laid_out, has_changed("index")) {
            Ok(left) => {
                self.is_unknown = false;
                collected.dropped.extend(read_back::never_proposed(&self.changes, &left));
                if left != *self.changes {
                    collected.git = Some(Moved { old: self.changes.clone(), new: Arc::new(left) });
                }
            }
            Err(error) => {
                // Work may have gone from the files into a commit or a stash, and would be lost with it.
                let reason = format!("{error:#}. The command is undone, and the files are as before it");
                let kind = if collected.proposals.is_empty() { DroppedKind::Other } else { DroppedKind::Source };
                collected.proposals.clear();
                collected.dropped.push(Dropped::new(".git", kind, reason));
            }
        }
    }

    /// The files that HEAD has gained in a command that was just collected.
    pub fn newly_committed(&self, Moved { old, new }: &Moved<Arc<GitChanges>>) -> Result<Vec<RelPath>> {
        let Some(head) = new.head.as_ref().or(old.head.as_ref()) else { return Ok(Vec::new()) };
        let commit_of = |changes: &GitChanges| changes.head.as_ref().map_or(&head.old, |head| &head.new).commit.clone();
        let objects = TaskObjects::in_folder(&self.git, self.places.folder.join("objects"));
        let differences = diff_trees(&objects, commit_of(old).as_deref(), commit_of(new).as_deref())?;
        Ok(differences.into_iter().filter(|(_, entry)| entry.old.is_none()).map(|(path, _)| path).collect())
    }

    fn read_back(&mut self, laid_out: &LaidOut, has_new_index: bool) -> Result<GitChanges> {
        let folder = &self.places.folder;
        let git = self.git.clone();
        let objects = objects_in(&git, folder)?;
        let mut left = read_back::refs_and_state(folder, laid_out, &self.changes)?;
        let base_commit = |changes: &GitChanges| changes.head.as_ref().map(|head| head.new.commit.clone());
        if has_new_index || base_commit(&left) != base_commit(&self.changes) {
            self.index.read_back(&objects, folder, laid_out.users(), &mut left).context("git cannot read its index")?;
        }
        if left == *self.changes {
            return Ok(left);
        }
        objects.keep_needed(&mut left, laid_out.users())?;
        large_files::read_back(&git, folder, &mut left)?;
        if self.skips_hooks || self.settings.skips_hooks(folder) {
            read_back::mark_unhooked(&self.changes, &mut left);
        }
        Ok(left)
    }

    /// Has git look in the user's objects for those that the folder lacks. Git LFS follows the same file.
    fn borrow_objects(&self) -> io::Result<()> {
        let users = self.git.common_folder().join("objects");
        let mut borrowed = vec![self.places.users_objects.clone()];
        // A relative path in the user's own list leads nowhere from where the overlay shows their objects.
        let own_list = fs::read_to_string(users.join("info/alternates")).unwrap_or_default();
        borrowed.extend(
            own_list.lines().filter_map(|line| users.join(line).canonicalize().ok()).filter(|found| *found != users),
        );
        let lines: Vec<&[u8]> = borrowed.iter().map(|path| path.as_os_str().as_bytes()).collect();
        write(&self.places.folder, "objects/info/alternates", lines.join(&b'\n'))
    }

    fn clear(&mut self) -> io::Result<()> {
        file_ops::remove(&self.places.folder)?;
        fs::create_dir_all(&self.places.folder)?;
        self.settings = Settings::default();
        self.index = Index::default();
        self.laid_out = None;
        Ok(())
    }

    fn remove_all_but(&self, stays: impl Fn(&Path) -> bool) -> io::Result<()> {
        for entry in file_ops::entries(&self.places.folder) {
            if !entry.file_name().is_some_and(|name| stays(name.as_ref())) {
                file_ops::remove(&entry)?;
            }
        }
        Ok(())
    }
}

/// The folder's objects, without what a command may have left there to send git elsewhere.
fn objects_in<'a>(git: &'a Git, folder: &Path) -> io::Result<TaskObjects<'a>> {
    file_ops::make_folder(folder, "objects/pack".as_ref())?;
    let objects = folder.join("objects");
    for entry in file_ops::entries(&objects).filter(|entry| !is_folder(entry) || entry.ends_with("info")) {
        file_ops::remove(&entry)?;
    }
    file_ops::remove(&objects.join("pack/multi-pack-index"))?;
    Ok(TaskObjects::in_folder(git, objects))
}

/// Replaces a file of the git folder, and follows no link that a command has put there.
fn write(folder: &Path, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    file_ops::make_parent(folder, path.as_ref())?;
    file_ops::remove(&folder.join(&path))?;
    fs::write(folder.join(path), bytes)
}

fn list(folder: &Path) -> Listing {
    /// Deeper than any ref's name goes.
    const MAX_LEVELS: usize = 64;
    let mut listing = Listing::new();
    let mut pending: Vec<PathBuf> = is_folder(folder).then(PathBuf::new).into_iter().collect();
    while let Some(parent) = pending.pop() {
        for entry in fs::read_dir(folder.join(&parent)).into_iter().flatten().flatten() {
            let path = parent.join(entry.file_name());
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                listing.insert(path, GitFileStamp::of(&entry.path()));
            } else if !STORAGE.iter().any(|name| path == Path::new(name)) && path.iter().count() < MAX_LEVELS {
                pending.push(path);
            }
        }
    }
    // The mirror adds its own rules there, just before the command starts.
    listing.remove(Path::new("info/exclude"));
    let alternates = PathBuf::from("objects/info/alternates");
    listing.insert(alternates.clone(), GitFileStamp::of(&folder.join(alternates)));
    listing
}

fn part_of<'a>(listing: &'a Listing, name: &'a str) -> impl Iterator<Item = (&'a PathBuf, &'a Option<GitFileStamp>)> {
    listing.iter().filter(move |(path, _)| path.starts_with(name))
}

/// Whether the command line has one of the usual ways to commit without hooks. This guards against habit, not intent.
fn turns_hooks_off(command: &Command) -> bool {
    let line = command.arguments.join(" ").to_lowercase();
    let is_short_form = |part: &str| {
        let words = shlex::split(part).unwrap_or_default();
        let mut options = words.iter().skip_while(|word| *word != "commit").filter_map(|word| word.strip_prefix('-'));
        options
            .any(|letters| letters.chars().take_while(|letter| "anqsv".contains(*letter)).any(|letter| letter == 'n'))
    };
    let switches = ["--no-verify", "commit-tree", "core.hookspath", "husky=0", "lefthook=0", "skip="];
    switches.iter().any(|switch| line.contains(switch)) || line.split([';', '&', '|', '\n']).any(is_short_form)
}
