//! Where each reply of the session appears: in a page, a picker, a prompt, the input or the list of recipes.

use super::compositor::Compositor;
use crate::config::{Approval, spelling};
use crate::error::{ErrorCode, Failure};
use crate::journal::age;
use crate::protocol::{
    CheckpointSummary, Choice, Mention, ModelSummary, Parts, ProviderAction, ProviderSummary, RecipeSummary, Reply,
    SessionSummary,
};
use crate::text::count;
use crate::tui::describe;
use crate::tui::input::completion::Candidate;
use crate::tui::intent::{Intent, PageKind, Purpose};
use crate::tui::overlays::{Overlay, Page, Picker, PickerItem, Prompt};
use crate::tui::panes::recipes::RecipeRow;

pub fn show_reply(result: Result<Reply, Failure>, compositor: &mut Compositor) -> Option<Intent> {
    let reply = match result {
        Ok(reply) => reply,
        Err(failure) if failure.code == ErrorCode::NotNow => return Some(Intent::Hint(failure.message)),
        // Any other failure was a cancel, or has come as a notice.
        Err(_) => return None,
    };
    let composer = compositor.panes_mut().composer_mut();
    match reply {
        Reply::History(lines) => composer.add_earlier_history(&lines),
        Reply::SavedPrompts(prompts) => composer.set_saved_prompts(prompts),
        Reply::Completions { query, mentions } => {
            composer.set_mentions(&query, mentions.into_iter().map(candidate).collect())
        }
        Reply::Recipes(recipes) => compositor.recipes_mut().set_recipes(recipes.into_iter().map(recipe_row).collect()),
        Reply::RecipeRan(changes) => return Some(Intent::Hint(compositor.recipes_mut().finish_dry_run(changes))),
        reply => compositor.overlays_mut().open(overlay(reply)?),
    }
    None
}

/// Shows the reply to the request that the open commit prompt made for a message.
pub fn show_suggestion(result: Result<Reply, Failure>, compositor: &mut Compositor) -> Option<Intent> {
    if let Some(Overlay::Prompt(prompt)) = compositor.overlays_mut().top_mut()
        && matches!(prompt.purpose(), Purpose::Commit(_))
    {
        match &result {
            Ok(Reply::CommitMessage(message)) => prompt.suggest(message),
            // A message that the user has begun stays, unless there is nothing to commit.
            Err(failure) if failure.code == ErrorCode::NotNow || prompt.text_box().is_empty() => {
                compositor.overlays_mut().close_top();
            }
            _ => {}
        }
    }
    show_reply(result, compositor)
}

fn overlay(reply: Reply) -> Option<Overlay> {
    Some(match reply {
        Reply::Applies(applies) => page("Applies", describe::applies(&applies)),
        Reply::UndoPreview { apply, patch } => page(&format!("/undo {apply} would make this change"), patch),
        Reply::Packs(list) => page("Skills and packs", describe::packs(&list)),
        Reply::Pack(pack) => page(&pack.name, describe::pack(&pack)),
        Reply::Context(usage) => page("Context", describe::context(&usage)),
        Reply::Tools(tools) => page("Tools", describe::tools(&tools)),
        Reply::Servers(servers) => page("MCP servers", describe::servers(&servers)),
        Reply::Stats(stats) => page("This session", describe::stats(&stats)),
        Reply::Settings(report) => page("Settings", describe::settings(&report)),

        Reply::IgnoredFiles(paths) => picker("Take into the draft", paths, |path| (path, String::new())),
        Reply::Sessions(sessions) => {
            picker(&count(sessions.len(), "other session", "other sessions"), sessions, session_row)
        }
        Reply::Checkpoints(checkpoints) => picker("Checkpoints", checkpoints, checkpoint_row),
        Reply::RestoreParts { checkpoint, choices } => picker(&format!("Restore {checkpoint}"), choices, parts_row),
        Reply::Approvals(modes) => picker("Approval", modes, approval_row),
        Reply::Models(models) => picker("Model", models, model_row),
        Reply::Providers { action, choices } => {
            let title = match action {
                ProviderAction::Use => "Provider",
                ProviderAction::LogIn => "Log in to",
                ProviderAction::LogOut => "Log out of",
            };
            picker(title, choices, provider_row)
        }

        Reply::NeedsKey(prompt) => Prompt::new(format!("Key for {}", prompt.label), "", Purpose::Key(prompt)).into(),
        Reply::Done
        | Reply::History(_)
        | Reply::SavedPrompts(_)
        | Reply::Completions { .. }
        | Reply::CommitMessage(_)
        | Reply::Recipes(_)
        | Reply::RecipeRan(_) => return None,
    })
}

fn page(title: &str, text: impl AsRef<[u8]>) -> Overlay {
    Page::new(PageKind::Text, title, text).into()
}

/// A label, and the detail beside it.
type Row = (String, String);

/// Picking a choice sends its request.
fn picker<T>(title: &str, choices: Vec<Choice<T>>, row: fn(T) -> Row) -> Overlay {
    let items = choices.into_iter().map(|choice| {
        let (label, detail) = row(choice.item);
        PickerItem::new(label, detail, choice.request)
    });
    Picker::new(title, items.collect()).into()
}

fn session_row(session: SessionSummary) -> Row {
    (session.title.clone(), describe::session_facts(&session))
}

fn checkpoint_row(checkpoint: CheckpointSummary) -> Row {
    (format!("{:>4}  {}", checkpoint.id, checkpoint.label), age(checkpoint.at))
}

fn parts_row(parts: Parts) -> Row {
    let (label, detail) = match parts {
        Parts::Both => ("both", "the conversation and the draft"),
        Parts::Draft => ("draft", "the agent remembers everything"),
        Parts::Conversation => ("conversation", "the draft stays as it is"),
    };
    (label.to_owned(), detail.to_owned())
}

fn approval_row(approval: Approval) -> Row {
    let detail = match approval {
        Approval::Untrusted => "every command asks",
        Approval::OnRequest => "asks to leave the sandbox",
        Approval::OnFailure => "the same, after a confined try",
        Approval::AutoEdit => "applies hunks; asks to leave",
        Approval::Auto => "applies hunks; leaves unasked",
        Approval::Never => "applies hunks; never leaves",
        Approval::Yolo => "applies hunks; no sandbox",
    };
    (spelling(approval), detail.to_owned())
}

fn provider_row(provider: Option<ProviderSummary>) -> Row {
    match provider {
        Some(provider) => (provider.label.clone(), describe::provider_facts(&provider)),
        None => ("Automatic".to_owned(), "whichever local server is running".to_owned()),
    }
}

fn model_row(model: ModelSummary) -> Row {
    let facts = describe::model_facts(&model);
    match model.provider {
        Some(provider) => (model.name, format!("{provider} {facts}")),
        None => (model.name, facts),
    }
}

fn candidate(mention: Mention) -> Candidate {
    match mention.definition {
        Some(name) => Candidate { label: name, detail: mention.path.to_string(), text: mention.text },
        None => Candidate { label: mention.path.to_string(), detail: String::new(), text: mention.text },
    }
}

fn recipe_row(Choice { item: recipe, request }: Choice<RecipeSummary>) -> RecipeRow {
    let trust = if recipe.needs_trust { "(needs /trust) " } else { "" };
    RecipeRow { label: recipe.name, detail: format!("{trust}{}", recipe.description), request }
}
