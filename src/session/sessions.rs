//! Naming, listing, clearing and rewinding sessions.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::{Job, NotNow, Session, Shared};
use crate::journal::{SessionFile, State, age, first_line, list_sessions, read_before};
use crate::protocol::{Block, Choice, Conversation, Event, Level, Message, Parts, Role, Transient};
use crate::text::count;

const LISTED_SESSIONS: usize = 200;

impl Session {
    /// Fails while the agent or a command is at work.
    pub(super) fn require_idle(&mut self) -> Result<(), NotNow> {
        if self.shared.workspace.recorder.read(State::is_busy) || self.jobs.is_running(Job::Apply) {
            return Err(NotNow("Something is still running. Wait for it, or cancel it."));
        }
        self.jobs.reap(Job::Turn);
        Ok(())
    }

    /// The session to go on with in place of this one.
    pub(super) fn other_session(&mut self, id: &str) -> Result<SessionFile> {
        self.require_idle()?;
        let workspace = &self.shared.workspace;
        if workspace.recorder.read(|state| state.session.starts_with(id)) {
            bail!(NotNow("That is the session that you are in."));
        }
        SessionFile::reopen(&workspace.project, &workspace.config.get().inputs.folders.data, Some(id))
    }

    pub(super) fn clear(&mut self) -> Result<()> {
        self.require_idle()?;
        let workspace = &self.shared.workspace;
        let id = workspace.recorder.emit(Event::Rewound { to: None, conversation: Some(Box::default()) });
        let kept = if workspace.draft.snapshot().is_empty() { "" } else { " The draft is kept." };
        workspace
            .recorder
            .notice(Level::Info, format!("A new conversation.{kept} /restore {id} brings the last one back."));
        self.shared.introduce()
    }

    pub(super) fn restore(&mut self, wanted: &str, parts: Parts) -> Result<()> {
        self.require_idle()?;
        let workspace = &self.shared.workspace;
        let recorder = &self.shared.workspace.recorder;
        workspace.draft.merge_saves()?;
        let (found, journal, last_applied) = recorder.read(|state| {
            let mut checkpoints = state.checkpoints.iter().rev();
            let by_id = checkpoints.clone().find(|known| known.id.to_string() == wanted);
            let found =
                by_id.or_else(|| checkpoints.find(|known| known.is_named && known.label.eq_ignore_ascii_case(wanted)));
            (found.cloned(), state.journal.clone(), state.last_applied)
        });
        let Some(checkpoint) = found else { bail!(NotNow("There is no such checkpoint; /checkpoints lists them.")) };
        let id = checkpoint.id;
        recorder.sync()?;
        let mut reader = read_before(&journal, &workspace.project, id)?;
        if parts != Parts::Conversation {
            let lost = reader.lost_files();
            ensure!(
                lost.is_empty(),
                "The draft at checkpoint {id} has been cleaned up, so nothing was restored. `/restore {id} conversation` still works."
            );
        }
        let (then, _) = reader.state();
        let conversation = (parts != Parts::Draft).then(|| Box::new(whole_conversation(&then)));
        let undo = recorder.emit(Event::Rewound { to: Some(id), conversation });
        let before = workspace.draft.snapshot();
        if parts != Parts::Conversation {
            workspace.draft.restore(then.draft.clone())?;
        }

        // The agent last knew the draft as it was at the end of the conversation that it now has.
        let known = if parts == Parts::Draft { before.proposed() } else { then.draft.proposed() };
        let now = workspace.draft.snapshot().proposed();
        let differing: BTreeMap<_, _> =
            known.iter().chain(&now).filter(|(path, _)| known.get(*path) != now.get(*path)).collect();
        if !differing.is_empty() {
            let names: Vec<String> = differing.keys().take(20).map(ToString::to_string).collect();
            workspace.inbox.tell(&format!("The user went back in time, so these files differ from what you saw: {}. Read again before you edit there.", names.join(", ")));
        }
        let what = match parts {
            Parts::Both => "The conversation and the draft are",
            Parts::Conversation => "The conversation is",
            Parts::Draft => "The draft is",
        };
        let applied =
            if last_applied > id { " What was applied since stays in your files; /undo reverses it." } else { "" };
        recorder.notice(
            Level::Info,
            format!("{what} back at {id} ({}). /restore {undo} takes this back.{applied}", checkpoint.label),
        );
        if parts != Parts::Draft {
            self.shared.introduce()?;
        }
        Ok(())
    }
}

/// The conversation of `state`, in which calls that had not run by then have a result that says so.
fn whole_conversation(state: &State) -> Conversation {
    let mut messages = state.conversation.clone();
    messages.extend(state.unanswered_calls().into_iter().map(|id| {
        let text = "Not run: the user went back to before this call.".into();
        Arc::new(Message { role: Role::Tool, blocks: vec![Block::Result { id, text, is_error: true }] })
    }));
    Conversation { messages, plan: state.plan.clone(), pinned: state.pinned.clone() }
}

impl Shared {
    /// Tells the agent where it works, unless its conversation says so already.
    pub(super) fn introduce(&self) -> Result<()> {
        let workspace = &self.workspace;
        let project = &self.workspace.project;
        let mut notes = Vec::new();
        if !project.started_in.as_os_str().is_empty() {
            notes.push(format!("The user is working in the folder {}.", project.started_in.display()));
        }
        if let Some(seat) = project.seat.as_ref().map(|name| crate::journal::load_seat(project, name)).transpose()? {
            notes.push(seat.for_model());
            workspace
                .recorder
                .emit_from(|state| (state.seat.as_ref() != Some(&seat)).then_some(Event::SeatTaken { seat }));
        }
        notes.iter().for_each(|note| workspace.inbox.tell_once(note));
        Ok(())
    }

    pub(super) fn save(&self, title: &str) -> Result<()> {
        let recorder = &self.workspace.recorder;
        let (id, known) = recorder.read(|state| (state.session.clone(), state.title.clone()));
        recorder.emit(Event::Titled { title: first_line(&self.workspace.secrets.redact(title)).unwrap_or(known) });
        recorder.sync()?;
        recorder.notice(
            Level::Info,
            format!("Saved, as everything is by itself. `galley resume {id}` opens this session."),
        );
        Ok(())
    }

    pub(super) fn checkpoint(&self, name: &str) {
        let name = first_line(&self.workspace.secrets.redact(name)).unwrap_or_else(|| "by hand".to_owned());
        let id = self.workspace.recorder.emit(Event::Checkpointed { name });
        self.workspace.recorder.notice(Level::Info, format!("Checkpoint {id} is made. /restore {id} goes back to it."));
    }

    pub(super) fn list_checkpoints(&self) -> Result<()> {
        let choices: Vec<Choice> = self.workspace.recorder.read(|state| {
            let choices = state.checkpoints.iter().rev().map(|checkpoint| Choice {
                label: format!("{:>4}  {}", checkpoint.id, checkpoint.label),
                detail: age(checkpoint.at),
                command: format!("/restore {} ?", checkpoint.id),
            });
            choices.collect()
        });
        self.offer("Checkpoints", choices, NotNow("There is no checkpoint yet. /checkpoint NAME makes one."))
    }

    pub(super) fn list_parts(&self, id: &str) -> Result<()> {
        let parts = [
            ("both", "the conversation and the draft"),
            ("draft", "the agent remembers everything"),
            ("conversation", "the draft stays as it is"),
        ];
        let choices = parts.map(|(label, detail)| Choice {
            label: label.to_owned(),
            detail: detail.to_owned(),
            command: format!("/restore {id} {label}"),
        });
        self.workspace.recorder.emit(Transient::Choices { title: format!("Restore {id}"), choices: choices.into() });
        Ok(())
    }

    pub(super) fn list_sessions(&self) -> Result<()> {
        let own = self.workspace.recorder.read(|state| state.session.clone());
        let others =
            list_sessions(&self.workspace.project).take(LISTED_SESSIONS).flatten().filter(|card| card.id != own);
        let choices: Vec<Choice> = others
            .map(|card| Choice { detail: card.facts(), command: format!("/resume {}", card.id), label: card.title })
            .collect();
        self.offer(
            &count(choices.len(), "other session", "other sessions"),
            choices,
            NotNow("There is no other session."),
        )
    }

    pub(super) fn offer(&self, title: &str, choices: Vec<Choice>, if_none: NotNow) -> Result<()> {
        ensure!(!choices.is_empty(), if_none);
        self.workspace.recorder.emit(Transient::Choices { title: title.to_owned(), choices });
        Ok(())
    }
}
