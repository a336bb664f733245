//! Appends to a journal file, continuing its chain.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::format;
use super::line_reader::{LineReader, line_start};
use super::recorded_ends::{End, EndWriter};
use super::signing::SigningKey;
use crate::protocol::Record;
use crate::repo::{Hash, Project};

pub(super) struct Writer {
    file: File,
    key: SigningKey,
    last_line: Hash,
    last_seq: u64,
    length: u64,
    ends: EndWriter,
}

pub(super) fn open_for_appending(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).mode(0o600).open(path)
}

impl Writer {
    /// Continues `file`, which the caller has locked. A last line that a crash tore was never shown, and is cut off.
    ///
    /// For one of the project's own journals, `own_path` is its path relative to the root.
    pub fn new(file: File, key: SigningKey, project: &Project, own_path: Option<PathBuf>) -> Result<Self> {
        let size = file.metadata()?.len();
        let mut length = line_start(&file, size)?;
        let read = |start: u64, end: u64| {
            let mut bytes = vec![0; (end - start) as usize];
            file.read_exact_at(&mut bytes, start).map(|()| bytes)
        };
        if length < size && format::decode(&read(length, size)?).is_ok() {
            (&file).write_all(b"\n")?;
            length = size + 1;
        } else if length < size {
            file.set_len(length)?;
        }
        let mut last_line = Hash::default();
        let mut last_seq = 0;
        if let Some(end) = length.checked_sub(1) {
            let start = line_start(&file, end)?;
            let bytes = read(start, end)?;
            last_line = Hash::of(bytes.trim_ascii());
            last_seq = format::decode(&bytes).map_or(0, |record| record.seq);
        }
        let start = LineReader::new(file.try_clone()?).seek(0)?.next()?.map(|line| line.hash());
        let ends = EndWriter::new(project, own_path, start, End { seq: last_seq, line: last_line });
        Ok(Self { file, key, last_line, last_seq, length, ends })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn last_seq(&self) -> u64 {
        self.last_seq
    }

    pub fn append(&mut self, record: &Record) -> Result<()> {
        let mut line = format::encode(record, self.last_line, &self.key)?;
        let hash = Hash::of(&line);
        line.push(b'\n');
        if let Err(error) = self.file.write_all(&line) {
            // Half a line would spoil the next one too.
            if let Err(error) = self.file.set_len(self.length) {
                tracing::warn!("cannot remove half a line from a journal: {error}");
            }
            return Err(error.into());
        }
        self.last_line = hash;
        self.last_seq = record.seq;
        self.length += line.len() as u64;
        // The line is written. A recorded end that lags behind it only makes `verify` less strict.
        if let Err(error) = self.ends.advance(End { seq: record.seq, line: hash }) {
            tracing::warn!("cannot record where a journal ends: {error}");
        }
        Ok(())
    }
}
