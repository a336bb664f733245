//! Keeps `uv run` from installing the project again for no reason, which may need the network.

use std::path::Path;

use super::command_line::{Intent, intent};
use crate::repo::{Layer, RelPath};
use crate::stage::home::manifests;

/// Whether uv should use the user's environment as it is: the draft has not changed what the project needs, and the
/// command does not install.
///
/// uv goes by the change time of `pyproject.toml`, which no copy can keep, and by the creation time of `src`, which
/// differs on the overlay once the draft has a file there.
pub fn needs_no_sync(root: &Path, layer: &Layer, arguments: &[String]) -> bool {
    let is_manifest = |path: &RelPath| path.ends_with("pyproject.toml") || path.ends_with("uv.lock");
    let is_installed = |manifest: &Path| {
        manifest.ends_with("pyproject.toml")
            && ["uv.lock", ".venv"].iter().all(|name| manifest.with_file_name(name).exists())
    };
    manifests(root).iter().any(|manifest| is_installed(manifest))
        && !layer.keys().any(is_manifest)
        && intent(arguments) == Intent::Unknown
}
