//! Every action, declared once. The keymap, the hints and the help all come from this list.

use serde::{Deserialize, Serialize};

macro_rules! actions {
    ($($name:ident $hint:literal $description:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Action {
            $($name,)*
        }

        impl Action {
            #[cfg(test)]
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// A word or two for the bottom line.
            pub fn hint(self) -> &'static str {
                match self { $(Self::$name => $hint,)* }
            }

            pub fn description(self) -> &'static str {
                match self { $(Self::$name => $description,)* }
            }
        }
    };
}

impl Action {
    pub fn answers_a_question(self) -> bool {
        matches!(self, Self::Allow | Self::Deny | Self::AllowForSession)
    }

    /// Whether it answers, types or decides, none of which can be done on a journal that is only watched.
    pub fn needs_a_session(self) -> bool {
        self.answers_a_question() || (Self::StartTyping..=Self::SendReview).contains(&self)
    }

    /// Whether it sends, answers, decides, applies, runs or quits, none of which a paste may do.
    pub fn is_risky(self) -> bool {
        use Action::*;
        let decides =
            matches!(self, Accept | Reject | AcceptFile | RejectFile | AcceptPending | TakeBack | Overrule | Edit);
        let sends = matches!(self, Submit | SendReview | AskReviewer);
        let runs = matches!(self, DryRun | Test | Blame);
        self.answers_a_question() || decides || sends || runs || matches!(self, Apply | Commit | Quit)
    }
}

/// An action, and what the bottom line calls it.
pub type KeyHint = (Action, &'static str);

/// Each action with its usual label.
pub fn key_hints(actions: &[Action]) -> Vec<KeyHint> {
    actions.iter().map(|action| (*action, action.hint())).collect()
}

/// Which way to move or to search. Forward is down the screen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

impl Direction {
    pub fn reversed(self) -> Self {
        match self {
            Self::Forward => Self::Backward,
            Self::Backward => Self::Forward,
        }
    }
}

// The help and the palette list actions in this order, and `needs_a_session` takes a range of it.
actions! {
    Allow "allow" "Allow what is being asked",
    Deny "deny" "Deny it",
    AllowForSession "allow for session" "Allow this same command for the session, or this path for the project",

    Submit "send" "Send; while the agent works, queue for its next step",
    NewLine "new line" "Start a new line",
    EarlierMessage "history" "Move up, or bring back an earlier message",
    LaterMessage "history" "Move down, or to a later message",
    ClearInput "clear" "Clear what is typed",
    SearchHistory "search history" "Search the messages that you have sent",
    EditInput "editor" "Write the message in $VISUAL or $EDITOR",
    ReplayKeys "as keys" "Run keys that arrived together, and were taken for a paste, as keys",
    StartTyping "type" "Type a message",
    StartCommand "command" "Type a command",

    ShowRecipes "recipes" "List the recipes",
    DryRun "dry run" "Run the recipe on the draft; your files do not change",
    OpenDiff "open diff" "Review what the dry run changed",

    Accept "accept" "Accept the hunk, the selected lines or the entry of history, and go on",
    Reject "reject" "Reject them, and go on; in a conflict, keep your own lines",
    AcceptFile "accept file" "Accept the whole file, or a branch with its commits",
    RejectFile "reject file" "Reject the whole file",
    AcceptPending "accept all" "Accept all that is pending",
    TakeBack "take back" "Take back this hunk's decision, or else the last one",
    Overrule "take the draft's" "In a conflict, accept the draft's lines in place of yours",
    SelectLines "lines" "Decide line by line",
    MarkRange "range" "Start or drop a range of lines",
    Comment "comment" "Comment on the hunk, the selected lines or the entry",
    Edit "edit" "Edit the hunk in $VISUAL or $EDITOR, and accept the result; edit a commit's message",
    Test "test" "Run the tests on your files plus the accepted lines",
    Blame "blame" "Find the hunk that makes the tests fail",
    AskReviewer "reviewer" "Have the code_reviewer agent read the draft, and show its findings by their lines",
    Apply "apply" "Write the accepted lines to your files, and land the accepted history",
    Commit "commit" "Write the accepted lines and commit them alone",
    SendReview "send review" "Send your decisions and comments to the agent",
    NextHunk "next" "Next hunk",
    PreviousHunk "previous" "Previous hunk",
    NextPending "pending" "Next pending hunk",
    NextFile "next file" "Next file",
    PreviousFile "previous file" "Previous file",
    ListFiles "files" "List the commits and files, and jump to one",
    Fold "fold" "Fold or unfold the file or the commit",
    SideBySide "side by side" "Show old and new side by side, or in one column",
    MoreContext "more context" "Show more unchanged lines",
    LessContext "less context" "Show fewer unchanged lines",

    Search "search" "Search",
    NextMatch "next match" "Next match",
    PreviousMatch "previous match" "Previous match",
    Copy "copy" "Copy the hunk, the output, a message or a code block",
    Open "open" "Open what is selected",
    Follow "follow" "Follow the newest entry, or stop",
    EarlierEvent "earlier" "Show the panes as they were one event earlier",
    LaterEvent "later" "Show them one event later",

    Down "down" "Move down",
    Up "up" "Move up",
    PageDown "page down" "Move down a page",
    PageUp "page up" "Move up a page",
    Top "top" "Go to the start",
    Bottom "end" "Go to the end",
    Back "back" "Leave the input, the selection, the search or what was opened",
    ShowPlan "Plan" "Go to Plan",
    ShowDiff "review" "Go to Diff",
    ShowLogs "Logs" "Go to Logs",
    ShowChat "Chat" "Go to Chat",
    NextPane "next pane" "Next pane",
    PreviousPane "previous pane" "Previous pane",
    Expand "expand" "Show sub-agents' work and the model's reasoning in Chat, or fold them again",
    Zoom "zoom" "Give this pane the whole screen, or give it back",
    GoToQuestion "answer" "Go to the waiting question, and see all of it",
    Interrupt "cancel" "Cancel what is running; when idle, press twice to quit",
    Palette "palette" "List the actions that work here and every command, to pick one",
    Suspend "suspend" "Go back to the shell; `fg` returns",
    Help "help" "Show the keys that work here",
    Quit "quit" "Quit; the draft is kept",
}
