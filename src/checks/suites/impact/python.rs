//! pytest: the test files that import a changed module, directly or not.

use std::collections::HashMap;
use std::path::Path;

use super::graph::{Graph, each_node};
use super::subset::{Doubt, Subset};
use crate::checks::project_files;
use crate::checks::suites::suite::{TestCommand, quoted};
use crate::repo::{RelPath, View};

/// With one of these, a file can load or run a module that it does not name.
const LOADERS: &str = "import_module __import__ import_string pkgutil runpy spec_from_file_location SourceFileLoader \
    load_source entry_points exec eval execfile doctest subprocess create_subprocess_exec create_subprocess_shell popen \
    execv execve execvp execl execlp spawnv spawnl posix_spawn pexpect plumbum pytester testdir script_runner \
    xprocess django pickle";
const SETTINGS: [&str; 4] = ["pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini"];
/// Linux refuses a longer variable.
const MAX_OPTION_BYTES: usize = 100_000;

pub(super) fn pick(view: View<'_>, changed: &[RelPath], whole: &TestCommand) -> Result<Subset, Doubt> {
    let settings: String = SETTINGS.iter().filter_map(|name| project_files::text(view, name)).collect();
    if let Some(word) =
        ["--doctest", "python_files", "pytest11", "-p "].into_iter().find(|word| is_pytests_setting(&settings, word))
    {
        return Err(format!("pytest is set up with `{}`", word.trim()));
    }
    let mut graph = Graph::new(view, &["py"], changed);
    let modules = by_dotted_name(&graph);
    graph.link(|graph, path, text| imports(graph, &modules, path, text));
    let tests: Vec<RelPath> = graph.files().iter().filter(|path| is_test(path)).cloned().collect();
    let affected = graph.affected(changed, &tests)?;
    // Its hooks and fixtures can reach tests outside its own folder.
    if let Some(path) =
        graph.dependents_of(&graph.code_among(changed)?).iter().find(|path| path.ends_with("conftest.py"))
    {
        return Err(format!("the runner itself loads {path}"));
    }
    // The others are left out, rather than these named, so that the project's own choice of folders holds.
    let ignored = tests.iter().filter(|test| affected.binary_search(test).is_err());
    let options: Vec<String> = ignored.map(|test| quoted(&format!("--ignore={}", test.to_string_lossy()))).collect();
    let options = options.join(" ");
    if options.len() >= MAX_OPTION_BYTES {
        return Err("there are too many test files to name".to_owned());
    }
    // Exit code 5 says that the files which are left hold no test.
    let line = format!(
        "export PYTEST_ADDOPTS=\"$PYTEST_ADDOPTS \"{}\n({}) || exit $(($? == 5 ? 0 : 1))",
        quoted(&options),
        whole.line
    );
    Ok(Subset {
        command: TestCommand { line, name: whole.name.clone() },
        names: affected.iter().map(RelPath::to_string).collect(),
        total: tests.len(),
        unit: "test files",
    })
}

/// tox.ini also has commands, whose flags are not in force here.
fn is_pytests_setting(settings: &str, word: &str) -> bool {
    let mut section = "";
    settings.lines().any(|line| {
        if line.starts_with('[') {
            section = line;
        }
        (section.contains("pytest") || word == "pytest11") && line.contains(word) && !line.contains("-p no:")
    })
}

fn is_test(path: &Path) -> bool {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    name.starts_with("test_") || name.ends_with("_test")
}

/// Any folder may be on `sys.path`, so `a/b/c.py` can be imported as `a.b.c`, `b.c` and `c`.
fn by_dotted_name(graph: &Graph<'_>) -> HashMap<String, Vec<RelPath>> {
    let mut modules: HashMap<String, Vec<RelPath>> = HashMap::new();
    for path in graph.files() {
        let stem = path.with_extension("");
        let parts: Vec<_> = stem.iter().map(|part| part.to_string_lossy()).filter(|part| part != "__init__").collect();
        for from in 0..parts.len() {
            modules.entry(parts[from..].join(".")).or_default().push(path.clone());
        }
    }
    modules
}

/// The files that the one at `path` uses, or `None` if that could be any.
fn imports(
    graph: &Graph<'_>,
    modules: &HashMap<String, Vec<RelPath>>,
    path: &RelPath,
    text: &str,
) -> Option<Vec<RelPath>> {
    let mut names = Vec::<String>::new();
    let folder = path.parent().unwrap_or(Path::new(""));
    let is_in_tests = is_test(path) || path.to_string_lossy().contains("test");
    each_node(tree_sitter_python::LANGUAGE.into(), text, |node| {
        let words = |node: tree_sitter::Node<'_>| text[node.byte_range()].to_owned();
        match node.kind() {
            "import_statement" | "import_from_statement" => names.extend(imported_names(node, text, folder)),
            // As in `glob("*.py")`.
            "string_content" if words(node) == ".py" || words(node).ends_with("*.py") => return None,
            "attribute" if words(node) == "os.system" => return None,
            // As in `mock.patch("shop.cart.total")` and `pytest_plugins`.
            "string_content" if node.byte_range().len() < 200 && (is_in_tests || words(node).contains('.')) => {
                names.push(words(node).replace([':', '/'], "."))
            }
            "identifier" if LOADERS.split(' ').any(|loader| loader == &text[node.byte_range()]) => return None,
            "ERROR" if text[node.byte_range()].contains("import") => return None,
            _ => {}
        }
        Some(())
    })?;
    if names.iter().any(|name| name == ".os.system") {
        return None;
    }
    let mut used = Vec::new();
    for name in names {
        let parts: Vec<&str> = name.split('.').filter(|part| !part.is_empty()).collect();
        used.extend((1..=parts.len()).filter_map(|end| modules.get(&parts[..end].join("."))).flatten().cloned());
    }
    // Python runs each enclosing package's `__init__.py`, and pytest each `conftest.py` above a test.
    let implicit: &[&str] = if is_test(path) { &["__init__.py", "conftest.py"] } else { &["__init__.py"] };
    for above in folder.ancestors() {
        used.extend(implicit.iter().filter_map(|name| graph.files().get(above.join(name).as_path()).cloned()));
    }
    Some(used)
}

/// The dotted names of the modules that an import `statement` in `folder` may load. A name may have empty parts.
fn imported_names(statement: tree_sitter::Node<'_>, text: &str, folder: &Path) -> Vec<String> {
    let text_of = |node: tree_sitter::Node<'_>| &text[node.byte_range()];
    let from = statement.child_by_field_name("module_name").map(text_of).unwrap_or_default();
    let named = from.trim_start_matches('.');
    // One leading dot means `folder`, and each further one its parent.
    let base = match from.len() - named.len() {
        0 => None,
        dots => folder.ancestors().nth(dots - 1),
    };
    let package = format!("{}.{named}", base.unwrap_or(Path::new("")).to_string_lossy().replace('/', "."));
    let mut names = vec![package.clone()];
    for imported in statement.children_by_field_name("name", &mut statement.walk()) {
        let without_alias = imported.child_by_field_name("name").unwrap_or(imported);
        names.push(format!("{package}.{}", text_of(without_alias)));
    }
    names
}
