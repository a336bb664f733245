//! What a session tells a front end and never writes down.

use super::Step;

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
    /// A line for the foot of the screen, such as why a request has to wait.
    Hint(String),
    /// How many MCP servers there are.
    Servers {
        ready: usize,
        all: usize,
    },
    /// The project's `update_plan.yaml`.
    Goals(Vec<Step>),
    /// Whether the disk is refusing the journal.
    Unsaved(bool),
}
