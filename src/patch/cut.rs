//! Tells a diff that was cut off or damaged from one whose counts are only wrong.

use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;

use super::file::{Body, FilePatch, HeaderEnd};
use super::hunk::{Hunk, Role};
use super::names::Action;
use super::unified::is_signature;

const CUT: &str = "the patch seems to be cut off";
const NEXT_STEP: &str = "give all of it, with its final newline, or correct the counts after `@@`";

/// Refuses a commit's `files` if the text stops inside the git header of the last one.
pub fn check_last_header(files: &[FilePatch]) -> Result<()> {
    let Some((last, earlier)) = files.split_last() else { return Ok(()) };
    let has_hunks_without_index =
        |file: &FilePatch| file.old.id.is_none() && matches!(&file.body, Body::Hunks(hunks) if !hunks.is_empty());
    let is_cut = match last.doubts.header_end {
        HeaderEnd::Whole => false,
        HeaderEnd::EarlyForGit => !earlier.iter().any(has_hunks_without_index),
        HeaderEnd::Early => true,
    };
    let other_way = match last.action {
        Action::Create => ", or for an empty file write only `--- /dev/null` and `+++ b/PATH`",
        Action::Delete => ", or to delete the file unseen write only `--- a/PATH` and `+++ /dev/null`",
        _ => "",
    };
    ensure!(!is_cut, "{}: {CUT} in this file's header; give all of it{other_way}", last.names);
    Ok(())
}

/// Refuses a mail whose `files` hold less than the diffstat among its `lines` counts.
pub fn check_diffstat(lines: &[&[u8]], files: &[FilePatch]) -> Result<()> {
    let above_diff = lines.iter().take_while(|line| !line.starts_with(b"diff -"));
    let Some(stated) = above_diff.filter_map(|line| Diffstat::read(line)).last() else { return Ok(()) };
    let next_step = "give all of it, or if it was shortened on purpose, delete the diffstat";
    ensure!(
        files.len() >= stated.files,
        "{CUT}: its diffstat counts {} files, but it holds {}; {next_step}",
        stated.files,
        files.len()
    );
    // Above a signature, missing lines were edited out.
    let is_signed = (0..lines.len()).any(|at| is_signature(&lines[at..], true));
    let found: usize = files.iter().map(changed_lines).sum();
    ensure!(
        is_signed || found >= stated.lines,
        "{CUT}: its diffstat counts {} changed lines, but it holds {found}; {next_step}",
        stated.lines
    );
    Ok(())
}

/// The totals of a diffstat.
struct Diffstat {
    files: usize,
    /// Added and removed.
    lines: usize,
}

impl Diffstat {
    /// Reads a line such as ` 2 files changed, 3 insertions(+), 1 deletion(-)`.
    fn read(line: &[u8]) -> Option<Self> {
        let mut parts = line.to_str().ok()?.strip_prefix(' ')?.trim_end().split(", ");
        let (files, words) = parts.next()?.split_once(' ')?;
        if !matches!(words, "file changed" | "files changed") {
            return None;
        }
        let counts = parts.filter_map(|part| part.split_once(' ')?.0.parse().ok());
        Some(Self { files: files.parse().ok()?, lines: counts.fold(0, usize::saturating_add) })
    }
}

fn changed_lines(file: &FilePatch) -> usize {
    let Body::Hunks(hunks) = &file.body else { return 0 };
    hunks.iter().flat_map(|hunk| &hunk.lines).filter(|line| line.role != Role::Context).count()
}

/// Checks the `new` content that `file` has made of `old`.
///
/// A result that differs from the `index` line is refused only if damage could explain it. Otherwise someone edited
/// the patch, and it applies as it does in git.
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
    let may_lack_hunks = doubts.is_last && last.is_some_and(|last| ends_before_the_file(last, old));
    if !(may_be_cut || may_lack_marker || may_lack_hunks || doubts.is_converted) || file.new.names_content(new) {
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
    ensure!(
        !may_lack_hunks,
        "{CUT} after hunk {}: the result is not the file that its `index` line names; give all of it, or if it was \
         shortened or edited on purpose, delete this file's `index` line",
        hunks.len()
    );
    Ok(())
}

/// Whether there are lines below the hunk that another one could change.
fn ends_before_the_file(hunk: &Hunk, old: &[u8]) -> bool {
    let length = hunk.old_lines().count();
    // A side without lines states the line before it.
    let lines_above = hunk.old_start.unwrap_or(0).saturating_sub(usize::from(length > 0));
    lines_above + length < old.lines().count()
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
