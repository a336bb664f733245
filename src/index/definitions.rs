//! Finds the definitions in one source file.

use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use tree_sitter::{Node, ParseOptions, ParseState, Parser};

use super::grammars::{Role, Shape, role};
use super::language::Language;
use crate::text::without_bom;

/// Real code takes a hundredth of this. A file that is not what its name says can take minutes.
const PARSE_LIMIT: Duration = Duration::from_secs(5);
const MAX_DEPTH: usize = 120;
/// Each level of macros within macros is parsed once more.
const REPARSE_DEPTH: usize = 40;
const MAX_NAME_BYTES: usize = 200;
const MAX_SIGNATURE_BYTES: usize = 100;

#[derive(Clone, Debug)]
pub struct Definition {
    /// With what it is a member of, as in `Cart.total`.
    pub name: String,
    pub shape: Shape,
    /// With the comments, attributes and decorators above it.
    pub bytes: Range<usize>,
    /// The line of its name, from 1.
    pub line: usize,
    /// From the start of that line to the start of its body.
    pub head: Range<usize>,
}

impl Definition {
    /// The text before its body, on one line.
    pub fn signature(&self, source: &[u8]) -> String {
        let head = source.get(self.head.clone()).unwrap_or_default();
        let head = head[..head.len().min(4 * MAX_SIGNATURE_BYTES)].to_str_lossy();
        let words: Vec<&str> = head.split_whitespace().collect();
        let line = words.join(" ").replace("( ", "(").replace(", )", ")").replace(" )", ")");
        let line = line.trim_end_matches([' ', '{', ':', ';', '=']);
        if line.len() <= MAX_SIGNATURE_BYTES {
            return line.to_owned();
        }
        // Cut between words, since a part of a secret would no longer be recognised and redacted.
        let start = &line[..line.floor_char_boundary(MAX_SIGNATURE_BYTES)];
        format!("{}…", start.rsplit_once(' ').map_or("", |(whole_words, _)| whole_words))
    }
}

/// `total` of `Cart.total`.
pub fn short_name(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(_, short)| short)
}

/// A name as any of the languages would write it, in the map's one spelling.
pub fn canonical_name(written: &str) -> String {
    let mut plain = String::new();
    let mut depth = 0_usize;
    let (path, operator) = written.split_at(written.find("operator").unwrap_or(written.len()));
    for letter in path.chars() {
        match letter {
            '<' | '[' => depth += 1,
            '>' | ']' => depth = depth.saturating_sub(1),
            _ if depth == 0 => plain.push(letter),
            _ => {}
        }
    }
    let plain: String = plain.chars().chain(operator.chars()).filter(|letter| !letter.is_whitespace()).collect();
    let plain = plain.replace("::", ".").replace(".prototype.", ".");
    let own = ["module.exports.", "exports.", "this.", "self."].iter().find_map(|prefix| plain.strip_prefix(prefix));
    own.unwrap_or(&plain).to_owned()
}

/// In the order of the file. Code with errors in it gives the definitions around them.
pub fn definitions(language: Language, source: &[u8]) -> Vec<Definition> {
    let mut search = Search { language, deadline: Instant::now() + PARSE_LIMIT, found: Vec::new() };
    let text = without_bom(source);
    search.parse(text, Place { origin: (source.len() - text.len(), 0), ..Place::default() });
    search.found
}

struct Search {
    language: Language,
    deadline: Instant,
    found: Vec<Definition>,
}

#[derive(Clone, Copy, Default)]
struct Place<'a> {
    owner: Option<&'a str>,
    in_function: bool,
    depth: usize,
    /// Where the parsed text starts in the file: its byte and its row.
    origin: (usize, usize),
}

impl Search {
    fn parse(&mut self, source: &[u8], place: Place<'_>) {
        let mut parser = Parser::new();
        let deadline = self.deadline;
        let mut on_time =
            |_: &ParseState| if Instant::now() < deadline { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
        let options = ParseOptions::new().progress_callback(&mut on_time);
        if parser.set_language(&self.language.grammar()).is_ok()
            && let Some(tree) =
                parser.parse_with_options(&mut |at, _| source.get(at..).unwrap_or_default(), None, Some(options))
        {
            self.enter(tree.root_node(), source, place, None);
        }
    }

    /// `wrapper` is the text that a definition directly inside `parent` takes for its own.
    fn enter(&mut self, parent: Node<'_>, source: &[u8], place: Place<'_>, wrapper: Option<Range<usize>>) {
        if place.depth > MAX_DEPTH {
            return;
        }
        let place = Place { depth: place.depth + 1, ..place };
        // Where the comments and attributes above the next node start, and the last row of the node before it.
        let mut lead = None;
        let mut last_row = None;
        for node in parent.named_children(&mut parent.walk()) {
            let row = node.start_position().row;
            let end = node.end_position();
            lead = lead.filter(|_| last_row.is_some_and(|last| row <= last + 1));
            if node.kind().ends_with("comment") || matches!(node.kind(), "attribute_item" | "decorator") {
                // A comment at the end of a line is about that line.
                lead = lead.or((last_row != Some(row)).then_some(node.start_byte()));
            } else {
                let own = lead.take().unwrap_or(node.start_byte())..node.end_byte();
                self.visit(node, source, place, wrapper.clone().unwrap_or(own));
            }
            last_row = Some(end.row.saturating_sub(usize::from(end.column == 0)));
        }
    }

    fn visit(&mut self, node: Node<'_>, source: &[u8], place: Place<'_>, bytes: Range<usize>) {
        let name_of = |node: Node<'_>| {
            let written = source.get(node.byte_range()).filter(|written| written.len() <= MAX_NAME_BYTES);
            canonical_name(&written.unwrap_or_default().to_str_lossy())
        };
        match role(self.language, node, source) {
            Role::Skip => {}
            Role::Enter => self.enter(node, source, place, None),
            Role::Wrap => self.enter(node, source, place, Some(bytes)),
            Role::Anonymous => self.enter(node, source, Place { in_function: true, ..place }, None),
            Role::Implements(owner) => self.enter(node, source, Place { owner: Some(&name_of(owner)), ..place }, None),
            Role::Reparse(braces) => {
                let start = braces.start_byte() + 1;
                let origin = (place.origin.0 + start, place.origin.1 + braces.start_position().row);
                let inside = source.get(start..braces.end_byte().saturating_sub(1)).unwrap_or_default();
                if place.depth + REPARSE_DEPTH <= MAX_DEPTH {
                    self.parse(inside, Place { origin, depth: place.depth + REPARSE_DEPTH, ..place });
                }
            }
            Role::Defines { name: name_node, owner, shape } => {
                let short = name_of(name_node);
                let owner = owner.map(name_of);
                let is_variable = node.kind() == "variable_declarator" && shape != Shape::Function;
                // As in `var total = function total() {}` and `typedef struct cart {} cart`.
                let repeats = self.found.last().is_some_and(|outer| {
                    short_name(&outer.name) == short
                        && outer.line == place.origin.1 + name_node.start_position().row + 1
                });
                if !(short.is_empty() || short == "_" || repeats || (is_variable && place.in_function)) {
                    let name = match owner.as_deref().or(place.owner) {
                        Some(owner) if !short.contains('.') => format!("{owner}.{short}"),
                        _ => short.clone(),
                    };
                    let in_file = |range: Range<usize>| range.start + place.origin.0..range.end + place.origin.0;
                    let head = in_file(head(node, name_node, shape, bytes.start));
                    let line = place.origin.1 + name_node.start_position().row + 1;
                    self.found.push(Definition { name, shape, bytes: in_file(bytes), line, head });
                }
                if node.kind() == "type_definition" {
                    self.enter(node, source, place, None);
                } else if shape == Shape::Container {
                    self.enter(node, source, Place { owner: Some(short_name(&short)), ..place }, None);
                } else if self.language.family() == Language::JavaScript {
                    // There, a whole module is often the inside of a function.
                    self.enter(node, source, Place { owner: None, in_function: true, ..place }, None);
                }
            }
        }
    }
}

/// Leaves out a constant's value, which can be long or secret.
fn head(node: Node<'_>, name: Node<'_>, shape: Shape, earliest: usize) -> Range<usize> {
    let value = node.child_by_field_name("value").or_else(|| node.child_by_field_name("right"));
    let body = node.child_by_field_name("body").or_else(|| value?.child_by_field_name("body"));
    let end = match shape {
        Shape::Item => name.end_byte(),
        Shape::Declaration => node.end_byte(),
        Shape::Function | Shape::Container => body.map_or(name.end_byte(), |body| {
            // In Python, comments can lie between a head and its body.
            let comment = node.children(&mut node.walk()).find(|part| part.is_extra());
            comment.map_or(usize::MAX, |comment| comment.start_byte()).min(body.start_byte())
        }),
    };
    name.start_byte().saturating_sub(name.start_position().column).max(earliest)..end.max(name.end_byte())
}
