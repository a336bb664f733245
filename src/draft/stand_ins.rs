//! Flags the hunks that would write a stand-in or something made from one, or lose a secret that the agent never saw.

use std::collections::HashSet;
use std::ffi::OsStr;

use bstr::ByteSlice;

use super::{Change, Draft, Note, NoteKind, Proposal, Write};
use crate::policy::{has_stand_in_in_any_encoding, looks_random, without_prose};
use crate::repo::credentials::Credentials;
use crate::repo::{RelPath, Version};

/// The length of a 64-bit hash in hex.
const SHORTEST_DIGEST: usize = 16;
/// Package managers fill these files with hashes, and read `.npmrc` as they do.
const LOCK_FILE_ENDINGS: [&str; 7] =
    [".lock", ".lockb", "-lock.json", "-lock.yaml", ".lock.hcl", "shrinkwrap.json", "go.sum"];

/// Checks the files that have changed since `earlier`. Returns those that add a stand-in.
pub fn flag_stand_ins(draft: &mut Draft, earlier: &Draft, credentials: &Credentials) -> Vec<RelPath> {
    let mut with_stand_in = Vec::new();
    for change in draft.delta_from(earlier).files {
        let mut flagged = Change::clone(&change);
        flagged.notes.retain(|note| !matches!(note.kind, NoteKind::StandIn | NoteKind::RemovesSecret));
        if flag_added_stand_ins(&mut flagged) {
            with_stand_in.push(change.path.clone());
        }
        flag_removed_secrets(&mut flagged, credentials);
        if flagged.notes != change.notes {
            draft.insert(flagged);
        }
    }
    with_stand_in
}

/// Returns whether the change adds a stand-in.
fn flag_added_stand_ins(change: &mut Change) -> bool {
    if !has_stand_in_in_any_encoding(bytes_of(&change.proposed)) {
        return false;
    }
    let diff = change.diff().clone();
    let mut is_flagged = false;
    for block in &diff.blocks {
        if has_stand_in_in_any_encoding(diff.new.span(block.new.clone()))
            && !has_stand_in_in_any_encoding(diff.old.span(block.old.clone()))
        {
            change.add_note(Note { place: Some(block.old.clone()), kind: NoteKind::StandIn });
            is_flagged = true;
        }
    }
    // No block holds the stand-in if the file is binary, or if an encoded one starts on a line that did not change.
    if !is_flagged && (change.is_opaque() || !has_stand_in_in_any_encoding(bytes_of(&change.base))) {
        change.add_file_note(NoteKind::StandIn);
        is_flagged = true;
    }
    is_flagged
}

fn flag_removed_secrets(change: &mut Change, credentials: &Credentials) {
    let mut lost = credentials.masked_secrets(change.base_path());
    lost.retain(|secret| !bytes_of(&change.proposed).contains_str(secret));
    let removes_one = |old: &[u8]| lost.iter().any(|secret| old.contains_str(secret));
    if change.is_opaque() && change.from.is_none() && removes_one(bytes_of(&change.base)) {
        change.add_file_note(NoteKind::RemovesSecret);
    }
    let diff = change.diff().clone();
    for block in &diff.blocks {
        if removes_one(diff.old.span(block.old.clone())) {
            change.add_note(Note { place: Some(block.old.clone()), kind: NoteKind::RemovesSecret });
        }
    }
}

/// Flags for the files in which a command may have stored a hash, a signature or an archive of stand-ins.
///
/// Such a value cannot be traced, so this takes two signs together: the command `line` names one of the `masked` files,
/// and a file gains binary content or a long random word. Test runs and formatters show neither.
pub fn derived_from_stand_ins(line: &str, masked: &[RelPath], proposals: &[Proposal]) -> Vec<(RelPath, NoteKind)> {
    if masked.is_empty() || proposals.is_empty() {
        return Vec::new();
    }
    // What is only printed does not name a file to read, unless a command is substituted in it.
    let code = if line.contains("$(") || line.contains('`') { line.to_owned() } else { without_prose(line) };
    let words = code.split(|c: char| c.is_whitespace() || "\"'`;|&<>()=:,/*@\\".contains(c));
    let names: HashSet<&OsStr> = words.map(OsStr::new).collect();
    let Some(source) = masked.iter().find(|path| path.file_name().is_some_and(|name| names.contains(name))) else {
        return Vec::new();
    };
    let derived =
        proposals.iter().map(|proposal| &proposal.write).filter(|write| write.path != *source && may_be_derived(write));
    derived.map(|write| (write.path.clone(), NoteKind::FromStandIns { source: source.clone() })).collect()
}

fn may_be_derived(write: &Write) -> bool {
    let Some(new) = &write.new else { return false };
    let old = bytes_of(&write.old);
    let is_lock_file = LOCK_FILE_ENDINGS.iter().any(|ending| write.path.as_bytes().ends_with_str(ending));
    // A stand-in that can be seen has a flag of its own.
    if is_lock_file || new.bytes() == old || has_stand_in_in_any_encoding(new.bytes()) {
        return false;
    }
    let known: HashSet<&[u8]> = digests(old).collect();
    new.content.is_binary() || digests(new.bytes()).any(|digest| !known.contains(digest))
}

/// The words of `text` that could be a hash or a signature, in hex or base64.
fn digests(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let words = text.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte));
    words.filter(|word| word.len() >= SHORTEST_DIGEST && word.iter().any(u8::is_ascii_digit) && looks_random(word))
}

fn bytes_of(version: &Option<Version>) -> &[u8] {
    version.as_ref().map_or(&[], Version::bytes)
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;

    use super::*;
    use crate::testing::{file, path};

    const HASH: &str = "9f86d081884c7d659a2feaa0c55ad015";

    #[test]
    fn an_encoded_stand_in_is_flagged_even_if_it_starts_on_an_unchanged_line() {
        let encoded = STANDARD.encode("KEY=galley_stand_in_0123456789abcdef");
        let (start, end) = encoded.split_at(12);
        for old in ["other\n".to_owned(), format!("{start}\nold\n")] {
            let write = Write { path: path("a"), old: file(old), new: file(format!("{start}\n{end}\n")) };
            let mut draft = Draft::from_writes(vec![write]);
            assert_eq!(flag_stand_ins(&mut draft, &Draft::default(), &Credentials::default()), [path("a")]);
            draft.accept_unflagged(&[]);
            assert!(draft.writes().is_empty());
        }
    }

    #[test]
    fn a_digest_is_flagged_only_if_the_command_names_a_masked_file() {
        let is_flagged = |line: &str, name: &str, new: &str| {
            let proposal = Proposal::new(path(name), file("id = a1b2c3d4e5f6a7b8\n"), file(new));
            !derived_from_stand_ins(line, &[path("api/.env")], &[proposal]).is_empty()
        };
        assert!(is_flagged("md5sum api/.env > sum", "sum", HASH));
        assert!(is_flagged(". ./.env; echo $KEY | md5sum > sum", "sum", HASH));
        assert!(is_flagged("echo $(md5sum < .env) > sum", "sum", HASH));
        assert!(is_flagged("tar czf backup.tgz .env*", "backup.tgz", "\x1f\0"));
        assert!(!is_flagged("npm test -- -u", "snapshot", HASH));
        assert!(!is_flagged("node -e 'print(process.env)'; echo .env >> .gitignore", "sum", HASH));
        assert!(!is_flagged("source .env && black .", "a.py", "id=a1b2c3d4e5f6a7b8\nparseHTTPRequestFromTheWire()\n"));
        assert!(!is_flagged("source .env && npm install", "package-lock.json", HASH));
    }
}
