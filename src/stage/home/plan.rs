//! Gathers what a command needs of the home folder, and settles how the parts lie within one another.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use super::places::{self, Places};
use super::{Entry, Home, Variable, path_dependencies, settings, toolchains};
use crate::repo::Project;
use crate::stage::folder;
use crate::stage::sandbox::process::Variables;

/// Programs need these, so they are not closed even if a variable or a link in the home folder leads there.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /etc /dev /proc /sys /run /nix /snap /opt /System /Library";

/// Service accounts have such homes.
const NEVER_CLOSED: &str = "/ /tmp /private/tmp /var /var/tmp /usr/bin /usr/sbin /usr/local /home /mnt /srv";

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;

pub struct Needs<'a> {
    pub project: &'a Project,
    pub home: Option<&'a Path>,
    /// Those that the command gets.
    pub variables: &'a Variables,
    /// Programs that the user named by their paths.
    pub programs: &'a [PathBuf],
    /// Opened by the user or by Galley, as they were spelled.
    pub readable: &'a [PathBuf],
    /// Those of them that commands write for real, with no link in them.
    pub writable: &'a [PathBuf],
}

pub struct Plan {
    root: PathBuf,
    writable: Vec<PathBuf>,
    /// Every entry but `Open`, `Link` and `Project`.
    entries: BTreeMap<PathBuf, Entry>,
    open: BTreeSet<PathBuf>,
    links: BTreeSet<PathBuf>,
    shared: Vec<PathBuf>,
    /// Closed only because a link in the home folder leads to them. One may well be a toolchain.
    moved: BTreeSet<PathBuf>,
    /// Open folders that are no toolchain's, so that the user's credential files may be in them.
    users_folders: Vec<PathBuf>,
    variables: Vec<Variable>,
}

pub fn plan(needs: &Needs<'_>) -> Plan {
    let mut plan = Plan {
        root: needs.project.root.clone(),
        writable: needs.writable.to_vec(),
        entries: BTreeMap::new(),
        open: BTreeSet::new(),
        links: BTreeSet::new(),
        shared: Vec::new(),
        moved: BTreeSet::new(),
        users_folders: Vec::new(),
        variables: Vec::new(),
    };
    let places = Places::new(needs.home, needs.variables);
    // `HOME` may have been changed. The account's own home is as private, and `PATH` may still lead there.
    let accounts = account_home().filter(|account| needs.home.is_some_and(|home| real(home) != real(account)));
    let accounts_places = Places::new(accounts, &Variables::new());
    for home in needs.home.into_iter().chain(accounts) {
        plan.close_home(home);
    }
    for path in places.find_all(places::CLOSED).iter().filter(|path| path.is_dir()) {
        plan.cover(path, Entry::Closed);
    }
    for path in places.find_all(places::SCRATCH) {
        plan.cover(&path, Entry::Scratch);
    }
    for places in [&places, &accounts_places] {
        plan.shared.extend(places.find_all(places::SHARED).iter().map(|path| real(path)));
    }
    for &(place, warming) in places::CACHES {
        match places.find(place) {
            Some(path) if path.is_dir() => plan.cover(&path, Entry::Cache(warming)),
            Some(path) if places.is_set(place.trim_start_matches('$')) => plan.cover(&path, Entry::Scratch),
            _ => {}
        }
    }
    for places in [&places, &accounts_places] {
        for path in places.find_all(places::TOOLCHAINS) {
            toolchains::open_installation(&mut plan, &path);
        }
    }
    toolchains::open_search_paths(&mut plan, &places, needs);
    settings::open_all(&mut plan, &places, needs.project);

    for path in needs.readable {
        plan.open_as_asked(path);
    }
    for path in path_dependencies::declared_by(&needs.project.root) {
        // The project names these, so only the user can open one that is closed.
        if !plan.is_closed(&path) {
            plan.open(&path);
        }
    }
    for &(name, _) in places::VARIABLES {
        let is_set = places.is_set(name);
        if let Some(path) = places.find(&format!("${name}")).filter(|path| is_set || path.exists()) {
            plan.variables.push(Variable { name, path: real(&path), is_set });
        }
    }
    plan
}

fn account_home() -> Option<&'static Path> {
    static HOME: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| Some(nix::unistd::User::from_uid(nix::unistd::geteuid()).ok()??.dir));
    HOME.as_deref()
}

/// `path` with the links in as much of it as exists followed.
fn real(path: &Path) -> PathBuf {
    let resolved =
        path.ancestors().find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)));
    resolved.as_deref().unwrap_or(path).components().collect()
}

fn is_in_system(path: &Path) -> bool {
    SYSTEM.split(' ').any(|system| path.starts_with(system))
}

fn is_system_folder(path: &Path) -> bool {
    SYSTEM.split(' ').chain(NEVER_CLOSED.split(' ')).any(|system| path == Path::new(system))
}

/// Every link that the kernel follows to reach `path`.
pub fn links_on_the_way(path: &Path) -> Vec<PathBuf> {
    let mut links = Vec::new();
    let mut reached = PathBuf::new();
    let mut rest = path.to_owned();
    while links.len() < MAX_LINKS {
        let mut components = rest.components();
        let Some(component) = components.next() else { break };
        let mut after = components.as_path().to_owned();
        if component == Component::ParentDir {
            reached.pop();
        } else if component != Component::CurDir {
            reached.push(component);
            if let Ok(target) = fs::read_link(&reached) {
                links.push(reached.clone());
                reached.pop();
                after = target.join(after);
            }
        }
        rest = after;
    }
    links
}

impl Plan {
    fn close_home(&mut self, home: &Path) {
        let home = real(home);
        if !home.is_dir() || is_system_folder(&home) || home.starts_with(&self.root) {
            return;
        }
        self.entries.insert(home.clone(), Entry::Closed);
        // People move `Documents` or `code` to another disk, and leave a link.
        let is_link = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_symlink());
        for link in fs::read_dir(&home).into_iter().flatten().flatten().filter(is_link) {
            let Ok(target) = link.path().canonicalize() else { continue };
            let is_users = !is_in_system(&target) && !is_system_folder(&target) && !target.starts_with(&self.root);
            if is_users && target.is_dir() && !self.is_closed(&target) && !home.starts_with(&target) {
                self.entries.insert(target.clone(), Entry::Closed);
                self.moved.insert(target);
            }
        }
    }

    /// Has commands see `entry` in place of the folder at `spelled`, if that takes nothing else from them.
    fn cover(&mut self, spelled: &Path, entry: Entry) {
        let path = real(spelled);
        let is_closed = self.is_closed(&path);
        let is_wanted = match entry {
            Entry::Closed => !is_closed && !is_in_system(&path),
            // A mount needs a folder to stand on, which Galley can make only in a closed one.
            Entry::Scratch => path.is_dir() || (is_closed && !path.exists() && !spelled.ends_with("Library/Caches")),
            _ => !self.shared.contains(&path),
        };
        let is_taken = self.entries.contains_key(&path) && !self.moved.contains(&path);
        let holds_others = self.entries.keys().any(|other| other.starts_with(&path) && *other != path);
        let meets_project = path.starts_with(&self.root) || self.root.starts_with(&path);
        if is_wanted && !is_taken && !holds_others && !meets_project && !is_system_folder(&path) {
            self.moved.remove(&path);
            self.links.extend(links_on_the_way(spelled));
            self.entries.insert(path, entry);
        }
    }

    /// Whether `path` lies in a closed folder, whatever has been opened there.
    pub fn is_closed(&self, path: &Path) -> bool {
        path.ancestors().any(|above| matches!(self.entries.get(above), Some(Entry::Closed | Entry::Scratch)))
    }

    /// Whether a folder holds too much to be opened for one tool's sake.
    pub fn is_broad(&self, path: &Path) -> bool {
        let covered = self.entries.iter().filter(|(_, entry)| matches!(entry, Entry::Closed | Entry::Scratch));
        let covered = covered.map(|(folder, _)| folder).filter(|folder| !self.moved.contains(*folder));
        is_system_folder(path) || covered.chain(&self.shared).chain([&self.root]).any(|kept| kept.starts_with(path))
    }

    pub fn has_open(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.open.contains(above))
    }

    pub fn is_in_project(&self, path: &Path) -> bool {
        path.starts_with(&self.root)
    }

    /// Opens a file, or a folder that is not broad. Gives its real path if it did.
    pub fn open(&mut self, spelled: &Path) -> Option<PathBuf> {
        let path = spelled.canonicalize().ok().filter(|path| !self.is_broad(path))?;
        if path != spelled {
            self.links.extend(links_on_the_way(spelled));
        }
        self.open.insert(path.clone());
        Some(path)
    }

    /// The same for a folder that the user fills.
    pub fn open_users_folder(&mut self, spelled: &Path) {
        let searched = spelled.canonicalize().ok().filter(|path| !self.has_open(path) && self.is_closed(path));
        if self.open(spelled).is_some() {
            self.users_folders.extend(searched);
        }
    }

    fn open_as_asked(&mut self, spelled: &Path) {
        let Ok(path) = spelled.canonicalize() else { return };
        self.links.extend(links_on_the_way(spelled));
        // Naming a settings file asks for the real one.
        if path.is_file() {
            self.entries.remove(&path);
        }
        self.users_folders.push(path.clone());
        self.open.insert(path);
    }

    /// Serves a settings file. Says whether it is new to the plan.
    pub fn serve(&mut self, spelled: &Path, entry: Entry) -> bool {
        let path = real(spelled);
        self.links.extend(links_on_the_way(spelled));
        !self.is_in_project(&path) && self.entries.insert(path, entry).is_none()
    }

    /// Whether commands get this settings file without its credentials, so that it need not be hidden.
    pub fn cleans(&self, file: &Path) -> bool {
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
        let mut home = Home { variables: std::mem::take(&mut self.variables), ..Home::default() };
        for (path, entry) in std::mem::take(&mut self.entries) {
            let is_in_cache = matches!(home.entry_for(&path), Some((_, Entry::Cache(_))));
            let is_left_out = is_hidden(&path) && !matches!(entry, Entry::Closed);
            if !self.is_writable(&path) && !is_in_cache && !is_left_out {
                home.entries.insert(path, entry);
            }
        }
        let mut pending: Vec<PathBuf> = self.open.iter().rev().cloned().collect();
        while let Some(path) = pending.pop() {
            let above = home.entry_for(&path).map(|(_, entry)| entry);
            let is_settled = match above {
                Some(Entry::Closed | Entry::Scratch) => false,
                Some(_) => true,
                None => is_in_system(&path) && !home.leads_to_entry(&path),
            };
            if is_settled || is_hidden(&path) || self.is_in_project(&path) {
                continue;
            }
            if path.is_symlink() {
                self.links.insert(path);
                continue;
            }
            if self.open.contains(&path) && path.is_dir() {
                home.listable.push(path.clone());
            }
            // An open folder is never mounted or linked over another entry, so it is opened piece by piece.
            if home.leads_to_entry(&path) {
                pending.extend(folder::entries(&path));
            } else {
                home.entries.insert(path, Entry::Open);
            }
        }
        let is_covered =
            |home: &Home, path: &Path| matches!(home.entry_for(path), Some((_, Entry::Closed | Entry::Scratch)));
        for link in self.links {
            if is_covered(&home, &link) && !link.starts_with(&self.root) {
                let target = real(&link);
                home.entries.insert(link, Entry::Link(target));
            }
        }
        if is_covered(&home, &self.root) {
            home.entries.insert(self.root, Entry::Project);
        }
        home
    }
}
