//! Finds the files of instructions and the memory, and gives each to the model once, and again when it changes.
//!
//! They are read from the user's tree, never from the draft, so only what a person has accepted steers the agent.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::budget::{Budget, fair_share};
use crate::journal::{Briefing, State, estimate_tokens, shorten};
use crate::protocol::{Block, Event, Level, Role};
use crate::repo::{Hash, Ignores, Layer, RelPath};
use crate::text::decode_with_lf;
use crate::workspace::{RECALL_FILE, Workspace};

/// Of each row, a folder's first file with anything in it counts.
const NAMES: [&[&str]; 2] = [&["AGENTS.override", "AGENTS", "CLAUDE"], &["DEXT"]];
const MAX_FILE_BYTES: u64 = 1 << 20;
/// How many of the folders worked in are looked at, and how many of those that have instructions count.
const MAX_FOLDERS: usize = 200;
const MAX_NESTED: usize = 16;
/// The memory's cap, with room for a file that another program let grow a little.
const MAX_MEMORY_TOKENS: u64 = 2_400;

pub struct Source {
    /// Relative if it is in the project.
    pub name: String,
    /// The project's file that holds the text, which is another one if `name` is a link.
    pub file: Option<RelPath>,
    pub text: String,
}

#[derive(Default)]
pub struct Sources {
    /// The memory, and then instructions from the weakest to the strongest.
    pub found: Vec<Source>,
    /// A sentence for each file that is there and cannot be used.
    pub problems: Vec<String>,
}

impl Sources {
    pub fn find(workspace: &Workspace) -> Self {
        let project = &workspace.project;
        let mut sources = Self::default();
        sources.take(workspace, Path::new(RECALL_FILE));
        let users = workspace.config.get().inputs.folders.config.clone();
        let mut above: Vec<&Path> = project.root.ancestors().skip(1).filter(|folder| *folder != users).collect();
        above.extend((users != project.root).then_some(users.as_path()));
        for folder in above.into_iter().rev().chain([Path::new("")]) {
            sources.take_folder(workspace, folder);
        }

        let outer = sources.found.len();
        let no_draft = Layer::new();
        let mut nested = 0;
        let mut ignores = Ignores::new(project.view(&no_draft));
        for folder in worked_in(workspace) {
            // A dependency's own instructions are not the user's.
            if nested < MAX_NESTED && !ignores.is_ignored(&folder, true) {
                nested += usize::from(sources.take_folder(workspace, &folder));
            }
        }
        sources.found[outer..].sort_by_key(|source| Path::new(&source.name).parent().map(Path::to_owned));
        sources
    }

    /// Says whether the folder has any.
    fn take_folder(&mut self, workspace: &Workspace, folder: &Path) -> bool {
        let known = self.found.len();
        for row in NAMES {
            let mut spellings = row.iter().flat_map(|name| {
                let lower = name.to_lowercase();
                [
                    format!("{name}.md"),
                    format!("{lower}.md"),
                    format!("{}{}.md", &name[..1], &lower[1..]),
                    format!("{name}.MD"),
                ]
            });
            let _ = spellings.any(|name| self.take(workspace, &folder.join(name)));
        }
        self.found.len() > known
    }

    fn take(&mut self, workspace: &Workspace, path: &Path) -> bool {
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

    /// One for each source, together in about `tokens`. Short files stay whole, and long ones are cut alike.
    pub fn briefings(&self, tokens: u64) -> Vec<Briefing> {
        let headings: u64 = self.found.iter().map(|source| estimate_tokens(&source.heading())).sum();
        let cap = fair_share(self.found.iter().map(Source::demand), tokens.saturating_sub(headings));
        let briefing = |source: &Source| Briefing {
            source: source.name.clone(),
            content: Some(Hash::of(&source.text)),
            text: format!("{}\n\n{}", source.heading(), shorten(&source.text, source.demand().min(cap))).into(),
        };
        self.found.iter().map(briefing).collect()
    }
}

impl Source {
    pub fn is_memory(&self) -> bool {
        self.name == RECALL_FILE
    }

    pub fn is_whole_in(&self, briefing: &Briefing) -> bool {
        briefing.text.ends_with(&self.text)
    }

    fn demand(&self) -> u64 {
        estimate_tokens(&self.text).min(if self.is_memory() { MAX_MEMORY_TOKENS } else { u64::MAX })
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

/// A text that the user wrote for the model, and the project's file that holds it. `path` is absolute, or else in the
/// project, where it came with a clone and so must not lead to anything that the agent could not read.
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
        let briefed = state.kept.briefings.iter().rev().map(|briefing| PathBuf::from(&briefing.source));
        let drafted: BTreeSet<&Path> = state.draft.changes().filter_map(|change| change.path.parent()).collect();
        let paths = [project.started_in.clone()].into_iter().chain(named).chain(briefed);
        paths.chain(drafted.into_iter().map(Path::to_owned)).take(MAX_FOLDERS).collect::<Vec<_>>()
    });
    let mut folders = Vec::new();
    let mut seen = BTreeSet::from([PathBuf::new()]);
    for path in paths.iter().filter_map(|path| project.view(&no_draft).resolve(path).ok()) {
        let new =
            path.ancestors().filter(|folder| seen.insert(folder.to_path_buf()) && project.root.join(folder).is_dir());
        folders.extend(new.map(Path::to_owned));
    }
    folders
}

/// What the model was last told of a source, if it still has that.
pub(super) fn given<'a>(state: &'a State, source: &str) -> Option<&'a Briefing> {
    let briefing = state.kept.briefings.iter().rfind(|briefing| briefing.source == source)?;
    let mut blocks = state.conversation.iter().flat_map(|message| &message.blocks).chain(&state.queue);
    blocks.any(|block| matches!(block, Block::Note { text } if *text == briefing.text)).then_some(briefing)
}

/// Queues whatever the model does not have yet. `warns` also tells the user of files that cannot be used.
pub(super) fn brief(workspace: &Workspace, warns: bool) {
    let recorder = &workspace.recorder;
    let sources = Sources::find(workspace);
    sources.problems.iter().filter(|_| warns).for_each(|problem| recorder.notice(Level::Warning, problem));
    let briefings = sources.briefings(recorder.read(Budget::of).briefings());
    for (source, mut briefing) in sources.found.iter().zip(briefings) {
        let (known, is_start) = recorder
            .read(|state| (given(state, &source.name).map(|known| known.content), state.conversation.is_empty()));
        // The model knows what it has written to its memory since.
        if known == Some(briefing.content) || (source.is_memory() && !is_start) {
            continue;
        } else if known.is_some() {
            briefing.text = format!("This replaces what you were given from the same file. {}", briefing.text).into();
        }
        if !source.is_whole_in(&briefing) {
            let advice = "Shorten it, or give the model a larger window.";
            recorder.notice(
                Level::Warning,
                format!("{} is too long, so the model gets its start and its end. {advice}", source.name),
            );
        }
        recorder.emit(Event::Briefed { briefing });
    }
    let standing: BTreeSet<String> = recorder.read(|state| {
        let latest = state.kept.briefings.iter().filter_map(|briefing| given(state, &briefing.source));
        latest.filter(|briefing| briefing.content.is_some()).map(|briefing| briefing.source.clone()).collect()
    });
    for source in standing.into_iter().filter(|source| source != RECALL_FILE) {
        if read_users_text(workspace, Path::new(&source)).is_ok_and(|read| read.is_none_or(|(_, text)| text.is_empty()))
        {
            let text = format!("The user removed the instructions in {source}, so they no longer hold.").into();
            recorder.emit(Event::Briefed { briefing: Briefing { source, content: None, text } });
        }
    }
}

/// The project's files whose text the model is given as instructions. Through a link, that can be any file.
pub fn instruction_files(workspace: &Workspace) -> Vec<RelPath> {
    Sources::find(workspace).found.into_iter().filter_map(|source| source.file).collect()
}
