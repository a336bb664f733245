//! What every command starts from: the project, its settings, and the flags that all commands share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use parking_lot::Mutex;

use super::arguments::Flags;
use super::compat::{self, Identity};
use super::console;
use super::output::Format;
use super::progress::{self, Detail, Progress};
use super::signals::Interrupt;
use super::status::approval_required;
use crate::config::{Config, Folders, Inputs};
use crate::journal::{Scrubber, SessionFile};
use crate::model::Search;
use crate::policy::{Act, Policy, Verdict};
use crate::protocol::{Event, Record};
use crate::repo::{self, Project};
use crate::session::workflows::apply;
use crate::session::{OneShot, Setup, Start};
use crate::stage::StageOptions;
use crate::workspace::{SecretFilter, user_redactor};

/// What to do about settings that cannot be read.
#[derive(Clone, Copy)]
pub enum BadSettings {
    Stop,
    /// Leave them out, for the commands with which a user finds and takes back what broke them.
    Skip,
}

pub struct Context {
    project: Project,
    config: Config,
    flags: Flags,
}

impl Context {
    pub fn new(folders: Folders, flags: Flags, identity: Identity, bad_settings: BadSettings) -> Result<Self> {
        let found = Project::find(flags.cwd.as_deref().unwrap_or(Path::new(".")), &folders.data, &folders.cache)?;
        let project = Project { own_folder: identity.own_folder(), ..found.in_seat(flags.seat.clone()) };
        if let Some(earlier) = repo::follow_move(&project)? {
            let earlier = earlier.display();
            console::tell(format!("This project was at {earlier}. Its sessions and undo history have moved with it."));
        }
        // Before the settings are read, since an interrupted apply may have been writing them.
        for event in apply::recover(&project, &folders.data)? {
            progress::report(&event);
        }
        let variables = variables();
        let inputs = Inputs {
            compat: compat::other_tools(&folders, &variables, identity),
            folders,
            project_root: project.root.clone(),
            project_data: project.data.clone(),
            variables,
            flags: flags.as_settings(),
            trusted: flags.trust,
        };
        let config = match bad_settings {
            BadSettings::Stop => Config::load(inputs)?,
            BadSettings::Skip => Config::load_despite_errors(inputs)?,
        };
        let for_log = config.clone();
        crate::log::start(config.inputs.folders.log_file(), move || user_redactor(&for_log))?;
        Ok(Self { project, config, flags })
    }

    pub fn project(&self) -> &Project {
        &self.project
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// For a command whose own flags override a setting.
    pub fn config_mut(&mut self) -> &mut Config {
        &mut self.config
    }

    pub fn flags(&self) -> &Flags {
        &self.flags
    }

    /// The folder of the user's sessions, keys and undo history.
    pub fn user_data(&self) -> &Path {
        &self.config.inputs.folders.data
    }

    pub fn stage_options(&self) -> StageOptions {
        StageOptions { settings: self.config.settings.clone(), folders: self.config.inputs.folders.clone() }
    }

    pub fn scrubber(&self) -> Scrubber {
        SecretFilter::new(self.config.clone()).scrubber(&self.project)
    }

    /// Whether the user has asked for no screen, even on a terminal.
    pub fn is_headless(&self) -> bool {
        let is_on = |value: &String| !["", "0", "false", "no"].contains(&value.trim().to_lowercase().as_str());
        self.flags.format() == Format::Json || self.config.inputs.variables.get("GALLEY_HEADLESS").is_some_and(is_on)
    }

    /// The file that `--journal` names, or else a new one among the project's sessions.
    pub fn new_session_file(&self) -> Result<SessionFile> {
        match &self.flags.journal {
            Some(path) => SessionFile::at(&self.project, self.user_data(), path),
            None => Ok(SessionFile::new(&self.project)),
        }
    }

    /// For a session with no person to answer its questions.
    pub fn headless_setup(&self, session: SessionFile) -> Setup {
        Setup {
            project: self.project.clone(),
            config: self.config.clone(),
            session,
            start: Start::default(),
            model: None,
            search: Search::for_command_line(),
            yes: self.flags.yes,
            attended: false,
        }
    }

    pub fn workbench_setup(&self, session: SessionFile) -> Setup {
        Setup { attended: true, search: Search::for_screen(), ..self.headless_setup(session) }
    }

    /// A session for this command alone, with its progress on stderr. Signals cancel its work.
    ///
    /// Unless `--journal` is given, it is not saved, so that `galley resume` still opens the user's own.
    pub fn one_shot(&self, start: Start, detail: Detail) -> Result<OneShot> {
        let session = match self.flags.journal {
            Some(_) => self.new_session_file()?,
            None => SessionFile::on_request(&self.project),
        };
        let cancel = Interrupt::listen()?.token().clone();
        let progress = Mutex::new(Progress::new(detail));
        let show = Box::new(move |record: Arc<Record>| {
            // The command's own result names what was applied.
            if !matches!(record.event, Event::Applied { .. }) {
                progress.lock().show(&record);
            }
        });
        Ok(OneShot::open(Setup { start, ..self.headless_setup(session) }, show, cancel))
    }

    /// Saves `session` if its draft has not been applied, and says how to open it.
    pub fn keep_unapplied_draft(&self, session: &OneShot) {
        if let Some(id) = session.save_if_unapplied() {
            console::tell(format!("The changes are kept, not applied. Review them with: {}", self.resume_command(&id)));
        }
    }

    /// What to type to open a session again, from where this command was typed.
    pub fn resume_command(&self, id: &str) -> String {
        let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
        let mut command = "galley".to_owned();
        let folder: PathBuf = self.flags.entered.iter().chain(&self.flags.cwd).collect();
        if !folder.as_os_str().is_empty() {
            command += &format!(" --cwd {}", quoted(&folder));
        }
        if let Some(seat) = &self.flags.seat {
            command += &format!(" --seat {seat}");
        }
        let session = match &self.flags.journal {
            // A goal's folder becomes the command's `--cwd`, but the journal's path was not relative to that.
            Some(journal) if self.flags.cwd.is_some() => {
                quoted(&std::path::absolute(journal).unwrap_or_else(|_| journal.clone()))
            }
            Some(journal) => quoted(journal),
            None => id.to_owned(),
        };
        format!("{command} resume {session}")
    }

    /// Starting an agent in the home folder or in `/` is nearly always a mistake, so that takes a yes.
    pub fn confirm_folder(&self) -> Result<()> {
        let root = &self.project.root;
        let home = self.config.inputs.folders.home.as_ref().and_then(|home| home.canonicalize().ok());
        let is_too_broad = home.as_ref() == Some(root) || root.parent().is_none();
        let root = root.display();
        if is_too_broad && !self.flags.trust && !console::confirm(&format!("Work on all of {root}?")) {
            bail!(approval_required(format!(
                "{root} is no project's folder. Start Galley in one, or pass --trust to work here all the same"
            )));
        }
        Ok(())
    }

    /// For a command without a session. A session shows these warnings itself.
    pub fn warn_about_settings(&self) {
        for notice in self.config.notices() {
            console::tell(notice);
        }
    }

    /// The policy, unless it refuses to write the user's files.
    pub fn policy_for_applying(&self) -> Result<Policy> {
        let policy = Policy::from_settings(&self.config.settings, self.flags.yes);
        let ruling = policy.rule_on(Act::Apply);
        if ruling.verdict == Verdict::Refuse {
            bail!("{}", ruling.reason);
        }
        Ok(policy)
    }
}

/// The variables that are valid UTF-8, with other tools' names for Galley's own translated.
fn variables() -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) {
            variables.insert(name, value);
        }
    }
    compat::translate_variables(&mut variables);
    variables
}
