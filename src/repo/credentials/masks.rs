//! The stand-ins that each file has been given, and the secrets that they stand for.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::ops::Range;

use super::file::{text_of, version_like};
use crate::policy::{StandIns, has_stand_in};
use crate::repo::{Hash, Mode, Project, RelPath, Version};

#[derive(Default)]
pub(super) struct Masks {
    salt: Option<Vec<u8>>,
    files: HashMap<RelPath, FileMasks>,
}

#[derive(Default)]
struct FileMasks {
    stand_ins: StandIns,
    /// The link that each shown content took the place of.
    links: HashMap<Hash, Version>,
}

impl Masks {
    pub fn mask(&mut self, project: &Project, path: &RelPath, real: &Version, spans: Vec<Range<usize>>) -> Version {
        let salt = self.salt.get_or_insert_with(|| salt_of(project));
        let stand_ins = &mut self.files.entry(path.clone()).or_default().stand_ins;
        version_like(real, stand_ins.mask(&text_of(real.bytes()), spans, salt))
    }

    pub fn note_link(&mut self, path: &RelPath, shown: &Version, link: Version) {
        self.files.entry(path.clone()).or_default().links.insert(shown.content.hash(), link);
    }

    /// The link at `path` in whose place this content was shown.
    pub fn link_shown_as(&self, path: &RelPath, shown: &Version) -> Option<&Version> {
        self.files.get(path)?.links.get(&shown.content.hash())
    }

    /// Puts the secrets of the file at `path` back in place of their stand-ins.
    pub fn unmask(&self, path: &RelPath, version: &mut Version) {
        let Some(masks) = self.files.get(path).filter(|_| version.mode != Mode::Link) else { return };
        let text = text_of(version.bytes());
        if has_stand_in(&text) {
            *version = version_like(version, masks.stand_ins.restore(&text));
        }
    }

    /// The secrets of a file that have been given stand-ins.
    pub fn secrets_of(&self, path: &RelPath) -> Vec<Vec<u8>> {
        self.files.get(path).into_iter().flat_map(|masks| masks.stand_ins.secrets()).map(<[u8]>::to_vec).collect()
    }
}

/// The salt is stored, so that a resumed session's stand-ins still map back. If that fails, it lasts for this process.
fn salt_of(project: &Project) -> Vec<u8> {
    let file = project.data.join("stand-in-salt");
    let mut fresh = vec![0; 32];
    if getrandom::fill(&mut fresh).is_err() {
        fastrand::fill(&mut fresh);
    }
    let store = || -> std::io::Result<()> {
        project.prepare_data()?;
        let mut partial = tempfile::NamedTempFile::new_in(&project.data)?;
        partial.write_all(&fresh)?;
        partial.persist_noclobber(&file)?;
        Ok(())
    };
    if !file.exists()
        && let Err(error) = store()
    {
        tracing::warn!("cannot store the salt of stand-ins: {error}");
    }
    fs::read(&file).ok().filter(|stored| stored.len() == fresh.len()).unwrap_or(fresh)
}
