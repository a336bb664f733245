//! Looks programs up on `PATH`.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The program `name` on Galley's own `PATH`.
pub fn find_program(name: &str) -> Option<PathBuf> {
    find_on_path(name.as_ref(), &std::env::var_os("PATH").unwrap_or_default())
}

/// Relative folders in `path_variable` are skipped, since they would name the project's files.
pub fn find_on_path(name: &OsStr, path_variable: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let folders = std::env::split_paths(path_variable).filter(|folder| folder.is_absolute()).chain(["/bin".into()]);
    folders.map(|folder| folder.join(name)).find(|program| is_executable(program))
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}
