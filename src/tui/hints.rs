//! The keys that work now: the few on the bottom line, and all of them in the help.

use std::fmt::Write;

use ratatui::text::{Line, Span};

use super::action::Action::{self, *};
use super::app::{App, Pane};
use super::commands::COMMANDS;
use super::keymap::{Key, Scope};
use super::overlay::Overlay;
use super::text::width_of;
use crate::protocol::Outcome;

impl App {
    /// The most useful keys that fit, and always the one for help.
    pub fn hints(&self, width: usize) -> Line<'static> {
        let scopes = self.scopes();
        let theme = &self.look.theme;
        let spans = |(action, label): (Action, &'static str)| -> Vec<Span<'static>> {
            let keys = match self.keymap.name(&scopes, action) {
                // From the input, the way there is to leave it first.
                keys if keys.is_empty() && action == ShowDiff => {
                    format!("{} {}", self.keymap.name(&scopes, Back), self.keymap.name(&[Scope::NotTyping], action))
                }
                keys => keys,
            };
            if keys.is_empty() {
                Vec::new()
            } else {
                vec![Span::styled(format!(" {keys}"), theme.key), Span::raw(format!(" {label} "))]
            }
        };
        let help = spans((Help, Help.hint()));
        let mut line = Vec::new();
        for hint in self.useful_actions().into_iter().map(spans) {
            if width_of(&line) + width_of(&hint) + width_of(&help) <= width {
                line.extend(hint);
            }
        }
        [line, help].concat().into()
    }

    fn useful_actions(&self) -> Vec<(Action, &'static str)> {
        let plain = |actions: &[Action]| actions.iter().map(|action| (*action, action.hint())).collect::<Vec<_>>();
        let state = &self.state;
        let mut hints = Vec::new();
        match self.overlays.last() {
            Some(Overlay::Prompt(prompt)) => {
                return vec![(Submit, prompt.purpose.verb()), (Back, "cancel"), (NewLine, NewLine.hint())];
            }
            Some(Overlay::Picker(_)) => {
                return vec![(Submit, "choose"), (LaterMessage, "next"), (EarlierMessage, "previous"), (Back, "close")];
            }
            Some(Overlay::Page(_)) => {
                return [vec![(Back, "close")], plain(&[NextMatch, PreviousMatch, Down, Up, PageDown, Bottom, Search])]
                    .concat();
            }
            None => {}
        }
        if !self.typing && self.pattern_in(self.focus).is_some() {
            return [plain(&[NextMatch, PreviousMatch]), vec![(Back, "end search")]].concat();
        } else if self.watching.is_some() {
            let own = match self.focus {
                Pane::Diff => {
                    plain(&[NextHunk, PreviousHunk, NextFile, EarlierEvent, LaterEvent, Follow, Search, SideBySide])
                }
                Pane::Logs => vec![(Up, "earlier"), (Down, "later"), (Follow, Follow.hint()), (Open, "detail")],
                Pane::Plan | Pane::Chat => plain(&[Up, Down, EarlierEvent, LaterEvent, Follow]),
            };
            return [own, plain(&[NextPane, Zoom, Quit])].concat();
        }
        hints.extend(state.is_busy().then_some((Interrupt, Interrupt.hint())));
        if self.recipes.is_open {
            let ran = self.recipes.files.iter().flat_map(|_| plain(&[OpenDiff, Apply]));
            return hints.into_iter().chain(plain(&[DryRun])).chain(ran).chain(plain(&[Down, Up, Back])).collect();
        }
        let review = (!state.draft.is_empty()).then_some((ShowDiff, ShowDiff.hint()));
        match self.focus {
            Pane::Chat if self.typing => {
                let stopped = self.input.is_empty()
                    && state.last_outcome.as_ref().is_some_and(|outcome| *outcome != Outcome::Done);
                hints.push((
                    Submit,
                    if state.turn_running {
                        "queue"
                    } else if self.needs_a_model() {
                        "choose a model"
                    } else if stopped {
                        "go on"
                    } else {
                        "send"
                    },
                ));
                hints.extend(
                    review.into_iter().chain(plain(&[NewLine, NextPane, Palette])).chain([(Back, "leave input")]),
                );
            }
            Pane::Chat => hints.extend(review.into_iter().chain(plain(&[
                StartTyping,
                Search,
                Copy,
                ShowRecipes,
                Up,
                Down,
                NextPane,
                Zoom,
                Quit,
            ]))),
            Pane::Logs => hints.extend(
                [(Open, "detail")]
                    .into_iter()
                    .chain(plain(&[Up, Down, Follow]))
                    .chain(review)
                    .chain(plain(&[NextPane, Zoom, Quit])),
            ),
            Pane::Diff if self.diff.is_selecting() => {
                hints.extend(plain(&[Accept, Reject, Down, Up, MarkRange, Comment, TakeBack, Back]))
            }
            Pane::Diff if self.diff.search.is_some() => hints.extend(
                plain(&[NextMatch, PreviousMatch]).into_iter().chain([(Back, "end search"), (Accept, "accept")]),
            ),
            Pane::Diff if self.diff.is_on_conflict() => hints
                .extend([(Reject, "keep yours")].into_iter().chain(plain(&[Overrule, Edit, Comment, NextHunk, Apply]))),
            Pane::Diff if !state.draft.is_empty() => {
                let failing = state
                    .tests
                    .as_ref()
                    .is_some_and(|tests| !tests.result.passed && !tests.selection_changed && !tests.tree_changed);
                hints.extend(plain(&[
                    Accept,
                    Reject,
                    Apply,
                    if failing { Blame } else { Test },
                    SelectLines,
                    Comment,
                    Edit,
                    SendReview,
                    Commit,
                    TakeBack,
                    AskReviewer,
                    ListFiles,
                    Search,
                    SideBySide,
                ]));
            }
            Pane::Diff | Pane::Plan => {
                hints.extend(review.into_iter().chain(plain(&[ShowChat, ShowRecipes, NextPane, Zoom, Quit])))
            }
        }
        hints
    }

    pub fn help(&self) -> String {
        let scopes = self.scopes();
        let mut text = String::new();
        let mut section = |heading: &str, scopes: &[Scope]| {
            let _ = writeln!(text, "{heading}");
            for action in self.keymap.actions(scopes) {
                let keys: Vec<String> = self.keymap.keys(scopes, action).iter().map(Key::to_string).collect();
                let _ = writeln!(text, "  {:<17} {}", keys.join(" "), action.description());
            }
            text.push('\n');
        };
        let is_typing = scopes.contains(&Scope::Typing);
        section(&if is_typing { "While typing".to_owned() } else { format!("In {:?}", self.focus) }, &scopes);
        if is_typing {
            section("When not typing", &[Scope::NotTyping]);
        }
        if self.watching.is_some() {
            return text;
        }
        text += "In Chat\n  !COMMAND          Run your own command on the draft\n";
        for (name, arguments, description) in COMMANDS {
            let _ = writeln!(text, "  {:<17} {description}", format!("{name} {arguments}"));
        }
        for saved in &self.completion.saved_prompts {
            if COMMANDS.iter().all(|(name, ..)| *name != saved.name) {
                let _ = writeln!(text, "  {:<17} {}", format!("{} {}", saved.name, saved.arguments), saved.description);
            }
        }
        let gaps = self.state.guards.iter().flat_map(|guards| &guards.gaps);
        text.extend(gaps.map(|gap| format!("\nNot enforced here: {gap}")));
        text
    }
}
