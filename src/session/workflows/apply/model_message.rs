//! Has the model write a commit's message.

use std::sync::Arc;

use anyhow::Result;

use super::ApplyContext;
use crate::agent::fair_share;
use crate::apply::{ModelMessage, SubjectForm, SubjectStyle};
use crate::journal::{estimate_tokens, shorten};
use crate::model::Prompt;
use crate::protocol::{Message, Role};
use crate::text::count;

const PROMPT: &str = include_str!("../../../../assets/prompts/commit-message.md");
/// For a model that does not say how large its window is.
const ASSUMED_WINDOW: u64 = 4_096;
/// A local server reads a longer diff too slowly for a person who is waiting.
const MAX_DIFF_TOKENS: u64 = 6_000;
/// Fewer tokens than this show nothing of a file but its name.
const MIN_FILE_TOKENS: u64 = 80;
const REQUEST_TOKENS: u64 = 200;
const EXAMPLES: usize = 8;
const EXAMPLE_TOKENS: u64 = 40;
/// Room for a model that reasons first.
const REPLY_TOKENS: u32 = 1_000;

/// What the model is shown. All of it is redacted first.
pub(super) struct Material<'a> {
    /// A git diff without private files.
    pub diff: &'a str,
    pub request: Option<&'a str>,
    /// The log's latest subjects.
    pub examples: &'a [String],
    pub style: &'a SubjectStyle<'a>,
}

/// `None` if there is no model, or if its answer is no message. One can be made without it.
pub(super) fn ask(context: ApplyContext<'_>, material: &Material<'_>) -> Option<ModelMessage> {
    if material.diff.is_empty() {
        return None;
    }
    let answer = request_answer(context, material);
    let answer = answer.inspect_err(|error| tracing::warn!("no model wrote the commit's message: {error:#}")).ok()?;
    let branch = context.workspace.project.git.as_ref().and_then(|git| git.head_ref().ok()?);
    ModelMessage::read(&answer, &format!("{} {}", material.request.unwrap_or_default(), branch.unwrap_or_default()))
}

fn request_answer(context: ApplyContext<'_>, material: &Material<'_>) -> Result<String> {
    let model = (context.model)()?;
    let mut scrubber = context.workspace.secrets.scrubber();
    scrubber.learn(material.request.unwrap_or_default());
    let system = format!("{}\n\n{}", PROMPT.trim_end(), describe_style(material.style));

    let mut text = String::new();
    if !material.examples.is_empty() {
        text += "Recent subjects in this repository, as examples of style only:\n";
        for example in material.examples.iter().take(EXAMPLES) {
            text += &(shorten(&scrubber.text(example), EXAMPLE_TOKENS) + "\n");
        }
        text += "\n";
    }
    if let Some(request) = material.request {
        text += &format!("The request:\n{}\n\n", shorten(&scrubber.text(request), REQUEST_TOKENS));
    }
    let known_window = context.workspace.recorder.read(|state| state.window());
    let window = known_window.or(model.info().context_window).unwrap_or(ASSUMED_WINDOW);
    let reply_tokens = u64::from(REPLY_TOKENS).min(window / 4);
    // A tenth of the window allows for the error of the estimates.
    let room = (window - window / 10 - reply_tokens).saturating_sub(estimate_tokens(&system) + estimate_tokens(&text));
    text += &format!("The diff:\n{}", fit_diff(&scrubber.text(material.diff), room.min(MAX_DIFF_TOKENS)));

    let messages = [Arc::new(Message::plain(Role::User, &text))];
    let max_tokens = u32::try_from(reply_tokens).ok();
    let prompt = Prompt { system: &system, messages: &messages, max_tokens, ..Prompt::default() };
    let reply = model.reply(&prompt, context.cancel, &mut |_| {})?;
    let answer = reply.message.text();
    // The last paragraph of an answer that hit the length limit stops in mid-sentence.
    let whole = if reply.cut_off { answer.rsplit_once("\n\n").map_or("", |(whole, _)| whole) } else { &answer };
    Ok(scrubber.request(whole))
}

fn describe_style(style: &SubjectStyle<'_>) -> String {
    let form = match style.form() {
        SubjectForm::Conventional => "the Conventional Commit form `type(scope): summary`",
        SubjectForm::Area => "the form `area: summary`",
        SubjectForm::Plain => "no prefix",
    };
    let limit = style.settings.commit.max_subject.get();
    // Models count badly, so they are asked for less than the limit.
    format!("The subject has {form}, and at most {} characters.", limit - limit / 6)
}

/// The diff in about `tokens`. Small files stay whole and large ones are cut alike, so a lock file crowds out nothing.
fn fit_diff(diff: &str, tokens: u64) -> String {
    let starts: Vec<usize> = diff.match_indices("\ndiff --git ").map(|(at, _)| at + 1).collect();
    let bounds: Vec<usize> = [0].into_iter().chain(starts).chain([diff.len()]).collect();
    let files: Vec<&str> = bounds.windows(2).map(|pair| diff[pair[0]..pair[1]].trim_end()).collect();
    let (shown, left_out) = files.split_at(files.len().min((tokens / MIN_FILE_TOKENS).max(1) as usize));
    let share = fair_share(shown.iter().map(|file| estimate_tokens(file)), tokens);
    let mut parts: Vec<String> = shown.iter().map(|file| shorten(file, share)).collect();
    if !left_out.is_empty() {
        parts.push(format!("[and {}]", count(left_out.len(), "more file", "more files")));
    }
    parts.join("\n")
}
