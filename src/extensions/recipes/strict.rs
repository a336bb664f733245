//! Makes a step's script stop at its first failure, also where `set -eo pipefail` alone judges wrongly.

use tree_sitter::{Node, Parser, Tree};

/// Programs whose failure is an answer and not an error, as in `grep -q x f && …`.
const CONDITION_PROGRAMS: [&str; 21] = [
    "!", "[", "[[", "test", "true", "false", "grep", "egrep", "fgrep", "rg", "cmp", "diff", "command", "which", "type",
    "hash", "read", "let", "ls", "pgrep", "expr",
];
/// Options with which any program is such a condition.
const CONDITION_OPTIONS: [&str; 4] = ["--quiet", "--exit-code", "--check", "--verify"];
/// The syntax nodes whose statements run under `set -e`, if they themselves do.
const BLOCKS: [&str; 12] = [
    "program",
    "compound_statement",
    "subshell",
    "for_statement",
    "c_style_for_statement",
    "while_statement",
    "do_group",
    "if_statement",
    "elif_clause",
    "else_clause",
    "case_statement",
    "case_item",
];

/// Bounds the work on a script that the grammar keeps misreading.
const MAX_PARSES: usize = 100;

/// An offset in the script, and the text to insert there.
type Insertion = (usize, &'static str);

/// Rewrites `script` to stop at its first failure. One that went on after a failed `cd` would change the wrong files.
pub fn strict(script: &str) -> String {
    let mut insertions = insertions(script).unwrap_or_default();
    insertions.sort_by_key(|(at, _)| *at);
    let mut text = "set -eo pipefail; ".to_owned();
    let mut copied_to = 0;
    for (at, insertion) in insertions {
        text.extend([&script[copied_to..at], insertion]);
        copied_to = at;
    }
    text + &script[copied_to..]
}

/// The parts of a script that `set -eo pipefail` may judge wrongly.
#[derive(Default)]
struct Outline<'a> {
    /// The names of the script's own functions.
    functions: Vec<&'a str>,
    /// The statements that run under `set -e`, which leaves out the conditions of `if` and `while`.
    statements: Vec<Node<'a>>,
    /// The commands on the left of a `|`.
    pipe_writers: Vec<Node<'a>>,
}

fn outline<'a>(tree: &'a Tree, script: &'a str) -> Outline<'a> {
    let mut outline = Outline::default();
    let mut unvisited = vec![(tree.root_node(), true)];
    while let Some((node, is_statement)) = unvisited.pop() {
        let children: Vec<Node<'_>> = node.children(&mut node.walk()).collect();
        if node.kind() == "function_definition" {
            outline.functions.extend(node.child_by_field_name("name").map(|name| &script[name.byte_range()]));
        }
        if node.kind() == "pipeline" {
            outline.pipe_writers.extend(children.windows(2).filter(|pair| pair[1].kind() == "|").map(|pair| pair[0]));
        }
        let is_block = is_statement && BLOCKS.contains(&node.kind());
        if is_statement && !is_block {
            outline.statements.push(node);
        }
        let mut is_in_condition = matches!(node.kind(), "if_statement" | "elif_clause" | "while_statement");
        for child in children {
            if matches!(child.kind(), "then" | "do_group") {
                is_in_condition = false;
            }
            unvisited.push((child, is_block && !is_in_condition));
        }
    }
    outline
}

/// `None` if the script's syntax is not understood.
fn insertions(script: &str) -> Option<Vec<Insertion>> {
    let tree = parse(script)?;
    let Outline { functions, statements, pipe_writers } = outline(&tree, script);
    let mut insertions = Vec::new();
    // `set -e` ignores a failure on the left of `&&`. A statement with `||` handles its failures itself.
    for statement in statements.into_iter().filter(|statement| !script[statement.byte_range()].contains("||")) {
        let mut start = statement.start_byte();
        for and in and_operators(statement) {
            if may_be_condition(&script[start..and.start_byte()], &functions) {
                break;
            }
            insertions.push((and.start_byte(), " || exit "));
            start = and.end_byte();
        }
    }
    // When `head` stops reading, SIGPIPE ends the writer with status 141, which `pipefail` takes for a failure.
    for writer in pipe_writers {
        let command = writer.child_by_field_name("body").unwrap_or(writer);
        let text = &script[writer.byte_range()];
        let is_function = text.split_whitespace().next().is_some_and(|program| functions.contains(&program));
        if command.kind() == "command" && !is_function && !text.contains("<<") {
            insertions.push((writer.start_byte(), "{ ( "));
            insertions.push((writer.end_byte(), " ) || [ $? = 141 ]; }"));
        }
    }
    Some(insertions)
}

/// tree-sitter's grammar wrongly joins some lines to the next one, such as `a=1 b=2` and `a | b | c`. So it parses a
/// copy of the same length, in which `;` ends those lines.
fn parse(script: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    let mut copy = script.as_bytes().to_vec();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    for _ in 0..MAX_PARSES {
        let tree = parser.parse(&copy, None)?;
        match first_joined_line(tree.root_node(), &copy) {
            Some((last_word, _)) if last_word.kind() == "comment" => copy[last_word.byte_range()].fill(b' '),
            Some((_, end)) => copy[end] = b';',
            None => return (!tree.root_node().has_error()).then(|| tree.clone()),
        }
    }
    None
}

/// The first newline between two words of one command, with the word before it.
fn first_joined_line<'t>(root: Node<'t>, text: &[u8]) -> Option<(Node<'t>, usize)> {
    let mut found = Vec::new();
    let mut unvisited = vec![root];
    while let Some(node) = unvisited.pop() {
        let words: Vec<Node<'t>> = node.children(&mut node.walk()).collect();
        if ["command", "file_redirect", "variable_assignments", "declaration_command"].contains(&node.kind()) {
            let ends_line = |at: &usize| text.get(*at) == Some(&b'\n') && !text[..*at].ends_with(b"\\");
            for pair in words.windows(2) {
                let mut gap = pair[0].end_byte()..=pair[1].start_byte();
                if let Some(newline) = gap.find(ends_line) {
                    found.push((pair[0], newline));
                }
            }
        }
        unvisited.extend(words);
    }
    found.into_iter().min_by_key(|(_, at)| *at)
}

/// The `&&` operators of a statement, from the left.
fn and_operators(statement: Node<'_>) -> Vec<Node<'_>> {
    let mut ands = Vec::new();
    let mut unvisited = vec![statement];
    while let Some(node) = unvisited.pop() {
        match node.kind() {
            "&&" => ands.push(node),
            "list" | "redirected_statement" | "pipeline" => unvisited.extend(node.children(&mut node.walk())),
            _ => {}
        }
    }
    ands.sort_by_key(Node::start_byte);
    ands
}

/// Whether a command on the left of `&&` may be a condition. The script's own functions often are.
fn may_be_condition(command: &str, functions: &[&str]) -> bool {
    let words: Vec<&str> = command.split_whitespace().filter(|word| *word != "\\").collect();
    let Some(first) = words.first() else { return true };
    let piped_to = words.windows(2).filter(|pair| pair[0] == "|").map(|pair| &pair[1]);
    let mut programs = piped_to.chain([first]);
    let looks_like_test = programs.any(|program| CONDITION_PROGRAMS.contains(program) || functions.contains(program))
        || first.starts_with(['$', '"', '(', '{'])
        || (first.contains('=') && command.contains(['(', '`']))
        || words.iter().any(|word| CONDITION_OPTIONS.contains(word) || word.ends_with("/dev/null"));
    looks_like_test && !["cd", "pushd"].contains(first)
}

#[cfg(test)]
mod tests {
    use super::strict;
    use crate::extensions::recipes::{BUILT_IN, Recipe, Step};

    fn reaches_its_end(script: &str) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let script = strict(&format!("{script}\necho end"));
        let ran = crate::testing::program("bash").args(["-c", &script]).current_dir(&folder).output().unwrap();
        assert_eq!(ran.status.success(), ran.stdout.ends_with(b"end\n"), "{script}");
        assert!(!String::from_utf8_lossy(&ran.stderr).contains("syntax"), "{script}");
        ran.status.success()
    }

    #[test]
    fn every_built_in_script_keeps_a_valid_syntax() {
        let recipes = BUILT_IN.map(|text| Recipe::read(text, "").unwrap());
        for (name, step) in recipes.iter().flat_map(|recipe| &recipe.steps) {
            if let Step::Shell(script) = step {
                let checked = crate::testing::program("bash").args(["-nc", &strict(script)]).status().unwrap();
                assert!(checked.success(), "{name}");
            }
        }
    }

    #[test]
    fn a_failure_on_the_left_of_and_stops_the_script() {
        for script in [
            "cd biuld && rm -f junk",
            "cd biuld 2>/dev/null && echo a > b",
            "mkdir a && echo > a/b && cp a/c d && echo é",
            "for f in a; do if true; then cd $f &&\n ls; fi; done",
            "(cd biuld && ls | wc -l) ",
            "nonesuch | sort > a",
            "cat missing | head -1",
            "ls | cat | cat\nls | sort | cat # all\na=1 b=2\ncd biuld && ls | cat",
        ] {
            assert!(!reaches_its_end(script), "{script}");
        }
    }

    #[test]
    fn a_condition_or_a_reader_that_stops_early_is_no_failure() {
        for script in [
            "[ -f a ] && cp a b && rm a",
            "touch a && grep -q x a && rm a",
            "echo a | grep -q x && exit 3",
            "has() { cd $1 && ls; }; has a && exit 3",
            "cd biuld && ls || true",
            "a=1 b=2\nif echo a | cat && cd biuld && ls; then exit 3; fi",
            "for s in 1:2; do\n  a=${s%:*} b=${s#*:}\n  if echo a | grep a > /dev/null; then ls; fi\ndone",
            "if cd biuld && ls; then exit 3; elif cd b && ls; then exit 3; fi; while cd c && ls; do exit 3; done",
            "seq 100000 | head -1; yes 2>&1 | cat | head -1",
            "a=$(seq 100000); b=\"$(echo \"$a\" | head -1)\"; test $b = 1",
            "cat <<'E' | cat > a\ncd x && y | z\nE\ngrep -qx 'cd x && y | z' a",
        ] {
            assert!(reaches_its_end(script), "{script}");
        }
    }
}
