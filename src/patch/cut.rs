//! Tells a diff that was cut off or damaged from one whose counts are only wrong.

use anyhow::{Result, bail, ensure};

use super::hunk::{Hunk, Role};
use super::{Action, Body, FilePatch};

const CUT: &str = "the patch seems to be cut off";
const NEXT_STEP: &str = "give all of it, with its final newline, or correct the counts after `@@`";

/// Why a file's part may not be as it was written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Doubts {
    /// No other part follows it, so a cut would be in this one.
    pub is_last: bool,
    /// The last line of a saved patch has no ending.
    pub is_unterminated: bool,
    /// Its text was converted from UTF-16, or had colour codes taken out.
    pub is_converted: bool,
}

/// Checks the `new` content that `file` has made of `old`.
pub fn check(file: &FilePatch, old: &[u8], new: &[u8]) -> Result<()> {
    let Body::Hunks(hunks) = &file.body else { return Ok(()) };
    let last = hunks.last();
    let doubts = file.doubts;
    let is_short = last.is_some_and(Hunk::is_short);
    let last_role = last.and_then(|hunk| hunk.lines.last()).map(|line| line.role);
    if !knows_result(file, old) {
        ensure!(
            !(doubts.is_last && is_short && last_role != Some(Role::Context)),
            "{CUT}: hunk {} has fewer lines than its header says; {NEXT_STEP}",
            hunks.len()
        );
        return Ok(());
    }
    let may_lack_marker = doubts.is_last && new.ends_with(b"\n");
    let may_be_cut = is_short || hunks.is_empty() || (doubts.is_unterminated && last_role == Some(Role::Added));
    if !(may_be_cut || may_lack_marker || doubts.is_converted) || file.new.names_content(new) {
        return Ok(());
    }
    // The last line of a diff may be `\ No newline at end of file`, which no count includes.
    if may_be_cut || (may_lack_marker && file.new.names_content(&new[..new.len() - 1])) {
        bail!("{CUT}: the result is not the file that its `index` line names; {NEXT_STEP}");
    }
    ensure!(
        !doubts.is_converted,
        "saving the patch as UTF-16 or in colour has changed its text: the result is not the file that its `index` \
         line names; make it again with `git diff --no-color --output=FILE`"
    );
    Ok(())
}

/// Whether the `index` line is about this very content, so that it also names the right result.
fn knows_result(file: &FilePatch, old: &[u8]) -> bool {
    let is_none = |id: &String| id.bytes().all(|digit| digit == b'0');
    let knows_start = match file.action {
        // Models make up the `index` line of a new file too, so it counts only where a cut can be.
        Action::Create => file.doubts.is_last && file.old.id.as_ref().is_some_and(is_none),
        Action::Delete => false,
        _ => file.old.names_content(old),
    };
    knows_start && file.new.id.is_some()
}
