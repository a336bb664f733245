//! What each grammar's nodes mean to the map.
//!
//! The grammars' own tag queries take longer to compile than a small project takes to index, visit every
//! expression, and do not say what a method belongs to.

use tree_sitter::Node;

use super::language::Language;

pub(super) enum Role<'tree> {
    /// Holds no definitions.
    Skip,
    /// May hold some.
    Enter,
    /// Its text belongs to the one definition inside, as `export` or a decorator does.
    Wrap,
    /// What it holds belongs to the type that this node names.
    Implements(Node<'tree>),
    /// A function without a name. The variables in it are local.
    Anonymous,
    /// Text that the grammar leaves unparsed, but that usually is code.
    Reparse(Node<'tree>),
    Defines {
        name: Node<'tree>,
        owner: Option<Node<'tree>>,
        shape: Shape,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Function,
    /// A class, or anything else whose members are named after it.
    Container,
    /// A type without such members, a constant, a variable or a macro.
    Item,
    /// A function whose body is elsewhere.
    Declaration,
}

pub(super) fn role<'tree>(language: Language, node: Node<'tree>, source: &[u8]) -> Role<'tree> {
    match language.family() {
        Language::Rust => rust(node, source),
        Language::Python => python(node),
        Language::Go => go(node),
        Language::Java => java(node, source),
        Language::C => c(node),
        _ => javascript(node, source),
    }
    .unwrap_or(Role::Skip)
}

fn defines(name: Node<'_>, shape: Shape) -> Option<Role<'_>> {
    Some(Role::Defines { name, owner: None, shape })
}

fn named(node: Node<'_>, shape: Shape) -> Option<Role<'_>> {
    defines(node.child_by_field_name("name")?, shape)
}

/// The name in a type such as `&mut shop::Cart<T>` or `*Cart[T]`.
fn type_name(mut node: Node<'_>) -> Node<'_> {
    while let Some(inner) = ["type", "name"]
        .iter()
        .find_map(|field| node.child_by_field_name(field))
        .or_else(|| node.named_child(0).filter(|_| node.kind() == "pointer_type"))
    {
        node = inner;
    }
    node
}

fn rust<'tree>(node: Node<'tree>, source: &[u8]) -> Option<Role<'tree>> {
    match node.kind() {
        "function_item" => named(node, Shape::Function),
        "function_signature_item" => named(node, Shape::Declaration),
        "struct_item" | "enum_item" | "union_item" | "type_item" | "const_item" | "static_item"
        | "macro_definition" => named(node, Shape::Item),
        "trait_item" => named(node, Shape::Container),
        "impl_item" => Some(Role::Implements(type_name(node.child_by_field_name("type")?))),
        // Such as `cfg_if! { ... }`.
        "macro_invocation" => {
            let tokens = node.children(&mut node.walk()).find(|child| child.kind() == "token_tree")?;
            (source.get(tokens.start_byte()) == Some(&b'{')).then_some(Role::Reparse(tokens))
        }
        "mod_item" | "foreign_mod_item" | "declaration_list" | "expression_statement" | "ERROR" => Some(Role::Enter),
        _ => None,
    }
}

fn python(node: Node<'_>) -> Option<Role<'_>> {
    match node.kind() {
        "function_definition" => named(node, Shape::Function),
        "class_definition" => named(node, Shape::Container),
        "decorated_definition" => Some(Role::Wrap),
        "type_alias_statement" => defines(node.child_by_field_name("left")?, Shape::Item),
        "assignment" if node.start_position().column == 0 => {
            defines(node.child_by_field_name("left").filter(|left| left.kind() == "identifier")?, Shape::Item)
        }
        "expression_statement" => Some(Role::Wrap),
        kind => (matches!(kind, "block" | "ERROR") || kind.ends_with("_statement") || kind.ends_with("_clause"))
            .then_some(Role::Enter),
    }
}

fn go(node: Node<'_>) -> Option<Role<'_>> {
    match node.kind() {
        "function_declaration" => named(node, Shape::Function),
        "method_declaration" => Some(Role::Defines {
            name: node.child_by_field_name("name")?,
            owner: node.child_by_field_name("receiver")?.named_child(0).map(type_name),
            shape: Shape::Function,
        }),
        "type_spec" | "type_alias" | "const_spec" | "var_spec" => named(node, Shape::Item),
        "type_declaration" | "const_declaration" | "var_declaration" => Some(wrap_if_single(node)),
        "var_spec_list" | "ERROR" => Some(Role::Enter),
        _ => None,
    }
}

fn wrap_if_single(node: Node<'_>) -> Role<'_> {
    if node.named_child_count() == 1 { Role::Wrap } else { Role::Enter }
}

fn java<'tree>(node: Node<'tree>, source: &[u8]) -> Option<Role<'tree>> {
    match node.kind() {
        "class_declaration"
        | "interface_declaration"
        | "enum_declaration"
        | "record_declaration"
        | "annotation_type_declaration" => named(node, Shape::Container),
        "method_declaration" if node.child_by_field_name("body").is_none() => named(node, Shape::Declaration),
        "method_declaration" | "constructor_declaration" => named(node, Shape::Function),
        "field_declaration" | "constant_declaration" => {
            let name = node.child_by_field_name("declarator")?.child_by_field_name("name")?;
            source.get(name.start_byte()).filter(|first| first.is_ascii_uppercase())?;
            defines(name, Shape::Item)
        }
        "class_body" | "interface_body" | "enum_body" | "enum_body_declarations" | "ERROR" => Some(Role::Enter),
        _ => None,
    }
}

/// The name at the heart of a C declarator, and whether it is a function's rather than a pointer's or a variable's.
fn declared(node: Node<'_>) -> Option<(Node<'_>, bool)> {
    let mut inner = node.child_by_field_name("declarator")?;
    let mut is_function = false;
    while inner.kind().ends_with("_declarator") {
        if inner.kind() != "parenthesized_declarator" {
            is_function = inner.kind() == "function_declarator";
        }
        inner = inner.child_by_field_name("declarator").or_else(|| inner.named_child(0))?;
    }
    Some((inner, is_function))
}

fn c(node: Node<'_>) -> Option<Role<'_>> {
    match node.kind() {
        "function_definition" => match declared(node)? {
            // `class EXPORTED Name { ... }` reads as a function, since the macro is not known.
            (name, false) => defines(name, Shape::Container),
            (name, true) => defines(name, Shape::Function),
        },
        "struct_specifier" | "union_specifier" | "class_specifier" => {
            node.child_by_field_name("body").and_then(|_| named(node, Shape::Container))
        }
        "enum_specifier" => node.child_by_field_name("body").and_then(|_| named(node, Shape::Item)),
        "type_definition" => defines(declared(node)?.0, Shape::Container),
        // One without a value is an include guard or a switch.
        "preproc_def" => node.child_by_field_name("value").and_then(|_| named(node, Shape::Item)),
        "preproc_function_def" | "alias_declaration" | "concept_definition" => named(node, Shape::Item),
        "declaration" | "field_declaration" => match declared(node) {
            Some((name, true)) => defines(name, Shape::Declaration),
            Some((name, false)) if node.child_by_field_name("declarator")?.kind() == "init_declarator" => {
                defines(name, Shape::Item)
            }
            _ => Some(Role::Wrap),
        },
        "template_declaration" => Some(Role::Wrap),
        "namespace_definition"
        | "linkage_specification"
        | "declaration_list"
        | "field_declaration_list"
        | "compound_statement"
        | "labeled_statement"
        | "ERROR" => Some(Role::Enter),
        kind => (kind.starts_with("preproc_if") || kind.starts_with("preproc_el")).then_some(Role::Enter),
    }
}

/// What a name is, given the JavaScript value that it is bound to.
fn shape_of(value: Node<'_>) -> Shape {
    match value.kind() {
        "function_expression" | "generator_function" | "arrow_function" => Shape::Function,
        "class" | "object" => Shape::Container,
        _ => Shape::Item,
    }
}

fn javascript<'tree>(node: Node<'tree>, source: &[u8]) -> Option<Role<'tree>> {
    let text = |node: Node<'_>| source.get(node.byte_range()).unwrap_or_default();
    let field = |name: &str| node.child_by_field_name(name);
    match node.kind() {
        "function_declaration" | "generator_function_declaration" | "method_definition" => named(node, Shape::Function),
        "function_signature" | "method_signature" | "abstract_method_signature" => named(node, Shape::Declaration),
        "class_declaration" | "abstract_class_declaration" | "interface_declaration" | "internal_module" => {
            named(node, Shape::Container)
        }
        "type_alias_declaration" | "enum_declaration" => named(node, Shape::Item),
        "class" => named(node, Shape::Container).or(Some(Role::Enter)),
        "function_expression" | "generator_function" => named(node, Shape::Function).or(Some(Role::Anonymous)),
        "arrow_function" => Some(Role::Anonymous),
        "variable_declarator" => {
            let value = field("value").filter(|value| !text(*value).starts_with(b"require("))?;
            defines(field("name").filter(|name| name.kind() == "identifier")?, shape_of(value))
        }
        "pair" | "field_definition" | "public_field_definition" => {
            let name = field("key").or_else(|| field("name")).or_else(|| field("property"))?;
            match shape_of(field("value")?) {
                Shape::Function if name.kind().ends_with("identifier") => defines(name, Shape::Function),
                _ => Some(Role::Enter),
            }
        }
        // Such as `Cart.prototype.total = function () {}`.
        "assignment_expression" => {
            let left = field("left")?;
            let right = field("right")?;
            let is_member = left.kind() == "member_expression" && text(left) != b"module.exports";
            match shape_of(right) {
                shape if is_member && shape != Shape::Item && right.kind() != "object" => defines(left, shape),
                _ => Some(Role::Enter),
            }
        }
        "export_statement"
        | "expression_statement"
        | "ambient_declaration"
        | "lexical_declaration"
        | "variable_declaration" => Some(wrap_if_single(node)),
        "string" | "template_string" | "import_statement" | "formal_parameters" | "type_annotation" => None,
        _ => (node.named_child_count() > 0).then_some(Role::Enter),
    }
}
