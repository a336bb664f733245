//! Tells from a command line whether it installs packages, and whether it does anything else.

use std::path::Path;

const MANAGERS: [&str; 14] = [
    "npm", "pnpm", "yarn", "bun", "corepack", "pip", "uv", "poetry", "pdm", "pipenv", "python", "composer", "bundle",
    "go",
];
const VERBS: [&str; 16] = [
    "install",
    "i",
    "ci",
    "add",
    "require",
    "sync",
    "update",
    "up",
    "upgrade",
    "remove",
    "rm",
    "uninstall",
    "dedupe",
    "prune",
    "vendor",
    "venv",
];
/// These programs write nothing in a dependency folder, unless the line names the place.
const HARMLESS: [&str; 12] =
    ["cd", "echo", "cat", "ls", "head", "tail", "grep", "true", "source", ".", "export", "set"];
const DEPENDENCY_PATHS: [&str; 3] = ["node_modules/", "site-packages", "vendor/"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// Whatever changes in a dependency folder is a package manager's work, or its install scripts'.
    OnlyInstalls,
    /// It installs, and also runs programs that could write anywhere.
    AlsoInstalls,
    /// Only a package manager's receipts can show an install, as after `make install`.
    Unknown,
}

/// `arguments` are a program's, which may be a shell with a line.
pub fn intent(arguments: &[String]) -> Intent {
    let line = match arguments {
        [_, flag, line] if flag == "-c" => line.replace("2>&1", ""),
        _ => arguments.join(" "),
    };
    let calls: Vec<Vec<&str>> = line
        .split(['\n', ';', '&', '|', '(', ')', '`'])
        .map(|call| call.split_whitespace().skip_while(|word| word.contains('=')).collect::<Vec<_>>())
        .filter(|words| !words.is_empty())
        .collect();
    if DEPENDENCY_PATHS.iter().any(|place| line.contains(place)) || !calls.iter().any(|words| installs(words)) {
        Intent::Unknown
    } else if calls.iter().all(|words| installs(words) || HARMLESS.contains(&words[0])) {
        Intent::OnlyInstalls
    } else {
        Intent::AlsoInstalls
    }
}

fn installs(words: &[&str]) -> bool {
    let program = Path::new(words[0]).file_name().unwrap_or_default().to_string_lossy();
    let program = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let before_script = words[1..].iter().take_while(|word| !["run", "exec", "test", "-c"].contains(word));
    let has_verb = before_script.take(4).any(|word| VERBS.contains(word));
    match program {
        "python" => words.get(1) == Some(&"-m") && has_verb,
        "yarn" => words.len() == 1 || has_verb,
        _ => MANAGERS.contains(&program) && has_verb,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_only_installs_if_nothing_else_in_it_can_write_to_packages() {
        for (line, expected) in [
            ("cd web && CI=1 npm install left-pad 2>&1 | tail -5", Intent::OnlyInstalls),
            ("python3.12 -m venv .venv; .venv/bin/pip3 install -r requirements.txt", Intent::OnlyInstalls),
            ("yarn", Intent::OnlyInstalls),
            ("npm ci && node patch.js", Intent::AlsoInstalls),
            ("npm i dep && echo 1 > node_modules/dep/index.js", Intent::Unknown),
            ("npm run update", Intent::Unknown),
            ("python setup.py install", Intent::Unknown),
            ("", Intent::Unknown),
        ] {
            assert_eq!(intent(&["sh", "-c", line].map(str::to_owned)), expected, "{line}");
        }
    }
}
