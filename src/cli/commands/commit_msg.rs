//! `galley commit-msg`.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::apply::{self, Span};
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::progress::Detail;
use crate::session::Start;
use crate::session::workflows::apply::MessageStyle;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Describe what is staged, as is the default
    #[arg(long, conflicts_with = "from_ref")]
    from_staged: bool,
    /// Describe the change from this revision to HEAD
    #[arg(long, value_name = "REF")]
    from_ref: Option<String>,
    /// Such as feat or fix
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<String>,
    #[arg(long)]
    scope: Option<String>,
    /// Add the body that `[commit] template_body` names
    #[arg(long)]
    with_template: bool,
    /// Also write it to git's COMMIT_EDITMSG
    #[arg(long)]
    write: bool,
    /// Ask no model, even if there is one
    #[arg(long)]
    no_model: bool,
}

pub fn run(mut context: Context, arguments: Arguments) -> Result<Output> {
    // Without a model there is still a subject, so a server that is down is not waited for.
    context.config_mut().settings.backend.retries = 0;
    let span = arguments.from_ref.as_deref().map_or(Span::Staged, Span::ToHead);
    let writes = apply::changes(context.project(), span)?;
    ensure!(
        !writes.is_empty(),
        "there is no change to describe; stage one with `git add`, or give an earlier revision with --from-ref"
    );
    let template = context.config().settings.commit.template_body.clone().filter(|_| arguments.with_template);
    let style = MessageStyle { kind: arguments.kind, scope: arguments.scope, template };
    let shown_to_model = if arguments.no_model { None } else { Some(span) };
    let session = context.one_shot(Start::default(), Detail::Steps)?;
    let message = session.describe_git_change(shown_to_model, &writes, &style)?;
    let mut file = None;
    if arguments.write {
        file = Some(apply::write_message_file(context.project(), &message)?.display().to_string());
    }
    Ok(Output::success(&message, json!({"subject": message.lines().next(), "message": message, "msg_path": file})))
}
