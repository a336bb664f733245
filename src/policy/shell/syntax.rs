//! Walks a script's syntax tree and finds every command and redirection in it.

use tree_sitter::{Node, Parser};

use super::words::{COMPUTED, children, field, is_among, text, values};
use super::{Effect, MAX_BYTES, Risk, Survey, danger};

const UNPARSED: Risk = Risk::Unknown("it could not be parsed");
/// The parser takes quadratic time on a long pipeline that is left unfinished.
pub(super) const MAX_PIPES: usize = 500;

impl Survey {
    pub(super) fn script(&mut self, source: &str) {
        self.parsed_bytes += source.len();
        if self.parsed_bytes > MAX_BYTES || source.matches('|').count() > MAX_PIPES {
            return self.note(Risk::Unknown("it is too long"));
        }
        if source.contains(COMPUTED) {
            self.unseen_code();
        }
        let source = source.replace(COMPUTED, "${computed}");
        let mut parser = Parser::new();
        let language = parser.set_language(&tree_sitter_bash::LANGUAGE.into());
        let Some(tree) = language.ok().and_then(|()| parser.parse(&source, None)) else { return self.note(UNPARSED) };
        if tree.root_node().has_error() {
            self.note(UNPARSED);
        }
        self.visit(tree.root_node(), &source, &[]);
    }

    /// The grammar hangs `redirects` on a whole statement, though they belong to its last command.
    fn visit(&mut self, node: Node<'_>, source: &str, redirects: &[Node<'_>]) {
        let written = text(node, source);
        let was_in_pipeline = self.in_pipeline;
        let functions = self.enclosing_functions.len();
        match node.kind() {
            "command" => self.command(node, source, redirects),
            "file_redirect" => self.file_redirect(node, source),
            "heredoc_redirect" if hides_substitution(node, source) => self.note(UNPARSED),
            "word" | "regex" if written.contains('`') || written.contains("$(") => self.note(UNPARSED),
            "variable_assignment" => self.assignment(written),
            "pipeline" => self.in_pipeline = true,
            "function_definition" => {
                self.widen(Effect::Anything);
                self.enclosing_functions.extend(values(&field(node, "name"), source));
            }
            _ => {}
        }
        let parts = children(node);
        let own_redirects: Vec<Node<'_>> =
            parts.iter().copied().filter(|part| part.kind().ends_with("_redirect")).collect();
        for (index, part) in parts.iter().enumerate() {
            let handed_down = match node.kind() {
                "redirected_statement" if index == 0 => own_redirects.as_slice(),
                "list" | "pipeline" | "negated_command" if index + 1 == parts.len() => redirects,
                _ => &[],
            };
            self.deeper(|survey| survey.visit(*part, source, handed_down));
        }
        self.in_pipeline = was_in_pipeline;
        self.enclosing_functions.truncate(functions);
    }

    fn command(&mut self, node: Node<'_>, source: &str, redirects: &[Node<'_>]) {
        let mut nodes = [field(node, "name"), field(node, "argument")].concat();
        let mut input = self.in_pipeline.then(|| COMPUTED.to_owned());
        for redirect in field(node, "redirect").iter().chain(redirects) {
            // Arguments written after a redirection are parsed as part of it.
            nodes.extend(field(*redirect, "destination").into_iter().skip(1).chain(field(*redirect, "argument")));
            for part in children(*redirect).into_iter().filter(Node::is_named) {
                match (redirect.kind(), part.kind()) {
                    (_, "heredoc_body") => input = Some(text(part, source).to_owned()),
                    ("herestring_redirect", _) | (_, "process_substitution") => input = values(&[part], source).pop(),
                    _ => {}
                }
            }
        }
        let words = values(&nodes, source);
        let is_recursive = words.first().is_some_and(|name| self.enclosing_functions.contains(name));
        if is_recursive && (self.in_pipeline || node.next_sibling().is_some_and(|next| next.kind() == "&")) {
            self.note(Risk::Dangerous("starts processes without end"));
        }
        self.call(&words.iter().map(String::as_str).collect::<Vec<_>>(), input.as_deref());
    }

    fn file_redirect(&mut self, node: Node<'_>, source: &str) {
        let Some(operator) = children(node).iter().map(Node::kind).find(|kind| kind.contains('>')) else { return };
        let Some(target) = values(&field(node, "destination"), source).into_iter().next() else { return };
        let is_descriptor = operator == ">&" && target.parse::<u32>().is_ok();
        if !is_descriptor && !is_among(&target, "/dev/null /dev/stdout /dev/stderr") {
            self.widen(Effect::Anything);
            self.note(danger::of_writing(&self.folder, &target));
        }
    }

    /// Variables such as `PATH` and `GIT_PAGER` can make a reading command run something else.
    pub(super) fn assignment(&mut self, written: &str) {
        let name = written.split('=').next().unwrap_or_default();
        if name.contains(char::is_uppercase) && !is_among(name, "LANG LC_ALL TZ NO_COLOR COLUMNS") {
            self.widen(Effect::Builds);
        }
    }
}

/// The grammar misses backticks and some `$(…)` in a here-document that the shell would expand.
fn hides_substitution(heredoc: Node<'_>, source: &str) -> bool {
    let part = |kind| children(heredoc).into_iter().find(|part| part.kind() == kind);
    let (Some(start), Some(body)) = (part("heredoc_start"), part("heredoc_body")) else { return false };
    let parsed = children(body).iter().filter(|part| part.kind() == "command_substitution").count();
    let body = text(body, source);
    !text(start, source).contains(['\'', '"', '\\']) && (body.contains('`') || body.matches("$(").count() > parsed)
}
