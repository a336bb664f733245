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

/// With one of these, a program can run another that it is not linked to.
const LOADERS: [&str; 7] = ["system(", "popen(", "dlopen(", "execv", "execl", "posix_spawn", "QProcess"];

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn pick(view: View<'_>, changed: &[RelPath], query: QueryStage<'_>) -> Result<Subset, Doubt> {
    let mut graph = Graph::new(view, &CODE, changed);
    let code = graph.code_among(changed)?;
    graph.link(includes);
    // CMake's file API describes the targets. CTest names a test's program only once that is built.
    let api = format!("{CMAKE_FOLDER}/.cmake/api/v1");
    let line = format!(
        "rm -rf {api}/reply; mkdir -p {api}/query && touch {api}/query/codemodel-v2 && {CMAKE_BUILD} \
         && (cat {api}/reply/target-*.json; cd {CMAKE_FOLDER} && ctest --show-only=json-v1) > \"$GALLEY_REPORT\""
    );
    let answer = query(&line).unwrap_or_default();
    let mut targets: Vec<Value> =
        serde_json::Deserializer::from_slice(&answer).into_iter().map_while(Result::ok).collect();
    let listing = targets.pop().filter(|last| last["tests"].is_array()).ok_or("the project does not build")?;

    let targets = Targets(targets);
    let is_unused = |path: &&RelPath| targets.built_from(&graph.dependents_of(std::slice::from_ref(path))).is_empty();
    if let Some(path) = code.iter().find(is_unused) {
        return Err(format!("no target is seen to use {path}"));
    }
    let reached = graph.dependents_of(&code);
    if !code.is_empty() {
        graph.require_no_loader(|_| true)?;
        graph.require_no_unseen_user(&reached.iter().collect::<Vec<_>>())?;
    }
    let affected = targets.with_dependents(targets.built_from(&reached));
    let is_affected = |test: &&Value| {
        // A test that runs a script or another tool could use anything.
        let runs_foreign_program = targets.maker_of(&test["command"][0]).is_none();
        let mut used = list(&test["command"]).iter().filter_map(|word| targets.maker_of(word));
        runs_foreign_program || used.any(|target| affected.contains(target))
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

/// The targets of a build, as CMake's file API describes them. The methods name a target by its id.
struct Targets(Vec<Value>);

impl Targets {
    fn ids_where(&self, is_wanted: impl Fn(&Value) -> bool) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |target| is_wanted(target)).filter_map(|target| target["id"].as_str())
    }

    /// The targets that have one of `files` among their sources.
    fn built_from(&self, files: &BTreeSet<RelPath>) -> BTreeSet<&str> {
        let is_in_files = |source: &Value| source["path"].as_str().is_some_and(|path| files.contains(Path::new(path)));
        self.ids_where(|target| list(&target["sources"]).iter().any(is_in_files)).collect()
    }

    /// `ids`, with every target that depends on one of them, directly or not.
    fn with_dependents<'a>(&'a self, mut ids: BTreeSet<&'a str>) -> BTreeSet<&'a str> {
        loop {
            let is_in_ids = |dependency: &Value| dependency["id"].as_str().is_some_and(|id| ids.contains(id));
            let users: Vec<&str> =
                self.ids_where(|target| list(&target["dependencies"]).iter().any(is_in_ids)).collect();
            let count_before = ids.len();
            ids.extend(users);
            if ids.len() == count_before {
                return ids;
            }
        }
    }

    /// The target that builds the file which a `word` of a test's command names.
    fn maker_of(&self, word: &Value) -> Option<&str> {
        let named = Path::new(word.as_str()?);
        let is_named = |artifact: &Value| artifact["path"].as_str().is_some_and(|path| named.ends_with(path));
        self.ids_where(|target| list(&target["artifacts"]).iter().any(is_named)).next()
    }
}

/// The include paths are not known here, so a name means every file that is called so.
fn includes(graph: &Graph<'_>, _: &RelPath, text: &str) -> Option<Vec<RelPath>> {
    if LOADERS.iter().any(|call| text.contains(call)) {
        return None;
    }
    let mut used = Vec::new();
    for line in
        text.lines().filter_map(|line| line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include"))
    {
        let name = Path::new(line.trim_start().strip_prefix(['"', '<'])?.split(['"', '>']).next()?).file_name();
        used.extend(graph.files().iter().filter(|file| file.file_name() == name).cloned());
    }
    Some(used)
}
