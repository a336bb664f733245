//! The throwaway repositories that the demo and `galley eval` work in.

use std::fs;
use std::path::Path;

use anyhow::Result;

/// Makes `folder` a repository with these files in one commit.
pub fn create<'a>(folder: &Path, files: impl Iterator<Item = (&'a Path, &'a str)>, message: &str) -> Result<()> {
    let repository = git2::Repository::init_opts(folder, git2::RepositoryInitOptions::new().initial_head("main")?)?;
    let mut index = repository.index()?;
    let mut config = repository.config()?;
    config.set_str("user.name", "Galley demo")?;
    config.set_str("user.email", "demo@example.invalid")?;
    config.set_bool("commit.gpgsign", false)?;
    for (path, text) in files {
        fs::create_dir_all(folder.join(path.parent().unwrap_or(Path::new(""))))?;
        fs::write(folder.join(path), text)?;
        index.add_path(path)?;
    }
    index.write()?;
    let tree = repository.find_tree(index.write_tree()?)?;
    let author = repository.signature()?;
    repository.commit(Some("HEAD"), &author, &author, message, &tree, &[])?;
    Ok(())
}
