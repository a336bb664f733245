//! Makes a session's commits, and decides where the user's hooks and filters run for them.
//!
//! Either may run any script of the project. So they run unconfined only if a person has reviewed the commit, and
//! everything else that Galley wrote to the tree.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tokio_util::sync::CancellationToken;

use super::{Series, Shared};
use crate::apply::{
    self, CommitError, CommitMessage, CommitPlan, Filters, Hook, Hooks, Mine, Script, Swap, name_paths,
};
use crate::draft::{Proposal, Write};
use crate::error::{ErrorCode, Failure};
use crate::protocol::{Decider, Level, Question};
use crate::repo::git::Unreviewed;
use crate::repo::{Ignores, Layer, RelPath};
use crate::stage::{Boundary, Exit, Purpose, Reach};
use crate::workspace::{Changes, CommandRequest, CommandResult, Output};

const MAX_LOG_BYTES: usize = 1 << 20;

/// Whether a person has read a commit's lines in Galley.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lines {
    Reviewed,
    Unreviewed,
}

/// A commit that is ready but for the apply.
pub struct ReadyCommit {
    plan: CommitPlan,
    messages: Vec<CommitMessage>,
    hooks: Hooks,
    place: HookPlace,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum HookPlace {
    /// All of them are still to run, after the apply.
    Host,
    /// Those that come before the commit have passed there.
    Stage,
}

/// What a pre-commit hook did on the stage.
#[derive(Default)]
pub struct HookChanges {
    pub proposals: Vec<Proposal>,
    /// What it gave to `git add`.
    pub staged: BTreeSet<RelPath>,
    pub failure: Option<anyhow::Error>,
}

pub struct Committer<'a> {
    shared: &'a Shared,
    cancel: &'a CancellationToken,
    lines: Lines,
}

impl<'a> Committer<'a> {
    pub fn new(shared: &'a Shared, lines: Lines, cancel: &'a CancellationToken) -> Self {
        Self { shared, cancel, lines }
    }

    fn is_trusted(&self) -> bool {
        self.lines == Lines::Reviewed && self.shared.workspace.project.git.as_ref().is_some_and(|git| git.is_reviewed())
    }

    /// Plans the commit of `writes`. With a `series`, that is the last of its commits.
    pub fn plan(&self, writes: &[Write], mine: Mine, series: &Series) -> Result<CommitPlan, CommitError> {
        let layer: Layer = writes.iter().map(|write| (write.path.clone(), write.new.clone())).collect();
        let on_stage = |script: &Script| self.run_on_stage(script, &layer)?.0;
        let filters = if self.is_trusted() { Filters::OnHost } else { Filters::OnStage(&on_stage) };
        let mut plan =
            apply::plan_commit(&self.shared.workspace.project, &series.with_restored_files(writes), mine, filters)?;
        for files in series.leading_to(writes) {
            plan.add_earlier(files, filters)?;
        }
        Ok(plan)
    }

    /// Runs the pre-commit hook on the stage, if there is one.
    pub fn pre_commit_on_stage(&self, plan: &CommitPlan, layer: &Layer) -> Result<HookChanges> {
        let hooks = Hooks::find(plan.git())?;
        if !hooks.has(Hook::PreCommit, layer) {
            return Ok(HookChanges::default());
        }
        let script = hooks.script(Hook::PreCommit, &plan.tree()?, "")?;
        let (answer, proposals) = self.run_on_stage(&script, layer)?;
        Ok(match answer {
            Ok(answer) => {
                self.name_closed(&script, &hooks.code(Hook::PreCommit))?;
                HookChanges { proposals, staged: plan.staged_by_hook(&answer)?.into_keys().collect(), failure: None }
            }
            Err(failure) => HookChanges { proposals, staged: BTreeSet::new(), failure: Some(failure) },
        })
    }

    /// For a commit whose pre-commit hook has passed on the stage: runs the hooks on its messages there.
    pub fn ready_on_stage(
        &self,
        plan: CommitPlan,
        mut messages: Vec<CommitMessage>,
        layer: &Layer,
    ) -> Result<ReadyCommit> {
        let hooks = Hooks::find(plan.git())?;
        self.message_hooks_on_stage(&hooks, &plan, &mut messages, layer).map_err(held_by_hook)?;
        self.prepare(ReadyCommit { plan, messages, hooks, place: HookPlace::Stage }, layer)
    }

    /// A commit can be made ahead of the apply unless a hook has still to see it.
    fn prepare(&self, mut ready: ReadyCommit, layer: &Layer) -> Result<ReadyCommit> {
        if ready.place == HookPlace::Stage || !ready.hooks.has_any_before_commit(layer) {
            let prepared = ready.plan.prepare(&self.shared.workspace.project, &ready.messages, layer);
            prepared.map_err(|error| Failure {
                code: ErrorCode::GitCommitFailed,
                message: format!("cannot commit: {error:#}"),
            })?;
        }
        Ok(ready)
    }

    fn message_hooks_on_stage(
        &self,
        hooks: &Hooks,
        plan: &CommitPlan,
        messages: &mut [CommitMessage],
        layer: &Layer,
    ) -> Result<()> {
        for hook in Hook::ON_MESSAGE.into_iter().filter(|hook| hooks.has(*hook, layer)) {
            let tree = plan.tree()?;
            for message in messages.iter_mut() {
                let script = hooks.script(hook, &tree, &message.text)?;
                let (answer, proposals) = self.run_on_stage(&script, layer)?;
                self.name_dropped(&proposals);
                message.text = String::from_utf8_lossy(&answer?).into_owned();
                self.name_closed(&script, &hooks.code(hook))?;
            }
        }
        Ok(())
    }

    /// For a commit that a person has reviewed. `layer` is what is still to be applied of it.
    ///
    /// If the tree holds unreviewed lines, the hooks run on the stage. Where that is not enough, the person is asked.
    pub fn ready_reviewed(&self, plan: CommitPlan, messages: Vec<CommitMessage>, layer: &Layer) -> Result<ReadyCommit> {
        let workspace = &self.shared.workspace;
        let hooks = Hooks::find(plan.git())?;
        if self.is_trusted() {
            return self.prepare(ReadyCommit { plan, messages, hooks, place: HookPlace::Host }, layer);
        }
        let HookChanges { proposals, failure, .. } = self.pre_commit_on_stage(&plan, layer)?;
        let mut checked = messages.clone();
        let obstacle = match failure {
            Some(failure) => failure,
            None if !proposals.is_empty() => anyhow::anyhow!(
                "the pre-commit hook changed {}; review that, and commit again",
                name_paths(&paths_of(&proposals))
            ),
            None => match self.message_hooks_on_stage(&hooks, &plan, &mut checked, layer) {
                Ok(()) => {
                    return self
                        .prepare(ReadyCommit { plan, messages: checked, hooks, place: HookPlace::Stage }, layer);
                }
                Err(failure) => failure,
            },
        };
        let unreviewed = Unreviewed::of(plan.git());
        if !self.cancel.is_cancelled()
            && workspace.questions.ask(run_outside(&unreviewed.paths()?), self.cancel).allows()
        {
            unreviewed.clear()?;
            return Ok(ReadyCommit { plan, messages, hooks, place: HookPlace::Host });
        }
        workspace.draft.propose(Changes::Command(proposals), &[])?;
        Err(obstacle.context("not committed"))
    }

    /// Plans the commit of an undo.
    pub fn plan_revert(&self, writes: &[Write]) -> Result<CommitPlan, CommitError> {
        self.plan(writes, Mine::Merge, &Series::default())
    }

    /// Commits lines that a person has applied already, as an undo's. Gives the commit's id.
    pub fn commit_applied(&self, plan: CommitPlan, message: &str, apply: u64) -> Result<String> {
        Ok(self.commit(self.ready_reviewed(plan, vec![CommitMessage::own(message)], &Layer::new())?, Some(apply))?)
    }

    /// Hooks may take long and say much, so a commit is an entry of Logs. Gives the last commit's id.
    pub fn commit(&self, ready: ReadyCommit, apply: Option<u64>) -> Result<String, Failure> {
        let ReadyCommit { mut plan, mut messages, hooks, place } = ready;
        let workspace = &self.shared.workspace;
        let subject = messages.last().map_or("", CommitMessage::subject).to_owned();
        let mut outcome = None;
        let post_commit = hooks.has(Hook::PostCommit, &Layer::new()).then(|| hooks.script(Hook::PostCommit, "", ""));
        let post_commit = post_commit.and_then(Result::ok);
        let result = workspace.calls.record("commit", &subject, |_| {
            let mut printed = Vec::new();
            let mut log = |piece: &[u8]| printed.extend(piece.iter().take(MAX_LOG_BYTES.saturating_sub(printed.len())));
            let made = match place {
                HookPlace::Host => plan.run_hooks_on_host(&hooks, &mut messages, &mut log).map(|()| Swap::WithHook),
                HookPlace::Stage => Ok(Swap::WithoutHook),
            };
            let made =
                made.and_then(|swap| self.shared.landing(Decider::User).commit(&mut plan, &messages, apply, swap));
            outcome =
                Some(made.context("the files are applied but not committed; mend the cause and commit them with git")?);
            if let Some(script) = post_commit.as_ref().filter(|_| place == HookPlace::Host) {
                // As with git, the commit stands whatever this hook says.
                let _ = script.run_on_host(plan.git().root(), &mut log);
            }
            Ok(Output::new("", String::from_utf8_lossy(&printed)))
        });
        let (commit, events) =
            outcome.ok_or(Failure { code: ErrorCode::GitCommitFailed, message: result.text.to_string() })?;
        for event in events {
            workspace.recorder.emit(event);
        }
        self.name_ignored(plan.ignored());
        if let Some(script) = post_commit.filter(|_| place == HookPlace::Stage) {
            let ran = self.run_on_stage(&script, &Layer::new()).and_then(|(answer, proposals)| {
                self.name_dropped(&proposals);
                answer
            });
            if let Err(error) = ran {
                workspace.recorder.notice(Level::Warning, format!("Committed, though {error:#}"));
            }
        }
        Ok(commit)
    }

    pub fn name_ignored(&self, ignored: &[RelPath]) {
        if !ignored.is_empty() {
            let text = format!("Not committed, because git ignores it: {}.", name_paths(ignored));
            self.shared.workspace.recorder.notice(Level::Info, text);
        }
    }

    /// A hook that reads a file only if it is there, such as a list of forbidden words, passes where that is closed.
    fn name_closed(&self, script: &Script, code: &str) -> Result<()> {
        let workspace = &self.shared.workspace;
        let mut command = self.shared.check_command(code, self.cancel)?;
        command.extras.readable.extend(script.readable.iter().cloned());
        if command.reach == Reach::Confined {
            let closed =
                Boundary::missed_by(&workspace.project, &workspace.config.stage_options(), &command, Exit::Code(1), "");
            for file in closed.iter().filter(|path| path.is_file()) {
                workspace.warnings.warn_once(&format!(
                    "The {} passed without {}, since your home folder is closed to it. To open that file, add it to `readable` under [sandbox].",
                    script.name,
                    file.display()
                ));
            }
        }
        Ok(())
    }

    fn name_dropped(&self, proposals: &[Proposal]) {
        if !proposals.is_empty() {
            let text = format!("A git hook's changes to {} are dropped.", name_paths(&paths_of(proposals)));
            self.shared.workspace.recorder.notice(Level::Warning, text);
        }
    }

    /// Gives the script's answer or its failure, and in either case the source files that it changed.
    fn run_on_stage(&self, script: &Script, layer: &Layer) -> Result<(Result<Vec<u8>>, Vec<Proposal>)> {
        let workspace = &self.shared.workspace;
        let cancel = self.cancel;
        let (mut pipe, end) = io::pipe()?;
        let mut command = self.shared.check_command(&script.text, cancel)?;
        command.extras.input.clone_from(&script.input);
        command.extras.readable.extend(script.readable.iter().cloned());
        command.extras.answer = Some(Arc::new(end));
        let mut ended = None;
        let (result, answer) = std::thread::scope(|scope| {
            let reader = scope.spawn(move || {
                let mut answer = Vec::new();
                pipe.read_to_end(&mut answer).map(|_| answer)
            });
            // The reader sees the pipe's end only once the command, which holds it, is dropped.
            let result = workspace.calls.record("git", &script.name, |call| {
                let run = CommandRequest { purpose: Purpose::Check, command, layer: Some(layer), call, cancel };
                let CommandResult { exit, output, proposals, .. } = workspace.commands.run(&run, &mut |_| {})?;
                ended = Some((exit, proposals));
                Ok(output)
            });
            (result, reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let failure = |how: &str| Failure {
            code: ErrorCode::GitCommitFailed,
            message: format!("the {} {how}:\n{}", script.name, result.text),
        };
        let Some((exit, proposals)) = ended else { bail!(failure("cannot run")) };
        let mut ignores = Ignores::new(workspace.project.view(layer));
        let (ignored, proposals): (Vec<Proposal>, Vec<Proposal>) =
            proposals.into_iter().partition(|proposal| ignores.is_ignored(&proposal.write.path, false));
        self.name_dropped(&ignored);
        match exit {
            Exit::Cancelled => bail!(Failure::cancelled()),
            Exit::Code(0) => Ok((Ok(answer?), proposals)),
            _ => Ok((Err(failure("fails in the sandbox").into()), proposals)),
        }
    }
}

/// Adds the ways forward to a hook's failure.
pub fn held_by_hook(error: anyhow::Error) -> anyhow::Error {
    match error.downcast::<Failure>() {
        Ok(stopped) if stopped.code == ErrorCode::GitCommitFailed => {
            let ways = "Hooks run in the sandbox unless you review the lines, as with --tui. --no-commit only applies.";
            let message = format!("nothing was written: {}\n{ways}", stopped.message);
            Failure { message, ..stopped }.into()
        }
        Ok(stopped) => stopped.into(),
        Err(error) => error,
    }
}

pub fn paths_of(proposals: &[Proposal]) -> Vec<RelPath> {
    proposals.iter().map(|proposal| proposal.write.path.clone()).collect()
}

fn run_outside(unreviewed: &[RelPath]) -> Question {
    Question {
        title: "Run your git hooks outside the sandbox?".to_owned(),
        subject: name_paths(unreviewed),
        reason: "A hook failed or changed files in the sandbox. It ran there because it could run these files, which were applied without a review."
            .to_owned(),
        allow: "run outside".to_owned(),
        deny: "do not commit".to_owned(),
        ..Question::default()
    }
}
