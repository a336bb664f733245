//! `galley report`, `galley quality gate` and `galley sbom gen`.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use crate::checks::junit;
use crate::cli::console;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::progress::Detail;
use crate::cli::status::Status;
use crate::journal::record_in_project;
use crate::protocol::Event;
use crate::repo::{Hash, Layer, write_in_project};
use crate::reports::{self, Bill, Flaky, Reports, sarif};
use crate::session::Start;
use crate::session::workflows::checks::{JUNIT_REPORT, NO_TESTS, remove_report};
use crate::text::{count, decode_text};

const MAX_REPORT_BYTES: usize = 256 << 20;
const SARIF_REPORT: &str = "reports/sarif.json";
const SUMMARY: &str = "reports/summary.md";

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
fn read_text(path: &Path) -> Result<Option<String>> {
    if !path.exists() {
        return Ok(None);
    }
    let text = decode_text(&console::read_input("report", path, MAX_REPORT_BYTES)?).into_owned();
    if text.contains('\0') {
        return Err(unreadable(path, &anyhow!("line 1: it is not text in UTF-8, or in UTF-16 with a byte-order mark")));
    }
    Ok(Some(text))
}

fn unreadable(path: &Path, error: &anyhow::Error) -> anyhow::Error {
    anyhow!("{}, {error:#}; have it written again", path.display())
}

/// Reads a report, and adds to `outdated` if the source has changed since it was written.
fn read_report<T>(
    context: &Context,
    path: &Path,
    parse: fn(&str) -> Result<T>,
    outdated: &mut Vec<String>,
) -> Result<Option<T>> {
    let Some(text) = read_text(path)? else { return Ok(None) };
    let report = parse(&text).map_err(|error| unreadable(path, &error))?;
    if let Some(reason) = reports::outdated(context.project(), path, &text) {
        outdated.push(format!("{} is out of date: {reason}; have it written again", path.display()));
    }
    Ok(Some(report))
}

impl Sources {
    fn read(&self, context: &Context) -> Result<Reports> {
        let project = context.project();
        for named in self.junit.iter().chain(&self.sarif) {
            ensure!(named.exists(), "{} does not exist; check the name", named.display());
        }
        let mut flaky_lists = Vec::new();
        for folder in context.config().inputs.compat.project_folders.iter().chain(&[".galley"]) {
            flaky_lists.extend(read_text(&project.root.join(folder).join("flaky_tests.txt"))?);
        }
        let junit_path = self.junit.clone().unwrap_or_else(|| project.own_path(JUNIT_REPORT));
        let sarif_path = self.sarif.clone().unwrap_or_else(|| project.own_path(SARIF_REPORT));
        let mut outdated = Vec::new();
        let tests = read_report(context, &junit_path, junit::read, &mut outdated)?;
        let lint = read_report(context, &sarif_path, sarif::read, &mut outdated)?;
        let is_partial = read_text(&junit_path)?.is_some_and(|text| text.contains(reports::PARTIAL_MARK));
        Ok(Reports { flaky: Flaky::read(&flaky_lists.join("\n")), is_partial, tests, lint, outdated })
    }
}

/// Writes to `out`, or else to the file called `name` in the project's own folder.
fn write(context: &Context, out: Option<&Path>, name: &str, text: &str) -> Result<PathBuf> {
    let path = match out {
        Some(out) => std::path::absolute(out)?,
        None => context.project().own_file(name)?,
    };
    let cannot_write = || format!("cannot write {}", path.display());
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder).with_context(cannot_write)?;
    }
    match out {
        Some(_) => std::fs::write(&path, text).with_context(cannot_write)?,
        None => write_in_project(&path, text.as_bytes()).with_context(cannot_write)?,
    }
    Ok(path)
}

/// `detail` ends the sentence.
fn wrote(path: &Path, detail: &str, mut fields: Value) -> Output {
    fields["path"] = path.to_string_lossy().into();
    Output::success(&format!("Wrote {}{detail}.", path.display()), fields)
}

pub fn report(context: &Context, report: Report) -> Result<Output> {
    match report {
        Report::Junit => {
            let run = context.one_shot(Start::default(), Detail::Steps)?.test_all()?.context(NO_TESTS)?;
            let path = context.project().own_path(JUNIT_REPORT);
            Ok(wrote(&path, &format!(": {}", run.summary), json!({"summary": run.summary})))
        }
        Report::Sarif => write_sarif(context),
        Report::Summary { sources, out } => {
            context.warn_about_settings();
            let reports = sources.read(context)?;
            let path =
                write(context, out.as_deref(), SUMMARY, &reports.as_markdown(&context.config().settings.quality))?;
            Ok(wrote(&path, "", json!({"summary": reports.summary(), "missing": reports.missing()})))
        }
    }
}

fn write_sarif(context: &Context) -> Result<Output> {
    let project = context.project();
    remove_report(project, SARIF_REPORT)?;
    let began = SystemTime::now();
    let runs = context.one_shot(Start::default(), Detail::Steps)?.lint()?;
    let mut findings = 0;
    for (_, outcome) in &runs {
        match outcome {
            Ok(found) => findings += found.len(),
            Err(cause) => console::tell(cause),
        }
    }
    if runs.iter().all(|(_, outcome)| outcome.is_err()) {
        bail!(
            "no linter ran, so there is no report. Galley runs clippy, ESLint and Ruff, \
             where the project has their language and they are installed"
        );
    }
    let mut log = sarif::write(&runs, &project.root);
    log["properties"] = json!({"source": reports::source_mark(project.view(&Layer::new()), began)});
    let path = write(context, None, SARIF_REPORT, &format!("{log:#}\n"))?;
    Ok(wrote(&path, &format!(" with {}", count(findings, "finding", "findings")), json!({"findings": findings})))
}

pub fn gate(context: &Context, Quality::Gate(sources): Quality) -> Output {
    context.warn_about_settings();
    let (objections, reports) = match sources.read(context) {
        Ok(reports) => (reports.objections(&context.config().settings.quality), reports),
        Err(error) => (vec![format!("{error:#}")], Reports::default()),
    };
    let passes = objections.is_empty();
    let failed = reports.failed();
    let flaky = reports.failed_but_flaky();
    let missing = reports.missing();

    let mut text = String::new();
    text.extend(failed.iter().map(|name| format!("failed: {name}\n")));
    text.extend(flaky.iter().map(|name| format!("flaky: {name}\n")));
    text.extend(missing.iter().map(|kind| format!("not checked: {kind}\n")));
    if reports.is_partial {
        text += "The JUnit report has the impacted tests only. `galley report junit` runs them all.\n";
    }
    text += if passes { "The quality gate passes.\n" } else { "The quality gate fails.\n" };
    let payload = json!({
        "ok": passes, "pass": passes, "summary": reports.summary(), "reasons": objections,
        "failed": failed, "flaky": flaky, "missing": missing, "impacted_only": reports.is_partial,
    });
    let json = json!({"type": if passes { "tool.result" } else { "tool.error" }, "payload": payload});
    Output::listing(&text, json).with_status(Status::success_if(passes)).with_problems(objections)
}

pub fn sbom(context: &Context, Sbom::Gen { out }: Sbom) -> Result<Output> {
    let project = context.project();
    let Bill { document, sources, left_out } = reports::sbom(project.view(&Layer::new()))?;
    if sources.is_empty() {
        console::tell(
            "No lock file of Cargo, npm, Yarn, pip, uv, Poetry or Go was found, so the bill lists no package.",
        );
    }
    for what in &left_out {
        console::tell(format!("Left out: {what}."));
    }
    let text = format!("{document:#}\n");
    let path = write(context, out.as_deref(), "sbom.cdx.json", &text)?;
    let sha256 = Hash::of(&text);
    let shown = path.strip_prefix(&project.root).unwrap_or(&path).display().to_string();
    record_in_project(project, context.user_data(), Event::SbomWritten { path: shown, sha256 })?;
    let packages = document["components"].as_array().map_or(0, Vec::len);
    let fields = json!({"sha256": sha256, "components": packages, "left_out": left_out});
    Ok(wrote(&path, &format!(" with {}", count(packages, "package", "packages")), fields))
}
