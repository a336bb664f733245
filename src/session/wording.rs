//! A commit's message, and the record of where its change came from.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::Shared;
use crate::apply::{self, Style};
use crate::config::spelling;
use crate::draft::{Draft, Write};
use crate::journal::{record_in, shorten};
use crate::model::Prompt;
use crate::patch;
use crate::protocol::{Attestation, Block, Event, Level, Message, Role};
use crate::repo::{Hash, Layer};
use crate::text::decode_with_lf;

const SUBJECT_PROMPT: &str = include_str!("../../assets/prompts/subject.md");
const DIFF_TOKENS: u64 = 1_500;
/// Room for a model that reasons first.
const REPLY_TOKENS: u32 = 1_000;

/// What a caller says in place of the settings.
#[derive(Clone, Debug, Default)]
pub struct Wording {
    pub kind: Option<String>,
    pub scope: Option<String>,
    /// The project's file that holds the body.
    pub template: Option<String>,
}

pub fn patch_text(writes: &[Write]) -> Vec<u8> {
    patch::print(&Draft::of(writes.to_vec(), false))
}

impl Shared {
    /// `about` says what the change is for, if anything does.
    pub fn commit_message(&self, about: Option<&str>, writes: &[Write], wording: &Wording) -> String {
        let settings = &self.workspace.config.get().settings;
        let workspace = &self.workspace;
        let style = Style {
            settings: &settings.commit,
            is_conventional: settings.git.conventional,
            kind: wording.kind.as_deref(),
            scope: wording.scope.as_deref(),
        };
        let subject = apply::commit_message(
            about.map(|about| workspace.secrets.scrubber().request(about)).as_deref(),
            writes,
            &style,
        );
        let body = wording.template.as_ref().and_then(|name| {
            let complain = |error: anyhow::Error| {
                workspace.recorder.notice(Level::Warning, format!("The commit's template is left out: {error:#}"))
            };
            self.read_template(name).map_err(complain).ok()
        });
        body.filter(|body| !body.is_empty()).map_or(subject.clone(), |body| format!("{subject}\n\n{body}"))
    }

    fn read_template(&self, name: &str) -> Result<String> {
        let nothing = Layer::new();
        let view = self.workspace.project.view(&nothing);
        let version =
            view.read(&self.workspace.files.resolve(view, name)?)?.with_context(|| format!("{name} does not exist"))?;
        Ok(decode_with_lf(version.bytes()).replace('\0', "").trim().to_owned())
    }

    /// The message for the accepted lines. The model is asked only if `[commit] use_model` says so.
    pub(super) fn message_for(&self, accepted: &[Write], wording: &Wording, cancel: &CancellationToken) -> String {
        if let Some(mailed) = self.series.messages().pop().filter(|_| self.series.is(accepted)) {
            return mailed.text.trim_end().to_owned();
        }
        let settings = &self.workspace.config.get().settings.commit;
        let visible = || {
            accepted.iter().filter(|write| !self.workspace.secrets.is_private(&write.path)).cloned().collect::<Vec<_>>()
        };
        let about = settings
            .use_model
            .then(|| self.subject_by_model(&String::from_utf8_lossy(&patch_text(&visible())), cancel))
            .flatten();
        let wording =
            Wording { template: wording.template.clone().or(settings.template_body.clone()), ..wording.clone() };
        self.commit_message(about.or_else(|| self.title()).as_deref(), accepted, &wording)
    }

    /// `None` if there is no model, or what it says is no subject.
    pub fn subject_by_model(&self, diff: &str, cancel: &CancellationToken) -> Option<String> {
        let text = shorten(&self.workspace.secrets.redact(diff), DIFF_TOKENS).into();
        let messages = [Arc::new(Message { role: Role::User, blocks: vec![Block::Text { text }] })];
        let prompt = Prompt {
            system: SUBJECT_PROMPT.trim_end(),
            messages: &messages,
            max_tokens: Some(REPLY_TOKENS),
            ..Prompt::default()
        };
        let answer = self.model(cancel).ok()?.reply(&prompt, cancel, &mut |_| {}).ok()?.message.text();
        let line = answer.lines().map(|line| line.trim().trim_matches(['`', '"'])).find(|line| !line.is_empty())?;
        let is_subject = line.starts_with(char::is_alphabetic)
            && line.contains(' ')
            && !line.starts_with("diff ")
            && !line.ends_with(':');
        (is_subject && line.len() <= 120).then(|| line.to_owned())
    }

    pub(super) fn attestation_trailer(&self, patch: Hash) -> String {
        format!("{}: {patch}", self.workspace.config.get().inputs.others.trailer)
    }

    /// The files are written by now, so what fails here is a warning.
    pub(super) fn record_provenance(&self, patch: Hash, commit: Option<&str>, attests: bool) {
        let workspace = &self.workspace;
        let project = &self.workspace.project;
        let config = self.workspace.config.get();
        let note = || {
            commit
                .filter(|_| config.settings.git.use_notes)
                .map_or(Ok(()), |commit| apply::add_note(project, commit, &self.attestation_trailer(patch)))
        };
        let attest = || {
            workspace.approvals.announce_guards();
            let sbom = std::fs::read(project.own_path("sbom.cdx.json")).ok().map(Hash::of);
            let attestation = Attestation {
                head: project.git.as_ref().and_then(|git| git.head()),
                patch,
                sbom,
                versions: [
                    ("galley", Some(env!("CARGO_PKG_VERSION").to_owned())),
                    ("model", workspace.recorder.read(|state| Some(state.model.as_ref()?.name.clone()))),
                ]
                .into_iter()
                .filter_map(|(name, version)| Some((name.to_owned(), version?)))
                .collect(),
                profile: spelling(config.settings.policy.profile),
                sandbox: workspace.recorder.read(|state| state.guards.clone()),
            };
            let name = format!("attestations/{}/attest.jsonl", jiff::Timestamp::now().strftime("%Y%m%d"));
            record_in(
                project,
                &name,
                &config.inputs.folders.data,
                Event::Attested { attestation: Box::new(attestation) },
            )
            .map(drop)
        };
        for error in [note().err(), attests.then(attest).and_then(Result::err)].into_iter().flatten() {
            workspace.recorder.notice(Level::Warning, format!("The change's provenance is not recorded: {error:#}"));
        }
    }
}
