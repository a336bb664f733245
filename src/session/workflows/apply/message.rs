//! Commit messages: from the user, from a mail, or made up from the change and the request behind it.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::{ApplyContext, ApplyOptions, Approved, MessageStyle, Origin};
use crate::apply::{self, CommitMessage, CommitPlan, Span, SubjectStyle};
use crate::draft::{Draft, Write};
use crate::journal::{Entry, Item, shorten};
use crate::model::Prompt;
use crate::patch;
use crate::protocol::{Block, Level, Message, Role};
use crate::repo::{Layer, RelPath};
use crate::text::decode_with_lf;
use crate::workspace::Workspace;

const SUBJECT_PROMPT: &str = include_str!("../../../../assets/prompts/subject.md");
const DIFF_TOKENS: u64 = 1_500;
/// Room for a model that reasons first.
const REPLY_TOKENS: u32 = 1_000;
const MAX_SUBJECT_BYTES: usize = 120;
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
            let style = MessageStyle { kind: Some("chore".to_owned()), ..MessageStyle::default() };
            let text = compose(context.workspace, Some("take in what checks and hooks rewrote"), writes, &style);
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
pub(super) fn suggest(context: ApplyContext<'_>, writes: &[Write], style: &MessageStyle) -> String {
    let ApplyContext { workspace, origin, .. } = context;
    if origin.series.amounts_to(writes)
        && let Some(mailed) = origin.series.messages().pop()
    {
        return mailed.text.trim_end().to_owned();
    }
    let config = workspace.config.get();
    let settings = &config.settings.commit;
    let mut about = None;
    if settings.use_model {
        let mut visible = writes.to_vec();
        visible.retain(|write| !workspace.secrets.is_private(&write.path));
        about = ask_model(context, &String::from_utf8_lossy(&patch_text(&visible)));
    }
    let about = about.or_else(|| title(workspace, origin));
    let template = style.template.clone().or_else(|| settings.template_body.clone());
    compose(workspace, about.as_deref(), writes, &MessageStyle { template, ..style.clone() })
}

/// The message for a change that git already has, whose files are `writes`.
///
/// The model is shown the diff of `shown_to_model`. Without that, the message is made from the paths alone.
pub fn describe_git_change(
    context: ApplyContext<'_>,
    shown_to_model: Option<Span<'_>>,
    writes: &[Write],
    style: &MessageStyle,
) -> Result<String> {
    let workspace = context.workspace;
    let mut about = None;
    if let Some(span) = shown_to_model {
        let paths = writes.iter().map(|write| &write.path);
        let visible: Vec<&RelPath> =
            paths.filter(|path| !workspace.secrets.is_private(path)).take(MAX_DESCRIBED_FILES).collect();
        if !visible.is_empty() {
            about = ask_model(context, &apply::diff_of(&workspace.project, span, &visible)?);
        }
    }
    Ok(compose(workspace, about.as_deref(), writes, style))
}

/// `about` says what the change is for, if anything does.
fn compose(workspace: &Workspace, about: Option<&str>, writes: &[Write], style: &MessageStyle) -> String {
    let config = workspace.config.get();
    let subject_style = SubjectStyle {
        settings: &config.settings.commit,
        is_conventional: config.settings.git.conventional,
        kind: style.kind.as_deref(),
        scope: style.scope.as_deref(),
    };
    let about = about.map(|about| workspace.secrets.scrubber().request(about));
    let subject = apply::commit_subject(about.as_deref(), writes, &subject_style);
    let Some(template) = &style.template else { return subject };
    match read_template(workspace, template) {
        Ok(body) if body.is_empty() => subject,
        Ok(body) => format!("{subject}\n\n{body}"),
        Err(error) => {
            workspace.recorder.notice(Level::Warning, format!("The commit's template is left out: {error:#}"));
            subject
        }
    }
}

fn read_template(workspace: &Workspace, name: &str) -> Result<String> {
    let no_changes = Layer::new();
    let view = workspace.project.view(&no_changes);
    let file = view.read(&workspace.files.resolve(view, name)?)?.with_context(|| format!("{name} does not exist"))?;
    Ok(decode_with_lf(file.bytes()).replace('\0', "").trim().to_owned())
}

/// `None` if there is no model, or if its answer is no subject. A message can be made without it.
fn ask_model(context: ApplyContext<'_>, diff: &str) -> Option<String> {
    let text = shorten(&context.workspace.secrets.redact(diff), DIFF_TOKENS).into();
    let messages = [Arc::new(Message { role: Role::User, blocks: vec![Block::Text { text }] })];
    let prompt = Prompt {
        system: SUBJECT_PROMPT.trim_end(),
        messages: &messages,
        max_tokens: Some(REPLY_TOKENS),
        ..Prompt::default()
    };
    let reply = (context.model)().and_then(|model| Ok(model.reply(&prompt, context.cancel, &mut |_| {})?));
    let reply = reply.inspect_err(|error| tracing::warn!("no model worded the commit's subject: {error:#}")).ok()?;
    let answer = reply.message.text();
    let line = answer.lines().map(|line| line.trim().trim_matches(['`', '"'])).find(|line| !line.is_empty())?;
    let is_subject = line.starts_with(char::is_alphabetic)
        && line.contains(' ')
        && !line.starts_with("diff ")
        && !line.ends_with(':')
        && line.len() <= MAX_SUBJECT_BYTES;
    is_subject.then(|| line.to_owned())
}
