//! The workbench's own state, and how the engine's events change it. It does no I/O: that is left as effects.

use std::sync::Arc;
use std::time::Instant;

use super::action::Action;
use super::chat::Chat;
use super::completion::Completion;
use super::diff::DiffPane;
use super::input::Input;
use super::keymap::Keymap;
use super::logs::Logs;
use super::overlay::{Among, Overlay, Page, Picker, Prompt, Purpose};
use super::plan::Plan;
use super::recipes::Recipes;
use super::watching::Watching;
use super::{Look, Scene};
use crate::draft::Lines;
use crate::journal::{Entry, Item, Move, State};
use crate::protocol::{Drawn, Event, Level, Record, Request, Role, Transient};
use crate::repo::Hash;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pane {
    Plan,
    Diff,
    Logs,
    Chat,
}

pub const PANES: [Pane; 4] = [Pane::Plan, Pane::Diff, Pane::Logs, Pane::Chat];

#[derive(Debug, PartialEq)]
pub enum Effect {
    Request(Request),
    /// Open this hunk's text in the user's editor.
    Edit(Drawn, usize, Vec<u8>),
    EditInput(String),
    Copy(String),
    SaveTheme(String),
    Suspend,
    LoadOutput(u64, Hash),
    /// Read the entries before this event from the journal.
    LoadOlder(u64),
    Move(Move),
    Quit,
}

pub struct App {
    pub state: State,
    pub look: Look,
    pub keymap: Keymap,
    pub project: String,
    pub effects: Vec<Effect>,
    /// There is no session: the panes show a journal, and nothing can be changed.
    pub watching: Option<Watching>,

    pub focus: Pane,
    /// The keyboard is in Chat's input.
    pub typing: bool,
    /// It was, until the user went to a question; it goes back with the last answer.
    pub left_the_input: bool,
    pub zoomed: bool,
    pub overlays: Vec<Overlay>,
    pub input: Input,
    pub completion: Completion,
    /// How many messages back the input is, and what had been typed before going back.
    pub recalled: Option<(usize, String)>,
    /// The lines that were sent, oldest first.
    pub typed: Vec<String>,
    pub recipes: Recipes,
    pub plan: Plan,
    pub diff: DiffPane,
    pub logs: Logs,
    pub chat: Chat,
    pub search: Option<super::search::Search>,
    /// Where each pane was last drawn.
    pub areas: Vec<(Pane, ratatui::layout::Rect)>,

    pub older: Vec<Arc<Entry>>,
    pub loading_older: bool,
    /// One line in answer to the last key, until the next.
    pub hint: Option<String>,
    /// The action that quits if it comes again at once.
    pub armed: Option<Action>,
    /// The question on the screen, since when, and whether all of it has been shown.
    pub question_shown: Option<(u64, Instant, bool)>,
    pub draft_changed: bool,
    /// Start in Diff if there turns out to be a draft, unless a key comes first.
    pub opens_on_draft: bool,
    pub started: Instant,
}

impl App {
    pub fn new(look: Look, keymap: Keymap, project: String, typed: &str) -> Self {
        Self {
            state: State::default(),
            look,
            keymap,
            project,
            effects: Vec::new(),
            watching: None,
            focus: Pane::Chat,
            typing: true,
            left_the_input: false,
            zoomed: false,
            overlays: Vec::new(),
            input: Input::with(typed),
            completion: Completion::default(),
            recalled: None,
            typed: Vec::new(),
            recipes: Recipes::default(),
            plan: Plan::default(),
            diff: DiffPane::default(),
            logs: Logs::default(),
            chat: Chat::default(),
            search: None,
            areas: Vec::new(),
            older: Vec::new(),
            loading_older: false,
            hint: None,
            armed: None,
            question_shown: None,
            draft_changed: false,
            opens_on_draft: false,
            started: Instant::now(),
        }
    }

    pub fn request(&mut self, request: Request) {
        self.effects.push(Effect::Request(request));
    }

    pub fn focus_on(&mut self, pane: Pane) {
        self.focus = pane;
        self.typing = pane == Pane::Chat && self.watching.is_none();
        self.left_the_input = false;
    }

    /// Whether there is work to cancel.
    pub fn is_busy(&self) -> bool {
        self.watching.is_none() && self.state.is_busy()
    }

    pub fn event(&mut self, record: &Record) {
        // An entry that the state lets go stays in reach while older ones are on the screen.
        let oldest = self.state.entries.front().filter(|_| !self.older.is_empty()).cloned();
        self.state.apply(record);
        self.older.extend(oldest.filter(|oldest| self.state.entries.front().is_some_and(|now| now.seq != oldest.seq)));
        match &record.event {
            Event::Decided { .. } => self.draft_changed = true,
            Event::DraftChanged { .. } => self.draft_arrived(),
            Event::Transient(Transient::Restored(state)) => {
                (self.chat, self.logs, self.diff, self.older) = Default::default();
                if self.input.is_empty() {
                    self.input = Input::with(&state.input);
                }
                self.opens_on_draft &= !state.draft.is_empty() && state.input.is_empty();
                self.draft_arrived();
            }
            Event::Message { message } if message.role == Role::Assistant && record.is_main() => {
                self.chat.reply_ended(record.seq)
            }
            Event::TurnEnded { outcome } => {
                self.chat.reply_ended(record.seq);
                self.diff.moved &= self.focus == Pane::Diff;
                self.draft_changed = true;
                self.say_outside_chat(outcome.problem());
            }
            Event::Applied { .. } | Event::Committed { .. } => {
                self.diff.moved = false;
                self.draft_changed = true;
                self.say_outside_chat(crate::journal::describe_apply_or_commit(&record.event));
            }
            Event::Notice { level: Level::Warning | Level::Error, text } => self.say_outside_chat(Some(text.clone())),
            Event::Blamed { hunk: Some(hunk), .. } if !self.diff.is_selecting() => self.diff.go_to_hunk(hunk),
            Event::CallFinished { call, .. } | Event::Transient(Transient::Output { call, .. }) => {
                self.refresh_detail(*call)
            }
            Event::Transient(Transient::Hint(text)) => self.hint = Some(text.clone()),
            Event::Transient(Transient::Page { title, text }) => {
                self.overlays.push(Overlay::Page(Page::new(title, text.as_bytes())))
            }
            Event::Transient(Transient::Choices { title, choices }) => {
                self.overlays.push(Overlay::Picker(Box::new(Picker::new(title, Among::Choices(choices.clone()), 0))));
            }
            Event::Transient(Transient::Completions { query, choices }) => self.completion.answered(query, choices),
            Event::Transient(Transient::SavedPrompts(prompts)) => self.completion.saved_prompts.clone_from(prompts),
            Event::Transient(Transient::History(lines)) => drop(self.typed.splice(..0, lines.iter().cloned())),
            Event::Transient(Transient::Recipes(list)) => self.recipes.list.clone_from(list),
            Event::Transient(Transient::RecipeRan { files, is_mixed }) => self.recipe_ran(files, *is_mixed),
            Event::Transient(Transient::AskSecret { title, command }) => {
                self.overlays.push(Overlay::Prompt(Box::new(Prompt {
                    title: title.clone(),
                    input: Input::hidden(),
                    purpose: Purpose::Secret(command.clone()),
                })));
            }
            Event::Transient(Transient::CommitMessage(message)) => self.suggest_commit_message(message.as_deref()),
            _ => {}
        }
    }

    /// The prompt is already open, so that keys typed right after `C` are not taken for decisions.
    fn suggest_commit_message(&mut self, message: Option<&str>) {
        if let Some(Overlay::Prompt(prompt)) = self.overlays.last_mut()
            && let Purpose::Commit { awaits_message, .. } = &mut prompt.purpose
        {
            match message {
                Some(message) if std::mem::take(awaits_message) => prompt.input.paste(message),
                Some(_) => {}
                None => drop(self.overlays.pop()),
            }
        }
    }

    fn draft_arrived(&mut self) {
        self.draft_changed = true;
        if std::mem::take(&mut self.opens_on_draft) {
            self.focus_on(Pane::Diff);
        }
    }

    /// Chat has it, but Chat may be out of sight.
    fn say_outside_chat(&mut self, text: Option<String>) {
        if self.focus != Pane::Chat && text.is_some() {
            self.hint = text;
        }
    }

    pub fn prompt(&mut self, title: String, text: &str, purpose: Purpose) {
        self.overlays.push(Overlay::Prompt(Box::new(Prompt { title, input: Input::with(text), purpose })));
    }

    /// Opens the entry that is selected in Logs.
    pub fn open_detail(&mut self) {
        let Some(entry) = self.logs.selected(&self.scene()) else { return };
        let seq = entry.seq;
        let title = if let Item::Call(call) = &entry.item { call.tool.clone() } else { "Notice".to_owned() };
        let mut page = Page::new(title, b"");
        page.call = Some(seq);
        self.overlays.push(Overlay::Page(page));
        self.refresh_detail(seq);
    }

    fn refresh_detail(&mut self, seq: u64) {
        if self.detail_of(seq).is_none() {
            return;
        }
        let scene = self.scene();
        let live = self.state.running.get(&seq);
        let (text, whole) = match scene.entry(scene.index_of(seq)).map(|entry| &entry.item) {
            Some(Item::Call(call)) => {
                let output = call.result.as_ref().map(|result| &*result.text).or(live.map(String::as_str));
                let output = output.unwrap_or("Galley stopped while this was running, so its outcome is not known.");
                (
                    format!("{}\n\n{output}", call.summary).trim_start().to_owned(),
                    call.result.as_ref().and_then(|result| result.output),
                )
            }
            Some(Item::Notice(_, text)) => (text.clone(), None),
            _ => return,
        };
        let follows = live.is_some();
        self.effects.extend(whole.map(|hash| Effect::LoadOutput(seq, hash)));
        if let Some(page) = self.detail_of(seq) {
            page.replace(Page::split(text.as_bytes()));
            if follows {
                page.act(Action::Bottom);
            }
        }
    }

    fn detail_of(&mut self, seq: u64) -> Option<&mut Page> {
        self.overlays.iter_mut().find_map(|overlay| match overlay {
            Overlay::Page(page) if page.call == Some(seq) => Some(page),
            _ => None,
        })
    }

    pub fn output_loaded(&mut self, call: u64, lines: Lines) {
        if let Some(page) = self.detail_of(call) {
            page.replace(lines);
        }
    }

    /// Asks for older entries when a pane has been scrolled to its first, and lets them go when none needs them.
    pub fn page_history(&mut self) {
        let wanted = std::mem::take(&mut self.chat.wants_older) | std::mem::take(&mut self.logs.wants_older);
        if !self.chat.is_scrolled() && self.logs.is_following() {
            self.older = Vec::new();
            self.loading_older = false;
        } else if wanted && self.state.has_older_entries && !self.loading_older {
            self.loading_older = true;
            self.effects.extend(self.scene().entry(0).map(|first| Effect::LoadOlder(first.seq)));
        }
    }

    pub fn older_loaded(&mut self, mut entries: Vec<Arc<Entry>>) {
        let first = self.scene().entry(0).map_or(0, |first| first.seq);
        entries.retain(|entry| entry.seq < first);
        // Once the journal has no more, it is not asked again.
        self.loading_older = entries.is_empty();
        self.older.splice(..0, entries);
    }

    pub fn scene(&self) -> Scene<'_> {
        Scene {
            state: &self.state,
            older: &self.older,
            look: &self.look,
            spinner: self.spinner(),
            read_only: self.watching.is_some(),
        }
    }

    pub fn spinner(&self) -> &'static str {
        const FRAMES: [&str; 8] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧"];
        if self.watching.is_some() {
            return "…";
        }
        FRAMES[(self.started.elapsed().as_millis() / 120) as usize % FRAMES.len()]
    }
}
