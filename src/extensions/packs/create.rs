//! `pack create`: a new pack from the template.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::config::Config;
use crate::repo::Project;

const TEMPLATE: &str = include_str!("../../../assets/prompts/new-pack.md");

/// Whose shelves a new pack goes to.
#[derive(Clone, Copy)]
pub enum Owner {
    User,
    Project,
}

/// Creates the pack `SHELF/NAME`, and returns its file. Nothing is ever overwritten.
pub fn create(config: &Config, project: &Project, name: &str, owner: Owner) -> Result<PathBuf> {
    let parts = name.split_once('/').filter(|(shelf, name)| is_valid_name(shelf) && is_valid_name(name));
    let (shelf, name) = parts.context("name it SHELF/NAME, each in small letters, digits and hyphens")?;
    let shelves = match owner {
        Owner::User => config.inputs.folders.config.join("shelves"),
        Owner::Project => project.own_path("shelves"),
    };
    let packs = shelves.join(shelf).join("packs");
    let file = packs.join(name).join("PACK.md");
    write_template(&packs, name, &file).with_context(|| {
        format!("cannot create {}; edit the pack that is there, or choose another name", file.display())
    })?;
    Ok(file)
}

fn is_valid_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
}

fn write_template(packs: &Path, name: &str, file: &Path) -> io::Result<()> {
    fs::create_dir_all(packs)?;
    fs::create_dir(packs.join(name))?;
    File::create_new(file)?.write_all(TEMPLATE.replace("NAME", name).as_bytes())
}
