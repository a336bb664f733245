//! `galley links`: links to Galley under DevIt's names.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::cli::compat;
use crate::cli::output::Output;

/// No file is replaced.
pub fn run(folder: Option<PathBuf>) -> Result<Output> {
    let program = std::env::current_exe().context("cannot find Galley's own program")?;
    let folder = folder.or(program.parent().map(Path::to_owned)).unwrap_or_default();
    std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let links: Vec<PathBuf> = compat::link_names().map(|name| folder.join(name)).collect();
    let missing: Vec<&PathBuf> =
        links.iter().filter(|link| !link.canonicalize().is_ok_and(|target| target == program)).collect();
    for link in &missing {
        ensure!(
            link.symlink_metadata().is_err(),
            "{} is another program; remove it, or name another folder",
            link.display()
        );
    }
    for link in missing {
        std::os::unix::fs::symlink(&program, link)
            .with_context(|| format!("cannot create {}; name a folder that you can write to", link.display()))?;
    }
    let names: Vec<String> = links.iter().map(|link| link.display().to_string()).collect();
    Ok(Output::success(&names.join("\n"), json!({"links": names})))
}
