//! Guesses, from a command's line and its error messages, which files it could not read.

use std::collections::BTreeSet;

use crate::policy::without_prose;
use crate::stage::exit::Exit;

/// How programs say that they did not get a file, in lower case.
const SIGNS: [&str; 16] = [
    "no such file",
    "permission denied",
    "not permitted",
    "not found",
    "not exist",
    "not an existing",
    "not a directory",
    "no module named",
    "enoent",
    "eacces",
    "cannot ",
    "can't ",
    "could not ",
    "couldn't ",
    "unable to ",
    "failed to ",
];

/// These speak of a write, which opening a path does not allow.
const SIGNS_OF_WRITING: [&str; 4] = ["cannot create", "cannot touch", "cannot remove", "read-only file system"];

/// The name of a module that was not found follows these, in quotes.
const MISSING_MODULE: [&str; 6] = [
    "No module named ",
    "Cannot find module ",
    "Cannot find package ",
    "Could not resolve ",
    "Can't resolve ",
    "resolve import ",
];

/// A sign speaks of the paths within this many lines of it.
const NEARBY_LINES: usize = 3;

/// The files that a command may have missed, as it spelled them.
pub struct Mentions {
    pub outside_project: BTreeSet<String>,
    /// A link may lead from one of these to a closed path.
    pub in_project: BTreeSet<String>,
    /// Node's and Python's, which were not found.
    pub modules: BTreeSet<String>,
}

impl Mentions {
    pub fn find(arguments: &[String], exit: Exit, printed: &str) -> Self {
        let arguments: Vec<String> = arguments.iter().map(|argument| without_prose(argument)).collect();
        let lines: Vec<&str> = printed.lines().filter(|line| !has_any(line, &SIGNS_OF_WRITING)).collect();
        let is_error: Vec<bool> = lines.iter().map(|line| has_any(line, &SIGNS)).collect();

        // A pipe into `tail` hides a failure, so the exit code alone does not decide.
        let mut outside_project = BTreeSet::new();
        let mut in_project = BTreeSet::new();
        for (number, line) in lines.iter().enumerate() {
            let nearby = number.saturating_sub(NEARBY_LINES)..lines.len().min(number + NEARBY_LINES + 1);
            if is_error[nearby].contains(&true) {
                outside_project.extend(paths_in(line).map(str::to_owned));
            }
            if is_error[number] {
                in_project.extend(words_in(line).map(str::to_owned));
            }
        }
        if matches!(exit, Exit::Code(1..)) {
            outside_project.extend(arguments.iter().flat_map(|argument| paths_in(argument)).map(str::to_owned));
        }

        let words: Vec<&str> =
            arguments.iter().flat_map(|line| words_in(line)).filter(|word| !word.is_empty()).collect();
        // A pattern such as `data/*` just matches nothing, so a path through a link counts even if all went well.
        in_project.extend(
            words.iter().filter(|word| word.trim_end_matches('/').contains('/')).map(|word| (*word).to_owned()),
        );
        // On the mirror, a command can enter a closed folder, and its errors then name only the files there.
        in_project.extend(words.windows(2).filter(|pair| pair[0] == "cd").map(|pair| pair[1].to_owned()));

        let modules: BTreeSet<String> =
            lines.iter().filter_map(|line| missing_module(line)).map(str::to_owned).collect();
        for module in &modules {
            let path = module.replace('.', "/").trim_start_matches('/').to_owned();
            in_project.insert(format!("src/{path}"));
            in_project.insert(path);
        }
        Self { outside_project, in_project, modules }
    }
}

fn has_any(line: &str, signs: &[&str]) -> bool {
    let line = line.to_ascii_lowercase();
    signs.iter().any(|sign| line.contains(sign))
}

fn words_in(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || "\"'`‘’:=,;()[]<>|&".contains(c))
}

/// The words in a line that could be paths outside the project. One in quotes may have spaces.
fn paths_in(line: &str) -> impl Iterator<Item = &str> {
    let quoted = line.split(['"', '\'', '`', '‘', '’', ':', '\n']).map(str::trim);
    let words =
        words_in(line).map(|word| word.trim_end_matches(['.', '*']).trim_start_matches("-I").trim_start_matches("-L"));
    quoted
        .chain(words)
        .filter(|word| ["/", "~/", "../", "$HOME/", "${HOME}/"].iter().any(|start| word.starts_with(start)))
}

fn missing_module(line: &str) -> Option<&str> {
    let (_, rest) = MISSING_MODULE.iter().find_map(|words| line.split_once(words))?;
    rest.split(['\'', '"']).find(|part| !part.is_empty())
}
