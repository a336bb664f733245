//! The direction in which modules may depend.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A module may use those on later rows, and those on its own if they do not use it back.
const ROWS: [&[&str]; 12] = [
    &["cli"],
    &["tui", "server"],
    &["engine"],
    &["agent", "recipes"],
    &["extensions"],
    &["tools"],
    &["model", "checks"],
    &["stage"],
    &["journal"],
    &["draft"],
    &["repo"],
    &["config", "policy", "text"],
];

#[test]
fn modules_depend_only_downwards() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let usage = regex::Regex::new(r"\bcrate::(\w+|\{)").unwrap();
    let mut uses: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for file in
        ignore::Walk::new(&source).flatten().filter(|file| file.path().extension().is_some_and(|kind| kind == "rs"))
    {
        let name = file.path().strip_prefix(&source).unwrap().to_str().unwrap();
        if let Some((module, _)) =
            name.split_once('/').filter(|_| !name.contains("/tests") && !name.starts_with("testing/"))
        {
            let text = std::fs::read_to_string(file.path()).unwrap();
            let code = text.split("\nmod tests {").next().unwrap();
            uses.entry(module.to_owned())
                .or_default()
                .extend(usage.captures_iter(code).map(|found| found[1].to_owned()));
        }
    }
    let row = |module: &str| {
        ROWS.iter().position(|row| row.contains(&module)).unwrap_or_else(|| panic!("{module} has no row"))
    };
    assert!(uses["cli"].contains("engine"));
    for (module, used) in uses.iter().flat_map(|(module, used)| used.iter().map(move |used| (module, used))) {
        let one_way = module == used || !uses.get(used).is_some_and(|back| back.contains(module));
        assert!(row(used) >= row(module) && one_way, "{module} must not use {used}");
    }
}
