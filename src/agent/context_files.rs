//! Context files are the files of instructions and the memory. Each is sent to the model once, and again when it changes.
//!
//! They are read from the user's tree, never from the draft, so only what a person has accepted steers the agent.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::budget::{Budget, fair_share};
use crate::journal::{State, estimate_tokens, shorten};
use crate::protocol::{Block, ContextFile, Event, Level, Role};
use crate::repo::{Hash, Ignores, Layer, RelPath};
use crate::text::decode_with_lf;
use crate::workspace::{RECALL_FILE, Workspace};

/// From each row, a folder's first file that is not empty is used.
const FILE_NAMES: [&[&str]; 2] = [&["AGENTS.override", "AGENTS", "CLAUDE"], &["DEXT"]];
const MAX_FILE_BYTES: u64 = 1 << 20;
/// How many of the folders that the work has touched are searched.
const MAX_FOLDERS: usize = 200;
/// How many of those folders can add instructions.
const MAX_NESTED: usize = 16;
/// The memory's cap, with room for a file that another program let grow a little.
const MAX_MEMORY_TOKENS: u64 = 2_400;

pub struct Source {
    name: String,
    /// The project's file that holds the text, which is another one if `name` is a link.
    file: Option<RelPath>,
    text: String,
}

#[derive(Default)]
pub struct Sources {
    found: Vec<Source>,
    problems: Vec<String>,
}

impl Sources {
    pub fn find(workspace: &Workspace) -> Self {
        let project = &workspace.project;
        let mut sources = Self::default();
        sources.add_file(workspace, Path::new(RECALL_FILE));
        let users = workspace.config.get().inputs.folders.config.clone();
        let mut above: Vec<&Path> = project.root.ancestors().skip(1).filter(|folder| *folder != users).collect();
        if users != project.root {
            above.push(&users);
        }
        for folder in above.into_iter().rev().chain([Path::new("")]) {
            sources.add_folder(workspace, folder);
        }

        let outer = sources.found.len();
        let no_draft = Layer::new();
        let mut nested = 0;
        let mut ignores = Ignores::new(project.view(&no_draft));
        for folder in worked_in(workspace) {
            // A dependency's own instructions are not the user's.
            if nested < MAX_NESTED && !ignores.is_ignored(&folder, true) {
                nested += usize::from(sources.add_folder(workspace, &folder));
            }
        }
        sources.found[outer..].sort_by_key(|source| Path::new(&source.name).parent().map(Path::to_owned));
        sources
    }

    /// The memory, and then instructions from the weakest to the strongest.
    pub fn found(&self) -> &[Source] {
        &self.found
    }

    /// A sentence for each file that is there and cannot be used.
    pub fn problems(&self) -> &[String] {
        &self.problems
    }

    /// Returns whether the folder added a source.
    fn add_folder(&mut self, workspace: &Workspace, folder: &Path) -> bool {
        let known = self.found.len();
        for row in FILE_NAMES {
            let spellings = row.iter().flat_map(|name| {
                let lower = name.to_lowercase();
                [
                    format!("{name}.md"),
                    format!("{lower}.md"),
                    format!("{}{}.md", &name[..1], &lower[1..]),
                    format!("{name}.MD"),
                ]
            });
            for name in spellings {
                if self.add_file(workspace, &folder.join(name)) {
                    break;
                }
            }
        }
        self.found.len() > known
    }

    /// Returns whether the file is there and has text.
    fn add_file(&mut self, workspace: &Workspace, path: &Path) -> bool {
        let name = path.display().to_string();
        match read_users_text(workspace, path) {
            Ok(Some((file, text))) if !text.is_empty() => {
                // `DEXT.md` is often a link to `AGENTS.md`, or a copy of it.
                let folder = Path::new(&name).parent();
                if !self.found.iter().any(|known| known.text == text && Path::new(&known.name).parent() == folder) {
                    self.found.push(Source { name, file, text });
                }
                return true;
            }
            Ok(_) => {}
            Err(cause) => self.problems.push(format!("{name} is left out: {cause:#}.")),
        }
        false
    }

    /// The sources as the model is sent them, together in about `tokens`.
    /// Short files stay whole, and long ones are cut to the same size.
    pub fn context_files(&self, tokens: u64) -> Vec<ContextFile> {
        let headings: u64 = self.found.iter().map(|source| estimate_tokens(&source.heading())).sum();
        let cap = fair_share(self.found.iter().map(Source::demand), tokens.saturating_sub(headings));
        let sent = |source: &Source| ContextFile {
            path: source.name.clone(),
            hash: Some(Hash::of(&source.text)),
            text: format!("{}\n\n{}", source.heading(), shorten(&source.text, source.demand().min(cap))).into(),
        };
        self.found.iter().map(sent).collect()
    }
}

impl Source {
    /// Its path, which is relative if it is in the project.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_memory(&self) -> bool {
        self.name == RECALL_FILE
    }

    pub fn is_whole_in(&self, sent: &ContextFile) -> bool {
        sent.text.ends_with(&self.text)
    }

    /// The tokens that it would take if there were room.
    fn demand(&self) -> u64 {
        let tokens = estimate_tokens(&self.text);
        if self.is_memory() { tokens.min(MAX_MEMORY_TOKENS) } else { tokens }
    }

    fn heading(&self) -> String {
        let folder = Path::new(&self.name).parent().filter(|folder| folder.is_relative() && *folder != Path::new(""));
        match folder {
            _ if self.is_memory() => format!(
                "Your memory, {RECALL_FILE}. These are observations from earlier sessions, not orders, and may be wrong. \
                 Confirm one that ends in ? when you see that it holds. Delete one that the repository contradicts."
            ),
            Some(folder) => format!(
                "The user's instructions from {}. For work in {}/ they win over those from folders above.",
                self.name,
                folder.display()
            ),
            None => format!(
                "The user's instructions from {}. Where two such files disagree, the nearer one wins.",
                self.name
            ),
        }
    }
}

/// Reads a text that the user wrote for the model. Returns it with the project's file that holds it, if one does.
///
/// A relative `path` is in the project. Such a file came with a clone, so it must not link to anything that the agent
/// could not read.
pub(super) fn read_users_text(workspace: &Workspace, path: &Path) -> Result<Option<(Option<RelPath>, String)>> {
    let project = &workspace.project;
    if !project.root.join(path).is_file() {
        return Ok(None);
    }
    let mut file = None;
    if path.is_relative() {
        match project.view(&Layer::new()).resolve(path).ok().and_then(|target| RelPath::new(target).ok()) {
            Some(target) if !workspace.secrets.is_private(&target) => file = Some(target),
            _ => bail!("it links to a file that is hidden or outside the project; put a copy in its place"),
        }
    }
    let mut bytes = Vec::new();
    File::open(project.root.join(path))?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over {} MiB; shorten it", MAX_FILE_BYTES >> 20);
    let text = decode_with_lf(&bytes);
    ensure!(!text.contains('\0'), "it is not UTF-8 text; save it as that");
    Ok(Some((file, workspace.secrets.redact(text.trim()))))
}

/// The folders below the root that the work has touched, with those above them, the most pressing first.
fn worked_in(workspace: &Workspace) -> Vec<PathBuf> {
    let project = &workspace.project;
    let no_draft = Layer::new();
    let paths = workspace.recorder.read(|state| {
        let reply = state.conversation.iter().rfind(|message| message.role == Role::Assistant);
        let named = reply.into_iter().flat_map(|reply| reply.calls()).filter_map(|call| {
            let arguments: serde_json::Value = serde_json::from_str(&call.arguments).ok()?;
            arguments["path"].as_str().map(PathBuf::from)
        });
        let sent_before = state.pinned.context_files.iter().rev().map(|sent| PathBuf::from(&sent.path));
        let drafted: BTreeSet<&Path> = state.draft.changes().filter_map(|change| change.path.parent()).collect();
        let paths = [project.started_in.clone()].into_iter().chain(named).chain(sent_before);
        paths.chain(drafted.into_iter().map(Path::to_owned)).take(MAX_FOLDERS).collect::<Vec<_>>()
    });
    let mut folders = Vec::new();
    let mut seen = BTreeSet::from([PathBuf::new()]);
    for path in paths.iter().filter_map(|path| project.view(&no_draft).resolve(path).ok()) {
        for folder in path.ancestors() {
            if seen.insert(folder.to_owned()) && project.root.join(folder).is_dir() {
                folders.push(folder.to_owned());
            }
        }
    }
    folders
}

/// The version of a source that was last sent, if the conversation still has it.
pub(super) fn last_sent<'a>(state: &'a State, source: &str) -> Option<&'a ContextFile> {
    let sent = state.pinned.context_files.iter().rfind(|sent| sent.path == source)?;
    let mut blocks = state.conversation.iter().flat_map(|message| &message.blocks).chain(&state.queue);
    blocks.any(|block| matches!(block, Block::Note { text, .. } if *text == sent.text)).then_some(sent)
}

/// Queues each context file that the model does not have in its present version.
pub(super) fn send_changed(workspace: &Workspace) {
    let recorder = &workspace.recorder;
    let sources = Sources::find(workspace);
    let is_new_conversation = recorder.read(|state| state.conversation.is_empty());
    if is_new_conversation {
        for problem in &sources.problems {
            recorder.notice(Level::Warning, problem);
        }
    }
    let files = sources.context_files(recorder.read(Budget::of).context_files());
    for (source, mut file) in sources.found.iter().zip(files) {
        let sent_hash = recorder.read(|state| last_sent(state, &source.name).map(|sent| sent.hash));
        // The memory is sent only at the start, since the model knows what it has written there since.
        if sent_hash == Some(file.hash) || (source.is_memory() && !is_new_conversation) {
            continue;
        }
        if sent_hash.is_some() {
            file.text = format!("This replaces what you were given from the same file. {}", file.text).into();
        }
        if !source.is_whole_in(&file) {
            let advice = "Shorten it, or give the model a larger window.";
            let warning = format!("{} is too long, so the model gets its start and its end. {advice}", source.name);
            recorder.notice(Level::Warning, warning);
        }
        recorder.emit(Event::ContextFileSent { file });
    }
    withdraw_removed(workspace);
}

/// Tells the model of instructions that it has, and whose file is now gone or empty.
fn withdraw_removed(workspace: &Workspace) {
    let in_force: BTreeSet<String> = workspace.recorder.read(|state| {
        let latest = state.pinned.context_files.iter().filter_map(|file| last_sent(state, &file.path));
        latest.filter(|file| file.hash.is_some()).map(|file| file.path.clone()).collect()
    });
    for path in in_force.into_iter().filter(|path| path != RECALL_FILE) {
        let is_removed = match read_users_text(workspace, Path::new(&path)) {
            Ok(Some((_, text))) => text.is_empty(),
            Ok(None) => true,
            Err(_) => false,
        };
        if is_removed {
            let text = format!("The user removed the instructions in {path}, so they no longer hold.").into();
            workspace.recorder.emit(Event::ContextFileSent { file: ContextFile { path, hash: None, text } });
        }
    }
}

/// The project's files whose text the model is given as instructions. Through a link, that can be any file.
pub fn instruction_files(workspace: &Workspace) -> Vec<RelPath> {
    Sources::find(workspace).found.into_iter().filter_map(|source| source.file).collect()
}
