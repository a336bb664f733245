//! Finds where the content of a deleted file went, among what stays on the stage.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bstr::ByteSlice;

use super::classify::{Class, Classifier, is_copied_to_by_builds, is_too_deep};
use crate::repo::products::{has_product_name, is_output_folder};
use crate::repo::{Hash, RelPath, Version, quote_path};
use crate::stage::file_ops;
use crate::stage::stamp::changed_at;

/// Programs, and functions in one-line scripts, that copy or move a file.
const COPIERS: [&str; 12] =
    ["cp", "mv", "ln", "tee", "rsync", "dd", "copy", "copy2", "copyfile", "copytree", "move", "rename"];
const ARCHIVERS: [&str; 7] = ["tar", "zip", "gzip", "bzip2", "xz", "zstd", "7z"];
const ARCHIVES: [&str; 8] = ["tar", "tgz", "gz", "bz2", "xz", "zst", "zip", "7z"];

/// How much is read in search of a copy that differs from the deleted file. Exact copies are always found.
const MAX_COMPARED_BYTES: u64 = 64 << 20;
/// A line that more of the deleted files share, such as a licence's, tells little and costs much.
const MAX_FILES_FOR_A_LINE: usize = 16;
/// Shorter lines recur in unrelated files.
const MIN_LINE_BYTES: usize = 8;

/// The words of the command lines that copied or moved something, and of the paths that output was redirected to.
///
/// Builds and installs copy source into their own folders, which moves nothing. So an older copy in such a folder
/// counts only if one of these lines named the folder.
#[derive(Default)]
pub struct Destinations(HashSet<String>);

impl Destinations {
    pub fn note(&mut self, arguments: &[String]) {
        for line in arguments {
            if words(line).any(|word| COPIERS.contains(&word) || ARCHIVERS.contains(&word)) {
                self.0.extend(words(line).map(str::to_lowercase));
            }
            let redirected = line.split('>').skip(1).filter_map(|rest| rest.split_whitespace().next());
            self.0.extend(redirected.flat_map(words).map(str::to_lowercase));
        }
    }

    fn has(&self, folder: &Path) -> bool {
        let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        name.rsplit('.').next().is_some_and(|word| self.0.contains(word))
    }
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).filter(|word| !word.is_empty())
}

/// The folders above `path` that builds copy source into.
fn build_folders(path: &Path) -> impl Iterator<Item = &Path> {
    let is_build_folder =
        |folder: &&Path| folder.file_name().is_some_and(|name| is_output_folder(name) || is_copied_to_by_builds(name));
    path.ancestors().skip(1).filter(is_build_folder)
}

/// A search for the files that one command deleted.
pub struct MoveSearch<'a> {
    deleted: Vec<(&'a RelPath, &'a Version)>,
    destinations: &'a Destinations,
    began: SystemTime,
    /// Indexes into `deleted`.
    by_hash: HashMap<Hash, Vec<usize>>,
    by_line: HashMap<&'a [u8], Vec<usize>>,
    line_counts: Vec<usize>,
    sizes: HashSet<u64>,
    compared_bytes: u64,
    found: BTreeMap<&'a RelPath, String>,
}

fn distinctive_lines(text: &[u8]) -> HashSet<&[u8]> {
    text.lines().map(<[u8]>::trim_ascii).filter(|line| line.len() >= MIN_LINE_BYTES).collect()
}

impl<'a> MoveSearch<'a> {
    pub fn new(deleted: Vec<(&'a RelPath, &'a Version)>, destinations: &'a Destinations, began: SystemTime) -> Self {
        let mut by_hash = HashMap::new();
        let mut by_line = HashMap::new();
        let mut line_counts = Vec::new();
        for (index, &(_, version)) in deleted.iter().enumerate() {
            by_hash.entry(version.content.hash()).or_insert_with(Vec::new).push(index);
            let lines = if version.is_text() { distinctive_lines(version.bytes()) } else { HashSet::new() };
            line_counts.push(lines.len());
            for line in lines {
                let holders: &mut Vec<usize> = by_line.entry(line).or_default();
                if holders.len() < MAX_FILES_FOR_A_LINE {
                    holders.push(index);
                }
            }
        }
        let sizes = deleted.iter().map(|(_, version)| version.bytes().len() as u64).collect();
        Self {
            deleted,
            destinations,
            began,
            by_hash,
            by_line,
            line_counts,
            sizes,
            compared_bytes: 0,
            found: BTreeMap::new(),
        }
    }

    /// Looks at or below the `build_outputs` in `top`. `is_users` recognises a file that is only a copy of the user's.
    pub fn in_build_outputs(
        &mut self,
        top: &Path,
        build_outputs: &[RelPath],
        classifier: &mut Classifier<'_>,
        is_users: impl Fn(&Path) -> bool,
    ) {
        for start in build_outputs {
            let is_named =
                self.destinations.has(start) || build_folders(start).any(|above| self.destinations.has(above));
            let mut pending = vec![start.to_path_buf()];
            while let Some(path) = pending.pop() {
                let Ok(found) = fs::symlink_metadata(top.join(&path)) else { continue };
                if !found.is_dir() {
                    let may_be_a_move =
                        is_named || build_folders(&path).next().is_none() || changed_at(&found) >= self.began;
                    if may_be_a_move {
                        self.compare(&top.join(&path), &found, &path, || is_users(&path));
                    }
                } else if !is_too_deep(&path)
                    && (is_named || self.destinations.has(&path) || classifier.folder(&path) != Class::Product)
                {
                    pending.extend(
                        file_ops::entries(&top.join(&path)).filter_map(|below| Some(path.join(below.file_name()?))),
                    );
                }
            }
        }
    }

    /// Looks in the stage's folder for temporary files.
    pub fn in_tmp(&mut self, tmp: &Path) {
        if !["tmp", "tmpdir", "mktemp"].iter().any(|word| self.destinations.has(word.as_ref())) {
            return;
        }
        let mut pending = vec![PathBuf::new()];
        while let Some(path) = pending.pop() {
            match fs::symlink_metadata(tmp.join(&path)) {
                Ok(found) if !found.is_dir() => {
                    self.compare(&tmp.join(&path), &found, &Path::new("/tmp").join(&path), || false)
                }
                Ok(_) if !is_too_deep(&path) => {
                    let names = file_ops::entries(&tmp.join(&path));
                    pending.extend(names.filter_map(|below| Some(path.join(below.file_name()?))));
                }
                _ => {}
            }
        }
    }

    fn compare(&mut self, place: &Path, found: &Metadata, name: &Path, is_users: impl Fn() -> bool) {
        let is_archive = name.extension().is_some_and(|ending| ARCHIVES.map(OsStr::new).contains(&ending));
        let mut moved: Vec<usize> = Vec::new();
        let was_packed = || ARCHIVERS.iter().any(|word| self.destinations.has(word.as_ref()));
        let may_differ = !has_product_name(name) && self.compared_bytes + found.len() <= MAX_COMPARED_BYTES;
        if is_archive && found.is_file() && changed_at(found) >= self.began && was_packed() {
            moved.extend(0..self.deleted.len());
        } else if self.sizes.contains(&found.len()) || may_differ {
            let Ok(Some(version)) = Version::read(place) else { return };
            self.compared_bytes += found.len();
            moved.extend(self.by_hash.get(&version.content.hash()).into_iter().flatten());
            if version.is_text() {
                moved.extend(self.mostly_in(version.bytes(), name));
            }
        }
        if !moved.is_empty() && !is_users() {
            for index in moved {
                self.found
                    .entry(self.deleted[index].0)
                    .or_insert_with(|| quote_path(name.as_os_str().as_encoded_bytes()));
            }
        }
    }

    /// The deleted files of which `text` has every line, or half of the lines and the name.
    fn mostly_in(&self, text: &[u8], name: &Path) -> Vec<usize> {
        let mut shared: HashMap<usize, usize> = HashMap::new();
        for line in distinctive_lines(text) {
            for index in self.by_line.get(line).into_iter().flatten() {
                *shared.entry(*index).or_default() += 1;
            }
        }
        let is_enough = |(index, count): &(usize, usize)| {
            let all = self.line_counts[*index];
            *count == all || (2 * count >= all && self.deleted[*index].0.file_name() == name.file_name())
        };
        shared.into_iter().filter(is_enough).map(|(index, _)| index).collect()
    }

    /// Each deleted file whose content was found, and where.
    pub fn finish(self) -> impl Iterator<Item = (RelPath, String)> {
        self.found.into_iter().map(|(path, to)| (path.clone(), to))
    }
}
