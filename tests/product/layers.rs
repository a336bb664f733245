//! The boundaries that `docs/architecture.md` describes, checked against the source.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

/// A module may use only those on later rows.
const ROWS: [&[&str]; 17] = [
    &["cli"],
    &["tui", "mcp_server"],
    &["session"],
    &["agent", "extensions"],
    &["tools"],
    &["workspace", "reports"],
    &["model", "checks"],
    &["journal", "stage"],
    &["apply", "protocol"],
    &["history", "patch"],
    &["draft", "index"],
    &["repo"],
    &["log"],
    &["policy"],
    &["config"],
    &["cancel", "http", "process"],
    &["error", "text"],
];

/// Within that order: the files under a path, and what they must not name.
const FORBIDDEN: [(&str, &[&str]); 4] = [
    // The screen has only a session's handle.
    ("tui/", &["session::workflows", "OneShot", "crate::workspace", "crate::tools", "crate::agent", "crate::model"]),
    // The actor only routes.
    ("session/actor.rs", &["crate::workspace", "crate::journal", "crate::repo", "std::fs", ".lock()", ".join()"]),
    ("session/queue.rs", &["crate::workspace", "crate::journal", "crate::repo", "std::fs", ".lock()", ".join()"]),
    // The protocol is data.
    ("protocol/", &["std::fs", "std::thread", "std::process"]),
];

/// Files of one folder that import each other, and why.
const MUTUAL_IMPORTS: &[(&str, &str)] = &[
    // A server registers its tools, and a call of one starts the server again if it has ended.
    ("extensions/mcp/server.rs", "extensions/mcp/tool.rs"),
    // A view filters its listings by the ignore rules, which are themselves files in the view.
    ("repo/ignores.rs", "repo/view.rs"),
    // A project makes views of itself, and a view reads from its project.
    ("repo/project.rs", "repo/view.rs"),
    // The registry runs tools, and the `task` tool chooses a sub-agent's tools from its caller's registry.
    ("tools/registry.rs", "tools/tool.rs"),
];

/// Each source file by its path below `src/`, without tests and comments.
fn sources() -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let comment = Regex::new(r"(?m)^\s*//.*$").unwrap();
    let mut sources = BTreeMap::new();
    for file in ignore::Walk::new(&root).flatten() {
        let name = file.path().strip_prefix(&root).unwrap().to_str().unwrap();
        if name.ends_with(".rs") && !name.split('/').any(|part| part.starts_with("test")) {
            let text = std::fs::read_to_string(file.path()).unwrap();
            let code = text.split("\nmod tests {").next().unwrap();
            sources.insert(name.to_owned(), comment.replace_all(code, "").into_owned());
        }
    }
    assert!(sources.contains_key("session/actor.rs"));
    sources
}

/// The first name of each path that follows `prefix::`, in lists too.
fn names_after(prefix: &str, code: &str) -> BTreeSet<String> {
    let usage = Regex::new(&format!(r"(?:^|[^:\w]){prefix}::(\w+|\{{[^;]*\}})")).unwrap();
    let first_name = Regex::new(r"(?:^|[{,])\s*(\w+)").unwrap();
    let mut names = BTreeSet::new();
    for found in usage.captures_iter(code) {
        names.extend(first_name.captures_iter(&found[1]).map(|name| name[1].to_owned()));
    }
    names
}

#[test]
fn modules_depend_only_downwards() {
    let row = |module: &str| {
        ROWS.iter().position(|row| row.contains(&module)).unwrap_or_else(|| panic!("{module} has no row"))
    };
    for (name, code) in sources() {
        let module = name.split(['/', '.']).next().unwrap();
        for used in names_after("crate", &code) {
            assert!(used == module || row(&used) > row(module), "{name} must not use {used}");
        }
    }
}

#[test]
fn the_screen_the_actor_and_the_protocol_keep_to_their_jobs() {
    for (name, code) in sources() {
        for (_, words) in FORBIDDEN.iter().filter(|(path, _)| name.starts_with(path)) {
            assert_eq!(words.iter().find(|word| code.contains(**word)), None, "in {name}");
        }
    }
}

#[test]
fn a_types_methods_are_in_its_own_file() {
    let inherent_impl = Regex::new(r"(?m)^impl(?:<[^>]*>)? (\w+)(?:<[^>]*>)? \{").unwrap();
    for (name, code) in sources() {
        for found in inherent_impl.captures_iter(&code) {
            let declaration = Regex::new(&format!(r"\b(struct|enum) {}\b", &found[1])).unwrap();
            assert!(declaration.is_match(&code), "{name} has methods of {}, which is declared elsewhere", &found[1]);
        }
    }
}

#[test]
fn a_structs_fields_are_all_private_or_all_public() {
    let structure = Regex::new(r"(?ms)^ *(?:pub\S* )?struct (\w+)[^;{(]*\{\n(.*?)^ *\}$").unwrap();
    let field = Regex::new(r"(?m)^ *(pub\S* )?(?:r#)?\w+: ").unwrap();
    let mut checked = BTreeSet::new();
    for (name, code) in sources() {
        for found in structure.captures_iter(&code) {
            let kinds: BTreeSet<bool> = field.captures_iter(&found[2]).map(|field| field.get(1).is_some()).collect();
            assert!(kinds.len() < 2, "{} in {name} has both public and private fields", &found[1]);
            checked.insert(found[1].to_owned());
        }
    }
    assert!(["Change", "Config", "Policy", "Workspace"].iter().all(|name| checked.contains(*name)));
}

/// Clippy has no lint for this.
#[test]
fn a_let_does_not_make_a_tuple_only_to_take_it_apart() {
    let several_values = Regex::new(r"(?m)^\s*let \(.*,.*\) = \(.*,.*\);").unwrap();
    for (name, code) in sources() {
        assert_eq!(several_values.find(&code).map(|found| found.as_str()), None, "in {name}");
    }
}

#[test]
fn no_two_files_of_a_folder_import_each_other_without_a_reason() {
    let sources = sources();
    let re_export = Regex::new(r"use (\w+)::([^;]*);").unwrap();
    let mut imports = BTreeSet::new();
    for (name, code) in &sources {
        let Some((folder, file)) = name.rsplit_once('/').filter(|(_, file)| *file != "mod.rs") else { continue };
        let parent = sources.get(&format!("{folder}/mod.rs")).map_or("", String::as_str);
        for used in names_after("super", code) {
            let exports_it =
                |export: &regex::Captures<'_>| export[2].split(['{', '}', ',', ' ', '\n']).any(|item| item == used);
            let is_module = sources.contains_key(&format!("{folder}/{used}.rs"));
            let export = re_export.captures_iter(parent).find(exports_it).filter(|_| !is_module);
            let source = export.map_or(used.clone(), |export| export[1].to_owned());
            imports.insert((format!("{folder}/{file}"), format!("{folder}/{source}.rs")));
        }
    }
    assert!(imports.contains(&("session/handle.rs".to_owned(), "session/actor.rs".to_owned())));
    let mutual: BTreeSet<(&str, &str)> = imports
        .iter()
        .filter(|(one, other)| one < other && imports.contains(&(other.clone(), one.clone())))
        .map(|(one, other)| (one.as_str(), other.as_str()))
        .collect();
    assert_eq!(mutual, MUTUAL_IMPORTS.iter().copied().collect());
}
