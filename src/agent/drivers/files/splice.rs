//! Asked for a whole file, a small model often gives only the function that it changed. Taken as the file, that
//! would delete all the rest, so its definitions are put in their places instead.

use std::ops::Range;

use super::request::Request;
use crate::draft::stands_for_code;

const DEFINING: [&str; 9] = ["def", "class", "function", "fn", "func", "struct", "enum", "trait", "interface"];
const MODIFIERS: [&str; 8] = ["pub", "crate", "async", "export", "default", "static", "const", "public"];
const CONTROL: [&str; 9] = ["if", "for", "while", "with", "return", "else", "assert", "await", "new"];
const IMPORTING: [&str; 4] = ["import ", "from ", "#include", "use "];
const REMOVING: [&str; 8] = ["remove", "delete", "drop", "rename", "replace", "move", "inline", "rewrite"];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Import,
    Value,
    /// A function or a type.
    Code,
}

struct Definition<'a> {
    name: &'a str,
    kind: Kind,
    lines: Range<usize>,
    indentation: &'a str,
}

/// The file `old` with the model's `code` in it. `None` if that has no certain place, or would lose code unasked.
pub fn merge(old: &str, code: &str, path: &str, request: &Request) -> Option<String> {
    let old_lines: Vec<&str> = old.lines().collect();
    let new_lines: Vec<&str> = code.lines().collect();
    let is_prose = [".md", ".txt", ".rst"].iter().any(|extension| path.ends_with(extension));
    let before = if is_prose { Vec::new() } else { definitions(&old_lines) };
    let may_remove = request.has_word(&REMOVING);
    let keeps_enough = |text: &str| {
        let lines: Vec<&str> = text.lines().collect();
        let after = definitions(&lines);
        let lost: Vec<&str> =
            before.iter().map(|old| old.name).filter(|name| !after.iter().any(|new| new.name == *name)).collect();
        let is_asked =
            may_remove && (2 * lost.len() <= before.len() || lost.iter().all(|name| request.has_word(&[name])));
        lost.is_empty() || is_asked
    };
    let is_long_enough = !before.is_empty() || may_remove || 2 * new_lines.len() >= old_lines.len();
    let is_shortened = new_lines.iter().any(|line| stands_for_code(line) && !old_lines.contains(line));
    let loses_statements =
        !may_remove && !before.is_empty() && has_statements(&old_lines) && !has_statements(&new_lines);
    let is_whole_file = keeps_enough(code) && is_long_enough && !loses_statements;
    let mut text = if is_whole_file {
        code.to_owned()
    } else if before.is_empty() {
        return None;
    } else {
        spliced(&old_lines, &before, &new_lines).filter(|text| keeps_enough(text))?
    };
    // A comment such as "rest unchanged" in place of a body would delete that code.
    if is_shortened && text.lines().any(|line| stands_for_code(line) && !old_lines.contains(&line)) {
        return None;
    }
    if !old.is_empty() && !old.ends_with('\n') {
        text.truncate(text.trim_end_matches('\n').len());
    }
    Some(text)
}

/// Whether there is code outside every definition, such as a script's last lines.
fn has_statements(lines: &[&str]) -> bool {
    lines.iter().any(|line| line.starts_with(char::is_alphabetic) && *line != "end" && defined(line).is_none())
}

fn spliced(old_lines: &[&str], before: &[Definition<'_>], new_lines: &[&str]) -> Option<String> {
    let outermost =
        |kind| before.iter().rfind(|old| old.kind == kind && old.indentation.is_empty()).map(|old| old.lines.end);
    let imports_end =
        outermost(Kind::Import).unwrap_or(old_lines.iter().take(1).filter(|line| line.starts_with("#!")).count());
    let has_wide_gaps =
        old_lines.windows(2).any(|pair| pair == ["", ""]) || old_lines.iter().any(|line| line.starts_with("def "));
    let gap = if has_wide_gaps { "\n\n" } else { "\n" };
    let mut edits = Vec::<(Range<usize>, String)>::new();
    let mut taken_to = 0;
    for new in definitions(new_lines) {
        if new.lines.start < taken_to {
            continue;
        }
        taken_to = new.lines.end;
        let text = |indentation: &str| -> String {
            let line = |line: &&str| match line.strip_prefix(new.indentation).filter(|rest| !rest.trim().is_empty()) {
                Some(rest) => format!("{indentation}{rest}\n"),
                None => format!("{line}\n"),
            };
            new_lines[new.lines.clone()].iter().map(line).collect()
        };
        let at = |line: usize| line..line;
        let namesakes: Vec<_> = before.iter().filter(|old| old.name == new.name).collect();
        match (&namesakes[..], new.kind) {
            ([old], _) => edits.push((old.lines.clone(), text(old.indentation))),
            ([], Kind::Import) => edits.push((at(imports_end), text(""))),
            // Anything but a constant belongs to an example of how to use the code.
            ([], Kind::Value) if new.name.contains(char::is_lowercase) => {}
            ([], Kind::Value) => edits.push((at(imports_end), text(""))),
            ([], Kind::Code) if new.indentation.is_empty() => {
                edits.push((at(outermost(Kind::Code).unwrap_or(old_lines.len())), format!("{gap}{}", text(""))));
            }
            _ => return None,
        }
    }
    edits.sort_by_key(|(place, _)| (place.start, place.end));
    let mut text = String::new();
    let mut copied_to = 0;
    for (place, new) in edits.into_iter().chain([(old_lines.len()..old_lines.len(), String::new())]) {
        text.extend(old_lines.get(copied_to..place.start)?.iter().map(|line| format!("{line}\n")));
        text += &new;
        copied_to = place.end;
    }
    Some(text)
}

/// The definitions at any depth, in order. Indentation tells where each ends, in any language that is formatted as
/// usual.
fn definitions<'a>(lines: &[&'a str]) -> Vec<Definition<'a>> {
    let depth = |line: &str| line.len() - line.trim_start().len();
    let definition = |(start, line): (usize, &&'a str)| {
        let (name, kind) = defined(line)?;
        let mut end = start + 1;
        for (at, next) in lines.iter().enumerate().skip(end).filter(|(_, next)| !next.trim().is_empty()) {
            let is_bracket = next.trim_start().starts_with(['{', '}', ')', ']']) || next.trim() == "end";
            if depth(next) < depth(line) || (depth(next) == depth(line) && !is_bracket) {
                break;
            }
            end = at + 1;
        }
        Some(Definition { name, kind, lines: start..end, indentation: &line[..depth(line)] })
    };
    lines.iter().enumerate().filter_map(definition).collect()
}

/// The name and kind of what `line` starts to define.
fn defined(line: &str) -> Option<(&str, Kind)> {
    let words =
        |text| str::split(text, |c: char| !c.is_alphanumeric() && !"_.$".contains(c)).filter(|word| !word.is_empty());
    let is_outermost = !line.starts_with(char::is_whitespace);
    if is_outermost && IMPORTING.iter().any(|start| line.starts_with(start)) {
        return Some((line.trim_end(), Kind::Import));
    } else if !line.trim_start().starts_with(|c: char| c.is_alphabetic() || c == '_')
        || CONTROL.contains(&words(line).next()?)
    {
        return None;
    }
    let mut rest = words(line).skip_while(|word| MODIFIERS.contains(word));
    if DEFINING.contains(&rest.next()?) {
        return Some((rest.next()?, Kind::Code));
    }
    let (head, tail) = line.split_at(line.find(['(', '='])?);
    let has_body = line.trim_end().ends_with('{');
    if tail.starts_with('(') {
        let is_signature = is_outermost && words(head).count() > 1 && line.trim_end().ends_with(')');
        if has_body || is_signature {
            return Some((words(head).next_back()?, Kind::Code));
        }
    } else if is_outermost && !tail.starts_with("==") {
        return Some((words(head.split(':').next()?).next_back()?, Kind::Value));
    }
    None
}
