//! What a shell line asks of git: which files to print from the repository, and whether to sign.

use std::path::PathBuf;

/// With one of these, git prints or writes out a file even if its attributes say not to show it.
const PRINTING_WORDS: [&str; 7] = ["blame", "annotate", "archive", "checkout", "restore", "--text", "--binary"];

const SIGNING_COMMANDS: [&str; 7] = ["commit", "tag", "merge", "rebase", "cherry-pick", "revert", "am"];

fn words(line: &str) -> Vec<String> {
    let separated = line.replace([';', '&', '|', '(', ')', '<', '>', '`'], " ");
    shlex::split(&separated).unwrap_or_else(|| separated.split_whitespace().map(str::to_owned).collect())
}

pub fn mentions_git(line: &str) -> bool {
    line.split(|letter: char| !letter.is_ascii_alphanumeric()).any(|word| word == "git")
}

/// Whether the line has `git commit -S`, `git tag -s` or the like.
pub fn asks_git_to_sign(line: &str) -> bool {
    let signs = |command: &str| {
        let words = words(command);
        let mut words = words.iter().map(String::as_str).skip_while(|word| *word != "git");
        let (letters, long): (&[char], &[&str]) = match words.find(|word| SIGNING_COMMANDS.contains(word)) {
            Some("tag") => (&['s', 'u'], &["--sign", "--local-user"]),
            Some(_) => (&['S'], &["--gpg-sign"]),
            None => return false,
        };
        words.any(|word| match word.strip_prefix('-') {
            Some(short) if !short.starts_with('-') => short.split('m').take(1).any(|short| short.contains(letters)),
            _ => long.iter().any(|option| word.starts_with(option)),
        })
    };
    line.split([';', '&', '|', '\n']).any(signs)
}

/// The paths in `git show HEAD:PATH` and the like. This guards against slips: a script can still name one.
pub fn paths_read_from_git(line: &str) -> Vec<PathBuf> {
    if !mentions_git(line) {
        return Vec::new();
    }
    let words = words(line);
    let prints_any = words.iter().any(|word| PRINTING_WORDS.contains(&word.as_str()));
    let path_in = |word: &String| match word.rsplit_once(':') {
        // `:!PATH` leaves a path out.
        Some((_, path)) => Some(PathBuf::from(path)).filter(|_| !path.starts_with(['!', '^', ' '])),
        None => prints_any.then(|| PathBuf::from(word)),
    };
    words.iter().filter_map(path_in).collect()
}
