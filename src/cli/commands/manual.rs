//! `galley completions` and `galley man`.

use anyhow::Result;

use crate::cli::output::Output;
use crate::cli::status::Status;

pub fn completions(mut grammar: clap::Command, shell: clap_complete::Shell) -> Output {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar, "galley", &mut script);
    document(script)
}

pub fn page(grammar: clap::Command) -> Result<Output> {
    let mut page = Vec::new();
    clap_mangen::Man::new(grammar).render(&mut page)?;
    Ok(document(page))
}

fn document(bytes: Vec<u8>) -> Output {
    let fields = serde_json::json!({"text": String::from_utf8_lossy(&bytes)});
    Output::result(Status::SUCCESS, "", fields).with_raw_text(bytes)
}
