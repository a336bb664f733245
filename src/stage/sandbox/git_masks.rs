//! The versions of git's own files that a confined command sees.

use std::path::{Path, PathBuf};
use std::{fs, io};

use bstr::ByteSlice;

use super::access::Access;
use crate::policy::holds_credential;
use crate::repo::git::{BlockedFilters, Git, path_list};
use crate::repo::{RelPath, quote_path};
use crate::stage::file_ops;
use crate::stage::stamp::Stamp;

pub struct GitMasks {
    folder: PathBuf,
    /// The index and the hidden paths that the masked index was made from.
    made_from: Option<(Option<Stamp>, Vec<RelPath>)>,
}

impl GitMasks {
    pub fn new(stage: &Path) -> Self {
        Self { folder: stage.join("masks"), made_from: None }
    }

    /// The files of git's that a command must not see as they are, each with its replacement. They need not exist.
    pub fn prepare(&mut self, git: &Git, access: &Access) -> io::Result<Vec<(PathBuf, PathBuf)>> {
        let hidden = &access.hidden_in_project;
        let mut masks = Vec::new();
        let config = git.common_folder().join("config");
        let text = fs::read(&config).unwrap_or_default();
        if holds_credential(&text) {
            let without_credentials =
                text.split_inclusive(|byte| *byte == b'\n').filter(|line| !holds_credential(line));
            fs::create_dir_all(&self.folder)?;
            fs::write(self.folder.join("config"), without_credentials.collect::<Vec<_>>().concat())?;
            masks.push((config, self.folder.join("config")));
        }
        if !access.hidden_from_git.is_empty() {
            let attributes = git.common_folder().join("info/attributes");
            let mut text = fs::read(&attributes).unwrap_or_default();
            for pattern in &access.hidden_from_git {
                // Git then takes the file for binary, and leaves its lines out of every diff, log and search.
                text.extend([b"\n", quote(pattern).as_bytes(), b" -diff\n"].concat());
            }
            fs::create_dir_all(&self.folder)?;
            fs::write(self.folder.join("attributes"), text)?;
            masks.push((attributes, self.folder.join("attributes")));
        }
        if hidden.iter().any(|path| git.tracked().has_file(path) || git.tracked().has_file_in(path)) {
            let index = git.folder().join("index").canonicalize()?;
            let masked = self.folder.join("index");
            let source = Some((Stamp::at(&index), hidden.to_vec()));
            if self.made_from != source {
                fs::create_dir_all(&self.folder)?;
                fs::copy(&index, &masked)?;
                // Git distrusts entries that are as new as the index, and must go on doing so.
                file_ops::set_modified(&masked, fs::metadata(&index)?.modified()?)?;
                mark_skip_worktree(git, &masked, hidden).map_err(io::Error::other)?;
                self.made_from = source;
            }
            masks.push((index, masked));
        }
        Ok(masks)
    }
}

/// Has git take the hidden files as unchanged, so that they are in no status, diff or stash.
fn mark_skip_worktree(git: &Git, index: &Path, hidden: &[RelPath]) -> anyhow::Result<()> {
    let listing = git.read(&["ls-files", "-t", "-z"]).with_index(index).output()?;
    // The other tags are for files in conflict, which cannot be marked, and for those that are marked already.
    let files = listing.split_str("\0").filter_map(|row| RelPath::from_bytes(row.strip_prefix(b"H ")?).ok());
    let files = path_list(files.filter(|file| hidden.iter().any(|path| file.starts_with(path))));
    let mark = BlockedFilters::all(git)?.turn_off(git.command(&["update-index", "--skip-worktree", "-z", "--stdin"]));
    // The copy has to be one file. The work tree may be another user's, which is safe since no filter runs.
    let mark = mark.setting("core.splitIndex=false").in_tree(&git.folder(), git.root());
    mark.with_index(index).with_input(files).output().map(drop)
}

/// A pattern in `.gitattributes` ends at a space, unless it is quoted.
fn quote(pattern: &[u8]) -> String {
    let quoted = quote_path(pattern);
    if quoted.starts_with('"') { quoted } else { format!("\"{quoted}\"") }
}
