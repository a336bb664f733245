//! Asks the user about paths in the closed home folder that a command or a file tool went without.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Finished, Run, Workspace};
use crate::protocol::{Answer, Level, Question};
use crate::stage::{Boundary, Exit, Purpose, Reach, remembered};

/// The answers of this session.
#[derive(Default)]
pub(super) struct ClosedPaths {
    opened: Mutex<BTreeSet<PathBuf>>,
    /// Held while a question waits, so that two commands that miss one path ask once.
    denied: Mutex<BTreeSet<PathBuf>>,
}

pub(super) enum Outcome {
    Opened,
    /// With what the model should know of it.
    StillClosed(String),
}

impl ClosedPaths {
    pub fn opened(&self) -> Vec<PathBuf> {
        self.opened.lock().iter().cloned().collect()
    }

    /// If a command went without a closed path, asks for it, and adds the answer to the command's output.
    pub fn explain_failure(&self, workspace: &Workspace, run: &Run<'_>, finished: &mut Finished) {
        if run.command.reach != Reach::Confined || !matches!(finished.exit, Exit::Code(_)) {
            return;
        }
        let options = workspace.stage_options();
        let missed =
            Boundary::missed_by(&workspace.project, &options, &run.command, finished.exit, &finished.output.text);
        if missed.is_empty() {
            return;
        }
        let note = match self.ask_for(workspace, &missed, run.cancel) {
            Outcome::StillClosed(note) => note,
            Outcome::Opened => {
                if run.purpose != Purpose::Agent {
                    workspace.recorder.notice(Level::Info, "The last run went without that. Run it again.");
                }
                format!("This ran without {}, which the user has now opened. Run it again.", list(&missed))
            }
        };
        finished.output.text += &format!("\n[{note}]");
    }

    /// Asks once for each path. Where no one can be asked, tells the user how to open it.
    pub fn ask_for(&self, workspace: &Workspace, paths: &[PathBuf], cancel: &CancellationToken) -> Outcome {
        let mut denied = self.denied.lock();
        let is_in = |set: &BTreeSet<PathBuf>, path: &Path| path.ancestors().any(|above| set.contains(above));
        let new: Vec<PathBuf> = paths.iter().filter(|path| !is_in(&self.opened.lock(), path)).cloned().collect();
        if new.is_empty() {
            return Outcome::Opened;
        }
        let asked: Vec<PathBuf> = new.iter().filter(|path| !is_in(&denied, path)).cloned().collect();
        let answer = match asked.is_empty() {
            true => Answer::Deny,
            false if workspace.can_ask() => workspace.ask(question(&asked), cancel),
            false => Answer::Unattended,
        };
        let closed = list(&new);
        let setting = setting(&new);
        if !answer.allows() {
            let advice = if answer == Answer::Deny {
                denied.extend(asked);
                "The user chose to keep it so. Do not try another way; go on without it."
            } else {
                "Go on without it, or tell the user."
            };
            workspace.warn_once(&format!(
                "Commands cannot read {closed}, since your home folder is closed to them. To open it, add {setting} to your settings."
            ));
            return Outcome::StillClosed(format!(
                "Closed: {closed}, outside the project in the user's home folder. {advice} They can open it with {setting}."
            ));
        }
        self.opened.lock().extend(asked.iter().cloned());
        let project = &workspace.project;
        let opened = list(&asked);
        let (level, notice) = match (answer == Answer::AllowForProject).then(|| remembered::add(project, &asked)) {
            None => (Level::Info, format!("Commands can read {opened} for this session.")),
            Some(Ok(())) => {
                let file = remembered::file(project);
                (
                    Level::Info,
                    format!("This project's commands can read {opened}. To undo that, edit {}.", file.display()),
                )
            }
            Some(Err(error)) => (
                Level::Warning,
                format!(
                    "Commands can read {opened} for this session only ({error}). To keep that, add {setting} to your settings."
                ),
            ),
        };
        workspace.recorder.notice(level, notice);
        Outcome::Opened
    }
}

fn question(paths: &[PathBuf]) -> Question {
    Question {
        title: "Let commands read this?".to_owned(),
        subject: paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join("\n"),
        reason:
            "It was asked for, but is in your home folder, which is closed. If you open it, what is in it can reach \
            the model, except credential files. Commands cannot change it."
                .to_owned(),
        allow: "open for this session".to_owned(),
        deny: "keep closed".to_owned(),
        remembers: true,
        ..Question::default()
    }
}

fn list(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ")
}

fn setting(paths: &[PathBuf]) -> String {
    let paths = paths.iter().map(|path| toml::Value::from(path.to_string_lossy().into_owned()));
    format!("`readable = {}` under [sandbox]", toml::Value::Array(paths.collect()))
}
