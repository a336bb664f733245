//! A CycloneDX 1.5 bill of materials, from the project's lock files.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::lock_files::{self, Package};
use crate::repo::{Kind, RelPath, View};

const IN_A_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
const ROOT: &str = "project";

fn package_url(package: &Package) -> String {
    let version = package.version.as_ref().map(|version| format!("@{}", utf8_percent_encode(version, IN_A_URL)));
    format!("pkg:{}/{}{}", package.kind, utf8_percent_encode(&package.name, IN_A_URL), version.unwrap_or_default())
}

/// The bill, and the lock files that it is from. It has no time in it, so the same locks give the same hash.
pub fn sbom(view: View<'_>) -> Result<(Value, Vec<RelPath>)> {
    let name_of = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    // A library often ignores its own lock file.
    let mut files: BTreeSet<RelPath> = view.list(Path::new("")).into_keys().flat_map(RelPath::new).collect();
    view.walk(Path::new(""), &mut |path, _| {
        let is_sample =
            path.iter().any(|part| ["fixtures", "testdata", "tests", "examples"].iter().any(|name| part == *name));
        files.extend((lock_files::is_lock_file(&name_of(path)) && !is_sample).then(|| path.clone()));
        ControlFlow::Continue(())
    });
    files.retain(|path| lock_files::is_lock_file(&name_of(path)) && view.kind(path) == Some(Kind::File));

    let (mut components, mut uses) = (BTreeMap::new(), BTreeMap::from([(ROOT.to_owned(), BTreeSet::new())]));
    for path in &files {
        let read =
            || lock_files::read(&name_of(path), str::from_utf8(view.read(path)?.context("it is gone")?.bytes())?);
        let packages =
            read().with_context(|| format!("cannot read {path}; have its package manager write it again, as UTF-8"))?;
        let used: BTreeSet<usize> = packages.iter().flat_map(|package| package.uses.iter().copied()).collect();
        for (at, package) in packages.iter().enumerate() {
            let url = package_url(package);
            uses.entry(url.clone())
                .or_default()
                .extend(package.uses.iter().map(|used| package_url(&packages[*used])).filter(|used| *used != url));
            uses.entry(ROOT.to_owned())
                .or_default()
                .extend((package.is_own || !used.contains(&at)).then(|| url.clone()));
            let kind = if package.is_own { "application" } else { "library" };
            let mut component = json!({"type": kind, "bom-ref": url, "name": package.name, "purl": url});
            package.version.iter().for_each(|version| component["version"] = json!(version));
            package.sha256.iter().for_each(|sum| component["hashes"] = json!([{"alg": "SHA-256", "content": sum}]));
            components.insert(url, component);
        }
    }
    let bill = json!({
        "bomFormat": "CycloneDX", "specVersion": "1.5", "version": 1,
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "galley", "version": env!("CARGO_PKG_VERSION")}]},
            "component": {"type": "application", "bom-ref": ROOT, "name": view.project.root.file_name().unwrap_or_default().to_string_lossy()},
        },
        "components": components.into_values().collect::<Vec<_>>(),
        "dependencies": uses.into_iter().map(|(user, used)| json!({"ref": user, "dependsOn": used})).collect::<Vec<_>>(),
    });
    Ok((bill, files.into_iter().collect()))
}
