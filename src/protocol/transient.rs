//! What the engine tells a front end and never writes down.

use super::Step;
use crate::journal::State;
use crate::repo::RelPath;

/// Only for whoever is watching now; never written to the journal.
#[derive(Clone, Debug)]
pub enum Transient {
    /// More of the reply. The whole message follows as a lasting event.
    Text(String),
    Output {
        call: u64,
        text: String,
    },
    /// What is being waited for, in a few words; empty when that is over.
    Activity(String),
    /// The countdown to the next try of a request to the model. It is shown as an activity.
    Retrying(String),
    /// How far the search for a hunk to blame has come; empty when it is over.
    Progress(String),
    /// A short answer to a key.
    Hint(String),
    /// Something that the user asked to see.
    Page {
        title: String,
        text: String,
    },
    /// A list to pick from.
    Choices {
        title: String,
        choices: Vec<Choice>,
    },
    /// What `@query` may mean. Each choice's `command` is the whole mention.
    Completions {
        query: String,
        choices: Vec<Choice>,
    },
    SavedPrompts(Vec<SavedPrompt>),
    /// What the user has typed in this project, oldest first.
    History(Vec<String>),
    /// Each one's `command` is its id.
    Recipes(Vec<Choice>),
    /// The files that a recipe's dry run brought into the draft, and whether it also changed some that were there.
    RecipeRan {
        files: Vec<RelPath>,
        is_mixed: bool,
    },
    /// How many MCP servers there are.
    Servers {
        ready: usize,
        all: usize,
    },
    /// The project's `update_plan.yaml`.
    Goals(Vec<Step>),
    /// Asks for a text that is never shown or saved, and runs `command` with it as the last word.
    AskSecret {
        title: String,
        command: String,
    },
    /// `None` if there is nothing to commit.
    CommitMessage(Option<String>),
    /// Whether the disk is refusing the journal.
    Unsaved(bool),
    /// All that a reopened journal folds to.
    Restored(Box<State>),
}

#[derive(Clone, Debug)]
pub struct SavedPrompt {
    /// With its slash.
    pub name: String,
    pub arguments: String,
    pub description: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub label: String,
    pub detail: String,
    /// What picking it does, as it would be typed in Chat.
    pub command: String,
}
