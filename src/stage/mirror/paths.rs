//! Translates between the project's path and the mirror's, so that the model and the user only ever see the project's.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::repo::Version;
use crate::stage::sandbox::process::Program;

/// The folder in which the mirror and the home folder's links lie, each at its own full path.
pub fn skeleton_top(stage: &Path) -> PathBuf {
    stage.join("tree")
}

/// Replaces the path `from` wherever it stands whole, or at the start of a longer one.
pub fn replace(text: &[u8], from: &Path, to: &Path) -> Vec<u8> {
    let from = from.as_os_str().as_bytes();
    let to = to.as_os_str().as_bytes();
    let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte) || !byte.is_ascii();
    let mut replaced = Vec::with_capacity(text.len());
    let mut done = 0;
    for start in text.find_iter(from) {
        // What comes before may be an option, as in `-I/project`, but not the start of another path.
        let word = text[..start].iter().rev().take_while(|byte| in_name(byte)).count();
        let before = &text[start - word..start];
        let starts_path = before.is_empty() || (before.starts_with(b"-") && !text[..start - word].ends_with(b"/"));
        if starts_path && !text.get(start + from.len()).is_some_and(in_name) {
            replaced.extend([&text[done..start], to].concat());
            done = start + from.len();
        }
    }
    replaced.extend(&text[done..]);
    replaced
}

/// Turns the paths of the mirror, and of the home folder and siblings that are linked around it, into the user's.
pub fn to_users_paths(text: &[u8], mirror: &Path, root: &Path) -> Vec<u8> {
    match mirror.ancestors().nth(root.iter().count() - 1) {
        Some(top) => text.replace(top.join("").as_os_str().as_bytes(), "/"),
        None => text.to_vec(),
    }
}

/// Turns the mirror's paths in a text file into the user's.
pub fn restore(version: Version, mirror: &Path, root: &Path) -> Version {
    if version.content.is_binary() {
        version
    } else {
        Version::new(version.mode, to_users_paths(version.bytes(), mirror, root))
    }
}

/// Points the program's folder, arguments and variables at the mirror.
pub fn relocate(program: &mut Program, root: &Path, mirror: &Path) {
    let move_to_mirror = |text: &mut OsString| *text = OsString::from_vec(replace(text.as_bytes(), root, mirror));
    for argument in &mut program.arguments {
        move_to_mirror(argument);
    }
    for (name, value) in &mut program.variables {
        if name != "HOME" {
            move_to_mirror(value);
        }
    }
    move_to_mirror(program.folder.as_mut_os_string());
}

/// Replaces one path by another in output that comes in pieces.
pub struct PathTranslator {
    from: Vec<u8>,
    to: Vec<u8>,
    /// The end of the output so far, if it could be the start of `from`.
    held: Vec<u8>,
}

impl PathTranslator {
    /// Turns the paths of `stage`'s mirror into the user's.
    pub fn for_stage(stage: &Path) -> Self {
        Self::new(&skeleton_top(stage).join(""), "/".as_ref())
    }

    fn new(from: &Path, to: &Path) -> Self {
        Self { from: from.as_os_str().as_bytes().into(), to: to.as_os_str().as_bytes().into(), held: Vec::new() }
    }

    /// Takes the next piece, and returns what is ready to be shown.
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        // An empty piece is a pause, and a program does not pause in the middle of a path.
        if piece.is_empty() {
            return self.finish();
        }
        self.held.extend(piece);
        let mut ready = self.held.replace(&self.from, &self.to);
        let partial = (1..self.from.len()).rev().find(|length| self.held.ends_with(&self.from[..*length]));
        let partial = partial.filter(|_| !self.held.ends_with(&self.from)).unwrap_or(0);
        self.held = ready.split_off(ready.len().saturating_sub(partial));
        ready
    }

    pub fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_path_itself_is_replaced() {
        let replaced =
            replace(b"cd /app; cc -I/app/x '/app' /apple /srv/app ./app /app.old", "/app".as_ref(), "/m".as_ref());
        assert_eq!(replaced.as_bstr(), "cd /m; cc -I/m/x '/m' /apple /srv/app ./app /app.old");
    }

    #[test]
    fn a_path_is_renamed_across_pieces() {
        let mut translator = PathTranslator::new("/cache/tree".as_ref(), "/app".as_ref());
        let pieces = [translator.push(b"at /cac"), translator.push(b"he/tree/a /"), translator.finish()];
        assert_eq!(pieces.concat().as_bstr(), "at /app/a /");
    }
}
