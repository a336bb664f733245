//! The session that the server opens for one call.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::config::{Approval, Config};
use crate::journal::{EventScrubber, Scrubber, SessionFile, Sink, record_json};
use crate::model::Search;
use crate::repo::{Project, write_atomically};
use crate::session::{OneShot, Setup, Start};

/// The server has approved the call, so the session asks nothing again and accepts the call's changes.
pub(super) fn open(project: &Project, mut config: Config, sink: Sink, cancel: &CancellationToken) -> OneShot {
    let approval = &mut config.settings.policy.approval;
    *approval = Approval::OnRequest.max(*approval);
    let setup = Setup {
        project: project.clone(),
        config,
        session: SessionFile::on_request(project),
        start: Start::default(),
        model: None,
        search: Search::for_command_line(),
        yes: true,
        attended: false,
    };
    OneShot::open(setup, sink, cancel.clone())
}

/// One call's events, for `--child-dump-dir`.
#[derive(Default)]
pub(super) struct Dump {
    events: Arc<Mutex<String>>,
}

impl Dump {
    pub fn sink(&self, scrubber: Scrubber) -> Sink {
        let events = self.events.clone();
        let scrubber = Mutex::new(EventScrubber::new(scrubber));
        Box::new(move |record| {
            if let Some(event) = record_json(&scrubber.lock().record(&record)) {
                *events.lock() += &format!("{event}\n");
            }
        })
    }

    /// A dump is for debugging, so a failure does not cost the call its answer.
    pub fn save(self, folder: &Path, answer: &Value) {
        let stem = folder.join(format!("child_{}", jiff::Timestamp::now().as_nanosecond()));
        for (extension, text) in [("stdout.log", format!("{answer}\n")), ("stderr.log", self.events.lock().clone())] {
            let file = stem.with_extension(extension);
            if let Err(error) = write_atomically(&file, text.as_bytes()) {
                tracing::warn!("cannot write {}: {error}", file.display());
            }
        }
    }
}
