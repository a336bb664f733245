//! What the agent's tools and the user's review share: the project, its draft and the session's journal.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use bstr::ByteSlice;
use parking_lot::Mutex;

use super::Output;
use super::capture::cut_middle;
use super::closed_paths::ClosedPaths;
use super::commands::Stages;
use super::gate::Gate;
use super::guard::Guard;
use super::real_secrets::RealSecrets;
use super::seen::Seen;
use crate::config::Config;
use crate::draft::{Draft, NoteKind, Proposal, UnfinishedSaves, Write};
use crate::error::ErrorCode;
use crate::index::Map;
use crate::journal::{Entry, Item, Recorder, Scrubber};
use crate::policy::Redactor;
use crate::protocol::{Block, CallResult, Event, Level};
use crate::repo::credentials::{Exposure, Masked};
use crate::repo::{Blob, Layer, Project, RelPath, Version};

/// How long a call that does not run git waits for the search of git's history, from when that began.
pub(super) const HISTORY_PATIENCE: Duration = Duration::from_secs(3);

/// One agent's hold on them. A sub-agent's shares all but its recorder and what it has seen.
pub struct Workspace {
    pub project: Project,
    pub recorder: Recorder,
    pub(super) gate: Arc<Gate>,
    pub(super) stages: Arc<Stages>,
    pub(super) closed_paths: Arc<ClosedPaths>,
    /// Of the skills that are loaded, whose scripts commands may run.
    pub skill_folders: Arc<Mutex<BTreeSet<PathBuf>>>,
    pub map: Arc<Map>,
    /// A run that promises to change nothing does not write `recall.md` either.
    pub may_remember: bool,
    guard: Arc<Mutex<Guard>>,
    /// Held from reading the draft to recording its change, so that no change is made on a stale copy.
    drafting: Arc<Mutex<()>>,
    saves: Arc<Mutex<UnfinishedSaves>>,
    pub(super) seen: Mutex<BTreeMap<RelPath, Seen>>,
    pub(super) has_redacted: Arc<AtomicBool>,
    pub(super) real_secrets: Arc<RealSecrets>,
}

impl Workspace {
    /// `yes` is `--yes`. Without anyone `attending`, a question is never waited for.
    pub fn new(project: Project, config: Config, recorder: Recorder, yes: bool, attended: bool) -> Self {
        let workspace = Self {
            gate: Gate::new(config.settings.policy.approval, yes, attended).into(),
            stages: Arc::default(),
            closed_paths: Arc::default(),
            skill_folders: Arc::default(),
            map: Map::new(&project),
            may_remember: true,
            guard: Mutex::new(Guard::new(config)).into(),
            drafting: Arc::default(),
            saves: Arc::default(),
            seen: Mutex::default(),
            real_secrets: Arc::default(),
            // What an earlier run of this session redacted is not known.
            has_redacted: AtomicBool::new(recorder.read(|state| !state.conversation.is_empty())).into(),
            project,
            recorder,
        };
        workspace.recorder.set_scrubber(workspace.scrubber());
        workspace
    }

    /// The same draft and policy, with a conversation of its own.
    pub fn for_sub_agent(&self, name: &str) -> Self {
        Self {
            project: self.project.clone(),
            recorder: self.recorder.for_sub_agent(name),
            gate: self.gate.clone(),
            stages: self.stages.clone(),
            closed_paths: self.closed_paths.clone(),
            skill_folders: self.skill_folders.clone(),
            map: self.map.clone(),
            may_remember: self.may_remember,
            guard: self.guard.clone(),
            drafting: self.drafting.clone(),
            saves: self.saves.clone(),
            seen: Mutex::default(),
            has_redacted: self.has_redacted.clone(),
            real_secrets: self.real_secrets.clone(),
        }
    }

    /// A warning, unless Chat has it already.
    pub fn warn_once(&self, text: &str) {
        let text = self.redact(text);
        let is_this = |entry: &Arc<Entry>| matches!(&entry.item, Item::Notice(_, said) if *said == text);
        if !self.recorder.read(|state| state.entries.iter().any(is_this)) {
            self.recorder.notice(Level::Warning, text);
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.guard.lock().config.clone()
    }

    /// Takes on another provider or model, or a key that was just stored.
    pub fn set_backend(&self, config: Config) {
        *self.guard.lock() = Guard::new(config);
        self.recorder.set_scrubber(self.scrubber());
    }

    /// Takes on new settings, once the user has trusted the project's.
    pub fn set_config(&self, config: Config) {
        let approval = config.settings.policy.approval;
        self.set_backend(config);
        self.set_approval(approval);
    }

    /// A copy, so that no lock is held while it reads the disk.
    fn guard(&self) -> Guard {
        self.guard.lock().clone()
    }

    pub(super) fn redactor(&self) -> Redactor {
        self.guard().redactor_for(&self.project)
    }

    pub fn scrubber(&self) -> Scrubber {
        self.guard.lock().scrubber(&self.project)
    }

    pub fn redact(&self, text: &str) -> String {
        let redacted = self.redactor().redact(text).into_owned();
        self.has_redacted.fetch_or(redacted != text, Ordering::Relaxed);
        redacted
    }

    /// Whether the real bytes at a path are kept from the model: it is hidden, or has secrets that are in no commit.
    pub fn hides(&self, path: &Path) -> bool {
        self.guard().hides(&self.project, path)
    }

    /// Whether a path is hidden, from the file tools as from confined commands.
    pub fn closes(&self, path: &Path) -> bool {
        self.guard.lock().closes(&self.project.root.join(path))
    }

    /// The draft as the file tools see it, with stand-ins for secrets.
    pub(super) fn masked_layer(&self) -> Result<Masked> {
        let layer = self.layer()?;
        self.guard.lock().refresh();
        let guard = self.guard();
        let exposure = |path: &Path| if guard.closes(path) { Exposure::Nothing } else { Exposure::StandIns };
        let masked = self.project.credentials.mask(self.project.view(&layer), &exposure);
        self.project.credentials.search_history(&self.project, &|taken| taken > HISTORY_PATIENCE);
        Ok(masked)
    }

    /// The most that one result may hold: about a quarter of the model's window.
    pub fn result_budget(&self) -> usize {
        let window = self.recorder.read(|state| state.window());
        window.unwrap_or(u64::MAX).clamp(4_000, 24_000) as usize
    }

    /// Records `work` as one entry of Logs. With an `id`, the result is also the answer to the model's call.
    pub fn log_call(
        &self,
        tool: &str,
        subject: &str,
        id: Option<&str>,
        work: impl FnOnce(u64) -> Result<Output>,
    ) -> CallResult {
        let began = Instant::now();
        let summary = self.redact(subject).chars().take(2_000).collect();
        let call = self.recorder.emit(Event::CallStarted { tool: tool.chars().take(64).collect(), summary });
        let output = work(call).unwrap_or_else(|error| {
            let text = format!("{error:#}");
            Output {
                ok: false,
                code: Some(ErrorCode::of(&error)),
                ..Output::new(text.lines().next().unwrap_or_default(), &text)
            }
        });
        let mut text = self.redact(&output.text);
        let mut whole = output.whole;
        if text.len() > self.result_budget() + 2_000 {
            let blob = Blob::new(text.as_bytes());
            whole = whole.or(self.project.store().save([&blob]).ok().map(|()| blob.hash()));
            text = cut_middle(blob.bytes(), blob.bytes(), text.len() as u64, self.result_budget());
        }
        let summary = self.redact(&output.summary).chars().take(200).collect();
        let result = CallResult {
            ok: output.ok,
            summary,
            text: text.into(),
            output: whole,
            exit_code: output.exit_code,
            code: output.code.filter(|code| *code != ErrorCode::Failed),
            millis: began.elapsed().as_millis() as u64,
        };
        self.recorder.emit(Event::CallFinished { call, id: id.map(str::to_owned), result: result.clone() });
        result
    }

    /// Tells the agent something at its next step.
    pub fn tell_agent(&self, text: &str) {
        self.tell_agent_of(&self.recorder, text);
    }

    pub(super) fn tell_agent_of(&self, recorder: &Recorder, text: &str) {
        let block = Block::Note { text: self.redact(text).into() };
        recorder.emit_from(|state| (!state.queue.contains(&block)).then_some(Event::Queued { block }));
    }

    /// The same, unless its conversation says so already.
    pub fn tell_agent_once(&self, text: &str) {
        let block = Block::Note { text: self.redact(text).into() };
        if !self.recorder.read(|state| state.conversation.iter().any(|message| message.blocks.contains(&block))) {
            self.tell_agent(text);
        }
    }

    pub fn draft(&self) -> Draft {
        self.recorder.read(|state| state.draft.clone())
    }

    /// Changes the draft and records the difference. If `change` fails, the draft stays as it was.
    pub fn change_draft<T>(&self, change: impl FnOnce(&mut Draft) -> Result<T>) -> Result<T> {
        let _drafting = self.drafting.lock();
        let earlier = self.draft();
        let mut draft = earlier.clone();
        let outcome = change(&mut draft)?;
        let delta = draft.delta_from(&earlier);
        if !delta.files.is_empty() || !delta.dropped.is_empty() {
            // Both are slow for a large change, so they are done before the journal is locked. The journal
            // reports a store that fails.
            let versions =
                delta.files.iter().inspect(|change| drop(change.diff().clone())).flat_map(|change| change.versions());
            let _ = self
                .project
                .prepare_data()
                .and_then(|()| self.project.store().save(versions.map(|version| &version.content)));
            self.recorder.emit(Event::DraftChanged { delta });
            self.check_tests(None);
        }
        Ok(outcome)
    }

    /// Records an event made from the draft as it is, such as a decision, without copying the draft.
    pub fn record_on_draft(&self, make: impl FnOnce(&Draft) -> Result<Event>) -> Result<()> {
        let _drafting = self.drafting.lock();
        self.recorder.emit(self.recorder.read(|state| make(&state.draft))?);
        self.check_tests(None);
        Ok(())
    }

    /// Marks the test result stale, or fresh again. `tree` is the tree's fingerprint, if it was just taken.
    pub fn check_tests(&self, tree: Option<crate::repo::Hash>) {
        self.recorder.emit_from(|state| {
            let tests = state.tests.as_ref()?;
            let selection = crate::checks::selection_fingerprint(&state.draft) != tests.result.selection;
            let tree = tree.map_or(tests.tree_changed, |tree| tree != tests.result.tree);
            ((selection, tree) != (tests.selection_changed, tests.tree_changed))
                .then_some(Event::TestsOutdated { selection, tree })
        });
    }

    /// Notes which branch the user is on, and parks the draft while that is not its own. Says whether it is parked.
    pub fn check_branch(&self) -> bool {
        let Some(branch) = self.project.git.as_ref().map(|git| git.branch()) else { return false };
        self.recorder.emit_from(|state| {
            let home = state.parked.clone().or(state.branch.clone());
            let parked = home.filter(|home| *home != branch && !state.draft.is_empty());
            (state.branch.as_ref() != Some(&branch) || state.parked != parked)
                .then_some(Event::BranchSeen { branch, parked })
        });
        self.recorder.read(|state| state.parked.is_some())
    }

    /// Merges the user's saves into the draft. Fails while the draft is parked.
    pub fn follow(&self) -> Result<()> {
        if self.check_branch()
            && let (Some(home), Some(now)) = self.recorder.read(|state| (state.parked.clone(), state.branch.clone()))
        {
            bail!(
                "The draft is parked: it was made on {home}, and the project is now on {now}. Go back, or agree to move the draft."
            );
        }
        let conflicts = |draft: &Draft| {
            draft
                .changes()
                .filter(|change| change.is_conflicted())
                .map(|change| change.path.clone())
                .collect::<Vec<_>>()
        };
        let (saved, conflicted) = self.change_draft(|draft| {
            let known = conflicts(draft);
            Ok((
                self.saves.lock().follow(draft, &self.project),
                conflicts(draft).into_iter().filter(|path| !known.contains(path)).collect::<Vec<_>>(),
            ))
        })?;
        for path in conflicted.iter().take(5) {
            self.recorder.notice(
                Level::Warning,
                format!("Your save overlaps the draft in {path}. Your file is untouched; choose in Diff."),
            );
        }
        self.tell_of_edits(&saved);
        Ok(())
    }

    /// The draft as the agent should see it now.
    pub fn layer(&self) -> Result<Layer> {
        self.follow()?;
        Ok(self.draft().proposed())
    }

    /// Takes a tool's or a command's changes into the draft.
    pub fn propose(&self, proposals: Vec<Proposal>, by_command: bool) -> Result<()> {
        self.propose_flagged(proposals, by_command, &[])
    }

    /// The same, with what the stage found out about some of the files.
    pub fn propose_flagged(
        &self,
        proposals: Vec<Proposal>,
        by_command: bool,
        flags: &[(RelPath, NoteKind)],
    ) -> Result<()> {
        let redactor = self.redactor();
        let astray = self.change_draft(|draft| {
            let earlier = draft.clone();
            draft.propose(&self.project, proposals)?;
            draft.flag_files(&earlier, flags);
            if let Some(git) = self.project.git.as_ref().filter(|_| by_command)
                && let Err(error) = draft.flag_lost_work(&earlier, git)
            {
                self.warn_once(&format!("{error:#}"));
            }
            draft.flag_additions(&earlier, |bytes| redactor.has_secret(bytes));
            crate::draft::note_hazards(draft, &earlier, &self.project);
            Ok(crate::draft::flag_stand_ins(draft, &earlier, &self.project.credentials))
        })?;
        if let Some(path) = astray.first() {
            self.tell_agent(&format!(
                "{path} now holds a stand-in, not the secret: one maps back only in the file that it came from. Take it out, or ask the user to put the real value there."
            ));
        }
        Ok(())
    }

    /// Refuses content in which the stand-in for a secret would be written in the secret's place.
    pub(super) fn refuse_placeholders(&self, write: &Write) -> Result<()> {
        let redactor = self.redactor();
        let Some(placeholder) = redactor.placeholder() else { return Ok(()) };
        let [old, new] = [&write.old, &write.new].map(|version| version.as_ref().map_or(&[][..], Version::bytes));
        if new.find_iter(placeholder).count() > old.find_iter(placeholder).count()
            && (self.has_redacted.load(Ordering::Relaxed) || redactor.has_secret(old))
        {
            bail!(
                "{} was not changed: {placeholder} stands for a secret that you cannot see, and must not be written. Use edit, and leave that text out of both strings.",
                write.path
            );
        }
        Ok(())
    }
}
