//! `galley report`, `galley quality gate` and `galley sbom gen`.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context as _, Result, anyhow, bail};
use serde_json::{Value, json};

use super::errand::Shows;
use super::{Context, FAILED, console, test};
use crate::checks::junit;
use crate::journal::record_in_project;
use crate::protocol::Event;
use crate::repo::{Hash, Layer, decode_text, write_in_project};
use crate::reports::{self, Bill, Flaky, Reports, sarif};
use crate::session::{Review, Trial};
use crate::text::count;

const MAX_REPORT_BYTES: usize = 256 << 20;

#[derive(Debug, clap::Subcommand)]
pub enum Report {
    /// Run clippy, ESLint and Ruff, and write their findings to reports/sarif.json
    Sarif,
    /// Run the tests, and write their results to reports/junit.xml
    Junit,
    /// Sum up those two in reports/summary.md
    Summary {
        #[command(flatten)]
        sources: Sources,
        /// Write it here instead
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
}

#[derive(Debug, clap::Subcommand)]
pub enum Quality {
    /// Hold the reports to the limits in [quality]
    Gate(Sources),
}

#[derive(Debug, clap::Subcommand)]
pub enum Sbom {
    /// Write a CycloneDX bill of materials from the lock files
    Gen {
        /// By default, sbom.cdx.json in the project's .galley
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
}

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Sources {
    /// By default, reports/junit.xml in the project's .galley
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// By default, reports/sarif.json there
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
}

/// `None` if there is no such file.
fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
    let bytes = path.exists().then(|| console::read_input("report", path, MAX_REPORT_BYTES)).transpose()?;
    let parsed = bytes.map(|bytes| match decode_text(&bytes) {
        text if text.contains('\0') => bail!("line 1: it is not text in UTF-8, or in UTF-16 with a byte-order mark"),
        text => parse(&text),
    });
    parsed.transpose().map_err(|error| anyhow!("{}, {error:#}; have it written again", path.display()))
}

impl Sources {
    fn read(&self, context: &Context) -> Result<Reports> {
        let place = |given: &Option<PathBuf>, name| given.clone().unwrap_or_else(|| context.project.own_path(name));
        for named in self.junit.iter().chain(&self.sarif) {
            anyhow::ensure!(named.exists(), "{} does not exist; check the name", named.display());
        }
        let folders = context.config.inputs.others.project_folders.iter().chain(&[".galley"]);
        let lists = folders
            .map(|folder| read(&context.project.root.join(folder).join("flaky_tests.txt"), |text| Ok(text.to_owned())));
        let flaky = lists.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect::<Vec<_>>().join("\n");
        let mut outdated = Vec::new();
        let mut check_age = |path: &Path, text: &str| {
            let why = reports::outdated(&context.project, path, text);
            outdated.extend(why.map(|why| format!("{} is out of date: {why}; have it written again", path.display())));
        };
        let path = place(&self.junit, "reports/junit.xml");
        let tests = read(&path, |text| junit::read(text).inspect(|_| check_age(&path, text)))?;
        let path = place(&self.sarif, "reports/sarif.json");
        let lint = read(&path, |text| sarif::read(text).inspect(|_| check_age(&path, text)))?;
        Ok(Reports { flaky: Flaky::read(&flaky), tests, lint, outdated })
    }
}

/// Writes to `out`, or else to one of the project's own files.
fn write(context: &Context, out: Option<&Path>, name: &str, text: &str) -> Result<PathBuf> {
    let path = out.map_or_else(|| context.project.own_file(name), |out| Ok(std::path::absolute(out)?))?;
    let written = path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| match out {
        Some(_) => std::fs::write(&path, text),
        None => write_in_project(&path, text.as_bytes()),
    });
    written.with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

fn wrote(context: &Context, path: &Path, words: &str, mut fields: Value) -> Result<u8> {
    fields["path"] = path.to_string_lossy().into();
    console::finish(context.flags.json, &format!("Wrote {}{words}.", path.display()), fields)
}

pub fn report(context: &Context, report: Report) -> Result<u8> {
    let errand = context.errand(Review::default(), Shows::Steps)?;
    match report {
        Report::Junit => {
            let run = errand.session.test_everything(&errand.cancel)?.context(test::NO_TESTS)?;
            wrote(
                context,
                &context.project.own_path("reports/junit.xml"),
                &format!(": {}", run.summary),
                json!({"summary": run.summary}),
            )
        }
        Report::Sarif => {
            let _ = std::fs::remove_file(context.project.own_file("reports/sarif.json")?);
            let began = SystemTime::now();
            let runs = errand.session.lint(Trial { layer: &Layer::new(), cancel: &errand.cancel })?;
            runs.iter().filter_map(|(_, findings)| findings.as_ref().err()).for_each(console::tell);
            if runs.iter().all(|(_, findings)| findings.is_err()) {
                bail!(
                    "no linter ran, so there is no report. Galley runs clippy, ESLint and Ruff, where the project has their language and they are installed"
                );
            }
            let findings: usize = runs.iter().flat_map(|(_, findings)| findings).map(Vec::len).sum();
            let mut log = sarif::write(&runs, &context.project.root);
            log["properties"] = json!({"source": reports::source_mark(context.project.view(&Layer::new()), began)});
            let path = write(context, None, "reports/sarif.json", &format!("{log:#}\n"))?;
            wrote(
                context,
                &path,
                &format!(" with {}", count(findings, "finding", "findings")),
                json!({"findings": findings}),
            )
        }
        Report::Summary { sources, out } => {
            let reports = sources.read(context)?;
            let path = write(
                context,
                out.as_deref(),
                "reports/summary.md",
                &reports.as_markdown(&context.config.settings.quality),
            )?;
            wrote(context, &path, "", json!({"summary": reports.summary(), "missing": reports.missing()}))
        }
    }
}

pub fn gate(context: &Context, Quality::Gate(sources): Quality) -> Result<u8> {
    context.warn_about_settings();
    let (objections, reports) = match sources.read(context) {
        Ok(reports) => (reports.objections(&context.config.settings.quality), reports),
        Err(error) => (vec![format!("{error:#}")], Reports::default()),
    };
    let passes = objections.is_empty();
    if context.flags.json {
        let payload = json!({
            "ok": passes, "pass": passes, "summary": reports.summary(), "reasons": objections,
            "failed": reports.failed(false), "flaky": reports.failed(true), "missing": reports.missing(),
        });
        console::print_json(&json!({"type": if passes { "tool.result" } else { "tool.error" }, "payload": payload}));
    } else {
        let listed =
            |label: &'static str, names: Vec<String>| names.into_iter().map(move |name| format!("{label}: {name}\n"));
        let missing = reports.missing().into_iter().map(|kind| format!("not checked: {kind}\n"));
        let lines: String = listed("failed", reports.failed(false))
            .chain(listed("flaky", reports.failed(true)))
            .chain(missing)
            .collect();
        console::print(&format!("{lines}The quality gate {}.\n", if passes { "passes" } else { "fails" }));
    }
    objections.iter().for_each(|objection| console::tell(format!("galley: {objection}")));
    Ok(if passes { 0 } else { FAILED })
}

pub fn sbom(context: &Context, Sbom::Gen { out }: Sbom) -> Result<u8> {
    let Bill { document: bill, sources, left_out } = reports::sbom(context.project.view(&Layer::new()))?;
    if sources.is_empty() {
        console::tell(
            "No lock file of Cargo, npm, Yarn, pip, uv, Poetry or Go was found, so the bill lists no package.",
        );
    }
    left_out.iter().for_each(|what| console::tell(format!("Left out: {what}.")));
    let text = format!("{bill:#}\n");
    let packages = bill["components"].as_array().map_or(0, Vec::len);
    let path = write(context, out.as_deref(), "sbom.cdx.json", &text)?;
    let sha256 = Hash::of(&text);
    let shown = path.strip_prefix(&context.project.root).unwrap_or(&path).display().to_string();
    record_in_project(
        &context.project,
        &context.config.inputs.folders.data,
        Event::SbomWritten { path: shown, sha256 },
    )?;
    wrote(
        context,
        &path,
        &format!(" with {}", count(packages, "package", "packages")),
        json!({"sha256": sha256, "components": packages, "left_out": left_out}),
    )
}
