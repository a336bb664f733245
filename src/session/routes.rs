//! Which workflow serves each request, and in which slot. A new request needs one arm in `job_for`.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::job::{Job, Step};
use super::offers::Offer;
use super::parts::SessionParts;
use super::setup::Setup;
use super::slot::Slot;
use super::workflows::apply::{self, ApplyOptions};
use super::workflows::turn::{self, Trigger};
use super::workflows::{
    checkpoints, checks, compaction, completion, export, goal, history, history_review, ignored_files, inspect, kind,
    models, modes, offers, packs, recipes, review, reviewer, sessions, startup, user_command, watch,
};
use crate::apply::transaction::ApplyLock;
use crate::apply::undo;
use crate::draft::DrawnEntry;
use crate::protocol::{Drawn, Models, Pack, Reply, Request, SessionKind, Transient, Undo};
use crate::repo::Hash;
use crate::workspace::Workspace;

/// `None` for `Cancel`, which the actor carries out itself.
pub fn job_for(request: Request) -> Option<Job> {
    use Slot::*;
    Some(match request {
        Request::Cancel => return None,
        Request::Send(text) => send(text),
        Request::SaveInput(text) => on_workspace(Input, move |workspace| history::save_input(workspace, text)),
        Request::AddToHistory(line) => on_workspace(Input, move |workspace| history::add(workspace, &line)),
        Request::ListHistory => on_workspace(Input, |workspace| history::list(&workspace.project).map(Reply::History)),
        Request::Answer { question, answer } => Job::new(Answer, move |parts, _| {
            Ok(parts.offers.answer(&parts.workspace.questions, question, answer).map(accept))
        }),

        Request::Decide { file, lines, decision, overrule } => {
            let conflicts = if overrule { review::Conflicts::Overrule } else { review::Conflicts::Refuse };
            on_workspace(Draft, move |workspace| review::decide(&workspace.draft, &file, lines, decision, conflicts))
        }
        Request::AcceptPending { files, history } => {
            on_workspace(Draft, move |workspace| review::accept_pending(&workspace.draft, &files, history))
        }
        Request::DecideHistory { entries, decision } => {
            on_workspace(Draft, move |workspace| history_review::decide(&workspace.draft, entries, decision))
        }
        Request::CommentOnEntry { entry, lines, text } => on_workspace(Draft, move |workspace| {
            history_review::comment(&workspace.draft, entry, lines.as_ref(), &text)
        }),
        Request::Reword { commit, message } => reword(commit, message),
        Request::DiscardHistory => Job::new(DraftQuery, |parts, _| {
            sessions::require_idle(&parts.workspace.recorder)?;
            offers::offer_discard(&parts.workspace, &parts.offers)
        }),
        Request::Comment { file, lines, text } => {
            on_workspace(Draft, move |workspace| review::comment(&workspace.draft, &file, &lines, &text))
        }
        Request::EditHunk { file, hunk, text } => {
            on_workspace(Draft, move |workspace| review::edit_hunk(workspace, &file, hunk, &text))
        }
        Request::SendReview => on_workspace(Draft, |workspace| {
            review::send(workspace)?;
            Ok(take_turn(Trigger::Message))
        }),
        Request::Apply { files, history, commit } => apply_accepted(files, history, commit),
        Request::SuggestCommitMessage => on_workspace(DraftQuery, |_| {
            Ok(Job::new(CommitMessage, |parts, cancel| {
                parts.with_apply_context(cancel, apply::suggest_commit_message).map(Reply::CommitMessage)
            }))
        }),
        Request::Undo(Undo::Reverse(id)) => on_workspace(Write, move |workspace| {
            let slot = if waits_for_another_apply(workspace) { SlowWrite } else { Write };
            Ok(Job::new(slot, move |parts, cancel| {
                let outcome =
                    parts.with_apply_context(cancel, |context| apply::apply(context, &ApplyOptions::undo(id)))?;
                offers::offer_revert_commit(&parts.workspace.questions, &parts.offers, outcome);
                Ok(())
            }))
        }),
        Request::Undo(Undo::List) => on_workspace(DraftQuery, |workspace| {
            Ok(Reply::Applies(inspect::applies(&undo::history(&workspace.project))))
        }),
        Request::Undo(Undo::Preview(id)) => {
            on_workspace(DraftQuery, move |workspace| inspect::preview_undo(&workspace.project, id))
        }

        Request::ListRecipes => on_workspace(Query, |workspace| Ok(Reply::Recipes(recipes::list(workspace)))),
        Request::RunRecipe(id) => when_idle(|_| Ok(run_recipe(id))),
        Request::Test => Job::new(Check, |parts, cancel| checks::test_accepted(&parts.workspace, cancel)),
        Request::Blame => Job::new(Check, |parts, cancel| checks::blame(&parts.workspace, cancel)),
        Request::AskReviewer => Job::new(Reviewer, |parts, cancel| reviewer::review(parts.agent_context(), cancel)),
        Request::Pack(request) => pack_job(request),
        Request::Shell(line) => Job::new(Command, move |parts, cancel| {
            user_command::run(&parts.workspace, &line, cancel);
            Ok(())
        }),
        Request::ListIgnoredFiles => {
            on_workspace(Query, |workspace| ignored_files::list(&workspace.recorder).map(Reply::IgnoredFiles))
        }
        Request::Take(path) => {
            Job::new(Command, move |parts, cancel| ignored_files::take(&parts.workspace, &path, cancel))
        }

        Request::Save(title) => on_workspace(Input, move |workspace| sessions::save(workspace, &title)),
        Request::Export(file) => on_workspace(Query, move |workspace| export::export(workspace, &file)),
        Request::ListSessions => on_workspace(Query, |workspace| sessions::list(workspace).map(Reply::Sessions)),
        Request::Resume(id) => when_idle(move |workspace| {
            let next = sessions::reopen(workspace, &id)?;
            Ok(Job::lifecycle(|lifecycle| lifecycle.switch(next).map(Step::from)))
        }),
        Request::Clear => when_idle(checkpoints::clear),
        Request::Checkpoint(name) => on_workspace(Input, move |workspace| checkpoints::create(workspace, &name)),
        Request::ListCheckpoints => {
            on_workspace(Query, |workspace| checkpoints::list(&workspace.recorder).map(Reply::Checkpoints))
        }
        Request::Restore { checkpoint, parts: Some(parts) } => {
            when_idle(move |workspace| checkpoints::restore(workspace, &checkpoint, parts))
        }
        Request::Restore { checkpoint, parts: None } => {
            on_workspace(Query, |_| Ok(checkpoints::list_parts(checkpoint)))
        }

        Request::Complete(query) => on_workspace(Completion, |workspace| Ok(completion::complete(workspace, query))),
        Request::ListSavedPrompts => {
            on_workspace(Query, |workspace| Ok(Reply::SavedPrompts(crate::agent::saved_prompts::list(workspace))))
        }
        Request::Compact(focus) => on_workspace(Input, |workspace| {
            compaction::announce_delay(&workspace.recorder);
            Ok(Job::new(Agent, move |parts, cancel| compaction::compact(parts.agent_context(), &focus, cancel)))
        }),
        Request::ShowContext => {
            Job::new(Query, |parts, _| Ok(inspect::context(&parts.workspace, parts.toolbox.registry())))
        }

        Request::ListApprovals => on_workspace(Query, |_| Ok(Reply::Approvals(modes::list_approvals()))),
        Request::SetApproval(approval) => {
            on_workspace(Input, move |workspace| modes::set_approval(workspace, approval))
        }
        Request::ToggleAskOnly => on_workspace(Input, modes::toggle_ask_only),
        Request::Models(request) => models_job(request),
        Request::ShowTools => Job::new(Query, |parts, cancel| {
            parts.toolbox.extensions().load(&parts.workspace, cancel);
            Ok(Reply::Tools(parts.toolbox.registry().summaries()))
        }),
        Request::ShowServers => Job::new(Query, |parts, _| Ok(Reply::Servers(parts.toolbox.servers().summaries()))),
        Request::RestartServer(name) => Job::new(Query, move |parts, _| {
            inspect::restart_server(parts.toolbox.servers(), &parts.workspace.recorder, &name)
        }),
        Request::ShowStats => {
            on_workspace(Query, |workspace| Ok(Reply::Stats(workspace.recorder.read(|state| state.stats))))
        }
        Request::ShowConfig => {
            on_workspace(Query, |workspace| Ok(Reply::Settings(inspect::settings(&workspace.config.get()))))
        }
        Request::Trust => Job::new(Input, |parts, _| offers::offer_trust(&parts.workspace, &parts.offers)),
    })
}

/// Opens the session, and goes on to the work that it starts with.
pub fn open(setup: Setup) -> Job {
    let first = match &setup.start.kind {
        SessionKind::Goal { goal } => Some(send(goal.clone())),
        SessionKind::Recipe { id } => Some(run_recipe(id.clone())),
        _ if setup.start.runs_checks && !setup.start.draft.is_empty() => Some(check_proposal()),
        _ => None,
    };
    Job::lifecycle(|lifecycle| {
        lifecycle.open(setup, None)?;
        Ok(first.into())
    })
}

/// The slow part of opening an attended session, which no request has to wait for.
pub fn after_opening(is_new: bool) -> [Job; 3] {
    let report = Job::new(Slot::Background, move |parts, _| {
        if !parts.workspace.config.get().trust.is_granted() {
            offers::offer_trust(&parts.workspace, &parts.offers)?;
        }
        parts.workspace.approvals.announce_guards();
        goal::show(&parts.workspace);
        if is_new {
            startup::mention_last_draft(&parts.workspace);
        }
        Ok(())
    });
    let keep_looking = Job::new(Slot::Background, |parts, cancel| {
        models::wait_for_local_server(&parts.workspace, &parts.model, cancel);
        Ok(())
    });
    [report, connect(), keep_looking]
}

pub fn tree_changed() -> Job {
    Job::new(Slot::Draft, |parts, _| {
        watch::take_in_saves(&parts.workspace);
        offers::update_move_offer(&parts.workspace, &parts.offers);
        Ok(())
    })
}

pub fn close() -> Job {
    Job::lifecycle(|lifecycle| {
        lifecycle.close();
        Ok(Reply::Done.into())
    })
}

/// A short job that needs only the workspace.
fn on_workspace<T: Into<Step>>(slot: Slot, work: impl FnOnce(&Workspace) -> Result<T> + Send + 'static) -> Job {
    Job::new(slot, |parts, _| work(&parts.workspace))
}

/// A job that is refused while the agent or a command is at work, and that nothing overtakes.
fn when_idle<T: Into<Step>>(work: impl FnOnce(&Workspace) -> Result<T> + Send + 'static) -> Job {
    on_workspace(Slot::Input, |workspace| {
        sessions::require_idle(&workspace.recorder)?;
        Ok(on_workspace(Slot::Exclusive, work))
    })
}

/// The message is journalled at once. Its turn waits for the agent's slot.
fn send(text: String) -> Job {
    on_workspace(Slot::Input, move |workspace| Ok(turn::receive(workspace, &text).map(take_turn)))
}

fn take_turn(trigger: Trigger) -> Job {
    Job::new(Slot::Agent, move |parts, cancel| {
        let has_proposal = turn::run(parts.agent_context(), &trigger, cancel) == turn::Ending::GoalProposed;
        Ok(if has_proposal && parts.runs_checks { Step::DoneThen(check_proposal()) } else { Reply::Done.into() })
    })
}

fn check_proposal() -> Job {
    Job::new(Slot::Check, |parts, cancel| checks::check_proposal(&parts.workspace, cancel))
}

fn run_recipe(id: String) -> Job {
    Job::new(Slot::Agent, move |parts, cancel| recipes::run(parts.agent_context(), &id, cancel).map(Reply::RecipeRan))
}

fn connect() -> Job {
    Job::new(Slot::Connect, |parts, cancel| {
        models::try_to_connect(&parts.workspace, &parts.model, cancel);
        Ok(())
    })
}

/// As an apply, it changes slot if it has to wait for a command. It runs even if cancelled, to give the message back.
fn reword(commit: DrawnEntry, message: String) -> Job {
    let work = move |parts: &SessionParts, cancel: &CancellationToken| {
        history_review::reword(&parts.workspace, commit, &message, cancel)
    };
    let job = Job::new(Slot::Write, move |parts, cancel| {
        if parts.workspace.commands.is_running() {
            return Ok(Step::Next(Job::new(Slot::SlowWrite, work).even_if_cancelled()));
        }
        work(parts, cancel).map(Step::from)
    });
    job.even_if_cancelled()
}

/// A plain apply is done in order, so that the keys after it act on the draft as it leaves it. One that may take long
/// changes slot, so that the user can still take a decision back.
fn apply_accepted(files: Vec<Drawn>, history: Hash, commit: Option<String>) -> Job {
    Job::new(Slot::Write, move |parts, cancel| {
        let draft = parts.workspace.draft.snapshot();
        let accepted = match commit {
            Some(_) => apply::accepted_for_commit(&parts.workspace, &files, history)?,
            None => apply::accepted_as_drawn(&draft, &files, history)?,
        };
        let is_plain = commit.is_none() && draft.history().is_empty();
        if is_plain && !parts.workspace.commands.is_running() && !waits_for_another_apply(&parts.workspace) {
            return apply_now(parts, accepted, commit, cancel);
        }
        Ok(Step::Next(Job::new(Slot::SlowWrite, move |parts, cancel| apply_now(parts, accepted, commit, cancel))))
    })
}

/// Whether another session or another Galley is writing the project's files. If so, the user is told.
fn waits_for_another_apply(workspace: &Workspace) -> bool {
    let is_taken = ApplyLock::is_taken(&workspace.project);
    if is_taken {
        workspace.recorder.emit(Transient::Hint("Waiting for another apply in this project to end.".to_owned()));
    }
    is_taken
}

/// A goal's tests follow in the checks' slot.
fn apply_now(parts: &SessionParts, accepted: Hash, commit: Option<String>, cancel: &CancellationToken) -> Result<Step> {
    let options = ApplyOptions::reviewed(accepted, commit);
    let goal = parts.with_apply_context(cancel, |context| review::apply(context, &parts.offers, &options))?;
    let Some(applied) = goal else { return Ok(Reply::Done.into()) };
    let finish =
        Job::new(Slot::Check, |parts, cancel| kind::finish_goal(&parts.workspace, Ok(applied), cancel).map(drop));
    Ok(Step::DoneThen(finish.even_if_cancelled()))
}

/// The work that the user has said yes to.
fn accept(offer: Offer) -> Job {
    match offer {
        Offer::Trust(config) => Job::new(Slot::Input, move |parts, _| {
            offers::trust(&parts.workspace, parts.toolbox.servers(), &parts.model, &config)?;
            Ok(Step::DoneThen(connect()))
        }),
        Offer::MoveDraft { .. } => on_workspace(Slot::Draft, offers::move_draft),
        Offer::Rebase(stale) => {
            on_workspace(Slot::Input, move |workspace| offers::rebase_request(workspace, &stale).map(send))
        }
        Offer::DiscardHistory(discard) => when_idle(move |workspace| discard.carry_out(workspace)),
        Offer::Install(line) => Job::new(Slot::Install, move |parts, cancel| {
            offers::install(&parts.workspace, &line, cancel);
            Ok(())
        }),
        Offer::CommitRevert { undone, undo } => Job::new(Slot::SlowWrite, move |parts, cancel| {
            apply::commit_revert(&parts.workspace, &undone, &undo, cancel).map(drop)
        }),
    }
}

fn pack_job(request: Pack) -> Job {
    match request {
        Pack::List => on_workspace(Slot::Query, |workspace| Ok(Reply::Packs(packs::list(&workspace.config.get())))),
        Pack::Inspect(name) => {
            on_workspace(Slot::Query, move |workspace| packs::inspect(&workspace.config.get(), &name).map(Reply::Pack))
        }
        Pack::Create { name, in_project } => {
            on_workspace(Slot::Input, move |workspace| packs::create(workspace, &name, in_project))
        }
        Pack::Run { name, task } => when_idle(move |workspace| {
            packs::queue_task(workspace, &name, &task);
            Ok(take_turn(Trigger::Pack(name)))
        }),
    }
}

fn models_job(request: Models) -> Job {
    Job::new(Slot::Models, |parts, cancel| models::handle(&parts.workspace, &parts.model, request, cancel))
}
