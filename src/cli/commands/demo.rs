//! `galley --demo`: the real workbench on a scratch repository. Only the model is replayed.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result};

use super::{scratch_repository, workbench};
use crate::cli::arguments::Flags;
use crate::cli::compat::Identity;
use crate::cli::context::{BadSettings, Context};
use crate::cli::output::Output;
use crate::cli::status::Status;
use crate::config::Folders;
use crate::model::Replay;
use crate::session::Setup;
use crate::{stage, tui};

const REPLIES: &str = include_str!("../../../assets/demo/replies.toml");
const REQUEST: &str = "Some totals are a cent too low. Find out why and fix it.";
const FILES: [(&str, &str); 3] = [
    ("cart.py", include_str!("../../../assets/demo/shop/cart.py")),
    ("receipt.py", include_str!("../../../assets/demo/shop/receipt.py")),
    ("test_shop.py", include_str!("../../../assets/demo/shop/test_shop.py")),
];

pub fn run(mut flags: Flags) -> Result<Output> {
    workbench::require_terminal()?;
    let scratch = tempfile::Builder::new()
        .prefix("galley-demo-")
        .tempdir()
        .context("cannot create a temporary folder; check TMPDIR")?;
    let shop = scratch.path().join("shop");
    let files = FILES.iter().map(|(name, text)| (Path::new(name), *text));
    scratch_repository::create(&shop, files, "feat: open the shop").context("cannot create the demo's repository")?;
    // The demo has settings and sessions of its own, and leaves the user's alone.
    let folders = Folders {
        home: Folders::find().ok().and_then(|usual| usual.home),
        ..Folders::under(scratch.path().join("galley"))
    };
    fs::create_dir(&folders.config)?;
    fs::write(folders.settings_file(), "[test]\ncommand = \"python3 -m unittest\"\n")?;
    flags.cwd = Some(shop);
    let context = Context::new(folders, flags, Identity::Galley, BadSettings::Stop)?;
    let model: Replay = toml::from_str(REPLIES)?;
    let setup = Setup { model: Some(Arc::new(model)), ..context.workbench_setup(context.new_session_file()?) };
    let (_, code) = tui::run(setup, REQUEST)?;
    // A stage has folders that a plain removal cannot enter.
    if let Err(error) = stage::remove_folder(scratch.path()) {
        tracing::warn!("cannot remove the demo's folder: {error}");
    }
    Ok(Output::silent(Status::passed_on(code)).with_remark(
        "That was a replayed model on a scratch repository. Run `galley` in a project of your own for the real thing.",
    ))
}
