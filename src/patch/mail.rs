//! Patches that come as mail: from `git format-patch`, an mbox or a saved message.
//!
//! `git mailinfo` decodes each one, so that quoted-printable, Base64 and attachments read as they do for `git am`.

use std::fs;

use anyhow::{Context, Result};
use bstr::ByteSlice;

use crate::repo::git::GitCommand;

/// What a mail says of its commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mail {
    pub author: String,
    pub email: String,
    /// As the header has it, in the form of RFC 2822.
    pub date: Option<String>,
    /// Without its `[PATCH]` tag.
    pub subject: String,
    /// The subject, an empty line and the body.
    pub message: String,
}

/// The index of each line at which a mail starts, in order.
pub fn starts(lines: &[&[u8]]) -> Vec<usize> {
    let mut starts = Vec::new();
    // Above a mail's patch, `From:` and `Subject:` lines name the real author, or are quoted in the message.
    let mut is_in_message = false;
    let mut at = 0;
    while let Some(line) = lines.get(at) {
        let is_separator = is_separator(line) && lines.get(at + 1).is_some_and(|next| is_header(next));
        if !is_separator && !is_header(line) {
            is_in_message &= !line.starts_with(b"diff -") && !line.starts_with(b"+++ ");
            at += 1;
            continue;
        }
        let continues = |line: &&&[u8]| is_header(line) || matches!(line, [b' ' | b'\t', ..]);
        let headers = &lines[at..at + 1 + lines[at + 1..].iter().take_while(continues).count()];
        let has = |name: &str| headers.iter().any(|line| starts_with_any_case(line, name));
        let is_whole_mail = is_separator || !is_in_message || has("Content-Transfer-Encoding:");
        // Further down, the same headers open a part of a mail that has begun.
        let is_encoded = starts.is_empty() && (has("Content-Transfer-Encoding:") || has("MIME-Version:"));
        if is_encoded || (has("Subject:") && (is_separator || has("From:")) && is_whole_mail) {
            starts.push(at);
            is_in_message = true;
        }
        at += headers.len();
    }
    starts
}

/// An mbox's `From SENDER DATE`. Git writes the commit's id as the sender.
fn is_separator(line: &[u8]) -> bool {
    line.starts_with(b"From ") && line.find_iter(":").count() >= 2
}

fn is_header(line: &[u8]) -> bool {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
    let length = line.iter().take_while(|byte| is_in_name(byte)).count();
    line.first().is_some_and(u8::is_ascii_alphabetic) && line.get(length) == Some(&b':')
}

fn starts_with_any_case(line: &[u8], start: &str) -> bool {
    line.get(..start.len()).is_some_and(|found| found.eq_ignore_ascii_case(start.as_bytes()))
}

/// A mail program adds a copy of the text as HTML, which git would take for more of the patch.
fn without_html(lines: &[&[u8]]) -> Vec<u8> {
    let html_part = || {
        let header = lines.iter().position(|line| starts_with_any_case(line, "Content-Type: text/html"))?;
        let start = lines[..header].iter().rposition(|line| line.starts_with(b"--"))?;
        let boundary = lines[start].trim_ascii_end();
        Some(start..header + lines[header..].iter().position(|line| line.starts_with(boundary))?)
    };
    let part = html_part().unwrap_or_default();
    [&lines[..part.start], &lines[part.end..]].concat().concat()
}

/// Splits one mail into what it says of its commit, and the decoded text of its patch.
pub fn read(lines: &[&[u8]]) -> Result<(Mail, Vec<u8>)> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
    let file = |name: &str| folder.path().join(name);
    let output = GitCommand::new(folder.path(), &["mailinfo", "-b", "--encoding=UTF-8", "message", "patch"])
        .setting("mailinfo.quotedCr=nowarn")
        .with_input(without_html(lines))
        .output()
        .context("git cannot decode the mail; save it again, or give the diff alone")?;
    let fields = output.to_str_lossy();
    let field = |name: &str| fields.lines().find_map(|line| line.strip_prefix(name)).map(|text| text.trim().to_owned());
    let subject = field("Subject:").unwrap_or_default();
    let body = fs::read(file("message"))?.to_str_lossy().replace("\r\n", "\n");
    let mail = Mail {
        author: field("Author:").unwrap_or_default(),
        email: field("Email:").unwrap_or_default(),
        date: field("Date:"),
        message: format!("{subject}\n\n{}", body.trim_start_matches('\n')).trim().to_owned(),
        subject,
    };
    Ok((mail, fs::read(file("patch"))?))
}
