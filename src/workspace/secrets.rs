//! Keeps a session's secrets and hidden paths from the model.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};
use bstr::ByteSlice;
use parking_lot::Mutex;

use super::secret_filter::SecretFilter;
use crate::config::Config;
use crate::draft::Write;
use crate::journal::Scrubber;
use crate::policy::Redactor;
use crate::repo::credentials::{Exposure, Masked};
use crate::repo::{Layer, Project, Version};

/// A call that does not run git waits for the search of git's history for secrets only until it has taken this long.
pub(super) const HISTORY_SEARCH_WAIT: Duration = Duration::from_secs(3);

pub struct Secrets {
    project: Project,
    filter: Mutex<SecretFilter>,
    /// Whether the model may have seen the placeholder in place of a secret.
    has_redacted: AtomicBool,
}

impl Secrets {
    pub(super) fn new(project: &Project, config: Config) -> Self {
        Self {
            project: project.clone(),
            filter: Mutex::new(SecretFilter::new(config)),
            has_redacted: AtomicBool::new(false),
        }
    }

    pub(super) fn set_config(&self, config: Config) {
        let filter = SecretFilter::new(config);
        *self.filter.lock() = filter;
    }

    /// A copy, so that no lock is held while the filter reads the disk.
    fn filter(&self) -> SecretFilter {
        self.filter.lock().clone()
    }

    /// The first call is slow, since it looks for the project's credential files.
    pub fn redactor(&self) -> Redactor {
        self.filter().redactor_for(&self.project)
    }

    pub fn scrubber(&self) -> Scrubber {
        self.filter().scrubber(&self.project)
    }

    pub fn redact(&self, text: &str) -> String {
        let redacted = self.redactor().redact(text).into_owned();
        if redacted != text {
            self.note_redaction();
        }
        redacted
    }

    pub(super) fn note_redaction(&self) {
        self.has_redacted.store(true, Ordering::Relaxed);
    }

    /// Whether a path in the project is hidden, from the file tools as from confined commands.
    pub fn is_hidden(&self, path: &Path) -> bool {
        self.filter.lock().is_hidden(&self.project.root.join(path))
    }

    /// Whether the real bytes at a path are kept from the model: it is hidden, or has secrets that are in no commit.
    pub fn is_private(&self, path: &Path) -> bool {
        self.filter().is_private(&self.project, path)
    }

    /// `layer`, with stand-ins for the secrets in credential files.
    pub(super) fn mask(&self, layer: &Layer) -> Masked {
        self.filter.lock().refresh_hidden_paths();
        let filter = self.filter();
        let exposure = |path: &Path| if filter.is_hidden(path) { Exposure::Nothing } else { Exposure::StandIns };
        let masked = self.project.credentials.mask(self.project.view(layer), &exposure);
        self.project.credentials.search_history(&self.project, &|elapsed| elapsed > HISTORY_SEARCH_WAIT);
        masked
    }

    /// Fails if `write` adds the redaction placeholder, which would then overwrite the secret that it stands for.
    pub(super) fn refuse_placeholders(&self, write: &Write) -> Result<()> {
        let redactor = self.redactor();
        let Some(placeholder) = redactor.placeholder() else { return Ok(()) };
        let old = write.old.as_ref().map_or(&[][..], Version::bytes);
        let new = write.new.as_ref().map_or(&[][..], Version::bytes);
        let adds_placeholder = new.find_iter(placeholder).count() > old.find_iter(placeholder).count();
        if adds_placeholder && (self.has_redacted.load(Ordering::Relaxed) || redactor.has_secret(old)) {
            bail!(
                "{} was not changed: {placeholder} stands for a secret that you cannot see, and must not be written. Use edit, and leave that text out of both strings.",
                write.path
            );
        }
        Ok(())
    }
}
