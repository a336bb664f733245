//! `galley commit-msg`.

use anyhow::{Result, ensure};
use serde_json::json;

use super::errand::Shows;
use super::{Context, console};
use crate::apply::{self, Span};
use crate::session::{Review, Wording};

/// The model sees only the start of a large change in any case.
const DESCRIBED_FILES: usize = 50;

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

pub fn run(mut context: Context, arguments: Arguments) -> Result<u8> {
    // Without a model there is still a subject, so a server that is down is not waited for.
    context.config.settings.backend.retries = 0;
    let project = &context.project;
    let span = arguments.from_ref.as_deref().map_or(Span::Staged, Span::ToHead);
    let writes = apply::changes(project, span)?;
    ensure!(
        !writes.is_empty(),
        "there is no change to describe; stage one with `git add`, or give an earlier revision with --from-ref"
    );
    let errand = context.errand(Review::default(), Shows::Steps)?;
    let visible: Vec<_> = writes
        .iter()
        .map(|write| &write.path)
        .filter(|path| !errand.session.workspace.secrets.is_private(path))
        .take(DESCRIBED_FILES)
        .collect();
    let diff =
        (!arguments.no_model && !visible.is_empty()).then(|| apply::diff_of(project, span, &visible)).transpose()?;
    let about = diff.and_then(|diff| errand.session.subject_by_model(&diff, &errand.cancel));
    let template = context.config.settings.commit.template_body.clone().filter(|_| arguments.with_template);
    let message = errand.session.commit_message(
        about.as_deref(),
        &writes,
        &Wording { kind: arguments.kind, scope: arguments.scope, template },
    );
    let file = arguments.write.then(|| apply::write_message_file(project, &message)).transpose()?;
    let fields = json!({"subject": message.lines().next(), "message": message, "msg_path": file.map(|path| path.display().to_string())});
    console::finish(context.flags.json, &message, fields)
}
