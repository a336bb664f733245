//! Tells the parts of a shell line that can name a file to read from those that are only text.

use std::ops::Range;

use tree_sitter::Node;

use super::syntax::{is_too_long, parse};
use super::words::{children, field, is_among, text};

/// The line with spaces in place of comments, messages, patterns, and what is only printed or written. A line that
/// is too long to parse is left as it is.
pub fn without_prose(line: &str) -> String {
    if is_too_long(line) {
        return line.to_owned();
    }
    let Some(tree) = parse(line) else { return line.to_owned() };
    let mut bytes = line.as_bytes().to_vec();
    let mut pending = vec![tree.root_node()];
    while let Some(node) = pending.pop() {
        for span in prose_in(node, line) {
            bytes.get_mut(span).unwrap_or_default().fill(b' ');
        }
        pending.extend(children(node));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn prose_in(node: Node<'_>, line: &str) -> Vec<Range<usize>> {
    let parts = match node.kind() {
        "comment" => vec![node],
        "file_redirect" if children(node).iter().any(|part| part.kind().contains('>')) => field(node, "destination"),
        "redirected_statement" if is_among(last_program(node, line), "cat tee") => {
            children(node).into_iter().flat_map(children).filter(|part| part.kind() == "heredoc_body").collect()
        }
        "command" => {
            let arguments = field(node, "argument");
            let is_option = |word: &Node<'_>| text(*word, line).starts_with('-');
            match last_program(node, line) {
                "echo" | "printf" | "mkdir" | "touch" | "tee" => arguments,
                "grep" | "rg" | "sed" => Vec::from_iter(arguments.into_iter().find(|word| !is_option(word))),
                "git" => {
                    let is_message = |pair: &&[Node<'_>]| is_option(&pair[0]) && text(pair[0], line).ends_with('m');
                    arguments.windows(2).filter(is_message).map(|pair| pair[1]).collect()
                }
                _ => Vec::new(),
            }
        }
        _ => Vec::new(),
    };
    parts.iter().map(Node::byte_range).collect()
}

/// The program that a statement's redirections belong to.
fn last_program<'a>(mut node: Node<'_>, line: &'a str) -> &'a str {
    while node.kind() != "command" {
        let Some(inner) = field(node, "body").pop().or_else(|| children(node).pop()) else { return "" };
        node = inner;
    }
    field(node, "name").pop().map_or("", |name| text(name, line))
}
