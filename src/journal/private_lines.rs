//! The lines of ignored and hidden files, which are withheld wherever a message or an output repeats them.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::fs::File;
use std::io::Read;
use std::ops::Bound::{Included, Unbounded};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use crate::repo::products::{has_product_name, is_code, is_in_output_folder, is_output_folder};
use crate::repo::{Category, Ignores, Kind, Layer, Project};
use crate::text::{decode_text, is_utf16};

/// What stands for one line.
pub(super) const LEFT_OUT: &str = "[Left out]";
/// A shorter line is not withheld, since it could turn up elsewhere by chance.
pub(super) const SHORTEST_LINE: usize = 8;
/// Of each file, this much is read.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// Of the ignored files that no call has named, this much is read in all.
const MAX_UNNAMED_BYTES: usize = 4 << 20;
const MAX_UNNAMED_ENTRIES: usize = 20_000;

#[derive(Clone, Default)]
pub(super) struct PrivateLines {
    lines: BTreeSet<Vec<u8>>,
    /// The first bytes of each line, which rule out most places in a text at once.
    starts: HashSet<[u8; SHORTEST_LINE]>,
}

impl PrivateLines {
    /// Learns each line of `text`, and the value of a line such as `host: value`, which is often repeated alone.
    pub fn learn(&mut self, text: &str) {
        for line in text.lines().map(|line| line.trim().trim_start_matches(['+', '-', '*', '#', '>', ' '])) {
            self.add(line);
            if let Some((_, value)) = line.split_once(['=', ':']) {
                self.add(value.trim_matches([' ', '\t', '"', '\'', ',', ';']));
            }
        }
    }

    fn add(&mut self, line: &str) {
        // One plain word, such as `cancelled`, is nobody's private text, and may be a word of the journal's format.
        let is_plain_word = line.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        if let Some(start) = line.as_bytes().first_chunk()
            && !is_plain_word
            && line.chars().any(char::is_alphanumeric)
        {
            self.starts.insert(*start);
            self.lines.insert(line.into());
        }
    }

    /// Learns a text file, and returns how many bytes that took.
    pub fn learn_file(&mut self, place: &Path) -> usize {
        let mut bytes = Vec::new();
        // Opening a pipe would wait for its writer.
        let is_read = place.is_file()
            && File::open(place).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)).is_ok();
        if is_read && (!bytes.contains(&0) || is_utf16(&bytes)) {
            self.learn(&decode_text(&bytes));
        }
        bytes.len()
    }

    /// Learns the ignored settings and notes, since a program may print them unasked. Those beside source come first.
    /// Ignored code is generated, and shares its lines with the source.
    pub fn learn_loose_files(&mut self, project: &Project) {
        let nothing = Layer::new();
        let view = project.view(&nothing);
        let mut folders = vec![PathBuf::new()];
        view.walk(Path::new(""), &mut |path, kind| {
            if kind == Kind::Folder {
                folders.push(path.to_path_buf());
            }
            ControlFlow::Continue(())
        });
        let mut ignores = Ignores::new(view);
        let mut bytes = 0;
        let mut folders = VecDeque::from(folders);
        let mut entries_left = MAX_UNNAMED_ENTRIES;
        while let Some(folder) = folders.pop_front() {
            for (name, kind) in view.list(&folder) {
                let path = folder.join(name);
                let category = ignores.category(&path, kind == Kind::Folder);
                let is_ignored = matches!(category, Category::IgnoredFile | Category::IgnoredFolder);
                if !is_ignored || has_product_name(&path) || is_in_output_folder(&path) {
                    continue;
                }
                if bytes >= MAX_UNNAMED_BYTES || entries_left == 0 {
                    return;
                }
                entries_left -= 1;
                if kind == Kind::Folder && !path.file_name().is_some_and(is_output_folder) {
                    folders.push_back(path);
                } else if kind == Kind::File && !is_code(&path) {
                    bytes += self.learn_file(&project.root.join(path));
                }
            }
        }
    }

    /// `text` with `LEFT_OUT` in place of each line that it repeats.
    pub fn withhold(&self, text: String) -> String {
        if self.lines.is_empty() {
            return text;
        }
        let mut kept = String::with_capacity(text.len());
        let mut rest = text.as_str();
        while let Some(first) = rest.chars().next() {
            match self.longest_at(rest.as_bytes()).and_then(|length| rest.get(length..)) {
                Some(after) => {
                    kept.push_str(LEFT_OUT);
                    rest = after;
                }
                None => {
                    kept.push(first);
                    rest = &rest[first.len_utf8()..];
                }
            }
        }
        kept
    }

    /// The length of the longest line that `text` starts with.
    fn longest_at(&self, mut text: &[u8]) -> Option<usize> {
        while self.starts.contains(text.first_chunk::<SHORTEST_LINE>()?) {
            let nearest = self.lines.range::<[u8], _>((Unbounded, Included(text))).next_back()?;
            let shared = nearest.iter().zip(text).take_while(|(one, other)| one == other).count();
            if shared == nearest.len() {
                return Some(shared);
            }
            text = &text[..shared];
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Scratch;

    #[test]
    fn notes_in_an_ignored_folder_are_known_without_being_named() {
        let scratch = Scratch::with(&[(".gitignore", "notes/\ndist/\n")]).committed();
        scratch.write("notes/old/plan.txt", "Sell the shop in May\n");
        scratch.write("dist/index.html", "Welcome to the shop\n");
        let mut lines = PrivateLines::default();
        lines.learn_loose_files(&scratch.project);
        let said = "Sell the shop in May. Welcome to the shop.".to_owned();
        assert_eq!(lines.withhold(said), "[Left out]. Welcome to the shop.");
    }
}
