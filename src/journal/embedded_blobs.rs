//! Blobs inside a journal, so that a shared copy needs no store.

use std::io::{Read, Write};

use anyhow::{Result, ensure};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;

use crate::protocol::Event;
use crate::repo::{Blob, MAX_FILE_BYTES};

pub(super) fn embed(blob: &Blob) -> std::io::Result<Event> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(blob.bytes())?;
    Ok(Event::Content { hash: blob.hash(), zlib: STANDARD.encode(encoder.finish()?) })
}

/// Loads `blob` from the `zlib` field of its `Content` event.
pub(super) fn extract(zlib: &str, blob: &Blob) -> Result<()> {
    let mut bytes = Vec::new();
    ZlibDecoder::new(&STANDARD.decode(zlib)?[..]).take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    ensure!(blob.fill(bytes), "its content in the journal is damaged");
    Ok(())
}
