//! Chooses the back end, and says what this machine can enforce on it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::sandbox::system;
use super::{StageOptions, Unavailable, overlay};
use crate::config::{ConfinementChoice, StageChoice, spelling};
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Overlay,
    Copy,
}

pub struct Choice {
    pub kind: Kind,
    /// The gaps in it, or why there is none.
    pub confinement: Result<Vec<String>, String>,
}

/// What `Stage::open` will give. The machine is tried once for each project, within Galley's cache.
pub fn probe(project: &Project, options: &StageOptions) -> Enforcement {
    match choose(project, options) {
        Ok(Choice { kind, confinement }) => Enforcement {
            stage: spelling(kind),
            confined: confinement.is_ok(),
            gaps: confinement.unwrap_or_else(|reason| vec![reason]),
        },
        Err(reason) => Enforcement { stage: "none".to_owned(), confined: false, gaps: vec![reason] },
    }
}

pub fn choose(project: &Project, options: &StageOptions) -> Result<Choice, String> {
    let sandbox = &options.settings.sandbox;
    let (kind, instead) = match (sandbox.stage, sandbox.confinement) {
        (StageChoice::Overlay, ConfinementChoice::Landlock) | (StageChoice::Copy, ConfinementChoice::Bwrap) => {
            return Err("the overlay stage goes with the bwrap sandbox, and the copy with landlock; set --stage or --sandbox to auto".to_owned());
        }
        (StageChoice::Overlay, _) | (_, ConfinementChoice::Bwrap) => {
            overlay_works(project).map_err(|reason| format!("{reason}; or set --stage and --sandbox to auto"))?;
            (Kind::Overlay, None)
        }
        (StageChoice::Copy, _) | (_, ConfinementChoice::Landlock) => (Kind::Copy, None),
        (StageChoice::Auto, _) => {
            overlay_works(project).map_or_else(|reason| (Kind::Copy, Some(reason)), |()| (Kind::Overlay, None))
        }
    };
    let confinement = match kind {
        _ if sandbox.confinement == ConfinementChoice::None => {
            Err("confinement is switched off; to have it, drop --no-sandbox or set sandbox.confinement to auto"
                .to_owned())
        }
        Kind::Overlay => Ok(system::overlay_gaps(sandbox)),
        Kind::Copy => system::copy_gaps(sandbox).map_err(|reason| match instead {
            Some(other) => format!("{reason}. The overlay is no way out: {other}"),
            None => reason,
        }),
    };
    Ok(Choice { kind, confinement })
}

fn overlay_works(project: &Project) -> Result<(), String> {
    static TRIED: Mutex<BTreeMap<PathBuf, Result<(), String>>> = Mutex::new(BTreeMap::new());
    let reason = |error: anyhow::Error| {
        error.downcast_ref().map_or_else(|| format!("{error:#}"), |Unavailable(why)| why.clone())
    };
    let mut tried = TRIED.lock();
    tried.entry(project.cache.clone()).or_insert_with(|| overlay::check_support(project).map_err(reason)).clone()
}
