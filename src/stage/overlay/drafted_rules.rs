//! The draft's `.gitignore` files, saved for the next process.
//!
//! That process clears the upper layer of source before it has a draft. Without these rules it would also clear what
//! only they ignore, such as a new `.env` that the user has yet to take.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::draft::Proposal;
use crate::repo::{Layer, Mode, RelPath, Version};
use crate::stage::records;

pub struct DraftedRules {
    record: PathBuf,
    files: BTreeMap<RelPath, String>,
}

impl DraftedRules {
    pub fn open(stage: &Path) -> Self {
        let record = stage.join("rules.json");
        let files = records::read(&record);
        Self { record, files }
    }

    /// Puts the recorded files in place of all that `layer` says of ignore files.
    pub fn restore(&self, layer: &mut Layer) {
        layer.retain(|path, _| !path.ends_with(".gitignore"));
        for (path, text) in &self.files {
            layer.insert(path.clone(), Some(Version::new(Mode::PLAIN, text.as_bytes())));
        }
    }

    /// Records the files of the layer that a command saw, as its `changes` left them.
    pub fn save(&mut self, shown: &Layer, changes: &[Proposal]) -> io::Result<()> {
        let changes = changes.iter().map(|change| (&change.write.path, &change.write.new));
        let mut files = BTreeMap::new();
        for (path, version) in shown.iter().chain(changes).filter(|(path, _)| path.ends_with(".gitignore")) {
            let text = version.as_ref().map_or(&[][..], Version::bytes);
            files.insert(path.clone(), String::from_utf8_lossy(text).into_owned());
        }
        if files != self.files {
            records::write(&self.record, &files)?;
            self.files = files;
        }
        Ok(())
    }
}
