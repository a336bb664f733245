//! A journal's file as lines, read forwards or backwards from any place.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::repo::Hash;

/// Has room for the largest file of a draft, encoded.
pub(super) const MAX_LINE_BYTES: u64 = 64 << 20;
/// How each of Galley's lines starts.
const OPENING: &[u8] = br#"{"v":"#;

pub(super) struct LineReader {
    file: BufReader<File>,
    offset: u64,
    count: u64,
}

pub(super) struct RawLine {
    start: u64,
    length: u64,
    /// For a line over the limit, only its first and last bytes. Such a line then reads as a damaged one.
    bytes: Vec<u8>,
}

impl RawLine {
    fn over_the_limit(file: &File, start: u64, end: u64) -> Result<Self> {
        let mut bytes = vec![0; OPENING.len() + 1];
        file.read_exact_at(&mut bytes[..OPENING.len()], start)?;
        file.read_exact_at(&mut bytes[OPENING.len()..], end - 1)?;
        require_opening(&bytes)?;
        Ok(Self { start, length: end - start, bytes })
    }

    /// Without its ending or a byte-order mark.
    pub fn text(&self) -> &[u8] {
        crate::text::without_bom(&self.bytes).trim_ascii()
    }

    pub fn hash(&self) -> Hash {
        Hash::of(self.text())
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn end(&self) -> u64 {
        self.start + self.length
    }

    /// A last line without an ending may still be being written.
    pub fn is_ended(&self) -> bool {
        self.bytes.ends_with(b"\n")
    }
}

impl LineReader {
    pub fn open(path: &Path) -> Result<Self> {
        let cannot = || format!("cannot read the journal {}; check the path", path.display());
        // Opening a pipe would wait for a writer.
        let is_file = fs::metadata(path).with_context(cannot)?.is_file();
        ensure!(is_file, "{} is not a file; give the path of a journal", path.display());
        Ok(Self::new(File::open(path).with_context(cannot)?))
    }

    pub fn new(file: File) -> Self {
        Self { file: BufReader::new(file), offset: 0, count: 0 }
    }

    pub fn length(&self) -> io::Result<u64> {
        Ok(self.file.get_ref().metadata()?.len())
    }

    pub fn seek(&mut self, offset: u64) -> io::Result<&mut Self> {
        self.offset = self.file.seek(SeekFrom::Start(offset))?;
        Ok(self)
    }

    /// How many lines `next` has passed, blank ones too.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Goes to `offset`, which has `count` lines before it.
    pub fn resume_at(&mut self, offset: u64, count: u64) -> io::Result<()> {
        self.seek(offset)?;
        self.count = count;
        Ok(())
    }

    /// The next line that is not blank.
    pub fn next(&mut self) -> Result<Option<RawLine>> {
        loop {
            let mut line = RawLine { start: self.offset, length: 0, bytes: Vec::new() };
            line.length = (&mut self.file).take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line.bytes)? as u64;
            if line.length == 0 {
                return Ok(None);
            }
            if line.length > MAX_LINE_BYTES {
                require_opening(&line.bytes)?;
                let rest = if line.is_ended() { 0 } else { self.file.skip_until(b'\n')? as u64 };
                line = RawLine::over_the_limit(self.file.get_ref(), line.start, line.end() + rest)?;
            }
            self.offset = line.end();
            self.count += 1;
            if !line.text().is_empty() {
                return Ok(Some(line));
            }
        }
    }

    /// The last line that is not blank and starts before `end`.
    pub fn before(&mut self, mut end: u64) -> Result<Option<RawLine>> {
        while let Some(last) = end.checked_sub(1) {
            let start = line_start(self.file.get_ref(), last)?;
            if end - start > MAX_LINE_BYTES {
                return RawLine::over_the_limit(self.file.get_ref(), start, end).map(Some);
            }
            let mut line = RawLine { start, length: end - start, bytes: vec![0; (end - start) as usize] };
            self.file.get_ref().read_exact_at(&mut line.bytes, start)?;
            if !line.text().is_empty() {
                return Ok(Some(line));
            }
            end = start;
        }
        Ok(None)
    }
}

fn require_opening(long_line: &[u8]) -> Result<()> {
    let limit = MAX_LINE_BYTES >> 20;
    ensure!(long_line.starts_with(OPENING), "a line is over the limit of {limit} MiB, so this is no journal");
    Ok(())
}

/// The offset just after the last newline before `end`.
pub(super) fn line_start(file: &File, mut end: u64) -> io::Result<u64> {
    let mut buffer = [0; 8192];
    while end > 0 {
        let start = end.saturating_sub(buffer.len() as u64);
        let piece = &mut buffer[..(end - start) as usize];
        file.read_exact_at(piece, start)?;
        if let Some(at) = piece.iter().rposition(|&byte| byte == b'\n') {
            return Ok(start + at as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}
