//! File contents as exact bytes, named by their hash.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The largest file that a draft holds. Drafts live in memory, and source files are far smaller.
pub const MAX_FILE_BYTES: u64 = 32 << 20;

/// A SHA-256 digest, written as hex.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Hash(#[serde(with = "hex")] [u8; 32]);

impl Hash {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Hashes a sequence so that moving a boundary between parts changes the result.
    pub fn of_parts<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update((part.as_ref().len() as u64).to_le_bytes());
            hasher.update(part);
        }
        hasher.into()
    }

    pub fn from_hex(digits: &[u8]) -> Option<Self> {
        hex::FromHex::from_hex(digits).ok().map(Self)
    }

    pub fn short(&self) -> String {
        hex::encode(&self.0[..6])
    }
}

impl From<Sha256> for Hash {
    fn from(hasher: Sha256) -> Self {
        Self(hasher.finalize().into())
    }
}

impl AsRef<[u8]> for Hash {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.short())
    }
}

/// Shared bytes that serialise as their hash alone.
///
/// A deserialised blob is empty until `Store::load` fills it, so reading a long journal touches only
/// the contents that its final state needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Blob {
    hash: Hash,
    #[serde(skip)]
    bytes: Arc<OnceLock<Vec<u8>>>,
}

impl Blob {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        Self { hash: Hash::of(&bytes), bytes: Arc::new(OnceLock::from(bytes)) }
    }

    pub fn hash(&self) -> Hash {
        self.hash
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.get().map_or(&[], Vec::as_slice)
    }

    /// Git's rule: a NUL byte near the start.
    pub fn is_binary(&self) -> bool {
        self.bytes().iter().take(8000).any(|&byte| byte == 0)
    }

    pub fn is_loaded(&self) -> bool {
        self.bytes.get().is_some()
    }

    /// Loads the blob with `bytes` if they have its hash. Returns whether they do.
    #[must_use]
    pub fn fill(&self, bytes: Vec<u8>) -> bool {
        let is_match = Hash::of(&bytes) == self.hash;
        if is_match {
            self.bytes.get_or_init(|| bytes);
        }
        is_match
    }
}

impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl Eq for Blob {}

/// A link, or a regular file's permission bits; written in octal, as git writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Mode {
    File(u32),
    Link,
}

impl Mode {
    pub const PLAIN: Self = Self::File(0o644);

    pub fn is_executable(self) -> bool {
        matches!(self, Self::File(bits) if bits & 0o100 != 0)
    }

    /// Sets the executable bit for all who may read the file, or clears it for all.
    pub fn with_executable(self, executable: bool) -> Self {
        match self {
            Self::File(bits) if executable && !self.is_executable() => Self::File(bits | 0o100 | (bits & 0o044) >> 2),
            Self::File(bits) if !executable && self.is_executable() => Self::File(bits & !0o111),
            _ => self,
        }
    }
}

impl From<Mode> for String {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::File(bits) => format!("{:o}", 0o100000 | bits),
            Mode::Link => "120000".to_owned(),
        }
    }
}

impl TryFrom<String> for Mode {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        match u32::from_str_radix(&text, 8) {
            Ok(0o120000) => Ok(Self::Link),
            Ok(bits) if bits & !0o7777 == 0o100000 => Ok(Self::File(bits & 0o7777)),
            _ => Err(format!("{text:?} is not the mode of a file or a link")),
        }
    }
}

/// What one path holds. A link's content is its target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub mode: Mode,
    pub content: Blob,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is {} MB, over the limit of {} MiB for one file", .0 / 1_000_000, MAX_FILE_BYTES >> 20)]
    TooLarge(u64),
    #[error("it is a pipe, a socket or a device, not a file")]
    Special,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Version {
    pub fn new(mode: Mode, bytes: impl Into<Vec<u8>>) -> Self {
        Self { mode, content: Blob::new(bytes) }
    }

    pub fn bytes(&self) -> &[u8] {
        self.content.bytes()
    }

    /// Whether it can be compared and merged line by line.
    pub fn is_text(&self) -> bool {
        self.mode != Mode::Link && !self.content.is_binary()
    }

    /// Reads a file or link without following it. Nothing, or a folder, gives `None`.
    pub fn read(path: &Path) -> Result<Option<Self>, ReadError> {
        let metadata = match fs::symlink_metadata(path) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            other => other?,
        };
        if metadata.is_dir() {
            Ok(None)
        } else if metadata.is_symlink() {
            Ok(Some(Self::new(Mode::Link, fs::read_link(path)?.into_os_string().into_vec())))
        } else if !metadata.is_file() {
            Err(ReadError::Special)
        } else if metadata.len() > MAX_FILE_BYTES {
            Err(ReadError::TooLarge(metadata.len()))
        } else {
            let mut bytes = Vec::with_capacity(metadata.len() as usize);
            File::options().read(true).custom_flags(libc::O_NOFOLLOW).open(path)?.read_to_end(&mut bytes)?;
            Ok(Some(Self::new(Mode::File(metadata.mode() & 0o7777), bytes)))
        }
    }

    /// Creates `path`, which must not exist. Gives the open file, unless it is a link.
    pub fn create(&self, path: &Path) -> io::Result<Option<File>> {
        if !self.content.is_loaded() {
            return Err(io::Error::other("its stored content was not loaded"));
        }
        match self.mode {
            Mode::Link => std::os::unix::fs::symlink(OsStr::from_bytes(self.bytes()), path).map(|()| None),
            Mode::File(bits) => {
                let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
                file.write_all(self.bytes())?;
                file.set_permissions(Permissions::from_mode(bits))?;
                Ok(Some(file))
            }
        }
    }
}
