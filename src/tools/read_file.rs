//! `read_file`: a file's text, in pages.

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::*;
use crate::policy::is_credential_file;
use crate::repo::credentials::Masked;
use crate::stage::Purpose;

pub struct ReadFile;

#[derive(Deserialize)]
struct Arguments {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

impl Tool for ReadFile {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "read_file".into(),
            description: "Read a text file.".into(),
            parameters: parameters(
                1,
                &[
                    ("path", "string", ""),
                    ("offset", "integer", "First line, from 1"),
                    ("limit", "integer", "Number of lines"),
                ],
            ),
        }
    }

    fn run(&self, call: &Call<'_>) -> Result<Output> {
        let Arguments { path, offset, limit } = call.parse()?;
        let workspace = call.workspace;
        // Such a file may be a link out of the project, which the masked layer shows as a file.
        let layer = if is_credential_file(path.as_ref()) {
            workspace.masked_layer()?.layer
        } else {
            workspace.draft().proposed()
        };
        match outside::open_path(call, workspace.project.view(&layer), &path)? {
            Some(file) => {
                page(&path, &workspace.redact(&outside::read(&file)?), offset, limit, workspace.result_budget())
            }
            None => workspace.read_page(&path, offset, limit),
        }
    }
}

impl Workspace {
    /// As much of a file of the draft as one result may hold.
    pub fn read_page(&self, asked: &str, offset: Option<usize>, limit: Option<usize>) -> Result<Output> {
        let Masked { layer, files: with_stand_ins, .. } = self.masked_layer()?;
        let view = self.project.view(&layer);
        let path = self.file(view, asked)?;
        let kept = if layer.contains_key(&path) { Ok(None) } else { self.read_kept(Purpose::Agent, &path) };
        let version = kept.and_then(|kept| kept.map_or_else(|| view.read(&path), |kept| Ok(Some(kept))));
        let version = version
            .with_context(|| format!("Use shell with head, tail or grep for {path}, which read_file cannot open"))?;
        let version = version.ok_or_else(|| missing(view, asked))?;
        text::editable(&path, &version)?;
        // Redacted whole, since a page may start in the middle of a private key.
        let whole = self.redact(&text::plain(version.bytes()));
        self.note_seen(&path, Some(version));
        if with_stand_ins.contains(&path) {
            self.real_secrets.tell(self, &with_stand_ins);
        }
        page(&path.to_string(), &whole, offset, limit, self.result_budget())
    }
}

/// The lines of a file's text that were asked for, as far as they fit in `budget` bytes.
fn page(path: &str, whole: &str, offset: Option<usize>, limit: Option<usize>, budget: usize) -> Result<Output> {
    // No line numbers: small models copy them into old_string.
    let total = whole.lines().count();
    let skipped = offset.unwrap_or(1).saturating_sub(1);
    if total == 0 {
        return Ok(Output::new("empty", "[The file is empty.]"));
    } else if skipped >= total {
        bail!("{path} has only {}. Use a smaller offset.", count(total, "line", "lines"));
    }
    let mut page = String::new();
    let mut end = skipped;
    for line in whole.split_inclusive('\n').skip(skipped).take(limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX)) {
        if end > skipped && page.len() + line.len() > budget {
            break;
        }
        page.push_str(line);
        end += 1;
    }
    if (skipped, end) == (0, total) {
        return Ok(Output::new(count(total, "line", "lines"), page));
    }
    let range = format!("lines {}-{end} of {total}", skipped + 1);
    let more = if end < total { format!(" For more, use offset {}.", end + 1) } else { String::new() };
    Ok(Output::new(&range, format!("{}\n[That was {range}.{more}]", page.trim_end_matches('\n'))))
}
