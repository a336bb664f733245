//! SARIF 2.1.0: written from the linters' findings, and counted as any tool writes it.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::checks::lint::{Finding, Linted};
use crate::text::decode_text;

const IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// A linter with an error in place of its findings is recorded as not having run.
pub fn write(runs: &[Linted], root: &Path) -> Value {
    let result = |finding: &Finding| {
        let path =
            Path::new(&finding.path).strip_prefix(root).map_or(finding.path.as_str().into(), Path::to_string_lossy);
        let place = json!({
            "artifactLocation": {"uri": utf8_percent_encode(&path, IN_A_PATH).to_string()},
            "region": {"startLine": finding.line, "startColumn": finding.column},
        });
        let level = if finding.is_error { "error" } else { "warning" };
        json!({
            "ruleId": finding.rule,
            "level": level,
            "message": {"text": finding.message},
            "locations": [{"physicalLocation": place}],
        })
    };
    let run = |(linter, findings): &Linted| {
        let rules: BTreeSet<&str> = findings.iter().flatten().map(|finding| finding.rule.as_str()).collect();
        let rules: Vec<Value> = rules.into_iter().map(|id| json!({"id": id})).collect();
        let mut run = json!({
            "tool": {"driver": {"name": linter.name, "informationUri": linter.home_page(), "rules": rules}},
            "invocations": [{"executionSuccessful": findings.is_ok()}],
        });
        match findings {
            Ok(findings) => run["results"] = findings.iter().map(result).collect(),
            Err(why) => {
                run["invocations"][0]["toolExecutionNotifications"] =
                    json!([{"level": "error", "message": {"text": why}}])
            }
        }
        run
    };
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": runs.iter().map(run).collect::<Vec<_>>(),
    })
}

#[derive(Debug, Default, PartialEq)]
pub struct Lint {
    pub errors: usize,
    pub warnings: usize,
    pub rules: BTreeSet<String>,
    /// The tools that say that they did not run to their end.
    pub unfinished: Vec<String>,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn read(text: &str) -> Result<Lint> {
    let log: Value = serde_json::from_str(&decode_text(text.as_bytes()))
        .map_err(|error| anyhow!("line {}: {error}", error.line()))?;
    let mut lint = Lint::default();
    for run in log["runs"].as_array().context("line 1: it has no `runs`, so it is not SARIF")? {
        let driver = &run["tool"]["driver"];
        if list(&run["invocations"]).iter().any(|invocation| invocation["executionSuccessful"] == false) {
            lint.unfinished.push(driver["name"].as_str().unwrap_or("a linter").to_owned());
        }
        let components = [driver].into_iter().chain(list(&run["tool"]["extensions"]));
        let defaults: HashMap<&str, &Value> = components
            .flat_map(|component| list(&component["rules"]))
            .filter_map(|rule| Some((rule["id"].as_str()?, rule)))
            .collect();
        for result in list(&run["results"]) {
            let is_suppressed = list(&result["suppressions"])
                .iter()
                .any(|one| one["status"].as_str().is_none_or(|status| status == "accepted"));
            if is_suppressed
                || result["baselineState"] == "absent"
                || result["kind"].as_str().is_some_and(|kind| kind != "fail")
            {
                continue;
            }
            // Without a level of its own, a result has its rule's, or else is a warning.
            let id = result["ruleId"].as_str().or(result["rule"]["id"].as_str());
            let by_index = || list(&driver["rules"]).get(result["ruleIndex"].as_u64()? as usize);
            let rule = id.and_then(|id| defaults.get(id).copied()).or_else(by_index).unwrap_or(&Value::Null);
            let level =
                result["level"].as_str().or(rule["defaultConfiguration"]["level"].as_str()).unwrap_or("warning");
            match level.to_lowercase().as_str() {
                "error" => lint.errors += 1,
                "warning" => lint.warnings += 1,
                _ => continue,
            }
            lint.rules.extend(id.map(str::to_owned));
        }
    }
    Ok(lint)
}
