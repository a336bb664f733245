//! `galley --demo`: the real workbench on a scratch repository. Only the model is replayed.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result};

use super::arguments::Flags;
use super::{Context, console, workbench};
use crate::config::Folders;
use crate::model::Replay;
use crate::session::Setup;
use crate::tui;

const REPLIES: &str = include_str!("../../assets/demo/replies.toml");
const REQUEST: &str = "Some totals are a cent too low. Find out why and fix it.";
const FILES: [(&str, &str); 3] = [
    ("cart.py", include_str!("../../assets/demo/shop/cart.py")),
    ("receipt.py", include_str!("../../assets/demo/shop/receipt.py")),
    ("test_shop.py", include_str!("../../assets/demo/shop/test_shop.py")),
];

pub fn run(mut flags: Flags) -> Result<u8> {
    workbench::require_terminal()?;
    let scratch = tempfile::Builder::new()
        .prefix("galley-demo-")
        .tempdir()
        .context("cannot create a temporary folder; check TMPDIR")?;
    let shop = scratch.path().join("shop");
    create_repository(&shop, FILES.iter().map(|(name, text)| (Path::new(name), *text)), "feat: open the shop")
        .context("cannot create the demo's repository")?;
    // The demo has settings and sessions of its own, and leaves the user's alone.
    let folders = Folders {
        home: Folders::find().ok().and_then(|usual| usual.home),
        ..Folders::under(scratch.path().join("galley"))
    };
    fs::create_dir(&folders.config)?;
    fs::write(folders.settings_file(), "[test]\ncommand = \"python3 -m unittest\"\n")?;
    flags.cwd = Some(shop);
    let context = Context::new(folders, flags, false, crate::config::Config::load)?;
    let model: Replay = toml::from_str(REPLIES)?;
    let (_, code) = tui::run(Setup { model: Some(Arc::new(model)), ..context.setup(true)? }, REQUEST)?;
    drop(crate::stage::remove_folder(scratch.path()));
    console::tell(
        "That was a replayed model on a scratch repository. Run `galley` in a project of your own for the real thing.",
    );
    Ok(code)
}

/// A scratch repository with these files in one commit.
pub fn create_repository<'a>(
    folder: &Path,
    files: impl Iterator<Item = (&'a Path, &'a str)>,
    message: &str,
) -> Result<()> {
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
