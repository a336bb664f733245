//! Takes a file tool's changes into the draft, after the checks that all such tools share.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use bstr::ByteSlice;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::call_log::Output;
use super::commands::{CommandRequest, CommandRunner};
use super::draft_store::{Changes, DraftStore};
use super::secrets::Secrets;
use super::seen::SeenFiles;
use crate::draft::{DroppedKind, Lines, MixedEncoding, NoteKind, Proposal, Write, blocks_between, elisions};
use crate::journal::Recorder;
use crate::protocol::Block;
use crate::repo::{Blob, MAX_FILE_BYTES, Project, RelPath, Version};
use crate::stage::{Command, StageRole};

/// What one call of a file tool changes.
pub struct FileEdits {
    /// As the agent sees the files, with stand-ins.
    pub writes: Vec<Write>,
    /// The files for which `FileEditor::loses_unread_work` holds.
    pub unread: Vec<RelPath>,
    /// Tells the model what was done.
    pub report: String,
}

pub struct FileEditor {
    project: Project,
    recorder: Recorder,
    secrets: Arc<Secrets>,
    draft: Arc<DraftStore>,
    seen: Arc<SeenFiles>,
    commands: Arc<CommandRunner>,
}

impl FileEditor {
    pub(super) fn new(
        project: &Project,
        recorder: &Recorder,
        secrets: &Arc<Secrets>,
        draft: &Arc<DraftStore>,
        seen: &Arc<SeenFiles>,
        commands: &Arc<CommandRunner>,
    ) -> Self {
        Self {
            project: project.clone(),
            recorder: recorder.clone(),
            secrets: secrets.clone(),
            draft: draft.clone(),
            seen: seen.clone(),
            commands: commands.clone(),
        }
    }

    /// Proposes all of the edits or none. `call` is the tool's entry in Logs.
    pub fn propose(&self, edits: FileEdits, call: u64, cancel: &CancellationToken) -> Result<Output> {
        let FileEdits { writes, unread, mut report } = edits;
        let mut added = 0;
        let mut removed = 0;
        for write in &writes {
            let old = content(write.old.as_ref());
            let new = content(write.new.as_ref());
            self.secrets.refuse_placeholders(write)?;
            check_size_and_encoding(write, old.bytes(), new.bytes())?;
            if let Some(line) = elisions(old.bytes(), new.bytes()).first() {
                report += &format!(
                    " But line {} of {} is a comment in place of code, and that code is now deleted. Write it out again.",
                    line + 1,
                    write.path
                );
            }
            for block in blocks_between(&Lines::new(old), &Lines::new(new)) {
                added += block.new.len();
                removed += block.old.len();
            }
        }

        let mut proposals = Vec::new();
        for Write { path, mut old, mut new } in writes.iter().cloned() {
            self.project.credentials.restore(&path, &mut old, &mut new)?;
            proposals.push(Proposal::new(path, old, new));
        }
        let flags: Vec<_> = unread.into_iter().map(|path| (path, NoteKind::ReplacesUnread)).collect();
        self.draft.propose(Changes::Edits(proposals), &flags)?;
        if writes.iter().any(|write| write.path.ends_with(".gitignore")) {
            self.collect_unignored_files(call, cancel);
        }
        for write in writes {
            // After a save that the agent has not read, it still knows only the old text of the rest of the file.
            if self.seen.stale_version(&write.path).is_none() {
                self.seen.note(&write.path, write.new);
            }
        }
        Ok(Output::new(format!("+{added} −{removed}"), report))
    }

    /// What the agent last saw of a file, if the user has saved the file since. `Some(None)`: it saw no file there.
    pub fn stale_version(&self, path: &RelPath) -> Option<Option<Version>> {
        self.seen.stale_version(path)
    }

    /// Takes into the draft those of the `names` that a command wrote to an ignored path. `read_file` shows the
    /// stage's version of such a file, so an edit has to start from that.
    pub fn take_ignored_files<'a>(&self, names: impl IntoIterator<Item = &'a str>, cancel: &CancellationToken) {
        let ignored = self.dropped_ignored_paths();
        for name in names.into_iter().map(Path::new) {
            let Ok(path) = RelPath::new(name.strip_prefix(&self.project.root).unwrap_or(name)) else { continue };
            if ignored.iter().any(|ignored| path.starts_with(ignored))
                && matches!(self.commands.read_ignored(StageRole::Agent, &path, cancel), Ok(Some(_)))
                && let Err(error) = self.commands.take_ignored(&path, cancel)
            {
                // The edit goes on with the user's version of the file, and tells the model if that does not fit.
                tracing::warn!("cannot take the ignored file {path} for an edit: {error:#}");
            }
        }
    }

    /// After a change to the ignore rules: proposes the dropped files on the stage that git no longer ignores.
    fn collect_unignored_files(&self, call: u64, cancel: &CancellationToken) {
        if self.dropped_ignored_paths().is_empty() {
            return;
        }
        // The stage classifies its files again after any command.
        let command = Command::shell("true", Duration::from_secs(60));
        let request = CommandRequest { role: StageRole::Agent, command, layer: None, call, cancel };
        if let Err(error) = self.commands.run(&request, &mut |_| {}) {
            tracing::warn!("files that are no longer ignored stay dropped until the next command: {error:#}");
        }
    }

    fn dropped_ignored_paths(&self) -> Vec<String> {
        self.recorder.read(|state| {
            let ignored = state.dropped.iter().filter(|dropped| dropped.kind == DroppedKind::Ignored);
            ignored.map(|dropped| dropped.path.clone()).collect()
        })
    }

    /// Whether replacing or deleting `old` loses lines of the user's that git does not have and the agent has never
    /// been shown. Lines that are in one of the `known` texts are not lost.
    pub fn loses_unread_work(&self, path: &RelPath, old: &Version, known: &[&[u8]]) -> bool {
        let Some(git) = &self.project.git else { return false };
        let is_agents_own = self.draft.snapshot().get(path).is_some_and(|change| change.base.is_none());
        if is_agents_own || self.seen.contains(path) {
            return false;
        }
        let mut lost: HashSet<&[u8]> =
            old.bytes().lines().map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).collect();
        let mut account_for = |text: &[u8]| {
            for line in text.lines() {
                lost.remove(line.trim_ascii());
            }
        };
        for text in known {
            account_for(text);
        }
        // If git cannot be read, no line counts as committed.
        let committed = git.committed([path]).ok().and_then(|mut files| files.pop()?).unwrap_or_default();
        account_for(&committed);

        // The agent may have read the file with a command or before a resume, or have written it in an earlier turn.
        let conversation = self.recorder.read(|state| state.conversation.clone());
        for block in conversation.iter().flat_map(|message| &message.blocks) {
            match block {
                Block::Text { text } | Block::Note { text, .. } | Block::Result { text, .. } => {
                    account_for(text.as_bytes());
                }
                Block::Call(call) => {
                    let arguments: Map<String, Value> = serde_json::from_str(&call.arguments).unwrap_or_default();
                    for text in arguments.values().filter_map(Value::as_str) {
                        account_for(text.as_bytes());
                    }
                }
                _ => {}
            }
        }
        !lost.is_empty()
    }
}

fn content(version: Option<&Version>) -> Blob {
    version.map_or_else(|| Blob::new([]), |version| version.content.clone())
}

fn check_size_and_encoding(write: &Write, old: &[u8], new: &[u8]) -> Result<()> {
    let path = &write.path;
    if new.len() as u64 > MAX_FILE_BYTES {
        bail!("{path} would be over the limit of {} MiB. Make a smaller change.", MAX_FILE_BYTES >> 20);
    }
    // The model was shown U+FFFD for each byte that is not UTF-8.
    let replacements = |bytes: &[u8]| bytes.find_iter("\u{fffd}").count();
    if old.to_str().is_err() && replacements(new) > replacements(old) {
        bail!(
            "{path} is not UTF-8, and each \u{fffd} stands for bytes that you cannot write. Use edit on text without one."
        );
    }
    if let (Some(old), Some(new)) = (&write.old, &write.new)
        && let Some(mix) = MixedEncoding::between(old, new)
    {
        bail!("{path} was not changed: {}.", mix.refusal());
    }
    Ok(())
}
