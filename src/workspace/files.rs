//! The files as an agent may read them: the draft over the user's tree, without hidden paths or secrets.
//! Nothing here proposes a change; `FileEditor` does that.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use tokio_util::sync::CancellationToken;

use super::call_log::CallLog;
use super::closed_paths::ClosedPaths;
use super::draft_store::DraftStore;
use super::real_secrets::RealSecrets;
use super::secrets::Secrets;
use super::seen::SeenFiles;
use super::stages::Stages;
use crate::error::ErrorCode;
use crate::policy::is_credential_file;
use crate::repo::credentials::Masked;
use crate::repo::{Kind, Layer, PathError, Project, RelPath, Version, View};
use crate::stage::{StageRole, Visibility};

const MAX_SUGGESTIONS: usize = 3;
const MAX_PATHS_SEARCHED_FOR_SUGGESTIONS: usize = 20_000;
const MIN_SIMILARITY: f64 = 0.75;

pub(super) struct Parts {
    pub project: Project,
    pub stages: Arc<Stages>,
    pub secrets: Arc<Secrets>,
    pub calls: Arc<CallLog>,
    pub draft: Arc<DraftStore>,
    pub seen: Arc<SeenFiles>,
    pub real_secrets: Arc<RealSecrets>,
    pub closed_paths: Arc<ClosedPaths>,
}

pub struct AgentFiles {
    parts: Parts,
}

/// A file of the project, with stand-ins but not yet redacted.
pub struct DraftFile {
    pub path: RelPath,
    pub version: Version,
    /// Every file of the project that has stand-ins.
    pub stand_in_files: Vec<RelPath>,
}

impl AgentFiles {
    pub(super) fn new(parts: Parts) -> Self {
        Self { parts }
    }

    pub fn secrets(&self) -> &Secrets {
        &self.parts.secrets
    }

    /// The most bytes that one result may hold.
    pub fn result_budget(&self) -> usize {
        self.parts.calls.result_budget()
    }

    /// The draft as it is, without first merging the user's saves.
    pub fn unmerged_layer(&self) -> Layer {
        self.parts.draft.snapshot().proposed()
    }

    /// The draft with its real contents, for a caller that shows only names, or leaves out private files.
    pub fn layer(&self) -> Result<Layer> {
        self.parts.draft.layer()
    }

    /// The draft with stand-ins for secrets.
    pub fn masked_layer(&self) -> Result<Masked> {
        self.parts.draft.masked_layer()
    }

    pub fn view<'a>(&'a self, layer: &'a Layer) -> View<'a> {
        self.parts.project.view(layer)
    }

    /// The file that the model means by `name`, which need not exist.
    pub fn resolve(&self, view: View<'_>, name: &str) -> Result<RelPath> {
        let path = view.resolve(Path::new(name))?;
        if view.kind(&path) == Some(Kind::Folder) {
            bail!("{name} is a folder. Use list_dir to see its files.");
        }
        let path = RelPath::new(path)?;
        if self.parts.secrets.is_hidden(&path) {
            bail!("{path} is hidden from you by the user's settings. Ask the user to look at it.");
        }
        Ok(path)
    }

    /// Reads a file of the draft, or one that the agent's commands wrote to an ignored path. For that it waits until
    /// the agent's stage is free.
    pub fn read(&self, name: &str, cancel: &CancellationToken) -> Result<DraftFile> {
        self.read_with(name, |path| self.parts.stages.read_ignored(StageRole::Agent, path, cancel))
    }

    /// Reads a file of the draft, without waiting for a running command.
    pub fn read_from_draft(&self, name: &str) -> Result<DraftFile> {
        self.read_with(name, |_| Ok(None))
    }

    fn read_with(&self, name: &str, read_ignored: impl Fn(&RelPath) -> Result<Option<Version>>) -> Result<DraftFile> {
        let Masked { layer, files: stand_in_files, .. } = self.masked_layer()?;
        let view = self.view(&layer);
        let path = self.resolve(view, name)?;
        let on_stage = if layer.contains_key(&path) { Ok(None) } else { read_ignored(&path) };
        let version = match on_stage {
            Ok(None) => view.read(&path).map_err(anyhow::Error::from),
            Err(error) if ErrorCode::of(&error) == ErrorCode::Cancelled => return Err(error),
            other => other,
        };
        let version = version
            .with_context(|| format!("Use shell with head, tail or grep for {path}, which read_file cannot open"))?
            .ok_or_else(|| not_found(view, name))?;
        Ok(DraftFile { path, version, stand_in_files })
    }

    /// Records that the agent was shown this version, so that it hears of a later save.
    pub fn note_seen(&self, path: &RelPath, version: Version) {
        self.parts.seen.note(path, Some(version));
    }

    /// Tells the agent and the user, once each, that these files have stand-ins.
    pub fn report_stand_ins(&self, files: &[RelPath]) {
        self.parts.real_secrets.report_stand_ins(files);
    }

    /// The real path of `name`, if it is outside the project and a confined command could read it. Asks the user
    /// about a closed path.
    ///
    /// `None` leaves `name` to `resolve`, which refuses any other path outside the project.
    pub fn resolve_external(&self, view: View<'_>, name: &str, cancel: &CancellationToken) -> Result<Option<PathBuf>> {
        let is_external = match view.resolve(Path::new(name)) {
            Ok(path) => path.starts_with("~") && view.kind(Path::new("~")).is_none(),
            Err(error) => matches!(error.downcast_ref(), Some(PathError::Outside(_))),
        };
        if !is_external {
            return Ok(None);
        }
        let closed_paths = &self.parts.closed_paths;
        let mut boundary = closed_paths.boundary();
        let Some(path) = boundary.resolve(name) else { return Ok(None) };
        let closed = boundary.to_open([path.clone()]);
        if !closed.is_empty() {
            closed_paths.ask_for(&closed, cancel)?;
            boundary = closed_paths.boundary();
        }
        match boundary.visibility(&path) {
            Visibility::Open if !is_credential_file(&path) => Ok(Some(path)),
            Visibility::Open | Visibility::Hidden => bail!(
                "{name} is outside the project and hidden from you, since it may hold credentials. Ask the user to look at it."
            ),
            Visibility::Closed => bail!(
                "{name} is outside the project, in the user's home folder or another private one, which is closed. Name the file or package that you need."
            ),
            Visibility::Other => Ok(None),
        }
    }
}

/// The error for a path that does not exist, with the files that may have been meant.
pub fn not_found(view: View<'_>, name: &str) -> anyhow::Error {
    let file_name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let wanted = file_name(Path::new(name));
    let mut similar = Vec::new();
    let mut searched = 0;
    view.walk(Path::new(""), &mut |path, _| {
        if strsim::normalized_damerau_levenshtein(&file_name(path), &wanted) > MIN_SIMILARITY {
            similar.push(path.to_string());
        }
        searched += 1;
        if similar.len() < MAX_SUGGESTIONS && searched < MAX_PATHS_SEARCHED_FOR_SUGGESTIONS {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    });
    if similar.is_empty() {
        anyhow!("{name} does not exist. Use glob or list_dir to find the file, or write_file to create it.")
    } else {
        anyhow!("{name} does not exist. Did you mean {}?", similar.join(" or "))
    }
}
