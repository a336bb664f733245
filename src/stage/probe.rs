//! Chooses the back end, and says what this machine can enforce on it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::backend::BackendKind;
use super::options::StageOptions;
use super::overlay;
use super::sandbox::system;
use crate::config::{ConfinementChoice, StageChoice};
use crate::repo::Project;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enforcement {
    /// `overlay`, `copy`, or `none` if what was asked for cannot be had.
    pub stage: String,
    /// Whether `Confinement::Confined` can be honoured.
    pub confined: bool,
    /// Each promise that is not enforced, or why there is no confinement at all.
    pub gaps: Vec<String>,
}

impl Enforcement {
    /// On the copy, the user's own tree is still at its real path, where only the sandbox keeps commands from it.
    pub fn is_copy(&self) -> bool {
        self.stage == BackendKind::Mirror.name()
    }
}

pub struct Choice {
    pub kind: BackendKind,
    /// The promises that the sandbox cannot keep here, or why there is no sandbox at all.
    pub sandbox: Result<Vec<String>, String>,
}

/// What `Stage::open` will give. The machine is tried once for each project, within Galley's cache.
pub fn probe(project: &Project, options: &StageOptions) -> Enforcement {
    match choose(project, options) {
        Ok(Choice { kind, sandbox }) => Enforcement {
            stage: kind.name().to_owned(),
            confined: sandbox.is_ok(),
            gaps: sandbox.unwrap_or_else(|reason| vec![reason]),
        },
        Err(reason) => Enforcement { stage: "none".to_owned(), confined: false, gaps: vec![reason] },
    }
}

/// The error says why no back end fits the settings.
pub fn choose(project: &Project, options: &StageOptions) -> Result<Choice, String> {
    let settings = &options.settings.sandbox;
    let mut overlay_failure = None;
    let kind = match (settings.stage, settings.confinement) {
        (StageChoice::Overlay, ConfinementChoice::Landlock) | (StageChoice::Copy, ConfinementChoice::Bwrap) => {
            return Err("the overlay stage goes with the bwrap sandbox, and the copy with landlock; set --stage or --sandbox to auto".to_owned());
        }
        (StageChoice::Overlay, _) | (_, ConfinementChoice::Bwrap) => {
            check_overlay(project).map_err(|reason| format!("{reason}; or set --stage and --sandbox to auto"))?;
            BackendKind::Overlay
        }
        (StageChoice::Copy, _) | (_, ConfinementChoice::Landlock) => BackendKind::Mirror,
        (StageChoice::Auto, _) => {
            overlay_failure = check_overlay(project).err();
            if overlay_failure.is_none() { BackendKind::Overlay } else { BackendKind::Mirror }
        }
    };
    let sandbox = match kind {
        _ if settings.confinement == ConfinementChoice::None => {
            Err("confinement is switched off; to have it, drop --no-sandbox or set sandbox.confinement to auto"
                .to_owned())
        }
        BackendKind::Overlay => Ok(system::overlay_gaps(settings)),
        BackendKind::Mirror => system::mirror_gaps(settings).map_err(|reason| match overlay_failure {
            Some(overlay_failure) => format!("{reason}. The overlay does not work either: {overlay_failure}"),
            None => reason,
        }),
    };
    Ok(Choice { kind, sandbox })
}

fn check_overlay(project: &Project) -> Result<(), String> {
    static BY_PROJECT: Mutex<BTreeMap<PathBuf, Result<(), String>>> = Mutex::new(BTreeMap::new());
    let check = || {
        let outcome = overlay::check_support(project).map_err(|error| format!("{error:#}"));
        if let Err(reason) = &outcome {
            tracing::info!("the overlay cannot be used: {reason}");
        }
        outcome
    };
    BY_PROJECT.lock().entry(project.cache.clone()).or_insert_with(check).clone()
}
