//! Tells whether a report is about the project's files as they are now.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use crate::policy::is_protected;
use crate::repo::{Hash, Kind, Layer, Project, RelPath, View};

const MARK: &str = "galley-source:";

/// Of a longer file, the rest counts only by its length.
const HASHED_BYTES: usize = 1 << 20;

/// A CI job leaves files like these beside the source. They count as source only once git tracks them.
const OUTPUTS: [&str; 11] = ["log", "out", "txt", "json", "jsonl", "xml", "sarif", "md", "html", "lcov", "info"];

/// A checkout writes a committed report at about the same time as the source, and in no useful order.
const CHECKOUT: Duration = Duration::from_secs(2);

/// Calls `visit` with each file that tests may read, and whether it is surely source rather than a job's output.
fn each_file(view: View<'_>, visit: &mut dyn FnMut(&RelPath, bool)) {
    let tracked = view.project.git.as_ref().map(|git| git.tracked());
    view.walk(Path::new(""), &mut |path, kind| {
        if kind != Kind::Folder && !is_protected(path) && !path.starts_with(view.project.own_folder) {
            let extension = path.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
            let is_source = match &tracked {
                Some(tracked) => {
                    tracked.has_file(path) || !(OUTPUTS.contains(&extension) || path.ends_with(".coverage"))
                }
                None => !["log", "out", "xml", "sarif"].contains(&extension),
            };
            visit(path, is_source);
        }
        ControlFlow::Continue(())
    });
}

/// The length and time of each source file that a view takes from the user's tree.
pub struct Stamps(BTreeMap<RelPath, Option<(u64, SystemTime)>>);

impl Stamps {
    pub fn take(view: View<'_>) -> Self {
        let mut stamps = BTreeMap::new();
        each_file(view, &mut |path, is_source| {
            if is_source && !view.layer.contains_key(path) {
                let found = fs::symlink_metadata(view.project.root.join(path)).ok();
                stamps.insert(path.clone(), found.and_then(|found| Some((found.len(), found.modified().ok()?))));
            }
        });
        Self(stamps)
    }

    /// One of the files that have been saved, made or removed since.
    pub fn a_change(&self, view: View<'_>) -> Option<RelPath> {
        let now = Self::take(view).0;
        self.0.keys().chain(now.keys()).find(|path| self.0.get(*path) != now.get(*path)).cloned()
    }
}

/// The length and the first bytes of a file or link.
fn length_and_start(view: View<'_>, path: &RelPath) -> Option<(u64, Vec<u8>)> {
    if let Some(Some(version)) = view.layer.get(path) {
        let bytes = version.bytes();
        return Some((bytes.len() as u64, bytes[..bytes.len().min(HASHED_BYTES)].to_vec()));
    }
    let place = view.project.root.join(path);
    let found = fs::symlink_metadata(&place).ok()?;
    let mut start = Vec::new();
    if found.is_symlink() {
        start = fs::read_link(&place).ok()?.into_os_string().into_vec();
    } else if found.is_file() {
        File::open(&place).ok()?.take(HASHED_BYTES as u64).read_to_end(&mut start).ok()?;
    }
    Some((found.len(), start))
}

/// Two hashes of contents, which are the same in another checkout: of the source, and of the source with the outputs.
fn hashes(view: View<'_>, saved_after: Option<SystemTime>) -> [String; 2] {
    let mut source = Sha256::new();
    let mut all = Sha256::new();
    each_file(view, &mut |path, is_source| {
        let saved = fs::symlink_metadata(view.project.root.join(path)).and_then(|found| found.modified());
        // A time in the future says nothing about a save.
        let is_saved = |since| saved.is_ok_and(|saved| saved > since && saved <= SystemTime::now());
        let content = length_and_start(view, path).filter(|_| !saved_after.is_some_and(is_saved));
        let (length, start) = content.unwrap_or((u64::MAX, Vec::new()));
        let file = Hash::of_parts([path.as_bytes(), &length.to_le_bytes(), &start]);
        all.update(file);
        if is_source {
            source.update(file);
        }
    });
    [source, all].map(|hasher| Hash::from(hasher).to_string())
}

/// The text by which a report names the files of a run that `began` on `view`. After a save during that run, it
/// names no tree at all.
pub fn source_mark(view: View<'_>, began: SystemTime) -> String {
    format!("{MARK}{}", hashes(view, Some(began)).join(":"))
}

/// Why the report at `report`, which holds `text`, is not about the user's files; `None` if it is.
pub fn outdated(project: &Project, report: &Path, text: &str) -> Option<String> {
    let nothing = Layer::new();
    let view = project.view(&nothing);
    if let Some((_, mark)) = text.rsplit_once(MARK) {
        let is_current = hashes(view, None).iter().any(|hash| mark.contains(hash));
        return (!is_current).then(|| "the files have changed since it was written".to_owned());
    }
    // Another tool's report says nothing of its source, so only the times can tell.
    let mut written = fs::metadata(report).and_then(|report| report.modified()).ok()?;
    let real = report.canonicalize().ok()?;
    let inside = real.strip_prefix(&project.root).ok();
    if project.git.as_ref().zip(inside).is_some_and(|(git, inside)| git.tracked().has_file(inside)) {
        written += CHECKOUT;
    }
    let mut newer = None;
    each_file(view, &mut |path, is_source| {
        let saved = fs::symlink_metadata(project.root.join(path)).and_then(|found| found.modified());
        let is_report =
            path.extension().is_some_and(|extension| extension == "sarif") || path.to_string_lossy().contains("sarif.");
        if newer.is_none()
            && is_source
            && !is_report
            && saved.is_ok_and(|saved| saved > written && saved <= SystemTime::now())
        {
            newer = Some(format!("{path} has changed since it was written"));
        }
    });
    newer
}
