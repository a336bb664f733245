//! `galley journal verify`.

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use serde_json::json;

use super::{Context, FAILED, console, devit, watch};
use crate::journal::{
    LostJournal, Signatures, SigningKey, Verified, listed_as, lost_journals, missing_end, recorded_ends, verify,
};
use crate::text::count;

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

pub fn run(context: &Context, Command::Verify { file, key_file }: Command) -> Result<u8> {
    let own = context.project.own_path("journal.jsonl");
    let named = file.or(context.flags.journal.clone());
    let wanted = named.as_ref().map(std::path::absolute).transpose()?;
    let mut lost = lost_journals(&context.project);
    lost.retain(|lost| wanted.as_ref().is_none_or(|wanted| *wanted == lost.path));
    if let Some(removed) = lost.iter().find(|lost| !lost.path.exists()) {
        return Err(describe_loss(removed));
    }
    let folders = [".galley", ".devit"].map(|folder| context.project.root.join(folder).join("attestations"));
    let days = folders.iter().flat_map(std::fs::read_dir).flatten().flatten();
    let mut journals: Vec<PathBuf> =
        days.map(|day| day.path().join("attest.jsonl")).filter(|file| named.is_none() && file.exists()).collect();
    journals.sort();
    journals.insert(0, watch::choose(context, named.or(own.exists().then_some(own)))?);
    let given = match key_file {
        Some(file) => {
            let key = console::read_input("key", &file, 1 << 20)?;
            vec![SigningKey::new(&key)?, SigningKey::new(key.trim_ascii())?]
        }
        None => Vec::from_iter(SigningKey::supplied()?),
    };
    for journal in journals {
        if check(context, journal, given.clone())? != 0 {
            return Ok(FAILED);
        }
    }
    // Last, since a journal whose first line was edited looks replaced, and its check says more.
    lost.first().map_or(Ok(0), |replaced| Err(describe_loss(replaced)))
}

fn describe_loss(lost: &LostJournal) -> anyhow::Error {
    anyhow!(
        "{} was written on this machine, and has been removed or replaced. If that was meant, delete its record, {}",
        lost.path.display(),
        lost.record.display()
    )
}

fn check(context: &Context, journal: PathBuf, given: Vec<SigningKey>) -> Result<u8> {
    let project = &context.project;
    let stored = SigningKey::stored(&context.config.inputs.folders.data)?;
    let theirs = devit::keys(&journal, &project.root);
    let signed_here = stored.is_some()
        && (listed_as(project, &journal).is_some() || journal.starts_with(project.own_path("attestations")));
    let required = !given.is_empty() || signed_here;
    let signatures = if required { Signatures::Required } else { Signatures::Optional };
    let keys = if given.is_empty() { stored.into_iter().chain(theirs.clone()).collect() } else { given };
    // Read first, since a journal that is being written is never behind its record.
    let ends = recorded_ends(project, &journal)?;
    let mut found = verify(&journal, &keys, signatures, devit::check)?;
    if found.chained == 0 && !theirs.is_empty() && found.fault.is_none() {
        // DevIt's lines have no chain, so its key is all that vouches for them.
        found = verify(&journal, &keys, Signatures::Required, devit::check)?;
    }
    if found.fault.is_none() {
        found.fault = missing_end(&journal, &ends)?;
    }
    ensure!(
        found.signed > 0 || found.fault.is_some(),
        "{} has no signed line, so there is nothing to verify",
        journal.display()
    );

    let code = if found.fault.is_some() { FAILED } else { 0 };
    let words = format!("{}: {}", journal.display(), verdict(&found));
    if context.flags.json {
        console::print_json(&json!({
            "type": "result", "ok": code == 0, "exit_code": code, "path": journal.to_string_lossy(), "lines": found.signed + found.unsigned,
            "unsigned": found.unsigned, "signatures_checked": required || found.matching > 0,
            "bad_line": found.fault.as_ref().map(|fault| fault.line), "error": found.fault.is_some().then_some(&words),
        }));
    }
    match code {
        0 if !context.flags.json => console::print(&format!("{words}\n")),
        _ => console::tell(words),
    }
    Ok(code)
}

fn verdict(found: &Verified) -> String {
    if let Some(fault) = &found.fault {
        return format!("line {} {}.", fault.line, fault.what);
    }
    let lines = |number: u64| count(number as usize, "line", "lines");
    let mut parts =
        Vec::from_iter((found.chained > 0).then(|| format!("The chain of {} is whole.", lines(found.chained))));
    parts.push(match found.matching {
        0 => "Signatures were not checked: the key is not here. Give it in GALLEY_JOURNAL_KEY or with --key-file."
            .to_owned(),
        matching => format!("The signatures of {} match.", lines(matching)),
    });
    parts.extend((found.unsigned > 0).then(|| format!("Unsigned, and so not checked: {}.", lines(found.unsigned))));
    parts.join(" ")
}
