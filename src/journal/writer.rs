//! Appends to a journal file, continuing its chain.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::ends::{End, EndWriter};
use super::line::{self, SigningKey};
use super::lines::{Lines, line_start};
use crate::protocol::Record;
use crate::repo::{Hash, Project};
use anyhow::Result;

pub(super) struct Writer {
    pub file: File,
    key: SigningKey,
    last_line: Hash,
    pub last_seq: u64,
    length: u64,
    ends: EndWriter,
}

pub(super) fn open_for_appending(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).mode(0o600).open(path)
}

impl Writer {
    /// Continues `file`, which the caller has locked. A last line that a crash tore was never shown, and is cut off.
    ///
    /// `own_path` is the path from the root of one of the project's own journals.
    pub fn new(file: File, key: SigningKey, project: &Project, own_path: Option<PathBuf>) -> Result<Self> {
        let size = file.metadata()?.len();
        let mut length = line_start(&file, size)?;
        let read = |start: u64, end: u64| {
            let mut bytes = vec![0; (end - start) as usize];
            file.read_exact_at(&mut bytes, start).map(|()| bytes)
        };
        if length < size && line::decode(&read(length, size)?).is_ok() {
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
            last_seq = line::decode(&bytes).map_or(0, |record| record.seq);
        }
        let start = Lines::of(file.try_clone()?).seek(0)?.next()?.map(|line| line.hash());
        let ends = EndWriter::new(project, own_path, start, End { seq: last_seq, line: last_line });
        Ok(Self { file, key, last_line, last_seq, length, ends })
    }

    pub fn append(&mut self, record: &Record) -> Result<()> {
        let mut line = line::encode(record, self.last_line, &self.key)?;
        let hash = Hash::of(&line);
        line.push(b'\n');
        if let Err(error) = self.file.write_all(&line) {
            // Half a line would spoil the next one too.
            let _ = self.file.set_len(self.length);
            return Err(error.into());
        }
        self.last_line = hash;
        self.last_seq = record.seq;
        self.length += line.len() as u64;
        // The line is written. A record that lags behind it only makes `verify` less strict.
        let _ = self.ends.advance(End { seq: record.seq, line: hash });
        Ok(())
    }
}
