//! Prints a draft as a diff that `git apply` takes.

use std::ops::Range;

use super::binary::{object_id, push_literal};
use crate::draft::{Change, Diff, Draft, Lines};
use crate::repo::{Blob, Mode, RelPath, Version, quote_path};

/// From each file's base to its whole proposal, whatever has been decided.
pub fn print(draft: &Draft) -> Vec<u8> {
    let mut patch = Vec::new();
    for change in draft.changes() {
        let old = change.base.as_ref();
        let new = change.proposed.as_ref();
        let is_link = |version: &Version| version.mode == Mode::Link;
        if old.zip(new).is_some_and(|(old, new)| is_link(old) != is_link(new)) {
            // Git has no header for a file that becomes a link.
            push_file(&mut patch, change, (change.base_path(), old), (change.base_path(), None));
            push_file(&mut patch, change, (&change.path, None), (&change.path, new));
        } else {
            push_file(&mut patch, change, (change.base_path(), old), (&change.path, new));
        }
    }
    patch
}

type Side<'a> = (&'a RelPath, Option<&'a Version>);

fn push_file(patch: &mut Vec<u8>, change: &Change, (from, old): Side<'_>, (to, new): Side<'_>) {
    let [old_mode, new_mode] = [old, new].map(|version| version.map(git_mode));
    let [old_content, new_content] = [old, new].map(|version| version.map(|version| &version.content));
    if from == to && old_mode == new_mode && old_content == new_content {
        return;
    }
    let label = |prefix: &[u8], path: &RelPath| quote_path(&[prefix, path.as_bytes()].concat());
    let old_label = label(b"a/", from);
    let new_label = label(b"b/", to);
    let mut header = format!("diff --git {old_label} {new_label}\n");
    let mut unchanged_mode = String::new();
    match (old_mode, new_mode) {
        (None, Some(mode)) => header += &format!("new file mode {mode}\n"),
        (Some(mode), None) => header += &format!("deleted file mode {mode}\n"),
        (Some(old), Some(new)) if old != new => header += &format!("old mode {old}\nnew mode {new}\n"),
        (mode, _) => unchanged_mode = format!(" {}", mode.unwrap_or_default()),
    }
    if from != to {
        header += &format!("rename from {from}\nrename to {to}\n");
    }
    patch.extend(header.bytes());
    if old_content == new_content {
        return;
    }
    let id = |content: Option<&Blob>| content.map_or("0".repeat(40), |content| object_id(content.bytes()));
    patch.extend(format!("index {}..{}{unchanged_mode}\n", id(old_content), id(new_content)).bytes());
    let [before, after] = [old_content, new_content].map(|content| content.cloned().unwrap_or_else(|| Blob::new([])));
    if before.is_binary() || after.is_binary() {
        patch.extend(b"GIT binary patch\n");
        push_literal(patch, after.bytes());
        push_literal(patch, before.bytes());
    } else if before != after {
        // The tab tells other tools that a space is part of the name.
        let name = |version: Option<&Version>, label: String| match version {
            None => "/dev/null".to_owned(),
            Some(_) if label.contains(' ') => label + "\t",
            Some(_) => label,
        };
        patch.extend(format!("--- {}\n+++ {}\n", name(old, old_label), name(new, new_label)).bytes());
        if change.is_opaque() {
            push_hunks(patch, &Diff::new(before, after));
        } else {
            push_hunks(patch, change.diff());
        }
    }
}

/// Git knows only whether a file is executable.
fn git_mode(version: &Version) -> String {
    match version.mode {
        Mode::Link => Mode::Link.into(),
        mode => Mode::PLAIN.with_executable(mode.is_executable()).into(),
    }
}

fn push_hunks(patch: &mut Vec<u8>, diff: &Diff) {
    let range = |lines: &Range<usize>| match lines.len() {
        0 => format!("{},0", lines.start),
        1 => format!("{}", lines.end),
        count => format!("{},{count}", lines.start + 1),
    };
    for hunk in diff.hunks.iter().filter(|hunk| !hunk.is_header()) {
        patch.extend(format!("@@ -{} +{} @@\n", range(&hunk.old), range(&hunk.new)).bytes());
        let mut printed_to = hunk.old.start;
        for block in diff.blocks_of(hunk) {
            push_signed(patch, b' ', &diff.old, printed_to..block.old.start);
            push_signed(patch, b'-', &diff.old, block.old.clone());
            push_signed(patch, b'+', &diff.new, block.new.clone());
            printed_to = block.old.end;
        }
        push_signed(patch, b' ', &diff.old, printed_to..hunk.old.end);
    }
}

fn push_signed(patch: &mut Vec<u8>, sign: u8, lines: &Lines, range: Range<usize>) {
    for line in range.map(|index| lines.line(index)) {
        patch.push(sign);
        patch.extend_from_slice(line);
        if !line.ends_with(b"\n") {
            patch.extend(b"\n\\ No newline at end of file\n");
        }
    }
}
