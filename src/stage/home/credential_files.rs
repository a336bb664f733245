//! Finds the credential files in a folder of the user's that is open, such as a sibling project.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use crate::policy::{Format, find_secrets, holds_credential};

/// Every command searches anew, from the top down.
const FOLDERS_SEARCHED: usize = 1_000;

/// Large, and filled by tools.
const NOT_SEARCHED: [&str; 6] = [".git", "node_modules", "target", ".venv", "venv", "__pycache__"];

pub fn credential_files_in(top: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut pending = VecDeque::from([top.to_owned()]);
    for _ in 0..FOLDERS_SEARCHED {
        let Some(folder) = pending.pop_front() else { break };
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(kind) = entry.file_type() else { continue };
            let name = entry.file_name();
            let path = entry.path();
            if kind.is_file() && may_hold_secret(&path) {
                found.push(path);
            } else if kind.is_dir() && name == ".git" {
                let config = path.join("config");
                if config.is_file()
                    && !config.is_symlink()
                    && fs::read(&config).is_ok_and(|text| holds_credential(&text))
                {
                    found.push(config);
                }
            } else if kind.is_dir() && !NOT_SEARCHED.iter().any(|skipped| name == *skipped) {
                pending.push_back(path);
            }
        }
    }
    found
}

/// Builds need the certificates and settings that only have the name of a credential file.
fn may_hold_secret(file: &Path) -> bool {
    match Format::of(file) {
        None => false,
        Some(Format::Dotenv) => true,
        Some(format) => fs::read(file).map_or(true, |bytes| !find_secrets(format, &bytes).is_empty()),
    }
}
