//! The JSON files in which a stage keeps its state for the next process.

use std::path::Path;
use std::{fs, io};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A missing or damaged record reads as empty. A stage is a cache, so that only costs time.
pub fn read<T: DeserializeOwned + Default>(record: &Path) -> T {
    let Ok(bytes) = fs::read(record) else { return T::default() };
    serde_json::from_slice(&bytes).unwrap_or_else(|error| {
        tracing::warn!("ignoring the damaged record {}: {error}", record.display());
        T::default()
    })
}

/// Replaces the record in one step.
pub fn write(record: &Path, value: &impl Serialize) -> io::Result<()> {
    let partial = record.with_extension("new");
    fs::write(&partial, serde_json::to_vec(value)?)?;
    fs::rename(partial, record)
}
