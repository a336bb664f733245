//! Git's encodings: object names, and binary content as deflated literals or deltas in base 85.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use flate2::Compression;
use flate2::bufread::{ZlibDecoder, ZlibEncoder};

use super::cursor::Cursor;
use crate::repo::MAX_FILE_BYTES;

pub const DAMAGED: &str = "its binary data is damaged; make the patch again with `git diff --binary`";

const DIGITS: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// A line starts with one of these letters, which says that it holds 1 to 52 bytes.
const LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// Git's name for a file with this content.
pub fn object_id(content: &[u8]) -> String {
    git2::Oid::hash_object(git2::ObjectType::Blob, content).map(|id| id.to_string()).unwrap_or_default()
}

/// One direction of a binary patch. It stays deflated until it is used.
#[derive(Clone, Debug)]
pub struct Payload {
    is_delta: bool,
    size: u64,
    deflated: Vec<u8>,
}

impl Payload {
    pub fn read(cursor: &mut Cursor<'_>) -> Option<Self> {
        let is_delta = cursor.peek()?.starts_with(b"delta ");
        let size = cursor.take(if is_delta { "delta " } else { "literal " })?.to_str().ok()?.parse().ok()?;
        let mut deflated = Vec::new();
        while let Some(bytes) = cursor.peek().and_then(decode_line) {
            deflated.extend(bytes);
            cursor.advance(1);
        }
        if cursor.peek() == Some(b"") {
            cursor.advance(1);
        }
        Some(Self { is_delta, size, deflated })
    }

    /// The content that it makes of `old`.
    pub fn apply(&self, old: &[u8]) -> Result<Vec<u8>> {
        check_size(self.size)?;
        let mut data = Vec::new();
        ZlibDecoder::new(&*self.deflated).take(self.size + 1).read_to_end(&mut data).ok().context(DAMAGED)?;
        ensure!(data.len() as u64 == self.size, DAMAGED);
        if !self.is_delta {
            return Ok(data);
        }
        let mut delta = data.as_slice();
        let (old_size, new_size) = read_size(&mut delta).zip(read_size(&mut delta)).context(DAMAGED)?;
        check_size(new_size)?;
        ensure!(old_size == old.len() as u64, DAMAGED);
        run_delta(delta, old, new_size as usize).context(DAMAGED)
    }
}

pub fn check_size(size: u64) -> Result<()> {
    ensure!(
        size <= MAX_FILE_BYTES,
        "it would be over the limit of {} MiB for one file; leave it out of the patch",
        MAX_FILE_BYTES >> 20
    );
    Ok(())
}

fn decode_line(line: &[u8]) -> Option<Vec<u8>> {
    let (letter, digits) = line.split_first()?;
    let length = LENGTHS.find_byte(*letter)? + 1;
    if digits.len() != length.div_ceil(4) * 5 {
        return None;
    }
    let mut bytes = Vec::with_capacity(length + 3);
    for group in digits.chunks(5) {
        let add_digit = |word: u32, digit: &u8| word.checked_mul(85)?.checked_add(DIGITS.find_byte(*digit)? as u32);
        bytes.extend(group.iter().try_fold(0, add_digit)?.to_be_bytes());
    }
    bytes.truncate(length);
    Some(bytes)
}

/// Seven bits a byte, lowest first; the top bit says that more follow.
fn read_size(delta: &mut &[u8]) -> Option<u64> {
    let mut size = 0;
    for shift in (0..63).step_by(7) {
        let byte = delta.split_off_first()?;
        size |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(size);
        }
    }
    None
}

fn run_delta(mut delta: &[u8], old: &[u8], size: usize) -> Option<Vec<u8>> {
    let mut new = Vec::new();
    while let Some(&command) = delta.split_off_first() {
        let piece = if command & 0x80 == 0 {
            delta.split_off(..usize::from(command))?
        } else {
            // The command's bits say which bytes of a four-byte offset and a three-byte length follow.
            let mut fields = [0; 8];
            for bit in (0..7).filter(|bit| command & (1 << bit) != 0) {
                fields[bit] = *delta.split_off_first()?;
            }
            let fields = u64::from_le_bytes(fields);
            let offset = fields as u32 as usize;
            let length = (fields >> 32) as usize;
            old.get(offset..)?.get(..if length == 0 { 0x10000 } else { length })?
        };
        if new.len() + piece.len() > size {
            return None;
        }
        new.extend_from_slice(piece);
    }
    (new.len() == size).then_some(new)
}

/// Appends `content` as a literal, with the empty line that ends it.
pub fn push_literal(patch: &mut Vec<u8>, content: &[u8]) {
    let mut deflated = Vec::new();
    if let Err(error) = ZlibEncoder::new(content, Compression::default()).read_to_end(&mut deflated) {
        tracing::warn!("cannot compress a binary file, so `git apply` will refuse the patch: {error}");
    }
    patch.extend(format!("literal {}\n", content.len()).bytes());
    for line in deflated.chunks(LENGTHS.len()) {
        patch.push(LENGTHS[line.len() - 1]);
        for group in line.chunks(4) {
            let mut word = [0; 4];
            word[..group.len()].copy_from_slice(group);
            let word = u32::from_be_bytes(word);
            patch.extend((0..5).rev().map(|place| DIGITS[(word / 85u32.pow(place) % 85) as usize]));
        }
        patch.push(b'\n');
    }
    patch.push(b'\n');
}
