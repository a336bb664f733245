//! `galley journal verify`.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use serde_json::json;

use super::watch;
use crate::cli::compat::devit_journal;
use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::{Format, Output};
use crate::cli::status::Status;
use crate::journal::{
    LostJournal, Signatures, SigningKey, Verified, listed_as, lost_journals, missing_end, recorded_ends, verify,
};
use crate::text::count;

const MAX_KEY_BYTES: usize = 1 << 20;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Check a journal's chain and signatures, and name the first bad line
    Verify {
        /// By default the project's own journal and its attestations, or else the newest session's
        #[arg(value_name = "JOURNAL")]
        file: Option<PathBuf>,
        /// The key that every line must be signed with; GALLEY_JOURNAL_KEY does the same
        #[arg(long, value_name = "FILE")]
        key_file: Option<PathBuf>,
    },
}

pub fn run(context: &Context, Command::Verify { file, key_file }: Command) -> Result<Output> {
    let own = context.project().own_path("journal.jsonl");
    let named = file.or(context.flags().journal.clone());
    let wanted = named.as_ref().map(std::path::absolute).transpose()?;
    let mut lost = lost_journals(context.project());
    lost.retain(|lost| wanted.as_ref().is_none_or(|wanted| *wanted == lost.path));
    if let Some(removed) = lost.iter().find(|lost| !lost.path.exists()) {
        return Err(describe_loss(removed));
    }
    let attestations = if named.is_none() { attestation_files(&context.project().root) } else { Vec::new() };
    let first = watch::choose_journal(context, named.or(own.exists().then_some(own)))?;
    let given = match key_file {
        Some(file) => {
            let key = console::read_input("key", &file, MAX_KEY_BYTES)?;
            vec![SigningKey::new(&key)?, SigningKey::new(key.trim_ascii())?]
        }
        None => Vec::from_iter(SigningKey::supplied()?),
    };
    let mut output = Output::silent(Status::SUCCESS);
    for journal in [first].into_iter().chain(attestations) {
        let checked = check(context, &journal, given.clone());
        output = output.followed_by(checked.unwrap_or_else(|error| Output::error(&error)));
        if !output.status().is_success() {
            return Ok(output);
        }
    }
    // Last, since a journal whose first line was edited looks replaced, and its check says more.
    Ok(match lost.first() {
        Some(replaced) => output.followed_by(Output::error(&describe_loss(replaced))),
        None => output,
    })
}

/// One for each day, oldest first.
fn attestation_files(root: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for folder in [".galley", ".devit"] {
        let Ok(days) = std::fs::read_dir(root.join(folder).join("attestations")) else { continue };
        files.extend(days.flatten().map(|day| day.path().join("attest.jsonl")).filter(|file| file.exists()));
    }
    files.sort();
    files
}

fn describe_loss(lost: &LostJournal) -> anyhow::Error {
    anyhow!(
        "{} was written on this machine, and has been removed or replaced. If that was meant, delete its record, {}",
        lost.path.display(),
        lost.record.display()
    )
}

fn check(context: &Context, journal: &Path, given: Vec<SigningKey>) -> Result<Output> {
    let project = context.project();
    let stored = SigningKey::stored(context.user_data())?;
    let devit_keys = devit_journal::keys(journal, &project.root);
    let signed_here = stored.is_some()
        && (listed_as(project, journal).is_some() || journal.starts_with(project.own_path("attestations")));
    let must_be_signed = !given.is_empty() || signed_here;
    let keys = if given.is_empty() { stored.into_iter().chain(devit_keys.clone()).collect() } else { given };
    // Read first, since a journal that is being written is never behind its record.
    let ends = recorded_ends(project, journal)?;
    let signatures = if must_be_signed { Signatures::Required } else { Signatures::Optional };
    let mut found = verify(journal, &keys, signatures, devit_journal::check)?;
    if found.chained == 0 && !devit_keys.is_empty() && found.fault.is_none() {
        // DevIt's lines have no chain, so its key is all that vouches for them.
        found = verify(journal, &keys, Signatures::Required, devit_journal::check)?;
    }
    if found.fault.is_none() {
        found.fault = missing_end(journal, &ends)?;
    }
    ensure!(
        found.signed > 0 || found.fault.is_some(),
        "{} has no signed line, so there is nothing to verify",
        journal.display()
    );

    let sentence = format!("{}: {}", journal.display(), verdict(&found));
    let fields = json!({
        "path": journal.to_string_lossy(),
        "lines": found.signed + found.unsigned,
        "unsigned": found.unsigned,
        "signatures_checked": must_be_signed || found.matching > 0,
        "bad_line": found.fault.as_ref().map(|fault| fault.line),
        "error": found.fault.is_some().then_some(&sentence),
    });
    Ok(match found.fault {
        None => Output::success(&sentence, fields).with_remark_in(Format::Json, sentence),
        Some(_) => Output::result(Status::FAILED, "", fields).with_remark(sentence),
    })
}

fn verdict(found: &Verified) -> String {
    if let Some(fault) = &found.fault {
        return format!("line {} {}.", fault.line, fault.what);
    }
    let lines = |number: u64| count(number as usize, "line", "lines");
    let mut sentences = Vec::new();
    if found.chained > 0 {
        sentences.push(format!("The chain of {} is whole.", lines(found.chained)));
    }
    sentences.push(match found.matching {
        0 => "Signatures were not checked: the key is not here. Give it in GALLEY_JOURNAL_KEY or with --key-file."
            .to_owned(),
        matching => format!("The signatures of {} match.", lines(matching)),
    });
    if found.unsigned > 0 {
        sentences.push(format!("Unsigned, and so not checked: {}.", lines(found.unsigned)));
    }
    sentences.join(" ")
}
