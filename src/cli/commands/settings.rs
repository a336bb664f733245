//! `galley config`, `galley trust` and `galley keys`.

use anyhow::{Context as _, Result, bail};
use serde_json::json;

use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::status::{Status, approval_required};
use crate::session::workflows::inspect;
use crate::tui::Keymap;
use crate::tui::describe;

pub fn show(context: &Context) -> Output {
    let config = context.config();
    show_warnings(context);
    let left_out: Vec<_> =
        config.trust.requests().iter().filter(|_| !config.trust.is_granted()).map(|(entry, _)| entry).collect();
    let json = json!({"settings": config.entries(), "left_out": left_out, "errors": config.errors});
    Output::listing(&describe::settings(&inspect::settings(config)), json)
        .with_status(Status::success_if(config.errors.is_empty()))
        .with_problems(&config.errors)
}

pub fn trust(context: &Context) -> Result<Output> {
    let trust = &context.config().trust;
    show_warnings(context);
    let fields = json!({"trusted": trust.requests().iter().map(|(entry, _)| entry).collect::<Vec<_>>()});
    if trust.requests().is_empty() {
        return Ok(Output::success("Nothing in this project's settings needs trust.", fields));
    }
    console::tell(trust.describe());
    if !(trust.is_granted() || context.flags().yes || console::confirm("Trust these settings?")) {
        bail!(approval_required("the project is not trusted; `galley trust --yes` trusts these settings"));
    }
    let granted = context.project().prepare_data().and_then(|()| trust.grant());
    granted.context("cannot record your trust; check the permissions of Galley's data folder")?;
    Ok(Output::success("Trusted. You are asked again if these settings change.", fields))
}

pub fn keys(context: &Context) -> Result<Output> {
    let mut clashes = Vec::new();
    let tables = Keymap::of(context.config(), &mut clashes)?.describe();
    Ok(Output::success(tables.trim_end(), json!({"markdown": tables, "clashes": clashes})).with_remarks(clashes))
}

/// Leaves out the notice about trust, which these commands show in full.
fn show_warnings(context: &Context) {
    for warning in &context.config().warnings {
        console::tell(warning);
    }
}
