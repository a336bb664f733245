//! Keeps the index between runs, as a file that only grows until most of it is out of date.
//!
//! A save therefore costs one small write, quitting costs none, and a first indexing that is cut short is not lost.

use std::collections::HashMap;
use std::fs;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tempfile::NamedTempFile;

use super::file::{Contents, File, Skipped};
use crate::repo::{RelPath, Stamp, create_private_dir};

/// Raise the number when the records change, or what is found in a file.
const HEADER: &str = concat!("galley map 1 ", env!("CARGO_PKG_VERSION"), "\n");
const MAX_RECORD_BYTES: usize = 16 << 20;
/// The caches of projects that have not changed for this long are removed.
const MAX_AGE: Duration = Duration::from_secs(60 * 24 * 3_600);

/// No failure here is fatal: without a cache, files are read again.
pub(super) struct Cache {
    path: PathBuf,
}

#[derive(Default)]
pub(super) struct Loaded {
    pub files: HashMap<RelPath, Arc<File>>,
    /// How many records the file has, if more can be added to it.
    pub records: Option<usize>,
}

impl Cache {
    pub fn new(path: PathBuf) -> Self {
        Self { path }
    }

    pub fn load(&self) -> Loaded {
        let Ok(file) = fs::File::open(&self.path) else { return Loaded::default() };
        let mut reader = BufReader::with_capacity(256 << 10, file);
        let mut header = [0; HEADER.len()];
        if reader.read_exact(&mut header).is_err() || header != HEADER.as_bytes() {
            return Loaded::default();
        }
        let mut files = HashMap::new();
        let mut records = 0;
        let mut buffer = Vec::new();
        while io::BufRead::fill_buf(&mut reader).is_ok_and(|rest| !rest.is_empty()) {
            let Some(file) = read_record(&mut reader, &mut buffer) else { return Loaded { files, records: None } };
            files.insert(file.path.clone(), Arc::new(file));
            records += 1;
        }
        Loaded { files, records: Some(records) }
    }

    /// In one write, so that two Galleys do not mix their records.
    pub fn append(&self, files: &[Arc<File>]) {
        let records: Vec<u8> = files.iter().filter_map(|file| record(file)).flatten().collect();
        let cache = fs::File::options().append(true).open(&self.path);
        if let Err(error) = cache.and_then(|mut cache| cache.write_all(&records)) {
            tracing::debug!("cannot add to the map's cache: {error}");
        }
    }

    pub fn rewrite(&self, files: &[Arc<File>]) -> io::Result<()> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        create_private_dir(folder)?;
        remove_old(folder);
        // In case the user keeps Galley's folder inside a project, where each write would set off the watcher.
        if !folder.join(".gitignore").exists() {
            fs::write(folder.join(".gitignore"), "*\n")?;
        }
        let mut writer = BufWriter::new(NamedTempFile::new_in(folder)?);
        writer.write_all(HEADER.as_bytes())?;
        for record in files.iter().filter_map(|file| record(file)) {
            writer.write_all(&record)?;
        }
        writer.into_inner()?.persist(&self.path)?;
        Ok(())
    }
}

fn remove_old(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age > MAX_AGE)
            && let Err(error) = fs::remove_file(entry.path())
        {
            tracing::debug!("cannot remove an old cache of the map: {error}");
        }
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut sum = flate2::Crc::new();
    sum.update(bytes);
    sum.sum().to_le_bytes()
}

/// A length, a checksum and the file. One that could not be read is tried again by the next run.
fn record(file: &File) -> Option<Vec<u8>> {
    let contents = file.contents().filter(|_| file.skipped() != Some(Skipped::Unreadable))?;
    let body = postcard::to_extend(&(&file.path, file.stamp, contents), Vec::new()).ok()?;
    Some([&(body.len() as u32).to_le_bytes()[..], &checksum(&body), &body].concat())
}

fn read_record(reader: &mut impl Read, body: &mut Vec<u8>) -> Option<File> {
    let mut length = [0; 4];
    let mut sum = [0; 4];
    reader.read_exact(&mut length).and_then(|()| reader.read_exact(&mut sum)).ok()?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_RECORD_BYTES {
        return None;
    }
    body.resize(length, 0);
    reader.read_exact(body).ok()?;
    if checksum(body) != sum {
        return None;
    }
    let (path, stamp, contents): (RelPath, Stamp, Contents) = postcard::from_bytes(body).ok()?;
    Some(File::cached(path, stamp, contents))
}
