//! Collects closed and open paths, and settles how they lie within one another.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::paths::{is_in_system, is_system_folder, links_on_the_way, real};
use super::{Entry, Home, Variable, private_folders};
use crate::stage::file_ops;

#[derive(Default)]
pub struct Plan {
    root: PathBuf,
    writable: Vec<PathBuf>,
    /// Every entry but `Open`, `Link` and `Project`.
    entries: BTreeMap<PathBuf, Entry>,
    open: BTreeSet<PathBuf>,
    links: BTreeSet<PathBuf>,
    /// Folders such as `~/.local`, which are never opened for one tool's sake.
    broad: Vec<PathBuf>,
    /// Folders such as `/home`. Each of their entries is broad.
    home_parents: Vec<PathBuf>,
    /// The closed folders that are no part of the user's home.
    not_users_own: BTreeSet<PathBuf>,
    /// Closed folders that can still be opened whole: the targets of links, and checkouts beside the project.
    maybe_toolchains: BTreeSet<PathBuf>,
    /// Open folders that are no toolchain's, so that the user's credential files may be in them.
    users_folders: Vec<PathBuf>,
    variables: Vec<Variable>,
}

impl Plan {
    pub fn new(root: &Path, writable: &[PathBuf]) -> Self {
        Self { root: root.to_owned(), writable: writable.to_vec(), ..Self::default() }
    }

    pub fn close_home(&mut self, spelled: &Path) {
        let home = real(spelled);
        // `HOME` must still lead there if the folder that holds the link is closed.
        self.links.extend(links_on_the_way(spelled));
        if !home.is_dir() || is_system_folder(&home) || self.is_in_project(&home) {
            return;
        }
        self.entries.insert(home.clone(), Entry::Closed);
        // People move `Documents` or `code` to another disk, and leave a link.
        for target in private_folders::link_targets_in(&home) {
            if !home.starts_with(&target) {
                self.close_linked_folder(target);
            }
        }
    }

    /// Closes a folder such as `/home`, and the homes that links in it lead to.
    pub fn close_home_parent(&mut self, spelled: &Path) {
        self.close_private_folder(spelled);
        self.home_parents.push(real(spelled));
        for target in private_folders::link_targets_in(spelled) {
            self.close_linked_folder(target);
        }
    }

    /// Closes a folder that is not the user's own home, such as `/mnt`.
    pub fn close_private_folder(&mut self, spelled: &Path) {
        let folder = real(spelled);
        if !self.is_in_project(&folder) && !self.is_closed(&folder) {
            self.entries.insert(folder.clone(), Entry::Closed);
            self.not_users_own.insert(folder);
        }
    }

    fn close_linked_folder(&mut self, folder: PathBuf) {
        if !self.is_in_project(&folder) && !self.is_closed(&folder) {
            self.entries.insert(folder.clone(), Entry::Closed);
            self.maybe_toolchains.insert(folder);
        }
    }

    /// Closes a folder beside the project that a variable or `PATH` may yet open as a toolchain.
    pub fn close_unless_needed(&mut self, folder: PathBuf) {
        if !self.root.starts_with(&folder) && !self.is_closed(&folder) {
            self.not_users_own.insert(folder.clone());
            self.close_linked_folder(folder);
        }
    }

    /// Opens a path of the system's, if a private folder would cover it or the links that lead to it.
    pub fn keep_open(&mut self, spelled: &Path) {
        if !spelled.is_symlink() && !self.is_closed(spelled) {
            return;
        }
        self.links.extend(links_on_the_way(spelled));
        if let Ok(path) = spelled.canonicalize()
            && self.is_closed(&path)
            && !self.is_in_own_home(&path)
        {
            self.open.insert(path);
        } else if self.maybe_toolchains.contains(&real(spelled)) {
            self.open(spelled);
        }
    }

    /// Keeps a folder that holds many programs' files from being opened for one of them.
    pub fn mark_broad(&mut self, folder: PathBuf) {
        self.broad.push(folder);
    }

    pub fn add_variable(&mut self, variable: Variable) {
        self.variables.push(variable);
    }

    /// Has commands see `entry` in place of the folder at `spelled`, if that takes nothing else from them.
    pub fn cover(&mut self, spelled: &Path, entry: Entry) {
        let path = real(spelled);
        let is_closed = self.is_closed(&path);
        let is_wanted = match entry {
            Entry::Closed => !is_closed && !is_in_system(&path),
            // A mount needs a folder to stand on, which Galley can make only in a closed one.
            Entry::Scratch => path.is_dir() || (is_closed && !path.exists() && !spelled.ends_with("Library/Caches")),
            _ => !self.broad.contains(&path),
        };
        let is_taken = self.entries.contains_key(&path) && !self.maybe_toolchains.contains(&path);
        let holds_others = self.entries.keys().any(|other| other.starts_with(&path) && *other != path);
        let meets_project = path.starts_with(&self.root) || self.root.starts_with(&path);
        if is_wanted && !is_taken && !holds_others && !meets_project && !is_system_folder(&path) {
            self.maybe_toolchains.remove(&path);
            self.links.extend(links_on_the_way(spelled));
            self.entries.insert(path, entry);
        }
    }

    /// Whether `path` lies in a closed folder, whatever has been opened there.
    pub fn is_closed(&self, path: &Path) -> bool {
        path.ancestors().any(|above| matches!(self.entries.get(above), Some(Entry::Closed | Entry::Scratch)))
    }

    /// Whether `path` is closed as a part of the user's own home, whatever has been opened there.
    pub fn is_in_own_home(&self, path: &Path) -> bool {
        let is_closing = |above: &&Path| matches!(self.entries.get(*above), Some(Entry::Closed | Entry::Scratch));
        path.ancestors().find(is_closing).is_some_and(|folder| !self.not_users_own.contains(folder))
    }

    /// Whether a folder holds too much to be opened for one tool's sake.
    pub fn is_broad(&self, path: &Path) -> bool {
        let covered = self.entries.iter().filter(|(_, entry)| matches!(entry, Entry::Closed | Entry::Scratch));
        let covered = covered.map(|(folder, _)| folder).filter(|folder| !self.maybe_toolchains.contains(*folder));
        let is_someones_home = self.home_parents.iter().any(|parent| path.parent() == Some(parent));
        is_system_folder(path)
            || is_someones_home
            || covered.chain(&self.broad).chain([&self.root]).any(|held| held.starts_with(path))
    }

    pub fn has_open(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.open.contains(above))
    }

    pub fn is_in_project(&self, path: &Path) -> bool {
        path.starts_with(&self.root)
    }

    /// Opens a file, or a folder that is not broad. Returns its real path if it did.
    pub fn open(&mut self, spelled: &Path) -> Option<PathBuf> {
        let path = spelled.canonicalize().ok().filter(|path| !self.is_broad(path))?;
        if path != spelled {
            self.links.extend(links_on_the_way(spelled));
        }
        self.open.insert(path.clone());
        Some(path)
    }

    /// Opens a folder that the user fills, and notes it for the search for credential files.
    pub fn open_users_folder(&mut self, spelled: &Path) {
        let users_folder = spelled.canonicalize().ok().filter(|path| !self.has_open(path) && self.is_in_own_home(path));
        if self.open(spelled).is_some() {
            self.users_folders.extend(users_folder);
        }
    }

    /// Opens a path that the user named, however broad it is.
    pub fn open_as_asked(&mut self, spelled: &Path) {
        let Ok(path) = spelled.canonicalize() else { return };
        self.links.extend(links_on_the_way(spelled));
        // Naming a settings file asks for the real one.
        if path.is_file() {
            self.entries.remove(&path);
        }
        self.users_folders.push(path.clone());
        self.open.insert(path);
    }

    /// Serves a settings file. Returns whether it is new to the plan.
    pub fn serve(&mut self, spelled: &Path, entry: Entry) -> bool {
        let path = real(spelled);
        self.links.extend(links_on_the_way(spelled));
        !self.is_in_project(&path) && self.entries.insert(path, entry).is_none()
    }

    /// Whether commands get this settings file without its credentials, so that it need not be hidden.
    pub fn serves_without_credentials(&self, file: &Path) -> bool {
        self.entries.contains_key(file) && file.is_file() && !self.is_writable(file)
    }

    pub fn users_folders(&self) -> impl Iterator<Item = &Path> {
        self.users_folders.iter().map(PathBuf::as_path).filter(|folder| !self.is_in_project(folder))
    }

    /// The settings files that have credentials, and that commands would otherwise find whole in a writable folder.
    pub fn exposed_settings(&self) -> impl Iterator<Item = PathBuf> {
        let cleaned = self.entries.iter().filter(|(_, entry)| matches!(entry, Entry::CleanedSettings(_)));
        cleaned.map(|(file, _)| file.clone()).filter(|file| self.is_writable(file))
    }

    fn is_writable(&self, path: &Path) -> bool {
        self.writable.iter().any(|writable| path.starts_with(writable))
    }

    /// Leaves out all that is `hidden`.
    pub fn finish(mut self, hidden: &[PathBuf]) -> Home {
        let is_hidden = |path: &Path| hidden.iter().any(|hidden| path.starts_with(hidden));
        let mut home = Home::new(std::mem::take(&mut self.variables));
        for (path, entry) in std::mem::take(&mut self.entries) {
            let is_in_cache = matches!(home.entry_for(&path), Some((_, Entry::Cache(_))));
            let is_left_out = is_hidden(&path) && !matches!(entry, Entry::Closed);
            if !self.is_writable(&path) && !is_in_cache && !is_left_out {
                home.insert(path, entry);
            }
        }
        let mut pending: Vec<PathBuf> = self.open.iter().rev().cloned().collect();
        while let Some(path) = pending.pop() {
            let above = home.entry_for(&path).map(|(_, entry)| entry);
            let needs_no_entry = match above {
                Some(Entry::Closed | Entry::Scratch) => false,
                Some(_) => true,
                None => is_in_system(&path) && !home.leads_to_entry(&path),
            };
            if needs_no_entry || is_hidden(&path) || self.is_in_project(&path) {
                continue;
            }
            if path.is_symlink() {
                self.links.insert(path);
                continue;
            }
            if self.open.contains(&path) && path.is_dir() {
                home.add_listable(path.clone());
            }
            // An open folder is never mounted or linked over another entry, so it is opened piece by piece.
            if home.leads_to_entry(&path) {
                pending.extend(file_ops::entries(&path));
            } else {
                home.insert(path, Entry::Open);
            }
        }
        let is_covered =
            |home: &Home, path: &Path| matches!(home.entry_for(path), Some((_, Entry::Closed | Entry::Scratch)));
        for link in self.links {
            if is_covered(&home, &link) && !link.starts_with(&self.root) {
                let target = real(&link);
                home.insert(link, Entry::Link(target));
            }
        }
        if is_covered(&home, &self.root) {
            home.insert(self.root, Entry::Project);
        }
        home
    }
}
