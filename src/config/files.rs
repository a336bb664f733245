//! Reads the small text files that people write for Galley.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde::de::DeserializeOwned;

const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// The error names the line.
pub fn read_yaml<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_saphyr::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| anyhow!("{}", error.without_snippet()))
}

/// `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    let metadata = match fs::metadata(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        other => other?,
    };
    ensure!(metadata.is_file() && metadata.len() <= MAX_SETTINGS_BYTES, "it is not a file of at most 1 MiB");
    let mut text = String::new();
    fs::File::open(path)?.take(MAX_SETTINGS_BYTES).read_to_string(&mut text)?;
    Ok(Some(text.trim_start_matches('\u{feff}').to_owned()))
}
