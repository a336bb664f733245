//! The names of the panes, and which one has the keyboard.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PaneId {
    Plan,
    Diff,
    Logs,
    Chat,
}

impl PaneId {
    /// In the order of their numbers, and of Tab.
    pub const ALL: [Self; 4] = [Self::Plan, Self::Diff, Self::Logs, Self::Chat];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plan => "Plan",
            Self::Diff => "Diff",
            Self::Logs => "Logs",
            Self::Chat => "Chat",
        }
    }

    pub fn number(self) -> usize {
        self as usize + 1
    }

    pub fn next(self) -> Self {
        Self::ALL[(self as usize + 1) % Self::ALL.len()]
    }

    pub fn previous(self) -> Self {
        Self::ALL[(self as usize + Self::ALL.len() - 1) % Self::ALL.len()]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Focus {
    /// Keys are actions in this pane.
    Pane(PaneId),
    /// Keys are text in Chat's input.
    Typing,
    /// The user left Chat's input to answer a question, and goes back to it with the last answer.
    Answering,
}

impl Focus {
    pub fn pane(self) -> PaneId {
        match self {
            Self::Pane(pane) => pane,
            Self::Typing | Self::Answering => PaneId::Chat,
        }
    }
}
