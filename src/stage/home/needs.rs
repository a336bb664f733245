//! Gathers what a command needs of the closed folders.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::paths::real;
use super::places::{self, Places};
use super::plan::Plan;
use super::{Entry, Variable, path_dependencies, private_folders, settings, toolchains};
use crate::repo::Project;
use crate::stage::sandbox::process::Variables;

pub struct Needs<'a> {
    pub project: &'a Project,
    pub home: Option<&'a Path>,
    /// The command's environment.
    pub variables: &'a Variables,
    /// Programs that the user named by their paths.
    pub programs: &'a [PathBuf],
    /// Opened by the user or by Galley, as they were spelled.
    pub readable: &'a [PathBuf],
    /// The real paths of those in `readable` that commands can also write.
    pub writable: &'a [PathBuf],
}

pub fn plan(needs: &Needs<'_>) -> Plan {
    let mut plan = Plan::new(&needs.project.root, needs.writable);
    let places = Places::new(needs.home, needs.variables);
    // `HOME` may have been changed. The account's own home is as private, and `PATH` may still lead there.
    let other_home = account_home().filter(|account| needs.home.is_some_and(|home| real(home) != real(account)));
    let other_places = Places::new(other_home, &Variables::new());
    for home in needs.home.into_iter().chain(other_home) {
        plan.close_home(home);
    }
    for path in places.find_all(places::CLOSED).iter().filter(|path| path.is_dir()) {
        plan.cover(path, Entry::Closed);
    }
    close_private_folders(&mut plan, needs);
    for path in places.find_all(places::SCRATCH) {
        plan.cover(&path, Entry::Scratch);
    }
    for path in [&places, &other_places].iter().flat_map(|places| places.find_all(places::SHARED)) {
        plan.mark_broad(real(&path));
    }
    for &(place, warming) in places::CACHES {
        match places.find(place) {
            Some(path) if path.is_dir() => plan.cover(&path, Entry::Cache(warming)),
            Some(path) if places.is_set(place.trim_start_matches('$')) => plan.cover(&path, Entry::Scratch),
            _ => {}
        }
    }

    for path in [&places, &other_places].iter().flat_map(|places| places.find_all(places::TOOLCHAINS)) {
        toolchains::open_installation(&mut plan, &path);
    }
    toolchains::open_search_paths(&mut plan, &places, needs.variables);
    toolchains::open_for_project(&mut plan, &needs.project.root, needs.programs);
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
            plan.add_variable(Variable { name, path: real(&path), is_set });
        }
    }
    plan
}

/// Closes other people's homes, mounted disks, all else that is not the system's, and the checkouts beside the project and its parents.
fn close_private_folders(plan: &mut Plan, needs: &Needs<'_>) {
    for parent in private_folders::home_parents(needs.home.map(real).as_deref()) {
        plan.close_home_parent(&parent);
    }
    for folder in private_folders::others() {
        plan.close_private_folder(&folder);
    }
    for folder in private_folders::beside_the_system() {
        if needs.project.root.starts_with(&folder) {
            plan.close_private_folder(&folder);
        } else {
            plan.close_unless_needed(real(&folder));
        }
    }
    for folder in needs.project.root.ancestors().skip(1) {
        if !plan.is_closed(folder) {
            for checkout in private_folders::checkouts_in(folder) {
                plan.close_unless_needed(checkout);
            }
        }
    }
    for path in private_folders::always_needed() {
        plan.keep_open(path);
    }
}

fn account_home() -> Option<&'static Path> {
    static HOME: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| Some(nix::unistd::User::from_uid(nix::unistd::geteuid()).ok()??.dir));
    HOME.as_deref()
}
