//! Has the `code_reviewer` sub-agent read the draft, and marks its findings on their lines.

use anyhow::{Result, ensure};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::turn::AgentContext;
use crate::draft::{Draft, Write};
use crate::error::Failure;
use crate::patch;
use crate::protocol::{Level, Transient};
use crate::text::{count, decode_with_lf};
use crate::workspace::DraftStore;

const MAX_FINDINGS_IN_FILE: usize = 50;
const MAX_FINDING_CHARS: usize = 600;

pub fn review(context: AgentContext<'_>, cancel: &CancellationToken) -> Result<()> {
    let workspace = context.workspace;
    workspace.draft.merge_saves()?;
    let reviewed = workspace.draft.snapshot();
    let mut writes = reviewed.proposed_changes();
    writes.retain(|write| !workspace.secrets.is_private(&write.path));
    ensure!(!writes.is_empty(), Failure::not_now("There is no change to review."));
    context.model.get(workspace, cancel)?;

    let arguments = json!({"agent": "code_reviewer", "prompt": prompt(writes, 2 * workspace.calls.result_budget())});
    let report = context.toolbox.call(workspace, "task", &arguments, Some("code_reviewer: the draft"), cancel)?.text;
    let findings = count(mark_findings(&workspace.draft, &reviewed, &report)?, "finding", "findings");
    workspace.recorder.notice(Level::Info, format!("code_reviewer has marked {findings} in Diff:\n{}", report.trim()));
    workspace.recorder.emit(Transient::Hint(format!("code_reviewer has marked {findings}; Chat has its report.")));
    Ok(())
}

/// A file whose diff does not fit in the remaining `room`, in bytes, is only named.
fn prompt(writes: Vec<Write>, mut room: usize) -> String {
    let mut prompt = "Review this change. Your tools see the files with it made.\n\n".to_owned();
    for write in writes {
        let path = write.path.clone();
        let diff = with_line_numbers(&decode_with_lf(&patch::print(&Draft::from_writes(vec![write]))));
        if diff.len() <= room {
            room -= diff.len();
            prompt += &diff;
        } else {
            prompt += &format!("{path} is changed too, and too long to show here.\n");
        }
    }
    prompt
}

/// Returns how many findings have a place in the draft.
fn mark_findings(store: &DraftStore, reviewed: &Draft, report: &str) -> Result<usize> {
    store.update(|draft| {
        let mut marked = 0;
        for earlier in reviewed.changes() {
            // A file that has changed meanwhile has other line numbers.
            let Ok(change) = draft.as_drawn(&earlier.path, earlier.revision()).cloned() else { continue };
            let path = change.path.to_string();
            let findings: Vec<_> =
                report.lines().filter_map(|line| finding_in(line, &path)).take(MAX_FINDINGS_IN_FILE).collect();
            marked += findings.len();
            draft.set_findings(&change, findings.into_iter());
        }
        Ok(marked)
    })
}

/// Models cannot count lines, so each line of the new side gets its number.
fn with_line_numbers(diff: &str) -> String {
    let mut numbered = String::new();
    let mut next_number = None;
    for line in diff.lines() {
        if line.starts_with("@@") {
            next_number = first_new_line(line);
        }
        match next_number {
            Some(number) if line.starts_with([' ', '+']) => {
                numbered += &format!("{number:>5} {line}\n");
                next_number = Some(number + 1);
            }
            _ => numbered += &format!("      {line}\n"),
        }
    }
    numbered
}

/// The 7 of `@@ -1,2 +7,2 @@`.
fn first_new_line(hunk_header: &str) -> Option<usize> {
    let (_, new_side) = hunk_header.split_once('+')?;
    new_side.split([',', ' ']).next()?.parse().ok()
}

/// Reads `PATH:LINE: text`, with whatever Markdown a model puts around that.
fn finding_in(line: &str, path: &str) -> Option<(usize, String)> {
    let (before, rest) = line.split_once(&format!("{path}:"))?;
    let is_part_of_longer_path =
        before.trim_end_matches("./").ends_with(|c: char| c.is_alphanumeric() || "/_-.".contains(c));
    let (number, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
    let after_range = rest.trim_start_matches(|c: char| c.is_ascii_digit() || "-–".contains(c));
    let text = after_range.trim_start_matches(['*', '`', ':', ' ', '-', '–', '—']);
    if is_part_of_longer_path || text.is_empty() {
        return None;
    }
    Some((number.parse().ok()?, text.chars().take(MAX_FINDING_CHARS).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn findings_are_read_through_markdown_and_only_for_their_own_file() {
        for line in ["a.py:12: 0 is missed", "1. **a.py:12-14** — 0 is missed", "- `./a.py:12`: 0 is missed"] {
            assert_eq!(finding_in(line, "a.py"), Some((12, "0 is missed".to_owned())), "{line}");
        }
        assert!(
            ["data.py:12: no", "src/a.py:12: no", "a.py: no"].iter().all(|line| finding_in(line, "a.py").is_none())
        );
        assert_eq!(
            with_line_numbers("+++ b\n@@ -1,2 +7,2 @@\n x\n-y\n+z\n"),
            "      +++ b\n      @@ -1,2 +7,2 @@\n    7  x\n      -y\n    8 +z\n"
        );
    }
}
