//! npm: the test files that import a changed module, directly or not.

use std::path::Path;

use serde_json::Value;

use super::graph::{Graph, each_node, has_extension};
use super::subset::{Doubt, Subset};
use crate::checks::project_files::{self, joined};
use crate::checks::suites::detect;
use crate::checks::suites::suite::{Suite, TestCommand, quoted};
use crate::repo::{Kind, RelPath, View};

const CODE: [&str; 9] = ["js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx", "json"];
/// Node's own modules that tests commonly use and that run none of the project's code.
const BUILT_IN: &str = "assert async_hooks buffer console constants crypto dgram diagnostics_channel dns events fs http http2 \
    https net os path perf_hooks process querystring readline stream string_decoder test timers tls tty url util v8 zlib";
/// With one of these packages, a file can load or run a module that it does not name.
const LOADER_PACKAGES: &str = "execa cross-spawn zx shelljs tinyexec nano-spawn glob fast-glob globby tinyglobby require-all \
    require-dir require-directory import-fresh @fastify/autoload esbuild webpack rollup vite piscina next";
const LOADER_WORDS: [&str; 6] = ["eval", "glob", "readdir", "readdirSync", "createRequire", "__dirname"];
/// Files that can be imported and that import no code themselves.
const ASSETS: [&str; 12] = ["css", "scss", "less", "svg", "png", "jpg", "jpeg", "gif", "webp", "txt", "yml", "yaml"];
const SETTINGS: [&str; 4] = ["jest.config", "vitest.config", "vite.config", ".mocharc"];

pub(super) fn pick(view: View<'_>, changed: &[RelPath], suite: &Suite) -> Result<Subset, Doubt> {
    let package = project_files::package_json(view, Path::new("")).unwrap_or_default();
    let script = project_files::test_script(view, Path::new("")).unwrap_or_default();
    let runner = detect::node_runner_of(&script)
        .ok_or(format!("the test script, `{script}`, is not one call of a known runner"))?;
    let settings = runner_settings(view, &package)?;
    if !package["workspaces"].is_null() {
        return Err("the project has workspaces".to_owned());
    }
    let mut graph = Graph::new(view, &CODE, changed);
    graph.link(|graph, path, text| imports(graph, view, &package, path, text));

    let words = shlex::split(&script).unwrap_or_default();
    let (patterns, other_words): (Vec<_>, Vec<_>) = words
        .iter()
        .enumerate()
        .partition(|(at, word)| names_tests(view, word, at.checked_sub(1).map(|before| &words[before])));
    let patterns: Vec<&str> = patterns.iter().map(|(_, word)| word.trim_start_matches("./")).collect();
    let tests = test_files(&graph, runner, &patterns, &script)?;
    // What the runner loads by itself, such as a set-up file, runs before every test.
    let preloaded = format!(
        "{settings} {} {}",
        package["scripts"]["pretest"],
        other_words.iter().map(|(_, word)| word.as_str()).collect::<Vec<_>>().join(" ")
    );
    let is_preloaded = |path: &&RelPath| {
        path.ends_with("package.json")
            || (path.parent() != Some(Path::new("")) && preloaded.contains(&*path.with_extension("").to_string_lossy()))
            || preloaded.contains(&*path.to_string_lossy())
            || path.to_string_lossy().contains("__mocks__")
    };
    if let Some(path) = graph.dependents_of(&graph.code_among(changed)?).iter().find(is_preloaded) {
        return Err(format!("the runner itself loads {path}"));
    }

    let affected = graph.affected(changed, &tests)?;
    let files: String =
        affected.iter().map(|test| format!(" {}", quoted(&format!("./{}", test.to_string_lossy())))).collect();
    let line = match runner {
        "jest" if patterns.is_empty() => {
            suite.line_with_script_arguments(&format!("--passWithNoTests --runTestsByPath{files}"))
        }
        "vitest" if patterns.is_empty() => suite.line_with_script_arguments(&format!("--passWithNoTests{files}")),
        "jest" | "vitest" => return Err("the test script names the files itself".to_owned()),
        _ => {
            let call: Vec<String> = other_words.iter().map(|(_, word)| quoted(word)).collect();
            let after = if package["scripts"]["posttest"].is_string() { " && npm run posttest" } else { "" };
            format!(
                "export CI=1 PATH=\"$PWD/node_modules/.bin:$PATH\"; npm run --if-present pretest && env {}{files}{after}",
                call.join(" ")
            )
        }
    };
    Ok(Subset {
        command: TestCommand::plain(line),
        names: affected.iter().map(RelPath::to_string).collect(),
        total: tests.len(),
        unit: "test files",
    })
}

/// The text of the runner's settings, unless they choose the test files themselves.
fn runner_settings(view: View<'_>, package: &Value) -> Result<String, Doubt> {
    let settings = view.list(Path::new("")).into_keys().map(|name| name.to_string_lossy().into_owned());
    let settings = settings.filter(|name| SETTINGS.iter().any(|start| name.starts_with(start)));
    let settings: String = settings
        .filter_map(|name| project_files::text(view, &name))
        .chain(["jest", "mocha"].map(|key| package[key].to_string()))
        .collect();
    if let Some(word) = ["spec\"", "spec:", "testMatch", "testRegex", "include", "projects"]
        .into_iter()
        .find(|word| settings.contains(word))
    {
        return Err(format!(
            "the runner's settings choose the test files themselves, with `{}`",
            word.trim_end_matches(['"', ':'])
        ));
    }
    Ok(settings)
}

/// Whether a word of the script is a pattern or a path of tests, and not a flag's value.
fn names_tests(view: View<'_>, word: &str, before: Option<&String>) -> bool {
    let takes_path = ["-r", "--require", "--import", "--loader", "--file", "--config", "-c", "--ignore", "--exclude"];
    let is_value = before.is_none_or(|flag| takes_path.contains(&flag.as_str()));
    !is_value
        && !word.starts_with('-')
        && (word.contains('*') || joined(Path::new(""), word).is_some_and(|path| view.kind(&path).is_some()))
}

fn test_files(graph: &Graph<'_>, runner: &str, patterns: &[&str], script: &str) -> Result<Vec<RelPath>, Doubt> {
    let is_recursive = script.contains("--recursive");
    let inside = |folder: &str| {
        format!(
            "{}/{}*.{{js,cjs,mjs}}",
            folder.trim_end_matches('/'),
            if is_recursive || runner != "mocha" { "**/" } else { "" }
        )
    };
    let globs: Vec<String> = match (runner, patterns) {
        ("jest" | "vitest", _) => {
            vec!["**/*.{test,spec}.*".to_owned(), "**/{test,spec}.*".to_owned(), "**/__tests__/**".to_owned()]
        }
        ("node", []) => vec![inside("**/test"), "**/{test,test-*,*[._-]test}.{js,cjs,mjs}".to_owned()],
        (_, []) => vec![inside("test"), "test.js".to_owned()],
        _ => patterns.iter().flat_map(|pattern| [(*pattern).to_owned(), inside(pattern)]).collect(),
    };
    let mut set = globset::GlobSetBuilder::new();
    for glob in &globs {
        set.add(
            globset::GlobBuilder::new(glob)
                .literal_separator(true)
                .build()
                .map_err(|_| format!("the pattern {glob} cannot be read"))?,
        );
    }
    let set = set.build().map_err(|error| error.to_string())?;
    Ok(graph.files().iter().filter(|path| set.is_match(path) && !has_extension(path, &["json"])).cloned().collect())
}

/// The files that the one at `path` uses, or `None` if that could be any.
fn imports(graph: &Graph<'_>, view: View<'_>, package: &Value, path: &RelPath, text: &str) -> Option<Vec<RelPath>> {
    let folder = path.parent().unwrap_or(Path::new(""));
    let mut used = Vec::new();
    let language = match path.extension()?.to_str()? {
        "json" => return Some(used),
        "ts" | "cts" | "mts" => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
        "tsx" => tree_sitter_typescript::LANGUAGE_TSX,
        _ => tree_sitter_javascript::LANGUAGE,
    };
    each_node(language.into(), text, |node| {
        let words = |node: tree_sitter::Node<'_>| &text[node.byte_range()];
        let source = match node.kind() {
            "import_statement" | "export_statement" | "import_require_clause" => node.child_by_field_name("source"),
            "call_expression" if ["require", "import"].contains(&words(node.child_by_field_name("function")?)) => {
                Some(node.child_by_field_name("arguments")?.named_child(0).filter(|name| name.kind() == "string")?)
            }
            // As in `jest.mock("./cart")` and `readFileSync("./prices.json")`.
            "string_fragment" if words(node).starts_with('.') => {
                used.extend(resolve(graph, package, folder, words(node)));
                None
            }
            "identifier" | "property_identifier" if LOADER_WORDS.contains(&words(node)) => return None,
            "member_expression" if ["require.context", "import.meta.dirname"].contains(&words(node)) => return None,
            "ERROR" if words(node).contains("require") || words(node).contains("import") => return None,
            _ => None,
        };
        let Some(name) = source.map(|source| words(source).trim_matches(['"', '\''])) else { return Some(()) };
        let is_known = if name.starts_with('.') {
            // What is not among the sources may be built from any of them.
            let is_asset = joined(folder, name)
                .is_some_and(|file| view.kind(&file) == Some(Kind::File) && has_extension(&file, &ASSETS));
            is_asset || !resolve(graph, package, folder, name).is_empty()
        } else {
            is_outside_project(package, name)
        };
        is_known.then_some(())
    })?;
    Some(used)
}

/// Whether an import of `name` loads an installed package or one of Node's own modules, and so none of the project's code.
fn is_outside_project(package: &Value, name: &str) -> bool {
    let parts: Vec<&str> =
        name.trim_start_matches("node:").split('/').take(if name.starts_with('@') { 2 } else { 1 }).collect();
    let name = parts.join("/");
    let is_local = |version: &str| version.starts_with("file:") || version.starts_with("link:");
    let sections = ["dependencies", "devDependencies", "peerDependencies", "optionalDependencies"];
    let is_installed =
        sections.iter().any(|section| package[section][&name].as_str().is_some_and(|version| !is_local(version)));
    if LOADER_PACKAGES.split(' ').any(|loader| loader == name) {
        return false;
    }
    is_installed || name == "@jest/globals" || BUILT_IN.split_whitespace().any(|known| known == name)
}

/// Every source file that a relative name may mean.
fn resolve(graph: &Graph<'_>, package: &Value, folder: &Path, name: &str) -> Vec<RelPath> {
    let Some(mut path) = joined(folder, name) else { return Vec::new() };
    if path.as_os_str().is_empty() {
        path = joined(&path, package["main"].as_str().unwrap_or("index")).unwrap_or_default();
    }
    let stems = [
        path.clone(),
        path.join("index"),
        if has_extension(&path, &CODE) { path.with_extension("") } else { path.clone() },
    ];
    let candidates = stems.iter().flat_map(|stem| CODE.map(|extension| stem.with_added_extension(extension)));
    candidates.filter_map(|file| graph.files().get(file.as_path()).cloned()).collect()
}
