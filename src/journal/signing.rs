//! The key that signs each line of a journal.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::repo::create_private_dir;

const KEY_FILE: &str = "signing.key";

#[derive(Clone)]
pub struct SigningKey(Hmac<Sha256>);

impl SigningKey {
    pub fn new(key: &[u8]) -> Result<Self> {
        Ok(Self(Hmac::new_from_slice(key)?))
    }

    /// The key in `GALLEY_JOURNAL_KEY`, as CI supplies it.
    pub fn supplied() -> Result<Option<Self>> {
        let key = std::env::var_os("GALLEY_JOURNAL_KEY").unwrap_or_default();
        match key.as_encoded_bytes().trim_ascii() {
            [] => Ok(None),
            key => Self::new(key).map(Some),
        }
    }

    /// The user's own key, if they have one yet. The key is the file's text.
    pub fn stored(user_data: &Path) -> Result<Option<Self>> {
        let path = user_data.join(KEY_FILE);
        if !path.exists() {
            return Ok(None);
        }
        let key = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Self::new(key.trim_ascii()).map(Some)
    }

    /// The key to sign with. The user's own is made on first use.
    pub fn load(user_data: &Path) -> Result<Self> {
        if let Some(key) = Self::supplied()? {
            return Ok(key);
        }
        let path = user_data.join(KEY_FILE);
        if !path.exists() {
            create_key(user_data, &path).with_context(|| format!("cannot create {}", path.display()))?;
        }
        Self::stored(user_data)?.context("the signing key was removed as it was made; try again")
    }

    /// The signature of `text`, in hex.
    pub(super) fn sign(&self, text: &[u8]) -> String {
        hex::encode(self.0.clone().chain_update(text).finalize().into_bytes())
    }

    pub fn has_signed(&self, text: &[u8], signature: &[u8]) -> bool {
        self.0.clone().chain_update(text).verify_slice(signature).is_ok()
    }
}

fn create_key(folder: &Path, path: &Path) -> io::Result<()> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
    create_private_dir(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(hex::encode(secret).as_bytes())?;
    file.as_file().sync_data()?;
    // Another Galley may have been quicker; its key is as good.
    match file.persist_noclobber(path) {
        Err(refused) if !path.exists() => Err(refused.error),
        _ => Ok(()),
    }
}
