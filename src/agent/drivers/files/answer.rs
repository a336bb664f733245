//! Turns an answer that is a whole file, a part of one, or SEARCH/REPLACE blocks into calls.

use serde_json::json;

use super::request::Request;
use super::source_file::SourceFile;
use super::splice;
use crate::model::{Reply, new_call};
use crate::protocol::Block;

/// What a model fences to show how to run its code, or what that prints.
const NOT_CODE: [&str; 7] = ["bash", "sh", "shell", "console", "output", "plaintext", "diff"];

/// A closed fence. One that is still open at the end of the answer was cut short, and is never used.
struct Fenced<'a> {
    /// The last line of prose above it, and the fence's own first line.
    label: String,
    language: &'a str,
    code: String,
}

pub fn calls(reply: &Reply, files: &[SourceFile], request: &Request) -> Vec<Block> {
    let answer = &reply.message.text();
    if answer.lines().any(opens_block) {
        return Vec::from_iter(blocks_as_patch(reply, files).map(apply_patch));
    }
    let mut pieces = fences(answer);
    if !answer.contains("```") && !reply.cut_off {
        pieces.extend(unfenced(answer, files));
    }
    let change = |file: &SourceFile| {
        let is_for_it = |piece: &&Fenced<'_>| {
            let is_code = !NOT_CODE.contains(&piece.language) || file.path().ends_with(".sh");
            is_code && file_named_in(&piece.label, files).map_or(files.len() == 1, |meant| meant.path() == file.path())
        };
        let mut pieces = pieces.iter().filter(is_for_it).map(|piece| without_name(&piece.code, file));
        let Some(old) = file.text() else { return pieces.next().map(|code| apply_patch(creation(file.path(), code))) };
        // A model may quote the file as it was before it gives the new one.
        let differs = |new: &String| !new.split_whitespace().eq(old.split_whitespace());
        let content = pieces.filter_map(|code| splice::merge(old, code, file.path(), request)).find(differs)?;
        Some(new_call("write_file", json!({"path": file.path(), "content": content}).to_string()))
    };
    files.iter().filter(|file| file.can_be_replaced()).filter_map(change).collect()
}

fn apply_patch(patch: String) -> Block {
    new_call("apply_patch", json!({"patch": patch}).to_string())
}

/// A new file as a patch. Unlike `write_file`, a patch refuses to replace a file that the search missed, such as an
/// ignored one.
fn creation(path: &str, code: &str) -> String {
    let lines: String = code.lines().map(|line| format!("+{line}\n")).collect();
    format!("--- /dev/null\n+++ b/{path}\n@@ -0,0 +1,{} @@\n{lines}", code.lines().count())
}

fn opens_block(line: &str) -> bool {
    line.starts_with("<<<<<") && line.trim_end().ends_with("SEARCH")
}

/// Each whole block under its file's true path. `None` if one has no certain file, or is unfinished.
fn blocks_as_patch(reply: &Reply, files: &[SourceFile]) -> Option<String> {
    let mut file = files.first().filter(|_| files.len() == 1);
    let mut blocks = Vec::<String>::new();
    let mut open = None::<String>;
    for line in reply.message.text().lines() {
        match &mut open {
            None if opens_block(line) => open = Some(format!("{}\n{line}\n", file?.path())),
            None => file = file_named_in(line, files).or(file),
            Some(block) => {
                *block += &format!("{line}\n");
                if line.starts_with(">>>>>") && line.trim_end().ends_with("REPLACE") {
                    let block = open.take()?;
                    if blocks.contains(&block) {
                        // The model has begun to repeat itself, so the blocks so far are all that there are.
                        return Some(blocks.concat());
                    }
                    blocks.push(block);
                }
            }
        }
    }
    (open.is_none() && !reply.cut_off).then(|| blocks.concat())
}

fn fences(answer: &str) -> Vec<Fenced<'_>> {
    let mut closed = Vec::new();
    let mut open = None::<Fenced<'_>>;
    let mut above = "";
    for line in answer.lines() {
        match (&mut open, line.trim().strip_prefix("```")) {
            (None, Some(language)) => {
                let label = format!("{} {language}", std::mem::take(&mut above));
                open = Some(Fenced { label, language: language.trim_start_matches('`'), code: String::new() });
            }
            (None, None) if line.trim().is_empty() => {}
            (None, None) => above = line,
            (Some(_), Some(rest)) if rest.trim_start_matches('`').is_empty() => closed.extend(open.take()),
            (Some(piece), _) => piece.code += &format!("{line}\n"),
        }
    }
    closed.retain(|piece| !piece.code.trim().is_empty());
    for piece in &mut closed {
        // The code's first line may name its file, as in `# util.py`.
        if let Some(first) = piece.code.lines().next()
            && first.split_whitespace().count() <= 2
            && first.starts_with(['#', '/'])
            && !first.starts_with("#include")
        {
            piece.label += &format!(" {first}");
        }
    }
    closed
}

/// An answer without a fence is code if it starts and ends as the one file does.
fn unfenced<'a>(answer: &str, files: &[SourceFile]) -> Option<Fenced<'a>> {
    let [file] = files else { return None };
    let old = file.text()?.trim();
    let code = without_name(answer.trim(), file);
    let is_code = code.lines().next() == old.lines().next() && code.lines().last() == old.lines().last();
    is_code.then(|| Fenced { label: String::new(), language: "", code: format!("{code}\n") })
}

/// The one file that `label` names.
fn file_named_in<'a>(label: &str, files: &'a [SourceFile]) -> Option<&'a SourceFile> {
    let words =
        || label.split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c)).map(|word| word.trim_end_matches('.'));
    let is_named =
        |file: &&SourceFile| words().any(|word| word == file.path() || file.path().ends_with(&format!("/{word}")));
    let mut named = files.iter().filter(is_named);
    named.next().filter(|_| named.next().is_none())
}

/// `code` without a first line that only repeats the file's name, unless the file has that line itself.
fn without_name<'a>(code: &'a str, file: &SourceFile) -> &'a str {
    let Some((first, rest)) = code.split_once('\n') else { return code };
    let is_name = first.trim_matches(|c| "#/* ".contains(c)) == file.path();
    let is_the_files_own = file.text().is_some_and(|text| text.starts_with(first));
    if is_name && !is_the_files_own { rest.trim_start_matches('\n') } else { code }
}
