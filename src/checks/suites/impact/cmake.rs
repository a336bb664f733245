//! CTest: the tests whose programs are built from a changed file, or from one that includes it.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::graph::Graph;
use super::subset::{Doubt, Subset};
use crate::checks::suites::detect::{CMAKE_BUILD, CMAKE_FOLDER, ctest_command};
use crate::checks::suites::report::QueryStage;
use crate::checks::suites::suite::quoted;
use crate::repo::{RelPath, View};

const CODE: [&str; 10] = ["c", "cc", "cpp", "cxx", "h", "hh", "hpp", "hxx", "inl", "ipp"];

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn pick(view: View<'_>, changed: &[RelPath], query: QueryStage<'_>) -> Result<Subset, Doubt> {
    let mut graph = Graph::new(view, &CODE, changed);
    let code = graph.code_among(changed)?;
    graph.link(includes);
    // CMake's file API describes the targets. CTest names a test's program only once that is built.
    let api = format!("{CMAKE_FOLDER}/.cmake/api/v1");
    let question = format!(
        "rm -rf {api}/reply; mkdir -p {api}/query && touch {api}/query/codemodel-v2 && {CMAKE_BUILD} \
         && (cat {api}/reply/target-*.json; cd {CMAKE_FOLDER} && ctest --show-only=json-v1) > \"$GALLEY_REPORT\""
    );
    let answer = query(&question).unwrap_or_default();
    let mut targets: Vec<Value> =
        serde_json::Deserializer::from_slice(&answer).into_iter().map_while(Result::ok).collect();
    let listing = targets.pop().filter(|last| last["tests"].is_array()).ok_or("the project does not build")?;

    let built_from = |files: &BTreeSet<RelPath>| -> BTreeSet<&str> {
        let has_one = |target: &&Value| {
            list(&target["sources"])
                .iter()
                .any(|source| files.contains(Path::new(source["path"].as_str().unwrap_or_default())))
        };
        targets.iter().filter(has_one).filter_map(|target| target["id"].as_str()).collect()
    };
    if let Some(path) = code.iter().find(|path| built_from(&graph.dependents_of(std::slice::from_ref(path))).is_empty())
    {
        return Err(format!("no target is seen to use {path}"));
    }
    let mut affected = built_from(&graph.dependents_of(&code));
    loop {
        let uses_one = |target: &&Value| {
            list(&target["dependencies"]).iter().any(|used| affected.contains(used["id"].as_str().unwrap_or_default()))
        };
        let users = targets.iter().filter(uses_one).filter_map(|target| target["id"].as_str()).collect::<Vec<_>>();
        let known = affected.len();
        affected.extend(users);
        if affected.len() == known {
            break;
        }
    }
    // Whether a word of a test's command is a program of the project's, and if so whether that is affected.
    let is_affected_program = |word: &Value| {
        let word = word.as_str().unwrap_or_default();
        let makes_it = |target: &&Value| {
            list(&target["artifacts"])
                .iter()
                .filter_map(|file| file["path"].as_str())
                .any(|file| Path::new(word).ends_with(file))
        };
        targets.iter().find(makes_it).map(|target| affected.contains(target["id"].as_str().unwrap_or_default()))
    };
    let is_affected = |test: &&Value| {
        is_affected_program(&test["command"][0]).is_none()
            || list(&test["command"]).iter().any(|word| is_affected_program(word) == Some(true))
    };
    let names: Vec<String> = list(&listing["tests"])
        .iter()
        .filter(is_affected)
        .filter_map(|test| test["name"].as_str().map(str::to_owned))
        .collect();
    let pattern = format!("^({})$", names.iter().map(|name| regex::escape(name)).collect::<Vec<_>>().join("|"));
    let command = ctest_command(&format!(" -R {}", quoted(&pattern)));
    Ok(Subset {
        command,
        names: if code.is_empty() { Vec::new() } else { names },
        total: list(&listing["tests"]).len(),
        unit: "tests",
    })
}

/// The include paths are not known here, so a name means every file that is called so.
fn includes(graph: &Graph<'_>, _: &RelPath, text: &str) -> Option<Vec<RelPath>> {
    let mut used = Vec::new();
    for line in
        text.lines().filter_map(|line| line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include"))
    {
        let name = Path::new(line.trim_start().strip_prefix(['"', '<'])?.split(['"', '>']).next()?).file_name();
        used.extend(graph.files().iter().filter(|file| file.file_name() == name).cloned());
    }
    Some(used)
}
