//! Between a file's bytes and the plain text that a model reads and writes.

use anyhow::{Result, bail};
use bstr::ByteSlice;

use super::{Call, Output};
use crate::draft::{Lines, MixedEncoding, NoteKind, Proposal, blocks_between, elisions, line_ending};
use crate::repo::{Blob, RelPath, Version, decode_text, decode_valid_text, is_utf16};

pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();

/// What the model sees: UTF-8 with LF endings and no byte-order mark.
pub fn plain(bytes: &[u8]) -> String {
    decode_text(bytes).replace("\r\n", "\n")
}

/// The model's `text` as the bytes that should replace `old`. Lines that it left alone keep their
/// exact bytes, and the others get `ending`. A text that spells out CRLF means its endings as written.
pub(super) fn conform(old: &[u8], text: &str, ending: &[u8]) -> Vec<u8> {
    let mut bytes = if old.starts_with(BOM) && !text.starts_with('\u{feff}') { BOM.to_vec() } else { Vec::new() };
    if text.contains("\r\n") {
        bytes.extend_from_slice(text.as_bytes());
        return bytes;
    }
    let exact = Lines::new(Blob::new(old.strip_prefix(BOM).unwrap_or(old)));
    let seen = Lines::new(Blob::new(plain(old)));
    let written = Lines::new(Blob::new(text));
    let mut copied_to = 0;
    for block in blocks_between(&seen, &written) {
        bytes.extend_from_slice(exact.span(copied_to..block.old.start));
        bytes.extend(written.span(block.new).replace("\n", ending));
        copied_to = block.old.end;
    }
    bytes.extend_from_slice(exact.span(copied_to..exact.len()));
    bytes
}

/// The whole of a file, written anew.
pub(super) fn rewrite(old: &[u8], text: &str) -> Vec<u8> {
    conform(old, text, line_ending(old))
}

/// A file as the tools work on it, with UTF-16 turned into UTF-8. Refuses a binary file.
pub(super) fn editable(path: &RelPath, saved: &Version) -> Result<Version> {
    let decoded = is_utf16(saved.bytes()).then(|| decode_valid_text(saved.bytes())).flatten();
    let version = decoded.map_or_else(|| saved.clone(), |text| Version::new(saved.mode, text.as_bytes()));
    if !version.is_text() {
        bail!(
            "{path} is a binary file of {} bytes. Use shell with a program that knows its format.",
            saved.bytes().len()
        );
    }
    Ok(version)
}

/// What takes the place of `saved` once its `editable` form has become `edited`. UTF-16 stays UTF-16.
pub(super) fn saved_like(saved: &Version, edited: Vec<u8>) -> Version {
    if !is_utf16(saved.bytes()) || decode_valid_text(saved.bytes()).is_none() {
        return Version::new(saved.mode, edited);
    }
    let to_bytes = if saved.bytes().starts_with(b"\xff") { u16::to_le_bytes } else { u16::to_be_bytes };
    let text = format!("\u{feff}{}", decode_text(&edited));
    Version::new(saved.mode, text.encode_utf16().flat_map(to_bytes).collect::<Vec<u8>>())
}

impl Call<'_> {
    /// Puts a file tool's changes in the draft. `done` tells the model what happened.
    pub(super) fn propose(&self, proposals: Vec<Proposal>, done: String) -> Result<Output> {
        self.propose_flagged(proposals, &[], done)
    }

    pub(super) fn propose_flagged(
        &self,
        mut proposals: Vec<Proposal>,
        flags: &[(RelPath, NoteKind)],
        mut done: String,
    ) -> Result<Output> {
        let mut added = 0;
        let mut removed = 0;
        let changes_ignore_rules = proposals.iter().any(|proposal| proposal.write.path.ends_with(".gitignore"));
        for Proposal { write, .. } in &proposals {
            self.workspace.refuse_placeholders(write)?;
            let [old, new] = [&write.old, &write.new]
                .map(|version| version.as_ref().map_or(Blob::new([]), |version| version.content.clone()));
            if new.bytes().len() as u64 > crate::repo::MAX_FILE_BYTES {
                bail!(
                    "{} would be over the limit of {} MiB. Make a smaller change.",
                    write.path,
                    crate::repo::MAX_FILE_BYTES >> 20
                );
            }
            // U+FFFD is how bytes that are not UTF-8 were shown to the model.
            if old.bytes().to_str().is_err()
                && new.bytes().find_iter("\u{fffd}").count() > old.bytes().find_iter("\u{fffd}").count()
            {
                bail!(
                    "{} is not UTF-8, and each \u{fffd} stands for bytes that you cannot write. Use edit on text without one.",
                    write.path
                );
            }
            if let Some(mix) =
                write.old.as_ref().zip(write.new.as_ref()).and_then(|(old, new)| MixedEncoding::between(old, new))
            {
                bail!("{} was not changed: {}.", write.path, mix.refusal());
            }
            if let Some(line) = elisions(old.bytes(), new.bytes()).first() {
                done += &format!(
                    " But line {} of {} is a comment in place of code, and that code is now deleted. Write it out again.",
                    line + 1,
                    write.path
                );
            }
            for block in blocks_between(&Lines::new(old), &Lines::new(new)) {
                added = added + block.new.len();
                removed = removed + block.old.len();
            }
        }
        let written: Vec<_> =
            proposals.iter().map(|proposal| (proposal.write.path.clone(), proposal.write.new.clone())).collect();
        for Proposal { write, .. } in &mut proposals {
            self.workspace.project.credentials.restore(&write.path, &mut write.old, &mut write.new)?;
        }
        self.workspace.propose_flagged(proposals, false, flags)?;
        if changes_ignore_rules {
            super::dropped::collect_unignored(self);
        }
        for (path, version) in written {
            // After a save that the agent has not read, its picture of the rest of the file is still the old one.
            if self.workspace.seen_before_a_save(&path).is_none() {
                self.workspace.note_seen(&path, version);
            }
        }
        Ok(Output::new(format!("+{added} −{removed}"), done))
    }
}
