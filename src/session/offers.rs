//! What Galley brings up by itself. Each question waits in the queue, and work goes on meanwhile.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio_util::sync::CancellationToken;

use super::workflows::{apply, goal};
use super::{Job, NotNow, Session, Shared};
use crate::apply::transaction::Applied;
use crate::apply::undo::revert_message;
use crate::config::Config;
use crate::draft::Write;
use crate::journal::{newest_session, read_state};
use crate::protocol::{Event, Level, Question};
use crate::text::count;
use crate::workspace::Output;

const LOOK_FOR_A_MODEL_EVERY: Duration = Duration::from_secs(2);

fn question(title: &str, subject: String, reason: &str, allow: &str, deny: &str) -> Question {
    Question {
        title: title.to_owned(),
        subject,
        reason: reason.to_owned(),
        allow: allow.to_owned(),
        deny: deny.to_owned(),
        ..Question::default()
    }
}

impl Session {
    /// The slow part of starting, which no request has to wait for.
    pub(super) fn greet(&mut self, is_new: bool) {
        let _ = self.offer_trust();
        let _ = self.start(Job::Greeting, move |shared, cancel| {
            // First, since Up is often the first key, and finding out the guards takes a while.
            shared.show_history();
            shared.workspace.approvals.announce_guards();
            shared.list_saved_prompts();
            goal::show(&shared.workspace);
            if is_new {
                shared.mention_waiting_draft();
            }
            // Chat shows the advice if there is no model. A local server that the user then starts is found.
            let is_local = || !shared.workspace.config.get().settings.backend.is_chosen();
            while !cancel.is_cancelled() && shared.model(cancel).is_err() && is_local() {
                std::thread::sleep(LOOK_FOR_A_MODEL_EVERY);
            }
            Ok(())
        });
    }

    pub(super) fn offer_trust(&mut self) -> Result<()> {
        // Read again, since the project's files may have changed.
        let config = Config::load(self.shared.workspace.config.get().inputs.clone())?;
        if config.trust.granted {
            bail!(NotNow("Nothing in this project's settings is waiting for your trust."));
        }
        Ok(self.start(Job::TrustOffer, move |shared, cancel| {
            let workspace = &shared.workspace;
            let reason = "Until you do, these are left out. You are asked again if they change.";
            if workspace
                .questions
                .ask(
                    question("Trust this project's settings?", config.trust.describe(), reason, "trust", "not now"),
                    cancel,
                )
                .allows()
            {
                workspace
                    .project
                    .prepare_data()
                    .and_then(|()| config.trust.grant())
                    .context("cannot record your trust")?;
                let trusted = Config::load(config.inputs.clone())?;
                let model_changes = serde_json::to_string(&trusted.settings.backend)?
                    != serde_json::to_string(&workspace.config.get().settings.backend)?;
                shared.servers.start(&trusted);
                workspace.approvals.set_mode(trusted.settings.policy.approval);
                workspace.set_config(trusted);
                workspace.approvals.announce_guards();
                workspace.recorder.notice(Level::Info, "The project's settings are in force.");
                if model_changes {
                    *shared.model.lock() = None;
                    let _ = shared.model(cancel);
                }
            }
            Ok(())
        })?)
    }

    pub(super) fn offer_to_move_draft(&mut self) {
        let Some((home, now)) =
            self.shared.workspace.recorder.read(|state| state.parked.clone().zip(state.branch.clone()))
        else {
            return self.jobs.cancel(Job::MoveOffer);
        };
        let _ = self.start(Job::MoveOffer, move |shared, cancel| {
            let workspace = &shared.workspace;
            let subject = format!("The draft was made on {home}, and the project is now on {now}.");
            let reason = "While it is parked, nothing merges into it and it cannot be applied. It comes back by itself when you return.";
            if workspace.questions.ask(question("Move the draft here?", subject, reason, "move it", "keep it parked"), cancel).allows() {
                workspace.recorder.emit_from(|state| Some(Event::BranchSeen { branch: state.branch.clone()?, parked: None }));
                workspace.draft.merge_saves()?;
            }
            Ok(())
        });
    }

    pub(super) fn offer_install(&mut self, writes: &[Write]) {
        let writes = writes.to_vec();
        let _ = self.start(Job::InstallOffer, move |shared, cancel| shared.offer_install(&writes, cancel));
    }

    pub(super) fn offer_revert_commit(&mut self, undone: &Applied, undo: Applied) {
        if undone.commit.is_none() {
            return;
        }
        let message = revert_message(undone);
        let undone = undone.clone();
        let _ = self.start(Job::RevertOffer, move |shared, cancel| {
            let reason = "That apply was committed. Only the files have been changed back.";
            if shared
                .workspace
                .questions
                .ask(question("Commit the revert?", message.clone(), reason, "commit", "files only"), cancel)
                .allows()
            {
                apply::commit_revert(&shared.workspace, &undone, &undo, cancel)?;
            }
            Ok(())
        });
    }
}

fn run_in_real_tree(line: &str, root: &Path, cancel: &CancellationToken) -> Result<Output> {
    let printed = tempfile::NamedTempFile::new()?;
    let mut shell = Command::new("sh");
    shell.args(["-c", line]).current_dir(root).process_group(0).stdin(Stdio::null());
    let mut child = shell.stdout(printed.as_file().try_clone()?).stderr(printed.as_file().try_clone()?).spawn()?;
    while child.try_wait()?.is_none() {
        if cancel.is_cancelled() {
            let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(Output { ok: child.wait()?.success(), ..Output::new("", String::from_utf8_lossy(&std::fs::read(&printed)?)) })
}

impl Shared {
    /// What the agent installed is on its stage only, so the user's own dependencies are out of date now.
    pub(super) fn offer_install(&self, writes: &[Write], cancel: &CancellationToken) -> Result<()> {
        let workspace = &self.workspace;
        let written =
            writes.iter().filter(|write| workspace.project.read(&write.path).is_ok_and(|now| now == write.new));
        let Some(line) = crate::stage::install_command(
            &written.map(|write| write.path.clone()).collect::<Vec<_>>(),
            &workspace.project,
        ) else {
            return Ok(());
        };
        let reason = "The project's dependencies have changed. This runs in your real tree, with the network, outside the sandbox.";
        if workspace
            .questions
            .ask(question("Install the dependencies?", line.clone(), reason, "install", "not now"), cancel)
            .allows()
        {
            workspace.calls.record("install", &line, |_| run_in_real_tree(&line, &workspace.project.root, cancel));
        }
        Ok(())
    }

    /// A new session would otherwise hide the one before, and the work that is waiting in it.
    fn mention_waiting_draft(&self) {
        let project = &self.workspace.project;
        let recorder = &self.workspace.recorder;
        if let Some((id, journal)) =
            newest_session(project).filter(|(id, _)| recorder.read(|state| state.session != *id))
            && let Ok((state, _)) = read_state(&journal, project)
            && !state.draft.is_empty()
        {
            let files = count(state.draft.changes().len(), "file", "files");
            recorder.notice(
                Level::Info,
                format!("Your last session has a draft of {files}. `galley resume {id}` opens it."),
            );
        }
    }
}
