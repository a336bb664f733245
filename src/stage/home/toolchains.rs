//! Opens the folders on `PATH`, and the installations that their programs belong to.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::path_dependencies::package_folders;
use super::paths::links_on_the_way;
use super::places::{self, Places};
use super::plan::Plan;
use super::settings;
use crate::stage::file_ops::entries;
use crate::stage::program_path::is_executable;
use crate::stage::sandbox::process::Variables;

/// A folder with one of these is a toolchain and nothing else: a virtual environment, conda, Go, Node, Rust, a JDK,
/// Flutter or Homebrew.
const MARKS: [&str; 9] = [
    "pyvenv.cfg",
    "conda-meta",
    "pkg/tool",
    "include/node",
    "lib/node_modules",
    "lib/rustlib",
    "lib/modules",
    "packages/flutter",
    "Cellar",
];

/// What a program in any other `bin` folder may need from beside it.
const BESIDE_BIN: [&str; 6] = ["lib", "lib64", "libexec", "include", "share", "conf"];

/// Settings that a toolchain keeps in its own folder.
const OWN_SETTINGS: [&str; 3] = [".condarc", "etc/npmrc", "pip.conf"];

/// Package managers fill these with thousands of links, none of which leads to a home folder.
const SYSTEM_PROGRAMS: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

pub fn open_search_paths(plan: &mut Plan, places: &Places, variables: &Variables) {
    let listed = |variable: &str| -> Vec<PathBuf> {
        let folders = variables.get(OsStr::new(variable)).into_iter().flat_map(std::env::split_paths);
        folders.filter_map(|folder| places.absolute(&folder)).collect()
    };
    let mut on_path = listed("PATH");
    on_path.sort();
    on_path.dedup();
    for folder in on_path {
        open_program_folder(plan, &folder);
    }
    for folder in places::SEARCH_PATHS.split_whitespace().flat_map(listed) {
        plan.open_users_folder(&folder);
    }
}

/// Opens Galley itself, the `programs` that the user named, and the Pythons behind the project's virtual environments.
pub fn open_for_project(plan: &mut Plan, root: &Path, programs: &[PathBuf]) {
    // A recipe's step may call Galley itself.
    if let Ok(galley) = std::env::current_exe() {
        plan.open(&galley);
    }
    for program in programs {
        if program.is_file() && !plan.is_in_project(program) {
            open_program(plan, program);
        }
    }
    for package in package_folders(root) {
        for name in [".venv", "venv"] {
            open_python_of(plan, &package.join(name));
        }
        // Work trees often share their packages through a link. A project can hold any link, so the target must be one too.
        let links = [".venv", "venv", "node_modules"].map(|name| package.join(name));
        for target in links.iter().filter(|link| link.is_symlink()).filter_map(|link| link.canonicalize().ok()) {
            if target.ends_with("node_modules") || target.join("pyvenv.cfg").is_file() {
                open_installation(plan, &target);
            }
        }
    }
}

/// Opens the whole of a toolchain, and the Python that it links to if it is a virtual environment.
pub fn open_installation(plan: &mut Plan, spelled: &Path) {
    if !spelled.exists() {
        return;
    }
    if let Some(installation) = plan.open(spelled) {
        for name in OWN_SETTINGS {
            settings::serve_if_it_has_credentials(plan, &installation.join(name));
        }
    }
    open_python_of(plan, spelled);
}

/// A project can hold any link, so this one is followed only to a real installation of Python.
fn open_python_of(plan: &mut Plan, environment: &Path) {
    let python = environment.join("bin/python");
    if !environment.join("pyvenv.cfg").is_file() {
        return;
    }
    let Ok(program) = python.canonicalize() else { return };
    let Some(prefix) = program.ancestors().nth(2).filter(|prefix| is_python(prefix)) else { return };
    plan.open(prefix);
    if program.file_name().is_some_and(|name| name.as_bytes().starts_with(b"py")) {
        plan.open(&python);
    }
    // Environments that are kept elsewhere are linked into the project.
    if environment.is_symlink() {
        plan.open(environment);
    }
}

fn is_python(prefix: &Path) -> bool {
    entries(&prefix.join("lib")).any(|folder| {
        folder.file_name().is_some_and(|name| name.as_bytes().starts_with(b"py")) && folder.join("os.py").is_file()
    })
}

fn open_program_folder(plan: &mut Plan, spelled: &Path) {
    let Ok(folder) = spelled.canonicalize() else { return };
    // A project can hold any link, so its folders open nothing.
    if plan.is_in_project(&folder) || SYSTEM_PROGRAMS.iter().any(|system| folder == Path::new(system)) {
        return;
    }
    let is_toolchains = open_surroundings(plan, &folder);
    let is_broad = plan.is_broad(&folder);
    plan.open_users_folder(spelled);
    // A mounted disk may be slow, as Windows' is under WSL, so only the scripts in the user's own folders are read.
    let is_users = !is_toolchains && plan.is_in_own_home(&folder);
    for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
        let program = entry.path();
        let is_followed = match entry.file_type() {
            // A link to a neighbour leads nowhere that the neighbour does not.
            Ok(kind) if kind.is_symlink() => {
                is_broad || fs::read_link(&program).is_ok_and(|target| target.components().count() > 1)
            }
            _ => is_users,
        };
        if is_followed && is_executable(&program) {
            open_program(plan, &program);
        }
    }
}

/// Opens a program, what it is installed with, and the interpreter that its first line names.
fn open_program(plan: &mut Plan, spelled: &Path) {
    for program in [Some(spelled.to_owned()), interpreter(spelled)].into_iter().flatten() {
        let Some(real) = plan.open(&program) else { continue };
        // A virtual environment's Python is a link, and needs the environment as well as its target.
        let links = if real == program { Vec::new() } else { links_on_the_way(&program) };
        for step in links.iter().filter(|link| link.is_file()).chain([&real]) {
            if let Some(folder) = step.parent().filter(|folder| plan.is_closed(folder) && !plan.is_in_project(folder)) {
                open_surroundings(plan, folder);
            }
        }
    }
}

fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = [0; 256];
    if !script.is_file() {
        return None;
    }
    let length = File::open(script).ok()?.read(&mut start).ok()?;
    let word = start[..length].strip_prefix(b"#!")?.lines().next()?.fields().next()?;
    Some(PathBuf::from(OsStr::from_bytes(word))).filter(|path| path.is_absolute() && is_executable(path))
}

/// Opens what the programs in `folder` are installed with. Returns whether that is a whole toolchain.
fn open_surroundings(plan: &mut Plan, folder: &Path) -> bool {
    if plan.has_open(folder) {
        return plan.has_open(folder.parent().unwrap_or(folder));
    }
    // An installed Node package needs the packages beside it.
    if let Some(packages) = folder.ancestors().filter(|above| above.ends_with("node_modules")).last() {
        return plan.open(packages).is_some();
    }
    let is_bin = ["bin", "sbin", "condabin", "shims"].iter().any(|name| folder.ends_with(name));
    let prefix = if is_bin { folder.parent().unwrap_or(folder) } else { folder };
    if plan.is_broad(prefix) {
        return false;
    }
    let is_marked = MARKS.iter().any(|mark| prefix.join(mark).exists()) || is_python(prefix);
    // `python -m venv .` leaves its mark in a project.
    let is_project = prefix.join("pyvenv.cfg").exists() && prefix.join(".git").exists();
    if (is_marked && !is_project) || (folder.ends_with("shims") && prefix.join("versions").is_dir()) {
        open_installation(plan, prefix);
        return true;
    }
    for name in BESIDE_BIN {
        plan.open(&prefix.join(name));
    }
    if is_project {
        plan.open(&prefix.join("pyvenv.cfg"));
    }
    if is_bin {
        plan.open_users_folder(folder);
    }
    false
}
