//! Commit messages: from the user, from a mail, or made up from the change and the request behind it.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::model_message::{self, Material};
use super::{ApplyContext, ApplyOptions, Approved, MessageStyle, Origin};
use crate::apply::{self, CommitMessage, CommitPlan, LogStyle, Span, SubjectStyle};
use crate::draft::{Draft, Write};
use crate::journal::{Entry, Item};
use crate::patch;
use crate::protocol::{Level, Role};
use crate::repo::{Layer, RelPath};
use crate::text::decode_with_lf;
use crate::workspace::Workspace;

/// The model sees only the start of a large change in any case.
const MAX_DESCRIBED_FILES: usize = 50;

pub fn patch_text(writes: &[Write]) -> Vec<u8> {
    patch::print(&Draft::from_writes(writes.to_vec()))
}

/// What the change is called: its subject, or the first request since the last apply, or else the last request.
pub(super) fn title(workspace: &Workspace, origin: &Origin) -> Option<String> {
    let request = |entry: &Arc<Entry>| match &entry.item {
        Item::User(text) => Some(text.clone()),
        _ => None,
    };
    origin.subject.clone().or_else(|| {
        workspace.recorder.read(|state| {
            let mut since_apply = state.entries.iter().filter(|entry| entry.seq > state.last_applied);
            since_apply.find_map(request).or_else(|| state.entries.iter().rev().find_map(request))
        })
    })
}

/// One message for each commit of `plan`, whose last commit completes `writes`.
pub(super) fn for_commits(
    context: ApplyContext<'_>,
    options: &ApplyOptions<'_>,
    writes: &[Write],
    plan: Option<&CommitPlan>,
) -> Vec<CommitMessage> {
    let series = &context.origin.series;
    let is_whole_draft = matches!(options.approved, Approved::WholeDraft { .. });
    let mut messages = if is_whole_draft || series.amounts_to(writes) { series.messages() } else { Vec::new() };
    let is_one_short = plan.is_some_and(|plan| plan.commits() > messages.len());
    let typed = options.commit.message.clone();
    match messages.last_mut() {
        None => {
            let text = typed.unwrap_or_else(|| suggest(context, writes, &options.commit.style));
            // A part of a series is still its author's, while the draft holds nothing else.
            let author = series
                .sole_author()
                .filter(|_| series.amounts_to(&context.workspace.draft.snapshot().proposed_changes()));
            messages.push(CommitMessage { text, author });
        }
        Some(_) if is_one_short => {
            let about = Some("chore: take in what checks and hooks rewrote");
            let text = compose(context, about, None, writes, &MessageStyle::default()).subject;
            messages.push(CommitMessage::by_user(text));
        }
        Some(last) => {
            if let Some(typed) = typed {
                last.text = typed;
            }
        }
    }
    messages
}

/// The message for `writes`. The model is asked only if `[commit] use_model` says so.
fn suggest(context: ApplyContext<'_>, writes: &[Write], style: &MessageStyle) -> String {
    let uses_model = context.workspace.config.get().settings.commit.use_model.unwrap_or(false);
    suggest_with(context, writes, style, uses_model)
}

/// The message that `C` offers for editing.
pub(super) fn suggest_for_review(context: ApplyContext<'_>, writes: &[Write]) -> String {
    let workspace = context.workspace;
    let uses_model = workspace.config.get().settings.commit.use_model.unwrap_or_else(|| has_chosen_model(workspace));
    suggest_with(context, writes, &MessageStyle::default(), uses_model)
}

/// A session that only reviews a patch may have a model that Galley found by itself, or that the project names.
fn has_chosen_model(workspace: &Workspace) -> bool {
    let config = workspace.config.get();
    let is_named = ["backend.provider", "backend.base_url", "backend.model"].iter().any(|key| config.is_set(key));
    (is_named && !config.has_model_from_project())
        || workspace.recorder.read(|state| state.conversation.iter().any(|message| message.role == Role::Assistant))
}

fn suggest_with(context: ApplyContext<'_>, writes: &[Write], style: &MessageStyle, uses_model: bool) -> String {
    let ApplyContext { workspace, origin, .. } = context;
    if origin.series.amounts_to(writes)
        && let Some(mailed) = origin.series.messages().pop()
    {
        return mailed.text.trim_end().to_owned();
    }
    let mut diff = None;
    if uses_model {
        let mut visible = writes.to_vec();
        visible.retain(|write| !workspace.secrets.is_private(&write.path));
        diff = Some(String::from_utf8_lossy(&patch_text(&visible)).into_owned());
    }
    let Composed { subject, body } =
        compose(context, title(workspace, origin).as_deref(), diff.as_deref(), writes, style);
    let template = style.template.clone().or_else(|| workspace.config.get().settings.commit.template_body.clone());
    paragraphs([subject, body, template_text(workspace, template.as_deref())])
}

/// The subject and any template for a change that git already has, whose files are `writes`.
///
/// The model is shown the diff of `shown_to_model`. Without that, the message is made from the paths alone.
pub fn describe_git_change(
    context: ApplyContext<'_>,
    shown_to_model: Option<Span<'_>>,
    writes: &[Write],
    style: &MessageStyle,
) -> Result<String> {
    let workspace = context.workspace;
    let mut diff = None;
    if let Some(span) = shown_to_model {
        let paths = writes.iter().map(|write| &write.path);
        let visible: Vec<&RelPath> =
            paths.filter(|path| !workspace.secrets.is_private(path)).take(MAX_DESCRIBED_FILES).collect();
        if !visible.is_empty() {
            diff = Some(apply::diff_of(&workspace.project, span, &visible)?);
        }
    }
    let subject = compose(context, None, diff.as_deref(), writes, style).subject;
    Ok(paragraphs([subject, template_text(workspace, style.template.as_deref())]))
}

struct Composed {
    subject: String,
    /// Empty unless the model wrote one.
    body: String,
}

/// `about` says what the change is for, if anything does. The model is asked if there is a `diff` to show it.
fn compose(
    context: ApplyContext<'_>,
    about: Option<&str>,
    diff: Option<&str>,
    writes: &[Write],
    style: &MessageStyle,
) -> Composed {
    let workspace = context.workspace;
    let config = workspace.config.get();
    let examples = workspace.project.git.as_deref().map(apply::recent_subjects).unwrap_or_default();
    let style = SubjectStyle {
        settings: &config.settings,
        log: LogStyle::of(&examples),
        kind: style.kind.as_deref(),
        scope: style.scope.as_deref(),
    };
    let material = diff.map(|diff| Material { diff, request: about, examples: &examples, style: &style });
    let written = material.and_then(|material| model_message::ask(context, &material));
    let about = about.map(|about| workspace.secrets.scrubber().request(about));
    let descriptions: Vec<&str> =
        written.iter().map(|written| &written.subject).chain(&about).map(String::as_str).collect();
    let subject = apply::commit_subject(&descriptions, writes, &style);
    Composed { subject, body: written.map(|written| written.body).unwrap_or_default() }
}

fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// Empty if there is no template, or if it cannot be read.
fn template_text(workspace: &Workspace, name: Option<&str>) -> String {
    let Some(name) = name else { return String::new() };
    read_template(workspace, name).unwrap_or_else(|error| {
        workspace.recorder.notice(Level::Warning, format!("The commit's template is left out: {error:#}"));
        String::new()
    })
}

fn read_template(workspace: &Workspace, name: &str) -> Result<String> {
    let no_changes = Layer::new();
    let view = workspace.project.view(&no_changes);
    let file = view.read(&workspace.files.resolve(view, name)?)?.with_context(|| format!("{name} does not exist"))?;
    Ok(decode_with_lf(file.bytes()).replace('\0', "").trim().to_owned())
}
