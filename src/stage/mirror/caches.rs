//! Fills a cache on the stage with links to the user's packages, so that a tool finds them all and can add more beside them.

use std::collections::VecDeque;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::stage::file_ops::{self, entries};
use crate::stage::home::Warming;
use crate::stage::records;
use crate::stage::stamp::Stamp;

/// Past this many files and folders, the rest of a cache starts cold.
const MAX_ENTRIES: usize = 50_000;

/// Each command looks at this many of a cache's folders, from the top, to learn whether the user has added to it.
const FOLDERS_WATCHED: usize = 1_000;

/// Tools rewrite their indexes in place, which a link would refuse. Indexes are small, or databases.
const MAX_COPIED_BYTES: u64 = 4 << 10;
const MAX_DATABASE_BYTES: u64 = 16 << 20;

/// `source` is the user's cache and `target` the stage's.
pub fn warm(source: &Path, target: &Path, warming: Warming, manifests: &[PathBuf]) -> io::Result<()> {
    let is_used = |name: &&str| manifests.iter().any(|manifest| manifest.ends_with(name));
    if !warming.manifests.is_empty() && !warming.manifests.iter().any(is_used) {
        return Ok(());
    }
    // Beside the cache, out of a command's reach.
    let record = target.with_extension("json");
    let watched: Option<Vec<(PathBuf, Option<Stamp>)>> = records::read(&record);
    if watched.is_some_and(|watched| watched.iter().all(|(folder, stamp)| Stamp::at(&source.join(folder)) == *stamp)) {
        return Ok(());
    }

    let mut pending: VecDeque<(PathBuf, usize)> =
        warming.parts.iter().map(|(part, depth)| (part.into(), *depth)).collect();
    let mut watched = Vec::new();
    let mut count = 0;
    while let Some((inside, depth)) = pending.pop_front()
        && count < MAX_ENTRIES
    {
        let from = source.join(&inside);
        let to = target.join(&inside);
        if watched.len() < FOLDERS_WATCHED && inside.to_str().is_some() {
            watched.push((inside.clone(), Stamp::at(&from)));
        }
        file_ops::make_folder(target, &inside)?;
        // The user may have cleaned their cache.
        for stale in entries(&to).filter(|link| !link.exists()) {
            file_ops::remove(&stale)?;
        }
        for below in entries(&from) {
            let Some(name) = below.file_name() else { continue };
            let Ok(found) = below.symlink_metadata() else { continue };
            count += 1;
            if found.is_dir() && depth > 1 && !is_package(&inside, &name.to_string_lossy()) {
                pending.push_back((inside.join(name), depth - 1));
            } else if !file_ops::is_present(&to.join(name))
                && let Err(error) = link_or_copy(&below, &found, &to.join(name))
            {
                tracing::debug!("{} is left out of the stage's cache: {error}", below.display());
            }
        }
    }
    records::write(&record, &watched)
}

/// An unpacked package, to which nothing is added: Go's and Bun's `name@version`, and uv's archives.
fn is_package(parent: &Path, name: &str) -> bool {
    name.rfind('@').is_some_and(|at| at > 0) || parent.to_string_lossy().starts_with("archive-")
}

fn link_or_copy(source: &Path, found: &fs::Metadata, target: &Path) -> io::Result<()> {
    let has_ending =
        |endings: [&str; 2]| source.extension().is_some_and(|ending| endings.iter().any(|known| ending == *known));
    let limit = if has_ending(["db", "sqlite"]) { MAX_DATABASE_BYTES } else { MAX_COPIED_BYTES };
    if found.is_symlink() || (found.is_file() && found.len() <= limit) {
        file_ops::copy_file(source, found, target)
    } else {
        symlink(source, target)
    }
}
