//! Shell words with their quoting removed, and what they mean as options and paths.

use tree_sitter::Node;

/// Stands in a word for a part that is known only when the line runs. No shell word can hold it.
pub const COMPUTED: &str = "\0";

pub fn text<'a>(node: Node<'_>, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or(COMPUTED)
}

pub fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

pub fn field<'tree>(node: Node<'tree>, name: &str) -> Vec<Node<'tree>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

/// The words that a program would receive, with the home folder spelled `~`.
pub fn values(nodes: &[Node<'_>], source: &str) -> Vec<String> {
    let mut words = Vec::<String>::new();
    let mut previous_end = 0;
    for node in nodes {
        // The grammar splits a word at an escaped line break; the shell does not.
        let is_joined =
            source.get(previous_end..node.start_byte()).is_some_and(|gap| gap.split("\\\n").all(str::is_empty));
        match words.last_mut().filter(|_| is_joined) {
            Some(word) => word.push_str(&value(*node, source)),
            None => words.push(value(*node, source)),
        }
        previous_end = node.end_byte();
    }
    words
}

fn value(node: Node<'_>, source: &str) -> String {
    let written = text(node, source);
    let unquote = |quoted: &str| shlex::split(quoted).map_or(COMPUTED.to_owned(), |parts| parts.join(" "));
    match (node.kind(), written) {
        ("word" | "number" | "raw_string", _) if !written.starts_with('#') => unquote(written),
        ("string_content", _) => unquote(&format!("\"{written}\"")),
        ("ansi_c_string", _) if !written.contains('\\') => unquote(written.trim_start_matches('$')),
        ("simple_expansion" | "expansion", "$HOME" | "${HOME}") => "~".to_owned(),
        ("simple_expansion" | "expansion" | "command_substitution", "$PWD" | "${PWD}" | "$(pwd)") => ".".to_owned(),
        ("\"", _) => written.trim_end_matches('"').to_owned(),
        ("command_name" | "concatenation" | "string", _) => {
            let mut joined = String::new();
            let mut copied_to = node.start_byte();
            for part in children(node) {
                // Line breaks in a string belong to no child.
                joined.push_str(source.get(copied_to..part.start_byte()).unwrap_or_default());
                joined.push_str(&value(part, source));
                copied_to = part.end_byte();
            }
            joined
        }
        _ => COMPUTED.to_owned(),
    }
}

pub fn operands<'a>(arguments: &[&'a str]) -> Vec<&'a str> {
    arguments.iter().copied().filter(|word| !word.starts_with('-')).collect()
}

/// Whether one of the short options is given, alone or in a cluster, or the long one, which may be abbreviated.
pub fn has_option(arguments: &[&str], short: &[char], long: &str) -> bool {
    arguments.iter().any(|word| match word.strip_prefix("--") {
        Some(option) => option.split('=').next().is_some_and(|name| !name.is_empty() && long.starts_with(name)),
        None => word.starts_with('-') && word.contains(short),
    })
}

/// What follows the leading options. `valued` lists the options that take the next word, separated by spaces.
pub fn after_options<'a>(mut arguments: &'a [&'a str], valued: &str) -> &'a [&'a str] {
    while let [option, rest @ ..] = arguments
        && option.starts_with('-')
    {
        if *option == "--" {
            return rest;
        }
        let in_cluster = option.char_indices().find(|(_, letter)| is_among(&format!("-{letter}"), valued));
        let ends_cluster = !option.starts_with("--") && in_cluster.is_some_and(|(at, _)| at + 1 == option.len());
        arguments = rest.get(usize::from(ends_cluster || is_among(option, valued))..).unwrap_or_default();
    }
    arguments
}

pub fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|entry| !entry.is_empty() && entry == word)
}

/// `path` as seen from `folder`, without `.` and with `..` only at its start.
pub fn resolve(folder: &str, path: &str) -> String {
    let is_anchored = folder.is_empty() || path.starts_with(['/', '~']) || path.starts_with(COMPUTED);
    let whole = if is_anchored { path.to_owned() } else { format!("{folder}/{path}") };
    let mut parts: Vec<&str> = Vec::new();
    for part in whole.split('/').filter(|part| !matches!(*part, "" | ".")) {
        let can_climb =
            parts.last().is_some_and(|last| *last != ".." && !last.starts_with('~') && !last.contains(COMPUTED));
        if part == ".." && can_climb {
            parts.pop();
        } else if part != ".." || !whole.starts_with('/') {
            parts.push(part);
        }
    }
    format!("{}{}", if whole.starts_with('/') { "/" } else { "" }, parts.join("/"))
}

/// Takes a resolved path. The project's root is not known here, so an absolute path counts as outside.
pub fn is_outside_project(path: &str) -> bool {
    let is_scratch = ["/tmp/", "/var/tmp/"].iter().any(|root| path.strip_prefix(root).is_some_and(|rest| rest != "*"));
    (path.starts_with(['/', '~']) && !is_scratch) || path.split('/').any(|part| part == "..")
}

/// Whether a resolved path starts with a part that is known only when the line runs.
pub fn has_unknown_start(path: &str) -> bool {
    path.starts_with(COMPUTED) || path.starts_with('{')
}
