//! `read_file`: a file's text, in pages.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::text::to_editable;
use crate::model::ToolSpec;
use crate::policy::is_credential_file;
use crate::repo::Version;
use crate::text::{count, decode_with_lf};
use crate::tools::{Call, Tool, parameters};
use crate::workspace::{AgentFiles, DraftFile, Output};

pub struct ReadFile;

#[derive(Deserialize)]
struct Arguments {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

impl Tool for ReadFile {
    type Needs<'a> = &'a AgentFiles;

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

    fn run(&self, call: &Call<'_>, files: Self::Needs<'_>) -> Result<Output> {
        let Arguments { path, offset, limit } = call.parse()?;
        // A credential file may be a link out of the project, which only the masked layer shows as a file.
        let layer =
            if is_credential_file(path.as_ref()) { files.masked_layer()?.layer } else { files.unmerged_layer() };
        match files.resolve_external(files.view(&layer), &path, call.cancel)? {
            Some(external) => {
                let text = files.secrets().redact(&read_external(&external)?);
                page(&path, &text, offset, limit, files.result_budget())
            }
            None => read_file(files, files.read(&path, call.cancel)?, offset, limit),
        }
    }
}

/// As much of a file of the project as one result may hold. `offset` and `limit` count lines.
pub fn read_file(files: &AgentFiles, file: DraftFile, offset: Option<usize>, limit: Option<usize>) -> Result<Output> {
    let DraftFile { path, version, stand_in_files } = file;
    // This refuses a binary file.
    to_editable(&path, &version)?;
    // Redacted whole, since a page may start in the middle of a private key.
    let text = files.secrets().redact(&decode_with_lf(version.bytes()));
    files.note_seen(&path, version);
    if stand_in_files.contains(&path) {
        files.report_stand_ins(&stand_in_files);
    }
    page(&path.to_string(), &text, offset, limit, files.result_budget())
}

/// Reads a file outside the project.
fn read_external(file: &Path) -> Result<String> {
    let name = file.display();
    ensure!(!file.is_dir(), "{name} is a folder. Use list_dir to see its files.");
    let version = Version::read(file).ok().flatten().filter(Version::is_text);
    let version = version
        .with_context(|| format!("read_file cannot open {name}. Use shell with a program that knows its format."))?;
    Ok(decode_with_lf(version.bytes()))
}

/// The lines that were asked for, as far as they fit in `budget` bytes. They are not numbered, because small models
/// copy the numbers into `old_string`.
fn page(path: &str, text: &str, offset: Option<usize>, limit: Option<usize>, budget: usize) -> Result<Output> {
    let total = text.lines().count();
    if total == 0 {
        return Ok(Output::new("empty", "").with_footer("[The file is empty.]".to_owned()));
    }
    let start = offset.unwrap_or(1).saturating_sub(1);
    if start >= total {
        bail!("{path} has only {}. Use a smaller offset.", count(total, "line", "lines"));
    }
    let limit = limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX);
    let mut page = String::new();
    let mut end = start;
    for line in text.split_inclusive('\n').skip(start).take(limit) {
        if end > start && page.len() + line.len() > budget {
            break;
        }
        page.push_str(line);
        end += 1;
    }
    if start == 0 && end == total {
        return Ok(Output::new(count(total, "line", "lines"), page));
    }
    let range = format!("lines {}-{end} of {total}", start + 1);
    let more = if end < total { format!(" For more, use offset {}.", end + 1) } else { String::new() };
    let output = Output { is_partial: true, ..Output::new(&range, page.trim_end_matches('\n')) };
    Ok(output.with_footer(format!("\n[That was {range}.{more}]")))
}
