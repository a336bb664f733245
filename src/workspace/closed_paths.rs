//! The user's home folder, and other private folders, are closed to commands and file tools. This asks for, and remembers, the exceptions.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::approvals::Approvals;
use super::config::SharedConfig;
use super::questions::Questions;
use super::warnings::Warnings;
use crate::cancel;
use crate::journal::Recorder;
use crate::protocol::{Answer, Level, Question};
use crate::repo::Project;
use crate::stage::{Boundary, Command, Confinement, Exit, StageRole, remembered};

/// Shared by a session's agents.
#[derive(Default)]
pub(super) struct State {
    opened: Mutex<BTreeSet<PathBuf>>,
    /// Locked while a question is open, so that two commands that miss one path ask once.
    denied: Mutex<BTreeSet<PathBuf>>,
    skill_folders: Mutex<BTreeSet<PathBuf>>,
}

pub struct ClosedPaths {
    state: Arc<State>,
    project: Project,
    recorder: Recorder,
    config: Arc<SharedConfig>,
    warnings: Arc<Warnings>,
    approvals: Arc<Approvals>,
    questions: Arc<Questions>,
}

impl ClosedPaths {
    pub(super) fn new(
        state: &Arc<State>,
        project: &Project,
        recorder: &Recorder,
        config: &Arc<SharedConfig>,
        warnings: &Arc<Warnings>,
        approvals: &Arc<Approvals>,
        questions: &Arc<Questions>,
    ) -> Self {
        Self {
            state: state.clone(),
            project: project.clone(),
            recorder: recorder.clone(),
            config: config.clone(),
            warnings: warnings.clone(),
            approvals: approvals.clone(),
            questions: questions.clone(),
        }
    }

    /// The paths that the user has opened in this session.
    pub fn opened(&self) -> Vec<PathBuf> {
        self.state.opened.lock().iter().cloned().collect()
    }

    /// Lets the agent's commands run the scripts of a skill that it has loaded.
    pub fn add_skill_folder(&self, folder: PathBuf) {
        self.state.skill_folders.lock().insert(folder);
    }

    pub fn skill_folders(&self) -> Vec<PathBuf> {
        self.state.skill_folders.lock().iter().cloned().collect()
    }

    /// What a confined command would see now.
    pub(super) fn boundary(&self) -> Boundary {
        let mut command = Command::program(Vec::new(), Duration::ZERO);
        command.extras.opened = self.opened();
        Boundary::new(&self.project, &self.config.stage_options(), &command)
    }

    /// If a command missed a closed path, asks for it. Returns the outcome as a remark for the command's output.
    pub(super) fn ask_after_command(
        &self,
        command: &Command,
        role: StageRole,
        exit: Exit,
        output: &str,
        cancel: &CancellationToken,
    ) -> Option<String> {
        if command.confinement != Confinement::Confined || !matches!(exit, Exit::Code(_)) {
            return None;
        }
        let missed = Boundary::missed_by(&self.project, &self.config.stage_options(), command, exit, output);
        if missed.is_empty() {
            return None;
        }
        if let Err(refusal) = self.ask_for(&missed, cancel) {
            return Some(refusal.to_string());
        }
        if role != StageRole::Agent {
            self.recorder.notice(Level::Info, "The last run went without that. Run it again.");
        }
        Some(format!("This ran without {}, which the user has now opened. Run it again.", join(&missed, ", ")))
    }

    /// Asks once for each path. If any stays closed, the user is told how to open it, and the error is for the model.
    pub fn ask_for(&self, paths: &[PathBuf], cancel: &CancellationToken) -> Result<()> {
        let mut denied = cancel::lock(&self.state.denied, cancel)?;
        let closed = not_covered(paths, &self.state.opened.lock());
        if closed.is_empty() {
            return Ok(());
        }
        let undecided = not_covered(&closed, &denied);
        let answer = if undecided.is_empty() {
            Answer::Deny
        } else if self.approvals.may_ask() {
            self.questions.ask(question(&undecided), cancel)
        } else {
            Answer::Unattended
        };
        if answer.allows() {
            self.open(&undecided, answer);
            return Ok(());
        }

        let advice = if answer == Answer::Deny {
            denied.extend(undecided);
            "The user chose to keep it so. Do not try another way; go on without it."
        } else {
            "Go on without it, or tell the user."
        };
        let names = join(&closed, ", ");
        let setting = setting(&closed);
        self.warnings.warn_once(&format!(
            "Commands cannot read {names}, since your home folder and other private folders are closed to them. To open it, add {setting} to your settings."
        ));
        bail!(
            "Closed: {names}, outside the project in the user's home folder or another private one. {advice} They can open it with {setting}."
        )
    }

    fn open(&self, paths: &[PathBuf], answer: Answer) {
        self.state.opened.lock().extend(paths.iter().cloned());
        let names = join(paths, ", ");
        if answer != Answer::AllowForProject {
            self.recorder.notice(Level::Info, format!("Commands can read {names} for this session."));
            return;
        }
        match remembered::add(&self.project, paths) {
            Ok(()) => {
                let file = remembered::file(&self.project);
                let text = format!("This project's commands can read {names}. To undo that, edit {}.", file.display());
                self.recorder.notice(Level::Info, text);
            }
            Err(error) => {
                let text = format!(
                    "Commands can read {names} for this session only ({error}). To keep that, add {} to your settings.",
                    setting(paths)
                );
                self.recorder.notice(Level::Warning, text);
            }
        }
    }
}

/// The `paths` that are neither in `set` nor below a folder in it.
fn not_covered(paths: &[PathBuf], set: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let is_covered = |path: &Path| path.ancestors().any(|ancestor| set.contains(ancestor));
    paths.iter().filter(|path| !is_covered(path)).cloned().collect()
}

fn question(paths: &[PathBuf]) -> Question {
    Question {
        title: "Let commands read this?".to_owned(),
        subject: join(paths, "\n"),
        reason:
            "It was asked for, but is in your home folder or another private one, which is closed. If you open it, what is in it can reach \
            the model, except credential files. Commands cannot change it."
                .to_owned(),
        allow: "open for this session".to_owned(),
        deny: "keep closed".to_owned(),
        can_allow_for_project: true,
        ..Question::default()
    }
}

fn join(paths: &[PathBuf], separator: &str) -> String {
    paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(separator)
}

/// The setting that opens these paths.
fn setting(paths: &[PathBuf]) -> String {
    let paths = paths.iter().map(|path| toml::Value::from(path.to_string_lossy().into_owned()));
    format!("`readable = {}` under [sandbox]", toml::Value::Array(paths.collect()))
}
