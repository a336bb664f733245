//! Undoes a command in which the overlay refused to rename a folder.
//!
//! The overlay fails `rename(2)` with `EXDEV` for any folder that the command did not make. `mv` then copies, but
//! `git mv` and most scripts give up, perhaps after moving other files, and the rest of the line may go on regardless.
//! The kernel leaves no trace of the refusal, so it is recognised from the command line and from error messages.

use std::collections::{BTreeSet, HashSet};
use std::path::{Component, Path, PathBuf};

use bstr::ByteSlice;

use super::classify::{Class, Classifier};
use super::{Collected, layer_after};
use crate::draft::{Dropped, DroppedKind, Proposal};
use crate::policy::without_prose;
use crate::repo::{Kind, RelPath, View};
use crate::stage::command::Command;
use crate::stage::exit::Exit;

/// How C libraries, Go and Node word `EXDEV`.
const MESSAGE: &str = "ross-device link";
const MAX_MESSAGES: usize = 64;
const MAX_LINE_BYTES: usize = 4 << 10;

const REASON: &str = "on the overlay stage a folder cannot be renamed in place, as `git mv` does it. The command is undone, and the files are as before it. Move the folder with plain `mv`";

/// The signs of a refused rename in one command.
pub struct RefusedRenames {
    arguments: Vec<String>,
    /// Where the command started, from the project's root.
    folder: PathBuf,
    /// The output since the last line break.
    partial_line: Vec<u8>,
    messages: Vec<String>,
    has_failed: bool,
}

impl RefusedRenames {
    pub fn new(command: &Command) -> Self {
        Self {
            arguments: command.arguments.clone(),
            folder: command.folder.clone(),
            partial_line: Vec::new(),
            messages: Vec::new(),
            has_failed: false,
        }
    }

    /// Takes the next piece of output, which may end anywhere.
    pub fn scan_output(&mut self, piece: &[u8]) {
        let (whole_lines, rest) = piece.split_at(piece.rfind_byte(b'\n').map_or(0, |at| at + 1));
        if let Some((end_of_line, others)) = whole_lines.split_once_str("\n") {
            self.extend_line(end_of_line);
            self.end_line();
            if others.contains_str(MESSAGE) {
                for line in others.lines() {
                    self.extend_line(line);
                    self.end_line();
                }
            }
        }
        self.extend_line(rest);
    }

    pub fn note_exit(&mut self, exit: Option<Exit>) {
        self.has_failed = !exit.is_some_and(Exit::is_success);
    }

    fn extend_line(&mut self, bytes: &[u8]) {
        let room = MAX_LINE_BYTES - self.partial_line.len();
        self.partial_line.extend_from_slice(&bytes[..bytes.len().min(room)]);
    }

    fn end_line(&mut self) {
        if self.messages.len() < MAX_MESSAGES && self.partial_line.contains_str(MESSAGE) {
            self.messages.push(self.partial_line.to_str_lossy().into_owned());
        }
        self.partial_line.clear();
    }

    /// If a source folder that the command tried to rename has not moved, drops all proposals and names the
    /// folder. `shown` is what the command saw.
    pub fn account_for(mut self, shown: View<'_>, collected: &mut Collected) {
        self.end_line();
        let may_run_git_mv = ["git", "mv"].iter().all(|word| self.arguments.iter().any(|line| line.contains(word)));
        if self.messages.is_empty() && !may_run_git_mv {
            return;
        }
        let calls = self.calls();
        let mut tried = sources_of_git_mv(&calls, &self.folder);
        let working_folders = working_folders(&calls, &self.folder);
        for source in self.messages.iter().filter_map(|message| source_in(message)) {
            tried.extend(working_folders.iter().map(|folder| folder.join(source)));
        }

        let layer = layer_after(shown.layer, &collected.proposals);
        let after = shown.project.view(&layer);
        let mut classifier = Classifier::new(shown, &shown.project.root);
        let mut refused = BTreeSet::new();
        for path in tried {
            let Some(path) = in_project(&shown.project.root, &path) else { continue };
            let is_source_folder = shown.kind(&path) == Some(Kind::Folder) && classifier.folder(&path) == Class::Source;
            // `git mv -k` removes the folder that it failed to rename.
            if is_source_folder
                && (after.kind(&path) == Some(Kind::Folder) || !has_arrived(&path, &collected.proposals))
            {
                refused.insert(path.to_string());
            }
        }
        // Rust and Perl programs often print the error alone.
        let has_bare_message = self.messages.iter().any(|message| source_in(message).is_none());
        if refused.is_empty() && has_bare_message && self.has_failed && !collected.proposals.is_empty() {
            refused.insert(".".to_owned());
        }
        if !refused.is_empty() {
            collected.proposals.clear();
            collected.dropped.extend(refused.iter().map(|path| Dropped::new(path, DroppedKind::Other, REASON)));
        }
    }

    /// The words of each simple command in the line.
    fn calls(&self) -> Vec<Vec<String>> {
        match &self.arguments[..] {
            [.., flag, line] if flag.starts_with('-') && flag.ends_with('c') => {
                without_prose(line).split(['\n', ';', '&', '|', '(', ')']).filter_map(shlex::split).collect()
            }
            words => vec![words.to_vec()],
        }
    }
}

/// Whether a file that left `folder` has turned up elsewhere under its name.
fn has_arrived(folder: &Path, proposals: &[Proposal]) -> bool {
    let writes = || proposals.iter().map(|proposal| &proposal.write);
    let left: HashSet<_> =
        writes().filter(|write| write.path.starts_with(folder)).map(|write| write.path.file_name()).collect();
    writes().any(|write| write.new.is_some() && left.contains(&write.path.file_name()))
}

/// What `git mv` is told to move. It may say nothing of a failure: under `-k`, or with its errors sent elsewhere.
fn sources_of_git_mv(calls: &[Vec<String>], start: &Path) -> Vec<PathBuf> {
    let mut sources = Vec::new();
    let mut folder = start.to_owned();
    for call in calls {
        let mut words: Vec<&str> = call.iter().map(String::as_str).take_while(|word| !word.contains('>')).collect();
        words.retain(|word| !["then", "do", "else", "if", "{"].contains(word));
        let (base, arguments) = match &words[..] {
            ["cd", target] => {
                folder.push(target);
                continue;
            }
            ["git", "mv", arguments @ ..] => (folder.clone(), arguments),
            ["git", "-C", target, "mv", arguments @ ..] => (folder.join(target), arguments),
            _ => continue,
        };
        if arguments.iter().any(|word| ["-n", "--dry-run"].contains(word)) {
            continue;
        }
        let mut paths: Vec<PathBuf> =
            arguments.iter().filter(|word| !word.starts_with('-')).map(|word| base.join(word)).collect();
        // The last is the destination.
        paths.pop();
        sources.extend(paths);
    }
    sources
}

/// The folders that a relative path in a message may start from.
fn working_folders(calls: &[Vec<String>], start: &Path) -> Vec<PathBuf> {
    let mut folders = vec![start.to_owned()];
    let mut current = start.to_owned();
    for call in calls {
        if let [program, target] = &call[..]
            && program == "cd"
        {
            current.push(target);
            folders.push(current.clone());
        }
    }
    folders
}

/// The first path in a message: in quotes as git, Python and Node print it, or after `rename` as in Go.
fn source_in(message: &str) -> Option<&str> {
    let after_verb = || message.split_once("rename ")?.1.split([' ', ':']).next();
    message.split(['\'', '"', '‘', '’']).nth(1).or_else(after_verb)
}

/// `path` from the project's root, without `.` and `..`. The root itself and all that is outside it give `None`.
fn in_project(root: &Path, path: &Path) -> Option<RelPath> {
    let mut full = PathBuf::new();
    for part in root.join(path).components() {
        if part == Component::ParentDir {
            full.pop();
        } else {
            full.push(part);
        }
    }
    RelPath::new(full.strip_prefix(root).ok()?).ok()
}
