//! Recovers what a file held when it was copied into the mirror, after both the user and a command have changed it.

use bstr::ByteSlice;

use crate::repo::RelPath;
use crate::repo::git::{Git, versions_in_git};
use crate::stage::stamp::Stamp;

/// What the user's file held while it had the stamp `copied`, if git's index recorded the file in just that state.
pub fn copied_content(git: &Git, path: &RelPath, copied: Stamp) -> Option<Vec<u8>> {
    let listed = git.read(&["ls-files", "--debug", "-z"]).paths([path]).output().ok()?;
    let (_, details) = listed.split_once_str(b"\0")?;
    let field = |name: &str| details.split_once_str(name)?.1.fields().next()?.to_str().ok();
    let time = |name: &str| {
        let (seconds, nanoseconds) = field(name)?.split_once(':')?;
        Some((seconds.parse().ok()?, nanoseconds.parse().ok()?))
    };
    let size = field("size:")?.parse().ok()?;
    if Stamp::from_parts(size, time("mtime:")?, time("ctime:")?) != copied {
        return None;
    }
    let versions = versions_in_git(git, &[path]).ok()?.pop()?;
    // Git may store the file with other line endings.
    Some(versions.staged.unwrap_or(versions.head)).filter(|content| content.len() as u64 == size)
}
