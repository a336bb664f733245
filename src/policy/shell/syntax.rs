//! Parses a shell script, within limits.

use tree_sitter::{Node, Parser, Tree};

use super::words::{children, text};

/// Bytes parsed for one line, the scripts nested in it included.
pub const MAX_BYTES: usize = 64 * 1024;
/// The parser takes quadratic time on a long pipeline that is left unfinished.
const MAX_PIPES: usize = 500;

pub fn is_too_long(source: &str) -> bool {
    source.len() > MAX_BYTES || source.matches('|').count() > MAX_PIPES
}

pub fn parse(source: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    parser.parse(source, None)
}

/// The grammar misses backticks and some `$(…)` in a here-document that the shell would expand.
pub fn hides_substitution(heredoc: Node<'_>, source: &str) -> bool {
    let part = |kind| children(heredoc).into_iter().find(|part| part.kind() == kind);
    let (Some(start), Some(body)) = (part("heredoc_start"), part("heredoc_body")) else { return false };
    let parsed = children(body).iter().filter(|part| part.kind() == "command_substitution").count();
    let body = text(body, source);
    !text(start, source).contains(['\'', '"', '\\']) && (body.contains('`') || body.matches("$(").count() > parsed)
}
