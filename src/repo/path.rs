//! Paths that are known to name something inside the project and outside `.git`.

use std::borrow::Borrow;
use std::ffi::OsStr;
use std::fmt;
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The kernel's limit. It also bounds the work of all that visits each folder above a path.
pub const MAX_PATH_BYTES: usize = 4096;

/// A non-empty path below the project's root, with no `..` and no `.git` in it.
///
/// The check is on the name alone. `View::resolve` deals with links.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RelPath(PathBuf);

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum PathError {
    #[error("{0} is outside the project; use a path relative to the project's root")]
    Outside(String),
    #[error("{0} is inside .git, which Galley leaves to git")]
    InsideGit(String),
    #[error("{0:?} does not name a file; give a path such as src/main.c")]
    NotAFile(String),
    #[error("{0:.60}… is over the system's limit of {MAX_PATH_BYTES} bytes for a path; use a shorter one")]
    TooLong(String),
}

impl RelPath {
    pub fn new(path: impl AsRef<Path>) -> Result<Self, PathError> {
        let path = path.as_ref();
        let shown = || path.display().to_string();
        check_length(path)?;
        let mut clean = PathBuf::new();
        for component in path.components() {
            match component {
                Component::CurDir => {}
                // Some file systems ignore case, so `.GIT` may be the same folder.
                Component::Normal(name) if name.eq_ignore_ascii_case(".git") => {
                    return Err(PathError::InsideGit(shown()));
                }
                Component::Normal(name) => clean.push(name),
                _ => return Err(PathError::Outside(shown())),
            }
        }
        if clean.as_os_str().is_empty() || clean.as_os_str().as_bytes().contains(&0) {
            return Err(PathError::NotAFile(shown()));
        }
        Ok(Self(clean))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, PathError> {
        Self::new(OsStr::from_bytes(bytes))
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_os_str().as_bytes()
    }

    /// The folders above this path, nearest first, without the root.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.0.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty())
    }
}

pub(super) fn check_length(path: &Path) -> Result<(), PathError> {
    if path.as_os_str().len() > MAX_PATH_BYTES {
        return Err(PathError::TooLong(path.display().to_string()));
    }
    Ok(())
}

impl Deref for RelPath {
    type Target = Path;
    fn deref(&self) -> &Path {
        &self.0
    }
}

impl AsRef<Path> for RelPath {
    fn as_ref(&self) -> &Path {
        &self.0
    }
}

impl Borrow<Path> for RelPath {
    fn borrow(&self) -> &Path {
        &self.0
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&quote_path(self.as_bytes()))
    }
}

impl From<RelPath> for String {
    fn from(path: RelPath) -> Self {
        path.to_string()
    }
}

impl TryFrom<String> for RelPath {
    type Error = PathError;
    fn try_from(text: String) -> Result<Self, PathError> {
        match unquote_path(text.as_bytes()) {
            Some((bytes, [])) => Self::from_bytes(&bytes),
            _ => Self::new(text),
        }
    }
}

const ESCAPES: [(u8, u8); 9] = [
    (7, b'a'),
    (8, b'b'),
    (b'\t', b't'),
    (b'\n', b'n'),
    (11, b'v'),
    (12, b'f'),
    (b'\r', b'r'),
    (b'"', b'"'),
    (b'\\', b'\\'),
];

/// Spells any file name as one line of text, with git's quoting where the name needs it.
///
/// Letters outside ASCII stay readable, as with `core.quotePath=false`.
pub fn quote_path(name: &[u8]) -> String {
    if let Ok(text) = str::from_utf8(name)
        && !text.chars().any(|c| c.is_control() || c == '"' || c == '\\')
    {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    let octal = |byte: &u8| format!("\\{byte:03o}");
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            match ESCAPES.iter().find(|(raw, _)| char::from(*raw) == character) {
                Some((_, letter)) => quoted.extend(['\\', char::from(*letter)]),
                None if character.is_control() => quoted.extend(character.to_string().as_bytes().iter().map(octal)),
                None => quoted.push(character),
            }
        }
        quoted.extend(chunk.invalid().iter().map(octal));
    }
    quoted + "\""
}

/// Reads a quoted name from the start of `text`; gives the name and what follows it.
pub fn unquote_path(text: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let mut rest = text.strip_prefix(b"\"")?;
    let mut name = Vec::new();
    loop {
        let (byte, after) = match rest {
            [b'"', after @ ..] => return Some((name, after)),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', after @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), after)
            }
            [b'\\', letter, after @ ..] => (ESCAPES.iter().find(|(_, known)| known == letter)?.0, after),
            [byte, after @ ..] => (*byte, after),
            [] => return None,
        };
        name.push(byte);
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_names_that_leave_the_project_or_enter_git() {
        for name in ["../x", "a/../../x", "/etc/passwd"] {
            assert!(matches!(RelPath::new(name), Err(PathError::Outside(_))), "{name}");
        }
        for name in [".git/config", "sub/.GIT/hooks/x", ".git"] {
            assert!(matches!(RelPath::new(name), Err(PathError::InsideGit(_))), "{name}");
        }
        assert!(RelPath::new(".").is_err());
        assert_eq!(RelPath::new("./a//b").unwrap().to_string(), "a/b");
    }

    #[test]
    fn only_what_cannot_be_read_is_escaped() {
        let name = ["ü \"q\"\u{9b}".as_bytes(), b"\xff"].concat();
        assert_eq!(quote_path(&name), r#""ü \"q\"\302\233\377""#);
        assert_eq!(unquote_path(quote_path(&name).as_bytes()).unwrap().0, name);
    }

    #[test]
    fn any_name_survives_json() {
        for name in [&b"caf\xe9.txt"[..], b"\"quoted\"", b"a\nb\\c", "naïve name".as_bytes()] {
            let path = RelPath::from_bytes(name).unwrap();
            let json = serde_json::to_string(&path).unwrap();
            assert_eq!(serde_json::from_str::<RelPath>(&json).unwrap(), path);
        }
    }
}
