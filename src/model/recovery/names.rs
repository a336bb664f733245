//! Finds the declared tool or argument that a model meant by a name that is nearly right.

use crate::model::ToolSpec;

/// A declared name, and what models call it after training on other agents' tools.
type Synonyms = [(&'static str, &'static [&'static str])];

const TOOLS: &Synonyms = &[
    ("read_file", &["read", "cat", "viewfile", "openfile", "fileread"]),
    ("write_file", &["write", "createfile", "writetofile", "filewrite"]),
    ("edit", &["editfile", "fileedit", "strreplace", "replace", "searchreplace", "replaceinfile"]),
    ("apply_patch", &["patch", "applydiff"]),
    ("shell", &["bash", "sh", "runcommand", "runshellcommand", "executecommand", "executebash", "terminal"]),
    ("list_dir", &["ls", "listfiles", "listdirectory"]),
    ("grep", &["rg", "grepsearch", "searchfilecontent"]),
    ("glob", &["findfiles", "globfiles"]),
    ("todos", &["todo", "todowrite", "writetodos", "updateplan"]),
];

const ARGUMENTS: &Synonyms = &[
    ("path", &["file", "filepath", "filename", "targetfile", "absolutepath", "dir", "dirpath", "directory", "folder"]),
    ("old_string", &["old", "oldstr", "oldtext", "search", "find"]),
    ("new_string", &["new", "newstr", "newtext", "replace", "replacement"]),
    ("content", &["text", "filetext", "filecontent", "code"]),
    ("command", &["cmd", "script"]),
    ("pattern", &["query", "regex"]),
    ("patch", &["diff", "input"]),
    ("todos", &["items", "steps", "plan"]),
    ("offset", &["startline"]),
    ("glob", &["include"]),
    ("timeout_secs", &["timeoutseconds"]),
];

pub fn tool_meant<'a>(written: &str, tools: &'a [ToolSpec]) -> Option<&'a ToolSpec> {
    let names: Vec<&str> = tools.iter().map(|tool| tool.name.as_str()).collect();
    // Some templates leak a namespace before the name, or a special token after it.
    let bare = written.split("<|").next().unwrap_or_default().trim();
    let bare = bare.strip_prefix("functions.").or(bare.strip_prefix("tools.")).unwrap_or(bare);
    let meant = name_meant(bare, &names, TOOLS)?;
    tools.iter().find(|tool| tool.name == meant)
}

pub fn argument_meant<'a>(written: &str, tool: &'a ToolSpec) -> Option<&'a str> {
    let names: Vec<&str> = tool.parameters["properties"].as_object()?.keys().map(String::as_str).collect();
    name_meant(written, &names, ARGUMENTS)
}

/// The closest test that any name passes decides, and only if no other passes it too.
fn name_meant<'a>(written: &str, declared: &[&'a str], synonyms: &Synonyms) -> Option<&'a str> {
    let plain = letters(written);
    let tests: [&dyn Fn(&str) -> bool; 4] = [
        &|name| name == written,
        &|name| letters(name) == plain,
        &|name| synonyms.iter().any(|(known, others)| *known == name && others.contains(&plain.as_str())),
        // In a short name, one letter makes another word.
        &|name| (6..=64).contains(&plain.len()) && strsim::osa_distance(&letters(name), &plain) == 1,
    ];
    let passing = tests.iter().map(|test| declared.iter().copied().filter(|name| test(name)).collect::<Vec<_>>());
    match passing.into_iter().find(|names| !names.is_empty())?[..] {
        [only] => Some(only),
        _ => None,
    }
}

fn letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
