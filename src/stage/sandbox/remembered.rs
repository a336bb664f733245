//! The paths that the user opened for a project, one a line. They are stored with its sessions, where the project cannot write.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, io};

use bstr::ByteSlice;

use crate::repo::{Project, write_atomically};

pub fn file(project: &Project) -> PathBuf {
    project.data.join("readable")
}

pub fn read(project: &Project) -> Vec<PathBuf> {
    let text = fs::read(file(project)).unwrap_or_default();
    text.lines().map(|line| line.to_path_lossy().into_owned()).filter(|path| path.is_absolute()).collect()
}

pub fn add(project: &Project, paths: &[PathBuf]) -> io::Result<()> {
    let mut text = Vec::new();
    for path in read(project).iter().chain(paths) {
        let line = path.as_os_str().as_bytes();
        if line.contains(&b'\n') {
            return Err(io::Error::other("a path has a line break in it"));
        }
        text.extend([line, b"\n"].concat());
    }
    project.prepare_data()?;
    write_atomically(&file(project), &text)
}
