//! Whether the user has agreed to those of a project's settings that let more happen.

use std::fs;
use std::io;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::assignment::{Assignment, Entry};
use super::inputs::Inputs;

#[derive(Clone, Debug, Default)]
pub struct Trust {
    granted: bool,
    requests: Vec<(Entry, &'static str)>,
    /// A hash of the values, not of the files: a new comment asks nothing, and a changed value asks again.
    fingerprint: String,
    values: Vec<String>,
    record: PathBuf,
}

/// Stored trust is a hash of these lines, so their form must not change.
fn as_recorded(setting: &Assignment) -> String {
    format!("{} = {:?}", setting.key.name, setting.value)
}

fn fingerprint_of(mut values: Vec<String>) -> String {
    values.sort();
    hex::encode(Sha256::digest(values.join("\n")))
}

impl Trust {
    /// `unused` would need trust too, but do not count in this run. Trust that was given along with them still holds.
    pub(super) fn of(inputs: &Inputs, guarded: Vec<&Assignment>, unused: Vec<&Assignment>) -> Self {
        let values: Vec<String> = guarded.iter().copied().map(as_recorded).collect();
        let fingerprint = fingerprint_of(values.clone());
        let with_unused = fingerprint_of(guarded.iter().chain(&unused).copied().map(as_recorded).collect());
        let record = inputs.project_data.join("trusted");
        Self {
            granted: guarded.is_empty()
                || inputs.trusted
                || fs::read_to_string(&record).is_ok_and(|known| known == fingerprint || known == with_unused),
            requests: guarded.iter().map(|setting| (setting.entry(), setting.key.allows)).collect(),
            fingerprint,
            values,
            record,
        }
    }

    /// Also true if nothing needs trust.
    pub fn is_granted(&self) -> bool {
        self.granted
    }

    /// Each setting that needs trust, and what it would allow.
    pub fn requests(&self) -> &[(Entry, &'static str)] {
        &self.requests
    }

    pub(super) fn covers(&self, setting: &Assignment) -> bool {
        self.granted && self.values.contains(&as_recorded(setting))
    }

    /// Records trust in exactly the values in `requests`. The project's data folder must exist.
    pub fn grant(&self) -> io::Result<()> {
        fs::write(&self.record, &self.fingerprint)
    }

    /// One line for each setting, saying what it would allow.
    pub fn describe(&self) -> String {
        let line = |(entry, allows): &(Entry, &str)| {
            format!("{}: {} = {} would {allows}", entry.source, entry.key, entry.value.as_deref().unwrap_or_default())
        };
        self.requests.iter().map(line).collect::<Vec<_>>().join("\n")
    }

    pub fn leaves_out(&self, key: &str) -> bool {
        !self.granted && self.requests.iter().any(|(entry, _)| entry.key == key)
    }
}
